"""The CPU device names each mistake of a kernel, and works afterwards."""

import numpy as np
import pytest

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

HEADER = "__device__ inline void put(int *p, int i) {\n p[i] = 1; }"
PRELUDE = """#include <assert.h>
#include <stdio.h>
#include "put.h"
__device__ int three[3]; __constant__ int fixed[4]; __device__ int (*pointer)(int);
__device__ __noinline__ int deep(int n) { volatile int pad[8]; pad[n & 7] = n; return n ? deep(n - 1) + pad[n & 7] : 0; }
__device__ __noinline__ int two(int a, int b) { return a + b; }
__global__ void healthy(int *p) { p[threadIdx.x] = 1; }
"""  # noqa: E501
FIRST_LINE = PRELUDE.count("\n") + 1

# Each kernel gets ten ints at p, and n = 10, in one block of 64 threads. `t` is the thread.
# Its body, the thread to blame, and the rest of the message.
MISTAKES = {
    "past_the_end": ("p[t] = 1;", 10, "write of 4 bytes .* offset 40 .* 40 bytes"),
    "before_the_start": ("p[0] = p[5 - t];", 6, "read of 4 bytes .* offset -4 .* 40 bytes"),
    "partly_outside": ("((int4 *)p)[n / 5] = int4{};", 0, "16 bytes .* offset 32 .* 40 bytes"),
    "misaligned": ("*(int *)((char *)p + t) = 1;", 1, "misaligned: offset 1 .* 40 bytes"),
    "null": ("*(int *)(size_t)(n - 10) = 1;", 0, "null pointer"),
    "atomic": ("atomicAdd(p + t, 1);", 10, r"atomic update .* 40 bytes"),
    "in_a_header": ("put(p, t);", 10, r"\(inside put.h:2\)"),
    "variable": ("three[t] = 1;", 3, "variable three of 12 bytes"),
    "constant": ("*(volatile int *)(n ? fixed : p) = 1;", 0, "read-only memory.* fixed"),
    "shared": (
        "__shared__ int a[32], b[32]; a[t] = b[t % 32] = t; __syncthreads(); *p = a[n] + b[n];",
        32,
        "shared variable .*a of 128 bytes",
    ),
    "dynamic_shared": (
        "extern __shared__ int s[]; s[t] = 1;",
        0,
        "dynamic shared memory of 0 bytes",
    ),
    "local": ("volatile int a[4]; a[t] = 1;", 4, "local memory of 16 bytes"),
    "heap": ("if (!t) ((volatile char *)malloc(n))[n] = 1;", 0, "offset 10 .* 10 bytes"),
    "freed": (
        "if (!t) { volatile int *q = (int *)malloc(8); for (int i = 0; i < n; i++) "
        "{ *q = i; if (i == n / 2) free((void *)q); } }",
        0,
        "use after free.* 8 bytes",
    ),
    "bad_free": ("free(p);", 0, "free"),
    "bad_string": ('printf("%s", (char *)p + 4000);', 0, "out of bounds"),
    "assertion": ("assert(t != 33);", 33, "`t != 33` failed"),
    "trap": ("if (t == 7) __trap();", 7, "trap"),
    "null_function": ("*p = pointer(n);", 0, "indirect call to 0x0"),
    "wrong_prototype": (
        "pointer = (int (*)(int))two; __threadfence(); "
        "*p = (*(int (*volatile *)(int))&pointer)(n);",
        0,
        "prototype does not match",
    ),
    "two_barriers": (
        'if (t < 32) asm volatile("bar.sync 1;"); else __syncthreads();',
        0,
        r"never complete.* barrier 1, while thread \(32, 0, 0\).* barrier 0",
    ),
    "too_few_arrive": ('asm volatile("bar.sync 1, 96;");', 0, "never complete.* for 96 threads"),
    "warp_against_block": (
        "if (t < 16) *p = __shfl_sync(~0u, t, n); __syncthreads();",
        0,
        r"never complete.* lanes 0xffffffff .* thread \(16, 0, 0\)",
    ),
    "outside_its_mask": ("__syncwarp(0xFFFF);", 16, "not in the mask 0x0000ffff"),
    "no_such_barrier": ('asm volatile("bar.sync %0;" ::"r"(n + 6));', 0, "barrier 16"),
}


@pytest.fixture(scope="module")
def mistakes():
    kernels = [
        f"__global__ void {name}(int *p, int n) {{ int t = threadIdx.x; {body} }}"
        for name, (body, *_) in MISTAKES.items()
    ]
    kernels.append("__global__ void recurse(int *p, int n) { *p = deep(n); }")
    kernels.append("__global__ void far(int *p) { if (blockIdx.y == 2 && threadIdx.z) p[99] = 1; }")
    source = PRELUDE + "\n".join(kernels)
    return cx.compile(source, name="mistakes.cu", headers={"put.h": HEADER}).kernels


def launch(kernel, *arguments, **sizes):
    kernel(*arguments, **sizes)
    cx.synchronize()


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_and_survived(mistakes, name):
    _, thread, rest = MISTAKES[name]
    line = FIRST_LINE + list(MISTAKES).index(name)
    place = rf"{name}, block \(0, 0, 0\), thread \({thread}, 0, 0\), at mistakes\.cu:{line}\b"
    with pytest.raises(cx.KernelFault, match=f"{place}.*{rest}"):
        launch(mistakes[name], cx.zeros(10, "i4"), 10, block=64)
    out = np.zeros(10, "i4")
    mistakes["healthy"](out, block=10)
    assert out.all()


def test_block_and_thread_have_three_coordinates(mistakes):
    with pytest.raises(cx.KernelFault, match=r"block \(0, 2, 0\), thread \(0, 0, 1\)"):
        launch(mistakes["far"], cx.zeros(10, "i4"), grid=(1, 3), block=(2, 2, 2))


def test_a_pointer_to_a_closed_buffer(mistakes):
    holder = cx.compile("__global__ void use(size_t address) { *(int *)address = 1; }")
    with cx.zeros(25, "i4") as buffer:
        address = buffer.ptr
    cx.synchronize()
    with pytest.raises(cx.KernelFault, match=r"use after free.* 100 bytes"):
        launch(holder.get_function("use"), address, block=1)


def test_recursion_is_bounded_by_the_stack_size(mistakes):
    device, out = cx.current_device(), np.zeros(1, "i4")
    with pytest.raises(cx.KernelFault, match=r"stack overflow.*stack_size"):
        mistakes["recurse"](out, 1000, block=1)
    before, device.stack_size = device.stack_size, 1 << 17
    try:
        mistakes["recurse"](out, 1000, block=1)
    finally:
        device.stack_size = before
    assert out[0] == 500500


def test_without_line_information_the_ptx_line_is_named():
    module = cx.Module(".version 8.0\n.target sm_80\n.address_size 64\n.entry k() {\ntrap;\n}")
    with pytest.raises(cx.KernelFault, match="line 5 of"):
        launch(module.get_function("k"), block=1)


@pytest.mark.parametrize(
    "loop",
    [
        "while (!*p);",
        "while (!*p) __syncthreads();",
        "for (int i = 1; i; i += 2) *p = i;",
        "*p = f(90);",
    ],
)
def test_ctrl_c_stops_an_endless_kernel(python, loop):
    done = python(
        f"""
        import os, signal, threading
        module = cx.compile('''
            __device__ __noinline__ int f(int n) {{ return n < 2 ? n : f(n - 1) ^ f(n - 2); }}
            __global__ void endless(volatile int *p) {{ {loop} }}
            __global__ void healthy(int *p) {{ *p = 7; }}''')
        signal.signal(signal.SIGINT, signal.default_int_handler)
        cx.current_device().stack_size = 8192
        try:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            module.get_function("endless")(cx.zeros(1, "i4"), grid=50, block=64)
            cx.synchronize()
        except KeyboardInterrupt:
            out = np.zeros(1, "i4")
            module.get_function("healthy")(out, block=1)
            print(out[0])""",
        timeout=60,
    )
    assert done.stdout == "7\n", done.stderr
