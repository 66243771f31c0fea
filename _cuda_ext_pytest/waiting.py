"""Waits for the device as part of the test itself, so that a fault or hazard fails that test.

What a fixture's teardown raises would only be an error beside a test that passed.
"""

from __future__ import annotations

from collections.abc import Generator

import pytest

from _cuda_ext_pytest import device, options


def then_wait(is_wanted: bool) -> Generator[None, object, object]:
    __tracebackhide__ = True
    if not is_wanted:
        return (yield)
    try:
        result = yield
    except (Exception, pytest.fail.Exception, pytest.skip.Exception):
        device.raise_new_fault()
        raise
    device.raise_new_fault()
    return result


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if options.waits_always(collector.config):
        call = pytest.CallInfo.from_call(device.raise_new_fault, "collect")
        if call.excinfo and not report.failed:
            text = f"in work that an import queued: {call.excinfo.exconly()}"
            return pytest.CollectReport(collector.nodeid, "failed", text, [])
    return report


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, object, object]:
    __tracebackhide__ = True
    return (yield from then_wait(options.waits_always(item.config)))


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    __tracebackhide__ = True
    return (yield from then_wait(device.is_requested(item) or options.waits_always(item.config)))


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, object, object]:
    __tracebackhide__ = True
    return (yield from then_wait(options.waits_always(item.config)))
