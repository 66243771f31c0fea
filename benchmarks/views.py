"""Copies and fills of strided device views, beside a contiguous copy of as many bytes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.contest import Contest, Trial, require_equal
from benchmarks.contestants import loop
from benchmarks.copies import large_size, noise

Cut = Callable[[Any], Any]


def reshaped(matrix: Any, *row: int) -> Any:
    """As many rows of that shape as the matrix has room for."""
    flat = matrix.reshape(-1)
    return flat[: len(flat) - len(flat) % math.prod(row)].reshape(-1, *row)


# Name, dtype, and the view of a matrix that is read, written and filled.
VIEWS: list[tuple[str, str, Cut]] = [
    ("float32, half of each row", "f4", lambda a: a[:, : a.shape[1] // 2]),
    ("float32, without its border", "f4", lambda a: a[1:-1, 1:-1]),
    ("float32, reversed", "f4", lambda a: a[::-1, ::-1]),
    ("float32, transposed", "f4", lambda a: a.T),
    ("float32, every second element", "f4", lambda a: a[:, ::2]),
    ("uint8, without its border", "u1", lambda a: a[1:-1, 1:-1]),
    ("uint8, transposed", "u1", lambda a: a.T),
    ("uint8, an RGBA image transposed", "u1", lambda a: a.reshape(len(a), -1, 4).T),
    ("uint8, transposed, odd extents", "u1", lambda a: reshaped(a, len(a) - 1).T),
    ("uint16, transposed", "u2", lambda a: a.T),
    ("uint8, an RGB image transposed", "u1", lambda a: reshaped(a, len(a), 3).T),
    ("uint8, an RGB image as three planes", "u1", lambda a: reshaped(a, 3).T),
    ("RGB pixels, transposed", "u1,u1,u1", lambda a: a.T),
]


def race_view(contest: Contest, name: str, data: np.ndarray, cut: Cut) -> None:
    cx = contest.contestants["cuda_ext"].cx
    values = cut(data)
    original, matrix = cx.to_device(data), cx.empty_like(data)
    packed, spare = cx.empty(values.shape, data.dtype), cx.empty(values.shape, data.dtype)
    source = cut(original).copy()
    samples = tuple(contest.random.integers(0, extent, 100_000) for extent in values.shape)
    blank, fill_value = np.array([0, 123]).astype(data.dtype)

    def trial(statement: str, target: Any, expected: Any, pick: Cut = lambda a: a) -> Trial:
        names = {"original": cut(original), "source": source, "value": fill_value}
        run = loop(statement, cx.synchronize, target=pick(target), **names)

        def check(_: int) -> None:
            wanted = np.broadcast_to(expected, values.shape)[samples]
            require_equal(pick(target.to_numpy())[samples].view("u1"), wanted.view("u1"))

        return Trial(run, lambda: target.fill(blank), check)

    trials = {
        "contiguous": trial("target.copy_from(source)", spare, values),
        "read": trial("target.copy_from(original)", packed, values),
        "write": trial("target.copy_from(source)", matrix, values, cut),
        "fill": trial("target.fill(value)", matrix, fill_value, cut),
    }
    count = 1 if contest.quick else 10
    contest.race(f"views/{name}", trials, rounds=3, count=count, nbytes=values.nbytes)


def views(contest: Contest) -> None:
    """Strided, transposed and filled views of 256 MiB on the device."""
    data = noise(contest, large_size(contest) // (16 if contest.quick else 1))
    rows = 256 if contest.quick else 8192
    for name, dtype, cut in VIEWS:
        elements = reshaped(data, rows * np.dtype(dtype).itemsize).view(dtype)
        race_view(contest, name, elements.reshape(rows, -1), cut)
