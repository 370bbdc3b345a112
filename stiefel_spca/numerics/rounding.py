"""From dense directions to sparse, orthonormal ones.

Candidates for one column come in batches, one in each row of an array. Over ℍ such a row is the
first column of the adjoint, which determines the second.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.numerics.thresholding import largest

_REPLACEMENTS = 8  # rounds in which `best_supports` replaces rows that are forced to zero

# Given j, the earlier columns and the rows that it may not use: column j, or None if none exists.
Chooser = Callable[[int, Array, Array], Array | None]


class Supports(NamedTuple):
    """For each of c candidates, the m rows that it may use and what it must be orthogonal to."""

    rows: Array  # (c, m)
    where: Array  # the same rows, in the matrix form
    free: Array  # laid out like `where`: 0 if the row is barred or forced to zero, else 1
    spans: Array | None  # orthonormal bases of the earlier columns on those rows, if any meet them

    def taken(self, chosen: Array) -> "Supports":
        spans = None if self.spans is None else self.spans[chosen]
        return Supports(self.rows[chosen], self.where[chosen], self.free[chosen], spans)

    def allowed(self, vectors: Array) -> Array:
        """The orthogonal projection of vectors on `where`, one for each candidate."""
        vectors = vectors * self.free
        if self.spans is None:
            return vectors
        overlaps = vectors.conj()[:, None, :] @ self.spans
        return (vectors - (self.spans @ overlaps.conj().mT)[..., 0]) * self.free

    def unit(self, vectors: Array) -> Array:
        """These vectors projected and normalised; zero for a candidate with no free direction."""
        parts = self.allowed(vectors)
        sizes = np.vecdot(parts, parts).real
        empty = sizes <= 1e-20 * np.vecdot(vectors, vectors).real
        if empty.any():
            # Where the projection is zero, a fixed, irregular vector is projected in its place.
            parts[empty] = self.allowed(np.sin(1 + np.arange(parts.shape[1])) ** 2)[empty]
        if self.spans is not None:
            parts = self.allowed(parts)  # once more, against rounding
        return parts / np.sqrt(np.vecdot(parts, parts).real + 1e-300)[:, None]


def heights(field: Field, batch: Array) -> Array:
    """The (c, p) squared moduli of a batch."""
    squares = batch * batch if field.beta == 1 else (batch.conj() * batch).real
    half = squares.shape[1] // 2
    return squares if field.multiplicity == 1 else squares[:, :half] + squares[:, half:]


def supports_on(field: Field, rows: Array, usable: Array, earlier: Array) -> Supports:
    """The supports on the `usable` ones of these (c, m) rows, beside the `earlier` columns."""
    where = field.indices(rows, len(earlier) // field.multiplicity)
    free = (np.tile(usable, 2) if field.multiplicity == 2 else usable).astype(float)
    blocks = earlier[where] * free[..., None]
    if not blocks.any():
        return Supports(rows, where, free, None)
    meeting = blocks.any(axis=1)
    blocks = blocks[..., meeting.any(axis=0)]
    met = meeting.any(axis=1)
    left, values, _ = np.linalg.svd(blocks[met], full_matrices=False)
    spans = np.zeros((len(rows), *left.shape[1:]), left.dtype)
    spans[met] = left * (values > 1e-13)[:, None, :]
    # An entry is forced to zero if its coordinate axis lies in the span of the earlier columns.
    unforced = np.vecdot(spans, spans).real < 1 - 1e-13
    return Supports(rows, where, free * unforced, spans)


def best_supports(field: Field, merits: Array, count: int, earlier: Array) -> Supports:
    """For each row of (c, p) merits, its `count` best variables; a negative merit bars one.

    Orthogonality forces some entries to zero, as when two supports share just one row. Such rows
    are replaced by the next best, so that the count is met wherever rows remain.
    """
    rows = largest(merits, count)
    usable = np.take_along_axis(merits, rows, 1) >= 0
    found = supports_on(field, rows, usable, earlier)
    forced = usable & (found.free[:, :count] == 0)
    pending = np.flatnonzero(forced.any(axis=1))  # the candidates that have a forced zero
    if not pending.size:
        return found
    best = np.where(usable, rows, ~rows)  # a barred row i is stored as the negative number ~i
    most = found.free.sum(axis=1)
    merits, rows, forced = merits[pending], rows[pending], forced[pending]
    for attempt in range(1, _REPLACEMENTS + 1):
        merits[forced.nonzero()[0], rows[forced]] = -1
        if attempt == _REPLACEMENTS:  # the last resort is to avoid the earlier columns' rows
            merits[:, field.moduli(earlier).any(axis=1)] = -1
        rows = largest(merits, count)
        usable = np.take_along_axis(merits, rows, 1) >= 0
        free = supports_on(field, rows, usable, earlier).free
        better = free.sum(axis=1) > most[pending]
        best[pending[better]] = np.where(usable, rows, ~rows)[better]
        most[pending[better]] = free.sum(axis=1)[better]
        forced = usable & (free[:, :count] == 0)
        again = forced.any(axis=1)
        pending, merits, rows, forced = pending[again], merits[again], rows[again], forced[again]
        if not pending.size:
            break
    return supports_on(field, np.where(best < 0, ~best, best), best >= 0, earlier)


def scattered(supports: Supports, vectors: Array, length: int) -> Array:
    """The batch that has these entries on the supports, and zeros elsewhere."""
    batch = np.zeros((len(vectors), length), vectors.dtype)
    batch[np.arange(len(vectors))[:, None], supports.where] = vectors
    return batch


def in_turn(field: Field, guide: Array, choose: Chooser) -> Array:
    """The point whose columns are chosen one after another.

    The earlier columns may leave no feasible direction for a very sparse later one. The row where
    its `guide` is largest is then reserved for it, and the choice restarts, at most k times.
    """
    moduli = field.moduli(guide)
    p, k = moduli.shape
    owners = np.full(p, -1)
    for _ in range(k + 1):
        point = guide[:, :0]
        for j in range(k):
            column = choose(j, point, owners > j)
            if column is None:
                owners[largest(np.where(owners < 0, moduli[:, j], -1), 1)] = j
                break
            point = field.join([point, field.completed(column[:, None])])
        else:
            break
    return point


def rounded_columns(field: Field, matrix: Array, counts: Array) -> Array:
    """A point near `matrix` with these numbers of non-zeros in its columns."""

    def choose(j: int, earlier: Array, barred: Array) -> Array | None:
        target = matrix[None, :, j]
        merits = np.where(barred, -1.0, heights(field, target))
        supports = best_supports(field, merits, counts[j], earlier)
        column = scattered(supports, supports.unit(target[0, supports.where]), len(matrix))[0]
        return column if column.any() else None

    return in_turn(field, matrix, choose)


def rounded_apart(field: Field, matrix: Array, counts: Array) -> Array:
    """A point with disjoint supports of at most these sizes, which takes no factorisation."""
    squares = field.squared_moduli(matrix)
    p, k = squares.shape
    kept = np.zeros((p, k))
    for j in range(k):
        rows = largest(squares[:, j], min(counts[j], p // k))
        kept[rows, j] = 1
        squares[rows] = -1  # so that no later column takes these rows
    point = matrix * field.spread(kept)
    # A column that is zero on its support gets equal entries there.
    empty = field.lengths(point) == 0
    point = point + field.from_parts((kept * empty)[..., None] * np.eye(field.beta)[0])
    return point / field.spread(field.lengths(point))


def rounded_rows(field: Field, matrix: Array, count: int) -> Array:
    """The point nearest to the `count` longest rows of `matrix`."""
    lengths = field.squared_moduli(matrix).sum(axis=1)
    where = field.indices(np.sort(largest(lengths, count)), len(lengths))
    point = np.zeros_like(matrix)
    point[where] = field.polar(matrix[where])
    return point
