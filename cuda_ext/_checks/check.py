"""`cx.check()`."""

from __future__ import annotations

from contextlib import AbstractContextManager

from cuda_ext._checks import watching


def check() -> AbstractContextManager[None]:
    """`with check():` watches the work that is queued in the block, on the CPU device.

    A race, a read of memory that nothing wrote, or a missing wait between two streams raises
    `HazardError`, at the first wait after it. The block waits at its start and at its end.
    """
    return watching.watching(watching.HAZARDS, "check()")
