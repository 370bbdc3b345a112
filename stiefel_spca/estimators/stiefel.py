"""Sparse and robust PCA with orthonormal components, as an estimator."""

import copy
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from stiefel_spca.certificates import Certificate, certify
from stiefel_spca.checks import flag, named, number, whole_number
from stiefel_spca.estimators.decomposition import WeightedDecomposition, counts_are_auto
from stiefel_spca.factories import geometric_pca, robust_pca
from stiefel_spca.models.losses import LOSSES, Loss, Truncated
from stiefel_spca.models.penalties import L1, PENALTIES, Cardinality, GroupL1, Summand
from stiefel_spca.models.penalties.terms import WeightedPenalty
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation.inputs import fits_missing
from stiefel_spca.results.result import Result
from stiefel_spca.selection.automatic import automatic_cardinality
from stiefel_spca.selection.strength import MILD, lone_axes, relative_weight
from stiefel_spca.solvers.solve import solve_quietly
from stiefel_spca.streams import Stream

_LOSSES: dict[str, Loss | None] = {"squared": None, **LOSSES}
_PENALTIES: dict[str, type[WeightedPenalty]] = {**PENALTIES, "group-l1": GroupL1}
_HALVINGS = 3  # of an ℓ1 weight that reduces a component to one variable


class StiefelPCA(WeightedDecomposition):
    """Sparse PCA whose components are orthonormal, for real or complex data, robust on request.

    It minimises mean ρ(d_i²) + penalty(U) over UᴴU = I, where d_i is the distance of the centred
    sample i from the span of U. Nothing depends on a change of units that all columns share.

    Parameters
    ----------
    n_components : int, float or "auto"
        A float between 0 and 1 asks for as many as dense PCA needs for that share of the variance;
        sparse components then hold less. "auto" takes the k of `choose_components`.
    loss : {"squared", "huber", "truncated", "cauchy", "geman-mcclure"} or Loss
        ρ. All but "squared" withstand outlying rows, and take their threshold from the data. The
        last three screen the rows first, as `robust_pca` does.
    penalty : {"l1", "l21", "group-l1", "smooth-l1", "smooth-l21", "smooth-l0"} or None
        "l1" zeroes single entries, "l21" drops variables from all components at once, and
        "group-l1" drops whole `groups`. The smooth ones leave small numbers instead of zeros.
    alpha : float
        The relative strength: 0 is dense and 1 is about the sparsest. The weight is `alpha` times
        the largest modulus in the gradient of a dense component: of the weakest up to 0.2, and of
        the strongest at 1. Up to 0.2, an "l1" weight that would reduce a component to a single
        variable is halved, at most three times.
    n_nonzero : int, array of shape (k,), "auto" or None
        If given it replaces `alpha`: the variables in each component or, with "l21", in all
        together. "auto" takes the counts of least extended BIC.
    total : bool
    least : int
        With `total`, a whole `n_nonzero` counts the non-zeros of all components together. They are
        shared out with at least `least` each, as by `Cardinality`.
    nonnegative : bool
        Allow no negative loading, so that no two components share a variable. For real data, with
        "l1", "l21" or no penalty.
    groups : sequence of p labels, dict or Series, optional
        The group of each column, for "group-l1".
    center : bool or array of shape (p,)
        True subtracts the mean, or for a robust loss the centre of `robust_pca`.
    scale : bool or array of shape (p,)
        True divides each column by its standard deviation, or for a robust loss by the scale of
        `robust_pca`.
    missing : {"refuse", "fit"}
        "fit" leaves NaN cells out of the cost, in `transform` too.
    inlier_fraction : float or None
    cells : bool
        As in `robust_pca`, for a robust loss.
    random_state : int, numpy.random.Generator or RandomState, optional
        For the screening in `fit`, and for ``n_components="auto"``. The default is the same
        on every fit.
    tol : float, optional
    max_iter : int
        As `tol` and `max_iterations` of `solve`.

    Attributes
    ----------
    components_ : array of shape (k, p)
        Orthonormal rows, each with its largest entry real and positive. They refer to the scaled
        columns: scores are ``(X - mean_) / scale_ @ components_.conj().T``.
    mean_ : array of shape (p,)
        The centre.
    scale_ : array of shape (p,), or None without scaling
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
        The variance of each score that earlier scores do not explain, and its share of the total.
    n_nonzero_ : array of shape (k,)
    penalty_ : penalty or None
        With its weight in the units of the fit, or its counts.
    result_ : Result
        With the trace, the reports and, for a robust loss, the sample weights.
    n_components_, n_iter_, n_features_in_, feature_names_in_

    References
    ----------
    Breloy, A., Kumar, S., Sun, Y. and Palomar, D. P. (2021). Majorization-minimization on the
    Stiefel manifold with application to robust sparse PCA. IEEE Transactions on Signal Processing
    69, 1507-1520.

    Chen, J. and Chen, Z. (2008). Extended Bayesian information criteria for model selection with
    large model spaces. Biometrika 95, 759-771.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> from stiefel_spca.estimators import StiefelPCA
    >>> X, _ = spca.spiked_data(300, 20, 2, nonzeros=4, outliers=0.1, seed=0)
    >>> model = StiefelPCA(2, loss="truncated", n_nonzero="auto").fit(X)
    >>> model.n_nonzero_.tolist()
    [4, 4]
    >>> model.transform(X).shape
    (300, 2)
    """

    def __init__(
        self,
        n_components: int | float | str = 2,
        *,
        loss: str | Loss = "squared",
        penalty: str | None = "l1",
        alpha: float = 0.2,
        n_nonzero: Any = None,
        total: bool = False,
        least: int = 1,
        nonnegative: bool = False,
        groups: Any = None,
        center: Any = True,
        scale: Any = False,
        missing: str = "refuse",
        inlier_fraction: float | None = 0.5,
        cells: bool = False,
        random_state: Any = None,
        tol: float | None = None,
        max_iter: int = 10_000,
    ) -> None:
        self.n_components = n_components
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.n_nonzero = n_nonzero
        self.total = total
        self.least = least
        self.nonnegative = nonnegative
        self.groups = groups
        self.center = center
        self.scale = scale
        self.missing = missing
        self.inlier_fraction = inlier_fraction
        self.cells = cells
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter

    def _streams(self) -> bool:
        """Whether the settings suit `partial_fit`."""
        loss = self.loss.lower() if isinstance(self.loss, str) else self.loss
        is_plain = loss in ("squared", "truncated", Truncated()) and self.inlier_fraction == 0.5
        if (
            is_plain
            and isinstance(self.n_components, Integral)
            and not (self.cells or fits_missing(self.missing))
        ):
            return True
        raise AttributeError(
            "partial_fit needs a whole n_components, the loss 'squared' or 'truncated', and the "
            "defaults of missing, cells and inlier_fraction; use fit otherwise"
        )

    @available_if(_streams)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of X to those so far, and update the components; see `Stream`.

        After `fit` it goes on from that fit's components, variances and limits, and so only
        approximately. The components appear once there are more rows than components, and the rows
        vary. The sparsity may be changed between calls, but not `n_components`, `loss`, `center` or
        `scale`. `y` is ignored.
        """
        with self._whole_or_nothing():
            stream = self._resumed_stream()
            X = self._checked(X, reset=not stream._rows)
            self._stream = stream.update(X)
            history = stream._history()
            if stream._rows > stream._k and history.variances.any():
                problem = history.problem(stream._k, None)
                solution = self._solve(X, stream._k, lambda k: problem)
                self._count = history.moments.weight
                penalised = problem.with_penalty(self.penalty_)
                self._adopt(stream._finished(solution, penalised, history))
        return self

    def _new_stream(self, k: Any) -> Stream:
        robust = self._loss() is not None
        k = whole_number(k, "n_components")
        return Stream(k, robust=robust, scale=self.scale, center=self.center)

    def _resumed_stream(self) -> Stream:
        """A copy of the stream so far, if the settings that shaped it have not been changed."""
        wanted = self._new_stream(self.n_components)
        stream = copy.copy(getattr(self, "_stream", None))
        if stream is None:
            stream = self._new_stream(getattr(self, "n_components_", self.n_components))
        settings = {"n_components": "_k", "loss": "_robust", "center": "_center", "scale": "_scale"}
        for name, attribute in settings.items():
            if not np.array_equal(getattr(stream, attribute), getattr(wanted, attribute)):
                raise ValueError(
                    f"{name} has been changed since the earlier rows were fitted, and they are no "
                    "longer there to be fitted anew; set it back, or start again with fit or clone"
                )
        if not stream._rows and hasattr(self, "result_"):
            stream._continue_from(self.result_, self._count)
        return stream

    def _learn(self, X: Any, sample_weight: Any) -> None:
        super()._learn(X, sample_weight)
        self._stream = self._new_stream(self.n_components_)  # it is empty, but has the settings

    def impute(self, X: Any) -> Any:
        """X with its missing and, under `cells`, its outlying cells filled; see `Result.impute`."""
        return self._fitted().impute(self._checked(X, reset=False))

    def outlying_cells(self, X: Any) -> Any:
        """Which cells of X are outlying, under ``cells=True``; see `Result.outlying_cells`."""
        return self._fitted().outlying_cells(self._checked(X, reset=False))

    def certify(self, X: Any, *, sample_weight: Any = None, max_seconds: float = 10) -> Certificate:
        """How near the components are to the best possible for X, as a rule the rows of `fit`.

        It needs `n_nonzero`, and the loss "squared" or "truncated"; see `stiefel_spca.certify`.
        """
        result = self._fitted()
        if not isinstance(self.penalty_, Cardinality):
            raise ValueError("certify needs a count of non-zeros; fit with n_nonzero, not alpha")
        problem = self._problem(self._checked(X, reset=False), self.n_components_, sample_weight)
        return certify(problem.with_penalty(self.penalty_), result, max_seconds=max_seconds)

    def _problem(self, X: Any, k: int, sample_weight: Any) -> Problem:
        options = self._options(sample_weight)
        loss = self._loss()
        if loss is None:
            return geometric_pca(X, k, **options)
        options["cells"] = self.cells
        if self.inlier_fraction != 0.5:  # the default suits every loss
            options["inlier_fraction"] = self.inlier_fraction
        return robust_pca(X, k, loss=loss, seed=self._seed(), **options)

    def _chosen_components(self, X: Any, sample_weight: Any, *, robust: bool = False) -> int:
        return super()._chosen_components(X, sample_weight, robust=self._loss() is not None)

    def _solve(self, X: Any, k: int, build: Callable[[int], Problem]) -> Result:
        unit = self._unit_penalty()
        alpha = number(self.alpha, "alpha", zero=True)
        max_iterations = whole_number(self.max_iter, "max_iter")
        rows = unit is not None and unit.rows
        nonnegative = self.nonnegative

        def solved(penalty: Summand | None, start: Any = None) -> Result:
            problem = build(k).with_penalty(penalty)
            self.penalty_ = problem.penalty
            return solve_quietly(problem, start=start, tol=self.tol, max_iterations=max_iterations)

        if counts_are_auto(self.n_nonzero):
            choice = automatic_cardinality(build(k)._model, rows=rows, nonnegative=nonnegative)
            return solved(choice.penalty, choice.point)
        if self.n_nonzero is not None:
            budget: dict[str, Any] = {"total": self.total, "least": self.least}
            return solved(Cardinality(self.n_nonzero, rows, nonnegative=nonnegative, **budget))
        if unit is None or alpha == 0:
            return solved(L1(0, nonnegative=True) if nonnegative else None)
        if nonnegative:  # each row then has one non-zero at most, so ℓ2,1 equals ℓ1
            unit = L1(1, nonnegative=True)
        model = build(k)._model
        dense = build(k).start()
        weight = relative_weight(model, unit, dense, alpha)
        result = solved(unit._with_weight(weight))
        # ℓ1 can prefer a single variable to a whole weak factor, even at a mild weight.
        lone = lone_axes(model, dense, alpha) if unit == L1(1) and alpha <= MILD else k
        for halving in range(1, _HALVINGS + 1):
            counts = np.count_nonzero(model.field.moduli(result.point), axis=0)
            if np.sum(counts == 1) <= lone:
                break
            result = solved(unit._with_weight(weight / 2**halving))
        return result

    def _loss(self) -> Loss | None:
        loss = self.loss if isinstance(self.loss, Loss) else named(_LOSSES, self.loss, "loss")
        if loss is None and (flag(self.cells, "cells") or self.inlier_fraction not in (0.5, None)):
            name = "cells" if self.cells else "inlier_fraction"
            raise ValueError(
                f"{name}={getattr(self, name)!r} needs a robust loss; pass loss='truncated' with it"
            )
        return loss

    def _unit_penalty(self) -> WeightedPenalty | None:
        """The penalty that is named, with a weight of 1, once the other settings suit it."""
        kind = None if self.penalty is None else named(_PENALTIES, self.penalty, "penalty")
        if (kind is GroupL1) == (self.groups is None):
            raise ValueError(
                "groups and penalty='group-l1' go together; pass both, with a label for each "
                "column, or neither"
            )
        if kind is GroupL1 and self.n_nonzero is not None:
            raise ValueError("n_nonzero counts variables, not groups; set alpha for 'group-l1'")
        has_budget = flag(self.total, "total") or whole_number(self.least, "least") > 1
        if has_budget and (self.n_nonzero is None or counts_are_auto(self.n_nonzero)):
            raise ValueError("total and least share out n_nonzero; pass a whole number for it")
        if flag(self.nonnegative, "nonnegative") and not issubclass(kind or L1, L1):
            raise ValueError(
                f"nonnegative=True does not suit penalty={self.penalty!r}; use 'l1', 'l21' or None"
            )
        if kind is None:
            return None
        return GroupL1(1, self.groups) if kind is GroupL1 else kind(1)
