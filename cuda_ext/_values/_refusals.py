"""What is said of a value that the converter refuses. `place` says where it was going."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from .._core import TensorMap, _declaration
from ._dtypes import (
    FLOAT8_FORMS,
    Array,
    DType,
    describe,
    form_of,
    handle_kind,
    is_opaque,
    is_struct,
    is_tensor_map,
)
from ._numbers import COMPLEX, INTEGER, REAL, number_format, rank_of

_MOST_LISTED = 20
_FOR_A_LOWER_RANK = {
    INTEGER: "compare them with 0 first",
    REAL: "round them first, with int() or np.rint(array).astype(int)",
    COMPLEX: "take the real part or the magnitude first",
}
_FOR_A_FORM = {
    "bit-fields": "pass a dict or a tuple for each struct",
    "union": "pass a dict with one member for each union",
    "array": "pass a sequence of its elements",
    "tuple": "pass a tuple of its elements",
    "span": "pass a GPU array (see to_device)",
}


def show(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an integer of {value.bit_length()} bits"
    if isinstance(value, (int, float, complex, np.number)) or value is None:
        return str(value)
    if isinstance(value, (str, bytes)):
        return f"the {type(value).__name__} {reprlib.repr(value)}"
    return f"a value of type {type(value).__name__}"


def _wrong_type(place: str, dtype: DType, came: str, advice: str) -> NoReturn:
    raise TypeError(f"{place} holds {describe(dtype)}, but got {came}; {advice}")


def _address(place: str, kind: str, came: str) -> NoReturn:
    if kind == "function":
        raise TypeError(
            f"{place} holds a pointer to a function, but got {came}; declare a variable of its "
            "type, as in `__device__ Op chosen = my_function;`, and pass "
            "module.symbols['chosen'][()]"
        )
    wanted = "a GPU array (see to_device)" if kind == "pointer" else f"a {kind.title()}"
    raise TypeError(
        f"{place} holds a {kind}, but got {came}; pass {wanted}, None, "
        "or a raw value as numpy.uintp or ctypes.c_void_p"
    )


def anything(place: str, dtype: DType, value: object) -> NoReturn:
    if kind := handle_kind(dtype):
        _address(place, kind, show(value))
    if form_of(dtype) in _FOR_A_FORM:
        advice = _FOR_A_FORM[form_of(dtype)]
    elif is_tensor_map(dtype):
        advice = "make one with cx.TensorMap(array, box)"
    elif is_struct(dtype):
        advice = "pass a dict or a tuple for each struct"
    elif is_opaque(dtype):
        advice = "pass bytes of that size"
    else:
        advice = "pass a number, a list of them or an array"
    _wrong_type(place, dtype, show(value), advice)


def on_gpu(place: str, value: object) -> NoReturn:
    if isinstance(value, TensorMap):
        raise TypeError(f"{place} needs a dtype for a TensorMap; give module.dtype('CUtensorMap')")
    raise TypeError(
        f"{place} takes host values here, but got a GPU object ({type(value).__name__}); "
        "read it with asbuffer(array).to_numpy() or item(), or copy it to a slice or field "
        "by itself"
    )


def number(place: str, dtype: DType, value: Any) -> NoReturn:
    if kind := handle_kind(dtype):
        _address(place, kind, f"the bare integer {show(value)}")
    if isinstance(value, np.generic):
        array(place, dtype, 0, np.asarray(value))
    cls, rank = (complex, COMPLEX) if isinstance(value, complex) else (float, REAL)
    came = f"{cls.__name__} values such as {cls(value)}"
    _wrong_type(place, dtype, came, _advice_for_rank(rank, dtype))


def _advice_for_rank(rank: int | None, dtype: DType) -> str:
    if not rank:
        return "pass numbers"
    return _FOR_A_LOWER_RANK[INTEGER if dtype.kind == "b" else rank]


def array(place: str, dtype: DType, lanes: int, value: Array) -> NoReturn:
    """`lanes` is 0 unless `dtype` is a vector."""
    came = f"{describe(value.dtype)} values"
    if kind := handle_kind(dtype):
        is_other = bool(handle_kind(value.dtype))
        _address(place, kind, "a pointer of another type" if is_other else f"host {came}")
    if form_of(dtype) in FLOAT8_FORMS and value.dtype in (np.uint8, np.int8):
        advice = "pass array.view([('__x', 'u1')]) if they are its bits, or array.astype(float)"
    elif form_of(dtype) in _FOR_A_FORM:
        advice = _FOR_A_FORM[form_of(dtype)]
    elif lanes:
        came, advice = f"{came} of shape {value.shape}", f"the last axis must hold {lanes}"
    elif is_struct(dtype):
        advice = "pass a structured array, or a dict or a tuple for each struct"
    elif rank_of(dtype) is None:
        advice = "convert them first"
    else:
        advice = _advice_for_rank(rank_of(value.dtype), dtype)
    _wrong_type(place, dtype, came, advice)


def infinite(place: str, dtype: DType, value: object) -> NoReturn:
    raise OverflowError(
        f"{place} holds {describe(dtype)}, in which {show(value)} would become infinite; "
        "scale the value or use a wider type"
    ) from None


def out_of_range(place: str, dtype: DType, value: object) -> NoReturn:
    rank, least, most = number_format(dtype) or (REAL, 0, 0)
    if rank > INTEGER:
        infinite(place, dtype, value)
    raise OverflowError(
        f"{place} holds {describe(dtype)}, from {least} to {most}, but got {show(value)}; "
        "clip the value or use a wider type"
    )


def fields(place: str, dtype: DType, missing: list[str], unknown: list[str]) -> NoReturn:
    problems = [f"lacks {', '.join(missing)}"] if missing else []
    problems += [f"has the unknown {', '.join(unknown)}"] if unknown else []
    raise TypeError(
        f"{place} holds {describe(dtype)}, but the value {' and '.join(problems)}; "
        "give each of its fields, and no other"
    )


def names(place: str, dtype: DType, given: Iterable[object]) -> NoReturn:
    own, came = dict.fromkeys(dtype.names or ()), dict.fromkeys(given)
    missing = [repr(name) for name in own if name not in came]
    fields(place, dtype, missing, [repr(name) for name in came if name not in own])


def union(place: str, dtype: DType, given: Iterable[object]) -> NoReturn:
    _wrong_type(place, dtype, " and ".join(map(repr, given)) or "none", "give exactly one of them")


def enumerator(place: str, dtype: DType, name: str) -> NoReturn:
    declaration = _declaration(dtype)
    known = [each for each in (declaration.detail if declaration else ()) if "::" not in each]
    listed = ", ".join(known[:_MOST_LISTED]) + ", ..." * (len(known) > _MOST_LISTED)
    raise TypeError(f"{place} has no enumerator {reprlib.repr(name)}; it has {listed or 'none'}")


def count(place: str, own: tuple[str, ...], given: int) -> NoReturn:
    missing = ", ".join(map(repr, own[given:]))
    raise TypeError(
        f"{place} holds a struct of ({', '.join(own)}), but got {given} values for its {len(own)} "
        f"fields; {f'add {missing}' if missing else 'give one for each'}"
    )


def shape(place: str, field: DType, given: tuple[int, ...]) -> NoReturn:
    wanted = f"an array of shape {field.shape}" if field.shape else "one value"
    came = f"shape {given}" if given else "one value"
    raise ValueError(f"{place} holds {wanted}, but got {came}; nothing is broadcast or cut")


def destination(what: str, dtype: DType, source: DType) -> NoReturn:
    raise TypeError(
        f"{what}: the destination holds {describe(dtype)}; pass an array of {describe(source)}"
    )
