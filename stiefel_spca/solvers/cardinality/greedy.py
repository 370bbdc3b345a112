"""Supports chosen one at a time, so that components do not repeat one another.

Summed variance would be greatest with one strong factor split over several components. So each
component here maximises the variance that earlier scores leave unexplained: uᴴM_j u, where M_j is
the Schur complement M − MU(UᴴMU)⁻¹UᴴM (Mackey, 2008). Many candidates take truncated power steps
(Yuan and Zhang, 2013) side by side, and the best then tries swapping single variables. A choice
that was best on its own may take variance from later ones, so each is then revisited.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.data.scatter import Scatter
from stiefel_spca.models.fits.adjusted import expected_gains, innovations
from stiefel_spca.numerics.rounding import (
    Supports,
    best_supports,
    heights,
    in_turn,
    scattered,
    supports_on,
)
from stiefel_spca.numerics.thresholding import largest, top_sums

_SEEDS = 16  # starts from single variables, for one component
_DIRECTIONS = 4  # starts from dense directions
_RANKED = 96  # columns of M_j that are ranked as seeds
_SURVIVORS = (8, 4, 3, *[2] * 3, *[1] * 30)  # how many candidates may take each further step
_DROPPED, _ADDED = 3, 5  # the entries and the new variables between which swaps are tried
_MOST_SWAPS = 30
_LONG = 32  # from this count on, the estimated gains are accurate enough
_FEW_TRIALS = 2  # that this many of each are tried
_CLEAR = 3  # no swap is tried if its estimated loss is so many times its estimated gain
_MOST_SWEEPS = 5  # over all the columns, in `revisited`
_THOROUGH = 10  # with more components than this, the total number of trials stops growing
_LEAST_GAIN = 1e-9  # relative; a smaller gain is a tie
_TRACE = 1e-13  # an entry with a smaller squared modulus adds only rounding error to the variance

# For component j and a batch: the smooth penalties in units of M, and what they add to M_j u.
Smoothing = Callable[[int, Array], tuple[Array, Array]]


class Candidates(NamedTuple):
    """Unit columns, one in each row of `batch`."""

    gains: Array  # the variance that each adds, less the smooth penalties
    batch: Array
    images: Array  # M_j u
    targets: Array  # where a power step leads

    def taken(self, chosen: Array) -> "Candidates":
        return Candidates(*(array[chosen] for array in self))


class _Directions:
    """Dense directions d, one in each row of `batch`, with Md and what each last promised."""

    def __init__(self, field: Field, columns: Array, images: Array) -> None:
        count = columns.shape[1] // field.multiplicity
        self.batch = columns[:, :count].T.copy()
        self.images = images[:, :count].T.copy()
        self.bounds = np.full(count, np.inf)


class Greedy:
    """The search under one M. Its matrices have rows for the scatter's variables alone."""

    def __init__(
        self, scatter: Scatter, smoothing: Smoothing | None, k: int, check_time: Callable[[], None]
    ) -> None:
        self.scatter = scatter
        self.field = scatter.field
        self.smoothing = smoothing
        self.check_time = check_time
        self.p = len(scatter.variables)
        self.effort = min(_THOROUGH / k, 1.0)
        self.factors: Array = np.zeros((len(scatter.rows), 0), self.field.dtype)  # M_j = M − QQᴴ
        self.left = scatter.diagonal  # the diagonal of M_j
        self.reach: Array | None = None  # each seed's merit over its variance, when last ranked

    def choose(self, counts: Array, guide: Array, turns: Array | None) -> Array:
        """A point with these counts, near `guide` column by column.

        With `turns` the search is wider: it also sets out from the directions `guide @ turns`, and
        from single variables.
        """
        field, k = self.field, len(counts)
        factors: list[Array] = []
        constant = self._constant(k)
        images = field.completed(self.scatter.times(guide[:, :k]))
        directions = None if turns is None else _Directions(field, guide @ turns, images @ turns)

        def column(j: int, earlier: Array, barred: Array) -> Array | None:
            del factors[j:]
            barred = barred | constant
            self._deflate(factors)
            count = min(counts[j], self.p)
            source = guide[None, :, j]
            own = self._with_smoothing(j, source, self._deflated(source, images[None, :, j]))[1]
            bars = barred[None]
            if directions is not None:
                used = barred | field.moduli(earlier).any(axis=1)
                free = [own, self._promising(directions, count)]
                free += self._eliminated(earlier, barred)
                seeds, fresh = self._seeds(count, barred, used)
                own = np.concatenate([*free, seeds, fresh])
                bars = np.where(np.arange(len(own))[:, None] < len(own) - len(fresh), barred, used)
            best = self._climbed(j, own, count, earlier, bars)
            if best is None:
                return None
            best = self._swapped(j, best, count, earlier, barred)
            best = best if j == k - 1 else self._without_traces(j, best, earlier)
            variance = np.vecdot(best.batch, best.images).real.item()
            is_new = variance > 1e-13 * (heights(field, best.batch) @ self.scatter.diagonal).item()
            factors.append(field.completed(best.images.T * (variance**-0.5 if is_new else 0.0)))
            return best.batch[0]

        return in_turn(field, guide, column)

    def revisited(self, counts: Array, point: Array) -> Array:
        """The point after each column in turn has moved while the others stay, until none gains."""
        field, k = self.field, len(counts)
        barred = self._constant(k)
        point = point.copy()
        images = field.completed(self._times(point[:, :k].T).T)
        covariance = dagger(point) @ images
        variances = innovations(field, covariance)[0]
        idle = 0  # columns in a row that could not gain
        for visit in range(self._share(k * _MOST_SWEEPS * self.effort**0.5)):
            if idle == k or self.smoothing is not None:
                break
            j = visit % k
            rest = np.delete(np.arange(k), j)
            places = field.indices(rest, k)
            others, other_images = point[:, places], images[:, places]
            left, combinations = innovations(field, covariance[np.ix_(places, places)])
            # Earlier scores are deflated in full. A later one is deflated in part, for the share of
            # its variance that u would take from it.
            shares = np.where(rest < j, 1, np.minimum(left / (variances[j] + 1e-300), 1))
            scales = np.sqrt(shares / np.where(left > 0, left, np.inf))
            self._deflate([other_images @ (combinations * field.spread(scales))])
            count = min(counts[j], self.p)
            idle += 1
            target = self._deflated(point[None, :, j], images[None, :, j])
            own = Candidates(np.vecdot(point[:, j], target).real, point[None, :, j], target, target)
            best = self._climbed(j, target, count, others, barred[None], own)
            best = self._swapped(j, best or own, count, others, barred)
            if np.array_equal(best.batch != 0, own.batch != 0):
                continue
            column = field.completed(best.batch.T)
            image = field.completed(self._times(best.batch).T)
            moved = covariance.copy()
            moved[:, j::k] = dagger(point) @ image
            moved[j::k] = dagger(moved[:, j::k])
            moved[j::k, j::k] = dagger(column) @ image
            reached = innovations(field, moved)[0]
            if (reached - variances).sum() > _LEAST_GAIN * variances[j]:
                point[:, j::k], images[:, j::k] = column, image
                covariance, variances = moved, reached
                idle = 1
        return point

    def adjusted_variance(self, point: Array) -> float:
        """The adjusted variance of a sparse point, under M."""
        first_columns = point[:, : point.shape[1] // self.field.multiplicity]
        images = self.field.completed(self._times(first_columns.T).T)
        return float(innovations(self.field, dagger(point) @ images)[0].sum())

    def _share(self, trials: float) -> int:
        return max(round(trials * self.effort), 1)

    def _constant(self, k: int) -> Array:
        """The variables without variance, unless k components cannot do without them."""
        constant = self.scatter.diagonal == 0
        return constant & (self.p - np.count_nonzero(constant) >= k)

    def _deflate(self, factors: list[Array]) -> None:
        self.factors = np.hstack([self.factors[:, :0], *factors])
        diagonal = self.scatter.diagonal
        left = diagonal - np.vecdot(self.factors[: self.p], self.factors[: self.p]).real
        # What is left of a variable that earlier scores explain is rounding, and may be large.
        self.left = np.where(left > 1e-13 * diagonal, left, 0.0)
        self.alive = np.tile(self.left > 0, self.field.multiplicity)

    def _deflated(self, batch: Array, images: Array) -> Array:
        return (images - (batch @ self.factors.conj()) @ self.factors.T) * self.alive

    def _promising(self, directions: _Directions, count: int) -> Array:
        """For any direction d, the largest entries of Md/√(dᴴMd) bound the sparse variance.

        Deflation seldom raises that bound, so only the directions that led are ranked again.
        """
        bounds = directions.bounds
        leaders = np.sort(largest(bounds, min(2 * _THOROUGH, len(bounds))))
        pool = leaders if np.isfinite(bounds).all() else np.arange(len(bounds))
        sources = directions.batch[pool]
        images = self._deflated(sources, directions.images[pool])
        variances = np.vecdot(sources, images).real
        floor = 1e-10 * np.vecdot(images, images).real ** 0.5 + 1e-300
        bounds[pool] = top_sums(heights(self.field, images), count) / np.maximum(variances, floor)
        return images[largest(bounds[pool], min(self._share(_DIRECTIONS), len(pool)))]

    def _eliminated(self, earlier: Array, barred: Array) -> list[Array]:
        """A start from the variable with most variance left, if an earlier column uses it.

        A strong component may hold a tiny entry for a weak variable, and orthogonality then keeps
        power steps from using that variable. This start restores orthogonality by tiny entries in
        the rows where the earlier columns are largest.
        """
        moduli = self.field.moduli(earlier)
        row = int(np.argmax(np.where(barred, 0.0, self.left)))
        if not moduli[row].any():
            return []
        peaks = np.unique(moduli.argmax(axis=0))
        if row in peaks:
            return []
        pivots = self.field.indices(peaks, self.p)
        axis = np.zeros(len(earlier), earlier.dtype)
        axis[row] = 1
        axis[pivots] = np.linalg.lstsq(dagger(earlier[pivots]), -earlier[row].conj())[0]
        return [axis[None]]

    def _seeds(self, count: int, barred: Array, used: Array) -> tuple[Array, Array]:
        """The columns of M_j whose largest entries promise most: of all, and of the unused."""
        formed = self.scatter.matrix is not None
        left = np.where(barred, 0.0, self.left)
        if self.reach is None:
            self.reach = np.ones(self.p)
            size = 8 * _RANKED if formed else _SEEDS
        else:
            size = self._share(_RANKED) if formed else _SEEDS
        pool = np.sort(largest(left * self.reach, min(size, self.p)))
        columns = self.scatter.columns(pool).T - self.factors[pool].conj() @ self.factors.T
        columns = columns * self.alive
        squares = heights(self.field, columns)
        variances = np.where(left[pool] > 0, left[pool], np.inf)
        merits = top_sums(squares, count) / variances
        self.reach[pool] = np.maximum(merits / variances, 1)
        seeds = columns[largest(merits, min(self._share(_SEEDS), len(pool)))]
        unused = np.flatnonzero(~used[pool] & (left[pool] > 0))
        if not (used.any() and unused.size):
            return seeds, seeds[:0]
        merits = top_sums(squares[unused] * ~used, count) / variances[unused]
        return seeds, columns[unused[largest(merits, min(self._share(_SEEDS), len(unused)))]]

    def _climbed(
        self,
        j: int,
        targets: Array,
        count: int,
        earlier: Array,
        bars: Array,
        best: Candidates | None = None,
    ) -> Candidates | None:
        """The best end of truncated power steps from these targets, for as long as they gain."""
        gains = np.full(len(targets), -np.inf)
        exact = self._is_exact(count)
        held = best.batch if best and exact else targets[:0]
        seen = {rows.tobytes() for rows in np.sort(largest(heights(self.field, held), count))}
        for survivors in _SURVIVORS:
            self.check_time()
            merits = np.where(bars, -1.0, heights(self.field, targets))
            # Candidates that have reached the same support would only repeat one another.
            keys = [rows.tobytes() for rows in np.sort(largest(merits, count))]
            new = [keys.index(key) for key in dict.fromkeys(keys) if key not in seen]
            seen.update(keys if exact else ())
            if not new:
                break
            supports = best_supports(self.field, merits[new], count, earlier)
            found = self._candidates(j, supports, targets[new])
            rising = found.gains - gains[new] > (_LEAST_GAIN if exact else 1e-4) * abs(found.gains)
            order = largest(_shifted(found.gains), len(new))
            if best is None or _gains(found.gains[order[0]], best.gains[0]):
                best = found.taken(order[:1])
            order = order[rising[order]][: self._share(survivors)]
            if not order.size:
                break
            gains, targets, bars = found.gains[order], found.targets[order], bars[new][order]
        return best if best is not None and best.batch.any() else None

    def _swapped(
        self, j: int, best: Candidates, count: int, earlier: Array, barred: Array
    ) -> Candidates:
        """Trade one of the smallest entries for one of the most promising, while that gains."""
        if not (self._is_exact(count) and count < self.p):
            return best
        for _ in range(self._share(_MOST_SWAPS * self.effort)):
            self.check_time()
            own = heights(self.field, best.batch)[0]
            gain = best.gains[0]
            rows = largest(own, count)
            promise = expected_gains(gain - self.left, heights(self.field, best.images)[0])
            promise[rows] = -1
            promise[barred] = -1
            dropped, tried = (_FEW_TRIALS, _FEW_TRIALS) if count >= _LONG else (_DROPPED, _ADDED)
            added = largest(promise, min(tried, self.p - count))
            added = added[promise[added] >= 0]
            dropped = min(dropped, count)
            least_loss = (own * (gain - self.left))[rows].min()
            if not added.size or least_loss > _CLEAR * promise[added[0]]:
                break
            trials = np.tile(rows, (dropped * len(added), 1))
            lines = np.arange(len(trials))
            trials[lines, count - 1 - lines // len(added)] = np.tile(added, dropped)
            supports = supports_on(self.field, trials, ~barred[trials], earlier)
            found = self._candidates(j, supports, best.targets.repeat(len(trials), axis=0), gain)
            if not _gains(found.gains[0], gain):
                break
            best = found
        return best

    def _without_traces(self, j: int, best: Candidates, earlier: Array) -> Candidates:
        """The column without negligible entries, which would keep later ones from their rows."""
        squares = heights(self.field, best.batch)[0]
        rows = np.flatnonzero(squares > _TRACE)
        if len(rows) == np.count_nonzero(squares):
            return best
        supports = supports_on(self.field, rows[None], np.ones((1, len(rows)), bool), earlier)
        found = self._candidates(j, supports, best.batch)
        return best if _gains(best.gains[0], found.gains[0]) else found

    def _is_exact(self, count: int) -> bool:
        """Whether each support gets its leading eigenvector, and not just one power step."""
        formed = self.scatter.matrix is not None
        return formed and self.smoothing is None and count <= tuning.LARGEST_BLOCK

    def _candidates(
        self, j: int, supports: Supports, targets: Array, to_beat: float | None = None
    ) -> Candidates:
        """The columns on these supports; with a gain `to_beat`, only the best of them."""
        vectors = np.take_along_axis(targets, supports.where, axis=1)
        if self._is_exact(supports.rows.shape[1]):
            vectors, gains = self._leading(supports, supports.unit(vectors))
            if to_beat is not None:
                chosen = largest(gains, 1)
                supports, vectors = supports.taken(chosen), vectors[chosen]
        batch = scattered(supports, supports.unit(vectors), len(self.alive))
        images = self._deflated(batch, self._times(batch))
        penalties, targets = self._with_smoothing(j, batch, images)
        gains = np.where(batch.any(axis=1), np.vecdot(batch, images).real - penalties, -1e300)
        return Candidates(gains, batch, images, targets)

    def _times(self, batch: Array) -> Array:
        """Mu for each u of a batch. Of a large M, only the rows that some u needs are read."""
        matrix = self.scatter.matrix
        used = np.flatnonzero(batch.any(axis=0))
        if matrix is None or 2 * len(used) > len(matrix):
            return self.scatter.times(batch.T).T
        return batch[:, used] @ matrix[used].conj()

    def _leading(self, supports: Supports, vectors: Array) -> tuple[Array, Array]:
        """The leading eigenvectors of M_j among the allowed vectors, and their eigenvalues."""
        assert self.scatter.matrix is not None
        where = supports.where
        alive = self.alive[where] * supports.free
        blocks = self.scatter.matrix.take(where[:, :, None] * len(self.alive) + where[:, None, :])
        if self.factors.size:
            factors = self.factors[where]
            blocks -= factors @ factors.conj().mT
        if not alive.all():
            blocks *= alive[:, :, None] * alive[:, None, :]
        spans = supports.spans
        if spans is not None:
            blocks -= spans @ (spans.conj().mT @ blocks)
            blocks -= (blocks @ spans) @ spans.conj().mT
        # Power iteration with repeated squaring is faster than LAPACK on many small blocks.
        powers = blocks
        stack = vectors[..., None]
        for _ in range(3 if where.shape[1] <= 12 else 1):  # each round raises them to the 4th power
            powers = powers / (np.abs(np.einsum("cii->c", powers)) + 1e-300)[:, None, None]
            powers = powers @ powers
            powers = powers @ powers
        for _ in range(5):
            stack = powers @ stack
        sizes = np.linalg.norm(stack, axis=1)
        vectors = np.where(sizes > 1e-150, stack[..., 0] / (sizes + 1e-300), vectors)
        return vectors, np.vecdot(vectors, (blocks @ vectors[..., None])[..., 0]).real

    def _with_smoothing(self, j: int, batch: Array, images: Array) -> tuple[Array | float, Array]:
        if self.smoothing is None:
            return 0.0, images
        penalties, shifts = self.smoothing(j, batch)
        return penalties, images + shifts


def _shifted(gains: Array) -> Array:
    """Gains in the same order, with none below zero but those of candidates that have no room."""
    return gains - min(gains[gains > -1e300].min(initial=0), 0)


def _gains(new: float, old: float) -> bool:
    return bool(new > old + _LEAST_GAIN * abs(old))
