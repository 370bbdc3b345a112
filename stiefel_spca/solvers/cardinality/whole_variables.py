"""Choosing whole variables of a mixed table, for one component after another."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple, cast

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.models.penalties.count import Cardinality
from stiefel_spca.models.penalties.variables import WholeCount
from stiefel_spca.numerics.rounding import in_turn
from stiefel_spca.numerics.thresholding import largest

_ENTERING, _LEAVING = 6, 3  # the best variables outside a support, and the worst within it
_SEEDS = 6  # single variables from which a support is grown, beside the guides
_GAIN = 1 + 1e-9  # a smaller one is rounding


class _Component(NamedTuple):
    variance: float  # what it adds to the earlier ones; −1 if its variables leave it no room
    variables: frozenset[int]
    loadings: Array


def whole_variables(
    covariance: Array, count: Cardinality, guide: Array, check_time: Callable[[], None]
) -> Array:
    """A point within the limit whose columns, in turn, each add the most variance that is found."""
    limit = cast(WholeCount, count)

    def choose(j: int, earlier: Array, barred: Array) -> Array | None:
        cross = covariance @ earlier
        left = covariance - cross @ np.linalg.pinv(earlier.T @ cross, hermitian=True) @ cross.T
        is_open = limit.totals(1.0 * barred) == 0
        search = _Search(left, earlier, limit, is_open, int(limit.counts[j]), check_time)
        seeds = left[:, largest(np.sum(left**2, axis=0), min(_SEEDS, len(left)))]
        starts = dict.fromkeys(map(search.suggested, np.hstack([left @ guide, seeds]).T))
        best = max(map(search.improved, starts), key=lambda component: component.variance)
        return best.loadings if best.variance >= 0 else None

    return in_turn(limit.field, guide, choose)


class _Search:
    """For one component, under the covariance that the `earlier` scores have `left`."""

    def __init__(
        self,
        left: Array,
        earlier: Array,
        limit: WholeCount,
        is_open: Array,
        count: int,
        check_time: Callable[[], None],
    ) -> None:
        self.left, self.earlier, self.limit = left, earlier, limit
        self.is_open, self.count, self.check_time = is_open, min(count, is_open.sum()), check_time
        self.known: dict[frozenset[int], _Component] = {}

    def suggested(self, direction: Array) -> frozenset[int]:
        """The variables that hold most of a direction."""
        merits = np.where(self.is_open, self.limit.totals(direction**2), -1.0)
        return frozenset(largest(merits, self.count).tolist())

    def improved(self, variables: frozenset[int]) -> _Component:
        """Swap one variable for another, for as long as that gains."""
        best = self._on(variables)
        while True:
            self.check_time()
            inside = sorted(best.variables)
            outside = np.setdiff1d(np.flatnonzero(self.is_open), inside)
            sizes = self.limit.totals(best.loadings**2)
            pulls = self.limit.totals((self.left @ best.loadings) ** 2)
            leaving = sorted(inside, key=sizes.__getitem__)[:_LEAVING]
            entering = sorted(outside.tolist(), key=lambda j: -pulls[j])
            entering = entering[:_ENTERING] if pulls.any() else entering
            swaps = (best.variables - {old} | {new} for old, new in product(leaving, entering))
            rival = max(map(self._on, swaps), key=lambda each: each.variance, default=best)
            if rival.variance <= max(_GAIN * best.variance, best.variance):
                return best
            best = rival

    def _on(self, variables: frozenset[int]) -> _Component:
        """The leading eigenvector on some variables, among those orthogonal to the earlier ones."""
        if variables not in self.known:
            columns = self.limit.columns_of(np.array(sorted(variables)))
            basis, values, _ = np.linalg.svd(self.earlier[columns])
            free = basis[:, np.count_nonzero(values > 1e-13) :]
            variances, vectors = np.linalg.eigh(free.T @ self.left[np.ix_(columns, columns)] @ free)
            loadings = np.zeros(len(self.left))
            if free.size:
                loadings[columns] = free @ vectors[:, -1]
            loadings[np.abs(loadings) < 1e-14] = 0  # as orthogonality has forced them to be
            variance = max(variances[-1], 0.0) if free.size else -1.0
            self.known[variables] = _Component(variance, variables, loadings)
        return self.known[variables]
