"""What the user has asked of an analysis, checked against the table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.sheet import ASKED, CLASSIFYING, LABEL, WEIGHTS, Sheet, as_list
from stiefel_spca.checks import flag, named, row_weights, whole_number
from stiefel_spca.data.columns import constant_columns
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.factories import geometric_pca, probabilistic_pca, robust_pca
from stiefel_spca.factories.probabilistic import MODELS
from stiefel_spca.models.losses import LOSSES
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation.recoding import Logarithm, StandardNormalVariate, Step

FITS: dict[str, Callable[..., Problem]] = {
    "robust": robust_pca,
    "geometric": geometric_pca,
    **{name: partial(robust_pca, loss=loss) for name, loss in LOSSES.items()},
    **{name: partial(probabilistic_pca, model=name) for name in MODELS},
}
SCREENED = ("robust", "truncated", "cauchy", "geman-mcclure")
# A column with more levels would drown the others, and is fitted only if the user names it.
_MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class Choices:
    """The arguments of `analyse`, as a fit takes them."""

    k: int | None
    counts: list[int]  # of variables: none, one for all the components, or one for each
    fit: str
    inlier_fraction: float | None
    scale: bool
    steps: tuple[Step, ...]
    cells: bool
    weights: Array | None
    certify: bool


def checked_choices(
    table: Sheet,
    k: Any,
    *,
    nonzeros: Any,
    fit: Any,
    inlier_fraction: Any,
    scale: Any,
    log: Any,
    snv: Any,
    cells: Any,
    weights: Any,
    certify: Any,
) -> Choices:
    """Refuse what does not suit the table, or another choice."""
    option = table.option
    fit = named({name: name for name in FITS}, fit, "fit")
    k = None if k is None else whole_number(k, option("k").rstrip("="))
    counts = [] if nonzeros is None else as_list(nonzeros)
    counts = [whole_number(count, option("nonzeros").rstrip("=")) for count in counts]
    if k and len(counts) not in (0, 1, k):
        raise ValueError(
            f"{option('nonzeros')} has {len(counts)} counts for {option('k', k)}; pass one, or {k}"
        )
    if inlier_fraction is not None and not (
        isinstance(inlier_fraction, int | float) and 0.5 <= inlier_fraction <= 1
    ):
        given = option("inlier_fraction", inlier_fraction)
        raise ValueError(f"{given} is not valid; pass from 0.5 to 1")
    choices = Choices(
        k or (len(counts) if len(counts) > 1 else None),
        counts,
        fit,
        inlier_fraction,
        flag(scale, "scale"),
        _steps(table, log, flag(snv, "snv")),
        flag(cells, "cells"),
        _weights(table, weights),
        flag(certify, "certify"),
    )
    _check_pairings(table, choices)
    _check_size(table, choices)
    check_steps(table, choices.steps)
    return choices


def category_names(table: Sheet, categories: Any) -> list[str]:
    """The columns to fit as categories. A table with too few numbers has all of its own fitted."""
    if not isinstance(categories, bool | np.bool_):
        try:
            names = table.headings_of(categories)
        except ValueError as error:
            raise ValueError(f"{table.title}: {error}") from None
        for name in names:
            if name in table.aside and table.aside[name].reason in (ASKED, LABEL, WEIGHTS):
                raise ValueError(
                    f"{name!r} is set aside as {table.aside[name].reason}, and cannot be fitted "
                    f"too; take it out of {table.option('categories')}"
                )
        return names
    if not categories and len(table.variables) - len(constant_variables(table)) > 1:
        return []
    columns = table.aside.items()
    factors = {name: column.factor() for name, column in columns if column.reason in CLASSIFYING}
    return [
        name
        for name, factor in factors.items()
        if 0 < len(factor.levels) <= _MOST_LEVELS and not factor.is_identifier
    ]


def constant_variables(table: Sheet) -> list[str]:
    """The variables that have one value in all the rows. An infinite cell is refused."""
    if not table.variables:
        return []
    infinite = np.argwhere(np.isinf(table.values))
    if infinite.size:
        row, j, *_ = infinite[0].tolist()
        raise ValueError(
            f"{table.title}: {table.place(row)} is infinite under {table.variables[j]!r}; "
            "correct or empty that cell"
        )
    is_constant = constant_columns(read_rows(table.values, missing=True)[0])[0]
    return list(compress(table.variables, is_constant))


def recoded_variables(table: Sheet) -> list[str]:
    """The variables that the steps see: all but the categories without an order."""
    nominal = {name for name, factor in table.factors.items() if not factor.is_ordered}
    return [name for name in table.variables if name not in nominal]


def logged_variables(table: Sheet, steps: tuple[Step, ...]) -> list[str]:
    """The variables whose logarithms the steps take."""
    logarithms = (step for step in steps if isinstance(step, Logarithm))
    return [
        name for step in logarithms for name in compress(recoded_variables(table), step.columns)
    ]


def check_steps(table: Sheet, steps: tuple[Step, ...]) -> None:
    """Refuse a table that the steps cannot recode, and name the cell as the user knows it."""
    log, snv = table.option("log"), table.option("snv", True)
    if steps and not table.is_real:
        raise ValueError(
            f"{log} and {snv} take real numbers, and {table.title} has others; leave them out"
        )
    for name in logged_variables(table, steps):
        column = table.values[:, table.variables.index(name)]
        for row in np.flatnonzero(column <= 0).tolist():
            raise ValueError(
                f"{table.title}: {table.place(row)} has {column[row]:g} under {name!r}, which has "
                f"no logarithm; correct or empty the cell, or fit that column without {log}"
            )


def _steps(table: Sheet, log: Any, snv: bool) -> tuple[Step, ...]:
    prefix = f"{table.option('log')} takes variables of {table.title}, but"
    try:
        names = table.headings_of(log)
    except ValueError as error:
        raise ValueError(f"{prefix} {error}") from None
    for name in names:
        if name in table.aside or name in table.factors:
            raise ValueError(f"{prefix} {name!r} is not fitted as numbers; leave it out")
    if snv and table.factors:
        raise ValueError(f"{table.option('snv', True)} takes no categories; drop one of the two")
    steps: list[Step] = []
    if names:
        steps.append(Logarithm(np.isin(recoded_variables(table), names)))
    if snv:
        steps.append(StandardNormalVariate())
    return tuple(steps)


def _weights(table: Sheet, weights: Any) -> Array | None:
    """The weights in the column that was set aside for them, or else those that were passed."""
    name = next((name for name, column in table.aside.items() if column.reason == WEIGHTS), None)
    if name is None:
        return None if weights is None else row_weights(weights, table.X, len(table.lines))
    column = table.aside[name]
    cure = "a weight is a number, zero or more"
    if column.numbers is None:
        raise ValueError(f"{table.title}: the weights under {name!r} hold text; {cure}")
    for row in np.flatnonzero(~(np.isfinite(column.numbers) & (column.numbers >= 0))).tolist():
        cell = repr(column.cells[row]) if column.cells[row] else "nothing"
        raise ValueError(f"{table.title}: {table.place(row)} has {cell} under {name!r}; {cure}")
    if not column.numbers.any():
        raise ValueError(f"{table.title}: the weights under {name!r} are all zero; raise some")
    return column.numbers


def _check_pairings(table: Sheet, choices: Choices) -> None:
    option, fit = table.option, choices.fit
    chosen, certify = option("fit", fit), option("certify", True)
    if choices.inlier_fraction is not None and fit not in SCREENED:
        raise ValueError(f"{chosen} leaves out no rows; drop {option('inlier_fraction')}")
    if choices.cells and fit not in (*SCREENED, *LOSSES):
        raise ValueError(f"{chosen} trusts every cell; drop it, or {option('cells', True)}")
    if table.factors and fit in MODELS:
        raise ValueError(f"{chosen} is a law of numbers, and fits no categories; drop it")
    if choices.certify and not (choices.counts and fit in ("robust", "truncated", "geometric")):
        raise ValueError(
            f"{certify} judges a choice of variables by least squares; pass {option('nonzeros')}, "
            "and the robust or the geometric fit"
        )
    if choices.certify and not table.factors and (choices.cells or table.holes.any()):
        raise ValueError(
            f"{certify} needs every cell, and some are missing or may be discounted; fit without "
            "it, and then certify a fit to filled.csv"
        )


def _check_size(table: Sheet, choices: Choices) -> None:
    option, n = table.option, len(table.values)
    constant = set(constant_variables(table))
    varying = [name for name in table.variables if name not in constant]
    if n < 3 or len(varying) < 2:
        cure = "--transpose" if table.path else "pass X.T"
        raise ValueError(
            f"{table.title} has {n} rows of {len(varying)} columns that vary; pass at least 3 rows "
            f"of 2, with samples in rows, or {cure}"
        )
    nominal = [factor for factor in table.factors.values() if not factor.is_ordered]
    most = min(n - 1, len(varying) + sum(max(len(factor.levels) - 2, 0) for factor in nominal))
    if (choices.k or 0) > most:
        raise ValueError(
            f"{choices.k} components are too many for {n} rows of {len(varying)} variables; pass "
            f"{option('k', most)} at most"
        )
    count = max(choices.counts, default=0)
    if count > len(varying):
        raise ValueError(
            f"{option('nonzeros', count)} exceeds the {len(varying)} variables; lower it"
        )
