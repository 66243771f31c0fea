"""Whole programs, as compilers emit them: control flow, CUB, cooperative groups and math."""

import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cuda_ext as cx

KERNELS = Path(__file__).with_name("kernels")


def numbers(*shape):
    return np.random.default_rng(0).integers(-1000, 1000, shape).astype("i4")


@pytest.fixture(scope="module", params=[(), ("-G",)], ids=["optimised", "debug"])
def flow(request):
    return cx.compile((KERNELS / "control_flow.cu").read_text(), options=request.param).kernels


@pytest.fixture(scope="module")
def cub():
    return cx.Module.from_file(KERNELS / "cub_blocks.cu").kernels


@pytest.fixture(scope="module")
def together():
    if cx.current_device().compute_capability < (8, 0):
        pytest.skip("needs sm_80")
    return cx.Module.from_file(KERNELS / "cooperation.cu").kernels


def test_a_spin_lock_ends_within_a_warp_and_between_blocks(flow):
    count = np.zeros(1, "i4")
    flow["spin_lock"](cx.zeros(1, "i4"), count, grid=6, block=70)
    assert count[0] == 420


def test_threads_may_wait_for_later_threads_and_blocks(flow):
    x = np.zeros(320, "i4")
    flow["wait_for_next"](x, len(x), grid=8, block=40)
    assert_array_equal(x, np.arange(320, 0, -1))


def test_a_wait_whose_loop_closes_by_falling_through_lets_others_run(python):
    script = """
        module = cx.Module('''.version 8.0 .target sm_80 .address_size 64
        .visible .entry k() {
            .shared .u32 flag; .reg .u32 %r; .reg .pred %p;
            mov.u32 %r, %tid.x; setp.eq.u32 %p, %r, 32;
            @%p st.volatile.shared.u32 [flag], 7;
            bra test;
        again: nanosleep.u32 1;
        test: ld.volatile.shared.u32 %r, [flag]; setp.ne.u32 %p, %r, 7; @%p bra again;
            ret;
        }''')
        module.kernels["k"](block=64)
        cx.synchronize()
    """
    python(script, check=True, timeout=30)


def test_recursion(flow):
    def descend(above, n):
        return above + n + (descend(above + n, n - 1) if n else 0)

    out = np.zeros((70, 3), "i8")
    flow["recursion"](out, block=70)
    assert out.tolist() == [[i % 9 % 2 == 0, descend(0, i % 7), i % 7] for i in range(70)]


def test_virtual_calls_function_pointers_and_addresses_in_initialisers(flow):
    out, i = np.zeros(50, "i4"), np.arange(50)
    flow["indirect"](out, block=50)
    area = np.where(i % 3, i * i, i * 3)
    assert_array_equal(out, np.where(i % 2, area // 2, -area) + 30)


def test_switch(flow):
    x = np.arange(90, dtype="i4")
    popcount = [int(v).bit_count() for v in x]
    expected = np.choose(x % 9, [x + 7, x * 3 ^ 5, x ^ 5, x, popcount, x << 2, -x, x // 3, x // 3])
    flow["jump_table"](x, block=90)
    assert_array_equal(x, expected)


def test_diverged_lanes_meet_and_exited_threads_hold_no_barrier(flow):
    out, i = np.zeros(50, "i4"), np.arange(50)
    flow["meet"](out, block=96)
    seen = np.select([i < 16, i < 32], [i + 116, (i - 16) * 6])
    assert_array_equal(out, np.roll(seen, -20) + 25)


def test_named_barriers(flow):
    out = np.zeros(32, "i4")
    flow["hand_over"](out, block=96)
    assert_array_equal(out, np.arange(32)[::-1] * 3 + 3)


@pytest.mark.parametrize("block", [(5, 3, 4), (40, 2, 1), (1, 1, 33), (64, 1, 2)])
def test_three_dimensions(flow, block):
    expected = np.indices((2, 4, 3, *block[::-1])).reshape(6, -1).T
    out = np.zeros(expected.shape, "u4")
    flow["coordinates"](out, grid=(3, 4, 2), block=block)
    assert_array_equal(out, expected)


def test_variadic_functions(flow):
    out, i = np.zeros(40), np.arange(40)
    flow["variadic"](out, block=40)
    assert_array_equal(out, np.choose(i % 3, [0, 0.5, 3.5]) * i)


def test_aligned_malloc(flow):
    remainders = np.ones(40, "u8")
    flow["aligned_blocks"](remainders, block=40)
    assert not remainders.any()


def test_sixteen_bytes_move_at_once(flow):
    links = np.zeros((200, 2), "u8")
    flow["chain"](links, grid=200, block=1)
    assert_array_equal(links[:, 1], np.arange(200).cumsum())


def test_alloca(flow):
    out, i = np.full(40, 7, "i4"), np.arange(40)
    flow["variable_array"](out, block=40)
    assert_array_equal(out, 7 % (i % 5 + 1) * i)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("radix_sort", np.sort),
        ("merge_sort", np.sort),
        ("raking_scan", lambda x: x.cumsum(1)),
        ("warp_scans", lambda x: x.cumsum(1)),
        ("heads", lambda x: np.diff(x, prepend=-9999) > 0),
    ],
)
def test_cub_on_tiles(cub, name, oracle):
    x = numbers(3, 512)
    cub[name](x, grid=3, block=128)
    assert_array_equal(x, oracle(numbers(3, 512)))


def test_cub_reductions_and_histogram(cub):
    x, counts = numbers(3, 512), np.zeros((3, 128), "u4")
    totals, partial, eights = np.zeros(3, "i4"), np.zeros(3), np.zeros(48, "i4")
    cub["sums"](x, totals, partial, eights, grid=3, block=128)
    cub["histogram"](x, counts, grid=3, block=128)
    assert_array_equal(totals, x.sum(1))
    assert_array_equal(partial, x[:, : 77 * 4 : 4].sum(1))
    assert_array_equal(eights, x[:, ::4].reshape(48, 8).sum(1))
    assert_array_equal(counts, [np.bincount(row % 128, minlength=128) for row in x])


def test_cooperative_groups_tiles(together):
    x, out = numbers(128), np.zeros((5, 128), "i4")
    together["tiles"](x, out, block=128)
    warps = x.reshape(4, 32)
    assert_array_equal(out[0], x.reshape(-1, 8).sum(1).repeat(8))
    assert_array_equal(out[1], x.reshape(-1, 8).cumsum(1).ravel())
    assert_array_equal(out[2], x.reshape(2, 64).max(1).repeat(64))
    assert out[3].tolist() == [warp[warp % 4 == v % 4].sum() for warp in warps for v in warp]
    assert_array_equal(out[4], (warps % 2).sum(1).repeat(32) * (x % 2))


def test_grid_sync(together):
    x = numbers(24 * 64)
    together["rotate"](x, 3, grid=24, block=64, cooperative=True)
    assert_array_equal(x, np.roll(numbers(24 * 64), -300))


def test_asynchronous_copies_and_barriers(together):
    x = numbers(256)
    together["staged_reverse"](x, block=128)
    assert_array_equal(x, numbers(256)[::-1])


def test_a_ticket_lock_of_libcudacxx_atomics(together):
    state = np.zeros(3, "u4")
    together["tickets"](state, grid=4, block=48)
    assert state.tolist() == [192, 192, 576]


@pytest.mark.parametrize(
    ("name", "factor", "total", "shape", "order"),
    [
        ("wmma_half", "f2", "f4", (16, 16, 16), "C"),
        ("wmma_tall", "f2", "f2", (32, 8, 16), "F"),
        ("wmma_bytes", "i1", "i4", (8, 32, 16), "C"),
        ("wmma_tf32", "f4", "f4", (16, 16, 8), "F"),
        ("wmma_double", "f8", "f8", (8, 8, 4), "C"),
    ],
)
def test_wmma(together, name, factor, total, shape, order):
    (a, b, c), (m, n, k) = numbers(3, 32, 32) % 9 - 4, shape
    out = c.astype(total)
    together[name](a.astype(factor).ravel(order), b.astype(factor).ravel(order), out, block=32)
    c[:m, :n] = 2 * (a[:m, :k] @ b[:k, :n] + c[:m, :n])
    assert_array_equal(out, c)


# A call on x, its oracle, and the range of x.
MATH = [
    *((f"{name}(x)", getattr(np, name), -1e6, 1e6) for name in ("sin", "cos", "tan", "cbrt")),
    *((f"{name}(x)", getattr(np, name), -80, 80) for name in ("exp", "exp2", "expm1", "sinh")),
    *((f"{name}(x)", getattr(np, name), -9, 9) for name in ("tanh", "rint", "floor", "ceil")),
    *(
        (f"{name}(x)", getattr(np, name), 0, 50)
        for name in ("log", "log2", "log10", "log1p", "sqrt")
    ),
    *(
        (f"{name}(x)", np.vectorize(getattr(math, name)), -1, 1)
        for name in ("asin", "acos", "atanh")
    ),
    *(
        (f"{name}(x)", np.vectorize(getattr(math, name)), -3, 3)
        for name in ("erf", "erfc", "asinh")
    ),
    ("tgamma(x)", np.vectorize(math.gamma), 0.1, 20),
    ("lgamma(x)", np.vectorize(math.lgamma), 3, 500),
    ("rsqrt(x)", lambda x: x**-0.5, 0, 50),
    ("pow(x, T(-2.5))", lambda x: x**-2.5, 0, 50),
    ("atan2(x, T(-2))", lambda x: np.arctan2(x, -2), -9, 9),
    ("hypot(x, T(3))", lambda x: np.hypot(x, 3), -9, 9),
    ("fmod(x, T(0.375))", lambda x: np.fmod(x, 0.375), -1e5, 1e5),
    ("ldexp(x, -7)", lambda x: x / 128, -9, 9),
]


@pytest.fixture(scope="module")
def math_library():
    lines = [f"x = v[{row}][i]; v[{row}][i] = {call};" for row, (call, *_) in enumerate(MATH)]
    body = "T x; int i = threadIdx.x;\n" + "\n".join(lines)
    source = f"template <class T> __global__ void apply(T (*v)[256]) {{ {body} }}"
    return cx.compile(source, instantiate=["apply<float>", "apply<double>"])


@pytest.mark.parametrize(("ctype", "dtype"), [("float", "f4"), ("double", "f8")])
def test_math_library(math_library, ctype, dtype):
    random = np.random.default_rng(0)
    x = np.array([random.uniform(low, high, 256) for *_, low, high in MATH], dtype)
    y = x.copy()
    math_library.get_function(f"apply<{ctype}>")(y, block=256)
    for (call, oracle, *_), given, got in zip(MATH, x, y, strict=True):
        assert_allclose(
            got, oracle(given.astype("f8")), rtol=10 * np.finfo(dtype).eps, err_msg=call
        )
