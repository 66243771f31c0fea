"""Writes pictures with Pillow."""

from __future__ import annotations

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray


def picture_writer(path: str) -> Callable[[NDArray[np.uint8]], None]:
    """Raises now, before any work, for want of Pillow, a format or a folder."""
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("a picture needs Pillow: run `pip install pillow`") from error
    if Image.registered_extensions().get(os.path.splitext(path)[1].lower()) not in Image.SAVE:
        raise ValueError(f"{path!r} does not end in a picture's suffix, such as .png")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise FileNotFoundError(f"there is no folder {folder!r} for the picture")
    return lambda pixels: Image.fromarray(pixels).save(path)
