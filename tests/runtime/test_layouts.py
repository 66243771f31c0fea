"""Copies go by logical element, whatever the layout of either side and whatever path they take."""

import itertools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

MIB = 1 << 20
PIXEL = np.dtype([("r", "u1"), ("g", "u1"), ("b", "u1")])
POINT = np.dtype([("x", "i4"), ("y", "i4"), ("z", "i4")])
RECORD = np.dtype([("id", "i8"), ("words", "u2", (16,))])
NUMBERS = ["u1", "i2", "i4", "f4", "i8", "c8", "c16"]
DTYPES = [*map(np.dtype, NUMBERS), PIXEL, POINT, RECORD]
many_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


def random_values(rng, shape, dtype):
    """Any bits at all, but for NaNs, which would compare unequal."""
    raw = np.frombuffer(rng.bytes(math.prod(shape) * dtype.itemsize), "u1")
    if dtype.kind in "fc":
        raw = raw & np.uint8(0xBF)
    return raw.view(dtype).reshape(shape).copy()


def random_shape(rng, size):
    """Up to four axes, short and long, with a little under `size` elements."""
    shape = []
    for _ in range(rng.integers(0, 4)):
        extent = int(rng.integers(1, min(size, rng.choice([4, 70, 700])) + 1))
        shape.append(extent)
        size //= extent
    return tuple(map(int, rng.permutation([*shape, size])))


@dataclass
class View:
    """A way to cut a view of `shape` from an array of `base_shape`, on the host or the device."""

    base_shape: tuple
    index: tuple
    transposed: bool

    @classmethod
    def random(cls, rng, shape):
        transposed = rng.random() < 0.4
        base_shape, index, gaps = [], [], 2
        for extent in shape[::-1] if transposed else shape:
            step, before, after = 1, 0, 0
            if gaps and rng.random() < 0.5:
                gaps -= 1
                step = int(rng.choice([1, -1, 2, -2]))
                before, after = map(int, rng.integers(0, min(extent, 3), 2))
            last = before + (extent - 1) * abs(step)
            base_shape.append(last + 1 + after)
            backwards = slice(last, before - 1 if before else None, step)
            index.append(slice(before, last + 1, step) if step > 0 else backwards)
        return cls(tuple(base_shape), tuple(index), transposed)

    def of(self, base):
        return base[self.index].T if self.transposed else base[self.index]


def random_host_view(rng, shape, dtype):
    """Returns the bytes under an array, and a function that finds the array in such bytes."""
    order = rng.permutation(len(shape)) if rng.random() < 0.3 else np.arange(len(shape))
    view = View.random(rng, tuple(shape[axis] for axis in order))
    offset = int(rng.choice([0, 0, 1, 3]))
    if rng.random() < 0.3:
        dtype = dtype.newbyteorder()
    raw = np.zeros(offset + math.prod(view.base_shape) * dtype.itemsize, "u1")

    def find(raw):
        return view.of(np.ndarray(view.base_shape, dtype, raw, offset)).transpose(np.argsort(order))

    find(raw)[...] = random_values(rng, shape, dtype.newbyteorder("="))
    return raw, find


def assert_same(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


def check_host_layouts(rng, nbytes):
    dtype = DTYPES[rng.integers(len(DTYPES))]
    shape = random_shape(rng, max(nbytes // dtype.itemsize, 1))
    raw, find = random_host_view(rng, shape, dtype)
    values = find(raw).astype(dtype, order="C")
    buffer = cx.to_device(find(raw))
    raw[:] = 0
    assert_same(buffer.to_numpy(), values)

    raw, find = random_host_view(rng, shape, dtype)
    expected = raw.copy()
    find(expected)[...] = values
    buffer.copy_to(find(raw))
    assert_same(raw, expected)


@pytest.mark.parametrize(
    "nbytes, cases", [(300, 150), (60_000, 40), (200_000, 25), (1_500_000, 12), (7 * MIB, 8)]
)
def test_any_host_layout(nbytes, cases):
    for seed in range(cases):
        check_host_layouts(np.random.default_rng([nbytes, seed]), nbytes)


@pytest.mark.parametrize(
    "cut",
    [lambda a: a[:4500], lambda a: a[:, 3:-1020], lambda a: a.T, lambda a: a.view(">i4")],
    ids=["packed", "rows", "transposed", "swapped"],
)
def test_copies_larger_than_the_staging_ring(cut):
    base = np.arange(4600 * 3001, dtype="i4").reshape(4600, 3001)
    buffer, back = cx.to_device(cut(base)), np.zeros_like(base)
    assert np.array_equal(buffer.to_numpy(), cut(base))
    buffer.copy_to(cut(back))
    assert np.array_equal(cut(back), cut(base))
    cut(back)[...] = 0
    assert not back.any()


@pytest.mark.parametrize("memory", ["device", "pinned"])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_any_order_of_axes(order, memory):
    base = np.arange(70 * 3 * 501, dtype="i4").reshape(70, 3, 501)
    for cut in (lambda a: a.transpose(order), lambda a: a[:, ::-1].transpose(order)):
        buffer, back = cx.to_device(cut(base), memory=memory), np.zeros_like(base)
        equal(buffer.to_numpy(), cut(base))
        buffer.reshape(-1).copy_to(cut(back))
        equal(back, base)


@pytest.mark.parametrize("nbytes", [2**n + d for n in (16, 18, 19, 20, 21, 22) for d in (-1, 0, 1)])
def test_sizes_where_the_method_changes(nbytes):
    values = random_values(np.random.default_rng(nbytes), (nbytes,), np.dtype("u1"))
    buffer, back = cx.zeros(nbytes + 2, "u1"), np.zeros(nbytes + 2, "u1")
    buffer[1:-1].copy_from(values)
    buffer[1:-1].copy_to(back[1:-1])
    assert_same(back, np.pad(values, 1))
    assert_same(buffer.to_numpy(), back)


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("index", [np.s_[:1], np.s_[:, :1], np.s_[:1, :1]], ids=str)
def test_broadcast_host_arrays(rows, index):
    values = np.arange(rows * 500, dtype=">i4").reshape(rows, 500)
    repeated = np.broadcast_to(values[index], values.shape)
    equal(cx.to_device(repeated).to_numpy(), repeated)


def test_elements_larger_than_a_chunk():
    dtype = np.dtype([("id", "i4"), ("data", "u1", (5 * MIB + 1,))])
    values = random_values(np.random.default_rng(0), (5,), dtype)
    buffer, back = cx.to_device(values[::-2]), np.zeros(5, dtype)
    buffer.copy_to(back[::-2])
    values[1::2] = np.zeros((), dtype)
    assert_same(back, values)


def test_many_axes():
    values = np.arange(3 * 2**13, dtype="i2").reshape(3, *[2] * 13)
    equal(cx.to_device(values.T).to_numpy(), values.T)
    equal(cx.to_device(values).T.copy().to_numpy(), values.T)


@pytest.mark.parametrize("memory", ["pinned", "managed"])
@pytest.mark.parametrize("step", [1, -2])
def test_host_arrays_that_the_driver_knows(memory, step):
    values = np.arange(MIB, dtype="i4")
    host = np.asarray(cx.to_device(values, memory=memory))[5:][::step]
    expected = host.copy()
    buffer = cx.to_device(host)
    host[:] = -1
    buffer.copy_to(host)
    assert np.array_equal(host, expected)


def test_uploads_in_flight_keep_their_data():
    host, buffer = np.empty(MIB, "i4"), cx.empty((12, MIB), "i4")
    streams = [cx.Stream(), cx.Stream()]
    for row in range(len(buffer)):
        host[:] = row
        buffer[row].copy_from(host, stream=streams[row % 2])
    assert (buffer.to_numpy() == np.arange(12)[:, None]).all()


def test_results_own_their_memory():
    buffers = [cx.to_device(np.full(MIB, value, "i4")) for value in range(3)]
    kept = buffers[0].to_numpy()[7:]
    for value in (1, 2, 1):
        result = buffers[value].to_numpy()
        assert result.flags.writeable and (result == value).all()
        result[:] = -1
        del result
    assert not kept.any()


def test_threads_copy_at_once():
    def work(seed):
        with cx.Stream():
            for case in range(2):
                check_host_layouts(np.random.default_rng([seed, case]), 3 * MIB)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


@pytest.mark.parametrize("size, cases", [(60, 150), (6000, 60)])
def test_any_device_layout(size, cases):
    for seed in range(cases):
        rng = np.random.default_rng([size, seed])
        dtype, shape = DTYPES[rng.integers(len(DTYPES))], random_shape(rng, size)
        views = View.random(rng, shape), View.random(rng, shape)
        hosts = [random_values(rng, view.base_shape, dtype) for view in views]
        devices = [cx.to_device(host) for host in hosts]
        (target, source), (host_target, host_source) = (
            [view.of(base) for view, base in zip(views, bases, strict=True)]
            for bases in (devices, hosts)
        )
        assert_same(source.to_numpy(), host_source)
        target.copy_from(source)
        host_target[...] = host_source
        assert_same(devices[0].to_numpy(), hosts[0])

        host_source[...] = random_values(rng, shape, dtype)
        source.copy_from(host_source)
        assert_same(devices[1].to_numpy(), hosts[1])

        value = random_values(rng, (1,), dtype)[0]
        target.fill(value)
        host_target[...] = value
        assert_same(devices[0].to_numpy(), hosts[0])


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("shape", [(67, 131), (3, 1500), (1500, 2), (40, 3, 33)], ids=str)
def test_transposes_with_ragged_tiles(dtype, shape):
    values = random_values(np.random.default_rng(0), shape, np.dtype(dtype))
    assert_same(cx.to_device(values).T.copy().to_numpy(), values.T)


@pytest.mark.parametrize("value", [0, 7, 0x0101010101010101, 0x0102030401020304, -(2**62) + 5])
def test_unaligned_fields(value):
    dtype = np.dtype([("tag", "u1"), ("wide", "i8"), ("other", "i8"), ("end", "u2")])
    host = random_values(np.random.default_rng(1), (9, 50), dtype)
    buffer = cx.to_device(host)
    for array in (buffer, host):
        array["other"][::-1] = array["wide"]
        array["wide"][:, 1:].fill(value)
    assert_same(buffer.to_numpy(), host)


@pytest.mark.parametrize("index", [np.s_[0], np.s_[:, :1], np.s_[:1, :, :1], np.s_[:, :, 2:3]])
def test_broadcast_on_the_device(index):
    host = np.arange(5 * 40 * 70, dtype="i2").reshape(5, 40, 70)
    buffer = cx.zeros_like(host)
    buffer[...] = cx.to_device(host)[index]
    equal(buffer.to_numpy(), np.broadcast_to(host[index], host.shape))


def test_overlapping_views_copy_as_in_numpy():
    def random_window(rng, height, width):
        top, left = rng.integers(0, 41 - height), rng.integers(0, 41 - width)
        steps, transposed = rng.choice([1, 1, -1], 2).tolist(), rng.random() < 0.3
        return lambda a: (a.T if transposed else a)[top : top + height, left : left + width][
            :: steps[0], :: steps[1]
        ]

    host = np.arange(1600, dtype="i4").reshape(40, 40)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        extents = rng.integers(20, 41), rng.choice([25, 39, 40])
        target, source = random_window(rng, *extents), random_window(rng, *extents)
        buffer, expected = cx.to_device(host), host.copy()
        target(buffer).copy_from(source(buffer))
        target(expected)[...] = source(host)
        equal(buffer.to_numpy(), expected)


@pytest.mark.gpu
def test_views_past_four_gib():
    buffer = cx.zeros((2**16 + 1, 2**16 + 2), "u1")
    buffer[:, 1:].fill(1)
    buffer[-1, -3:] = [7, 8, 9]
    equal(buffer[::-1, ::-1].copy()[0, :4].to_numpy(), [9, 8, 7, 1])
    turned = buffer.T.copy()
    equal(turned[-4:, -1].to_numpy(), [1, 7, 8, 9])
    assert not turned[0].to_numpy().any() and turned[1:, -2].to_numpy().all()
    host = buffer.to_numpy()
    equal(host[-1, -4:], [1, 7, 8, 9])
    equal(cx.to_device(host[:, 1:])[-1, -4:].to_numpy(), [1, 7, 8, 9])


HELPERS = """
    from pathlib import Path

    def helpers():
        tasks = Path("/proc/self/task").iterdir()
        return [task for task in tasks if (task / "comm").read_text() == "cuda_ext-copy\\n"]

    def copy_large():
        host = np.arange(1 << 22)
        assert np.array_equal(cx.to_device(host[::-1]).to_numpy(), host[::-1])
"""


@many_cores
@pytest.mark.parametrize("cap, expected", [(1, 0), (2, 1), (0, 0)])
def test_the_thread_cap_counts_the_caller(python, cap, expected):
    script = HELPERS + "\n    copy_large(); print(len(helpers()))"
    assert int(python(script, env={"CUDA_EXT_COPY_THREADS": cap}, check=True).stdout) == expected


@many_cores
def test_helpers_start_on_need_then_sleep_and_take_no_signals(python):
    script = """
    import os, signal, time

    def status(field):
        lines = (helpers()[0] / "status").read_text().splitlines()
        return dict(line.split(":", 1) for line in lines)[field].strip()

    cx.to_device(np.arange(50_000)).to_numpy()
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    copy_large()
    assert not helpers()
    os.sched_setaffinity(0, cores[:2])
    copy_large()
    assert len(helpers()) == 1
    assert int(status("SigBlk"), 16) >> (signal.SIGINT - 1) & 1
    while not status("State").startswith("S"):
        time.sleep(0.01)
    time.sleep(0.05)
    switches = status("voluntary_ctxt_switches")
    time.sleep(0.1)
    assert status("voluntary_ctxt_switches") == switches and status("State").startswith("S")
    """
    python(HELPERS + script, env={"CUDA_EXT_COPY_THREADS": None}, check=True)


def test_fork_and_exit_after_large_copies(python):
    done = python(
        """
        import os, warnings
        warnings.simplefilter("ignore")
        result = cx.to_device(np.ones(1 << 21)).to_numpy()
        if os.fork() == 0:
            total = result.sum()
            del result
            raise SystemExit(int(total != 1 << 21))
        print(os.wait()[1], cx.to_device(result).to_numpy().sum())
        """
    )
    assert (done.stdout.split(), done.stderr) == (["0", "2097152.0"], "")


def test_ctrl_c_ends_a_long_copy(python):
    python(
        """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        # A gigabyte, one element at a time: long on any machine.
        rows = np.arange(1, 2**12 + 1, dtype=">i2")
        host = np.broadcast_to(rows[:, None, None], (2**12, 2**16, 2))
        buffer = cx.empty(host.shape, "i2")
        buffer[-1].fill(0)
        cx.to_device(host[:64])
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            buffer.copy_from(host)
            raise AssertionError("not interrupted")
        except KeyboardInterrupt:
            assert buffer[-1, -1, -1] == 0
        assert np.array_equal(cx.to_device(host[:64]).to_numpy(), host[:64])
        """,
        env={"CUDA_EXT_COPY_THREADS": 2},
        check=True,
    )


def test_a_held_stream_holds_up_no_other_copy(python):
    python(
        """
        import threading
        module = cx.compile("__global__ void hold(volatile int *go) { while (!*go); }")
        hold = module.kernels["hold"]
        go = cx.zeros(1, "i4", memory="pinned")
        flag, held, free = np.asarray(go), cx.Stream(), cx.Stream()
        host = np.arange(6 << 20)
        late, early, back = cx.empty_like(host), cx.empty_like(host), np.empty_like(host)
        cx.synchronize()
        hold(go, block=1, stream=held)
        thread = threading.Thread(target=lambda: late.copy_from(host, stream=held))
        thread.start()
        thread.join(0.1)
        early.copy_from(host, stream=free)
        early.copy_to(back, stream=free)
        assert np.array_equal(back, host) and not held.done
        flag[0] = 1
        thread.join()
        assert np.array_equal(late.to_numpy(), host)
        """,
        timeout=30,
        check=True,
    )
