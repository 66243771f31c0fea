"""A loadable image with all that is known about its kernels, variables and types."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cuda_ext import _image
from cuda_ext._compile import cached, device_functions, diagnostics, merging, names, params
from cuda_ext._compile.dtypes import DType, DtypeGraph
from cuda_ext._compile.state import State, dump
from cuda_ext._compile.unit import Part, Unit, originals, recipes_of
from cuda_ext._core import NotFoundError, NotSupportedError
from cuda_ext._schema import Fetch
from cuda_ext._specs import KernelSpec, Target, VariableSpec
from cuda_ext._values._dtypes import split_shape

_TYPE_NAME = r"[\w :<>,*\[\]()+-]+"
_RUST_SYMBOL = "In Rust, only a `#[no_mangle] pub static mut` is sure to leave a symbol."
_RUST_KERNEL = 'In Rust, a kernel is a `#[no_mangle] pub extern "ptx-kernel" fn`.'


def _spell(dtype: DType, shape: tuple[int, ...]) -> str:
    return f"{dtype}{list(shape) if shape else ''}"


class Program:
    """Never changes, so any number of modules may be loaded from one."""

    name: str
    images: tuple[bytes, ...]
    prints: bool
    log: str
    compiler: str | None

    def __init__(
        self,
        target: Target,
        units: Sequence[Unit],
        parts: Sequence[Part],
        link_options: Sequence[str] | None = None,  # None unless the units were linked
        instances: Sequence[Unit] = (),  # built later, each for one more part
    ) -> None:
        self.target, self.units, self.parts = target, units, parts
        self.link_options, self.instances = link_options, instances
        self.images = tuple(part.image for part in parts)
        self.name = " + ".join(unit.name for unit in units)
        logs = [*(unit.log for unit in units), *(part.log for part in parts)]
        self.log = "\n".join(filter(None, logs))
        self.compiler = next((unit.compiler for unit in units if unit.compiler), None)
        descriptions = [part.description for part in parts]
        self.description = merging.side_by_side(descriptions) if parts[1:] else descriptions[0]
        self.prints = self.description["prints"] or not self.description["readable"]
        self._home = hash(self.images[0])
        self._graph = DtypeGraph(self.description["types"], self._home)
        self._aliases = {
            key: entry for unit in (*units, *instances) for key, entry in unit.aliases.items()
        }
        self._probed: dict[str, tuple[DtypeGraph, int] | None] = {}

    def state(self) -> State:
        return self._state

    def states(self) -> tuple[State, ...]:
        """Its own, and that of its later instances if it has any."""
        return (self._state, dump(self.instances, None)) if self.instances else (self._state,)

    @functools.cached_property
    def _state(self) -> State:
        return dump(self.units, self.link_options)

    @functools.cached_property
    def ptx(self) -> str | None:
        from cuda_ext._compile import listings

        return listings.ptx(self.target, originals(self.units))

    @functools.cached_property
    def cubin(self) -> bytes | None:
        from cuda_ext._compile import listings

        own_parts = self.parts[: len(self.parts) - len(self.instances)]
        return listings.cubin(self.target, originals(self.units), own_parts, self.link_options)

    @functools.cached_property
    def _kernels(self) -> names.Index:
        records = [
            names.Named(
                each["entry"],
                each["name"],
                names.parameter_list(each["demangled"]),
                names.is_placeholder(each["name"]),
                number,
            )
            for number, part in enumerate(self.parts)
            for each in part.description["kernels"]
        ]
        return names.Index("kernel", records, self._aliases)

    @functools.cached_property
    def _variables(self) -> names.Index:
        records = [
            names.Named(
                each["entry"],
                each["name"],
                "",
                each["internal"] or names.is_from_library(each["name"]),
                number,
            )
            for number, part in enumerate(self.parts)
            for each in part.description["variables"]
        ]
        return names.Index("symbol", records, self._aliases)

    def has_kernel(self, name: str) -> bool:
        return bool(self._kernels.matches(name))

    def has_symbol(self, name: str) -> bool:
        return bool(self._variables.matches(name))

    def has_device_function(self, name: str) -> bool:
        return name.partition("<")[0].rpartition("::")[2].strip() in self._device_functions

    @functools.cached_property
    def _device_functions(self) -> set[str]:
        compiled = (each["name"].rpartition("::")[2] for each in self.description["functions"])
        return {*compiled, *device_functions.names_in(self.units)}

    def kernel_names(self) -> list[str]:
        return self._kernels.listed()

    def symbol_names(self) -> list[str]:
        return self._variables.listed()

    def _why_missing(self, name: str, kernel: bool) -> str:
        if (self._variables if kernel else self._kernels).matches(name):
            return (
                "That is a symbol: use get_global."
                if kernel
                else "That is a kernel: use get_function."
            )
        if self.has_device_function(name):
            return diagnostics.NOT_A_KERNEL
        reason = (
            "A template must be instantiated: use module.instantiate('name', 'float'), or compile "
            "with instantiate=['name<float>']."
            if kernel
            else "A symbol is a __constant__, __device__ or __managed__ variable at file or "
            "namespace scope; a template must be named in instantiate=."
        )
        if all(unit.recipe for unit in self.units):
            has_templates = any("template" in each for each in device_functions.code_of(self.units))
            return reason if has_templates or not kernel else "A kernel is declared __global__."
        return f"{reason} {_RUST_KERNEL if kernel else _RUST_SYMBOL}"

    def _find(self, name: str, kernel: bool) -> int | None:
        """None if the image cannot be read, so that only the driver can tell."""
        index = self._kernels if kernel else self._variables
        position = index.find(name, self.name)
        if position is None and self.description["readable"]:
            raise index.missing(name, self.name, self._why_missing(name, kernel))
        return position

    @functools.cached_property
    def _variables_give_pointers(self) -> bool:
        """Whether kernels can write a pointer in a variable, or behind one."""
        return any(
            self._graph.leads_to_pointer(each["type"])
            if each["space"] == "constant" or each["const"]
            else self._graph.pointees(each["type"])
            for each in self.description["variables"]
            if each["type"] is not None and not each["internal"]
        )

    def kernel(self, name: str, signature: str | None = None) -> KernelSpec:
        position = self._find(name, kernel=True)
        spec, exact = KernelSpec(name, name, None), False
        if position is not None:
            kernel = self.description["kernels"][position]
            declared = params.declared_params(self._graph, kernel)
            part = self._kernels.records[position].part
            finds_pointers = self._variables_give_pointers or any(
                each["type"] is not None and self._graph.leads_to_pointer(each["type"])
                for each in kernel["params"]
            )
            spec = KernelSpec(
                self._kernels.names[position], kernel["entry"], declared, part, finds_pointers
            )
            exact = kernel["origin"] == "dwarf"
        if signature is None:
            return spec
        given = params.signature_params(signature, spec.name, spec.params, exact, self._find_type)
        return spec._replace(params=given)

    def parameter_count(self, name: str) -> int | None:
        """As the image declares them; None if it does not say."""
        position = self._find(name, kernel=True)
        return None if position is None else len(self.description["kernels"][position]["params"])

    def fetches(self, spec: KernelSpec) -> list[Fetch]:
        """A kernel's texture and surface instructions; none unless its PTX can be told."""
        from cuda_ext._compile import listings

        if sum(each["entry"] == spec.entry for each in self.description["kernels"]) != 1:
            return []
        instance = spec.part - (len(self.parts) - len(self.instances))
        own = [self.instances[instance]] if instance >= 0 else []
        return listings.fetches(self.target, [*own, *self.units], spec.entry)

    def _is_unused(self, entry: str) -> bool:
        if any(unit.recipe or unit.kind != "ptx" for unit in self.units):
            return False
        return entry not in self._referenced

    @functools.cached_property
    def _referenced(self) -> set[str]:
        entries: set[str] = set()
        for description in filter(None, (unit.description for unit in self.units)):
            entries.update(description["undefined"])
            entries.update(each["entry"] for each in description["variables"] if each["referenced"])
        return entries

    def variable(
        self, name: str, dtype: DType | None = None, shape: tuple[int, ...] | None = None
    ) -> VariableSpec:
        position = self._find(name, kernel=False)
        if position is None:
            return _retyped(
                VariableSpec(name, name, "global", "", None, (), False, False), None, dtype, shape
            )
        variable = self.description["variables"][position]
        spec = VariableSpec(
            name=self._variables.names[position],
            entry=variable["entry"],
            space=variable["space"],
            ctype="" if variable["type"] is None else self._graph.spelling(variable["type"]),
            dtype=None,
            shape=(),
            const=variable["const"],
            unused=self._is_unused(variable["entry"]),
            part=self._variables.records[position].part,
        )
        declared = None if variable["type"] is None else self._graph.array(variable["type"])
        if declared is None or declared[0].itemsize * math.prod(declared[1]) != variable["size"]:
            return _retyped(spec, variable["size"], dtype, shape)
        element, inner = (declared[0], ()) if dtype is None else split_shape(dtype)
        given_shape = declared[1][: len(declared[1]) - len(inner)] if shape is None else shape
        if (element, (*given_shape, *inner)) != declared:
            raise TypeError(
                f"{spec.name} is declared as {spec.ctype}, which is {_spell(*declared)}, not "
                f"{_spell(element, (*given_shape, *inner))}. Leave out dtype and shape; to "
                "reinterpret the symbol, use its view() or reshape()."
            )
        return spec._replace(dtype=declared[0], shape=declared[1])

    @functools.cached_property
    def _named_types(self) -> dict[str, list[int]]:
        named: dict[str, list[int]] = {}
        for index, node in enumerate(self._graph.types):
            kinds = ("struct", "union", "enum", "typedef")
            if node["kind"] in kinds and node["name"] and self._graph.resolve(index)["size"]:
                named.setdefault(names.canonical(node["name"]), []).append(index)
        return named

    def _only(self, name: str, indices: list[int]) -> tuple[DtypeGraph, int] | None:
        if len({self._graph.dtype(index, handles=False) for index in indices}) > 1:
            candidates = sorted({self._graph.name(index) for index in indices})
            raise NotFoundError(
                f"the type {name!r} is ambiguous in {self.name}: it has several layouts, as "
                + names.listing(candidates)
            )
        return (self._graph, indices[-1]) if indices else None

    def _probe(self, name: str) -> tuple[DtypeGraph, int] | None:
        if name not in self._probed:
            # An incomplete recipe would read headers again, which may have changed since.
            usable = (
                unit for unit in self.units if unit.recipe and json.loads(unit.recipe)["complete"]
            )
            found = next(
                filter(None, (cached.probe_type(self.target, unit, name) for unit in usable)), None
            )
            self._probed[name] = found and (DtypeGraph(found[0]), found[1])
        return self._probed[name]

    def _find_type(self, name: str) -> tuple[DtypeGraph, int] | None:
        """The compiler is asked first, since DWARF's names may lack their namespaces."""
        found = None
        if re.fullmatch(_TYPE_NAME, name):
            with contextlib.suppress(NotSupportedError):  # a pickle needs no NVRTC where it arrives
                found = self._probe(name)
        key = names.canonical(name)
        found = found or self._only(name, self._named_types.get(key, []))
        if found is None:
            qualified = (each for each in self._named_types if key in names.unqualified(each))
            found = self._only(name, [i for each in qualified for i in self._named_types[each]])
        return found

    def dtype(self, name: str) -> np.dtype[Any]:
        if not isinstance(name, str):
            raise TypeError(f"the name of a type must be a str, not {type(name).__name__}")
        found = self._find_type(name) or _builtin_type(name)
        # A new one, since a struct's field names can be assigned to.
        dtype = DtypeGraph(found[0].types, self._home).dtype(found[1]) if found else None
        if dtype is not None:
            return dtype
        known = sorted(each for each in self._named_types if not re.search(r"(^|::)_", each))
        reason = "Give the whole name of a complete type, as in 'ns::Pair<int>'."
        if not any(unit.recipe for unit in self.units):
            reason = "An image has types only if it was built with -G, and only those that it uses."
        elif not all(recipe["complete"] for recipe in recipes_of(self.units)):
            reason = "Where a macro computes an #include, only the types in use can be found."
        raise NotFoundError(
            f"{self.name} has no type {name!r}.{names.suggestion(name, known)} {reason}"
        )


def _builtin_type(name: str) -> tuple[DtypeGraph, int] | None:
    try:
        parsed = _image.parse_signature(name)
    except ValueError:
        return None
    if len(parsed["params"]) != 1 or parsed["params"][0]["name"] or "[" in name:
        return None
    return DtypeGraph(parsed["types"]), parsed["params"][0]["type"] or 0


def _retyped(
    spec: VariableSpec, size: int | None, dtype: DType | None, shape: tuple[int, ...] | None
) -> VariableSpec:
    """An untyped variable of `size` bytes, with the type that the caller gives it."""
    if dtype is None:
        if shape is not None:
            raise TypeError(f"{spec.name} has no type in this image, so a shape needs a dtype too")
        return spec
    if dtype.hasobject or not dtype.itemsize or not dtype.isnative:
        raise TypeError(
            f"{spec.name} needs a dtype of fixed size and native byte order, not {dtype}"
        )
    if shape is None:
        if size is None:
            raise ValueError(
                f"the size of {spec.name} cannot be read without libzstd: give a shape"
            )
        if size % dtype.itemsize:
            raise ValueError(
                f"{spec.name} has {size} bytes, which is not a whole number of {dtype} "
                f"({dtype.itemsize} bytes each)"
            )
        shape = (size // dtype.itemsize,)
    wanted = dtype.itemsize * math.prod(shape)
    if min(shape, default=0) < 0 or size not in (None, wanted):
        raise ValueError(f"{spec.name} has {size} bytes, but {_spell(dtype, shape)} has {wanted}")
    element, inner = split_shape(dtype)
    return spec._replace(dtype=element, shape=(*shape, *inner))
