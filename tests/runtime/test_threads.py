"""Many threads at once, with no set-up. `make sanitize-threads` runs these under TSan."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal
from thread_helpers import race_with_close, together

import cuda_ext as cx

pytestmark = pytest.mark.usefixtures("frequent_switches")

SOURCE = r"""
__constant__ int steps[8];
__device__ int total;
__global__ void add(int *x, int who) { x[threadIdx.x] += steps[who]; atomicAdd(&total, 1); }
"""


@pytest.fixture
def module():
    return cx.compile(SOURCE)


@pytest.mark.parametrize("own_streams", [False, True])
def test_eight_threads_on_one_module(module, own_streams):
    def work(who):
        stream = cx.Stream() if own_streams else None
        x = cx.zeros(4, "i4", stream=stream)
        for step in range(100):
            module.get_global("steps")[who : who + 1].copy_from([step + who], stream=stream)
            module.get_function("add")(x, who, block=4, stream=stream)
            if step % 25 == 0:
                x = x.copy(stream=stream)
                assert x[0] == sum(range(who, who + step + 1))
        return x[3]

    assert together(work) == [4950 + 100 * who for who in range(8)]
    assert module.get_global("total").item() == 8 * 100 * 4


def test_threads_share_a_buffer_and_a_bound_launch(module):
    module.get_global("steps").fill(1)
    x, add = cx.zeros(4, "i4"), module.get_function("add")[1, 4]

    def work(who):
        seen = 0
        for _ in range(50):
            add(x, who)
            before, seen = seen, x[0]
            assert seen > before

    together(work)
    equal(x.to_numpy(), [400] * 4)


def test_host_arrays_as_arguments(module):
    module.get_global("steps").copy_from(range(8))

    def work(who):
        host = np.zeros(4, "i4")
        for _ in range(30):
            module.get_function("add")(host, who, block=4)
        return host[3]

    assert together(work) == [30 * who for who in range(8)]


def test_large_copies_do_not_mix():
    def work(who):
        host = np.arange(who, who + 1_500_000, dtype="i4")[:: -1 if who % 2 else 1]
        with cx.Stream():
            return all(np.array_equal(cx.to_device(host).to_numpy(), host) for _ in range(2))

    assert all(together(work, 4))


def test_each_thread_captures_its_own_graph(module):
    module.get_global("steps").copy_from(range(8))

    def work(who):
        x = cx.zeros(4, "i4")
        for _ in range(10):
            with cx.Graph() as graph:
                for _ in range(3):
                    module.get_function("add")(x, who, block=4)
            graph.launch()
        return x[0]

    assert together(work) == [30 * who for who in range(8)]


def test_objects_die_on_other_threads(module):
    device, made = cx.current_device(), []
    cx.synchronize()
    before = device.memory_in_use

    def work(who):
        for _ in range(50):
            stream = cx.Stream()
            x = cx.zeros(4, "i4", memory=("device", "pinned")[who % 2], stream=stream)
            module.get_function("add")(x, who, block=4, stream=stream)
            made.append((x, stream, stream.record()))
            made.pop(0)

    together(work)
    cx.synchronize()
    assert device.memory_in_use <= before and module.get_global("total").item() == 8 * 50 * 4


@pytest.mark.parametrize("memory", ["device", "pinned"])
@pytest.mark.parametrize("use", ["launch", "upload", "download", "copy", "fill"])
def test_close_races_a_use_of_the_buffer(module, use, memory):
    size, add = 1 << 19, module.get_function("add")
    host, other = np.full(size, 7, "i4"), cx.empty(size, "i4")
    for _ in range(3):
        x, later = cx.to_device(host, memory=memory), []
        uses = {
            "launch": lambda x=x: add(x, 0, block=4),
            "upload": lambda x=x: x.copy_from(host),
            "download": lambda x=x: np.array_equal(x.to_numpy(), host) or pytest.fail("torn read"),
            "copy": lambda x=x: (other.copy_from(x), other[0]),
            "fill": lambda x=x: (x.fill(7), x[0]),
        }
        race_with_close(
            x, uses[use], lambda later=later: later.append(cx.zeros(size, "i4", memory=memory))
        )
        assert not later[0].to_numpy().any()


@pytest.mark.parametrize("use", ["launch", "write", "read", "lookup"])
def test_close_races_a_use_of_the_module(use):
    for _ in range(3):
        module = cx.compile(SOURCE)
        add, steps = module.get_function("add"), module.get_global("steps")
        uses = {
            "launch": lambda add=add: add(np.zeros(4, "i4"), 0, block=4),
            "write": lambda steps=steps: steps.copy_from(range(8)),
            "read": steps.to_numpy,
            "lookup": lambda module=module: module.get_global("total").item(),
        }
        race_with_close(module, uses[use])
    cx.synchronize()
