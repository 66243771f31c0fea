"""Runs the Python blocks of each page, and each example, in an interpreter of its own.

A line `<!-- needs: gpu, torch -->` covers a page's blocks up to the next such line, and
`# needs: ...` a whole example. Each word is gpu, sm_90, cpu, nvcc, rustc, a module, or nothing.

A block marked `text title="Output"` is all that the Python block before it prints, with `...` for
what varies. Its long lines may be wrapped.
"""

import doctest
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
    r"|^(?P<indent> *)```(?P<kind>[^\n]*)\n(?P<code>.*?)^(?P=indent)```",
    re.MULTILINE | re.DOTALL,
)
OUTPUT, DIVIDER = 'text title="Output"', "\f"
PRINT_DIVIDER = f"print(end={DIVIDER!r})"
LEEWAY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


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
    """The blocks that can run here, each at its line in the page; the outputs that are shown for
    them; and what the other blocks lack. The fences of a block with an output print dividers."""
    lines, outputs, lacks, skipped = [""] * (text.count("\n") + 1), [], [], []
    for match in MARKER_OR_BLOCK.finditer(text):
        if match["needs"] is not None:
            lacks = lacking(match["needs"])
        elif match["kind"] == "python" and lacks:
            skipped += lacks
        elif match["kind"] == "python":
            opening, closing = (text.count("\n", 0, place) for place in match.span())
            code = match["code"].splitlines()
            lines[opening + 1 : closing] = [line.removeprefix(match["indent"]) for line in code]
        elif match["kind"] == OUTPUT and not lacks:
            lines[opening] = lines[closing] = PRINT_DIVIDER
            outputs.append(match["code"])
    return "\n".join(lines), outputs, sorted(set(skipped))


def test_markers_choose_the_blocks():
    script, outputs, skipped = script_of(
        f"```python\na\n```\n```{OUTPUT}\nA\n```\n"
        f"<!-- needs: no_such.module -->\n```python\nb\n```\n```{OUTPUT}\nB\n```\n"
        "<!-- needs: nothing -->\n```text\nc\n```\n- item\n  ```python\n  d\n  ```\n"
    )
    numbered = {number: line for number, line in enumerate(script.split("\n"), 1) if line}
    assert numbered == {1: PRINT_DIVIDER, 2: "a", 3: PRINT_DIVIDER, 20: "d"}
    assert (outputs, skipped) == (["A\n"], ["no_such.module"])


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")],
    ids=lambda page: page.name,
)
def test_page(page, python, tmp_path):
    script, outputs, skipped = script_of(page.read_text(encoding="utf-8"))
    (tmp_path / "kernels").symlink_to(ROOT / "kernels")  # as in a clone
    if script.strip():
        printed = python(script, prelude=False, check=True).stdout.split(DIVIDER)[1::2]
        for shown, real in zip(outputs, printed, strict=True):
            assert doctest.OutputChecker().check_output(shown, real, LEEWAY), real
    if skipped:
        pytest.skip(f"some blocks of {page.name} need {', '.join(skipped)}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", MARKER_OR_BLOCK.sub("", page.read_text(encoding="utf-8")))
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_gallery_has_every_example():
    gallery = (ROOT / "docs/gallery.md").read_text(encoding="utf-8")
    examples = [*EXAMPLES, *ROOT.glob("examples/*.ipynb")]
    assert [each.name for each in examples if f"(../examples/{each.name})" not in gallery] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [
        name for name in cx.__all__ if not re.search(rf"`(with )?(cx.)?{name}\b", reference)
    ] == []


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
