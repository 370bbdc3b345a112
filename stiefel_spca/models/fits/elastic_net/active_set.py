"""Finishing an elastic net on its support, by Newton's method on the optimality conditions.

With G = S + λ₂I, c = Sa and μ = λ₁/2, the minimiser of bᴴGb − 2Re(cᴴb) + λ₁‖b‖₁ has a residual
g = c − Gb with g_i = μ b_i/|b_i| on the support and |g_i| ≤ μ off it. In one equation, for any
d > 0: d·b = shrink(g + d·b, μ).
"""

from collections.abc import Callable

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array
from stiefel_spca.models.fits.elastic_net.gram import Gram
from stiefel_spca.models.fits.elastic_net.stacks import (
    TINY,
    each,
    moduli,
    solve_each,
)

_STEPS = 9  # Newton steps in one attempt to finish
_PLAIN_STEPS = 40  # the same, for the cheaper fixed-point steps that a large ridge allows
_PIVOTS = 30  # steps that change one entry of the support each
_TIED = 1e-9  # sizes with a smaller relative difference are tied


class ActiveSetNewton:
    """Semismooth Newton steps for all columns at once. Over ℝ, the right signs take one step."""

    def __init__(self, gram: Gram, ridge: float) -> None:
        self.gram = gram
        self.ridge = ridge
        self.tolerance = min(2000 * gram.precision, 2e-6)
        self._deviations = np.sqrt(np.where(gram.variances > 0, gram.variances, 1.0))
        # Under a ridge that outweighs S, b ← shrink(g + d·b, μ)/d contracts by a third or better.
        self.contracts = bool(gram.top <= 1.001 * ridge)
        # Otherwise d is well below the diagonal of G, because the curvature is far lower along
        # directions that exchange one correlated variable for another.
        own = np.full(gram.p, gram.top / 2) if self.contracts else 0.1 * gram.scales
        self._own = own[:, None]
        self.stiffness = ridge + own  # d, for each variable
        self._d = self.stiffness[:, None]

    def scores(self, targets: Array, b: Array) -> Array:
        """g + d·b, whose modulus exceeds μ on the support and nowhere else."""
        return targets - self.gram.times(b) + self._own * b

    def allowed(self, targets: Array, b: Array) -> Array:
        """The (k, p) errors in g that rounding can explain, each on its variable's own scale."""
        deviations = self._deviations
        reach = np.maximum(moduli(targets) / deviations, moduli(b) * deviations).max(axis=1)
        return np.outer(self.tolerance * reach, deviations)

    def finish(
        self,
        targets: Array,
        b: Array,
        levels: Array,
        counts: Array | None = None,
        kept: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        """b, μ, and which columns now satisfy the conditions; the others come back as they were.

        With `counts`, μ is an unknown too: the level at which one more entry is about to enter.
        With the mask `kept`, the other entries may not enter.
        """
        solution = b.copy()
        found = levels.copy()
        solved = np.zeros(len(b), bool)
        open_ = np.arange(len(b))  # the columns that are still being worked on
        allowed = self.allowed(targets, b)
        # Far from the solution, one step can admit very many correlated variables. A column whose
        # support grows beyond this is left to ADMM.
        most = 8 + 1.5 * np.count_nonzero(moduli(b), axis=1)
        if self.contracts or counts is not None:
            most[:] = np.inf
        for left in range(_PLAIN_STEPS if self.contracts else _STEPS, -1, -1):
            scores = self.scores(targets, b)
            sizes = moduli(scores) if kept is None else moduli(scores) * kept[open_]
            errors = allowed
            if counts is not None:
                levels = runner_up(sizes, counts[open_])
                if self.gram.is_graded:  # μ is no more exact than the variable that sets it
                    errors = allowed + (allowed * (sizes == levels[:, None])).max(axis=1)[:, None]
            # An entry that passes μ by mere rounding is tied with it, and stays out.
            excess = sizes - levels[:, None]
            excess *= excess > allowed
            shrunk = scores * (excess / np.maximum(sizes, TINY))[..., None]
            done = (moduli(shrunk - self._d * b) <= 2 * errors).all(axis=1)
            going = ~done & ((excess > 0).sum(axis=1) <= most[open_])
            if not going.all():
                closed = open_[done]
                solution[closed] = b[done] * (excess[done] > 0)[..., None]
                found[closed] = levels[done]
                solved[closed] = True
                open_, targets, allowed, scores, shrunk, sizes, excess, levels = (
                    array[going]
                    for array in (open_, targets, allowed, scores, shrunk, sizes, excess, levels)
                )
            if not (open_.size and left):
                break
            if self.contracts:
                b = shrunk / self._d
            else:
                b = self._step(targets, scores, sizes, excess, levels, counts is not None)
        return solution, found, solved

    def pivoted(self, targets: Array, b: Array, levels: Array) -> Array:
        """b after steps that change one entry of the support each (Osborne et al., 2000).

        With nearly dependent variables, full Newton steps cycle and ADMM converges very slowly.
        """
        lines = np.arange(len(b))
        allowed = self.allowed(targets, b)
        whole = np.zeros(len(b), bool)  # the columns whose last step had its full length
        for _ in range(_PIVOTS):
            residuals = targets - self.gram.times(b)
            sizes = moduli(residuals)
            excess = (sizes - levels[:, None] - allowed) * (moduli(b) == 0) * whole[:, None]
            if whole.all() and excess.max() <= 0:
                break
            at = lines, np.argmax(excess / self._deviations, axis=1)
            length = np.maximum(excess[at], 0) / (self.gram.variances[at[1]] + self.ridge)
            b = b.copy()
            b[at] += residuals[at] * (length / (sizes[at] + TINY))[:, None]
            sizes = moduli(b)
            reached = self._step(targets, b, sizes, self._d.T * sizes, levels, False)
            # The step ends where the first entry passes zero.
            squares = sizes**2
            along = np.vecdot(b, reached)
            shares = np.where(along < 0, squares / (squares + np.abs(along) + TINY), 1)
            at = lines, shares.argmin(axis=1)
            b = b + each(shares[at]) * (reached - b)
            whole = shares[at] == 1
            b[at] *= whole[:, None]
        return b

    def on_support(self, targets: Array, b: Array) -> Array:
        """The solution with the support and phases of b, as the next entry is about to enter."""
        sizes = moduli(b)
        return self._step(targets, b, sizes, sizes, np.zeros(len(b)), True)

    def _step(
        self, targets: Array, scores: Array, sizes: Array, excess: Array, levels: Array, free: bool
    ) -> Array:
        """Solve (G + μP/|b|) b′ = c − μ′u on the support, for phases u and P = I − uuᵀ."""
        columns = np.arange(len(sizes))[:, None]
        taken = max((excess > 0).sum(axis=1).max(), 1)
        variables = np.argpartition(excess, -taken)[:, -taken:]
        outside = excess <= 0
        sizes, excess = sizes[columns, variables], excess[columns, variables]
        active = (excess > 0)[..., None]
        phases = scores[columns, variables] / np.maximum(sizes, TINY)[..., None] * active
        across = self._d[variables, 0] * levels[:, None] / np.where(excess > 0, excess, np.inf)
        divide = self._system(variables, active, phases, across)
        local = targets[columns, variables]
        if not free:
            b = np.zeros_like(targets)
            b[columns, variables] = divide(local * active - each(levels) * phases)[0]
            return b
        # With a `free` level, b′ = plain − μ′·slope, for the μ′ at which the next entry enters.
        both = np.zeros((2, *targets.shape))
        plain, slope = both
        plain[columns, variables], slope[columns, variables] = divide(local * active, phases)
        fitted, rate = self.gram.times(both.reshape(-1, *targets.shape[1:])).reshape(both.shape)
        return plain - each((_entry_levels(targets - fitted, rate) * outside).max(axis=1)) * slope

    def _system(
        self, variables: Array, active: Array, phases: Array, across: Array
    ) -> Callable[..., list[Array]]:
        """The solver of the Newton system among these variables."""
        k, taken, beta = phases.shape
        columns = np.arange(k)[:, None]
        along = phases[..., :, None] * phases[..., None, :]
        diagonal = self.ridge * np.eye(beta) + across[..., None, None] * (np.eye(beta) - along)
        if taken * beta <= tuning.LARGEST_NEWTON_SYSTEM:
            mask = np.repeat(active, beta, axis=1)
            system = self.gram.blocks(variables) * (mask & mask.swapaxes(1, 2))
            index = np.arange(taken)
            # Copies of a variable in huge units make the system singular, as rounding loses the
            # ridge. So the diagonal is also raised by a relative amount.
            system *= 1 + 1e-15 * np.eye(taken * beta)
            system.reshape(k, taken, beta, taken, beta)[columns, index, :, index] += diagonal

            roots = np.sqrt(np.einsum("jii->ji", system))[..., None]
            system /= roots * roots.mT  # so that no pivot is chosen for its units

            def factorised(*sides: Array) -> list[Array]:
                stacked = np.stack(sides, axis=-1).reshape(k, -1, len(sides))
                solved = np.linalg.solve(system, stacked / roots) / roots
                return [solved[..., i].reshape(phases.shape) for i in range(len(sides))]

            return factorised

        def times(values: Array) -> Array:
            spread = np.zeros((k, self.gram.p, beta))
            spread[columns, variables] = values
            return self.gram.times(spread)[columns, variables]

        def apply(v: Array) -> Array:
            return times(v) * active + np.vecdot(diagonal, v[..., None, :])

        def divide(v: Array) -> Array:
            return np.vecdot(inverse, v[..., None, :])

        inverse = np.linalg.inv(diagonal + self.gram.scales[variables, None, None] * np.eye(beta))
        accuracy = self.tolerance / 100
        return lambda *sides: [solve_each(apply, s, divide, accuracy) for s in sides]


def _entry_levels(base: Array, rate: Array) -> Array:
    """For each entry, the least μ at which |base + μ·rate| ≤ μ; zero if there is none."""
    squares, mixed = np.vecdot(base, base), np.vecdot(base, rate)
    discriminant = mixed**2 + (1 - np.vecdot(rate, rate)) * squares
    divisors = np.sqrt(np.maximum(discriminant, 0)) - mixed
    return squares / np.where((divisors > 0) & (discriminant >= 0), divisors, np.inf)


def runner_up(sizes: Array, counts: Array) -> Array:
    """The largest size in each row after its counts[j] largest, and after any that tie with those.

    A level at a tie would leave out the whole group, which may be the whole component. If a count
    takes the whole row, the result is zero.
    """
    lines = np.arange(len(sizes))
    ordered = np.sort(sizes)
    last = ordered[lines, -counts] * (1 - _TIED)
    levels = ordered[lines, sizes.shape[1] - counts - 1] * (counts < sizes.shape[1])
    if (levels < last).all():
        return levels
    return (sizes * (sizes < last[:, None])).max(axis=1)
