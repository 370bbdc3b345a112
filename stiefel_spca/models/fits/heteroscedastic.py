"""A signal whose power differs from sample to sample, in white noise (Collas et al., 2021)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Projection, Table
from stiefel_spca.data.table import Terms
from stiefel_spca.devices import row_dots
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.distance import DistanceFit
from stiefel_spca.models.fits.likelihood.conditional import Conditional, Observed
from stiefel_spca.numerics.row_regression import Regression

_BISECTIONS = 50  # they narrow an interval to about double precision


@dataclass(frozen=True)
class TextureWeighting:
    """log det C_i + x_iᴴC_i⁻¹x_i for C_i = σ²(τ_i UUᴴ + I), at the best texture τ_i ≥ 0."""

    p: int
    k: int
    noise_variance: float

    def textures(self, projection: Projection) -> Array:
        return projection.block.xp.maximum(self._signal(projection) / self.k - 1, 0.0)

    def terms(self, projection: Projection) -> tuple[Array, Array]:
        xp = projection.block.xp
        noise = self.noise_variance
        signal = self._signal(projection)
        spread = xp.maximum(signal / self.k, 1.0)  # 1 + τ
        log_det = self.p * math.log(noise) + self.k * xp.log(spread)
        costs = log_det + signal / spread + projection.squared_distances / noise
        return costs, (1 - 1 / spread) / noise

    def curvature(self, projection: Projection) -> Array:
        xp = projection.block.xp
        signal = self._signal(projection)
        energy = xp.maximum(signal, float(self.k)) * self.noise_variance
        return xp.where(signal > self.k, -self.k / energy**2, 0.0)

    def _signal(self, projection: Projection) -> Array:
        return row_dots(projection.scores, projection.scores) / self.noise_variance


class HeteroscedasticFit(DistanceFit):
    """f(U) = mean of log det C_i + x_iᴴC_i⁻¹x_i, minimised over the textures."""

    weighting: TextureWeighting

    def __init__(self, table: Table, k: int, noise_variance: float) -> None:
        super().__init__(table, k, TextureWeighting(table.p, k, noise_variance))

    def residual(self, at: FitValue) -> float:
        return self.p

    def parameters(self, at: FitValue) -> dict[str, Any]:
        project = self.table.projector(at.point)
        weighting = self.weighting
        textures = self.table.gather(lambda block: weighting.textures(project(block)))
        return _parameters(textures, weighting.noise_variance)

    def degeneracy(self, at: FitValue, *, penalised: bool) -> str | None:
        return _flatness(self.sample_weights(at), self.table)


class IncompleteHeteroscedasticFit(Fit):
    """The heteroscedastic likelihood of each row's observed cells. Its state is the textures."""

    has_hessian = False
    table: Table

    def __init__(self, table: Table, k: int, noise_variance: float) -> None:
        super().__init__(table.field, table.p, k, table)
        self.noise_variance = noise_variance

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        field, k, noise = self.field, self.k, self.noise_variance
        regression = Regression(field.embed(point), field.beta, np.inf)

        def kernel(block: Any) -> Terms:
            rows = Observed.of(block, regression)
            textures = _best_textures(rows, noise / field.beta)
            losses = np.multiply.outer(1 / (1 + textures), np.eye(k * field.beta))
            given = Conditional(rows, losses, noise, field.beta)
            costs = given.log_determinants(k * np.log1p(textures)) + given.q
            gains = textures / (1 + textures) / noise
            ones = np.ones(block.height)
            return (
                costs,
                lambda w: given.product(block, regression.basis, w * gains, ones),
                [textures],
            )

        cost, product, textures = self.table.mean(kernel)
        return FitValue(point, float(cost), field.fold(product / field.multiplicity), textures)

    def residual(self, at: FitValue) -> float:
        return self.p

    def parameters(self, at: FitValue) -> dict[str, Any]:
        return _parameters(self._textures(at), self.noise_variance)

    def degeneracy(self, at: FitValue, *, penalised: bool) -> str | None:
        return _flatness(self._textures(at), self.table)

    def on_parts(self) -> Callable[[Table], Fit]:
        return partial(IncompleteHeteroscedasticFit, k=self.k, noise_variance=self.noise_variance)

    def _textures(self, at: FitValue) -> Array:
        return (self.evaluate(at.point) if at.state is None else at).state


def _best_textures(rows: Observed, noise: float) -> Array:
    """For each row, the τ that minimises Σ log(1 + τo) − τe/(1 + τo), by bisection on the slope.

    Here o runs over the eigenvalues of U_oᴴU_o, and e over the energies of U_oᴴx_o along its
    eigenvectors, in units of the `noise` of one real part.
    """
    overlaps, axes = np.linalg.eigh(rows.overlaps)
    sides = np.vecdot(axes.mT, rows.sides[:, None])
    scores = np.vecdot(axes.mT, rows.scores[:, None])
    energies = (sides + overlaps * scores) ** 2 / noise
    seen = overlaps > 1e-12
    overlaps = np.where(seen, overlaps, 1.0)
    # The bracket is on log(1 + τ). Each term has its minimum at τ = (e − o)/o².
    high = np.log1p((seen * (energies - overlaps) / overlaps**2).max(axis=1).clip(0))
    low = np.zeros_like(high)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        spreads = 1 + np.expm1(middle)[:, None] * overlaps
        falling = np.vecdot(seen / spreads, overlaps - energies / spreads) < 0
        low, high = np.where(falling, middle, low), np.where(falling, high, middle)
    return np.expm1(low)


def _parameters(textures: Array, noise_variance: float) -> dict[str, Any]:
    weights = textures / (1 + textures) / noise_variance
    return {"noise_variance": noise_variance, "textures": textures, "sample_weights": weights}


def _flatness(signals: Array, table: Table) -> str | None:
    if table.average(signals) > 0:
        return None
    return (
        "no sample holds more energy in this subspace than noise would, so the cost is flat "
        "here; use the default start or a smaller noise_variance"
    )
