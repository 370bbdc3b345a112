"""`stiefel-spca apply`: score and flag new rows under a saved model."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stiefel_spca.analysis import words
from stiefel_spca.analysis.choices import check_steps
from stiefel_spca.analysis.exports import write_rows
from stiefel_spca.analysis.output import Output
from stiefel_spca.analysis.scored_rows import Rows
from stiefel_spca.analysis.sentences import in_words
from stiefel_spca.analysis.sheet import Sheet
from stiefel_spca.checks import share
from stiefel_spca.cli.options import add_output_options, add_table_options, say, table_from, tell
from stiefel_spca.cli.tables.formats import FORMATS
from stiefel_spca.loading import load
from stiefel_spca.progress import stages
from stiefel_spca.results.result import Result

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
    result = load(arguments.model)
    path = arguments.table
    table = _table_for(result, arguments)
    transform = result._subspace.transform
    if not transform.fits_missing and table.holes.any():
        row, j = np.argwhere(table.holes)[0]
        raise ValueError(
            f"{path}: {table.place(row)} has no {'number' if table.is_measured[j] else 'level'} "
            f"under {table.variables[j]!r}; fill it in, or use a model that was fitted with "
            'missing="fit"'
        )
    check_steps(table, transform.steps)
    method = [*table.account(), *words.of_the_table(table, transform.steps)]
    method.append(f"Compared each row with the model in {arguments.model.name}")
    with stages(2) as begin:
        begin("checking the rows")
        rows = Rows(result, table, arguments.rate)
        findings = [words.verdict(rows), *words.alarms_of(rows)]
        say("\n".join(f"{sentence}." for sentence in findings))
        begin("writing")
        from stiefel_spca.analysis import pages

        with output.drafts() as drafts:
            write_rows(drafts, rows)
            title = f"Monitoring of {path.name}"
            pages.write_monitoring(drafts / "report.pdf", title, rows, findings, method)
    say(f"Wrote {in_words('', FILES)} in {arguments.out}")


def _table_for(result: Result, arguments: argparse.Namespace) -> Sheet:
    """The model's variables in its own order, and under its names however the file spells them."""
    path = arguments.table
    coding, keys = result._coding, result._variables
    if coding is not None and keys is None:
        raise ValueError(
            f"{arguments.model} has categories, but no names to find them by; fit a data frame"
        )
    names = [str(key) for key in keys or ()]
    levels = dict(zip(names, coding.levels, strict=True)) if coding else {}
    categories = [name for name in names if levels.get(name)]
    numbers = [name for name in names if not levels.get(name)]
    earlier = result.parameters.get("missing_marks", ((), ()))
    options = {"earlier": earlier, "empty": True, "categories": categories or None}
    table = table_from(path, arguments, variables=numbers if keys else None, **options)
    if coding is not None:
        found = table.headings_of(categories)
        spelled = dict(zip([*numbers, *categories], [*table.variables, *found], strict=False))
        table = table.with_categories(found)
    tell(table)
    p = len(names) or len(result.loadings)
    if len(table.variables) != p:
        raise ValueError(
            f"{path} has {len(table.variables)} variables and the model {p}, with no names to "
            "match them by; pass the columns that were fitted, in their order"
        )
    if keys is None or not table.has_names:
        say(f"{path.name}: took the {p} variables in their order, for want of names")
    if keys is None:
        return table
    table = replace(table, keys=dict(zip(names, keys, strict=True)))
    if coding is None:
        return replace(table, variables=names)
    order = [table.variables.index(spelled[name]) for name in names]
    is_ordered = dict(zip(names, coding.ordered.tolist(), strict=True))
    factors = {
        name: table.factors[spelled[name]]._replace(is_ordered=is_ordered[name])
        for name in categories
    }
    in_model = {spelled[name]: name for name in categories}
    aside = {in_model.get(name, name): column for name, column in table.aside.items()}
    values = table.values[:, order]
    return replace(table, values=values, variables=names, factors=factors, aside=aside)
