"""A table's rows under a fitted model: their scores, their flags and the causes of those."""

from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.sheet import CLASSIFYING, LABEL, Sheet, as_levels
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.data.subsample import subsample
from stiefel_spca.frames import row_labels, rows_at
from stiefel_spca.plots.scores import CLASSES, Colouring
from stiefel_spca.plots.wavelengths import Axis
from stiefel_spca.results.labels import heights_of
from stiefel_spca.results.mixed_subspace import MixedSubspace
from stiefel_spca.results.result import Result
from stiefel_spca.results.summary import Summary, largest_bands, largest_loadings

LASTING = 5  # flagged rows in succession make an alarm; clean drifting data often have two or three
_CHANCE = 1e-3  # a run of missing cells that is less likely than this means a silent sensor


class Rows:
    """The scores and the flags of a table's rows. Its variables are in the model's order."""

    def __init__(self, result: Result, table: Sheet, rate: float) -> None:
        self.result, self.table = result, table
        self.variables = table.variables
        self.names = _names_of(table)
        self.columns = list(map(str, result._names)) if table.factors else table.variables
        self.axis = _axis_of(result, table)
        self.colouring = colouring_of(table)
        self.scores = result.transform(table.rows)
        labels = None if table.index is None else row_labels(table.X)
        self.check = replace(result.outliers(table.rows, rate), labels=labels)
        self.ratios = self.check._ratios
        self.unseen = np.zeros(table.holes.shape, bool)  # the levels that the model does not know
        self.has_distances = True  # not so if the model has only levels
        if isinstance(result._subspace, MixedSubspace):
            self.unseen = result._subspace.transform.coding.read(table.X).unseen
            self.has_distances = result._subspace.numbers is not None
        flagged = np.flatnonzero(self.check.flagged)
        self.causes: dict[int, int] = {}
        if flagged.size:
            largest = result.contributions(rows_at(table.rows, flagged), rate=rate).argmax(axis=1)
            self.causes = dict(zip(flagged.tolist(), largest.tolist(), strict=True))
        ends = flagged[LASTING - 1 :]
        lasting = np.flatnonzero(ends - flagged[: len(ends)] == LASTING - 1)
        self.onset = int(flagged[lasting[0]]) if lasting.size else None

    def summary(self) -> Summary:
        """The result's summary, with the variables named as in the files that are written."""
        heights = heights_of(self.result.loadings)
        return replace(
            self.result.summary(),
            largest=largest_loadings(heights, self.columns),
            bands=self.axis and largest_bands(heights, self.axis),
        )

    def tally(self) -> list[tuple[str, int]]:
        """The causes, or in a spectrum their bands, and how many rows each has; commonest first."""
        counts = np.bincount(np.fromiter(self.causes.values(), int), minlength=len(self.variables))
        found = [(self.variables[j], int(counts[j])) for j in np.flatnonzero(counts)]
        if self.axis is not None:
            bands = self.axis.bands(counts > 0, bridge=len(counts) // 40)
            found = [(name, int(counts[band].sum())) for name, band in bands]
        return sorted(found, key=lambda item: -item[1])

    def unseen_levels(self) -> list[tuple[str, int]]:
        """The unknown levels as "column=level", with their numbers of rows; commonest first."""
        counts: Counter[str] = Counter()
        for row, j in np.argwhere(self.unseen):
            codes, levels, _ = self.table.factors[self.variables[j]]
            counts[f"{self.variables[j]}={levels[codes[row]]}"] += 1
        return counts.most_common()

    def silences(self) -> dict[tuple[int, int], list[str]]:
        """For runs of rows from a first to a last, the variables that have no value in them.

        A variable's longest run counts if it is the whole table, or too long for its other holes.
        """
        found: dict[tuple[int, int], list[str]] = {}
        holes, n = self.table.holes, len(self.names)
        for j in np.flatnonzero(holes.sum(axis=0) >= min(LASTING, n)):
            edges = np.flatnonzero(np.diff(holes[:, j], prepend=False, append=False))
            first, end = max(edges.reshape(-1, 2).tolist(), key=lambda run: run[1] - run[0])
            length = end - first
            usual = (holes[:, j].sum() - length + 1) / (n - length + 2)
            if length == n or (length >= LASTING and (n - length) * usual**length < _CHANCE):
                found.setdefault((first, end - 1), []).append(self.variables[j])
        return found

    def usual(self, most: int) -> Array:
        """Some unflagged rows or, if there are none, any."""
        rows = np.flatnonzero(~self.check.flagged | self.check.flagged.all())
        return rows[subsample(read_rows(self.scores[rows])[0], most).numbers]


def colouring_of(table: Sheet) -> Colouring | None:
    """The label, or else the first column that sorts the rows into a few classes.

    Categories keep the order that the table gives them, or that of their blocks.
    """
    columns = sorted(table.aside.items(), key=lambda item: item[1].reason != LABEL)
    for name, column in columns:
        has_few = column.reason in CLASSIFYING and 1 < len(set(column.cells)) <= CLASSES
        if column.reason != LABEL and not has_few:
            continue
        if column.numbers is not None:
            return Colouring(as_levels(column.numbers), name)
        values = column.cells if column.values is None else column.values
        values = [None if value == "" else value for value in values]
        blocks = [value for value, _ in groupby(each for each in values if each is not None)]
        order = column.order or (blocks if len(blocks) == len(set(blocks)) <= CLASSES else [])
        return Colouring(values, name, order)
    return None


def _axis_of(result: Result, table: Sheet) -> Axis | None:
    """The axis of a spectrum. Channels without names lie at the numbers that the table gives."""
    axis = result._axis
    if axis is None or result.feature_names is not None:
        return axis
    places = axis.places + 1 if table.names else [name.split()[-1] for name in table.variables]
    return axis._replace(places=np.array(places, float), names=table.variables)


def _names_of(table: Sheet) -> list[str]:
    """What to call each row: by the first column that nearly tells them apart, or its place."""
    names = [""] * len(table.lines)
    columns = sorted(table.aside.items(), key=lambda item: item[1].reason == "text")
    for heading, (reason, cells, numbers, *_) in columns:
        if heading in table.factors or 2 * len(set(cells)) <= len(cells):
            continue
        if reason == "dates" or (numbers is None and reason in ("identifiers", "text", LABEL)):
            names = cells
            break
        if reason == "identifiers" and not heading.startswith(("column ", "__")):
            names = [cell and f"{heading} {cell}" for cell in cells]
    return [name or table.place(row) for row, name in enumerate(names)]
