"""The cases, by family. Each is a few PTX instructions that one thread runs.

A case reads operands named by kind and letter, such as `f32_a` and `i64_b`, and leaves its answer
in `d16`, `d32`, `d64` or the predicate `dp`. The kinds are the float types, `i16`, `i32`, `i64`,
`pred`, `count` (mostly a plausible shift), `byte`, `lane` (below 32), `few` (below 3) and `whole_`
before a float type. It may use `t16`, `t32`, `u32`, `t64`, `tp` and `up` as it likes, and has 16
bytes of its own at `cell` (global), `slot` (shared) and `spill` (local).
"""

import itertools
import re

BITS = {"f16x2": 32, "bf16x2": 32, "tf32": 32}
INTEGERS = "u16 s16 u32 s32 u64 s64"
ROUNDINGS = ".rn .rz .rm .rp"


def bits(ctype):
    return BITS.get(ctype) or max(int(re.sub(r"\D", "", ctype)), 16)


def register(ctype, letter):
    if letter == "d":
        return "dp" if ctype == "pred" else f"d{bits(ctype)}"
    return f"i{bits(ctype)}_{letter}" if re.fullmatch(r"[bsu]\d+", ctype) else f"{ctype}_{letter}"


def expand(template, **choices):
    """Every combination of the space-separated choices, where `-` is the empty one.

    `<t:a>` is operand a of the type chosen for `t`, and `<t:d>` the result.
    """
    for values in itertools.product(*(choice.split() for choice in choices.values())):
        chosen = {key: value.strip("-") for key, value in zip(choices, values, strict=True)}
        text = re.sub(r"<(\w+):(\w)>", lambda m, c=chosen: register(c[m[1]], m[2]), template)
        yield re.sub(r"<(\w+)>", lambda m, c=chosen: c[m[1]], text)


UNARY, BINARY, TERNARY = " <t:d>, <t:a>", " <t:d>, <t:a>, <t:b>", " <t:d>, <t:a>, <t:b>, <t:c>"


def integer():
    yield from expand("<op>.<t>" + BINARY, op="add sub mul.lo mul.hi min max", t=INTEGERS)
    nonzero = "setp.eq.<t> tp, <t:b>, 0; selp.<t> <t:d>, 7, <t:b>, tp; "
    yield from expand(nonzero + "<op>.<t> <t:d>, <t:a>, <t:d>", op="div rem", t=INTEGERS)
    yield from expand("<op>.<t>" + BINARY, op="div rem", t="u32 s32 u64 s64")
    yield from expand("<op>.<t>" + TERNARY, op="mad.lo mad.hi sad", t=INTEGERS)
    yield from expand("<op>.<t>" + UNARY, op="neg abs", t="s16 s32 s64")
    yield from expand("<op>.sat.<t>" + BINARY, op="add sub", t="s32")
    yield from expand("<op>.hi.sat.<t>" + TERNARY, op="mad mad24", t="s32")
    yield from expand("mul24.<h>.<t>" + BINARY, h="lo hi", t="u32 s32")
    yield from expand("mad24.<h>.<t>" + TERNARY, h="lo hi", t="u32 s32")
    for narrow, wide in (("u16 s16", "u32"), ("u32 s32", "u64")):
        yield from expand("mul.wide.<t> <w:d>, <t:a>, <t:b>", t=narrow, w=wide)
        yield from expand("mad.wide.<t> <w:d>, <t:a>, <t:b>, <w:c>", t=narrow, w=wide)
    yield from expand("<op>.<t>.<u>" + TERNARY, op="dp4a dp2a.lo dp2a.hi", t="u32 s32", u="u32 s32")
    for template in (
        "<first>.cc.<t> <t:d>, <t:a>, <t:b>; <second>.<t> <t:d>, <t:c>, <t:d>",
        "<first>.cc.<t> <t:d>, <t:c>, <t:b>; <second>.cc.<t> <t:d>, <t:a>, <t:b>; "
        "<second>.<t> <t:d>, <t:d>, 0",
    ):
        yield from expand(template, first="add sub", second="addc subc", t="u32 s32 u64")
    yield from expand(
        "mad.<h>.cc.<t>" + TERNARY + "; madc.<g>.cc.<t> <t:d>, <t:b>, <t:c>, <t:d>; "
        "madc.<h>.<t> <t:d>, <t:a>, <t:c>, <t:d>",
        h="lo hi",
        g="lo hi",
        t="u32 s32 u64 s64",
    )


def logic():
    yield from expand("<op>.<t>" + BINARY, op="and or xor", t="pred b16 b32 b64")
    yield from expand("not.<t>" + UNARY, t="pred b16 b32 b64")
    yield from expand("cnot.<t>" + UNARY, t="b16 b32 b64")
    yield from expand("lop3.<t>" + TERNARY + ", <table>", t="b32", table="0 0x1A 0x96 0xE8 0xFE")
    yield from expand("shl.<t> <t:d>, <t:a>, count_b", t="b16 b32 b64")
    yield from expand("shr.<t> <t:d>, <t:a>, count_b", t="b16 b32 b64 " + INTEGERS)
    yield from expand("shf.<way>.<m>.b32 d32, i32_a, i32_b, count_c", way="l r", m="clamp wrap")
    yield from expand("<op>.<t> d32, <t:a>", op="popc clz", t="b32 b64")
    yield from expand("bfind<m>.<t> d32, <t:a>", m="- .shiftamt", t="u32 s32 u64 s64")
    yield from expand("brev.<t>" + UNARY, t="b32 b64")
    for count in ("lane", "byte"):
        yield from expand(f"bfe.<t> <t:d>, <t:a>, {count}_b, {count}_c", t="u32 s32 u64 s64")
        yield from expand(f"bfi.<t>{BINARY}, {count}_b, {count}_c", t="b32 b64")
    yield "sub.s32 t32, lane_c, 16; fns.b32 d32, i32_a, lane_b, t32"
    yield from expand("szext.<m>.<t> d32, i32_a, count_b", m="clamp wrap", t="u32 s32")
    yield from expand("bmsk.<m>.b32 d32, count_a, count_b", m="clamp wrap")
    yield from expand("prmt.b32<m> d32, i32_a, i32_b, i32_c", m="- .f4e .b4e .rc8 .ecl .ecr .rc16")
    yield "mov.b32 d32, {i16_a, i16_b}"
    yield "mov.b64 d64, {i32_a, i32_b}"
    yield "mov.b64 d64, {i16_a, i16_b, i16_c, i16_a}"
    yield "mov.b64 {t32, d32}, i64_a"
    yield "mov.b64 {_, t16, d16, _}, i64_a"
    yield "mov.b32 {_, d16}, i32_a"


def video():
    signs = {"t": "u32 s32", "u": "u32 s32"}
    simd = "vadd vsub vabsdiff vmin vmax vavrg"
    yield from expand(
        "<op><n>.<t>.<u>.<u><m>" + TERNARY, op=simd, n="2 4", m="- .sat .add", **signs
    )
    yield from expand(
        "vset<n>.<t>.<t>.<c><m>" + TERNARY, n="2 4", c="eq lt ge", m="- .add", t="u32 s32"
    )
    scalar = "vadd vsub vabsdiff vmin vmax"
    yield from expand("<op>.<t>.<u>.<u><m>" + BINARY, op=scalar, m="- .sat", **signs)
    yield from expand("<op>.<t>.<t>.<t>.add" + TERNARY, op=scalar, t="u32 s32")
    yield from expand("<op>.<t>.<t>.<t>.<m>" + TERNARY, op="vmin vmax", m="min max", t="u32 s32")
    yield from expand("vset.<t>.<u>.<c>" + BINARY, c="ne le gt", **signs)
    shift = "<op>.<t>.<t>.u32.<m>.add d32, i32_a, count_b, i32_c"
    yield from expand(shift, op="vshl vshr", t="u32 s32", m="clamp wrap")


def video_selectors():
    """Bytes and halves picked from the operands, and merged into the result."""
    signs, parts = {"t": "u32 s32", "u": "u32 s32"}, {"a": "- .b1 .h1", "b": ".b3 .h0"}
    operands = " d32, i32_a<a>, i32_b<b>"
    yield from expand("<op>.<t>.<u>.<t>" + operands, op="vadd vabsdiff vmin", **signs, **parts)
    yield from expand("vset.<t>.<u>.lt.add" + operands + ", i32_c", **signs, **parts)
    yield from expand("vshr.<t>.<t>.u32.wrap" + operands, t="u32 s32", **parts)
    merge = "<op>.<t>.<u>.<u><m> d32<d>, i32_a.b0, i32_b.<b>, i32_c"
    yield from expand(merge, op="vadd vsub", m="- .sat", d=".b0 .b2 .h1", b="b1 h1", **signs)
    simd = "<op><n>.<t>.<t>.<t><m> d32<d>, i32_a<a>, i32_b<b>, i32_c"
    common = {"op": "vadd vabsdiff", "t": "u32 s32", "m": "- .sat .add"}
    yield from expand(simd, n="2", d=".h0 .h1 .h10", a=".h02", b=".h11", **common)
    yield from expand(simd, n="4", d=".b0 .b31 .b3210", a=".b0714", b=".b2266", **common)
    for negations in (
        "i32_a<a>, i32_b<b>, i32_c",
        "-i32_a<a>, i32_b<b>, i32_c",
        "i32_a<a>, i32_b<b>, -i32_c",
    ):
        scaling = "- .sat .shr7 .sat.shr15"
        yield from expand(
            "vmad.<t>.<t>.<u><m> d32, " + negations, m=scaling, a="- .b1", b=".h1", **signs
        )
    yield from expand("vmad.<t>.<t>.<u>.po<m>" + TERNARY, m="- .sat .shr15", **signs)


def single():
    modes = {"r": ROUNDINGS, "z": "- .ftz", "t": "f32"}
    yield from expand("<op><r><z><s>.<t>" + BINARY, op="add sub mul", s="- .sat", **modes)
    yield from expand("<op><r><z><s>.<t>" + TERNARY, op="fma mad", s="- .sat", **modes)
    yield from expand("div<r><z>.<t>" + BINARY, **modes)
    yield from expand("<op><r><z>.<t>" + UNARY, op="sqrt rcp", **modes)
    yield from expand("<op><z>.<t>" + UNARY, op="neg abs", z="- .ftz", t="f32")
    yield from expand("<op><z><n>.<t>" + BINARY, op="min max", z="- .ftz", n="- .NaN", t="f32")
    yield from expand("copysign.<t>" + BINARY, t="f32")
    classes = "finite infinite number notanumber normal subnormal"
    yield from expand("testp.<c>.<t> dp, <t:a>", c=classes, t="f32 f64")


def double():
    yield from expand("<op><r>.<t>" + BINARY, op="add sub mul div", r=ROUNDINGS, t="f64")
    yield from expand("fma<r>.<t>" + TERNARY, r=ROUNDINGS, t="f64")
    yield from expand("<op><r>.<t>" + UNARY, op="sqrt rcp", r=ROUNDINGS, t="f64")
    yield from expand("<op>.<t>" + UNARY, op="neg abs", t="f64")
    yield from expand("<op>.<t>" + BINARY, op="min max copysign", t="f64")


def half():
    halves = {"z": "- .ftz", "t": "f16 f16x2"}
    yield from expand("<op>.rn<z><s>.<t>" + BINARY, op="add sub mul", s="- .sat", **halves)
    yield from expand("fma.rn<z><s>.<t>" + TERNARY, s="- .sat .relu", **halves)
    yield from expand("<op><z>.<t>" + UNARY, op="neg abs", **halves)
    yield from expand("<op><z><n>.<t>" + BINARY, op="min max", n="- .NaN", **halves)
    yield from expand("fma.rn<s>.<t>" + TERNARY, s="- .relu", t="bf16 bf16x2")
    yield from expand("<op>.<t>" + UNARY, op="neg abs", t="bf16 bf16x2")
    yield from expand("<op><n>.<t>" + BINARY, op="min max", n="- .NaN", t="bf16 bf16x2")


def contraction():
    """A mul and an add with no rounding mode, which ptxas may fuse."""
    product = "{ .reg .<t> m, n; mul.<t> m, <t:a>, <t:b>; "
    for rest in (
        "add.<t> <t:d>, m, <t:c>",
        "sub.<t> <t:d>, m, <t:c>",
        "sub.<t> <t:d>, <t:c>, m",
        "add.rn.<t> <t:d>, m, <t:c>",
        "neg.<t> n, m; add.<t> <t:d>, n, <t:c>",
        "mul.<t> n, <t:c>, <t:c>; sub.<t> <t:d>, m, n",
        "mul.<t> n, <t:c>, <t:c>; add.<t> <t:d>, n, m",
        "add.<t> n, m, <t:c>; sub.<t> <t:d>, n, m",
        "add.<t> n, m, <t:c>; max.<t> <t:d>, n, m",
        "mov.b<s> n, m; add.<t> <t:d>, <t:c>, n",
        "add.<t> <t:d>, m, m",
        "mul.<t> n, m, <t:c>; add.<t> <t:d>, n, <t:a>",
        "add.<t> n, m, <t:c>; add.<t> <t:d>, m, <t:b>; max.<t> <t:d>, <t:d>, n",
        "mov.b<s> <t:d>, <t:c>; @pred_a add.<t> <t:d>, m, <t:c>",
    ):
        for ctype in ("f32", "f64", "f16", "f16x2"):
            yield from expand(product + rest + "; }", t=ctype, s=str(bits(ctype)))
    both = "mul<m>.f32 t32, f32_a, f32_b; add<a>.f32 d32, t32, f32_c"
    yield from expand(both, m="- .ftz .sat .rn", a="- .ftz .sat")


def comparison():
    ordered, unordered = "eq ne lt le gt ge", " equ neu ltu leu gtu geu num nan"
    yield from expand("setp.<c>.<t> dp, <t:a>, <t:b>", c=ordered, t=INTEGERS)
    yield from expand("setp.<c>.<t> dp, <t:a>, <t:b>", c="lo ls hi hs", t="u16 u32 u64")
    yield from expand("setp.<c>.<t> dp, <t:a>, <t:b>", c="eq ne", t="b16 b32 b64")
    yield from expand("setp.<c>.<t> dp, <t:a>, <t:b>", c=ordered + unordered, t="f16 f32 f64")
    yield from expand("setp.<c>.ftz.<t> dp, <t:a>, <t:b>", c="eq ltu", t="f16 f32")
    for outputs in ("dp|tp", "tp|dp"):
        yield from expand(
            f"setp.lt.<op>.<t> {outputs}, <t:a>, <t:b>, <n>pred_c",
            op="and or xor",
            n="- !",
            t="s32 f32 f16x2",
        )
    sources = "u16 s32 u64 f16 f32 f64"
    yield from expand("set.<c>.<u>.<t> <u:d>, <t:a>, <t:b>", c="le ne", u="u32 s32 f16", t=sources)
    yield from expand("set.gt.xor.f32.<t> d32, <t:a>, <t:b>, pred_c", t="s32 f32 f64")
    yield from expand("set.<c>.<u>.f16x2 d32, f16x2_a, f16x2_b", c="eq geu", u="f16x2 u32")
    yield from expand("selp.<t>" + BINARY + ", pred_c", t="b16 s32 u64 f32 f64")
    yield from expand("slct.<t>.<u>" + BINARY + ", <u:c>", t="b16 f32 u64", u="s32 f32")
    yield "slct.ftz.u32.f32 d32, i32_a, i32_b, f32_c"


def conversion():
    whole, convert = "u8 s8 " + INTEGERS, ".<t>.<u> <t:d>, <u:a>"
    integral = ".rni .rzi .rmi .rpi"
    yield from expand("cvt" + convert, t=whole, u=whole)
    for to, source in itertools.permutations(whole.split(), 2):
        if int(to[1:]) <= int(source[1:]) or (to[0], source[0]) == ("u", "s"):
            yield from expand("cvt.sat" + convert, t=to, u=source)
    yield from expand("cvt.<t>.<u> d64, i64_a", t="s8 u16 s32 u32", u="s8 u16 s32")
    yield from expand("cvt<r>" + convert, r=ROUNDINGS, t="f16 f32 f64", u=whole)
    yield from expand("cvt.rn.sat" + convert, t="f16 f32 f64", u="s32")
    yield from expand("cvt<r>" + convert, r=integral, t=whole, u="f16 f32 f64")
    yield from expand("cvt<r>.ftz" + convert, r=integral, t="s32 u64 f32", u="f32")
    yield from expand("cvt<r><s>.<t>.<t>" + UNARY, r=integral, s="- .sat", t="f16 f32 f64")
    yield from expand("cvt.sat.<t>.<t>" + UNARY, t="f16 f32 f64")
    yield from expand("cvt<r><m>" + convert, r=ROUNDINGS, m="- .ftz .sat", t="f16", u="f32")
    yield from expand("cvt<r><m>" + convert, r=ROUNDINGS, m="- .ftz .sat", t="f32", u="f64")
    yield from expand("cvt<r>" + convert, r=ROUNDINGS, t="f16", u="f64")
    yield from expand("cvt<m>" + convert, m="- .sat", t="f32 f64", u="f16")
    yield from expand("cvt<m>" + convert, m="- .ftz .sat", t="f64", u="f32")
    yield "cvt.ftz.f32.f32 d32, f32_a"
    yield "cvt.f32.bf16 d32, bf16_a"
    narrowing = {"r": ".rn .rz", "m": "- .relu .satfinite .relu.satfinite"}
    yield from expand("cvt<r><m>.<t>.f32 d16, f32_a", t="f16 bf16", **narrowing)
    yield from expand("cvt<r><m>.<t>.f32 d32, f32_a, f32_b", t="f16x2 bf16x2", **narrowing)
    yield from expand("cvt.rna<m>.tf32.f32 d32, f32_a", m="- .satfinite")
    yield from expand("cvt.pack.sat.<to>.s32 d32, i32_a, i32_b", to="u16 s16")
    yield from expand("cvt.pack.sat.<to>.s32.b32 d32, i32_a, i32_b, i32_c", to="u8 s8 u4 s4 u2 s2")


def memory():
    for space, place in ((".global", "cell"), (".shared", "slot"), (".local", "spill")):
        fill = f"st{space}.v2.b64 [{place}], {{i64_a, i64_b}}; "
        read = f"; ld{space}.b64 d64, [{place}+8]"
        yield from expand(f"{fill}ld{space}.<t> d64, [{place}+8]", t="u8 s8 b8 " + INTEGERS)
        yield from expand(f"{fill}ld{space}.<t> d32, [{place}+4]", t="u8 s8 u16 s16 f32")
        yield from expand(f"{fill}ld{space}.v4.<t> {{_, t32, d32, u32}}, [{place}]", t="s8 u16 b32")
        yield from expand(f"{fill}st{space}.<t> [{place}+12], i64_c{read}", t="u8 s16 b32")
        yield f"{fill}st{space}.v2.u16 [{place}+8], {{i32_a, i32_b}}{read}"
        generic = f"{fill}cvta{space}.u64 t64, {place}; "
        yield f"{generic}st.u16 [t64+10], i16_c{read}"
        yield f"{generic}ld.volatile.s16 d32, [t64+6]"
        yield f"{generic}cvta.to{space}.u64 t64, t64; ld{space}.u32 d32, [t64+12]"
        yield from expand(generic + "isspacep.<s> dp, t64", s="global shared local")
    yield from expand(
        "st.global.v2.b64 [cell], {i64_a, i64_b}; membar.gl; min.u32 t32, lane_a, 16; "
        "cp.async.ca.shared.global [slot], [cell], 16<part>; cp.async.wait_all; "
        "ld.shared.b64 d64, [slot+8]",
        part="- ,t32 ,pred_a",
    )


def atomic():
    forms = [("add min max", "u32 s32 u64"), ("min max", "s64"), ("inc dec", "u32")]
    forms += [("and or xor exch", "b32 b64"), ("add", "f32 f64"), ("add.noftz", "f16 f16x2")]
    for space, place in ((".global", "cell"), (".shared", "slot")):
        for op, types in forms:
            for ctype in types.split():
                store = f"st{space}.b{bits(ctype)} [{place}], <t:a>; "
                load = f"; ld.volatile{space}.b{bits(ctype)} <t:d>, [{place}]"
                update = f"atom{space}.<op>.<t> <t:d>, [{place}], <t:b>"
                yield from expand(store + update + load, op=op, t=ctype)
                yield from expand(store + update, op=op.split()[0], t=ctype)
                reduce = f"red{space}.<op>.<t> [{place}], <t:b>"
                yield from expand(store + reduce + load, op=op.split()[0], t=ctype)
        yield from expand(
            f"st{space}.<t> [{place}], <t:a>; atom{space}.cas.<t> <t:d>, [{place}], <t:b>, <t:c>; "
            f"ld.volatile{space}.<t> <t:d>, [{place}]",
            t="b16 b32 b64",
        )


def warp():
    for outputs in ("d32|tp", "t32|dp"):
        yield from expand(
            f"shfl.sync.<m>.b32 {outputs}, i32_a, <b>, <c>, -1",
            m="up down bfly idx",
            b="5 lane_b",
            c="0 31 0x1800 0x181F 0x1007 lane_c",
        )
    # Three groups, each with its own mask; then one group while the other lanes stay away.
    groups = "match.any.sync.b32 u32, few_c, -1; "
    some = "mov.b32 d32, 0; vote.sync.ballot.b32 u32, pred_c, -1; @pred_c "
    for start in (groups, some):
        yield from expand(
            start + "redux.sync.<op>.<t> d32, i32_a, u32", op="add min max", t="u32 s32"
        )
        yield from expand(start + "redux.sync.<op>.b32 d32, i32_a, u32", op="and or xor")
        yield from expand(start + "vote.sync.ballot.b32 d32, <n>pred_a, u32", n="- !")
        yield from expand(start + "match.<m>.sync.b32 d32, few_a, u32", m="any all")
        yield from expand(start + "match.<m>.sync.b64 d32, i64_a, u32", m="any all")
    yield groups + "match.all.sync.b64 t32|dp, i64_a, u32"
    yield groups + "bfind.u32 t32, u32; shfl.sync.idx.b32 d32, i32_a, t32, 31, u32"
    rare = "setp.<c>.u32 tp, lane_a, 0; vote.sync.<m>.pred dp, tp, u32"
    yield from expand(groups + rare, c="eq ne", m="all any uni")
    yield "barrier.red.popc.u32 d32, 0, pred_a"
    yield from expand(
        "setp.<c>.u32 tp, byte_a, 0; bar.red.<m>.pred dp, 1, 128, tp", c="eq ne", m="and or"
    )
    special = "laneid tid.x tid.y ntid.x ntid.z ctaid.x nctaid.x nctaid.y dynamic_smem_size"
    yield from expand("mov.u32 d32, %<r>", r=special)
    yield from expand("mov.u32 d32, %lanemask_<r>", r="eq lt le gt ge")


def matrix():
    def vector(kind, count, skip):
        return "{" + ", ".join(f"{kind}_{letter}" for letter in "abcdefghij"[skip:][:count]) + "}"

    def results(count):
        for position in range(count):
            yield "{" + ", ".join("<d>" if i == position else f"r{i}" for i in range(count)) + "}"

    whole = {"f16": "whole_f16x2", "bf16": "whole_bf16x2", "tf32": "whole_f32"}
    whole |= {"f32": "whole_f32", "f64": "whole_f64"}
    for form, a_count, b_count, c_count in (
        ("m16n8k8.f16.f16.f16.f16", 2, 1, 2),
        ("m16n8k16.f16.f16.f16.f16", 4, 2, 2),
        ("m16n8k16.f32.f16.f16.f32", 4, 2, 4),
        ("m16n8k8.f32.bf16.bf16.f32", 2, 1, 4),
        ("m16n8k16.f32.bf16.bf16.f32", 4, 2, 4),
        ("m16n8k4.f32.tf32.tf32.f32", 2, 1, 4),
        ("m16n8k8.f32.tf32.tf32.f32", 4, 2, 4),
        ("m8n8k4.f64.f64.f64.f64", 1, 1, 2),
        ("m8n8k16.s32.s8.u8.s32", 1, 1, 2),
        ("m16n8k16.s32.u8.s8.s32", 2, 1, 4),
        ("m16n8k32.s32.s8.s8.s32.satfinite", 4, 2, 4),
        ("m8n8k32.s32.s4.u4.s32", 1, 1, 2),
        ("m16n8k64.s32.u4.s4.s32", 4, 2, 4),
        ("m8n8k128.s32.b1.b1.s32.xor.popc", 1, 1, 2),
        ("m16n8k256.s32.b1.b1.s32.and.popc", 4, 2, 4),
    ):
        shape, total, factor = form.split(".")[:3]
        size, kind = 64 if total == "f64" else 32, whole.get(factor, "i32")
        inputs = [vector(kind, a_count, 0), vector(kind, b_count, 4)]
        inputs.append(vector(whole.get(total, "i32"), c_count, 6))
        name = "mma.sync.aligned." + form.replace(shape, shape + ".row.col")
        for outputs in results(c_count):
            text = f"{{ .reg .b{size} r0, r1, r2, r3; {name} {outputs}, {', '.join(inputs)}; }}"
            yield from expand(text, d=f"d{size}")
    fill = "st.shared.v2.b64 [slot], {i64_c, i64_d}; bar.warp.sync -1; "
    for count in (1, 2, 4):
        for outputs in results(count):
            load = f"ldmatrix.sync.aligned.m8n8.x{count}<m>.shared.b16 {outputs}, [slot]"
            text = f"{{ .reg .b32 r0, r1, r2, r3; {fill}{load}; bar.warp.sync -1; }}"
            yield from expand(text, m="- .trans", d="d32")
    yield "movmatrix.sync.aligned.m8n8.trans.b16 d32, i32_c"


def sm_90():
    """What the CPU device runs although sm_80 lacks it."""
    yield from expand("<op>.rn.<t>" + BINARY, op="add sub mul", t="bf16 bf16x2")
    yield from expand("setp.<c>.bf16 dp, bf16_a, bf16_b", c="eq lt geu")
    yield from expand("set.<c>.<t>.<t>" + BINARY, c="eq gtu", t="bf16 bf16x2")
    yield from expand(
        "<op><n>.xorsign.abs.<t>" + BINARY, op="min max", n="- .NaN", t="f32 f16 bf16x2"
    )
    yield from expand("<op>.relu.<t>" + BINARY, op="min max", t="s32")
    yield from expand("cvt<r>.bf16.<u> d16, <u:a>", r=ROUNDINGS, u="f16 f32 f64 s16 u32 s64")
    yield from expand("cvt<r>.<t>.bf16 <t:d>, bf16_a", r=".rni .rmi", t="bf16 u16 s32 s64")
    yield "cvt.f64.bf16 d64, bf16_a"
    yield from expand("cvt<r><m>.tf32.f32 d32, f32_a", r=".rn .rz", m="- .relu")


# Scalar video instructions that an H200 answers otherwise than the ISA says, and their kin.
_UNFAITHFUL = re.compile(
    r"v(add|sub)\.\S*(\.sat d32\.| d32\.h1)|vadd\.u32\.u32\.u32\.sat"
    r"|vmad\.\w+(?!\.s32\.s32)\.\w+\.\w+(\.po)?\.(sat|shr)"
)
UNFAITHFUL = list(filter(_UNFAITHFUL.match, [*video(), *video_selectors()]))
FAMILIES = {
    family.__name__: [case for case in dict.fromkeys(family()) if not _UNFAITHFUL.match(case)]
    for family in (
        integer, logic, video, video_selectors, single, double, half, contraction, comparison,
        conversion, memory, atomic, warp, matrix, sm_90,
    )
}  # fmt: skip
