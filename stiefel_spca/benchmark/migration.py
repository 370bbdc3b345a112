"""The names under which versions 0.2 and 0.3 stored a study's runs.

Such a file holds no label. The only trace of one is the file's name, a hash of the label together
with the method's bytecode. This module repeats that hash to find the file, and so must not change.
It never decides whether a run still holds.
"""

import dis
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from types import CellType, CodeType
from typing import Any

from stiefel_spca.benchmark.signatures import DEPTH, Signature, digest


def earlier_texts(value: Any) -> list[str]:
    """What versions 0.3 and 0.2 wrote for a setting, or for [label, method, options]."""
    return [_Earlier(follows_names)(value) for follows_names in (True, False)]


def earlier_names(setting: list[str], instance: int, method: list[str]) -> list[str]:
    """The names of a run under those two versions, from the `earlier_texts` of its parts."""
    return [digest(f"{s} {instance} {m}") for s, m in zip(setting, method, strict=True)]


@dataclass(frozen=True)
class _Earlier(Signature):
    follows_names: bool  # whether it covers the globals that code names, and a user's classes
    under_way: tuple[int, ...] = ()  # the ids of functions, which may call themselves

    def __call__(self, value: Any, depth: int = DEPTH) -> str:
        if id(value) in self.under_way:
            return type(value).__name__
        if depth and isinstance(value, CodeType):
            constants = [c for c in value.co_consts if not isinstance(c, frozenset)]
            return digest(self([value.co_code, value.co_names, *constants], depth - 1))
        return super().__call__(value, depth)

    def of_function(self, function: Any) -> str:
        if str(function.__module__).startswith("stiefel_spca."):
            return function.__name__
        parts = [function.__code__, function.__defaults__, function.__kwdefaults__]
        parts += [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
        if inspect.ismethod(function):
            parts.append(function.__self__)
        if self.follows_names and _is_users(function):
            parts += _reached(function.__code__, function.__globals__)
        within = replace(self, under_way=(*self.under_way, id(function)))
        return f"{function.__name__} {digest(within(parts))}"

    def attributes(self, value: Any) -> dict[str, Any]:
        kinds = (value if isinstance(value, type) else type(value)).__mro__
        users = [kind for kind in kinds if self.follows_names and _is_users(kind)]
        members = [member for kind in users for member in vars(kind).items()]
        members = [(k, v) for k, v in members if inspect.isfunction(v) or not k.startswith("_")]
        return dict(reversed(members)) | super().attributes(value)


def _reached(code: CodeType, space: dict[str, Any]) -> Iterator[Any]:
    """The code within code, and the globals that they name, except for logs."""
    names = [step.argval for step in _steps(code) if step.opname == "LOAD_GLOBAL"]
    named = [(name, space) for name in dict.fromkeys(names) if name in space]
    for module in [space[name] for name, _ in named if inspect.ismodule(space[name])]:
        attributes = [name for each in (code, *_nested(code)) for name in each.co_names]
        named += [(name, vars(module)) for name in attributes * _is_users(module)]
    for name, home in named:
        if name in home and not (isinstance(home[name], list) and _is_log(name, home, code)):
            yield home[name]
    yield from _nested(code)


def _is_log(name: str, space: dict[str, Any], code: CodeType) -> bool:
    """Whether this code, or a function of that module, appends to the list of this name."""
    codes = [code, *(f.__code__ for f in list(space.values()) if inspect.isfunction(f))]
    pairs = (pairwise(step.argval for step in _steps(each)) for each in codes)
    return any((name, "append") in each for each in pairs)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for inner in filter(inspect.iscode, code.co_consts):
        yield from (inner, *_nested(inner))


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    return chain.from_iterable(map(dis.get_instructions, [code, *_nested(code)]))


def _is_users(value: Any) -> bool:
    """Whether a function, class or module is outside Python and the installed packages."""
    module = inspect.getmodule(value)
    package = getattr(module, "__name__", "").partition(".")[0]
    installed = "-packages" in str(getattr(module, "__file__", ""))
    return not installed and package not in {"stiefel_spca", *sys.stdlib_module_names}
