"""Samples in a SciPy sparse matrix, centred without filling it in."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, kron

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, Field
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.table import LocalTable


class SparseBlock(Block):
    """The rows B − C[groups]: B is sparse, and C holds what each group has left of the centre."""

    def __init__(self, stored: "_Stored", center: Array | None, span: slice) -> None:
        self.span = span
        self.rows, self.centers, self.groups, self.squared_norms = _centred(stored, center)

    def times(self, matrix: Array) -> Array:
        product = self.rows @ matrix.astype(self.rows.dtype, copy=False)
        shifts = self.centers @ matrix
        return product - (shifts if len(shifts) == 1 else shifts[self.groups])

    def transposed_times(self, matrix: Array) -> Array:
        rounded = matrix.astype(self.rows.dtype, copy=False)
        members = self.groups == np.arange(len(self.centers))[:, None]
        return self.rows.T @ rounded - self.centers.T @ (members.astype(float) @ rounded)

    def dense(self, rows: Array | slice = slice(None)) -> Array:
        return self.rows[rows].toarray() - self.centers[self.groups[rows]]

    def taken(self, rows: Array, span: slice) -> Block:
        other = copy.copy(self)
        other.span = span
        other.rows = self.rows[rows]
        other.groups = self.groups[rows]
        other.squared_norms = self.squared_norms[rows]
        return other

    def strips(self, columns: Array | None = None) -> Iterator[tuple[slice, Array]]:
        rows, centers = self.rows, self.centers
        if columns is not None:
            rows, centers = rows[:, columns], centers[:, columns]
        step = 1 + tuning.BLOCK_BYTES // (8 * rows.shape[1])
        for top in range(0, self.height, step):
            span = slice(top, min(top + step, self.height))
            yield span, rows[span].toarray() - centers[self.groups[span]]

    def column_squares(self, weights: Array) -> Array:
        members = (self.groups == np.arange(len(self.centers))[:, None]) * weights
        rows = self.rows.astype(float, copy=False)
        centers = self.centers
        crossed = (centers * (members @ rows)).sum(axis=0)
        return weights @ rows.power(2) - 2 * crossed + members.sum(axis=1) @ centers**2

    def cell_sums(
        self, function: Callable[[Array, Any], list[Array]], beta: int, weights: Array
    ) -> Array:
        assert not self.centers.any(), "the cells that are not stored must be zero"
        rows = self.rows
        p = rows.shape[1] // beta
        variables = rows.indices[::beta] // beta
        entries = np.repeat(weights, np.diff(rows.indptr) // beta)
        adding = csr_array((entries, (variables, np.arange(len(entries)))), (p, len(entries)))
        # The weight of each variable's cells that are not stored; exactly 0 if there are none.
        left = weights.sum() - adding.sum(axis=1)
        left[np.bincount(variables, entries > 0, p) == np.count_nonzero(weights)] = 0
        stored = function(rows.data.reshape(-1, beta).astype(float), variables)
        zeros = function(np.zeros((p, beta)), slice(None))
        return np.hstack(
            [adding @ a + left[:, None] * b for a, b in zip(stored, zeros, strict=True)]
        )

    def column_sums(self, weights: Array) -> Array:
        group_weights = np.bincount(self.groups, weights, len(self.centers))
        return weights @ self.rows - group_weights @ self.centers


@dataclass(frozen=True, eq=False)
class _Stored:
    """Real CSR rows with no duplicate entries, and what every choice of centre asks of them."""

    rows: Any

    @cached_property
    def mostly_stored(self) -> Array:
        height, width = self.rows.shape
        return 2 * np.bincount(self.rows.indices, minlength=width) > height

    @cached_property
    def squared_norms(self) -> Array:
        rows = self.rows
        squares = csr_array(
            (np.square(rows.data, dtype=float), rows.indices, rows.indptr), rows.shape
        )
        return squares @ np.ones(rows.shape[1])


def _centred(stored: _Stored, center: Array | None) -> tuple[Any, Array, Array, Array]:
    """B, C, the groups and the squared norms of the rows less a centre c.

    Subtracting c only after a product cancels for rows much nearer to c than to zero. So columns
    that are mostly stored anyway are centred outright, which leaves a c no longer than √2 times
    the rows' spread. Rows that are still close to it form a new group, and are treated likewise.
    """
    rows = stored.rows
    height, width = rows.shape
    dtype = rows.dtype
    groups = np.zeros(height, np.intp)
    if center is None:
        return rows, np.zeros((1, width)), groups, stored.squared_norms
    members = np.arange(height)  # the rows of the latest group
    norms = np.empty(height)
    centers: list[Array] = []
    while True:
        outright = np.where(stored.mostly_stored, center, 0.0)
        if outright.any():
            chosen = csr_array(groups[:, None] == len(centers))
            rows = rows - kron(chosen, csr_array(outright[None]), "csr")
            center = center - outright
            stored = _Stored(rows[members] if centers else rows)
        centers.append(center)
        squared = center @ center
        with np.errstate(invalid="ignore"):  # an inf is reported later, by its position
            expanded = stored.squared_norms - 2 * (stored.rows @ center) + squared
        norms[members] = np.maximum(expanded, 0)
        members = members[norms[members] < squared / 16]
        if len(members) == 0:
            return rows.astype(dtype, copy=False), np.array(centers), groups, norms
        groups[members] = len(centers)
        stored = _Stored(rows[members])


class SparseTable(LocalTable):
    """One copy of a sparse matrix of any format and dtype, as blocks of real CSR rows."""

    is_sparse = True

    def __init__(self, matrix: Any, field: Field, *, first_row: int = 0) -> None:
        super().__init__(matrix.shape[0], matrix.shape[1], field, matrix.dtype)
        whole = (matrix if matrix.ndim == 2 else matrix.reshape(self.n, -1)).tocsr()
        work = whole.indptr + tuning.ENTRIES_PER_ROW * np.arange(self.n + 1)
        count = -(-work[-1] // max(tuning.FEWEST_ENTRIES, tuning.ENTRIES_PER_COLUMN * self.width))
        edges = np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1))).tolist()
        self._stored = [_Stored(self._real(whole, top, bottom)) for top, bottom in pairwise(edges)]
        self._spans = [slice(first_row + top, first_row + end) for top, end in pairwise(edges)]
        self.block_count = len(self._stored)
        self.stored_numbers = tuning.DENSE_NUMBERS_PER_ENTRY * int(work[-1])
        self._center: Array | None = None
        self._held: dict[int, SparseBlock] | None = None

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        return self._with(_center=center, _held={} if keep else None)

    def rescaled(self, scales: Array) -> Self:
        # The quotients are not rounded to single precision, as they have yet to be centred.
        other = self.in_double()
        for part in other._stored:
            part.rows.data /= scales[part.rows.indices]
        return other

    def in_double(self) -> Self:
        stored = [_Stored(part.rows.astype(float)) for part in self._stored]
        return super().in_double()._with(_stored=stored)

    def block(self, index: int) -> SparseBlock:
        held = {} if self._held is None else self._held
        if index not in held:
            held[index] = SparseBlock(self._stored[index], self._center, self._spans[index])
        return held[index]

    def __sizeof__(self) -> int:
        return sum(part.rows.data.nbytes + part.rows.indices.nbytes for part in self._stored)

    def _real(self, whole: Any, top: int, bottom: int) -> Any:
        rows = csr_array(whole[top:bottom], copy=True)
        rows.sum_duplicates()
        if self.field.beta != 2:
            return rows.astype(self.dtype, copy=False)
        parts = rows.data.astype(np.result_type(self.dtype, 1j)).view(self.dtype)
        columns = (2 * rows.indices[:, None] + np.arange(2, dtype=rows.indices.dtype)).ravel()
        return csr_array((parts, columns, 2 * rows.indptr), (bottom - top, self.width))
