"""The samples in the plane of two components, with the variables as arrows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.plots.names import name_points
from stiefel_spca.plots.style import COLOURS, LITERAL, axes_or_new, clipped, dots, point_style
from stiefel_spca.preparation.factors import naturally

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLASSES = 12  # the most that a legend tells apart
_GREY = "0.75"
_ARROW = "#7A1F1F"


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
        key: Any = self.order.index if self.order else naturally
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
    centred: Array | None = None,
) -> Axes:
    """Draw the `shown` rows of (n, 2) points, and the `names` of some.

    Each of the `marks` is a label, and a mask of the rows that get an outline of one shape.
    If `centred` gives a weight for each row, the centre of each class is drawn too.
    """
    ax = axes_or_new(ax, (7, 5))
    look = dots(distinct_count(points)) | {"rasterized": dots(len(points))["rasterized"]}
    given = points
    points = np.full(given.shape, np.nan)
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
    centres = {}
    if centred is not None and colouring is not None and not colouring.is_a_quantity:
        centres = _draw_centres(ax, given, colouring, centred)
    tips = np.reshape(list((arrows or {}).values()), (-1, 2))
    if arrows:
        tips = _with_equal_scales(ax, tips)
    style = {"arrowstyle": "-|>", "color": _ARROW, "linewidth": 0.7, "shrinkA": 0, "shrinkB": 0}
    for tip in tips:
        ax.annotate("", tuple(tip), (0, 0), arrowprops=style)
    named = {row: name for row, name in (names or {}).items() if np.isfinite(points[row]).all()}
    places = np.vstack([tips, *centres.values(), points[list(named)]])
    outwards = places / np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    outwards[len(tips) :] = 0
    texts = [*map(clipped, arrows or ()), *(f" {clipped(value, 22)} " for value in centres)]
    texts += [clipped(name, 18) for name in named.values()]
    name_points(
        ax, places, texts, outwards, [_ARROW] * len(tips) + ["k"] * (len(texts) - len(tips))
    )
    return ax


def plot_levels(
    levels: Sequence[tuple[str, object, Array]],
    variables: list[str],
    labels: Sequence[str],
    ax: Axes,
) -> None:
    """Draw and name the (2,) centres of some levels, each in the colour of its variable."""
    colours = [COLOURS[variables.index(variable) % len(COLOURS)] for variable, _, _ in levels]
    places = np.reshape([centre for _, _, centre in levels], (-1, 2))
    ax.plot(*places.T, "o", markersize=0)  # for the limits, and for the names to avoid
    ax.scatter(places[:, 0], places[:, 1], 22, colours, zorder=3)
    ax.margins(0.15)
    for line in (ax.axhline, ax.axvline):
        line(0, color="0.85", linewidth=0.6, zorder=0)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    _with_equal_scales(ax, np.empty((0, 2)))
    names = [f"{clipped(variable, 24)}={clipped(level, 24)}" for variable, level, _ in levels]
    name_points(ax, places, names, places, colours)


def distinct_count(points: Array) -> int:
    """How many of (n, 2) points differ by more than rounding. Those of a survey may be few."""
    return len(np.unique(points.astype(np.float32) @ [1, 1j]))


def in_turns(sizes: Array, count: int) -> list[int]:
    """Up to `count` rows of (m, 2) sizes: each axis in turn picks its largest that is not zero."""
    order = np.argsort(-sizes, axis=0, kind="stable")
    turns = order[np.take_along_axis(sizes, order, axis=0) > 0]
    return list(dict.fromkeys(turns.tolist()))[:count]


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
    color, name, _ = colouring
    classes = colouring.classes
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


def _draw_centres(
    ax: Axes, points: Array, colouring: Colouring, weights: Array
) -> dict[Any, Array]:
    """The weighted mean of each class or, if none of its rows has a weight, the plain one."""
    centres = {}
    for place, value in enumerate(colouring.classes):
        members = np.array([each == value for each in colouring.values])
        own = weights[members] if weights[members].any() else None
        centres[value] = np.average(points[members], axis=0, weights=own)
        x, y = centres[value]
        style = point_style(place)
        outline: dict[str, Any] = {"edgecolors": "k", "linewidths": 1.2, "zorder": 3.6}
        ax.scatter(x, y, 220, "white", marker=style["marker"], linewidths=0, zorder=3.5)
        ax.scatter(x, y, 110, style["color"], marker=style["marker"], **outline)
    return centres


def _with_equal_scales(ax: Axes, tips: Array) -> Array:
    """Fix the limits so that a unit is as long on both axes, and return the stretched arrows.

    Only then does an arrow point to where its variable is high. One factor stretches all of them,
    so that the longest reaches most of the way out.
    """

    def widen() -> Array:
        limits = np.array([ax.get_xlim(), ax.get_ylim()])
        size = np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size)
        halves = np.max(np.diff(limits)[:, 0] / size) * size / 2
        return limits.mean(axis=1, keepdims=True) + halves[:, None] * [-1, 1]

    if tips.size:
        reach = np.abs(widen()).max(axis=1)
        tips = tips * 0.7 / np.max(np.abs(tips) / reach)
        ax.update_datalim(1.15 * tips)
        ax.autoscale_view()
    across, upwards = widen()
    ax.set(xlim=across, ylim=upwards, aspect="equal")
    return tips
