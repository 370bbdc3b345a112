"""`stiefel-spca apply`: score and flag new rows under a saved model."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from stiefel_spca.cli.options import add_table_options, say, table_from
from stiefel_spca.cli.rows import Rows, add_output_options, check_output
from stiefel_spca.cli.tables.reader import FORMATS
from stiefel_spca.files import staging
from stiefel_spca.loading import load

FILES = ["scores.csv", "outliers.csv"]


def add_to(commands: Any) -> None:
    """Describe the command to the parser."""
    parser = commands.add_parser(
        "apply",
        help="score and flag new rows under a saved model",
        description="Score and flag the rows of a table, whose columns are matched to the model's "
        "by name. Writes scores.csv and outliers.csv.",
    )
    parser.set_defaults(run=_apply)
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="model.npz, from fit or from result.save")
    add("table", type=Path, metavar="TABLE", help=FORMATS)
    add_output_options(parser, "applied")
    add_table_options(parser)


def _apply(arguments: argparse.Namespace) -> None:
    check_output(arguments, FILES)
    if not arguments.model.is_file():
        raise ValueError(f"{arguments.model} is not a file; pass the model.npz that fit wrote")
    result, path = load(arguments.model), arguments.table
    names = result.feature_names and [str(name) for name in result.feature_names]
    table = table_from(path, arguments, variables=names, empty=True)
    p, found = len(result.loadings), table.values.shape[1]
    if found != p:
        raise ValueError(
            f"{path} has {found} variables and the model {p}, with no names to match them by; "
            "pass the columns that were fitted, in their order"
        )
    if names is None or table.names is None:
        say(f"{path.name}: took the {p} variables in their order, for want of names")
    if not result._subspace.transform.fits_missing and np.isnan(table.values).any():
        row, j = np.argwhere(np.isnan(table.values))[0, :2]
        raise ValueError(
            f"{path}: line {table.lines[row]} has no number under {table.variables[j]!r}; "
            'fill it in, or use a model that was fitted with missing="fit"'
        )
    rows = Rows(result, table, arguments.rate)
    say(rows.verdict())
    with staging(arguments.out) as drafts:
        rows.write(drafts)
    say(f"Wrote {' and '.join(FILES)} in {arguments.out}")
