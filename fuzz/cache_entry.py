"""Fuzzes the reader of cache entries with atheris.

Each input is tried as a whole entry, as changes to a good one, and as the parts of an entry whose
checksum is right. The reader must give back exactly what was stored, or nothing.
"""

import os
import struct
import sys
import tempfile
import zlib

import atheris

with atheris.instrument_imports(
    include=["cuda_ext._compile.cache", "cuda_ext._compile.dependencies"]
):
    from cuda_ext._compile import cache, dependencies

KEY = bytes(range(32))
PARTS = [b'["unit"]', b"\x7fELF" + bytes(60), b""]
GOOD = cache.pack(KEY, [*PARTS, *dependencies.Dependencies().record()])
CHECKSUM_AT = 44


def load(entry: bytes) -> list[bytes] | None:
    path = os.path.join(cache.directory(), f"{KEY.hex()}.entry")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(entry)
    return cache.load(KEY, len(PARTS))


def one_input(data: bytes) -> None:
    # A right header and checksum take the input past the first checks.
    count, body = data[:4].ljust(4, b"\0"), data[4:]
    sealed = GOOD[:CHECKSUM_AT] + struct.pack("<I", zlib.crc32(body)) + count + body
    for entry in (data, sealed):
        parts = cache.unpack(KEY, entry)
        assert parts is None or cache.pack(KEY, parts) == entry

    changed = bytearray(GOOD)
    for position, bits in zip(data[0:4:2], data[1:4:2], strict=False):
        changed[position % len(changed)] ^= bits
    assert load(bytes(changed)) == (PARTS if changed == GOOD else None)

    record = [*data.split(b"\xff", 3), b"", b"", b""][: dependencies.RECORD_LENGTH]
    record[2] = record[2].replace(b"/", b"_")  # so that it names none of this machine's files
    assert load(cache.pack(KEY, [*PARTS, *record])) in (PARTS, None)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CUDA_EXT_CACHE_DIR"] = folder
        atheris.Setup(sys.argv, one_input)
        atheris.Fuzz()
