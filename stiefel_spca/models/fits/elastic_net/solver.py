"""b_j = argmin bᴴ(S + λ₂I)b − 2Re(a_jᴴSb) + λ₁ⱼ‖b‖₁, for all columns at once.

ADMM (Xiao and Zhou, 2018) finds the support, and Newton's method finishes on it. From a warm start
the finish alone usually suffices. Levels are μ = λ₁/2, the bound on the residual.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.models.fits.elastic_net.active_set import ActiveSetNewton, runner_up
from stiefel_spca.models.fits.elastic_net.gram import Gram
from stiefel_spca.models.fits.elastic_net.stacks import TINY, dots, each, moduli, truncated

_ROUNDS = 60  # of ADMM for one solution, however many levels are tried
_STEPS_PER_ROUND = 25  # ADMM steps between two attempts to finish by Newton's method
_MOST_LEVELS = 40  # tried in the search for the level that gives a count
_RELAXATION = 1.6  # ADMM's over-relaxation, within the customary range of 1.5 to 1.8
_SLIGHT = 0.1  # under a greater ridge, no variables are nearly dependent
_DOMINANT = 10  # a variance dominates if it is this many times the ridge and a typical variance


class Solution(NamedTuple):
    """A stack of coefficients, and for each column its level and whether it is optimal."""

    b: Array
    levels: Array
    solved: Array


class Splitting:
    """ADMM on the split b = t, with the penalty ρ = 2cD for the `scales` D of the variables.

    It is written in the one variable w = t + y/ρ (Douglas and Rachford, 1956), where t is the
    proximal point of the two penalties at w, and b = v + (S + cD)⁻¹S(a − v) for v = 2t − w.
    """

    def __init__(self, gram: Gram, ridge: float, shifts: Array | float) -> None:
        self.gram = gram
        self.smooth = gram.smoother(shifts)
        self.weights = np.multiply.outer(shifts, gram.scales)
        self._divisors = self.weights + ridge

    def start(self, a: Array, t: Array) -> Array:
        """The w that would be a fixed point if t were the solution."""
        return t + self.gram.times(a - t) / self.weights[..., None]

    def sparse(self, w: Array, levels: Array | None = None, counts: Array | None = None) -> Array:
        """t, at given levels or at those that leave given counts."""
        lengths = moduli(w)
        sizes = lengths * self.weights
        levels = levels if counts is None else runner_up(sizes, counts)
        assert levels is not None
        excess = np.maximum(sizes - levels[:, None], 0)
        return w * (excess / (lengths * self._divisors + TINY))[..., None]

    def move(self, a: Array, w: Array, t: Array) -> Array:
        """The step of w: b − t, over-relaxed."""
        outside = w - t
        return _RELAXATION * (self.smooth(a - t + outside) - outside)


class ElasticNet:
    """The inner problem for one S and λ₂. It keeps no state: a warm start is an argument."""

    def __init__(self, gram: Gram, ridge: float) -> None:
        self.gram = gram
        self.ridge = ridge
        self.newton = ActiveSetNewton(gram, ridge)
        self.has_dominant = bool(gram.variances.max() > _DOMINANT * max(ridge, 1))

    def dense(self, a: Array) -> Array:
        """Ridge regression: the solution for λ₁ = 0."""
        return self.gram.ridged(a, self.ridge)

    def weighted(self, a: Array, levels: Array, warm: Array | None) -> Solution:
        """The solution at given levels μ > 0."""
        b = np.zeros_like(a) if warm is None else warm
        return self._at_levels(a, self.gram.times(a), levels, b, iter(range(_ROUNDS)))

    def counted(self, a: Array, counts: Array, warm: Array | None) -> Solution:
        """The solution at the level where entry counts[j] + 1 is about to enter, for counts < p.

        Entries that tie with the last one come in with it.
        """
        targets = self.gram.times(a)
        b = np.zeros_like(a) if warm is None else warm.copy()
        solution = Solution(b, np.zeros(len(a)), np.zeros(len(a), bool))
        attempts = []
        if self.has_dominant:
            attempts.append(self._from_ridge)
        if warm is not None or self.newton.contracts:
            attempts.append(self._from_warm)
        for attempt in [*attempts, self._bracketed]:
            open_ = np.flatnonzero(~solution.solved)
            if open_.size:
                found = attempt(a[open_], targets[open_], counts[open_], b[open_])
                for whole, part in zip(solution, found, strict=True):
                    whole[open_] = part
        return solution

    def untied(self, a: Array, solution: Solution, counts: Array) -> Array:
        """b within the counts. The last entries of a tie are dropped, and the rest solved again."""
        b = truncated(solution.b, counts)
        if b is solution.b:
            return b
        return self.newton.finish(self.gram.times(a), b, solution.levels, kept=moduli(b) > 0)[0]

    def _from_warm(self, a: Array, targets: Array, counts: Array, b: Array) -> Solution:
        return Solution(*self.newton.finish(targets, b, np.zeros(len(a)), counts))

    def _from_ridge(self, a: Array, targets: Array, counts: Array, b: Array) -> Solution:
        """Start from the variables that contribute most to the score of ridge regression.

        A dominant variable can enter at a high level with a tiny coefficient, and leave again at a
        lower one. Several levels may then give the count, and this start tends to find the least.
        """
        guess = truncated(self.dense(a) * np.sqrt(self.gram.variances)[:, None], counts)
        found = self._from_warm(a, targets, counts, self.newton.on_support(targets, guess))
        return found._replace(b=np.where(each(found.solved), found.b, b))

    def _at_levels(
        self, a: Array, targets: Array, levels: Array, b: Array, rounds: Iterator[int]
    ) -> Solution:
        """Alternate Newton's method and rounds of ADMM, until solved or out of `rounds`."""
        solution, _, solved = self.newton.finish(targets, b, levels)
        open_: Array = np.flatnonzero(~solved & b.any(axis=(1, 2)))
        if open_.size and self.ridge < _SLIGHT:
            t = self.newton.pivoted(targets[open_], b[open_], levels[open_])
            solution[open_], _, solved[open_] = self.newton.finish(targets[open_], t, levels[open_])
        open_ = np.flatnonzero(~solved)
        shifts: Array = np.ones(len(open_))
        t = solution[open_]
        outside = None
        while open_.size and next(rounds, None) is not None:
            split = Splitting(self.gram, self.ridge, shifts)
            own, bounds = a[open_], levels[open_]
            w = split.start(own, t) if outside is None else t + outside
            t = split.sparse(w, bounds)
            for _ in range(_STEPS_PER_ROUND):
                gap = split.move(own, w, t)
                w += gap
                previous, t = t, split.sparse(w, bounds)
            solution[open_], _, done = self.newton.finish(targets[open_], t, bounds)
            solved[open_] = done
            factors = self._imbalance(gap, t, t - previous, w - t)
            outside = ((w - t) / each(factors))[~done]
            shifts = (shifts * factors)[~done]
            open_, t = open_[~done], t[~done]
        return Solution(solution, levels, solved)

    def _imbalance(self, *stacks: Array) -> Array:
        """The factor on ρ that brings the relative primal and dual residuals together."""
        gap, t, move, outside = (dots(v * self.gram.scales[:, None], v) for v in stacks)
        primal, dual = gap / (t + gap + TINY), move / (outside + move + TINY)
        return np.clip(((primal + 1e-32) / (dual + 1e-32)) ** 0.25, 0.1, 10)

    def _bracketed(self, a: Array, targets: Array, counts: Array, b: Array) -> Solution:
        """Search for the level between one that leaves too many entries and one that does not."""
        solution = Solution(b.copy(), np.zeros(len(a)), np.zeros(len(a), bool))
        open_: Array = np.arange(len(a))
        rounds = iter(range(_ROUNDS))
        high = moduli(targets).max(axis=1)
        low = np.zeros_like(high)
        least = 10 * self.newton.allowed(targets, a).min(axis=1)  # a lower level is rounding error
        levels = runner_up(moduli(self.newton.scores(targets, b)), counts)
        for _ in range(_MOST_LEVELS):
            levels = np.maximum(levels, least)
            b, _, exact = self._at_levels(a, targets, levels, b, rounds)
            too_many = np.count_nonzero(moduli(b), axis=1) > counts
            low, high = np.where(too_many, levels, low), np.where(too_many, high, levels)
            finished, found, done = self.newton.finish(targets, b, levels, counts)
            # A low rank can leave no level with exactly that many entries.
            exhausted = ~too_many & (high - low <= least + 1e-9 * high)
            solution.b[open_], solution.levels[open_] = finished, found
            solution.solved[open_] = done | (exact & exhausted)
            going = ~done & ~exhausted & exact
            if not going.any():
                break
            guess = runner_up(moduli(self.newton.scores(targets, b)), counts)
            levels = np.where(low > 0, np.sqrt(low * high), np.clip(guess, high / 100, high / 2))
            open_, a, targets, counts, b, levels, low, high, least = (
                array[going] for array in (open_, a, targets, counts, b, levels, low, high, least)
            )
        return solution
