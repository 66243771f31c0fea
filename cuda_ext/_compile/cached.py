"""Compiling, through the cache. The compilers are imported only on a miss."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable

from cuda_ext._compile import cache, dependencies, unit
from cuda_ext._compile.request import Request
from cuda_ext._compile.unit import Recipe, Unit, to_json
from cuda_ext._schema import Type
from cuda_ext._specs import Target


def _key(target: Target, compiler: str | None, *facts: object) -> bytes:
    if compiler == "nvcc":
        from cuda_ext._compile import nvcc

        facts += nvcc.environment()
    capability, machine_code, driver_version = target
    return cache.make_key(capability, machine_code, driver_version // 1000, compiler, *facts)


def _through_cache(
    target: Target,
    compilers: tuple[str, ...],
    facts: object,
    build: Callable[[], tuple[Unit, dependencies.Dependencies | None]],
) -> Unit:
    for compiler in compilers:
        if parts := cache.load(_key(target, compiler, facts), unit.PARTS):
            with contextlib.suppress(ValueError, TypeError):
                return unit.from_parts(parts)
    built, made_from = build()
    if made_from:
        cache.store(_key(target, built.compiler, facts), unit.to_parts(built), made_from)
    return built


def compile_request(target: Target, request: Request) -> Unit:
    def build() -> tuple[Unit, dependencies.Dependencies | None]:
        from cuda_ext._compile import compiling

        return compiling.compile_request(target, request)

    compilers = ("nvrtc", "nvcc") if request.compiler == "auto" else (request.compiler,)
    return _through_cache(target, compilers, request, build)


def compile_recipe(target: Target, recipe: Recipe) -> Unit:
    def build() -> tuple[Unit, dependencies.Dependencies | None]:
        from cuda_ext._compile import compiling

        return compiling.compile_recipe(target, recipe)

    if not recipe["complete"]:  # the cache would not see a change in the headers that it lacks
        return build()[0]
    return _through_cache(target, (recipe["compiler"],), recipe, build)


def probe_type(target: Target, source: Unit, name: str) -> tuple[list[Type], int] | None:
    """A type that the compiled code does not use, or None if the source has no such type."""
    key = _key(target, source.compiler, "probe", source.recipe, name)
    if parts := cache.load(key, 1):
        types, index = json.loads(parts[0])
        return types, index
    from cuda_ext._compile import compiling

    found, made_from = compiling.probe_type(target, json.loads(source.recipe), name)
    if found and made_from:
        cache.store(key, [to_json(found)], made_from)
    return found
