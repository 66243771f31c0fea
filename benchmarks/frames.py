"""Frames that go up, through a kernel and down, on three streams at once."""

from __future__ import annotations

import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np

import cuda_ext as cx
from benchmarks.c_driver import call, output_of
from benchmarks.contest import Contest, Trial, require_equal
from benchmarks.contestants import THREADS, Loop, loop

STREAMS = 3


def on_threads(contest: Contest, source: np.ndarray, target: np.ndarray, stack: ExitStack) -> Loop:
    """cuda_ext on ordinary memory, with a thread for each stream."""
    count = source.shape[1]
    axpy = contest.contestants["cuda_ext"].module.get_function("axpy")[count // THREADS, THREADS]
    lanes = [(cx.Stream(), cx.empty(count, "f4")) for _ in range(STREAMS)]
    pool = stack.enter_context(ThreadPoolExecutor(STREAMS))

    def run(lane: int) -> None:
        stream, frame = lanes[lane]
        with stream:
            for index in range(lane, len(source), STREAMS):
                frame.copy_from(source[index])
                axpy(2.0, frame, frame, count)
                frame.copy_to(target[index])

    return loop("list(pool.map(run, range(lanes)))", pool=pool, run=run, lanes=STREAMS)


def queued(contest: Contest, source: np.ndarray, target: np.ndarray, stack: ExitStack) -> Loop:
    """The driver on pinned memory, where one thread queues everything at once."""
    driver, c = contest.driver, contest.contestants["C"]
    count, nbytes, axpy = source.shape[1], source[0].nbytes, c.kernel("axpy")
    streams = [output_of(driver.cuStreamCreateWithPriority, 1, 0) for _ in range(STREAMS)]
    lanes = [(stream, c.empty(count, "f4")) for stream in streams]
    for stream, frame in lanes:
        stack.callback(call, driver.cuStreamDestroy, stream)
        stack.callback(call, driver.cuMemFree, frame)
    sizes = (count // THREADS, 1, 1, THREADS, 1, 1, 0)

    def run() -> None:
        for index in range(len(source)):
            stream, frame = lanes[index % STREAMS]
            values = [ctypes.c_float(2), *map(ctypes.c_uint64, (frame, frame)), ctypes.c_int(count)]
            arguments = (ctypes.c_void_p * 4)(*map(ctypes.addressof, values))
            call(driver.cuMemcpyHtoDAsync, frame, source[index], nbytes, stream)
            call(driver.cuLaunchKernel, axpy, *sizes, stream, arguments, None)
            call(driver.cuMemcpyDtoHAsync, target[index], frame, nbytes, stream)
        driver.wait()

    return loop("run()", run=run)


def frames(contest: Contest) -> None:
    """32 frames of 32 MiB up, through a kernel and down, on three threads and streams."""
    shape = (4, 1 << 14) if contest.quick else (32, 8 << 20)
    values = np.resize(contest.random.integers(0, 1000, 1_000_003).astype("f4"), shape)
    stack = ExitStack()

    def trial(make: Any, source: np.ndarray, target: np.ndarray) -> Trial:
        source[:] = values
        sample = np.s_[:, :]  # the first run is checked in full

        def prepare() -> None:
            source[sample] += 1

        def check(_: int) -> None:
            nonlocal sample
            require_equal(target[sample], 3 * source[sample])
            sample = np.s_[:, ::1021]

        return Trial(make(contest, source, target, stack), prepare, check)

    with stack:
        pinned = contest.driver.pinned(2 * values.nbytes)
        stack.callback(call, contest.driver.cuMemFreeHost, pinned)
        trials = {
            "cuda_ext": trial(on_threads, np.empty_like(values), np.empty_like(values)),
            "C, pinned": trial(queued, *pinned.view("f4").reshape(2, *shape)),
        }
        contest.race("frames", trials, rounds=7, nbytes=values.nbytes)
