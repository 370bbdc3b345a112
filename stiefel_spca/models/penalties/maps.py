"""The linear maps of penalties on AU: sparse, stored as rows or an operator, and stacked."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from stiefel_spca.algebra import REAL, Array, Field, field_of, norm
from stiefel_spca.data import Table
from stiefel_spca.data.storage.reading import raw_mean, read_rows
from stiefel_spca.devices import to_host
from stiefel_spca.numerics.normal_equations import NormalEquations, on_tangent_space
from stiefel_spca.numerics.weighted_tangent import Map

_POWER_STEPS = 12
# For each column of a sparse A, the most products that AᵀA may take to form. Differences along a
# line take 4, those between the pixels of an image 8, and a graph of 50 neighbours 100.
_MOST_PRODUCTS = 100
_LARGEST_WRITTEN = 2**22  # entries of an operator, which is applied to every axis to find its zeros


class LinearMap(ABC):
    """U ↦ AU in matrix form, for an A of this `shape`."""

    field: Field
    shape: tuple[int, int]
    is_sparse = False  # if so, it has a `tangent_solver`

    @abstractmethod
    def times(self, point: Array) -> Array:
        """AU."""

    @abstractmethod
    def adjoint(self, image: Array) -> Array:
        """AᴴY."""

    def tangent_solver(
        self, point: Array, weights: Array, shifts: Array, along_span: Array | None = None
    ) -> Map:
        """The inverse of AᵀD_jA + c_j for each column j, as `on_tangent_space` gives it.

        The (m, k) `weights` hold the diagonals D_j, and the (k,) `shifts` the c_j.
        """
        raise NotImplementedError("only a sparse map is factorised")

    @cached_property
    def squared_norm(self) -> float:
        """‖A‖², by power steps and with a margin."""
        vector = self.field.gaussian(np.random.default_rng(0), self.shape[1], 1)
        for _ in range(_POWER_STEPS):
            vector = self.adjoint(self.times(vector / (norm(vector) or 1.0)))
        return 1.05 * norm(vector) or 1.0

    def _partwise(self, product: Callable[[Array], Array], matrix: Array) -> Array:
        """A real A acts on each real part alone."""
        if self.field is REAL:
            return product(matrix)
        parts = self.field.to_parts(matrix)
        image = product(parts.reshape(len(parts), -1))
        return self.field.from_parts(image.reshape(len(image), -1, self.field.beta))


class SparseMap(LinearMap):
    """A real A with few entries in each row, so that AᵀDA can be factorised for any diagonal D."""

    is_sparse = True

    def __init__(self, matrix: Any, field: Field) -> None:
        self.matrix = sparse.csr_array(matrix)
        self.field = field
        self.shape = matrix.shape
        self._transposed = self.matrix.T.tocsr()

    def times(self, point: Array) -> Array:
        return self._partwise(self.matrix.__matmul__, point)

    def adjoint(self, image: Array) -> Array:
        return self._partwise(self._transposed.__matmul__, image)

    def tangent_solver(
        self, point: Array, weights: Array, shifts: Array, along_span: Array | None = None
    ) -> Map:
        solve = self._normal_equations.factorised(weights, shifts)
        return on_tangent_space(self.field, point, solve, along_span)

    @cached_property
    def _normal_equations(self) -> NormalEquations:
        return NormalEquations(self.matrix)


class StoredMap(LinearMap):
    """A map that is applied by a pass over the rows of A, or by an operator's own products.

    With `scores`, A is the conjugate of the rows, and AU that of their scores. `factors` is a
    column of real numbers by which the rows are multiplied.
    """

    def __init__(self, rows: Any, field: Field, scores: bool = False, factors: Any = None) -> None:
        self.rows = rows
        self.field = field
        self.factors = factors
        self.shape = shape_of(rows)
        self.own_field = rows.field if isinstance(rows, Table) else _field_of(rows)
        if self.own_field not in (REAL, field):
            raise ValueError(f"A is {self.own_field}, but the loadings are {field}; pass a real A")
        # A pass gives the scores Uᴴx. Conjugating x before it and the score after it gives xᵀU.
        self._after = np.array([1.0, -1, -1, -1])[: field.beta]
        signs = np.ones(field.beta) if scores else self._after
        self._before = np.tile(signs, self.shape[1])[:, None]

    def times(self, point: Array) -> Array:
        field, rows = self.field, self.rows
        if self.own_field is REAL:
            image = self._partwise(self._forward, point)
        elif isinstance(rows, Table):
            scores = self._forward(self._before * field.embed(point))
            image = field.from_parts(scores.reshape(rows.n, -1, field.beta) * self._after)
        else:
            image = self._forward(point)
        return image if self.factors is None else field.spread(self.factors) * image

    def adjoint(self, image: Array) -> Array:
        field = self.field
        image = image if self.factors is None else field.spread(self.factors) * image
        if self.own_field is REAL:
            return self._partwise(self._backward, image)
        if not isinstance(self.rows, Table):
            return self._backward(image)
        scores = (field.to_parts(image) * self._after).reshape(self.shape[0], -1)
        return field.fold(self._before * self._backward(scores))

    def _forward(self, matrix: Array) -> Array:
        if isinstance(self.rows, Table):
            return self.rows.gather(lambda block: block.times(matrix))
        return np.asarray(self.rows @ matrix)

    def _backward(self, matrix: Array) -> Array:
        if isinstance(self.rows, Table):
            (total,) = self.rows.reduce(lambda block: (block.transposed_times(matrix[block.span]),))
            return np.ascontiguousarray(total)
        return np.asarray(self.rows.H @ matrix)


class StackedMap(LinearMap):
    """Several maps, one below the other."""

    def __init__(self, parts: Sequence[LinearMap]) -> None:
        self.parts = list(parts)
        self.field = parts[0].field
        self._ends = np.cumsum([part.shape[0] for part in parts])
        self.shape = int(self._ends[-1]), parts[0].shape[1]

    def times(self, point: Array) -> Array:
        images = [self.field.to_parts(part.times(point)) for part in self.parts]
        return self.field.from_parts(np.concatenate(images))

    def adjoint(self, image: Array) -> Array:
        pieces = np.split(self.field.to_parts(image), self._ends[:-1])
        pairs = zip(self.parts, map(self.field.from_parts, pieces), strict=True)
        return np.sum([part.adjoint(piece) for part, piece in pairs], axis=0)


def stacked_map(parts: Sequence[LinearMap]) -> LinearMap:
    """The maps one below the other. It is sparse if they all are."""
    matrices = [part.matrix for part in parts if isinstance(part, SparseMap)]
    if len(matrices) < len(parts):
        return StackedMap(parts)
    return SparseMap(sparse.vstack(matrices), parts[0].field)


def linear_map(rows: Any, field: Field, **options: Any) -> LinearMap:
    """The map of a table or an operator. Its zeros, and not its type, make it sparse."""
    stored = StoredMap(rows, field, **options)
    matrix = _if_sparse(rows) if stored.own_field is REAL and not options else None
    return stored if matrix is None else SparseMap(matrix, field)


def _if_sparse(rows: Any) -> Any:
    """Real rows as a CSR matrix, or None if they have too many entries or are out of reach."""
    m, p = shape_of(rows)
    if not isinstance(rows, Table):
        if max(m, p) * p > _LARGEST_WRITTEN:
            return None
        return _few_entries(np.asarray(rows @ np.eye(p)), p)
    if not rows.is_local:
        return None

    def kernel(block: Any) -> tuple[list[Any]]:
        matrix = block.rows if rows.is_sparse else to_host(block.dense())
        return ([_few_entries(matrix, p)],)

    (blocks,) = rows.reduce(kernel)
    if any(block is None for block in blocks):
        return None
    return _few_entries(sparse.vstack(blocks), p)


def _few_entries(matrix: Any, p: int) -> Any:
    """The matrix in CSR form, if its rows keep within `_MOST_PRODUCTS`."""
    counts = (matrix != 0).sum(axis=1).astype(float)
    return sparse.csr_array(matrix, dtype=float) if counts @ counts <= _MOST_PRODUCTS * p else None


def shape_of(rows: Any) -> tuple[int, int]:
    """The shape of a table or an operator."""
    return (rows.n, rows.p) if isinstance(rows, Table) else rows.shape


def _field_of(operator: Any) -> Field:
    return field_of(np.empty((0, 0), operator.dtype))


def rows_of(A: Any) -> Any:
    """The checked rows of a matrix, in double precision; an operator stays as it is."""
    if hasattr(A, "rmatmat"):
        try:
            A.rmatvec(np.zeros(A.shape[0]))
        except NotImplementedError:
            raise ValueError("A is an operator without an adjoint; give it an rmatvec") from None
        return A
    try:
        table = read_rows(A)[0]
    except ValueError as error:
        raise ValueError(re.sub(r"\bX\b", "A", str(error))) from None
    if not np.isfinite(raw_mean(table)).all():
        raise ValueError("A holds NaN or inf; pass finite numbers")
    return table.in_double().shifted(None, keep=True)
