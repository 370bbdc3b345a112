"""What the Gaussian and Student fits share: a covariance whose variances are minimised out."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, dagger, hermitian_part, norm
from stiefel_spca.data import Table
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.likelihood.variances import Spectrum, gains
from stiefel_spca.models.symmetry import Symmetry

_MOST_POWER_STEPS = 30


@dataclass(frozen=True)
class Estimate:
    """The likelihood at its best variances, with M = mean w_i x_i x_iᴴ for the sample weights w."""

    point: Array
    cost: float
    variances: Array  # (v_1 … v_k, σ²)
    energies: Array  # the weighted means of (e_1 … e_k, d²)
    product: Array  # MU
    sample_weights: Array | None = None  # the w_i, if they would be costly to compute again

    @property
    def idle(self) -> Array:
        """Which components hold less variance than the noise: the cost is flat in those."""
        return self.energies[:-1] < (1 - 1e-6) * self.variances[-1]


class LikelihoodFit(Fit):
    """f(U) = min over v_j ≥ σ² of log det C + mean h(x_iᴴC⁻¹x_i), so that R = MU diag(gains)."""

    symmetry = Symmetry.PERMUTATION
    least_scale = 1e-2  # R has no units, and vanishes for isotropic data
    table: Table

    def __init__(self, table: Table, spectrum: Spectrum) -> None:
        super().__init__(table.field, table.p, spectrum.k, table)
        self.spectrum = spectrum

    @abstractmethod
    def estimate(self, point: Array, *, turning: bool = False) -> Estimate:
        """The estimate at `point`; with `turning`, at the best basis of its span instead."""

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        return self._value(self.estimate(point))

    def at_best_basis(self, point: Array, *, awake: bool = False) -> FitValue:
        # No gradient leads out of the flat region, but a power step never raises the cost.
        estimate = self.estimate(point, turning=True)
        for _ in range(_MOST_POWER_STEPS if awake else 0):
            if not estimate.idle.any() or self.spectrum.is_floored(estimate.variances):
                break
            estimate = self.estimate(self.field.polar(estimate.product), turning=True)
        return self._value(estimate)

    def over_spans(self) -> Fit:
        return SpanFit(self)

    def span_curvature(self, at: FitValue) -> tuple[Array, Array]:
        # UᴴR = UᴴMU diag(gains), which has the eigenvalues of this Hermitian matrix.
        roots = self.field.spread(np.sqrt(gains(at.state.variances) / self.field.multiplicity))
        covariance = hermitian_part(dagger(at.point) @ at.state.product)
        values, axes = self.field.principal(roots[:, None] * covariance * roots)
        return np.maximum(2 * np.abs(values), self.least_curvature(at)), axes

    def turn_curvature(self, at: FitValue) -> Array:
        # Rotating columns a and b changes only log v_a + log v_b, as each v equals its energy.
        field = self.field
        variances = at.state.variances[:-1]
        covariances = field.squared_moduli(dagger(at.point) @ at.state.product)
        spreads = (variances - variances[:, None]) ** 2 + 4 * covariances
        return spreads / np.outer(variances, variances) / field.multiplicity

    def least_curvature(self, at: FitValue) -> float:
        least = super().least_curvature(at)
        if self.spectrum.is_floored(at.state.variances):
            # Some samples are then fitted exactly, and their rounding errors dominate R.
            return max(least, 1e-2 * norm(at.majoriser))
        return least

    def residual(self, at: FitValue) -> float:
        return self.p

    def parameters(self, at: FitValue) -> dict[str, Any]:
        variances = at.state.variances
        self.spectrum.warn_if_floored(variances)
        return {"variances": variances[:-1].copy(), "noise_variance": float(variances[-1])}

    def usable_start(self, point: Array, *, given: bool) -> Array:
        if given and not self.estimate(point).idle.all():
            return point
        return self.at_best_basis(point, awake=True).point

    def degeneracy(self, at: FitValue, *, penalised: bool) -> str | None:
        idle = at.state.idle.sum()
        if penalised or not (idle and self.spectrum.noise_is_free(at.state.variances)):
            return None
        return (
            f"{idle} of the components hold less variance than the noise, where the cost is flat "
            "but not least; use the default start, or method='mm'"
        )

    def _value(self, estimate: Estimate) -> FitValue:
        factors = self.field.spread(gains(estimate.variances)) / self.field.multiplicity
        return FitValue(estimate.point, estimate.cost, estimate.product * factors, estimate)


class SpanFit(Fit):
    """A likelihood at the best basis of each subspace, and so a function of the span alone."""

    has_hessian = False

    def __init__(self, fit: LikelihoodFit) -> None:
        super().__init__(fit.field, fit.p, fit.k, fit.table)
        self.fit = fit
        self.least_scale = fit.least_scale

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        best = self.fit.at_best_basis(point)
        return FitValue(point, best.cost, best.majoriser @ (dagger(best.point) @ point), best)

    def least_curvature(self, at: FitValue) -> float:
        return self.fit.least_curvature(at.state)

    def residual(self, at: FitValue) -> float:
        return self.p
