"""Writes pictures with Pillow."""

from __future__ import annotations

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray


def picture_writer(path: str) -> Callable[[NDArray[np.uint8]], None]:
    """Raises now, before any work, if the picture could not be written for want of a format."""
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("a picture needs Pillow: run `pip install pillow`") from error
    if Image.registered_extensions().get(os.path.splitext(path)[1].lower()) not in Image.SAVE:
        raise ValueError(f"{path!r} does not end in a picture's suffix, such as .png")
    return lambda pixels: Image.fromarray(pixels).save(path)
