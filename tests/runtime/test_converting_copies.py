"""Large arrays of numbers convert on their way, with the results and refusals of small ones."""

import ctypes
import itertools
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

BFLOAT16 = np.dtype(pytest.importorskip("ml_dtypes").bfloat16)
NAMES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
DTYPES = [*map(np.dtype, NAMES), BFLOAT16]
FEW = 1021  # so few go through the converter, which test_conversion.py checks
REPEATS = 66
MIB = 1 << 20


def awkward_values(rng, source, target):
    """Of every magnitude that `target` holds, with ties for each format and their neighbours."""
    if source.kind == "b":
        return rng.integers(0, 3, FEW, dtype="u1").view(source)
    if source.kind in "iu":
        own = np.iinfo(source)
        low, high = (-65519, 65519) if target == "f2" else (own.min, own.max)
        if target.kind in "iu":
            low, high = np.iinfo(target).min, np.iinfo(target).max
        values = np.frombuffer(rng.bytes(FEW * source.itemsize), source)
        shifts = rng.integers(0, 8 * source.itemsize, (2, FEW)).astype(source)
        values = (values >> shifts[0] << shifts[0] >> shifts[1]) + rng.integers(2, size=FEW).astype(
            source
        )
        values[:2] = own.min, own.max
        return values.clip(max(low, own.min), min(high, own.max))
    if source.kind == "c":
        part = np.dtype(f"f{source.itemsize // 2}")
        return np.stack([awkward_values(rng, part, target) for _ in "ri"], 1).view(source)[:, 0]
    bits = rng.choice([8, 9, 11, 12, 24, 25], FEW)
    values = np.floor(np.ldexp(rng.uniform(-1, 1, FEW), bits))
    values *= 1 + rng.choice([0, 2.0**-52, -(2.0**-53), 2.0**-23], FEW)
    if target.kind in "iu":
        return np.abs(np.ldexp(values, 6 - bits)).astype(source)
    narrow = "f2" in (source, target)
    values = np.ldexp(
        values, (rng.integers(-27, 15, FEW) if narrow else rng.integers(-152, 127, FEW)) - bits
    )
    values[:4] = np.inf, -np.inf, -0.0, 1 if target == BFLOAT16 else np.nan
    return values.astype(source)


def upload(values, dtype):
    buffer = cx.zeros(values.shape, dtype)
    buffer.copy_from(values)
    return buffer.to_numpy()


def download(values, dtype):
    out = np.zeros(values.shape, dtype)
    cx.to_device(values).copy_to(out)
    return out


def create(values, dtype):
    return cx.to_device(values, dtype).to_numpy()


def outcome(copy, values, dtype):
    """The bytes or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = copy(values, dtype).tobytes()
        except (TypeError, OverflowError) as error:
            result = type(error)
    return result, {str(warning.message) for warning in caught}


@pytest.mark.parametrize("copy", [upload, download, create])
def test_every_pair_gives_the_bits_of_a_small_copy(copy):
    for seed, (source, target) in enumerate(itertools.product(DTYPES, DTYPES)):
        values = awkward_values(np.random.default_rng(seed), source, target)
        result, said = outcome(copy, values, target)
        assert result is not OverflowError
        expected = result if result is TypeError else result * REPEATS
        assert outcome(copy, np.tile(values, REPEATS), target) == (expected, said), (source, target)


@pytest.mark.parametrize("copy", [upload, download, create])
@pytest.mark.parametrize("source", ["f2", "f4", "f8"])
def test_signalling_nans_do_as_in_a_small_copy(copy, source):
    values = np.full(FEW, np.inf, source)
    values.view(f"u{values.itemsize}")[-1] += 1
    for target in ("f2", "f4", "f8", "c8"):
        result, said = outcome(copy, values, target)
        assert outcome(copy, np.tile(values, REPEATS), target) == (result * REPEATS, said)


LAYOUTS = {
    "packed": lambda a: a,
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "strided": lambda a: np.repeat(a[::-1], 2, 1)[::-1, ::2],
    "transposed": lambda a: a.T.copy().T,
    "unaligned": lambda a: np.ndarray(a.shape, a.dtype, bytearray(b"x" + a.tobytes()), 1),
}


@pytest.mark.parametrize("memory", ["device", "pinned"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [40, 700])
def test_any_host_layout(layout, memory, rows):
    values = np.random.default_rng(rows).normal(size=(rows, 1001))
    host, expected = LAYOUTS[layout](values), values.astype("f4")
    for order in "CF":
        equal(cx.to_device(host, "f4", memory=memory, order=order).to_numpy(), expected)
    buffer = cx.zeros(values.shape, "f4", memory=memory)
    buffer.copy_from(host)
    equal(buffer.to_numpy(), expected)
    for dtype in ("f8", "f2"):
        out = LAYOUTS[layout](np.zeros(values.shape, dtype))
        buffer.copy_to(out)
        equal(out, expected.astype(dtype))


@pytest.mark.parametrize("memory", ["device", "pinned"])
def test_strided_buffers(memory):
    values, out = np.arange(40_000), np.zeros(40_000, "u2")
    buffer = cx.zeros((40_000, 2), "i4", memory=memory)
    buffer[::-1, 1] = values
    buffer[:, 1].copy_to(out)
    equal(out, values[::-1])
    assert not buffer.to_numpy()[:, 0].any()


def test_an_array_that_shares_the_buffers_memory():
    buffer = cx.to_device(np.arange(100_000, dtype="i4"), memory="pinned")
    own = np.asarray(buffer)
    buffer.copy_from(own.view("u2")[:100_000])
    equal(own, np.arange(100_000, dtype="i4").view("u2")[:100_000])


OVERFLOWS = [
    ("f8", "f4", float.fromhex("0x1.ffffffp127")),
    ("f8", "f2", -65520),
    ("f4", "f2", 65520),
    ("f4", BFLOAT16, float.fromhex("0x1.ffp127")),
    (BFLOAT16, "f2", 65536),
    ("c16", "c8", 1e39j),
    ("u2", "f2", 65520),
    ("i8", "i4", 1 << 31),
    ("i8", "i4", -(1 << 31) - 1),
    ("i1", "u8", -1),
    ("u8", "i8", 1 << 63),
    ("u1", "i1", 128),
]


@pytest.mark.parametrize("memory", ["device", "pinned"])
@pytest.mark.parametrize("source, target, value", OVERFLOWS, ids=str)
def test_an_overflow_changes_nothing(source, target, value, memory):
    for count in (70_000, MIB + 1):
        values = np.ones(count, source)
        values[-1] = value
        buffer, out = cx.zeros(count, target, memory=memory), np.zeros(count, target)
        with pytest.raises(OverflowError):
            buffer.copy_from(values)
        with pytest.raises(OverflowError):
            cx.to_device(values, memory=memory).copy_to(out)
        assert not np.frombuffer(bytes(buffer) + out.tobytes(), "u1").any()


def test_to_device_warns_and_wraps_as_astype_does():
    values = np.full(100_000, 300.0)
    equal(create(values.astype("i4"), "u1"), 44)
    values[-1] = 1e300
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert create(values, "f4")[-1] == np.inf
    with pytest.warns(RuntimeWarning, match="invalid"):
        create(values, "i4")
    values[-1] = 1e-300
    with np.errstate(under="raise"), pytest.raises(FloatingPointError):
        create(values, "f4")


def test_the_host_needs_no_temporary():
    values, buffer = np.ones(4 * MIB), cx.empty(4 * MIB, "f4")
    cx.to_device(values[:100_000], "f4")
    tracemalloc.start()
    try:
        buffer.copy_from(values)
        buffer.copy_to(values)
        cx.to_device(values, "i2")
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()


def test_converted_addresses_keep_their_targets():
    target = cx.to_device(np.arange(4))
    addresses = np.zeros(10_000, "i8")
    addresses[0] = target.ptr
    table = cx.empty(10_000, "u8")
    table.copy_from(addresses)
    before = cx.current_device().memory_in_use
    del target
    assert cx.current_device().memory_in_use == before


def test_a_full_device_needs_no_temporary(python):
    script = """
    values = np.arange(1500 * 2000.0).reshape(1500, 2000)
    buffer = cx.zeros(values.T.shape, "f4")
    buffer.copy_from(values.T)
    values += 1
    values[-1, -1] = 1e39
    try:
        buffer.copy_from(values.T)
        raise AssertionError("it did not overflow")
    except OverflowError:
        assert np.array_equal(buffer.to_numpy().T.ravel(), np.arange(values.size))
    """
    python(script, env={"CUDA_EXT_DRIVER": "cpu", "CUDA_EXT_CPU_MEMORY": 16 * MIB}, check=True)


@pytest.mark.cpu_device
def test_a_host_array_may_lie_in_the_buffer_itself():
    count = 1 << 22
    values, doubles = np.arange(count, dtype="f4"), cx.zeros(count, "f8")
    on_host = np.ctypeslib.as_array((ctypes.c_double * count).from_address(doubles.ptr))
    floats = on_host.view("f4")[:count]
    cx.synchronize()
    floats[:] = values
    doubles.copy_from(floats)
    assert np.array_equal(doubles.to_numpy(), values)
    doubles.copy_from(on_host[::-1])
    assert np.array_equal(doubles.to_numpy(), values[::-1])
    doubles.view("f4")[:count] = values
    doubles.view("f4")[:count].copy_to(on_host)
    assert np.array_equal(doubles.to_numpy(), values)
