"""A norm of AU, for a linear map A."""

import copy
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import REAL, Array, Field, field_of, norm
from stiefel_spca.checks import Names, column_names, numeric_array, order_by_name
from stiefel_spca.data import Table
from stiefel_spca.data.storage.reading import raw_mean, read_rows
from stiefel_spca.models.penalties.terms import Summand, Term

_POWER_STEPS = 12


class LinearMap:
    """U ↦ AU in matrix form, by a pass over the rows of A or by an operator's own products.

    With `scores`, A is the conjugate of the rows, and AU that of their scores. `factors` is a
    column of real numbers by which the rows are multiplied.
    """

    def __init__(self, rows: Any, field: Field, scores: bool = False, factors: Any = None) -> None:
        self.rows, self.field, self.factors = rows, field, factors
        self.shape = _shape_of(rows)
        self.own_field = rows.field if isinstance(rows, Table) else _field_of(rows)
        if self.own_field not in (REAL, field):
            raise ValueError(f"A is {self.own_field}, but the loadings are {field}; pass a real A")
        # A pass gives the scores Uᴴx. Conjugating x before it and the score after it gives xᵀU.
        self._after = np.array([1.0, -1, -1, -1])[: field.beta]
        self._before = np.tile(self._after ** (not scores), self.shape[1])[:, None]

    def times(self, point: Array) -> Array:
        """AU."""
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
        """AᴴY."""
        field = self.field
        image = image if self.factors is None else field.spread(self.factors) * image
        if self.own_field is REAL:
            return self._partwise(self._backward, image)
        if not isinstance(self.rows, Table):
            return self._backward(image)
        scores = (field.to_parts(image) * self._after).reshape(self.shape[0], -1)
        return field.fold(self._before * self._backward(scores))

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

    def _forward(self, matrix: Array) -> Array:
        if isinstance(self.rows, Table):
            return self.rows.gather(lambda block: block.times(matrix))
        return np.asarray(self.rows @ matrix)

    def _backward(self, matrix: Array) -> Array:
        if isinstance(self.rows, Table):
            (total,) = self.rows.reduce(lambda block: (block.transposed_times(matrix[block.span]),))
            return np.ascontiguousarray(total)
        return np.asarray(self.rows.H @ matrix)


def _shape_of(rows: Any) -> tuple[int, int]:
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


def _own_copy(A: Any) -> Any:
    """A map that later changes to the user's do not reach, unless it lives in a file."""
    if isinstance(A, np.memmap):
        return A
    try:
        return copy.deepcopy(A)
    except TypeError:  # it holds an open file
        return A


class Mapped(Term):
    """h(AU), where `outer` is h. A is copied once, and the copies of the penalty share it."""

    sparsifies = False
    outer: Any
    matrix: Any  # in the form in which the user gave it
    rows: Any  # a table or an operator
    options: dict[str, Any]  # of the `LinearMap`
    map: LinearMap
    typical: tuple[float, float]  # h(AU) and ‖AU‖ at a random point

    def __init__(self, outer: Term, matrix: Any, rows: Any = None, **options: Any) -> None:
        if rows is None:
            matrix = _own_copy(matrix)
            rows = rows_of(matrix)
        vars(self).update(outer=outer, matrix=matrix, rows=rows, options=options)

    def __repr__(self) -> str:
        return f"{self.outer!r}.of(matrix of shape {_shape_of(self.rows)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is Mapped and self.outer == other.outer and self.rows is other.rows

    __hash__ = Term.__hash__

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def _in_order(self, names: Names) -> Summand:
        labels = column_names(self.matrix)
        if None in (labels, names) or labels == names:
            return self
        ordered = numeric_array(self.matrix, "A")[0][:, order_by_name(labels, names, "A")]
        return Mapped(self.outer, ordered)

    def _term(self, field: Field, p: int, k: int) -> Term:
        linear = LinearMap(self.rows, field, **self.options)
        if linear.shape[1] != p:
            raise ValueError(
                f"A has shape {linear.shape}; pass one column for each of {p} features"
            )
        outer = self.outer._term(field, linear.shape[0], k)
        image = linear.times(field.polar(field.gaussian(np.random.default_rng(0), p, k)))
        if not np.isfinite(image).all():
            raise ValueError("A holds NaN or inf; pass finite numbers")
        typical = outer.value(image), norm(image) or 1.0
        return self._with(outer=outer, map=linear, typical=typical, symmetry=outer.symmetry)

    def value(self, point: Array) -> float:
        return self.outer.value(self.map.times(point))

    def zeros(self, image: Array, stationarity: float) -> Array:
        """Which entries, or rows, of AU are too small to tell from zero at this stationarity."""
        sizes = self.outer.sizes(image)
        share = np.clip(stationarity, 1e-10, 1e-6)
        return sizes <= share * self.typical[1] / sizes.size**0.5
