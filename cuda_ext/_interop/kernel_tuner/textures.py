"""Kernel Tuner's `texmem_args` name texture references, which CUDA 12 removed.

Each becomes a `__constant__` symbol of the same name that holds a texture object.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import cuda_ext as cx

HEADER_NAME = "cuda_ext_texture_reference.cuh"

_COMMENT_OR_STRING = r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*\""""
_DECLARATION = r"(?<![\w:])(?P<typedef>typedef\s+)?texture(?=\s*<[^;{}]*>\s*\w+(\s*,\s*\w+)*\s*;)"
_OPTIONS = ("array", "filter_mode", "address_mode", "normalized_coordinates")


@functools.cache
def header() -> str:
    return Path(__file__).with_name("texture_reference.cuh").read_text(encoding="utf-8")


def modernise(source: str) -> str:
    """Rewrites each `texture<...> name;`, and keeps the numbers of the lines."""
    if re.search(r"\b(struct|class)\s+texture\b", source):
        return source

    def replace(match: re.Match[str]) -> str:
        return "__constant__ cuda_ext_texture" if match[0] == "texture" else match[0]

    rewritten = re.sub(f"{_COMMENT_OR_STRING}|{_DECLARATION}", replace, source, flags=re.DOTALL)
    return source if rewritten == source else f'#include "{HEADER_NAME}"\n#line 1\n{rewritten}'


class _Declared(NamedTuple):
    """The arguments of `texture<...>`."""

    dtype: np.dtype[Any]  # of one channel
    channels: int
    ndim: int
    reads_fractions: bool


def _declared(symbol: cx.Symbol) -> _Declared | None:
    """None for a plain texture object."""
    if symbol.dtype.names != ("object", "texel", "axes", "read_mode"):
        return None
    texel = symbol.dtype["texel"]
    return _Declared(
        dtype=texel[0] if texel.names else texel,
        channels=len(texel.names or "x"),
        ndim=symbol.dtype["axes"].itemsize,
        reads_fractions=symbol.dtype["read_mode"].itemsize == 2,
    )


def _texels(array: Any, declared: _Declared) -> Any:
    """The array as `Texture` takes it, once it is known to suit the declaration."""
    is_host = isinstance(array, np.ndarray)
    texels = array if is_host else cx.asbuffer(array)
    if texels.dtype.newbyteorder("=") != declared.dtype:
        raise TypeError(f"the source declares {declared.dtype} texels, not {texels.dtype}")
    last_axis = (declared.channels,) if declared.channels > 1 else ()
    if texels.ndim < declared.ndim or texels.shape[declared.ndim :] != last_axis:
        channels = f", and a last axis of {declared.channels} channels" if last_axis else ""
        raise ValueError(f"the source declares {declared.ndim} axes{channels}, not {texels.shape}")
    if not declared.reads_fractions:
        return texels
    if declared.dtype.kind not in "iu" or declared.dtype.itemsize > 2:
        raise TypeError("cudaReadModeNormalizedFloat needs integers of 8 or 16 bits")
    largest = np.float32(np.iinfo(declared.dtype).max)
    return np.maximum(np.asarray(texels) / largest, np.float32(-1))


def _make_texture(value: Any, declared: _Declared | None) -> cx.Texture:
    options = value if isinstance(value, Mapping) else {"array": value}
    if "array" not in options or not set(options) <= set(_OPTIONS):
        raise ValueError(f"the keys are {', '.join(_OPTIONS)}, not {', '.join(map(str, options))}")
    array = _texels(options["array"], declared) if declared else options["array"]
    address: Any = options.get("address_mode") or "clamp"
    if not isinstance(address, str):
        address = tuple(each or "clamp" for each in address)
    return cx.Texture(
        array,
        filter=options.get("filter_mode") or "point",
        address=address,
        normalized=bool(options.get("normalized_coordinates")),
        channels=declared.channels if declared else 1,
    )


class Bindings:
    """Uploads each texture once, for all the configurations that declare it alike."""

    def __init__(self) -> None:
        self._made: dict[str, tuple[Any, _Declared | None, cx.Texture]] = {}

    def bind(self, symbol: cx.Symbol, value: Any) -> None:
        declared, made = _declared(symbol), self._made.get(symbol.name)
        try:
            if made is None or made[0] is not value or made[1] != declared:
                made = self._made[symbol.name] = (value, declared, _make_texture(value, declared))
            (symbol["object"] if declared else symbol).copy_from(made[2])
        except (TypeError, ValueError) as error:
            raise type(error)(f"texmem_args[{symbol.name!r}]: {error}") from None
