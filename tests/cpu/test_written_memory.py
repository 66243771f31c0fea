"""Which bytes of a buffer count as written, after host writes, fills, copies and kernels."""

import contextlib

import numpy as np
import pytest

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

SOURCE = """
__global__ void peek(const int *x, int i, int *out) { *out = x[i]; }
__global__ void poke(int *x, int i) { x[i] = 1; }
"""
SHAPE = (6, 8)


@pytest.fixture(scope="module")
def kernels():
    return cx.compile(SOURCE).kernels


def is_written(kernels, buffer, index):
    try:
        with cx.check():
            kernels["peek"](buffer, index, cx.empty(1, "i4"), block=1)
    except cx.HazardError as error:
        assert error.kind == "uninitialized" and f"x[{index}]" in str(error)
        return False
    return True


def written_mask(kernels, buffer):
    return np.reshape([is_written(kernels, buffer, i) for i in range(buffer.size)], buffer.shape)


def random_view(rng, shape):
    steps = rng.choice([1, 1, 2, -1], 2)
    starts = [
        rng.integers(whole - (part - 1) * abs(step))
        for whole, part, step in zip(SHAPE, shape, steps, strict=True)
    ]
    forward = tuple(
        slice(start, start + (part - 1) * abs(step) + 1, abs(step))
        for start, part, step in zip(starts, shape, steps, strict=True)
    )
    return lambda array: array[forward][:: np.sign(steps[0]), :: np.sign(steps[1])]


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_writes_fills_and_copies_carry_the_state(kernels, seed, batched):
    rng = np.random.default_rng(seed)
    buffers, masks = [cx.empty(SHAPE, "i4") for _ in range(2)], np.zeros((2, *SHAPE), bool)
    with cx.check(), cx.batch() if batched else contextlib.nullcontext():
        for _ in range(30):
            shape, (to, source) = rng.integers(1, 4, 2), rng.integers(2, size=2)
            target, action = random_view(rng, shape), rng.integers(5)
            if action == 0:
                target(buffers[to]).copy_from(np.full(shape, 0xCDCDCDCD, "u4").view("i4"))
            elif action == 1:
                target(buffers[to]).fill(7)
            elif action == 2:
                origin = random_view(rng, shape[::-1])
                target(buffers[to]).copy_from(origin(buffers[source]).T)
                target(masks[to])[...] = origin(masks[source]).T.copy()
            else:
                origin = random_view(rng, shape)
                target(buffers[to]).copy_from(origin(buffers[source]))
                target(masks[to])[...] = origin(masks[source]).copy()
            if action < 2:
                target(masks[to])[...] = True
    for buffer, mask in zip(buffers, masks, strict=True):
        np.testing.assert_array_equal(written_mask(kernels, buffer), mask)


def test_the_state_is_kept_outside_the_block(kernels):
    x = cx.empty(8, "i4")
    x[1:3] = 5
    x[6:].copy_from(np.int32([1, 2]))
    assert written_mask(kernels, x.copy()).tolist() == [0, 1, 1, 0, 0, 0, 1, 1]


def test_a_checked_kernel_writes_what_it_writes_and_an_unchecked_one_all(kernels):
    x = cx.empty(3, "i4")
    with cx.check():
        kernels["poke"](x, 1, block=1)
    assert written_mask(kernels, x).tolist() == [0, 1, 0]
    kernels["peek"](x, 0, cx.empty(1, "i4"), block=1)
    assert written_mask(kernels, x).tolist() == [0, 1, 0]
    kernels["poke"](x, 1, block=1)
    assert written_mask(kernels, x).all()


def test_a_large_buffer_is_written_up_to_the_end_of_an_upload(kernels):
    x, n = cx.empty(1 << 23, "i4"), 6_000_001
    x[:n].copy_from(np.arange(n))
    with cx.check():
        y = x.copy()
    for buffer in (x, y):
        assert [is_written(kernels, buffer, i) for i in (0, n // 2, n - 1, n)] == [1, 1, 1, 0]


def test_a_transposed_copy_of_half_a_matrix(kernels):
    x = cx.empty((200, 200), "i4")
    with cx.check():
        x[:77] = 1
        y = x.T.copy()
    assert [is_written(kernels, y, 199 * 200 + i) for i in (0, 76, 77, 199)] == [1, 1, 0, 0]


@pytest.mark.parametrize("memory", ["pinned", "managed"])
def test_memory_that_the_host_can_write_counts_as_written(kernels, memory):
    x = cx.empty(4, "i4", memory=memory)
    np.asarray(x)[:] = 3
    assert written_mask(kernels, x).all()


def test_a_reused_address_starts_unwritten(kernels):
    for _ in range(3):
        x = cx.empty(4, "i4")
        assert not is_written(kernels, x, 0)
        x.fill(1)
