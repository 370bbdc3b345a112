"""A PDF file of A4 pages that fill from the top. Places are in inches from the top left corner."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from textwrap import wrap
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from stiefel_spca.checks import warn
from stiefel_spca.plots.style import LITERAL, axes_or_new, clipped

_WIDTH, _HEIGHT = 8.27, 11.69  # of an A4 page; all lengths are in inches
_MARGIN = 0.75  # on every side
_LINE = 0.17  # the height of a line of text
WIDE = (1.35, 7.5)  # the left and right edges of a plot
_LETTERS = 102  # on a line of text


class Document:
    """The `pages` so far. `at` is how far down the last one is filled."""

    def __init__(self) -> None:
        self.pages: list[Figure] = []
        self.at = _MARGIN

    def page(self, title: str = "") -> None:
        self.pages.append(Figure(figsize=(_WIDTH, _HEIGHT)))
        self.at = 0.85
        self._put(0, title, fontsize=16, fontweight="bold")
        if title:
            self.at += 0.35

    def has_room(self, height: float) -> bool:
        """Whether so much is left of this page."""
        return self.at + height <= _HEIGHT - 0.55

    def make_room(self, height: float) -> None:
        """Go on to a new page, unless so much is left of this one."""
        if not self.has_room(height):
            self.page()

    def heading(self, text: str, following: float = 0.5) -> None:
        self.make_room(0.4 + following)
        self.at += 0.15
        self._put(0, text, fontsize=11, fontweight="bold")
        self.at += 0.25

    def text(self, *paragraphs: str, **look: Any) -> None:
        for paragraph in paragraphs:
            tied = paragraph.replace("line ", "line\N{NO-BREAK SPACE}")
            lines = wrap(tied, _LETTERS, break_on_hyphens=False)
            self.make_room(_LINE * len(lines))
            for line in lines:
                self._put(0, " ".join(line.split()), **look)
                self.at += _LINE
            self.at += 0.04

    def caption(self, *sentences: str) -> None:
        self.text(" ".join(filter(None, sentences)), color="0.35")

    def table(self, columns: dict[str, float], lines: Sequence[Sequence[str]]) -> None:
        """Each column starts at its place or, if that is negative, ends there."""
        for number, cells in enumerate([list(columns), *lines]):
            self.make_room(_LINE)
            for place, cell in zip(columns.values(), cells, strict=True):
                look = {"ha": "left" if place >= 0 else "right", "fontsize": 8}
                self._put(abs(place), cell, fontweight=400 if number else 700, **look)
            self.at += _LINE if number else _LINE + 0.03
        self.at += 0.08

    def axes(
        self, height: float, *spans: tuple[float, float], above: float = 0.1, below: float = 0.58
    ) -> list[Axes]:
        """Axes side by side, each from its left edge to its right, with room for their labels."""
        self.make_room(above + height + below)
        self.at += above + height + below
        bottom = 1 - (self.at - below) / _HEIGHT
        boxes = [(a / _WIDTH, bottom, (b - a) / _WIDTH, height / _HEIGHT) for a, b in spans]
        return [axes_or_new(self.pages[-1].add_axes(box)) for box in boxes]

    def _put(self, indent: float, text: str, **look: Any) -> None:
        x, y = (_MARGIN + indent) / _WIDTH, 1 - self.at / _HEIGHT
        self.pages[-1].text(x, y, text, **LITERAL, **look)


@contextmanager
def document(path: Path, title: str) -> Iterator[Document]:
    """Yield a document whose first page has this title, and then number and write its pages."""
    facts = {"Title": title, "Creator": f"stiefel-spca {sys.modules['stiefel_spca'].__version__}"}
    with (
        warnings.catch_warnings(record=True) as caught,
        style.context(["default", {"font.size": 9}]),
        PdfPages(path, metadata=facts) as pdf,
    ):
        made = Document()
        made.page(clipped(title, 48))
        yield made
        for number, page in enumerate(made.pages, start=1):
            footer = (
                f"{clipped(title, 70)} · {facts['Creator']} · page {number} of {len(made.pages)}"
            )
            page.text(0.5, 0.03, footer, ha="center", fontsize=7, color="0.5", **LITERAL)
            pdf.savefig(page, dpi=150)
    lacking = "the report's font lacks some letters of the names; the CSV files have them"
    messages = (str(each.message) for each in caught)
    for message in {lacking if "Glyph" in text else text for text in messages}:
        warn(message)
