"""--cuda-cov: adds the lines of device code to what pytest-cov measures and reports."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator
from typing import Any

import pytest

from cuda_ext._checks import coverage_data
from cuda_ext._checks.line_coverage import LineCoverage
from cuda_ext._checks.ptx_lines import Lines


class DeviceCoverage:
    def __init__(self, config: pytest.Config) -> None:
        self.pytest_cov: Any = config.pluginmanager.get_plugin("_cov")
        self.lines = LineCoverage()
        self.executed: dict[str, Lines] = {}  # by context
        self.measuring = contextlib.ExitStack()
        self.measuring.enter_context(self.lines.measuring())
        config.add_cleanup(self.measuring.close)

    def note(self, context: str) -> None:
        for path, numbers in self.lines.take_executed().items():
            self.executed.setdefault(context, {}).setdefault(path, set()).update(numbers)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        self.lines.start_counting()
        self.note("")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """Each phase has waited for its work by now."""
        is_exempt = item.get_closest_marker("no_cover") or "no_cover" in getattr(
            item, "fixturenames", ()
        )
        if call.when == "call" and is_exempt:
            self.lines.take_executed()
        elif item.config.option.cov_context:
            self.note(f"{item.nodeid}|{'run' if call.when == 'call' else call.when}")
        else:
            self.note("")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """Inside pytest-cov's wrapper, which goes on to combine the data and to report."""
        result = yield
        self.note("")
        controller = self.pytest_cov.cov_controller
        data_file = os.path.join(controller.topdir, controller.cov.config.data_file)
        coverage_data.save(controller.cov, data_file, self.lines.with_code, self.executed)
        if reporter := controller.combining_cov:  # a worker of pytest-xdist has none
            plugins = [*reporter.get_option("run:plugins"), coverage_data.PLUGIN_MODULE]
            reporter.set_option("run:plugins", list(dict.fromkeys(plugins)))
        return result
