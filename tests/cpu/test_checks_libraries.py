"""The checker is quiet on correct uses of CUB, cooperative groups and libcu++."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

THREADS, TILE = 128, 256
X = np.random.default_rng(0).integers(0, 1000, 6 * THREADS).astype("i4")

REDUCTIONS = [
    f"block_reduce<cub::BLOCK_REDUCE_{name}>"
    for name in ("RAKING", "RAKING_COMMUTATIVE_ONLY", "WARP_REDUCTIONS")
]
SCANS = [
    f"block_scan<cub::BLOCK_SCAN_{name}>" for name in ("RAKING", "RAKING_MEMOIZE", "WARP_SCANS")
]
COPIES = [
    f"block_copy<cub::BLOCK_LOAD_{name}, cub::BLOCK_STORE_{name}>"
    for name in ("TRANSPOSE", "WARP_TRANSPOSE", "WARP_TRANSPOSE_TIMESLICED")
]
EXCHANGES = ["exchange<false>", "exchange<true>"]
HISTOGRAMS = ["histogram<cub::BLOCK_HISTO_SORT>", "histogram<cub::BLOCK_HISTO_ATOMIC>"]
WARPS = {f"warp_sums<{lanes}>": lanes for lanes in (7, 16, 24, 32)}
TILES = {f"tiles<{size}>": size for size in (4, 32, 64, 128)}
LOCKS = {  # with the number of blocks that each may serve
    "lock_sum<cuda::thread_scope_block, ACQUIRE_RELEASE>": 1,
    "lock_sum<cuda::thread_scope_device, ACQUIRE_RELEASE>": 3,
    "lock_sum<cuda::thread_scope_device, FENCES>": 3,
    "lock_sum<cuda::thread_scope_system, SEQUENTIAL>": 3,
}
SUMS = {
    **LOCKS,
    "latch_sum": 1,
    "binary_semaphore_sum": 2,
    "counting_semaphore_sum": 2,
    "last_block_sum": 4,
}


@pytest.fixture(scope="module")
def checked():
    """Runs a kernel under the checker, on `X` and an unwritten buffer, which it returns."""
    module = cx.Module.from_file(
        Path(__file__).with_name("kernels") / "library_patterns.cu",
        instantiate=[*REDUCTIONS, *SCANS, *COPIES, *EXCHANGES, *HISTOGRAMS, *WARPS, *TILES, *LOCKS],
    )

    def run(name, shape, *args, **launch):
        with cx.check():
            out = cx.empty(shape, "i4")
            module.get_function(name)(cx.to_device(X), out, *args, block=THREADS, **launch)
        return out.to_numpy()

    return run


@pytest.mark.parametrize("valid", [1, 33, 77, THREADS])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_block_reduce(checked, name, valid):
    assert_array_equal(checked(name, 2, valid), [X[:valid].sum(), X[:THREADS].sum()])


@pytest.mark.parametrize("name", SCANS)
def test_block_scan(checked, name):
    assert_array_equal(checked(name, 300, 300), X[:300].cumsum())


@pytest.mark.parametrize("valid", [77, TILE])
@pytest.mark.parametrize("name", COPIES)
def test_block_load_and_store(checked, name, valid):
    assert_array_equal(checked(name, valid, valid), X[:valid])


def test_block_radix_sort(checked):
    assert_array_equal(checked("radix_sort", TILE), X[:TILE].argsort(kind="stable"))


@pytest.mark.parametrize("valid", [77, TILE])
def test_block_merge_sort(checked, valid):
    assert_array_equal(checked("merge_sort", valid, valid), np.sort(X[:valid]))


@pytest.mark.parametrize("name", EXCHANGES)
def test_block_exchange(checked, name):
    assert_array_equal(checked(name, TILE), X[:TILE][::-1])


@pytest.mark.parametrize("name", HISTOGRAMS)
def test_block_histogram(checked, name):
    assert_array_equal(checked(name, THREADS), np.bincount(X[:TILE] % THREADS, minlength=THREADS))


def test_block_discontinuity(checked):
    rises = np.diff(X[:TILE]) > 0
    assert_array_equal(checked("discontinuity", (2, TILE)), [[1, *rises], [*rises, 1]])


@pytest.mark.parametrize("valid", [77, TILE])
def test_block_adjacent_difference(checked, valid):
    x = X[:valid]
    expected = [np.diff(x, prepend=0), -np.diff(x, append=0)]
    assert_array_equal(checked("differences", (2, valid), valid), expected)


@pytest.mark.parametrize(("name", "lanes"), WARPS.items())
def test_warp_reduce_and_scan(checked, name, lanes):
    x = X[:THREADS].reshape(4, 32)[:, :lanes]
    expected = np.column_stack([x.cumsum(1), x[:, :5].sum(1), x.sum(1)])
    assert_array_equal(checked(name, expected.shape, 5), expected)


def test_warp_merge_sort(checked):
    assert_array_equal(checked("warp_sort", (16, 16)), np.sort(X[:TILE].reshape(16, 16)))


@pytest.mark.parametrize(("name", "size"), TILES.items())
def test_tiles(checked, name, size):
    x = X[:THREADS].reshape(-1, size)
    expected = np.broadcast_arrays(x[:, ::-1], x.sum(1, keepdims=True), x.cumsum(1), x[:, 1:2])
    assert_array_equal(checked(name, (4, THREADS)), np.reshape(expected, (4, THREADS)))


def test_labeled_partition(checked):
    warps = X[:THREADS].reshape(4, 32)
    expected = [[warp[warp % 4 == value % 4].sum() for value in warp] for warp in warps]
    assert_array_equal(checked("partitions", (4, 32)), expected)


def test_grid_sync(checked):
    out = checked("grid_rounds", 3 * THREADS, grid=3, cooperative=True)
    assert_array_equal(out, np.roll(X[: 3 * THREADS], -300))


@pytest.mark.parametrize(
    "name",
    ["group_copies", "barrier_copies", "block_pipeline", "thread_pipeline", "split_barriers"],
)
def test_staging_through_shared_memory(checked, name):
    assert_array_equal(checked(name, (6, THREADS)), X.reshape(6, THREADS)[:, ::-1])


@pytest.mark.parametrize(("name", "blocks"), SUMS.items())
def test_locks_latches_and_semaphores(checked, name, blocks):
    assert checked(name, 1, grid=blocks)[0] == X[: blocks * THREADS].sum()
