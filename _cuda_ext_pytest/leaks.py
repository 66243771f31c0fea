"""--cuda-leaks: compares the bytes in live buffers before a test's setup and after its teardown."""

from __future__ import annotations

import gc
import sys
from collections.abc import Generator
from typing import Any

import pytest

from _cuda_ext_pytest import device


class LeakCheck:
    def __init__(self) -> None:
        self.last_count = 0
        self.held_by_fixtures: dict[pytest.FixtureDef[Any], int] = {}  # those that outlive a test
        self.before = 0
        self.passed = True
        self.leaks: dict[str, int] = {}

    def unexplained_bytes(self) -> int:
        # A full collection is slow, and most tests leave nothing that it could free.
        if device.bytes_in_use() != self.last_count:
            gc.collect()
            self.last_count = device.bytes_in_use()
        return self.last_count - sum(self.held_by_fixtures.values())

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope == "function":
            return (yield)
        before = self.unexplained_bytes()
        try:
            return (yield)
        finally:
            self.held_by_fixtures[fixturedef] = self.unexplained_bytes() - before

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        self.held_by_fixtures.pop(fixturedef, None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, object, object]:
        # pytest keeps the last failure's frames, whose release would hide a leak of this test.
        for name in ("last_exc", "last_value", "last_traceback", "last_type"):
            vars(sys).pop(name, None)
        self.before, self.passed = self.unexplained_bytes(), True
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        # A test that did not pass has its variables alive in a traceback.
        self.passed &= report.passed
        if report.when == "teardown" and self.passed:
            getattr(item, "funcargs", {}).clear()  # pytest drops these only after the report
            # On the report it reaches the main process from xdist's workers and from ours.
            report.cuda_leaked_bytes = self.unexplained_bytes() - self.before
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (nbytes := getattr(report, "cuda_leaked_bytes", 0)) > 0:
            self.leaks[report.nodeid] = nbytes

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self.leaks:
            terminalreporter.write_line("cuda_ext: no test left a buffer behind")
            return
        terminalreporter.section("buffers left behind", yellow=True)
        for nodeid, nbytes in sorted(self.leaks.items(), key=lambda leak: -leak[1]):
            terminalreporter.write_line(f"{nodeid} leaked {nbytes} bytes")
