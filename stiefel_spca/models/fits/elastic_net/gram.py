"""S as the elastic net uses it: factorised once, or through products where that is too large.

Either way it is divided by a typical variance, so that nothing downstream has units.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array
from stiefel_spca.data import Block, Table
from stiefel_spca.data.axes import leading_axes
from stiefel_spca.data.table import add_terms, real_columns
from stiefel_spca.models.fits.elastic_net.stacks import (
    from_columns,
    solve_each,
    to_columns,
)

_DOMINANT = 100  # a variance counts for at most this many times the k-th largest
_GRADED = 1e3  # the ratio of variances beyond which each variable gets a scale of its own

Operator = Callable[[Array], Array]


class Gram(ABC):
    """The products that the inner solver needs, on stacks of columns.

    D is the diagonal matrix of `scales`: the variances where they differ widely, and otherwise I.
    """

    rank: int  # of S, or an upper bound
    top: float  # the largest eigenvalue of S, or an upper bound
    is_factorised = False  # whether a `smoother` is as cheap as a product
    precision: float  # of the products

    def __init__(self, table: Table, k: int) -> None:
        self.field = table.field
        self.p = table.p
        variances = table.variances()
        ordered = np.sort(variances[variances > 0])
        self.varying = len(ordered)
        self.is_graded = bool(ordered[-1] > _GRADED * ordered[0])
        kth = ordered[-k:][0]
        if kth > _GRADED * ordered[0]:
            # The k largest variances may be copies of one column, which the eigenvalue reveals.
            kth = min(kth, max(_DOMINANT * leading_axes(table, k, 1e-4).values[k - 1], ordered[0]))
        self.unit = float(np.minimum(ordered, _DOMINANT * kth).mean())
        self.variances = variances / self.unit
        self.scales = np.where((variances > 0) & self.is_graded, self.variances, 1.0)
        self.top = self.trace = float(self.variances.sum())

    @abstractmethod
    def times(self, columns: Array) -> Array:
        """Sv."""

    @abstractmethod
    def smoother(self, shifts: Array | float) -> Operator:
        """v_j ↦ (S + c_j D)⁻¹ S v_j, for a shift c > 0 or one for each column."""

    @abstractmethod
    def ridged(self, columns: Array, ridge: float) -> Array:
        """(S + λ₂I)⁻¹ S v."""

    @abstractmethod
    def blocks(self, variables: Array) -> Array:
        """The real (k, mβ, mβ) principal submatrices for (k, m) indices of variables."""


class Factorised(Gram):
    """S = FᵀF with orthogonal rows in FD^(−1/2), which is no larger than the data.

    This one factorisation serves every shift, so each column can have its own and change it.
    """

    precision = 2.0**-52
    is_factorised = True

    def __init__(self, table: Table, k: int) -> None:
        super().__init__(table, k)
        field = self.field
        self._scales = np.repeat(self.scales, field.beta)
        roots = np.sqrt(self._scales * self.unit)[:, None]
        if table.n >= table.p:
            matrix = field.embed(field.fold(table.real_gram()))
            values, vectors = np.linalg.eigh(matrix / roots / roots.T)
            factor = (vectors * np.sqrt(np.abs(values))).T
        else:
            data = field.embed(table.factor()) / roots
            values, vectors = np.linalg.eigh(data.T @ data)
            factor = vectors.T @ data.T
        factor *= np.repeat(np.sqrt(self.scales) * (self.variances > 0), field.beta)
        kept = values > 1e-14 * values[-1]
        self.values = values[kept]
        self.factor = np.ascontiguousarray(factor[kept])
        self.rank = int(np.count_nonzero(values > 1e-12 * values[-1])) // field.beta
        self.top = min(self.trace, values[-1] * self.scales.max())

    def times(self, columns: Array) -> Array:
        return _through(self.factor, 1.0, columns)

    def smoother(self, shifts: Array | float) -> Operator:
        gains = 1 / np.add.outer(shifts, self.values)
        return lambda columns: _through(self.factor, gains, columns) / self.scales[:, None]

    def ridged(self, columns: Array, ridge: float) -> Array:
        axes, values = self._spectrum
        return _through(axes, values / (values + ridge), columns)

    def blocks(self, variables: Array) -> Array:
        rows = self.factor.T[real_columns(variables, self.field.beta)]
        return rows @ rows.swapaxes(1, 2)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        """The eigenvectors and eigenvalues of S."""
        if not self.is_graded:
            return self.factor / np.sqrt(self.values)[:, None], self.values
        # Sorting the rows by size lets the SVD find small singular values accurately.
        order = np.argsort(-self._scales)
        axes, roots, _ = np.linalg.svd(self.factor.T[order, ::-1], full_matrices=False)
        return axes[np.argsort(order)].T * self.factor.any(axis=0), roots**2


class Formed(Factorised):
    """S written out as well, for data that is not wide: its submatrices are then looked up."""

    def __init__(self, table: Table, k: int) -> None:
        super().__init__(table, k)
        self.matrix = self.factor.T @ self.factor

    def times(self, columns: Array) -> Array:
        return (columns.reshape(len(columns), -1) @ self.matrix).reshape(columns.shape)

    def smoother(self, shifts: Array | float) -> Operator:
        if np.ndim(shifts):
            return super().smoother(shifts)
        matrix = (self.factor.T / (self.values + shifts)) @ self.factor / self._scales
        return lambda columns: (columns.reshape(len(columns), -1) @ matrix).reshape(columns.shape)

    def blocks(self, variables: Array) -> Array:
        rows = real_columns(variables, self.field.beta)
        return self.matrix.take(rows[:, :, None] * len(self.matrix) + rows[:, None, :])


class Products(Gram):
    """S known only through passes over the data."""

    def __init__(self, table: Table, k: int) -> None:
        super().__init__(table, k)
        self.table = table
        self.precision = table.precision
        self.rank = min(table.weighted_rows, self.varying)

    def times(self, columns: Array) -> Array:
        product = self.table.product(from_columns(self.field, columns))
        return to_columns(self.field, product) / self.unit

    def smoother(self, shifts: Array | float) -> Operator:
        return partial(self._smoothed, diagonal=np.multiply.outer(shifts, self.scales)[..., None])

    def ridged(self, columns: Array, ridge: float) -> Array:
        return self._smoothed(columns, ridge)

    def _smoothed(self, columns: Array, diagonal: Array | float) -> Array:
        return solve_each(
            lambda v: self.times(v) + diagonal * v,
            self.times(columns),
            lambda residual: residual / (self.scales[:, None] + diagonal),
            16 * self.precision,
        )

    def blocks(self, variables: Array) -> Array:
        field = self.field
        wanted = real_columns(variables, field.beta)

        def sums(block: Block, weights: Array) -> Array:
            xp = block.xp
            roots = weights[:, None] ** 0.5
            strips = (roots[span, :] * rows for span, rows in block.strips(wanted.ravel()))
            stacks = (xp.moveaxis(xp.reshape(rows, (-1, *wanted.shape)), 0, 1) for rows in strips)
            return add_terms((stack.mT @ stack,) for stack in stacks)[0]

        grams = self.table.mean(lambda block: (partial(sums, block),))[0] / self.unit
        return np.array([field.embed(field.fold(gram)) for gram in grams])


def _through(factor: Array, gains: Array | float, columns: Array) -> Array:
    """Fᵀ diag(gains) Fv."""
    coordinates = columns.reshape(len(columns), -1) @ factor.T
    return ((coordinates * gains) @ factor).reshape(columns.shape)


def gram_of(table: Table, k: int) -> Gram:
    """The factorised S where its size allows."""
    order = min(table.n, table.p) * table.field.beta
    if order > tuning.LARGEST_DIAGONALISED or order * table.width > tuning.LARGEST_FACTOR:
        return Products(table, k)
    return Formed(table, k) if table.p <= 1.5 * table.n else Factorised(table, k)
