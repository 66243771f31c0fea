"""Random structs: whatever NumPy writes through `module.dtype`, a kernel reads by field name."""

from typing import NamedTuple

import numpy as np
import pytest
from host_abi import PLAIN_CHAR

import cuda_ext as cx

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

STRUCTS_PER_SOURCE = 12
MOST_LEAVES = 24
PRELUDE = """
enum Plain { below = -100, above = 100 };
enum class Byte : unsigned char { top = 255 };
enum class Wide : long long { bottom = -100 };
enum class Level : short { low };
namespace deep { struct Holder { enum Mask : unsigned { none }; }; }
enum class Huge : unsigned long long { all = ~0ULL };
typedef unsigned short Word;
"""
SCALARS = {
    "bool": "?",
    "char": PLAIN_CHAR,
    "unsigned char": "u1",
    "short": "i2",
    "Word": "u2",
    "int": "i4",
    "unsigned": "u4",
    "long long": "i8",
    "size_t": "u8",
    "float": "f4",
    "double": "f8",
    "Plain": "i4",
    "Byte": "u1",
    "Wide": "i8",
    "Level": "i2",
    "deep::Holder::Mask": "u4",
    "Huge": "u8",
    "long double": "f8",
}
VECTORS = {"char2": "i1", "uchar3": "u1", "short4": "i2", "int2": "i4", "float3": "f4"}
VECTORS |= {"float4": "f4", "double2": "f8"}


class CType(NamedTuple):
    name: str
    leaves: list  # (path, dtype) of each number inside, where a path is names and index tuples
    ancestors: frozenset = frozenset()
    definition: str = ""
    has_long_double: bool = False


SCALAR_TYPES = [
    CType(name, [((), dtype)], has_long_double=name == "long double")
    for name, dtype in SCALARS.items()
]
VECTOR_TYPES = [
    CType(name, [((lane,), dtype) for lane in "xyzw"[: int(name[-1])]])
    for name, dtype in VECTORS.items()
]


def draw_bases(draw, earlier):
    bases, ancestors = [], frozenset()
    earlier = [each for each in earlier if not each.has_long_double]  # see docs/limits.md
    for base in draw(st.lists(st.sampled_from(earlier), max_size=2)) if earlier else []:
        if ancestors.isdisjoint(base.ancestors) and len(base.leaves) <= MOST_LEAVES // 2:
            bases.append(base)
            ancestors |= base.ancestors
    return bases, ancestors


def draw_struct(draw, number, earlier):
    name = f"S{number}"
    attribute = draw(st.sampled_from(["", "", "", "__align__(16)", "__align__(32)", "packed"]))
    packed = attribute == "packed"
    bases, ancestors = draw_bases(draw, [] if packed else earlier)
    leaves = [leaf for base in bases for leaf in base.leaves]
    groups = [SCALAR_TYPES] if packed else filter(None, [SCALAR_TYPES, VECTOR_TYPES, earlier])
    member_types = st.one_of(*map(st.sampled_from, groups))
    lines, has_long_double = [], False
    for position in range(draw(st.integers(1, 5))):
        member, field = draw(member_types), f"m{number}_{position}"
        shape = draw(st.sampled_from([(), (), (), (1,), (3,), (2, 2)]))
        align = 0 if packed else draw(st.sampled_from([0, 0, 0, 0, 8, 16]))
        inside = [
            ((field, index, *path), dtype)
            for index in np.ndindex(shape)
            for path, dtype in member.leaves
        ]
        if len(leaves) + len(inside) > MOST_LEAVES:
            member, shape, inside = SCALAR_TYPES[1], (), [((field,), PLAIN_CHAR)]
        leaves += inside
        has_long_double |= member.has_long_double
        specifier = f"alignas({align}) alignas({member.name}) " if align else ""
        lines.append(f"{specifier}{member.name} {field}{subscripts(shape)};")
    if draw(st.booleans()):  # a class derived from this one may then reuse its tail padding
        lines.append(f"__device__ {name}() {{}}")
    heading = f"{'__attribute__((packed))' if packed else attribute} {name}"
    heading += " : " + ", ".join(base.name for base in bases) if bases else ""
    definition = f"struct {heading} {{ {' '.join(lines)} }};"
    if draw(st.booleans()):
        name, definition = f"inner::{name}", f"namespace inner {{ {definition} }}"
    return CType(name, leaves, ancestors | {name}, definition, has_long_double)


@st.composite
def structs(draw):
    made = []
    for number in range(STRUCTS_PER_SOURCE):
        made.append(draw_struct(draw, number, list(made)))
    return made


def subscripts(index):
    return "".join(f"[{each}]" for each in index)


def device_code(number, struct):
    """The reads are volatile, since CUDA 13.0 merges loads wrongly: ptxas can lose half of a packed
    double, and a long double leads to wide loads that are misaligned."""
    members = (
        "".join(f".{step}" if isinstance(step, str) else subscripts(step) for step in path)
        for path, _ in struct.leaves
    )
    reads = "".join(f"*out++ = (double)s{member}; " for member in members)
    return f"""{struct.definition}
        __constant__ {struct.name} symbol{number}[2];
        __device__ __forceinline__ void read{number}(const volatile {struct.name} &s,
                                                     double *out) {{
            {reads} *out = (size_t)(&s + 1) - (size_t)&s;
        }}
        __global__ void check{number}({struct.name} value, const {struct.name} *array,
                                      double (*out)[{len(struct.leaves) + 1}]) {{
            read{number}(value, out[0]);
            read{number}(array[1], out[1]);
            read{number}(symbol{number}[1], out[2]);
        }}
    """


def fill(record, struct, random):
    """Gives every number in the record a value, and returns the values."""
    values = []
    for path, dtype in struct.leaves:
        leaf = record
        for step in path:
            leaf = leaf[step] if isinstance(step, str) else leaf[(*step, ...)]
        assert leaf.dtype == dtype and leaf.shape == (), path
        low, high = {"b": (0, 2), "u": (128, 256)}.get(leaf.dtype.kind, (-100, 100))
        leaf[...] = random.integers(low, high)
        values.append(float(leaf))
    return values


@hypothesis.settings(max_examples=6, phases=["generate"])
@hypothesis.given(structs())
def test_kernels_read_what_numpy_wrote(structs):
    source = PRELUDE + "".join(device_code(*each) for each in enumerate(structs))
    random = np.random.default_rng(0)
    with cx.compile(source) as module:
        for number, struct in enumerate(structs):
            dtype = module.dtype(struct.name)
            records = np.zeros((3, 2), dtype)
            expected = [
                [*fill(records[row, 1, ...], struct, random), dtype.itemsize] for row in range(3)
            ]
            module.get_global(f"symbol{number}").copy_from(records[2])
            out = np.zeros((3, len(struct.leaves) + 1))
            module.get_function(f"check{number}")(records[0, 1], records[1], out, block=1)
            np.testing.assert_array_equal(out, expected, err_msg=struct.definition)
