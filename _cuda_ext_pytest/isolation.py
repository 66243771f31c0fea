"""--cuda-isolate: tests run in this process until a kernel crashes, and then in a successor.

A successor (see successor.py) collects the same suite, runs the tests that it is sent, and sends
back their reports. It leaves after a fault of its own, and this process starts the next one. Each
worker of pytest-xdist does this for itself.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import uuid
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from _cuda_ext_pytest import device

# The search path comes first, since this package may be on no other.
BOOTSTRAP = """
import sys
from multiprocessing.connection import Connection
connection = Connection(int(sys.argv[1]))
sys.path[:], sys.argv[:], arguments, folder = connection.recv()
from _cuda_ext_pytest.successor import serve
serve(connection, arguments, folder)
"""
SECONDS_TO_LEAVE = 60


def identify(item: pytest.Item) -> tuple[str, ...]:
    """Not by node ID, which pytest-xdist changes in its workers."""
    return (str(item.path), *item.listnames())


class SuccessorLost(Exception):
    pass


class Successor:
    def __init__(self, config: pytest.Config, environment: dict[str, str], folder: Path) -> None:
        self.log = folder / "log"
        self.connection, theirs = multiprocessing.Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", BOOTSTRAP, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                cwd=config.invocation_params.dir,
                env=environment,
            )
        self.send((sys.path, sys.argv, list(config.invocation_params.args), str(folder)))

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # its absence shows at the next receive
            self.connection.send(message)

    def receive(self) -> tuple[str, Any]:
        # A process that it forked could keep the pipe open after it has died.
        while self.process.poll() is None and not self.connection.poll(1):
            pass
        with contextlib.suppress(EOFError, OSError):
            if self.connection.poll():
                kind, content = self.connection.recv()
                return kind, content
        status = self.process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        log = self.log.read_text(errors="replace")[-4000:] if self.log.exists() else ""
        raise SuccessorLost(f"the process that --cuda-isolate started has ended: {cause}\n{log}")

    def run(self, item: pytest.Item, nextitem: pytest.Item | None) -> Iterator[tuple[str, Any]]:
        self.send((identify(item), nextitem and identify(nextitem)))
        while (message := self.receive())[0] != "done":
            yield message

    def close(self, seconds: float = SECONDS_TO_LEAVE) -> None:
        self.connection.close()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
        finally:
            self.process.kill()
            self.process.wait()


class Isolation:
    def __init__(self) -> None:
        self.environment = dict(os.environ)  # before any fixture has changed it
        self.faulted = False  # a kernel has crashed in this process
        self.retired = False  # and that test is over
        self.successor: Successor | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        self.faulted |= call.excinfo is not None and device.is_crash(call.excinfo.value)
        return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        try:
            result = yield
        except BaseException as error:
            self.faulted |= device.is_crash(error)
            raise
        finally:
            self.faulted |= device.is_crash(device.wait())  # on a GPU, also one that was caught
            if self.faulted:
                self.retire(item.session)
        return result

    def retire(self, session: pytest.Session) -> None:
        """Ends the fixtures of wider scope, so that their files and ports are free again."""
        self.retired = True
        try:
            session._setupstate.teardown_exact(None)
        except Exception as error:
            if not all(map(device.is_crash, getattr(error, "exceptions", [error]))):
                raise

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        if not self.retired:
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        try:
            self.delegate(item, nextitem)
        except (SuccessorLost, pytest.fail.Exception) as error:  # the latter from pytest-timeout
            self.dismiss(seconds=0)
            self.report_failure(item, str(error))
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def delegate(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        config = item.config
        if self.successor is None:
            environment = self.environment | self.for_coverage(config)
            self.successor = Successor(config, environment, self.new_folder(config))
        leaves = False
        for kind, content in self.successor.run(item, nextitem):
            if kind == "report":
                data = {**content, "nodeid": item.nodeid}
                report = config.hook.pytest_report_from_serializable(config=config, data=data)
                item.ihook.pytest_runtest_logreport(report=report)
            elif kind == "warning":
                self.report_warning(item, *content)
            elif kind == "failure":
                self.report_failure(item, content)
            elif kind == "exit":
                pytest.exit(*content)
            leaves |= kind == "retired"
        if leaves:
            self.dismiss()

    @staticmethod
    def for_coverage(config: pytest.Config) -> dict[str, str]:
        """A data file that this run will combine. With ours, the successor would erase others."""
        controller = getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)
        if controller is None:
            return {}
        ours = os.path.join(controller.topdir, controller.cov.config.data_file)
        return {"COVERAGE_FILE": f"{ours}.{uuid.uuid4().hex}"}

    @staticmethod
    def new_folder(config: pytest.Config) -> Path:
        """For the successor's log and tmp_path, among those of this run."""
        if factory := getattr(config, "_tmp_path_factory", None):
            return Path(factory.mktemp("cuda-isolate"))
        folder = tempfile.TemporaryDirectory(prefix="cuda-isolate")
        config.add_cleanup(folder.cleanup)
        return Path(folder.name)

    @staticmethod
    def report_warning(item: pytest.Item, text: str, category: str, file: str, line: int) -> None:
        module, _, name = category.partition(":")
        kind = getattr(sys.modules.get(module), name, UserWarning)
        message = warnings.WarningMessage(text, kind, file, line)
        item.ihook.pytest_warning_recorded.call_historic(
            kwargs={
                "warning_message": message,
                "when": "runtest",
                "nodeid": item.nodeid,
                "location": None,
            }
        )

    @staticmethod
    def report_failure(item: pytest.Item, text: str) -> None:
        keywords: Any = dict.fromkeys(item.keywords, 1)
        for report in (
            pytest.TestReport(item.nodeid, item.location, keywords, "failed", text, "call"),
            pytest.TestReport(item.nodeid, item.location, keywords, "passed", None, "teardown"),
        ):
            item.ihook.pytest_runtest_logreport(report=report)

    def dismiss(self, seconds: float = SECONDS_TO_LEAVE) -> None:
        successor, self.successor = self.successor, None
        if successor:
            successor.close(seconds)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self.dismiss()  # before pytest-cov looks for its data
