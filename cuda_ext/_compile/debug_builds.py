"""Debug builds that are loaded in place of the ordinary ones, so that every line has code."""

from __future__ import annotations

import json
from collections.abc import Callable

from cuda_ext._compile import cached
from cuda_ext._compile.unit import Recipe, Unit
from cuda_ext._specs import Target

# While coverage is measured, it chooses what is loaded for each unit that came from source.
choose: Callable[[Target, Unit], Unit] | None = None


def to_load(target: Target, unit: Unit) -> Unit:
    return choose(target, unit) if choose and unit.recipe and not target.runs_machine_code else unit


def build(target: Target, unit: Unit) -> Unit:
    """It keeps the recipe of `unit`, from which later instances are built and pickled."""
    from cuda_ext._compile import generated, type_pass

    recipe: Recipe = json.loads(unit.recipe)
    # The source must not see the difference.
    hidden = ["-U__CUDACC_DEBUG__"] * generated.DEBUG_OPTIONS.isdisjoint(recipe["options"])
    recipe["options"] = [*type_pass.debug_options(recipe["options"]), *hidden]
    built = cached.compile_recipe(target, recipe)
    return built._replace(log=unit.log, recipe=unit.recipe, original=unit)
