"""Random structs with every kind of member: whatever Python gives for one, a kernel reads."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from host_abi import PLAIN_CHAR

import cuda_ext as cx

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

STRUCTS_PER_SOURCE = 10
MOST_READS = 40
PRELUDE = """
#include <cuda_fp8.h>
#include <cuda/std/array>
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <cuda/std/tuple>
#include <cuda/std/utility>
namespace s = cuda::std;
enum class Level : signed char { low, high = 5 };
enum Plain { zero, one };
typedef int (*Op)(int);
__device__ int twice(int v) { return 2 * v; }
__device__ int negated(int v) { return -v; }
__device__ Op ops[2] = {twice, negated};
"""


class Kind(NamedTuple):
    """`reads` are C++ expressions with @ for the value. `make(random, module)` gives a Python
    value, and the numbers that the reads must then find."""

    name: str
    reads: list
    make: Callable
    definition: str = ""


def number(name, low, high):
    def make(random, module):
        value = int(random.integers(low, high, endpoint=True))
        return value, [value]

    return Kind(name, ["@"], make)


def choice(name, read, values):
    def make(random, module):
        value = list(values)[random.integers(len(values))]
        return value, [values[value]]

    return Kind(name, [read], make)


def function():
    def make(random, module):
        index = random.integers(2)
        return module.symbols["ops"][index], [(14, -7)[index]]

    return Kind("Op", ["@(7)"], make)


def over_array(name, reads, expected, view=lambda buffer: buffer):
    def make(random, module):
        array = random.integers(-99, 99, (3, 4)).astype("f4")
        return view(cx.to_device(array)), expected(array)

    return Kind(name, reads, make)


LEAVES = [
    number("char", np.iinfo(PLAIN_CHAR).min, np.iinfo(PLAIN_CHAR).max),
    number("unsigned short", 0, 65535),
    number("size_t", 0, 2**52),
    number("float", -999, 999),
    choice("Level", "(int)@", {"low": 0, "Level::high": 5, -3: -3}),
    choice("__nv_fp8_e4m3", "(float)@", {1.5: 1.5, -448: -448, 0.3: 0.3125}),
    choice("__nv_fp8_e5m2", "(float)@", {1.5: 1.5, -57344: -57344, 0.4: 0.375}),
    choice("s::add_pointer_t<const char>", "@[2]", {b"ab": 0, b"xyz": ord("z")}),
    function(),
    over_array("s::add_pointer_t<float>", ["@[5]"], lambda a: [a[1, 1]]),
    over_array("s::add_pointer_t<const float *>", ["@[2][1]"], lambda a: [a[2, 1]], list),
    over_array("s::span<const float>", ["@.size()", "@.back()"], lambda a: [12, a[2, 3]]),
    over_array("s::span<float4, 3>", ["@[1].z"], lambda a: [a[1, 2]]),
    over_array(
        "s::mdspan<float, s::extents<short, 3, s::dynamic_extent>>",
        ["@.extent(1)", "@(2, 1)"],
        lambda a: [4, a[2, 1]],
    ),
    over_array(
        "s::mdspan<float, s::extents<int, 4, 3>, s::layout_left>",
        ["@(3, 1)"],
        lambda a: [a[1, 3]],
        lambda buffer: buffer.T,
    ),
    over_array(
        "s::mdspan<const float, s::dextents<size_t, 2>, s::layout_stride>",
        ["@.extent(0)", "@(1, 2)"],
        lambda a: [2, a[2, 3]],
        lambda buffer: buffer.T[1::2],
    ),
]
BIT_FIELD_TYPES = {"unsigned char": 8, "short": 16, "int": 32, "unsigned": 32, "long long": 52}


def inside(kind, value):
    return [read.replace("@", value) for read in kind.reads]


def make_all(kinds, random, module):
    made = [kind.make(random, module) for kind in kinds]
    return [value for value, _ in made], [each for _, numbers in made for each in numbers]


def container(name, kinds, accessors):
    def make(random, module):
        values, numbers = make_all(kinds, random, module)
        return (list, tuple)[random.integers(2)](values), numbers

    reads = [read for kind, at in zip(kinds, accessors, strict=True) for read in inside(kind, at)]
    return Kind(name, reads, make)


def draw_type(draw, kinds):
    first, second = draw(st.sampled_from(kinds)), draw(st.sampled_from(LEAVES))
    both, count = f"{first.name}, {second.name}", draw(st.integers(1, 2))
    indices = [f"@[{i}]" for i in range(count)]
    options = [
        container(f"s::array<{first.name}, {count}>", [first] * count, indices),
        container(f"s::pair<{both}>", [first, second], ["@.first", "@.second"]),
        container(f"s::tuple<{both}>", [first, second], ["s::get<0>(@)", "s::get<1>(@)"]),
    ]
    return draw(st.sampled_from([first, first, first, *options]))


def draw_bit_field(draw):
    name = draw(st.sampled_from([*BIT_FIELD_TYPES, "bool", "Plain"]))
    if name not in BIT_FIELD_TYPES:
        return choice(name, "@", {0: 0, "one" if name == "Plain" else True: 1}), 1
    bits = draw(st.integers(1, BIT_FIELD_TYPES[name]))
    low = 0 if name.startswith("unsigned") else -(1 << bits - 1)
    return number(name, low, low + (1 << bits) - 1), bits


def draw_member(draw, field, kinds):
    """Its declaration, the kind and the name of what gets a value, and the union around that."""
    shape = draw(st.sampled_from(["plain", "plain", "bits", "bits", "union", "anonymous"]))
    if shape == "bits":
        kind, bits = draw_bit_field(draw)
        gap = draw(st.sampled_from(["", "", "int : 0;", "int : 3;"]))
        return f"{gap} {kind.name} {field} : {bits};", kind, field, None
    if shape == "plain":
        kind = draw_type(draw, kinds)
        return f"{kind.name} {field};", kind, field, None
    kind = draw(st.sampled_from(LEAVES[:5] + LEAVES[7:11]))
    body = f"union {{ double {field}_other; {kind.name} {field}_own; }}"
    if shape == "union":
        return f"{body} {field};", kind, f"{field}_own", field
    return f"{body};", kind, f"{field}_own", None


def draw_struct(draw, number, kinds):
    members, reads = [], []
    for position in range(draw(st.integers(1, 6))):
        member = draw_member(draw, f"m{position}", kinds)
        _, kind, field, union = member
        if not members or len(reads) + len(kind.reads) <= MOST_READS:
            members.append(member)
            reads += inside(kind, f"@.{union}.{field}" if union else f"@.{field}")

    def make(random, module):
        values, numbers = make_all([member[1] for member in members], random, module)
        record = {}
        for (_, _, field, union), value in zip(members, values, strict=True):
            record[union or field] = {field: value} if union else value
        return record, numbers

    body = " ".join(member[0] for member in members)
    return Kind(f"S{number}", reads, make, f"struct S{number} {{ {body} }};")


@st.composite
def structs(draw):
    made = []
    for number in range(STRUCTS_PER_SOURCE):
        made.append(draw_struct(draw, number, LEAVES + made))
    return made


def device_code(struct):
    name = struct.name
    reads = "".join(f"*out++ = (double)({read}); " for read in inside(struct, "v"))
    return f"""{struct.definition}
        __device__ const {name} *stored_{name};
        __device__ __noinline__ void read(const {name} &v, double *out) {{ {reads} }}
        __global__ void check_{name}({name} value, const {name} *array, double *out) {{
            read(value, out);
            read(array[1], out + {len(struct.reads)});
            read(*stored_{name}, out + {2 * len(struct.reads)});
        }}
    """


@hypothesis.settings(max_examples=3, phases=["generate"])
@hypothesis.given(structs())
def test_kernels_read_what_python_gave(structs):
    random = np.random.default_rng(0)
    with cx.compile(PRELUDE + "".join(map(device_code, structs))) as module:
        for struct in structs:
            values, expected = make_all([struct] * 3, random, module)
            stored = module.symbols[f"stored_{struct.name}"]
            dtype = module.dtype(struct.name)
            stored.copy_from(cx.to_device(values[2], dtype))
            array = cx.to_device([values[0], values[1]], dtype)
            out = np.full(len(expected), math.nan)
            module.kernels[f"check_{struct.name}"](values.pop(0), array, out, block=1)
            np.testing.assert_array_equal(out, expected, err_msg=struct.definition)
