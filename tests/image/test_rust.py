"""The kernels in kernels/rust, through the PTX that is kept beside them."""

import ctypes
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

RUST = Path(__file__).parents[2] / "kernels" / "rust"
CALIBRATION = np.dtype([("invert", "?"), ("gain", "f8"), ("offset", "i2")], align=True)


class Calibration(ctypes.Structure):
    _fields_ = [("invert", ctypes.c_bool), ("gain", ctypes.c_double), ("offset", ctypes.c_int16)]


def load(name):
    return cx.Module.from_file(RUST / f"{name}.ptx")


def read_statics(module):
    out = np.zeros(3, "i4")
    module.get_function("read_statics", "int *out")(out, block=1)
    return out.tolist()


def test_a_static_mut_is_set_from_the_host():
    module, x = load("statics"), np.arange(-20, 20, dtype="f4")
    cubic = module.get_function("cubic", "float *xs, size_t count")
    for coefficients in ([1, -2, 0, 5], [0, 0, 3, 1]):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            module.get_global("COEFFICIENTS", np.float32).copy_from(coefficients)
        y = x.copy()
        cubic(y, y.size, threads=y.size)
        equal(y, np.polyval(coefficients, x))


def test_a_static_needs_a_dtype_of_its_size():
    module = load("statics")
    with pytest.raises(TypeError, match="get_global"):
        module.get_global("COEFFICIENTS").copy_from(np.ones(4, "f4"))
    with pytest.raises(ValueError, match="16 bytes"):
        module.get_global("COEFFICIENTS", np.float64, 4)


def test_a_static_in_a_cell_is_set_from_the_host():
    module = load("statics")
    assert read_statics(module) == [1, 2, 3]
    module.get_global("IN_CELL", np.int32).copy_from(-7)
    assert read_statics(module) == [-7, 2, 3]


def test_writing_a_folded_static_warns_that_it_is_lost():
    module = load("statics")
    with pytest.warns(cx.UnusedSymbolWarning, match="static mut"):
        module.get_global("FOLDED", np.int32).copy_from(50)
    assert read_statics(module) == [1, 2, 3]


def test_a_missing_static_shows_the_form_that_works():
    with pytest.raises(cx.NotFoundError, match=r"#\[no_mangle\] pub static mut"):
        load("statics").get_global("MISSING")


@pytest.fixture(scope="module")
def calibrate():
    return load("arguments").get_function(
        "calibrate", "slice<short> samples, Calibration how, double *out"
    )


@pytest.mark.parametrize(
    "how", [np.array((True, 0.25, -3), CALIBRATION)[()], Calibration(True, 0.25, -3)], ids=type
)
@pytest.mark.parametrize("place", [np.asarray, cx.to_device])
def test_a_slice_and_a_repr_c_struct(calibrate, how, place):
    samples, out = np.arange(-5, 5, dtype="i2"), np.full(12, 99.0)
    calibrate(place(samples), how, out, block=32)
    equal(out, [*(samples + 3) * -0.25, 99, 99])


def test_a_slice_has_the_length_of_its_view(calibrate):
    samples = cx.to_device(np.arange(10, dtype="i2"))
    for view, expected in [(samples[2:5], [2, 3, 4, 0]), (samples[:0], [0, 0, 0, 0])]:
        out = np.zeros(4)
        calibrate(view, Calibration(False, 1, 0), out, block=32)
        equal(out, expected)


def test_wrong_slices_and_structs_are_refused(calibrate):
    samples, how, out = cx.zeros(4, "i2"), Calibration(), np.zeros(4)
    with pytest.raises(TypeError, match="float32"):
        calibrate(cx.zeros(4, "f4"), how, out, block=1)
    with pytest.raises(ValueError, match="contiguous"):
        calibrate(samples[::2], how, out, block=1)
    with pytest.raises(TypeError, match="24"):  # without align=True it has 11 bytes
        calibrate(samples, np.zeros((), "?,f8,i2")[()], out, block=1)


def test_a_panic_is_a_kernel_fault(python):
    done = python(
        """
        import sys
        gather = cx.Module.from_file(sys.argv[1]).get_function(
            "gather", "slice<float> table, slice<unsigned> indices, float *out")
        table, out = np.float32([4, 5, 6]), np.zeros(2, "f4")
        gather(table, np.uint32([2, 0]), out, block=32)
        assert out.tolist() == [6, 4]
        try:
            gather(table, np.uint32([3]), out, block=32)
        except cx.KernelFault as fault:
            print(fault)
        """,
        RUST / "arguments.ptx",
    )
    assert "gather" in done.stdout, done.stderr


def test_vec_over_the_device_heap(python):
    done = python(
        """
        import sys
        cx.Device().heap_size = 16 << 20
        count = cx.Module.from_file(sys.argv[1]).get_function(
            "count_primes", "slice<unsigned> limits, int64_t *counts")
        limits, counts = np.uint32([0, 3, 100, 10_000, 64 << 20]), np.zeros(5, "i8")
        count(limits, counts, block=32)
        print(*counts)
        """,
        RUST / "heap.ptx",
        check=True,
    )
    assert done.stdout.split() == ["0", "1", "25", "1229", "-1"]


@pytest.mark.parametrize(("shared", "total"), [(0, 0), (1000, 1024), (60 << 10, 60 << 10)])
def test_the_sizes_of_shared_memory(shared, total):
    out = np.ones(2, "u4")
    load("shared").get_function("shared_sizes")(out, block=1, shared=shared)
    equal(out, [shared, total])


def test_dynamic_shared_memory_past_48_kib():
    values = np.arange(15_000, dtype="u4")
    load("shared").get_function("reverse")(values, block=128, shared=values.nbytes)
    equal(values, np.arange(15_000)[::-1])
