"""Upload frames, rewrite a constant filter for each, launch, download."""

from __future__ import annotations

import numpy as np

from benchmarks.contest import Contest, Trial, require_equal


def filtered_rows(frames: np.ndarray, filters: np.ndarray, row: int) -> np.ndarray:
    height, width = frames.shape[1:]
    band = frames[:, np.clip([row - 1, row, row + 1], 0, height - 1)]
    band = np.pad(band, ((0, 0), (0, 0), (1, 1)), "edge")
    return sum(filters[:, y, x, None] * band[:, y, x : x + width] for y, x in np.ndindex(3, 3))


def job(contest: Contest) -> None:
    """32 frames of 1920 by 1080 floats through a 3 by 3 filter, end to end."""
    shape = (2, 60, 100) if contest.quick else (32, 1080, 1920)
    frames = contest.random.integers(0, 256, shape, dtype="u1").astype("f4")
    filters, out = np.empty((len(frames), 3, 3), "f4"), np.zeros(shape, "f4")

    def prepare() -> None:
        filters[:] = contest.random.integers(-9, 10, filters.shape)

    def check(_: int) -> None:
        for row in (0, shape[1] - 1, *contest.random.integers(0, shape[1], 6)):
            require_equal(out[:, row], filtered_rows(frames, filters, row))

    trials = contest.enter(
        "filter_frames", lambda c: Trial(c.filter_frames(frames, filters, out), prepare, check)
    )
    contest.race("job", trials, rounds=7)
