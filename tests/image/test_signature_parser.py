"""The grammar of `signature=`. These need no device."""

import pytest

from cuda_ext import _image


def parse(text):
    signature = _image.parse_signature(text)
    return [(signature["types"][p["type"]]["name"], p["name"]) for p in signature["params"]]


@pytest.mark.parametrize(
    "text",
    [
        "const float *x, int n",
        "(float const* __restrict__ x, signed n)",
        "const float x[], int n,",
        "const float x[ROWS * 2], volatile int n = max(1, 2)",
        "\ufeffconst\xa0float *x, // the input, (\r\n int /* count, */ n",
        "const float *x = Pick<1, 2>::value, \\\n int n = a < b",
        "const float *x = N < M ? p : q, int n = 1'000 > 2",
        "[[maybe_unused]] const float *x, int n __attribute__((unused))",
        "scale(const float *x, int n);",
        'extern "C" __global__ void __launch_bounds__(256, 2) scale(const float *x, int n) {',
        "template <class T, int N = 3> __global__ void k<T>(const float *x, int n) { x[0] = '('; }",
    ],
)
def test_lists_as_people_paste_them(text):
    assert parse(text) == [("const float *", "x"), ("int", "n")]


@pytest.mark.parametrize("text", ["", " ", "void", "()", "(void)", "void k();", "/* none */"])
def test_empty_lists(text):
    assert parse(text) == []


@pytest.mark.parametrize(
    ("text", "ctype", "name"),
    [
        ("unsigned", "unsigned int", ""),
        ("unsigned half", "unsigned int", "half"),
        ("long unsigned const long int n", "const unsigned long long", "n"),
        ("signed char", "signed char", ""),
        ("float *const *p", "float *const *", "p"),
        ("float m[2][3][4]", "float (*)[3][4]", "m"),
        ("const float (*rows)[0x10]", "const float (*)[16]", "rows"),
        ("float *rows[3]", "float **", "rows"),
        ("int (*f)(int, float)", "<function> *", "f"),
        ("const __grid_constant__ struct Params p", "const Params", "p"),
        ("::ns::Vec< unsigned  int,3 > &v", "ns::Vec<unsigned int, 3> &", "v"),
        ("slice<const f32> größe", "slice<const f32>", "größe"),
    ],
)
def test_declarations(text, ctype, name):
    assert parse(text) == [(ctype, name)]


@pytest.mark.parametrize(
    ("ctype", "kind", "size", "align"),
    [
        ("std::uint16_t", "uint", 2, 2),
        ("size_t", "uint", 8, 8),
        ("isize", "int", 8, 8),
        ("f64", "float", 8, 8),
        ("bool", "bool", 1, 1),
        ("half", "struct", 2, 2),
        ("__nv_bfloat162", "struct", 4, 4),
        ("uchar3", "struct", 3, 1),
        ("short4", "struct", 8, 8),
        ("float3", "struct", 12, 4),
        ("double4", "struct", 32, 16),
        ("ulonglong4_32a", "struct", 32, 32),
        ("cuDoubleComplex", "struct", 16, 16),
        ("cuda::std::complex<float>", "struct", 8, 8),
        ("cudaTextureObject_t", "uint", 8, 8),
        ("slice<u8>", "slice", 16, 8),
        ("float5", "incomplete", 0, 0),
        ("mine::complex<float>", "incomplete", 0, 0),
    ],
)
def test_known_names(ctype, kind, size, align):
    signature = _image.parse_signature(ctype)
    (param,) = signature["params"]
    node = signature["types"][param["type"]]
    while node["kind"] == "typedef":
        node = signature["types"][node["target"]]
    assert (node["kind"], param["size"], param["align"]) == (kind, size, align)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("float x int n", "parameter 1: expected ',' between parameters, found 'int'"),
        ("int a,, int b", "parameter 2: expected a type, found ','"),
        ("int a, ...", "parameter 2: expected a type"),
        ("x: f32", "found ':'"),
        ("unsigned float x", "found 'float'"),
        ("short long n", "'short long' is not a type"),
        ("void x", "cannot be void"),
        ("float m[][COLUMNS]", "as a number"),
        ("char m[][4294967296][4294967296]", "larger than"),
        ("(int n", "never closed"),
        ("int n]", "closes nothing"),
        ("int n /* count", "comment never ends"),
        ("slice<float x", "'>'"),
        ("int\0 n", "NUL"),
        ("int " + "*" * 1000, "more than 200 deep"),
        ("int " + "(*" * 1000, "more than 200 deep"),
        ("int x" + "[1]" * 100_000, "more than 200 deep"),
        ("slice<" * 100_000, "more than 200 deep"),
        ("int," * 40_000, "more than 32764 parameters"),
        (" " * (2**20 + 1), "longer than 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        _image.parse_signature(text)
