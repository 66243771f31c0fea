"""The pytest plugin of cuda_ext. PYTEST_DONT_REWRITE

pytest loads it in every suite of the environment, so it stands outside the cuda_ext package, and
imports that only when a test or an option asks for a device. For the same reason this file uses
nothing that an old pytest lacks.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from _cuda_ext_pytest import device, options

if TYPE_CHECKING:
    from cuda_ext import Device

GPU_MARKER = "gpu: needs a real GPU, and is skipped on cuda_ext's CPU device"


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_to(parser)


def start_coverage(config: pytest.Config, option: argparse.Namespace) -> None:
    plugins = config.pluginmanager
    if not hasattr(option, "cov_source"):
        raise pytest.UsageError("--cuda-cov needs pytest-cov: run `pip install pytest-cov`")
    if option.no_cov or plugins.has_plugin("cuda_ext.coverage"):
        return
    if not plugins.has_plugin("_cov"):
        raise pytest.UsageError("--cuda-cov adds to the report of --cov: give that too")
    from _cuda_ext_pytest.device_coverage import DeviceCoverage

    plugins.register(DeviceCoverage(config), "cuda_ext.coverage")


def prepare_device(config: pytest.Config, option: argparse.Namespace) -> None:
    options.set_environment(config, option)
    if option.cuda_cov:
        start_coverage(config, option)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py may use the device as it is imported.
    prepare_device(early_config, early_config.known_args_namespace)


def wait_after_tests(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin("cuda_ext.waiting"):
        from _cuda_ext_pytest import waiting

        config.pluginmanager.register(waiting, "cuda_ext.waiting")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", GPU_MARKER)
    prepare_device(config, config.option)
    if config.option.cuda_isolate:
        from _cuda_ext_pytest.isolation import Isolation

        config.pluginmanager.register(Isolation(), "cuda_ext.isolation")
    if options.waits_always(config):
        wait_after_tests(config)
    if config.option.cuda_leaks:
        from _cuda_ext_pytest.leaks import LeakCheck

        config.pluginmanager.register(LeakCheck(), "cuda_ext.leaks")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    options.start_chosen_driver(session.config.option)


def has_our_marker(item: pytest.Item) -> bool:
    """A suite that declares a gpu marker of its own, and has no use for cuda_ext, keeps it."""
    if item.get_closest_marker("gpu") is None:
        return False
    if "cuda_ext" in sys.modules or options.any_given(item.config) or device.is_requested(item):
        return True
    declared = (line for line in item.config.getini("markers") if line != GPU_MARKER)
    return all(line.split(":")[0].split("(")[0].strip() != "gpu" for line in declared)


def pytest_report_header(config: pytest.Config) -> str | None:
    return device.describe() if options.any_given(config) else None


def pytest_report_collectionfinish(config: pytest.Config, items: list[pytest.Item]) -> str | None:
    """Without an option, only the collected tests show that the suite wants a device."""
    option = config.option
    if options.any_given(config) or option.verbose < 0 or option.no_header or option.collectonly:
        return None
    if not any(device.is_requested(item) or has_our_marker(item) for item in items):
        return None
    header = device.describe()
    if hasattr(config, "workeroutput"):  # under pytest-xdist, whose workers do the collecting
        config.workeroutput["cuda_ext"] = header
    return header


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if header := getattr(node, "workeroutput", {}).get("cuda_ext"):
        node.config._cuda_ext_header = header


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if header := getattr(config, "_cuda_ext_header", None):
        terminalreporter.write_line(header)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if has_our_marker(item) and device.driver() != "cuda":
        # Through a marker, the skip is reported at the test's line.
        item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture
def cuda_device(pytestconfig: pytest.Config) -> Iterator[Device]:
    """The current cuda_ext.Device. The test fails if a kernel that it launched has crashed."""
    __tracebackhide__ = True
    wait_after_tests(pytestconfig)
    device.driver()
    if options.waits_always(pytestconfig):
        device.raise_new_fault()  # of this test's earlier fixtures
    if fault := device.wait():
        pytest.fail(
            f"before this test began, {str(fault).removeprefix('earlier, ')}\n"
            "With --cuda-isolate, the test that caused it fails and the others go on.",
            pytrace=False,
        )
    import cuda_ext

    yield cuda_ext.current_device()
    device.raise_new_fault()  # of the fixtures that were torn down first
