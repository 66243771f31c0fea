"""The readers of PTX, cubins, fatbins and DWARF, on images made by hand. These need no device."""

import contextlib
import ctypes.util
import json
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import image_builders as build
import pytest
from image_builders import Dwarf

from cuda_ext import _image
from cuda_ext._compile import prototypes


def read_ptx(text):
    return _image.describe((build.PTX_HEADER + text).encode())


def by_name(records):
    return {record["name"]: record for record in records}


def param_types(description):
    (kernel,) = description["kernels"]
    return [description["types"][param["type"]]["name"] for param in kernel["params"]]


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"// made by hand\r\n/* .target */ .version 8.0", "ptx"),
        (build.cubin(), "cubin"),
        (build.fatbin(), "fatbin"),
        (build.elf([], machine=62), "object"),
        (build.archive(), "archive"),
        (b"\xed\x43\x4e\x7f", "ltoir"),
        (b"// .version 8.0\n__global__ void k() {}", "unknown"),
        (b"", "unknown"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_images_are_recognised_by_content(data, kind):
    assert _image.kind(data) == kind


def test_ptx_variables():
    description = read_ptx("""
        .visible .const .align 16 .b8 table[0x20];
        .global .attribute(.managed) .f64 shared_total;
        .align 8 .global .v2 .f32 pairs[3][2], pair;
        .global .s16 counted[][2] = {{1, 2}, {3, 4}, {-5, 6}};
        .global .texref texture;
        .shared .u32 scratch[4];
        .extern .shared .align 16 .b8 dynamic[];
    """)
    found = [(v["name"], v["space"], v["size"], v["align"]) for v in description["variables"]]
    assert found == [
        ("table", "constant", 32, 16),
        ("shared_total", "managed", 8, 8),
        ("pairs", "global", 48, 8),
        ("pair", "global", 8, 8),
        ("counted", "global", 12, 2),
    ]
    assert json.loads(json.dumps(description)) == description


def test_ptx_parameters():
    (kernel,) = read_ptx("""
        .entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b, .param .align 16 .b8 c[32],
                 .param .f32 d) .maxntid 64, 1, 1 .pragma "nounroll"; { ret; }
    """)["kernels"]
    found = [(p["size"], p["offset"], p["ptx_type"], p["ptr"]) for p in kernel["params"]]
    assert found == [
        (1, 0, "u8", False),
        (8, 8, "u64", True),
        (32, 16, "b8[]", False),
        (4, 48, "f32", False),
    ]


def test_only_operands_and_initial_values_refer_to_a_variable():
    variables = read_ptx("""
        .global .u32 read, after_loc, pointed_to, add, in_comment, in_debug_data, read_not;
        .global .u64 pointer = generic(pointed_to);
        .entry k() {
            start: @!p add.u32 %r, %r, 1;  // in_comment
            { ld.global.L1::no_allocate.v2.u32 {%a, %b}, [read+4]; }
            .loc 1 2 3, function_name label, inlined_at 1 2 3
            add.u32 %r, %r, 1;
            .loc 1 2 3
            mov.u64 %rd, after_loc;
        }
        .section .debug_loc { .b64 in_debug_data }
    """)["variables"]
    assert {v["name"] for v in variables if v["referenced"]} == {"read", "after_loc", "pointed_to"}


def test_undefined_names_are_those_that_are_used_and_not_the_drivers():
    description = read_ptx("""
        .extern .func (.param .b32 r) missing(.param .b64 x);
        .extern .func never_called();
        .extern .func vprintf();
        .extern .func malloc();
        .extern .global .u32 elsewhere;
        .func later();
        .entry k() { call (r), missing, (x); call vprintf; call malloc; call later;
                     ld.global.u32 %r, [elsewhere]; }
        .func later() { ret; }
    """)
    assert description["undefined"] == ["missing", "elsewhere"] and description["prints"]
    functions = by_name(description["functions"])
    assert [
        p["size"] for p in functions["missing"]["results"] + functions["missing"]["params"]
    ] == [4, 8]
    assert functions["later"]["defined"] and not functions["missing"]["defined"]
    assert not read_ptx(".entry k() { ret; }")["prints"]


@pytest.mark.parametrize(
    "statement",
    [
        '.visible .entry k(.param .u32 n) { { /* } */ } .pragma "}"; ret; }',
        ".global .u32 values[2] = {1, 2};",
        ".section .debug_info { .b8 1, 2\n.b32 .debug_abbrev }",
        ".section .debug_loc { .b8 1 /* } */ }",
        '.file 1 "a.cu"',
    ],
)
def test_ptx_that_is_cut_inside_a_statement_is_refused(statement):
    read_ptx(statement)
    for length in range(1, len(statement)):
        with pytest.raises(ValueError, match="PTX"):
            read_ptx(statement[:length])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".global .u32 a;\0.global .u32 b;", "NUL at byte"),
        ("\n\nint main;", "line 6 .* expected a directive, found 'int'"),
        (".global .u32 caf\xe9;", "byte 0xc3"),
        (".global .b8 huge[4294967296][4294967296];", "larger than"),
        (".global .b8 huge[99999999999999999999];", "integer"),
        (".global .align 3 .b8 odd;", "power of two"),
        (".global .u32 k; .entry k() {}", "two different things"),
        (".entry k(" + ".param .u8 p, " * 40_000, "more than 32764 parameters"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_ptx_is_refused_with_the_reason(text, message):
    with pytest.raises(ValueError, match=message):
        read_ptx(text)


@pytest.mark.parametrize(
    "oddity",
    [r'.file 1 "C:\a\"', r'.file 1 "a\"b", 1, 2', ".global .u32 x<4>;", ".future 1", '# 1 "a.ptx"'],
)
def test_what_the_reader_has_no_use_for_is_passed_over(oddity):
    assert read_ptx(oddity + '\n.visible .entry k() { .pragma "nounroll"; }')["kernels"]


def test_ptx_may_end_in_nuls_and_nest_deeply():
    assert read_ptx(".entry k() " + "{" * 100_000 + "}" * 100_000 + "\0\0")["kernels"]


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ("plain", "plain"),
        ("_ZN4phys1GE", "phys::G"),
        ("_Z5scaleIfLi3EEvPT_", "scale<float, 3>"),
        ("_ZN2ns1kINS_1VIPFviEEEEEvv", "ns::k<ns::V<void (*)(int)> >"),
        ("_ZN12_GLOBAL__N_16hiddenE", "hidden"),
        ("_ZN22_INTERNAL_9d44_4_a_cu_1xE", "x"),
        ("__nv_static_25__6754eb50_4_s_cu_fa7140fe_count", "count"),
        ("__nv_static_25__6754eb50_4_s_cu_fa7140fe__Z1ki", "k"),
        ("_ZN4demo5TABLE17h0123456789abcdefE", "demo::TABLE"),
        ("_ZN2ns4longE" + "Pi" * 600, "ns::long"),
        ("_Z99short", "_Z99short"),
        ("__nv_static_99__x", "__nv_static_99__x"),
    ],
    ids=lambda value: value[:30],
)
def test_source_names(entry, name):
    assert _image.source_name(entry) == name


def test_a_name_that_would_demangle_to_terabytes_is_left_alone():
    def doubling(times):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        return "_Z1f1AIiiE" + "".join(f"S_IS{d}_S{d}_E" for d in digits[:times])

    assert _image.demangle(doubling(10)).count("int") == 2**12 - 2
    assert _image.demangle(doubling(36)) == doubling(36)
    assert _image.source_name(doubling(36)) == "f"


def test_a_malformed_dependent_name_does_not_hang_the_demangler():
    name = "_Z1kIiENSt9enable_ifIXsr3std11is_integralIT_EE5valueEvE4typeEPS1_"
    assert _image.source_name(name) == "k<int>"
    assert _image.demangle(name.replace("valueE", "valueU").replace("EE5", "E5")).startswith("_Z")


def test_a_real_name_with_many_references_is_demangled():
    name = (
        "_ZN3cub17CUB_300001_SM_8006detail4scan16DeviceScanKernelINS2_10policy_hubIfffjN4cuda3std"
        "3__44plusIvEEE10Policy1000EN6thrust23THRUST_300001_SM_800_NS6detail15normal_iteratorINSD"
        "_10device_ptrIfEEEESI_NS0_13ScanTileStateIfLb1EEES9_NS0_8NullTypeEjfLb0ESL_EEvT0_T1_T2_i"
        "T3_T4_T5_"
    )
    assert "::scan::DeviceScanKernel<cub::" in _image.source_name(name)


def test_stopping_the_demangler_leaves_the_applications_signal_handler():
    endless = "_Z1f1AIiiE" + "".join(f"S_IS{d}_S{d}_E" for d in "0123456789ABCDEFGHIJKLMNOPQRSTUV")
    calls = []
    before = signal.signal(signal.SIGURG, lambda *_: calls.append(1))
    try:
        with ThreadPoolExecutor(2) as pool:
            assert list(pool.map(_image.demangle, [endless] * 2)) == [endless] * 2
        assert calls == []
        signal.raise_signal(signal.SIGURG)
        assert calls == [1]
    finally:
        signal.signal(signal.SIGURG, before)


def test_the_outline_gives_the_places_of_symbols_and_no_lookalikes():
    ptx = (
        build.PTX_HEADER
        + """.visible .const .u32 a; // .global .u32 b;
        .global .u64 p = generic(a) + 4;
        .func (.param .b32 r) f(.param .b8 x[12]);
        .entry k() { .pragma "a"; add.u32 %r, %r, 1; ld.const.u32 %r, [%rd]; mov.u64 %rd, f;
                     shape: .callprototype _ (.param .b64 _); call %rd, (x), shape; }
        .section .debug_info { L: .b32 L .b64 a }"""
    )

    def text(piece):
        return ptx[piece["start"] : piece["end"]]

    outline = _image.outline(ptx.encode())
    assert [
        (each["kind"], each["name"], text(each["keyword"]), list(map(text, each["operands"])))
        for each in outline
    ] == [
        ("variable", "a", ".const", []),
        ("variable", "p", ".global", ["generic(a)"]),
        ("declaration", "f", "", []),
        ("definition", "k", "", []),
        ("instruction", "ld", "ld.const.u32", ["%r", "%rd"]),
        ("instruction", "mov", "mov.u64", ["%rd", "f"]),
        ("prototype", "shape", "", []),
        ("instruction", "call", "call", ["%rd", "x", "shape"]),
        ("section", ".debug_info", "", ["a"]),
    ]
    assert (text(outline[0]), text(outline[3])) == (".visible .const .u32 a;", ".entry k() {")
    assert (outline[2]["params"], outline[2]["results"], outline[6]["params"]) == ([12], [4], [8])


@pytest.mark.parametrize(("bits", "complaints"), [(32, 1), (64, 0)])
def test_a_call_through_an_address_is_checked_against_the_function(bits, complaints):
    ptx = f""".func (.param .b32 r) plus(.param .b64 a) {{ ret; }}
        .entry k() {{ mov.u64 %rd3, plus;
            shape: .callprototype (.param .b32 _) _ (.param .b{bits} _);
            call (result), %rd3, (argument), shape; }}
        .entry other() {{ shape: .callprototype _ (); call %rd3, (), shape; }}"""
    found = prototypes.mismatches_after_lto((build.PTX_HEADER + ptx).encode())
    assert len(found) == complaints and all("plus" in each for each in found)


def test_a_buffer_may_change_while_another_thread_reads_it():
    whole = build.fatbin(cubin_entry(90), ptx_entry(90))
    data, expected = bytearray(whole), _image.describe(whole)

    def read(_):
        with contextlib.suppress(ValueError):
            _image.describe(data)

    with ThreadPoolExecutor(2) as pool:
        readings = pool.map(read, range(len(data)))
        for position in range(len(data)):
            data[position] = 0xFF
            data[position] = whole[position]
        list(readings)
    assert _image.describe(data) == expected


def test_types_come_from_a_mangled_name_only_if_the_sizes_agree():
    entry = """.entry _Z1kfPK6float4PA3_s4half(
        .param .{} a, .param .u64 b, .param .u64 c, .param .b8 d[9]) {{}}"""
    description = read_ptx(entry.format("f32"))
    assert param_types(description) == ["float", "const float4 *", "short (*)[3]", "half"]
    assert by_name(description["types"])["float4"]["align"] == 16
    assert by_name(description["types"])["half"]["kind"] == "incomplete"  # the user's own
    description = read_ptx(entry.format("f64"))
    assert description["kernels"][0]["origin"] == "none" and description["types"] == []


def test_a_cubin():
    description = _image.describe(build.cubin(arch=86))
    assert (description["kind"], description["arch"]) == ("cubin", 86)
    assert [(p["offset"], p["size"]) for p in description["kernels"][0]["params"]] == [
        (0, 8),
        (8, 4),
    ]
    assert [(v["name"], v["space"], v["size"]) for v in description["variables"]] == [
        ("table", "constant", 12)
    ]


def ptx_entry(arch, flags=0):
    return build.fatbin_entry(build.FATBIN_PTX, arch, build.PTX_HEADER.encode(), flags)


def cubin_entry(arch, flags=0):
    return build.fatbin_entry(build.FATBIN_CUBIN, arch, build.cubin(arch), flags)


@pytest.mark.parametrize("kind", ["cubin", "fatbin"])
def test_every_truncation_is_refused(kind):
    data = build.cubin() if kind == "cubin" else build.fatbin(cubin_entry(90), ptx_entry(90))
    for length in range(len(data)):
        with pytest.raises(ValueError, match="truncated" if length >= 4 else "expected PTX"):
            _image.describe(data[:length])


def test_no_damaged_byte_does_more_than_raise():
    data = build.fatbin(cubin_entry(90), ptx_entry(90))
    refused = 0
    for position in range(len(data)):
        for byte in (b"\0", b"\x7f", b"\xff"):
            try:
                _image.describe(data[:position] + byte + data[position + 1 :])
            except ValueError:
                refused += 1
    assert refused > 500


def test_an_entry_that_is_not_chosen_must_be_whole_too():
    cut = build.fatbin_entry(build.FATBIN_CUBIN, 80, build.cubin()[:-64])
    with pytest.raises(ValueError, match="cubin is truncated"):
        _image.describe(build.fatbin(cubin_entry(90), cut), 90)
    endless = ptx_entry(80).rstrip(b"\0").ljust(len(ptx_entry(80)))
    with pytest.raises(ValueError, match="PTX has no end"):
        _image.describe(build.fatbin(cubin_entry(90), endless), 90)


def test_a_fatbins_entry_is_chosen_as_the_driver_would():
    entries = {
        "sm_80": cubin_entry(80),
        "sm_86": cubin_entry(86),
        "sm_90a": cubin_entry(90, build.ARCH_SPECIFIC),
        "compute_75": ptx_entry(75),
        "compute_89": ptx_entry(89),
        "compute_100f": ptx_entry(100, build.FAMILY_SPECIFIC),
    }
    data = build.fatbin(*entries.values())
    expected = {
        (75, True): "compute_75",
        (80, True): "sm_80",
        (89, True): "sm_86",
        (90, True): "sm_90a",
        (90, False): "compute_89",
        (103, True): "compute_100f",
        (120, True): "compute_89",
    }
    assert {key: list(entries)[_image.choose(data, *key)] for key in expected} == expected
    with pytest.raises(ValueError, match="no code for sm_70: it holds sm_80, sm_86, sm_90a, comp"):
        _image.describe(data, 70)


@pytest.mark.parametrize("library", ["lz4", "zstd"])
def test_compressed_entries(library):
    if not ctypes.util.find_library(library):
        pytest.skip(f"needs lib{library}")
    text = (build.PTX_HEADER + ".global .u32 x;").encode()
    # Both formats can store bytes as they are.
    flag, packed = {
        "lz4": (build.LZ4, bytes([0xF0, len(text) - 15])),
        "zstd": (
            build.ZSTD,
            struct.pack("<IBBHB", 0xFD2FB528, 32, len(text), len(text) << 3 | 1, 0),
        ),
    }[library]

    def holding(size):
        return build.fatbin(build.fatbin_entry(build.FATBIN_PTX, 75, packed + text, flag, size))

    assert _image.extract(holding(len(text)), 0) == text
    assert _image.describe(holding(len(text)))["variables"][0]["name"] == "x"
    for size in (0, len(text) - 1, len(text) + 1, 2**30, 2**64 - 1):
        with pytest.raises(ValueError, match="does not decompress|more than 1 GiB"):
            _image.describe(holding(size))


def test_concatenated_entries():
    if not ctypes.util.find_library("zstd"):
        pytest.skip("needs libzstd")
    texts = [f"{build.PTX_HEADER}.global .u32 {name};".encode() for name in "xy"]
    data = build.concatenated(*texts)
    assert [(each["kind"], each["arch"]) for each in _image.entries(data)] == [
        ("ptx", 75),
        ("ptx", 76),
    ]
    assert [_image.extract(data, index) for index in (0, 1)] == texts
    assert _image.describe(data, 80)["variables"][0]["name"] == "y"
    for damaged in (build.concatenated(*texts, count=3), build.concatenated(*texts, shift=1)):
        with pytest.raises(ValueError, match="concatenated"):
            _image.entries(damaged)


def test_objects_and_libraries_give_their_fatbins():
    def host_object(*fatbins):
        return build.elf([("__nv_relfatbin", build.PROGBITS, bytes(8).join(fatbins), 0, 0)], 62)

    one, two = build.fatbin(cubin_entry(80), ptx_entry(80)), build.fatbin(ptx_entry(90))
    library = build.archive(b"odd", host_object(one, two), host_object(), host_object(one))
    found = [(entry["unit"], entry["kind"]) for entry in _image.entries(library)]
    assert found == [(0, "cubin"), (0, "ptx"), (1, "ptx"), (2, "cubin"), (2, "ptx")]
    assert _image.extract(library, _image.choose(library, 90, True, 2)) == build.PTX_HEADER.encode()
    with pytest.raises(ValueError, match="truncated"):
        _image.entries(library[:-2])
    with pytest.raises(ValueError, match="link it first"):
        _image.describe(library)
    with pytest.raises(ValueError, match="no entry 5"):
        _image.extract(library, 5)


def describe_variable(dwarf, type, size):
    dwarf.add(Dwarf.VARIABLE, "v", type)
    return read_ptx(f".global .b8 v[{size}];\n" + dwarf.as_ptx())


def test_dwarf_gives_only_the_types_that_are_reached_and_agree_with_the_image():
    def describe(size):
        dwarf = Dwarf()
        dwarf.add(Dwarf.BASE, "unused", size=8)
        integer = dwarf.add(Dwarf.BASE, "int", size=4)
        node = dwarf.add(Dwarf.STRUCT, "Node", size=16)
        dwarf.add(Dwarf.MEMBER, "value", integer)
        dwarf.add(Dwarf.MEMBER, "next", node + 4, offset=8)
        dwarf.end_struct()
        dwarf.add(Dwarf.POINTER, type=node)
        return describe_variable(dwarf, node, size)

    assert [each["name"] for each in describe(16)["types"]] == ["Node", "int", "Node *"]
    assert describe(24)["variables"][0]["type"] is None


@pytest.mark.parametrize("tag", [Dwarf.TYPEDEF, Dwarf.POINTER, Dwarf.VOLATILE, Dwarf.STRUCT])
def test_a_type_made_of_itself_costs_only_the_types(tag):
    dwarf = Dwarf()
    dwarf.add(tag, "loop", 0, size=8)
    if tag == Dwarf.STRUCT:
        dwarf.add(Dwarf.MEMBER, "self", 0)
        dwarf.end_struct()
    description = describe_variable(dwarf, 0, 8)
    assert "more than 200" in description["dwarf_error"]
    assert description["variables"][0]["type"] is None and description["types"] == []


def test_a_long_chain_of_pointers_between_structs_is_not_nesting():
    dwarf, count = Dwarf(), 3000
    for number in range(count):
        dwarf.add(Dwarf.STRUCT, f"S{number}", size=8)
        dwarf.add(Dwarf.MEMBER, "next", 4 * number + 3)
        dwarf.end_struct()
        dwarf.add(Dwarf.POINTER, type=4 * ((number + 1) % count))
    assert len(describe_variable(dwarf, 0, 8)["types"]) == 2 * count


def test_a_struct_whose_member_sticks_out_has_no_layout():
    dwarf = Dwarf()
    dwarf.add(Dwarf.BASE, "int", size=4)
    dwarf.add(Dwarf.STRUCT, "S", size=4)
    dwarf.add(Dwarf.MEMBER, "x", 0, offset=2)
    dwarf.end_struct()
    assert [each["kind"] for each in describe_variable(dwarf, 1, 4)["types"]] == ["incomplete"]


def test_dwarf_in_a_cubin_is_relocated():
    dwarf = Dwarf()
    dwarf.add(Dwarf.STRUCT, "Table", size=12)
    dwarf.end_struct()
    dwarf.add(Dwarf.VARIABLE, "table", 0)
    sections = dwarf.sections()
    sections[".debug_abbrev"] = bytes([1, 2, 0, 0, 0, 0]) + sections[".debug_abbrev"]
    extra = [(name, build.PROGBITS, data, 0, 0) for name, data in sections.items()]
    assert _image.describe(build.cubin(extra=extra))["dwarf_error"]
    extra.append((".rela.debug_info", build.RELA, struct.pack("<QIIq", 6, 1, 0, 6), 3, 8))
    assert _image.describe(build.cubin(extra=extra))["types"][0]["name"] == "Table"


def test_one_long_name_used_many_times_is_refused_quickly():
    symbols = bytes(24) + struct.pack("<IBBHQQ", 1, 0x12, 0, 2, 0, 0) * 40_000
    names = b"\0" + b"x" * 1_000_000 + b"\0"
    data = build.elf(
        [(".strtab", build.STRTAB, names, 0, 0), (".symtab", build.SYMTAB, symbols, 2, 0)]
    )
    with pytest.raises(ValueError, match="expands to more than"):
        _image.describe(data)
