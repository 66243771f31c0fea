"""Reads source, headers and PTX however an editor saved them."""

from __future__ import annotations

import codecs
import json
import os
import re

_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|(.))")
_CONTROLS = bytes.maketrans(b"abfnrtv", b"\a\b\f\n\r\t\v")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("cuda_ext.cp1252", _as_windows_1252)


def tidy(text: str) -> str:
    """The text with Unix line ends, and with no byte-order or end-of-file marks."""
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined keep their marks at the starts of lines.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\0\x1a")


def decode(data: bytes) -> str | None:
    """The tidied text, or None if the bytes are not text."""
    encoding = json.detect_encoding(data)
    if encoding.startswith("utf-8") and b"\0" in data.rstrip(b"\0\x1a"):
        return None  # before a large binary is decoded byte by byte
    text = tidy(data.decode(encoding, "cuda_ext.cp1252"))
    has_ascii = not text or re.search("[\t-~]", text)  # any bytes can pass for UTF-16
    return text if has_ascii and "\0" not in text else None


def encode(text: str) -> bytes:
    """UTF-8, with the bytes of an undecodable file name put back."""
    return text.encode("utf-8", "surrogateescape")


def log_text(data: bytes) -> str:
    return data.decode("utf-8", "replace").replace("\0", "").strip()


def is_plain(data: bytes, text: str) -> bool:
    """Whether a compiler that reads the bytes for itself sees this text."""
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n") == encode(text)


def one_line(path: str) -> str:
    return " ".join(path.splitlines())


def unescaped_path(quoted: bytes) -> str:
    """From between the quotes of a compiler's line marker or `.file`."""

    def plain(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8) & 255]) if match[1] else match[2].translate(_CONTROLS)

    return os.fsdecode(_ESCAPE.sub(plain, quoted))


def plain_file_name(name: str) -> str:
    """What a compiler is told that the source is called. It names hidden variables after it."""
    return re.sub(r"[^\w.]", "_", os.path.basename(name), flags=re.ASCII)[-100:]


def as_utf8(data: bytes) -> bytes:
    return data if data.isascii() else encode(data.decode("utf-8", "cuda_ext.cp1252"))
