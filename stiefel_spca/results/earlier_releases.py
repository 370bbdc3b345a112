"""Results of earlier releases, as pickled or saved, in today's form.

Releases 0.1 and 0.2 kept the fitted model in a `Layout`, a `Filler` and `OutlierLimits`, beside the
result. Release 0.3 kept the recoding steps in one `Pretreatment`.
"""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri

from stiefel_spca.algebra import Array
from stiefel_spca.preparation import Transform
from stiefel_spca.preparation.recoding import Logarithm, StandardNormalVariate
from stiefel_spca.results.images import ImageSubspace
from stiefel_spca.results.subspace import Subspace
from stiefel_spca.robust.cells import CORRUPT, CellDetector
from stiefel_spca.robust.imputation import FactorModel
from stiefel_spca.robust.limits import squared_limits

Layout = ImageLayout = SimpleNamespace


class Pretreatment:
    """The logarithms of the columns in `log`, and then perhaps the standard normal variate."""

    def __new__(cls, log: Array, snv: bool = False) -> Any:
        steps: list[Any] = [Logarithm(log)] if log.any() else []
        if snv:
            steps.append(StandardNormalVariate())
        return tuple(steps)


class Filler(NamedTuple):
    """A detector of corrupt cells, in scaled units."""

    center: Array
    basis: Array
    gains: Array
    cell_scales: Array
    column_scales: Array


@dataclass(frozen=True, eq=False)
class OutlierLimits:
    """The laws of the distances, which are all that releases 0.1 and 0.2 stored of them.

    With n rows, r directions of non-zero variance and β real parts in a number, sᴴC⁻¹s is
    r(n + 1)/(n − r) times an F(βr, β(n − r)) variable (Hotelling, 1931), and d² is taken to be
    g·χ²_ν (Box, 1954). Their quantiles stand in for the distances of the fitted rows.
    """

    whitening: Array
    beta: int
    rank: int  # r
    count: float  # n
    scale: float  # g, which is 0 if the rows lie in the subspace
    dof: float  # ν
    floor: float  # a d² that is mere rounding
    typical = None

    @property
    def weights(self) -> Array:
        return np.ones(min(round(self.count), 1000) if 0 < self.rank < self.count else 1)

    @property
    def distances(self) -> Array:
        n, rank, beta, m = self.count, self.rank, self.beta, len(self.weights)
        shares = (np.arange(m) + 0.5) / m
        spare = max(n - rank, 1)
        within = rank * (n + 1) / spare * fdtri(beta * max(rank, 1), beta * spare, shares)
        return np.array([within, self.scale * chdtri(self.dof or 1, 1 - shares)])

    def squared(self, rate: float) -> tuple[float, float]:
        return squared_limits(self.distances, self.weights, self.floor, rate)


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The fields of a result, from those that any release stored."""
    if "_layout" not in state:
        return state
    state = dict(state)
    old = vars(state.pop("_layout"))
    kept = ("field", "center", "feature_names", "scale", "center_is_known", "fits_missing")
    transform = Transform(**{name: old[name] for name in kept if name in old})
    kind = ImageSubspace if transform.is_of_images else Subspace
    subspace = kind(
        transform,
        state["loadings"],
        state.pop("_score_covariance", None),
        state.pop("_total_variance", np.nan),
        limits=state.pop("_limits", None),
    )
    filler = old.get("detector")
    if filler is not None:
        scale, beta = transform.real_scale, transform.field.beta
        model = FactorModel(filler.center * scale, scale[::beta], filler.basis, filler.gains)
        limits = np.full((2, len(model.noise)), CORRUPT[beta])
        detector = CellDetector(model, filler[3], filler[4], limits[0], limits)
        transform = replace(transform, detector=detector)
    if old.get("hidden_variance"):
        transform = replace(transform, imputer=subspace.as_factor_model(old["hidden_variance"]))
    return state | {"_subspace": replace(subspace, transform=transform)}
