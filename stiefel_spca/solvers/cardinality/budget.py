"""Sharing a total number of non-zeros among the components.

Non-zeros move from one component to another, at first many at once and in the end singly. What a
move would gain is estimated from the present point, and the most promising ones are solved.
"""

from collections.abc import Callable, Iterator

import numpy as np

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data import Table
from stiefel_spca.models.fits.adjusted import expected_gains, innovations
from stiefel_spca.models.model import Evaluation

_PAIRS = 3  # moves of one size that may fail before the size is halved
_COMPONENTS_SOLVED = 160  # in all the trials together, which bounds the time for any k
_FEWEST_TRIALS = 8
_LEAST_GAIN = 1e-6  # relative; less may be the error of a rough polish


def shared_out(
    table: Table, counts: Array, least: int, solved: Callable[[Array], Evaluation]
) -> Iterator[Array]:
    """Ever better points with the same sum of counts, of which the first has these `counts`.

    `solved` finds a point for given counts; its cost is minus the adjusted variance.
    """
    best = solved(counts)
    yield best.point
    tried = {counts.tobytes()}
    most_trials = max(_COMPONENTS_SOLVED // len(counts), _FEWEST_TRIALS)
    size = (counts.max() - least + 1) // 2
    margins = _margins(table, best.point)
    while size:
        for moved in _moves(counts, *margins, size, least):
            if moved.tobytes() in tried:
                continue
            if len(tried) > most_trials:
                return
            tried.add(moved.tobytes())
            trial = solved(moved)
            if trial.cost < best.cost - _LEAST_GAIN * abs(best.cost):
                best, counts = trial, moved
                margins = _margins(table, best.point)
                yield best.point
                break
        else:
            size //= 2


def _margins(table: Table, point: Array) -> tuple[Array, Array]:
    """In row d, about what each component gains with d variables more, and loses with d fewer."""
    field = table.field
    images = table.product(point)
    variances, combinations = innovations(field, dagger(point) @ images)
    squares = field.squared_moduli(images @ combinations)  # |M_j u_j|², for the deflated M_j
    explained = squares / np.where(variances > 0, variances, np.inf)
    diagonals = table.variances()[:, None] - (np.cumsum(explained, axis=1) - explained)
    weights = field.squared_moduli(point)
    gains = np.where(weights > 0, 0.0, expected_gains(variances - diagonals, squares))
    losses = np.where(weights > 0, weights * np.maximum(variances - diagonals, 0), np.inf)
    return _running_sums(-np.sort(-gains, axis=0)), _running_sums(np.sort(losses, axis=0))


def _running_sums(terms: Array) -> Array:
    return np.vstack([np.zeros(terms.shape[1]), np.cumsum(np.nan_to_num(terms, posinf=0), axis=0)])


def _moves(counts: Array, gains: Array, losses: Array, size: int, least: int) -> Iterator[Array]:
    """Counts after moves of up to `size`: all that promise a gain at once, then the best singly."""
    p, k = len(gains) - 1, len(counts)
    givers, takers = np.nonzero(~np.eye(k, dtype=bool))
    amounts = np.minimum(np.minimum(counts[givers] - least, p - counts[takers]), size)
    estimates = gains[amounts, takers] - losses[amounts, givers]
    order = np.argsort(-estimates, kind="stable")
    order = order[amounts[order] > 0]

    def after(counts: Array, move: int) -> Array:
        moved = counts.copy()
        moved[givers[move]] -= amounts[move]
        moved[takers[move]] += amounts[move]
        return moved

    together = counts
    for move in order[estimates[order] > 0]:
        pair = [givers[move], takers[move]]
        if (together[pair] == counts[pair]).all():
            together = after(together, move)
    yield together
    for move in order[:_PAIRS]:
        yield after(counts, move)
