"""Rows, dicts, NumPy scalars and small arrays, which are converted with no call into NumPy."""

import dataclasses
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCES = "?bBhHiIlLqfd"
PADDED = np.dtype([("tag", "i1"), ("value", "f8")], align=True)


def forms_of(values):
    """The same 2 x 3 numbers in each way that they can come."""
    spread = np.repeat(values, 2, axis=1)
    scalars = [list(row) for row in values]
    return [values, np.asfortranarray(values), spread[:, ::2], values.tolist(), scalars]


@pytest.mark.parametrize("target", "bBhiIlLefd")
def test_numbers_of_any_usual_type_fill_a_field(target):
    random = np.random.default_rng(0)
    record = cx.zeros((), [("first", target), ("rows", target, (2, 3))])
    for source in SOURCES if target in "efd" else SOURCES[:-2]:
        for form in range(5):
            values = (random.random((2, 3)) * 127).astype(source)
            record.copy_from({"first": values[0, 0], "rows": forms_of(values)[form]})
            assert record.to_numpy()["first"] == values.astype(target)[0, 0]
            equal(record.to_numpy()["rows"], values.astype(target), strict=True)


@pytest.mark.parametrize(
    ("target", "last"),
    [("B", np.int8(-1)), ("i", np.int64(2**31)), ("l", np.uint64(2**63)), ("f", np.float64(1e39))],
)
def test_a_last_number_that_does_not_fit_changes_nothing(target, last):
    record = cx.zeros((), [("rows", target, (2, 3))])
    values = np.ones((2, 3), last.dtype)
    values[-1, -1] = last
    for form in forms_of(values):
        with pytest.raises(OverflowError, match="rows"):
            record.copy_from({"rows": form})
    assert not record.to_numpy()["rows"].any()


def test_a_large_integer_is_rounded_once():
    values = np.full((2, 3), 2**53 + 2**29 + 1)  # as a double it is halfway between two floats
    for form in forms_of(values):
        buffer = cx.zeros((2, 3), "f4")
        buffer.copy_from(form)
        equal(buffer.to_numpy(), np.full((2, 3), 2**53 + 2**30, "f4"))


def test_vectors_take_their_lanes_in_any_form():
    values = np.arange(6.0).reshape(2, 3)
    for form in forms_of(values):
        buffer = cx.zeros(2, [(lane, "f4") for lane in "xyz"])
        buffer.copy_from(form)
        equal(buffer.view("f4").to_numpy(), values.ravel())


@pytest.mark.parametrize("count", [3, 40])
def test_the_order_of_a_dict_does_not_matter(count):
    names = [f"field{i}" for i in range(count)]
    record = cx.zeros((), [(name, "i4") for name in names])
    names = record.dtype.names
    for start, order in enumerate([names, names[::-1], (*names[:-2], names[-1], names[-2])]):
        record.copy_from({name: start + names.index(name) for name in order})
        assert record.item() == tuple(range(start, start + count))


def test_dataclasses_and_named_tuples_go_by_their_own_names():
    record = cx.zeros((), [("a", "i4"), ("b", "i4")])
    for turn in range(12):
        names = ("a", "b") if turn % 2 else ("b", "a")
        for kind in (dataclasses.make_dataclass("Pair", names), namedtuple("Pair", names)):
            for first in (1, 2):
                record.copy_from(kind(a=first, b=turn))
                assert record.item() == (first, turn)
    for kind in (dataclasses.make_dataclass("Pair", "ac"), namedtuple("Pair", "a c")):
        with pytest.raises((TypeError, ValueError), match="'c'"):
            record.copy_from(kind(0, 0))
    assert record.item() == (2, 11)


def test_the_padding_of_a_record_in_a_field_is_not_copied():
    dirty = np.full(2 * PADDED.itemsize, 0x11, "u1").view(PADDED)
    record = cx.zeros(1, [("one", PADDED), ("two", PADDED, 2)])
    record[0] = {"one": dirty[0], "two": dirty}
    equal(record.view("u1").to_numpy(), ([0x11] + [0] * 7 + [0x11] * 8) * 3)


def test_fields_that_are_renamed_go_by_their_new_names():
    record = cx.zeros((), [("inner", [("a", "i4"), ("b", "i4")], (1,)), ("c", "i4")])
    record.copy_from({"inner": [{"a": 1, "b": 2}], "c": 3})
    record.dtype["inner"].base.names = "b", "a"
    record.copy_from({"inner": [{"a": 1, "b": 2}], "c": 3})
    equal(record.reshape(1).view("i4").to_numpy(), [2, 1, 3])
    record.dtype.names = "c", "d"
    record.copy_from({"c": [(4, 5)], "d": 6})
    equal(record.reshape(1).view("i4").to_numpy(), [4, 5, 6])


def test_more_structs_than_are_remembered_keep_their_own_layouts():
    records = [cx.zeros((), [("gap", "u1", (size,)), ("n", "i4")]) for size in range(1, 300)]
    for turn in range(2):
        for size, record in enumerate(records, 1):
            record.copy_from({"gap": [turn] * size, "n": size + turn})
            assert record["n"].item() == size + turn


def test_a_subclass_of_float_gives_its_own_value():
    class Percent(float):
        def __float__(self):
            return self / 100

    out = np.zeros(1)
    kernel = cx.compile("__global__ void k(double *out, double x) { *out = x; }").kernels["k"]
    kernel(out, Percent(50), block=1)
    assert out[0] == 0.5
