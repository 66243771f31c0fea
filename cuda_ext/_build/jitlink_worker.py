"""A script: runs one nvJitLink link, with the request on stdin and the answer on stdout.

It is given the path of the extension `_compiler`, and loads that alone, without NumPy.
"""

import marshal
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec


def main() -> None:
    name, path = "cuda_ext._compiler", sys.argv[1]
    loader = ExtensionFileLoader(name, path)
    compiler = loader.create_module(ModuleSpec(name, loader, origin=path))
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # whatever the linker prints belongs in the log
        answer.write(marshal.dumps(compiler.jit_link(*marshal.loads(sys.stdin.buffer.read()))))


if __name__ == "__main__":
    main()
