"""Copies between device views whose axes lie in different orders."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

import cuda_ext as cx

DTYPES = ["u1", "u1", "u1", "u2", "u2", "u4", "u8", "c16"]
EXTENTS = [2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 12, 16, 17, 32, 33, 64, 68, 100, 128, 129, 260, 1000, 4100]


class Memory:
    """The same random bytes on the host and on the device."""

    def __init__(self, rng, nbytes):
        self.host = np.frombuffer(rng.bytes(nbytes), "u1").copy()
        self.device = cx.to_device(self.host)

    def on_device(self, view):
        """Only another library's array can have its axes in any order."""
        address = self.device.ptr + view.ctypes.data - self.host.ctypes.data
        interface = view.__array_interface__ | {"data": (address, False)}
        return cx.asbuffer(SimpleNamespace(__cuda_array_interface__=interface, base=self.device))


def check_copy(target_memory, target, source_memory, source):
    target_memory.on_device(target).copy_from(source_memory.on_device(source))
    target[...] = source
    assert np.array_equal(target_memory.device.to_numpy(), target_memory.host)


def random_view(rng, shape, dtype, irregular):
    """Its axes lie in any order. `irregular` is the chance of each gap, reversal and offset."""
    order = rng.permutation(len(shape))
    steps = [int(rng.choice([-1, -1, 2])) if rng.random() < irregular else 1 for _ in shape]
    gaps = [int(rng.choice([1, 2, 4])) if rng.random() < irregular else 0 for _ in shape]
    offset = int(rng.choice([1, 2, 4])) if rng.random() < irregular else 0
    spans = [extent * abs(step) for extent, step in zip(shape, steps, strict=True)]
    stored = [spans[axis] + gaps[axis] for axis in order]
    memory = Memory(rng, offset + math.prod(stored) * dtype.itemsize)
    base = np.ndarray(stored, dtype, memory.host, offset).transpose(np.argsort(order))
    spanned = base[tuple(slice(span) for span in spans)]
    return memory, spanned[tuple(slice(None, None, step) for step in steps)]


def check_random_copy(rng, nbytes):
    dtype = np.dtype(rng.choice(DTYPES))
    shape, room = [], nbytes // dtype.itemsize
    choices = EXTENTS[: rng.choice([2, 10, len(EXTENTS), len(EXTENTS), len(EXTENTS)])]
    while room >= 2:
        shape.append(int(rng.choice([extent for extent in choices if extent <= room])))
        room //= shape[-1]
    irregular = rng.choice([0, 0.5]) / len(shape)
    target_memory, target = random_view(rng, shape, dtype, irregular)
    source_memory, source = random_view(rng, shape, dtype, irregular)
    if rng.random() < 0.1:
        source = np.broadcast_to(source[:1], shape)
    check_copy(target_memory, target, source_memory, source)


# Past 8 MiB the tiles are larger.
@pytest.mark.parametrize(
    "nbytes, cases",
    [
        (10_000, 150),
        (100_000, 300),
        (17 << 20, 5),
        pytest.param(18 << 20, 40, marks=pytest.mark.gpu),
    ],
)
def test_axes_in_any_order(nbytes, cases):
    for seed in range(cases):
        check_random_copy(np.random.default_rng([nbytes, seed]), nbytes)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("shape", [(68, 132, 3), (68, 132, 4), (67, 131, 3), (130, 66, 2)], ids=str)
def test_images_in_every_order(dtype, shape):
    rng, nbytes = np.random.default_rng(0), math.prod(shape) * np.dtype(dtype).itemsize
    for order in itertools.permutations(range(3)):
        memories = Memory(rng, nbytes), Memory(rng, nbytes)
        image = memories[0].host.view(dtype).reshape(shape).transpose(order)
        packed = memories[1].host.view(dtype).reshape(image.shape)
        check_copy(memories[1], packed, memories[0], image)
        fresh = Memory(rng, nbytes)
        check_copy(memories[0], image, fresh, fresh.host.view(dtype).reshape(image.shape))
