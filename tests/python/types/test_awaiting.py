"""`await` on events and streams."""

import asyncio
import gc
import threading
import time

import numpy as np
import pytest

import cuda_ext as cx

SOURCE = r"""
__global__ void hold(volatile int *open) { while (!*open) __nanosleep(1000000); }
__global__ void add(int *x) { ++*x; }
__global__ void talk() { printf("from the device\n"); }
__global__ void crash(int *x) { *x = 1; }
"""


@pytest.fixture(scope="module")
def kernels():
    return dict(cx.compile(SOURCE).kernels)


@pytest.fixture
def held(kernels):
    """Gives a stream that is busy until the function that comes with it is called."""
    gc.collect()  # freeing pinned memory or a module would wait for the kernel
    cx.synchronize()
    gates = [cx.zeros(1, "i4", memory="pinned") for _ in range(2)]
    views = [np.asarray(gate) for gate in gates]
    unused = list(zip(gates, views, strict=True))

    def hold(stream=None):
        (gate, view), stream = unused.pop(), stream or cx.Stream()
        kernels["hold"](gate, block=1, stream=stream)
        return stream, lambda: view.fill(1)

    yield hold
    for view in views:
        view.fill(1)
    cx.synchronize()


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


def sleepers():
    return sum(thread.name == "cuda_ext-await" for thread in threading.enumerate())


@pytest.mark.parametrize("awaited", [lambda stream: stream, cx.Stream.record])
def test_other_tasks_run_meanwhile(held, kernels, awaited):
    async def main():
        x = cx.zeros(1, "i4")
        stream, release = held()
        kernels["add"](x, block=1, stream=stream)
        asyncio.get_running_loop().call_later(0.05, release)
        assert not stream.done
        assert await awaited(stream) is None
        return stream.done, x[0]

    assert run(main()) == (True, 1)


def test_other_tasks_get_a_turn_even_if_the_work_is_done():
    async def main():
        turns = []
        asyncio.get_running_loop().call_soon(turns.append, 1)
        await cx.Stream()
        return turns.copy()

    assert run(main()) == [1]


def test_the_loop_sleeps(held):
    async def main():
        stream, release = held()
        asyncio.get_running_loop().call_later(0.5, release)
        await stream

    loop, turns = asyncio.new_event_loop(), []
    real = loop._run_once
    loop._run_once = lambda: turns.append(real())
    loop.run_until_complete(main())
    loop.close()
    assert len(turns) < 10


def test_many_waits_share_a_thread(held):
    async def main():
        stream, release = held()
        event = stream.record()
        waits = asyncio.gather(*map(asyncio.ensure_future, [event] * 100 + [stream] * 100))
        await asyncio.sleep(0.05)
        count = sleepers()
        release()
        return count == 1, len(await waits)

    assert run(main()) == (True, 200)


def test_an_event_does_not_wait_behind_a_later_one(held):
    async def main():
        stream, release_first = held()
        first = stream.record()
        _, release_second = held(stream)
        second = asyncio.ensure_future(stream.record())
        asyncio.get_running_loop().call_later(0.05, release_first)
        await asyncio.sleep(0.01)
        await first
        assert not second.done()
        release_second()
        await second

    run(main())


def test_unpinning_does_not_hold_up_the_loop(held):
    async def main():
        buffer, stream = cx.empty(4, "i4"), cx.Stream()
        other, release = held()
        assert not other.done
        buffer.copy_from(cx.pin(np.arange(4, dtype="i4")), stream=stream)
        await stream
        release()
        return buffer[3]

    assert run(main()) == 3


def test_a_wait_can_be_cancelled_and_outlive_its_loop(held):
    stream, release = held()
    for _ in range(3):
        with pytest.raises(asyncio.TimeoutError):
            asyncio.run(asyncio.wait_for(stream, 0.02))
    release()
    run(stream)
    for _ in range(1000):
        if not sleepers():
            break
        time.sleep(0.01)
    assert stream.done and not sleepers()


def test_a_batch_is_handed_over_and_output_is_shown(kernels, capsys):
    async def main():
        x = cx.zeros(1, "i4")
        with cx.Stream() as stream, cx.batch():
            for _ in range(21):
                kernels["add"](x, block=1)
            kernels["talk"](block=1)
            await stream
            assert capsys.readouterr().out == "from the device\n"
        return x[0]

    assert run(main()) == 21


def test_nothing_can_be_awaited_during_capture():
    async def main():
        stream = cx.Stream()
        for awaited in (stream, stream.record()):
            with pytest.raises(ValueError, match="capture"), cx.Graph():
                await awaited

    run(main())


FAULT = f"""
import asyncio, pytest
kernels = dict(cx.compile({SOURCE!r}).kernels)
gate, stream = cx.zeros(1, "i4", memory="pinned"), cx.Stream()
view = np.asarray(gate)
kernels["hold"](gate, block=1, stream=stream)
kernels["crash"](None, block=1, stream=stream)
"""


def test_a_fault_is_raised_at_the_await(python):
    script = """
async def main():
    asyncio.get_running_loop().call_later(0.05, view.fill, 1)
    with pytest.raises(cx.KernelFault, match="crash"):
        await stream
asyncio.run(main())
"""
    assert python(FAULT + script, check=True).stderr == ""


def test_a_cancelled_wait_leaves_the_fault_to_the_next(python):
    script = """
with pytest.raises(asyncio.TimeoutError):
    asyncio.run(asyncio.wait_for(stream, 0.02))
view.fill(1)
asyncio.run(asyncio.sleep(0.2))
with pytest.raises(cx.KernelFault, match="crash"):
    cx.synchronize()
"""
    assert python(FAULT + script, check=True).stderr == ""


def test_a_fault_is_raised_at_the_await_even_if_another_task_meets_it_first(python):
    script = """
import time
from cuda_ext._glue.awaiting import _watcher
async def main():
    waiting = asyncio.ensure_future(stream)
    await asyncio.sleep(0.01)
    view.fill(1)
    while _watcher._waits:  # the CPU device tells of a fault once, so the watcher must see it first
        time.sleep(0.01)
    with pytest.raises(cx.KernelFault, match="crash"):
        cx.synchronize()
    with pytest.raises(cx.KernelFault):
        await waiting
asyncio.run(main())
"""
    assert python(FAULT + script, check=True).stderr == ""


def test_the_process_ends_while_a_task_waits(python):
    script = """
import threading, time
threading.Thread(target=asyncio.run, args=[asyncio.wait_for(stream, None)], daemon=True).start()
time.sleep(0.05)
print("over")
"""
    done = python(FAULT + script, check=True)
    assert (done.stdout, done.stderr) == ("over\n", "")
