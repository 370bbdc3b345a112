"""The fit of an analysis. Its rows are filled and screened once, also for the choice of k."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.choices import FITS, SCREENED, Choices, recoded_variables
from stiefel_spca.analysis.sheet import LABEL, Sheet
from stiefel_spca.certificates import Certificate, certify
from stiefel_spca.checks import generator
from stiefel_spca.data.axes import APPROXIMATE, leading_axes
from stiefel_spca.data.missing import IncompleteBlock, IncompleteTable
from stiefel_spca.factories.robust import problem_of_kept
from stiefel_spca.models.losses import LOSSES, Truncated
from stiefel_spca.models.penalties import Cardinality
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation.inputs import Input, checked_input
from stiefel_spca.preparation.steps import (
    USUAL_FRACTION,
    classified,
    filled,
    recoded_for_fit,
    scaled,
    screened,
)
from stiefel_spca.results.result import Result, Status
from stiefel_spca.robust.scales import robust_columns
from stiefel_spca.selection.components import (
    ComponentChoice,
    choice_among,
    choose_components,
    first_count,
)
from stiefel_spca.solvers.solve import solve

_LEAST_SQUARES = ("geometric", "gaussian")
_SCREE = 10  # a scree plot has at least this many components,
_BEYOND = 3  # and at least this many more than were fitted


class Fitted(NamedTuple):
    """A result, and what was learnt on the way to it."""

    result: Result
    choice: ComponentChoice | None  # None if k was given
    scree: Array  # the shares of the first principal components of the rows as they were fitted
    fraction: float | None  # the inlier fraction of the screening, if there was one
    spared: list[Any]  # the classes of the label for which that was raised
    certificate: Certificate | None


def recoded_table(table: Sheet, choices: Choices) -> Sheet:
    """The table after the steps."""
    if not choices.steps:
        return table
    is_recoded = np.isin(table.variables, recoded_variables(table))
    values = table.values.astype(float)
    values[:, is_recoded] = recoded_for_fit(choices.steps, values[:, is_recoded])
    return replace(table, values=values)


def fitted(table: Sheet, choices: Choices, begin: Callable[[str], None]) -> Fitted:
    """Fit a table that has been recoded. The result takes rows that have not."""
    counts = choices.counts
    penalty = Cardinality(counts if len(counts) > 1 else counts[0]) if counts else None
    weights = choices.weights
    if table.is_empty.any():
        weights = ~table.is_empty * (1.0 if weights is None else weights)
    options: dict[str, Any] = {"scale": choices.scale, "sample_weight": weights, "missing": "fit"}
    if table.factors:
        options["categories"] = [table.key(name) for name in table.factors]

    # 1. Fill and screen the rows, if the fit leaves any out.
    begin("screening")
    fraction, kept = None, None
    spared: list[Any] = []
    if choices.fit in SCREENED:
        given = _filled(checked_input(table.X, choices.k or 1, True, **options), choices)
        kept, groups, fraction, spared = _screened(given, table, choices.inlier_fraction)

    # 2. Choose k, on the rows that will be fitted.
    begin("choosing k")
    choice = None
    if choices.k is None and kept is not None:
        choice = choice_among(scaled(kept, robust=False), generator(0))
    elif choices.k is None:
        choice = choose_components(table.X, robust=choices.fit not in _LEAST_SQUARES, **options)
    k = choices.k or (choice.k if choice else 0) or 1

    # 3. Solve, and prove the supports if asked.
    begin("fitting")
    if kept is None:
        more = {"cells": True} if choices.cells else {}
        problem = FITS[choices.fit](table.X, k, penalty=penalty, **options, **more)
    else:
        loss = LOSSES.get(choices.fit, Truncated())
        problem = problem_of_kept(_for_components(kept, k), groups, k, loss, penalty)
    result = solve(problem)
    if result.status == Status.INTERRUPTED:
        raise KeyboardInterrupt
    certificate = None
    if choices.certify:
        result, certificate = _certified(problem, result)
    scree = _scree(problem, result)
    return Fitted(result._recoding(choices.steps), choice, scree, fraction, spared, certificate)


def _filled(given: Input, choices: Choices) -> Input:
    """The filled rows that `robust_pca` would screen. Until k is chosen, an estimate stands in."""
    given = scaled(classified(given), robust=True)
    if choices.k is None and given.has_numbers:
        table = given.table
        if not given.is_complete:
            medians = robust_columns(table, given.kinds).centers.ravel()
            table = IncompleteTable(table).then(partial(_holding, medians))
        given = given.for_components(first_count(given._replace(table=table), generator(0)) or 1)
    return filled(given, cells=choices.cells)


def _holding(values: Array, strip: IncompleteBlock) -> IncompleteBlock:
    """A strip with these values in its missing cells."""
    return strip.blanked(values).about(None)


def _for_components(kept: Input, k: int) -> Input:
    """Screened rows for another k, on which the weight of a filled cell depends."""
    kept = kept.for_components(k)
    transform = kept.transform
    if transform.imputer is None:
        return kept
    epsilon = transform.imputer.noise_share(kept.k, transform.real_scale[:: transform.field.beta])
    return kept._replace(transform=replace(transform, epsilon=epsilon))


def _screened(
    given: Input, table: Sheet, asked: float | None
) -> tuple[Input, Array, float, list[Any]]:
    """The rows that are kept, their groups, the fraction, and the classes that it was raised for.

    Unless a fraction is `asked` for, no class of the label may be mostly left out. That is rare,
    and only then are the rows screened again.
    """
    fraction = asked or USUAL_FRACTION
    spared: list[Any] = []
    label = next((column for column in table.aside.values() if column.reason == LABEL), None)
    factor = None if asked or label is None else label.factor()
    while True:
        kept, groups = screened(given, fraction, generator(0))
        if factor is None or factor.is_identifier or fraction == 1:
            return kept, groups, fraction, spared
        sizes = Counter(factor.codes.tolist())
        lost = []
        for code, count in Counter(factor.codes[groups != 0].tolist()).items():
            most = 0.2 if factor.levels[code] in spared else 0.5  # of the class, left out
            if code >= 0 and sizes[code] > 1 and count > most * sizes[code]:
                lost.append(factor.levels[code])
        if not lost:
            return kept, groups, fraction, spared
        spared += [level for level in lost if level not in spared]
        fraction = float(np.ceil(50 + 50 * fraction)) / 100  # halfway to all


def _certified(problem: Problem, result: Result) -> tuple[Result, Certificate]:
    """The better of the result and any that the proof meets. The bound holds for both."""
    found = certify(problem, result)
    if found.better is None:
        return result, found
    return found.better, Certificate(found._better_value, found.bound, False)


def _scree(problem: Problem, result: Result) -> Array:
    fit = problem._model.fit
    table = fit.described(fit.evaluate(result.point))
    count = min(max(_SCREE, problem.k + _BEYOND), table.p, table.n)
    axes = leading_axes(table, count, APPROXIMATE).vectors
    shares = table.field.principal(table.score_covariance(axes))[0] / table.total_variance()
    return shares[: max(np.count_nonzero(shares > 1e-12), problem.k)]
