"""Turns a compiler's or linker's log into an error that says what to do."""

from __future__ import annotations

import re

from cuda_ext import _image
from cuda_ext._core import CompileError

_MESSAGE_LINES = 60
DEVICE_CODE_ALONE = (
    "NVRTC takes device code alone. Mark helper functions `__device__`, and variables `__device__` "
    "or `__constant__`. Host code, such as main() or std::vector, needs nvcc."
)
NOT_A_KERNEL = (
    "That is a __device__ function; only a __global__ one can be launched. Write a __global__ "
    "kernel that calls it, and give that name to get_function."
)
# By the start of a header's name, the part of NVIDIA's `cuda-toolkit` package that has it.
_LIBRARY_HEADER = re.compile(
    r'(?:open source file "|fatal error: )'
    r"(?!\w+dx\b|cusparseLt)"  # MathDx and cuSPARSELt are not in it
    r"(?:(cublas|cufft|cusparse|cusolver|npp|nvjpeg|nvml|nvtx)|cuda_(profiler))"
)
_TEXTURE_REFERENCE = (
    r'error: (texture|surface) is not a template|identifier "(texture|surface)" is undefined'
)
# Advice that holds for either compiler.
_ADVICE = (
    (
        _TEXTURE_REFERENCE,
        "CUDA 12 removed texture and surface references. Use a texture object: make the kernel "
        "take a `cudaTextureObject_t`, read it with `tex2D<float>(object, x, y)`, and pass a "
        "cuda_ext.Texture.",
    ),
    (
        r"open source file|fatal error: .*: No such file",
        "Give the header's folder in `include_dirs`, or its text in `headers`. The working "
        "directory is not searched.",
    ),
    (r"Unresolved extern function", "Define the function, or give the file that does in `link`."),
    ("address of a non-__global__ function", NOT_A_KERNEL),
    (
        r"__nv_name_map|name expression|<instantiate>",
        "Each item of `instantiate` must name a kernel or variable with its template arguments, "
        'as in "scale<float>".',
    ),
    (r"unrecognized option|Unknown option", "`options` takes those of NVRTC and nvcc."),
)
_HOST_CODE = re.compile(
    r"host (functions|variables) are not allowed|__host__ function is not allowed|"
    r'namespace "(std|thrust|cub)" has no member|'
    r'identifier "(cuda[A-Z]\w+|std|thrust)" is undefined'
)


def shows_host_code(nvrtc_log: str) -> bool:
    # NVRTC takes a texture reference for a host variable, but nvcc would refuse it too.
    return bool(_HOST_CODE.search(nvrtc_log)) and not re.search(_TEXTURE_REFERENCE, nvrtc_log)


def count_errors(log: str) -> int:
    return len(re.findall(r"\b(?:error|fatal)(?: #[\w-]+)? *:", log))


def compile_error(summary: str, log: str, advice: str = "") -> CompileError:
    shown = re.sub(r"\b_Z\w+", lambda match: _image.demangle(match[0]), log).splitlines()
    if len(shown) > _MESSAGE_LINES:
        first_error = next((i for i, line in enumerate(shown) if "error" in line), 0)
        shown = [*shown[first_error:][:_MESSAGE_LINES], "(the whole log is in this error's .log)"]
    error = CompileError("\n".join([f"{summary}:", *shown, advice]).strip())
    error.log = log
    return error


def refusal(name: str, log: str, otherwise: str = "") -> CompileError:
    """`otherwise` is the advice if the log calls for none of its own."""
    advice = next((advice for pattern, advice in _ADVICE if re.search(pattern, log)), otherwise)
    if library := _LIBRARY_HEADER.search(log):
        command = f'pip install "cuda-toolkit[{library[1] or library[2]}]"'
        advice = f"That header comes with `{command}`. {advice}"
    return compile_error(f"{name} does not compile", log, advice)


def with_advice(error: CompileError, advice: str) -> CompileError:
    longer = CompileError(f"{error}\n{advice}")
    longer.log = error.log
    return longer
