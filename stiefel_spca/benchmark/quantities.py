"""What the figures of comparisons and studies can draw."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import named
from stiefel_spca.results.result import Result

SPENT = ("cpu_time", "iterations", "passes")


def checked_axes(x: Any, y: Any) -> tuple[str, str]:
    """The arguments of a `plot`, in their standard spelling."""
    x = named({name.replace("_", "-"): name for name in SPENT}, x, "x")
    y = named({name: name for name in ("gap", "stationarity")}, y, "y")
    return x, y


def check_passes(x: str, curves: Iterable[tuple[Array, Array]]) -> None:
    """Refuse a figure against passes in which every curve would be one vertical line."""
    if x == "passes" and not any(passes.any() for passes, _ in curves):
        raise ValueError(
            "x='passes' has nothing to show, as no run made a pass over a table of data; pass "
            "x='iterations' or x='cpu_time'"
        )


def abscissae(result: Result, x: str) -> Array:
    """What the run had spent at each iterate of its trace."""
    return np.arange(result.iterations + 1) if x == "iterations" else getattr(result.trace, x)


def not_stored(x: str, y: str) -> ValueError:
    """The error for curves that an earlier release did not keep."""
    return ValueError(
        f"x={x!r}, y={y!r} needs curves that the release which stored these runs did not keep; "
        "run them again, or draw the gap against CPU time"
    )
