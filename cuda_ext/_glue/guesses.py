"""Attributes that people try after using other libraries, and the calls that do their work here."""

from __future__ import annotations

import numpy as np

from cuda_ext._core import Buffer, Device, Event, Graph, Kernel, Module, Stream

# Each piece of advice, with the names that call for it.
_OF_PACKAGE = {
    "to_device(array) copies to the device": "array asarray to_gpu tensor",
    "asbuffer(array) takes another library's GPU array": "from_dlpack as_cuda_array",
    "a buffer's to_numpy() reads it": "asnumpy to_host to_numpy",
    "empty(shape, dtype) makes a buffer, and fill() sets it": "ones full device_array mem_alloc",
    "empty_like(array) makes a buffer": "device_array_like",
    "empty(shape, dtype, memory='pinned') makes pinned memory": "pinned_array pagelocked_empty",
    "a buffer's copy_from() and copy_to() copy": "memcpy_htod memcpy_dtoh memcpy_dtod",
    "pass the NumPy array itself, which is copied back unless it is const": "In Out InOut",
    "Stream() makes one": "stream",
    "use compile(source).get_function(name)": "RawKernel RawModule SourceModule Program jit",
    "driver() is 'cuda' on a GPU, and devices() lists them": "is_available device_count",
}
_OF_TYPES: dict[type, dict[str, str]] = {
    Buffer: {
        "to_numpy() reads it into a NumPy array": "get numpy cpu to asnumpy copy_to_host",
        "copy_from() writes it": "set copy_ copy_to_device",
        "fill() sets every element": "fill_ zero_",
        "copy() makes a new buffer": "clone contiguous",
        "reshape() gives a view": "ravel flatten squeeze resize",
        "`T` is the transposed view": "transpose swapaxes",
        "to_device(buffer.to_numpy(), dtype) converts it": "astype",
        "change the array from to_numpy(), and write it back with copy_from()": (
            "sort put partition byteswap setfield flat"
        ),
        "`size` is the number of elements": "numel",
        "`ptr` is its address": "data data_ptr gpudata",
        "close() releases it": "free",
        "for code that wants host memory, such as Image.fromarray, pass its to_numpy()": (
            "__array_interface__"
        ),
    },
    Module: {
        "get_function(name) gives a kernel": "get_kernel",
        "get_global(name) gives a variable": "get_symbol",
    },
    Kernel: {
        "call it, as in kernel(*args, threads=n)": "forall launch prepare prepared_call",
        "`registers` is their number for each thread": "num_regs",
    },
    Stream: {
        "wait() takes an event or a stream": "wait_event wait_stream wait_for_event",
        "`done` says whether its work is complete": "query is_done",
        "`with stream:` makes it current": "use",
        "`handle` is the driver's": "ptr cuda_stream",
        "`with Graph() as graph:` records work": "begin_capture",
    },
    Event: {
        "a stream's record() makes a new event": "record",
        "start.elapsed_ms(end) is the time between two": "elapsed_time time_till time_since",
        "`done` says whether the work before it is complete": "query is_done",
    },
    Graph: {"launch() replays it": "replay"},
    Device: {
        "cuda_ext.synchronize() waits for every device in use": "synchronize sync",
        "`with device:` makes it current": "use set_current make_context",
        "memory_info() gives the free and the total bytes": "mem_info total_memory",
    },
}


def _look_up(table: dict[str, str], name: str) -> str:
    return next((advice for advice, names in table.items() if name in names.split()), "")


def _for_member(module: Module, name: str) -> str:
    program = module._program
    if program.has_kernel(name):
        return f"that is a kernel: use get_function({name!r})"
    if program.has_symbol(name):
        return f"that is a symbol: use get_global({name!r})"
    if program.has_device_function(name):
        return "that is a __device__ function; only a __global__ one can be launched"
    return ""


def attribute_advice(obj: object, name: str) -> str:
    """Empty if there is none."""
    listed = next(_look_up(table, name) for cls, table in _OF_TYPES.items() if isinstance(obj, cls))
    if isinstance(obj, Module):
        return _for_member(obj, name) or listed
    if isinstance(obj, Buffer) and name in (obj.dtype.names or ()):
        return f"that is a field: index with [{name!r}]"
    if isinstance(obj, Buffer) and not listed and hasattr(np.ndarray, name):
        return f"a buffer only holds data, so use to_numpy().{name}"
    return listed


def missing_from_package(name: str) -> AttributeError:
    problem = f"module 'cuda_ext' has no attribute {name!r}"
    advice = _look_up(_OF_PACKAGE, name)
    return AttributeError(f"{problem}; {advice}" if advice else problem)
