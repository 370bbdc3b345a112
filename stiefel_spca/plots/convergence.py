"""Solvers side by side: the gap to the best cost against CPU time, and performance profiles."""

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

# Past this ratio of running times, a linear axis squeezes the fastest curve against its edge.
_LINEAR_RANGE = 10
_FLOOR = 1e-10
_LEGEND: dict[str, Any] = {"handlelength": 3.2, "fontsize": 9}
_MOMENTS = 200  # at which quartiles are taken


def plot_convergence(curves: Mapping[str, tuple[Array, Array]], *, ax: Axes | None = None) -> Axes:
    """Draw each method's (seconds, gaps), the start first, until it crosses the lower edge.

    The time axis is logarithmic too when the methods' running times differ more than tenfold.
    """
    ax, beside = _axes(ax)
    shown = [_down_to_floor(*curve) for curve in curves.values()]
    ends = [seconds[-1] for seconds, _ in shown if len(seconds) > 1]
    logarithmic = bool(ends) and max(ends) > _LINEAR_RANGE * min(ends) > 0
    drawn = slice(1 if logarithmic else 0, None)
    lines = [_line(ax, i, seconds[drawn], gaps[drawn]) for i, (seconds, gaps) in enumerate(shown)]
    top = max((np.max(gaps, initial=1) for _, gaps in shown), default=1)
    _label_gaps(ax, top, logarithmic=logarithmic)
    return _finish(ax, lines, curves, beside=beside)


def plot_quartiles(
    runs: Mapping[str, Sequence[tuple[Array, Array]]], title: str, *, ax: Axes | None = None
) -> Axes:
    """Draw each method's median gap against CPU time, in a band between the quartiles.

    A run is its (seconds, gaps). It keeps its last gap for ever, and without any it stays at 1.
    """
    ax, beside = _axes(ax)
    times = np.concatenate([seconds for curves in runs.values() for seconds, _ in curves])
    times = times[times > 0] if times.any() else np.array([1e-3])
    moments, lines = np.geomspace(times.min() / 1.2, times.max() * 1.2, _MOMENTS), []
    for index, curves in enumerate(runs.values()):
        held = [np.r_[1, gaps][np.searchsorted(t, moments, side="right")] for t, gaps in curves]
        lower, median, upper = np.quantile(np.maximum(held, _FLOOR / 100), [0.25, 0.5, 0.75], 0)
        lines.append(_line(ax, index, *_down_to_floor(moments, median)))
        ax.fill_between(moments, lower, upper, color=lines[-1].get_color(), alpha=0.13, linewidth=0)
    _label_gaps(ax, 1, logarithmic=True, span=(moments[0], moments[-1]))
    ax.set_title(re.sub(r"(.{1,32},|.{1,32}$) ?", r"\1\n", title).strip(), fontsize=10, **LITERAL)
    return _finish(ax, lines, runs, beside=beside)


def plot_profiles(times: Mapping[str, Array], gap: float, *, ax: Axes | None = None) -> Axes:
    """Draw, for each method, the share of instances on which it took at most τ times the least.

    `times` has each method's seconds on each instance, and inf where it did not reach `gap`.
    """
    ax, beside = _axes(ax)
    seconds = np.maximum(list(times.values()), 1e-9)  # a start within the gap is a tie
    ratios = seconds / np.where(np.isfinite(seconds).any(axis=0), seconds.min(axis=0), 1)
    edge, lines = 1.5 * ratios[np.isfinite(ratios)].max(initial=2), []
    for index, own in enumerate(np.sort(ratios)):
        # The even steps between the corners give the markers somewhere to stand.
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
    legends = [legend for ax in figure.axes if (legend := ax.get_legend())]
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


def _label_gaps(ax: Axes, top: float, *, logarithmic: bool, span: Span | None = None) -> None:
    ax.set(xlabel="CPU time (s)", ylabel=r"$(f - f^*)\,/\,(f_0 - f^*)$", yscale="log")
    ax.set_ylim(_FLOOR, 2 * top)
    if logarithmic:
        _logarithmic_x(ax, span)
    else:
        # Matplotlib allows a tick for every three letters, and 0.0025 has six.
        ax.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xlim(left=0)


def _logarithmic_x(ax: Axes, span: Span | None) -> None:
    """A logarithmic axis with at most six labels, in plain numbers."""
    from matplotlib.ticker import LogLocator

    ax.set_xscale("log")
    left, right = ax.set_xlim(span) if span else ax.get_xlim()
    subs = (1,) if right > 300 * left else (1, 3) if right > 30 * left else (1, 2, 5)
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
