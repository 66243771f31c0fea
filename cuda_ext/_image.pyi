"""Readers of device code. None needs a driver; all raise ValueError for bad input."""

from typing_extensions import Buffer

from cuda_ext._schema import Description, Entry, Fetch, ImageKind, Signature, Statement

def kind(data: Buffer, /) -> ImageKind:
    """What the bytes start like. Never raises; C++ source is "unknown", and so is UTF-16."""

def describe(data: Buffer, arch: int = 0, machine_code: bool = True, /) -> Description:
    """Validate and read PTX, a cubin or a fatbin.

    PTX is ASCII outside comments and strings, with no BOM, and may end in NULs. Of a fatbin, the
    entry that `choose` picks is read, and it is an error if there is none.
    """

def outline(ptx: Buffer, /) -> list[Statement]:
    """Where PTX declares and uses its functions and its global and constant variables."""

def fetches(files: tuple[bytes, ...], entry: str, /) -> list[Fetch]:
    """The texture and surface instructions of a kernel, and of the functions that it can call.

    Empty if the PTX of the linked `files` lacks the kernel or one of those functions.
    """

def entries(data: Buffer, /) -> list[Entry]:
    """Validate and list a fatbin, an object or a static library."""

def extract(data: Buffer, index: int, /) -> bytes | None:
    """An entry, decompressed; PTX has no final NUL. None if libzstd or liblz4 is missing."""

def is_native(built: int, suffix: str, device: int, /) -> bool:
    """Whether machine code for sm_`built``suffix` runs on the device."""

def choose(data: Buffer, arch: int, machine_code: bool, unit: int = 0, /) -> int | None:
    """The entry that the driver would load on sm_`arch`: its best cubin, else the newest PTX.

    An `arch` of 0 stands for any device. Without `machine_code`, only PTX is considered.
    """

def parse_signature(text: str, /) -> Signature:
    """Read a parameter list or a whole prototype. A name it does not know is "incomplete"."""

def demangle(name: str, /) -> str:
    """The whole demangled name, or `name` itself."""

def source_name(name: str, /) -> str:
    """The name as the source spells it, without result and parameters."""
