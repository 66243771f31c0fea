"""What is said of an array whose elements a pointer does not take."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn, cast

import numpy as np

from .._core import _declaration
from .._specs import Form, Pointee
from ._dtypes import (
    FLOAT8_FORMS,
    DType,
    dtype_text,
    fields_of,
    form_of,
    handle_kind,
    is_opaque,
    is_struct,
    members_of,
)
from ._numbers import COMPLEX, INTEGER, rank_of


def _leaves(dtype: DType) -> Iterator[DType]:
    if is_struct(dtype.base):
        for _, field, _ in fields_of(dtype.base):
            yield from _leaves(field)
    else:
        yield dtype.base


def _data_bytes(dtype: DType) -> int:
    if not is_struct(dtype.base):
        return dtype.itemsize
    each = sum(_data_bytes(field) for _, field, _ in fields_of(dtype.base))
    return each * (dtype.itemsize // dtype.base.itemsize)


def _view(on_host: bool) -> str:
    return "array.view" if on_host else "asbuffer(array).view"


def _for_numbers(wanted: DType, given: DType, on_host: bool) -> str:
    name, rank, own_rank = dtype_text(wanted), rank_of(wanted), rank_of(given)
    if given.names == ("__x",) and own_rank is None:
        declared = _declaration(given)
        own = declared and FLOAT8_FORMS.get(cast(Form, declared.identity))
        view = _view(on_host)
        return f"convert it with to_device({view}({own!r}), {name!r})" if own else "pass numbers"
    if own_rank is None:
        return "pass one of its fields" if is_struct(given) else "pass numbers"
    if own_rank == COMPLEX != rank:
        return (
            f"to read its real and imaginary parts in turn, pass its view({name!r})"
            if given.itemsize == 2 * wanted.itemsize
            else "pass its real or its imaginary part"
        )
    cut = " (which drops any fractions)" if own_rank > INTEGER >= (rank or 0) else ""
    if wanted == np.uint8:
        cut += ", or for its bytes pass its view('uint8')"
    is_float8 = form_of(given) in FLOAT8_FORMS  # whose astype() would take the bits
    if is_float8 and (rank or 0) <= INTEGER:
        return f"convert it with to_device(to_device(array, 'float32'), {name!r}){cut}"
    if on_host and not is_float8 and wanted.kind in "biufc" and wanted.isbuiltin != 2:
        return f"convert it with array.astype({name!r}){cut}"
    return f"convert it with to_device(array, {name!r}){cut}"


def _advice(pointee: Pointee, wanted: DType, given: DType, on_host: bool) -> str:
    if pointee.entry is not None:
        kind = handle_kind(pointee.entry)
        items = {"pointer": "arrays", "function": "values read from symbols"}
        advice = f"pass a list of {items.get(kind, f'{kind.title()}s')}"
        return f"{advice}, or for a span the table from to_device(list, np.uintp)"
    # The last lane of a narrow float is its number, and the first its bits.
    numbers = [each for each in (wanted, *pointee.lanes) if rank_of(each) is not None]
    narrow = [each for each in numbers if form_of(each) in ("e4m3", "e5m2")]
    if narrow or (numbers and not is_struct(given)) or rank_of(wanted) is not None:
        if wanted.names == ("__x",) and not narrow:
            return f"encode the values in that format yourself, and pass those bits as {numbers[0]}"
        return _for_numbers((narrow or numbers)[0], given, on_host)
    own = f"module.dtype({pointee.ctype.removeprefix('const ').partition('[')[0]!r})"
    view = _view(on_host)
    is_raw = is_opaque(given) and given.itemsize == wanted.itemsize and form_of(given) == "plain"
    if is_raw or given == np.uint8:
        return f"if those are its bytes, pass {view}({own})"
    if is_struct(given) and set(given.names or ()) == {each.name for each in members_of(wanted)}:
        return f"convert it, field by field, with to_device(array, {own})"
    if (
        not is_opaque(wanted)
        and set(_leaves(wanted)) == {given}
        and _data_bytes(wanted) == wanted.itemsize
    ):
        return f"if its last axis holds the fields, pass {view}({own})"
    return f"make it with to_device(values, {own}), from a list with a dict or bytes for each"


def refuse(place: str, spec: tuple[Any, ...], came: str, given: DType, are_lanes: bool) -> NoReturn:
    pointee = Pointee(*spec)
    wanted = np.dtype(pointee.dtype)
    if are_lanes:
        raise TypeError(
            f"{place}: {came} of {dtype_text(given)} must hold whole {pointee.ctype} values of "
            f"{wanted.itemsize} bytes each; slice or pad it"
        )
    expected, got = dtype_text(wanted), dtype_text(given)
    if pointee.entry is not None:
        expected = pointee.ctype
    elif expected == got:
        got += ", with other offsets or C++ types"
    advice = _advice(pointee, wanted.base, given, "NumPy" in came)
    if advice.startswith("convert it") and not pointee.const:
        advice += ". If the kernel writes to it, keep the copy for the results"
    raise TypeError(f"{place}: expected elements of {expected}, and got {came} of {got}; {advice}")
