"""A profile as a table for notebooks.

The tints are translucent and the text inherits its colour, so it suits any theme. Every style is
inline, since an untrusted notebook loses its style sheets.
"""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from cuda_ext._checks import listing
from cuda_ext._checks.tally import ProfiledFile, ProfiledLine

_MAX_LINES = 100  # that ran; context comes on top
_MAX_CHARACTERS = 200
_WARP_SIZE = 32
_SECTORS_OF_PACKED_FLOATS = 4
_WORK, _WASTE = "66, 135, 245", "240, 90, 20"
_FULL_TINT = 0.5  # both black and white text keep their contrast on it
_CELL = "padding: 1px 8px; white-space: nowrap; text-align: "
_LEGEND = (
    "Blue is work. Orange is idle lanes, sectors beyond 4 a request, and bank conflicts. "
    "The busiest line sets the scale."
)


class _Scale:
    """Weighs each line against the busiest, so that waste in a rare line stays pale."""

    def __init__(self, lines: Sequence[ProfiledLine]) -> None:
        self._instructions = max(line.instructions for line in lines)
        self._requests = max(line.requests for line in lines) or 1
        self._sectors = max(line.sectors for line in lines) or 1
        self._conflicts = max(self._instructions, *(line.bank_conflicts for line in lines))

    def tints(self, line: ProfiledLine) -> list[tuple[str, float]]:
        """A colour and a strength up to 1 for each figure."""
        idle = line.instructions - line.active_lanes / _WARP_SIZE
        scattered = max(0, line.sectors - _SECTORS_OF_PACKED_FLOATS * line.requests)
        return [
            (_WORK, line.instructions / self._instructions),
            (_WASTE, idle / self._instructions),
            (_WORK, line.requests / self._requests),
            (_WORK, line.sectors / self._sectors),
            (_WASTE, scattered / self._sectors),
            (_WASTE, line.bank_conflicts / self._conflicts),
        ]

    def heat(self, line: ProfiledLine) -> float:
        return sum(strength for _, strength in self.tints(line))


def _tint(colour: str, strength: float) -> str:
    alpha = round(_FULL_TINT * strength, 2)
    return f"; background-color: rgba({colour}, {alpha})" if alpha else ""


def _code(text: str) -> str:
    if len(text) > _MAX_CHARACTERS:
        text = text[:_MAX_CHARACTERS] + "…"
    # Notebooks typeset what stands between dollars, except in code.
    style = "white-space: pre; background-color: transparent; color: inherit; padding: 0"
    return f'<code style="{style}">{escape(text)}</code>'


def _tr(cells: Sequence[str], style: str = "") -> str:
    return f'<tr style="background-color: transparent{style}">{"".join(cells)}</tr>'


def _heading(name: str) -> str:
    cells = [f'<th style="{_CELL}right">{title}</th>' for title in (*listing.TITLES, "")]
    cells.append(f'<th style="{_CELL}left">{_code(listing.printable(name))}</th>')
    return _tr(cells, "; border-bottom: 1px solid gray")


def _row(row: listing.Row, scale: _Scale | None, style: str = "") -> str:
    tints = scale.tints(row.line) if scale and row.line else [(_WASTE, 0.0)] * len(listing.TITLES)
    cells = [
        f'<td style="{_CELL}right{_tint(*tint)}">{figure}</td>'
        for figure, tint in zip(listing.figures(row.line), tints, strict=True)
    ]
    waste = max(strength for colour, strength in tints if colour == _WASTE)
    cells.append(f'<td style="{_CELL}right">{row.label}</td>')
    cells.append(f'<td style="{_CELL}left{_tint(_WASTE, waste / 2)}">{_code(row.text)}</td>')
    return _tr(cells, style if row.line else "; opacity: 0.65")


def as_html(files: Sequence[ProfiledFile]) -> str:
    lines = [line for file in files for line in file.lines]
    if not lines:
        return f"<div>{listing.NOTHING_RAN}</div>"
    scale, fits = _Scale(lines), len(lines) <= _MAX_LINES
    hottest = set(map(id, sorted(lines, key=scale.heat, reverse=True)[:_MAX_LINES]))
    table = []
    for file in files:
        if shown := [line for line in file.lines if id(line) in hottest]:
            table.append(_heading(file.name))
            table += [_row(row, scale) for row in listing.rows(file._replace(lines=shown), fits)]
    table.append(_row(listing.total_row(files), None, "; border-top: 1px solid gray"))
    cut = f" These are the hottest {_MAX_LINES} of {len(lines):,} lines; print the report for all."
    note = _LEGEND if fits else _LEGEND + cut
    return (
        '<div style="overflow-x: auto">'
        f'<table style="border-collapse: collapse; margin: 0">{"".join(table)}</table>'
        f'<div style="padding: 4px 8px; font-size: smaller">{note}</div></div>'
    )
