"""`cx.check()` and `cx.profile()`. What they need is imported on first use."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cuda_ext._checks.profile import Profile


def check() -> AbstractContextManager[None]:
    """`with check():` watches the work that is queued in the block, on the CPU device.

    A race, a read of memory that nothing wrote, or a missing wait between two streams raises
    `HazardError`, at the first wait after it. The block waits at its start and at its end.
    """
    from cuda_ext._checks import watching

    return watching.watching(watching.HAZARDS, "check()")


def profile() -> AbstractContextManager[Profile]:
    """`with profile() as report:` counts the memory traffic and divergence of kernels by line.

    It needs the CPU device. The block waits for all work at its start and at its end.
    """
    from cuda_ext._checks.profile import profiling

    return profiling()
