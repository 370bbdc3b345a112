"""`stiefel-spca fit`: read a table, and hand it to `analyse`."""

import argparse
from pathlib import Path
from typing import Any

from stiefel_spca.analysis.analyse import FILES, analyse
from stiefel_spca.analysis.choices import FITS
from stiefel_spca.analysis.output import Output
from stiefel_spca.analysis.sentences import in_words
from stiefel_spca.checks import share
from stiefel_spca.cli.options import add_output_options, add_table_options, say, table_from, tell
from stiefel_spca.cli.tables.formats import FORMATS

# The options that are arguments of `analyse` under the same name.
_CHOICES = ("log", "snv", "nonzeros", "cells", "certify", "fit", "inlier_fraction", "rate")


def add_to(commands: Any) -> None:
    """Describe the command to the parser."""
    parser = commands.add_parser(
        "fit",
        help="find the components and the outliers of a table",
        description="Scale a table's columns, choose the number of components, fit them robustly "
        f"around any holes, and flag outlying rows. Writes {in_words('', FILES, 9)}, and "
        "filled.csv if it filled any cell.",
    )
    parser.set_defaults(run=_fit)
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE", help=f"{FORMATS}; samples in rows")
    add("-k", type=int, help="components (default: as many as stand out from noise)")
    counts = "variables in each component: one count, or one for each (default: all)"
    add("--nonzeros", type=int, nargs="+", default=[], metavar="M", help=counts)
    add("--certify", action="store_true", help="prove how near those variables are to the best")
    add(
        "--fit",
        type=str.lower,
        choices=FITS,
        default="robust",
        metavar="FIT",
        help=f"{', '.join(FITS)} (default: robust; geometric is ordinary PCA)",
    )
    least = "the least share of the rows to fit, from 0.5 to 1 (default: 0.75, or as --label needs)"
    add("--inlier-fraction", type=float, metavar="F", help=least)
    add("--cells", action="store_true", help="also find and replace single corrupt cells")
    categories = "fit these columns as categories; with none named, all that hold categories"
    add("--categories", nargs="*", action="extend", metavar="COLUMN", help=categories)
    add("--weights", metavar="COLUMN", help="a column with a weight for each row")
    logged = "columns to replace by their logarithms, here and in apply"
    add("--log", nargs="+", action="extend", default=[], metavar="COLUMN", help=logged)
    add("--snv", action="store_true", help="centre and scale each row, here and in apply")
    add("--no-scale", action="store_true", help="keep the columns' units, as for spectra")
    add("--label", metavar="COLUMN", help="a column that colours the scores, and is not fitted")
    add_output_options(parser, "results")
    add_table_options(parser)


def _fit(arguments: argparse.Namespace) -> None:
    share(arguments.rate, "--rate")
    Output(arguments.out, "fit", FILES, arguments.overwrite).check(arguments.table)
    # Without the option this is False, and with the option but no names it is True.
    categories = arguments.categories or arguments.categories is not None
    table = table_from(
        arguments.table,
        arguments,
        label=arguments.label,
        weights=arguments.weights,
        categories=categories,
    )
    choices = {name: getattr(arguments, name) for name in _CHOICES}
    choices |= {"categories": categories, "scale": not arguments.no_scale}
    try:
        found = analyse(table, arguments.k, **choices, progress=True)
    except ValueError:
        tell(table)  # how it was read may be the cause
        raise
    say(f"{found}\n")
    paths = found.write(arguments.out, overwrite=arguments.overwrite)
    say(f"Wrote {in_words('', [path.name for path in paths], 9)} in {arguments.out}")
