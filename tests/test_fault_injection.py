"""Whatever fails under the extension, it raises, leaks nothing and works afterwards.

Each test drives the CPU device's controls in a process of its own.
"""

import json
import os
import re
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.cpu_device

TESTS = Path(__file__).parent
OUT_OF_MEMORY, UNKNOWN = 2, 999


@pytest.fixture
def run(python):
    env = {
        "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(TESTS)]),
        "CUDA_EXT_CPU_DEVICES": 2,
    }

    def run(code):
        prelude = "import cpu_driver, json, sys\nfrom whole_api import *\n"
        done = python(prelude + textwrap.dedent(code), env=env)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return run
