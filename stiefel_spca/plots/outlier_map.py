"""Outlying rows, as a map of their two distances or in their order, and outlying cells."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names
from stiefel_spca.plots.names import name_points
from stiefel_spca.plots.style import COLOURS, LITERAL, axes_or_new, clipped, dots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FAR = 10  # times its limit, from which a distance would squeeze the other rows into a corner
_MOST_TILES = 120  # along either side; beyond that, neighbouring cells share a tile
_MOST_LABELS = 40
_VERDICTS = {"too high": "#c0272d", "too low": "#2166ac", "missing": "white", "regular": "#f1e3a8"}


def plot_outliers(
    distances: Array,
    limits: Sequence[float],
    flagged: Array,
    names: Mapping[int, str],
    ax: Axes | None = None,
) -> Axes:
    """Draw (n, 2) score and orthogonal distances with their limits, and name some of the rows."""
    ax = _draw_rows(axes_or_new(ax, (6, 4.5)), distances, flagged)
    for side, values, limit in zip("xy", distances.T, limits, strict=True):
        _draw_limit(ax, side, values, limit)
    named = [row for row in names if np.isfinite(distances[row]).all()]
    shown = [clipped(names[row], 24) for row in named]
    name_points(ax, distances[named], shown, np.tile([1, 0], (len(named), 1)), "k" * len(named))
    ax.set_xlabel("score distance, within the subspace")
    ax.set_ylabel("orthogonal distance, from the subspace")
    return ax


def plot_in_order(ratios: Array, flagged: Array, names: Sequence[str], ax: Axes) -> None:
    """A control chart: each row's distance over its limit, with a few of the rows named below."""
    places = np.arange(len(ratios))
    _draw_rows(ax, np.column_stack([places, ratios]), flagged)
    _draw_limit(ax, "y", ratios, 1)
    ticks = np.unique(np.linspace(0, len(ratios) - 1, 5).round().astype(int))
    ax.set_xticks(ticks, [clipped(names[i], 16) for i in ticks], size=8, **LITERAL)


def _draw_rows(ax: Axes, points: Array, flagged: Array) -> Axes:
    for rows, marker, colour, label in (
        (~flagged, "o", COLOURS[0], "within the limits"),
        (flagged, "^", COLOURS[1], "flagged"),
    ):
        label = f"{label} ({rows.sum():,})"
        look = dots(rows.sum() if rows is flagged else len(points))
        ax.plot(*points[rows].T, marker, color=colour, label=label, **look)
    return ax


def _draw_limit(ax: Axes, side: str, values: Array, limit: float) -> None:
    """A dashed line, beyond which the axis is logarithmic if some values lie far out."""
    farthest = np.max(values[np.isfinite(values)], initial=0)
    if 0 < limit < np.inf:
        (ax.axvline if side == "x" else ax.axhline)(limit, color="0.4", ls="--", linewidth=0.8)
        farthest = max(farthest, limit)
    reach = 1.12 * farthest or 1
    if farthest > _FAR * limit > 0:
        decades = np.log10(farthest / limit)
        getattr(ax, f"set_{side}scale")("symlog", linthresh=limit, linscale=decades / 2)
        getattr(ax, f"{side}axis").set_major_formatter("{x:,g}")
        reach = farthest * 10 ** (0.15 * decades)
    ax.set(**{f"{side}lim": (0, reach)})


def plot_cells(ratios: Array, rows: Names, columns: Names, ax: Any = None) -> Any:
    """The cell map (Rousseeuw and Van den Bossche, 2018): each cell in the colour of its verdict.

    `ratios` has shape (n, p): each cell's signed deviation over its limit, and NaN if missing. A
    tile that stands for several cells has their mean colour.
    """
    from matplotlib.colors import to_rgb
    from matplotlib.patches import Patch

    ax = axes_or_new(ax, (6.4, 4.8))
    ax.spines[:].set_visible(True)
    kinds = np.select([ratios > 1, ratios < -1, np.isnan(ratios)], [0, 1, 2], 3)
    shares = np.stack([_tiles(_tiles(kinds == kind).T).T for kind in range(4)], axis=-1)
    image = shares @ np.array([to_rgb(colour) for colour in _VERDICTS.values()])
    n, p = ratios.shape
    extent = (-0.5, p - 0.5, n - 0.5, -0.5)
    ax.imshow(image.clip(0, 1), aspect="auto", interpolation="nearest", extent=extent)
    _label(ax.xaxis, columns, rotation=90)
    _label(ax.yaxis, rows)
    ax.set(xlabel="variable", ylabel="row")
    is_signed = bool((ratios < 0).any())
    names = list(_VERDICTS) if is_signed else ["outlying", *list(_VERDICTS)[1:]]
    handles = [
        Patch(facecolor=colour, edgecolor="0.4", label=name)
        for kind, (name, colour) in enumerate(zip(names, _VERDICTS.values(), strict=True))
        if shares[..., kind].any()
    ]
    ax.legend(
        handles=handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        frameon=False,
        fontsize="small",
        columnspacing=1,
        handlelength=1,
    )
    return ax


def _tiles(values: Array) -> Array:
    """The means over runs of consecutive rows."""
    starts = np.unique(np.arange(_MOST_TILES) * len(values) // _MOST_TILES)
    sums = np.add.reduceat(values, starts, axis=0, dtype=float)
    return sums / np.diff(starts, append=len(values))[:, None]


def _label(axis: Any, names: Sequence[Any] | None, **style: Any) -> None:
    if names is None:
        axis.get_major_locator().set_params(integer=True)
        return
    places = range(0, len(names), math.ceil(len(names) / _MOST_LABELS))
    axis.set_ticks(places, [str(names[i]) for i in places], fontsize="x-small", **LITERAL, **style)
