"""The base classes of penalties, and the methods that solvers may call on each kind.

A penalty is a frozen value. `_term` gives a copy that also knows the field and the shape of the
points, and solvers call that copy. Points are in matrix form, and so is the metric: over ℍ it is
twice that of the quaternions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import Array, Field, norm
from stiefel_spca.checks import Names, finite_array
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.stored import Stored

# slope(m)/m has a limit at zero, which this modulus gives to full precision.
TINY = 1e-100


class Summand:
    """Anything that can be a problem's `penalty`; these add with ``+``."""

    def __add__(self, other: "Summand") -> "Sum":
        if not isinstance(other, Summand):
            return NotImplemented
        return Sum((*summands(self), *summands(other)))

    def _in_order(self, names: Names) -> "Summand":
        """This penalty with any labelled settings in the order of the data's columns."""
        return self

    def _term(self, field: Field, p: int, k: int) -> "Term":
        """This penalty as a function of (p, k) points, or an error if it does not suit them."""
        raise NotImplementedError


@dataclass(frozen=True)
class Sum(Summand):
    """Several penalties and priors together."""

    parts: tuple[Summand, ...]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


def summands(penalty: Summand | None) -> tuple[Summand, ...]:
    """The separate parts of a penalty."""
    if penalty is None:
        return ()
    return penalty.parts if isinstance(penalty, Sum) else (penalty,)


class Term(Summand, Stored):
    """A part of the cost beside the fit. Two are equal if their settings are."""

    field: Field
    p: int
    k: int
    symmetry: Symmetry
    sparsifies = True  # whether it favours a basis with few large entries

    def __init_subclass__(cls) -> None:
        if not cls.__module__.startswith("stiefel_spca."):
            raise TypeError(
                f"{cls.__name__} extends a built-in penalty, whose formulas cannot be changed one "
                "at a time; subclass Penalty or PointPenalty instead"
            )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a penalty does not change; pass a new one to problem.with_penalty")

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or vars(self).keys() != vars(other).keys():
            return False
        return all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())

    def __hash__(self) -> int:
        return hash(type(self))

    def _with(self, **settings: Any) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self) | settings)
        return other

    def _term(self, field: Field, p: int, k: int) -> "Term":
        return self._with(field=field, p=p, k=k)

    def value(self, point: Array) -> float:
        """The penalty at a point."""
        raise NotImplementedError


class SmoothTerm(Term):
    """A differentiable penalty."""

    @property
    def lipschitz(self) -> float:
        """The Lipschitz constant of the gradient."""
        return 0.0

    def value(self, point: Array) -> float:
        return self.value_and_gradient(point)[0]

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        """The first two results of `evaluate`, which may cost less without the third."""
        return self.evaluate(point)[:2]

    def evaluate(self, point: Array) -> tuple[float, Array, Array | float]:
        """The value, the Euclidean gradient G, and c such that the majoriser gains Uc − G/2.

        c holds a factor for each column of the matrix form, or one for all.
        """
        raise NotImplementedError

    def hessian(self, point: Array, vector: Array) -> Array:
        """The derivative of the Euclidean gradient along `vector`."""
        raise NotImplementedError

    def curvature(self, point: Array) -> Array | float:
        """A non-negative diagonal approximation of the Hessian, to multiply a point-like matrix."""
        return 0.0

    def preferred_basis(self, point: Array) -> Array:
        """The basis of the same subspace to start from."""
        return point

    def as_exact(self, smoothing: float) -> "ProxTerm | None":
        """This term as a `ProxTerm`, if it is a smoothed norm whose ε is below `smoothing`."""
        return None

    def widened(self, smoothing: float) -> "SmoothTerm":
        """This term with its ε raised to `smoothing`, for continuation; by default, itself."""
        return self


class ProxTerm(Term):
    """A penalty with a proximal map. By default the map shrinks the norm of each group.

    A group is an entry or, with `rows`, a row. A subclass gives `value`, and `_shrink` or `prox`.
    """

    rows = False
    rows_alike = False  # whether the map acts on each row alone, and on all in the same way

    @property
    def has_groups(self) -> bool:
        """Whether a group may hold several entries."""
        return self.rows

    @property
    def couples_columns(self) -> bool:
        """Whether what the map does to one column depends on the others."""
        return self.rows

    @property
    def is_plain(self) -> bool:
        """Whether it is a weighted sum of the moduli of real entries."""
        return False

    def totals(self, entries: Array) -> Array:
        """The sums of (p, k) numbers over each group."""
        return np.einsum("ij->i", entries)[:, None] if self.rows else entries

    def expand(self, totals: Array) -> Array:
        """Each group's number at its entries; it broadcasts to (p, k)."""
        return totals

    def norms(self, matrix: Array) -> Array:
        """The norm of each group."""
        if self.has_groups:
            return np.sqrt(self.totals(self.field.squared_moduli(matrix)))
        return self.field.moduli(matrix)

    def sizes(self, matrix: Array) -> Array:
        """For each entry, the norm of its group; it broadcasts to (p, k)."""
        return self.expand(self.norms(matrix))

    def prox(self, matrix: Array, steps: Any) -> Array:
        """argmin value(V) + Σ_j ‖v_j − matrix_j‖² / 2t_j, for one step t or one per column."""
        norms = self.norms(matrix)
        shrunk = self._shrink(norms, self._own_steps(steps))
        return matrix * self.field.spread(shrunk / np.maximum(norms, TINY))

    def prox_derivative(self, matrix: Array, steps: Any) -> tuple[Callable[[Array], Array], Array]:
        """The derivative of `prox` at `matrix`, and roughly its (p, k) diagonal."""
        shrunk = self.prox(matrix, steps)
        reach = 1e-7 * norm(matrix)  # the length of a forward difference, about √ε

        def derivative(vector: Array) -> Array:
            length = reach / (norm(vector) or 1.0)
            return (self.prox(matrix + length * vector, steps) - shrunk) / length

        return derivative, (self.field.moduli(shrunk) > 0).astype(float)

    def subgradient(self, point: Array) -> Array:
        """The gradient in the non-zero entries, from a proximal step too short to zero them."""
        step = 1e-6 / (abs(self.value(point)) or 1.0)
        return (point - self.prox(point, step)) / step

    def shares_step(self, curvatures: Array) -> bool:
        """Whether columns of these curvatures must all take the same step."""
        return self.couples_columns

    def lightened(self, factor: float) -> "ProxTerm | None":
        """This term with its weight multiplied by `factor`; None if it has no such weight."""
        return None

    def _shrink(self, norms: Array, step: Any) -> Array:
        raise NotImplementedError

    def _own_steps(self, steps: Any) -> Any:
        """Steps in the metric of the field, laid out like the norms."""
        return (np.max(steps) if self.couples_columns else steps) / self.field.multiplicity


class WeightedPenalty(ProxTerm):
    """A penalty with a weight λ ≥ 0: one number or, unless it acts on rows, one per component."""

    weight: Any

    def __init__(self, weight: Any, **settings: Any) -> None:
        vars(self).update(weight=self._valid_weight(weight), **settings)

    def _valid_weight(self, weight: Any) -> Any:
        weights = finite_array(weight, "weight")
        most_axes = 0 if self.rows else 1
        if weights.dtype.kind == "c" or weights.ndim > most_axes or (weights < 0).any():
            allowed = "one number" if self.rows else "one number, or one per component"
            raise ValueError(f"weight={weight!r} is not valid; pass {allowed}, zero or more")
        return weights if weights.ndim else float(weights)

    def lightened(self, factor: float) -> Self:
        return self._with_weight(factor * self.weight)

    def _with_weight(self, weight: Any) -> Self:
        return self._with(weight=self._valid_weight(weight))

    def _term(self, field: Field, p: int, k: int) -> Term:
        if np.ndim(self.weight) and len(self.weight) != k:
            raise ValueError(
                f"weight has {len(self.weight)} entries for k={k} components; pass one number, "
                "or one per component"
            )
        symmetry = Symmetry.PHASE if np.ptp(self.weight) else Symmetry.PERMUTATION
        if self.rows or not np.any(self.weight):
            symmetry = Symmetry.ROTATION
        return self._with(field=field, p=p, k=k, symmetry=symmetry)
