"""Runs cases on the current device, and digests each one's answers."""

import hashlib
from pathlib import Path

import numpy as np

import cuda_ext as cx

from .operands import THREADS, operand
from .program import BLOCK, CASES_PER_KERNEL, build

ANSWERS = Path(__file__).with_name("answers.json")


def run(cases, target=80):
    """A row of answers for each case, as uint64."""
    ptx, operands = build(cases, target)
    inputs = cx.to_device(np.stack([operand(*used) for used in operands]))
    outputs, cells = cx.zeros((len(cases), THREADS), "u8"), cx.zeros((THREADS, 2), "u8")
    with cx.Module(ptx) as module:
        for start in range(0, len(cases), CASES_PER_KERNEL):
            kernel = module.get_function(f"cases_{start}")
            kernel(inputs, outputs, cells, grid=THREADS // BLOCK, block=BLOCK)
        return outputs.to_numpy()


def target_of(family):
    return 90 if family == "sm_90" else 80


def digest(case, answers):
    if "mul.f64 m" in case:
        # Which of two NaNs comes through depends on the order that ptxas gives the operands.
        answers = np.where(np.isnan(answers.view("f8")), np.uint64(2**63 - 1), answers)
    return hashlib.sha256(answers.astype("<u8").tobytes()).hexdigest()[:16]
