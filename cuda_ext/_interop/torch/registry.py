"""Defines operators with PyTorch, and replaces those that are defined again."""

from __future__ import annotations

import inspect
import re
import threading
from collections.abc import Sequence
from typing import Any

import torch

from cuda_ext._core import Kernel
from cuda_ext._interop.torch.dispatch import Implementation, Launch
from cuda_ext._interop.torch.schema import Argument, arguments_of, schema_of

_NAME = re.compile(r"(?!\d)\w+::(?!\d)\w+(\.(?!\d)\w+)?", re.ASCII)
# torch.compile passes the arguments by name, beside some of its own.
_COMPILERS_NAMES = re.compile(r"mode|self_?|_[a-z]\w*")


def _tags(arguments: Sequence[Argument]) -> list[Any]:
    tags = [torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides]
    has_table = any(each.type == "Tensor[]" for each in arguments)  # which a graph cannot upload
    return [*tags, torch.Tag.cudagraph_unsafe] if has_table else tags


class _Definition:
    def __init__(self, name: str, arguments: tuple[Argument, ...], kernel: Kernel, launch: Launch):
        self.arguments = arguments
        self._library = torch.library.Library(name.partition("::")[0], "FRAGMENT")
        self._handles: list[Any] = []
        self.operator = self._declare(name, arguments)
        if any(_COMPILERS_NAMES.fullmatch(each.name) for each in arguments):
            # It keeps its names for callers, and decomposes into one that is safe to compile.
            name, outer = re.sub(r"(::\w+)", r"\1_by_position", name), name
            numbered = [each._replace(name=f"arg{at}") for at, each in enumerate(arguments)]
            inner = self._declare(name, numbered)
            self._library.impl(outer, inner, "CompositeImplicitAutograd")
        else:
            inner = self.operator
        self.implementation = Implementation(inner, arguments)
        self.implementation.use(kernel, launch)
        self.implementation.register(self._library)
        if not any(each.is_mutated for each in arguments):
            # It is there for a symbol or printf, and would be removed as dead code.
            self._library._register_effectful_op(name, torch.library.EffectType.ORDERED)

    def _declare(self, name: str, arguments: Sequence[Argument]) -> Any:
        self._library.define(name.partition("::")[2] + schema_of(arguments), tags=_tags(arguments))
        operator = torch._library.utils.lookup_op(name)
        self._handles += operator, operator.overloadpacket
        return operator

    def remove(self) -> None:
        """Whoever has kept the operator would call into freed memory."""

        def refuse(*args: Any, **keywords: Any) -> None:
            raise RuntimeError(
                f"{self.operator.name()} has been defined again with other arguments; use the "
                "operator that op() returned last"
            )

        self._library._destroy()
        for handle in self._handles:
            handle._op = refuse


_definitions: dict[str, _Definition] = {}
_lock = threading.RLock()


def _check_launch(name: str, launch: object, arguments: Sequence[Argument]) -> None:
    problem = (
        f"{name}: launch must take the kernel's arguments and return the launch's keywords, as in "
        f"lambda {', '.join(each.name for each in arguments)}: {{'threads': ...}}"
    )
    try:
        inspect.signature(launch).bind(*arguments)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(problem) from None
    except ValueError:  # it is written in C, and has no signature
        pass


def _check_is_free(name: str) -> None:
    namespace, _, own = name.partition("::")
    is_attribute = hasattr(type(torch.ops), namespace) or own in ("name", "_dir")
    if is_attribute or namespace in ("aten", "prim", "prims"):
        raise ValueError(f"the name {name!r} is PyTorch's own; choose another")
    if name in torch._C._dispatch_get_all_op_names():
        raise ValueError(f"another library has defined {name!r}; choose another name")


def define(name: str, kernel: Kernel, launch: Launch) -> Any:
    if not isinstance(name, str):
        raise TypeError(f"an operator's name must be a str, not {type(name).__name__}")
    if not _NAME.fullmatch(name):
        raise ValueError(f"an operator's name is like 'namespace::name', and {name!r} is not")
    if not isinstance(kernel, Kernel):
        raise TypeError(f"{name}: expected a Kernel of a module, and got {type(kernel).__name__}")
    arguments = arguments_of(kernel._origin[0])
    _check_launch(name, launch, arguments)
    with _lock:
        former = _definitions.get(name)
        if former and former.implementation.uses(kernel, launch):
            return former.operator
        if former:
            torch.compiler.reset()  # its CUDA graphs would go on replaying the former kernel
        else:
            _check_is_free(name)
        if former and former.arguments == arguments:
            former.implementation.use(kernel, launch)
            return former.operator
        if former:
            _definitions.pop(name).remove()
        definition = _definitions[name] = _Definition(name, arguments, kernel, launch)
        return definition.operator
