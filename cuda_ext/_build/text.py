"""Reads source, headers and PTX however an editor saved them."""

from __future__ import annotations

import codecs

_MARKS = (  # UTF-32's start with UTF-16's, so they come first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# With no mark, wide text shows by the zero bytes in its first characters, which are ASCII.
_UNMARKED = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}


def _encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    zeros = "".join("x" if byte else "0" for byte in data[:4])
    return (_UNMARKED[zeros],) if zeros in _UNMARKED else ("utf-8", "cp1252", "latin-1")


def tidy(text: str) -> str:
    """The text with Unix line ends, and with no byte-order or end-of-file marks."""
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined keep their marks at the starts of lines.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\0\x1a")


def decode(data: bytes) -> str | None:
    """The tidied text, or None if the bytes are not text."""
    for encoding in _encodings(data):
        try:
            text = tidy(data.decode(encoding))
        except UnicodeDecodeError:
            continue
        return None if "\0" in text else text.removeprefix("ï»¿")
    return None


def encode(text: str) -> bytes:
    """UTF-8, with the bytes of an undecodable file name put back."""
    return text.encode("utf-8", "surrogateescape")


def log_text(data: bytes) -> str:
    return data.decode("utf-8", "replace").replace("\0", "").strip()
