"""cuda_ext as the back end of the real Kernel Tuner."""

import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx
from cuda_ext.kernel_tuner import install

kernel_tuner = pytest.importorskip("kernel_tuner")
from kernel_tuner import core, util  # noqa: E402
from kernel_tuner.kernelbuilder import PythonKernel  # noqa: E402
from kernel_tuner.observers.observer import BenchmarkObserver, OutputObserver  # noqa: E402
from kernel_tuner.observers.register import RegisterObserver  # noqa: E402

# Kernel Tuner guesses at the types of parameters from their text.
pytestmark = pytest.mark.filterwarnings("ignore:Argument at position")

ALL_MEMORIES = """
__constant__ float gains[4][4];
texture<float, 2> image;

__global__ void mirror(float *out, float offset) {
    extern __shared__ float tile[];
    int i = blockIdx.x * block_size_x + threadIdx.x;
    tile[block_size_x - 1 - threadIdx.x] = tex2D(image, i + .5f, 1.5f);
    __syncthreads();
    out[i] += tile[block_size_x - 1 - threadIdx.x] * gains[1][0] + gains[3][3] + offset;
}"""
IMAGE = np.arange(256, dtype="f4").reshape(2, 128)
MEMORIES = {
    "cmem_args": {"gains": np.float32([0, 0, 0, 0, 3])},
    "smem_args": {"size": "4 * block_size_x"},
    "texmem_args": {"image": IMAGE},
}
ARGUMENTS = [np.ones(128, "f4"), np.float32(0.5)]
ANSWER = [3 * IMAGE[1] + 1.5, None]
COPY = "__global__ void k(float *out, const float *x) { out[threadIdx.x] = x[threadIdx.x]; }"


@pytest.fixture(autouse=True)
def installed(monkeypatch, tmp_path):
    for name in ("_select_default_cuda_backend", "wrap_templated_kernel"):
        monkeypatch.setattr(core, name, getattr(core, name))
    monkeypatch.chdir(tmp_path)  # Kernel Tuner leaves the source of a failed kernel here
    install()


def run(source, arguments, threads=1, name="k", params=(), **options):
    params = {"block_size_x": threads, **dict(params)}
    return kernel_tuner.run_kernel(name, source, threads, arguments, params, quiet=True, **options)


def tune_mirror(**options):
    options = {"answer": ANSWER, "quiet": True, **MEMORIES, **options}
    space = {"block_size_x": [32, 64]}
    return kernel_tuner.tune_kernel("mirror", ALL_MEMORIES, 128, ARGUMENTS, space, **options)


def test_run_kernel_with_all_three_memories():
    out, offset = run(ALL_MEMORIES, ARGUMENTS, 128, "mirror", **MEMORIES)
    equal(out, ANSWER[0])
    assert offset == 0.5


def test_tune_kernel_with_all_three_memories(tmp_path):
    results, env = tune_mirror(iterations=3, cache=str(tmp_path / "cache.json"))
    assert [(each["block_size_x"], len(each["times"])) for each in results] == [(32, 3), (64, 3)]
    assert all(each["time"] == pytest.approx(np.mean(each["times"])) for each in results)
    assert min(each["time"] for each in results) > 0
    assert (env["backend"], env["device_name"]) == ("cuda_ext", cx.Device(0).name)
    assert len(json.loads((tmp_path / "cache.json").read_text())["cache"]) == 2


def test_a_wrong_answer_stops_the_tuning():
    with pytest.raises(RuntimeError, match="verification failed"):
        tune_mirror(answer=[ANSWER[0] + 1, None])


def test_observers():
    class Launches(BenchmarkObserver):
        count = 0

        def after_finish(self):
            self.count += 1

        def get_results(self):
            count, self.count = self.count, 0
            return {"launches": count, "registers": self.dev.func.registers}

    class WorstError(OutputObserver):
        def process_output(self, answer, output):
            self.worst = np.abs(answer[0] - output[0]).max()

        def get_results(self):
            return {"worst": self.worst}

    observers = [Launches(), WorstError(), RegisterObserver()]
    results, _ = tune_mirror(answer=[ANSWER[0] + 2, None], observers=observers, iterations=2)
    assert [(each["launches"], each["worst"]) for each in results] == [(2, 2), (2, 2)]
    assert all(each["num_regs"] == each["registers"] > 0 for each in results)


@pytest.mark.gpu
def test_the_nvml_observer_finds_the_gpu():
    pytest.importorskip("pynvml")
    from kernel_tuner.observers.nvml import NVMLObserver

    results, _ = tune_mirror(observers=[NVMLObserver(["temperature"])])
    assert all(0 < each["temperature"] < 120 for each in results)


def test_configurations_past_a_limit_are_skipped():
    source = """
    __global__ void __launch_bounds__(64) k(float *out) {
        __shared__ volatile float tile[static_floats];
        tile[threadIdx.x] = 1;
        out[threadIdx.x % 32] = tile[threadIdx.x];
    }"""
    space = {"block_size_x": [32, 128], "static_floats": [128, 13_000], "dynamic": [60_000, 10**6]}
    results, _ = kernel_tuner.tune_kernel(
        "k",
        source,
        32,
        [np.zeros(32, "f4")],
        space,
        smem_args={"size": lambda params: params["dynamic"]},
        defines={"static_floats": "static_floats"},
        answer=[np.ones(32, "f4")],
        quiet=True,
    )
    errors = {tuple(each[key] for key in space): type(each.get("__error__")) for each in results}
    assert len(errors) == 8
    assert errors.pop((32, 128, 60_000)) is type(None)
    for (_, static_floats, _), error in errors.items():
        too_large = static_floats == 13_000
        assert error is (util.CompilationFailedConfig if too_large else util.RuntimeFailedConfig)


def test_other_errors_are_not_skipped():
    with pytest.raises(cx.CompileError, match=r"(?s)\(2\).*undeclared"):
        run("__global__ void k(float *out) {\n undeclared(); }", [np.zeros(1, "f4")])
    with pytest.raises(TypeError, match="float64"):
        run(COPY, [np.zeros(1, "f4"), np.zeros(1)])


def test_templates_with_tuned_arguments():
    source = """
    template <class T> struct Box { T value; };
    namespace ops {
    template <class B, int step = 1> __global__ void add(decltype(B::value) *x) { *x += step; }
    }"""
    for step in (2, 5):
        (out,) = run(source, [np.ones(1)], name="ops::add<Box<double>, n>", params={"n": step})
        equal(out, 1 + step)


def test_files_headers_and_options(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/beside.h").write_text("constexpr int beside = 100;")
    (tmp_path / "tuned.cuh").write_text("texture<int> table; constexpr int tuned = knob;")
    (tmp_path / "src/k.cu").write_text(
        '#include "beside.h"\n#include "tuned.cuh"\n'
        "__global__ void k(int *out) { *out = beside + tuned + OPTION + tex1Dfetch(table, 1); }"
    )
    (out,) = run(
        ["src/k.cu", "tuned.cuh"],
        [np.zeros(1, "i4")],
        params={"knob": 20},
        compiler_options=["-DOPTION=3"],
        texmem_args={"table": np.int32([0, 4000])},
    )
    equal(out, 4123)


def test_the_kernel_sees_fortran_order_as_it_is():
    x = np.arange(6, dtype="f4").reshape(2, 3)
    out, same = run(COPY, [np.zeros(6, "f4"), x.T], 6)
    equal(out, np.arange(6))
    equal(same, x.T)


def test_python_kernel_takes_new_arguments():
    arguments = [np.zeros(2, "f4"), np.zeros(2, "f4")]
    copy = PythonKernel("k", COPY, 2, arguments, {"block_size_x": 2}, outputs=[True, False])
    equal(copy(arguments[0], np.float32([7, 8]))[0], [7, 8])
    copy.dev.dev.memset(copy.gpu_args[0], 0, 4)
    equal(copy.get_gpu_result(arguments)[0], [0, 8])


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_cupy_arrays_and_tensors(library):
    xp = pytest.importorskip(library)
    where = {"device": "cuda"} if library == "torch" else {}
    x = xp.arange(4, dtype=xp.float32, **where)
    assert run(COPY, [xp.zeros_like(x), x], 4)[0].tolist() == [0, 1, 2, 3]


def test_constants_of_every_shape():
    source = """
    __constant__ int count;
    __constant__ float2 points[3];
    __global__ void k(float *out) { *out = count + points[1].y; }"""

    def read(**constants):
        return run(source, [np.zeros(1, "f4")], cmem_args=constants)[0]

    equal(read(count=np.int32(7), points=np.float32([[0, 0], [0, 0.5]])), 7.5)
    with pytest.raises(ValueError, match="'points'.* 7 elements"):
        read(points=np.zeros(7, "f4"))
    with pytest.raises(TypeError, match="cmem_args.'count'"):
        read(count=np.float32(1.5))
    with pytest.raises(cx.NotFoundError, match="points"):
        read(point=np.zeros(2, "f4"))


GRID = np.arange(1, 25, dtype="f4").reshape(2, 3, 4)


def sample(declaration, expression, value):
    source = f"{declaration}\n__global__ void k(float *out) {{ *out = {expression}; }}"
    return run(source, [np.zeros(1, "f4")], texmem_args={"t": value})[0][0]


@pytest.mark.parametrize(
    ("declaration", "expression", "value", "expected"),
    [
        ("static texture<float> t;", "tex1D(t, 1.f)", {"filter_mode": "linear"}, 1.5),
        (
            "texture<float, cudaTextureType1D, cudaReadModeElementType> unused, t;",
            "tex1D(t, 1.3f)",
            {"address_mode": "wrap", "normalized_coordinates": True},
            2,
        ),
        (
            "texture<float, 2> t;",
            "tex2D(t, 9.f, 0.f) + 100 * tex2D(t, 0.f, 9.f)",
            {"array": GRID[0], "address_mode": ["border", None]},
            900,
        ),
        ("texture<float, 3> t; // texture<int> t;", "tex3D(t, 3, 0, 1)", {"array": GRID}, 16),
        ("texture<float4, 2> t;", "tex2D(t, 1, 1).z", {"array": GRID}, 19),
        (
            "texture<uchar2, 1, cudaReadModeNormalizedFloat> t;",
            "tex1D(t, 0).y",
            {"array": np.uint8([[0, 51]])},
            0.2,
        ),
        ("__constant__ cudaTextureObject_t t;", "tex1D<float>(t, 2)", {}, 3),
    ],
    ids=["linear", "wrap", "per axis", "3-D", "channels", "fractions", "object"],
)
def test_textures(declaration, expression, value, expected):
    assert_allclose(sample(declaration, expression, {"array": GRID[0, 0], **value}), expected, 1e-6)


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (np.zeros((2, 2), "i4"), TypeError, "float32 texels, not int32"),
        (GRID, ValueError, "2 axes"),
        ({"array": GRID[0], "filter": "linear"}, ValueError, "filter_mode"),
        ({"array": GRID[0], "address_mode": "repeat"}, ValueError, "repeat"),
    ],
)
def test_a_texture_must_suit_its_declaration(value, error, message):
    with pytest.raises(error, match=f"texmem_args.'t'.*{message}"):
        sample("texture<float, 2> t;", "tex2D(t, 0, 0)", value)


@pytest.mark.parametrize("version", ["1.3.3", "1.6.0", "1.40", "2.0.0rc1"])
def test_an_unknown_version_is_refused(monkeypatch, version):
    monkeypatch.setattr(kernel_tuner, "__version__", version)
    monkeypatch.setattr(core, "_select_default_cuda_backend", None)
    with pytest.raises(cx.NotSupportedError, match=f"1.4 and 1.5.*{version}"):
        install()
    assert core._select_default_cuda_backend is None


def test_without_kernel_tuner_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "kernel_tuner", None)
    with pytest.raises(ImportError, match=r"pip install .kernel-tuner>="):
        install()
