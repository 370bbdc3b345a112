"""The report's maps of the rows, and of any levels, in the planes of the first components."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.document import WIDE, Document
from stiefel_spca.analysis.groups import Group
from stiefel_spca.analysis.meanings import centres_of
from stiefel_spca.analysis.scored_rows import Rows
from stiefel_spca.plots.scores import distinct_count, in_turns, plot_levels, plot_scores
from stiefel_spca.plots.style import clipped
from stiefel_spca.results.labels import heights_of

_ARROWS = 8  # the most variables whose names stay legible in one plane
_LEVELS = 20  # the most levels that are named in one plane
_SLIGHT = 0.005  # if there are more, those with a smaller share of both axes are not drawn
_SMALL = 50  # rows that can all be named in a plot
_NAMED = 5  # flagged rows that are named in a plot of more
_FAR = 3  # times the score limit, from which a row would squeeze the others into a dot


def draw_maps(pages: Document, rows: Rows, groups: list[Group], weights: Array | None) -> None:
    """Add the pages of maps. `weights` are those of the fit, and None for new rows."""
    result, n, colouring = rows.result, len(rows.names), rows.colouring
    is_real = rows.table.is_real
    points = heights_of(rows.scores)[:, :4]
    k = points.shape[1]
    titles = [result._title(j) for j in range(k)]
    if k == 1:
        second = _next_direction(rows) if is_real else rows.check.orthogonal_distances
        points = np.column_stack([points, second])
        titles.append("the largest direction that PC1 leaves" if is_real else "distance from PC1")
    coding = result._coding
    is_number = np.ones(len(rows.columns), bool) if coding is None else ~coding.is_indicator
    has_arrows = bool(k > 1 and rows.axis is None and is_real and is_number.any())
    has_classes = colouring is not None and not colouring.is_a_quantity
    pages.page("A map of the rows")
    sentences = ["Each point is a row, and rows that lie close together are alike."]
    if 2 * distinct_count(points[:, :2]) < n:
        sentences.append("Equal rows share a point.")
    if has_arrows:
        sentences.append("An arrow is a variable, and points to where it is high.")
    if has_classes:
        sentences.append("A large marker is the centre of a class.")
    if weights is None:
        sentences.append("The shares are those of the rows that the model was fitted to.")
    pages.caption(*sentences)
    everything = np.ones(n, bool)
    views = [([0, 1], everything)]  # each is a plane, and the rows to show in it
    if k > 2:
        views.append(([0, 2] if k == 3 else [2, 3], everything))
    near = ~(rows.ratios[:, 0] > _FAR)
    if near.any() and np.abs(points[:, :2]).max() > 2 * np.abs(points[near, :2]).max():
        views.append(([0, 1], near))
    worst = rows.check.worst
    is_squeezed = not views[-1][1].all()
    right = WIDE[1]
    if colouring is not None and has_classes:
        letters = max(len(clipped(name, 22)) for name in [*colouring.classes, colouring.name])
        right -= 0.2 + 0.075 * max(letters, 6)
    for plane, shown in views:
        if not shown.all():
            pages.heading(f"The first map again, without the {np.sum(~shown):,} farthest rows", 4.7)
        named = worst[shown[worst]][:_NAMED]
        if n <= _SMALL and not (is_squeezed and shown.all()):
            named = np.flatnonzero(shown)
        (ax,) = pages.axes(5.6 if len(views) == 1 else 3.9, (WIDE[0], right), above=0.15)
        plot_scores(
            points[:, plane],
            [titles[j] for j in plane],
            colouring,
            _arrows(rows, plane, is_number) if has_arrows else None,
            ax,
            marks=_marks(rows, groups),
            names={row: rows.names[row] for row in named.tolist()},
            shown=shown,
            centred=~rows.check.flagged if weights is None else weights,
        )
    if weights is None or is_number.all():
        return
    pages.page("A map of the levels")
    count = np.sum(~is_number)
    pages.caption(
        "Each point is the centre of the rows that have a level, on the same axes as the rows.",
        "Levels that lie in one direction from the origin tend to occur together.",
        f"Of the {count:,} levels, each map has those that weigh most." if count > _LEVELS else "",
    )
    planes = [plane for plane, shown in views if shown.all()]
    for plane in planes:
        (ax,) = pages.axes(5.6 if len(planes) == 1 else 3.9, WIDE, above=0.15)
        plot_levels(
            _levels(rows, points[:, plane], weights),
            [*rows.table.factors],
            [titles[j] for j in plane],
            ax,
        )


def _arrows(rows: Rows, plane: list[int], is_number: Array) -> dict[str, Array]:
    """The slopes over a plane of the variables that load most on it.

    They are the loadings, unless the scores are correlated, as sparse ones may be.
    """
    subspace = rows.result._subspace
    if subspace.cross_covariance is None or subspace.score_covariance is None:
        return rows.result._arrows(plane, _ARROWS, rows.columns)  # an early release stored neither
    inverse = np.linalg.pinv(subspace.score_covariance[np.ix_(plane, plane)])
    slopes = subspace.cross_covariance[:, plane] @ inverse
    sizes = np.abs(subspace.loadings[:, plane]) * is_number[:, None]
    return {rows.columns[i]: slopes[i] for i in in_turns(sizes, _ARROWS)}


def _marks(rows: Rows, groups: list[Group]) -> list[tuple[str, Array]]:
    """Each separate group, and the other flagged rows."""
    marks = []
    flagged = rows.check.flagged
    for number, group in enumerate(groups, start=1):
        name = "group" if len(groups) == 1 else f"group {number}"
        if group.is_left_out:
            marks.append((f"{name} left out", group.rows))
            flagged = flagged & ~group.rows
        elif rows.colouring is None or group.column != rows.colouring.name:
            marks.append((f"separate {name}, fitted", group.rows))
    is_all = np.array_equal(flagged, rows.check.flagged)
    marks.insert(0, ("flagged" if is_all else "flagged otherwise", flagged))
    return [(f"{name} ({marked.sum():,})", marked) for name, marked in marks if marked.any()]


def _levels(rows: Rows, points: Array, weights: Array) -> list[tuple[str, object, Array]]:
    """The variable, level and centre of those that give the two axes most of their variance."""
    levels, parts = [], []
    for name, factor in rows.table.factors.items():
        if not factor.is_ordered:
            centres, totals = centres_of(factor, points, weights)
            levels += [(name, *each) for each in zip(factor.levels, centres, strict=True)]
            parts += list(np.nan_to_num(totals[:, None] * centres**2))
    shares = np.array(parts) / (np.sum(parts, axis=0) + 1e-300)
    if len(levels) > _LEVELS:
        shares[shares < _SLIGHT] = 0
    return [levels[i] for i in in_turns(shares, _LEVELS)]


def _next_direction(rows: Rows) -> Array:
    """Each row's residual along the first principal axis of some unflagged rows' residuals."""
    residuals = np.nan_to_num(rows.result.residuals(rows.table.rows)) / rows.result.scale
    usual = residuals[rows.usual(300)]
    return residuals @ np.linalg.svd(usual, full_matrices=False)[2][0]
