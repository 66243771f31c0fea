"""Runs the Python blocks of each page, and each example, in an interpreter of its own.

A line `<!-- needs: gpu, torch -->` covers a page's blocks up to the next such line, and
`# needs: ...` a whole example. Each word is gpu, sm_90, cpu, nvcc, rustc, a module, or nothing.
"""

import importlib.util
import re
import shutil
from pathlib import Path

import pytest

import cuda_ext as cx

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
MARKER_OR_BLOCK = re.compile(
    r"^<!-- needs:(?P<needs>[^\n]*?)-->"
    r"|^(?P<indent> *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^(?P=indent)```",
    re.MULTILINE | re.DOTALL,
)


def is_present(need):
    if need in ("gpu", "cpu"):
        return (cx.driver() == "cuda") == (need == "gpu")
    if need == "sm_90":
        return is_present("gpu") and cx.current_device().compute_capability >= (9, 0)
    if need in ("nvcc", "rustc"):
        return shutil.which(need) is not None
    try:
        return need == "nothing" or importlib.util.find_spec(need) is not None
    except ModuleNotFoundError:
        return False


def lacking(needs):
    return [need for need in needs.replace(",", " ").split() if not is_present(need)]


def script_of(text):
    """The blocks that can run here, each at its line in the page, and what the others lack."""
    lines, lacks, skipped = [""] * (text.count("\n") + 1), [], []
    for match in MARKER_OR_BLOCK.finditer(text):
        if match["needs"] is not None:
            lacks = lacking(match["needs"])
        elif match["language"] == "python" and lacks:
            skipped += lacks
        elif match["language"] == "python":
            start = text.count("\n", 0, match.start("code"))
            for offset, line in enumerate(match["code"].splitlines()):
                lines[start + offset] = line.removeprefix(match["indent"])
    return "\n".join(lines), sorted(set(skipped))


def test_markers_choose_the_blocks():
    script, skipped = script_of(
        "```python\na\n```\n<!-- needs: no_such.module -->\n```python\nb\n```\n"
        "<!-- needs: nothing -->\n```text\nc\n```\n- item\n  ```python\n  d\n  ```\n"
    )
    numbered = {number: line for number, line in enumerate(script.split("\n"), 1) if line}
    assert (numbered, skipped) == ({2: "a", 14: "d"}, ["no_such.module"])


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")],
    ids=lambda page: page.name,
)
def test_page(page, python):
    script, skipped = script_of(page.read_text(encoding="utf-8"))
    if script.strip():
        python(script, prelude=False, check=True)
    if skipped:
        pytest.skip(f"some blocks of {page.name} need {', '.join(skipped)}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", MARKER_OR_BLOCK.sub("", page.read_text(encoding="utf-8")))
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, python):
    markers = re.findall(r"^# needs:(.*)", example.read_text(encoding="utf-8"), re.MULTILINE)
    if lacks := lacking(" ".join(markers)):
        pytest.skip(f"{example.name} needs {', '.join(lacks)}")
    python(
        f"""
        import os, sys
        os.execv(sys.executable, [sys.executable, {str(example)!r}])
        """,
        prelude=False,
        check=True,
    )
