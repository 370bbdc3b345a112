"""The stationarity along a run, which is measured afterwards so that it cannot affect the run."""

from collections.abc import Callable

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.stationarity import stationarity
from stiefel_spca.results.result import Result
from stiefel_spca.solvers.driver.judge import Judge
from stiefel_spca.solvers.driver.loop import Iterate

_SPACING = 1.1  # of the iterations that are kept: 33 of the first 100, and 80 of the first 10,000
_MOST_BYTES = 2**26  # small beside data whose points are large


class Snapshots:
    """Keeps ever fewer of a run's iterates. It is the `witness` in the run's `Limits`."""

    def __init__(self) -> None:
        self._kept: list[tuple[int, Array, Array | None]] = []  # iteration, matrix and any dual
        self._next = 0.0
        self._bytes = 0

    def __call__(self, iteration: int, iterate: Iterate) -> None:
        if iteration < self._next or self._bytes > _MOST_BYTES:
            return
        matrix = iterate.copy() if isinstance(iterate, np.ndarray) else iterate.point
        dual = iterate.dual if isinstance(iterate, Evaluation) else None
        self._kept.append((iteration, matrix, dual))
        self._next = _SPACING * iteration
        self._bytes += matrix.nbytes + (0 if dual is None else dual.nbytes)

    def measured(self, model: Model, result: Result, seconds_left: Callable[[], float]) -> Array:
        """The stationarity of each iterate of the trace, and NaN where it was not measured.

        The snapshots are taken from coarse to fine, so that a short time gives an even curve too.
        """
        values = np.full(result.iterations + 1, np.nan)
        values[-1] = result.stationarity
        judge = Judge(model, stationarity, tol=0.0)
        # The lowest set bit of its place says how coarse a grid a snapshot lies on.
        places = sorted(range(len(self._kept)), key=lambda i: -(i & -i or len(self._kept)))
        for place in places:
            iteration, matrix, dual = self._kept[place]
            if seconds_left() <= 0:
                break
            if iteration >= result.iterations or not norm(matrix) < 1e100:
                continue
            at = model.evaluate(model.feasible(matrix))
            at.dual = dual
            judge.allow(seconds_left())
            value, _ = judge.measure(at, Evaluator(model, warm_starts=False), final=True)
            if value is not None:
                values[iteration] = value
        return values
