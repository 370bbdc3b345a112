"""Results of releases 0.1 and 0.2, as pickled or saved, in today's form.

They kept the fitted model in a `Layout`, a `Filler` and `OutlierLimits`, beside the result.
"""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri, fdtri, ndtr, stdtrit

from stiefel_spca.algebra import Array
from stiefel_spca.preparation import Transform
from stiefel_spca.results.images import ImageSubspace
from stiefel_spca.results.subspace import Subspace
from stiefel_spca.robust.cells import CORRUPT, CellDetector
from stiefel_spca.robust.imputation import FactorModel

Layout = ImageLayout = SimpleNamespace


class Filler(NamedTuple):
    """A detector of corrupt cells, in scaled units."""

    center: Array
    basis: Array
    gains: Array
    cell_scales: Array
    column_scales: Array


@dataclass(frozen=True, eq=False)
class OutlierLimits:
    """Limits for normal rows, which are all that those releases stored of the distances.

    With n rows, r directions of non-zero variance and β real parts in a number, sᴴC⁻¹s is
    r(n + 1)/(n − r) times an F(βr, β(n − r)) variable (Hotelling, 1931), and d² is taken to be
    g·χ²_ν (Box, 1954).
    """

    whitening: Array
    beta: int
    rank: int  # r
    count: float  # n
    scale: float  # g, which is 0 if the rows lie in the subspace
    dof: float  # ν
    floor: float  # a d² that is mere rounding
    typical = None

    def squared(self, rate: float) -> tuple[float, float]:
        n, rank, tail = self.count, self.rank, 1 - (1 - rate) ** 0.5 if self.scale else rate
        within = np.inf
        if 0 < rank < n:
            within = (
                rank * (n + 1) / (n - rank) / fdtri(self.beta * (n - rank), self.beta * rank, tail)
            )
        # g and ν are estimates, so the tail is thinned as for a normal prediction interval.
        thinned = ndtr(stdtrit(max(n - 1, 1), tail) * (1 + 1 / n) ** 0.5)
        return float(within), max(
            float(self.scale * chdtri(self.dof, max(thinned, 1e-300))), self.floor
        )


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """The fields of a result, from those that any release stored."""
    if "_layout" not in state:
        return state
    state = dict(state)
    old = vars(state.pop("_layout"))
    kept = ("field", "center", "feature_names", "scale", "center_is_known", "fits_missing")
    transform = Transform(**{name: old[name] for name in kept if name in old})
    subspace = (ImageSubspace if transform.is_of_images else Subspace)(
        transform,
        state["loadings"],
        state.pop("_score_covariance", None),
        state.pop("_total_variance", np.nan),
        limits=state.pop("_limits", None),
    )
    if (filler := old.get("detector")) is not None:
        scale, beta = transform.real_scale, transform.field.beta
        model = FactorModel(filler.center * scale, scale[::beta], filler.basis, filler.gains)
        limits = np.full((2, len(model.noise)), CORRUPT[beta])
        detector = CellDetector(model, filler[3], filler[4], limits[0], limits)
        transform = replace(transform, detector=detector)
    if old.get("hidden_variance"):
        transform = replace(transform, imputer=subspace.as_factor_model(old["hidden_variance"]))
    return state | {"_subspace": replace(subspace, transform=transform)}
