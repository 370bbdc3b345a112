"""L-BFGS on the points of the Stiefel manifold that have given zeros."""

from collections.abc import Callable

import numpy as np

from stiefel_spca.algebra import Array, inner, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import column_curvatures
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.stationarity import column_scales, cost_stationarity
from stiefel_spca.numerics.lbfgs import Geometry
from stiefel_spca.numerics.support import Support


def diagonal_metric(model: Model, at: Evaluation) -> Array:
    """The majoriser's curvature in each entry: the fit's for its column, and the penalties'."""
    fit = column_curvatures(model, at)
    fit = model.field.spread(fit if fit.all() else column_scales(model, at) + 1e-300)
    return fit + sum(term.curvature(at.point) for term in model.smooth)


class OnSupport(Geometry[Evaluation]):
    """A smooth cost on the orthonormal matrices with given zeros. Vectors are blocks of rows."""

    def __init__(self, evaluate: Evaluator, start: Evaluation, kept: Array) -> None:
        self.evaluate = evaluate
        self.model = evaluate.model
        self.support = Support(evaluate.field, kept)
        # Tangency is restored mostly by the components that move most easily.
        scales = column_scales(self.model, start)
        self.steps = 1 / scales if scales.all() else np.ones(len(scales))
        self._gradients: list[tuple[Evaluation, Array]] = []  # at the last two points

    def gradient(self, at: Evaluation) -> Array:
        for known, gradient in self._gradients:
            if known is at:
                return gradient
        rows = self.support.rows
        gradient = self.support.lagrangian_gradient(at.point[rows], at.gradient[rows], self.steps)
        self._gradients = [(at, gradient), *self._gradients[:1]]
        return gradient

    def rise(self, old: Evaluation, new: Evaluation) -> float:
        if not self.evaluate.is_hidden(old, new):
            return new.cost - old.cost
        step = (new.point - old.point)[self.support.rows]
        return inner(self.gradient(old) + self.gradient(new), step) / 2

    def tangent(self, at: Evaluation, vector: Array) -> Array:
        block = at.point[self.support.rows]
        spread = self.model.field.spread(self.steps)
        part = spread * self.support.lagrangian_gradient(block, vector / spread, self.steps)
        return part / max(1, norm(part))

    def preconditioner(self, at: Evaluation) -> Callable[[Array], Array]:
        diagonal = diagonal_metric(self.model, at)
        diagonal = np.broadcast_to(diagonal, at.point.shape)[self.support.rows]
        return lambda vector: vector / diagonal

    def moved(self, at: Evaluation, direction: Array) -> Evaluation | None:
        block = self.support.orthonormal(at.point[self.support.rows] + direction)
        return None if block is None else self.evaluate(self.support.widened(block))

    def secant(self, old: Evaluation, new: Evaluation, change: Array) -> tuple[Array, Array]:
        return (new.point - old.point)[self.support.rows], change

    def fallback(self, at: Evaluation) -> Evaluation | None:
        solved = cost_stationarity(self.model, at) <= 100 * self.model.fit.precision
        return None if solved else super().fallback(at)
