"""Orthonormal matrices with zeros in given places."""

from collections.abc import Callable
from functools import partial

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, hermitian_part
from stiefel_spca.numerics.conjugate_gradients import conjugate_gradients
from stiefel_spca.numerics.weighted_tangent import multiplier_solver

_NEGLIGIBLE = 1e-11  # what Newton's method leaves of an entry that orthogonality forces to zero
_MOST_STEPS = 30  # of Gauss–Newton
_ORTHONORMAL = 4e-15  # an entry of (I − UᴴU)/2 below this is rounding error


class Support:
    """{UᴴU = I, U = 0 off `kept`}. Its methods take blocks: the `rows` that hold a non-zero."""

    def __init__(self, field: Field, kept: Array) -> None:
        used = np.flatnonzero(kept.any(axis=1))
        self.field = field
        self.kept = kept[used]
        self.rows = field.indices(used, len(kept))
        self.mask = field.spread(self.kept.astype(float))
        self._height = len(kept) * field.multiplicity

    def widened(self, block: Array) -> Array:
        """The whole matrix of a block."""
        matrix = np.zeros((self._height, block.shape[1]), block.dtype)
        matrix[self.rows] = block
        return matrix

    def orthonormal(self, block: Array) -> Array | None:
        """A block of the set near this one, or None if none is found.

        Each Gauss–Newton step U ← U + mask ∘ (UΛ) is the shortest that meets the linearised
        UᴴU = I. Entries that cannot stay (two columns that share one row cannot both keep it)
        become zero.
        """
        if len(self.kept) < self.kept.shape[1]:
            return None
        if self.kept.all():
            return self.field.polar(block)
        return _gauss_newton(self.field, block * self.mask, self.kept)

    def multiplier(self, block: Array, gradient: Array, steps: Array) -> Array:
        """The Hermitian Λ for which a step t ∘ mask ∘ (G − UΛ) is tangent, for (k,) `steps` t."""
        weights = self.mask * self.field.spread(steps)
        # Columns can have more constraints than freedom; damping keeps that system solvable.
        return _weighted_multiplier(block, weights, dagger(block) @ (weights * gradient), 1e-12)

    def lagrangian_gradient(self, block: Array, gradient: Array, steps: Array) -> Array:
        """mask ∘ (G − UΛ) for that Λ: the gradient along the set, in the metric of the steps."""
        # The multiplier without zeros is taken out first, as it is most of G near a solution.
        rest = lagrangian_gradient(self.field, block, gradient, steps)
        if not self.kept.all():
            rest = self.mask * (rest - block @ self.multiplier(block, rest, steps))
        return self.field.structured(rest)


def dense_multiplier(field: Field, point: Array, gradient: Array, steps: Array) -> Array:
    """The Hermitian Λ with herm(Uᴴ(G − UΛ)t) = 0, for one step t_j in each column."""
    sums = field.spread(steps + steps[:, None]) / 2
    return hermitian_part(dagger(point) @ gradient * field.spread(steps)) / sums


def lagrangian_gradient(field: Field, point: Array, gradient: Array, steps: Array) -> Array:
    """G − UΛ for that Λ. With equal steps it is the Riemannian gradient."""
    return gradient - point @ dense_multiplier(field, point, gradient, steps)


def orthonormal_on_support(field: Field, matrix: Array, kept: Array | None = None) -> Array | None:
    """A point near `matrix` that is exactly zero outside `kept`, or None if none is found.

    `kept` is a boolean (p, k) or (p, 1) array, by default the non-zeros of `matrix`.
    """
    moduli = field.moduli(matrix)
    support = Support(field, moduli > 0 if kept is None else np.broadcast_to(kept, moduli.shape))
    block = support.orthonormal(matrix[support.rows])
    return None if block is None else support.widened(block)


def orthonormal_by_pivots(field: Field, matrix: Array, kept: Array, steps: Array) -> Array | None:
    """A point near `matrix` that is zero outside `kept` except for a few tiny entries, or None.

    If two columns overlap only in rows where both are tiny, making them orthogonal on their
    supports takes a large move. Instead, the column with the longer step t gains an entry in the
    row where the other is largest.
    """
    k = len(steps)
    moduli = field.moduli(matrix)
    peaks = moduli.argmax(axis=0)
    kept = np.broadcast_to(kept, moduli.shape).copy()
    spread = field.spread(steps)
    ranks = np.argsort(np.argsort(steps))
    damping = 1e-3 * field.spread(steps + steps[:, None])
    matrix = matrix * field.spread(kept)
    previous = np.full((k, k), np.inf)
    for _ in range(2 * _MOST_STEPS):
        excess = (np.eye(matrix.shape[1]) - dagger(matrix) @ matrix) / 2
        errors = field.moduli(excess)
        if errors.max() <= _ORTHONORMAL:
            return field.structured(matrix)
        # The pairs whose overlap is among the largest, and was not halved by the last step.
        stubborn = (errors > previous / 2) & (errors > errors.max() / 10)
        firm, yielding = np.nonzero(stubborn & (ranks[:, None] < ranks))
        kept[peaks[firm], yielding] = True
        previous = errors
        weights = field.spread(kept) * spread
        diagonal = coupling(field, field.squared_moduli(matrix), kept * steps)
        change = solve_multiplier(
            partial(_weighted_map, matrix, weights), excess, diagonal, damping, accuracy=0.01
        )
        matrix = matrix + weights * (matrix @ field.structured(change))
    return None


def _weighted_map(point: Array, weights: Array, multiplier: Array) -> Array:
    return dagger(point) @ (weights * (point @ multiplier))


def _gauss_newton(field: Field, block: Array, support: Array) -> Array | None:
    identity = np.eye(block.shape[1])
    for _ in range(_MOST_STEPS):
        squares = field.squared_moduli(block)
        lengths = squares.sum(axis=0)
        if not lengths.min() > 0:
            break
        squares = squares / lengths
        lost = (squares > 0) & (squares < _NEGLIGIBLE**2)
        support = support & ~lost
        mask = field.spread(support.astype(float))
        block = block * mask / field.spread(np.sqrt(lengths))
        excess = (identity - dagger(block) @ block) / 2
        error = np.abs(excess).max()
        if error <= _ORTHONORMAL:
            return field.structured(block)
        # Damping keeps the step short where the equations are dependent.
        multiplier = _weighted_multiplier(block, mask, excess, min(max(error, 1e-12), 0.1))
        block = block + mask * (block @ field.structured(multiplier))
    return None


def coupling(field: Field, squared_moduli: Array, factors: Array) -> Array:
    """The diagonal of the map Λ ↦ herm(Uᴴ(factors ∘ UΛ)), laid out like Λ."""
    sums = squared_moduli.T @ factors
    return field.spread((sums + sums.T) / 2)


def _weighted_multiplier(point: Array, weights: Array, target: Array, damping: float) -> Array:
    """The Λ of `multiplier_solver`, or by conjugate gradients if that cannot factorise."""
    solve = multiplier_solver(point, weights, damping)
    if solve is not None:
        return solve(target)
    diagonal = hermitian_part((np.abs(point) ** 2).T @ weights)
    shift = damping * diagonal + 1e-30 * weights.max(axis=0).min()
    linear_map = partial(_weighted_map, point, weights)
    return solve_multiplier(linear_map, target, diagonal, shift, max(damping, 1e-10))


def solve_multiplier(
    linear_map: Callable[[Array], Array],
    target: Array,
    diagonal: Array,
    damping: Array,
    accuracy: float,
) -> Array:
    """The Hermitian Λ with herm(linear_map(Λ)) + damping ∘ Λ = target, by conjugate gradients.

    The map is positive semi-definite. Columns that barely overlap give equations of very
    different sizes, which dividing by the map's `diagonal` evens out.
    """
    inverse = 1 / (diagonal + damping)
    return conjugate_gradients(
        lambda multiplier: hermitian_part(linear_map(multiplier)) + damping * multiplier,
        hermitian_part(target),
        inverse.__mul__,
        accuracy=accuracy,
        most_steps=min(2 * target.size, 500),
    )
