"""The samples in the plane of two components, with the variables as arrows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.plots.names import name_points
from stiefel_spca.plots.style import COLOURS, LITERAL, axes_or_new, clipped, dots, point_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLASSES = 12  # that a legend tells apart
_GREY, _ARROW = "0.75", "#7A1F1F"


class Colouring(NamedTuple):
    """A class or a number for each row, and None where it is unknown."""

    values: Sequence[Any]
    name: str | None = None
    order: Sequence[Any] = ()  # of the classes, if they have one of their own

    @property
    def is_a_quantity(self) -> bool:
        known = set(self.values) - {None}
        if self.order or not all(isinstance(value, Real) for value in known):
            return False
        return len(known) > CLASSES or any(value % 1 for value in known)

    @property
    def classes(self) -> list[Any]:
        """The commonest, in their own order, or else so that "dose 2" precedes "dose 10"."""
        counts = Counter(value for value in self.values if value is not None)
        key: Any = self.order.index if self.order else _naturally
        return sorted(dict(counts.most_common(CLASSES)), key=key)


def plot_scores(
    points: Array,
    labels: Sequence[str],
    colouring: Colouring | None = None,
    arrows: Mapping[str, Array] | None = None,
    ax: Axes | None = None,
    *,
    marks: Sequence[tuple[str, Array]] = (),
    names: Mapping[int, str] | None = None,
    shown: Array | slice = slice(None),
) -> Axes:
    """Draw the `shown` rows of (n, 2) points, and the `names` of some.

    Each of the `marks` is a label, and a mask of the rows that get an outline of one shape.
    """
    ax, look = axes_or_new(ax, (7, 5)), dots(len(points))
    points, given = np.full(points.shape, np.nan), points
    points[shown] = given[shown]
    if marks:
        _draw_marks(ax, points, marks, look)
    if colouring is None:
        ax.plot(*points.T, "o", color=COLOURS[0], **look)
    elif colouring.is_a_quantity:
        _draw_by_number(ax, points, np.array(colouring.values, float), colouring.name, look)
    else:
        _draw_by_class(ax, points, colouring, look)
    ax.margins(0.08)
    for line in (ax.axhline, ax.axvline):
        line(0, color="0.85", linewidth=0.6, zorder=0)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    tips = _draw_arrows(ax, np.array(list(arrows.values()))) if arrows else np.empty((0, 2))
    named = {row: name for row, name in (names or {}).items() if np.isfinite(points[row]).all()}
    places = np.vstack([tips, points[list(named)]])
    outwards = places / np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    outwards[len(tips) :] = 0
    texts = [*map(clipped, arrows or ()), *(clipped(name, 18) for name in named.values())]
    name_points(ax, places, texts, outwards, [_ARROW] * len(tips) + ["k"] * len(named))
    return ax


def _naturally(value: Any) -> tuple[bool, list[Any]]:
    if isinstance(value, Real):
        return False, [value]
    parts = re.split(r"(\d+(?:\.\d+)?)", str(value).casefold())
    return True, [float(part) if j % 2 else part for j, part in enumerate(parts)]


def _draw_marks(
    ax: Axes, points: Array, marks: Sequence[tuple[str, Array]], look: dict[str, Any]
) -> None:
    size = look["markersize"]
    width = 0.7 if sum(rows.sum() for _, rows in marks) < 1000 else 0.1  # or they hide the rest
    outline = {"markersize": 1.6 * size + 1, "markeredgewidth": width, "fillstyle": "none"}
    lines = [
        ax.plot(*points[rows].T, shape, color="0.15", label=label, zorder=3, **look | outline)[0]
        for (label, rows), shape in zip(marks, cycle("osD^v"))
    ]
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    scale = 7 / (1.6 * size + 1)
    legend = ax.legend(
        handles=lines, ncols=3, frameon=False, fontsize=8, markerscale=scale, **place
    )
    ax.add_artist(legend).set_clip_on(False)
    ax.legend_ = None


def _draw_by_number(
    ax: Axes, points: Array, values: Array, name: str | None, look: dict[str, Any]
) -> None:
    known = np.isfinite(values)
    ax.plot(*points[~known].T, "o", color=_GREY, **look)
    drawn = ax.scatter(
        points[known, 0],
        points[known, 1],
        c=values[known],
        s=look["markersize"] ** 2,
        linewidths=0,
        rasterized=look["rasterized"],
    )
    ax.figure.colorbar(drawn, ax=ax, shrink=0.8).set_label(clipped(name or ""), **LITERAL)


def _draw_by_class(ax: Axes, points: Array, colouring: Colouring, look: dict[str, Any]) -> None:
    (color, name, _), classes = colouring, colouring.classes
    places = {value: place for place, value in enumerate(classes)}
    codes = np.array([places.get(value, -1) for value in color])
    lines = [
        ax.plot(*points[codes == place].T, **point_style(place), **look)[0]
        for place in places.values()
    ]
    names = [clipped(value, 22) for value in classes]
    if (codes < 0).any():
        lines += ax.plot(*points[codes < 0].T, "o", color=_GREY, zorder=1, **look)
        names.append("others" if len(set(color) - {None}) > CLASSES else "unknown")
    legend = ax.legend(
        lines,
        ["class"] * len(lines),  # a name that starts with _ would be left out
        title=name and clipped(name, 22),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        alignment="left",
        handletextpad=0.2,
        borderaxespad=0,
        markerscale=6 / look["markersize"],
    )
    for text, shown in zip(legend.get_texts(), names, strict=True):
        text.set(text=shown, **LITERAL)
    legend.get_title().set(**LITERAL)


def _draw_arrows(ax: Axes, tips: Array) -> Array:
    """One factor stretches all arrows, so that the longest reach is most of the way out."""
    reach = np.abs([ax.get_xlim(), ax.get_ylim()]).max(axis=1)
    tips = tips * 0.75 / np.max(np.abs(tips) / reach)
    ax.update_datalim(1.3 * tips)
    ax.autoscale_view()
    ax.autoscale(False)
    style = {"arrowstyle": "-|>", "color": _ARROW, "linewidth": 0.7, "shrinkA": 0, "shrinkB": 0}
    for tip in tips:
        ax.annotate("", tuple(tip), (0, 0), arrowprops=style)
    return tips
