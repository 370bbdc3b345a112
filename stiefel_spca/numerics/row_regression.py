"""Regression of many rows on one basis, where each row has its own missing or weighted cells."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.numerics.batched import solve_each, triangle

_TABLE_NUMBERS = 2**18  # bounds the size of the work arrays
_SMALL = 16  # up to this many unknowns, it is fastest to form all rows' systems in one product


def by_cell(rows: Array, factors: Array, out: Array | None = None) -> Array:
    """Multiply the β real parts of each cell by that cell's entry of the (rows, p) `factors`."""
    if rows.shape == factors.shape:
        return np.multiply(rows, factors, out=out)
    shape = (*factors.shape, rows.shape[1] // factors.shape[1])
    cells = None if out is None else out.reshape(shape)
    return np.multiply(rows.reshape(shape), factors[..., None], out=cells).reshape(rows.shape)


class Regression:
    """Solves (G⁻¹ − UᴴHU) t = UᴴWx for each row, with cell weights W = I − H and gains G ≤ I.

    For an orthonormal U the matrix is UᴴWU plus the ridge G⁻¹ − I. `basis` is the real form of U,
    whose numbers have β parts, and `lost` is always the (rows, p) diagonals of H.
    """

    def __init__(self, basis: Array, beta: int, gains: Array | float) -> None:
        self.basis = np.ascontiguousarray(basis)
        self.beta = beta
        self.size = basis.shape[1]
        self.gains = np.ones(self.size) * gains
        self._upper, self._places = triangle(self.size)

    def solve(self, lost: Array, sides: Array) -> Array:
        """The t of each row, for an H of zeros and ones."""
        if self.size <= _SMALL:
            return solve_each(self.matrices(lost), sides)
        roots = np.sqrt(self.gains)
        solutions = sides * roots
        for rows, _, A in self.by_missing(lost, self.basis * roots):
            moved = resolvent(A, A @ solutions[rows, :, None])
            solutions[rows] += (A.mT @ moved)[..., 0]
        return solutions * roots

    def lost_variances(self, lost: Array) -> Array:
        """The variance of each missing real part given the rest of its row, in units of σ²."""
        variances = np.ones((len(lost), len(self.basis) + self.beta))
        for rows, columns, A in self.by_missing(lost, self.basis):
            Z = covariance_times(A, self.gains)
            variances[rows[:, None], columns] += np.abs(np.vecdot(Z, A * self.gains))
        return variances[:, : -self.beta]

    def by_missing(self, lost: Array, basis: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield batches of rows with similar numbers of missing cells.

        Each item holds the rows' indices, their missing real columns, and the rows of `basis` for
        those columns. Short lists are padded with columns past the last, where the basis is zero.
        """
        beta = self.beta
        p = lost.shape[1]
        counts = np.count_nonzero(lost, axis=1)
        padded = np.concatenate([basis, np.zeros((beta, basis.shape[1]))])
        # Within a class the counts differ by less than a factor √2, which bounds the padding.
        classes = np.ceil(2 * np.log2(np.maximum(counts, 0.5)))
        for kind in np.unique(classes[counts > 0]):
            members = np.flatnonzero(classes == kind)
            most = counts[members].max()
            step = 1 + _TABLE_NUMBERS // (4 * most * beta * basis.shape[1])  # in four arrays
            for rows in (members[top : top + step] for top in range(0, len(members), step)):
                cells = np.full((len(rows), most), p)
                cells[np.arange(most) < counts[rows, None]] = lost[rows].nonzero()[1]
                columns = (cells[..., None] * beta + np.arange(beta)).reshape(len(rows), -1)
                yield rows, columns, padded[columns]

    def matrices(self, lost: Array) -> Array:
        """G⁻¹ − UᴴHU as a real (kβ, kβ, rows) array."""
        packed = sum(table @ lost[:, cells].T for cells, table in self._tables())
        packed = np.negative(packed)
        packed[self._places.diagonal()] += 1 / self.gains[:, None]
        return packed[self._places]

    def filled(self, weighted: Array, lost: Array, solutions: Array) -> Array:
        """The rows Wx + HUt."""
        rows = solutions @ self.basis.T
        rows = by_cell(rows, lost, out=rows)
        rows += weighted
        return rows

    def leverages(self, inverses: Array) -> Array:
        """u_l A⁻¹ u_lᴴ of each cell, of shape (rows, p), given the inverses of the `matrices` A."""
        twice = np.where(self._upper[0] == self._upper[1], 1, 2) / self.beta
        return np.hstack([(inverses[self._upper].T * twice) @ table for _, table in self._tables()])

    def _tables(self) -> Iterator[tuple[slice, Array]]:
        """u_lᴴu_l, packed, for a bounded number of the rows u_l of U at a time."""
        step = 1 + _TABLE_NUMBERS // len(self._upper[0])
        for first in range(0, self._parts.shape[2], step):
            left, right = (self._parts[each, :, first : first + step] for each in self._upper)
            yield slice(first, first + step), np.einsum("mbp,mbp->mp", left, right)

    @cached_property
    def _parts(self) -> Array:
        return np.ascontiguousarray(self.basis.reshape(-1, self.beta, self.size).T)


def covariance_times(A: Array, gains: Array) -> Array:
    """(I − AGAᵀ)⁻¹A = A(I − GAᵀA)⁻¹ for a stack of matrices, by the smaller of the two inverses.

    For such small matrices, an inverse and a product are faster than solving for many sides.
    """
    if A.shape[1] <= A.shape[2]:
        return np.linalg.inv(np.eye(A.shape[1]) - (A * gains) @ A.mT) @ A
    return A @ np.linalg.inv(np.eye(A.shape[2]) - gains[:, None] * (A.mT @ A))


def resolvent(A: Array, B: Array) -> Array:
    """(I − AAᵀ)⁻¹B for stacks of matrices, by way of AᵀA if that is the smaller."""
    if A.shape[1] <= A.shape[2]:
        return np.linalg.solve(np.eye(A.shape[1]) - A @ A.mT, B)
    return B + A @ np.linalg.solve(np.eye(A.shape[2]) - A.mT @ A, A.mT @ B)
