"""Blurs an image with taps in constant memory, and compares the result with NumPy's."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import cuda_ext as cx
from cuda_ext._interop import pillow

_SHAPES = {"cuda": (2160, 3840), "cpu": (360, 640)}
_TOLERANCE = 1e-5  # the two sides round differently


def _source() -> Path:
    package = Path(cx.__file__).parent
    installed = package / "kernels" / "blur.cu"
    return installed if installed.exists() else package.parent / "kernels" / "blur.cu"


def _test_card(height: int, width: int) -> NDArray[np.float32]:
    """Noisy rings that get finer towards the edges, where a blur shows most."""
    y, x = np.ogrid[-height // 2 : height // 2, -width // 2 : width // 2]
    rings = np.cos((x * x + y * y) * (1.2 / width)) > 0
    noise = np.random.default_rng(0).random((height, width), np.float32)
    return np.asarray(0.7 * rings + 0.3 * noise, np.float32)


def _side_by_side(before: NDArray[np.float32], after: NDArray[np.float32]) -> NDArray[np.uint8]:
    gap = np.ones((len(before), 8))
    return np.asarray(np.hstack([before, gap, after]).clip(0, 1) * 255 + 0.5, np.uint8)


def _gaussian(size: int) -> NDArray[np.float32]:
    bell = np.exp(-(np.linspace(-2, 2, size) ** 2) / 2)
    return np.asarray(np.outer(bell, bell) / bell.sum() ** 2, np.float32)


def _blur_with_numpy(image: NDArray[np.float32], taps: NDArray[np.float32]) -> NDArray[np.float32]:
    height, width = image.shape
    padded, blurred = np.pad(image, len(taps) // 2, mode="edge"), np.zeros_like(image)
    for (row, column), tap in np.ndenumerate(taps):
        blurred += tap * padded[row : row + height, column : column + width]
    return blurred


def _show(step: str, milliseconds: float, remark: str) -> None:
    print(f"  {step:9}{milliseconds:10.3f} ms   {remark}")


@contextlib.contextmanager
def _timed(step: str, remark: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    cx.synchronize()
    _show(step, (time.perf_counter() - start) * 1e3, remark)


def run(picture: str | None = None) -> bool:
    """Whether the device agrees with NumPy. It writes the image before and after to `picture`."""
    save = None if picture is None else pillow.picture_writer(picture)
    device = cx.current_device()
    height, width = _SHAPES[cx.driver()]
    print("Device: {}, compute capability {}.{}".format(device.name, *device.compute_capability))
    print(f"Blurring {width} x {height} pixels with taps in constant memory")
    image = _test_card(height, width)
    blurred = cx.empty(image.shape, image.dtype)

    with _timed("compile", "kernels/blur.cu, from the cache after the first run"):
        module = cx.Module.from_file(_source())
    symbol, blur = module.get_global("taps"), module.get_function("blur")
    taps = _gaussian(len(symbol))
    symbol.copy_from(taps)

    cx.to_device(image).to_numpy()  # the first large copy sets up the staging memory
    with _timed("upload", f"{image.nbytes / 1e6:.1f} MB"):
        on_device = cx.to_device(image)
    timing = cx.timeit(lambda: blur(on_device, blurred, width, height, threads=(width, height)))
    _show("kernel", timing.median_ms, "{} x {} taps, median of the runs".format(*taps.shape))
    with _timed("download", f"{image.nbytes / 1e6:.1f} MB"):
        result = blurred.to_numpy()
    with _timed("NumPy", "the same filter on one core"):
        expected = _blur_with_numpy(image, taps)

    if cx.driver() == "cpu":
        print("These are the times of the CPU device, which emulates a GPU. They are not a GPU's.")
    if save:
        save(_side_by_side(image, result))
        print(f"Wrote {picture}: the image before the blur and after it.")

    difference = float(np.abs(result - expected).max())
    agrees = difference <= _TOLERANCE
    verdict = "matches" if agrees else "DIFFERS from"
    print(f"The result {verdict} NumPy's: the largest difference is {difference:.1e}.")
    return agrees
