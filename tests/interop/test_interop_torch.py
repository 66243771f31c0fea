"""PyTorch, on a GPU."""

import ctypes
import gc
import time
import weakref

import numpy as np
import pytest
from interop_helpers import (
    DELAY,
    HOLDERS,
    OnlyDLPack,
    OnlyInterface,
    OnlyOldDLPack,
    as_is,
    kernels,
    late,
    soon,
)
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cuda_device")]

DTYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    # The first launch of a kernel waits for the device, which would hide a missing order.
    torch.cuda._sleep(1)
    warm = torch.zeros(4, device="cuda").fill_(1).add_(1).clone()
    kernels().amplify(warm, block=4)
    kernels().copy(warm, warm, block=4)
    yield torch
    torch.cuda.synchronize()


@pytest.mark.parametrize("name", DTYPES.split())
def test_dtypes_go_both_ways(torch, name):
    values = np.arange(6).astype(name)
    buffer = cx.to_device(values)
    tensor = torch.from_dlpack(buffer)
    assert (tensor.dtype, tensor.data_ptr()) == (getattr(torch, name), buffer.ptr)
    equal(tensor.cpu().numpy(), values, strict=True)
    equal(cx.asbuffer(tensor.clone()).to_numpy(), values, strict=True)


@pytest.mark.parametrize("wrap", [as_is, OnlyDLPack, OnlyOldDLPack, OnlyInterface])
def test_strided_views_come_in_without_a_copy(torch, wrap):
    tensor = torch.arange(24.0, device="cuda").reshape(4, 6)
    view = tensor[1:, 2::2].T
    buffer = cx.asbuffer(wrap(view))
    assert (buffer.ptr, buffer.shape, buffer.strides) == (view.data_ptr(), (2, 3), (8, 24))
    assert (buffer.memory, buffer.readonly) == ("device", False)
    equal(buffer.to_numpy(), view.cpu().numpy())
    buffer.fill(-1)
    assert (tensor == -1).sum().item() == (view == -1).sum().item() == 6


@pytest.mark.parametrize("route", ["dlpack", "old dlpack", "interface"])
def test_strided_views_go_out_without_a_copy(torch, route):
    values = np.arange(24, dtype="f4").reshape(4, 6)
    view = cx.to_device(values)[1:, 2::2].T
    if route == "interface":
        tensor = torch.as_tensor(OnlyInterface(view), device="cuda")
    else:
        tensor = torch.from_dlpack(OnlyOldDLPack(view) if route == "old dlpack" else view)
    assert (tensor.data_ptr(), tensor.stride()) == (view.ptr, (2, 6))
    tensor += 100
    equal(view.to_numpy(), values[1:, 2::2].T + 100)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_scalar_and_empty_shapes(torch, shape):
    assert cx.asbuffer(torch.ones(shape, device="cuda")).to_numpy().shape == shape
    assert torch.from_dlpack(cx.zeros(shape, "f4")).cpu().shape == shape


def test_a_tensor_keeps_its_buffer_and_then_lets_go(torch):
    gc.collect()
    cx.synchronize()
    before = cx.current_device().memory_in_use
    buffer = cx.to_device(np.arange(6, dtype="f4"))
    tensor = torch.from_dlpack(buffer[1::2])
    with pytest.raises(BufferError):
        buffer.close()
    del buffer
    cx.zeros(6, "f4")
    assert tensor.tolist() == [1, 3, 5]
    del tensor
    cx.synchronize()
    assert cx.current_device().memory_in_use == before


def test_a_buffer_keeps_its_tensor_and_then_lets_go(torch):
    gc.collect()
    cx.synchronize()
    before = torch.cuda.memory_allocated()
    buffer = cx.asbuffer(torch.full((1024,), 7.0, device="cuda"))
    torch.zeros(1024, device="cuda")
    equal(buffer.to_numpy(), np.full(1024, 7))
    del buffer
    cx.synchronize()
    assert torch.cuda.memory_allocated() == before


def test_queued_work_keeps_a_tensor_that_was_dropped(torch):
    stream, result = cx.Stream(), cx.zeros(8, "f4")
    tensor = torch.full((8,), 7.0, device="cuda")
    torch.cuda.synchronize()
    watch = weakref.ref(tensor.untyped_storage())
    kernels().copy_late(tensor, result, DELAY, block=8, stream=stream)
    del tensor
    reuse = [torch.zeros(8, device="cuda") for _ in range(8)]
    equal(result.to_numpy(), [7] * len(reuse))
    cx.synchronize()
    assert watch() is None


def test_many_launches_do_not_pile_tensors_up(torch):
    before = torch.cuda.memory_allocated()
    for _ in range(5000):
        kernels().amplify(torch.empty(1 << 18, device="cuda"), block=8)
    assert torch.cuda.memory_allocated() - before < 2 << 30
    cx.synchronize()
    assert torch.cuda.memory_allocated() <= before


def test_temporaries_go_soon_among_tensors_that_stay(torch):
    staying = [torch.ones(4, device="cuda") for _ in range(100)]
    before = torch.cuda.memory_allocated()
    for tensor in staying:
        kernels().copy(torch.ones(8 << 20, device="cuda"), tensor, block=4)
        torch.cuda.synchronize()
        assert torch.cuda.memory_allocated() - before <= 4 * (32 << 20)


def test_tensors_get_the_checks_of_buffers(torch):
    tensor = torch.ones(8, device="cuda")
    with pytest.raises(TypeError, match="float64"):
        kernels().amplify(tensor.double(), block=8)
    with pytest.raises(ValueError, match="contiguous"):
        kernels().amplify(tensor[::2], block=4)
    with pytest.raises(ValueError, match="contiguous"):
        kernels().amplify(tensor[:1].expand(8), block=8)
    with pytest.raises(ValueError, match="align"):
        kernels().swap_ends(tensor[1:5], block=1)
    assert tensor.tolist() == [1] * 8


@pytest.mark.parametrize("kind", ["cpu", "meta", "sparse"])
def test_tensors_without_plain_gpu_memory_are_refused(torch, kind):
    if kind == "sparse":
        tensor = torch.ones(8, device="cuda").to_sparse()
    else:
        tensor = torch.ones(8, device=kind)
    with pytest.raises((TypeError, ValueError, BufferError)):
        kernels().amplify(tensor, block=8)


@pytest.mark.parametrize("kind", ["conjugate", "negative"])
def test_a_lazy_sign_is_never_dropped(torch, kind):
    tensor = torch.tensor([1 + 2j], device="cuda").conj()
    with pytest.raises((TypeError, ValueError, BufferError), match="resolve_"):
        cx.asbuffer(tensor.imag if kind == "negative" else tensor)


def test_a_tensor_that_changes_between_launches_is_looked_at_again(torch):
    """Nothing that a launch learns of a tensor may outlast a change to it."""
    amplify, tensor = kernels().amplify, torch.ones(2, 2, device="cuda")
    for error, changed in [
        (ValueError, lambda data: data.T),
        (TypeError, lambda data: data.view(torch.int32)),
    ]:
        for _ in range(3):
            amplify(tensor, block=4)
        data = tensor.data
        tensor.data = changed(data)
        with pytest.raises(error):
            amplify(tensor, block=4)
        tensor.data = data
    tensor.data = torch.ones(2, 2, device="cuda")
    for _ in range(600):
        kernels().copy(tensor, tensor, block=4)
    amplify(tensor, block=4)
    assert (data.tolist(), tensor.tolist()) == ([[64, 64]] * 2, [[2, 2]] * 2)


@pytest.mark.parametrize("shape", [(), (4,), (2, 1, 2), (1, 1, 1, 1, 4), (1, 1, 1, 1, 2, 2)])
def test_views_of_a_kind_that_has_been_met_keep_their_own_places(torch, shape):
    tensor, size = torch.ones(12, device="cuda"), int(np.prod(shape))
    expected = np.ones(12)
    for start in (0, 3, 8, 5):
        view = tensor[start : start + size].view(shape)
        kernels().amplify(torch.nn.Parameter(view) if start == 5 else view, block=size)
        expected[start : start + size] *= 2
    equal(tensor.cpu().numpy(), expected)


def test_tensors_that_only_look_like_one_that_has_been_met(torch):
    amplify, tensor = kernels().amplify, torch.ones(4, device="cuda")
    for _ in range(2):
        amplify(tensor, block=4)
    with pytest.raises(ValueError, match="resolve_neg"):
        amplify(tensor._neg_view(), block=4)
    with pytest.raises(TypeError):
        amplify(tensor.cpu(), block=4)
    twin = tensor._lazy_clone()  # they share their memory until one is written
    amplify(twin, block=4)
    assert (tensor.tolist(), twin.tolist()) == ([4] * 4, [8] * 4)
    tensor.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="null"):
        amplify(tensor, block=4)


def test_repeated_launches_follow_a_change_of_stream_and_keep_the_tensor(torch):
    tensor, result = torch.ones(4, device="cuda"), cx.zeros(4, "f4")
    side = torch.cuda.Stream()
    for _ in range(3):
        kernels().copy(tensor, result, block=4)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(DELAY)
        tensor.fill_(5)
        kernels().copy(tensor, result, block=4)
    equal(result.to_numpy(), [5] * 4)

    cx.synchronize()
    for delay in (0, 0, DELAY):
        kernels().copy_late(tensor, result, delay, block=4)
    watch = weakref.ref(tensor.untyped_storage())
    del tensor
    assert watch() is not None
    cx.synchronize()
    assert watch() is None


def test_half_and_bfloat16(torch):
    brain = torch.tensor([1.5, -3], device="cuda", dtype=torch.bfloat16)
    half = brain.half()
    kernels().twice_bf16(brain, block=2)
    kernels().twice_half(half, block=2)
    assert brain.tolist() == half.tolist() == [3, -6]
    with pytest.raises(TypeError, match="bfloat16"):
        kernels().twice_half(brain, block=2)
    with pytest.raises(TypeError, match="float16"):
        kernels().twice_bf16(half, block=2)
    back = torch.from_dlpack(cx.asbuffer(brain).copy())
    assert (back.dtype, back.tolist()) == (torch.bfloat16, [3, -6])


def test_requires_grad_is_as_if_detached(torch):
    weight = torch.nn.Parameter(torch.ones(4, device="cuda"))
    product = weight * 3
    kernels().amplify(weight, block=4)
    kernels().amplify(product[1:], block=3)
    equal(cx.asbuffer(weight).to_numpy(), [2] * 4)
    equal(cx.to_device(product).to_numpy(), [3, 6, 6, 6])
    assert weight.requires_grad


def test_tensors_in_structs_symbols_and_copies(torch):
    tensor = torch.zeros(4, device="cuda")
    kernels().number({"data": tensor, "size": 4}, block=1)
    table = cx.compile("__constant__ float table[4];").get_global("table")
    table.copy_from(tensor)
    wide = torch.zeros(8, device="cuda")
    table.copy_to(wide[::2])
    assert wide.tolist() == [0, 0, 1, 0, 2, 0, 3, 0]
    with pytest.raises(TypeError):
        table.copy_from(tensor.int())
    assert (cx.zeros_like(wide).shape, cx.empty_like(wide).dtype) == ((8,), np.float32)


def test_a_launch_follows_the_current_stream(torch):
    tensor = torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY)
        tensor.fill_(3)
        kernels().amplify(tensor, block=4)
        tensor.add_(1)
        assert tensor.tolist() == [7] * 4


def test_a_symbol_write_reaches_a_launch_on_the_current_stream(torch):
    amplify, tensor = kernels().amplify, torch.ones(4, device="cuda")
    gain = amplify.module.get_global("gain")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY)
        for value in (3, 5, 2):
            gain.copy_from(value)
            amplify(tensor, block=4)
        assert tensor.tolist() == [30] * 4


@pytest.mark.parametrize("ours", [False, True], ids=["default stream", "own stream"])
def test_an_export_follows_queued_work(torch, ours):
    with torch.cuda.stream(torch.cuda.Stream()):
        result = torch.zeros(3, device="cuda")
        buffer = late([1, 2, 3], cx.Stream() if ours else None)
        assert result.copy_(torch.from_dlpack(buffer)).tolist() == [1, 2, 3]


@pytest.mark.parametrize("wrap", [as_is, OnlyDLPack, OnlyOldDLPack])
def test_an_import_follows_queued_work(torch, wrap):
    tensor = torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY)
        tensor.fill_(3)
        buffer = cx.asbuffer(wrap(tensor))
    equal(buffer.copy().to_numpy(), [3] * 4)


def test_a_host_read_follows_a_launch_on_their_stream(torch):
    tensor, result = torch.ones(4, device="cuda"), cx.zeros(4, "f4")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        kernels().copy_late(tensor, result, DELAY, block=4)
    equal(result.to_numpy(), [1] * 4)


@pytest.mark.parametrize("as_handle", [False, True])
def test_their_stream_as_an_argument(torch, as_handle):
    stream, tensor = torch.cuda.Stream(), torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(DELAY)
        tensor.fill_(3)
    kernels().amplify(tensor, block=4, stream=stream.cuda_stream if as_handle else stream)
    stream.synchronize()
    assert tensor.tolist() == [6] * 4


def test_our_stream_in_torch_and_waiting_for_theirs(torch):
    ours, theirs, tensor = cx.Stream(), torch.cuda.Stream(), torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(theirs):
        torch.cuda._sleep(DELAY)
        tensor.fill_(3)
    ours.wait(theirs)
    kernels().amplify(tensor, block=4, stream=ours)
    with torch.cuda.stream(torch.cuda.ExternalStream(ours.handle)):
        tensor.add_(1)
    ours.synchronize()
    assert tensor.tolist() == [7] * 4


def test_a_launch_under_their_graph_capture(torch):
    tensor, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        temporary = tensor + 1
        kernels().amplify(temporary, block=4)
        kernels().copy(temporary, tensor, block=4)
    assert tensor.tolist() == [1] * 4
    graph.replay()
    graph.replay()
    assert tensor.tolist() == [10] * 4


def test_their_graph_keeps_our_buffer_and_module(torch):
    module = cx.compile("__global__ void add(const float *x, float *y) { *y += *x; }")
    step, total = cx.to_device(np.float32([5])), torch.zeros(1, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module.get_function("add")(step, total, block=1)
        del step, module
        gc.collect()
    cx.zeros(1, "f4")
    cx.current_device().trim()
    graph.replay()
    graph.replay()
    assert total.item() == 10


def test_tensors_in_our_graph(torch):
    tensor = torch.ones(4, device="cuda")
    with cx.Graph() as graph:
        kernels().amplify(tensor, block=4)
    graph.launch()
    graph.launch()
    assert tensor.tolist() == [4] * 4


@pytest.mark.parametrize("side_stream", ["never", "later", "from the start"])
def test_a_host_read_follows_their_work_on_an_export(torch, side_stream):
    buffer, stream = cx.zeros(4, "f4"), torch.cuda.Stream()
    with torch.cuda.stream(stream if side_stream == "from the start" else None):
        tensor = torch.from_dlpack(buffer)
    buffer.to_numpy()
    with torch.cuda.stream(None if side_stream == "never" else stream):
        torch.cuda._sleep(DELAY)
        tensor.fill_(1)
        if side_stream == "later":
            equal(buffer.to_numpy(), np.ones(4))
    del tensor
    equal(buffer.to_numpy(), np.ones(4))


def overwrite_freed(torch, count):
    return [torch.full((count,), 99.0, device="cuda") for _ in range(24)]


SWAPS = {
    "half": lambda layer: layer.half(),
    "cpu": lambda layer: layer.cpu(),
    "set_": lambda layer: layer.weight.set_(layer.weight.clone().zero_()),
    "data": lambda layer: setattr(layer.weight, "data", layer.weight.new_zeros(1)),
}


@pytest.mark.parametrize("hold", HOLDERS)
@pytest.mark.parametrize("swap", SWAPS)
def test_memory_is_held_when_its_tensor_gets_other_memory(torch, hold, swap):
    layer = torch.nn.Linear(512, 512, bias=False).cuda().requires_grad_(False)
    read = hold(layer.weight.fill_(1))
    SWAPS[swap](layer)
    junk = overwrite_freed(torch, 512 * 512)
    assert (read(), len(junk)) == (1, 24)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hold", HOLDERS)
@pytest.mark.parametrize("kind", ["grows", "is emptied", "is a subclass"])
def test_a_resize_that_frees_held_memory_is_loud(torch, hold, kind):
    tensor = torch.ones(1 << 18, device="cuda")
    if kind == "is a subclass":
        tensor = tensor.as_subclass(type("Mine", (torch.Tensor,), {}))
    read = hold(tensor)
    tensor.resize_(8).resize_(1 << 18)  # which keeps its memory
    assert read() == 1
    if kind == "is emptied":
        tensor.untyped_storage().resize_(0)
    else:
        tensor.resize_(1 << 20)
    with pytest.raises((ValueError, cx.ArgumentWarning), match="resized"):
        read()
    assert hold(tensor.resize_(1 << 20).fill_(2))() == 2


@pytest.mark.parametrize("change", ["data", "set_", "resize_"])
@pytest.mark.parametrize("ours", [False, True], ids=["their stream", "our stream"])
def test_queued_work_keeps_memory_that_its_tensor_gave_up(torch, change, ours):
    tensor, result = torch.ones(1 << 18, device="cuda"), cx.zeros(4, "f4")
    side = torch.cuda.Stream()
    overwrite_freed(torch, 1 << 18)
    cx.synchronize()
    with torch.cuda.stream(None if ours else side):
        kernels().copy_late(tensor, result, DELAY, block=4, stream=cx.Stream() if ours else None)
        if change == "resize_":
            if not ours:
                tensor.record_stream(side)  # as for PyTorch's own kernels
            tensor.resize_(1 << 19)
    if change == "data":
        tensor.data = tensor.new_zeros(1)
    elif change == "set_":
        tensor.set_()
    junk = overwrite_freed(torch, 1 << 18)
    assert (result[0], len(junk)) == (1, 24)


@pytest.mark.parametrize("side", [False, True], ids=["default stream", "side stream"])
def test_a_dropped_argument_is_pytorchs_again(torch, side):
    gc.collect()
    result = cx.zeros(4, "f4")
    cx.synchronize()
    before = torch.cuda.memory_allocated()
    with torch.cuda.stream(torch.cuda.Stream() if side else None):
        kernels().copy_late(torch.ones(1 << 26, device="cuda"), result, DELAY, block=4)
    assert soon(lambda: torch.cuda.memory_allocated() <= before)


def reserved_by_pool(address):
    """Asks the driver, and of this process alone: free memory also depends on the others."""
    driver, pool, nbytes = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    pool_handle, reserved_now = 17, 5
    assert not driver.cuPointerGetAttribute(
        ctypes.byref(pool), pool_handle, ctypes.c_uint64(address)
    )

    def reserved():
        assert not driver.cuMemPoolGetAttribute(pool, reserved_now, ctypes.byref(nbytes))
        return nbytes.value

    return reserved


def test_a_dropped_export_goes_after_their_work_on_any_stream(torch):
    cx.current_device().trim()
    result, tensor = torch.zeros(1, device="cuda"), torch.from_dlpack(cx.zeros(1 << 28, "f4"))
    tensor.fill_(5)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(4 * DELAY)
        result.copy_(tensor[-1:])
    reserved = reserved_by_pool(tensor.data_ptr())
    before = reserved()
    del tensor
    assert soon(lambda: reserved() < before - (1 << 29))
    assert result.item() == 5


def test_what_dies_does_not_break_their_capture(torch):
    tensor, graph = torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    exported, stream = torch.from_dlpack(cx.empty(1 << 26, "u1")), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        kernels().amplify(tensor, block=4)
    with torch.cuda.graph(graph, stream=stream):
        del exported
        time.sleep(0.2)
        tensor += 1
    graph.replay()
    assert tensor.tolist() == [3] * 4


@pytest.mark.parametrize(("memory", "device"), [("managed", "cuda"), ("pinned", "cpu")])
def test_managed_and_pinned_buffers_go_out_without_a_copy(torch, memory, device):
    buffer = cx.zeros(4, "f4", memory=memory)
    kernels().copy_late(cx.to_device(np.ones(4, "f4")), buffer, DELAY, block=4, stream=cx.Stream())
    tensor = torch.from_dlpack(buffer)
    assert (tensor.device.type, tensor.data_ptr()) == (device, buffer.ptr)
    tensor += 1
    equal(np.from_dlpack(buffer), [2] * 4)
    assert torch.as_tensor(buffer).tolist() == [2] * 4
    assert torch.from_dlpack(buffer, device="cuda").is_cuda


def test_a_reversed_view_is_refused_and_its_copy_is_taken(torch):
    view = cx.to_device(np.arange(3))[::-1]
    with pytest.raises(BufferError, match=r"copy\(\)"):
        torch.from_dlpack(view)
    assert torch.from_dlpack(view.copy()).tolist() == [2, 1, 0]


def test_advice_about_tensors_works(torch):
    conjugate = torch.tensor([1 + 2j], device="cuda").conj()
    for tensor, cure, value in [
        (conjugate, "resolve_conj", 1 - 2j),
        (conjugate.imag, "resolve_neg", -2),
        (conjugate.as_subclass(type("Mine", (torch.Tensor,), {})), "clone", 1 - 2j),
        (torch.ones(1, device="cuda").to_sparse(), "to_dense", 1),
    ]:
        with pytest.raises(ValueError, match=cure):
            cx.asbuffer(tensor)
        assert cx.asbuffer(getattr(tensor, cure)()).item() == value


def test_an_accelerator_stream(torch):
    tensor = torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    with torch.Stream() as stream:
        torch.cuda._sleep(DELAY)
        tensor.fill_(3)
    kernels().amplify(tensor, block=4, stream=stream)
    assert cx.to_device(tensor, stream=torch.accelerator.current_stream())[0] == 6
    with pytest.raises(TypeError, match="not a CUDA stream"):
        cx.zeros(1, "f4", stream=torch.Stream("cpu"))
