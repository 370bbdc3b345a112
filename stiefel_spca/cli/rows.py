"""A table's rows under a fitted model: what `fit` and `apply` say and write of them."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import stiefel_spca as spca
from stiefel_spca.checks import share
from stiefel_spca.cli.tables import Sheet
from stiefel_spca.cli.tables.sheet import in_words
from stiefel_spca.files import check_folder, write_csv
from stiefel_spca.results.labels import real_columns

_SCORES = rb"(,PC\d+(_[rijk])?)+\r?\n"
_SIGNATURES = {  # what the first and last bytes of our own files hold, in every release
    "scores.csv": rb"\Aline(,[^\n]*)?" + _SCORES,
    "outliers.csv": rb"\Aline,[^\n]*,orthogonal_distance,orthogonal_limit\b",
    "loadings.csv": rb"\Avariable" + _SCORES,
    "report.pdf": rb"/Creator \(stiefel-spca ",
    "model.npz": rb"contents\.npy",
}
_OF_A_FIT = {"loadings.csv", "report.pdf", "model.npz"}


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
        "--overwrite", action="store_true", help="replace files there that it did not write"
    )


def check_output(arguments: argparse.Namespace, files: list[str]) -> None:
    """Refuse a bad --rate or --out before the work."""
    share(arguments.rate, "--rate")
    check_folder(arguments.out)
    ours = {name for name in _SIGNATURES if _is_ours(arguments.out / name)}
    if len(ours & _OF_A_FIT) < 2:  # alone, it may be the user's own saved result or loadings
        ours -= {"loadings.csv", "model.npz"}
    elif "model.npz" not in files:
        raise ValueError(f"{arguments.out} holds the files of a fit; pass another --out")
    for path in (arguments.out / name for name in files):
        if path.resolve() == arguments.table.resolve():
            raise ValueError(f"{path} would replace the table itself; pass another --out")
        if path.is_file() and path.name not in ours and not arguments.overwrite:
            raise ValueError(
                f"{path} was not written by this command; pass another --out, or --overwrite"
            )


def _is_ours(path: Path, reach: int = 2**20) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        ends = file.read(reach)
        file.seek(max(file.tell(), path.stat().st_size - reach))
        return bool(re.search(_SIGNATURES[path.name], ends + file.read()))


class Rows:
    """The scores and the flags of a table's rows. Its variables are in the model's order."""

    def __init__(self, result: spca.Result, table: Sheet, rate: float) -> None:
        self.result, self.table = result, table
        self.variables = table.variables
        self.check = result.outliers(table.values, rate)
        self.causes = self._causes()
        self.names = _names_of(table)

    def verdict(self) -> str:
        """How many rows are flagged, and the worst of them."""
        worst, n, rate = self.check.worst, len(self.names), self.check.rate
        flagged = f"Flagged {len(worst):,} of {n:,} rows ({len(worst) / n:.1%})"
        text = f"{flagged}; a clean row is flagged {100 * rate:g}% of the time."
        names = [self.names[i] for i in worst[:6]]
        return f"{text} Worst: {in_words('', names, 6)}." if names else text

    def write(self, folder: Path) -> None:
        """scores.csv and outliers.csv, in the table's order."""
        check, n = self.check, len(self.names)
        names, scores = real_columns(self.result.transform(self.table.values))
        self._write(folder / "scores.csv", dict(zip(names, scores.T.tolist(), strict=True)))
        columns = {
            "flagged": check.flagged.tolist(),
            "cause": [self.causes.get(row, "") for row in range(n)],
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

    def _causes(self) -> dict[int, str]:
        """Each flagged row's variable of largest residual or, near the subspace, largest value."""
        check, layout, rows = self.check, self.result._subspace.transform, self.check.worst
        if not rows.size:
            return {}
        X, away = self.table.values[rows], check.orthogonal_distances[rows] > check.orthogonal_limit
        cells = np.where(
            away.reshape(-1, *[1] * (X.ndim - 1)), self.result.residuals(X), X - layout.center
        )
        sizes = np.linalg.norm(np.nan_to_num(cells).reshape(*X.shape[:2], -1), axis=2)
        largest = np.argmax(sizes if layout.scale is None else sizes / layout.scale, axis=1)
        return {row: self.variables[j] for row, j in zip(rows.tolist(), largest, strict=True)}


def _names_of(table: Sheet) -> list[str]:
    """What to call each row: by the first column of identifiers or dates, or else by its line."""
    names = [""] * len(table.lines)
    for heading, (reason, cells, numbers) in table.aside.items():
        if reason in ("identifiers", "dates", "the label") and 2 * len(set(cells)) > len(cells):
            if numbers is None or reason == "dates":
                names = cells
                break
            if reason == "identifiers" and not heading.startswith(("column ", "__")):
                names = [cell and f"{heading} {cell}" for cell in cells]
    return [name or f"line {line}" for name, line in zip(names, table.lines.tolist(), strict=True)]
