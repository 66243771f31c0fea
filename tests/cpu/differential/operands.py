"""The values that every case runs over: all pairs of edge values, then random ones.

They come from SHAKE and integer arithmetic alone, so they are the same under every NumPy.
"""

import functools
import hashlib

import numpy as np

THREADS = 8192
#: Exponent and fraction bits.
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
U = np.uint64


def noise(label, below=None):
    words = np.frombuffer(hashlib.shake_128(label.encode()).digest(8 * THREADS), "<u8").astype(U)
    return words if below is None else words % U(below)


def with_edges(values, edges, letter):
    """Operands a and b meet in every pair of edges, beside a random edge as c."""
    edges = np.array(sorted(set(edges)), U)
    pairs = np.arange(len(edges) ** 2)
    assert len(pairs) <= THREADS * 5 // 8
    random = noise("edge", len(edges))[: len(pairs)].astype(int)
    values[: len(pairs)] = edges[
        {"a": pairs // len(edges), "b": pairs % len(edges)}.get(letter, random)
    ]
    return values


def ragged(label, bits):
    """Random bits that often end in a run of zeros or ones, which makes ties and carries."""
    run = (U(1) << noise(label + "run", bits)) - U(1)
    values, ending = noise(label) & U(2**bits - 1), noise(label + "ending", 4)
    return np.where(ending < 2, values, np.where(ending == 2, values & ~run, values | run))


def integers(bits, letter):
    label = f"i{bits}{letter}"
    powers = [2**n for n in (0, 1, 7, 8, 15, 16, 23, 24, 31, 32, 53, 63) if n < bits]
    edges = [(power + step) % 2**bits for power in powers for step in (-1, 0, 1)]
    edges += [-power % 2**bits for power in powers]
    values = ragged(label, bits) >> noise(label + "shift", bits) * noise(label + "short", 2)
    values = np.where(noise(label + "sign", 4) == 0, ~values & U(2**bits - 1), values)
    return with_edges(values, edges, letter)


def floats(name, letter, salt=""):
    label = name + letter + salt
    exponent_bits, fraction_bits = FORMATS[name]
    top, bias, one = 2**exponent_bits - 1, 2 ** (exponent_bits - 1) - 1, 2**fraction_bits

    def number(power, fraction=0):
        return min(max(bias + power, 0), top - 1) * one + fraction

    edges = [0, 1, one // 2, one - 1, one, one + 1, top * one - 1, top * one]
    edges += [top * one + 1, top * one + one // 2, top * one + one - 3]
    edges += [number(-1), number(-1, one - 1), number(-1, one - 2), number(0), number(0, 1)]
    edges += [number(0, one // 2), number(1), number(1, one // 4), number(-fraction_bits - 1)]
    edges += [number(power) for power in (7, 15, 31, 32, 63, 64, bias)]
    edges += [edge | 1 << exponent_bits + fraction_bits for edge in edges]
    # Around 1, the integers' limits, and where products and narrower formats overflow or underflow.
    centres = np.array([0, 0, 0, 4, 14, 28, 60, -20, -130, 126, -bias, -bias // 2, bias // 2, bias])
    centre = centres[noise(name + "centre" + salt, len(centres)).astype(int)]
    centre = np.where(noise(label + "alone", 3) == 0, 0, centre)
    exponent = np.clip(bias + centre + noise(label + "spread", 13).astype(int) - 6, 0, top - 1)
    exponent = np.where(noise(label + "any", 8) == 0, noise(label + "all", top), exponent.astype(U))
    upper = noise(label + "sign", 2) << U(exponent_bits) | exponent
    values = upper << U(fraction_bits) | ragged(label, fraction_bits)
    return values if salt else with_edges(values, edges, letter)


def whole_numbers(name, label):
    """From -3 to 4, so that a sum of products is exact in any order."""
    numbers = noise(label, 8).astype("f8") - 3
    if name == "bf16":
        return numbers.astype("f4").view("u4").astype(U) >> U(16)
    size = int(name[1:]) // 8
    return numbers.astype(f"f{size}").view(f"u{size}").astype(U)


@functools.cache
def operand(kind, letter):
    """The bits of one operand for each thread. See `cases` for the kinds."""
    if kind in FORMATS:
        return floats(kind, letter)
    if kind.startswith("i"):
        return integers(int(kind[1:]), letter)
    if kind.startswith("whole_"):
        name = kind[6:].removesuffix("x2")
        low = whole_numbers(name, kind + letter)
        return whole_numbers(name, kind + letter + "high") << U(16) | low if "x2" in kind else low
    if kind.endswith("x2"):
        return floats(kind[:-2], letter, "high") << U(16) | floats(kind[:-2], letter)
    if kind == "count":
        large = integers(32, letter)
        return np.where(noise("large" + letter, 8) == 0, large, noise(kind + letter, 72))
    return noise(kind + letter, {"pred": 2, "few": 3, "lane": 32, "byte": 256}[kind])
