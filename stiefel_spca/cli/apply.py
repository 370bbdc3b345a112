"""`stiefel-spca apply`: score and flag new rows under a saved model."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stiefel_spca.checks import share
from stiefel_spca.cli.options import add_table_options, say, table_from
from stiefel_spca.cli.output import Output
from stiefel_spca.cli.rows import (
    Rows,
    add_output_options,
    check_steps,
    of_the_steps,
    of_the_table,
)
from stiefel_spca.cli.tables.formats import FORMATS
from stiefel_spca.cli.tables.sheet import in_words
from stiefel_spca.loading import load
from stiefel_spca.progress import stages

FILES = ["scores.csv", "outliers.csv", "report.pdf"]


def add_to(commands: Any) -> None:
    """Describe the command to the parser."""
    parser = commands.add_parser(
        "apply",
        help="score and flag new rows under a saved model",
        description="Score and flag the rows of a table, whose columns are matched to the model's "
        f"by name. Writes {in_words('', FILES)}.",
    )
    parser.set_defaults(run=_apply)
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="model.npz, from fit or from result.save")
    add("table", type=Path, metavar="TABLE", help=FORMATS)
    add_output_options(parser, "applied")
    add_table_options(parser)


def _apply(arguments: argparse.Namespace) -> None:
    share(arguments.rate, "--rate")
    output = Output(arguments.out, "apply", FILES, arguments.overwrite)
    output.check(arguments.table)
    if not arguments.model.is_file():
        raise ValueError(f"{arguments.model} is not a file; pass the model.npz that fit wrote")
    result, path = load(arguments.model), arguments.table
    names = result.feature_names and [str(name) for name in result.feature_names]
    earlier = result.parameters.get("missing_marks", ((), ()))
    table = table_from(path, arguments, variables=names, earlier=earlier, empty=True)
    p, found = len(result.loadings), table.values.shape[1]
    if found != p:
        raise ValueError(
            f"{path} has {found} variables and the model {p}, with no names to match them by; "
            "pass the columns that were fitted, in their order"
        )
    if names is None or table.names is None:
        say(f"{path.name}: took the {p} variables in their order, for want of names")
    if names is not None:
        table = replace(table, variables=names)  # however this file spells them
    if not result._subspace.transform.fits_missing and np.isnan(table.values).any():
        row, j = np.argwhere(np.isnan(table.values))[0, :2]
        raise ValueError(
            f"{path}: line {table.lines[row]} has no number under {table.variables[j]!r}; "
            'fill it in, or use a model that was fitted with missing="fit"'
        )
    steps = result._subspace.transform.steps
    check_steps(table, steps, path)
    method = [
        *table.account(),
        of_the_table(table),
        *of_the_steps(steps, table.variables),
    ]
    method.append(f"Compared each row with the model in {arguments.model.name}.")
    with stages(2) as begin:
        begin("checking the rows")
        rows = Rows(result, table, arguments.rate, is_new=True)
        say("\n".join(findings := [rows.verdict(), *rows.alarms()]))
        begin("writing")
        from stiefel_spca.cli.pages import write_report

        with output.drafts() as drafts:
            rows.write(drafts)
            write_report(
                drafts / "report.pdf", f"Monitoring of {path.name}", rows, findings, method
            )
    say(f"Wrote {in_words('', FILES)} in {arguments.out}")
