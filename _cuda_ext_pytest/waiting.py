"""Waits for the device as part of the test itself.

What a fixture's teardown raises would only be an error beside a test that passed.
"""

from __future__ import annotations

from collections.abc import Generator

import pytest

from _cuda_ext_pytest import device


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    __tracebackhide__ = True
    if not (device.is_requested(item) or item.config.option.cuda_isolate):
        return (yield)
    try:
        result = yield
    except (Exception, pytest.fail.Exception, pytest.skip.Exception):
        device.raise_new_fault()
        raise
    device.raise_new_fault()
    return result
