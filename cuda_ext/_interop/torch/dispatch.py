"""What an operator does at each of the dispatcher's keys.

Each step from the dispatcher into Python costs about as much as a launch. So a step that sees only
the device below it does the work of the others too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from cuda_ext._core import Kernel, _launch_operator, driver, synchronize
from cuda_ext._interop.torch.gradients import mark_underivable
from cuda_ext._interop.torch.schema import Argument

Launch = Callable[..., Mapping[str, Any]]

_BELOW_VERSIONS = torch._C._after_ADInplaceOrView_keyset
_DEVICE_KEYS = (torch.DispatchKey.CUDA, torch.DispatchKey.CPU)
_is_last_step: dict[int, bool] = {}  # by the bits of a set of keys

# Each call needs these, so they are looked up once, and without their public wrappers.
_any_requires_grad = torch._C._any_requires_grad
_increment_version = torch._C._increment_version
_is_grad_enabled = torch.is_grad_enabled
_stream_handle: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)


def _learn_if_last_step(keys: Any) -> bool:
    """False for fake tensors, subclasses and modes."""
    is_last = (keys & _BELOW_VERSIONS).highestPriorityTypeId() in _DEVICE_KEYS
    _is_last_step[keys.raw_repr()] = is_last
    return is_last


@functools.lru_cache(maxsize=256)
def _current_stream(ordinal: int, handle: int) -> Any:
    """Making the object takes longer than a launch, and a bare handle would cost it an event."""
    return torch.cuda.current_stream(ordinal)


def _tensors_at(positions: Sequence[int], args: Sequence[Any]) -> list[Any]:
    tensors = []
    for position in positions:
        value = args[position]
        if type(value) is list:
            tensors += value
        elif value is not None:
            tensors.append(value)
    return tensors


def _key_compiler_caches(operator: Any) -> None:
    """The caches on disk know an operator by its name, and would miss a `const` that has gone.

    The settings belong to a thread, so this is done by the one that traces.
    """
    from torch._inductor import config

    key = {f"torch.ops.{operator}": str(operator._schema)}
    config.unsafe_marked_cacheable_functions = config.unsafe_marked_cacheable_functions | key


class Implementation:
    """Its kernel can be replaced by another with the same arguments."""

    def __init__(self, operator: Any, arguments: Sequence[Argument]) -> None:
        self._operator, self._name = operator, operator.name()
        self._tensors = [at for at, each in enumerate(arguments) if each.has_tensors]
        self._mutated = [at for at, each in enumerate(arguments) if each.is_mutated]
        self._is_on_cpu = driver() == "cpu"

    def use(self, kernel: Kernel, launch: Launch) -> None:
        self._target = kernel, launch, kernel.module.device.ordinal

    def uses(self, kernel: Kernel, launch: Launch) -> bool:
        return self._target[:2] == (kernel, launch)

    def register(self, library: Any) -> None:
        library.impl(self._name, self._on_autograd, "Autograd", with_keyset=True)
        library.impl(
            self._name,
            lambda keys, *args: self._on_versions(keys, args),
            "ADInplaceOrView",
            with_keyset=True,
        )
        library.impl(self._name, lambda *args: self._on_device(args), "CompositeExplicitAutograd")
        torch.library.register_fake(self._name, self._on_fakes, lib=library)
        # PyTorch's fallbacks read a result that is not there. The launch refuses such views.
        for key in ("Conjugate", "Negative"):
            library.impl(self._name, torch.library.fallthrough_kernel, key)

    def _on_autograd(self, keys: Any, *args: Any) -> None:
        if (_is_grad_enabled() and _any_requires_grad(*args)) or forward_ad._current_level >= 0:
            tensors, written = _tensors_at(self._tensors, args), _tensors_at(self._mutated, args)
            mark_underivable(self._name, tensors, written)
        self._on_versions(keys, args)

    def _on_versions(self, keys: Any, args: tuple[Any, ...]) -> None:
        _increment_version(_tensors_at(self._mutated, args))
        if _is_last_step.get(keys.raw_repr()) or _learn_if_last_step(keys):
            self._on_device(args)
        else:
            with torch._C._AutoDispatchBelowADInplaceOrView():
                self._operator.redispatch(keys & _BELOW_VERSIONS, *args)

    def _on_device(self, args: tuple[Any, ...]) -> None:
        kernel, launch, ordinal = self._target
        given = launch(*args)
        try:
            keywords = {**given}
        except TypeError:
            raise TypeError(
                f"{self._name}: launch must return the launch's keywords, as in "
                f"{{'threads': n}}, and returned {type(given).__name__}"
            ) from None
        if self._is_on_cpu:
            kernel(*args, **keywords)
            synchronize()  # PyTorch does not wait before it reads a CPU tensor
            return
        if keywords.get("stream") is None:
            keywords["stream"] = _current_stream(ordinal, _stream_handle(ordinal))
        _launch_operator(kernel, args, keywords)

    def _on_fakes(self, *args: Any) -> None:
        _key_compiler_caches(self._operator)
        # One meta tensor brings a call here, where the others would silently stay unwritten.
        if len({each.is_meta for each in _tensors_at(self._tensors, args)}) > 1:
            raise ValueError(f"{self._name} got meta tensors beside others; move all to one device")
