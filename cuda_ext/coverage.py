"""The plug-in with which coverage.py reports what `pytest --cuda-cov` has measured.

pytest adds it by itself. For the `coverage` command, name it in `[run]`:

    plugins = cuda_ext.coverage
"""

from __future__ import annotations

import functools
import os
from typing import Any

from coverage import CoveragePlugin, FileReporter
from coverage.exceptions import NoSource

from cuda_ext._checks import coverage_data, line_coverage
from cuda_ext._checks.ptx_lines import Lines
from cuda_ext._checks.statements import Statements

__all__ = ["coverage_init"]


class _Reporter(FileReporter):
    def __init__(self, filename: str, with_code: Lines) -> None:
        super().__init__(os.path.abspath(filename))
        self._with_code = with_code

    @functools.cached_property
    def _source(self) -> str:
        try:
            return line_coverage.read_source(self.filename)
        except OSError as error:
            raise NoSource(f"No source for code: '{self.filename}': {error.strerror}") from None

    @functools.cached_property
    def _statements(self) -> Statements:
        return Statements(self._source)

    def source(self) -> str:
        # coverage.py would end a line at a form feed, and a compiler does not.
        return self._source.replace("\f", " ")

    def lines(self) -> set[int]:
        with_code = self._with_code.get(line_coverage.version_of(self.filename, self._source))
        if with_code is None:
            raise NoSource(f"'{self.filename}' has changed since pytest --cuda-cov measured it")
        return self._statements.executable(with_code) - self.excluded_lines()

    def excluded_lines(self) -> set[int]:
        return self._statements.excluded()


class DeviceCode(CoveragePlugin):
    """Data files hold this name."""

    def configure(self, config: Any) -> None:
        self._data_file = os.path.abspath(config.get_option("run:data_file"))

    @functools.cached_property
    def _with_code(self) -> Lines:
        return coverage_data.lines_with_code(self._data_file)

    def file_reporter(self, filename: str) -> FileReporter:
        return _Reporter(filename, self._with_code)


def coverage_init(registry: Any, options: object) -> None:
    # It traces no Python, and as a file tracer it would rule out coverage.py's fastest core.
    registry.add_configurer(DeviceCode())
