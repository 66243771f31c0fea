"""`cx.profile()`: what it counts, which lines it names, and how it shows them."""

import html.parser
import os
import pickle

import pytest

import cuda_ext as cx

COUNTS = ("requests", "sectors", "bank_conflicts", "instructions", "active_lanes")
SCATTER = """__global__ void scatter(float *x, int stride) {
    x[threadIdx.x * stride] = 1;
}"""
TILE = """__global__ void tile(float *x) {
    __shared__ float column[32][32];
    column[threadIdx.x][0] = x[threadIdx.x];
    __syncthreads();
    // only some lanes write
    if (threadIdx.x < 8)
        x[threadIdx.x * 8] = column[31 - threadIdx.x][0];
}"""
BARE_PTX = """.version 7.0
.target sm_80
.address_size 64
.visible .entry bare(.param .u64 x) {
    .reg .b64 %rd<2>;
    ld.param.u64 %rd1, [x];
    st.global.u32 [%rd1], 7;
    ret;
}"""
on_cpu = pytest.mark.cpu_device


@pytest.fixture
def x():
    return cx.zeros(4096, "f4")


@pytest.fixture
def scatter():
    return cx.compile(SCATTER).kernels["scatter"]


def profiled(module, *args, block=32):
    (kernel,) = module.kernels.values()
    with cx.profile() as report:
        kernel(*args, block=block)
    return report


def traffic(report):
    """The lines that touch global memory."""
    return [(each.file, each.number, each.text.strip()) for each in report.lines if each.requests]


class Page(html.parser.HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.rows = set(), []
        self.feed(report._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append({"text": "", **dict(attrs)})

    def handle_data(self, data):
        self.rows[-1][-1]["text"] += data


@pytest.mark.gpu
def test_a_gpu_is_refused_with_the_way_out(python):
    for block in (cx.profile, cx.check):
        with pytest.raises(cx.NotSupportedError, match="CUDA_EXT_DRIVER=cpu"), block():
            pass
    done = python("cx.zeros(1, 'f4')", env={"CUDA_EXT_CHECK": 1})
    assert "NotSupportedError" in done.stderr and "CUDA_EXT_DRIVER=cpu" in done.stderr


@on_cpu
def test_counts_by_line(x, compiler):
    report = profiled(cx.compile(TILE, compiler=compiler), x)
    lines = {line.number: line for line in report.lines}
    assert (lines[3].requests, lines[3].sectors, lines[3].bank_conflicts) == (1, 4, 31)
    assert (lines[7].requests, lines[7].sectors, lines[7].bank_conflicts) == (1, 8, 7)
    assert lines[3].active_lanes == 32 * lines[3].instructions
    assert lines[7].active_lanes == 8 * lines[7].instructions
    assert [line.text for line in report.lines] == [TILE.split("\n")[n - 1] for n in sorted(lines)]
    for name in COUNTS:
        assert getattr(report, name) == sum(getattr(line, name) for line in report.lines)


@on_cpu
def test_every_block_and_launch_adds_up(scatter, x):
    with cx.profile() as one:
        scatter(x, 2, block=32)
    with cx.profile() as many:
        scatter(x, 2, grid=100, block=64)
        scatter(x, 2, grid=100, block=32)
    assert [getattr(many, name) for name in COUNTS] == [300 * getattr(one, name) for name in COUNTS]


@on_cpu
def test_only_the_work_of_the_block_counts(scatter, x):
    scatter(x, 1, block=32)
    with cx.profile() as report:
        scatter(x, 2, block=32)
    scatter(x, 4, block=32)
    cx.synchronize()
    assert report.sectors == 8


@on_cpu
def test_copies_and_fills_do_not_count(x):
    with cx.profile() as report:
        x[::2].fill(3)
        x[1::2].copy_from(x[::2])
        x.reshape(64, 64).copy_from(cx.zeros((64, 64), "f4").T)
    assert (report.lines, report.instructions) == ([], 0)
    assert "No kernel ran" in str(report)
    assert "No kernel ran" in report._repr_html_()


@on_cpu
def test_a_report_is_up_to_date_inside_its_block(scatter, x):
    with cx.profile() as report:
        scatter(x, 1, block=32)
        assert report.sectors == 4
        scatter(x, 2, block=32)
    assert report.sectors == 12


@on_cpu
def test_nested_blocks(scatter, x):
    with cx.profile() as outer:
        scatter(x, 1, block=32)
        with cx.profile() as inner:
            scatter(x, 2, block=32)
        scatter(x, 4, block=32)
    assert (inner.sectors, outer.sectors) == (8, 28)


@on_cpu
def test_a_graph_counts_when_it_is_launched(scatter, x):
    with cx.profile() as recording, cx.Graph() as graph:
        scatter(x, 2, block=32)
    with cx.profile() as replays:
        graph.launch()
        graph.launch()
    assert (recording.requests, replays.sectors) == (0, 16)
    assert traffic(replays) == [("source.cu", 2, "x[threadIdx.x * stride] = 1;")]


@on_cpu
def test_batches_outside_and_inside(scatter, x):
    with cx.batch():
        for _ in range(10):
            scatter(x, 8, block=32)
        with cx.profile() as report, cx.batch():
            for _ in range(20):
                scatter(x, 1, block=32)
    assert (report.requests, report.sectors) == (20, 80)


@on_cpu
def test_all_streams_count(scatter):
    with cx.profile() as report:
        for stride in (1, 2):
            with cx.Stream():
                scatter(cx.zeros(64, "f4"), stride, block=32)
    assert report.sectors == 12


@on_cpu
def test_an_exception_ends_the_block(scatter, x):
    with pytest.raises(ZeroDivisionError), cx.profile() as report:
        scatter(x, 1, block=32)
        _ = 1 / 0
    with cx.profile() as later:
        scatter(x, 2, block=32)
    assert (report.sectors, later.sectors) == (4, 8)


@on_cpu
def test_a_fault_is_raised_by_its_block_and_leaves_nothing_behind(scatter, x):
    with pytest.raises(cx.KernelFault), cx.profile():
        scatter(x, 1000, block=32)
    with cx.profile() as later:
        scatter(x, 1, block=32)
    assert later.sectors == 4


@on_cpu
def test_with_checking(scatter, x):
    with cx.check(), cx.profile() as report:
        scatter(x, 2, block=32)
    assert report.sectors == 8


@on_cpu
def test_sources_of_one_name_stay_apart_and_equal_ones_add_up(x):
    other = SCATTER.replace("= 1", "= 2")
    with cx.profile() as report:
        for source in (SCATTER, other, SCATTER):
            with cx.compile(source) as module:
                module.kernels["scatter"](x, 1, block=32)
    assert [(line.text[-4:], line.requests) for line in report.lines if line.requests] == [
        ("= 1;", 2),
        ("= 2;", 1),
    ]


@on_cpu
def test_library_code_counts_at_the_users_line(x, compiler):
    source = """#include <cuda/atomic>
        __global__ void k(float *x) {
            cuda::atomic_ref<float>(*x).fetch_add(1);
            atomicAdd(x + 1, __ldg(x + 2));
        }"""
    report = profiled(cx.compile(source, compiler=compiler), x)
    assert [number for _, number, _ in traffic(report)] == [3, 4]
    assert {line.file for line in report.lines} == {"source.cu"}


@on_cpu
def test_files_show_as_they_were_compiled(x, compiler, tmp_path, monkeypatch):
    header, source = tmp_path / "put é.cuh", tmp_path / "k.cu"
    header.write_bytes(b"\xef\xbb\xbf//\f\r\n__device__ void put(float *x) {\r\nx[0] = 1; }\r\n")
    source.write_text(
        '#include "put é.cuh"\n#include "given.h"\n'
        "__global__ void k(float *x) { put(x); given(x);\nx[200] = 3; }",
        encoding="utf-8",
    )
    monkeypatch.chdir(tmp_path)
    given = {"given.h": "__device__ void given(float *x) { x[100] = 2; }"}
    module = cx.Module.from_file("k.cu", headers=given, compiler=compiler)
    header.write_text("edited\n" * 5)
    source.unlink()
    os.chdir(tmp_path.parent)
    assert traffic(profiled(module, x)) == [
        (str(header), 3, "x[0] = 1; }"),
        ("given.h", 1, given["given.h"]),
        ("k.cu", 4, "x[200] = 3; }"),
    ]


@on_cpu
@pytest.mark.parametrize("name", ["cell k", 'é "quoted" \\.cu', "./a/../b.cu"])
def test_odd_names(x, compiler, name):
    report = profiled(cx.compile(SCATTER, name=name, defines={"N": 1}, compiler=compiler), x, 1)
    assert traffic(report) == [(name, 2, "x[threadIdx.x * stride] = 1;")]


@on_cpu
def test_line_directives_of_generated_code(x):
    module = cx.compile('__global__ void k(float *x) {\n#line 40 "k.tmpl"\n*x = 1;\n}')
    assert traffic(profiled(module, x)) == [("k.tmpl", 40, "*x = 1;")]


@on_cpu
def test_later_instances_and_pickles(x):
    module = cx.compile("template <class T> __global__ void k(T *x) {\n*x = 1;\n}")
    kernel = module.instantiate("k", "float")
    with cx.profile() as report:
        kernel(x, block=1)
        pickle.loads(pickle.dumps(kernel))(x, block=1)
    assert (traffic(report), report.requests) == ([("source.cu", 2, "*x = 1;")], 2)


@on_cpu
def test_linked_sources(x, tmp_path):
    other = tmp_path / "put.cu"
    other.write_text("__device__ void put(float *x) {\n*x = 1;\n}")
    source = "__device__ void put(float *);\n__global__ void k(float *x) { put(x); }"
    assert traffic(profiled(cx.compile(source, link=[other]), x)) == [(str(other), 2, "*x = 1;")]


@on_cpu
def test_ptx_from_elsewhere_shows_the_file_on_disk(x, nvcc):
    path = nvcc(SCATTER, "scatter.ptx", "-ptx", "-lineinfo")
    report = profiled(cx.Module.from_file(path), x, 1)
    assert traffic(report) == [(str(path.with_name("in.cu")), 2, "x[threadIdx.x * stride] = 1;")]


@on_cpu
def test_code_with_no_line_information_counts(x):
    report = profiled(cx.Module(BARE_PTX), x, block=40)
    assert [(line.number, line.text) for line in report.lines] == [(0, "")]
    assert (report.requests, report.active_lanes / report.instructions) == (2, 20)
    assert "no line information" in str(report)


@on_cpu
def test_an_access_that_no_lane_makes_is_no_request(x):
    guarded = ".reg .pred %p; setp.eq.u64 %p, %rd1, 0; @%p st.global"
    assert profiled(cx.Module(BARE_PTX.replace("st.global", guarded)), x).requests == 0


@on_cpu
def test_constant_memory_is_no_traffic(x):
    source = "__constant__ float c[32]; __global__ void k(float *x) { *x = c[threadIdx.x]; }"
    report = profiled(cx.compile(source), x)
    assert (report.requests, report.sectors) == (1, 1)


@on_cpu
def test_it_prints_as_annotated_source(x):
    report = profiled(cx.compile(TILE), x)
    heading, *rows, total = str(report).split("\n")
    assert heading.endswith("sectors/req  conflicts     source.cu")
    (write,) = (row for row in rows if row.endswith(TILE.split("\n")[6]))
    assert write.split()[1:7] == ["8.0", "1", "8", "8.0", "7", "7"]
    assert any(row.split(maxsplit=1) == ["5", "// only some lanes write"] for row in rows)
    assert total.split()[2:] == ["2", "12", "6.0", "38", "total"]
    assert "sectors=12 bank_conflicts=38" in repr(report)


@on_cpu
def test_the_heat_map_tints_waste(x):
    rows = Page(profiled(cx.compile(TILE), x)).rows
    conflicts = {row[6]["text"]: row[5] for row in rows}
    assert conflicts["3"]["text"] == "31"
    tinted = {number for number, cell in conflicts.items() if "rgba" in cell["style"]}
    assert tinted == {"3", "7"}


@on_cpu
def test_the_users_text_stays_text(x):
    line = '*x = 1; // </code><script>alert("&lt;")</script> $a$'
    module = cx.compile(f"__global__ void k(float *x) {{\n{line}\n// \x1b[2J\n}}", name="<img>.cu")
    report = profiled(module, x)
    page = Page(report)
    assert page.tags == {"div", "table", "tr", "th", "td", "code"}
    assert {"<img>.cu", line} <= {row[-1]["text"] for row in page.rows}
    assert "\x1b" not in str(report)


@on_cpu
def test_the_heat_map_of_a_big_file_keeps_the_hottest_lines():
    lines = [f"x[threadIdx.x + {32 * i}] = {i}; // {'long ' * 200}" for i in range(400)]
    lines[333] = "x[threadIdx.x * 32] = -1;"
    source = "\n".join(["__global__ void k(volatile float *x) {", *lines, "}"])
    report = profiled(cx.compile(source), cx.zeros(32 * 400, "f4"))
    page = report._repr_html_()
    assert len(page) < 200_000
    assert lines[333] in page
    assert "hottest 100 of 40" in page
    assert all(line.rstrip() in str(report) for line in lines[::100])
