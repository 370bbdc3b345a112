"""Names beside points, where they cover neither one another nor those points."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.plots.style import BACKING, LITERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 7.5  # the size of the type
_LETTER = np.array([0.6, 1.3]) * _POINTS
_MARK = 5  # points around a named place that stay free
_SEEN = 400  # the most unnamed points that names try not to cover
# Where a box may lie: to the left, centred or to the right, and so many half lines up or down.
_OFFSETS = np.array(list(product([-1.6, -1, 0, 1, 1.6], range(-24, 25))))


def name_points(
    ax: Axes, points: Array, names: Sequence[str], directions: Array, colours: Sequence[str]
) -> None:
    """Write each name at the nearest free place, preferably in its direction from its point.

    The limits of the axes must be final. A name that had to move away gets a line to its point.
    """
    size = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    inside = ax.transScale + ax.transLimits
    places = inside.transform(points) * size
    drawn = np.vstack([line.get_xydata() for line in ax.lines if line.get_linestyle() == "None"])
    drawn = inside.transform(drawn[:: 1 + len(drawn) // _SEEN]) * size
    # The boxes that are taken, by their centres and half sizes: at first, one around each point.
    centers = places
    halves = np.full(places.shape, float(_MARK))
    leaders: list[Array] = []
    for name, point, at, direction, colour in zip(
        names, points, places, directions, colours, strict=True
    ):
        half = _LETTER * [len(name) + 1, 1] / 2
        trials = np.clip(at + _OFFSETS * (half + _MARK) * [1, 0.5], half, size - half)
        gaps = np.linalg.norm(np.maximum(np.abs(trials - at) - half, 0), axis=1)
        covered = (np.abs(trials[:, None] - centers) < 0.99 * (half + halves)).all(axis=2)
        along = np.sign(trials - at) @ direction / (np.linalg.norm(direction) or 1)
        costs = gaps + 0.1 * np.abs(trials - at)[:, 1] - 2 * _POINTS * along
        costs += _MARK * (np.abs(trials[:, None] - drawn) < half).all(axis=2).sum(axis=1).clip(0, 4)
        best = np.argmin(1e3 * covered.sum(axis=1) + costs)
        centers, halves = np.vstack([centers, trials[best]]), np.vstack([halves, half])
        if gaps[best] > 1.5 * _MARK:
            leaders += [at, np.clip(at, trials[best] - half, trials[best] + half), at * np.nan]
        ax.annotate(
            name,
            tuple(point),
            tuple(trials[best] / size),
            textcoords="axes fraction",
            ha="center",
            va="center",
            fontsize=_POINTS,
            zorder=4,
            color=colour,
            bbox=BACKING,
            **LITERAL,
        )
    if leaders:
        ax.plot(*(np.array(leaders) / size).T, color="0.6", linewidth=0.5, transform=ax.transAxes)
