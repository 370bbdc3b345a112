"""The rows of a run's trace, including those of iterates that there was no time to score."""

from collections.abc import Iterator

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.results.result import Trace

Spent = tuple[float, float, float]  # the solver's CPU seconds, wall seconds and passes

_SPACING = 1.01  # of the times of the iterates that are kept, which is as fine as a study's curves
_PASS_DIGITS = 9  # so that the shares of the batches of one pass add up to exactly 1
_MOST_KEPT_BYTES = 2**26  # small beside data whose iterates are slow to score


class History:
    """What the solver had spent at each iterate, and the scores of those that have any."""

    def __init__(self) -> None:
        self._spent: list[Spent] = []
        self._scores: dict[int, list[float]] = {}  # the cost, and perhaps the adjusted variance
        self._kept: dict[int, Array] = {}
        self._kept_at = 0.0  # the CPU seconds of the last of those

    @property
    def iterations(self) -> int:
        """The number of the last iterate, the start being 0."""
        return len(self._spent) - 1

    def add(self, spent: Spent) -> None:
        """Begin the row of a new iterate."""
        self._spent.append(spent)

    def score(self, iteration: int, scores: list[float]) -> None:
        """Set the scores of an iterate."""
        self._scores[iteration] = scores

    def keep(self, matrix: Array) -> None:
        """Keep the last iterate to be scored later, unless one just before it was kept."""
        seconds = self._spent[-1][0]
        has_room = len(self._kept) * matrix.nbytes < _MOST_KEPT_BYTES
        if has_room and seconds >= _SPACING * self._kept_at:
            self._kept[self.iterations] = matrix
            self._kept_at = seconds

    def unscored(self) -> Iterator[tuple[int, Array]]:
        """The iterates that were kept and still have no scores, with their numbers."""
        return (item for item in self._kept.items() if item[0] not in self._scores)

    def trace(self) -> Trace:
        """The rows as arrays. An iterate without scores repeats those of the one before it."""
        cpu_time, wall_time, passes = np.array(self._spent, float).T
        passes = passes.round(_PASS_DIGITS)
        if (passes == passes.round()).all():
            passes = passes.astype(int)
        scored = sorted(self._scores)
        latest = np.searchsorted(scored, np.arange(len(self._spent)), side="right") - 1
        cost, *variance = np.array([self._scores[i] for i in scored])[latest].T
        return Trace(cost, cpu_time, wall_time, passes, *variance)
