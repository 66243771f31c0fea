"""What cuda_ext costs a process, each measured in a new interpreter."""

from __future__ import annotations

import statistics
import subprocess
import sys

from benchmarks.contest import Contest

IMPORT = """
import time, numpy
start = time.perf_counter()
import cuda_ext
print(time.perf_counter() - start)
"""

# The growth of the resident set over copies of arrays that are already resident.
STAGING = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np, cuda_ext as cx

def resident():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmRSS"))

def round_trip(part):
    device[part].copy_from(host[part])
    host[part, -1] = 0
    device[part].copy_to(host[part])

host = np.full((8, int(sys.argv[1]) // 8), 7, "u1")
device = cx.zeros_like(host)
assert device[0, 0] == 0
before = resident()
round_trip(slice(None))
alone = resident() - before
with ThreadPoolExecutor(8) as pool:
    list(pool.map(round_trip, range(8)))
together = resident() - before
assert host.min() == host.max() == 7
time.sleep(0.05)
start = time.process_time()
time.sleep(0.25)
print(alone, together, (time.process_time() - start) / 0.25)
"""


def numbers_from(script: str, *arguments: object) -> list[float]:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return [float(word) for word in done.stdout.split()]


def footprint(contest: Contest) -> None:
    """Import time, staging memory, and the CPU time of idle threads."""
    imports = [numbers_from(IMPORT)[0] for _ in range(2 if contest.quick else 6)]
    alone, together, idle = numbers_from(STAGING, 1 << (25 if contest.quick else 30))
    values = {
        "import": statistics.median(imports[1:]),
        "staging": alone,
        "staging_threads": together,
        "idle": idle,
    }
    for key, value in values.items():
        contest.rows[key] = {"values": {"cuda_ext": value}, "nbytes": None}
