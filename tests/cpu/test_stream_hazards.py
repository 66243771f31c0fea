"""Work on two streams that nothing orders."""

import numpy as np
import pytest

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

SOURCE = """__constant__ float gain;
__global__ void put(float *to, float value, int step) { to[threadIdx.x * step] = value; }
__global__ void get(const float *from, float *out) { out[threadIdx.x] = from[threadIdx.x]; }
__global__ void add(float *sum) { atomicAdd(sum, 1); }
__global__ void scale(float *out) { *out = gain; }
"""


@pytest.fixture(scope="module")
def module():
    return cx.compile(SOURCE)


@pytest.fixture
def work(module):
    """Things to do with one buffer, on the current stream."""
    kernels, x = module.kernels, cx.zeros(64, "f4")
    ones, outputs = cx.to_device(np.ones(64, "f4")), iter(cx.empty((8, 64), "f4"))
    return {
        "put": lambda: kernels["put"](x, 1, 1, block=64),
        "put other": lambda: kernels["put"](x, 2, 1, block=64),
        "put even": lambda: kernels["put"](x, 3, 2, block=32),
        "put odd": lambda: kernels["put"](x[1:], 4, 2, block=32),
        "get": lambda: kernels["get"](x, next(outputs), block=64),
        "add": lambda: kernels["add"](x, block=64),
        "fill": lambda: x.fill(1),
        "fill odd": lambda: x[1::2].fill(5),
        "upload": lambda: x[62:].copy_from(np.float32([8, 9])),
        "copy in": lambda: x.copy_from(ones),
        "copy out": lambda: next(outputs).copy_from(x),
    }


def verdict(*steps):
    """Runs each step on a stream of its own."""
    try:
        with cx.check():
            for step in steps:
                with cx.Stream():
                    step()
    except cx.HazardError as error:
        return error.kind
    return "clean"


@pytest.mark.parametrize(
    "first, second, expected",
    [
        ("put", "get", "stream"),
        ("put", "put other", "stream"),
        ("put", "add", "stream"),
        ("add", "get", "stream"),
        ("fill", "get", "stream"),
        ("fill", "put other", "stream"),
        ("fill odd", "put odd", "stream"),
        ("upload", "get", "stream"),
        ("copy in", "copy out", "stream"),
        ("put", "copy out", "stream"),
        ("get", "get", "clean"),
        ("get", "copy out", "clean"),
        ("add", "add", "clean"),
        ("put even", "put odd", "clean"),
        ("put even", "fill odd", "clean"),
        ("add", "upload", "clean"),
        ("put", "put", "clean"),
        ("put", "fill", "clean"),
        ("put", "copy in", "clean"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_pair(work, first, second, expected, order):
    assert verdict(*[work[first], work[second]][::order]) == expected


def through_a_third(first, second):
    third = cx.Stream()
    third.wait(first)
    second.wait(third.record())


@pytest.mark.parametrize(
    "order",
    [
        lambda first, second: second.wait(first),
        lambda first, second: second.wait(first.record()),
        lambda first, second: first.synchronize(),
        lambda first, second: first.record().synchronize(),
        lambda first, second: cx.synchronize(),
        through_a_third,
    ],
)
def test_each_way_to_wait_orders_the_work(work, order):
    first, second = cx.Stream(), cx.Stream()
    with cx.check():
        with first:
            work["put"]()
        order(first, second)
        with second:
            work["get"]()


def test_an_event_orders_only_what_came_before_it(work):
    first, second = cx.Stream(), cx.Stream()
    with pytest.raises(cx.HazardError), cx.check():
        with first:
            work["put"]()
            event = first.record()
            work["put other"]()
        second.wait(event)
        with second:
            work["get"]()


def test_the_default_stream_is_ordered_with_every_other(work):
    with cx.check():
        with cx.Stream():
            work["put"]()
        work["put other"]()
        with cx.Stream():
            work["get"]()


def test_freeing_and_allocating_in_between_hide_nothing(module, work):
    def busy():
        work["put"]()
        for _ in range(40):
            module.kernels["put"](cx.empty(1 << 20, "f4"), 1, 1, block=1)

    assert verdict(busy, work["get"]) == "stream"


def test_a_missing_wait_is_not_taken_for_an_uninitialized_read(module):
    x, y, kernels = cx.empty(4, "f4"), cx.empty(4, "f4"), module.kernels
    with pytest.raises(cx.HazardError) as caught, cx.check():
        kernels["put"](x[2:], 1, 1, block=2, stream=cx.Stream())
        kernels["get"](x[3:], y, block=1, stream=(consumer := cx.Stream()))
        consumer.synchronize()
    message = str(caught.value)
    assert (caught.value.kind, caught.value.lines) == (
        "stream",
        (("source.cu", 2), ("source.cu", 3)),
    )
    assert "from[0]" in message and "kernel put writes" in message and "kernel get reads" in message


@pytest.mark.parametrize("values, expected", [((1, 2), "stream"), ((3, 3), "clean")])
def test_one_constant_on_two_streams(module, values, expected):
    def step(value):
        module.symbols["gain"].copy_from(value)
        module.kernels["scale"](cx.empty(1, "f4"), block=1)

    assert verdict(lambda: step(values[0]), lambda: step(values[1])) == expected


def test_graphs_on_two_streams(work):
    graphs = []
    for name in ("put", "get"):
        with cx.Graph() as graph:
            work[name]()
        graphs.append(graph)
    assert verdict(*(graph.launch for graph in graphs)) == "stream"


def test_a_pipeline_over_slices_is_clean(module):
    host = np.arange(64 * 32, dtype="f4").reshape(64, 32)
    source, target = (cx.empty(host.shape, "f4") for _ in range(2))
    streams = [cx.Stream() for _ in range(3)]
    with cx.check():
        for row in range(64):
            with streams[row % 3]:
                source[row].copy_from(host[row])
                module.kernels["get"](source[row], target[row], block=32)
    np.testing.assert_array_equal(target.to_numpy(), host)
