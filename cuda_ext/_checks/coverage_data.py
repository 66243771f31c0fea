"""Device lines in the data files of coverage.py.

A data file has room only for the lines that ran, and a report needs those that could. These ride
in the names of empty contexts, so that they go wherever data is appended, combined or copied.
"""

from __future__ import annotations

import collections
import contextlib
import importlib.util
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from coverage import Coverage, CoverageData

from cuda_ext._checks.ptx_lines import Lines

PLUGIN_MODULE = "cuda_ext.coverage"
_PLUGIN = f"{PLUGIN_MODULE}.DeviceCode"
_WITH_CODE = "cuda_ext:lines"


def _folders(package: str) -> Iterator[Path]:
    with contextlib.suppress(ImportError, ValueError):  # a source may be a folder
        spec = importlib.util.find_spec(package)
        folders = spec.submodule_search_locations if spec else None
        yield from (Path(each).resolve() for each in folders or ())


def _is_measured(cov: Coverage, path: str) -> bool:
    """By coverage.py's own rules, for which a file in a package's folder is of that package."""
    names = [*(cov.config.source or ()), *cov.config.source_pkgs]
    holders = (name for name in names if any(map(Path(path).is_relative_to, _folders(name))))
    frame: Any = types.SimpleNamespace(f_globals={"__name__": next(holders, "")})
    return cov._check_include_omit_etc(path, frame)


def save(
    cov: Coverage,
    data_file: str,
    with_code: Mapping[tuple[str, str], set[int]],
    executed: Mapping[str, Lines],
) -> None:
    """Writes a file of its own for `cov` to combine. `executed` is by dynamic context."""
    names = {path: cov._file_mapper(path) for path, _ in with_code if _is_measured(cov, path)}
    if not names:
        return
    cov._warn_no_data = False  # a folder of kernels may be all that is measured
    data = CoverageData(data_file, suffix=True)

    def add(context: str, lines: Lines) -> None:
        data.set_context(context)
        kept = {names[path]: numbers for path, numbers in lines.items() if path in names}
        if cov.config.branch:
            data.add_arcs({name: [(n, n) for n in numbers] for name, numbers in kept.items()})
        else:
            data.add_lines(kept)

    for (path, version), numbers in with_code.items():
        add(" ".join([_WITH_CODE, version, *map(str, sorted(numbers))]), {path: set()})
    for context, lines in executed.items():
        add("|".join(filter(None, [cov.config.context, context])), lines)
    data.touch_files(list(names.values()), _PLUGIN)
    data.write()


def lines_with_code(data_file: str) -> Lines:
    """By the version of a file."""
    data = CoverageData(data_file)
    data.read()
    found: Lines = collections.defaultdict(set)
    for context in data.measured_contexts() if data else ():
        if context.startswith(f"{_WITH_CODE} "):
            _, version, *numbers = context.split()
            found[version].update(map(int, numbers))
    return found
