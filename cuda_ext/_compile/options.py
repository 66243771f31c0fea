"""Sorts the options of `compile`, which may come from a Makefile, by who must act on them."""

from __future__ import annotations

import re
import shlex
from collections import deque
from collections.abc import Iterable, Iterator


def _by_flag(**kinds: str) -> dict[str, str]:
    return {flag: kind for kind, flags in kinds.items() for flag in flags.split()}


# "device" options go to either compiler, and "nvcc" ones to nvcc alone.
_VALUED = _by_flag(
    include="-I --include-path",
    system_include="-isystem --system-include",
    define="-D --define-macro",
    undefine="-U --undefine-macro",
    pre_include="-include --pre-include",
    arch="-arch --gpu-architecture",
    gencode="-gencode --generate-code",
    host="-Xcompiler --compiler-options",
    ptxas="-Xptxas --ptxas-options",
    std="-std --std",
    host_compiler="-ccbin --compiler-bindir",
    options_file="-optf --options-file",
    device="""-dopt --dopt -maxrregcount --maxrregcount -rdc --relocatable-device-code -ftz --ftz
        -prec-div --prec-div -prec-sqrt --prec-sqrt -fmad --fmad -Ofc --Ofast-compile -split-compile
        --split-compile -diag-suppress --diag-suppress -diag-warn --diag-warn -diag-error
        --diag-error -opt-info --optimization-info""",
    nvcc="-ftemplate-depth --ftemplate-depth",
    ignored="""-o --output-file -odir --output-directory -l --library -L --library-path -x --x -t
        --threads -O --optimize -m --machine -code --gpu-code -cudart --cudart -cudadevrt
        --cudadevrt -Xlinker --linker-options -Xnvlink --nvlink-options -Xfatbin -Xcudafe -MF -MT
        --dependency-output -keep-dir --keep-dir -default-stream --default-stream -compress-mode
        --compress-mode -static-global-template-stub --static-global-template-stub
        -device-entity-has-hidden-visibility --device-entity-has-hidden-visibility""",
)
_PLAIN = {
    "device": re.compile(
        r"--?(G|device-debug|lineinfo|generate-line-info|use_fast_math|w|disable-warnings|d[cw]|"
        r"device-[cw]|dlto|dlink-time-opt|restrict|extra-device-vectorization|lto)"
    ),
    "nvcc": re.compile(
        r"--?(expt-relaxed-constexpr|(expt-)?extended-lambda|allow-unsupported-compiler)"
    ),
    # These concern host code, the host's linker, or the files that nvcc leaves.
    "ignored": re.compile(
        r"-(O[0-3sgz]?|Ofast|m64|t\d+|[lL].+|W.*|g\d?|ggdb|M[MDP]*|f(PI[CE]|pi[ce])|pthread|pg|c|v)|"
        r"--?(m64|W.*|debug|compile|shared|link|ptx|cubin|fatbin|run|keep|save-temps|verbose|concat|"
        r"no-compress|res-usage|resource-usage|src-in-ptx|source-in-ptx|forward-unknown[\w-]+|"
        r"no-source-include|use-local-env)"
    ),
    "host": re.compile(r"-f(?!device-|random-seed)[\w+-]+|-m(arch|tune|cpu|avx|sse|fma|no-)[\w.]*"),
}
_NVRTC_ONLY = re.compile(
    r"--?(default-device|device-as-default-execution-space|device-(int|float)128|minimal|no-cache|"
    r"builtin-[\w-]+|modify-stack-limit|(create-|use-|instantiate-templates-in-)?pch[\w-]*)(=.*)?"
)


def is_nvrtc_only(option: str) -> bool:
    return _NVRTC_ONLY.fullmatch(option) is not None


def _parse(option: str) -> tuple[str, str, str | None]:
    """The kind ("" if unknown), the flag, and the value or None if it takes none."""
    flag, value = (*re.split(r"\s*=|\s+", option, maxsplit=1), "")[:2]
    if flag in _VALUED:
        return _VALUED[flag], flag, value.strip()
    for start in ("-I", "-D", "-U", "-isystem"):
        if option.startswith(start):
            return _VALUED[start], start, option.removeprefix(start).strip()
    return next((kind for kind in _PLAIN if _PLAIN[kind].fullmatch(flag)), ""), option, None


def _words(option: str) -> list[str]:
    """A whole line of options is split. One value with spaces, as in `-DV=a - b`, is not."""
    try:
        words = shlex.split(option) if " " in option or "\t" in option else []
    except ValueError:
        return [option]
    kind, _, value = _parse(option)
    flags = [word for word in words[1:] if word.startswith("-")]
    if kind in ("define", "include", "system_include", "pre_include"):
        is_line = any(_parse(flag)[0] and len(flag) > 2 for flag in flags) or "-G" in flags
    elif kind == "ptxas":
        is_line = any(_parse(flag)[0] not in ("", "ignored") for flag in flags)
    else:
        is_line = len(words) > 1 and (value is None or bool(flags) or kind == "host")
    return words if is_line else [option]


def _of_host_compiler(value: str) -> Iterator[tuple[str, str]]:
    """It preprocesses the device code too, so its macros and folders count."""
    words = iter(shlex.split(value.strip("\"'").replace(",", " ")))
    for word in words:
        kind, _, given = _parse(word)
        if kind in ("include", "system_include", "define", "undefine", "pre_include"):
            yield kind, given or next(words, "")
        elif re.fullmatch(r"-[fm][\w=.+-]+", word):
            yield "nvcc", f"-Xcompiler={word}"


def classify(options: Iterable[str]) -> Iterator[tuple[str, str]]:
    """(kind, value) for each option that matters. For "device" and "nvcc", the whole option."""
    remaining = deque(word for option in options for word in _words(option))
    while remaining:
        option = remaining.popleft()
        kind, flag, value = _parse(option)
        if option in ("-Werror", "--Werror"):  # nvcc's takes a kind of warning, and gcc's does not
            if remaining and not remaining[0].startswith("-"):
                remaining.popleft()
        elif (
            value == "" and flag != "-O" and not (value := remaining.popleft() if remaining else "")
        ):
            raise ValueError(f"the option {flag} needs a value")
        elif kind == "host":
            yield from _of_host_compiler(value or flag)
        elif kind == "options_file":
            raise ValueError(f"{flag} is not supported: give the options in {value} themselves")
        elif kind != "ignored":
            yield from _normalised(kind or "device", flag, value)


def _normalised(kind: str, flag: str, value: str | None) -> Iterator[tuple[str, str]]:
    if value is None:
        yield kind, "-dlto" if flag in ("-lto", "--lto") else flag
    elif kind == "ptxas":
        for each in re.split(r"(?<![, ])[, ]+(?=-)", value):
            yield "device", f"-Xptxas={each}"
    elif kind == "std":
        yield "device", f"-std={value.replace('gnu', 'c').replace('1z', '17').replace('2a', '20')}"
    elif kind == "gencode":
        named = re.search(r"\barch=\"?(\w+)", value)
        yield kind, named[1].replace("compute", "sm") if named else value
    else:
        yield kind, f"{flag}={value}" if kind in ("device", "nvcc") else value
