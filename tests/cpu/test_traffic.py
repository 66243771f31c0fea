"""`cx.profile()` counts what Nsight Compute counted on a GPU. See traffic/record.py."""

import json

import pytest
from traffic.cases import ANSWERS, CASES, KERNELS, MEMORY_BYTES

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

RECORDED = json.loads(ANSWERS.read_text())
NCU = {
    name: dict(zip(RECORDED["columns"], row, strict=True))
    for name, row in RECORDED["answers"].items()
}
# Our requests, sectors and conflicts, where the GPU has others.
KNOWN_DIFFERENCES = {
    # ptxas turns these atomics into a count of the lanes, and into a loop of compare-and-swap.
    "histogram_of_ints": (1, 4, 7),
    "histogram_of_floats": (1, 4, 7),
    # We move a fragment of wmma one element at a time.
    "fragments_in_global": (40, 320, 0),
    "fragments_in_shared": (8, 64, 224),
    "fragments_padded": (8, 64, 0),
    # Scattered data arrives in several passes, which the GPU counts as conflicts.
    "copy_async_gather": (1, 32, 0),
}


def recorded(name):
    return tuple(NCU[name][each] for each in ("requests", "theoretical_sectors", "conflicts"))


@pytest.fixture(scope="module")
def kernels():
    return cx.Module.from_file(KERNELS).kernels


@pytest.mark.parametrize("kernel", dict.fromkeys(case.kernel for case in CASES.values()))
def test_same_counts_as_nsight_compute(kernels, kernel):
    counted = {}
    for name, case in CASES.items():
        if case.kernel == kernel:
            memory = cx.zeros(MEMORY_BYTES, "i1")
            with cx.profile() as report:
                kernels[kernel](memory, {"of": case.offsets}, grid=case.grid, block=case.block)
            counted[name] = (report.requests, report.sectors, report.bank_conflicts)
    assert counted == {name: KNOWN_DIFFERENCES.get(name, recorded(name)) for name in counted}


def test_the_answers_are_those_of_these_cases():
    assert list(NCU) == list(CASES)
    assert [name for name, ours in KNOWN_DIFFERENCES.items() if ours == recorded(name)] == []


def test_the_two_counts_of_sectors_differ_only_for_atomics_on_one_address():
    def repeats(case):
        active = [offset for offset in case.offsets if offset >= 0]
        return len(set(active)) < len(active)

    atomics = ("global_atomic", "global_reduce", "global_swap", "one_float_total")
    assert [name for name in CASES if NCU[name]["sectors"] != NCU[name]["theoretical_sectors"]] == [
        name for name, case in CASES.items() if case.kernel.startswith(atomics) and repeats(case)
    ]
