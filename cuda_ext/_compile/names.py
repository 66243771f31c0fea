"""Finds kernels and variables by the names that the source gives them."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cuda_ext._core import NotFoundError
from cuda_ext._spelling import readable

_LISTED = 20
_MOST_SCOPES = 32  # of a name that is not whole
# What CUDA's own headers define in every source that includes them.
_LIBRARY_NAME = re.compile(
    r"(cuda::(std|ptx|mr|device|experimental|execution|_\w+)|nv::(target|detail)|"
    r"(thrust|cub)::([A-Z_]\w+|detail|system|cuda_cub|placeholders)|cooperative_groups::(_\w+|details))::|"
    r"__(nv|cu|cccl|cr_)|\$|precalc_xorwow_|mrg32k3aM"
)
_PLACEHOLDER_KERNEL = re.compile(r"cub::(\w+::)*EmptyKernel<")


def is_from_library(name: str) -> bool:
    return _LIBRARY_NAME.match(name) is not None


def is_placeholder(kernel: str) -> bool:
    """Whether it is the kernel that CUB adds to every source."""
    return _PLACEHOLDER_KERNEL.match(kernel) is not None


class Named(NamedTuple):
    entry: str
    name: str  # overloads share it
    parameters: str  # "(float*, int)" for a kernel whose entry is mangled, else ""
    hidden: bool  # not listed, though it is found by its whole name
    part: int


def canonical(name: str) -> str:
    """One spelling for the many that C++ allows."""
    name = readable(name).replace("(anonymous namespace)::", "")
    name = name.strip().lstrip("&").removeprefix("::")
    name = re.sub(r"\b(struct|class|enum|union)\s+", "", name)
    name = re.sub(r"\s*([^\w\s])\s*", r"\1", " ".join(name.split()))
    name = re.sub(r"\b(\d+)[uUlL]+\b", r"\1", name)
    name = re.sub(r"\b(unsigned|long|short) int\b", r"\1", name)
    return re.sub(r"\bconst ([\w: ]{1,200})(?=[*&])", r"\1 const", name)


def unqualified(name: str) -> Iterator[str]:
    """For a::b::c<d::e>: b::c<d::e>, then c<d::e>."""
    depth, starts = 0, []
    for token in re.finditer(r"[<(>)]|::", name):
        if token[0] != "::":
            depth += 1 if token[0] in "<(" else -1
        elif depth == 0:
            starts.append(token.end())
    return (name[start:] for start in starts[-_MOST_SCOPES:])


def parameter_list(demangled: str) -> str:
    depth = 0
    for position in reversed(range(len(demangled) if demangled.endswith(")") else 0)):
        depth += {")": 1, "(": -1}.get(demangled[position], 0)
        if depth == 0:
            return demangled[position:]
    return ""


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(readable, names[:_LISTED])) + more


def suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    folded = {each.lower(): each for each in known}
    for each in list(folded.values()):
        for short in unqualified(each):
            folded.setdefault(short.lower(), each)
    near = [folded[each] for each in difflib.get_close_matches(name[:200].lower(), folded)]
    return f" Did you mean {' or '.join(dict.fromkeys(near))}?" if near else ""


def _distinct(names: Sequence[str], records: Sequence[Named]) -> list[str]:
    """Overloads get their parameters. What still repeats goes by its part, or else its entry."""
    overloads = {(name, each.parameters) for name, each in zip(names, records, strict=True)}
    counts = Counter(name for name, _ in overloads)
    named = [
        (name + each.parameters if counts[name] > 1 else name, each)
        for name, each in zip(names, records, strict=True)
    ]
    in_module = Counter(name for name, _ in named)
    in_part = Counter((name, each.part) for name, each in named)

    def distinct(name: str, record: Named) -> str:
        if in_module[name] == 1:
            return name
        return record.entry if in_part[name, record.part] > 1 else f"{name}@{record.part + 1}"

    return [distinct(name, each) for name, each in named]


class Index:
    """The kernels or the variables of a module. Each is known by its position in `records`."""

    def __init__(self, noun: str, records: Sequence[Named], aliases: dict[str, str]) -> None:
        self.noun = noun
        self.records = records
        self._aliases: dict[str, list[str]] = {}
        for alias, entry in aliases.items():
            if re.match(r"&?[\w:]", alias) and not alias.startswith("static_cast"):
                self._aliases.setdefault(entry, []).append(alias.lstrip("&"))
        names = [self._aliases.get(each.entry, [each.name])[0] for each in records]
        self.names = _distinct(names, records)
        self._exact: dict[str, list[int]] = {}
        for position, each in enumerate(records):
            for key in {each.entry, self.names[position]}:
                self._exact.setdefault(key, []).append(position)

    def _is_listed(self, position: int) -> bool:
        record = self.records[position]
        return record.entry in self._aliases or not record.hidden

    def listed(self) -> list[str]:
        return [
            name
            for position, name in enumerate(self.names)
            if self._is_listed(position) and len(self._exact[name]) == 1
        ]

    @functools.cached_property
    def _spellings(self) -> list[dict[str, list[int]]]:
        """From the closest: whole names, unqualified names, templates without arguments."""
        tiers: list[dict[str, list[int]]] = [{}, {}, {}]
        for position, record in enumerate(self.records):
            bare = {canonical(each) for each in (record.name, *self._aliases.get(record.entry, ()))}
            whole = bare | {each + canonical(record.parameters) for each in bare}
            short = {each for name in whole for each in unqualified(name)}
            templates = {name.partition("<")[0] for name in whole | short if name.endswith(">")}
            keys = (whole, short, templates) if self._is_listed(position) else (whole,)
            for tier, spellings in zip(tiers, keys, strict=False):
                for key in spellings:
                    tier.setdefault(key, []).append(position)
        return tiers

    def matches(self, name: str) -> list[int]:
        if not isinstance(name, str):
            raise TypeError(f"the name of a {self.noun} must be a str, not {type(name).__name__}")
        if name in self._exact:
            return self._exact[name]
        key = canonical(name)
        return next((tier[key] for tier in self._spellings if key in tier), [])

    def find(self, name: str, module: str) -> int | None:
        """The position of the one match, or None if there is none."""
        found = self.matches(name)
        if len(found) <= 1:
            return found[0] if found else None
        candidates = list(dict.fromkeys(self.names[position] for position in found))
        if len(candidates) == 1:
            raise NotFoundError(
                f"{name!r} is ambiguous: several of the files linked into {module} define a "
                f"static {self.noun} of that name. Rename all but one."
            )
        raise NotFoundError(f"{name!r} is ambiguous in {module}. Use one of: {listing(candidates)}")

    def missing(self, name: str, module: str, reason: str) -> NotFoundError:
        listed = self.listed()
        holds = (
            f"Its {self.noun}s are: {listing(listed)}." if listed else f"It has no {self.noun}s."
        )
        lacks = f"{module} has no {self.noun} {name!r}.{suggestion(name, listed)}"
        return NotFoundError(f"{lacks} {holds} {reason}")


def address_of(name: str) -> str:
    """An item of `instantiate` as a C++ expression."""
    return name if name.startswith(("&", "(", "static_cast")) else f"&{name}"
