"""A buffer texture reads memory in place, keeps it alive, and is ordered with work on it."""

import contextlib
import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cuda_ext as cx

SOURCE = r"""
typedef cudaTextureObject_t Tex;
struct Job { float gain; Tex source; };
__constant__ Tex bound;
__device__ float table[132];
__constant__ float constants[132];
__device__ const float fixed[132] = {};

#define READ(t) out[threadIdx.x] = tex1Dfetch<float>(t, threadIdx.x)
__global__ void read(Tex t, float *out) { READ(t); }
__global__ void read_field(Job job, float *out) { READ(job.source); }
__global__ void read_stored(const Job *job, float *out) { READ(job->source); }
__global__ void read_bound(float *out) { READ(bound); }
__global__ void use_symbols(float *out, int i) { *out = table[i] + constants[i] + fixed[i]; }
__global__ void rotate(Tex t, float *x) { x[threadIdx.x] = tex1Dfetch<float>(t, threadIdx.x ^ 1); }
__global__ void put_late(float *x, float value) {
    for (long long start = clock64(); clock64() - start < 1000000;) {}
    x[threadIdx.x] = value;
}
"""
FOUR = np.float32([1, 2, 3, 4])


@pytest.fixture
def module():
    return cx.compile(SOURCE)


def over(array, **settings):
    return cx.Texture(array, kind="buffer", **settings)


def aligned(symbol):
    """Four of its elements. A GPU aligns variables to 256 bytes at best."""
    return symbol[-symbol.ptr % 512 // 4 :][:4]


def read(module, texture, count=4, **launch):
    out = np.full(count, -1, "f4")
    module.kernels["read"](texture, out, block=count, **launch)
    return out.tolist()


def bytes_in_use():
    gc.collect()
    cx.synchronize()
    return cx.current_device().memory_in_use


def test_a_host_array_of_any_layout_is_uploaded(module):
    array = np.arange(8, dtype=">f4").reshape(2, 4)
    texture = over(array[:, ::-2])
    array[:] = 0
    assert read(module, texture, 5) == [3, 1, 7, 5, 0]
    texture.copy_from(FOUR)
    assert read(module, texture) == [1, 2, 3, 4] and not array.any()


@pytest.mark.parametrize("memory", ["device", "pinned", "managed", "ipc"])
def test_writes_go_both_ways(module, memory):
    buffer = cx.zeros((2, 2), "f4", memory=memory)
    texture = over(buffer)
    buffer[1] = 7
    assert read(module, texture) == [0, 0, 7, 7]
    texture.copy_from(FOUR)
    assert_array_equal(buffer.to_numpy().ravel(), FOUR)
    with pytest.raises(ValueError, match="shape"):
        texture.copy_from(np.zeros(5, "f4"))
    assert read(module, texture) == [1, 2, 3, 4]


def test_every_allocation_is_aligned_for_it(module):
    buffers = [cx.to_device(np.full(length, length, "f4")) for length in range(1, 200, 7)]
    assert [read(module, over(each), 1)[0] for each in buffers] == list(range(1, 200, 7))


def test_a_view_ends_where_it_ends(module):
    buffer = cx.to_device(np.arange(512, dtype="f4"))
    assert read(module, over(buffer[128:131])) == [128, 129, 130, 0]


def test_any_number_of_axes_counts_in_c_order(module):
    array = np.arange(32, dtype="f4").reshape((2,) * 5)
    assert read(module, over(cx.to_device(array)), 32) == list(range(32))
    assert read(module, over(array, channels=2), 17) == [*range(0, 32, 2), 0]


@pytest.mark.parametrize("name", ["table", "constants"])
def test_over_a_symbol_of_a_closed_module(module, name):
    other = cx.compile(SOURCE)
    texture = over(aligned(other.symbols[name]))
    aligned(other.symbols[name]).copy_from(FOUR)
    other.close()
    cx.synchronize()
    assert read(module, texture) == [1, 2, 3, 4]


def test_a_const_symbol_is_not_written(module):
    texture = over(aligned(module.symbols["fixed"]))
    with pytest.raises(ValueError, match="const"):
        texture.copy_from(FOUR)
    assert read(module, texture) == [0] * 4


def test_a_module_may_hold_a_texture_over_its_own_symbol():
    module, out = cx.compile(SOURCE), np.zeros(4, "f4")
    before = bytes_in_use()
    module.symbols["bound"].copy_from(over(aligned(module.symbols["table"])))
    aligned(module.symbols["table"]).copy_from(FOUR)
    module.kernels["read_bound"](out, block=4)
    assert_array_equal(out, FOUR)
    kept = cx.zeros(1000, "f4")
    module.symbols["table"].view("u8")[0] = kept.pointer()
    del module, kept
    assert bytes_in_use() == before


@pytest.mark.usefixtures("reused_memory")
@pytest.mark.parametrize("closes", [False, True])
def test_it_keeps_the_memory_until_it_is_closed(module, closes):
    before = bytes_in_use()
    buffer = cx.to_device(FOUR)
    texture = over(buffer)
    assert bytes_in_use() == before + FOUR.nbytes
    if closes:
        buffer.close()
    del buffer
    cx.zeros(4, "f4")
    assert read(module, texture) == [1, 2, 3, 4]
    texture.copy_from(2 * FOUR)
    assert read(module, texture) == [2, 4, 6, 8]
    texture.close()
    assert bytes_in_use() == before
    with pytest.raises(ValueError, match="closed"):
        texture.copy_from(FOUR)


def test_closing_leaves_an_exported_buffer_alone():
    buffer = cx.to_device(FOUR, memory="pinned")
    array = np.asarray(buffer)
    over(buffer).close()
    assert_array_equal(array, FOUR)


def reader(module, route, texture):
    """A launch that reaches the texture, which only that route keeps."""
    kernels, job = module.kernels, {"gain": 1, "source": texture}
    if route == "symbol":
        module.symbols["bound"].copy_from(texture)
    name, *arguments = {
        "argument": ("read", texture),
        "field": ("read_field", job),
        "stored": ("read_stored", cx.to_device([job], module.dtype("Job"))),
        "symbol": ("read_bound",),
    }[route]
    return lambda out, **launch: kernels[name](*arguments, out, block=4, **launch)


ROUTES = pytest.mark.parametrize("route", ["argument", "field", "stored", "symbol"])


@ROUTES
@pytest.mark.parametrize("block", [contextlib.nullcontext, cx.batch])
def test_launches_are_ordered_with_work_on_the_memory(module, route, block):
    buffer, out, stream = cx.zeros(4, "f4"), cx.zeros((12, 4), "f4"), cx.Stream()
    launch, put_late = reader(module, route, over(buffer)), module.kernels["put_late"]
    cx.synchronize()
    with block():
        for step in range(0, 12, 2):
            put_late(buffer, step, block=4, stream=stream)
            launch(out[step])
            buffer.fill(step + 1)
            put_late(out[step + 1], -1, block=4, stream=stream)
            launch(out[step + 1], stream=stream)
            buffer.fill(-2)
    assert_array_equal(out.to_numpy().T, [range(12)] * 4)


@ROUTES
@pytest.mark.usefixtures("reused_memory")
def test_a_graph_keeps_the_memory_and_is_ordered_with_it(module, route):
    buffer, out, stream = cx.zeros(4, "f4"), cx.zeros(4, "f4"), cx.Stream()
    launch = reader(module, route, over(buffer))
    with cx.Graph() as graph:
        launch(out)
    del launch
    module.kernels["put_late"](buffer, 5, block=4, stream=stream)
    buffer.close()
    graph.launch()
    cx.zeros(4, "f4")
    graph.launch(stream=stream)
    assert_array_equal(out.to_numpy(), [5] * 4)


def test_an_update_can_be_recorded(module):
    texture, source, out = over(0 * FOUR), cx.zeros(4, "f4"), cx.zeros(4, "f4")
    with cx.Graph() as graph:
        texture.copy_from(source)
        module.kernels["read"](texture, out, block=4)
    source.copy_from(FOUR)
    graph.launch()
    assert_array_equal(out.to_numpy(), FOUR)


@pytest.mark.parametrize(
    ("select", "pattern"),
    [
        (lambda x: x[1:], "aligned to 512 bytes.*misaligned by 4"),
        (lambda x: x[::2], "contiguous"),
        (lambda x: x[::-1], "contiguous"),
        (lambda x: x.reshape(4, -1).T, "contiguous"),
    ],
)
def test_a_view_that_cannot_be_read_in_place(module, select, pattern):
    array = np.arange(256, dtype="f4")
    view = select(cx.to_device(array))
    with pytest.raises(ValueError, match=f"{pattern}.*to_device"):
        over(view)
    assert read(module, over(cx.to_device(view))) == select(array).ravel()[:4].tolist()


def test_sources_that_are_empty_closed_or_too_long():
    buffer = cx.zeros(4, "f4")
    with pytest.raises(ValueError, match="empty"):
        over(buffer[:0])
    buffer.close()
    with pytest.raises(ValueError, match="closed"):
        over(buffer)
    with pytest.raises(ValueError, match=f"buffer texture.*at most.*not {2**30 + 1}"):
        over(cx.empty(2**30 + 1, "u1"))


def test_a_symbol_with_no_type_is_refused(module):
    with pytest.raises(TypeError, match="give it a type"):
        over(cx.Module(module.ptx.encode()).symbols["table"])


@pytest.mark.cpu_device
def test_it_belongs_to_the_device_of_its_memory(python):
    script = """
    with cx.Device(1):
        buffer = cx.zeros(4, "f4")
    assert cx.Texture(buffer, kind="buffer").device == cx.Device(1)
    assert cx.Texture(buffer).device == cx.Device(0)
    """
    python(script, env={"CUDA_EXT_CPU_DEVICES": 2}, check=True)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_another_librarys_array(module, library):
    xp = pytest.importorskip(library)
    where = {"device": "cuda"} if library == "torch" else {}
    array = xp.zeros(4, dtype=xp.float32, **where)
    texture = over(array)
    array += 3
    assert read(module, texture, stream=cx.Stream()) == [3] * 4
    texture.copy_from(FOUR)
    assert array.tolist() == [1, 2, 3, 4]
    del array
    assert not xp.zeros(4, dtype=xp.float32, **where).any()
    assert read(module, texture) == [1, 2, 3, 4]


@pytest.mark.gpu
def test_a_launch_follows_the_current_stream_of_the_tensor(module):
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(4, device="cuda")
    texture = over(tensor[:4])
    assert read(module, texture) == [0] * 4
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        tensor.fill_(7)
        assert read(module, texture) == [7] * 4


@pytest.mark.gpu
def test_a_resized_tensor_is_reported(module):
    tensor = pytest.importorskip("torch").zeros(4, device="cuda")
    texture = over(tensor)
    tensor.resize_(1 << 20)
    with pytest.warns(cx.ArgumentWarning, match="resized"):
        read(module, texture)
    with pytest.raises(ValueError, match="resized"):
        texture.copy_from(FOUR)


@pytest.mark.cpu_device
class TestChecks:
    @ROUTES
    def test_a_sound_program_passes(self, module, route):
        out = cx.empty(4, "f4")
        with cx.check():
            buffer = cx.empty(4, "f4")
            launch = reader(module, route, over(buffer[:3]))
            module.kernels["put_late"](buffer, 5, block=3)
            launch(out, stream=cx.Stream())
            buffer.fill(0)
        assert_array_equal(out.to_numpy(), [5, 5, 5, 0])

    def test_a_profile_counts_the_fetches(self, module):
        texture, out = over(np.ones(32, "f4")), cx.empty(32, "f4")
        with cx.profile() as report:
            module.kernels["read"](texture, out, block=32)
        assert (report.requests, report.sectors) == (2, 8)

    def test_unwritten_texels(self, module):
        with pytest.raises(cx.HazardError) as caught, cx.check():
            read(module, over(cx.empty(4, "f4")))
        assert caught.value.kind == "uninitialized"
        assert "void read(" in SOURCE.splitlines()[caught.value.lines[0][1] - 1]

    def test_a_race_with_a_store(self, module):
        buffer = cx.to_device(FOUR)
        with pytest.raises(cx.HazardError) as caught, cx.check():
            module.kernels["rotate"](over(buffer), buffer, block=4)
        assert caught.value.kind == "race"

    def test_a_write_on_another_stream(self, module):
        buffer, out = cx.to_device(FOUR), cx.empty(4, "f4")
        with pytest.raises(cx.HazardError) as caught, cx.check():
            module.kernels["read"](over(buffer), out, block=4, stream=cx.Stream())
            buffer.fill(9, stream=cx.Stream())
        assert caught.value.kind == "stream"
