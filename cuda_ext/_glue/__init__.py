"""The Python functions that the extension calls. Each part is imported on first need."""

# The lambdas put off each import until its first call.
# ruff: noqa: PLW0108
from __future__ import annotations

import importlib
import os
import sys
import weakref
from typing import TYPE_CHECKING, Any


class _Part:
    """Stands for a module of the package, and imports it when a name is first asked for."""

    def __init__(self, module: str) -> None:
        self._module = f"cuda_ext.{module}"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools probe for these
            raise AttributeError(name)
        found = self.__dict__[name] = getattr(importlib.import_module(self._module), name)
        return found


if TYPE_CHECKING:
    from collections.abc import Callable as Fn
    from collections.abc import Generator, Iterable, Mapping

    from cuda_ext import _html, _instances, _pickling, _programs
    from cuda_ext._checks import hazards as _hazards
    from cuda_ext._checks import watching as _watching
    from cuda_ext._compile.program import Program
    from cuda_ext._core import Buffer, Event, Kernel, Module, Symbol
    from cuda_ext._glue import awaiting as _awaiting
    from cuda_ext._glue import catalogs as _catalogs
    from cuda_ext._glue import guesses as _guesses
    from cuda_ext._glue import host_values as _host_values
    from cuda_ext._glue import keywords as _keywords
    from cuda_ext._glue import long_kernels as _long_kernels
    from cuda_ext._glue import parameters as _parameters
    from cuda_ext._glue import textures as _textures
    from cuda_ext._interop import protocols as _foreign
    from cuda_ext._specs import KernelSpec, VariableSpec
    from cuda_ext._values import (
        _dtypes,
        _elements,
        _members,
        _mirrors,
        _numbers,
        _plain,
        _readings,
        _refusals,
    )
    from cuda_ext._values._dtypes import Array, DType
else:
    _awaiting = _Part("_glue.awaiting")
    _catalogs = _Part("_glue.catalogs")
    _dtypes = _Part("_values._dtypes")
    _elements = _Part("_values._elements")
    _foreign = _Part("_interop.protocols")
    _guesses = _Part("_glue.guesses")
    _hazards = _Part("_checks.hazards")
    _host_values = _Part("_glue.host_values")
    _html = _Part("_html")
    _instances = _Part("_instances")
    _keywords = _Part("_glue.keywords")
    _long_kernels = _Part("_glue.long_kernels")
    _members = _Part("_values._members")
    _mirrors = _Part("_values._mirrors")
    _numbers = _Part("_values._numbers")
    _parameters = _Part("_glue.parameters")
    _pickling = _Part("_pickling")
    _plain = _Part("_values._plain")
    _programs = _Part("_programs")
    _readings = _Part("_values._readings")
    _refusals = _Part("_values._refusals")
    _textures = _Part("_glue.textures")
    _watching = _Part("_checks.watching")


def _cpu_driver_path() -> bytes:
    from importlib.util import find_spec

    spec = find_spec("cuda_ext._cpu_driver")
    if spec is None or spec.origin is None:
        raise ImportError("the CPU device's library is missing; reinstall cuda_ext")
    return os.fsencode(spec.origin)


def _replaced_stdout() -> object:
    output = sys.stdout
    if output is not sys.__stdout__:
        return output
    if output is not None:
        output.flush()
    return None


def _watch_task(callback: object) -> Fn[[], Any] | None:
    """A weak reference to the running asyncio task, if any, which will call back when it ends."""
    asyncio: Any = sys.modules.get("asyncio")
    # Another thread may be half-way through importing it.
    loop = hasattr(asyncio, "current_task") and asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    if task is None:
        return None
    task.add_done_callback(callback)
    return weakref.ref(task)


def _unwatch_task(reference: Fn[[], Any], callback: object) -> None:
    if (task := reference()) is not None:
        task.remove_done_callback(callback)


class Table:
    """One entry for each of GLUE_TABLE in csrc/python/glue.h, typed as C calls it."""

    # Programs and modules
    cpu_driver_path: Fn[[], bytes] = _cpu_driver_path
    replaced_stdout: Fn[[], object] = _replaced_stdout
    program_from_image: Fn[[object], Program] = lambda image: _programs.program_from_image(image)
    program_from_file: Fn[[tuple[Any, ...], dict[str, Any] | None], Program] = lambda args, named: (
        _programs.program_from_file(*args, **named or {})
    )
    program_name: Fn[[Program], str] = lambda program: program.name
    program_images: Fn[[Program], tuple[bytes, ...]] = lambda program: program.images
    program_prints: Fn[[Program], bool] = lambda program: program.prints
    program_log: Fn[[Program], str] = lambda program: program.log
    program_compiler: Fn[[Program], str | None] = lambda program: program.compiler
    program_ptx: Fn[[Program], str | None] = lambda program: program.ptx
    program_cubin: Fn[[Program], bytes | None] = lambda program: program.cubin
    program_dtype: Fn[[Program, str], DType] = lambda program, name: program.dtype(name)
    kernel_spec: Fn[[Program, str, str | None], KernelSpec] = lambda program, name, signature: (
        program.kernel(name, signature)
    )
    variable_spec: Fn[[Program, str, object, object], VariableSpec] = (
        lambda program, name, dtype, shape: _catalogs.variable_spec(program, name, dtype, shape)
    )
    parameter_count: Fn[[Program, str], int | None] = lambda program, name: program.parameter_count(
        name
    )
    kernels: Fn[[Module], Mapping[str, Kernel]] = lambda module: _catalogs.Kernels(module)
    symbols: Fn[[Module], Mapping[str, Symbol]] = lambda module: _catalogs.Symbols(module)
    instantiate: Fn[[Module, tuple[object, ...]], Kernel] = lambda module, args: (
        _instances.instantiate(module, args)
    )
    reduce: Fn[[Module | Kernel | Buffer], tuple[Any, ...]] = lambda obj: _pickling.reduce(obj)
    duplicate: Fn[[Buffer, dict[int, Any] | None], Buffer] = lambda buffer, memo: (
        _pickling.duplicate(buffer, memo)
    )
    repr_html: Fn[[Module | Kernel | Buffer], str] = lambda obj: _html.repr_html(obj)
    attribute_advice: Fn[[object, str], str] = lambda obj, name: _guesses.attribute_advice(
        obj, name
    )
    share: Fn[[Buffer], object] = lambda buffer: _pickling.share(buffer)

    # The CPU device
    program_tag: Fn[[Program, Program, bool], int] = lambda program, earlier, is_watched: (
        _watching.tag(program, earlier, is_watched)
    )
    hazard_error: Fn[[bytes], Exception] = lambda report: _hazards.error_for(report)
    show_progress: Fn[[bytes | None, int, int, float], None] = (
        lambda kernel, finished, blocks, seconds: _long_kernels.show(
            kernel, finished, blocks, seconds
        )
    )

    # Parameters
    check_sizes: Fn[[KernelSpec, list[int] | None], KernelSpec] = lambda spec, sizes: (
        _parameters.check_sizes(spec, sizes)
    )
    kernel_text: Fn[[KernelSpec], str] = lambda spec: _parameters.kernel_text(spec)
    parameter_subject: Fn[[KernelSpec, int], str] = lambda spec, index: (
        _parameters.parameter_subject(spec, index)
    )
    public_params: Fn[[KernelSpec], tuple[object, ...]] = lambda spec: _parameters.public_params(
        spec
    )
    wrong_argument: Fn[[KernelSpec, int, object], str] = lambda spec, index, value: (
        _parameters.wrong_argument(spec, index, value)
    )

    # Launches and blocks
    keyword_slots: Fn[[KernelSpec], dict[str, int]] = lambda spec: _keywords.keyword_slots(spec)
    refuse_call: Fn[[KernelSpec, int, tuple[str, ...], bool], None] = (
        lambda spec, count, keywords, bound: _keywords.refuse_call(spec, count, keywords, bound)
    )
    texture_sources: Fn[[Module, KernelSpec], bytes] = lambda module, spec: (
        _textures.packed_sources(module, spec)
    )
    refuse_texture: Fn[[Module, KernelSpec, int, Any], None] = lambda module, spec, index, got: (
        _textures.refuse(module, spec, index, got)
    )
    watch_task: Fn[[object], Fn[[], Any] | None] = _watch_task
    await_event: Fn[[Event], Generator[Any, None, None]] = lambda event: _awaiting.wait(event)
    unwatch_task: Fn[[Fn[[], Any], object], None] = _unwatch_task

    # Other libraries
    array_interface: Fn[[Buffer, bool], dict[str, Any]] = lambda buffer, contiguous: (
        _foreign.array_interface(buffer, contiguous)
    )
    current_streams: Fn[[int], tuple[tuple[int, bool], ...]] = lambda ordinal: (
        _foreign.current_streams(ordinal)
    )
    array_access: Fn[[type], tuple[object, ...]] = lambda cls: _foreign.array_access(cls)
    dlpack_code: Fn[[DType], int | None] = lambda dtype: _foreign.dlpack_code(dtype)
    dtype_from_dlpack: Fn[[int, int, int], DType] = lambda code, bits, lanes: (
        _foreign.dtype_from_dlpack(code, bits, lanes)
    )
    exchange_api: Fn[[type], tuple[object, bool, bool]] = lambda cls: _foreign.exchange_api(cls)
    interface_dtype: Fn[[object, dict[str, Any]], DType] = lambda obj, interface: (
        _foreign.interface_dtype(obj, interface)
    )
    request_dlpack: Fn[[object, bool], tuple[object, int, bool, bool] | None] = (
        lambda obj, lasting: _foreign.request_dlpack(obj, lasting)
    )
    stream_handle: Fn[[object], tuple[int, bool, int]] = lambda obj: _foreign.stream_handle(obj)
    tensor_samples: Fn[[], tuple[object, ...]] = lambda: _foreign.tensor_samples()
    current_stream_lasts: Fn[[int], bool] = lambda ordinal: _foreign.current_stream_lasts(ordinal)

    # Values and dtypes
    argument_dtype: Fn[[Array, str], DType] = lambda array, what: _host_values.argument_dtype(
        array, what
    )
    array_to_pin: Fn[[object], tuple[Array, memoryview | None]] = lambda obj: (
        _host_values.array_to_pin(obj)
    )
    as_array: Fn[[object, str], Array] = lambda value, place: _plain.as_array(value, place)
    as_dtype: Fn[[object], DType] = lambda obj: _dtypes.as_dtype(obj)
    as_number: Fn[[object], complex | None] = lambda value: _host_values.as_number(value)
    buffer_format: Fn[[DType], str] = lambda dtype: _dtypes.buffer_format(dtype)
    cast_into: Fn[[Array, Array], int] = lambda to, source: _numbers.cast_into(to, source)
    destination_array: Fn[[object, str], Array] = lambda obj, what: _host_values.destination_array(
        obj, what
    )
    dtype_text: Fn[[DType], str] = lambda dtype: _dtypes.dtype_text(dtype)
    grouped_members: Fn[[str, DType, dict[object, object]], dict[str, object]] = (
        lambda place, dtype, given: _members.grouped(place, dtype, given)
    )
    ignores_underflow: Fn[[], bool] = lambda: _numbers.ignores_underflow()
    keep_targets: Fn[[object, DType, object], object] = lambda value, dtype, claim: _readings.keep(
        value, dtype, claim
    )
    number_format: Fn[[DType], tuple[int, int, int] | None] = lambda dtype: _numbers.number_format(
        dtype
    )
    plain_array: Fn[[Array, str], Array] = lambda array, place: _plain.plain_array(array, place)
    plain_value: Fn[[object, DType, bool, bool, str], object] = (
        lambda value, dtype, is_handle, may_be_handle, place: _plain.plain_value(
            value, dtype, is_handle, may_be_handle, place
        )
    )
    raw_address: Fn[[object], int | None] = lambda value: _host_values.raw_address(value)
    raw_bytes: Fn[[object], Array | None] = lambda obj: _host_values.raw_bytes(obj)
    record_names: Fn[[type], tuple[str, ...]] = lambda cls: _plain.record_names(cls)
    shares_memory: Fn[[Array, Array], bool] = lambda first, second: _host_values.shares_memory(
        first, second
    )
    show: Fn[[object], str] = lambda value: _refusals.show(value)
    tuple_reading: Fn[[tuple[object, ...], DType], tuple[bool, bool]] = lambda items, dtype: (
        _plain.tuple_reading(items, dtype)
    )
    value_bytes: Fn[[object], bytes | None] = lambda value: _host_values.value_bytes(value)
    goes_by_name: Fn[[object, DType], bool] = lambda value, dtype: _mirrors.goes_by_name(
        value, dtype
    )
    widen: Fn[[Array], Array] = lambda array: _numbers.widen(array)

    # The converter's refusals, which always raise
    refuse_array: Fn[[str, DType, int, Array], None] = lambda place, dtype, lanes, array: (
        _refusals.array(place, dtype, lanes, array)
    )
    refuse_count: Fn[[str, tuple[str, ...], int], None] = lambda place, names, count: (
        _refusals.count(place, names, count)
    )
    refuse_destination: Fn[[str, DType, DType], None] = lambda what, dtype, source: (
        _refusals.destination(what, dtype, source)
    )
    refuse_elements: Fn[[str, tuple[Any, ...], str, DType, bool], None] = (
        lambda place, pointee, came, dtype, are_lanes: _elements.refuse(
            place, pointee, came, dtype, are_lanes
        )
    )
    refuse_enumerator: Fn[[str, DType, str], None] = lambda place, dtype, name: (
        _refusals.enumerator(place, dtype, name)
    )
    refuse_names: Fn[[str, DType, Iterable[object]], None] = lambda place, dtype, names: (
        _refusals.names(place, dtype, names)
    )
    refuse_number: Fn[[str, DType, object], None] = lambda place, dtype, number: _refusals.number(
        place, dtype, number
    )
    refuse_range: Fn[[str, DType, object], None] = lambda place, dtype, number: (
        _refusals.out_of_range(place, dtype, number)
    )
    refuse_shape: Fn[[str, DType, tuple[int, ...]], None] = lambda place, field, shape: (
        _refusals.shape(place, field, shape)
    )


def entries() -> dict[str, object]:
    return {name: entry for name, entry in vars(Table).items() if not name.startswith("_")}
