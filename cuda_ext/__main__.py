"""Check an installation, look into a file of device code, or run a first kernel."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

import cuda_ext as cx
from cuda_ext._cli import demo, info, inspect
from cuda_ext._compile import cache

__all__: list[str] = []

_PROGRAM = "python -m cuda_ext"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=_PROGRAM, description=__doc__)
    parser.add_argument("--version", action="version", version=f"cuda_ext {cx.__version__}")
    add = parser.add_subparsers(dest="command", title="commands").add_parser
    add("info", help="show the driver, devices, compiler and cache, and how to get what is missing")
    lister = add(
        "inspect",
        help="list the kernels and symbols in a file; needs no GPU",
        epilog="For source, the compiler's options may follow, such as -I include -DN=4.",
        allow_abbrev=False,
    )
    lister.add_argument(
        "file",
        metavar="FILE",
        help="CUDA C++, PTX, a cubin, a fatbin, an object, a library or an executable",
    )
    lister.add_argument("--ptx", action="store_true", help="print its PTX instead")
    add(
        "demo", help="blur an image with taps in constant memory, and compare with NumPy"
    ).add_argument(
        "--picture", metavar="FILE", help="write the image before and after, such as blur.png"
    )
    add("cache", help="show the cache of compiled code").add_argument(
        "--clear", action="store_true", help="empty it"
    )
    return parser


def _run(argv: Sequence[str] | None) -> int:
    parser = _parser()
    arguments, options = parser.parse_known_args(argv)
    if options and (arguments.command != "inspect" or not options[0].startswith("-")):
        parser.error(f"unrecognized arguments: {' '.join(options)}")
    if arguments.command == "demo":
        return 0 if demo.run(arguments.picture) else 1
    if arguments.command == "info":
        print(info.report())
    elif arguments.command == "cache":
        summary = info.cache_summary()
        if arguments.clear:
            cache.clear()
        print(f"Cleared {summary}" if arguments.clear else summary)
    elif arguments.command == "inspect":
        print(inspect.report(arguments.file, options, arguments.ptx))
    else:
        parser.print_help()
    return 0


def _main(argv: Sequence[str] | None = None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"note: {message}", file=sys.stderr)
            status = _run(argv)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; the interpreter's last flush must not fail too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (cx.CudaError, OSError, ValueError, ImportError) as error:
        print(f"{_PROGRAM}: {error}", file=sys.stderr)
        return 1
    return status


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(_main())
