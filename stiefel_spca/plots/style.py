"""The look that all figures share."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours stay apart for colour-blind readers; their yellow is too pale on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
_CLASS_COLOURS = (*COLOURS, "#882255", "#999933", "#6A3D9A", "#8C564B", "#B2DF8A")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^DvPX<>*hp"

# Text properties under which a user's label is drawn as typed, `$` and `_` included.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
BACKING = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}  # of text over data
# The parts that are cut from a long timestamp, in order: its zone, zero seconds, and its year.
_SPARE_IN_TIMES = r"(?<=:\d\d)(Z|[+-]\d\d:\d\d)$", r"(?<=\d:\d\d):00$", r"^\d{4}-(?=\d\d-\d\d[ T])"


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    """The axes, or those of a new figure of so many inches, open at the top and the right."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def dots(n: int) -> dict[str, Any]:
    """The look of n points. Thousands are small, and a bitmap within a vector file."""
    size = 3 if n > 300 else 5.0
    if n > 2000:
        size = 1.5
    return {"markersize": size, "markeredgewidth": 0, "alpha": 0.8, "rasterized": n > 2000}


def line_style(index: int) -> dict[str, Any]:
    """Colour, dashes and marker of a curve. The last two tell curves apart in grey."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
    }


def point_style(index: int) -> dict[str, Any]:
    """Colour and marker of a class of points."""
    return {"color": _CLASS_COLOURS[index], "marker": _MARKERS[index], "linestyle": ""}


def clipped(name: object, most: int = 28) -> str:
    """A name on one line, and short enough for a figure. A timestamp is abbreviated first."""
    text = " ".join(str(name).split())
    for spare in _SPARE_IN_TIMES:
        text = re.sub(spare, "", text) if len(text) > most else text
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
