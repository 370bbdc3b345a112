"""A model as users and pymanopt see it."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymanopt
from numpy.typing import ArrayLike

from stiefel_spca.algebra import Array, Field
from stiefel_spca.checks import Seed, number
from stiefel_spca.manifolds import stiefel_over
from stiefel_spca.models.batches import checked_rows, on_batch, sample_count
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.custom import CustomFit
from stiefel_spca.models.forking import forked
from stiefel_spca.models.model import Evaluation, Model, snapshot
from stiefel_spca.models.penalties import Summand, summands
from stiefel_spca.models.starts import lipschitz, start_of
from stiefel_spca.models.stationarity import stationarity
from stiefel_spca.numerics.tangent_prox import proximal_step


class Problem(pymanopt.Problem):
    """Minimise fit(U) + penalty(U) over UᴴU = I: a `pymanopt.Problem` with exact derivatives.

    Build one with a factory such as `huber_pca`, and pass it to `solve`, `compare` or any pymanopt
    optimizer. Its functions take points of its manifold: (p, k) arrays, or (2p, 2k) complex
    adjoints for quaternions. Several calls at one point take one pass over the data.

    A problem does not change once it is built, so threads may share it. It pickles if its data and
    its cost do. That serves to send it to a worker, and is no stored format: under another release,
    build it again.

    Attributes
    ----------
    manifold : pymanopt manifold
        Its random points come from a fixed seed or, within a run, from the `seed` of `solve`.
    instance : mapping or None
        Of a standard instance: a copy of its "matrix" and, if one is planted, the "truth".

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> from pymanopt.optimizers import TrustRegions
    >>> X, _ = spca.spiked_data(100, 20, 2, seed=0)
    >>> problem = spca.huber_pca(X, 2)
    >>> theirs = TrustRegions(verbosity=0).run(problem, initial_point=problem.start())
    >>> abs(theirs.cost - spca.solve(problem).cost) < 1e-8
    True
    """

    def __init__(self, model: Model, instance: Mapping[str, Any] | None = None) -> None:
        self.instance = instance
        self._model = model
        self.field, self.p, self.k = model.field, model.p, model.k
        self._as_built = forked(model)  # never evaluated, so its caches stay as they are now
        self._penalty_was_replaced = False
        # Without warm starts, what a call returns cannot depend on the calls before it.
        self._evaluator = Evaluator(model, warm_starts=False)

    # The base class's constructor only wraps the functions that are all replaced here, and takes as
    # long as a small fit. So it is not called, and these two stand for the attributes that it sets.

    @cached_property
    def manifold(self) -> Any:
        return stiefel_over(self.field, self.p, self.k, seed=0)

    def preconditioner(self, point: Array, tangent_vector: Array) -> Array:
        """The identity, as pymanopt's optimizers expect by default."""
        return tangent_vector

    def __repr__(self) -> str:
        return repr(self._model)

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (self._afresh()._model, self.instance)

    @property
    def center(self) -> Array:
        """What was subtracted from the samples, shaped like one of them."""
        return self._model.transform.center.copy()

    @property
    def penalty(self) -> Any:
        """A copy of the penalty as it was when the problem was built."""
        return snapshot(self._model.penalty)

    @property
    def n_samples(self) -> int | None:
        """How many rows `smooth_gradient` can choose from; None if the fit is no mean over rows."""
        return sample_count(self._model)

    @property
    def passes(self) -> float:
        """The passes over the data so far, by all runs on it. A batch counts as its share."""
        table = self._model.fit.table
        return 0 if table is None else table.counter.total

    @property
    def lipschitz(self) -> float:
        """A bound on the Lipschitz constant of `smooth_gradient`, or else an estimate of it."""
        return lipschitz(self._model)

    @property
    def linear_map(self) -> Any:
        """The A of a penalty on AU as a SciPy operator on points, with adjoint ``A.H``; or None."""
        from scipy.sparse.linalg import LinearOperator

        mapped = self._model.mapped
        if mapped is None:
            return None
        times = partial(_applied, self.field, mapped.map.times)
        adjoint = partial(_applied, self.field, mapped.map.adjoint)
        shape = tuple(self.field.multiplicity * length for length in mapped.map.shape)
        return LinearOperator(shape, times, adjoint, times, self.field.dtype, adjoint)

    def with_penalty(self, penalty: Summand | None) -> "Problem":
        """The problem that the same factory builds under another penalty, for less work."""
        other = Problem(self._model.with_penalty(penalty), self.instance)
        other._as_built = self._as_built
        other._penalty_was_replaced = True
        return other

    def start(self, start: Any = None, seed: Seed = None) -> Array:
        """The point that the arguments `start` and `seed` of `solve` stand for."""
        return start_of(self._model, start, seed)

    # The base class builds these from a decorated function, which would tie the problem, and its
    # copy of the data, into a reference cycle that only the garbage collector frees.

    def cost(self, point: Array) -> float:
        """fit(U) + penalty(U)."""
        return self._at(point).cost

    def euclidean_gradient(self, point: Array) -> Array:
        """The G for which the cost changes by Re tr(GᴴV) along V."""
        self._require_smooth()
        return self.smooth_gradient(point)

    def euclidean_hessian(self, point: Array, vector: Array) -> Array:
        """The derivative of `euclidean_gradient` at `point` along `vector`."""
        self._require_smooth()
        return self.smooth_hessian(point, vector)

    def riemannian_gradient(self, point: Array) -> Array:
        """The tangent part of the Euclidean gradient."""
        return self.manifold.projection(point, self.euclidean_gradient(point))

    def riemannian_hessian(self, point: Array, tangent_vector: Array) -> Array:
        """The Riemannian Hessian applied to a tangent vector."""
        gradient = self.euclidean_gradient(point)
        change = self.euclidean_hessian(point, tangent_vector)
        return self.manifold.euclidean_to_riemannian_hessian(
            point, gradient, change, tangent_vector
        )

    def majoriser(self, point: Array) -> Array:
        """R, shaped like the point, with cost(V) ≤ cost(U) − 2 Re tr(Rᴴ(V − U)) on the manifold.

        The polar factor of R therefore never costs more than U. An exact penalty is left out of
        both sides, and for a custom cost R is only −gradient/2, with no such bound.
        """
        return self._at(point).majoriser.copy()

    def smooth_gradient(self, point: Array, *, rows: ArrayLike | None = None) -> Array:
        """The Euclidean gradient of the fit and the smooth penalties, on the manifold or off it.

        With `rows`, the fit is its mean over those rows of X alone, each with its sample weight, so
        a batch that is drawn uniformly gives an unbiased estimate. They are numbers from 0 to
        `n_samples` − 1, which may repeat, or a mask. The call counts as their share of a pass.
        """
        if not self._model.fit.differentiable:
            raise ValueError("this fit has no fixed cost to differentiate; solve with method='mm'")
        if rows is None:
            return self._at(point).gradient.copy()
        batch = on_batch(self._model, checked_rows(self._model, rows))
        return batch.evaluate(self._matrix(point, "point")).gradient

    def smooth_hessian(self, point: Array, direction: Array) -> Array:
        """The derivative of `smooth_gradient` at `point` along `direction`."""
        return self._model.hessian(self._at(point), self._matrix(direction, "direction"))

    def prox(self, matrix: Array, step: float) -> Array:
        """The V that minimises exact penalty(V) + ‖V − matrix‖² / (2 step), orthonormal or not.

        Under a penalty on AU it is that of the norm, and `matrix` is shaped like AU. Under
        `Cardinality` it keeps the largest entries. With no exact penalty it is the identity.
        """
        model = self._model
        if not (isinstance(step, float) and 0 <= step < np.inf):  # the full check is slower
            step = number(step, "step", zero=True)
        if model.mapped is not None:
            image = self._matrix(matrix, "matrix", model.mapped.map.shape[0])
            return model.mapped.outer.prox(image, step)
        term = model.exact or model.count
        matrix = self._matrix(matrix, "matrix")
        return matrix.copy() if term is None else term.prox(matrix, step)

    def proximal_direction(
        self, point: Array, step: float, *, gradient: Array | None = None
    ) -> tuple[Array, Array]:
        """ManPG's direction V under an exact penalty on U, and its Hermitian multiplier Λ.

        V minimises ⟨G, V⟩ + ‖V‖² / (2 step) + exact penalty(U + V) over the tangent space, for the
        `smooth_gradient` G. So U + V = prox(U − step · (G − UΛ), step). An estimate of G, Euclidean
        or Riemannian, may be passed as `gradient`; the call then takes no pass over the data.
        """
        term = self._model.exact
        if term is None:
            raise ValueError(f"{self!r} has no exact penalty on the loadings; add one such as L1")
        point = self._matrix(point, "point")
        steps = np.full(self.k, number(step, "step"))
        if gradient is None:
            gradient = self._at(point).gradient
        else:
            gradient = self._matrix(gradient, "gradient")
            if not np.isfinite(gradient).all():
                raise ValueError("gradient holds NaN or inf; pass a finite estimate")
        target, multiplier = proximal_step(term, point, gradient, steps, accuracy=1e-8)
        return target - point, multiplier

    def stationarity(self, point: Array) -> float:
        """The measure that the `tol` of `solve` bounds; 0 at a stationary point.

        It is the root mean square, over the components, of the norm of the Riemannian gradient over
        that of the majoriser R. Under an exact penalty a proximal step on the tangent space stands
        for the gradient. Under `Cardinality` it is the gradient along the point's own supports, of
        the cost or of the adjusted variance, whichever is less. Under a penalty on AU it is the
        residual of the optimality conditions, for the best multiplier that is found.
        """
        return stationarity(self._model, self._at(point))

    def _afresh(self) -> "Problem":
        """This problem as its factory left it, whatever has been computed on it since."""
        model = forked(self._as_built)
        if self._penalty_was_replaced:
            model = model.with_penalty(self._model.penalty)
        return self._view(_model=model, _evaluator=Evaluator(model, warm_starts=False))

    def _within(self, evaluator: Evaluator, seed: Seed) -> "Problem":
        """This problem for a user's solver, whose calls are then cached and counted by its run."""
        manifold = stiefel_over(self.field, self.p, self.k, 0 if seed is None else seed)
        return self._view(_evaluator=evaluator, manifold=manifold)

    def _view(self, **changes: Any) -> "Problem":
        view = object.__new__(Problem)
        view.__dict__ = self.__dict__ | changes
        return view

    def _at(self, point: Array) -> Evaluation:
        # The evaluation is remembered, and the caller may go on to change the array.
        return self._evaluator(self._matrix(point, "point").copy())

    def _matrix(self, values: Any, argument: str, rows: int | None = None) -> Array:
        field = self.field
        copies = field.multiplicity
        matrix: Array = np.asarray(values, field.dtype)
        shape = copies * (rows or self.p), copies * self.k
        if matrix.shape != shape:
            cure = "; convert quaternion loadings with to_adjoint" if copies == 2 else ""
            kind = "their images AU" if rows else f"points of the {self.manifold}"
            raise ValueError(
                f"{argument} has shape {matrix.shape}, but {kind} have shape {shape}{cure}"
            )
        return field.structured(matrix)

    def _require_smooth(self) -> None:
        model = self._model
        if model.exact or model.count or model.mapped:
            methods = "'admm', 'proximal'" if model.exact else "'support-search', 'support-polish'"
            methods = "'augmented-lagrangian'" if model.mapped else methods
            raise ValueError(
                f"the penalty {model.penalty!r} is not differentiable; solve with method={methods} "
                "or 'auto', or use problem.smooth_gradient and problem.prox"
            )


def _applied(field: Field, product: Callable[[Array], Array], columns: Array) -> Array:
    """A product of matrices over the field, applied to any columns of a matrix form."""
    columns = np.asarray(columns, field.dtype).reshape(len(columns), -1)
    return product(field.completed(columns))[:, : columns.shape[1]]


def has_users_code(model: Model) -> bool:
    """Whether the user wrote the cost, the loss or a penalty, which may work in either BLAS."""
    parts = [getattr(model.fit, "loss", None), *summands(model.penalty)]
    homes = {type(part).__module__.partition(".")[0] for part in parts if part is not None}
    return isinstance(model.fit, CustomFit) or bool(homes - {"stiefel_spca"})


def model_of(problem: Any, example: str = "solve(huber_pca(X, k))") -> Model:
    """The model behind a problem, or an error for whatever was passed in its place."""
    if not isinstance(problem, Problem):
        kind = "plain pymanopt.Problem" if isinstance(problem, pymanopt.Problem) else None
        raise ValueError(
            f"problem is a {kind or type(problem).__name__}; build one first, as in {example}, "
            "or wrap your own cost with custom_problem"
        )
    return problem._model
