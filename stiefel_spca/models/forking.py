"""A copy of a model that shares its arrays, but not what is cached from then on.

Tables, fits and maps keep what is costly to find, such as a Gram matrix or a Lipschitz constant. A
run that works on its own fork pays for those itself, and leaves nothing to the next run.
"""

from functools import cache
from typing import Any, TypeVar

from stiefel_spca.data.blocks import Block
from stiefel_spca.data.table import PassCounter

T = TypeVar("T")

_CACHING_PACKAGES = ("stiefel_spca.data.", "stiefel_spca.models.")
# The counter adds up the passes of all runs, and a block is part of the stored data.
_SHARED = (PassCounter, Block, tuple, int)


def forked(value: T) -> T:
    """A copy of the objects and containers that make up a model. Arrays and users' code stay."""
    return _forked(value, {})


def _forked(value: Any, copies: dict[int, Any]) -> Any:
    """`copies` maps the id of each original to its copy, so that one table remains one."""
    kind: type = type(value)
    if not _may_hold_a_cache(kind):
        return value
    if id(value) in copies:
        return copies[id(value)]
    if kind in (list, tuple):
        return kind([_forked(item, copies) for item in value])
    if kind is dict:
        copies[id(value)] = {key: _forked(item, copies) for key, item in value.items()}
    else:
        copies[id(value)] = object.__new__(kind)
        vars(copies[id(value)]).update(_forked(vars(value), copies))
    return copies[id(value)]


@cache
def _may_hold_a_cache(kind: type) -> bool:
    if kind in (dict, list, tuple):
        return True
    return kind.__module__.startswith(_CACHING_PACKAGES) and not issubclass(kind, _SHARED)
