"""What is public is in the reference, and the stubs agree with the extension."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import cuda_ext as cx
from cuda_ext import _core
from cuda_ext._interop import install

ROOT = Path(__file__).parents[2]


def public(names):
    return [name for name in names if not name.startswith("_")]


def stub_docstrings(body):
    """An attribute's docstring follows it."""
    for node, after in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign):
            yield node.target.id, after.value.value if isinstance(after, ast.Expr) else None
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name, ast.get_docstring(node)
        if isinstance(node, ast.ClassDef):
            yield from ((f"{node.name}.{name}", text) for name, text in stub_docstrings(node.body))


def extension_docstrings():
    for name in public(vars(_core)):
        owner = getattr(_core, name)
        yield name, owner.__doc__
        for member in public(vars(owner) if isinstance(owner, type) else ()):
            value = getattr(owner, member)
            if callable(value) or inspect.isdatadescriptor(value):
                yield f"{name}.{member}", value.__doc__
    yield "Kernel.__call__", cx.Kernel.__doc__


def test_the_stubs_carry_the_docstrings():
    stub = Path(cx.__file__).with_name("_core.pyi").read_text(encoding="utf-8")
    written = dict(stub_docstrings(ast.parse(stub).body))
    expected = {name: text.split() for name, text in extension_docstrings()}
    assert {name: (written[name] or "").split() for name in expected} == expected


def test_the_reference_names_all_that_is_public():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", reference))))
    names = set(cx.__all__)
    for name in cx.__all__:
        if isinstance(owner := getattr(cx, name), type):
            names.update(public(vars(owner)))
    assert names - documented == set()


def test_the_package_has_no_other_public_names(python):
    listed = python("print(*dir(cx))", check=True).stdout.split()
    assert set(public(listed)) == {*cx.__all__, "load_ipython_extension"}


@pytest.mark.parametrize(
    ("command", "extras"),
    [
        (install.nvrtc(12080), ["cu12"]),
        (install.nvrtc(13000), ["cu13"]),
        (install.nvcc(13000), ["cu13", "nvcc"]),
        (install.numba(13000).replace("[cu13]", ""), ["numba"]),
        (install.kernel_tuner(), ["kernel-tuner"]),
    ],
)
def test_advice_installs_what_the_extras_do(command, extras):
    project = pytest.importorskip("tomllib").loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = [each for extra in extras for each in project["optional-dependencies"][extra]]
    assert command == "pip install " + " ".join(f'"{n}"' for n in needs if "cuda_ext" not in n)
