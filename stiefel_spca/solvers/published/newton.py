"""Newton's method with a dense system on the tangent space."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from stiefel_spca.algebra import Array, Field, dagger, hermitian_part
from stiefel_spca.checks import number
from stiefel_spca.manifolds import stiefel_over
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import DenseHessian, offered
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.solvers.published.projected_gradient import armijo_step


def newton(evaluate: Evaluator, point: Array, *, max_bytes: float = 2**30) -> Iterator[Evaluation]:
    """U ← polar(U + Y) for Hess[Y] = −grad, or a gradient step if Y does not descend.

    After Manton (2002). A system that needs more than `max_bytes` is refused.
    """
    model = evaluate.model
    unknowns = stiefel_over(model.field, model.p, model.k).dim
    order = model.p * model.field.beta
    needed = 8 * (2 * unknowns**2 + 4 * order**2)
    if needed > number(max_bytes, "max_bytes"):
        raise ValueError(
            f"method 'newton' would need {needed / 2**30:.3g} GiB of memory for its dense system "
            f"of {unknowns} unknowns, more than max_bytes={max_bytes:g}; use 'trust-regions', "
            "which needs no such matrix, or 'mm'"
        )
    return _iterates(evaluate, point)


def _iterates(evaluate: Evaluator, point: Array) -> Iterator[Evaluation]:
    current = evaluate(point)
    step = None
    while True:
        direction = _newton_direction(evaluate.model, current)
        if direction is not None:
            trial = evaluate(evaluate.field.polar(current.point + direction))
            if evaluate.rise(current, trial) < 0:
                current = trial
                yield current
                continue
        found = armijo_step(evaluate, current, step)
        if found is None:
            return
        current, step = found
        yield current


class _Chart:
    """Orthonormal real coordinates for Y = U⊥Z + UΩ, without the cost's invariant directions."""

    def __init__(self, field: Field, point: Array, symmetry: Symmetry) -> None:
        self.field = field
        self.point = point
        p, k = (length // field.multiplicity for length in point.shape)
        self.complement = field.eigh(np.eye(len(point)) - point @ dagger(point), p - k)[1]
        self.shape = (p - k, k, field.beta)
        turns = []
        for i, j, part in np.ndindex(k, k, field.beta):
            mixes = i < j and symmetry < Symmetry.ROTATION
            if mixes or (i == j and part > 0 and symmetry < Symmetry.PHASE):
                unit = np.zeros((k, k, field.beta))
                unit[i, j, part] = 1
                matrix = field.from_parts(unit)
                turns.append(field.to_parts(matrix - dagger(matrix)).ravel())
        self.turns = np.reshape(turns, (len(turns), k * k * field.beta))
        self.turns /= np.linalg.norm(self.turns, axis=1, keepdims=True)

    def coordinates(self, vector: Array) -> Array:
        outside = self.field.to_parts(dagger(self.complement) @ vector)
        inside = self.field.to_parts(dagger(self.point) @ vector)
        return np.concatenate([outside.ravel(), self.turns @ inside.ravel()])

    def vector(self, coordinates: Array) -> Array:
        outside, inside = np.split(coordinates, [np.prod(self.shape)])
        turn = self.field.from_parts((inside @ self.turns).reshape(-1, *self.shape[1:]))
        move = self.field.from_parts(outside.reshape(self.shape))
        return self.complement @ move + self.point @ turn


def _newton_direction(model: Model, at: Evaluation) -> Array | None:
    """Y, or None if the Hessian is not positive definite, since Y could then lead to a saddle."""
    chart = _Chart(model.field, at.point, model.symmetry)
    gradient = chart.coordinates(at.riemannian_gradient)
    fit = offered(model.fit, DenseHessian)
    if fit is not None and not model.terms:
        system = fit.horizontal_hessian(at.fit, chart.complement)
    else:
        # Each row starts as a basis vector, and is overwritten by its image under the Hessian.
        system = np.eye(len(gradient))
        multiplier = hermitian_part(dagger(at.point) @ at.gradient)
        for row in system:
            vector = chart.vector(row)
            row[:] = chart.coordinates(model.hessian(at, vector) - vector @ multiplier)
    try:
        factor = scipy.linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        return None
    return chart.vector(scipy.linalg.cho_solve(factor, -gradient, check_finite=False))
