"""The base class of fits: the part of a cost that depends on the data."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, hermitian_part, norm
from stiefel_spca.data import Table
from stiefel_spca.models.symmetry import Symmetry

_POWER_STEPS = 30


class FitValue(NamedTuple):
    """f(U), and R = −∇f(U)/2 under the metric Re tr(AᴴB) of the matrix form."""

    point: Array
    cost: float
    majoriser: Array
    state: Any = None  # whatever else the fit found on the way, such as its best variances


class Fit(ABC):
    """The part of the cost that measures how well U, in matrix form, describes the data.

    A fit never changes and remembers nothing: its methods are handed the `FitValue` of a point.
    """

    symmetry = Symmetry.ROTATION
    majorises = True  # whether f(V) ≤ f(U) − 2⟨R, V − U⟩ on the manifold
    differentiable = True  # False where R is no gradient of a fixed cost
    has_hessian = True
    takes_penalties = True  # False where the penalty acts inside the fit
    needs_good_start = False  # whether a random start is likely to end at a poor minimum
    default_start = "pca"
    least_scale = 0.0  # stands in for ‖R‖ where the Euclidean gradient may vanish
    unsupported: tuple[type, ...] = ()  # protocols that it implements, but not for its own data

    def __init__(self, field: Field, p: int, k: int, table: Table | None = None) -> None:
        self.field, self.p, self.k, self.table = field, p, k, table
        self.precision = 2.0**-52 if table is None else table.precision

    @abstractmethod
    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        """The value at a point. `warm` is the state at a point nearby, and may only save time."""

    def hessian(self, at: FitValue, vector: Array) -> Array:
        """The derivative of the Euclidean gradient along `vector`."""
        raise NotImplementedError(f"{type(self).__name__} has no Hessian")

    def curvature(self, at: FitValue) -> Array:
        """For each column, the curvature of the majoriser on the manifold: about 2‖R_j‖.

        The part of R_j along the other columns is left out, because a far stronger component
        would dominate it.
        """
        field, point, majoriser = self.field, at.point, at.majoriser
        if not self.majorises:
            typical = 2 * norm(majoriser) / (self.k * field.multiplicity) ** 0.5
            return np.full(self.k, max(typical, self.least_curvature(at)))
        overlaps = dagger(point) @ majoriser
        own = np.hypot(
            overlaps.diagonal().real[: self.k], field.lengths(majoriser - point @ overlaps)
        )
        return np.maximum(2 * own, self.least_curvature(at))

    def span_curvature(self, at: FitValue) -> tuple[Array, Array]:
        """The eigenvalues and vectors of the K for which a move Δ ⊥ U has curvature ⟨Δ, ΔK⟩."""
        if not self.majorises or self.symmetry < Symmetry.ROTATION:
            return self.curvature(at), np.eye(at.point.shape[1])
        values, axes = self.field.principal(hermitian_part(dagger(at.point) @ at.majoriser))
        return np.maximum(2 * np.abs(values), self.least_curvature(at)), axes

    def turn_curvature(self, at: FitValue) -> Array:
        """For each pair of columns, the curvature along their rotation; of shape (k, k)."""
        if self.symmetry == Symmetry.ROTATION:
            return np.zeros((self.k, self.k))
        curvatures = self.curvature(at)
        return (curvatures + curvatures[:, None]) / 2

    def least_curvature(self, at: FitValue) -> float:
        """A lower bound on the curvature, which keeps the step finite if a column's R_j is 0."""
        return 2 * self.least_scale / (self.k * self.field.multiplicity) ** 0.5

    def rounding(self, at: FitValue) -> float:
        """How far rounding, in the sums and in UᴴU = I, may move the value."""
        size = max(norm(at.majoriser), self.least_scale)
        residual = self.residual(at)
        # Where ‖x‖² − ‖Uᴴx‖² would cancel, distances are computed from x − UUᴴx. The error of a
        # close fit is therefore far below precision · size.
        kept = self.precision**-0.4 * residual + (size * residual) ** 0.5 + self.precision * size
        return self.precision * min(size, kept)

    def residual(self, at: FitValue) -> float:
        """The part of the value that distances make up; inf if it has other rounding errors too."""
        return np.inf

    def lipschitz(self, at: FitValue) -> float:
        """An estimate of the Euclidean Hessian's norm near a point, by power steps."""
        vector = self.field.gaussian(np.random.default_rng(0), self.p, self.k)
        size = 0.0
        length = self.precision**0.4  # of the finite differences
        for _ in range(_POWER_STEPS):
            moved = self.evaluate(at.point + length / norm(vector) * vector, at.state)
            vector = 2 * (moved.majoriser - at.majoriser) / length
            size, previous = norm(vector), size
            if abs(size - previous) <= 1e-3 * size:
                break
        # Power steps approach the norm from below, hence the margin.
        return max(1.05 * size, float(self.curvature(at).max()))

    def with_penalty(self, penalty: Any) -> "Fit":
        """The fit to use under a penalty; this one, unless the penalty acts inside it."""
        return self

    def loadings(self, at: FitValue) -> Array:
        """The loadings that a point gives, in matrix form."""
        return at.point

    def described(self, at: FitValue) -> Table:
        """The table, with each row weighted as the fit weights it at this point."""
        assert self.table is not None
        return self.table

    def score_covariance(self, at: FitValue) -> Array:
        """The (k, k) covariance of the scores of the `described` samples."""
        return self.described(at).score_covariance(self.loadings(at))

    def cross_covariance(self, at: FitValue) -> Array:
        """The (p, k) covariance of their variables with those scores."""
        return self.described(at).product(self.loadings(at))

    def parameters(self, at: FitValue) -> dict[str, Any]:
        """What the model estimates beside the loadings."""
        return {}

    def usable_start(self, point: Array, *, given: bool) -> Array:
        """The start, moved off any flat region. A `given` start is moved only if necessary."""
        return point

    def degeneracy(self, at: FitValue, *, penalised: bool) -> str | None:
        """The reason why a stationary point is not a valid solution, or None if it is one."""
        return None
