"""Compiles what the cache does not hold, with whichever compiler can."""

from __future__ import annotations

import re
from types import ModuleType

from cuda_ext._compile import diagnostics, host_code, progress
from cuda_ext._compile.dependencies import Dependencies
from cuda_ext._compile.request import Request
from cuda_ext._compile.unit import Recipe, Unit
from cuda_ext._core import CompileError, NotSupportedError
from cuda_ext._schema import Type
from cuda_ext._specs import Target

Built = tuple[Unit, Dependencies | None]  # None if it must not be cached

# The source was understood, so another compiler would end the same way.
_PAST_THE_FRONT_END = re.compile(
    r"^ptxas\b.*\b(error|fatal)|error: used but not defined", re.MULTILINE
)


def _builder(compiler: str) -> ModuleType:
    if compiler == "nvcc":
        from cuda_ext._compile import nvcc_build

        return nvcc_build
    from cuda_ext._compile import nvrtc_build

    return nvrtc_build


def _to_report(name: str, by_nvrtc: Exception, by_nvcc: Exception) -> Exception:
    """The error that is about the user's mistake, and not about what one compiler lacks."""
    if not isinstance(by_nvrtc, CompileError):
        return (
            by_nvcc
            if isinstance(by_nvcc, CompileError)
            else type(by_nvrtc)(f"{by_nvrtc}. Also, {by_nvcc}")
        )
    has_host_code = diagnostics.shows_host_code(by_nvrtc.log)
    lacking = has_host_code or "open source file" in by_nvrtc.log
    if not isinstance(by_nvcc, CompileError):
        if has_host_code:
            return diagnostics.compile_error(
                f"{name} seems to have host code, which needs nvcc, but {by_nvcc}\nNVRTC said",
                by_nvrtc.log,
                diagnostics.DEVICE_CODE_ALONE,
            )
        lacking |= "unrecognized option" in by_nvrtc.log
        advice = f"If the source was written for nvcc, that could not take over: {by_nvcc}"
        return diagnostics.with_advice(by_nvrtc, advice) if lacking else by_nvrtc
    missing = re.search(r'open source file ("[^"]+)"', by_nvrtc.log)
    if missing and f" {missing[1][1:]}: No such file" in by_nvcc.log:
        return by_nvrtc
    fewer = 0 < diagnostics.count_errors(by_nvcc.log) < diagnostics.count_errors(by_nvrtc.log)
    unknown_option = "unrecognized option" in by_nvrtc.log and "Unknown option" not in by_nvcc.log
    return by_nvcc if lacking or fewer or unknown_option else by_nvrtc


def _with_either(target: Target, request: Request) -> Built:
    for_nvcc = host_code.is_for_nvcc(request)
    errors: dict[str, Exception] = {}
    for compiler in ("nvcc", "nvrtc") if for_nvcc else ("nvrtc", "nvcc"):
        try:
            built: Built = _builder(compiler).build_request(target, request)
            return built
        except CompileError as error:
            if _PAST_THE_FRONT_END.search(error.log):
                raise
            errors[compiler] = error.with_traceback(None)  # whose frames hold the debug build
        except (NotSupportedError, ValueError, OSError) as error:
            errors[compiler] = error
    raise _to_report(request.name, errors["nvrtc"], errors["nvcc"])


def compile_request(target: Target, request: Request) -> Built:
    with progress.shown(request.name):
        if request.compiler == "auto":
            return _with_either(target, request)
        built: Built = _builder(request.compiler).build_request(target, request)
        return built


def compile_recipe(target: Target, recipe: Recipe) -> Built:
    """A source as it was when first compiled. An `arch` of "" stands for the device's."""
    with progress.shown(recipe["name"]):
        built: Built = _builder(recipe["compiler"]).build_recipe(target, recipe)
        return built


def probe_type(
    target: Target, recipe: Recipe, name: str
) -> tuple[tuple[list[Type], int] | None, Dependencies | None]:
    with progress.shown(recipe["name"]):
        found, made_from = _builder(recipe["compiler"]).probe(target, recipe, name)
        return found, made_from
