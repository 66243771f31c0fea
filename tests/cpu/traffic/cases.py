"""The launches of kernels.cu, by name."""

import random
from pathlib import Path
from typing import NamedTuple

KERNELS = Path(__file__).with_name("kernels.cu")
ANSWERS = Path(__file__).with_name("answers.json")
MEMORY_BYTES = 1 << 20
LANES = range(32)
OUT = -1  # the element of a lane that makes no access


class Case(NamedTuple):
    kernel: str
    offsets: tuple[int, ...] = (0,) * 32
    grid: tuple[int, int] = (1, 1)
    block: tuple[int, int] = (32, 1)


# The element that each lane accesses.
SHAPES = {
    "in a row": lambda i: i,
    "misaligned": lambda i: i + 1,
    "stride 2": lambda i: 2 * i,
    "stride 3": lambda i: 3 * i,
    "stride 32": lambda i: 32 * i,
    "broadcast": lambda i: 5,
    "5 lanes": lambda i: 8 * i if i < 5 else OUT,
    "every fourth lane": lambda i: i if i % 4 == 0 else OUT,
    "halves alike": lambda i: i % 16,
    "pairs": lambda i: i // 2,
}
# Wide accesses to shared memory go by halves or quarters of a warp, which sometimes merge.
WIDE_SHAPES = {
    "one lane": lambda i: 0 if i == 9 else OUT,
    "first half": lambda i: i if i < 16 else OUT,
    "quarters alike": lambda i: i % 8,
    "quarters in one column": lambda i: i // 8 * 16,
    "halves in one column": lambda i: i // 16 * 16,
    "pairs in one column": lambda i: i // 2 * 16,
    "pairs, stride 2": lambda i: i // 2 * 2,
    "pairs two apart, stride 2": lambda i: (i // 4 * 2 + i % 2) * 2,
    "pairs three apart, stride 2": lambda i: (i // 4 * 2 + (i % 4 in (1, 2))) * 2,
    "pairs four apart, stride 2": lambda i: (i // 8 * 4 + i % 4) * 2,
    "pairs of both kinds": lambda i: (i // 2 if i < 16 else i // 4 * 2 + i % 2) * 2,
    "pairs in one half": lambda i: i // 2 * 2 if i < 16 else i,
}


def scattered(seed):
    """Random elements, with the repeats and the idle lanes that decide what merges."""
    draw = random.Random(seed).random  # the one method that is the same in every version

    def one_of(*choices):
        return choices[int(draw() * len(choices))]

    span, step, share = one_of(4, 16, 32, 128), one_of(1, 1, 2, 8), one_of(1, 1, 0.7, 0.25)
    twins = [one_of(0, 1, 1, 2, 2, 3)] * 4
    if draw() < 0.3:
        twins[one_of(0, 1, 2, 3)] = one_of(0, 1, 2)
    drawn = [int(draw() * span) * step for _ in LANES]
    idle = one_of((), (), (), (0,), (1, 2), (2, 3))
    elements = [drawn[min(i, i ^ twins[i // 8])] for i in LANES]
    elements = [e if draw() < share and i // 8 not in idle else OUT for i, e in enumerate(elements)]
    return elements if max(elements) >= 0 else drawn


def accesses():
    widths = {"load": (1, 2, 4, 8, 16), "store": (1, 2, 4, 8, 16), "atomic": (4, 8)}
    widths |= {"reduce": (4,), "swap": (4,)}
    for space in ("global", "shared"):
        for operation, width in ((name, each) for name in widths for each in widths[name]):
            kernel, is_wide = f"{space}_{operation}_{width}", space == "shared" and width > 4
            shapes = SHAPES | WIDE_SHAPES if is_wide else SHAPES
            patterns = {name: map(shape, LANES) for name, shape in shapes.items()}
            for number in range(30 if is_wide else 3 if width < 4 else 8):
                patterns[f"scattered {number}"] = scattered(f"{number} {kernel}")
            for name, elements in patterns.items():
                yield f"{kernel}: {name}", Case(kernel, tuple(each * width for each in elements))


def whole_kernels():
    launches = {
        ((2, 2), (32, 32)): "transpose_naive transpose_tiled transpose_padded transpose_doubles "
        "transpose_padded_doubles transpose_bytes",
        ((2, 1), (256, 1)): "sum_interleaved sum_sequential",
        ((2, 2), (16, 16)): "matrix_product",
        ((1, 1), (100, 1)): "array_of_structs stencil read_only_cache",
        ((1, 1), (64, 1)): "generic_pointer",
        ((1, 1), (32, 1)): "local_array copy_async_4 copy_async_16 copy_async_gather "
        "copy_async_scatter load_matrices_in_columns load_matrices_padded one_counter "
        "load_two_matrices fragments_in_global fragments_in_shared fragments_padded "
        "one_float_total histogram_of_ints histogram_of_floats neighbours_in_shared",
    }
    for (grid, block), names in launches.items():
        for name in names.split():
            yield name, Case(name, grid=grid, block=block)


CASES = dict([*accesses(), *whole_kernels()])
