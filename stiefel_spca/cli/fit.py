"""`stiefel-spca fit`: from a table to components, outliers and a report."""

import argparse
import warnings
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

import stiefel_spca as spca
from stiefel_spca.checks import warn, whole_number
from stiefel_spca.cli.options import FITS, add_table_options, say, table_from
from stiefel_spca.cli.progress import stages
from stiefel_spca.cli.rows import Rows, add_output_options, check_output
from stiefel_spca.cli.tables import Sheet
from stiefel_spca.cli.tables.reader import FORMATS
from stiefel_spca.cli.tables.sheet import in_words
from stiefel_spca.files import staging, write_csv
from stiefel_spca.plots.wavelengths import axis_of
from stiefel_spca.results.labels import real_columns

_FITS = {"robust": spca.robust_pca} | FITS
_LEAST_SQUARES = ("geometric", "gaussian")
FILES = ["loadings.csv", "scores.csv", "outliers.csv", "report.pdf", "model.npz"]


def add_to(commands: Any) -> None:
    """Describe the command to the parser."""
    parser = commands.add_parser(
        "fit",
        help="find the components and the outliers of a table",
        description="Scale a table's columns, choose the number of components, fit them robustly "
        f"around any holes, and flag outlying rows. Writes {in_words('', FILES)}.",
    )
    parser.set_defaults(run=_fit)
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE", help=f"{FORMATS}; samples in rows")
    add("-k", type=int, help="components (default: as many as stand out from noise)")
    add("--nonzeros", type=int, metavar="M", help="variables in each component (default: all)")
    add(
        "--fit",
        type=str.lower,
        choices=_FITS,
        default="robust",
        metavar="FIT",
        help=f"{', '.join(_FITS)} (default: robust; geometric is ordinary PCA)",
    )
    add("--no-scale", action="store_true", help="keep the columns' units, as for spectra")
    add("--label", metavar="COLUMN", help="a column that colours the scores, and is not fitted")
    add_output_options(parser, "results")
    add_table_options(parser)


def _fit(arguments: argparse.Namespace) -> None:
    for flag, count in (("-k", arguments.k), ("--nonzeros", arguments.nonzeros)):
        if count is not None:
            whole_number(count, flag)
    check_output(arguments, FILES)
    table = table_from(arguments.table, arguments, label=arguments.label)
    constant = _constant(table)
    _check_size(table, len(constant), arguments)
    told = [f"{line[0].upper()}{line[1:]}." for line in table.account()]

    def tell(line: str) -> None:
        told.append(line)
        say(line)

    robust = arguments.fit not in _LEAST_SQUARES
    options: dict[str, Any] = {"scale": not arguments.no_scale, "missing": "fit"}
    unasked = [c for c in table.aside.values() if c.reason not in ("asked", "the label", "empty")]
    if any(column.numbers is not None for column in unasked):
        say("To fit a column of numbers that was set aside, name it after --keep.")
    tell(_of_the_table(table))
    if constant:
        tell(
            f"Constant here: {in_words('', constant, 8)}. Such a column gets a loading of zero, "
            "and apply flags any row in which it has changed."
        )
    tell(_of_the_scaling(table, not arguments.no_scale, robust))
    if strays := _beside_a_spectrum(table.names or []):
        tell(
            f"All names but {in_words('', strays)} look like wavelengths. To fit the spectra "
            "alone, and draw their loadings as curves, name the others after --ignore."
        )
    with stages(4) as begin:
        with warnings.catch_warnings(record=True) as caught:
            begin("choosing k")
            X, k, choice = table.X, arguments.k, None
            if k is None:
                choice = spca.choose_components(X, robust=robust, **options)
                if not (k := choice.k):
                    warn("no component stands out from noise, so the one fitted may be chance")
                tell(_of_the_choice(choice))
            begin("fitting")
            penalty = arguments.nonzeros and spca.Cardinality(arguments.nonzeros)
            result = spca.solve(_FITS[arguments.fit](X, k or 1, penalty=penalty, **options))
            if result.status == spca.Status.INTERRUPTED:
                raise KeyboardInterrupt
            tell(_of_the_fit(result, arguments))
            begin("checking the rows")
            rows = Rows(result, table, arguments.rate)
        for message in dict.fromkeys(str(each.message) for each in caught):
            warn(message)
            told.append(f"Warning: {message}.")
        tell(rows.verdict())
        begin("writing")
        _write(rows, told, choice, arguments)
    say(f"\n{result.summary()}\n\nWrote {in_words('', FILES)} in {arguments.out}")


def _constant(table: Sheet) -> list[str]:
    same = np.fmin.reduce(table.values) == np.fmax.reduce(table.values)
    return list(compress(table.variables, same.reshape(len(same), -1).all(axis=1)))


def _check_size(table: Sheet, constant: int, arguments: argparse.Namespace) -> None:
    n, p = len(table.values), table.values.shape[1] - constant
    if n < 3 or p < 2:
        raise ValueError(
            f"{arguments.table} has {n} rows of {p} columns that vary; pass at least 3 rows of 2, "
            "with samples in rows, or --transpose"
        )
    if (arguments.k or 0) > (most := min(n - 1, p)):
        raise ValueError(
            f"-k {arguments.k} is too many for {n} rows of {p} variables; pass {most} at most"
        )
    if (arguments.nonzeros or 0) > p:
        raise ValueError(f"--nonzeros {arguments.nonzeros} exceeds the {p} variables; lower it")


def _of_the_table(table: Sheet) -> str:
    n, p = table.values.shape[:2]
    holes = np.isnan(table.values).reshape(n, p, -1).any(axis=2)
    line = f"Read {n:,} rows of {p:,} variables"
    if not holes.any():
        return f"{line}, with no cell missing."
    return (
        f"{line}. Missing cells, left out of the fit: {holes.sum():,} ({100 * holes.mean():.2g}%)."
    )


def _of_the_scaling(table: Sheet, scaled: bool, robust: bool) -> str:
    if not scaled:
        return "Kept the columns in their own units."
    line = f"Scaled each column by its {'robust spread' if robust else 'standard deviation'}."
    spectra = axis_of(table.names or []) is not None
    return line + " The names look like wavelengths: spectra often take --no-scale." * spectra


def _beside_a_spectrum(names: list[str]) -> list[str]:
    """The few names without a digit, if all the others are wavelengths."""
    numbered = [name for name in names if any(map(str.isdigit, name))]
    is_spectrum = 10 * len(numbered) >= 9 * len(names) and axis_of(numbered) is not None
    return [name for name in names if not any(map(str.isdigit, name))] if is_spectrum else []


def _of_the_choice(choice: Any) -> str:
    if not choice.k:
        return "Took k = 1."
    if choice.significant == choice.k:
        return f"Chose k = {choice.k}, the components that stand out from noise (or pass -k)."
    return (
        f"Chose k = {choice.k} of the {choice.significant} components that stand out from noise, "
        "as the rest are slight (or pass -k)."
    )


def _of_the_fit(result: spca.Result, arguments: argparse.Namespace) -> str:
    kinds = {"robust": "robust PCA", "geometric": "ordinary PCA"}
    line = f"Fitted {kinds.get(arguments.fit, f'the {arguments.fit} model')}"
    if arguments.nonzeros:
        line += f" with {arguments.nonzeros} variables in each component"
    if ignored := np.sum(result.parameters.get("sample_weights", 1) == 0):
        line += f"; it gave no weight to {ignored:,} of the rows"
    return f"{line}."


def _write(rows: Rows, told: list[str], choice: Any, arguments: argparse.Namespace) -> None:
    from stiefel_spca.cli.pages import write_report

    names, loadings = real_columns(rows.result.loadings)
    lines = (
        [name, *row] for name, row in zip(rows.variables, (loadings + 0.0).tolist(), strict=True)
    )
    with staging(arguments.out) as drafts:
        write_csv(drafts / "loadings.csv", ["variable", *names], lines)
        rows.write(drafts)
        rows.result.save(drafts / "model.npz")
        write_report(drafts / "report.pdf", arguments.table.name, told, rows, choice)
