"""Counts and group penalties on a mixed table, where a variable has a loading for each level."""

from typing import Any

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, Field
from stiefel_spca.checks import Names, order_by_name
from stiefel_spca.models.penalties.count import Cardinality
from stiefel_spca.models.penalties.exact import L21, GroupL1
from stiefel_spca.models.penalties.smooth import SmoothL21
from stiefel_spca.models.penalties.terms import Summand, Term
from stiefel_spca.numerics.rounding import in_turn, scattered, supports_on
from stiefel_spca.numerics.thresholding import largest, top
from stiefel_spca.preparation.coding import LevelName


class WholeCount(Cardinality):
    """At most so many variables, each of which is a run of the p real columns."""

    by_variable = True
    variable: Array  # (p,): the variable of each column, counted from 0

    def __init__(self, limit: Cardinality, variable: Array) -> None:
        if limit.total or limit.nonnegative:
            raise ValueError(
                f"{limit!r} does not go with categories, whose levels are kept together and load "
                "with both signs; pass a count for each component, or rows=True"
            )
        super().__init__(limit.nonzeros, limit.rows)
        vars(self)["variable"] = variable

    def _term(self, field: Field, p: int, k: int) -> Cardinality:
        count = int(self.variable[-1]) + 1
        if np.max(self.nonzeros) > count:
            raise ValueError(
                f"nonzeros={np.asarray(self.nonzeros).tolist()} exceeds the {count} variables, of "
                f"which a category is one with all its levels; ask for at most {count}"
            )
        if p > tuning.LARGEST_FORMED:
            raise ValueError(
                f"the levels of X make {p:,} columns, and whole variables are chosen among at most "
                f"{tuning.LARGEST_FORMED:,}; merge rare levels, or pass GroupL1"
            )
        if np.min(self.nonzeros) == count:
            return Cardinality(p)._term(field, p, k)
        return super()._term(field, count, k)

    def totals(self, entries: Array) -> Array:
        """The sums over each variable of an array with a row for each column."""
        return np.add.reduceat(entries, np.flatnonzero(np.diff(self.variable, prepend=-1)))

    def columns_of(self, variables: Array) -> Array:
        """All the columns of some variables."""
        return np.flatnonzero(np.isin(self.variable, variables))

    def support(self, point: Array) -> Array:
        return self._used(point)[self.variable]

    def spare(self, point: Array) -> Array:
        return self.counts - self._used(point).sum(axis=0)

    def largest_counts(self) -> Array:
        """The most columns that each component can use: those of the variables with most levels."""
        return np.cumsum(-np.sort(-np.bincount(self.variable)))[self.counts - 1]

    def most_variables(self) -> int:
        return int(self.largest_counts()[0] if self.rows else self.largest_counts().sum())

    def prox(self, matrix: Array, steps: Any) -> Array:
        squares = self.totals(matrix**2)
        squares = squares.sum(axis=1, keepdims=True) if self.rows else squares
        return matrix * top(squares, self.counts[: squares.shape[1]])[self.variable]

    def rounded(self, matrix: Array, *, apart: bool = False) -> Array:
        squares = self.totals(matrix**2)
        if self.rows:
            columns = self.columns_of(largest(squares.sum(axis=1), self.counts[0]))
            point = np.zeros_like(matrix)
            point[columns] = self.field.polar(matrix[columns])
            return point

        def choose(j: int, earlier: Array, barred: Array) -> Array | None:
            # If no vector on its largest variables is orthogonal to the earlier components, the
            # second try takes variables that none of those uses.
            for unusable in (barred, barred | earlier.any(axis=1)):
                merits = np.where(self.totals(1.0 * unusable) > 0, -1.0, squares[:, j])
                columns = self.columns_of(largest(merits, self.counts[j]))[None]
                supports = supports_on(self.field, columns, ~unusable[columns], earlier)
                column = scattered(supports, supports.unit(matrix[columns, j]), len(matrix))[0]
                if column.any():
                    return column
            return None

        return in_turn(self.field, matrix, choose)

    def _used(self, point: Array) -> Array:
        used = self.totals(np.abs(point)) > 0
        return np.broadcast_to(used.any(axis=1, keepdims=True), used.shape) if self.rows else used


class WholeRows(GroupL1):
    """λ Σ_g ‖U_g‖, for the loadings U_g of variable g in all the components: L21 of variables."""

    rows = True

    def totals(self, entries: Array) -> Array:
        return super().totals(entries).sum(axis=1, keepdims=True)

    def members(self) -> Any:
        return self.k * super().members()


def variables_of(names: Names) -> list[Any] | None:
    """The variable that each column belongs to; None unless some columns are levels."""
    if not any(isinstance(name, LevelName) for name in names or ()):
        return None
    return [name.variable if isinstance(name, LevelName) else name for name in names or ()]


def term_of(part: Summand, names: Names, field: Field, p: int, k: int) -> Term:
    """One part of a penalty as a function of (p, k) points, whose rows have these names."""
    variables = variables_of(names)
    if variables is not None:
        part = _on_whole_variables(part, variables)
    return part._in_order(names)._term(field, p, k)


def _on_whole_variables(part: Summand, variables: list[Any]) -> Summand:
    distinct = {name: place for place, name in enumerate(dict.fromkeys(variables))}
    variable = np.array([distinct[name] for name in variables])
    if isinstance(part, Cardinality):
        return WholeCount(part, variable)
    if isinstance(part, L21):
        return WholeRows(part.weight, variable)
    if isinstance(part, SmoothL21):
        raise ValueError("SmoothL21 would part the levels of a category; pass L21")
    if isinstance(part, GroupL1):
        order = np.arange(len(part.groups))[order_by_name(part._labels, tuple(distinct), "groups")]
        if len(order) != len(distinct):
            raise ValueError(
                f"groups has {len(order)} labels for {len(distinct)} variables; pass one for each "
                "column of X, as a category's levels stay together"
            )
        return GroupL1(part.weight, [part.groups[i] for i in order[variable]])
    return part
