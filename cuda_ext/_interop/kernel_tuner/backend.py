"""Kernel Tuner's interface for a GPU back end, over cuda_ext's public API."""

from __future__ import annotations

import os
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from kernel_tuner import util
from kernel_tuner.backends.backend import GPUBackend
from kernel_tuner.observers.observer import BenchmarkObserver

import cuda_ext as cx
from cuda_ext import _core
from cuda_ext._compile import text
from cuda_ext._interop import torch
from cuda_ext._interop.kernel_tuner import textures

# Kernel Tuner skips a configuration whose error holds one of these.
_LAUNCH_REFUSED = "too many resources requested for launch"
_TOO_MUCH_SHARED = "uses too much shared data"


class _Tensor(NamedTuple):
    """Kernel Tuner reads results from the user's own tensor, and looks for it under this name."""

    tensor: Any
    buffer: cx.Buffer


def _is_column_major(array: np.ndarray[Any, Any]) -> bool:
    return bool(array.flags.f_contiguous and not array.flags.c_contiguous)


def _buffer(argument: Any) -> Any:
    return argument.buffer if isinstance(argument, _Tensor) else argument


def _scalar_types(dtype: np.dtype[Any]) -> set[np.dtype[Any]]:
    base = dtype.base
    if base.names is None:
        return {base}
    return {scalar for name in base.names for scalar in _scalar_types(base[name])}


def _write_start(symbol: cx.Symbol, value: Any) -> None:
    """A symbol is often sized for the largest configuration, so the value may be shorter."""
    if hasattr(value, "__cuda_array_interface__"):
        value = cx.asbuffer(value).to_numpy()
    elements, target = np.ravel(value, order="A"), symbol.reshape(-1)
    is_vector = target.dtype.names and _scalar_types(target.dtype) == {elements.dtype}
    if is_vector or not symbol.typed:
        target = target.view(elements.dtype)
    if elements.size > target.size:
        raise ValueError(
            f"cmem_args[{symbol.name!r}] has {elements.size} elements, but the symbol holds "
            f"{target.size}"
        )
    try:
        target[: elements.size].copy_from(elements)
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"cmem_args[{symbol.name!r}]: {error}") from None


class _Timer(BenchmarkObserver):  # type: ignore[misc]
    def __init__(self) -> None:
        self.times: list[float] = []

    def register_configuration(self, params: Mapping[str, Any]) -> None:
        self.times = []

    def after_finish(self) -> None:
        self.times.append(self.dev.start.elapsed_ms(self.dev.end))

    def get_results(self) -> dict[str, Any]:
        times, self.times = self.times, []
        return {"time": statistics.fmean(times), "times": times}


class CudaExtFunctions(GPUBackend):  # type: ignore[misc]
    """Observers see this as `dev`: `current_module` and `func` are the configuration's own."""

    current_module: cx.Module
    func: cx.Kernel
    num_regs: int
    start: cx.Event
    end: cx.Event

    def __init__(
        self,
        device: int = 0,
        iterations: int = 7,
        compiler_options: Sequence[str] | None = None,
        observers: Sequence[Any] | None = None,
    ) -> None:
        self.device = cx.Device(device)
        with self.device:
            self.stream = cx.current_stream()
        attributes = dict(self.device.attributes)
        self.name = self.device.name
        self.max_threads = attributes["max_threads_per_block"]
        self.units = {"time": "ms", "power": "s,mW", "energy": "J"}
        self.iterations = iterations
        self.compiler_options = compiler_options or []
        self.smem_size = 0
        self._static_shared_limit = attributes["max_shared_memory_per_block"]
        self._textures = textures.Bindings()
        self.env = {
            "device_name": self.name,
            "backend": "cuda_ext",
            "cuda_version": _core._driver_version(),
            "compute_capability": "{}{}".format(*self.device.compute_capability),
            "iterations": iterations,
            "compiler_options": compiler_options,
            "device_properties": attributes,
        }
        if cx.driver() == "cuda":  # by which the NVML observer finds the same GPU
            address = "{pci_domain_id:04x}:{pci_bus_id:02x}:{pci_device_id:02x}.0"
            self.env["pci_bus_id"] = address.format_map(attributes)
        self.observers = [*(observers or ()), _Timer()]
        for observer in self.observers:
            observer.register_device(self)

    def ready_argument_list(self, arguments: Sequence[Any]) -> list[Any]:
        with self.device:
            return [self._on_device(argument) for argument in arguments]

    def _on_device(self, argument: Any) -> Any:
        if isinstance(argument, np.ndarray):
            # As under Kernel Tuner's own back ends, the kernel sees Fortran order as it is.
            is_transposed = _is_column_major(argument)
            return cx.to_device(argument.T).T if is_transposed else cx.to_device(argument)
        if torch.is_tensor_type(type(argument)):
            if not argument.is_cuda:
                raise TypeError("a tensor among the arguments is not on the GPU: pass its .numpy()")
            return _Tensor(argument, cx.asbuffer(argument))
        if hasattr(argument, "__cuda_array_interface__"):
            # A copy, so that the original can restore it before each check of the answer.
            buffer = cx.asbuffer(argument)
            return buffer.T.copy().T if _is_column_major(argument) else buffer.copy()
        return argument

    def compile(self, kernel_instance: Any) -> cx.Kernel:
        name, main = kernel_instance.name, kernel_instance.kernel_source.kernel_sources[0]
        is_file = isinstance(main, Path) or (
            not callable(main) and util.looks_like_a_filename(main)
        )
        secondary = {
            path: textures.modernise(text.decode(Path(path).read_bytes()) or "")
            for path in kernel_instance.temp_files.values()
        }
        with self.device:
            self.current_module = cx.compile(
                textures.modernise(kernel_instance.kernel_string),
                options=self.compiler_options,
                include_dirs=[os.path.dirname(main), "."] if is_file else ["."],
                headers={**secondary, textures.HEADER_NAME: textures.header()},
                instantiate=[name] if "<" in name else [],
                name=os.fspath(main) if is_file else None,
            )
        self.func = self.current_module.get_function(name)
        if self.func.static_shared > self._static_shared_limit:
            raise cx.CompileError(f"{name} {_TOO_MUCH_SHARED}: {self.func.static_shared} bytes")
        self.num_regs = self.func.registers
        return self.func

    def copy_constant_memory_args(self, cmem_args: Mapping[str, Any]) -> None:
        for name, value in cmem_args.items():
            _write_start(self.current_module.get_global(name), value)

    def copy_shared_memory_args(self, smem_args: Mapping[str, Any]) -> None:
        self.smem_size = smem_args["size"]

    def copy_texture_memory_args(self, texmem_args: Mapping[str, Any]) -> None:
        with self.device:
            for name, value in texmem_args.items():
                self._textures.bind(self.current_module.get_global(name), value)

    def set_sm_percentage(self, percentage: float) -> None:
        if percentage != 100:
            raise cx.NotSupportedError('to tune cuda_sm_percentage, pass lang="NVCUDA"')

    def run_kernel(
        self,
        func: cx.Kernel,
        gpu_args: Sequence[Any],
        threads: Sequence[int],
        grid: Sequence[int],
        stream: Any = None,
    ) -> None:
        args = [
            each.pointer() if isinstance(each, cx.Buffer) else _buffer(each) for each in gpu_args
        ]
        try:
            func(
                *args,
                grid=tuple(grid),
                block=tuple(threads),
                shared=self.smem_size,
                stream=self.stream if stream is None else stream,
            )
        except cx.LaunchError as error:
            raise cx.LaunchError(f"{_LAUNCH_REFUSED}: {error}") from error

    def start_event(self) -> None:
        self.start = self.stream.record()

    def stop_event(self) -> None:
        self.end = self.stream.record()

    def kernel_finished(self) -> bool:
        return self.end.done

    def synchronize(self) -> None:
        self.stream.synchronize()

    def memset(self, allocation: Any, value: int, size: int) -> None:
        buffer = _buffer(allocation)
        cx.asbuffer(buffer.ptr, shape=buffer.nbytes, dtype=np.uint8, owner=buffer)[:size].fill(
            value
        )

    def memcpy_dtoh(self, dest: Any, src: Any) -> None:
        is_host_tensor = getattr(dest, "is_cuda", None) is False
        cx.asbuffer(_buffer(src)).copy_to(dest.numpy() if is_host_tensor else dest)

    def memcpy_htod(self, dest: Any, src: Any) -> None:
        if isinstance(dest, cx.Buffer):  # a scalar is passed by value, and a tensor in place
            dest.copy_from(src)
