"""Least angle regression (Efron et al., 2004) on several sets of dummies at once."""

import copy
from typing import Self

import numpy as np

from stiefel_spca.algebra import Array

# Relative differences this small are rounding: a tie, an exact fit or a dependent column.
ROUNDING = 1e-10


def triangular_factor(matrices: Array) -> Array:
    """R with RᵀR = AᵀA and no more rows than columns, for each A of a stack."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


class Paths:
    """LARS paths that advance in step, one per experiment; a variable never leaves.

    Experiment k regresses y on Z = [X, its dummies]. The variables of its active set A share the
    correlation C with the residual r, and r moves along −u, where

        u = Z_A (Z_Aᵀ Z_A + λI)⁻¹ sign(c_A),

    until another variable is as correlated. With W Wᵀ = Z_A (Z_Aᵀ Z_A + λI)⁻¹ Z_Aᵀ, a new
    variable adds one column to W and one term to u, so no system is ever solved.

    A new object is the single path without dummies; `branch` gives it dummies.

    Parameters
    ----------
    variables : (p, n) array
        The columns of X, as centred rows of unit norm.
    response : (n,) array
        y, centred and of unit norm.
    ridge : float
        λ.
    """

    def __init__(self, variables: Array, response: Array, ridge: float) -> None:
        p, n = variables.shape
        self.variables = variables
        self.ridge = ridge
        self.dummies = np.empty((1, 0, n))
        self.residual = response[None].copy()  # r
        self.correlations = self.residual @ variables.T  # c, valid only outside A
        self.level = np.array([2.0])  # C starts above every correlation, and falls to the first
        self.direction = np.zeros((1, n))  # u
        self.factor: Array = np.empty((1, 0, n))  # Wᵀ
        self.taken: Array = np.zeros((1, p), dtype=bool)
        self.order = np.empty((1, 0), dtype=int)  # the column that joined at each step, or −1
        self.ended = np.zeros(1, dtype=bool)

    def branch(self, dummies: Array) -> Self:
        """Continue this path once for each set of (K, L, n) dummies, none of them yet above C."""
        paths = copy.copy(self)
        for name in ("residual", "level", "direction", "factor", "order", "ended"):
            setattr(paths, name, np.repeat(getattr(self, name), len(dummies), axis=0))
        paths.dummies = dummies
        paths.correlations = paths._correlate(paths.residual)
        paths.taken = np.zeros(paths.correlations.shape, dtype=bool)
        paths.taken[:, : len(self.variables)] = self.taken
        return paths

    def advance(self, stop: int) -> None:
        """Step until every path has ended or holds `stop` dummies."""
        p = len(self.variables)
        while not np.all(self.ended | (np.sum(self.order >= p, axis=1) >= stop)):
            self.step()

    def step(self) -> None:
        """Move every path to its next knot, where one more variable joins."""
        slopes = self._correlate(self.direction)  # a
        entrant, rate = self._next_entrant(slopes)
        # The step is γ = 1/rate. If γ ≥ C, the least-squares fit is reached before the next knot.
        self.ended |= rate * (self.level - ROUNDING) <= 1
        length = np.divide(1, rate, out=np.zeros_like(rate), where=~self.ended)
        slopes *= length[:, None]
        self.correlations -= slopes
        self.residual -= length[:, None] * self.direction
        self.level -= length
        self._admit(entrant)

    def _correlate(self, vectors: Array) -> Array:
        """Zᵀv for each experiment's own Z and v."""
        with_dummies = np.vecdot(self.dummies, vectors[:, None])
        return np.hstack([vectors @ self.variables.T, with_dummies])

    def _next_entrant(self, slopes: Array) -> tuple[Array, Array]:
        """The j outside A with the largest (1 ∓ a_j)/(C ∓ c_j), and that value."""
        level = self.level[:, None]
        # For a copy of an active variable, C ∓ c_j is 0. With a ridge, the copy joins at once.
        # Without one the numerator is rounding error too, and the floor keeps the quotient small.
        floor = level * ROUNDING**1.25
        rates = (1 - slopes) / np.maximum(level - self.correlations, floor)
        np.maximum(rates, (1 + slopes) / np.maximum(level + self.correlations, floor), out=rates)
        rates[self.taken] = 0
        best = rates.max(axis=1)
        # Ties go to the first column, or rounding would split the votes among copies.
        return np.argmax(rates >= best[:, None] * (1 - ROUNDING), axis=1), best

    def _admit(self, entrant: Array) -> None:
        """Add each path's entrant z to A, unless the active variables already span it."""
        p, n = self.variables.shape
        each = np.arange(len(entrant))
        is_dummy = entrant >= p
        column = self.variables[np.where(is_dummy, 0, entrant)]
        column[is_dummy] = self.dummies[is_dummy, entrant[is_dummy] - p]

        new_part = column - ((self.factor @ column[:, :, None]).mT @ self.factor)[:, 0]
        pivot = np.vecdot(column, new_part) + self.ridge
        joins = ~self.ended & (pivot > ROUNDING)
        pivot[~joins] = np.inf
        shortfall = np.sign(self.correlations[each, entrant]) - np.vecdot(column, self.direction)
        self.direction += (shortfall / pivot)[:, None] * new_part
        self.factor = np.hstack([self.factor, (new_part / np.sqrt(pivot)[:, None])[:, None]])
        if self.factor.shape[1] >= 2 * n:
            # A ridge lets A outgrow n, but n columns always suffice for the same W Wᵀ.
            self.factor = triangular_factor(self.factor)

        self.taken[each, entrant] = True
        self.order = np.column_stack([self.order, np.where(joins, entrant, -1)])
        self.ended |= self.taken[:, :p].all(axis=1)
        if self.ridge == 0:
            self.ended |= np.sum(self.order >= 0, axis=1) == n - 1
