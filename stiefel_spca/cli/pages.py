"""What the pages of report.pdf say and show, in words for a reader who never saw the command."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stiefel_spca.algebra import Array
from stiefel_spca.cli.document import Document, document
from stiefel_spca.cli.rows import Rows
from stiefel_spca.plots.loadings import draw_curve, plot_grid, plot_loadings
from stiefel_spca.plots.outliers import plot_in_order, plot_outliers
from stiefel_spca.plots.scores import plot_scores
from stiefel_spca.plots.style import COLOURS, LITERAL, clipped, line_style
from stiefel_spca.plots.variance import plot_variance
from stiefel_spca.plots.wavelengths import Axis
from stiefel_spca.results.labels import heights_of
from stiefel_spca.results.summary import listed

_WIDE = (1.35, 7.5)  # the left and right edges of a plot
_SHOWN = 30  # components that get their loadings drawn
_VARIABLES = 58  # whose loadings fit on a page
_LISTED = 10  # rows in a table
_SMALL = 50  # rows that can all be named in a plot
_FAR = 3  # times the score limit, from which a row would squeeze the others into a dot
_ADVICE = re.compile(r" \((?:[^()]* )?(?:--\w|-k\b)[^()]*\)|; [^;]* --\w.*")
_DISTANCES = "distance along the components", "distance from the components"
_TWO_WAYS = (
    "A row that is far along the components follows the usual pattern, to an extreme. A row that "
    "is far from them breaks the pattern. Distances are multiples of their dashed limits."
)


def write_report(
    path: Path, title: str, rows: Rows, findings: list[str], method: list[str], choice: Any = None
) -> list[Figure]:
    """Write and return the pages of a fit, or of new rows. The first has findings and method."""
    with document(path, title) as pages:
        pages.text(*_for_a_reader(findings))
        if rows.is_new:
            _run(pages, rows)
        else:
            _components(pages, rows, choice)
        pages.heading("How the table was treated")
        pages.text(*_for_a_reader(method))
        _scores(pages, rows)
        if not rows.is_new:
            _loadings(pages, rows)
        _outliers(pages, rows)
        if rows.axis is not None and rows.causes:
            _spectra(pages, rows, rows.axis)
    return pages.pages


def _for_a_reader(lines: list[str]) -> list[str]:
    """What the command has said, as sentences, and without its advice on options."""
    cut = (_ADVICE.sub("", line).removesuffix(".") for line in lines)
    return [f"{line[0].upper()}{line[1:]}." for line in cut]


def _components(pages: Document, rows: Rows, choice: Any) -> None:
    summary, lines = rows.summary(), []
    shares, summed = summary.adjusted, np.cumsum(summary.adjusted)
    for j, largest in enumerate(summary.bands or summary.largest):
        figures = f"{shares[j]:.1%}", f"{summed[j]:.1%}", f"{summary.nonzeros[j]:,}"
        lines.append([f"PC{j + 1}", *figures, listed(largest, 68, "{} ({:.2f})")])
    pages.heading("The components")
    pages.caption(
        "A component is a weighted sum of variables that vary together. Its share is the part of "
        "the variance that it adds to the earlier ones."
    )
    weights = f"{'bands' if summary.bands else 'variables'} of largest weight"
    pages.table({"": 0, "share": -0.85, "together": -1.55, "variables": -2.3, weights: 2.5}, lines)
    if choice is None:
        if len(shares) > 1:
            plot_variance(shares, summed, *pages.axes(2.4, _WIDE))
        return
    left, right = pages.axes(2.4, (1.35, 4.3), (5.1, 7.5))
    plot_variance(shares, summed, left)
    # The choice rests on other rows than the fit, so its shares would differ from those above.
    strengths = choice.variance_ratio[: len(choice.limits)] / choice.limits
    numbers = np.arange(1, len(strengths) + 1)
    right.bar(numbers, strengths, 0.6, color=np.where(numbers <= len(shares), COLOURS[0], "0.75"))
    right.axhline(1, color="0.4", linestyle="--", linewidth=0.8)
    right.set(xlabel="component (grey: not kept)", ylabel="strength, if noise reaches 1")
    right.set_xlim(0.3, len(numbers) + 0.7)
    right.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _run(pages: Document, rows: Rows) -> None:
    pages.heading("The rows in their order")
    pages.caption(_TWO_WAYS)
    for ratios, label in zip(rows.ratios.T, _DISTANCES, strict=True):
        (ax,) = pages.axes(1.7, _WIDE, below=0.45)
        plot_in_order(ratios, (ratios > 1) | rows.check.changed, rows.names, ax)
        ax.set_ylabel(label.replace(" the", "\nthe"))
        if rows.onset is not None:
            ax.axvline(rows.onset, color="k", linewidth=0.8, zorder=0)
    if rows.onset is not None:
        pages.caption("The upright line marks the first lasting alarm.")
        _list(pages, rows, "The first rows of that alarm", rows.onset + np.arange(rows.LASTING))


def _scores(pages: Document, rows: Rows) -> None:
    result, n, colouring = rows.result, len(rows.names), rows.colouring
    points, is_real = heights_of(rows.scores)[:, :4], result._subspace.field.beta == 1
    k, titles = points.shape[1], [result._title(j) for j in range(points.shape[1])]
    if k == 1:
        second = _next_direction(rows) if is_real else rows.check.orthogonal_distances
        points = np.column_stack([points, second])
        titles.append("the largest direction that PC1 leaves" if is_real else "distance from PC1")
    arrows = 8 * (k > 1 and rows.axis is None and is_real)
    pages.page("A map of the rows")
    pages.caption(
        "Each point is a row, and rows that lie close together are alike.",
        "An arrow is a variable, and points to where it is high." * bool(arrows),
        "The shares are those of the rows that the model was fitted to." * rows.is_new,
    )
    everything = np.ones(n, bool)
    views = [([0, 1], everything), *[([0, 2] if k == 3 else [2, 3], everything)] * (k > 2)]
    near = rows.ratios[:, 0] <= _FAR
    if near.any() and np.abs(points[:, :2]).max() > 2 * np.abs(points[near, :2]).max():
        views.append(([0, 1], near))
    worst, is_squeezed = rows.check.worst, not views[-1][1].all()
    right = 7.5
    if colouring is not None and not colouring.is_a_quantity:
        letters = max(len(clipped(name, 22)) for name in [*colouring.classes, colouring.name])
        right -= 0.2 + 0.075 * max(letters, 6)
    for plane, shown in views:
        if not shown.all():
            pages.heading(f"The first map again, without the {np.sum(~shown):,} farthest rows", 4.7)
        named = worst[shown[worst]][: 5 if n > _SMALL else _LISTED]
        if n <= _SMALL and not (is_squeezed and shown.all()):
            named = np.flatnonzero(shown)
        (ax,) = pages.axes(5.6 if len(views) == 1 else 3.9, (_WIDE[0], right), above=0.15)
        plot_scores(
            points[:, plane],
            [titles[j] for j in plane],
            colouring,
            result._arrows(plane, arrows, rows.variables) if arrows else None,
            ax,
            marks=rows.marks(),
            names={row: rows.names[row] for row in named.tolist()},
            shown=shown,
        )


def _next_direction(rows: Rows) -> Array:
    """Each row's residual along the first principal axis of some unflagged rows' residuals."""
    residuals = np.nan_to_num(rows.result.residuals(rows.table.values)) / rows.result.scale
    usual = residuals[rows.usual(300)]
    return residuals @ np.linalg.svd(usual, full_matrices=False)[2][0]


def _loadings(pages: Document, rows: Rows) -> None:
    loadings, names = rows.result.loadings[:, :_SHOWN], rows.variables
    heights, k = heights_of(loadings), loadings.shape[1]
    titles = [rows.result._title(j).replace(" ", "\n") for j in range(k)]
    pages.page("What the components are made of")
    meaning = (
        "The weights of the variables in each component; their squares sum to 1. Variables of "
        "the same sign rise together, and which sign is which is arbitrary."
    )
    if rows.axis is not None:
        pages.caption(meaning)
        for part in np.array_split(range(k), -(-k // 8)):
            step = min(2.2, 9 / len(part))
            pages.make_room(step * len(part))
            panels = [pages.axes(step - 0.25, _WIDE, below=0.15)[0] for _ in part]
            plot_loadings(loadings[:, part], names, panels, axis=rows.axis)
            for j, panel in zip(part, panels, strict=True):
                panel.set_ylabel(titles[j])
        return
    # Each component names its largest variables in turn; they are then grouped by component.
    sizes, used = np.abs(heights), int(heights.any(axis=1).sum())
    turns = dict.fromkeys(np.argsort(-sizes, axis=0, kind="stable")[:_VARIABLES].ravel().tolist())
    shown = [i for i in turns if sizes[i].any()][:_VARIABLES]
    shown.sort(key=lambda i: (sizes[i].argmax(), -sizes[i].max()))
    pages.caption(
        meaning,
        f"Blue is positive and red negative, up to {sizes.max():.2f} in size. On the right is the "
        "share of each variable's variance that the components explain.",
        f"These are the {len(shown)} weightiest of {used:,} variables." * (len(shown) < used),
        "Variables without weight are not shown." * (len(shown) == used < len(names)),
    )
    left = 1 + 0.065 * max(len(clipped(names[i], 26)) for i in shown)
    right = min(6.9, left + 3 * k)
    (ax,) = pages.axes(min(0.3 * len(shown), 8.5), (left, right), above=0.4, below=0)
    titles = titles if k <= 10 else [title.split()[0] for title in titles]
    plot_grid(heights[shown], [names[i] for i in shown], titles, ax)
    explained = rows.result._correlations()[1][shown]
    for y, text in [(-0.9, "explained"), *enumerate(f"{share:.0%}" for share in explained)]:
        place: dict[str, Any] = {
            "transform": ax.get_yaxis_transform(),
            "ha": "right",
            "va": "center",
        }
        ax.text(1 + 0.62 / (right - left), y, text, size=8, **place)


def _outliers(pages: Document, rows: Rows) -> None:
    worst = rows.check.worst
    pages.page("Unusual rows")
    pages.text(rows.verdict())
    pages.caption(_TWO_WAYS)
    (ax,) = pages.axes(2.6, _WIDE)
    named = {row: rows.names[row] for row in worst[:6].tolist()}
    plot_outliers(rows.ratios, (1, 1), rows.check.flagged, named, ax)
    ax.set(xlabel=_DISTANCES[0], ylabel=_DISTANCES[1])
    if not rows.is_new:
        (ax,) = pages.axes(0.9, _WIDE, below=0.35)
        plot_in_order(np.fmax(*rows.ratios.T), rows.check.flagged, rows.names, ax)
        ax.set_ylabel("larger distance,\nrows in order")
    if worst.size:
        _list(pages, rows, "The most unusual rows", worst[:_LISTED])
        pages.caption(
            "The main cause is the variable whose correction would most reduce the distances."
        )
    if len(tally := rows.tally()[:6]) > 1 and tally[0][1] > 1:
        pages.heading("The commonest causes", 0.18 * len(tally) - 0.1)
        _draw_tally(tally, *pages.axes(0.18 * len(tally), (2.6, 7.0), above=-0.1, below=0))


def _list(pages: Document, rows: Rows, heading: str, chosen: Array) -> None:
    """A table of flagged rows, which gives their lines unless those are their names."""
    is_named = any(rows.names[i] != f"line {rows.table.lines[i]}" for i in chosen)
    columns = {"row": 0, "line" * is_named: -2.4, "along": -3.1, "from": -3.8, "main cause": 4.1}
    lines = [
        [
            clipped(rows.names[i]),
            f"{rows.table.lines[i]}" * is_named,
            *(f"{ratio:,.2f}" if ratio < 1e6 else f"{ratio:.0e}" for ratio in rows.ratios[i]),
            clipped(rows.variables[rows.causes[i]], 36),
        ]
        for i in chosen
    ]
    pages.heading(heading)
    pages.table(columns, lines)


def _draw_tally(tally: list[tuple[str, int]], ax: Axes) -> None:
    names, counts = zip(*tally, strict=True)
    bars = ax.barh(range(len(tally)), counts, 0.7, color=COLOURS[1])
    ax.bar_label(bars, [f"{n:,} row{'s' * (n > 1)}" for n in counts], padding=3, size=8)
    ax.set_yticks(range(len(tally)), [clipped(name) for name in names], size=8, **LITERAL)
    ax.set(xticks=[], ylim=(len(tally) - 0.5, -0.5))
    ax.spines["bottom"].set_visible(False)


def _spectra(pages: Document, rows: Rows, axis: Axis) -> None:
    worst, usual = rows.check.worst[:5], rows.usual(40)
    pages.page("The most unusual spectra")
    pages.caption(
        "Above are the spectra as they were measured, and below what the components leave of "
        "them. A peak there is something that the model has not seen. Unflagged spectra are grey."
    )
    chosen = np.append(usual[~rows.check.flagged[usual]], worst)
    for label, curves in (
        ("as measured", rows.table.values[chosen]),
        ("left by the components", rows.result.residuals(rows.table.values[chosen])),
    ):
        (ax,) = pages.axes(3.6, _WIDE, above=0.3)
        for curve in heights_of(curves[: -len(worst)]):
            draw_curve(ax, curve, axis, 0.5, color="0.8")
        lines = [
            draw_curve(ax, curve, axis, 1.2, **line_style(j) | {"marker": None})
            for j, curve in enumerate(heights_of(curves[-len(worst) :]))
        ]
        ax.set_xlabel(axis.unit, **LITERAL)
        ax.set_ylabel(label)
        legend = ax.legend(lines, "-" * len(lines), loc=(0, 1), ncols=5, frameon=False, fontsize=7)
        for text, row in zip(legend.get_texts(), worst, strict=True):
            text.set(text=clipped(rows.names[row], 14), **LITERAL)
