"""An operator has no derivative, so a backward pass through what it wrote must raise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

_ADVICE = "call it inside a torch.autograd.Function, or pass detach()ed tensors"


def _refuse(grad: Any, name: str) -> Any:
    raise RuntimeError(
        f"a tensor that the gradient passes through has been modified by an inplace operation, "
        f"{name}, which has no derivative; {_ADVICE}"
    )


# torch.compile traces the backward pass even if it never runs, so the refusal is an operator.
_library = torch.library.Library("cuda_ext", "FRAGMENT")
_library.define("no_derivative(Tensor grad, str name) -> Tensor")
_library.impl("no_derivative", _refuse, "CompositeExplicitAutograd")
torch.library.register_fake(
    "cuda_ext::no_derivative",
    lambda grad, name: grad.new_empty((), dtype=torch.float32),
    lib=_library,
)


class NoDerivative(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, written: Any, name: str, *sources: Any) -> Any:
        ctx.operator = name
        ctx.inputs = [(each.shape, each.dtype) for each in (written, *sources)]
        ctx.mark_dirty(written)
        return written

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
        refusal = torch.ops.cuda_ext.no_derivative(grad, ctx.operator)
        own, *others = (refusal.to(dtype).expand(shape) for shape, dtype in ctx.inputs)
        return own, None, *others


def mark_underivable(name: str, tensors: Sequence[Any], written: Sequence[Any]) -> None:
    """Like any operation in place, it refuses to write a leaf that requires grad."""
    written = [each for each in written if each.is_floating_point() or each.is_complex()]
    if written and any(forward_ad.unpack_dual(each).tangent is not None for each in tensors):
        raise NotImplementedError(f"{name} has no derivative for forward-mode AD; {_ADVICE}")
    sources = [each for each in tensors if each.requires_grad and torch.is_grad_enabled()]
    for target in written if sources else ():
        NoDerivative.apply(target, name, *(each for each in sources if each is not target))
