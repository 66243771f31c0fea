"""Measures cuda_ext beside a C loop and whichever of its peers are installed."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import cuda_ext as cx
from benchmarks import (
    batches,
    copies,
    footprint,
    frames,
    launches,
    report,
    simulation,
    views,
    whole_job,
)
from benchmarks.c_driver import output_of
from benchmarks.contest import Contest
from benchmarks.contestants import PEERS

SECTIONS = {
    "launch": launches.launch,
    "values": launches.values,
    "tensors": launches.tensors,
    "batch": batches.batch,
    "simulation": simulation.simulation,
    "copy": copies.copy,
    "series": copies.series,
    "rearranged": copies.rearranged,
    "frames": frames.frames,
    "sweep": copies.sweep,
    "busy": copies.busy,
    "two-cores": copies.two_cores,
    "views": views.views,
    "job": whole_job.job,
    "footprint": footprint.footprint,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {k:11}{v.__doc__}" for k, v in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="what to measure; by default everything")
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS), help="by default all")
    add("--quick", action="store_true", help="small sizes and few rounds, as on the CPU device")
    add("--save", type=Path, metavar="JSON", help="write the results here")
    add("--load", type=Path, nargs="+", metavar="JSON", help="report these; later rows win")
    add("--plot", type=Path, metavar="PNG", help="draw the sweep, with matplotlib")
    add("--docs", action="store_true", help="rewrite the measured parts of docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}: choose from {', '.join(SECTIONS)}")
    return arguments


def describe_machine(contest: Contest) -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cuda = output_of(contest.driver.cuDriverGetVersion)
    versions = {
        "driver for CUDA": f"{cuda // 1000}.{cuda % 1000 // 10}",
        "Python": platform.python_version(),
        "NumPy": np.__version__,
    }
    versions.update({name: c.version for name, c in contest.contestants.items() if c.version})
    return {
        "device": cx.current_device().name,
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "versions": versions,
    }


def run_on_two_cores(contest: Contest) -> None:
    """In a new process, since threads that exist keep their cores."""
    cores = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "results.json")
        command = [sys.executable, "-m", "benchmarks", "two-cores", "--save", saved, "--peers"]
        os.sched_setaffinity(0, sorted(cores)[:: len(cores) // 2][:2])
        try:
            subprocess.run(
                command + ["--quick"] * contest.quick, stdout=subprocess.PIPE, check=False
            )
        finally:
            os.sched_setaffinity(0, cores)
        results = load([saved])
    contest.rows.update(results["rows"])
    contest.failures += results["failures"]


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    on_gpu = cx.driver() == "cuda"
    contest = Contest(on_gpu, arguments.peers, quick=arguments.quick or not on_gpu)
    results = {
        "version": 1,
        "machine": describe_machine(contest),
        "quick": contest.quick,
        "rows": contest.rows,
        "failures": contest.failures,
    }
    for name in arguments.sections or SECTIONS:
        start = time.perf_counter()
        in_child = name == "two-cores" and results["machine"]["cores"] > 2
        try:
            (run_on_two_cores if in_child else SECTIONS[name])(contest)
        except Exception:
            contest.note_failure(name, "the section")
        print(f"{name}: {time.perf_counter() - start:.1f} s", file=sys.stderr)
        if arguments.save:
            arguments.save.write_text(json.dumps(results, indent=1))
    return results


def load(paths: list[Path]) -> dict[str, Any]:
    first, *rest = (json.loads(path.read_text()) for path in paths)
    for results in rest:
        first["rows"].update(results["rows"])
        first["failures"] += results["failures"]
        first["quick"] |= results["quick"]
    return first


def main() -> int:
    arguments = parse_arguments()
    results = load(arguments.load) if arguments.load else measure(arguments)
    print(report.as_text(results))
    if arguments.plot:
        report.plot(results["rows"], arguments.plot)
    if arguments.docs:
        if results["quick"] or results["failures"] or "sweep/4/upload" not in results["rows"]:
            sys.exit("--docs takes a full run on a GPU, with no failures")
        report.update_docs(results)
    return 1 if results["failures"] else 0


if __name__ == "__main__":
    sys.exit(main())
