"""Fuzz the parsers: those in C under ASan and UBSan, and those in Python with atheris.

python fuzz/run.py [--seconds 600] [TARGET ...]

It needs clang, nvcc and `pip install atheris`. A finding stops the run and is saved in build/fuzz/.
To replay it, put it in place of the corpus in the command at the top of the target's log.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build" / "fuzz"
CSRC = HERE.parent / "csrc"
FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-g", "-O1", f"-I{CSRC}", "-fno-sanitize-recover=all"]
DWARF_DIVIDER = b"\xff====\xff"


def nvcc(*options: str, source: str = "") -> bytes:
    output = BUILD / f"nvcc-{os.getpid()}.out"
    compiler = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    path = BUILD / f"seed-{os.getpid()}.cu"
    path.write_text(source or (HERE / "seed.cu").read_text())
    subprocess.run([compiler, "-w", *options, path, "-o", output], check=True)
    return output.read_bytes()


def texture_seeds() -> Iterator[bytes]:
    source = (HERE / "textures.cu").read_text()
    yield nvcc("-ptx", "-lineinfo", "-arch=sm_90", source=source)
    yield nvcc("-ptx", "-rdc=true", "-arch=sm_90", source=source)


def ptx_seeds() -> Iterator[bytes]:
    yield nvcc("-ptx", "-G")
    yield from texture_seeds()
    yield nvcc("-ptx", "-rdc=true", "-lineinfo", "-arch=sm_90a")
    yield b""".version 8.0 .target sm_90, debug .address_size 64 /* comment */
        # 1 "a.ptx" 2
        .extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);
        .func .attribute(.unified(1, 2)) f; .alias f, vprintf; .pragma "x\\"y";
        .common .global .v2 .f32 a[][2] = {{1.0, 0f3F800000}}, b[0x10U]; .global .texref t;
        .weak .entry k(.param .u64 .ptr .global .align 4 p) .maxntid 1, 1 .pragma "z";
        { .loc 1 2 3, function_name L+1, inlined_at 1 2 3  L0: @!%p ld.shared::cta.u8 %r, [b]; }
        .section .debug_str { L: .b8 65, 0  M: .b16 M - L .b32 .debug_info + 4 }"""
    yield b""".version 8.0 .target sm_80 .address_size 64 .const .b64 t[4];
        .func f(.param .b64 a, .reg .b64 r) { ld.param.u64 %a, [a]; ld.u64 %h, [%a+8];
          tld4.r.2d.v4.s32.f32 {%x, %y, %z, %w}, [%h, {%x, 0f3F000000}];
          sust.b.1d.b32.trap [r, {%x}], {%y}; }
        .entry k(.param .b8 p[16]) { ld.param.v2.u64 {%a, %b}, [p]; mov.u64 %c, t;
          L: add.s64 %c, %c, 8; mad.wide.s32 %d, %i, 8, %c; ld.const.u64 %e, [%d];
          selp.b64 %h, %a, %e, %p; tex.1d.v4.f32.s32 {%x, %y, %z, %w}|%p, [%h, {%i}];
          { .param .b64 q; st.param.b64 [q+0], %b; call.uni f, (q, %a); call (q), %b, (q), P; } }"""


def elf_seeds() -> Iterator[bytes]:
    yield nvcc("-cubin", "-arch=sm_80")
    yield nvcc("-cubin", "-arch=sm_90a", "-G", "-rdc=true")
    yield nvcc("-c", "-arch=compute_90")
    host_object = nvcc("-dc")
    yield host_object
    yield b"!<arch>\n" + f"{'seed.o/':48}{len(host_object):<10}`\n".encode() + host_object


def fatbin_seeds() -> Iterator[bytes]:
    sys.path.insert(0, str(HERE.parent / "tests"))
    from image_builders import PTX_HEADER, concatenated

    yield concatenated(*(f"{PTX_HEADER}.global .u32 {name};".encode() for name in "xy"))
    yield nvcc("-fatbin", "-arch=sm_90", "--no-compress")
    yield nvcc("-fatbin", "-arch=compute_90", "--no-compress")
    yield nvcc("-fatbin", "-arch=compute_90", "--compress-mode=speed")
    yield nvcc("-fatbin", "-rdc=true", "-gencode=arch=compute_80,code=[sm_80,compute_80,lto_80]")


def section_bytes(ptx: str, name: str) -> bytes:
    found = re.search(rf"\.section\s+\.{name}\s*{{(.*?)}}", ptx, re.DOTALL)
    return b"".join(
        (int(value) if value.isdigit() else 0).to_bytes(int(bits) // 8, "little")
        for bits, values in re.findall(r"\.b(\d+) (\S+)", found[1] if found else "")
        for value in values.split(",")
    )


def dwarf_seed(*options: str, source: str = "") -> bytes:
    ptx = nvcc("-ptx", "-G", *options, source=source).decode()
    sections = [section_bytes(ptx, f"debug_{name}") for name in ("abbrev", "str", "info")]
    declarations = re.sub(r"//.*", "", ptx[: ptx.index(".file")])
    declarations = re.sub(r"(?ms)^{$.*?^}$", "{}", declarations)
    return DWARF_DIVIDER.join([*sections, declarations.encode()])


def dwarf_seeds() -> Iterator[bytes]:
    for arch in ("sm_80", "sm_100"):
        yield dwarf_seed(f"-arch={arch}")


def description_seeds() -> Iterator[bytes]:
    yield dwarf_seed("-rdc=true")
    for which in range(5):
        yield dwarf_seed(f"-DWHICH={which}", source=(HERE / "containers.cu").read_text())
    yield from texture_seeds()
    yield from fatbin_seeds()
    yield nvcc("-dc", "-arch=sm_80")
    yield b""".version 8.0 .target sm_80 .address_size 64 .const .b64 a, b = a;
        .extern .func (.param .b32 r) f(.param .b64 p);
        .entry k() { ld.const.u64 %x, [a+8]; mov.u64 %f, f;
          P: .callprototype (.param .b32 _) _ (.param .b32 _); call (r), %f, (p), P; }"""


def text_seeds(group: str) -> Iterator[bytes]:
    from text_readers import GROUPS

    yield from map(str.encode, GROUPS[group].seeds())
    yield GROUPS[group].seeds()[0].encode("utf-16")


def signature_seeds() -> Iterator[bytes]:
    yield b"float a, const float *__restrict__ x /* in */, unsigned long long n = 1'000 // count"
    yield b"(slice<const f32> s, std::uint8_t, ::ns::V<T, (1 > 2)> const *const *v, short int &&r)"
    yield b"template <class T, int N = 3> __global__ void k<T>(double4_32a m[][0x3], half2) { x"
    yield b"void f(int (*g)(int) noexcept, float (*rows)[3], cuda::std::complex<double> z);"
    yield b'[[maybe_unused]] struct P p = P<1, 2>{"a,"}, __int128 i __attribute__((unused))'
    yield b"const __grid_constant__ CUtensorMap m, long double *x, __nv_fp8_e4m3 f, const char *s"
    yield b"cuda::std::span<const float, 4> s, cudaTextureObject_t t, cudaSurfaceObject_t u"


def name_seeds() -> Iterator[bytes]:
    yield from set(re.findall(rb"(?:_Z|__nv_static_)\w+", nvcc("-ptx", "-G", "-rdc=true")))
    yield b"_ZN4core3fmt5write17h0123456789abcdefE"
    yield b"_Z1kIJifPcEEvDpT_"
    yield b"_Z1k14CUtensorMap_stN4cuda3std3__44spanIKfLm18446744073709551615EEEPe"
    yield b"_Z1kIZ1fIiEvT_EUliE_EvS1_"
    yield b"_Z1kIiENSt9enable_ifIXsr3std11is_integralIT_EE5valueEvE4typeEPS1_"
    yield b"_Z1f1AIiiE" + b"".join(b"S_IS%d_S%d_E" % (i, i) for i in range(9))


def cpu_ptx_seeds() -> Iterator[bytes]:
    """Small kernels, so that a mutation is likely to leave one that runs."""
    tests = HERE.parent / "tests" / "cpu"
    sys.path.insert(0, str(tests))
    from differential.cases import FAMILIES
    from differential.program import build

    for cases in FAMILIES.values():
        for start in range(0, len(cases), 12):
            yield build(cases[start : start + 12 : 4], target=90, threads=72)[0].encode()
    hazards = tests / "kernels" / "hazards.cu"
    for kernel in re.findall(r"(?ms)^KERNEL\(.*?^\}", hazards.read_text())[::3]:
        yield nvcc(
            "-ptx",
            "-lineinfo",
            "-arch=sm_80",
            source=hazards.read_text().split("\n// ----")[0] + kernel,
        )
    yield from texture_seeds()
    language = (tests / "differential" / "language.ptx").read_bytes()
    yield language
    yield language + b"\f" + nvcc("-ptx", "-rdc=true", "-lineinfo", "-arch=sm_80")


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "ptx": ptx_seeds,
    "elf": elf_seeds,
    "fatbin": fatbin_seeds,
    "dwarf": dwarf_seeds,
    "signature": signature_seeds,
    "names": name_seeds,
    "cpu_ptx": cpu_ptx_seeds,
    "source": lambda: text_seeds("source"),
    "tools": lambda: text_seeds("tools"),
    "descriptions": description_seeds,
    "cache": lambda: iter([b""]),
}
IN_PYTHON: dict[str, list[str | Path]] = {
    "source": [sys.executable, HERE / "texts.py", "source"],
    "tools": [sys.executable, HERE / "texts.py", "tools"],
    "descriptions": [sys.executable, HERE / "descriptions.py"],
    "cache": [sys.executable, HERE / "cache_entry.py"],
}


def sources_of(target: str) -> list[Path]:
    if target == "cpu_ptx":
        folders = ("program", "run", "decode", "instructions", "load", "checks")
        return [source for folder in folders for source in CSRC.glob(f"cpu/{folder}/*.c")]
    return [*CSRC.glob("image/*.c"), HERE / "checks.c"]


def build_harness(target: str) -> Path:
    objects = BUILD / f"objects_{target}"
    objects.mkdir(parents=True, exist_ok=True)
    compiler = [*os.environ.get("FUZZ_CC", "clang").split(), *FLAGS]
    plumbing = [source for name in ("base", "os", "ptx") for source in CSRC.glob(f"{name}/*.c")]
    sources = [HERE / f"fuzz_{target}.c", *sorted([*sources_of(target), *plumbing])]
    outputs = [objects / f"{source.parent.name}_{source.stem}.o" for source in sources]
    for source, output in zip(sources, outputs, strict=True):
        command = [*compiler, "-fsanitize=fuzzer-no-link,address,undefined", "-c", source]
        subprocess.run([*command, "-o", output], check=True)
    harness = BUILD / f"fuzz_{target}"
    link = ["-fsanitize=fuzzer,address,undefined", "-lm", "-o", harness]
    subprocess.run([*compiler, *outputs, *link], check=True)
    return harness


def fuzz(target: str, seconds: int) -> str:
    corpus = BUILD / f"corpus_{target}"
    corpus.mkdir(parents=True, exist_ok=True)
    command = [*(IN_PYTHON.get(target) or [build_harness(target)]), corpus]
    for number, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed{number}").write_bytes(seed)
    log = BUILD / f"{target}.log"
    log.write_text(shlex.join(map(str, command)) + "\n")
    with log.open("ab") as output:
        status = subprocess.call(
            [*command, f"-max_total_time={seconds}", "-timeout=20", "-print_final_stats=1"],
            cwd=BUILD,
            stdout=output,
            stderr=output,
            env={**os.environ, "UBSAN_OPTIONS": "print_stacktrace=1"},
        )
    if status:
        raise SystemExit(f"{target}: found a failure; see {log}")
    runs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", log.read_text(errors="replace"))[-1]
    return f"{target}: {int(runs):,} inputs in {seconds} s, {edges} edges, no failure"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="target", help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(SEEDS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    for target in arguments.targets or SEEDS:
        print(fuzz(target, arguments.seconds), flush=True)


if __name__ == "__main__":
    main()
