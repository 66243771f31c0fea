"""What kernels ask of the driver: printf, assert, malloc and the stack, with their limits."""

import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cuda_ext as cx

SOURCE = r"""
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

__global__ void formats(int *result) {
    printf("[%d|%+5d|%-5u|%05x|%#o|%hd|%c|%%]\n", -1, 2, 3u, 255, 8, 70000, 'q');
    printf("[%d|%lld|%d|%llu|%lx]\n", 1, -(1ll << 40), 2, ~0ull, 1ul << 32);
    printf("[%d|%f|%.2e|%g|%8.3f]\n", 1, 1.5f, 12345.678, 1e-5, -2.0);
    printf("[%s|%5s|%-5s|%.2s|%p]\n", "text", "r", "l", "xyz", (void *)16);
    *result = printf("%d %d %d\n", 1, 2, 3);
}
__global__ void count(int first) {
    printf("line %d\n", first + blockIdx.x * blockDim.x + threadIdx.x);
}
__global__ void print_text(const char *text) { printf("%s\n", text); }
__global__ void positive(const int *x) { assert(x[threadIdx.x] > 0); }

__global__ void take(int **blocks, size_t count) {
    int *block = blocks[threadIdx.x] = (int *)malloc(count * sizeof(int));
    if (block) block[0] = block[count - 1] = threadIdx.x;
}
__global__ void give_back(int **blocks, size_t count, int *seen) {
    int *block = blocks[threadIdx.x];
    seen[threadIdx.x] = block ? block[count - 1] : -1;
    free(block);
}
__global__ void misuse_heap(int mistake) {
    volatile int *block = (int *)malloc(40);
    if (mistake == 0) block[10] = 1;
    free((void *)(block + (mistake == 1)));
    if (mistake == 2) block[0] = 1;
    if (mistake == 3) free((void *)block);
}

__device__ __noinline__ int descend(int depth) {
    volatile int frame[32];
    frame[depth % 32] = depth;
    return depth ? descend(depth - 1) + frame[depth % 32] : 0;
}
__global__ void recurse(int depth, int *out) { *out = descend(depth); }
"""
LOAD = f"kernels = cx.compile({SOURCE!r}).kernels\n"


@pytest.fixture(scope="module")
def kernels():
    return cx.compile(SOURCE).kernels


@pytest.fixture
def fresh_process(python, kernels):
    """Limits are fixed by the first launch that needs them, so they are set in a new process."""
    return lambda code: python(LOAD + textwrap.dedent(code), check=True).stdout


def test_printf_formats(kernels, capfd):
    result = np.zeros(1, "i4")
    kernels["formats"](result, block=1)
    assert capfd.readouterr().out.splitlines() == [
        "[-1|   +2|3    |000ff|010|4464|q|%]",
        f"[1|{-(2**40)}|2|{2**64 - 1}|100000000]",
        "[1|1.500000|1.23e+04|1e-05|  -2.000]",
        "[text|    r|l    |xy|0x10]",
        "1 2 3",
    ]
    assert result[0] == 3, "a device printf returns the number of its arguments"


def test_lines_from_many_threads_stay_whole_and_launches_stay_in_order(kernels, capfd):
    for first in (0, 512):
        kernels["count"](first, grid=8, block=64)
    cx.synchronize()
    numbers = [int(line.removeprefix("line ")) for line in capfd.readouterr().out.splitlines()]
    assert sorted(numbers[:512]) + sorted(numbers[512:]) == list(range(1024))


@pytest.mark.cpu_device
def test_printf_cannot_read_past_a_buffer(kernels):
    with pytest.raises(cx.KernelFault, match="print_text"):
        kernels["print_text"](cx.to_device(np.full(5, ord("x"), "i1")), block=1)
        cx.synchronize()


@pytest.mark.cpu_device
def test_a_full_printf_buffer_keeps_the_newest_lines(fresh_process):
    lines = fresh_process("""
        cx.Device().printf_buffer_size = 4096
        for first in range(0, 1024, 32):
            kernels["count"](first, block=32)
        cx.synchronize()""").splitlines()
    assert 32 <= len(lines) < 1024
    assert sorted(lines[-32:]) == sorted(f"line {n}" for n in range(992, 1024))


@pytest.mark.cpu_device
def test_a_failed_assert_names_its_condition_and_thread(kernels):
    with pytest.raises(
        cx.KernelFault, match=r"(?s)(?=.*x\[threadIdx.x\] > 0)(?=.*\(2, ?0, ?0\))"
    ) as error:
        kernels["positive"](np.int32([1, 1, 0]), block=3)
        cx.synchronize()
    assert error.value.name == "CUDA_ERROR_ASSERT"
    kernels["positive"](np.int32([1, 1, 1]), block=3)


def test_heap_blocks_outlast_their_kernel_and_are_reused(kernels):
    blocks, seen = cx.zeros(64, np.uintp), np.zeros(64, "i4")
    for _ in range(12):  # three times the default heap in all
        kernels["take"](blocks, 8000, block=64)
        assert not (blocks.to_numpy() % 16).any()
        kernels["give_back"](blocks, 8000, seen, block=64)
        assert_array_equal(seen, np.arange(64))


@pytest.mark.cpu_device
@pytest.mark.parametrize(
    ("mistake", "pattern"),
    list(enumerate([r"\b40\b", "malloc.. did not return", "freed", "already freed"])),
)
def test_heap_mistakes_are_named(kernels, mistake, pattern):
    with pytest.raises(cx.KernelFault, match=pattern):
        kernels["misuse_heap"](mistake, block=1)
        cx.synchronize()


def test_limits_take_effect_and_cannot_be_set_too_late(fresh_process):
    output = fresh_process("""
        device, blocks, seen = cx.Device(), cx.zeros(1, np.uintp), np.zeros(1, "i4")
        device.heap_size, device.stack_size = 64 << 20, 64 << 10
        print(device.heap_size >> 20, device.stack_size >> 10)
        for mebibytes in (32, 128):
            kernels["take"](blocks, mebibytes << 18, block=1)
            kernels["give_back"](blocks, mebibytes << 18, seen, block=1)
            print(seen[0])
        kernels["recurse"](200, seen, block=1)
        print(seen[0])
        kernels["count"](0, block=1)
        for name in ("heap_size", "printf_buffer_size"):
            before = getattr(device, name)
            try:
                setattr(device, name, 2 * before)
            except cx.CudaError as error:
                print(name in str(error), getattr(device, name) == before)""")
    lines = [line for line in output.splitlines() if line != "line 0"]
    assert lines == ["64 64", "0", "-1", "20100", "True True", "True True"]


@pytest.mark.cpu_device
def test_a_stack_overflow_is_a_fault(kernels):
    with pytest.raises(cx.KernelFault, match="stack"):
        kernels["recurse"](1_000_000, np.zeros(1, "i4"), block=1)


@pytest.mark.parametrize(
    ("setting", "value"), [("CUDA_EXT_CPU_DEVICES", "two"), ("CUDA_EXT_CPU_MEMORY", "-1")]
)
def test_a_bad_setting_of_the_cpu_device_is_named(python, setting, value):
    done = python("cx.devices()", env={"CUDA_EXT_DRIVER": "cpu", setting: value})
    assert f"{setting} must be a number" in done.stderr


def test_memory_that_is_waiting_to_be_freed_is_found_again(python):
    python(
        """
        assert cx.Device().memory_info()[1] == 8 << 20
        for stream in [cx.Stream(), cx.Stream(), cx.current_stream()] * 3:
            with stream:
                cx.zeros(5 << 20, "u1")
                cx.Texture(np.zeros((1024, 512), "f4"))
        kept = cx.zeros(5 << 20, "u1")
        try:
            cx.zeros(5 << 20, "u1")
        except cx.OutOfMemoryError:
            assert not kept.to_numpy().any()
        else:
            raise SystemExit("10 MiB fitted in 8")""",
        env={"CUDA_EXT_DRIVER": "cpu", "CUDA_EXT_CPU_MEMORY": 8 << 20},
        check=True,
    )
