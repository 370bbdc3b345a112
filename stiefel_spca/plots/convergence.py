"""Solvers side by side: their progress against what they spent, and performance profiles."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.plots.style import LITERAL, line_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend
    from matplotlib.lines import Line2D

Span = tuple[float, float]
Curve = tuple[Array, Array]  # what a run had spent at some iterates, and what it had reached

_LABELS = {
    "cpu_time": "CPU time (s)",
    "iterations": "iterations",
    "passes": "passes over the data",
    "gap": r"$(f - f^*)\,/\,(f_0 - f^*)$",
    "stationarity": "stationarity",
}

# Past this ratio of running times, a linear axis squeezes the fastest curve against its edge.
_LINEAR_RANGE = 10
_FLOOR = 1e-10
_LEGEND: dict[str, Any] = {"handlelength": 3.2, "fontsize": 9}
_MOMENTS = 200  # at which quartiles are taken


def plot_convergence(
    curves: Mapping[str, Curve], *, x: str = "cpu_time", y: str = "gap", ax: Axes | None = None
) -> Axes:
    """Draw each method's curve, the start first, until it crosses the lower edge.

    The x axis is logarithmic too when the lengths of the curves differ more than tenfold.
    """
    ax, beside = _axes(ax)
    shown = [_down_to_floor(*curve) for curve in curves.values()]
    ends = [spent[-1] for spent, _ in shown if len(spent) > 1]
    logarithmic = bool(ends) and max(ends) > _LINEAR_RANGE * min(ends) > 0
    lines = []
    for index, (spent, values) in enumerate(shown):
        drawn = spent > 0 if logarithmic else slice(None)
        lines.append(_line(ax, index, spent[drawn], values[drawn]))
    ax.set(xlabel=_LABELS[x], ylabel=_LABELS[y], yscale="log")
    ax.set_ylim(_range_of(y, shown))
    if logarithmic:
        _logarithmic_x(ax, None)
    else:
        _linear_x(ax)
    return _finish(ax, lines, curves, beside=beside)


def plot_quartiles(
    runs: Mapping[str, Sequence[Curve]],
    title: str,
    *,
    x: str = "cpu_time",
    y: str = "gap",
    ax: Axes | None = None,
) -> Axes:
    """Draw each method's median curve, in a band between the quartiles.

    A run keeps its last value for ever. One without any stays at the highest start.
    """
    ax, beside = _axes(ax)
    everything = [curve for curves in runs.values() for curve in curves]
    spent = np.concatenate([spent for spent, _ in everything])
    spent = spent[spent > 0] if spent.any() else np.array([1e-3])
    moments = np.geomspace(spent.min() / 1.2, spent.max() * 1.2, _MOMENTS)
    starts = [values[0] for _, values in everything if len(values)]
    start = 1 if y == "gap" else max(starts, default=1)
    lines = []
    for index, curves in enumerate(runs.values()):
        held = [np.r_[start, v][np.searchsorted(t, moments, side="right")] for t, v in curves]
        lower, median, upper = np.quantile(np.maximum(held, _FLOOR / 100), [0.25, 0.5, 0.75], 0)
        lines.append(_line(ax, index, *_down_to_floor(moments, median)))
        ax.fill_between(moments, lower, upper, color=lines[-1].get_color(), alpha=0.13, linewidth=0)
    ax.set(xlabel=_LABELS[x], ylabel=_LABELS[y], yscale="log")
    ax.set_ylim((_FLOOR, 2) if y == "gap" else _range_of(y, everything))
    _logarithmic_x(ax, (moments[0], moments[-1]))
    ax.set_title(re.sub(r"(.{1,32},|.{1,32}$) ?", r"\1\n", title).strip(), fontsize=10, **LITERAL)
    return _finish(ax, lines, runs, beside=beside)


def plot_profiles(times: Mapping[str, Array], gap: float, *, ax: Axes | None = None) -> Axes:
    """Draw, for each method, the share of instances on which it took at most τ times the least.

    `times` has each method's seconds on each instance, and inf where it did not reach `gap`.
    """
    ax, beside = _axes(ax)
    seconds = np.maximum(list(times.values()), 1e-9)  # a start within the gap is a tie
    ratios = seconds / np.where(np.isfinite(seconds).any(axis=0), seconds.min(axis=0), 1)
    edge = 1.5 * ratios[np.isfinite(ratios)].max(initial=2)
    lines = []
    for index, own in enumerate(np.sort(ratios)):
        # Markers are drawn only at data points, so evenly spaced points are added to the curve.
        even = np.geomspace(1, edge, 49)
        taus = np.union1d(own[np.isfinite(own)], even)
        shares = np.searchsorted(own, taus, side="right") / len(own)
        marked = np.searchsorted(taus, even[1 + index % 8 :: 8])
        lines.append(_line(ax, index, taus, shares, drawstyle="steps-post", markevery=marked))
    _logarithmic_x(ax, (1, edge))
    ax.set(ylim=(-0.02, 1.02), ylabel="share of instances")
    ax.set_xlabel(f"CPU time to a gap of {gap:g}, over that of the fastest")
    return _finish(ax, lines, times, beside=beside)


def share_legend(figure: Figure) -> None:
    """Replace the legends of all panels by the first one's, beside them."""
    legends = list(filter(None, [ax.get_legend() for ax in figure.axes]))
    for legend in legends:
        legend.remove()
    lines: Any = legends[0].legend_handles
    shared = figure.legend(
        lines, ["-"] * len(lines), loc="outside right upper", frameon=False, **_LEGEND
    )
    _fill(shared, [text.get_text() for text in legends[0].get_texts()])


def _fill(legend: Legend, labels: Iterable[str]) -> None:
    """Matplotlib drops legend labels that begin with "_", so the texts are filled in afterwards."""
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def _axes(ax: Axes | None) -> tuple[Axes, bool]:
    """The axes to draw on, and whether they are new, with room for a legend beside them."""
    if ax is not None:
        return ax, False
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(7, 3.7), layout="constrained")[1], True


def _line(ax: Axes, index: int, x: Array, y: Array, **style: Any) -> Line2D:
    spacing = (0.02 * (index % 5), 0.12) if len(y) > 3 else 1
    look: dict[str, Any] = {
        "markevery": spacing,
        "markersize": 4.5,
        "markerfacecolor": "white",
        "linewidth": 1.5,
    }
    return ax.plot(x, y, **(look | line_style(index) | style))[0]


def _range_of(y: str, curves: Sequence[Curve]) -> Span:
    """A gap runs from 1 down to the floor, and a stationarity as far as the curves do."""
    values = np.concatenate([values for _, values in curves])
    if y == "gap" or not values.any():
        return _FLOOR, 2 * np.max(values, initial=1)
    return max(values.min() / 2, _FLOOR), 2 * max(values.max(), _FLOOR)


def _linear_x(ax: Axes) -> None:
    # Matplotlib allows a tick for every three letters, and 0.0025 has six.
    ax.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlim(left=0)


def _logarithmic_x(ax: Axes, span: Span | None) -> None:
    """A logarithmic axis with at most six labels, in plain numbers."""
    from matplotlib.ticker import LogLocator

    ax.set_xscale("log")
    left, right = ax.set_xlim(span) if span else ax.get_xlim()
    if right > 300 * left:
        subs = [1]
    elif right > 30 * left:
        subs = [1, 3]
    else:
        subs = [1, 2, 5]
    ax.xaxis.set(major_locator=LogLocator(subs=subs, numticks=7), major_formatter="{x:g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)


def _finish(ax: Axes, lines: list[Line2D], labels: Iterable[str], *, beside: bool) -> Axes:
    ax.grid(color="0.9", linewidth=0.6)
    legend = ax.legend(lines, ["-"] * len(lines), frameon=not beside, **_LEGEND)
    _fill(legend, labels)
    if beside:
        legend.set(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _down_to_floor(seconds: Array, gaps: Array) -> tuple[Array, Array]:
    """The curve up to its first point below the floor, which is kept off log(0)."""
    below = np.flatnonzero(np.asarray(gaps) <= _FLOOR)
    end = below[0] + 1 if len(below) else len(gaps)
    return np.asarray(seconds)[:end], np.maximum(gaps[:end], _FLOOR / 100)
