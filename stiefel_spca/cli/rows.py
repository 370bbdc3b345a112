"""A table's rows under a fitted model: what `fit` and `apply` say and write of them."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress, groupby
from pathlib import Path
from typing import Any

import numpy as np

import stiefel_spca as spca
from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables import Sheet
from stiefel_spca.cli.tables.sheet import in_words
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.data.subsample import subsample
from stiefel_spca.files import write_csv
from stiefel_spca.plots.scores import CLASSES, Colouring
from stiefel_spca.plots.wavelengths import Axis
from stiefel_spca.preparation.recoding import Logarithm, Step
from stiefel_spca.results.labels import heights_of, real_columns
from stiefel_spca.results.summary import Summary, largest_bands, largest_loadings

_CLASSIFYING = ("text", "class labels", "categories")  # reasons for which a column is set aside


def add_output_options(parser: argparse.ArgumentParser, folder: str) -> None:
    """--rate, --out and --overwrite."""
    parser.add_argument(
        "--rate",
        type=float,
        default=0.025,
        metavar="R",
        help="the share of clean rows that may be flagged (default: %(default)s)",
    )
    parser.add_argument(
        "--out", type=Path, default=folder, metavar="DIR", help=f"default: {folder}"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace edited files there, and those of others"
    )


class Rows:
    """The scores and the flags of a table's rows. Its variables are in the model's order."""

    LASTING = 5  # flagged rows on end; a clean process that drifts slowly often has two or three

    def __init__(self, result: spca.Result, table: Sheet, rate: float, *, is_new: bool) -> None:
        self.result, self.table, self.is_new = result, table, is_new
        self.variables, self.names = table.variables, _names_of(table)
        self.axis = _axis_of(result, table)
        self.colouring = colouring_of(table)
        self.scores = result.transform(table.values)
        self.check = result.outliers(table.values, rate)
        self.ratios, flagged = self.check._ratios, np.flatnonzero(self.check.flagged)
        self.causes: dict[int, int] = {}
        if flagged.size:
            largest = result.contributions(table.values[flagged], rate=rate).argmax(axis=1)
            self.causes = dict(zip(flagged.tolist(), largest.tolist(), strict=True))
        ends = flagged[self.LASTING - 1 :]
        lasting = np.flatnonzero(ends - flagged[: len(ends)] == self.LASTING - 1)
        self.onset = int(flagged[lasting[0]]) if lasting.size else None

    def summary(self) -> Summary:
        """That of the result, in which the variables are called as in the files that we write."""
        heights = heights_of(self.result.loadings)
        return replace(
            self.result.summary(),
            largest=largest_loadings(heights, self.variables),
            bands=self.axis and largest_bands(heights, self.axis),
            notes=(),
        )

    def verdict(self) -> str:
        """How many rows are flagged, and the worst of them."""
        worst, n = self.check.worst, len(self.names)
        text = (
            f"Flagged {len(worst):,} of {n:,} row{'s' * (n > 1)} ({len(worst) / n:.1%}); "
            f"of rows like the rest, about {100 * self.check.rate:g}% are flagged."
        )
        if changed := np.sum(self.check.changed):
            text += f" A change in a column that was constant flags {changed:,}, at any distance."
        names = [self.names[i] for i in worst[:5]]
        return f"{text} Worst: {in_words('', names)}." if names else text

    def alarms(self) -> list[str]:
        """Where the first lasting alarm begins, and the commonest causes."""
        said = [f"No alarm lasts for {self.LASTING} rows on end."]
        if self.onset is not None:
            said = [
                f"The first lasting alarm, of {self.LASTING} or more rows on end, begins at "
                f"{self.names[self.onset]}. From there on, "
                f"{self.check.flagged[self.onset :].mean():.0%} of the rows are flagged."
            ]
        if tally := [f"{name} ({count:,})" for name, count in self.tally()[:3]]:
            said.append(f"Main causes, with their numbers of flagged rows: {in_words('', tally)}.")
        return said

    def tally(self) -> list[tuple[str, int]]:
        """The causes, or in a spectrum their bands, and how many rows each has; commonest first."""
        counts = np.bincount(np.fromiter(self.causes.values(), int), minlength=len(self.variables))
        found = [(self.variables[j], int(counts[j])) for j in np.flatnonzero(counts)]
        if self.axis is not None:
            bands = self.axis.bands(counts > 0, bridge=len(counts) // 40)
            found = [(name, int(counts[band].sum())) for name, band in bands]
        return sorted(found, key=lambda item: -item[1])

    def marks(self) -> list[tuple[str, Array]]:
        """What a map marks: the flagged rows, and each group that the fit left out."""
        groups = np.zeros(len(self.names), int)
        groups = groups if self.is_new else self.result.parameters.get("groups", groups)
        marks = [
            ("flagged" + " otherwise" * bool(groups.max() > 0), self.check.flagged & (groups <= 0))
        ]
        marks += [("group left out", groups == j + 1) for j in range(groups.max())]
        return [(f"{name} ({rows.sum():,})", rows) for name, rows in marks if rows.any()]

    def usual(self, most: int) -> Array:
        """Some unflagged rows or, if there are none, any."""
        rows = np.flatnonzero(~self.check.flagged | self.check.flagged.all())
        return rows[subsample(read_rows(self.scores[rows])[0], most).numbers]

    def write(self, folder: Path) -> None:
        """scores.csv and outliers.csv, in the table's order."""
        check, n = self.check, len(self.names)
        names, scores = real_columns(self.scores)
        self._write(folder / "scores.csv", dict(zip(names, scores.T.tolist(), strict=True)))
        columns = {
            "flagged": check.flagged.tolist(),
            "cause": [self.variables[self.causes[i]] if i in self.causes else "" for i in range(n)],
            "score_distance": check.score_distances.tolist(),
            "score_limit": [repr(check.score_limit)] * n,
            "orthogonal_distance": check.orthogonal_distances.tolist(),
            "orthogonal_limit": [repr(check.orthogonal_limit)] * n,
        }
        self._write(folder / "outliers.csv", columns)

    def _write(self, path: Path, findings: Mapping[str, Any]) -> None:
        columns: dict[str, Any] = {"line": self.table.lines.tolist()}
        for name, column in self.table.aside.items():
            while name in columns or name in findings:
                name += "_"
            columns[name] = column.cells
        columns |= findings
        write_csv(path, columns, zip(*columns.values(), strict=True))


def colouring_of(table: Sheet) -> Colouring | None:
    """The column of --label, or else the first that sorts the rows into a few classes.

    Categories keep the order that the file gives them, or that of their blocks.
    """
    columns = sorted(table.aside.items(), key=lambda item: item[1].reason != "the label")
    for name, (reason, cells, numbers, order) in columns:
        if reason != "the label" and not (
            reason in _CLASSIFYING and 1 < len(set(cells)) <= CLASSES
        ):
            continue
        if numbers is not None:
            values = [int(x) if x.is_integer() else x if x == x else None for x in numbers.tolist()]
            return Colouring(values, name)
        blocks = [cell for cell, _ in groupby(filter(None, cells))]
        order = order or (blocks if len(blocks) == len(set(blocks)) <= CLASSES else [])
        return Colouring([cell or None for cell in cells], name, order)
    return None


def check_steps(table: Sheet, steps: tuple[Step, ...], path: Path) -> None:
    """Refuse a table that they cannot recode, and name the cell as the file does."""
    if steps and (table.values.ndim != 2 or table.values.dtype.kind == "c"):
        raise ValueError(
            f"--log and --snv take real numbers, and {path} has others; leave them out"
        )
    for step in (step for step in steps if isinstance(step, Logarithm)):
        for row, j in np.argwhere((table.values <= 0) & step.columns):
            raise ValueError(
                f"{path}: line {table.lines[row]} has {table.values[row, j]:g} under "
                f"{table.variables[j]!r}, which has no logarithm; correct or empty the cell, or "
                "fit that column without --log"
            )


def of_the_steps(steps: tuple[Step, ...], names: list[str]) -> list[str]:
    """A sentence for each."""
    return [
        f"Took the logarithm of {in_words('', list(compress(names, step.columns)), 12)}."
        if isinstance(step, Logarithm)
        else "Centred and scaled each row (standard normal variate)."
        for step in steps
    ]


def of_the_table(table: Sheet) -> str:
    """Its size, and how much of it is missing."""
    n, p = table.values.shape[:2]
    holes = np.isnan(table.values).reshape(n, p, -1).any(axis=2)
    line = f"Read {n:,} row{'s' * (n > 1)} of {p:,} variables"
    if not holes.any():
        return f"{line}, with no cell missing."
    return f"{line}. Missing cells: {holes.sum():,} ({100 * holes.mean():.2g}%)."


def _axis_of(result: spca.Result, table: Sheet) -> Axis | None:
    """The axis of a spectrum. Channels without names lie at the numbers that the table gives."""
    axis = result._axis
    if axis is None or result.feature_names is not None:
        return axis
    places = axis.places + 1 if table.names else [name.split()[-1] for name in table.variables]
    return axis._replace(places=np.array(places, float), names=table.variables)


def _names_of(table: Sheet) -> list[str]:
    """What to call each row: by the first column of identifiers or dates, or else by its line."""
    names = [""] * len(table.lines)
    for heading, (reason, cells, numbers, _) in table.aside.items():
        if reason in ("identifiers", "dates", "the label") and 2 * len(set(cells)) > len(cells):
            if numbers is None or reason == "dates":
                names = cells
                break
            if reason == "identifiers" and not heading.startswith(("column ", "__")):
                names = [cell and f"{heading} {cell}" for cell in cells]
    return [name or f"line {line}" for name, line in zip(names, table.lines.tolist(), strict=True)]
