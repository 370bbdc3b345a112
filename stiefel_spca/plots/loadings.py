"""Which variables make up each component, and how often they are chosen."""

from __future__ import annotations

import math
from collections.abc import Sequence
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import numpy as np

from stiefel_spca.algebra import REAL, Array, field_of
from stiefel_spca.checks import whole_number
from stiefel_spca.plots.style import COLOURS, LITERAL, axes_or_new, clipped, line_style
from stiefel_spca.plots.wavelengths import Axis, axis_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED = 50  # variables whose names fit along the axis
_IN_GRID = 40  # variables whose frequencies get a named line each
_LARGEST = 6  # variables named above a panel when not all fit
_ABREAST = 4  # panels of sorted bars
_MOST_BARS = 5  # components side by side; more make a heat map
_MOST_FIGURES = 100  # loadings that are written out, from the largest


def plot_loadings(
    loadings: Array,
    feature_names: Sequence[Any] | Array | None = None,
    ax: Axes | Sequence[Axes] | Array | None = None,
    *,
    top: int | None = None,
    axis: Axis | None = None,
) -> Any:
    """Draw a panel for each column of loadings, as `Result.plot_loadings` describes.

    An `axis` takes the place of that of the names.
    """
    field = field_of(loadings)
    heights = loadings if field is REAL else field.moduli(field.to_matrix(loadings))
    p, k = heights.shape
    names = [str(name) for name in (range(p) if feature_names is None else feature_names)]
    if len(names) != p:
        raise ValueError(f"feature_names has {len(names)} names; give one to each of {p} features")
    titles = [f"PC{j}" if field is REAL else f"|PC{j}|" for j in range(1, k + 1)]
    reach = 1.1 * np.max(np.abs(heights)) or 1.0
    limits = (-reach if heights.min() < 0 else 0, reach)
    if top is None:
        panels = _panels(ax, k, 1, (8, 1.3 + 1.1 * k))
        _draw_stacked(panels, heights, names, axis or axis_of(names))
        for panel, title in zip(panels, titles, strict=True):
            panel.set(ylim=limits, ylabel=title)
    else:
        bars = min(whole_number(top, "top"), max(np.count_nonzero(heights, axis=0).max(), 1))
        abreast = min(k, _ABREAST)
        size = 0.8 + 2.4 * abreast, min(math.ceil(k / abreast) * (1 + 0.17 * bars), 100)
        panels = _panels(ax, k, abreast, size)
        for panel, column, title in zip(panels, heights.T, titles, strict=True):
            _draw_sorted(panel, column, names, bars, title)
            panel.set_xlim(limits)
            panel.locator_params("x", nbins=4)
    for panel in panels:
        panel.tick_params(labelsize=8)
        axes_or_new(panel)
    return panels[0] if k == 1 else panels


def _panels(ax: Any, k: int, abreast: int, size: tuple[float, float]) -> Array:
    rows = math.ceil(k / abreast)
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=size, layout="constrained")
        grid = figure.add_gridspec(rows, abreast)
        ax = [figure.add_subplot(grid[j]) for j in range(k)]
    panels = np.ravel(ax)
    if len(panels) == 1 < k:
        whole = panels[0]
        indent = 0.3 if abreast > 1 else 0.0  # room for the names beside each panel
        whole.set_axis_off()
        corners = [
            ((j % abreast + indent) / abreast, 1 - (j // abreast + 1) / rows) for j in range(k)
        ]
        extent = (1 - indent) / abreast, 0.7 / rows if rows > 1 else 1
        return np.array([whole.inset_axes((*corner, *extent)) for corner in corners])
    if len(panels) != k:
        raise ValueError(
            f"ax holds {len(panels)} Axes; pass one, or one for each of {k} components"
        )
    return panels


def _draw_stacked(panels: Array, heights: Array, names: list[str], axis: Axis | None) -> None:
    """Panels that share the axis of the variables."""
    used, p = np.flatnonzero(heights.any(axis=1)), len(names)
    for panel, column in zip(panels, heights.T, strict=True):
        if axis is not None:
            line = draw_curve(panel, column, axis, color=COLOURS[0])
            panel.fill_between(*line.get_data(), color=COLOURS[0], alpha=0.15, linewidth=0)
            others = [f"{clipped(names[i])} {column[i]:.2f}" for i in axis.others]
            if others:
                title = shorten(f"beside the curve: {', '.join(others)}", 100, placeholder=" …")
                panel.set_title(title, loc="right", fontsize=7, pad=2, **LITERAL)
        elif len(used) <= _NAMED:
            panel.bar(range(len(used)), column[used], color=COLOURS[0])
            shown = [clipped(names[i]) for i in used if panel is panels[-1]]
            panel.set_xticks(range(len(shown)), shown, rotation=90, **LITERAL)
        else:
            _draw_stems(panel, column, names)
        panel.axhline(0, color="0.5", linewidth=0.6)
        panel.tick_params(labelbottom=panel is panels[-1])
    label = "variable" if axis is None else axis.unit
    in_use = "" if len(used) == p else f" ({len(used)} of {p} in use)"
    panels[-1].set_xlabel(label + in_use, **LITERAL)


def draw_curve(panel: Axes, values: Array, axis: Axis, width: float = 1.2, **look: Any) -> Any:
    """Draw a value for each variable along their axis, with its gaps open, and return the line."""
    x, y = (
        np.concatenate([np.append(each[run], np.nan) for run in axis.runs])
        for each in (axis.places, values)
    )
    (line,) = panel.plot(x, y, linewidth=width, **look)
    alone = [run[0] for run in axis.runs if len(run) == 1]
    if alone:
        panel.plot(axis.places[alone], values[alone], ".", color=line.get_color())
    panel.margins(x=0.01)
    panel.xaxis.set_inverted(bool(axis.runs[0][0] > axis.runs[-1][-1]))  # as wavenumbers run
    return line


def _draw_sorted(panel: Axes, column: Array, names: list[str], bars: int, title: str) -> None:
    count = np.count_nonzero(column)
    order = np.argsort(-np.abs(column), kind="stable")[: min(bars, count)]
    colours = [COLOURS[int(height < 0)] for height in column[order]]
    panel.barh(range(len(order)), column[order], color=colours)
    panel.set_yticks(range(len(order)), [clipped(names[i], 22) for i in order], **LITERAL)
    panel.set_ylim(bars - 0.4, -0.6)
    panel.axvline(0, color="0.5", linewidth=0.6)
    panel.set_title(title + (f": top {bars} of {count:,}" if bars < count else ""), fontsize=10)
    panel.set_xlabel("loading", fontsize=8)


def _draw_stems(panel: Axes, column: Array, names: list[str]) -> None:
    support = np.flatnonzero(column)
    # One broken line draws tens of thousands of stems far faster than an artist for each.
    stems = np.outer(column[support], [0, 1, np.nan])
    panel.plot(np.repeat(support, 3), stems.ravel(), color=COLOURS[0], linewidth=0.9)
    panel.set_xlim(-0.01 * len(column), 1.01 * len(column))
    largest = support[np.argsort(-np.abs(column[support]), kind="stable")[:_LARGEST]]
    title = f"{len(support)} non-zero; largest: {', '.join(names[i] for i in largest)}"
    panel.set_title(shorten(title, 120, placeholder=" …"), loc="left", fontsize=8, **LITERAL)


def plot_grid(heights: Array, names: Sequence[str], titles: Sequence[str], ax: Axes) -> Axes:
    """A line for each variable and a column for each component: bars, or a heat map of many."""
    p, k = heights.shape
    reach = np.max(np.abs(heights)) or 1.0
    places = np.nonzero(heights)
    is_map = k > _MOST_BARS
    if is_map:
        ax.imshow(heights / reach, "RdBu", vmin=-1.6, vmax=1.6, aspect="auto")  # pale, for text
    else:
        widths = 0.44 * heights[places] / reach
        colours = [COLOURS[int(width < 0)] for width in widths]
        step = 72 * ax.bbox.height / ax.figure.dpi / p  # thick lines draw far faster than bars
        ax.hlines(range(0, p, 2), -0.5, k - 0.5, "0.95", linewidth=step)
        ax.hlines(places[0], places[1], places[1] + widths, colours, linewidth=0.7 * step)
        ax.vlines(range(k), -0.5, p - 0.5, color="0.5", linewidth=0.6)
    least = np.sort(np.abs(heights), axis=None)[-_MOST_FIGURES:][0] if k <= 15 else np.inf
    for i, j in np.argwhere(np.abs(heights) >= max(least, 0.005)):
        sign = 0 if is_map else int(np.sign(heights[i, j]))
        text = f"{heights[i, j]:.2f}".replace("-", "−")
        side = {0: "center", 1: "right", -1: "left"}[sign]  # opposite to the bar
        ax.text(j - 0.02 * sign, i, text, ha=side, va="center", size=6.5)
    ax.set(xlim=(-0.5, k - 0.5), ylim=(p - 0.5, -0.5))
    ax.set_xticks(range(k), titles, rotation=90 if k > 14 else 0)
    ax.set_yticks(range(p), [clipped(name, 40) for name in names], **LITERAL)
    ax.tick_params(length=0, labelsize=8, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    return ax


def plot_frequencies(frequencies: Array, names: Sequence[Any], ax: Axes | None = None) -> Axes:
    """Draw (p, k) frequencies: as a named grid for a few variables, else as falling curves."""
    from matplotlib import ticker

    used = np.flatnonzero(frequencies.any(axis=1))
    is_small = 0 < len(used) <= _IN_GRID
    ax = axes_or_new(ax, (6, max(3, 1 + 0.2 * len(used)) if is_small else 4))
    labels = [f"PC{j + 1}" for j in range(frequencies.shape[1])]
    if is_small:
        shown = frequencies[used]
        order = np.lexsort([-shown.max(axis=1), shown.argmax(axis=1)])
        image = ax.imshow(shown[order], cmap="Blues", vmin=0, vmax=1, aspect="auto")
        ax.set_xticks(range(len(labels)), labels)
        ax.set_yticks(range(len(used)), [str(names[i]) for i in used[order]], size=8, **LITERAL)
        ax.figure.colorbar(image, ax=ax, format=ticker.PercentFormatter(1), label="frequency")
        return ax
    for j, column in enumerate(frequencies.T):
        ordered = -np.sort(-column[column > 0])
        style = line_style(j) | {"marker": None}
        ax.step(np.arange(1, len(ordered) + 1), ordered, where="mid", label=labels[j], **style)
    ax.set(xscale="log", ylim=(0, 1.03), xlabel="variables, from the most frequent")
    ax.set_ylabel("frequency in the resamples")
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.legend(frameon=False)
    return ax
