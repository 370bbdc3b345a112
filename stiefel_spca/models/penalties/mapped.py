"""A norm of AU, for a linear map A."""

import copy
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import Array, Field, norm
from stiefel_spca.checks import Names, column_names, numeric_array, order_by_name
from stiefel_spca.models.penalties.maps import LinearMap, linear_map, rows_of, shape_of
from stiefel_spca.models.penalties.terms import Summand, Term

# An entry of AU is a zero below a share of its typical size. The share is the stationarity, within
# these bounds.
_SETTLED_ZERO, _LARGEST_ZERO = 1e-10, 1e-6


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
    options: dict[str, Any]  # of a `StoredMap`
    map: LinearMap
    typical: tuple[float, float]  # h(AU) and ‖AU‖ at a random point
    heights: tuple[int, ...]  # of the parts of A, if it stacks those of a sum of penalties
    units: Array  # the root mean square size of an entry at that point, in each part

    def __init__(self, outer: Term, matrix: Any, rows: Any = None, **options: Any) -> None:
        if rows is None:
            matrix = _own_copy(matrix)
            rows = rows_of(matrix)
        vars(self).update(outer=outer, matrix=matrix, rows=rows, options=options)

    def __repr__(self) -> str:
        return f"{self.outer!r}.of(matrix of shape {shape_of(self.rows)})"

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
        if shape_of(self.rows)[1] != p:
            raise ValueError(
                f"A has shape {shape_of(self.rows)}; pass one column for each of {p} features"
            )
        linear = linear_map(self.rows, field, **self.options)
        return self._on(self.outer._term(field, linear.shape[0], k), linear, (linear.shape[0],))

    def _on(self, outer: Term, linear: LinearMap, heights: tuple[int, ...]) -> Self:
        """The term of a norm and a map that know their shapes."""
        field = linear.field
        shape = linear.shape[1], outer.k
        image = linear.times(field.polar(field.gaussian(np.random.default_rng(0), *shape)))
        if not np.isfinite(image).all():
            raise ValueError("A holds NaN or inf; pass finite numbers")
        typical = outer.value(image), norm(image) or 1.0
        term = self._with(outer=outer, map=linear, heights=heights, symmetry=outer.symmetry)
        units = np.sqrt(term.part_means(term.outer.sizes(image) ** 2))
        return term._with(typical=typical, units=np.where(units > 0, units, 1.0))

    def value(self, point: Array) -> float:
        return self.outer.value(self.map.times(point))

    def part_means(self, sizes: Array) -> Array:
        """The mean of these numbers over the part that each row of AU lies in, to broadcast."""
        parts = np.split(sizes, np.cumsum(self.heights)[:-1])
        means = np.array([part.mean() for part in parts])
        return means[0] if len(parts) == 1 else means.repeat(self.heights)[:, None]

    def zeros(self, image: Array, stationarity: float) -> Array:
        """Which entries, or rows, of AU are too small to tell from zero at this stationarity."""
        share = np.clip(stationarity, _SETTLED_ZERO, _LARGEST_ZERO)
        return self.outer.sizes(image) <= share * self.units

    def vanishing(self, image: Array, share: float) -> Array:
        """Which of the (p, k) loadings a norm of U finds below this share of its typical size."""
        return np.zeros((self.map.shape[1], self.outer.k), bool)


def settled_zeros(term: Mapped, image: Array, zeros: Array, heights: Array | None) -> Array:
    """The share of a result's `zeros` that belongs to the map of `term`, whose AU is `image`.

    A result holds no map. So under a sum, whose parts have these `heights`, a part is known by its
    number of rows and by the fact that its zeros are tiny in this AU.
    """
    rows = term.map.shape[0]
    if rows == len(zeros):
        return zeros
    pieces = [zeros] if heights is None else np.split(zeros, np.cumsum(heights)[:-1])
    if rows not in map(len, pieces):
        known = " or ".join(dict.fromkeys(str(len(piece)) for piece in pieces))
        raise ValueError(f"A has {rows} rows, not {known}; pass the A of the penalty")
    # The margin is for groups, whose typical size is that of many entries.
    is_tiny = term.outer.sizes(image) <= 100 * _LARGEST_ZERO * term.units
    own = [piece for piece in pieces if len(piece) == rows and is_tiny[piece].all()]
    if not own:
        raise ValueError("AU has the zeros of no part of the penalty; pass the A of one of them")
    return np.any(own, axis=0)
