"""Runs Numba's compiler, with no driver, and gathers what its PTX must be linked with."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import cuda_ext as cx
from cuda_ext import _core, _image
from cuda_ext._compile.request import items
from cuda_ext._interop import install
from cuda_ext._interop.numba import parameters
from cuda_ext._interop.numba.parameters import Parameter

_JIT_OPTIONS = ("fastmath", "lineinfo", "launch_bounds")


def _install_command() -> str:
    return install.numba(_core._driver_version())


@contextlib.contextmanager
def _with_row_stack() -> Iterator[None]:
    """numba-cuda 0.30 refers to np.row_stack, which NumPy 2.5 dropped."""
    with contextlib.ExitStack() as undo:
        if "row_stack" not in vars(np):
            vars(np)["row_stack"] = np.vstack
            undo.callback(vars(np).pop, "row_stack", None)
        yield


try:
    with _with_row_stack():
        from numba.cuda import compiler, dispatcher, types
        from numba.cuda.core import sigutils
        from numba.cuda.core.compiler_lock import global_compiler_lock
        from numba.cuda.cudadrv import nvvm
        from numba.cuda.cudadrv.linkable_code import LinkableCode
        from numba.cuda.np.numpy_support import as_dtype
except ImportError as error:
    raise ImportError(
        f"cuda_ext.numba needs numba-cuda 0.30 or later ({error}): run `{_install_command()}`"
    ) from error


class Compiled(NamedTuple):
    inputs: list[Any]  # for cuda_ext.link
    entry: str
    params: list[Parameter]
    cooperative: bool


@contextlib.contextmanager
def _compiling_for(device: cx.Device) -> Iterator[None]:
    """For each device function Numba asks its own driver for the architecture. Answer for it."""
    with global_compiler_lock, _with_row_stack():
        original, thread = dispatcher.get_current_device, threading.get_ident()
        dispatcher.get_current_device = lambda: (
            device if threading.get_ident() == thread else original()
        )
        try:
            yield
        finally:
            dispatcher.get_current_device = original


def _parameter(name: str, kind: Any, owner: str) -> Parameter:
    common = (name, str(kind), owner)
    if isinstance(kind, types.Record):
        return parameters.Record(*common, as_dtype(kind), writable=True)
    if isinstance(kind, types.Array):
        return parameters.Array(*common, as_dtype(kind.dtype), kind.mutable, kind.ndim, kind.layout)
    if isinstance(kind, types.CPointer):
        return parameters.Pointer(*common, as_dtype(kind.dtype), writable=True)
    if kind == types.voidptr:
        return parameters.Address(*common)
    if isinstance(kind, types.BaseTuple):
        members = (_parameter(f"{name}[{i}]", each, owner) for i, each in enumerate(kind))
        return parameters.Tuple(*common, tuple(members))
    if isinstance(kind, types.EnumMember):
        return parameters.Member(*common, kind.instance_class, _parameter(name, kind.dtype, owner))
    if isinstance(kind, (types.NPDatetime, types.NPTimedelta)):
        return parameters.Time(*common, as_dtype(kind))
    if isinstance(kind, (types.Boolean, types.Integer, types.Float, types.Complex)):
        return parameters.Number(*common, as_dtype(kind))
    raise TypeError(f"parameter `{name}` of {owner} is a {kind}, which no kernel can be given")


def _argument_types(signature: Any, owner: str) -> tuple[Any, ...]:
    try:
        kinds, result = sigutils.normalize_signature(signature)
    except (NameError, SyntaxError, TypeError) as error:
        raise TypeError(
            f"the signature of {owner} must be Numba's, as in 'void(float32[:], int32)': {error}"
        ) from None
    if result not in (None, types.void):
        raise TypeError(f"{owner} is a kernel, so it returns void, not {result}")
    return tuple(kinds)


def _parameters(fn: Any, kinds: tuple[Any, ...], owner: str) -> list[Parameter]:
    declared = inspect.signature(fn, follow_wrapped=False).parameters
    if any(each.kind > each.POSITIONAL_OR_KEYWORD for each in declared.values()):
        raise TypeError(f"{owner} must have plain positional parameters alone")
    if len(declared) != len(kinds):
        raise TypeError(
            f"{owner} has {len(declared)} parameters ({', '.join(declared)}), but the signature "
            f"has {len(kinds)}"
        )
    return [_parameter(name, kind, owner) for name, kind in zip(declared, kinds, strict=True)]


def _link_inputs(linked: list[Any]) -> list[Any]:
    """Each once, since a file may be named by `link` and by a declaration too."""
    inputs: list[Any] = []
    for item in linked:
        data = item
        if isinstance(item, LinkableCode):
            data = item.data.encode() if isinstance(item.data, str) else item.data
        elif isinstance(item, os.PathLike):
            data = os.fsdecode(item)
        if not isinstance(data, (str, bytes)) or data not in inputs:
            inputs.append(data)
    return inputs


def _renamed(ptx: str, name: str) -> tuple[str, str]:
    """Gives the entry the function's name, mangled so that no linked C function has it too."""
    kernels = _image.describe(ptx.encode())["kernels"]
    (old,) = (each["entry"] for each in kernels if not each["static"])
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    entry = f"_Z{len(name)}{name}"
    return ptx.replace(old, entry), entry


def has_nvvm() -> bool:
    try:
        return bool(nvvm.is_available())
    except RuntimeError:  # cuda-pathfinder's error, which Numba lets through
        return False


def compile_function(fn: Any, signature: Any, link: Any) -> Compiled:
    options: dict[str, Any] = {}
    linked = list(items(link, "link"))
    if isinstance(fn, dispatcher.CUDADispatcher):
        options = {key: fn.targetoptions[key] for key in _JIT_OPTIONS if fn.targetoptions.get(key)}
        linked += fn.targetoptions.get("link") or ()
        fn = fn.py_func
    if not inspect.isfunction(fn):
        raise TypeError(f"fn must be a Python function or a @cuda.jit kernel, not {fn!r}")
    kinds = _argument_types(signature, fn.__name__)
    params = _parameters(fn, kinds, fn.__name__)
    device = cx.current_device()
    if not has_nvvm():
        raise cx.NotSupportedError(f"Numba cannot find NVVM: run `{_install_command()}`")
    if cx.driver() == "cpu":
        options["lineinfo"] = True  # so that a fault names its line
    capability = device.compute_capability
    # The public compile_ptx leaves out the files to link, and compile_all needs a driver for them.
    with _compiling_for(device):
        library, _ = compiler._compile_pyfunc_with_fixup(
            fn, kinds, device=False, abi="numba", debug=False, cc=capability, **options
        )
        ptx, entry = _renamed(library.get_asm_str(cc=capability), fn.__name__)
    linked += library._linking_files
    if "numba_attempt_nocopy_reshape" in ptx:
        linked.append(os.path.join(os.path.dirname(compiler.__file__), "reshape_funcs.cu"))
    return Compiled([ptx, *_link_inputs(linked)], entry, params, library.use_cooperative)
