"""The IPython extension and the HTML tables, in a shell in this process, and the tutorial."""

import gc
import pickle
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import cuda_ext as cx

HELLO = '%%cuda m\n__global__ void hello(int n) { printf("got %d\\n", n); }'
NAMES = """%%cuda m --instantiate "scale<float, 2>"
namespace phys { __constant__ float G[2][3]; }
struct Body { float mass; int id; };
__device__ const Body sun = {1, 2};
template <class T, int N> __global__ void scale(const T *x, T *y) { *y = N * *x; }
__global__ void smooth() {}
"""


@pytest.fixture(scope="module")
def ipython(tmp_path_factory):
    interactiveshell = pytest.importorskip("IPython.core.interactiveshell")
    from traitlets.config import Config

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # which a shell replaces
        shell = interactiveshell.InteractiveShell.instance(
            config=Config(HistoryManager={"enabled": False}),
            ipython_dir=str(tmp_path_factory.mktemp("ipython")),
        )
        shell.run_line_magic("load_ext", "cuda_ext")
        shell.run_line_magic("reload_ext", "cuda_ext")
        yield shell
        shell.clear_instance()


@pytest.fixture
def shell(ipython):
    yield ipython
    ipython.reset()


@pytest.fixture(scope="module")
def module():
    return cx.compile(NAMES.partition("\n")[2], instantiate="scale<float, 2>")


def run(shell, *cells):
    for cell in cells:
        shell.run_cell(cell).raise_error()


def test_options_values_and_headers(shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "near.h").write_text("__device__ int far();")
    (tmp_path / "my library.cu").write_text("__device__ int far() { return 100; }")
    run(
        shell,
        "n = 20",
        '%%cuda m -DA={n} -D B=3 --use_fast_math --instantiate=k<int> --link "my library.cu"\n'
        '#include "near.h"\ntemplate <class T> __global__ void k(T *x) { *x = far() + A + B; }',
    )
    x = np.zeros(1, "i4")
    shell.user_ns["m"].kernels["k<int>"](x, block=1)
    assert x[0] == 123


@pytest.mark.parametrize("line", ["", "-DA=1", "a.b", "class", "m --link", "m '-DA"])
def test_a_bad_line_shows_the_usage(shell, line, capsys):
    assert not shell.run_cell(f"%%cuda {line}\n__global__ void k() {{}}").success
    assert "%%cuda NAME" in capsys.readouterr().err


@pytest.mark.parametrize("blank", [0, 2])
def test_an_error_points_at_the_cells_line(shell, blank, capsys):
    shell.user_ns["m"] = "before"
    cell = "\n" * blank + "%%cuda m\n\n__global__ void k() {\n  oops;\n}"
    error = shell.run_cell(cell).error_in_exec
    assert isinstance(pickle.loads(pickle.dumps(error)), cx.CompileError)
    shown = capsys.readouterr().out
    assert f"cell m({4 + blank}): error" in shown
    assert "Traceback" not in shown
    assert shell.user_ns["m"] == "before"


def test_warnings_are_shown(shell, capsys):
    run(shell, "%%cuda m\n__global__ void k() { int unused; }")
    assert "cell m(2): warning" in capsys.readouterr().err


def test_printf_shows_in_the_cell_that_launched(shell, capsys):
    run(shell, HELLO, "m.kernels['hello'](42, block=1)")
    assert capsys.readouterr().out == "got 42\n"


@pytest.mark.cpu_device
def test_running_a_cell_again_leaks_nothing(shell):
    from cpu_driver import census

    def after_runs(count):
        run(shell, *[HELLO, "m.kernels['hello'](1, block=1)"] * count)
        gc.collect()
        cx.current_device().trim()
        return census()

    assert after_runs(2) == after_runs(10)


@pytest.mark.parametrize("jedi", [False, True])
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ('m.kernels["sm', ["smooth"]),
        ('m.kernels["s', ["scale<float, 2>", "smooth"]),
        ("m.symbols['phys::", ["phys::G"]),
        ('k = m.get_function("s', ["scale<float, 2>", "smooth"]),
        ("print(m.get_global('phys::", ["phys::G"]),
        ('m.get_global("', ["phys::G", "sun"]),
    ],
)
def test_names_complete(shell, typed, expected, jedi):
    from IPython.core.completer import provisionalcompleter

    run(shell, NAMES)
    shell.Completer.use_jedi = jedi
    with provisionalcompleter():
        lines = [
            typed[: each.start] + each.text
            for each in shell.Completer.completions(typed, len(typed))
        ]
    opening = max(typed.rfind('"'), typed.rfind("'")) + 1
    assert sorted(line[opening:].rstrip("\"']") for line in lines) == expected


def texts(obj):
    """The text of each element. Markup that a name let in would break the parse, or split one."""
    return [text.strip() for text in ElementTree.fromstring(obj._repr_html_()).itertext()]


def test_tables(module):
    assert {"scale<float, 2>", "const float *x, float *y", "float32[2, 3]"} <= set(texts(module))
    assert {"scale<float, 2>", "const float *", "y"} <= set(
        texts(module.kernels["scale<float, 2>"])
    )
    assert {"sun", "Body", "mass", "global", ", read-only"} <= set(texts(module.symbols["sun"]))
    assert {"int16[3, 2]", "12", "(2, 6)"} <= set(texts(cx.zeros((2, 3), "i2").T))


def test_field_names_stay_text():
    assert {"struct[1]", "<script>&"} <= set(texts(cx.zeros(1, [("<script>&", "u1")])))


def shown(buffer):
    cx.synchronize()
    return texts(buffer)


@pytest.mark.parametrize("memory", ["device", "pinned", "managed"])
def test_a_buffer_shows_its_first_values(memory):
    grid = cx.to_device(np.arange(12).reshape(3, 4), memory=memory)
    assert shown(grid)[-2:] == ["first values", "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, …"]
    assert shown(grid.T[::-1, :2])[-2:] == ["values", "3, 7, 2, 6, 1, 5, 0, 4"]
    assert shown(grid[2, 3, ...])[-1] == "11"
    assert not any("values" in each for each in shown(grid[:0]))


def test_values_show_as_numpy_prints_them_and_stay_text():
    assert shown(cx.to_device(np.float32([0.1, np.nan])))[-1] == "0.1, nan"
    assert "<b>" in shown(cx.to_device(np.array(["<b>"])))


def test_a_struct_shows_its_name_and_field_types():
    module = cx.compile("""
        struct Point { float x; short ids[2]; };
        typedef struct { Point ends[2]; const double *weights; } Edge;
        template <class T> struct Box { T value; };
        struct Flags { unsigned on : 1, level : 7; };
        union Word { int i; float f; };
        __device__ Edge edge; __device__ Box<long> box; __device__ Flags flags;
        __device__ Word word; __device__ Point point = {1.5f, {2, 3}};
        """)
    for name, expected in {
        "point": {"Point", "x", "float32", "ids", "int16[2]", "(1.5, [2, 3])"},
        "edge": {"Edge", "Point[2]", "weights", "pointer", "16"},
        "box": {"Box<long>", "int64"},
        "flags": {"Flags", "level", "uint32 : 7"},
        "word": {"Word", "f", "float32"},
    }.items():
        assert expected <= set(shown(module.symbols[name])), name
    assert {"Point[3]", "int16[2]"} <= set(shown(cx.zeros(3, module.dtype("Point"))))
    assert {"Point", "Edge"} <= set(texts(module))


def test_values_show_as_cpp_means_them():
    module = cx.compile("""
        #include <cuda_bf16.h>
        #include <cuda_fp8.h>
        enum class Mode { A, B };
        struct Bits { int low : 3; unsigned high : 9; };
        union Word { int i; float f; };
        struct All {
            __nv_bfloat16 b; __nv_fp8_e4m3 e; Mode modes[2]; Bits bits; Word word; int *p;
            short grid[2][11];
        };
        __device__ All whole;
        __device__ __nv_fp8_e5m2 tiny;
        """)
    value = {"b": 1.5, "e": -1.5, "modes": [1, 7], "bits": (-2, 300), "word": {"i": 258}, "p": None}
    module.symbols["whole"].copy_from({**value, "grid": np.ones((2, 11), "i2")})
    module.symbols["tiny"].copy_from(0.5)
    row = "[" + "1, " * 10 + "…]"
    *table, values = shown(module.symbols["whole"])
    assert values == f"(1.5, -1.5, [B, 7], (-2, 300), 0x00000102, 0x0, [{row}, {row}])"
    assert {"Mode[2]", "bfloat16", "Bits"} <= set(table)
    assert shown(module.symbols["tiny"])[-1] == "0.5"
    assert shown(cx.to_device([2.5], "bfloat16"))[-1] == "2.5"


def comes_to_show(buffer, values):
    """With no wait. Other processes may hold the GPU for a while."""
    deadline = time.monotonic() + 30
    while texts(buffer)[-1] != values:
        if time.monotonic() > deadline:
            return False
    return True


SPIN = """__global__ void spin(volatile int *go, int *out) { while (!*go) {} *out = 42; }"""


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_a_buffer_in_use_shows_no_values_until_its_work_is_over(on_side_stream):
    spin = cx.compile(SPIN).kernels["spin"]
    go, out, other = cx.zeros(1, "i4", memory="pinned"), cx.zeros(1, "i4"), cx.to_device([7])
    switch, stream = np.asarray(go), cx.Stream() if on_side_stream else cx.current_stream()
    alias = cx.asbuffer(out.ptr, shape=1, dtype="i4")
    gc.collect()  # unloading a dead module would wait for the kernel
    assert shown(other)[-1] == "7"
    spin(go, out, block=1, stream=stream)
    try:
        assert "not shown" in texts(out)[-1]
        assert "not shown" in texts(alias)[-1]
        assert comes_to_show(other, "7") if on_side_stream else "not shown" in texts(other)[-1]
    finally:
        switch[0] = 1
    assert comes_to_show(out, "42")


def test_showing_during_a_capture_records_nothing():
    buffer = cx.zeros(2, "i4")
    with cx.Graph() as graph:
        assert "int32[2]" in texts(buffer)
        buffer.fill(3)
    graph.launch()
    assert shown(buffer)[-1] == "3, 3"


@pytest.mark.cpu_device
def test_showing_leaves_a_fault_for_the_next_wait():
    buffer = cx.zeros(1, "i4")
    cx.compile("__global__ void k(int *x) { x[9] = 1; }").kernels["k"](buffer, block=1)
    for _ in range(3):
        assert "not shown" in texts(buffer)[-1]
    with pytest.raises(cx.KernelFault):
        cx.synchronize()


def test_a_timing_shows_rounded_and_keeps_its_digits():
    timing = cx.Timing(0.006690500071272254, 1234.5678, 200)
    assert repr(timing) == "Timing(median_ms=0.00669, min_ms=1230.0, runs=200)"
    assert timing.min_ms == 1234.5678


def test_a_large_module_has_a_small_table():
    module = cx.compile("".join(f"__device__ int v{n};" for n in range(100)))
    assert "and 70 more" in texts(module)


def test_closed_objects_show():
    module = cx.compile("__device__ int v; __global__ void k() {}")
    objects = [module, module.kernels["k"], module.symbols["v"], cx.zeros(1, "u1")]
    objects[0].close()
    objects[-1].close()
    for each in objects:
        assert "closed" in "".join(texts(each))


@pytest.mark.cpu_device
def test_showing_never_waits(capsys):
    module = cx.compile('__device__ int v; __global__ void k(int *) { printf("ran"); }')
    buffer = cx.zeros(1, "i4")
    module.kernels["k"](buffer, block=1)
    for each in (module, module.kernels["k"], module.symbols["v"], buffer):
        each._repr_html_()
    assert capsys.readouterr().out == ""
    cx.synchronize()
    assert capsys.readouterr().out == "ran"


@pytest.fixture
def run_notebook(tmp_path, monkeypatch):
    """Runs one of the examples, and gives the outputs of each cell by its ID."""
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("CUDA_EXT_DRIVER", cx.driver())

    def run(name):
        notebook = nbformat.read(Path(__file__).parents[2] / "examples" / name, as_version=4)
        nbformat.validate(notebook)
        resources = {"metadata": {"path": tmp_path}}
        nbclient.NotebookClient(notebook, timeout=200, resources=resources).execute()
        return {cell.id: cell.get("outputs", []) for cell in notebook.cells}

    return run


def test_the_transpose_goes_from_racy_to_fast(run_notebook):
    outputs = run_notebook("transpose.ipynb")
    assert outputs["wrong"][0]["data"]["text/plain"] == "False"
    race = "".join(output["text"] for output in outputs["race"])
    assert "data race on tile[" in race and "= tile[x][y];" in race
    assert "15,872" in outputs["conflicts"][0]["data"]["text/html"]


def test_the_tutorial(run_notebook):
    pytest.importorskip("matplotlib")
    outputs = run_notebook("tutorial.ipynb")
    for picture in ("picture", "timing"):
        assert any("image/png" in output.get("data", {}) for output in outputs[picture])
    assert "escape_time" in outputs["table"][0]["data"]["text/html"]
    assert "hello from thread 3" in "".join(output["text"] for output in outputs["printf"])
    assert "float64" in "".join(output["text"] for output in outputs["mistake"])
