"""Frames from a file through a kernel, with uploads, kernels and downloads overlapped.

The file is mapped and pinned, so the GPU reads it with no copy on the host. Each task has a stream
of its own: while one frame comes up, a second is worked on and a third goes down.
"""

import asyncio
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import cuda_ext as cx

SOURCE = """
__global__ void gradient(const unsigned char *frame, unsigned char *edges, int width, int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int here = frame[y * width + x];
    int right = frame[y * width + (x + 1) % width], below = frame[(y + 1) % height * width + x];
    edges[y * width + x] = max(abs(right - here), abs(below - here));
}
"""


class ProgressBar:
    def __init__(self, total: int) -> None:
        self.done, self.total = 0, total

    def advance(self) -> None:
        self.done += 1
        bar = "#" * (30 * self.done // self.total)
        end = "\n" if self.done == self.total else ""
        print(f"\r[{bar:30}] {self.done}/{self.total}", end=end, file=sys.stderr, flush=True)


async def process(gradient: cx.Kernel, frames: cx.Buffer, results: cx.Buffer, tasks: int) -> None:
    count, height, width = frames.shape
    progress = ProgressBar(count)

    async def work(waiting: Iterator[int]) -> None:
        with cx.Stream() as stream:
            frame, edges = (cx.empty((height, width), np.uint8) for _ in range(2))
            for index in waiting:
                frame.copy_from(frames[index])
                gradient(frame, edges, width, height, threads=(width, height))
                edges.copy_to(results[index])
                await stream
                progress.advance()

    waiting = iter(range(count))
    await asyncio.gather(*(work(waiting) for _ in range(tasks)))


def moving_rings(count: int, height: int, width: int) -> np.ndarray:
    y, x = np.ogrid[:height, :width]
    rings = (np.hypot(x - width / 2, y - height / 2) // (height / 9) % 5 * 60).astype(np.uint8)
    return np.stack([np.roll(rings, index * width // count, axis=1) for index in range(count)])


def main(path: Path) -> tuple[np.ndarray, np.ndarray]:
    shape = (120, 2160, 3840) if cx.driver() == "cuda" else (12, 90, 160)
    np.save(path, moving_rings(*shape))
    frames, results = np.load(path, mmap_mode="r"), np.empty(shape, np.uint8)
    gradient = cx.compile(SOURCE).kernels["gradient"]

    with cx.pin(frames) as pinned_frames, cx.pin(results) as pinned_results:
        for tasks in (1, 4):
            results[:] = 0
            start = time.perf_counter()
            asyncio.run(process(gradient, pinned_frames, pinned_results, tasks))
            print(f"{tasks} at a time: {len(frames) / (time.perf_counter() - start):.0f} frames/s")

    for frame, result in zip(frames[::11].astype(np.int16), results[::11], strict=True):
        steps = [abs(np.roll(frame, -1, axis) - frame) for axis in (0, 1)]
        np.testing.assert_array_equal(result, np.maximum(*steps))
    return frames, results


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "frames.npy"))
