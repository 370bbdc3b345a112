"""All that an analysis has found, as records. `words.py` and `pages.py` present them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.choices import Choices, constant_variables
from stiefel_spca.analysis.groups import Group, groups_of
from stiefel_spca.analysis.meanings import Axes, axes_of
from stiefel_spca.analysis.scored_rows import Rows
from stiefel_spca.analysis.sheet import Sheet
from stiefel_spca.analysis.sheet_fit import Fitted, fitted, recoded_table
from stiefel_spca.checks import warn
from stiefel_spca.preparation.steps import USUAL_FRACTION
from stiefel_spca.results.result import ConvergenceWarning

_UNSETTLED = "the components had not fully settled, so their figures may be inexact"


@dataclass(frozen=True, eq=False)
class Findings:
    """What was asked, what was fitted, and what that shows of the rows and the columns."""

    choices: Choices
    fitted: Fitted
    rows: Rows
    weights: Array  # of the rows: the user's, and zero for those that were left out
    groups: list[Group]
    axes: Axes
    constant: list[str]
    skewed: list[str]
    corrupt: Array  # (n, v) bool: the cells that were found corrupt, if any were looked for
    cautions: list[str]  # the facts of any warnings


def findings_of(
    table: Sheet, choices: Choices, rate: float, begin: Callable[[str], None]
) -> Findings:
    """Fit a table and read the fit. Warnings are given again, in the table's own terms."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        recoded = recoded_table(table, choices)
        fit = fitted(recoded, choices, begin)
        if fit.choice is not None and not fit.choice.k:
            warn("no component stands out from noise, so the one fitted may be chance")
        result = fit.result
        if table.missing or table.codes:
            result.parameters["missing_marks"] = table.missing, table.codes
        begin("checking the rows")
        rows = Rows(result, table, rate)
    cautions = []
    given = {table.reworded(str(each.message)): each.category for each in caught}
    for message, category in given.items():
        warn(message, category)
        if issubclass(category, UserWarning):
            cautions.append(
                _UNSETTLED if category is ConvergenceWarning else message.split("; ")[0]
            )

    weights = np.ones(len(table.lines)) if choices.weights is None else choices.weights
    weights = weights * (result.parameters.get("groups", 0) == 0) * ~table.holes.all(axis=1)
    most = None  # the share of the rows beyond which a group is fitted
    if fit.fraction is not None and fit.fraction > 0.5:
        most = 1 - (choices.inlier_fraction or USUAL_FRACTION)
    corrupt = np.zeros(table.holes.shape, bool)
    if choices.cells:
        corrupt = result.outlying_cells(table.rows)
    return Findings(
        choices,
        fit,
        rows,
        weights,
        groups_of(rows, most),
        axes_of(rows, recoded, weights),
        constant_variables(recoded),
        _skewed(rows, recoded),
        corrupt,
        cautions,
    )


def _skewed(rows: Rows, recoded: Sheet) -> list[str]:
    if rows.axis is not None or not recoded.is_real:
        return []
    usual = recoded.values[rows.usual(2000)].T
    is_skewed = np.array([_is_skewed(column[~np.isnan(column)]) for column in usual])
    return list(compress(recoded.variables, is_skewed & recoded.is_measured))


def _is_skewed(values: Array) -> bool:
    """Whether these are amounts, not ratings, and their 95% quantile is over 4 medians.

    For normal values that are not negative, the ratio is at most about 2. Outliers barely move it.
    """
    if len(np.unique(values)) <= 20 or values.min() < 0:
        return False
    return bool(np.quantile(values, 0.95) > 4 * np.median(values))
