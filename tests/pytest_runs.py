"""Runs pytest with the plugin on a small suite, in a process of its own."""

import os
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import cuda_ext as cx

PRELUDE = """
import ctypes, os, warnings, pytest
import cuda_ext as cx

CRASH = '''.version 7.0
.target sm_75
.address_size 64
.entry crash() { .reg .u64 a; mov.u64 a, 0; st.global.u64 [a], a; ret; }'''

def crash():
    cx.Module(CRASH).get_function("crash")(block=1)

def works():
    return cx.zeros(1, "i4")[0] == 0

def note(what):
    with open("notes", "a") as notes:
        print(what, os.getpid(), file=notes)
"""


OUTER = ("PYTEST_", "COV", "CUDA_EXT_CHECK")  # the settings of the run that we are in


class Run:
    def __init__(self, folder, tests, *options, conftest="", prelude=PRELUDE, env=None):
        (folder / "test_suite.py").write_text(prelude + textwrap.dedent(tests))
        (folder / "conftest.py").write_text(textwrap.dedent(conftest))
        variables = {key: value for key, value in os.environ.items() if not key.startswith(OUTER)}
        variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CUDA_EXT_DRIVER": cx.driver()}
        command = [sys.executable, "-m", "pytest", "-p", "_cuda_ext_pytest", "--junitxml=out.xml"]
        done = subprocess.run(
            [*command, f"--basetemp={folder / 'tmp'}", *options],
            cwd=folder,
            env=variables | (env or {}),
            capture_output=True,
            text=True,
            timeout=200,
            check=False,
        )
        self.folder, self.status, self.output = folder, done.returncode, done.stdout + done.stderr

    @property
    def outcomes(self):
        cases = ElementTree.parse(self.folder / "out.xml").iter("testcase")
        found = {}
        for case in cases:
            tags = [each.tag for each in case if each.tag != "properties"]
            found.setdefault(case.get("name").removeprefix("test_"), []).extend(tags)
        return {name: " ".join(tags) or "passed" for name, tags in found.items()}

    @property
    def notes(self):
        return [tuple(line.split()) for line in (self.folder / "notes").read_text().splitlines()]
