"""--cuda-leaks: adds up how the bytes in live buffers change while a test's own code runs.

That is the test and its function-scoped fixtures. What sets up or tears down a class, a module, a
package or the session runs during some test too, but on nobody's account.
"""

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
        self.expects_garbage = False
        self.is_counting = False
        self.item: pytest.Item | None = None
        self.leaked = 0
        self.passed = True
        self.leaks: dict[str, int] = {}

    def set_counting(self, is_counting: bool) -> None:
        if is_counting == self.is_counting:
            return
        # A full collection is slow, and most tests leave nothing that it could free.
        before, count = self.last_count, device.bytes_in_use()
        if count and (count != before or self.expects_garbage):
            gc.collect()
        self.last_count, self.expects_garbage = device.bytes_in_use(), False
        if self.is_counting:
            self.leaked += self.last_count - before
        self.is_counting = is_counting

    def finish_test(self) -> None:
        if self.is_counting:
            getattr(self.item, "funcargs", {}).clear()  # pytest drops these only after the report
            self.set_counting(False)

    def leave_scope(self) -> None:
        self.finish_test()
        self.expects_garbage = True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        # pytest keeps the last failure's frames, whose release would hide a leak of this test.
        for name in ("last_exc", "last_value", "last_traceback", "last_type"):
            vars(sys).pop(name, None)
        self.expects_garbage |= not self.passed
        self.item, self.is_counting, self.leaked, self.passed = item, False, 0, True
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if request.node is self.item:
            self.set_counting(True)
            return (yield)
        was_counting = self.is_counting
        self.set_counting(False)
        try:
            return (yield)
        finally:
            self.expects_garbage = True  # of its value for the last parameter
            self.set_counting(was_counting)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        __tracebackhide__ = True
        self.set_counting(True)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        if self.passed and item.parent:
            # The latest finalizer of the narrowest scope runs before all of a wider teardown.
            item.parent.addfinalizer(self.leave_scope)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        # A test that did not pass has its variables alive in a traceback.
        self.passed &= report.passed
        self.is_counting &= self.passed
        if report.when == "teardown" and self.passed:
            self.finish_test()
            # On the report it reaches the main process from xdist's workers and from ours.
            report.cuda_leaked_bytes = self.leaked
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
