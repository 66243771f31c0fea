"""What a cached result was made from, and whether that is still so."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Iterable

from cuda_ext import _compiler, _image

_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "LD_LIBRARY_PATH")
_LIBRARIES = ("libnvrtc.so.12", "libnvrtc.so.13", "libnvJitLink.so.12", "libnvJitLink.so.13")
_WHEEL_FILES = (
    "cu13/lib/libnvrtc.so.13",
    "cu13/lib/libnvJitLink.so.13",
    "cu13/include/cuda_runtime.h",
    "cu13/include/cccl",
    "cu13/include/curand_kernel.h",
    "cuda_nvrtc/lib/libnvrtc.so.12",
    "nvjitlink/lib/libnvJitLink.so.12",
    "cuda_runtime/include/cuda_runtime.h",
    "cuda_cccl/include",
)


def _joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def stamp(path: str) -> bytes:
    """Changes whenever the file does, or comes or goes."""
    return _compiler.file_stamps(os.fsencode(path) + b"\0")


def is_absent(file_stamp: bytes) -> bool:
    return not any(file_stamp)


def is_file(file_stamp: bytes) -> bool:
    return int.from_bytes(file_stamp[:8], sys.byteorder) == 1


def changed_ns(file_stamp: bytes) -> int:
    return int.from_bytes(file_stamp[-8:], sys.byteorder, signed=True)


def wheel_roots() -> list[str]:
    """The folders that NVIDIA's wheels are installed in."""
    return list(filter(os.path.isdir, (f"{site}/nvidia" for site in sys.path if site)))


@functools.cache
def installation() -> bytes:
    """Changes with our own code, and with all that decides which NVRTC would be found."""
    settings = [os.environ.get(variable, "") for variable in _VARIABLES]
    package = os.path.dirname(__file__)
    paths = ["/etc/ld.so.cache", _image.__file__]
    paths += sorted(f"{package}/{name}" for name in os.listdir(package) if name.endswith(".py"))
    *roots, search_path = settings
    folders = [f"{root}/{lib}" for root in roots if root for lib in ("lib", "lib64")]
    folders += filter(None, search_path.split(":"))
    paths += [f"{folder}/{library}" for folder in folders for library in _LIBRARIES]
    paths += [f"{root}/{name}" for root in wheel_roots() for name in _WHEEL_FILES]
    return hashlib.sha256(_joined(settings) + _compiler.file_stamps(_joined(paths))).digest()


class Dependencies:
    """Installed files and absent paths count by their stamps. The user's headers count by their
    content, since an edit can fall within one tick of the file system's clock."""

    def __init__(self) -> None:
        self.stamps: dict[str, bytes] = {}
        self._digests: dict[str, bytes] = {}

    def read(self, path: str) -> bytes:
        with open(path, "rb") as file:
            data = file.read()
        self._digests.setdefault(path, hashlib.sha256(data).digest())
        return data

    def note(self, path: str) -> bool:
        """Depends on the path's stamp. Returns whether it is a file."""
        if path not in self.stamps:
            self.stamps[path] = stamp(path)
        return is_file(self.stamps[path])

    def note_absent(self, path: str) -> None:
        """One absent folder stands for every path below it."""
        while (parent := os.path.dirname(path)) != path and is_absent(stamp(parent)):
            path = parent
        path_stamp = stamp(path)
        # A file that came in the meantime was not read, so this stamp must never match.
        self.stamps[path] = bytes(len(path_stamp)) if is_file(path_stamp) else path_stamp

    def record(self) -> list[bytes]:
        stamped = sorted(self.stamps, key=os.path.split)  # checking goes folder by folder
        return [
            _joined(stamped),
            b"".join(self.stamps[path] for path in stamped),
            _joined(self._digests),
            b"".join(self._digests.values()),
        ]


RECORD_LENGTH = 4


def still_hold(record: list[bytes]) -> bool:
    stamped, stamps, read, digests = record
    if _compiler.file_stamps(stamped) != stamps:
        return False
    now = Dependencies()
    for path in map(os.fsdecode, read.split(b"\0")[:-1]):
        if not os.path.isfile(path):
            return False
        try:
            now.read(path)
        except OSError:
            return False
    return now.record()[-1] == digests
