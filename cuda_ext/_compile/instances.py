"""Builds a template instance after its module was loaded, as one more part of that module."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from cuda_ext import _image
from cuda_ext._compile import cached, debug_builds, loading, merging, rebinding
from cuda_ext._compile.names import is_from_library, parameter_list
from cuda_ext._compile.program import Program
from cuda_ext._compile.unit import Recipe, Unit, recipes_of
from cuda_ext._core import CompileError, NotSupportedError
from cuda_ext._schema import Description, Kernel, Variable

# The types that a dtype may stand for, which the source need not have included.
_HEADERS = {
    "__half": "cuda_fp16.h",
    "__nv_bfloat16": "cuda_bf16.h",
    "__nv_fp8": "cuda_fp8.h",
    "cuda::std::complex": "cuda/std/complex",
}


def _refusal(expression: str, reason: str) -> NotSupportedError:
    return NotSupportedError(
        f"{expression} cannot be added to the loaded module, since {reason}: compile the source "
        f"with instantiate=[{expression!r}]"
    )


def _recipe_for(recipe: Recipe, expression: str) -> Recipe:
    includes = (
        f"\n\n#include <{header}>\n" for name, header in _HEADERS.items() if name in expression
    )
    return {**recipe, "source": recipe["source"] + "".join(includes), "instantiate": [expression]}


def build(program: Program, expression: str) -> Unit:
    """From the source and headers as they were when the module was compiled."""
    recipes = recipes_of(program.units)
    if not recipes:
        raise _refusal(expression, f"{program.name} came with no source")
    errors = []
    template = re.findall(r"\w+", expression.partition("<")[0])[-1:]
    for recipe in sorted(
        recipes, key=lambda each: not any(name in each["source"] for name in template)
    ):
        if not recipe["complete"]:
            raise _refusal(
                expression, "a macro computes an #include, whose header may have changed"
            )
        try:
            return cached.compile_recipe(program.target, _recipe_for(recipe, expression))
        except CompileError as error:
            errors.append(error)
    raise errors[0]


def _is_state(variable: Variable) -> bool:
    """Whether a copy of it could come to differ from the original."""
    return not (variable["const"] or variable["internal"] or is_from_library(variable["name"]))


def _shared(
    expression: str, own: Description, loaded: Description
) -> list[tuple[Variable, Variable]]:
    """The instance's variables that the module has too, each with the module's."""
    pairs = merging.pair(own["variables"], loaded["variables"])
    paired = {ours["entry"] for ours, theirs in pairs if ours["size"] == theirs["size"]}
    names = {each["name"] for each in loaded["variables"]}
    for each in filter(_is_state, own["variables"]):
        if each["name"] in names and each["entry"] not in paired:
            raise _refusal(expression, f"its {each['name']} cannot be matched with the module's")
    return pairs


def _rebound(
    unit: Unit,
    expression: str,
    used: Sequence[tuple[Variable, Variable]],
    address_of: Callable[[str], int],
) -> Unit:
    ptx = unit.ptx or unit.data
    outline = _image.outline(ptx)
    if any(each["kind"] == "prototype" for each in outline):
        raise _refusal(expression, "a function pointer in a symbol is good only where it was made")
    addresses = {ours["entry"]: address_of(theirs["entry"]) for ours, theirs in used}
    constants_too = any(ours["space"] == "constant" for ours, _ in used)
    ptx = rebinding.rebind(ptx, outline, addresses, constants_too)
    return unit._replace(kind="ptx", data=ptx, ptx=b"")


def _identity(kernel: Kernel) -> tuple[str, str]:
    return kernel["name"], parameter_list(kernel["demangled"])


def extended(program: Program, unit: Unit, address_of: Callable[[str], int]) -> Program:
    """`address_of` gives that of a variable in the loaded module, by its entry."""
    (expression,), target, loaded = unit.aliases, program.target, program.description
    unit = debug_builds.to_load(target, unit)
    assert unit.description
    if program.link_options is not None:
        units = [unit if each.recipe and each.name == unit.name else each for each in program.units]
        (part,) = loading.parts_of(target, units, program.link_options)
        shared = _shared(expression, part.description, loaded)
        if any(_is_state(ours) for ours, _ in shared):
            raise _refusal(expression, "linked code cannot share the module's symbols")
    else:
        shared = _shared(expression, unit.description, loaded)
        used = [pair for pair in shared if _is_state(pair[0]) and pair[0]["referenced"]]
        part = loading.whole_part(
            target, _rebound(unit, expression, used, address_of) if used else unit
        )
    own = part.description.copy()
    # Hidden names vary between builds, but not once they are demangled.
    kernels = {_identity(each): each["entry"] for each in loaded["kernels"]}
    known = {
        each["entry"]: kernels[_identity(each)]
        for each in own["kernels"]
        if _identity(each) in kernels
    }
    known |= {ours["entry"]: theirs["entry"] for ours, theirs in shared}
    own["kernels"] = [each for each in own["kernels"] if each["entry"] not in known]
    own["variables"] = [each for each in own["variables"] if each["entry"] not in known]
    entry = unit.aliases[expression]
    unit = unit._replace(aliases={expression: known.get(entry, entry)})
    parts = [*program.parts, part._replace(description=own, log="")]
    return Program(target, program.units, parts, program.link_options, [*program.instances, unit])
