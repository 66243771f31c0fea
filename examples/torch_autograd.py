"""A PyTorch operation whose forward and backward passes are CUDA kernels: x * sigmoid(beta * x)."""

# needs: gpu, torch

import torch

import cuda_ext as cx

module = cx.compile(
    r"""
template <class T> __global__ void forward(const T *x, T beta, T *y, size_t n) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] / (1 + exp(-beta * x[i]));
}

template <class T> __global__ void backward(const T *x, T beta, const T *dy, T *dx, size_t n) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= n) return;
    T s = 1 / (1 + exp(-beta * x[i]));
    dx[i] = dy[i] * (s + beta * x[i] * s * (1 - s));
}""",
    instantiate=["forward<float>", "forward<double>", "backward<float>", "backward<double>"],
)
CTYPES = {torch.float32: "float", torch.float64: "double"}
FORWARD = {dtype: module.kernels[f"forward<{ctype}>"] for dtype, ctype in CTYPES.items()}
BACKWARD = {dtype: module.kernels[f"backward<{ctype}>"] for dtype, ctype in CTYPES.items()}


class Swish(torch.autograd.Function):
    """Tensors go to the kernels as they are, and the kernels run on PyTorch's current stream."""

    @staticmethod
    def forward(ctx, x, beta):
        x = x.contiguous()
        y = torch.empty_like(x)
        FORWARD[x.dtype](x, beta, y, x.numel(), threads=x.numel())
        ctx.save_for_backward(x)
        ctx.beta = beta
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        dx = torch.empty_like(x)
        # The gradient of a sum is one value with strides of 0, which a pointer would refuse.
        BACKWARD[x.dtype](x, ctx.beta, dy.contiguous(), dx, x.numel(), threads=x.numel())
        return dx, None


if __name__ == "__main__":
    x = torch.randn(300, 200, device="cuda", requires_grad=True)
    ours, theirs = Swish.apply(x, 1.0), torch.nn.functional.silu(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours.sum(), x), torch.autograd.grad(theirs.sum(), x)
    )
    small = torch.randn(20, device="cuda", dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(Swish.apply, (small, 1.7))
    print("values and gradients match PyTorch's silu, and gradcheck passes")
