"""Pinned arrays beside C, dependent launches, and `await`. Fails if a target is missed."""

from __future__ import annotations

import asyncio
import contextlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import cuda_ext as cx
from benchmarks.contest import Contest, Trial, require_equal
from benchmarks.copies import Copies, large_size, noise, pinned_noise

LEAST_SHARE_OF_PINNED = 0.95
SOURCE = r"""
__device__ void spin(long long cycles) { for (auto start = clock64(); clock64() - start < cycles;) {} }
__global__ void hold(long long cycles) { spin(cycles); }
// Half of its time is a start that needs nothing of the kernel before it.
__global__ void step(int *count, long long cycles) {
    spin(cycles / 2);
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    spin(cycles / 2);
    ++*count;
}
"""  # noqa: E501


def pinned_copies(contest: Contest) -> bool:
    nbytes, ours, c = large_size(contest), *map(contest.contestants.get, ("cuda_ext", "C"))
    copies, allocated = Copies(contest, nbytes), pinned_noise(contest)
    array = noise(contest, nbytes + 3)[3:]
    device, address = copies.place(ours, nbytes)
    met = True
    with cx.pin(array) as pinned:
        by_buffer = {
            "upload": copies.trial(lambda _: device.copy_from(pinned), address, array),
            "download": copies.trial(
                lambda _: device.copy_to(pinned), address, copies.source, lambda: array
            ),
        }
        for way, trial in by_buffer.items():
            make = getattr(copies, way)
            trials = {"C": make(c, allocated), "C on the array": make(c, array)}
            trials |= {"the array": make(ours, array), "the buffer": trial}
            contest.race(way, trials, rounds=9)
            seconds = contest.rows[way]["values"]
            for name, each in seconds.items():
                share = seconds["C"] / each
                print(f"{way}, {name}: {nbytes / each / 1e9:.1f} GB/s, {share:.1%} of C's")
                met &= share >= LEAST_SHARE_OF_PINNED or name.startswith("C")
    return met


def dependent_launches(contest: Contest, step: cx.Kernel, cycles: int) -> None:
    count, steps = cx.zeros(1, "i4"), 64 if contest.quick else 1000

    def queue(pdl: bool) -> None:
        for _ in range(steps):
            step(count, cycles, block=1, pdl=pdl)

    def trial(work: Callable[[], object], block: Callable[[], Any]) -> Trial:
        def run(_: int) -> None:
            with block():
                work()
            cx.synchronize()

        return Trial(run, lambda: count.fill(0), lambda _: require_equal(count[0], steps))

    trials = {}
    for pdl in (False, True):
        with cx.Graph() as graph:
            queue(pdl)
        trials |= {
            f"plain calls, {pdl=}": trial(lambda pdl=pdl: queue(pdl), contextlib.nullcontext),
            f"a batch, {pdl=}": trial(lambda pdl=pdl: queue(pdl), cx.batch),
            f"a graph, {pdl=}": trial(graph.launch, contextlib.nullcontext),
        }
    contest.race("pdl", trials, rounds=7, count=steps)
    for name, seconds in sorted(contest.rows["pdl"]["values"].items()):
        print(f"{name}: {seconds * 1e6:.1f} us a step")


async def awaiting(hold: cx.Kernel, cycles_per_ms: int) -> None:
    stream = cx.Stream()

    async def lateness(awaits: bool) -> float:
        began, start = time.perf_counter(), stream.record()
        hold(cycles_per_ms, block=1, stream=stream)
        end = stream.record()
        await end if awaits else end.synchronize()
        return time.perf_counter() - began - start.elapsed_ms(end) / 1e3

    for name, awaits in (("synchronize()", False), ("await", True)):
        late = statistics.median([await lateness(awaits) for _ in range(200)])
        print(f"{name} adds {late * 1e6:.0f} us to a kernel of 1 ms")
    hold(2000 * cycles_per_ms, block=1, stream=stream)
    began, used = time.perf_counter(), time.process_time()
    await stream
    share = (time.process_time() - used) / (time.perf_counter() - began)
    print(f"a long await uses {share:.2%} of a core")


def main() -> int:
    on_gpu = cx.driver() == "cuda"
    contest, kernels = Contest(on_gpu, peers=(), quick=not on_gpu), cx.compile(SOURCE).kernels
    cycles_per_ms = cx.current_device().attributes["clock_rate"] if on_gpu else 1
    print(cx.current_device().name)
    met = pinned_copies(contest)
    dependent_launches(contest, kernels["step"], cycles_per_ms // 100)
    asyncio.run(awaiting(kernels["hold"], cycles_per_ms))
    return 1 if contest.failures or (on_gpu and not met) else 0


if __name__ == "__main__":
    sys.exit(main())
