"""Numba's own arrays, streams and launcher, on a GPU."""

import numpy as np
import pytest
from interop_helpers import DELAY, kernels, late
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*Grid size")]


@pytest.fixture(scope="module")
def cuda():
    with pytest.MonkeyPatch.context() as patch:
        if not hasattr(np, "row_stack"):  # which numba-cuda 0.30 needs, and NumPy 2.5 dropped
            patch.setattr(np, "row_stack", np.vstack, raising=False)
        yield pytest.importorskip("numba.cuda")


@pytest.fixture(scope="module")
def increment(cuda):
    @cuda.jit
    def increment(x):
        x[cuda.threadIdx.x] += 1

    increment[1, 1](cuda.to_device(np.zeros(2, "f4")))
    return increment


def test_buffers_go_straight_into_their_kernels(increment):
    buffer = cx.to_device(np.arange(6, dtype="f4"))
    increment[1, 6](buffer)
    increment[1, 2](buffer[1::3])
    equal(buffer.to_numpy(), [1, 3, 3, 4, 6, 6])


def test_symbols_go_straight_into_their_kernels(increment):
    counts = cx.compile("__device__ float counts[2] = {5, 7};").get_global("counts")
    increment[1, 2](counts)
    equal(counts.to_numpy(), [6, 8])


def test_views_go_both_ways_without_a_copy(cuda):
    values = np.arange(24, dtype="i2").reshape(4, 6)
    view = cx.to_device(values)[1:, 2::2]
    array = cuda.as_cuda_array(view)
    back = cx.asbuffer(array)
    assert (back.ptr, back.shape, back.strides) == (view.ptr, array.shape, array.strides)
    equal(back.to_numpy(), values[1:, 2::2], strict=True)


def test_structured_arrays_go_both_ways(cuda):
    values = np.array([(1, 2.5), (3, 4.5)], [("id", "i4"), ("mass", "f4")])
    equal(cx.asbuffer(cuda.to_device(values)).to_numpy(), values, strict=True)
    interface = cx.to_device(values).__cuda_array_interface__
    assert (interface["typestr"], np.dtype(interface["descr"])) == ("|V8", values.dtype)


def test_their_arrays_go_straight_into_our_kernels(cuda):
    array = cuda.to_device(np.ones(4, "f4"))
    kernels().amplify(array[1:], block=3)
    equal(array.copy_to_host(), [1, 2, 2, 2])
    with pytest.raises(TypeError, match="float64"):
        kernels().amplify(cuda.to_device(np.ones(4)), block=4)


@pytest.mark.parametrize("ours", [False, True], ids=["default stream", "own stream"])
def test_their_launch_follows_our_queued_work(increment, ours):
    buffer = late([1, 2, 3], cx.Stream() if ours else None)
    increment[1, 3](buffer)
    cx.synchronize()
    equal(buffer.to_numpy(), [2, 3, 4])


def test_a_launch_follows_the_stream_of_their_array(cuda):
    stream = cuda.stream()
    array = cuda.to_device(np.zeros(3, "f4"), stream=stream)
    kernels().copy_late(cx.to_device(np.float32([1, 2, 3])), array, DELAY, block=3, stream=stream)
    kernels().amplify(array, block=3)
    result = array.copy_to_host(stream=stream)
    stream.synchronize()
    equal(result, [2, 4, 6])
