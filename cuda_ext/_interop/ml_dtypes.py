"""ml_dtypes, which gives NumPy bfloat16 and the 8-bit floats."""

from __future__ import annotations

import importlib

import numpy as np


def scalar_type(name: str) -> type[np.generic] | None:
    """None if there is no such type, or the library is not installed."""
    try:
        scalar = getattr(importlib.import_module("ml_dtypes"), name, None)
    except ImportError:
        return None
    return scalar if isinstance(scalar, type) and issubclass(scalar, np.generic) else None
