"""What cx.check() finds within one kernel, and how it says so."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

HAZARDS = Path(__file__).parent / "kernels/hazards.cu"
LINES = HAZARDS.read_text().splitlines()
NAMES = re.findall(r"^KERNEL\((\w+)\)", "\n".join(LINES), re.MULTILINE)
MARKED = {number for number, line in enumerate(LINES, 1) if line.endswith("// here")}


@pytest.fixture(scope="module")
def hazards():
    # As PTX, since naming the element of a shared variable would compile the source again.
    return cx.Module(cx.Module.from_file(HAZARDS).ptx)


def hazard_of(kernel, *arguments, **keywords):
    with pytest.raises(cx.HazardError) as caught, cx.check():
        kernel(*arguments, **keywords)
    return caught.value


def kernel_of(source, **keywords):
    return cx.compile(source, **keywords).kernels["k"]


@pytest.mark.parametrize("name", NAMES)
def test_verdict(hazards, name):
    kernel, verdict = hazards.kernels[name], name.split("_")[0]
    arguments = cx.zeros(4096, "i4"), cx.empty(4096, "i4")
    if verdict == "clean":
        with cx.check():
            kernel(*arguments, grid=4, block=128)
        return
    error = hazard_of(kernel, *arguments, grid=4, block=128)
    assert error.kind == verdict
    assert len(error.lines) == (2 if verdict == "race" else 1)
    assert set(error.lines) <= {(str(HAZARDS), number) for number in MARKED}


TRANSPOSE = """
template <int N> __device__ void flip(float *x) {
    __shared__ float tile[N][N + 1];
    tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * N + threadIdx.x];
    x[threadIdx.y * N + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
__global__ void k(float *x) { flip<8>(x); }
"""


def test_a_race_names_the_element_the_threads_the_lines_and_the_cure(compiler):
    kernel = kernel_of(TRANSPOSE, name="flip.cu", compiler=compiler)
    error = hazard_of(kernel, cx.zeros(64, "f4"), block=(8, 8))
    assert str(error).splitlines()[:5] == [
        "kernel k has a data race on tile[1][0] in shared memory:",
        "  thread (0, 1) of block 0 writes it at flip.cu:4",
        "      tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * N + threadIdx.x];",
        "  thread (1, 0) of block 0 reads it at flip.cu:5",
        "      x[threadIdx.y * N + threadIdx.x] = tile[threadIdx.x][threadIdx.y];",
    ]
    assert "__syncthreads()" in str(error)
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, cx.KernelFault)
    assert (copy.kind, copy.lines) == ("race", (("flip.cu", 4), ("flip.cu", 5)))


@pytest.mark.parametrize(
    "statement, element",
    [
        ("x[3] = T", "x[3]"),
        ("p[2].mass = T", "p[2].mass"),
        ("p[1].place[2] = T", "p[1].place[2]"),
        ("args.rows[1][5] = T", "args.rows[1][5]"),
        ("ns::table[1][2].mass = T", "ns::table[1][2].mass"),
        ("((volatile int *)x)[0] = 0; extern __shared__ float pool[]; pool[n] = T", "pool[6]"),
        ("__shared__ P a, b[4]; b[n - 4].mass = T; x[T] = a.mass + b[T].mass", "b[2].mass"),
    ],
)
def test_the_element_has_its_name_from_the_source(statement, element):
    kernel = kernel_of(f"""
        struct P {{ float place[3], mass; }};
        struct Args {{ int count; float *rows[2]; }};
        namespace ns {{ __device__ P table[2][3]; }}
        #define T threadIdx.x
        __global__ void k(float *x, P *p, Args args, int n) {{ {statement}; }}""")
    floats = cx.zeros((3, 8), "f4")
    structs = cx.zeros(4, kernel.module.dtype("P"))
    arguments = floats[2], structs, (2, [floats[0], floats[1]]), 6
    assert f"race on {element}" in str(hazard_of(kernel, *arguments, block=2, shared=64))


@pytest.mark.parametrize("options", [[], ["-G"]], ids=["inlined", "called"])
def test_an_access_in_a_library_is_reported_at_the_users_line(options):
    source = """#include <cuda/atomic>
        #include "count.h"
        __global__ void k(int *sums) {
            count(sums);
        }"""
    header = "__device__ void count(int *sums) {\n    cuda::atomic_ref<int>(sums[1])++;\n}"
    kernel = kernel_of(source, headers={"count.h": header}, options=options)
    error = hazard_of(kernel, cx.empty(2, "i4"), block=1)
    assert error.lines == (("count.h", 2),)
    assert "sums[1]" in str(error) and "count.h:2 (inside " in str(error)


def test_a_missing_acquire_is_told_apart(hazards):
    def cure(name):
        buffers = cx.zeros(4096, "i4"), cx.empty(4096, "i4")
        return str(hazard_of(hazards.kernels[name], *buffers, grid=4, block=128)).splitlines()[-1]

    assert "has not acquired it" in cure("race_no_fence_in_the_reader")
    assert "on both sides" in cure("race_no_fence_in_the_writer")


def test_ptx_with_no_lines_gives_the_lines_of_the_ptx():
    ptx = kernel_of("__global__ void k(int *x) { *x = threadIdx.x; }").module.ptx
    ptx = re.sub(r"(?m)^\s*\.(loc|file)\s.*$", "", ptx)
    error = hazard_of(cx.Module(ptx).kernels["k"], cx.zeros(1, "i4"), block=2)
    number = int(re.search(r"at line (\d+) of the PTX", str(error))[1])
    assert error.lines == () and "st.global" in ptx.split("\n")[number - 1]


def test_a_module_that_is_gone_still_gives_its_source():
    with pytest.raises(cx.HazardError, match=r"\*out = threadIdx"), cx.check():
        kernel_of("__global__ void k(int *out) { *out = threadIdx.x; }")(cx.zeros(1, "i4"), block=2)


def test_names_outlast_a_later_template_instance():
    module = cx.compile("""__global__ void k(int *first, int *second) { *second = threadIdx.x; }
        template <int N> __global__ void put(int *to) { to[N] = threadIdx.x; }""")
    x = cx.zeros(4, "i4")
    assert "race on to[2]:" in str(hazard_of(module.instantiate("put", 2), x, block=2))
    module.instantiate("put", 3)
    message = str(hazard_of(module.kernels["k"], x, x, block=2))
    assert "kernel k has a data race on first[0] (the same memory as second):" in message


def test_an_atomic_of_a_debug_build_is_one_access():
    source = """#include <cuda_bf16.h>
        __global__ void k(void *sum) { atomicAdd((__nv_bfloat16 *)sum, __float2bfloat16(1)); }"""
    total = cx.zeros(1, "u2")
    with cx.check():
        kernel_of(source, options=["-G"])(total, block=64)
    assert total.item() == np.float32(64).view("u4") >> 16


def test_a_fault_names_a_shared_variable_as_the_source_does():
    kernel = kernel_of("__global__ void k(int *x) { __shared__ int tile[4]; *x = tile[*x]; }")
    with pytest.raises(cx.KernelFault, match="shared variable tile of 16 bytes"):
        kernel(np.int32([9]), block=1)


@pytest.fixture(scope="module")
def racy():
    return kernel_of("__global__ void k(int *x) { *x = threadIdx.x + 1; }")


def test_only_the_work_of_the_block_is_checked(racy):
    x = cx.zeros(1, "i4")
    racy(x, block=2)
    with cx.check():
        with cx.check():
            racy(x, block=1)
        with pytest.raises(cx.HazardError):
            racy(np.int32([0]), block=2)
    racy(x, block=2)
    assert x.item() == 2


def test_graphs_and_batches_are_checked(racy):
    x = cx.zeros(1, "i4")
    with cx.Graph() as graph:
        racy(x, block=2)
    graph.launch()
    assert hazard_of(graph.launch).kind == "race"
    with cx.batch():
        for _ in range(20):
            racy(x, block=2)
        assert hazard_of(racy, x, block=2).kind == "race"


def test_an_exception_in_the_block_leaves_no_hazard_behind(racy):
    with pytest.raises(ZeroDivisionError), cx.check():
        racy(cx.zeros(1, "i4"), block=2)
        1 / 0
    cx.synchronize()


def test_a_race_is_found_in_a_grid_that_all_cores_run():
    kernel = kernel_of("""__global__ void k(float *x, int clash) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        x[i == clash ? 5 : i] += 1;
    }""")
    n = 1 << 19
    x = cx.zeros(n, "f4")
    with cx.check():
        kernel(x, -1, threads=n)
    np.testing.assert_array_equal(x.to_numpy(), 1)
    assert "race on x[5]" in str(hazard_of(kernel, x, n - 3, threads=n))


def test_the_variable_checks_throughout(python):
    script = """
        kernel = cx.compile("__global__ void k(int *x) { *x = threadIdx.x; }").kernels["k"]
        with cx.check():
            pass
        kernel(cx.zeros(1, "i4"), block=2)  # and nothing waits for it
    """
    assert (
        "HazardError: kernel k has a data race" in python(script, env={"CUDA_EXT_CHECK": 1}).stderr
    )
    python(script, env={"CUDA_EXT_CHECK": 0}, check=True)


def test_past_the_memory_limit_it_refuses_and_goes_on(python):
    script = """
        import pytest
        source = "__global__ void k(int *x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 1; }"
        kernel, x = cx.compile(source).kernels["k"], cx.empty(1 << 22, "i4")
        with pytest.raises(cx.OutOfMemoryError, match="CUDA_EXT_CHECK_BYTES"), cx.check():
            kernel(x, threads=x.size)
        with cx.check():
            kernel(x, threads=1 << 16)
    """
    python(script, env={"CUDA_EXT_CHECK_BYTES": 8 << 20}, check=True)


def test_more_barriers_than_a_huge_grid_can_count_are_refused():
    kernel = kernel_of("__global__ void k(int n) { for (int i = 0; i < n; i++) __syncthreads(); }")
    with pytest.raises(cx.NotSupportedError, match="smaller grid"), cx.check():
        kernel(1 << 20, grid=1 << 30, block=1024)
