"""Turns cases into a PTX module."""

import re

from .cases import bits
from .operands import THREADS

BLOCK = 128
CASES_PER_KERNEL = 32
OPERAND = re.compile(r"\b(\w+)_([a-j])\b")

PROLOGUE = f"""(.param .u64 inputs, .param .u64 outputs, .param .u64 cells) {{
.reg .b64 in, out, cell, slot, spill, t64, d64;
.reg .b32 t32, u32, d32;
.reg .b16 t16, d16;
.reg .pred tp, up, dp;
.shared .align 16 .b8 slots[{16 * BLOCK}];
.local .align 16 .b8 frame[16];
ld.param.u64 in, [inputs];
ld.param.u64 out, [outputs];
ld.param.u64 cell, [cells];
mov.u64 slot, slots;
mov.u64 spill, frame;
mov.u32 t32, %tid.x;
mov.u32 u32, %ctaid.x;
mad.wide.u32 slot, t32, 16, slot;
mad.lo.u32 t32, u32, {BLOCK}, t32;
mad.wide.u32 in, t32, 8, in;
mad.wide.u32 out, t32, 8, out;
mad.wide.u32 cell, t32, 16, cell;
"""


def load(kind, letter, offset):
    """Volatile, so that the assembler shares nothing between two cases."""
    name, place = f"{kind}_{letter}", f"[in+{offset}]"
    if kind == "pred":
        return (
            f".reg .pred {name}; ld.volatile.global.b32 t32, {place}; setp.ne.b32 {name}, t32, 0;"
        )
    size = bits(kind.removeprefix("whole_")) if re.search(r"\d", kind) else 32
    return f".reg .b{size} {name}; ld.volatile.global.b{size} {name}, {place};"


def store(case, offset):
    size, place = re.search(r"\bd(16|32|64|p)\b", case)[1], f"[out+{offset}]"
    if size == "p":
        return f"selp.b32 d32, 1, 0, dp; st.global.b32 {place}, d32;"
    return f"st.global.b{size} {place}, d{size};"


def build(cases, target, threads=THREADS):
    """The PTX, and the operands in the order in which it expects them."""
    operands = sorted({found for case in cases for found in OPERAND.findall(case)})
    text = [f".version 8.1\n.target sm_{target}\n.address_size 64"]
    for start in range(0, len(cases), CASES_PER_KERNEL):
        text.append(f".visible .entry cases_{start}{PROLOGUE}")
        for row, case in enumerate(cases[start : start + CASES_PER_KERNEL], start):
            loads = [
                load(*used, 8 * threads * operands.index(used))
                for used in sorted(set(OPERAND.findall(case)))
            ]
            body = case if case.endswith("}") and case.startswith("{") else case + ";"
            text.append(" ".join(["{", *loads, body, store(case, 8 * threads * row), "}"]))
        text.append("ret;\n}")
    return "\n".join(text), operands
