"""The process that runs the tests after a fault. isolation.py has the other end of the pipe."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TextIO

import pytest
from _pytest.terminal import TerminalReporter

from _cuda_ext_pytest.isolation import identify

# The first process chooses the tests, stops the run and writes its reports.
OVERRIDES: dict[str, object] = {
    "lf": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "cacheclear": False,
    "maxfail": 0,
    "xmlpath": None,
    "pastebin": None,
    "log_file_mode": "a",
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    "usepdb": False,
}


class Server:
    def __init__(self, connection: Connection, folder: Path, log: TextIO) -> None:
        self.connection, self.folder, self.log = connection, folder, log

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Any:
        self.config = config
        vars(config.option).update(OVERRIDES, basetemp=str(self.folder / "tmp"))
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """pytest's own output goes to the log, while the tests keep the terminal for -s."""
        if config.pluginmanager.unregister(name="terminalreporter"):
            config.pluginmanager.register(TerminalReporter(config, self.log), "terminalreporter")
        if pytest_cov := config.pluginmanager.get_plugin("_cov"):
            vars(pytest_cov.options).update(cov_report={}, cov_fail_under=None)

    def send(self, kind: str, content: object = None) -> None:
        with contextlib.suppress(OSError):  # the run was interrupted, as the next receive shows
            self.connection.send((kind, content))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.log.seek(0)  # starting worked, so only what follows can explain a death
        self.log.truncate()
        items = {identify(item): item for item in session.items}
        isolation: Any = self.config.pluginmanager.get_plugin("cuda_ext.isolation")
        while not isolation.retired:
            try:
                key, next_key = self.connection.recv()
            except (EOFError, OSError):
                break
            if key in items:
                self.run(items[key], items.get(next_key))
            else:
                self.send(
                    "failure",
                    "the process that --cuda-isolate started did not collect this test; "
                    "its ID must be the same in every run",
                )
            if isolation.retired:
                self.send("retired")
            self.send("done")
        return True

    def run(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        try:
            self.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        except pytest.exit.Exception as stop:
            self.send("exit", (stop.msg, stop.returncode))
            raise

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        data["user_properties"] = [(name, plain(value)) for name, value in report.user_properties]
        self.send("report", {name: plain(value) for name, value in data.items()})

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            kind = warning_message.category
            place = warning_message.filename, warning_message.lineno
            text = str(warning_message.message)
            self.send("warning", (text, f"{kind.__module__}:{kind.__name__}", *place))


def plain(value: object) -> object:
    """The value if it can be sent, else its text."""
    try:
        pickle.dumps(value)
    except Exception:
        return str(value)
    return value


def serve(connection: Connection, arguments: list[str], folder: str) -> None:
    os.set_inheritable(connection.fileno(), False)
    with connection, Path(folder, "log").open("w", encoding="utf-8", buffering=1) as log:
        sys.exit(pytest.main(arguments, plugins=[Server(connection, Path(folder), log)]))
