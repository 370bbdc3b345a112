"""Shares of variance: those of the components, beside noise, and along a path of sparsity."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.plots.style import BACKING, COLOURS, axes_or_new, line_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROOM = 0.42  # inches for the figure on a bar
_BEYOND = 5  # components of a scree plot after the last that was tested


def plot_variance(adjusted: Array, span: Array, ax: Axes | None = None) -> Axes:
    """Draw each component's adjusted share, their running sum, and the span's where it differs."""
    from matplotlib import ticker

    ax = axes_or_new(ax)
    numbers = np.arange(1, len(adjusted) + 1)
    summed = np.cumsum(adjusted)
    bars = ax.bar(numbers, adjusted, min(0.6, 0.3 * len(numbers)), color=COLOURS[0], label="added")
    ax.plot(numbers, summed, "o-", color=COLOURS[1], markersize=4, label="cumulative")
    if (span - summed > 5e-4).any():
        ax.plot(numbers, span, "s--", color=COLOURS[2], markersize=4, label="in the span")
    if len(numbers) * _ROOM <= ax.bbox.width / ax.figure.dpi:
        ax.bar_label(bars, [f"{share:.1%}" for share in adjusted], padding=4, size=8, bbox=BACKING)
    ax.set_xlim(0.3, len(numbers) + 0.7)
    ax.set_ylim(0, 1.25 * ax.dataLim.y1 or 1)
    ax.set_yticks([tick for tick in ax.get_yticks() if tick <= min(1.001, ax.get_ylim()[1])])
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.set(xlabel="component", ylabel="share of the variance")
    ax.legend(frameon=False, loc="upper left", ncols=3, fontsize="small", columnspacing=1)
    return ax


def plot_scree(shares: Array, limits: Array, k: int, ax: Axes | None = None) -> Axes:
    """Draw shares of variance, the first k as kept, and the limits of those that were tested."""
    from matplotlib import ticker

    ax = axes_or_new(ax)
    shares = shares[: len(limits) + _BEYOND]
    numbers = np.arange(1, len(shares) + 1)
    ax.plot(numbers, shares, "o-", color="0.6", markerfacecolor="white", markersize=5)
    ax.plot(numbers[:k], shares[:k], "o", color=COLOURS[0], label=f"kept: k = {k}")
    tested = numbers[: len(limits)]
    ax.plot(tested, limits, "_", color=COLOURS[1], ms=11, mew=1.5, label="limit of noise")
    if shares[0] > 30 * shares[min(k, len(shares) - 1)]:
        ax.set_yscale("log")
        ax.yaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        ax.set_ylim(0, 1.25 * ax.dataLim.y1)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set_xlabel("component")
    ax.set_ylabel("share of the variance")
    ax.legend(frameon=False, loc="upper right")
    return ax


def plot_kept(kept: Array, principal: Array, ax: Axes, *, are_principal: bool) -> None:
    """The scree plot of the `principal` shares, with the shares that were `kept` as bars."""
    from matplotlib import ticker

    k = len(kept)
    numbers = np.arange(1, len(principal) + 1)
    heights = np.concatenate([kept, principal[k:]])
    ax.bar(numbers[:k], kept, 0.6, color=COLOURS[0], label="kept")
    if len(principal) > k:
        ax.bar(numbers[k:], principal[k:], 0.6, color="0.75", label="not kept")
    label = None if are_principal else "with all the variables"
    line = heights if are_principal else principal
    ax.plot(numbers, line, "o-", color="0.2", markersize=3, linewidth=0.8, label=label)
    if len(numbers) * _ROOM <= ax.bbox.width / ax.figure.dpi:
        look: dict[str, Any] = {
            "size": 8,
            "ha": "center",
            "textcoords": "offset points",
            "bbox": BACKING,
        }
        for number, height in zip(numbers, heights, strict=True):
            ax.annotate(f"{height:.1%}", (number, height), (0, 6), **look)
    ax.set(xlim=(0.3, len(numbers) + 0.7), ylim=(0, 1.15 * ax.dataLim.y1))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(15, integer=True))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set(xlabel="component", ylabel="share of the variance")
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 0.88), ncols=3, fontsize=8)


def plot_path(nonzeros: Array, variances: Array, ax: Axes | None = None) -> Axes:
    """Draw shares of variance against counts of non-zeros, as one more curve on `ax`."""
    from matplotlib import ticker

    ax = axes_or_new(ax)
    ax.plot(nonzeros, variances, markersize=4, **line_style(len(ax.lines)))
    ax.set_xscale("log")
    ax.set_ylim(0, 1.08 * ax.dataLim.y1 or 1)
    # Left alone, a short logarithmic axis labels every minor tick, in powers of ten.
    decades = np.log10(ax.dataLim.x1 / max(ax.dataLim.x0, 1))
    if decades > 2.5:
        multiples = [1]
    elif decades > 0.7:
        multiples = [1, 2, 5]
    else:
        multiples = [1, 2, 3, 4, 6, 8]
    ax.xaxis.set_major_locator(
        ticker.LogLocator(subs=multiples) if decades > 0.4 else ticker.MaxNLocator(5, integer=True)
    )
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.set_xlabel("non-zero loadings, in all components")
    ax.set_ylabel("adjusted variance")
    return ax
