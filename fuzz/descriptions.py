"""Fuzzes what Python makes of an image with atheris: dtypes, parameters, listings and pickles.

An input is that of fuzz_dwarf.c: .debug_abbrev, .debug_str, .debug_info and PTX, with dividers.
Or it is a fatbin, an object or a library.
"""

import contextlib
import pickle
import sys
import warnings
import zlib

import atheris

with atheris.instrument_imports(include=["cuda_ext"]):
    from cuda_ext import CudaError, _image, _inspect, _pickling
    from cuda_ext._compile import binaries, images, listings, prototypes, rebinding, state
    from cuda_ext._compile.program import Program
    from cuda_ext._compile.unit import CONTAINERS, Part, image_unit, to_parts
    from cuda_ext._specs import Target

from run import DWARF_DIVIDER

TARGET = Target(compute_capability=(8, 0), runs_machine_code=False, driver_version=13000)


def as_ptx(data: bytes) -> bytes:
    *sections, ptx = data.split(DWARF_DIVIDER, 3)
    for name, section in zip(("abbrev", "str", "info"), sections, strict=False):
        values = f".b8 {repr(list(section))[1:-1]}" if section else ""
        ptx += f"\n.section .debug_{name} {{ {values} }}".encode()
    return ptx


def read_types(program: Program) -> None:
    for name in program.kernel_names():
        program.kernel(name)
    for name in program.symbol_names():
        dtype = program.variable(name).dtype
        assert pickle.loads(pickle.dumps(_pickling.portable(dtype))) == dtype
    for name in list(program._named_types)[:4]:
        with contextlib.suppress(CudaError):
            program.dtype(name)


def read_outline(ptx: bytes, program: Program) -> None:
    prototypes.mismatches([("a", program.description)] * 2)
    try:
        outline = _image.outline(ptx)
    except ValueError:
        return
    prototypes.mismatches_after_lto(ptx)
    addresses = {each["entry"]: 256 for each in program.description["variables"]}
    rebinding.rebind(ptx, outline, addresses, constants_too=True)


def read_state(fields: bytes, ptx: bytes, changes: bytes) -> None:
    """In each format, with one byte changed."""
    damaged = bytearray(fields)
    damaged[int.from_bytes(changes[:3], "little") % len(fields)] = changes[3]
    for version in (1, 2, 3):
        with contextlib.suppress(CudaError):
            state.load(TARGET, state.check((version, b"null", bytes(damaged), ptx, b"", b"")))


def read_built_file(data: bytes) -> None:
    with contextlib.suppress(ValueError):  # which `inspect` turns into an ImageError
        list(_inspect._container(data))
    for target in (TARGET, TARGET._replace(runs_machine_code=True)):
        with contextlib.suppress(CudaError):
            unit = images.read_unit(target, "file", data)
            units = binaries.source_files(target, unit)
            listings.fetches(target, units, "k")
            for each in units:
                images.unwrapped(target, each)
            listings.ptx(target, [unit])
            listings.cubin(target, [unit], [Part(b"", unit.description)], None)


def one_input(data: bytes) -> None:
    if _image.kind(data) in CONTAINERS:
        read_built_file(data)
        return
    ptx = as_ptx(data)
    try:
        description = _image.describe(ptx)
    except ValueError:
        return
    unit = image_unit("image", "ptx", ptx, description)
    program = Program(TARGET, [unit], [Part(ptx, description)])
    list(_inspect._contents(description))
    read_types(program)
    read_outline(ptx, program)
    if (checksum := zlib.crc32(data)) % 8 == 0:  # it is slow
        read_state(to_parts(unit)[0], ptx, checksum.to_bytes(4, "little"))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* lacks the kernels")
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
