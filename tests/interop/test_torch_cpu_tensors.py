"""On the CPU device, PyTorch's CPU tensors go to kernels as NumPy arrays do."""

import numpy as np
import pytest
from interop_helpers import kernels
from numpy.testing import assert_array_equal as equal

import cuda_ext as cx

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.cpu_device

SOURCE = r"""
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuComplex.h>
namespace s = cuda::std;

template <class T> __global__ void count(T *x) { x[threadIdx.x] = T(float(threadIdx.x)); }
__global__ void copy_complex(const cuComplex *x, cuComplex *y) { *y = *x; }
__global__ void number(s::span<float> x) { for (int i = 0; i < x.size(); i++) x[i] = i; }
__global__ void corner(s::mdspan<float, s::dextents<int, 2>, s::layout_left> x) { x(0, 1) = -1; }
__global__ void add_rows(const float *const *rows, float **sums) {
    *sums[0] = *rows[0] + *rows[1] + *rows[2];
}
"""


class Subclass(torch.Tensor):
    pass


@pytest.fixture(scope="module")
def module():
    return cx.compile(SOURCE)


@pytest.mark.parametrize(
    "name", ["uint8", "int64", "float16", "bfloat16", "float64", "float8_e4m3fn", "float8_e5m2"]
)
def test_each_dtype_is_written_back(module, name):
    x = torch.zeros(5, dtype=getattr(torch, name))
    module.instantiate("count", x.dtype)(x, block=5)
    equal(x.float().numpy(), np.arange(5))


@pytest.mark.parametrize(
    "view",
    [lambda a: a, lambda a: a.T, lambda a: a[1:, ::2], lambda a: a[2, 3, ...], lambda a: a[:0]],
)
def test_any_strides_give_what_numpy_gets(module, view):
    tensor, array = torch.full((4, 6), -1.0), np.full((4, 6), -1, "f4")
    for each in (tensor, array):
        module.kernels["number"](view(each), block=1)
        if size := view(array).size:
            kernels().amplify(view(each), block=size)
    equal(tensor.numpy(), array)


@pytest.mark.parametrize(
    "kind",
    [torch.nn.Parameter, lambda x: x.requires_grad_() * 1, lambda x: x.as_subclass(Subclass)],
)
def test_parameters_results_and_subclasses(kind):
    x = kind(torch.ones(4))
    kernels().amplify(x, block=4)
    assert x.tolist() == [2] * 4


def test_an_inference_tensor():
    with torch.inference_mode():
        x = torch.ones(4)
        kernels().amplify(x, block=4)
    assert x.tolist() == [2] * 4


def test_spans_and_lists(module):
    x, total = torch.zeros(2, 3), torch.zeros(1)
    module.kernels["corner"](x, block=1)
    assert x.tolist() == [[0, -1, 0], [0, 0, 0]]
    rows = [torch.ones(1), np.float32([2]), torch.from_dlpack(cx.to_device([4], "f4"))]
    module.kernels["add_rows"](rows, [total], block=1)
    assert total.item() == 7


def test_the_same_tensor_twice_is_one_buffer_and_other_overlaps_are_refused():
    x = torch.arange(8.0)
    kernels().copy(x, x, block=8)
    kernels().copy(x[:4], x[4:], block=4)
    assert x.tolist() == [0, 1, 2, 3] * 2
    with pytest.raises(ValueError, match="overlaps"):
        kernels().copy(x[:5], x[3:], block=5)


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
def test_a_lazy_sign_is_refused_as_on_a_gpu(module, kind):
    z, out = torch.tensor([1 + 2j]).as_subclass(kind).conj(), torch.zeros(1, dtype=torch.complex64)
    with pytest.raises(ValueError, match="resolve_conj"):
        module.kernels["copy_complex"](z, out, block=1)
    with pytest.raises(ValueError, match="resolve_neg"):
        kernels().amplify(z.imag, block=1)
    module.kernels["copy_complex"](z.resolve_conj(), out, block=1)
    assert out.item() == 1 - 2j


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="float32, and got a CPU tensor of float64"):
        kernels().amplify(torch.ones(4, dtype=torch.float64), block=4)
    with pytest.warns(cx.ArgumentWarning, match="share memory"):
        kernels().amplify(torch.ones(1).expand(4), block=2)
    with pytest.raises(ValueError, match="CPU tensor"), cx.Graph():
        kernels().amplify(torch.ones(4), block=4)
    emptied = torch.ones(4)
    emptied.untyped_storage().resize_(0)
    for tensor in (torch.ones(4).to_sparse(), torch.ones(4, device="meta"), emptied):
        with pytest.raises(ValueError):
            kernels().amplify(tensor, block=4)


def test_a_launch_leaves_the_tensor_as_free_as_it_was():
    x = torch.ones(4)
    twin = x._lazy_clone()
    kernels().amplify(twin, block=4)
    assert (x.tolist(), twin.resize_(400)[:4].tolist()) == ([1] * 4, [2] * 4)
