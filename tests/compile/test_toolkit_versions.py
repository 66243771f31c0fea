"""Compilers that are newer than the driver or the GPU. The targets pose as such machines."""

import re

import pytest

import cuda_ext as cx
from cuda_ext import _image
from cuda_ext._compile import toolchain
from cuda_ext._compile.routes import (
    compile_program,
    link_program,
    program_from_image,
    program_from_state,
)
from cuda_ext._specs import Target

SOURCE = "static __constant__ int idle; __device__ int v; __global__ void k(int *x) { *x = v; }"


@pytest.fixture
def older_driver(monkeypatch):
    """A GPU whose driver takes no PTX of the installed compiler."""
    from cuda_ext._compile import images

    monkeypatch.setattr(images, "_newest_ptx", lambda _version: 70)
    monkeypatch.setattr(cx._core, "_link", None)
    return Target((8, 0), True, cx._core._driver_version())


def check(program):
    (image,) = program.images
    description = _image.describe(image)
    assert (description["kind"], description["arch"], description["relocatable"]) == (
        "cubin",
        80,
        False,
    )
    assert {"idle", "v"} <= {each["name"] for each in description["variables"]}
    assert program.kernel_names() == ["k"]


def test_ptx_becomes_a_cubin_before_the_driver_sees_it(older_driver):
    program = compile_program(older_driver, SOURCE, options="-arch=sm_75")
    check(program)
    check(program_from_image(older_driver, program.ptx))
    check(program_from_state(older_driver, program.state()))


def test_linking_does_without_the_driver(older_driver):
    check(compile_program(older_driver, SOURCE, link=b"__device__ int other;"))
    ptx = compile_program(older_driver._replace(runs_machine_code=False), SOURCE).ptx
    check(link_program(older_driver, ptx))


def test_ptx_that_nothing_here_can_read(older_driver):
    ptx = compile_program(older_driver, SOURCE).ptx
    with pytest.raises(cx.ImageError, match="newer than this driver.*nvJitLink"):
        program_from_image(older_driver, re.sub(r"(\.version \d+)\.\d+", r"\1.9", ptx))


def test_volta_gets_the_compiler_of_cuda_12_or_the_command_for_it():
    volta = Target((7, 0), True, 13000)
    try:
        toolchain.find_library("nvrtc", 12090)
    except cx.NotSupportedError:
        with pytest.raises(cx.NotSupportedError, match=r"pip install .*nvrtc\]==12"):
            compile_program(volta, SOURCE, compiler="nvrtc")
    else:
        cx.compile(SOURCE)  # the newest NVRTC is open too
        assert _image.describe(compile_program(volta, SOURCE).images[0])["arch"] == 70


def test_a_python_with_no_memfd(older_driver, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    check(compile_program(older_driver, SOURCE + "// no memfd", options="-dlto"))
