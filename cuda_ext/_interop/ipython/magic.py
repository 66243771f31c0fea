"""The IPython extension: `%%cuda name`, and completion of names in get_function and get_global."""

from __future__ import annotations

import functools
import keyword
import re
import shlex
import sys
import unicodedata
from typing import Any

from IPython.core.error import TryNext, UsageError

from cuda_ext import _core, _programs

_USAGE = "%%cuda NAME [--instantiate TEMPLATE] [--link FILE] [compiler options]"
_LOOKUP = re.compile(
    r""".*?(?<![\w.])(?P<name>\w+)\.get_(?P<kind>function|global)\(\s*["'](?P<typed>[^"']*)$"""
)


def _parse(line: str) -> tuple[str, dict[str, Any]]:
    """The module's name, and the arguments for `compile`."""
    try:
        words = iter(shlex.split(line))
    except ValueError as error:
        raise UsageError(f"{error} in the line of {_USAGE}") from None
    name = unicodedata.normalize("NFKC", next(words, ""))  # as Python reads identifiers
    if not name.isidentifier() or keyword.iskeyword(name):
        problem = f"{name!r} cannot name a variable" if name else "the module needs a name"
        raise UsageError(f"{problem}; write {_USAGE}")
    arguments: dict[str, list[str]] = {"options": [], "instantiate": [], "link": []}
    for word in words:
        flag, equals, value = word.partition("=")
        if flag not in ("--instantiate", "--link"):
            arguments["options"].append(word)
        elif value := value if equals else next(words, ""):
            arguments[flag[2:]].append(value)
        else:
            raise UsageError(f"{flag} needs a value; write {_USAGE}")
    return name, arguments


class _Extension:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.blank_lines = 0  # above the magic's line, which IPython strips
        self.printing: set[str] = set()  # the modules whose cell mentions printf

    def cuda(self, line: str, cell: str) -> None:
        """Compile the cell as CUDA C++, and assign the cuda_ext.Module to a variable.

        %%cuda NAME [--instantiate TEMPLATE] [--link FILE] [compiler options]

        Options such as -DN=16, -I include and --use_fast_math go to the compiler. The line may hold
        Python values, as in -DN={n}. Headers are also found in the working directory.
        """
        name, arguments = _parse(line)
        source = "\n" * (self.blank_lines + 1) + cell  # so that lines count as in the cell
        try:
            module = _programs.compile(source, name=f"cell {name}", include_dirs=["."], **arguments)
        except _core.CompileError as error:
            # IPython shows these lines in place of a traceback through the compiler.
            lines = f"CompileError: {error}".splitlines()
            vars(error)["_render_traceback_"] = functools.partial(list, lines)
            raise
        if module.log:
            print(module.log.rstrip(), file=sys.stderr)
        # Returning the module would keep every version of it in the output history.
        self.shell.user_ns[name] = module
        (self.printing.add if "printf" in cell else self.printing.discard)(name)

    def before_cell(self, info: Any) -> None:
        text = info.raw_cell or ""
        self.blank_lines = text.count("\n", 0, len(text) - len(text.lstrip()))

    def after_cell(self, _result: object) -> None:
        """Device printf shows at the next wait, which might otherwise be in another cell."""
        if not self.printing & self.shell.user_ns.keys():
            return
        try:
            _core.synchronize()
        except ValueError:  # a graph is being captured, so nothing has run
            pass
        except _core.CudaError as error:
            self.printing.clear()  # a GPU would repeat its fault below every cell
            print(f"{type(error).__name__}: {error}", file=sys.stderr)


def _complete_name(shell: Any, event: Any) -> list[str]:
    lookup = _LOOKUP.match(event.text_until_cursor)
    module = lookup and shell.user_ns.get(lookup["name"])
    if not lookup or not isinstance(module, _core.Module):
        raise TryNext
    try:
        names = list(module.kernels if lookup["kind"] == "function" else module.symbols)
    except ValueError:  # closed
        raise TryNext from None
    # IPython replaces only the last word, which in "phys::G" starts after the colons.
    kept = max(0, len(lookup["typed"]) - len(event.symbol))
    return [name[kept:] for name in names if name.startswith(lookup["typed"])]


def load(ipython: Any) -> None:
    if hasattr(ipython, "_cuda_ext"):  # %reload_ext
        return
    extension = ipython._cuda_ext = _Extension(ipython)
    ipython.register_magic_function(extension.cuda, "cell", "cuda")
    ipython.events.register("pre_run_cell", extension.before_cell)
    ipython.events.register("post_run_cell", extension.after_cell)
    ipython.set_hook("complete_command", _complete_name, re_key=_LOOKUP.pattern)
