"""Compiles a source that the cache does not hold, with the type pass running beside it."""

from __future__ import annotations

import os

from cuda_ext import _image
from cuda_ext._build import nvrtc, text
from cuda_ext._build.dependencies import Dependencies
from cuda_ext._build.includes import Snapshot
from cuda_ext._build.request import Request
from cuda_ext._build.toolchain import Toolchain, open_toolchain
from cuda_ext._build.type_pass import TypePass
from cuda_ext._build.unit import Recipe, Unit, to_json
from cuda_ext._core import ImageError
from cuda_ext._schema import Description, ImageKind
from cuda_ext._specs import Target

_LINE_OPTIONS = {"-G", "--device-debug", "-lineinfo", "--generate-line-info"}
# Past either, parsing takes longer than starting a process.
_HEAVY_CHARACTERS, _HEAVY_HEADERS = 100_000, 100
_NEEDS_DEVICE_RUNTIME = ("device-side kernel launch could not", "requires separate compilation")


def _without_working_directory(ptx: bytes, name: str) -> bytes:
    """NVRTC takes the name of the source for a path, which it is not."""
    try:
        prefix = text.encode(os.getcwd().rstrip("/") + "/")
    except OSError:
        return ptx
    head, directive, files = ptx.partition(b"\n\t.file\t")
    shown = text.encode(name)
    return head + directive + files.replace(b'"%s%s"' % (prefix, shown), b'"%s"' % shown)


def _describe(ptx: bytes, recipe: Recipe) -> Description:
    try:
        description = _image.describe(ptx)
    except ValueError as error:
        raise ImageError(f"the PTX compiled from {recipe['name']} is not valid: {error}") from None
    if description["undefined"] and not recipe["relocatable"]:
        names = ", ".join(map(_image.demangle, description["undefined"]))
        raise nvrtc.compile_error(
            f"{recipe['name']} does not compile",
            f"{recipe['name']}: error: used but not defined: {names}",
            "Define each, or give the file that does in `link`.",
        )
    description["relocatable"] = recipe["relocatable"]
    return description


def build(toolchain: Toolchain, target: Target, recipe: Recipe, kind: ImageKind, heavy: bool = False) -> Unit:
    """Compiles to "ptx", "cubin" or "ltoir"."""
    options = [f"-arch={'sm' if kind == 'cubin' else 'compute'}_{recipe['arch']}"]
    options += recipe["options"]
    if not target.runs_machine_code and _LINE_OPTIONS.isdisjoint(options):
        options.append("-lineinfo")  # so that a fault names its line
    job = nvrtc.start(toolchain, recipe, options)
    lto_job = nvrtc.start(toolchain, recipe, [*options, "-dlto"]) if kind == "ltoir" else None
    type_pass = TypePass(toolchain, recipe, heavy)

    output = nvrtc.finish(job)
    if output.error:
        if not recipe["relocatable"] and any(each in output.log for each in _NEEDS_DEVICE_RUNTIME):
            recipe = recipe.copy()
            recipe["relocatable"] = True
            return build(toolchain, target, recipe, kind, heavy)
        raise nvrtc.refusal(recipe["name"], output, toolchain)
    ptx = _without_working_directory(output.ptx, recipe["name"])
    description = _describe(ptx, recipe)
    data = output.cubin if kind == "cubin" else ptx
    if lto_job:
        lto_output = nvrtc.finish(lto_job)
        if lto_output.error:
            raise nvrtc.refusal(recipe["name"], lto_output, toolchain)
        data = lto_output.ltoir
    warning = type_pass.apply_to(description)
    return Unit(
        name=recipe["name"],
        kind=kind,
        description=description,
        aliases=dict(zip(recipe["instantiate"], output.entries, strict=True)),
        log=output.log,
        warning=warning,
        data=data,
        ptx=b"" if kind == "ptx" else ptx,
        recipe=to_json(recipe),
    )


def compile_request(target: Target, request: Request) -> tuple[Unit, Dependencies | None]:
    """The unit, and what it depends on if that is known well enough to cache it."""
    toolchain = open_toolchain(target.driver_version)
    if request.arch:
        arch, native = request.arch, not request.virtual_arch
    else:
        arch, native = nvrtc.choose_arch(toolchain, target)
    kind: ImageKind = "ptx"
    if target.runs_machine_code:
        kind = "ltoir" if request.lto else "cubin" if native else "ptx"
    snapshot = Snapshot(request, toolchain)
    recipe = Recipe(
        name=request.name,
        source=snapshot.source,
        headers=snapshot.headers,
        options=list(request.options),
        instantiate=list(request.instantiate),
        arch=arch,
        relocatable=request.relocatable,
        complete=snapshot.complete,
        include_dirs=[] if snapshot.complete else snapshot.user_dirs,
    )
    own_size = len(snapshot.source) + sum(map(len, snapshot.headers.values()))
    heavy = own_size > _HEAVY_CHARACTERS or snapshot.installed_headers > _HEAVY_HEADERS
    unit = build(toolchain, target, recipe, kind, heavy)
    # NVRTC adds these options by itself, and they may name headers.
    hidden_options = os.environ.get("NVRTC_APPEND_FLAGS")
    repeatable = snapshot.complete and not snapshot.reads_clock and not hidden_options
    return unit, snapshot.dependencies if repeatable else None


def rebuild(target: Target, recipe: Recipe) -> Unit:
    """Compiles a pickled source for a device that its PTX does not suit."""
    toolchain = open_toolchain(target.driver_version)
    recipe["arch"], native = nvrtc.choose_arch(toolchain, target)
    return build(
        toolchain, target, recipe, "cubin" if native and target.runs_machine_code else "ptx"
    )
