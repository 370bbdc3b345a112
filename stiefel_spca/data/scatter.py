"""The covariance S of weighted samples as an operator, on all variables or on a few."""

from functools import cached_property, partial

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.table import Table, Terms

_CANCELLED = 100  # once the trace has fallen by this factor, updating M loses too many digits


class Scatter:
    """S among some `variables`, in matrix form.

    It is written out where it is small. Otherwise `matrix` is None, and each product is a pass.
    """

    def __init__(self, table: Table, variables: Array) -> None:
        self.table = table
        self.field = table.field
        self.variables = variables
        self.rows = self.field.indices(variables, table.p)  # of a matrix on all variables
        self.matrix: Array | None = None
        if len(variables) * self.field.beta <= tuning.LARGEST_FORMED:
            chosen = None if len(variables) == table.p else variables
            self.matrix = self.field.fold(table.real_gram(chosen))

    @cached_property
    def diagonal(self) -> Array:
        if self.matrix is None:
            return self.table.variances()[self.variables]
        return self.matrix.diagonal().real[: len(self.variables)]

    def widened(self, block: Array) -> Array:
        """The matrix on all variables that is `block` on these, and zero on the others."""
        matrix = np.zeros((self.table.p * self.field.multiplicity, block.shape[1]), block.dtype)
        matrix[self.rows] = block
        return matrix

    def times(self, block: Array) -> Array:
        """SV for any columns V of the matrix form."""
        if self.matrix is not None:
            return self.matrix @ block
        product = self.table.product(self.field.completed(self.widened(block)))
        return product[self.rows, : block.shape[1]]

    def columns(self, chosen: Array) -> Array:
        """Some columns of S; over ℍ, the first of each pair."""
        if self.matrix is not None:
            return self.matrix[chosen].conj().T
        return self.times(self.field.axes(len(self.variables), chosen)[:, : len(chosen)])


class ReweightedScatter:
    """M = mean w_i x_i x_iᴴ for any weights w, from the last M and the rows whose w has changed."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._weights = 0 * table.weights
        self._gram = self._matrix = np.zeros(0)  # M on real rows, and in matrix form
        self._peak = 0.0  # the largest trace since M was formed from all the rows

    def __call__(self, weights: Array) -> Array:
        table = self.table
        changed = int(table.xp.count_nonzero(weights != self._weights))
        if self._gram.size and not changed:
            return self._matrix
        trace = table.average(weights * table.squared_norms())
        if not self._gram.size or 3 * changed > 2 * table.n or self._peak > _CANCELLED * trace:
            self._gram = table.weighted(weights).real_gram() * table.average(weights)
            self._peak = trace
        else:
            changes = (weights - self._weights) * table.weights / table.n
            self._gram = self._gram + table.reduce(partial(_signed_gram, changes))[0]
            self._peak = max(self._peak, trace)
        self._weights = weights
        self._matrix = table.field.fold(self._gram)
        return self._matrix


def _signed_gram(weights: Array, block: Block) -> Terms:
    return (block.signed_gram(block.own(weights)),)
