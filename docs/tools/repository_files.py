"""MkDocs hooks that bring in what lies outside docs/: the README, and the files that pages cite.

Links are written for the repository, where they work as they are, and adjusted here.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[2]
LINK_OUT_OF_DOCS = re.compile(r"\]\(\.\./([^)]+)\)")
LANGUAGES = {".cu": "cuda", ".py": "python", ".rs": "rust"}


def place_in_site(path: str) -> str:
    return f"{path}.md" if Path(path).suffix in LANGUAGES else path


def cited_file(config: MkDocsConfig, path: str) -> File:
    """A source becomes a page, since a browser would only offer to save it."""
    source = ROOT / path
    if source.suffix not in LANGUAGES:
        return File.generated(config, path, abs_src_path=str(source))
    code = source.read_text(encoding="utf-8")
    page = f"# `{path}`\n\n```{LANGUAGES[source.suffix]}\n{code}```\n"
    return File.generated(
        config, place_in_site(path), content=page, inclusion=InclusionLevel.NOT_IN_NAV
    )


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = [page.content_string for page in files.documentation_pages()]
    for path in sorted({path for page in pages for path in LINK_OUT_OF_DOCS.findall(page)}):
        files.append(cited_file(config, path))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))


def on_page_markdown(markdown: str, **_: object) -> str:
    # A marker for the tests or the benchmarks would become a row of the table above it.
    markdown = re.sub(r"(?m)^<!--.*-->$", "", markdown)
    return LINK_OUT_OF_DOCS.sub(lambda link: f"]({place_in_site(link[1])})", markdown)
