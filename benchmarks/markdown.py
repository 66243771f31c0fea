"""Tables, and the parts of the docs that scripts write."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines) if len(lines) > 2 else ""


def replace_part(page: Path, name: str, text: str) -> None:
    """Puts `text` between `<!-- name -->` and `<!-- end -->`."""
    pattern = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    original = page.read_text(encoding="utf-8")
    count = original.count(f"<!-- {name} -->")
    if count != 1:
        raise ValueError(f"{page} must mark the part {name!r} once, not {count} times")
    updated = re.sub(pattern, lambda _: f"{text}\n", original, count=1)
    page.write_text(updated, encoding="utf-8")
