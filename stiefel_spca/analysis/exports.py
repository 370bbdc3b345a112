"""The CSV files of an analysis. Those with a line for each row are in the table's order."""

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.records import Findings
from stiefel_spca.analysis.scored_rows import Rows
from stiefel_spca.analysis.sheet import Sheet, as_levels
from stiefel_spca.files import write_csv
from stiefel_spca.results.labels import real_columns


def write_rows(folder: Path, rows: Rows, more: Mapping[str, Any] | None = None) -> None:
    """scores.csv and outliers.csv, with `more` columns in the latter."""
    check, n = rows.check, len(rows.names)
    names, scores = real_columns(rows.scores)
    _write_by_row(
        folder / "scores.csv", rows.table, dict(zip(names, scores.T.tolist(), strict=True))
    )
    columns = {
        "flagged": check.flagged.tolist(),
        "cause": [rows.variables[rows.causes[i]] if i in rows.causes else "" for i in range(n)],
        "score_distance": check.score_distances.tolist(),
        "score_limit": [repr(check.score_limit)] * n,
        "orthogonal_distance": check.orthogonal_distances.tolist(),
        "orthogonal_limit": [repr(check.orthogonal_limit)] * n,
    }
    _write_by_row(folder / "outliers.csv", rows.table, {**columns, **(more or {})})


def write_fit(folder: Path, found: Findings) -> None:
    """The files on the rows, the components and the columns."""
    rows, result = found.rows, found.fitted.result
    groups = np.zeros(len(rows.names), int)
    for number, group in enumerate(found.groups, start=1):
        groups[group.rows] = number
    left_out = result.parameters.get("groups", 0 * groups) != 0
    write_rows(folder, rows, {"separate_group": groups.tolist(), "left_out": left_out.tolist()})

    names, loadings = real_columns(result.loadings)
    _write_by_name(folder / "loadings.csv", ["variable", *names], rows.columns, loadings)
    correlations, communalities = result._correlations()
    correlations = np.column_stack([real_columns(correlations)[1], communalities])
    header = ["variable", *names, "communality"]
    _write_by_name(folder / "correlations.csv", header, rows.columns, correlations)

    shares = result.explained_variance_ratio
    components = [f"PC{j + 1}" for j in range(len(shares))]
    variances = np.transpose([shares * result._subspace.total_variance, shares, np.cumsum(shares)])
    header = ["component", "variance", "share", "cumulative"]
    _write_by_name(folder / "variances.csv", header, components, variances)
    explained = found.axes.shares
    header = ["column", *components]
    _write_by_name(folder / "axes.csv", header, [*explained], np.array([*explained.values()]))


def write_filled(path: Path, found: Findings) -> None:
    """The table's own columns, with an estimate in each missing or corrupt cell."""
    table = found.rows.table
    filled = found.fitted.result.impute(table.rows)
    columns: dict[str, Any] = {name: column.cells for name, column in table.aside.items()}
    if table.factors:
        for name in table.variables:
            column = filled[table.key(name)]
            columns[name] = (
                column.tolist() if name in table.factors else as_levels(column.to_numpy())
            )
    elif table.is_real:
        columns |= dict(zip(table.variables, map(as_levels, filled.T), strict=True))
    else:
        parts = [name.removeprefix("PC1") for name in real_columns(filled[:, :1])[0]]
        names = [variable + part for variable in table.variables for part in parts]
        columns |= dict(zip(names, real_columns(filled)[1].T.tolist(), strict=True))
    places = {name: j for j, name in enumerate(table.headings)}
    order = sorted(columns, key=lambda name: places.get(name, -1))
    lines = zip(*(columns[name] for name in order), strict=True)
    write_csv(path, order, compress(lines, ~table.is_empty))


def _write_by_name(path: Path, header: list[str], names: Sequence[str], values: Array) -> None:
    # Adding zero turns -0.0 into 0.0.
    cells = np.where(np.isnan(values), "", (values + 0.0).astype(object)).tolist()
    write_csv(path, header, ([name, *row] for name, row in zip(names, cells, strict=True)))


def _write_by_row(path: Path, table: Sheet, findings: Mapping[str, Any]) -> None:
    columns: dict[str, Any] = {"line": table.lines.tolist()}
    for name, column in table.aside.items():
        while name in columns or name in findings:
            name += "_"
        columns[name] = column.cells
    columns |= findings
    write_csv(path, columns, compress(zip(*columns.values(), strict=True), ~table.is_empty))
