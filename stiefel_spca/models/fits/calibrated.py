"""A robust fit whose threshold, and perhaps whose rows, the data has chosen."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.fits.distance import RobustFit
from stiefel_spca.models.losses import ThresholdLoss


class Screened(Protocol):
    """A fit that may of its own accord give some rows no weight in its `samples`."""

    def unscreened(self) -> Table:
        """The samples under the user's weights alone."""


class Calibration(NamedTuple):
    """All that the threshold under any penalty is found from."""

    everyone: Table
    kept: Array | None  # (n,) bool, if the rows were screened
    votes: Array | None  # each row's weight in a robust scale
    start: Array
    widening: float  # what a bound on d² is multiplied by
    dense_threshold: float


class CalibratedFit(RobustFit):
    """f(U) = the mean of ρ(d_i²) over the kept rows."""

    loss: ThresholdLoss

    def __init__(
        self, table: Table, k: int, loss: ThresholdLoss, threshold: float, found: Calibration
    ) -> None:
        super().__init__(table, k, replace(loss, squared_threshold=threshold))
        self.calibration = found
        if found.kept is not None:
            self.default_start = "pca"

    def with_threshold(self, threshold: float) -> "CalibratedFit":
        return CalibratedFit(self.table, self.k, self.loss, threshold, self.calibration)

    def unscreened(self) -> Table:
        return self.calibration.everyone

    def parameters(self, at: FitValue) -> dict[str, Any]:
        estimates, kept = super().parameters(at), self.calibration.kept
        if kept is not None:
            estimates["sample_weights"] = estimates["sample_weights"] * kept
        return estimates
