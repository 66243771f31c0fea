"""A PyTorch operation whose forward and backward passes are CUDA kernels: x * sigmoid(beta * x).

It works under torch.compile, and with CPU tensors where there is no GPU.
"""

# needs: torch

import torch

import cuda_ext as cx
import cuda_ext.torch

module = cx.compile(r"""
template <class T> __global__ void forward(const T *x, T beta, T *y, size_t n) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] / (1 + exp(-beta * x[i]));
}

template <class T> __global__ void backward(const T *x, T beta, const T *dy, T *dx, size_t n) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= n) return;
    T s = 1 / (1 + exp(-beta * x[i]));
    dx[i] = dy[i] * (s + beta * x[i] * s * (1 - s));
}""")


def operators(template):
    """One for each dtype, with a thread for each element. torch.compile needs them made before."""
    return {
        dtype: cuda_ext.torch.op(
            f"swish::{template}_{name}",
            module.instantiate(template, dtype),
            launch=lambda x, *others: {"threads": x.numel()},
        )
        for name, dtype in [("float", torch.float32), ("double", torch.float64)]
    }


FORWARD, BACKWARD = operators("forward"), operators("backward")


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, beta):
        ctx.save_for_backward(x)
        ctx.beta = beta
        y = x.new_empty(x.shape)
        FORWARD[x.dtype](x.contiguous(), beta, y, x.numel())
        return y

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        dx = x.new_empty(x.shape)
        # The gradient of a sum is one value with strides of 0, which a pointer would refuse.
        BACKWARD[x.dtype](x.contiguous(), ctx.beta, dy.contiguous(), dx, x.numel())
        return dx, None


def swish(x, beta=1.0):
    return Swish.apply(x, beta)


if __name__ == "__main__":
    device = "cuda" if cx.driver() == "cuda" else "cpu"
    x = torch.randn(300, 200, device=device, requires_grad=True)
    for function in (swish, torch.compile(swish, fullgraph=True)):
        ours, theirs = function(x), torch.nn.functional.silu(x)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(
            torch.autograd.grad(ours.sum(), x), torch.autograd.grad(theirs.sum(), x)
        )
    small = torch.randn(20, device=device, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(swish, (small, 1.7))
    print("values and gradients match PyTorch's silu, compiled or not, and gradcheck passes")
