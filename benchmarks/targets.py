"""The project's speed targets, and how a run's figures stand against them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Rows = dict[str, dict[str, Any]]
PEERS = ("CuPy", "PyCUDA", "cuda.core", "PyTorch", "tvm-ffi")
REFERENCES = {
    "C": ("C",),
    "CuPy": ("CuPy",),
    "tvm-ffi": ("tvm-ffi",),
    "an array write": ("an array",),
    "the best peer": PEERS,
    "pinned": ("C, pinned",),
    "the driver's copy": ("C",),
    "the same calls unbatched": ("cuda_ext, unbatched",),
    "a plain upload": ("cuda_ext, plain",),
}
TIMES = "\N{MULTIPLICATION SIGN}"

# Work, row, what is compared, with whom, bound. A time must stay below it and a rate above it.
RATIOS = [
    ("four-argument launch", "launch", "time", "C", 1.10),
    ("four-argument launch", "launch", "time", "the best peer", 1),
    ("the same, with `grid=` and `block=`", "launch_keywords", "time", "C", 1.08),
    ("1 KiB symbol write plus launch", "write_and_launch", "time", "C", 1.08),
    ("1 KiB symbol write plus launch", "write_and_launch", "time", "the best peer", 1),
    ("write, launch, read 1 KiB back", "round_trip", "time", "the best peer", 1),
    ("launch with a struct as a NumPy scalar", "launch_struct", "time", "C", 1.2),
    ("launch on two PyTorch tensors", "launch_tensors", "time", "C", 1.4),
    ("launch on two PyTorch tensors", "launch_tensors", "time", "tvm-ffi", 1),
    ("the same, on 200 pairs in rotation", "launch_rotating", "time", "tvm-ffi", 1),
    ("the same two, on a side stream", "launch_side_stream", "time", "tvm-ffi", 1),
    ("launch on two CuPy arrays", "launch_cupy", "time", "CuPy", 1),
    ("`torch.from_dlpack(buffer)`", "from_dlpack", "time", "CuPy", 1),
    ("write a struct symbol from a dict", "write_dict", "time", "an array write", 1.3),
    ("write three floats from a list", "write_list", "time", "an array write", 1.3),
    ("graph of 100 launches, to completion", "graph", "time", "C", 1.05),
    ("`cx.empty` and release, 4 MiB", "allocate", "time", "CuPy", 0.5),
    ("batch of launches", "batch/launch", "time", "C", 0.7),
    ("batch of 1 KiB writes and launches", "batch/write", "time", "C", 0.7),
    *(
        (
            f"batch of {steps}, {case}",
            f"batch/{kind}/{key}",
            "time",
            "the same calls unbatched",
            1.05,
        )
        for kind, case in (("long", "with 20 µs kernels"), ("read", "with a read after each"))
        for key, steps in (("launch", "launches"), ("write", "writes and launches"))
    ),
    ("upload", "upload", "rate", "the best peer", 3.5),
    ("upload", "upload", "rate", "pinned", 0.9),
    ("download into an existing array", "download", "rate", "the best peer", 2),
    ("download into an existing array", "download", "rate", "pinned", 0.9),
    ("download into a new array", "download_new", "rate", "the best peer", 7),
    ("the same, every result kept", "download_kept", "rate", "the best peer", 7),
    ("upload of half of each row", "upload_rows", "rate", "the best peer", 4),
    ("upload of float32 from float64", "upload_converted", "time", "a plain upload", 3),
    ("upload of float32 from float64", "upload_converted", "time", "the best peer", 1),
    ("download of float32 into float64", "download_converted", "time", "a plain upload", 3),
    ("upload of a transposed array", "upload_transposed", "time", "a plain upload", 1.5),
    ("uploads of 1 MiB, one after another", "series/1/upload", "time", "pinned", 2.2),
    ("uploads of 4 MiB, one after another", "series/4/upload", "time", "pinned", 1.7),
    ("uploads of 16 MiB, one after another", "series/16/upload", "time", "pinned", 1.35),
    ("downloads of 1 MiB, one after another", "series/1/download", "time", "pinned", 2.2),
    ("32 frames up and down, on three threads and streams", "frames", "time", "pinned", 1.4),
    ("upload with two cores", "two_cores/upload", "rate", "the driver's copy", 1),
    ("download with two cores", "two_cores/download", "rate", "the driver's copy", 1),
    ("upload with two cores, 16 MiB", "two_cores/small/upload", "rate", "the driver's copy", 1),
    ("download with two cores, 16 MiB", "two_cores/small/download", "rate", "the driver's copy", 1),
    ("upload beside a busy Python thread", "busy/upload", "rate", "the driver's copy", 1),
    ("download beside a busy Python thread", "busy/download", "rate", "the driver's copy", 1),
]
# Work, row, unit, the unit's size, bound.
AMOUNTS = [
    ("`import cuda_ext` after NumPy", "import", "ms", 1e-3, 20),
    ("staging memory, 1 GiB each way", "staging", "MiB", 2**20, 128),
    ("staging memory, eight threads at once", "staging_threads", "MiB", 2**20, 128),
    ("CPU use when idle after copies", "idle", "% of a core", 0.01, 1),
]


@dataclass
class Verdict:
    work: str
    measured: str
    target: str
    met: bool


def format_size(nbytes: int) -> str:
    power = min((nbytes.bit_length() - 1) // 10, 3)
    return f"{nbytes / 1024**power:g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def time_ratio(row: dict[str, Any] | None, reference: str) -> float | None:
    """cuda_ext's time over the reference's; None if either did not run."""
    values = row["values"] if row else {}
    others = [values[name] for name in REFERENCES[reference] if name in values]
    return values["cuda_ext"] / min(others) if others and "cuda_ext" in values else None


def sweep_rows(rows: Rows, way: str) -> list[dict[str, Any]]:
    found = [row for key, row in rows.items() if key.startswith("sweep/") and key.endswith(way)]
    return sorted(found, key=lambda row: row["nbytes"])


def ratio_verdicts(rows: Rows) -> Iterator[Verdict]:
    for work, key, kind, reference, bound in RATIOS:
        ratio = time_ratio(rows.get(key), reference)
        if ratio is None:
            continue
        value = ratio if kind == "time" else 1 / ratio
        met = value <= bound if kind == "time" else value >= bound
        target = f"at {'most' if kind == 'time' else 'least'} {bound:g}{TIMES}"
        yield Verdict(work, f"{value:.2f}{TIMES} the {kind} of {reference}", target, met)


def sweep_verdicts(rows: Rows) -> Iterator[Verdict]:
    for way in ("upload", "download"):
        ratios = [
            (time_ratio(row, "the best peer"), row["nbytes"]) for row in sweep_rows(rows, way)
        ]
        if ratios and all(ratio for ratio, _ in ratios):
            ratio, nbytes = max(ratios)
            work = f"{way}, worst size of the sweep ({format_size(nbytes)})"
            measured = f"{ratio:.2f}{TIMES} the time of the best peer"
            yield Verdict(work, measured, f"at most 1.05{TIMES}", ratio <= 1.05)


def view_verdicts(rows: Rows) -> Iterator[Verdict]:
    for key, row in rows.items():
        values = row["values"]
        if key.startswith("views/") and len(values) == 4:
            shares = {way: values["contiguous"] / values[way] for way in ("read", "write", "fill")}
            measured = ", ".join(f"{way} {share:.2f}{TIMES}" for way, share in shares.items())
            work = f"device view: {key.removeprefix('views/')}"
            yield Verdict(work, measured, f"at least 0.5{TIMES}", min(shares.values()) >= 0.5)


def amount_verdicts(rows: Rows) -> Iterator[Verdict]:
    for work, key, unit, size, bound in AMOUNTS:
        if key in rows:
            amount = rows[key]["values"]["cuda_ext"] / size
            yield Verdict(work, f"{amount:.1f} {unit}", f"at most {bound}", amount <= bound)


def verdicts(rows: Rows) -> list[Verdict]:
    kinds = (ratio_verdicts, sweep_verdicts, view_verdicts, amount_verdicts)
    return [verdict for kind in kinds for verdict in kind(rows)]
