"""The steps in U and in V of ADMM, for fit(U) + penalty(V) with U = V."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.metric import Steps, proximal_steps
from stiefel_spca.models.model import Evaluation
from stiefel_spca.numerics.support import orthonormal_on_support


class Split:
    """V takes one penalty, and any others stay with the fit."""

    def __init__(self, evaluate: Evaluator) -> None:
        self.evaluate = evaluate
        self.model = evaluate.model
        self.term = evaluate.model.split

    def gamma(self, at: Evaluation) -> tuple[Array, Steps]:
        """γ for each column. It must exceed the penalty's curvature, for U to keep its sign."""
        steps = proximal_steps(self.model, at, self.term)
        return steps.fit + 2 * steps.penalty, steps

    def first_dual(self, start: Array) -> Array:
        """Γ = 0."""
        return np.zeros_like(start)

    def u_step(self, point: Array, anchor: Array, gamma: Array) -> tuple[Evaluation, Array]:
        """The evaluation at `point`, and polar(2R + γV − Γ) for its R and the `anchor` V − Γ/γ."""
        at = self.evaluate(point)
        drive = 2 * at.fit.majoriser + self._coupling(point, anchor, gamma)
        return at, self.model.field.polar(drive)

    def v_step(self, argument: Array, gamma: Array) -> Array:
        """The proximal map of penalty/γ at the `argument` U + Γ/γ."""
        return argument if self.term is None else self.term.prox(argument, 1 / gamma)

    def residual(self, orthonormal: Array, sparse: Array) -> Array:
        """U − V."""
        return orthonormal - sparse

    def structured(self, argument: Array) -> Array:
        """U + Γ/γ as a matrix over the field, after mixing has magnified its rounding."""
        return self.model.field.structured(argument)

    def shared_point(self, orthonormal: Array) -> Array | None:
        """U, if one serves all the samples."""
        return orthonormal

    def feasible(self, sparse: Array, residual: float) -> Array | None:
        """V made orthonormal, with its zeros kept; None if they leave no room for that."""
        field = self.model.field
        term = self.model.exact
        if term is None:
            return field.polar(sparse)
        # Small entries that are coupled through UᴴU = I approach zero only slowly, so those below
        # the residual are taken to be zeros.
        return orthonormal_on_support(field, sparse, term.sizes(sparse) > min(residual, 1e-6))

    def _coupling(self, point: Array, anchor: Array, gamma: Array) -> Array:
        """γV − Γ, and 2R for the penalties that stay with the fit."""
        spread = self.model.field.spread(gamma)
        total = anchor * spread
        for term in self.model.smooth:
            if term is not self.term:
                _, gradient, shift = term.evaluate(point)
                total += 2 * point * shift - gradient
        if not self.model.fit.majorises:
            # f lies below its tangent plus γ‖V − U‖²/2, which is linear on the manifold.
            total += point * spread
        return total
