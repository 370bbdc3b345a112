"""The search for one list of variables that all the components share.

On a given list the best components are the principal axes of its block of S, and hold the sum of
its k largest eigenvalues. The step of Tian et al. (2020) takes the variables that their scores
explain best, and never loses. Many lists take such steps side by side. A variable's own variance
tends to keep it in its list, so the best lists then try swapping single variables.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, Field
from stiefel_spca.data import Table
from stiefel_spca.data.scatter import Scatter
from stiefel_spca.models.fits.adjusted import expected_gains
from stiefel_spca.models.starts import varimax
from stiefel_spca.numerics.thresholding import largest, top_sums
from stiefel_spca.solvers.cardinality.shortlist import shortlist

_STARTS = 256  # lists that set out, if they are short
_ENTRIES = 2**17  # in all their blocks together, which leaves fewer long lists
_IMAGES = 2**20  # the same, for the entries of their products with S
_SEEDS = 48  # variables whose neighbours may make up a component of a start
_DROPPED, _ADDED = 4, 6  # the variables between which swaps are tried


class _Lists(NamedTuple):
    """c lists of m variables, with the principal axes on each."""

    variables: Array  # (c, m)
    values: Array  # (c, k) eigenvalues; over ℍ each comes twice, here and in the axes
    axes: Array  # (c, m, k), in matrix form

    def taken(self, chosen: Array) -> "_Lists":
        return _Lists(*(each[chosen] for each in self))


def shared_rows(
    table: Table, guide: Array, count: int, check_time: Callable[[], None]
) -> Array | None:
    """A point of much variance on `count` variables; None if they are too many for their block."""
    field, k = table.field, guide.shape[1] // table.field.multiplicity
    variables = np.arange(table.p)
    if table.width > tuning.LARGEST_FORMED:
        directions = table.product(field.join([guide, varimax(field, guide)]))
        variables = shortlist(table, directions, np.full(1, count))
    scatter = Scatter(table, variables)
    if scatter.matrix is None:
        return None
    search = _Search(field, scatter.matrix, k, count, check_time)
    best = search.swapped(search.settled(search.starts(guide[scatter.rows])))
    block = np.zeros_like(guide[scatter.rows])
    block[field.indices(best.variables[0], len(variables))] = field.basis(best.axes[0, :, ::-1])
    return scatter.widened(block)


class _Search:
    """The moves among lists of `count` variables, for k components of one matrix S."""

    def __init__(
        self, field: Field, matrix: Array, k: int, count: int, check_time: Callable[[], None]
    ) -> None:
        self.field = field
        self.matrix = matrix
        self.k = k
        self.count = count
        self.check_time = check_time
        self.p = len(matrix) // field.multiplicity
        self.diagonal = matrix.diagonal().real[: self.p]
        order = count * field.multiplicity
        room = min(_ENTRIES // order**2, _IMAGES // (len(matrix) * k))
        self.room = int(np.clip(room, 1, _STARTS))  # how many lists are followed at once

    def starts(self, guide: Array) -> Array:
        """The lists that the variances, the guide, tight groups and random directions suggest."""
        field, p, k, count = self.field, self.p, self.k, self.count
        rng = np.random.default_rng(0)
        squares = field.squared_moduli(self.matrix)
        merits = top_sums(squares, max(count // k, 1)) / (self.diagonal + 1e-300)
        seeds = largest(merits, min(max(_SEEDS, k), p))
        # Random numbers follow the ranks of the variables, so that their order decides nothing.
        ranks = field.indices(np.argsort(largest(squares.sum(axis=1), p)), p)
        dense = [guide, *(field.gaussian(rng, p, k)[ranks] for _ in range(self.room // 2))]
        images = np.split(self.matrix @ np.hstack(dense), len(dense), axis=1)
        lists = [largest(self.diagonal, count)[None]]
        lists.append(self._best_explained(np.array(images), np.conj(dense).mT @ images))
        for size in np.unique(np.linspace(1, k, 4).round().astype(int)):
            groups = rng.random((self.room // 2 // min(k, 4) + 1, len(seeds))).argsort()[:, :size]
            groups[0] = np.arange(size)
            rows = field.indices(seeds[groups], p)
            lists.append(self._best_explained(self.matrix[rows].conj().mT, self._blocks(rows)))
        return np.concatenate(lists)

    def settled(self, lists: Array) -> _Lists:
        """The lists at which steps from these end, from the best down."""
        seen: set[bytes] = set()
        ends = []
        while True:
            self.check_time()
            new = {each.tobytes(): each for each in np.sort(lists) if each.tobytes() not in seen}
            if not new:
                break
            seen.update(new)
            found = self._solved(np.array(list(new.values())))
            explained = self._squared_images(found) / found.values[:, None, :]
            lists = np.sort(largest(explained.sum(axis=2), self.count))
            is_end = (lists == found.variables).all(axis=1)
            is_end[found.values.sum(axis=1).argmax()] = True  # steps among ties may go in a circle
            ends.append(found.taken(is_end))
            lists = lists[largest(found.values.sum(axis=1), min(self.room, len(lists)))]
        every = _Lists(*(np.concatenate(each) for each in zip(*ends, strict=True)))
        return every.taken(largest(every.values.sum(axis=1), len(every.values)))

    def swapped(self, lists: _Lists) -> _Lists:
        """The best lists found by repeatedly swapping one variable in each of the leading lists."""
        tried: set[bytes] = set()
        width = max(self.room // (_DROPPED * _ADDED), 1)
        for _ in range(self.room // 4 if self.count < self.p else 0):  # long lists gain little
            distinct = {each.tobytes(): i for i, each in reversed(list(enumerate(lists.variables)))}
            lists = lists.taken(np.sort(list(distinct.values()))[:width])
            fresh = [i for i, each in enumerate(lists.variables) if each.tobytes() not in tried]
            if not fresh:
                break
            tried.update(each.tobytes() for each in lists.variables)
            trials = [self._trades(lists.taken(np.array([i]))) for i in fresh]
            lists = self.settled(np.concatenate([lists.variables, *trials]))
        return lists

    def _trades(self, one: _Lists) -> Array:
        """The lists in which a variable that does little gives way to one that promises much."""
        own = one.variables[0]
        margins = one.values - self.diagonal[:, None]
        gains = expected_gains(margins, self._squared_images(one)[0]).sum(axis=1)
        gains[own] = -1
        weights = np.abs(one.axes[0, : self.count]) ** 2
        losses = np.sum(weights * np.maximum(margins[own], 0), axis=1)
        added = largest(gains, min(_ADDED, self.p - self.count))
        newcomers, places = np.meshgrid(added, np.argsort(losses)[:_DROPPED])
        trials = np.tile(own, (places.size, 1))
        trials[np.arange(places.size), places.ravel()] = newcomers.ravel()
        return trials[: self.room]

    def _solved(self, lists: Array) -> _Lists:
        values, vectors = np.linalg.eigh(self._blocks(self.field.indices(lists, self.p)))
        values = np.maximum(values, 1e-14 * values[:, -1:] + 1e-300)  # the rest is rounding
        kept = self.k * self.field.multiplicity
        return _Lists(lists, values[:, -kept:], vectors[:, :, -kept:])

    def _blocks(self, rows: Array) -> Array:
        return self.matrix[rows[:, :, None], rows[:, None, :]]

    def _squared_images(self, lists: _Lists) -> Array:
        """|(Su)_i|² for each list, variable i and axis u."""
        rows = self.field.indices(lists.variables, self.p)
        pairs = zip(rows, lists.axes.conj(), strict=True)
        return np.abs([self.matrix[own, : self.p].T @ axes for own, axes in pairs]) ** 2

    def _best_explained(self, images: Array, covariances: Array) -> Array:
        """The largest diagonal entries of SU(UᴴSU)⁺UᴴS, from stacks of SU and of UᴴSU."""
        images = images[:, : self.p]
        explained = np.vecdot(images, images @ np.linalg.pinv(covariances, hermitian=True))
        return largest(explained.real, self.count)
