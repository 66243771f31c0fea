"""Each family of instructions gives a GPU's bits, or stays within the ISA's error bounds."""

import json
from pathlib import Path

import numpy as np
import pytest
from differential import harness
from differential.cases import FAMILIES, UNFAITHFUL
from differential.operands import operand
from numpy.testing import assert_array_equal

import cuda_ext as cx


@pytest.mark.parametrize("family", FAMILIES)
def test_same_bits_as_a_gpu(family):
    """To see a case's answers, run `python -m differential.record CASE` on both devices."""
    cases, target = FAMILIES[family], harness.target_of(family)
    major, minor = cx.current_device().compute_capability
    if cx.driver() == "cuda" and major * 10 + minor < target:
        pytest.skip(f"needs sm_{target}")
    recorded = json.loads(harness.ANSWERS.read_text())["answers"][family]
    digests = map(harness.digest, cases, harness.run(cases, target))
    assert [case for case, got in zip(cases, digests, strict=True) if got != recorded[case]] == []


@pytest.mark.cpu_device
def test_forms_in_which_a_gpu_departs_from_the_isa_are_refused():
    for case in UNFAITHFUL:
        with pytest.raises(cx.NotSupportedError, match=case.partition(".")[0]):
            harness.run([case])


def values_of(bits, kind):
    if kind == "bf16":
        return values_of(bits << np.uint64(16), "f32")
    size = int(kind[1:]) // 8
    with np.errstate(invalid="ignore"):
        return bits.astype(f"u{size}").view(f"f{size}").astype("f8")


def rsqrt(x):
    return 1 / np.sqrt(x)


# Instruction, its function, the largest operand that the bound covers, relative and absolute bound.
ULP = 2.0**-23
APPROXIMATE = [
    *(
        row
        for z in ("", ".ftz")
        for row in (
            (f"rcp.approx{z}.f32", np.reciprocal, np.inf, ULP, 0),
            (f"sqrt.approx{z}.f32", np.sqrt, np.inf, ULP, 0),
            (f"rsqrt.approx{z}.f32", rsqrt, np.inf, 2**-22.9, 0),
            (f"div.approx{z}.f32", np.divide, 2.0**126, 2 * ULP, 0),
            (f"div.full{z}.f32", np.divide, np.inf, 2 * ULP, 0),
            (f"sin.approx{z}.f32", np.sin, 2 * np.pi, 0, 2**-20.5),
            (f"cos.approx{z}.f32", np.cos, 2 * np.pi, 0, 2**-20.5),
            (f"lg2.approx{z}.f32", np.log2, np.inf, 2**-22, 2**-22),
            (f"ex2.approx{z}.f32", np.exp2, np.inf, 2 * ULP, 0),
        )
    ),
    ("tanh.approx.f32", np.tanh, np.inf, 2**-11, 0),
    ("tanh.approx.f16", np.tanh, np.inf, 0, 2**-10.987),
    ("ex2.approx.f16", np.exp2, np.inf, 2**-9.9, 0),
    ("rsqrt.approx.f64", rsqrt, np.inf, 2**-50, 0),
    ("rcp.approx.ftz.f64", np.reciprocal, np.inf, 2**-18, 0),
    ("rsqrt.approx.ftz.f64", rsqrt, np.inf, 2**-18, 0),
]


@pytest.mark.parametrize(
    ("name", "function", "reach", "relative", "absolute"),
    APPROXIMATE,
    ids=[row[0] for row in APPROXIMATE],
)
def test_approximations_stay_within_their_bounds(name, function, reach, relative, absolute):
    kind = name.rpartition(".")[2]
    letters = "ab" if function is np.divide else "a"
    case = f"{name} d{kind[1:]}, " + ", ".join(f"{kind}_{letter}" for letter in letters)
    got = values_of(harness.run([case])[0], kind)
    inputs = [values_of(operand(kind, letter), kind) for letter in letters]
    limits = np.finfo(f"float{kind[1:]}")
    with np.errstate(all="ignore"):
        if ".ftz" in name:
            inputs = [np.where(abs(x) < limits.tiny, np.copysign(0, x), x) for x in inputs]
        exact = function(*inputs)
        last = abs(inputs[-1])
        covered = ~((last > reach) & np.isfinite(last))
        if name.endswith(".ftz.f64"):  # these read the upper word, where a NaN can look infinite
            covered &= ~np.isnan(last)
        if name.startswith("div.approx"):
            covered &= ~((last < limits.tiny) & (last > 0))
        # Beside the ends of the range, a result may go either way.
        floor = float(limits.tiny if ".ftz" in name else 2 * limits.smallest_subnormal)
        close = abs(got - exact) <= np.maximum(relative * abs(exact), max(absolute, floor))
        overflowed = (abs(exact) * (1 + relative) > limits.max) & (got == np.sign(exact) * np.inf)
    wrong = covered & ~(close | overflowed | (got == exact) | (np.isnan(got) & np.isnan(exact)))
    assert covered.sum() > 2000
    assert not wrong.any(), [x[wrong][:5] for x in (*inputs, got, exact)]


def test_syntax_that_compilers_seldom_emit():
    module = cx.Module.from_file(Path(harness.__file__).with_name("language.ptx"))
    words, lane = np.zeros((32, 8), "u4"), np.arange(32)
    module.get_function("tour")(words, block=32)
    expected = [
        lane + 100,
        np.array([32, 11, 22])[lane % 3],
        words[:, 2] if cx.driver() == "cuda" else 2**32 - 1,  # a GPU need not reconverge
        lane + 6,
        26,  # ptxas does not pad the short row of `grid`
        np.float32(-1.5).view("u4"),
        2 * lane,
        42 * (lane % 2),
    ]
    assert_array_equal(words.T, np.broadcast_arrays(*expected))
