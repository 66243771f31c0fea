"""Turns a run's results into tables, a plot and the measured parts of docs/performance.md."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from benchmarks.markdown import DOCS, replace_part, table
from benchmarks.targets import PEERS, Rows, format_size, sweep_rows, verdicts

COLUMNS = ("cuda_ext", "C", *PEERS)
WORK = {
    "launch": "launch",
    "launch_keywords": "the same, with `grid=` and `block=`",
    "write_and_launch": "write a 1 KiB symbol, launch",
    "round_trip": "the same, then read 1 KiB back",
    "launch_struct": "launch with a struct",
    "launch_tensors": "launch on two PyTorch tensors",
    "launch_rotating": "the same, on 200 pairs in rotation",
    "launch_side_stream": "the same two, on a side stream",
    "launch_cupy": "launch on two CuPy arrays",
    "from_dlpack": "`torch.from_dlpack` of the library's array",
    "write_dict": "write a struct of seven fields from a dict",
    "write_list": "write three floats from a list",
    "graph": "graph of 100 launches, to completion",
    "allocate": "allocate and release 4 MiB",
    "upload": "upload",
    "download": "download into an existing array",
    "download_new": "download into a new array",
    "download_kept": "the same, every result kept",
    "upload_rows": "upload half of each row",
    "upload_converted": "upload float32 from float64",
    "download_converted": "download float32 into float64",
    "upload_transposed": "upload a transposed array",
    "frames": "32 frames up and down, on three streams",
    "job": "filter 32 frames, end to end",
}
BATCH_COLUMNS = ("cuda_ext", "cuda_ext, unbatched", "C", "C, graph", "CuPy")
BATCH_WORK = {
    "batch/launch": "launch",
    "batch/write": "write a 1 KiB symbol, launch",
    "batch/long/launch": "launch a kernel of 20 µs",
    "batch/long/write": "write, launch a kernel of 20 µs",
    "batch/read/launch": "launch, read 1 KiB back",
    "batch/read/write": "write, launch, read 1 KiB back",
    "simulation": "a simulation of 10,000 steps, end to end",
}


def format_seconds(seconds: float) -> str:
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def cell(row: dict[str, Any], name: str, as_rate: bool) -> str:
    seconds = row["values"].get(name)
    if seconds is None:
        return ""
    return f"{row['nbytes'] / seconds / 1e9:.1f} GB/s" if as_rate else format_seconds(seconds)


def speed_table(rows: Rows) -> str:
    lines = []
    for key, work in WORK.items():
        if key in rows:
            copies = rows[key]["nbytes"] is not None
            names = ["C, pinned" if copies and name == "C" else name for name in COLUMNS]
            lines.append([work, *(cell(rows[key], name, copies) for name in names)])
    return table(["Work", *COLUMNS], lines)


def batch_table(rows: Rows) -> str:
    lines = [
        [work, *(cell(rows[key], name, False) for name in BATCH_COLUMNS)]
        for key, work in BATCH_WORK.items()
        if key in rows
    ]
    return table(["Work", "cuda_ext, in a batch", *BATCH_COLUMNS[1:]], lines)


def target_table(rows: Rows) -> str:
    lines = [
        [v.work, v.measured, v.target, "met" if v.met else "**missed**"] for v in verdicts(rows)
    ]
    return table(["Work", "Measured", "Target", "Result"], lines)


def ratio_table(rows: Rows) -> str:
    """The figures that no other table has."""
    rest = {key: row for key, row in rows.items() if key not in WORK and key not in BATCH_WORK}
    return table(["Work", "Measured"], [[v.work, v.measured] for v in verdicts(rest)])


def sweep_table(rows: Rows, way: str) -> str:
    found = sweep_rows(rows, way)
    names = list(found[0]["values"]) if found else []
    lines = [[format_size(r["nbytes"]), *(cell(r, name, False) for name in names)] for r in found]
    return table([way.capitalize(), *names], lines)


def describe_machine(results: dict[str, Any]) -> str:
    machine = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    text = f"{machine['device']}; {machine['cores']} cores of {machine['processor']}; {versions}."
    return text + (" A quick run: its sizes are too small to judge by." if results["quick"] else "")


def as_text(results: dict[str, Any]) -> str:
    rows = results["rows"]
    parts = [describe_machine(results), speed_table(rows), batch_table(rows)]
    parts += [sweep_table(rows, "upload"), sweep_table(rows, "download"), target_table(rows)]
    parts += [f"FAILED: {failure}" for failure in results["failures"]]
    return "\n\n".join(filter(None, parts))


def plot(rows: Rows, path: Path) -> None:
    from matplotlib.figure import Figure  # only the plot needs it

    styles = {
        "cuda_ext": {"color": "#0072b2", "linewidth": 2.5, "marker": "o", "markersize": 4},
        "C, pinned": {"color": "black", "linestyle": ":"},
        "C": {"color": "gray", "linestyle": "--"},
        "CuPy": {"color": "#009e73"},
        "PyCUDA": {"color": "#cc79a7"},
        "PyTorch": {"color": "#d55e00"},
    }
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, way in zip(figure.subplots(1, 2, sharey=True), ("upload", "download"), strict=True):
        found = sweep_rows(rows, way)
        for name, style in styles.items():
            points = [(r["nbytes"], r["values"][name]) for r in found if name in r["values"]]
            if points:
                rates = [nbytes / seconds / 1e9 for nbytes, seconds in points]
                axes.plot([nbytes for nbytes, _ in points], rates, label=name, **style)
        axes.set_xscale("log", base=2)
        ticks = [4, *(2**power for power in range(10, 31, 5))]
        axes.set_xticks(ticks, [format_size(tick) for tick in ticks])
        axes.set(title=way.capitalize(), xlabel="size of the copy")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("GB/s")
    figure.axes[0].legend()
    figure.savefig(path, dpi=100)


def update_docs(results: dict[str, Any]) -> None:
    page, rows = DOCS / "performance.md", results["rows"]
    plot(rows, DOCS / "pictures" / "copy-rates.png")
    replace_part(page, "machine", describe_machine(results))
    replace_part(page, "speeds", speed_table(rows))
    replace_part(page, "batches", batch_table(rows))
    replace_part(page, "ratios", ratio_table(rows))
