"""The estimate of the false discovery proportion, and the choice of L, T and v that it guides.

Row t − 1 of a (T, p) array of votes holds K·Φ_t, and a threshold b, called a bar, stands for the
voting level v = b/K. Votes are integers, so the test Φ > v never depends on rounding.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array


class Choice(NamedTuple):
    """A stop T and a bar, with the (p,) votes at T and the estimated FDP of those above the bar."""

    stop: int
    bar: int
    votes: Array
    fdp: float


def deflated_occurrences(votes: Array, experiments: int, dummies: int) -> Array:
    """Φ′_T = Σ_t (1 − e_t/D_t) Δ_t: each gain in occurrence, less the share due to chance.

    Here Δ_t = Φ_t − Φ_{t−1}, and e_t = (p − Σ_j Φ_t(j))/(L − t + 1) is the expected number of false
    variables between two dummies. D_t sums Δ_t over the variables with Φ_T > ½. A stage with
    D_t = 0 contributes nothing.
    """
    stop, p = votes.shape
    gains = np.diff(votes, axis=0, prepend=0) / experiments
    expected = (p - votes.sum(axis=1) / experiments) / (dummies - np.arange(stop))
    observed = gains[:, 2 * votes[-1] > experiments].sum(axis=1)
    chance = np.divide(expected, observed, out=np.ones(stop), where=observed > 0)
    return (1 - chance) @ gains


def estimated_fdp(votes: Array, experiments: int, dummies: int, bars: Array) -> Array:
    """For each bar, the mean of 1 − Φ′_T over the variables above it: at most 1, and 0 for none."""
    chosen = votes[-1] > bars[:, None]
    false = chosen @ (1 - deflated_occurrences(votes, experiments, dummies))
    return np.minimum(1, false / np.maximum(1, chosen.sum(axis=1)))


def enough_dummies(first_votes: Array, experiments: int, dummies: int, fdr: float) -> bool:
    """Whether the estimate at v = ¾ and T = 1 is within the target."""
    bar = np.array([0.75 * experiments])
    return bool(estimated_fdp(first_votes[None], experiments, dummies, bar)[0] <= fdr)


def largest_selection(
    votes_at: Callable[[int], Array], experiments: int, dummies: int, last_stop: int, fdr: float
) -> Choice:
    """Raise T until even a unanimous vote misses the target, and keep the largest set within it.

    Ties go to the higher bar, then to the later stop. If T = 1 already fails, the choice is T = 0,
    where nothing has a vote.
    """
    bars = np.arange(experiments // 2, experiments)
    history = [votes_at(1)]
    best = Choice(0, experiments - 1, np.zeros_like(history[0]), 0.0)
    best_rank = (0, 0)  # the size of the selection, then the bar
    for stop in range(1, last_stop + 1):
        if stop > 1:
            history.append(votes_at(stop))
        estimates = estimated_fdp(np.array(history), experiments, dummies, bars)
        if estimates[-1] > fdr:
            break
        for bar, fdp in zip(bars.tolist(), estimates.tolist(), strict=True):
            rank = int(np.count_nonzero(history[-1] > bar)), bar
            if fdp <= fdr and rank >= best_rank:
                best, best_rank = Choice(stop, bar, history[-1], fdp), rank
    return best
