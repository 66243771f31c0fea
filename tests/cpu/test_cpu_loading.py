"""How the CPU device reads and links PTX, and what it refuses."""

import numpy as np
import pytest

import cuda_ext as cx

pytestmark = pytest.mark.cpu_device

HEAD = ".version 8.0\n.target sm_80\n.address_size 64\n"
REGISTERS = ".reg .b32 %r<4>; .reg .b64 %rd<4>; .reg .pred p;"


def kernel(body, name="k"):
    """It stores %r0 at its argument."""
    return f""".visible .entry {name}(.param .u64 out) {{ {REGISTERS} mov.b32 %r0, 7; {body}
        ld.param.u64 %rd0, [out]; st.global.b32 [%rd0], %r0; }}\n"""


def result(module, name="k"):
    out = np.zeros(1, "i4")
    module.get_function(name)(out, block=1)
    return out[0]


def function(linkage, name, value):
    return f"{linkage} .func (.param .b32 r) {name}() {{ st.param.b32 [r], {value}; }}\n"


def call(name):
    return f"{{ .param .b32 r; call (r), {name}; ld.param.b32 %r0, [r]; }}"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("wgmma.fence.sync.aligned;", "wgmma.fence"),
        ("elect.sync %r1|p, -1;", "elect.sync"),
        ("mov.u32 %r1, %cluster_ctarank;", "%cluster_ctarank"),
        ("barrier.cluster.arrive;", "barrier.cluster.arrive"),
        ("ld.shared::cluster.u32 %r1, [%rd1];", "shared::cluster"),
        ("{ .reg .b16 h; cvt.rn.satfinite.e4m3x2.f32 h, %r1, %r2; }", "e4m3x2"),
        ("{ .reg .b128 q; atom.exch.b128 q, [%rd1], q; }", "b128"),
        ("tex.cube.v4.f32.f32 {%r0,%r1,%r2,%r3}, [%rd1, {%r0,%r1,%r2,%r3}];", "tex.cube"),
    ],
)
def test_only_kernels_that_reach_an_unsupported_instruction_are_refused(text, named):
    helper = f".func (.param .b32 r) helper() {{ {REGISTERS} {text} }}\n"
    source = HEAD.replace("sm_80", "sm_90a") + helper + kernel(call("helper"), "bad") + kernel("")
    module = cx.Module(source)
    with pytest.raises(cx.NotSupportedError, match=named):
        result(module, "bad")
    assert result(module) == 7


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("frobnicate %r0;", "frobnicate is not a PTX instruction"),
        ("add.u32 %r0, %r1;", "expected ','"),
        ("add.u32 %r0, %r1, %r4;", "%r4 is not declared"),
        ("add.u64 %rd0, %r1, 1;", "32 bits where the instruction takes 64"),
        ("mov.u32 5, %r1;", "expected a name"),
        ("@%r1 ret;", "not a declared predicate"),
        ("bra nowhere;", "no label nowhere"),
        ("{ inner: } bra inner;", "no label inner"),
        ("again: again:", "declared twice"),
        ("mul.u32 %r0, %r1, %r2;", ".lo, .hi and .wide"),
        ("mov.b64 {%r0, %r1, %r2}, %rd1;", "3 pieces"),
        ("mov.u64 %rd1, 99999999999999999999;", "too large"),
        ("mov.u32 %r1, 1 / 0;", "divided by zero"),
        (".local .b8 big[600000];", "local memory"),
        (".local .align 3 .b8 odd[3];", "power of two"),
        (".global .u32 few[1] = {1, 2};", "too many initial values"),
        ("vadd.s32.s32.s32 %r1, %r2.b4, %r3;", "b4 is not a selector"),
        ("call k;", "not a declared device function"),
        ("{" * 70 + "}" * 70, "nested more than"),
        ("mov.u32 %r1, " + "(" * 70 + "1" + ")" * 70 + ";", "nested more than"),
    ],
    ids=lambda text: text[:24],
)
def test_malformed_ptx_is_named_with_its_line(body, reason):
    with pytest.raises(cx.ImageError, match=f"line 4.*{reason}"):
        cx.Module(HEAD + kernel(body))


HIDDEN = ".global .u32 hidden;"


@pytest.mark.parametrize(
    "text",
    [
        f'# 1 "{HIDDEN}"\n',
        '  #line 5 "a.cu" 3 4\r\n',
        '.global\n# 1 "a;}.cu"\n.u32 seen;',
        f'.file 1 "// {HIDDEN} /* # "',
        f'.file 1 "two\n{HIDDEN}\nlines"',
        '.file 1 "C:\\a\\"\n',
        '.file 1 "C:\\a\\" .global .u32 seen; .file 2 "b"',
        '.file 1 "C:\\a\\" // "\n',
        f'.file 1 "a\\"b {HIDDEN}", 1, 2',
    ],
)
def test_the_description_and_the_device_agree_on_line_markers_and_strings(text):
    read = "st.global.u32 [seen], 7; ld.global.u32 %r0, [seen];" if "seen" in text else ""
    module = cx.Module(f"{HEAD}{text} " + kernel(read + '\n# 9 "}"\n.pragma "}\\";'))
    assert list(module.symbols) == ["seen"] * bool(read) and result(module) == 7
    with pytest.raises(cx.ImageError, match="hidden is not declared"):
        cx.Module(f"{HEAD}{text} " + kernel("ld.global.u32 %r0, [hidden];"))


@pytest.mark.parametrize("line", ["#define X 1", "#if 0", "# 5", '# 1 "a.cu" .global .u32 x;'])
@pytest.mark.parametrize("in_body", [False, True])
def test_a_hash_line_that_ptxas_refuses_is_refused(line, in_body):
    text = kernel(f"\n{line}\n") if in_body else f"\n{line}\n" + kernel("")
    with pytest.raises(cx.ImageError, match="line 5.*only a line marker"):
        cx.Module(HEAD + text)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (kernel("mov.b32 %r0, 7L;"), "malformed"),
        (kernel("mov.b32 %r0, 7u;"), "malformed"),
        (kernel("") + ";", "found ';'"),
        (".global .u32 g[1+2];", "expected ']'"),
        (".entry k() .maxntid 64, 1, { ret; }", "expected an integer"),
        (".entry k() .maxntid 64 1 { ret; }", "found '1'"),
        (".target sm_80", "found '.target'"),
        (kernel("") + ".address_size 64", "found '.address_size'"),
    ],
)
def test_what_ptxas_refuses_does_not_pass_here(text, problem):
    with pytest.raises(cx.ImageError, match=problem):
        cx.Module(HEAD + text)


def test_versions():
    assert result(cx.Module(HEAD.replace("8.0", "9.9") + kernel(""))) == 7
    with pytest.raises(cx.ImageError, match=r"99\.9"):
        cx.Module(HEAD.replace("8.0", "99.9") + kernel(""))


def test_a_strong_definition_beats_a_weak_one_in_either_order():
    weak = HEAD + function(".weak", "f", 1) + kernel(call("f"))
    strong, other_weak = HEAD + function(".visible", "f", 2), HEAD + function(".weak", "f", 1)
    assert result(cx.link(weak, other_weak)) == 1
    assert result(cx.link(weak, strong)) == result(cx.link(strong, weak)) == 2


def test_internal_names_stay_apart_and_external_variables_are_shared():
    read = "ld.global.u32 %r1, [common]; add.u32 %r0, %r0, %r1;"
    sources = [
        HEAD + variable + function("", "f", value) + kernel(call("f") + read, name)
        for variable, value, name in (
            (".extern .global .u32 common;\n", 1, "first"),
            (".visible .global .u32 common = 40;\n", 2, "second"),
        )
    ]
    module = cx.link(*sources)
    assert (result(module, "first"), result(module, "second")) == (41, 42)


@pytest.mark.parametrize(
    "other",
    [
        function("", "wanted", 1),
        ".visible .func (.param .b64 r) wanted() { ret; }",
        function(".visible", "wanted", 1) * 2,
    ],
    ids=["undefined", "mismatched", "defined twice"],
)
def test_link_errors_name_the_function(other):
    caller = HEAD + ".extern .func (.param .b32 r) wanted();\n" + kernel(call("wanted"))
    with pytest.raises(cx.CompileError, match="wanted"):
        cx.link(caller, HEAD + other)


def test_kernels_that_share_a_variable_each_get_room_for_it():
    shared = ".shared .align 4 .b8 small[4];\n.shared .align 4 .b8 large[40000];\n"
    use = "st.shared.u32 [{0}], {1}; ld.shared.u32 %r1, [{0}]; add.u32 %r0, %r0, %r1;"
    both = use.format("large+39996", 10) + use.format("small", 100)
    module = cx.Module(HEAD + shared + kernel(use.format("small", 1)) + kernel(both, "both"))
    assert [result(module), result(module, "both"), result(module)] == [8, 117, 8]
    assert [module.kernels[name].static_shared for name in ("k", "both")] == [4, 40004]


def test_a_long_chain_of_calls_and_a_huge_range_of_registers():
    chain = function("", "f0", 5) + "".join(
        f".func (.param .b32 out) f{n}() {{ .reg .b32 %r<2000000000>; {call(f'f{n - 1}')}"
        " st.param.b32 [out], %r0; }\n"
        for n in range(1, 2000)
    )
    assert result(cx.Module(HEAD + chain + kernel(call("f1999")))) == 5
