"""Records a GPU's answers. From tests/cpu/, on a GPU of sm_90 or later:

python -m differential.record            rewrites answers.json
python -m differential.record CASE       prints one case's operands and answers, on any device
"""

import json
import sys

import cuda_ext as cx

from . import harness
from .cases import FAMILIES
from .operands import operand
from .program import OPERAND


def record():
    if cx.driver() != "cuda":
        sys.exit("answers are recorded on a GPU, not on the CPU device")
    answers = {}
    for family, cases in FAMILIES.items():
        rows = harness.run(cases, harness.target_of(family))
        answers[family] = {
            case: harness.digest(case, row) for case, row in zip(cases, rows, strict=True)
        }
    document = {"device": cx.current_device().name, "answers": answers}
    harness.ANSWERS.write_text(json.dumps(document, indent=0) + "\n")


def show(case):
    family = next(name for name, cases in FAMILIES.items() if case in cases)
    columns = [operand(*used) for used in sorted(set(OPERAND.findall(case)))]
    for values in zip(*columns, harness.run([case], harness.target_of(family))[0], strict=True):
        print(*(f"{value:x}" for value in values))


if __name__ == "__main__":
    show(sys.argv[1]) if len(sys.argv) > 1 else record()
