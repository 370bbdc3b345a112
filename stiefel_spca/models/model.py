"""Data × fit × penalty: all that a problem is, with nothing that a run could change."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import Array, dagger, norm, tangent_part
from stiefel_spca.checks import Names
from stiefel_spca.data import Table
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.penalties import Summand, summands
from stiefel_spca.models.penalties.count import Cardinality
from stiefel_spca.models.penalties.mapped import Mapped
from stiefel_spca.models.penalties.stacked import with_norms_stacked
from stiefel_spca.models.penalties.terms import ProxTerm, SmoothTerm, Term
from stiefel_spca.models.penalties.variables import term_of
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.numerics.support import orthonormal_on_support
from stiefel_spca.preparation import Transform


@dataclass(eq=False)
class Evaluation:
    """All that one pass tells about a point. An exact penalty counts in `cost` alone."""

    point: Array
    cost: float
    gradient: Array  # Euclidean
    fit: FitValue
    smooth_cost: float  # without the exact penalty
    image: Array  # what the exact penalty sees: AU under a map, and else the point
    smooth: Sequence[SmoothTerm]  # the penalties that count in the gradient
    dual: Array | None = None  # under a map, a subgradient at the image that suits the point

    @cached_property
    def majoriser(self) -> Array:
        """R, for which the smooth cost at V is at most const − 2⟨R, V⟩ on the manifold."""
        majoriser = self.fit.majoriser
        for term in self.smooth:
            _, gradient, shift = term.evaluate(self.point)
            majoriser = majoriser + self.point * shift - gradient / 2
        return majoriser

    @cached_property
    def riemannian_gradient(self) -> Array:
        return tangent_part(self.point, self.gradient)


def point_of(iterate: Array | Evaluation) -> Array:
    """The point that a solver has yielded, in either form."""
    return iterate.point if isinstance(iterate, Evaluation) else iterate


class Model:
    """A fit, with the penalty's smooth terms and at most one `exact`, `mapped` or `count` term.

    `starts` holds named starting points, and the fit's Lipschitz constant, once they are found.
    `rows` are true rows of the data, from which a result takes its limits for outliers.
    """

    def __init__(
        self,
        fit: Fit,
        transform: Transform,
        penalty: Summand | None = None,
        starts: dict[str, Array] | None = None,
        rows: Table | None = None,
    ) -> None:
        self.fit = fit
        self.transform = transform
        self.penalty = snapshot(penalty)
        self.rows = rows
        self.field, self.p, self.k = fit.field, fit.p, fit.k
        # The precision of the data as given, even where the work is done in double precision.
        self.precision = fit.precision if fit.table is None else fit.table.given_precision
        self.starts = {} if starts is None else starts
        self._sort(
            terms_of(self.penalty, fit, transform.feature_names) if fit.takes_penalties else []
        )

    def __repr__(self) -> str:
        penalty = "" if self.penalty is None else f" + {self.penalty!r}"
        manifold = f"{self.field.name.capitalize()} Stiefel manifold St({self.p},{self.k})"
        return f"Problem({type(self.fit).__name__}{penalty} on the {manifold})"

    def with_penalty(self, penalty: Summand | None) -> "Model":
        """The same data and fit under another penalty."""
        return Model(
            self.fit.with_penalty(penalty), self.transform, penalty, self.starts, self.rows
        )

    def replaced(self, *, fit: Fit | None = None, terms: Sequence[Term] | None = None) -> Self:
        """A variant for a solver's own use, with another fit of the same shape or other terms."""
        other = copy.copy(self)
        other.fit = fit or self.fit
        other._sort(self.terms if terms is None else terms)
        return other

    def _sort(self, terms: Sequence[Term]) -> None:
        self.terms = tuple(terms)
        self.smooth = [term for term in terms if isinstance(term, SmoothTerm)]
        nonsmooth = [term for term in terms if not isinstance(term, SmoothTerm)]
        if len(nonsmooth) > 1:
            raise ValueError(
                f"penalty={self.penalty!r} has two exact parts, and only L1, L21 and GroupL1 can "
                "be added to one another; keep one, or make one smooth"
            )
        self.exact = next((term for term in nonsmooth if isinstance(term, ProxTerm)), None)
        self.count = next((term for term in nonsmooth if isinstance(term, Cardinality)), None)
        self.mapped = next((term for term in nonsmooth if isinstance(term, Mapped)), None)
        # The term that a splitting method takes by its proximal map.
        self.split = self.exact or next((t for t in terms if isinstance(t, ProxTerm)), None)
        self.symmetry = min([self.fit.symmetry, *(term.symmetry for term in terms)])
        self.is_smooth = self.fit.differentiable and not nonsmooth

    @property
    def favours_sparse_basis(self) -> bool:
        """Whether a penalty on entries decides among bases that the fit finds equally good."""
        on_entries = (t.symmetry < Symmetry.ROTATION for t in self.terms if t.sparsifies)
        return self.fit.symmetry >= Symmetry.PERMUTATION and any(on_entries)

    @property
    def makes_zeros(self) -> bool:
        """Whether its penalty sets loadings themselves to exactly zero."""
        return bool(self.exact or self.count or (self.mapped and self.mapped.sparsifies))

    @property
    def maximises_adjusted_variance(self) -> bool:
        """Whether it has data and a count per component, under which summed variance misleads."""
        return self.count is not None and self.count.per_component and self.fit.table is not None

    @property
    def nonnegative(self) -> bool:
        """Whether no loading may be negative."""
        return self.count is not None and self.count.nonnegative

    def evaluate(self, point: Array, warm: Any = None) -> Evaluation:
        """One pass at a point."""
        return self.complete(self.fit.evaluate(point, warm))

    def complete(self, fit: FitValue) -> Evaluation:
        """Add the penalties to the fit's value."""
        point, cost = fit.point, fit.cost
        gradient = -2 * fit.majoriser
        for term in self.smooth:
            value, term_gradient = term.value_and_gradient(point)
            cost = cost + value
            gradient = gradient + term_gradient
        image = point
        nonsmooth = self.exact or self.count
        if self.mapped is not None:
            image = self.mapped.map.times(point)
            nonsmooth = self.mapped.outer
        total = cost if nonsmooth is None else cost + nonsmooth.value(image)
        return Evaluation(point, total, gradient, fit, cost, image, self.smooth)

    def adjoint(self, matrix: Array) -> Array:
        """AᴴY under a map, and else Y."""
        return matrix if self.mapped is None else self.mapped.map.adjoint(matrix)

    def hessian(self, at: Evaluation, vector: Array) -> Array:
        """The derivative of the Euclidean gradient of the smooth parts along `vector`."""
        parts = (term.hessian(at.point, vector) for term in self.smooth)
        return sum(parts, self.fit.hessian(at.fit, vector))

    def turned(self, at: Evaluation, basis: Array) -> Evaluation:
        """The evaluation at another basis of the span, for an invariant fit. It takes no pass."""
        old = at.fit
        turn = dagger(at.point) @ basis
        return self.complete(FitValue(self.field.structured(basis), old.cost, old.majoriser @ turn))

    def rounding(self, at: Evaluation) -> float:
        """The least change in the cost that rounding cannot explain."""
        penalty = abs(at.cost - at.fit.cost)
        return 16 * (2.0**-52 * (abs(at.cost) + 4 * penalty) + self.fit.rounding(at.fit))

    def feasible(self, matrix: Array) -> Array:
        """A feasible point near a matrix. A matrix that is feasible is returned unchanged."""
        field = self.field
        gram = dagger(matrix) @ matrix
        error = norm(gram - np.eye(len(gram)))
        if self.count is not None and not self.count.admits(matrix):
            return self.count.rounded(matrix)
        if error < 1e-13:
            return matrix
        if self.makes_zeros and not field.moduli(matrix).all():
            point = orthonormal_on_support(field, matrix)
            if point is not None:
                return point
        return field.polar(matrix) if self.count is None else self.count.rounded(matrix)


def snapshot(value: Any) -> Any:
    """A copy that later changes to a penalty or loss do not reach."""
    try:
        return copy.deepcopy(value)
    except TypeError:  # it holds something like an open file, which it may keep
        return copy.copy(value)


def terms_of(penalty: Any, fit: Fit, names: Names) -> list[Term]:
    """The parts of a penalty, as functions of the fit's points."""
    for part in summands(penalty):
        if not isinstance(part, Summand):
            raise ValueError(
                f"penalty={part!r} is not a penalty; pass one such as SmoothL1(0.1) or L1(0.1)"
            )
    terms = [term_of(part, names, fit.field, fit.p, fit.k) for part in summands(penalty)]
    return with_norms_stacked(terms)
