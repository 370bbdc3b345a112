"""The regression model as a fit of A alone."""

from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, dagger, hermitian_part
from stiefel_spca.checks import warn
from stiefel_spca.data import Table
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.elastic_net.gram import Gram
from stiefel_spca.models.fits.elastic_net.solver import ElasticNet, Solution, Splitting
from stiefel_spca.models.fits.elastic_net.stacks import (
    TINY,
    dots,
    each,
    from_columns,
    moduli,
    to_columns,
    truncated,
)
from stiefel_spca.models.penalties import L1, Cardinality, Summand
from stiefel_spca.models.symmetry import Symmetry

_INNER_STEPS = 4  # of the inner ADMM, for each inexact outer step
_CANCELLED = 1e-6  # a smaller share of the variance is found from residuals, not by subtraction
# The curvature along a rotation of two components.
_OF_PENALTY = 0.1  # the share of their ℓ1 terms that is added, as more entries may reach zero
_SOFTEST = 1e-4  # the least share of their own curvatures
_WIDEST = 1e11  # the ratio of variances up to which a sparse component can be trusted


class State(NamedTuple):
    """The inner `Solution`, and as `coefficients` its b with ties broken to meet the counts."""

    b: Array
    levels: Array
    solved: Array
    coefficients: Array


class Inner(NamedTuple):
    """The state of the inner ADMM: the sparse iterate, the variable w, and the `Splitting`."""

    b: Array
    w: Array
    split: Splitting


class RegressionFit(Fit):
    """f(A) = min over B of mean ‖x − ABᴴx‖² + λ₂‖B‖² + Σ λ₁ⱼ‖b_j‖₁: concave, with R = SB.

    The penalty acts on B, and leaves the point A alone.
    """

    has_hessian = False
    takes_penalties = False
    table: Table

    def __init__(
        self, table: Table, k: int, gram: Gram, penalty: Summand | None, ridge: float | None
    ) -> None:
        super().__init__(table.field, table.p, k, table)
        self.given_ridge = ridge
        self.unit = gram.unit
        weights, counts = sparsity_of(penalty, table, k)
        self.levels = weights / (2 * self.unit)
        self.counts = counts
        self.differentiable = bool((counts == self.p).all())
        self.net = ElasticNet(gram, _relative_ridge(ridge, gram, not self.differentiable))
        self.sparse = np.flatnonzero((weights > 0) | (counts < self.p))
        self.needs_good_start = self.sparse.size > 0
        if self.sparse.size:
            alike = np.ptp(weights) == 0 and np.ptp(counts) == 0
            self.symmetry = Symmetry.PERMUTATION if alike else Symmetry.PHASE

    def with_penalty(self, penalty: Any) -> Fit:
        return RegressionFit(self.table, self.k, self.net.gram, penalty, self.given_ridge)

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        a = to_columns(self.field, point)
        gram = self.net.gram
        solution = self._solve(a, None if warm is None else warm.b)
        b = solution.b if self.differentiable else self.net.untied(a, solution, self.counts)
        product = gram.times(b)
        penalty = self.net.ridge * dots(b, b).sum() + 2 * self.levels @ moduli(b).sum(axis=1)
        squares = gram.trace + dots(b - 2 * a, product).sum()
        if squares < _CANCELLED * gram.trace:
            distances = self.table.squared_distances(point)
            outside = self.table.average(distances) / self.unit
            squares = outside + dots(a - b, gram.times(a - b)).sum()
        majoriser = from_columns(self.field, product) * (self.unit / self.field.multiplicity)
        return FitValue(point, float(squares + penalty) * self.unit, majoriser, State(*solution, b))

    def span_curvature(self, at: FitValue) -> tuple[Array, Array]:
        """That of a fit of the span alone, since sparse columns share the strong components."""
        if not self._is_loosely_held(at):
            return super().span_curvature(at)
        values, axes = self.field.principal(hermitian_part(dagger(at.point) @ at.majoriser))
        return np.maximum(2 * np.abs(values), self.least_curvature(at)), axes

    def turn_curvature(self, at: FitValue) -> Array:
        """Without λ₁ a rotation would be free, however strong the components are.

        It is resisted where one column of B is held at zero and the other is not, and by the ℓ1
        term itself.
        """
        if not self._is_loosely_held(at):
            return super().turn_curvature(at)
        sizes = moduli(at.state.b)
        held = ((sizes == 0) * self.net.newton.stiffness) @ (sizes**2).T
        penalties = 2 * self.levels * sizes.sum(axis=1)
        pairs = self.unit * (held + _OF_PENALTY * penalties[:, None])
        return pairs + pairs.T + _SOFTEST * super().turn_curvature(at)

    def _is_loosely_held(self, at: FitValue) -> bool:
        """Whether only λ₁ fixes the basis. A rotation into an empty component loses variance."""
        return bool(self.sparse.size and at.state.b.any(axis=(1, 2)).all())

    def inner_counts(self) -> Array | None:
        return None if self.differentiable else self.counts

    def inner_start(self, at: FitValue) -> Inner | None:
        gram, ridge = self.net.gram, self.net.ridge
        if not gram.is_factorised:
            return None
        split = Splitting(gram, ridge, min(ridge + 1, gram.top))
        return Inner(at.state.b, split.start(to_columns(self.field, at.point), at.state.b), split)

    def inner_steps(self, point: Array, state: Inner) -> tuple[Array, Inner]:
        a = to_columns(self.field, point)
        t, w, split = state
        for _ in range(1 if self.net.newton.contracts else _INNER_STEPS):
            w = w + split.move(a, w, t)
            t = split.sparse(w, counts=self.counts)
        product = self.net.gram.times(truncated(t, self.counts))
        return from_columns(self.field, product), Inner(t, w, split)

    def loadings(self, at: FitValue) -> Array:
        b = at.state.coefficients
        return from_columns(self.field, b / each(np.maximum(np.sqrt(dots(b, b)), TINY)))

    def parameters(self, at: FitValue) -> dict[str, Any]:
        b, levels = at.state.coefficients, at.state.levels
        empty = np.flatnonzero(~b.any(axis=(1, 2)))
        if empty.size:
            cause = ", or the weight is too large for it; lower that, or use Cardinality"
            warn(
                f"component {', '.join(map(str, empty + 1))} came out empty, so its loadings are "
                f"zero: the data has no variance left for it{cause if self.differentiable else ''}"
            )
        return {
            "coefficients": self.field.to_loadings(from_columns(self.field, b)),
            "weights": 2 * self.unit * levels,
            "ridge": self.unit * self.net.ridge,
        }

    def degeneracy(self, at: FitValue, *, penalised: bool) -> str | None:
        variances = self.field.dots(at.point, self.table.product(at.point))
        if (
            self.sparse.size
            and self.net.gram.trace * self.unit > _WIDEST * variances.min() > 0
            and self.net.gram.is_graded
        ):
            return (
                "the columns differ too much in scale for the inner elastic net to resolve the "
                "weaker components; pass scale=True, or use geometric_pca"
            )
        if at.state.solved.all():
            return None
        return "the inner elastic net did not reach its optimality conditions; raise ridge"

    def _solve(self, a: Array, warm: Array | None) -> Solution:
        sparse = self.sparse
        b = np.empty_like(a) if sparse.size == self.k else self.net.dense(a)
        levels = self.levels.copy()
        solved = np.ones(self.k, bool)
        if sparse.size:
            solve = self.net.weighted if self.differentiable else self.net.counted
            b[sparse], levels[sparse], solved[sparse] = solve(
                a[sparse],
                (self.levels if self.differentiable else self.counts)[sparse],
                None if warm is None else warm[sparse],
            )
        return Solution(b, levels, solved)


def sparsity_of(penalty: Any, table: Table, k: int) -> tuple[Array, Array]:
    """The weight λ₁ⱼ and the most non-zeros of each component."""
    if getattr(penalty, "nonnegative", False):
        raise ValueError(
            f"penalty={penalty!r} does not suit the regression model, whose coefficients take "
            "either sign; drop nonnegative, or use geometric_pca"
        )
    weights = np.zeros(k)
    counts = np.full(k, table.p)
    # `_term` is called only to check the penalty against the shape of the problem.
    if isinstance(penalty, L1) and not penalty.rows:
        penalty._term(table.field, table.p, k)
        weights[:] = penalty.weight
    elif isinstance(penalty, Cardinality) and not (penalty.rows or penalty.total):
        penalty._term(table.field, table.p, k)
        counts[:] = penalty.nonzeros
    elif penalty is not None:
        raise ValueError(
            f"penalty={penalty!r} does not suit the regression model; pass L1(weight), "
            "Cardinality(nonzeros) per component or None, or use geometric_pca"
        )
    return weights, counts


def _relative_ridge(ridge: float | None, gram: Gram, counted: bool) -> float:
    """λ₂ in the unit of `gram`."""
    if ridge is not None:
        return max(ridge / gram.unit, 1e-10)  # keeps B unique where S is singular
    # On wide data the lasso alone would keep at most rank S variables. And with little ridge,
    # entries leave as well as enter when λ₁ falls, so that a count does not fix B.
    wide = gram.varying
    tall = 1.0 if counted else 1e-6
    # The ridge moves geometrically from `wide`, at half of the full rank, to `tall`, at full rank.
    fullness = min(max(2 * gram.rank / gram.varying - 1, 0), 1)
    return wide ** (1 - fullness) * tall**fullness
