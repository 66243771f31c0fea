"""Buffers and kernels in other processes: pickles, multiprocessing, Dask and shared memory."""

import copy
import gc
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCE = (
    "__constant__ float gain = 2; __global__ void amplify(float *x) { x[threadIdx.x] *= gain; }"
)
RECORD = np.dtype([("tag", "u1"), ("mass", "f8"), ("at", "f4", 2)], align=True)
# Written by 0.1.0. Every later version must read it: never replace it.
SAMPLE = Path(__file__).parents[1] / "data/format-1.pickle"


@pytest.fixture(scope="module")
def amplify():
    return cx.compile(SOURCE).get_function("amplify")


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


def carried(value, protocol=None):
    return pickle.loads(pickle.dumps(value, protocol))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_buffer_pickles_by_value(amplify, protocol):
    buffer = cx.to_device(np.arange(4, dtype="f4"))
    amplify(buffer, block=4)
    received = carried(buffer, protocol)
    amplify(received, block=4)
    equal(buffer.to_numpy(), [0, 2, 4, 6])
    equal(received.to_numpy(), [0, 4, 8, 12])


@pytest.mark.parametrize("memory", ["device", "pinned", "managed", "ipc"])
def test_a_buffer_keeps_its_kind_of_memory(memory):
    received = carried(cx.to_device(np.int8([1, 2]), memory=memory))
    assert (received.memory, received.to_numpy().tolist()) == (memory, [1, 2])


@pytest.mark.parametrize("dtype", ["?", "f2", "c16", RECORD], ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)], ids=str)
def test_dtypes_and_shapes_survive(dtype, shape):
    values = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    equal(carried(cx.to_device(values)).to_numpy(), values, strict=True)


def test_bfloat16_survives():
    buffer = cx.to_device(np.uint16([0x3FC0, 0xC040])).view("bfloat16")
    received = carried(buffer)
    assert (received.dtype, bytes(received)) == (buffer.dtype, bytes(buffer))


def test_a_view_carries_only_its_own_elements():
    values = np.arange(100_000, dtype="i4").reshape(100, 1000)
    data = pickle.dumps(cx.to_device(values)[::-40, 5:7].T)
    assert len(data) < 1000
    equal(pickle.loads(data).to_numpy(), values[::-40, 5:7].T)


def test_data_can_travel_out_of_band():
    parts = []
    data = pickle.dumps(cx.to_device(np.arange(10_000)), 5, buffer_callback=parts.append)
    assert len(data) < 1000
    equal(pickle.loads(data, buffers=parts).to_numpy(), np.arange(10_000))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_are_independent(duplicate):
    buffer = cx.zeros(2, "i4")
    duplicate(buffer).fill(1)
    equal(buffer.to_numpy(), [0, 0])


def test_what_cannot_travel_says_so():
    closed = cx.zeros(1, "u1")
    closed.close()
    with pytest.raises(ValueError, match="closed"):
        pickle.dumps(closed)
    for local in (cx.Stream(), cx.Stream().record(), cx.Graph()):
        with pytest.raises(TypeError):
            pickle.dumps(local)


def test_a_struct_keeps_its_layout_and_its_pointer_checks():
    module = cx.compile(
        """#include <cuda_bf16.h>
        struct Node { char tag; __nv_bfloat16 weights[3]; const float4 *data; };"""
    )
    nodes = cx.zeros(2, module.dtype("Node"))
    assert b"numpy" not in pickle.dumps(nodes)  # whose own format changes between versions
    received = carried(nodes)
    assert received.dtype == nodes.dtype
    received["data"][0] = cx.zeros(4, "f4")
    with pytest.raises(TypeError, match="float64"):
        received["data"][1] = cx.zeros(4, "f8")
    with pytest.raises(TypeError, match="pointers"):
        pickle.dumps(received)


def test_the_stored_sample_still_loads():
    sample = pickle.loads(SAMPLE.read_bytes())
    module, amplify, gain = sample["module"], sample["kernel"], sample["symbol"]
    assert gain.module is module
    assert (gain.item(), [param.ctype for param in amplify.params]) == (2, ["float *"])
    gain.copy_from(3)
    amplify(sample["buffer"], block=6)
    equal(sample["buffer"].to_numpy(), np.float32([[0, 3, 6], [9, 12, 15]]), strict=True)
    assert (sample["records"].dtype, sample["records"].memory) == (RECORD, "pinned")
    equal(sample["records"]["mass"].to_numpy(), [0, 1])
    assert (type(sample["error"]), sample["error"].log) == (cx.CompileError, "the log")


def test_a_thousand_receipts_neither_compile_nor_leak(amplify, python, tmp_path):
    (tmp_path / "kernel").write_bytes(pickle.dumps(amplify))
    script = """
        import gc, os, pickle, sys

        def receive(count):
            for _ in range(count):
                x.fill(1)
                pickle.loads(data)(x, block=1)
                assert x.item() == 2
            gc.collect()
            cx.current_device().trim()
            resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
            return len(gc.get_objects()), cpu and cpu_driver.census(), resident

        cpu = cx.driver() == "cpu"
        if cpu:
            sys.path.append(sys.argv[1])
            import cpu_driver
        data, x = open("kernel", "rb").read(), cx.empty(1, "f4")
        before, after = receive(50), receive(1000)
        assert after[0] - before[0] < 100 and after[1] == before[1], (before, after)
        # A sanitizer keeps what was freed.
        assert after[2] - before[2] < 8 << 20 or "LD_PRELOAD" in os.environ, (before, after)
        assert "libnvrtc" not in open("/proc/self/maps").read()
        """
    python(
        script, Path(__file__).parents[1], env={"CUDA_EXT_CACHE_DIR": tmp_path / "new"}, check=True
    )


def amplified(kernel, gain, buffer):
    gain.copy_from(gain.item() + 1)
    kernel(buffer, block=buffer.size)
    return buffer, os.getpid()


def test_spawned_workers_get_fresh_symbols_each_time(pool, amplify):
    arguments = amplify, amplify.module.get_global("gain"), cx.to_device(np.float32([1, 2]))
    for _ in range(2):
        result, pid = pool.submit(amplified, *arguments).result(100)
        equal(result.to_numpy(), [3, 6])
        assert pid != os.getpid()


def test_an_error_comes_back_from_a_worker(pool, amplify):
    with pytest.raises(cx.LaunchError, match="5000"):
        pool.submit(amplify, cx.zeros(1, "f4"), block=5000).result(100)


def test_a_dask_cluster(python):
    pytest.importorskip("distributed")
    script = f"""
        import os
        from dask.base import tokenize
        from distributed import Client, LocalCluster

        def work(kernel, buffer):
            result = buffer.copy()
            kernel(result, block=2)
            return result

        if __name__ == "__main__":
            kernel = cx.compile({SOURCE!r}).get_function("amplify")
            ones, twos = (cx.to_device(np.float32([n, n])) for n in (1, 2))
            assert tokenize(ones) != tokenize(twos)
            cluster = LocalCluster(
                n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            )
            with cluster, Client(cluster) as client:
                first, second = client.nthreads()
                shared = client.scatter(kernel, broadcast=True)
                half_way = client.submit(work, kernel, ones, workers=[first])
                print(client.submit(work, shared, half_way, workers=[second]).result().to_numpy())
        """
    assert python(script, check=True).stdout.strip() == "[4. 4.]"


def scale_shared(ticket, factor):
    with ticket.open() as buffer:
        before = buffer.to_numpy()
        buffer.copy_from(before * factor)
        cx.synchronize()
    return before


def test_shared_memory_is_the_same_memory(pool, amplify):
    buffer = cx.to_device(np.arange(4, dtype="f4"), memory="ipc")
    amplify(buffer, block=4)
    ticket = buffer.share()
    assert isinstance(ticket, cx.SharedBuffer)
    equal(pool.submit(scale_shared, ticket, 10).result(100), [0, 2, 4, 6])
    equal(pool.submit(scale_shared, ticket, -1).result(100), [0, 20, 40, 60])
    equal(buffer.to_numpy(), [0, -20, -40, -60])


def test_a_shared_view_keeps_its_layout(pool):
    values = np.arange(1_000_000, dtype="i4").reshape(1000, 1000)
    cx.empty(10, "u1", memory="ipc")
    buffer = cx.to_device(values, memory="ipc")
    ticket = buffer[::-400, 3:5].T.share()
    assert len(pickle.dumps(ticket)) < 1000
    equal(pool.submit(scale_shared, ticket, -1).result(100), values[::-400, 3:5].T, strict=True)
    values[::-400, 3:5] *= -1
    equal(buffer.to_numpy(), values)


def read_after_closing_others(tickets):
    *others, last = (ticket.open() for ticket in tickets)
    for other in others:
        other.close()
    return last.to_numpy()


def test_each_opening_lasts_until_its_own_close(pool):
    buffer, neighbour = (cx.to_device(np.int32([n, n + 1]), memory="ipc") for n in (1, 7))
    tickets = [buffer.share(), neighbour.share(), buffer[1:].share()]
    equal(pool.submit(read_after_closing_others, tickets).result(100), [2])
    equal(pool.submit(read_after_closing_others, tickets[:2]).result(100), [7, 8])


def test_an_empty_buffer_can_be_shared(pool):
    buffer = cx.empty((0, 3), "f4", memory="ipc")
    assert pool.submit(scale_shared, buffer.share(), 1).result(100).shape == (0, 3)


def test_the_owner_can_open_its_own_ticket():
    buffer = cx.zeros(2, "i4", memory="ipc")
    opened = carried(buffer.share()).open()
    opened.fill(5)
    equal(buffer.to_numpy(), [5, 5])


@pytest.mark.parametrize("memory", ["device", "pinned", "managed"])
def test_other_memory_cannot_be_shared(memory):
    with pytest.raises(ValueError, match="memory=.ipc."):
        cx.zeros(1, "u1", memory=memory).share()


@pytest.mark.cpu_device  # CUDA leaves this undefined
def test_a_ticket_to_freed_memory_is_refused(pool):
    ticket = carried(cx.zeros(4, "f4", memory="ipc").share())
    gc.collect()
    cx.synchronize()
    with pytest.raises(cx.CudaError, match="alive"):
        pool.submit(scale_shared, ticket, 1).result(100)
