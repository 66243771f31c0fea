"""The ways to make a module. The build machinery is imported on first use."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from cuda_ext import _core

if TYPE_CHECKING:
    from cuda_ext._compile.program import Program
    from cuda_ext._specs import Target

_Path = str | os.PathLike[str]
_LinkInput = _Path | bytes | bytearray | memoryview


def current_target() -> Target:
    from cuda_ext._specs import Target

    capability = _core.current_device().compute_capability
    return Target(capability, _core.driver() == "cuda", _core._driver_version())


def compile(
    source: str,
    *,
    options: str | Iterable[str] = (),
    defines: Mapping[str, object] | None = None,
    include_dirs: _Path | Iterable[_Path] = (),
    headers: Mapping[str, str] | None = None,
    instantiate: str | Iterable[str] = (),
    link: _LinkInput | Iterable[_LinkInput] = (),
    name: str | None = None,
    compiler: Literal["auto", "nvrtc", "nvcc"] = "auto",
) -> _core.Module:
    """Compile CUDA C++ to a new Module on the current device, through a disk cache.

    `options` are NVRTC's or nvcc's. `defines` maps macros to values, and `headers` file names to
    text. `instantiate` lists templates, such as "scale<float>". `link` takes what link() takes.
    `name` is the file name in messages. A lone str is one item. `compiler` is by default NVRTC
    where it can do the job, and nvcc where it cannot, as for a source with host code.
    """
    from cuda_ext._compile.routes import compile_program

    __tracebackhide__ = True  # for pytest and IPython
    try:
        program = compile_program(
            current_target(),
            source,
            options=options,
            defines=defines,
            include_dirs=include_dirs,
            headers=headers,
            instantiate=instantiate,
            link=link,
            name=name,
            compiler=compiler,
        )
    except _core.CudaError as error:
        raise error.with_traceback(None) from error.__cause__
    return _core._load_program(program)


def link(*inputs: _LinkInput, options: str | Iterable[str] = ()) -> _core.Module:
    """Link PTX, cubins, fatbins, objects, static libraries, LTO-IR and .cu files to a Module.

    Each input is a path or bytes; PTX may also be a str.
    """
    from cuda_ext._compile.routes import link_program

    __tracebackhide__ = True
    try:
        program = link_program(current_target(), *inputs, options=options)
    except _core.CudaError as error:
        raise error.with_traceback(None) from error.__cause__
    return _core._load_program(program)


def program_from_image(image: object) -> Program:
    from cuda_ext._compile import routes

    return routes.program_from_image(current_target(), image)


def program_from_file(path: object, **keywords: Any) -> Program:
    from cuda_ext._compile import routes

    return routes.program_from_file(current_target(), path, **keywords)
