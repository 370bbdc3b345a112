"""A plain primal-dual Newton method for real `L1(weight).of(A)`, as a yardstick.

It is that of Chan, Golub and Mulet (1999) on the Stiefel manifold: it minimises
fit + weight · Σ √((AU)² + ε²) for ever smaller ε, and has no multipliers. It is written as a user's
solver, with SciPy's sparse LU as its preconditioner.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

import stiefel_spca as spca
from support.recovery import Array

Preconditioner = Callable[[Array], tuple[Array, Array]]
SYMMETRIC = {
    "permc_spec": "MMD_AT_PLUS_A",
    "diag_pivot_thresh": 0,
    "options": {"SymmetricMode": True},
}


def plain_newton(problem: spca.Problem, U: Array, A: Any, weight: float) -> Iterator[Array]:
    epsilon, dual, damping = 0.3 * abs(A @ U).mean(), 0 * (A @ U), 1e-2

    def smoothed(U: Array) -> float:
        return problem.cost(U) + weight * (np.hypot(A @ U, epsilon) - abs(A @ U)).sum()

    def hessian(V: Array) -> Array:
        penalty = A.T @ (curvatures * (A @ V))
        return problem.smooth_hessian(U, V) + penalty - V @ multiplier + damping * scales * V

    while epsilon > 1e-13 / len(U) ** 0.5:
        for _ in range(12):
            image, gradient = A @ U, problem.smooth_gradient(U)
            lengths, scales = np.hypot(image, epsilon), np.linalg.norm(gradient, axis=0)
            slopes = weight * image / lengths
            curvatures = (weight - dual * image / lengths) / lengths
            multiplier = U.T @ (gradient + A.T @ dual)
            multiplier = (multiplier + multiplier.T) / 2
            precondition = _preconditioner(U, A, curvatures, scales * (1 + damping))
            step, gain = _conjugate_gradients(hessian, -gradient - A.T @ slopes, precondition)
            length, value = 1.0, smoothed(U)
            while length > 1e-4 and smoothed(_polar(U + length * step)) > value + 1e-15 * abs(
                value
            ):
                length /= 2
            dual = np.clip(slopes + curvatures * (A @ step), -weight, weight)
            U = _polar(U + length * step)
            damping = damping / 4 if length == 1 else max(4 * damping, 1e-4)
            yield U
            if length == 1 and gain < 0.03 * weight * epsilon * image.size**0.5:
                break
        epsilon *= 0.2


def _preconditioner(U: Array, A: Any, curvatures: Array, shifts: Array) -> Preconditioner:
    """From a force to a tangent step, and to the force less what the constraint holds."""
    p, k = U.shape
    basis = np.zeros((k * (k + 1) // 2, k, k))  # of the symmetric matrices
    for place, (i, j) in enumerate(zip(*np.triu_indices(k), strict=True)):
        basis[place, i, j] = basis[place, j, i] = 1
    blocks = (
        A.T @ sparse.diags_array(column) @ A + shift * sparse.eye_array(p)
        for column, shift in zip(curvatures.T, shifts, strict=True)
    )
    factors = [splu(sparse.csc_array(block), **SYMMETRIC) for block in blocks]
    responses = np.array([factor.solve(U) for factor in factors])
    schur = np.linalg.inv(np.einsum("naj,jab,mbj->nm", basis, U.T @ responses, basis))

    def precondition(force: Array) -> tuple[Array, Array]:
        free = np.stack([factor.solve(force[:, j]) for j, factor in enumerate(factors)], 1)
        held = np.tensordot(schur @ np.tensordot(basis, U.T @ free), basis, 1)
        return free - np.einsum("jpb,bj->pj", responses, held), force - U @ held

    return precondition


def _conjugate_gradients(
    times: Callable[[Array], Array], side: Array, precondition: Preconditioner
) -> tuple[Array, float]:
    """The step, and the squared size of `side` under the preconditioner."""
    direction, residual = precondition(side)
    step = 0 * side
    size = first = np.sum(residual * direction)
    for taken in range(30):
        image = times(direction)
        curvature = np.sum(direction * image)
        if curvature <= 0:
            return (step if taken else direction), first
        step = step + size / curvature * direction
        scaled, residual = precondition(residual - size / curvature * image)
        previous, size = size, np.sum(residual * scaled)
        direction = scaled + size / previous * direction
        if size < 1e-3 * first:
            break
    return step, first


def _polar(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right
