"""Graphs: what a capture records, keeps and refuses."""

import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

SOURCE = r"""
__constant__ int step = 1;
__constant__ const int *source;
struct Pair { int *x; int amount; };
__global__ void add(int *x) { x[threadIdx.x] += step; }
__global__ void add_pair(Pair pair) { pair.x[threadIdx.x] += pair.amount; }
__global__ void fetch(int *x) { x[threadIdx.x] = source[threadIdx.x]; }
"""


@pytest.fixture
def module():
    return cx.compile(SOURCE)


@pytest.fixture
def add(module):
    return module.get_function("add")[1, 4]


def test_a_capture_runs_nothing_and_replays_everything(add):
    x, y = cx.zeros(4, "i4"), cx.zeros((2, 4), "i4")
    with cx.Graph() as graph:
        add(x)
        y.fill(7)
        y[1, ::-1].copy_from(x)
        y[:, ::3] = -1
        x[0] = 100
    assert not x.to_numpy().any() and not y.to_numpy().any()
    for stream in (None, cx.Stream(), None):
        graph.launch(stream=stream)
    equal(x.to_numpy(), [100, 3, 3, 3])
    equal(y.to_numpy(), [[-1, 7, 7, -1], [-1, 3, 3, -1]])


def test_an_empty_graph():
    with cx.Graph() as graph:
        pass
    assert graph.launch() is None


@pytest.mark.parametrize("size", [4, 100_000, 3_000_000])
@pytest.mark.parametrize("vary", [lambda a: a, lambda a: a[::-1], lambda a: a.astype("i8")])
def test_host_values_are_taken_at_capture(size, vary):
    host, x = vary(np.arange(size, dtype="i4")), cx.zeros(size, "i4")
    expected = host.copy()
    with cx.Graph() as graph:
        x.copy_from(host)
    host[:] = -1
    del host
    for _ in range(2):
        x.fill(0)
        graph.launch()
        assert np.array_equal(x.to_numpy(), expected)


def test_a_pinned_buffer_is_read_at_each_replay(module, add):
    x, step = cx.zeros(4, "i4"), cx.zeros((), "i4", memory="pinned")
    result = cx.zeros(4, "i4", memory="pinned")
    with cx.Graph() as graph:
        module.get_global("step").copy_from(step)
        add(x)
        x.copy_to(result)
    for value in (1, 20, 300):
        step.copy_from(value)
        graph.launch()
    equal(np.asarray(result), [321] * 4)


def test_an_array_over_pinned_memory_is_a_host_value():
    host, x = np.asarray(cx.zeros(4, "i4", memory="pinned")), cx.zeros(4, "i4")
    host[:] = 5
    with cx.Graph() as graph:
        x.copy_from(host)
    host[:] = 6
    graph.launch()
    equal(x.to_numpy(), [5] * 4)


def test_an_overlapping_copy():
    x = cx.to_device(np.arange(6))
    with cx.Graph() as graph:
        x[1:].copy_from(x[:-1])
    graph.launch()
    graph.launch()
    equal(x.to_numpy(), [0, 0, 0, 1, 2, 3])


def test_replays_are_ordered_with_other_work(module, add):
    x, stream = cx.zeros(4, "i4"), cx.Stream()
    with cx.Graph() as graph:
        add(x)
    for value in (1, 20, 300):
        module.get_global("step").copy_from(value)
        graph.launch(stream)
        add(x)
    equal(x.to_numpy(), [642] * 4)


def test_a_graph_keeps_what_it_uses():
    module, out = cx.compile(SOURCE), cx.zeros(4, "i4")
    a, b = cx.to_device(np.full(4, 10, "i4")), cx.to_device(np.full(4, 200, "i4"))
    with cx.Graph() as graph:
        module.get_function("add_pair")((a, 3), block=4)
        module.get_global("source").copy_from(a)
        module.get_function("fetch")(out, block=4)
        out[:2].copy_from(b[:2])
    del module, a, b
    gc.collect()
    churn = [cx.zeros(4, "i4") for _ in range(8)]
    graph.launch()
    del graph
    equal(out.to_numpy(), [200, 200, 13, 13])
    assert not any(each.to_numpy().any() for each in churn)


@pytest.mark.parametrize("closed", ["buffer", "module"])
def test_closing_what_a_graph_uses_is_safe(module, add, closed):
    x, out = cx.to_device(np.full(4, 10, "i4")), cx.zeros(4, "i4")
    with cx.Graph() as graph:
        add(x)
        out.copy_from(x)
    {"buffer": x, "module": module}[closed].close()
    churn = [cx.zeros(4, "i4") for _ in range(8)]
    try:
        graph.launch()
    except ValueError as error:
        assert "closed" in str(error)
    else:
        equal(out.to_numpy(), [11] * 4)
    assert not any(each.to_numpy().any() for each in churn)


def test_a_dropped_graph_lets_go():
    gc.collect()
    device = cx.current_device()
    before, x = device.memory_in_use, cx.zeros(1024, "i4")
    with cx.Graph() as graph:
        x.fill(1)
    graph.launch()
    del x, graph
    cx.synchronize()
    assert device.memory_in_use == before


REFUSED = {
    "empty": lambda x, add, event: cx.empty(4, "i4"),
    "zeros": lambda x, add, event: cx.zeros(4, "i4", memory="pinned"),
    "to_device": lambda x, add, event: cx.to_device([1]),
    "copy": lambda x, add, event: x.copy(),
    "to_numpy": lambda x, add, event: x.to_numpy(),
    "copy_to": lambda x, add, event: x.copy_to(np.zeros(4, "i4")),
    "index": lambda x, add, event: x[0],
    "asarray": lambda x, add, event: np.asarray(x),
    "bytes": lambda x, add, event: bytes(x),
    "synchronize": lambda x, add, event: cx.synchronize(),
    "stream": lambda x, add, event: cx.current_stream().synchronize(),
    "event": lambda x, add, event: event.synchronize(),
    "timeit": lambda x, add, event: cx.timeit(lambda: None),
    "array": lambda x, add, event: add(np.zeros(4, "i4")),
    "nested": lambda x, add, event: cx.Graph().__enter__(),
}


@pytest.mark.parametrize("call", REFUSED)
def test_a_refused_call_does_not_spoil_the_capture(add, call):
    x, event = cx.zeros(4, "i4"), cx.Stream().record()
    with cx.Graph() as graph:
        add(x)
        with pytest.raises(ValueError, match="captur"):
            REFUSED[call](x, add, event)
        add(x)
    graph.launch()
    equal(x.to_numpy(), [2] * 4)


def test_an_exception_discards_the_graph(add):
    x = cx.zeros(4, "i4")
    with pytest.raises(KeyError), cx.Graph() as graph:
        add(x)
        raise KeyError
    with pytest.raises(ValueError):
        graph.launch()
    add(x)
    equal(x.to_numpy(), [1] * 4)


def test_launch_needs_a_finished_capture():
    graph = cx.Graph()
    with pytest.raises(ValueError):
        graph.launch()
    with graph, pytest.raises(ValueError):
        graph.launch()


def test_work_for_a_named_stream_never_runs_during_capture(add):
    x, stream = cx.zeros(4, "i4"), cx.Stream()
    with stream, cx.Graph() as graph:
        add(x)
        try:
            x[:1].fill(9, stream=stream)
            expected = [9, 1, 1, 1]
        except ValueError:
            expected = [1, 1, 1, 1]
    assert not x.to_numpy().any()
    graph.launch()
    equal(x.to_numpy(), expected)


def test_other_threads_are_not_captured(add):
    x, seen = cx.zeros(4, "i4"), []

    def work():
        y = cx.zeros(4, "i4")
        add(y)
        seen.append(y.to_numpy().tolist())
        cx.synchronize()
        seen.append("waited")

    with cx.Graph() as graph:
        add(x)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        add(x)
    graph.launch()
    assert seen == [[1] * 4, "waited"] and x[0] == 2


def test_garbage_collection_during_capture(add):
    x = cx.zeros(4, "i4")
    with cx.Graph() as old:
        add(x)
    garbage = [cx.zeros(9, "f4", memory=memory) for memory in ("device", "pinned", "managed")]
    garbage += [cx.compile(SOURCE), cx.Stream(), cx.Stream().record(), old, garbage]
    garbage.append(cx.Texture(np.zeros(4, "f4")))
    with cx.Graph() as graph:
        add(x)
        del garbage, old
        gc.collect()
        add(x)
    graph.launch()
    equal(x.to_numpy(), [2] * 4)
