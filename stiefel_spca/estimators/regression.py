"""The regression model as estimators: for tables, and for colour images."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from stiefel_spca.checks import number, numeric_array, whole_number
from stiefel_spca.estimators.decomposition import (
    Decomposition,
    WeightedDecomposition,
    counts_are_auto,
)
from stiefel_spca.factories import elastic_net_pca, quaternion_pca_2d
from stiefel_spca.factories.elastic_net import with_ridge
from stiefel_spca.models.penalties import L1, Cardinality, Summand
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation.image_table import read_images
from stiefel_spca.results.result import Result, Status
from stiefel_spca.selection.automatic import automatic_cardinality
from stiefel_spca.solvers.solve import solve_quietly

# Meeting a larger count exactly takes long and gains little, so it is met to a rough tolerance.
_MANY = 1000
_ROUGH_TOL = 1e-3
# An exact step of the search for the counts takes about Σ count³ operations. The search gets a few
# seconds' worth of those, and at least the iterations that its inexact steps can take.
_MOST_WORK = 3e9
_FEWEST_ITERATIONS = 30
# Further steps towards convergence must keep this share of the explained variance. Sound ones lose
# a few per cent; those that mix a dominant direction into the other components lose far more.
_LEAST_KEPT = 0.9
# After a stalled search, weights that need more iterations than this are drifting from the counts.
_MOST_AFTER_STALL = 200


class _Regression(Decomposition):
    alpha: float
    n_nonzero: Any
    tol: float | None
    max_iter: int
    penalty_: Summand | None

    def _solve(self, X: Any, k: int, build: Callable[[int], Problem]) -> Result:
        alpha = number(self.alpha, "alpha", zero=True)
        automatic = counts_are_auto(self.n_nonzero)
        max_iterations = whole_number(self.max_iter, "max_iter")
        dense = build(k)

        def solved(
            problem: Problem,
            penalty: Summand | None,
            start: Any = None,
            tol: Any = self.tol,
            most: int = max_iterations,
        ) -> Result:
            self.penalty_ = penalty
            problem = problem.with_penalty(penalty)
            return solve_quietly(problem, start=start, tol=tol, max_iterations=most)

        def searched(penalty: Summand | None, start: Any = None, **limits: Any) -> Result:
            """No cost guides the search for counts, so one that stalls may have strayed far."""
            result = solved(dense, penalty, start, **limits)
            if result.status != Status.STALLED:
                return result
            first = solved(dense, penalty, start, most=0)
            return _unsettled(first) if _has_degraded(result, first) else result

        if automatic:
            choice = automatic_cardinality(dense._model)
            return searched(choice.penalty, choice.point)
        if self.n_nonzero is not None:
            return searched(Cardinality(self.n_nonzero))
        if alpha == 0:
            return solved(dense, None)
        # `alpha` sets counts rather than weights, because a component with a light weight would
        # take over the direction of a stronger one.
        moduli = dense.field.moduli(dense.start("pca"))
        counts = np.maximum(np.count_nonzero(moduli > alpha * moduli.max(axis=0), axis=0), 1)
        is_rough = _MANY < counts.max() < len(moduli)
        affordable = max(_FEWEST_ITERATIONS, int(_MOST_WORK / np.sum(counts**3.0)))
        cardinality = Cardinality(counts)
        counted = searched(
            cardinality,
            tol=_ROUGH_TOL if is_rough else self.tol,
            most=min(affordable, max_iterations),
        )
        stalled = counted.status == Status.STALLED
        gave_up = stalled or counted.iterations >= affordable
        if not is_rough and (counted.converged or not gave_up):
            return counted
        # The counts were only a guide, and weights that nearly meet them always have a solution.
        weights, ridge = counted.parameters["weights"], counted.parameters["ridge"]
        most = min(_MOST_AFTER_STALL, max_iterations) if stalled else max_iterations
        with warnings.catch_warnings():
            # A result with a newly empty component is discarded, so it needs no warning.
            warnings.filterwarnings("ignore", "component .* came out empty")
            weighted = solved(with_ridge(dense, ridge), L1(weights), counted.point, most=most)
        stalled_again = stalled and not weighted.converged
        if not (stalled_again or _has_degraded(weighted, counted)):
            return weighted
        self.penalty_ = cardinality
        return _unsettled(counted)


def _has_degraded(result: Result, earlier: Result) -> bool:
    """Whether `result` has lost a component of `earlier`, or much of its explained variance."""
    if _filled_components(result) < _filled_components(earlier):
        return True
    least = _LEAST_KEPT * earlier.explained_variance_ratio.sum()
    return bool(result.explained_variance_ratio.sum() < least)


def _filled_components(result: Result) -> int:
    """The number of components that are not empty."""
    return sum(bool(column.any()) for column in result.loadings.swapaxes(0, 1))


def _unsettled(result: Result) -> Result:
    """`result` marked as not converged, whichever of our own limits it stopped at."""
    message = (
        "the alternation found no fixed point with these counts, and further steps did not help, "
        "so an earlier point was kept; pass scale=True if the columns differ in scale, or use "
        "fewer components, or StiefelPCA"
    )
    return replace(result, converged=False, _status=Status.STALLED, message=message)


class ElasticNetPCA(_Regression, WeightedDecomposition):
    """Sparse PCA as a regression (Zou, Hastie and Tibshirani, 2006), for real or complex data.

    It minimises mean ‖x_i − ABᴴx_i‖² + λ₂‖B‖² + Σ_j λ₁ⱼ‖b_j‖₁ over AᴴA = I and B. The components
    are b_j/‖b_j‖: of unit length, and only roughly orthogonal.

    Parameters
    ----------
    n_components : int, float or "auto"
        As in `StiefelPCA`.
    alpha : float
        The relative strength: 0 is dense and 1 leaves one variable each. λ₁ⱼ is set to leave as
        many variables as principal axis j has entries above `alpha` times its largest. Counts that
        exceed 1000 or whose fixed point is not soon found are met only roughly; `penalty_` then
        holds weights. If those empty a component, lose a tenth of the explained variance or do not
        settle, the fit keeps the counts, and warns that it has not converged.
    n_nonzero : int, array of shape (k,), "auto" or None
        If given it replaces `alpha`: the variables in each component. "auto" takes the counts of
        least extended BIC.
    ridge : float, optional
        λ₂, in the units of X squared. By default it is taken from the data.
    center : bool or array of shape (p,)
    scale : bool or array of shape (p,)
        True divides each column by its standard deviation.
    tol : float, optional
    max_iter : int
        As `tol` and `max_iterations` of `solve`.

    Attributes
    ----------
    components_ : array of shape (k, p)
    mean_, scale_, explained_variance_, explained_variance_ratio_, n_nonzero_, penalty_, result_
        As in `StiefelPCA`. `inverse_transform` and `score` use least squares.

    References
    ----------
    Zou, H., Hastie, T. and Tibshirani, R. (2006). Sparse principal component analysis. Journal of
    Computational and Graphical Statistics 15, 265-286.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> from stiefel_spca.estimators import ElasticNetPCA
    >>> X, _ = spca.spiked_data(100, 20, 2, nonzeros=4, seed=0)
    >>> ElasticNetPCA(2, n_nonzero=4).fit(X).n_nonzero_.tolist()
    [4, 4]
    """

    def __init__(
        self,
        n_components: int | float | str = 2,
        *,
        alpha: float = 0.2,
        n_nonzero: Any = None,
        ridge: float | None = None,
        center: Any = True,
        scale: Any = False,
        tol: float | None = None,
        max_iter: int = 10_000,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.n_nonzero = n_nonzero
        self.ridge = ridge
        self.center = center
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter

    def _problem(self, X: Any, k: int, sample_weight: Any) -> Problem:
        return elastic_net_pca(X, k, ridge=self.ridge, **self._options(sample_weight))


class QuaternionPCA2D(_Regression):
    """Two-dimensional quaternion sparse PCA of colour images (Xiao and Zhou, 2018).

    This is `ElasticNetPCA` over the quaternions, with the columns of (h, m, n, 3) RGB images as its
    samples. `transform` gives each image one row of features, ready for a classifier.

    Parameters
    ----------
    n_components : int or float
        At most the image height m; or a share of the variance, as in `StiefelPCA`.
    alpha, n_nonzero, ridge, tol, max_iter
        As in `ElasticNetPCA`. The variables are the m rows of pixels.
    center : bool or array shaped like one image
        True subtracts the mean image.
    real_part : bool
        True says that X has shape (h, m, n, 4), with the parts along 1, i, j, k, and is not RGBA.

    Attributes
    ----------
    components_ : array of shape (k, m, 4)
    mean_ : array shaped like one image
    explained_variance_, explained_variance_ratio_, n_nonzero_, penalty_, result_
        As in `StiefelPCA`.

    References
    ----------
    Xiao, X. and Zhou, Y. (2018). Two-dimensional quaternion sparse principle component analysis.
    IEEE International Conference on Acoustics, Speech and Signal Processing, 1528-1532.

    Examples
    --------
    >>> import numpy as np
    >>> from stiefel_spca.estimators import QuaternionPCA2D
    >>> images = np.random.default_rng(0).integers(256, size=(10, 6, 5, 3))
    >>> QuaternionPCA2D(2, n_nonzero=3).fit_transform(images).shape
    (10, 40)
    """

    def __init__(
        self,
        n_components: int | float = 2,
        *,
        alpha: float = 0.2,
        n_nonzero: Any = None,
        ridge: float | None = None,
        center: Any = True,
        real_part: bool = False,
        tol: float | None = None,
        max_iter: int = 10_000,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.n_nonzero = n_nonzero
        self.ridge = ridge
        self.center = center
        self.real_part = real_part
        self.tol = tol
        self.max_iter = max_iter

    def transform(self, X: Any) -> Any:
        """The (h, k, n, 4) features Vᴴ(X − mean), flattened to shape (h, 4kn)."""
        features = super().transform(X)
        return features.reshape(len(features), -1)

    def inverse_transform(self, X: Any) -> Any:
        """The images that have the features X, of shape (h, 4kn)."""
        check_is_fitted(self, "result_")
        features = numeric_array(X, "X")[0]
        if features.shape[1:] != (self._n_features_out,):
            raise ValueError(
                f"X has shape {features.shape}; pass features as transform returns them, of shape "
                f"(h, {self._n_features_out})"
            )
        shape = (len(features), self.n_components_, self.mean_.shape[1], 4)
        return super().inverse_transform(features.reshape(shape))

    def _chosen_components(self, X: Any, sample_weight: Any, *, robust: bool = False) -> int:
        raise ValueError(
            "n_components='auto' suits tables, not images; pass a number, or a share such as 0.9"
        )

    def _problem(self, X: Any, k: int, sample_weight: Any) -> Problem:
        return quaternion_pca_2d(
            X, k, center=self.center, ridge=self.ridge, real_part=self.real_part
        )

    def _checked(self, X: Any, *, reset: bool) -> Any:
        images = read_images(X, self.real_part)
        if reset:
            self.n_features_in_ = images.shape[1]
        return images

    @property
    def _n_features_out(self) -> int:
        return self.n_components_ * self.mean_.shape[1] * 4

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
