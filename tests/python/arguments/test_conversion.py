"""How host values become a buffer's dtype: exactly, correctly rounded, or not at all."""

import array
import collections
import ctypes
import decimal
import enum
import fractions
import itertools
import math
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::DeprecationWarning")

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
NUMBERS = ["?", *INTEGERS, "f2", "f4", "f8", "c8", "c16"]
RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}

FLOAT2 = np.dtype([("x", "f4"), ("y", "f4")])
LIGHT = np.dtype([("on", "i1"), ("power", "f8"), ("ids", "i4", 3)], align=True)
SCENE = np.dtype([("id", "u2"), ("lights", LIGHT, 2), ("at", FLOAT2)], align=True)
A_LIGHT = np.array((1, 2.5, [3, 4, 5]), LIGHT)


class Light(ctypes.Structure):
    _fields_ = [("on", ctypes.c_char), ("power", ctypes.c_double), ("ids", ctypes.c_int * 3)]


class Switch(ctypes.Structure):
    _fields_ = [("on", ctypes.c_int8)]


class DerivedLight(Switch):
    _fields_ = Light._fields_[1:]


class PackedLight(ctypes.Structure):
    _layout_ = "ms"  # which _pack_ implies, and Python 3.14 wants said
    _pack_ = 1
    _fields_ = Light._fields_


class Lamp(ctypes.Structure):
    _fields_ = [("lit", ctypes.c_char), *Light._fields_[1:]]


class Colour(enum.IntEnum):
    RED = 3


class Index:
    def __index__(self):
        return 3


class ArrayLike:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def written(value, dtype, shape=None):
    buffer = cx.zeros(np.shape(value) if shape is None else shape, dtype)
    buffer.copy_from(value)
    return buffer.to_numpy()


def refused(value, dtype, shape, error, match=None):
    buffer = cx.empty(shape, dtype)
    raw = buffer.reshape(-1).view("u1")
    raw.fill(1)
    with pytest.raises(error, match=match):
        buffer.copy_from(value)
    assert (raw.to_numpy() == 1).all()


def bfloat16_bits(value):
    buffer = cx.zeros(np.shape(value), "bfloat16")
    buffer.copy_from(value)
    return buffer.view("u2").to_numpy()


class TestNumbers:
    @pytest.mark.parametrize("target", NUMBERS)
    def test_arrays_follow_same_kind(self, target):
        for source, order in itertools.product(NUMBERS, "<>"):
            host = np.array([0, 1, 100]).astype(np.dtype(source).newbyteorder(order))
            if RANK[host.dtype.kind] <= RANK[np.dtype(target).kind]:
                equal(written(host, target), host.astype(target))
                equal(written(host[2], target), host[2].astype(target))
            else:
                refused(host, target, 3, TypeError, host.dtype.name)

    @pytest.mark.parametrize("target", INTEGERS)
    def test_integers_convert_by_value(self, target):
        low, high = np.iinfo(target).min, np.iinfo(target).max
        for value in (low, high, low - 1, high + 1):
            holders = [
                each for each in INTEGERS if np.iinfo(each).min <= value <= np.iinfo(each).max
            ]
            for form in [value, [value], *(np.array([value], each) for each in holders)]:
                if low <= value <= high:
                    assert written(form, target, 1).tolist() == [value]
                else:
                    refused(form, target, 1, OverflowError, str(value))

    def test_big_integers_are_exact(self):
        values = [2**64 - 1, 2**53 + 1, 0, True, np.int8(5), np.uint64(2**63 + 1)]
        assert written(values, "u8", 6).tolist() == [int(value) for value in values]
        assert written([np.uint64(2**62 + 1), -1], "i8", 2).tolist() == [2**62 + 1, -1]
        assert cx.to_device([2**63 + 1, 1], "u8").to_numpy().tolist() == [2**63 + 1, 1]
        refused([10**5000], "i8", 1, OverflowError)

    def test_integers_round_once(self):
        just_over_half = 2**60 + 2**36 + 1
        assert written([just_over_half, -just_over_half], "f4").tolist() == [
            2.0**60 + 2.0**37,
            -(2.0**60) - 2.0**37,
        ]
        assert written([2**100], "f8", 1)[0] == 2.0**100
        for dtype in (np.longdouble, np.clongdouble):
            assert int(written([just_over_half], dtype).real[0]) == just_over_half

    @pytest.mark.parametrize(
        ("value", "dtype"),
        [
            (65520.0, "f2"),
            (70000, "f2"),
            (-1e39, "f4"),
            (2**128, "f4"),
            (10**400, "f8"),
            (1e39j, "c8"),
            (complex(math.inf, 1e39), "c8"),
            (3.4e38, "bfloat16"),
            (decimal.Decimal("1e400"), "f8"),
        ],
        ids=lambda each: str(each)[:12],
    )
    def test_finite_never_becomes_infinite(self, value, dtype):
        refused(value, dtype, (), OverflowError)
        refused([math.inf, value], dtype, 2, OverflowError)
        if np.asarray(value).dtype != object:
            refused(np.array([0, value]), dtype, 2, OverflowError)

    @pytest.mark.parametrize("dtype", ["f2", "f4", "c8"])
    def test_infinities_nans_and_tiny_values_pass(self, dtype):
        values = [math.inf, -math.inf, math.nan, 1e-300, 65519.0]
        for form in (values, np.array(values)):
            equal(written(form, dtype), np.array(values).astype(dtype))

    def test_half_rounds_as_numpy_does(self):
        exact = np.arange(0x7C00, dtype="u2").view("f2").astype("f8")
        middle = (exact[:-1] + exact[1:]) / 2
        values = np.concatenate([exact, middle, np.nextafter(middle, 0), np.nextafter(middle, 1e9)])
        values = np.concatenate([values, -values])
        for form in (values, values.tolist(), values.astype("g")):
            equal(written(form, "f2").view("u2"), values.astype("f2").view("u2"))

    def test_dtypes_of_other_packages(self):
        ml_dtypes = pytest.importorskip("ml_dtypes")
        values = [1 + 2**-4 + 2**-40, 1 + 2**-4, -448.0]
        for form in (values, np.array(values)):
            assert written(form, ml_dtypes.float8_e4m3fn).tolist() == [1.125, 1, -448]
        for form in ([1, 500.0], np.array([1, 500.0])):
            refused(form, ml_dtypes.float8_e4m3fn, 2, OverflowError, "500")
        for form in ([-8, 8], np.array([-8, 8])):
            refused(form, ml_dtypes.int4, 2, OverflowError, "-8 to 7")

    def test_a_late_bad_element_changes_nothing(self):
        host = np.zeros(3_000_000)
        host[-1] = 1e300
        refused(host, "f4", host.shape, OverflowError)

    @pytest.mark.parametrize("value", [1.0, [1, 2.0], np.float32(1), [np.float16(1)], 1j])
    def test_floats_never_become_integers(self, value):
        refused(value, "i4", np.shape(value), TypeError, "int32")

    def test_bools(self):
        assert written([True, 0, 1, np.True_], "?").tolist() == [True, False, True, True]
        refused([2], "?", 1, OverflowError)
        refused([0.0], "?", 1, TypeError)

    @pytest.mark.parametrize(
        "value",
        [Colour.RED, Index(), np.array(3), ctypes.c_short(3), ArrayLike(np.array(3))],
        ids=lambda value: type(value).__name__,
    )
    def test_things_that_stand_for_an_integer(self, value):
        for dtype in ("i1", "f4"):
            assert written(value, dtype, ()) == 3
            assert written([1, value], dtype, 2).tolist() == [1, 3]

    @pytest.mark.parametrize("value", [fractions.Fraction(1, 4), decimal.Decimal("0.25")])
    def test_things_that_stand_for_a_float(self, value):
        assert written([value], "f4", 1)[0] == 0.25
        refused([value], "i4", 1, TypeError)

    @pytest.mark.parametrize(
        "value",
        [
            "1",
            ["1"],
            [b"1"],
            None,
            [None],
            {1},
            {"a": 1},
            iter([1]),
            np.array(["1"]),
            np.array([1], object),
            np.array([1], "M8[s]"),
            [np.timedelta64(1, "s")],
            np.zeros(1, [("a", "f4")]),
            np.ma.array([1.0]),
            [np.ma.masked],
            ArrayLike(np.ma.array([1.0])),
            float,
        ],
        ids=lambda value: type(value).__name__,
    )
    def test_things_that_are_not_numbers(self, value):
        refused(value, "f4", 1, TypeError)

    @pytest.mark.parametrize(
        "value", [np.ma.array([1.0]), [np.ma.array([1.0])], np.array([1], object), [None]]
    )
    @pytest.mark.parametrize("dtype", [None, "f8"])
    def test_to_device_refuses_masks_and_objects(self, value, dtype):
        with pytest.raises(TypeError):
            cx.to_device(value, dtype)

    def test_strings_are_never_cut(self):
        assert written([b"ab", b"c"], "S2").tolist() == [b"ab", b"c"]
        refused(np.array([b"abc"]), "S2", 1, ValueError)


class TestSequences:
    @pytest.mark.parametrize(
        "value",
        [
            [[0, 1, 2], [3, 4, 5]],
            ((0, 1, 2), range(3, 6)),
            [np.arange(3), [3, np.int8(4), 5]],
            collections.deque([array.array("b", [0, 1, 2]), (3, 4, 5)]),
            range(6),
            ArrayLike(np.arange(6)),
        ],
        ids=lambda value: type(value).__name__,
    )
    def test_nesting(self, value):
        equal(written(value, "i2", (2, 3)), np.arange(6).reshape(2, 3))

    @pytest.mark.parametrize("dtype", ["i4", "f4", "?", LIGHT], ids=str)
    def test_empty_lists(self, dtype):
        assert written([], dtype, 0).shape == (0,)
        assert written([[], []], dtype, (2, 0)).shape == (2, 0)

    @pytest.mark.parametrize("value", [[[1, 2], [3]], [1, [2, 3]], [np.ones(2, int), [3]]])
    def test_ragged(self, value):
        refused(value, "i4", 3, ValueError, "ragged")

    def test_a_list_that_contains_itself(self):
        first, last = [], [1]
        first += [first, first]
        last.append(last)
        for value in (first, last):
            refused(value, "i4", 2, ValueError)

    def test_a_list_that_changes_meanwhile(self):
        class Clears:
            def __index__(self):
                values.clear()
                return 0

        values = [Clears(), *range(1000, 1005)]
        assert written(values, "i4", 6).tolist() == [0, *range(1000, 1005)]

    def test_buffers_in_a_list_are_not_downloaded(self):
        rows = [cx.zeros(2, "f4"), cx.zeros(2, "f4")]
        refused(rows, "f4", (2, 2), TypeError, "GPU")
        for dtype in (None, "f4"):
            with pytest.raises(TypeError, match="GPU"):
                cx.to_device(rows, dtype)


class TestBfloat16:
    def test_every_value_survives(self):
        bits = np.arange(0x7F81, dtype="u4")
        bits = np.concatenate([bits, bits | 0x8000])
        equal(bfloat16_bits((bits << 16).view("f4")), bits)

    def test_rounding_at_every_midpoint(self):
        below = np.arange(0x7F7F, dtype="u4")
        middle = ((below << 16) | 0x8000).view("f4").astype("f8")
        equal(bfloat16_bits(middle), below + (below & 1))
        equal(bfloat16_bits(np.nextafter(middle, np.inf)), below + 1)
        equal(bfloat16_bits(np.nextafter(middle, 0)), below)

    def test_integers_round_once(self):
        value = 2**60 + 2**52 + 1
        expected = (np.float32(2.0**60 + 2.0**53).view("u4") >> 16).item()
        assert bfloat16_bits(value) == bfloat16_bits(np.int64(value)) == expected

    def test_nan_stays_nan(self):
        nans = np.array([0x7F800001, 0xFFFFFFFF], "u4").view("f4")
        assert ((bfloat16_bits(nans) & 0x7FFF) > 0x7F80).all()

    def test_with_ml_dtypes(self):
        ml_dtypes = pytest.importorskip("ml_dtypes")
        host = np.array([1.5, -3], ml_dtypes.bfloat16)
        buffer = cx.to_device([1.5, -3], "bfloat16")
        assert buffer.dtype == host.dtype == np.asarray(buffer).dtype
        equal(buffer.to_numpy(), host)
        equal(written(host, "f2"), [1.5, -3])
        refused(host, "i2", 2, TypeError)

    def test_without_ml_dtypes(self, python):
        done = python("""
            import sys
            sys.modules["ml_dtypes"] = None
            buffer = cx.to_device(np.array([1.0, 2.0, 0.0]), "bfloat16")
            buffer[2] = -1.5
            print(*buffer.copy().view("u2").to_numpy())
            for read in (buffer.to_numpy, lambda: buffer[0], lambda: np.asarray(buffer)):
                try:
                    read()
                except Exception as error:
                    print("ml_dtypes" in str(error))""")
        assert done.stdout.split() == ["16256", "16384", "49088"] + ["True"] * 3, done.stderr


class TestStructs:
    @pytest.mark.parametrize(
        "value",
        [
            {"ids": (3, 4, 5), "power": 2.5, "on": True},
            types.MappingProxyType({"ids": range(3, 6), "power": 2.5, "on": 1}),
            (1, np.float32(2.5), np.array([3, 4, 5])),
            collections.namedtuple("Light", "ids on power")([3, 4, 5], 1, 2.5),
            A_LIGHT,
            A_LIGHT[()],
            np.array(([3, 4, 5], 2.5, 1), [("ids", ">u8", 3), ("power", "f2"), ("on", "?")]),
            Light(b"\1", 2.5, (3, 4, 5)),
            DerivedLight(1, 2.5, (3, 4, 5)),
        ],
        ids=lambda value: type(value).__name__,
    )
    def test_forms(self, value):
        assert written(value, LIGHT, ()) == A_LIGHT
        for many in ([value] * 3, (value,) * 3, [value, A_LIGHT, (1, 2.5, [3, 4, 5])]):
            equal(written(many, LIGHT, 3), np.stack([A_LIGHT] * 3))

    def test_padding_is_zero(self):
        buffer = cx.empty(2, LIGHT)
        buffer.view("u1").fill(255)
        buffer.copy_from([(0, 0, [0, 0, 0])] * 2)
        assert not buffer.view("u1").to_numpy().any()

    def test_a_field_that_is_far_too_long(self):
        refused((1, 2.5, range(100_000)), LIGHT, (), ValueError, "'ids'")

    def test_nested(self):
        light = {"on": 1, "power": 2.5, "ids": [3, 4, 5]}
        for lights in ([light, A_LIGHT], (light, light), np.stack([A_LIGHT] * 2)):
            scene = written({"id": 7, "lights": lights, "at": [1, 2]}, SCENE, ())
            assert scene["id"] == 7 and scene["at"].item() == (1, 2)
            assert (scene["lights"] == A_LIGHT).all()
        bad = {"id": 7, "lights": [light, {**light, "on": 300}], "at": (1, 2)}
        refused(bad, SCENE, (), OverflowError, r"lights\.on.*300")

    @pytest.mark.parametrize(
        ("value", "error", "match"),
        [
            ({"on": 1, "ids": [3, 4, 5]}, TypeError, "'power'"),
            ({"on": 1, "power": 1, "ids": [3, 4, 5], "hue": 0}, TypeError, "'hue'"),
            ((1, 2.5), TypeError, "'ids'"),
            ((1, 2.5, [3, 4, 5], 6), TypeError, "4 values"),
            ((1.5, 2.5, [3, 4, 5]), TypeError, "'on'"),
            ((1, 2.5, 3), ValueError, "'ids'"),
            ((1, 2.5, [3]), ValueError, "'ids'"),
            ((1, 2.5, [3, 4, 5, 6]), ValueError, "'ids'"),
            ((1, [2.5], [3, 4, 5]), ValueError, "'power'"),
            (np.zeros((), [("on", "i1"), ("power", "f8")]), TypeError, "'ids'"),
            (np.zeros((), [("on", "i1"), ("power", "f8"), ("ids", "i4")]), ValueError, "'ids'"),
            (np.zeros((), [("on", "f4"), ("power", "f8"), ("ids", "i4", 3)]), TypeError, "'on'"),
            (Lamp(), TypeError, "'lit'"),
            (PackedLight(), TypeError, "21"),
            (0, TypeError, "dict"),
            (np.zeros(()), TypeError, "dict"),
        ],
    )
    def test_mistakes(self, value, error, match):
        refused(value, LIGHT, (), error, match)

    def test_same_layout_with_swapped_names(self):
        swapped = np.array([(1, 2)], [("y", "f4"), ("x", "f4")])
        assert written(swapped, FLOAT2).tolist() == [(2, 1)]
        assert cx.to_device(swapped, FLOAT2).to_numpy().tolist() == [(2, 1)]

    @pytest.mark.parametrize(
        "value",
        [[(1, 2), (3, 4)], ((1, 2), (3, 4)), [[1, 2], [3, 4]], np.array([[1, 2], [3, 4]])],
    )
    def test_vectors_take_lanes(self, value):
        assert written(value, FLOAT2, 2).tolist() == [(1, 2), (3, 4)]
        assert cx.to_device(value, FLOAT2).to_numpy().tolist() == [(1, 2), (3, 4)]

    def test_vectors_need_every_lane(self):
        for value in (np.ones((2, 3)), np.ones((2, 1)), [[1], [2]], 1.0):
            refused(value, FLOAT2, 2, TypeError)

    def test_opaque_and_char_fields_take_bytes(self):
        dtype = np.dtype([("union", "V4"), ("name", "i1", 2)])
        assert written((b"abcd", b"e\xff"), dtype, ()).tobytes() == b"abcde\xff"
        refused((b"abc", b"ef"), dtype, (), ValueError, "union")
        refused((b"abcd", b"e"), dtype, (), ValueError, "name")
        refused((7, b"ef"), dtype, (), TypeError, "union")


class TestPointers:
    def test_a_table_of_pointers(self):
        a, b = cx.zeros(4, "f4"), cx.zeros(4, "i8")
        table = written([a, None, b[1:], 5, ctypes.c_void_p(6)], np.uintp, 5)
        assert table.tolist() == [a.ptr, 0, b.ptr + 8, 5, 6]

    def test_a_long_table(self):
        buffer = cx.zeros(5000, "u1")
        table = written([buffer[i:] for i in range(5000)], np.uintp, 5000)
        equal(table - buffer.ptr, np.arange(5000))

    def test_a_pointer_is_to_contiguous_live_memory(self):
        buffer = cx.zeros(4, "f4")
        refused([buffer[::2]], np.uintp, 1, ValueError)
        assert written([buffer[::2].pointer()], np.uintp, 1)[0] == buffer.ptr
        buffer.close()
        refused([buffer], np.uintp, 1, ValueError, "closed")

    @pytest.mark.parametrize("dtype", ["i8", "u4", "f8"])
    def test_only_uintp_holds_pointers(self, dtype):
        refused([cx.zeros((), dtype)], dtype, 1, TypeError)
        refused([None], dtype, 1, TypeError)
