"""The script of a `Worker`: one compile or link, with the request on stdin and the answer on stdout.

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
    loader.exec_module(compiler)
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # whatever the library prints belongs in the log
        task, library, *arguments = marshal.load(sys.stdin.buffer)
        if task == "link":
            marshal.dump(compiler.jit_link(library, *arguments), answer)
        else:
            compiler.open_nvrtc(library)
            marshal.dump(compiler.Job(*arguments).wait(), answer)
    os._exit(0)  # the caller is waiting, and tearing the library down takes time


if __name__ == "__main__":
    main()
