"""An array is asked about on its own device. Stand-ins show that on two CPU devices."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.cpu_device

SETUP = """
    import contextlib, sys
    from types import SimpleNamespace as Names

    sys.path.append(sys.argv[1])
    from cpu_driver import make
    from dlpack_producer import Producer

    contexts = [make("cuDevicePrimaryCtxRetain", each.ordinal) for each in cx.devices()]
    with cx.Device(1):
        module = cx.compile("__global__ void twice(const float *x, float *y) { *y = 2 * *x; }")
        buffer, stream = cx.to_device([3], "f4"), cx.Stream()
"""

DLPACK = """
    entered = [0]

    @contextlib.contextmanager
    def enter(ordinal):
        entered.append(ordinal)
        try:
            yield
        finally:
            entered.pop()

    library = sys.argv[2]
    current = lambda ordinal: Names(cuda_stream=stream.handle, stream_id=-1, ptr=stream.handle)
    sys.modules["torch"] = Names(cuda=Names(device=enter, current_stream=current))
    sys.modules["cupy"] = Names(cuda=Names(Device=enter, get_current_stream=current))

    class Array(Producer):
        __module__, failure = library, None
        detach, is_neg, is_conj = lambda self: self, lambda self: False, lambda self: False

        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, **options):
            assert make("cuCtxGetCurrent") == contexts[1]
            assert library not in ("torch", "cupy") or entered[-1] == 1
            if self.failure:
                raise self.failure
            return super().__dlpack__(**options)

    array = Array(buffer)
    module.kernels["twice"](array, buffer, block=1)
    assert cx.asbuffer(array).item() == 6
    array.failure = BufferError()
    with contextlib.suppress(BufferError):
        cx.asbuffer(array)
    assert (make("cuCtxGetCurrent"), cx.current_device().ordinal, entered) == (0, 0, [0])
"""

CUPY_ATTRIBUTES = """
    class ndarray:
        data, dtype, shape, _c_contiguous = Names(ptr=buffer.ptr), np.dtype("f4"), (1,), True

    streams = [cx.Stream(), stream]
    current = lambda ordinal=0: Names(ptr=streams[ordinal].handle)
    sys.modules["cupy"] = Names(ndarray=ndarray, cuda=Names(get_current_stream=current))
    sys.modules["cupy_backends.cuda.stream"] = Names(get_default_stream_ptr=lambda: 1)
    module.kernels["twice"](ndarray(), buffer, block=1)
    assert buffer.item() == 6
"""


@pytest.fixture
def on_two_devices(python):
    def run(script, *args):
        tests = Path(__file__).parents[2]
        done = python(SETUP + script, tests, *args, env={"CUDA_EXT_CPU_DEVICES": 2})
        return done.returncode, done.stderr

    return run


@pytest.mark.parametrize("library", ["torch", "cupy", "jax", "any"])
def test_dlpack_is_called_with_the_arrays_device_current(on_two_devices, library):
    assert on_two_devices(DLPACK, library) == (0, "")


def test_a_cupy_array_is_on_the_current_stream_of_its_own_device(on_two_devices):
    assert on_two_devices(CUPY_ATTRIBUTES) == (0, "")
