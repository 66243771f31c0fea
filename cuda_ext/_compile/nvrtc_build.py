"""Builds a source with NVRTC, with the type pass running beside it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re

from cuda_ext._compile import architectures, diagnostics, generated, nvrtc, precompiled, type_pass
from cuda_ext._compile.dependencies import Dependencies
from cuda_ext._compile.directives import line_directive
from cuda_ext._compile.implicit_names import ImplicitNames
from cuda_ext._compile.includes import NOWHERE
from cuda_ext._compile.request import Request
from cuda_ext._compile.snapshot import Snapshot
from cuda_ext._compile.toolchain import Toolchain, open_toolchain
from cuda_ext._compile.unit import Recipe, Unit, to_json
from cuda_ext._core import CompileError, NotSupportedError
from cuda_ext._interop import install
from cuda_ext._schema import ImageKind, Type
from cuda_ext._specs import Target

# Past either, parsing takes longer than starting a process.
_HEAVY_CHARACTERS, _HEAVY_HEADERS = 100_000, 100
_NEEDS_DEVICE_RUNTIME = ("device-side kernel launch could not", "requires separate compilation")
_BEYOND_MINIMAL = re.compile(r"cuda[A-Z]|CUDA(?!_ARCH)\w|tex[\dC]|surf[\dC]|<<<|_H__|include")
_UNMARKED_CONSTEXPR = re.compile(r"error: A function without execution space.*\n.*\bconstexpr\b")
_IMPLICIT = f"{NOWHERE}/<built-in>"


def _toolchain(target: Target) -> Toolchain:
    return open_toolchain(architectures.newest_cuda(target))


def _choose(target: Target, toolchain: Toolchain, named: list[str]) -> architectures.Choice:
    choice = architectures.choose(target, toolchain.architectures, named)
    if choice is None:
        raise NotSupportedError(
            "NVRTC {}.{} no longer builds for compute capability {}.{}".format(
                *toolchain.version, *target.compute_capability
            )
        )
    return choice


def _debug_builder(toolchain: Toolchain, recipe: Recipe, shortcut: bool) -> type_pass.Start:
    """A light source is first parsed without the built-in declarations that it does not use."""
    options = [*type_pass.debug_options(recipe["options"]), f"-arch=compute_{recipe['arch']}"]
    if generated.DEBUG_OPTIONS.isdisjoint(recipe["options"]):
        options.append("-U__CUDACC_DEBUG__")  # or the two builds could see different structs
    texts = (recipe["source"], *recipe["headers"].values())
    shortcut &= toolchain.version >= (12, 4) and not any(map(_BEYOND_MINIMAL.search, texts))
    first_options = ["-minimal"] * shortcut

    def start(probes: str) -> type_pass.Finish:
        every = [*options, *first_options]
        first_options.clear()
        job = nvrtc.start(toolchain, recipe, every, probes, distant=bool(recipe["heavy"]))

        def finish() -> tuple[bytes, str]:
            output = nvrtc.finish(job)
            return output.ptx, output.error and (output.log or output.error)

        return finish

    return start


def _output(job: nvrtc.Job, toolchain: Toolchain, recipe: Recipe) -> nvrtc.Output:
    output = nvrtc.finish(job)
    if not output.error:
        return output
    log = output.log or output.error
    advice = diagnostics.DEVICE_CODE_ALONE if diagnostics.shows_host_code(log) else ""
    error = diagnostics.refusal(recipe["name"], log, advice)
    if re.search(r'open source file "(cuda|curand|cub/|crt/|nv/|mma\.h|cooperative_groups)', log):
        command = install.nvrtc(1000 * toolchain.version[0])
        error = diagnostics.with_advice(error, f"If it is one of CUDA's headers, run `{command}`.")
    raise error


def _build_once(toolchain: Toolchain, target: Target, recipe: Recipe, kind: ImageKind) -> Unit:
    options = [f"-arch={'sm' if kind == 'cubin' else 'compute'}_{recipe['arch']}"]
    options += [*recipe["options"], *generated.line_option(target, recipe)]
    distant = bool(recipe["heavy"]) and precompiled.can_be_used(toolchain, recipe)
    job = nvrtc.start(toolchain, recipe, options, distant=distant)
    lto_job = nvrtc.start(toolchain, recipe, [*options, "-dlto"]) if kind == "ltoir" else None
    types = type_pass.TypePass(recipe, _debug_builder(toolchain, recipe, shortcut=True))

    output = _output(job, toolchain, recipe)
    ptx = output.ptx
    with contextlib.suppress(OSError):  # the working directory may be gone
        ptx = generated.without_folder(ptx, os.getcwd(), recipe["name"])
    description = generated.describe(ptx, recipe)
    data = output.cubin if kind == "cubin" else ptx
    if lto_job:
        data = _output(lto_job, toolchain, recipe).ltoir
    warning = types.apply_to(description)
    return Unit(
        name=recipe["name"],
        kind=kind,
        description=description,
        aliases=dict(zip(recipe["instantiate"], output.entries, strict=True)),
        log=output.log,
        warning=warning,
        compiler="nvrtc",
        data=data,
        ptx=b"" if kind == "ptx" else ptx,
        recipe=to_json(recipe),
    )


def _with_names(recipe: Recipe, declarations: str) -> Recipe:
    """After those that an earlier build of the recipe was given."""
    if not declarations:
        return recipe
    earlier = recipe["headers"].get(_IMPLICIT)
    return {
        **recipe,
        "source": recipe["source"] if earlier else f'#include "{_IMPLICIT}"\n{recipe["source"]}',
        "headers": {
            **recipe["headers"],
            _IMPLICIT: (earlier or line_directive("<built-in>")) + declarations,
        },
    }


def _amended(recipe: Recipe, log: str) -> Recipe | None:
    """With the option that the errors call for, if there is one."""
    if _UNMARKED_CONSTEXPR.search(log) and "-default-device" not in recipe["options"]:
        # It would turn real host code into device code, and lose the kernels that it launches.
        saw_all = "Error limit reached" not in log
        if saw_all and len(_UNMARKED_CONSTEXPR.findall(log)) == diagnostics.count_errors(log):
            return {**recipe, "options": [*recipe["options"], "-default-device"]}
    elif not recipe["relocatable"] and any(each in log for each in _NEEDS_DEVICE_RUNTIME):
        return None if diagnostics.shows_host_code(log) else {**recipe, "relocatable": True}
    return None


def _build(
    toolchain: Toolchain, target: Target, recipe: Recipe, kind: ImageKind, names: ImplicitNames
) -> Unit:
    """Compiles to "ptx", "cubin" or "ltoir", supplying what nvcc would."""
    while True:
        try:
            return _build_once(toolchain, target, _with_names(recipe, names.text()), kind)
        except CompileError as error:
            if not names.learn(error.log):
                amended = _amended(recipe, error.log)
                if amended is None:
                    raise
                recipe = amended


def build_request(target: Target, request: Request) -> tuple[Unit, Dependencies | None]:
    """The unit, and what it depends on if that is known well enough to cache it."""
    toolchain = _toolchain(target)
    arch, native = _choose(target, toolchain, list(request.archs))
    kind: ImageKind = "ptx"
    if target.runs_machine_code:
        kind = "ltoir" if request.lto else "cubin" if native and not request.virtual_arch else "ptx"
    snapshot = Snapshot(request, toolchain)
    own_size = len(snapshot.source) + sum(map(len, snapshot.headers.values()))
    heavy = own_size > _HEAVY_CHARACTERS or len(snapshot.installed) > _HEAVY_HEADERS
    stamps = b"".join(snapshot.dependencies.stamps[path] for path in sorted(snapshot.installed))
    recipe = Recipe(
        compiler="nvrtc",
        name=request.name,
        path=request.path,
        prelude="",
        source=snapshot.source,
        headers=snapshot.headers,
        options=list(request.options),
        instantiate=list(request.instantiate),
        arch=arch,
        relocatable=request.relocatable,
        complete=snapshot.complete,
        include_dirs=snapshot.include_dirs,
        heavy=hashlib.sha256(stamps).hexdigest() if heavy else "",
    )
    code = "\n".join([snapshot.source, *snapshot.headers.values()])
    unit = _build(toolchain, target, recipe, kind, ImplicitNames(code))
    # NVRTC adds these options by itself, and they may name headers.
    hidden_options = os.environ.get("NVRTC_APPEND_FLAGS")
    repeatable = snapshot.complete and not snapshot.reads_clock and not hidden_options
    return unit, snapshot.dependencies if repeatable else None


def _made_with(toolchain: Toolchain) -> Dependencies:
    made_from = Dependencies()
    made_from.stamps.update(toolchain.stamps)
    return made_from


def build_recipe(target: Target, recipe: Recipe) -> tuple[Unit, Dependencies | None]:
    toolchain = _toolchain(target)
    choice = _choose(target, toolchain, [recipe["arch"]] if recipe["arch"] else [])
    kind: ImageKind = "cubin" if choice.native and target.runs_machine_code else "ptx"
    recipe = {**recipe, "arch": choice.arch}
    return _build(toolchain, target, recipe, kind, ImplicitNames("")), _made_with(toolchain)


def probe(
    target: Target, recipe: Recipe, name: str
) -> tuple[tuple[list[Type], int] | None, Dependencies | None]:
    toolchain = _toolchain(target)
    start = _debug_builder(toolchain, recipe, shortcut=False)
    return type_pass.probe(recipe, start, name), _made_with(toolchain)
