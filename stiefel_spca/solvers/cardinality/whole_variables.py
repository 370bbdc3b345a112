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

_ENTERING = 6  # a swap brings in one of this many of the best variables outside the support
_LEAVING = 3  # and drops one of this many of the worst within it
_SEEDS = 6  # single variables from which a support is grown, beside the guides
_GAIN = 1 + 1e-9  # a swap must raise the variance by this factor; less may be rounding


class _Component(NamedTuple):
    variance: float  # what it adds to the earlier ones; −1 if it cannot be orthogonal to them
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
    """The search for one component. `left` is the covariance that the earlier scores leave."""

    def __init__(
        self,
        left: Array,
        earlier: Array,
        limit: WholeCount,
        is_open: Array,
        count: int,
        check_time: Callable[[], None],
    ) -> None:
        self.left = left
        self.earlier = earlier
        self.limit = limit
        self.is_open = is_open
        self.count = min(count, is_open.sum())
        self.check_time = check_time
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
