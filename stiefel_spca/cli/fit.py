"""`stiefel-spca fit`: from a table to components, outliers and a report."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

import stiefel_spca as spca
from stiefel_spca.algebra import Array
from stiefel_spca.checks import share, warn, whole_number
from stiefel_spca.cli.groups import Screening
from stiefel_spca.cli.options import FITS, add_table_options, say, table_from
from stiefel_spca.cli.output import Output
from stiefel_spca.cli.rows import (
    Rows,
    add_output_options,
    check_steps,
    of_the_steps,
    of_the_table,
)
from stiefel_spca.cli.tables import Sheet
from stiefel_spca.cli.tables.formats import FORMATS
from stiefel_spca.cli.tables.sheet import in_words
from stiefel_spca.files import write_csv
from stiefel_spca.preparation.recoding import Logarithm, StandardNormalVariate, Step
from stiefel_spca.preparation.steps import recoded_for_fit
from stiefel_spca.progress import stages
from stiefel_spca.results.labels import real_columns

_FITS = {"robust": spca.robust_pca} | FITS
_LEAST_SQUARES = ("geometric", "gaussian")
_SCREENED = ("robust", "truncated", "cauchy", "geman-mcclure")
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
    counts = "variables in each component: one count, or one for each (default: all)"
    add("--nonzeros", type=int, nargs="+", default=[], metavar="M", help=counts)
    add(
        "--fit",
        type=str.lower,
        choices=_FITS,
        default="robust",
        metavar="FIT",
        help=f"{', '.join(_FITS)} (default: robust; geometric is ordinary PCA)",
    )
    least = "the least share of the rows to fit, from 0.5 to 1 (default: 0.75, or as --label needs)"
    add("--inlier-fraction", type=float, metavar="F", help=least)
    logged = "columns to replace by their logarithms, here and in apply"
    add("--log", nargs="+", action="extend", default=[], metavar="COLUMN", help=logged)
    add("--snv", action="store_true", help="centre and scale each row, here and in apply")
    add("--no-scale", action="store_true", help="keep the columns' units, as for spectra")
    add("--label", metavar="COLUMN", help="a column that colours the scores, and is not fitted")
    add_output_options(parser, "results")
    add_table_options(parser)


def _fit(arguments: argparse.Namespace) -> None:
    _check_options(arguments)
    share(arguments.rate, "--rate")
    output = Output(arguments.out, "fit", FILES, arguments.overwrite)
    output.check(arguments.table)
    given = table = table_from(arguments.table, arguments, label=arguments.label)
    steps = _steps(given, arguments)
    check_steps(given, steps, arguments.table)
    if steps:
        table = replace(given, values=recoded_for_fit(steps, given.values))
    constant = _constant(table)
    _check_size(table, len(constant), arguments)
    method = [of_the_table(table), *of_the_steps(steps, table.variables)]
    if constant:
        method.append(
            f"Constant here: {in_words('', constant, 8)}. Such a column has no weight, and a new "
            "row in which it has changed is flagged."
        )
    unasked = [c for c in table.aside.values() if c.reason not in ("asked", "the label", "empty")]
    if any(column.numbers is not None for column in unasked):
        say("To fit a column of numbers that was set aside, name it after --keep.")
    say("\n".join(method))
    with stages(4) as begin:
        with warnings.catch_warnings(record=True) as caught:
            result, choice, of_groups = _fitted(table, arguments, begin)
            if choice is not None and not choice.k:
                warn("no component stands out from noise, so the one fitted may be chance")
            result = result._recoding(steps)
            if arguments.missing or given.codes:
                result.parameters["missing_marks"] = arguments.missing, given.codes
            begin("checking the rows")
            rows = Rows(result, given, arguments.rate, is_new=False)
        cautions = list(dict.fromkeys(table.reworded(str(each.message)) for each in caught))
        for message in cautions:
            warn(message)
        decisions = [*_of_the_columns(table, rows, arguments), *_of_the_fit(choice, arguments)]
        findings = [_of_the_shares(result), *of_groups, rows.verdict()]
        say("\n".join([*decisions, *findings]))
        begin("writing")
        findings += [f"Caution: {message.split('; ')[0]}" for message in cautions]
        method = [*table.account(), *method, *decisions]
        with output.drafts() as drafts:
            _write(drafts, f"Components of {arguments.table.name}", rows, findings, method, choice)
    say(f"\n{rows.summary()}\n")
    say(f"Wrote {in_words('', FILES)} in {arguments.out}")


def _fitted(
    table: Sheet, arguments: argparse.Namespace, begin: Callable[[str], None]
) -> tuple[spca.Result, Any, list[str]]:
    """The result, the choice of k if there was one, and what there is to say of groups."""
    options: dict[str, Any] = {"scale": not arguments.no_scale, "missing": "fit"}
    X, counts = table.X, arguments.nonzeros
    k = arguments.k or (len(counts) if len(counts) > 1 else None)
    choice: Any = None
    penalty = spca.Cardinality(counts if len(counts) > 1 else counts[0]) if counts else None

    def fit(**more: Any) -> spca.Result:
        problem = _FITS[arguments.fit](X, k or choice.k or 1, penalty=penalty, **options, **more)
        if (result := spca.solve(problem)).status == spca.Status.INTERRUPTED:
            raise KeyboardInterrupt
        return result

    begin("choosing k")
    if k is None:
        choice = spca.choose_components(X, robust=arguments.fit not in _LEAST_SQUARES, **options)
    begin("fitting")
    if arguments.fit not in _SCREENED:
        return fit(), choice, []
    screening = Screening(table, arguments.inlier_fraction, options["scale"])
    result = screening.fitted(fit)
    if choice is not None and screening.fits_a_minority:
        # That choice left out rows which are fitted, and which may need a component.
        before, kept = choice.k, 1.0 * (result.parameters["groups"] == 0)
        choice = spca.choose_components(X, sample_weight=kept, **options)
        result = result if choice.k == before else screening.fitted(fit)
    return result, choice, screening.account(result)


def _check_options(arguments: argparse.Namespace) -> None:
    k, counts, fraction = arguments.k, arguments.nonzeros, arguments.inlier_fraction
    for flag, count in [*[("-k", k)] * (k is not None), *(("--nonzeros", m) for m in counts)]:
        whole_number(count, flag)
    if k and len(counts) not in (0, 1, k):
        raise ValueError(f"--nonzeros has {len(counts)} counts for -k {k}; pass one, or {k}")
    if fraction is not None and not 0.5 <= fraction <= 1:
        raise ValueError(f"--inlier-fraction {fraction:g} is not valid; pass from 0.5 to 1")
    if fraction is not None and arguments.fit not in _SCREENED:
        raise ValueError(f"--fit {arguments.fit} leaves out no rows; drop --inlier-fraction")


def _steps(table: Sheet, arguments: argparse.Namespace) -> tuple[Step, ...]:
    log = np.zeros(len(table.variables), bool)
    if arguments.log:
        from stiefel_spca.cli.tables.columns import places_of

        try:
            log[places_of(arguments.log, table.variables)] = True
        except ValueError as error:
            raise ValueError(f"--log takes variables of {arguments.table}, but {error}") from None
    return (Logarithm(log),) * bool(log.any()) + (StandardNormalVariate(),) * arguments.snv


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
    if (k := arguments.k or len(arguments.nonzeros)) > (most := min(n - 1, p)):
        raise ValueError(
            f"{k} components are too many for {n} rows of {p} variables; pass -k {most} at most"
        )
    if (count := max(arguments.nonzeros, default=0)) > p:
        raise ValueError(f"--nonzeros {count} exceeds the {p} variables; lower it")


def _of_the_columns(table: Sheet, rows: Rows, arguments: argparse.Namespace) -> Iterator[str]:
    """Their scaling, and what another treatment might suit."""
    if arguments.no_scale:
        yield "Kept the columns in their own units."
    else:
        hint = " (spectra often take --no-scale)" * (rows.axis is not None)
        yield f"Scaled each column by its spread, so that units do not matter{hint}."
    if rows.axis is not None and rows.axis.others.size:
        others = in_words("", [table.variables[j] for j in rows.axis.others])
        yield f"Fitted {others} along with the spectra (or name them after --ignore)."
    if rows.axis is None and table.values.ndim == 2 and table.values.dtype.kind != "c":
        usual = table.values[rows.usual(2000)].T
        known = (column[~np.isnan(column)] for column in usual)
        if skewed := list(compress(table.variables, map(_is_skewed, known))):
            yield (
                f"Strongly skewed, so that large values weigh heavily: {in_words('', skewed, 8)} "
                "(--log may suit those that are above zero)."
            )


def _is_skewed(values: Array) -> bool:
    """Whether these are amounts, not ratings, and their 95% quantile is over 4 medians.

    That of a normal law without negative values is at most about 2. Outliers do not sway it.
    """
    if len(np.unique(values)) <= 20 or values.min() < 0:
        return False
    return bool(np.quantile(values, 0.95) > 4 * np.median(values))


def _of_the_fit(choice: Any, arguments: argparse.Namespace) -> Iterator[str]:
    if choice is not None and choice.k:
        chosen = f"Chose {choice.k} component{'s' * (choice.k > 1)}"
        if choice.significant == choice.k:
            yield f"{chosen}, as no more stand out from noise (or pass -k)."
        else:
            slight = "as the rest are slight (or pass -k)"
            yield f"{chosen} of the {choice.significant} that stand out from noise, {slight}."
    kinds = {"robust": "robust PCA", "geometric": "ordinary PCA"}
    line = f"Fitted {kinds.get(arguments.fit, f'the {arguments.fit.title()} model')}"
    if counts := arguments.nonzeros:
        each = "each component" if len(counts) == 1 else "the components"
        line += f" with {in_words('', counts, 30)} variables in {each}"
    yield f"{line}."


def _of_the_shares(result: spca.Result) -> str:
    shares, weights = result.explained_variance_ratio, result.parameters.get("sample_weights")
    hold = "One component holds" if len(shares) == 1 else f"{len(shares)} components hold"
    whose = "all the rows"
    if weights is not None and not weights.all():
        whose = f"the {np.count_nonzero(weights):,} rows that were fitted"
    if weights is not None and np.ptp(weights[weights > 0]) > 0:
        whose += ", with less weight on the outlying ones"
    return f"{hold} {shares.sum():.1%} of the variance of {whose}."


def _write(
    folder: Path, title: str, rows: Rows, findings: list[str], method: list[str], choice: Any
) -> None:
    from stiefel_spca.cli.pages import write_report

    names, loadings = real_columns(rows.result.loadings)
    lines = (
        [name, *row] for name, row in zip(rows.variables, (loadings + 0.0).tolist(), strict=True)
    )
    write_csv(folder / "loadings.csv", ["variable", *names], lines)
    rows.write(folder)
    rows.result.save(folder / "model.npz")
    write_report(folder / "report.pdf", title, rows, findings, method, choice)
