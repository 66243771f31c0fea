"""Headers for host code, which a source may include through NVRTC if it uses nothing of them."""

from __future__ import annotations

import re

_SYSTEM = re.compile(
    r"(?:[fsio]|io|str)stream|ios|iosfwd|iomanip|streambuf|vector|string|string_view|list|deque|"
    r"queue|stack|map|set|unordered_(?:map|set)|forward_list|bitset|valarray|memory|new|numeric|"
    r"chrono|ratio|random|thread|(?:shared_)?mutex|future|atomic|condition_variable|functional|"
    r"iterator|tuple|optional|variant|any|span|exception|stdexcept|system_error|typeinfo|regex|"
    r"locale|filesystem|initializer_list|execution|bits/stdc\+\+\.h|"
    r"c(?:time|ctype|errno|stdarg|signal|locale|wchar|fenv)|sys/\w+\.h|"
    r"(?:time|ctype|errno|stdarg|signal|locale|wchar|fenv|unistd|fcntl|getopt|pthread|omp|malloc|"
    r"memory|strings|dirent|dlfcn|libgen|sched)\.h"
)
_CUDA = re.compile(
    r"(?:cuda_profiler_api|cuda_gl_interop|curand|cudnn|nccl|nvrtc|nvml|(?:nvtx3/)?nvToolsExt|"
    r"thrust/(?:device|host)_vector)\.h"
)
_CUDA_WITH_NUMBERS = re.compile(
    r"(?:cublas(?:_v2|Lt)?|cufft(?:Xt)?|cusparse(?:_v2)?|cusolver\w+)\.h"
)


def stand_in(name: str, installed: str | None) -> str | None:
    """The text to take the header's place, or None if it is not one of them."""
    if _CUDA_WITH_NUMBERS.fullmatch(name):
        return "#include <cuComplex.h>\n#include <cuda_fp16.h>\n"
    if _CUDA.fullmatch(name) or (not installed and _SYSTEM.fullmatch(name)):
        return "namespace std {}\n"
    return None
