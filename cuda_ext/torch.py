"""Kernels as PyTorch operators, which torch.compile and torch.export can trace."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from cuda_ext._core import Kernel
from cuda_ext._interop.torch.registry import define

__all__ = ["op"]


def op(name: str, kernel: Kernel, launch: Callable[..., Mapping[str, Any]]) -> Any:
    """Defines the operator `name`, as in "mine::scale", and returns `torch.ops.mine.scale.default`.

    It takes the kernel's arguments and returns nothing. Its schema comes from the C++ signature: a
    pointer that is not `const` is mutated. At each call `launch` gets the arguments by position,
    and returns the launch's keywords, as in `lambda x, y, n: {"threads": n}`.

    A second definition of a name replaces the first.
    """
    return define(name, kernel, launch)
