"""The three forms of a launch, its sizes and limits, and what a kernel says about itself."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCE = r"""
#include <stdio.h>
__device__ int runs;
__global__ void sizes(unsigned *out) {
    unsigned all[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
    if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z == 0)
        for (int i = 0; i < 6; i++) out[i] = all[i];
}
__global__ void count() { atomicAdd(&runs, 1); }
__global__ void __launch_bounds__(64) narrow() { atomicAdd(&runs, 1); }
__global__ void dynamic(int words, int *out) {
    extern __shared__ int space[];
    __shared__ int fixed[256];
    fixed[threadIdx.x] = 1;
    space[words - 1] = words;
    __syncthreads();
    *out = space[words - 1] + fixed[0];
}
__global__ void scale(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i];
}
__global__ void greet(int n) { printf("hello %d\n", n); }
__global__ void crash(int *p) { *p = 1; }
"""

GROUPS = r"""
#include <cooperative_groups.h>
__global__ void rotate(int *x) {
    int next = x[(blockIdx.x + 1) % gridDim.x];
    cooperative_groups::this_grid().sync();
    x[blockIdx.x] = next;
}
#if __CUDA_ARCH__ >= 900
__global__ void ranks(int *x) { x[blockIdx.x] = cooperative_groups::this_cluster().block_rank(); }
#endif
"""


@pytest.fixture
def module():
    return cx.compile(SOURCE)


@pytest.fixture
def sizes(module):
    """Launches in the given way, and returns the grid and the block that the kernel saw."""

    def launch(*index, **options):
        out, kernel = cx.zeros(6, "u4"), module.get_function("sizes")
        (kernel[index] if index else kernel)(out, **options)
        seen = tuple(out.to_numpy().tolist())
        return seen[:3], seen[3:]

    return launch


@pytest.mark.parametrize(
    ("size", "seen"),
    [
        (3, (3, 1, 1)),
        (np.uint8(3), (3, 1, 1)),
        ((3,), (3, 1, 1)),
        ((3, 2), (3, 2, 1)),
        ([4, np.int64(3), 2], (4, 3, 2)),
    ],
)
def test_sizes_are_in_cudas_order(sizes, size, seen):
    assert sizes(grid=size, block=1) == sizes(size, 1) == (seen, (1, 1, 1))
    assert sizes(block=size) == sizes(1, size) == ((1, 1, 1), seen)


@pytest.mark.parametrize(
    ("threads", "block", "grid"),
    [(1, 32, (1, 1, 1)), (64, 32, (2, 1, 1)), (65, 32, (3, 1, 1)), ((9, 4, 3), (4, 4), (3, 1, 3))],
)
def test_threads_round_up_to_whole_blocks(sizes, threads, block, grid):
    assert sizes(threads=threads, block=block)[0] == grid


@pytest.mark.parametrize("threads", [(1, 1, 1), (1000, 1, 1), (70, 50, 1), (1, 300, 1), (9, 9, 70)])
def test_threads_choose_a_block(sizes, threads):
    grid, block = map(np.array, sizes(threads=threads))
    equal(grid, -(-np.array(threads) // block))


def test_the_chosen_block_respects_the_kernel(module):
    module.get_function("narrow")(threads=1024)
    assert module.get_global("runs").item() == 1024


@pytest.mark.parametrize(
    "options",
    [{"grid": 0, "block": 32}, {"grid": (4, 0), "block": 32}, {"threads": 0}, {"threads": (5, 0)}],
)
def test_an_empty_grid_is_a_no_op(module, options):
    module.get_function("count")(**options)
    assert module.get_global("runs").item() == 0
    with pytest.raises(TypeError):
        module.get_function("crash")(1.5, **options)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, TypeError),
        ({"grid": 1}, TypeError),
        ({"grid": 1, "threads": 1, "block": 1}, TypeError),
        ({"block": 1, "blocks": 1}, TypeError),
        ({"block": 1.0}, TypeError),
        ({"block": "1"}, TypeError),
        ({"block": (1, None)}, TypeError),
        ({"block": 1, "grid": 2.5}, TypeError),
        ({"block": 1, "shared": 1.0}, TypeError),
        ({"block": 1, "stream": "default"}, TypeError),
        ({"block": ()}, (TypeError, ValueError)),
        ({"block": (1, 1, 1, 1)}, (TypeError, ValueError)),
        ({"block": 0}, (ValueError, cx.LaunchError)),
        ({"block": 0, "threads": 5}, (ValueError, cx.LaunchError)),
        ({"block": -1}, ValueError),
        ({"block": 1, "grid": -1}, ValueError),
        ({"threads": -1}, ValueError),
        ({"block": 1, "shared": -1}, ValueError),
    ],
    ids=str,
)
def test_bad_options(module, options, error):
    with pytest.raises(error):
        module.get_function("count")(**options)
    assert module.get_global("runs").item() == 0


@pytest.mark.parametrize(
    ("name", "options", "figures"),
    [
        ("count", {"block": 1025}, ["1025", "1024"]),
        ("count", {"block": (32, 32, 2)}, ["1024"]),
        ("count", {"block": (1, 1, 65)}, ["65", "64"]),
        ("count", {"block": 2**32 + 1}, ["1024"]),
        ("count", {"block": (2**32, 2**32)}, ["1024"]),
        ("count", {"block": 1, "grid": (1, 65536)}, ["65536", "65535"]),
        ("count", {"block": 1, "grid": 2**31}, ["2147483648", "2147483647"]),
        ("count", {"block": 1, "grid": 2**32 + 1}, ["4294967297"]),
        ("count", {"block": 2, "threads": 2**63 - 1}, ["2147483647"]),
        ("count", {"block": 1, "shared": 10**6}, ["1000000"]),
        ("count", {"block": 1, "shared": 2**32}, ["4294967296"]),
        ("count", {"block": 1024, "grid": 10**6, "cooperative": True}, ["1000000"]),
        ("narrow", {"block": 65}, ["65", "64"]),
    ],
    ids=str,
)
def test_past_a_limit(module, name, options, figures):
    kernel = module.get_function(name)
    with pytest.raises(cx.LaunchError) as caught:
        kernel(**options)
    assert all(part in str(caught.value).replace(",", "") for part in [name, *figures])
    kernel(block=3)
    assert module.get_global("runs").item() == 3


def test_the_count_of_arguments(module):
    scale, x = module.get_function("scale"), cx.zeros(1, "f4")
    for arguments in [(), (1, x, x), (1, x, x, 1, 1)]:
        with pytest.raises(TypeError, match=r"scale\(float a, const float \*x, float \*y, int n\)"):
            scale(*arguments, block=1)


def test_a_bound_launch_can_be_kept():
    module = cx.compile(SOURCE)
    runs, few = module.get_global("runs"), module.get_function("count")[2, 3]
    many = module.get_function("count")[10, 10, cx.Stream()]
    del module
    gc.collect()
    for launch in (few, many, few):
        launch()
    assert runs.item() == 112
    runs.module.close()
    with pytest.raises(ValueError, match="closed"):
        few()


def test_a_bound_launch_follows_the_current_stream(module):
    launch = module.get_function("count")[1, 1]
    with cx.Graph() as graph:
        launch()
    assert module.get_global("runs").item() == 0
    graph.launch()
    assert module.get_global("runs").item() == 1


@pytest.mark.parametrize("index", [1, (1,), (1, 1, None, 0, 0), (1, 1.5), slice(2)])
def test_bad_subscripts(module, index):
    with pytest.raises((TypeError, ValueError)):
        module.get_function("count")[index]()


def test_a_bound_launch_takes_no_other_sizes(module):
    with pytest.raises(TypeError):
        module.get_function("count")[1, 1](block=2)


def test_dynamic_shared_memory_is_opted_in(module):
    kernel, out = module.get_function("dynamic"), cx.zeros(1, "i4")
    for size in (4, 48 * 1024, 60 * 1024, 1024):
        kernel(size // 4, out, block=1, shared=size)
        assert out[0] == size // 4 + 1
    kernel[1, 1, None, 62 * 1024](62 * 256, out)
    assert out[0] == 62 * 256 + 1


def test_a_kernel_describes_itself(module):
    scale, dynamic = module.get_function("scale"), module.get_function("dynamic")
    assert isinstance(scale, cx.Kernel) and scale.name == "scale" and "scale" in repr(scale)
    assert [(each.name, each.ctype, each.size) for each in scale.params] == [
        ("a", "float", 4),
        ("x", "const float *", 8),
        ("y", "float *", 8),
        ("n", "int", 4),
    ]
    assert 0 < scale.registers <= 255 and scale.local_memory == 0
    assert (scale.static_shared, dynamic.static_shared) == (0, 1024)
    assert (scale.max_block, module.get_function("narrow").max_block) == (1024, 64)


def test_occupancy(module):
    kernel = module.get_function("dynamic")
    assert kernel.occupancy(64) > kernel.occupancy(1024) >= 1
    assert kernel.occupancy((8, 8)) == kernel.occupancy(block=64, shared=0)
    assert kernel.occupancy(64) > kernel.occupancy(64, shared=60 * 1024) >= 1


def test_cooperative_and_cluster_launches():
    module, x = cx.compile(GROUPS), cx.to_device(np.arange(4, dtype="i4"))
    module.get_function("rotate")(x, grid=4, block=1, cooperative=True)
    equal(x.to_numpy(), [1, 2, 3, 0])
    if "ranks" not in module.kernels:
        with pytest.raises(cx.NotSupportedError, match="cluster"):
            module.get_function("rotate")(x, grid=4, block=1, cluster=2)
        return
    module.get_function("ranks")(x, grid=4, block=1, cluster=2)
    equal(x.to_numpy(), [0, 1, 0, 1])
    with pytest.raises((cx.LaunchError, ValueError), match="cluster"):
        module.get_function("ranks")(x, grid=3, block=1, cluster=2)


def test_printf_shows_by_the_next_wait(module, python):
    done = python(f"""
        import os
        greet = cx.compile({SOURCE!r}).get_function("greet")
        for n, wait in enumerate([cx.synchronize, lambda: cx.current_stream().synchronize()]):
            greet(n, block=1)
            wait()
            print("waited", flush=True)
        os._exit(0)""")
    assert done.stdout == "hello 0\nwaited\nhello 1\nwaited\n", done.stderr


def test_a_fault_names_the_kernels_since_the_last_wait(module, python):
    done = python(f"""
        module, kept = cx.compile({SOURCE!r}), cx.zeros(4, "f4")
        module.get_function("narrow")(block=1)
        cx.synchronize()
        module.get_function("count")(block=1)
        module.get_function("crash")(None, block=1)
        try:
            cx.synchronize()
        except cx.KernelFault as error:
            print(*(name in str(error) for name in ("narrow", "count", "crash")), bool(error.code))
        try:
            print(cx.zeros(1, "i4")[0])
        except cx.CudaError as error:
            print("restart" in str(error))""")
    afterwards = "0" if cx.driver() == "cpu" else "True"
    assert done.stdout.split() == ["False", "True", "True", "True", afterwards], done.stderr
    assert (done.returncode, done.stderr) == (0, "")


def test_debug_mode_raises_at_the_launch(module, python):
    script = f"""
        try:
            cx.compile({SOURCE!r}).get_function("crash")(None, block=1)
        except cx.KernelFault as error:
            print("crash" in str(error))"""
    assert python(script, env={"CUDA_EXT_DEBUG": "1"}, check=True).stdout == "True\n"


def test_a_launch_in_a_loop_keeps_every_check():
    module = cx.compile(
        """const __constant__ float fixed[4] = {1, 2, 3, 4};
        __global__ void add(float *x, float a, short n) { x[threadIdx.x] += a * n * fixed[0]; }"""
    )
    add, x, closed = module.get_function("add"), cx.zeros(8, "f4"), cx.zeros(8, "f4")
    add(closed, 1.0, 1, block=4)
    closed.close()
    mistakes = [
        (ValueError, (closed, 1.0, 1), {}),
        (ValueError, (x[::2], 1.0, 1), {}),
        (ValueError, (x.view("u1")[1:17].view("f4"), 1.0, 1), {}),
        (ValueError, (module.get_global("fixed"), 1.0, 1), {}),
        (TypeError, (x.view("i4"), 1.0, 1), {}),
        (TypeError, (x, 1.0, 1.0), {}),
        (OverflowError, (x, 1e39, 1), {}),
        (OverflowError, (x, 1.0, 2**15), {}),
        (OverflowError, (x, 1.0, np.int32(2**15)), {}),
        (cx.LaunchError, (x, 1.0, 1), {"block": 2048}),
        (cx.LaunchError, (x, 1.0, 1), {"grid": (1, 2**16)}),
        (cx.LaunchError, (x, 1.0, 1), {"shared": 2**20}),
    ]
    for error, arguments, sizes in mistakes:
        add(x, 0.5, 2, block=4)
        add(x, np.float32(0.5), 2, block=4)
        add(x, 1.0, 1, grid=0, block=4)
        with pytest.raises(error):
            add(*arguments, **{"block": 4, **sizes})
    assert x.to_numpy().tolist() == [2 * len(mistakes)] * 4 + [0] * 4
