"""Source, headers and PTX, however they were saved and named."""

import codecs

import numpy as np
import pytest

import cuda_ext as cx

PTX = """// température
.version 7.0
.target sm_75
.address_size 64
.visible .global .align 4 .u32 v = 3;
"""
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf-cp1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "ctrl-z": lambda text: text.encode() + b"\x1a",
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_source_and_headers(tmp_path, save, compiler):
    folder = tmp_path / 'mes "données", 2'
    folder.mkdir()
    (folder / "é.h").write_bytes(save("// température\n#define VALUE 1 + \\\n 2"))
    path = folder / "noyau.TXT"
    path.write_bytes(save('// °C\n#include "é.h"\n__device__ int v[] = {VALUE, __LINE__};\n'))
    module = cx.Module.from_file(path, compiler=compiler)
    assert module.get_global("v").to_numpy().tolist() == [3, 3]


@pytest.mark.parametrize("accent", ["é".encode(), "é".encode("cp1252")])
def test_a_stray_byte_spoils_no_other_accent(tmp_path, accent, compiler):
    path = tmp_path / "mixed.cu"
    path.write_bytes(b'// \xa9 \x81\n__device__ char v[] = "%s%s";' % ("ü€".encode(), accent))
    assert bytes(cx.Module.from_file(path, compiler=compiler).symbols["v"]) == "ü€é\0".encode()


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_ptx(tmp_path, save):
    path = tmp_path / "named like source.cu"
    path.write_bytes(save(PTX))
    for module in (cx.Module.from_file(path), cx.Module(path.read_bytes()), cx.link(path)):
        assert module.get_global("v", np.int32).item() == 3


def test_text_that_was_read_with_its_mark():
    assert cx.compile("\ufeff__device__ int v = 3;\r\n").get_global("v").item() == 3
    assert cx.Module("\ufeff" + PTX + "\0").get_global("v", np.int32).item() == 3


def test_a_name_that_is_not_utf_8(tmp_path, compiler):
    path = bytes(tmp_path) + b"/caf\xe9.cu"
    with open(path, "w") as file:
        file.write("__device__ int v = 3; __global__ void k() { v++; }")
    assert cx.Module.from_file(path, compiler=compiler).get_global("v").item() == 3


@pytest.mark.parametrize("image", [bytearray, memoryview, lambda b: np.frombuffer(b, "u1")])
def test_any_bytes_like_image(image):
    assert list(cx.Module(image(PTX.encode())).symbols) == ["v"]


@pytest.mark.parametrize("data", [b"", b"\x7fEL", b"\x50\xed\x55", bytes(range(256))])
def test_a_file_that_is_neither_text_nor_an_image(tmp_path, data):
    (tmp_path / "kernel.cubin").write_bytes(data)
    with pytest.raises(cx.ImageError, match="kernel.cubin"):
        cx.Module.from_file(tmp_path / "kernel.cubin")


def test_the_wrong_door_names_the_right_one(tmp_path):
    with pytest.raises(cx.ImageError, match="compile"):
        cx.Module("__global__ void k() {}")
    with pytest.raises(cx.ImageError, match="from_file"):
        cx.Module("kernels/k.ptx")
    with pytest.raises(TypeError, match="from_file"):
        cx.Module(tmp_path)
    with pytest.raises(TypeError, match="from_file"):
        cx.compile(tmp_path)
    with pytest.raises(FileNotFoundError):
        cx.Module.from_file(tmp_path / "absent.cu")
    with pytest.raises(TypeError):
        cx.Module.from_file(0)
