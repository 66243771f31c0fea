"""The script of a `Worker`: one compile or link, from stdin to stdout.

It is given the path of the extension `_compiler`, which it loads without NumPy, and the task.
"""

import marshal
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec


def main() -> None:
    name, path, task = "cuda_ext._compiler", *sys.argv[1:]
    loader = ExtensionFileLoader(name, path)
    compiler = loader.create_module(ModuleSpec(name, loader, origin=path))
    loader.exec_module(compiler)
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # whatever the library prints belongs in the log
        arguments = marshal.load(sys.stdin.buffer)
        if task == "link":
            marshal.dump(compiler.jit_link(*arguments), answer)
        else:
            *arguments, options_if_pinned = arguments
            if options_if_pinned and compiler.pin_addresses():
                os.environ["NVRTC_PCH_HEAP_SIZE"] = str(1 << 30)  # CUB outgrows the default
                arguments[-2] += options_if_pinned
            marshal.dump(compiler.Job(*arguments).wait(), answer)
    os._exit(0)  # the caller is waiting, and tearing the library down takes time


if __name__ == "__main__":
    main()
