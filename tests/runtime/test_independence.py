"""A call waits only for what concerns it, lets other threads run, and leaves nothing to pile up."""

import contextlib
import random
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCE = r"""
__global__ void hold(volatile int *flag) { while (!*flag) {} }
__global__ void bump(int *x) { ++*x; }
__global__ void gather(const int **table, int *out, int n) {
    for (int i = 0; i < n; i++) out[i] = table[i] ? *table[i] : -1;
}
"""


@pytest.fixture(scope="module")
def kernels():
    return dict(cx.compile(SOURCE).kernels)


@contextlib.contextmanager
def held_stream(kernels):
    """A stream that is busy until the block ends, or for 30 s if something waits for it."""
    stream, flag = cx.Stream(), cx.zeros(1, "i4", memory="pinned")
    on_host = np.asarray(flag)
    timer = threading.Timer(30, on_host.fill, [1])
    timer.start()
    kernels["hold"](flag, block=1, stream=stream)
    try:
        yield stream
    finally:
        timer.cancel()
        on_host.fill(1)
        stream.synchronize()


@pytest.mark.parametrize("memory", ["device", "pinned"])
@pytest.mark.parametrize("keeps_export", [False, True])
def test_reading_an_exported_buffer_does_not_wait_for_other_streams(kernels, memory, keeps_export):
    buffer = cx.to_device(np.arange(4, dtype="i4"), memory=memory)
    exports = [buffer.__dlpack__()]
    equal(buffer.to_numpy(), range(4))
    if not keeps_export:
        exports.clear()
    with held_stream(kernels) as stream:
        equal(buffer.to_numpy(), range(4))
        assert not stream.done


def test_a_buffer_exported_to_a_side_stream_is_ordinary_again_after_the_export(kernels):
    buffer = cx.to_device(np.arange(4, dtype="i4"))
    side = cx.Stream()
    buffer.__dlpack__(stream=side.handle)
    equal(buffer.to_numpy(), range(4))
    with held_stream(kernels) as stream:
        equal(buffer.to_numpy(), range(4))
        assert not stream.done


def test_ctrl_c_ends_a_wait_for_another_library_s_stream(python):
    script = """
        import ctypes, os, signal, sys, threading
        sys.path.insert(0, sys.argv[1])
        name = "libcuda.so.1" if cx.driver() == "cuda" else __import__("cpu_driver").PATH
        driver = ctypes.CDLL(name)

        def call(name, version, *arguments):
            address = ctypes.c_void_p()
            zero = ctypes.c_uint64()
            assert not driver.cuGetProcAddress_v2(name, ctypes.byref(address), version, zero, None)
            function = ctypes.CFUNCTYPE(ctypes.c_int)(address.value)
            function.argtypes = None
            assert not function(*arguments), name

        ptx = cx.compile(sys.argv[2]).ptx.encode()
        flag, buffer = cx.zeros(1, "i4", memory="pinned"), cx.zeros(4, "i4")
        on_host = np.asarray(flag)
        context, module, hold, stream = (ctypes.c_void_p() for _ in range(4))
        call(b"cuDevicePrimaryCtxRetain", 7000, ctypes.byref(context), 0)
        call(b"cuCtxSetCurrent", 4000, context)
        call(b"cuModuleLoadData", 2000, ctypes.byref(module), ptx)
        call(b"cuModuleGetFunction", 2000, ctypes.byref(hold), module, b"_Z4holdPVi")
        call(b"cuStreamCreateWithPriority", 5050, ctypes.byref(stream), 1, 0)
        export = buffer.__dlpack__(stream=stream.value)
        buffer.to_numpy()
        address = ctypes.c_void_p(flag.ptr)
        parameters = ctypes.byref(ctypes.pointer(address))
        call(b"cuLaunchKernel", 4000, hold, 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            buffer.to_numpy()
        except KeyboardInterrupt:
            print("interrupted")
        on_host[0] = 1
        cx.synchronize()
    """
    tests = __file__.rpartition("/runtime/")[0]
    assert python(script, tests, SOURCE, check=True, timeout=60).stdout == "interrupted\n"


@pytest.mark.gpu
@pytest.mark.parametrize(
    "call", ["buffer[::2].fill(1)", "module.kernels['bump']", "buffer.T[::2].copy()"]
)
def test_loading_code_behind_a_running_kernel_lets_other_threads_run(python, call):
    # Only the other thread can end the kernel that the load waits for.
    script = """
        import sys, threading
        module, buffer = cx.compile(sys.argv[1]), cx.zeros(64, "i4")
        flag = cx.zeros(1, "i4", memory="pinned")
        on_host = np.asarray(flag)
        module.kernels["hold"](flag, block=1, stream=cx.Stream())
        threading.Timer(0.3, on_host.fill, [1]).start()
        eval(sys.argv[2])
        cx.synchronize()
        print("done")
    """
    assert python(script, SOURCE, call, check=True, timeout=60).stdout == "done\n"


@pytest.mark.cpu_device
def test_graphs_dropped_on_temporary_streams_do_not_pile_up(kernels):
    from cpu_driver import census

    def handles():
        return sum(count for count, _ in census().values())

    counter, before, most = cx.zeros(1, "i4"), handles(), 0
    for _ in range(3000):
        with cx.Graph() as graph:
            kernels["bump"](counter, block=1)
        graph.launch(cx.Stream())
        most = max(most, handles() - before)
    assert counter.item() == 3000
    assert most < 3000


def test_a_table_keeps_exactly_the_buffers_that_it_points_to(kernels):
    choice, size, device = random.Random(7), 200, cx.current_device()
    table, model = cx.zeros(size, "u8"), np.full(size, -1)
    out = cx.empty(size, "i4")
    cx.synchronize()
    before = device.memory_in_use
    for step in range(2000):
        start = choice.randrange(size)
        if choice.random() < 0.9:
            table[start], model[start] = cx.to_device([step, 0], "i4"), step
        else:
            part = slice(start, start + choice.randrange(60), choice.choice([1, 2, 7]))
            table[part], model[part] = 0, -1
    kernels["gather"](table, out, size, block=1)
    equal(out, model)
    assert device.memory_in_use - before == 8 * np.count_nonzero(model >= 0)
