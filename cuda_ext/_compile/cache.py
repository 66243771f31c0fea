"""The disk cache: one checksummed file for each key. No failure to use it is an error.

An entry is a header, the sizes of its parts, then the parts. It is written under another name and
renamed, so a reader sees the whole of it or nothing.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
import struct
import time
import zlib
from collections.abc import Iterator, Sequence

from cuda_ext._compile import dependencies

_MAGIC = b"cuda_ext"
_VERSION = 3
_HEADER = struct.Struct("<8sI32sII")  # magic, version, key, CRC-32 of the rest, number of parts
_DEFAULT_LIMIT = 2 << 30
_BLOCK = 4096
_LEDGER = "cuda_ext.usage"  # a byte for each block in use, so that few writes list the folder
_OUR_FILES = r"[0-9a-f]{64}\.(entry|pch|[0-9a-f]{16}\.partial)"
_ABANDONED_AFTER_S = 600


def directory() -> str:
    chosen = os.environ.get("CUDA_EXT_CACHE_DIR")
    if chosen:
        return os.path.expanduser(chosen)
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(root, "cuda_ext")


def size_limit() -> int:
    setting = os.environ.get("CUDA_EXT_CACHE_BYTES", "").strip()
    if setting and not setting.isdecimal():
        raise ValueError(f"CUDA_EXT_CACHE_BYTES must be a number of bytes, not {setting!r}")
    return int(setting) if setting else _DEFAULT_LIMIT


def make_key(*facts: object) -> bytes:
    """The key for facts whose `repr` says everything about them."""
    facts += (os.environ.get("NVRTC_APPEND_FLAGS"),)
    return hashlib.sha256(dependencies.installation() + repr(facts).encode()).digest()


def path_of(key: bytes, suffix: str) -> str:
    return os.path.join(directory(), f"{key.hex()}.{suffix}")


def partial_path(key: bytes) -> str:
    return path_of(key, f"{os.urandom(8).hex()}.partial")


def pack(key: bytes, parts: Sequence[bytes]) -> bytes:
    body = b"".join([struct.pack(f"<{len(parts)}Q", *map(len, parts)), *parts])
    return _HEADER.pack(_MAGIC, _VERSION, key, zlib.crc32(body), len(parts)) + body


def unpack(key: bytes, entry: bytes) -> list[bytes] | None:
    if len(entry) < _HEADER.size:
        return None
    *identity, checksum, count = _HEADER.unpack_from(entry)
    start = _HEADER.size + 8 * count
    if identity != [_MAGIC, _VERSION, key] or start > len(entry):
        return None
    sizes = struct.unpack_from(f"<{count}Q", entry, _HEADER.size)
    if start + sum(sizes) != len(entry):
        return None
    if zlib.crc32(memoryview(entry)[_HEADER.size :]) != checksum:
        return None
    parts = []
    for size in sizes:
        parts.append(entry[start : start + size])
        start += size
    return parts


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0, opener=_open_private) as file:
        status = os.fstat(file.fileno())
        # An entry is code that we run, so it must be one that nobody else could have written.
        ours = status.st_uid == os.geteuid() and not status.st_mode & 0o022
        if not ours or not stat.S_ISREG(status.st_mode) or status.st_size > size_limit():
            return b""
        with contextlib.suppress(OSError):
            os.utime(file.fileno())  # the least recently used go first
        return file.readall()


def load(key: bytes, count: int) -> list[bytes] | None:
    """The `count` parts stored under the key, if all that they were made from is unchanged."""
    try:
        parts = unpack(key, _read(path_of(key, "entry")))
    except OSError:
        return None
    if parts is None or len(parts) != count + dependencies.RECORD_LENGTH:
        return None
    return parts[:count] if dependencies.still_hold(parts[count:]) else None


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)


def _our_files(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for name in os.listdir(folder):
        if re.fullmatch(_OUR_FILES, name):
            with contextlib.suppress(OSError):  # another process may evict it
                path = os.path.join(folder, name)
                yield path, os.lstat(path)


def usage() -> tuple[int, int]:
    """The number of entries, and the bytes that they and the precompiled headers take."""
    files = list(_our_files(directory())) if os.path.lexists(directory()) else []
    return sum(path.endswith(".entry") for path, _ in files), sum(each.st_size for _, each in files)


def clear() -> None:
    """Removes our files alone, since the folder may be one that the user has other uses for."""
    if os.path.lexists(directory()):
        for path in [*dict(_our_files(directory())), os.path.join(directory(), _LEDGER)]:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)


def _evict(folder: str, keep_blocks: int) -> int:
    """Removes our files down to `keep_blocks`, and returns the blocks left.

    The oldest go first, but before any entry all precompiled headers, which are far larger.
    """
    files = [
        (status.st_mtime, _blocks(status.st_size), path) for path, status in _our_files(folder)
    ]
    used = sum(blocks for _, blocks, _ in files)
    for modified, blocks, path in sorted(files, key=lambda each: (each[2][-4:] != ".pch", each)):
        abandoned = path.endswith(".partial") and time.time() - modified > _ABANDONED_AFTER_S
        if used > keep_blocks or abandoned:
            with contextlib.suppress(OSError):
                os.unlink(path)
                used -= blocks
    return used


def _make_room(folder: str, blocks: int, limit_blocks: int) -> None:
    with open(os.path.join(folder, _LEDGER), "ab", buffering=0, opener=_open_private) as ledger:
        used = os.fstat(ledger.fileno()).st_size
        if used == 0 or used + blocks > limit_blocks:
            ledger.truncate(_evict(folder, min(limit_blocks * 3 // 4, limit_blocks - blocks)))
        ledger.write(bytes(blocks))


def store(key: bytes, parts: Sequence[bytes], made_from: dependencies.Dependencies) -> None:
    entry = pack(key, [*parts, *made_from.record()])
    blocks, limit_blocks = _blocks(len(entry)), size_limit() // _BLOCK
    if blocks > limit_blocks:
        return
    folder = directory()
    partial = partial_path(key)
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        _make_room(folder, blocks, limit_blocks)
        with open(partial, "xb", opener=_open_private) as file:
            file.write(entry)
        os.replace(partial, path_of(key, "entry"))
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def keep_precompiled(key: bytes, partial: str) -> None:
    """Takes over a file that NVRTC wrote. Too large to checksum, it counts by its stamp."""
    path, made_from = path_of(key, "pch"), dependencies.Dependencies()
    with contextlib.suppress(OSError):
        os.chmod(partial, 0o600)
        _make_room(directory(), _blocks(os.path.getsize(partial)), size_limit() // _BLOCK)
        os.replace(partial, path)
        made_from.note(path)
        store(key, [], made_from)


def precompiled(key: bytes) -> str | None:
    return None if load(key, 0) is None else path_of(key, "pch")
