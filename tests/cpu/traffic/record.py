"""Records Nsight Compute's counts. From tests/cpu/, with nvcc, ncu and a GPU of sm_80 or later:

python -m traffic.record            rewrites answers.json
"""

import csv
import json
import subprocess
import tempfile
from pathlib import Path

from .cases import ANSWERS, CASES, KERNELS, MEMORY_BYTES

GLOBAL = ("ld", "st", "atom", "red")
# Each column of the answers is the sum of its metrics.
COLUMNS = {
    "requests": [f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum" for op in GLOBAL],
    "sectors": [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in GLOBAL],
    "theoretical_sectors": ["memory_l2_theoretical_sectors_global"],
    "conflicts": ["l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"],
    "wavefronts": ["memory_l1_wavefronts_shared"],
    "ideal_wavefronts": ["memory_l1_wavefronts_shared_ideal"],
}

MAIN = """
struct {{ void (*kernel)(char *, Offsets); Offsets offsets; dim3 grid, block; }}
cases[] = {{{rows}}};
int main() {{
    char *memory;
    cudaMalloc(&memory, {size});
    for (auto &each : cases) {{
        void *arguments[] = {{&memory, &each.offsets}};
        cudaMemset(memory, 0, {size});
        if (cudaLaunchKernel((void *)each.kernel, each.grid, each.block, arguments))
            return 1;
    }}
    return cudaDeviceSynchronize();
}}
"""


def braces(value):
    return "{" + ", ".join(map(braces, value)) + "}" if isinstance(value, tuple) else str(value)


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(cases, folder):
    rows = ",\n".join(braces((c.kernel, (c.offsets,), c.grid, c.block)) for c in cases)
    source, program = Path(folder, "main.cu"), Path(folder, "main")
    source.write_text(KERNELS.read_text() + MAIN.format(rows=rows, size=MEMORY_BYTES))
    # The driver assembles the PTX that the CPU device runs.
    output("nvcc", "-arch=compute_80", source, "-o", program)
    return program


def measure(cases, metrics):
    """A dict of the metrics for each case."""
    with tempfile.TemporaryDirectory() as folder:
        text = output(
            *("ncu", "--clock-control=none", "--cache-control=none", "--csv", "--page=raw"),
            *("--print-units=base", f"--metrics={','.join(metrics)}", build(cases, folder)),
        )
    _units, *rows = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
    assert [row["Kernel Name"] for row in rows] == [case.kernel for case in cases]
    return rows


def record():
    rows = measure(CASES.values(), [metric for each in COLUMNS.values() for metric in each])
    answers = {
        name: [sum(int(row[m].replace(",", "")) for m in each) for each in COLUMNS.values()]
        for name, row in zip(CASES, rows, strict=True)
    }
    heading = {
        "device": output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").split("\n")[0],
        "ncu": output("ncu", "--version").splitlines()[-1],
        "columns": list(COLUMNS),
    }
    text = json.dumps({**heading, "answers": answers}, separators=(",", ": "))
    ANSWERS.write_text(text.replace('],"', '],\n"').replace('": {', '": {\n') + "\n")


if __name__ == "__main__":
    record()
