"""The proximal step on the tangent space.

V = argmin ⟨G, V⟩ + penalty(V) + ‖V − U‖²/2t over the V that meet UᴴU = I to first order is
prox(U − t(G − UΛ)) for the right Hermitian Λ, which a semismooth Newton method finds (Chen, Ma, So
and Zhang, 2020). Each column has its own t, as components may differ much in variance.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, Field, dagger, hermitian_part, norm
from stiefel_spca.numerics.dual_ascent import ascent, smoothed_path, soft_levels
from stiefel_spca.numerics.support import coupling, solve_multiplier
from stiefel_spca.numerics.weighted_tangent import multiplier_solver

_PATIENCE = 12  # semismooth Newton steps before the smoothing method is tried
_LATE_STEPS = 28  # the most such steps after it


class Proximable(Protocol):
    """A function of a matrix, known by its proximal map. `steps` are one t, or one per column."""

    field: Field
    rows_alike: bool  # whether the map acts on each row alone, and on all in the same way

    @property
    def is_plain(self) -> bool:
        """Whether the map is a soft threshold of real entries, with a diagonal derivative."""

    def prox(self, matrix: Array, steps: Any) -> Array:
        """argmin value(V) + Σ_j ‖v_j − matrix_j‖² / 2t_j."""

    def prox_derivative(self, matrix: Array, steps: Any) -> tuple[Callable[[Array], Array], Array]:
        """The derivative of `prox` at `matrix`, and roughly its (p, k) diagonal."""

    def subgradient(self, point: Array) -> Array:
        """The gradient in the non-zero entries, and zero in the others."""


def proximal_step(
    term: Proximable,
    point: Array,
    gradient: Array,
    steps: Array,
    multiplier: Array | None = None,
    *,
    accuracy: float = 1e-3,
    check_time: Callable[[], None] = lambda: None,
) -> tuple[Array, Array]:
    """V and Λ for the (k,) `steps` t, from a guess at Λ. `point` may lie just off the manifold.

    V meets its constraint to within `accuracy` times the length of the step. Each Newton step
    calls `check_time`, which may raise an exception.
    """
    field = term.field
    if multiplier is None:
        multiplier = hermitian_part(dagger(point) @ (gradient + term.subgradient(point)))
    free = point - gradient * field.spread(steps)
    solve = partial(_semismooth_newton, term, steps, multiplier, accuracy, check_time)
    if not term.rows_alike:
        return solve(point, free)
    # Λ does not reach the rows in which U is zero, so Newton's method needs only the others.
    squares = field.squared_moduli(point)
    rows = field.indices(np.flatnonzero(squares @ np.ones(len(steps))), len(squares))
    if len(rows) == len(point):
        return solve(point, free)
    target = term.prox(free, steps)
    target[rows], multiplier = solve(point[rows], free[rows])
    return target, multiplier


def _semismooth_newton(
    term: Proximable,
    steps: Array,
    multiplier: Array,
    accuracy: float,
    check_time: Callable[[], None],
    point: Array,
    free: Array,
) -> tuple[Array, Array]:
    """V and Λ, given the gradient step `free` = U − tG. The shortfall is the dual's gradient."""
    field = term.field
    adjoint = dagger(point)
    spread_steps = field.spread(steps)
    squares = field.squared_moduli(point)
    wanted = (np.eye(len(adjoint)) + adjoint @ point) / 2
    pair_steps = field.spread(steps + steps[:, None]) / 2

    def trial(multiplier: Array) -> tuple[Array, Array, Array]:
        argument = free + point @ (multiplier * spread_steps)
        target = term.prox(argument, steps)
        return hermitian_part(wanted - adjoint @ target), argument, target

    def response(jacobian: Callable[[Array], Array], change: Array) -> Array:
        return adjoint @ jacobian(point @ (change * spread_steps))

    def allowed(target: Array) -> float:
        return max(accuracy * min(norm(target - point), 1), 1e-15 * len(adjoint))

    shortfall, argument, target = trial(multiplier)
    # A factorisation costs more with more columns, so conjugate gradients are then used for longer.
    patience = max(_PATIENCE, len(steps) ** 2 // 50)
    for step in range(patience + _LATE_STEPS):
        error = norm(shortfall)
        if error <= allowed(target):
            break
        check_time()
        levels = soft_levels(argument, target) if step == patience else None
        if levels is not None:
            path = smoothed_path(point, free, steps, levels, multiplier, error)
            for multiplier in path:
                shortfall, argument, target = trial(multiplier)
                if norm(shortfall) <= allowed(target):
                    return target, multiplier
                check_time()
            error = norm(shortfall)
        jacobian, factors = term.prox_derivative(argument, steps)
        # Where no entry is kept the system is singular, and the damping sets the step's length.
        damping = min(0.1 * error, 0.01)
        factorises = term.is_plain and (len(steps) <= tuning.FEW_COLUMNS or step >= patience)
        solve = multiplier_solver(point, (factors + damping) * steps) if factorises else None
        if solve is not None:
            direction = solve(shortfall)
        else:
            diagonal = coupling(field, squares, factors * steps)
            system = partial(response, jacobian)
            direction = solve_multiplier(system, shortfall, diagonal, pair_steps * damping, 0.01)
        found = ascent(trial, multiplier, field.structured(direction), shortfall)
        if found is None:
            break
        multiplier, (shortfall, argument, target) = found
    return target, multiplier
