"""Headers are found as nvcc finds them, by either compiler, and an edit is never missed."""

import pytest

import cuda_ext as cx

USE = "\n__device__ int v = VALUE;"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def value_of(path, **keywords):
    return cx.Module.from_file(path, **keywords).get_global("v").item()


ODD_TEXT = {
    "apostrophe": '#if 0\nDon\'t use kernels/*.cu here\n#endif\n#include "value.h"\n',
    "digit separator": "enum { n = 1'000, c = '\"' }; // /*\n#include \"value.h\"",
    "false raw string": '// R"(\n#include "value.h"\n',
    "spliced": '#inc\\\nlude "val\\\nue.h"',
    "after a comment": '/* a\n b */ # /* c */ include "value.h"',
    "digraph": '%:include "value.h"',
    "macro of a macro": '#define A "value.h"\n#define B A\n#include B',
    "stringified": "#define Q(x) #x\n#include Q(value.h)",
    "stringified, absolute": "#define Q(x) #x\n#include Q(FOLDER/value.h)",
}


@pytest.mark.parametrize("text", ODD_TEXT.values(), ids=ODD_TEXT)
def test_an_edit_behind_odd_text(tmp_path, text, compiler):
    write(tmp_path / "lib/lib.h", text.replace("FOLDER", str(tmp_path / "lib")))
    main = write(tmp_path / "main.cu", '#include "lib/lib.h"' + USE)
    for number in (1, 22):
        write(tmp_path / "lib/value.h", f"#define VALUE {number}")
        assert value_of(main, compiler=compiler) == number


@pytest.mark.parametrize(
    "test",
    [
        '#if __has_include("sub/opt.h")',
        '#define HAS __has_include\n#if HAS("sub/opt.h")',
        "#define Q(x) #x\n#if __has_include(Q(sub/opt.h))",
    ],
    ids=["plain", "renamed", "stringified"],
)
def test_an_optional_header_that_comes_and_goes(tmp_path, test, compiler):
    source = f"{test}\n#define VALUE 1\n#else\n#define VALUE 0\n#endif{USE}"
    main, optional = write(tmp_path / "main.cu", source), write(tmp_path / "sub/opt.h", "")
    assert value_of(main, compiler=compiler) == 1
    optional.unlink()
    assert value_of(main, compiler=compiler) == 0
    optional.touch()
    assert value_of(main, compiler=compiler) == 1


def test_a_header_that_comes_to_shadow_another(tmp_path, compiler, misses):
    main = write(tmp_path / "src/main.cu", '#include "a/value.h"' + USE)
    keywords = {"include_dirs": [tmp_path / "first", tmp_path / "second"], "compiler": compiler}
    for number, folder in enumerate(["second", "first", "src"]):
        write(tmp_path / folder / "a/value.h", f"#define VALUE {number}")
        assert (value_of(main, **keywords), value_of(main, **keywords)) == (number, number)
    write(tmp_path / "src/results.txt", "is no header")
    assert (value_of(main, **keywords), len(misses)) == (2, 3)


def test_the_sources_folder_is_first_only_for_its_own_quoted_names(tmp_path, compiler):
    write(tmp_path / "src/stdint.h", "#error the system's comes first")
    write(tmp_path / "src/config.h", "#define A 1")
    write(tmp_path / "src/last_resort.h", "#define C 100")
    write(tmp_path / "inc/config.h", "#define B 10")
    write(tmp_path / "lib/lib.h", '#include "config.h"')
    source = """#include <stdint.h>
        #include <lib.h>
        #include "config.h"
        #include <last_resort.h>
        __device__ int32_t v = A + B + C;"""
    main = write(tmp_path / "src/main.cu", source)
    write(tmp_path / "inc/lib.h", "#error a system folder comes last, even if -I names it")
    options = [f"-I{tmp_path}/inc", f"-I{tmp_path}/lib", "-isystem", f"{tmp_path}/inc"]
    assert value_of(main, options=options, compiler=compiler) == 111


def test_given_and_forced_headers(tmp_path, compiler):
    forced = write(tmp_path / "forced.h", "#define F (N * 100)")
    write(tmp_path / "a.h", "#error the given one comes first")
    main = write(tmp_path / "main.cu", '#include "a.h"\n__device__ T v = A + F;')
    keywords = {
        "headers": {"a.h": '#include "sub/b.h"\n#define A (B + 1)', "sub/b.h": "#define B 10"},
        "defines": {"N": 2, "T": "short"},
        "options": ["-include", str(forced)],
    }
    assert value_of(main, compiler=compiler, **keywords) == 211


def test_an_include_in_a_raw_string_stays_text(tmp_path, compiler):
    text = '\n#include "a.h"\n# 1 "b.h" 1\n'
    module = cx.compile(
        f'__device__ char v[] = R"x({text})x";', headers={"a.h": ""}, compiler=compiler
    )
    assert bytes(module.symbols["v"]) == text.encode() + b"\0"


def test_types_come_from_the_headers_as_they_were(tmp_path, compiler):
    write(tmp_path / "sub/types.h", "struct Idle { int a; };\n#define ALIAS Idle")
    module = cx.Module.from_file(
        write(tmp_path / "a.cu", '#include "sub/types.h"'), compiler=compiler
    )
    write(tmp_path / "sub/types.h", "struct Idle { double b; };")
    assert module.dtype("Idle").names == module.dtype("ALIAS").names == ("a",)
    with pytest.raises(cx.NotFoundError):
        module.dtype("Absent")


@pytest.mark.nvcc
def test_the_host_compilers_search_path(tmp_path, monkeypatch):
    main = write(tmp_path / "main.cu", "#include <value.h>" + USE)
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        write(tmp_path / f"{number}/value.h", f"#define VALUE {number}")
        monkeypatch.setenv("CPATH", str(number))
        assert value_of(main) == number
