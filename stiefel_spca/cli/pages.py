"""The pages of report.pdf. Places are in inches from the top left corner of an A4 sheet."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import wrap
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

import stiefel_spca as spca
from stiefel_spca.checks import warn
from stiefel_spca.cli.rows import Rows
from stiefel_spca.cli.tables import Sheet
from stiefel_spca.plots.loadings import NAMED, plot_loadings
from stiefel_spca.plots.scores import CLASSES
from stiefel_spca.plots.style import COLOURS, LITERAL, clipped
from stiefel_spca.plots.wavelengths import axis_of

_WIDTH, _HEIGHT, _MARGIN = 8.27, 11.69, 0.75
_LINE = 0.17
_LETTERS = 104  # on a line of text
_SHOWN = 24  # components that get their loadings drawn
_LISTED = 12  # lines of a table
_FAR = 4  # times the score limit, from which a row would squeeze the others into a dot
_TOP = 15
_PLANES: dict[int, list[Any]] = {1: [None], 2: [(1, 2)], 3: [(1, 2), (1, 3)], 4: [(1, 2), (3, 4)]}


class Page:
    """A sheet that is filled from the top."""

    def __init__(self, title: str) -> None:
        self.figure, self.at = Figure(figsize=(_WIDTH, _HEIGHT)), 0.85
        self._put(_MARGIN, title, fontsize=16, fontweight="bold")
        self.at += 0.4

    def heading(self, text: str) -> None:
        self.at += 0.15
        self._put(_MARGIN, text, fontsize=11, fontweight="bold")
        self.at += 0.25

    def text(self, paragraphs: Sequence[str], **look: Any) -> None:
        for paragraph in paragraphs:
            for line in wrap(paragraph, _LETTERS, max_lines=4, placeholder=" …"):
                self._put(_MARGIN, line, **look)
                self.at += _LINE
            self.at += 0.04

    def caption(self, text: str) -> None:
        self.text([text], color="0.35")

    def table(self, columns: dict[str, float], lines: Sequence[Sequence[str]]) -> None:
        """Each column starts at its place or, if that is negative, ends there."""
        for number, cells in enumerate([list(columns), *lines]):
            for place, cell in zip(columns.values(), cells, strict=True):
                look = {"ha": "left" if place >= 0 else "right", "fontsize": 8}
                self._put(_MARGIN + abs(place), cell, fontweight=400 if number else 700, **look)
            self.at += _LINE + 0.03 * (number == 0)
        self.at += 0.08

    def axes(self, left: float, width: float, height: float, down: float = 0) -> Axes:
        bottom = _HEIGHT - self.at - down - height
        return self.figure.add_axes(
            (left / _WIDTH, bottom / _HEIGHT, width / _WIDTH, height / _HEIGHT)
        )

    def _put(self, left: float, text: str, **look: Any) -> None:
        self.figure.text(left / _WIDTH, 1 - self.at / _HEIGHT, text, **LITERAL, **look)


def write_report(path: Path, source: str, told: list[str], rows: Rows, choice: Any) -> None:
    """What was decided, the components, the scores, the loadings and the outliers."""
    facts = {"Title": f"Components of {source}", "Creator": f"stiefel-spca {spca.__version__}"}
    with (
        warnings.catch_warnings(record=True) as caught,
        style.context(["default", {"font.size": 9}]),
        PdfPages(path, metadata=facts) as pdf,
    ):
        pages = [
            _overview(source, told, rows, choice),
            _scores(rows),
            *_loadings(rows),
            _outliers(rows),
        ]
        for number, page in enumerate(pages, start=1):
            footer = f"{clipped(source, 60)} · {facts['Creator']} · page {number} of {len(pages)}"
            page.figure.text(0.5, 0.03, footer, ha="center", fontsize=7, color="0.5", **LITERAL)
            pdf.savefig(page.figure, dpi=150)
    lacking = "the report's font lacks some letters of the names; the CSV files have them"
    for message in {
        lacking if "Glyph" in str(each.message) else str(each.message) for each in caught
    }:
        warn(message)


def _overview(source: str, told: list[str], rows: Rows, choice: Any) -> Page:
    page, summary = Page(f"Components of {clipped(source, 34)}"), rows.result.summary()
    page.text(told if len(told) <= 14 else [*told[:6], "…", *told[-7:]])
    page.heading("The components")
    shares, lines = (
        np.column_stack([summary.adjusted, np.cumsum(summary.adjusted), summary.span]),
        [],
    )
    for j, largest in enumerate(summary.largest[:_LISTED]):
        named = [
            f"{clipped(name if rows.table.names else rows.variables[name], 18)} {value:.2f}"
            for name, value in largest
        ]
        while len(", ".join(named)) > 62:
            named.pop()
        figures = [f"{share:.1%}" for share in shares[j]]
        lines.append([f"PC{j + 1}", f"{summary.nonzeros[j]:,}", *figures, ", ".join(named)])
    places = {"": 0, "variables": -1.05, "adjusted": -1.7, "cumulative": -2.5, "span": -3.0}
    page.table(places | {"largest loadings": 3.15}, lines)
    page.caption(
        "Adjusted is the share of the variance that a component adds to the earlier ones. "
        "Span is the share that all so far can rebuild; it exceeds the cumulative one where "
        "scores are correlated."
        + f" Only the first {_LISTED} are listed."
        * (len(shares) > _LISTED)
    )
    page.heading("Variance" if choice is None else "Variance, and the choice of k")
    height = min(2.8, _HEIGHT - page.at - 1.6)
    rows.result.plot_variance(page.axes(1.3, 6.2 if choice is None else 2.75, height))
    if choice is not None:
        choice.plot(page.axes(5.0, 2.55, height))
        page.at += height + 0.65
        page.caption(
            "Right: the ordinary components, each beside the share that noise would reach."
        )
    return page


def _scores(rows: Rows) -> Page:
    page, result, check = Page("Scores"), rows.result, rows.check
    k, (name, color) = result.loadings.shape[1], _colour(rows.table)
    arrows = k > 1 and axis_of(rows.variables) is None
    near = check.score_distances <= _FAR * check.score_limit
    page.caption(
        "Each point is a row; rows that lie close together are alike."
        + " An arrow is a variable, and points to where it is high."
        * (arrows and result._subspace.field.beta == 1)
        + (" Pass --label to colour the rows by a column." if color is None else "")
    )
    planes = _PLANES[min(k, 4)]
    views = [(plane, np.ones_like(near), "") for plane in planes]
    if not near.all() and near.any() and k > 1:
        views[1:] = [(planes[0], near, f"Closer, without the {np.sum(~near):,} farthest")]
    height = 3.85 if len(views) > 1 else 5.0
    for plane, kept, title in views:
        page.at += 0.15
        ax = page.axes(1.3, 6.2 if color is None else 5.3, height)
        colours = None if color is None else _Named(color[kept], name)
        result.plot_scores(rows.table.values[kept], colours, arrows, components=plane, ax=ax)
        ax.set_title(title, fontsize=9)
        page.at += height + 0.65
    return page


class _Named(list[Any]):
    """Values with a name, as a Series has."""

    def __init__(self, values: Any, name: str | None) -> None:
        super().__init__(values)
        self.name = name


def _colour(table: Sheet) -> tuple[str | None, Any]:
    """The column of --label, or else the first that sorts the rows into a few classes."""
    columns = sorted(table.aside.items(), key=lambda item: item[1].reason != "the label")
    for name, (reason, cells, numbers) in columns:
        if reason == "the label" or (
            reason in ("text", "class labels") and 1 < len(set(cells)) <= CLASSES
        ):
            if numbers is None:
                return name, np.array([cell or None for cell in cells], object)
            return name, np.array(
                [int(x) if x.is_integer() else x for x in numbers.tolist()], object
            )
    return None, None


def _loadings(rows: Rows) -> Iterator[Page]:
    loadings, names = rows.result.loadings[:, :_SHOWN], rows.variables
    used = np.count_nonzero(loadings.reshape(len(names), -1).any(axis=1))
    spectra = axis_of(names) is not None
    top = None if spectra or _TOP < used <= NAMED else _TOP
    for first in range(0, loadings.shape[1], 6):
        part, page = loadings[:, first : first + 6], Page("Loadings")
        k = part.shape[1]
        page.caption(
            "A loading is a variable's weight in a component; their squares sum to 1. "
            "A component's sign is arbitrary. Every loading is in loadings.csv."
        )
        page.at += 0.2
        if top is None:
            step = min(2.2, (8.7 if spectra else 7.7) / k)
            panels = [page.axes(1.3, 6.2, step - 0.2, j * step) for j in range(k)]
        else:
            step = min(4.0, 9.15 / -(-k // 2))
            panels = [
                page.axes(2.0 + 3.5 * (j % 2), 2.05, step - 0.8, step * (j // 2)) for j in range(k)
            ]
        plot_loadings(part, names, panels, top=top, first=first + 1)
        yield page


def _outliers(rows: Rows) -> Page:
    page, check = Page("Outliers"), rows.check
    page.text([rows.verdict()])
    page.caption(
        "A row is flagged beyond either dashed limit. To the right, it follows the pattern of "
        "the others but is extreme; above, it breaks the pattern. Every row is in outliers.csv."
    )
    check.plot(page.axes(1.3, 6.2, 3.1), labels=rows.names)
    page.at += 3.75
    within = check.score_distances / check.score_limit
    away = check.orthogonal_distances / (check.orthogonal_limit or 1)
    _draw_in_order(page.axes(1.3, 6.2, 1.3), rows.table.lines, np.fmax(within, away), check.flagged)
    page.at += 1.95
    lines = [
        [
            clipped(rows.names[i]),
            f"{rows.table.lines[i]}",
            f"{within[i]:,.2f}",
            f"{away[i]:,.2f}",
            clipped(rows.causes[i]),
        ]
        for i in check.worst[:_LISTED]
    ]
    if lines:
        page.heading("The worst rows, with their distances as multiples of the limits")
        places = {
            "row": 0,
            "line": -2.4,
            "within": -3.2,
            "away": -4.0,
            "most unusual variable": 4.3,
        }
        page.table(places, lines)
    return page


def _draw_in_order(ax: Axes, lines: Any, ratios: Any, flagged: Any) -> None:
    """A control chart, which shows whether the flagged rows come in runs."""
    many = len(lines) > 2000
    for chosen, colour in ((~flagged, COLOURS[0]), (flagged, COLOURS[1])):
        ax.plot(
            lines[chosen], ratios[chosen], ".", color=colour, ms=1 if many else 4, rasterized=many
        )
    ax.axhline(1, color="0.4", linestyle="--", linewidth=0.8)
    if ratios.max() > 5:
        ax.set_yscale("symlog", linthresh=1)
        ax.yaxis.set_major_formatter("{x:g}")
    ax.set(
        xlabel="line of the file", ylabel="distance / limit", ylim=(0, 1.2 * max(ratios.max(), 1))
    )
    ax.spines[["top", "right"]].set_visible(False)
