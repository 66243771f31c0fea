"""Streams, events and timing."""

import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

# The CPU device runs nothing until something waits; on a GPU the spin makes a kernel late.
SOURCE = r"""
__constant__ int step;
__device__ int total;
__device__ void spin() {
    for (long long start = clock64(); clock64() - start < SPIN;) {}
}
__global__ void late_add(int *x, int amount) { spin(); x[threadIdx.x] += amount; }
__global__ void late_copy(const volatile int *x, int *y) {
    spin(); y[threadIdx.x] = x[threadIdx.x];
}
__global__ void late_step() { spin(); total = total * 10 + *(volatile int *)&step; }
"""


class ForeignStream:
    def __init__(self, stream):
        self.stream = stream

    def __cuda_stream__(self):
        return 0, self.stream.handle


@pytest.fixture
def module():
    return cx.compile(SOURCE, defines={"SPIN": 2_000_000 if cx.driver() == "cuda" else 0})


@pytest.fixture
def add(module):
    return module.get_function("late_add")


@pytest.fixture(params=["own", "protocol", "handle"])
def stream(request):
    """An explicit stream, in each of the forms that `stream=` takes."""
    own = cx.Stream()
    yield {"own": own, "protocol": ForeignStream(own), "handle": own.handle}[request.param]
    own.synchronize()


def pinned(value=0):
    """A buffer, and an array over it that shows its state with no wait."""
    buffer = cx.to_device(np.full(4, value, "i4"), memory="pinned")
    return buffer, np.asarray(buffer)


class TestStream:
    def test_handles(self):
        first, second = cx.Stream(), cx.Stream(priority=-1)
        assert type(first.handle) is int and first.handle != second.handle
        assert first.__cuda_stream__() == (0, first.handle)
        assert first.done and isinstance(repr(first), str)

    def test_with_nests_and_unwinds(self):
        default, outer, inner = cx.current_stream().handle, cx.Stream(), cx.Stream()
        assert default in (0, 1)
        with outer as entered:
            assert entered is outer and cx.current_stream() is outer
            with pytest.raises(KeyError), inner, outer, inner:
                assert cx.current_stream() is inner
                raise KeyError
            assert cx.current_stream() is outer
        assert cx.current_stream().handle == default

    def test_with_is_for_this_thread(self):
        seen, default = [], cx.current_stream().handle
        with cx.Stream():
            thread = threading.Thread(target=lambda: seen.append(cx.current_stream().handle))
            thread.start()
            thread.join()
        assert seen == [default]

    def test_the_keyword_beats_with(self, add):
        (buffer, seen), chosen = pinned(), cx.Stream()
        with cx.Stream():
            add(buffer, 1, block=4, stream=chosen)
        chosen.synchronize()
        assert chosen.done and (seen == 1).all()

    def test_with_chooses_the_stream(self, add):
        buffer, seen = pinned()
        with cx.Stream() as stream:
            add(buffer, 1, block=4, stream=None)
        stream.synchronize()
        assert (seen == 1).all()

    def test_synchronize_waits_for_every_stream(self, add):
        pairs = [pinned() for _ in range(3)]
        for (buffer, _), stream in zip(pairs, [None, cx.Stream(), cx.Stream()], strict=True):
            add(buffer, 1, block=4, stream=stream)
        cx.synchronize()
        assert all((seen == 1).all() for _, seen in pairs)

    def test_polling_done_is_enough(self, add):
        (buffer, seen), stream = pinned(), cx.Stream()
        add(buffer, 1, block=4, stream=stream)
        assert any(stream.done for _ in range(10_000_000))
        assert (seen == 1).all()

    def test_every_call_takes_a_stream(self, stream):
        host, back = np.arange(4, dtype="i4"), np.zeros(4, "i4")
        a = cx.to_device(host, stream=stream)
        b, c = cx.zeros(4, "i4", stream=stream), cx.zeros_like(a, stream=stream)
        b.copy_from(a, stream=stream)
        b[:1].fill(9, stream=stream)
        b[3:].copy_from([7], stream=stream)
        b.copy_to(c, stream=stream)
        c.copy(stream=stream).copy_to(back, stream=stream)
        equal(back, [9, 1, 2, 7])
        equal(c.to_numpy(stream=stream), back)
        assert cx.empty(1, "i4", stream=stream).size == cx.empty_like(a[:1], stream=stream).size

    @pytest.mark.parametrize("value", [1.5, "default", object(), -1, 2**64, True])
    def test_things_that_are_not_streams(self, value):
        with pytest.raises((TypeError, ValueError, OverflowError), match="stream"):
            cx.zeros(1, "i4").fill(1, stream=value)

    def test_a_dropped_stream_finishes_its_work(self, add):
        x = cx.zeros(4, "i4")
        add(x, 1, block=4, stream=cx.Stream())
        gc.collect(0)
        add(x, 2, block=4)
        equal(x.to_numpy(), [3] * 4)


class TestOrder:
    def test_a_stream_follows_the_default(self, module, add, stream):
        x, y = cx.zeros(4, "i4"), cx.zeros(4, "i4")
        add(x, 5, block=4)
        y.copy_from(x, stream=stream)
        equal(y.to_numpy(), [5] * 4)

    def test_the_default_follows_a_stream(self, add, stream):
        x = cx.zeros(4, "i4")
        add(x, 5, block=4, stream=stream)
        equal(x.copy().to_numpy(), [5] * 4)

    def test_a_write_follows_a_read(self, module, stream):
        for reader, writer in [(stream, None), (None, stream)]:
            x, y = cx.to_device(np.full(4, 7, "i4")), cx.zeros(4, "i4")
            module.get_function("late_copy")(x, y, block=4, stream=reader)
            x[1:].fill(0, stream=writer)
            equal(y.to_numpy(), [7] * 4)

    def test_a_module_orders_its_users(self, module, stream):
        step, kernel = module.get_global("step"), module.get_function("late_step")
        for digit, (writer, runner) in enumerate([(None, stream), (stream, None)] * 2, 1):
            step.copy_from(digit, stream=writer)
            kernel(block=1, stream=runner)
        assert module.get_global("total").item() == 1234

    def test_the_default_follows_many_streams(self, add):
        x, streams = cx.zeros((12, 4), "i4"), [cx.Stream() for _ in range(12)]
        for row, stream in enumerate(streams):
            add(x[row], row, block=4, stream=stream)
        equal(x.copy().to_numpy()[:, 0], np.arange(12))

    @pytest.mark.parametrize("memory", ["device", "pinned", "managed"])
    @pytest.mark.parametrize(
        "read", [cx.Buffer.to_numpy, np.asarray, lambda x: x[0], lambda x: x[:1].item()]
    )
    def test_host_reads_wait_for_the_whole_allocation(self, add, read, memory):
        x = cx.zeros(4, "i4", memory=memory)
        add(x, 5, block=4, stream=cx.Stream())
        with cx.Stream():
            assert np.all(read(x) == 5)

    @pytest.mark.parametrize("through", ["event", "stream"])
    def test_wait_orders_two_streams(self, add, through):
        x, y, first, second = cx.zeros(4, "i4"), cx.zeros(4, "i4"), cx.Stream(), cx.Stream()
        add(x, 5, block=4, stream=first)
        second.wait(first.record() if through == "event" else first)
        y.copy_from(x, stream=second)
        equal(y.to_numpy(), [5] * 4)

    def test_wait_takes_foreign_streams_and_nothing_else(self, add, stream):
        x, y, second = cx.zeros(4, "i4"), cx.zeros(4, "i4"), cx.Stream()
        add(x, 5, block=4, stream=stream)
        second.wait(stream)
        y.copy_from(x, stream=second)
        equal(y.to_numpy(), [5] * 4)
        with pytest.raises(TypeError):
            second.wait("done")

    @pytest.mark.parametrize("size", [4, 1 << 21])
    def test_a_host_copy_is_done_with_a_pinned_array(self, add, size):
        host = np.asarray(cx.to_device(np.full(size, 3, "i4"), memory="pinned"))
        x, stream = cx.zeros(size, "i4"), cx.Stream()
        add(x, 1, block=4, stream=stream)
        x.copy_from(host, stream=stream)
        host[:] = 0
        add(x, 1, block=4, stream=stream)
        x.copy_to(host, stream=stream)
        assert host[0] == 4 and host.sum() == 3 * size + 4

    def test_a_host_write_to_pinned_memory_follows_its_readers(self, module):
        (x, _), y = pinned(7), cx.zeros(4, "i4")
        module.get_function("late_copy")(x, y, block=4)
        x.copy_from([0, 0, 0, 0])
        equal(y.to_numpy(), [7] * 4)

    @pytest.mark.cpu_device
    def test_what_does_not_wait(self, add):
        (buffer, seen), x, stream = pinned(), cx.zeros(4, "i4"), cx.Stream()
        add(x, 5, block=4, stream=stream)
        buffer.copy_from(x, stream=stream)
        repr(buffer), repr(x), buffer[1:].shape, buffer.ptr
        assert not seen.any()
        stream.synchronize()
        assert (seen == 5).all()


class TestEvent:
    def test_an_event_marks_the_work_before_it(self, add):
        (buffer, seen), stream = pinned(), cx.Stream()
        start = stream.record()
        add(buffer, 1, block=4, stream=stream)
        end = stream.record()
        del stream
        end.synchronize()
        assert isinstance(end, cx.Event) and start.done and end.done and (seen == 1).all()
        assert start.elapsed_ms(end) > 0 and end.elapsed_ms(end) == 0

    def test_elapsed_ms_waits(self, add):
        stream = cx.current_stream()
        start = stream.record()
        add(cx.zeros(4, "i4"), 1, block=4)
        assert start.elapsed_ms(stream.record()) > 0
        with pytest.raises(TypeError):
            start.elapsed_ms(stream)


class TestTimeit:
    def test_it_warms_up_and_counts(self, add):
        x = cx.zeros(4, "i4")
        timing = cx.timeit(lambda: add(x, 1, block=4))
        assert 0 < timing.min_ms <= timing.median_ms and 1 < timing.runs < x[0]

    def test_an_error_passes_through(self):
        with pytest.raises(ZeroDivisionError):
            cx.timeit(lambda: 1 / 0)
        with pytest.raises(TypeError):
            cx.timeit(None)
