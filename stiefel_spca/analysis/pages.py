"""What the pages of report.pdf say and show, in words for a reader who never saw the command."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stiefel_spca.algebra import Array
from stiefel_spca.analysis import words
from stiefel_spca.analysis.document import WIDE, Document, document
from stiefel_spca.analysis.records import Findings
from stiefel_spca.analysis.score_maps import draw_maps
from stiefel_spca.analysis.scored_rows import LASTING, Rows
from stiefel_spca.analysis.sentences import counted, for_a_reader
from stiefel_spca.plots.loadings import draw_curve, plot_grid, plot_loadings
from stiefel_spca.plots.outlier_map import plot_in_order, plot_outliers
from stiefel_spca.plots.style import COLOURS, LITERAL, clipped, line_style
from stiefel_spca.plots.variance import plot_kept
from stiefel_spca.plots.wavelengths import Axis
from stiefel_spca.results.labels import heights_of
from stiefel_spca.results.summary import listed

_SHOWN = 30  # components that get their loadings drawn
_VARIABLES = 58  # the most variables whose loadings fit on a page
_LISTED = 10  # rows in a table
_SLIGHT = 0.05  # a fitted category with no larger share is not listed
_EXPLAINED, _ABREAST = 10, 8  # columns and components in the table of what is explained
_DISTANCES = "distance along the components", "distance from the components"
_TWO_WAYS = (
    "A row that is far along the components follows the usual pattern, to an extreme. A row that "
    "is far from them breaks the pattern. Distances are multiples of their dashed limits."
)


def write_report(path: Path, title: str, found: Findings) -> list[Figure]:
    """Write and return the pages of a fit. The first has the findings."""
    rows = found.rows
    cautions = [f"Caution: {fact}" for fact in found.cautions]
    with document(path, title) as pages:
        pages.text(*for_a_reader([*words.results_of(found), *cautions]))
        _components(pages, rows, found.fitted.scree, is_sparse=bool(found.choices.counts))
        _method(pages, [*rows.table.account(), *words.method_of(found)])
        is_explained = _explained(pages, found, if_it_fits=True)
        draw_maps(pages, rows, found.groups, found.weights)
        _loadings(pages, rows)
        if not is_explained:
            _explained(pages, found)
        _outliers(pages, rows, in_order=True)
    return pages.pages


def write_monitoring(
    path: Path, title: str, rows: Rows, findings: list[str], method: list[str]
) -> None:
    """Write the pages of new rows under a model."""
    with document(path, title) as pages:
        pages.text(*for_a_reader(findings))
        if rows.has_distances:
            _run(pages, rows)
        _method(pages, method)
        draw_maps(pages, rows, [], None)
        _outliers(pages, rows, in_order=False)


def _method(pages: Document, sentences: list[str]) -> None:
    pages.heading("How the table was treated")
    pages.text(*for_a_reader(sentences))


def _components(pages: Document, rows: Rows, scree: Array, *, is_sparse: bool) -> None:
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
    (ax,) = pages.axes(1.7, WIDE, below=0.5)
    plot_kept(shares, scree, ax, are_principal=not is_sparse)


def _run(pages: Document, rows: Rows) -> None:
    pages.heading("The rows in their order")
    pages.caption(_TWO_WAYS)
    for ratios, label in zip(rows.ratios.T, _DISTANCES, strict=True):
        (ax,) = pages.axes(1.7, WIDE, below=0.45)
        plot_in_order(ratios, (ratios > 1) | rows.check.changed, rows.names, ax)
        ax.set_ylabel(label.replace(" the", "\nthe"))
        if rows.onset is not None:
            ax.axvline(rows.onset, color="k", linewidth=0.8, zorder=0)
    if rows.onset is not None:
        pages.caption("The upright line marks the first lasting alarm.")
        _list(pages, rows, "The first rows of that alarm", rows.onset + np.arange(LASTING))


def _loadings(pages: Document, rows: Rows) -> None:
    loadings, names = rows.result.loadings[:, :_SHOWN], rows.columns
    heights, k = heights_of(loadings), loadings.shape[1]
    titles = [rows.result._title(j).replace(" ", "\n") for j in range(k)]
    pages.page("What the components are made of")
    meaning = (
        "The weights of the variables in each component; their squares sum to 1. Variables of "
        "the same sign rise together, and which sign is which is arbitrary."
    )
    if rows.axis is not None:
        pages.caption(meaning)
        for part in np.array_split(range(k), math.ceil(k / 8)):
            step = min(2.2, 9 / len(part))
            pages.make_room(step * len(part))
            panels = [pages.axes(step - 0.25, WIDE, below=0.15)[0] for _ in part]
            plot_loadings(loadings[:, part], names, panels, axis=rows.axis)
            for j, panel in zip(part, panels, strict=True):
                panel.set_ylabel(titles[j])
        return
    # Take each component's largest variable, then its second, and so on. Group them by component.
    sizes = np.abs(heights)
    used = int(heights.any(axis=1).sum())
    turns = dict.fromkeys(np.argsort(-sizes, axis=0, kind="stable")[:_VARIABLES].ravel().tolist())
    shown = [i for i in turns if sizes[i].any()][:_VARIABLES]
    shown.sort(key=lambda i: (sizes[i].argmax(), -sizes[i].max()))
    pages.caption(
        meaning,
        f"Blue is positive and red negative, up to {sizes.max():.2f} in size. On the right is the "
        "share of each variable's variance that the components explain.",
        f"These are the {len(shown)} weightiest of {used:,}." if len(shown) < used else "",
        "Variables without weight are not shown." if len(shown) == used < len(names) else "",
    )
    left = 1 + 0.065 * max(len(clipped(names[i], 40)) for i in shown)
    right = min(6.9, left + 3 * k)
    (ax,) = pages.axes(min(0.3 * len(shown), 8.5), (left, right), above=0.4, below=0.15)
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


def _explained(pages: Document, found: Findings, *, if_it_fits: bool = False) -> bool:
    """Show the shares of the columns that were set aside, and of the categories; say if it did."""
    table, shares = found.rows.table, found.axes.shares
    reasons = {name: column.reason for name, column in table.aside.items()}
    names = [name for name in shares if reasons.get(name, "identifiers") != "identifiers"]
    names = list(dict.fromkeys([*names, *table.factors]))
    count = min(found.fitted.result.loadings.shape[1], _ABREAST)
    names.sort(key=lambda name: (name in table.factors, -shares[name][:count].max()))
    shown = [name for name in names if name not in table.factors or shares[name].max() > _SLIGHT]
    shown = shown[:_EXPLAINED]
    height = 0.9 + 0.17 * len(shown)
    if not shown or (if_it_fits and not pages.has_room(0.4 + height)):
        return False
    pages.heading("What the components explain", height)
    pages.caption(
        "For a column of numbers this is its squared correlation with a component, and for one of",
        "categories the share of the component's variance that lies between its levels.",
        f"The file axes.csv has all {len(names):,}." if len(shown) < len(names) else "",
    )
    places = {f"PC{j + 1}": -2.9 - 0.55 * j for j in range(count)}
    lines = []
    for name in shown:
        fitted = "yes" if name in table.factors else "no"
        lines.append([clipped(name), fitted, *(f"{x:.0%}" for x in shares[name][:count])])
    pages.table({"column": 0, "fitted": -2.3} | places, lines)
    return True


def _outliers(pages: Document, rows: Rows, *, in_order: bool) -> None:
    worst = rows.check.worst
    if not rows.has_distances:
        return
    pages.page("Unusual rows")
    pages.text(f"{words.verdict(rows)}.")
    is_mixed = len(rows.columns) > len(rows.variables)
    pages.caption(
        _TWO_WAYS, "Here the components are those of the numbers alone." if is_mixed else ""
    )
    (ax,) = pages.axes(2.6, WIDE)
    named = {row: rows.names[row] for row in worst[:6].tolist()}
    plot_outliers(rows.ratios, (1, 1), rows.check.flagged, named, ax)
    ax.set(xlabel=_DISTANCES[0], ylabel=_DISTANCES[1])
    if in_order:
        (ax,) = pages.axes(0.9, WIDE, below=0.35)
        plot_in_order(np.fmax(*rows.ratios.T), rows.check.flagged, rows.names, ax)
        ax.set_ylabel("larger distance,\nrows in order")
    if worst.size:
        _list(pages, rows, "The most unusual rows", worst[:_LISTED])
        pages.caption(
            "The main cause is the variable whose correction would most reduce the distances."
        )
    tally = rows.tally()[:6]
    if len(tally) > 1 and tally[0][1] > 1:
        pages.heading("The commonest causes", 0.18 * len(tally) - 0.1)
        _draw_tally(tally, *pages.axes(0.18 * len(tally), (2.6, 7.0), above=-0.1, below=0))
    if rows.axis is not None and rows.causes:
        _spectra(pages, rows, rows.axis)


def _list(pages: Document, rows: Rows, heading: str, chosen: Array) -> None:
    """A table of flagged rows. It gives their line numbers, unless the rows are named by those."""
    table = rows.table
    is_named = table.path is not None and any(rows.names[i] != table.place(i) for i in chosen)
    line = "line" if is_named else ""
    columns = {"row": 0, line: -2.4, "along": -3.1, "from": -3.8, "main cause": 4.1}
    lines = [
        [
            clipped(rows.names[i]),
            str(table.lines[i]) if is_named else "",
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
    ax.bar_label(bars, [counted(n, "row") for n in counts], padding=3, size=8)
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
        (ax,) = pages.axes(3.6, WIDE, above=0.3)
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
