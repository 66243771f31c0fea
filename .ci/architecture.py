"""Checks the rules of docs/architecture.md that a script can check.

Usage: python .ci/architecture.py [PATH...], after a build in place. With paths, it reports only
the problems that involve a file under one of them.
"""

from __future__ import annotations

import ast
import graphlib
import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from os.path import commonpath
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# What the files under csrc/ may use beside their own folder, os/ and base/.
MAY_USE = {
    "python/compiler/": ("driver/",),
    "python/image/": ("image/",),
    "python/": ("runtime/runtime.h",),
    "runtime/": ("driver/",),
    "cpu/": ("ptx/", "driver/entry_points.h"),  # the list of what it must implement
    "image/": ("ptx/",),
}
PUBLIC_HEADER = "runtime/runtime.h"

ISO_C = re.compile(
    r"(assert|complex|ctype|errno|fenv|float|inttypes|iso646|limits|locale|math|setjmp|signal"
    r"|std(align|arg|atomic|bool|def|int|io|lib|noreturn)|string|tgmath|threads|time|uchar"
    r"|wchar|wctype)\.h"
)
# The first pattern that matches any other header says which folders may include it.
HEADER_HOMES = {
    r"Python\.h|structmember\.h|numpy/.*": ("python/",),
    r"cuda\w*\.h|nvrtc\.h|nvJitLink\.h": ("driver/", "runtime/", "cpu/"),
    r".*": ("os/",),
}

LIBRARY = re.compile(r"(?i:torch|cupy|jax|numba|pycuda|kernel.tuner|ml_dtypes|dask)|IPython")
INTEROP = (
    "csrc/python/interop/",
    "cuda_ext/_interop/",
    "cuda_ext/numba.py",
    "cuda_ext/torch.py",
    "cuda_ext/kernel_tuner.py",
)
GLUE_TABLE = "csrc/python/glue.c"
LOOKUP = re.compile(
    r"\b(?:PyObject_(?:CallMethod|(?:Get|GetOptional|Has)AttrString)\((?:[^(),]|\([^;]*?\))+,"
    r'|PyImport_\w+\()\s*(?:"(?P<name>[^"]*)")?'
)
COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?\*/|//[^\n]*|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')""", re.S
)

Graph = dict[str, set[str]]


def read(*patterns: str) -> dict[str, str]:
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in paths}


def circles(graph: Graph) -> Iterator[str]:
    """Enough circles to show every tangle: the edges of each are left out of the next search."""
    graph = {node: used - {node} for node, used in graph.items()}
    while True:
        try:
            graphlib.TopologicalSorter({node: sorted(graph[node]) for node in graph}).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield f"a circle: {' -> '.join(circle)}"
            for user, used in pairwise(circle):
                graph[user].discard(used)
        else:
            return


def may_use(user: str, used: str) -> bool:
    own = user if user == PUBLIC_HEADER else user.partition("/")[0] + "/"
    below = next((each for folder, each in MAY_USE.items() if user.startswith(folder)), ())
    return used.startswith((own, "os/", "base/", *(() if user == PUBLIC_HEADER else below)))


def references() -> Iterator[tuple[str, str, str]]:
    """(source, symbol, the source that defines it), for each symbol that an object lacks."""
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    sources = {entry["output"]: entry["file"] for entry in entries}
    nm = shutil.which("gcc-nm") or "nm"  # gcc-nm reads the objects of link-time optimisation
    table = subprocess.check_output([nm, "-APg", *sources], cwd=ROOT, text=True)
    if "__gnu_lto_slim" in table:
        sys.exit(f"{nm} cannot read objects that were built for link-time optimisation")
    definers, wanted = defaultdict(set), set()
    for target, symbol, kind in re.findall(r"^(.+): (\S+) (\w)", table, re.M):
        if kind == "U":
            wanted.add((sources[target], symbol))
        elif not symbol.startswith("__"):  # those are the compiler's
            definers[symbol].add(sources[target])
    for user, symbol in sorted(wanted):
        if symbol in definers:  # two libraries may each define a name: the nearer one is meant
            yield user, symbol, max(definers[symbol], key=lambda p: len(commonpath([p, user])))


def check_c_dependencies(code: dict[str, str]) -> Iterator[str]:
    graph: Graph = defaultdict(set)
    for path, text in code.items():
        user = path.removeprefix("csrc/")
        for header in re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)', text, re.M):
            if header.endswith(".c"):
                yield f"{path}: includes the source file {header}"
            elif f"csrc/{header}" in code:
                graph[path[:-2]].add(f"csrc/{header[:-2]}")
                if not may_use(user, header):
                    yield f"{path}: may not include {header}"
            elif not ISO_C.fullmatch(header):
                homes = next(to for name, to in HEADER_HOMES.items() if re.fullmatch(name, header))
                if not user.startswith(homes) or user == PUBLIC_HEADER:
                    yield f"{path}: {header} belongs in {' or '.join(homes)}"
    for path, symbol, definer in references():
        graph[path[:-2]].add(definer[:-2])
        user, used = path.removeprefix("csrc/"), definer.removeprefix("csrc/")
        is_public = used.startswith("runtime/") and re.search(
            rf"\b{symbol}\b", code.get(f"csrc/{PUBLIC_HEADER}", "")
        )
        if not may_use(user, PUBLIC_HEADER if is_public else used):
            yield f"{path}: may not use {symbol} of {used}"
    yield from circles(graph)


def imports(path: str, tree: ast.AST, modules: dict[str, str]) -> Iterator[str]:
    """Every module that a file imports, also inside a function or only for type checkers."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = Path(path).parts[: -node.level] if node.level else ()
            base = ".".join(filter(None, [*parents, node.module]))
            names = (f"{base}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else base for name in names)


def own_modules(path: str, tree: ast.Module, modules: dict[str, str]) -> Iterator[str]:
    """Two threads can deadlock in the first import of a package that loads its own modules.

    The top package is complete before any of its functions can be called.
    """
    folder, _, file = path.rpartition("/")
    if file == "__init__.py" and "/" in folder:
        for node in tree.body:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                for name in imports(path, node, modules):
                    if modules.get(name, "").startswith(f"{folder}/"):
                        yield f"{path}: loads {name}, which first loads it"


def other_libraries(path: str, words: list[str]) -> Iterator[str]:
    """Comments and messages may speak of a library. Code may not, outside the interop folders."""
    if not path.startswith(INTEROP):
        for word in sorted({word for word in words if LIBRARY.search(word) and " " not in word}):
            yield f"{path}: {word} names another library"


def check_python(trees: dict[str, ast.Module]) -> Iterator[str]:
    modules = {
        re.sub(r"(/__init__)?\.pyi?$", "", path).replace("/", "."): path
        for path in [*read("cuda_ext/*.pyi"), *trees]
    }
    graph: Graph = {}
    for path, tree in trees.items():
        names = set(imports(path, tree, modules))
        graph[path] = {modules[name] for name in names & modules.keys()}
        yield from own_modules(path, tree, modules)
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        words = [*(names - modules.keys()), *(each for each in constants if isinstance(each, str))]
        yield from other_libraries(path, words)
    yield from circles(graph)


def defined_names(tree: ast.Module) -> Iterator[str]:
    """The functions, classes, fields and attributes of a module."""
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.attr
        if isinstance(node, ast.ClassDef):
            yield from (ast.unparse(f.target) for f in node.body if isinstance(f, ast.AnnAssign))


def check_c_names(code: dict[str, str], ours: set[str]) -> Iterator[str]:
    for path, text in code.items():
        yield from other_libraries(path, re.findall(r'"(?:\\.|[^"\\\n])*"|\w+', text))
        if path == GLUE_TABLE or path.startswith(INTEROP):
            continue
        for match in LOOKUP.finditer(text):
            name = match["name"]
            if name is None or name in ours or name.startswith("cuda_ext"):
                yield f"{path}: looks up {name or 'a name'} by string, outside {GLUE_TABLE}"


def problems() -> Iterator[str]:
    code = {
        path: COMMENT_OR_LITERAL.sub(lambda match: match[1] or " ", text)
        for path, text in read("csrc/**/*.[ch]").items()
    }
    sources = read("cuda_ext/**/*.py", "_cuda_ext_pytest/*.py")
    trees = {path: ast.parse(text) for path, text in sources.items()}
    ours = {
        name
        for path, tree in trees.items()
        if path.startswith("cuda_ext/") and not path.startswith(INTEROP)
        for name in defined_names(tree)
        if not name.startswith("__")
    }
    yield from check_c_dependencies(code)
    yield from check_c_names(code, ours)
    yield from check_python(trees)


def main(paths: list[str]) -> int:
    prefixes = tuple(str(Path(path).resolve().relative_to(ROOT).with_suffix("")) for path in paths)
    found = [
        problem
        for problem in problems()
        if not paths or any(word.startswith(prefixes) for word in problem.split())
    ]
    print(*found, sep="\n", end="\n" if found else "")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
