"""Text that is the same in every process for equal settings, starts and options."""

import hashlib
import inspect
from collections.abc import Mapping
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from stiefel_spca.benchmark.tables import shown

DEPTH = 6  # of the containers and attributes that are followed, which may form a cycle


class Signature:
    """Describes a value by its contents, and a function by its name alone."""

    def __call__(self, value: Any, depth: int = DEPTH) -> str:
        value = value.item() if isinstance(value, np.generic) else value
        deeper = partial(self, depth=depth - 1)
        if value is None or isinstance(value, Number | str | bytes):
            return repr(value)
        if depth == 0 or inspect.ismodule(value):
            return type(value).__name__
        if isinstance(value, Mapping):
            return "{" + ", ".join(sorted(f"{k!r}: {deeper(v)}" for k, v in value.items())) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(deeper, value)) + "]"
        if isinstance(value, np.ndarray):
            cells = repr(value.tolist()).encode() if value.dtype.hasobject else value.tobytes()
            return f"{value.shape} {hashlib.sha256(cells).hexdigest()}"
        if hasattr(type(value), "__array__") and not hasattr(value, "dask"):
            return deeper([list(getattr(value, "columns", [])), np.asarray(value)])
        if isinstance(value, np.random.Generator):
            return deeper(value.bit_generator.state)
        if isinstance(value, partial):
            return deeper([value.func, value.args, value.keywords])
        if getattr(value, "__code__", None):
            return self.of_function(value)
        return f"{shown(value)} {deeper(self.attributes(value))}"

    def of_function(self, function: Any) -> str:
        """The text for a function or a method."""
        return function.__name__

    def attributes(self, value: Any) -> dict[str, Any]:
        """What describes any other object, beside its name."""
        return {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("__")}


class Identity(Signature):
    """Also tells apart two functions of one name, such as lambdas, within one process."""

    def of_function(self, function: Any) -> str:
        return f"{function.__name__} {id(function)}"


signature, identity = Signature(), Identity()


def digest(text: str) -> str:
    """A short name for a long text."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:20]
