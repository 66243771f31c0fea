"""`cx.profile()`: memory traffic and divergence by source line."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from cuda_ext import _core
from cuda_ext._checks import tally, watching


class Profile:
    """The counts of a `profile()` block. Each total is the sum over `lines`."""

    def __init__(self) -> None:
        self._tally = tally.Tally()
        self._is_open = False

    def _files(self) -> list[tally.ProfiledFile]:
        if self._is_open:  # or an assertion inside the block would see zeros, and pass
            _core.synchronize()
            watching.hand_out_counts()
        return self._tally.files()

    @property
    def lines(self) -> list[tally.ProfiledLine]:
        """Each line that ran, by file and number, with `file`, `number`, `text` and the counts."""
        return [line for file in self._files() for line in file.lines]

    @property
    def requests(self) -> int:
        """Accesses to global memory, one for each instruction of a warp."""
        return tally.total(self.lines).requests

    @property
    def sectors(self) -> int:
        """The aligned 32-byte pieces of global memory that each request touched, summed."""
        return tally.total(self.lines).sectors

    @property
    def bank_conflicts(self) -> int:
        """Extra passes over shared memory, because lanes wanted different words of one bank."""
        return tally.total(self.lines).bank_conflicts

    @property
    def instructions(self) -> int:
        """PTX instructions, each counted once for a warp."""
        return tally.total(self.lines).instructions

    @property
    def active_lanes(self) -> int:
        """The lanes that ran each instruction, summed: at best 32 times `instructions`."""
        return tally.total(self.lines).active_lanes

    def __str__(self) -> str:
        from cuda_ext._checks import listing

        return listing.as_text(self._files())

    def __repr__(self) -> str:
        total = tally.total(self.lines)
        counts = (f"{name}={getattr(total, name)}" for name in tally.COUNTS)
        return f"<Profile {' '.join(counts)}>"

    def _repr_html_(self) -> str:
        from cuda_ext._checks import heat_map

        return heat_map.as_html(self._files())


@contextlib.contextmanager
def profiling() -> Iterator[Profile]:
    report = Profile()
    with watching.counting("profile()", report._tally.add):
        report._is_open = True
        try:
            yield report
        finally:
            report._is_open = False
