"""pdl=True, the carveout and the driver's handles."""

import ctypes
import itertools

import cpu_driver
import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCE = r"""
__device__ void trigger() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}
__device__ void await() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
__constant__ unsigned salt;
__global__ void mix(unsigned *x, unsigned step) {
    trigger();
    unsigned early = salt;
    await();
    *x = 31 * *x + step + early;
}
__global__ void last_before_waiting(const int *from, int n, int *to) { *to = from[n - 1]; await(); }
// Gives up after about 20 ms. `seen` says whether the next kernel ran meanwhile.
__global__ void watch(volatile int *flag, int *seen) {
    trigger();
    for (long long start = clock64(); !*flag && clock64() - start < 40000000;) {}
    *seen = *flag;
}
__global__ void wave(volatile int *flag) { *flag = 1; await(); *flag = 0; }
__global__ void slow(int *x) {
    trigger();
    for (long long start = clock64(); clock64() - start < 100000;) {}
    ++*x;
}
__global__ void idle() {}
"""
PREFERRED_CARVEOUT = 9


@pytest.fixture
def module():
    return cx.compile(SOURCE)


def directly(work):
    work()


def in_a_batch(work):
    with cx.batch():
        work()


def in_a_graph(work):
    with cx.Graph() as graph:
        work()
    graph.launch()


ways = pytest.mark.parametrize("way", [directly, in_a_batch, in_a_graph])


def call_driver(name, *arguments):
    if cx.driver() == "cpu":
        cpu_driver.call(name, *arguments)
    else:
        assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0


@pytest.fixture
def context():
    """The device's primary context is current, as the driver's own calls need."""
    primary, before = ctypes.c_void_p(), ctypes.c_void_p()
    call_driver("cuDevicePrimaryCtxRetain", ctypes.byref(primary), cx.current_device().ordinal)
    call_driver("cuCtxGetCurrent", ctypes.byref(before))
    call_driver("cuCtxSetCurrent", primary)
    yield
    call_driver("cuCtxSetCurrent", before)


@ways
@pytest.mark.parametrize("pattern", [[1], [0, 1, 1], [1] * 40 + [0] * 50, [1, 0, 0, 0, 1, 1, 0]])
def test_dependent_launches_keep_their_order_among_writes(module, way, pattern):
    x, salt, mix = cx.zeros(1, "u4"), module.symbols["salt"], module.kernels["mix"]
    steps = list(zip(range(600), itertools.cycle(pattern)))

    def work():
        for step, pdl in steps:
            if step % 8 == 0:
                salt.copy_from(step)
            mix(x, step, block=1, pdl=pdl)

    way(work)
    want = 0
    for step, _ in steps:
        want = (31 * want + step + step // 8 * 8) % 2**32
    assert x[0] == want


@ways
def test_a_dependent_kernel_overlaps_the_one_before(module, hopper, way):
    flag, seen = cx.zeros(1, "i4"), cx.zeros(200, "i4")
    watch, wave = module.kernels["watch"], module.kernels["wave"]

    def work():
        for i in range(len(seen)):
            watch(flag, seen[i:], block=1)
            wave(flag, block=1, pdl=True) if i % 2 else wave[1, 1](flag, pdl=True)

    way(work)
    assert seen.to_numpy().sum() >= 150  # a batch may end a group between the two


def test_an_ordinary_launch_does_not_overlap(module, hopper):
    flag, seen = cx.zeros(1, "i4"), cx.zeros(1, "i4")
    watch, wave = module.kernels["watch"], module.kernels["wave"]
    watch(flag, seen, block=1)
    wave(flag, block=1, pdl=False)
    assert seen[0] == 0


@ways
def test_later_work_follows_a_kernel_that_its_dependent_never_waited_for(module, hopper, way):
    x, copies = cx.zeros(1, "i4"), cx.zeros(200, "i4")
    slow, idle = module.kernels["slow"], module.kernels["idle"]

    def work():
        for i in range(len(copies)):
            slow(x, block=1)
            idle(block=1, pdl=True)
            copies[i : i + 1].copy_from(x)

    way(work)
    equal(copies, np.arange(1, 201))


@ways
def test_a_copy_is_complete_before_a_dependent_kernel_starts(module, way):
    n = 1 << (22 if cx.driver() == "cuda" else 8)
    values = np.arange(20 * n, dtype="i4").reshape(n, 20)
    source, column, lasts = cx.to_device(values), cx.zeros(n, "i4"), cx.zeros(20, "i4")
    kernel = module.kernels["last_before_waiting"]

    def work():
        for i in range(20):
            column.copy_from(source[:, i])
            kernel(column, n, lasts[i:], block=1, pdl=True)

    way(work)
    equal(lasts, values[-1])


def test_pdl_goes_with_the_other_keywords(module):
    x = cx.zeros(1, "u4")
    for _ in range(2):
        module.kernels["mix"](x, step=1, threads=1, pdl=True, cooperative=True, stream=cx.Stream())
        cx.synchronize()
    assert x[0] == 32
    module.kernels["mix"][1, 1](x, step=1, pdl=True)
    assert x[0] == 993


@pytest.mark.cpu_device
def test_the_cpu_device_runs_kernels_that_control_dependencies(compiler):
    kernel = cx.compile(
        """__global__ void k(int *x) {
        cudaTriggerProgrammaticLaunchCompletion();
        asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
        cudaGridDependencySynchronize();
        ++*x;
    }""",
        compiler=compiler,
    ).kernels["k"]
    x = cx.zeros(1, "i4")
    with cx.check():
        for _ in range(3):
            kernel(x, block=1, pdl=True)
    assert x[0] == 3


def test_the_carveout_reaches_the_driver(module, context):
    kernel, value = module.kernels["idle"], ctypes.c_int()
    assert kernel.carveout is None
    for percent in (0, 100, np.int8(37), None):
        kernel.carveout = percent
        assert module.get_function("idle", "").carveout == percent
        handle = ctypes.c_void_p(kernel.handle)
        call_driver("cuFuncGetAttribute", ctypes.byref(value), PREFERRED_CARVEOUT, handle)
        assert value.value == (-1 if percent is None else percent)


@pytest.mark.parametrize(
    ("value", "error"),
    [(101, ValueError), (-1, ValueError), (2**70, ValueError), (0.5, TypeError), ("9", TypeError)],
)
def test_a_bad_carveout_changes_nothing(module, value, error):
    kernel = module.kernels["idle"]
    kernel.carveout = 25
    with pytest.raises(error):
        kernel.carveout = value
    with pytest.raises(AttributeError):
        del kernel.carveout
    assert kernel.carveout == 25


def test_the_carveout_can_change_in_a_batch(module):
    x, mix, want = cx.zeros(1, "u4"), module.kernels["mix"], 0
    with cx.batch():
        for step in range(300):
            if step % 70 == 0:
                mix.carveout = step // 3
            mix(x, step, block=1)
            want = (31 * want + step) % 2**32
    assert x[0] == want


@pytest.mark.parametrize("through", ["kernel", "module"])
def test_a_launch_through_the_handle_follows_a_batch(module, context, through):
    x, mix, want = cx.zeros(1, "u4"), module.kernels["mix"], 0
    with cx.batch():
        for step in range(10):
            module.symbols["salt"].copy_from(step)
            module.kernels["idle"](block=1)
        function = ctypes.c_void_p(mix.handle if through == "kernel" else None)
        if through == "module":
            entry = mix._origin[0].entry.encode()
            handle = ctypes.c_void_p(module.handle)
            call_driver("cuModuleGetFunction", ctypes.byref(function), handle, entry)
        values = ctypes.c_void_p(x.ptr), ctypes.c_uint(1)
        arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, values))
        for step in range(40):
            module.symbols["salt"].copy_from(step)
            call_driver("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
            want = (31 * want + 1 + step) % 2**32
    assert x[0] == want


def test_a_closed_module_has_no_handles(module):
    kernel = module.kernels["idle"]
    module.close()
    for use in (
        lambda: module.handle,
        lambda: kernel.handle,
        lambda: kernel.carveout,
        lambda: setattr(kernel, "carveout", 1),
    ):
        with pytest.raises(ValueError, match="closed"):
            use()
