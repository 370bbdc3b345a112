"""What the estimators share: a `Result` behind scikit-learn's interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from stiefel_spca.algebra import Array
from stiefel_spca.checks import (
    Seed,
    nulls_as_nan,
    numeric_array,
    refuse_lazy_frame,
    row_weights,
    warn,
)
from stiefel_spca.data import Covariance
from stiefel_spca.devices import is_foreign, to_host
from stiefel_spca.models.problem import Problem
from stiefel_spca.results.outliers import OutlierCheck
from stiefel_spca.results.result import ConvergenceWarning, Result
from stiefel_spca.selection.components import choose_components, components_for_share
from stiefel_spca.solvers.solve import warned
from stiefel_spca.stored import Stored

_TRIAL_COMPONENTS = 3  # of the pilot fit that weights the rows, before n_components is chosen


class _ConvergenceWarning(ConvergenceWarning, exceptions.ConvergenceWarning):
    """A filter for scikit-learn's warning, or for ours, catches it."""


class Decomposition(Stored, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """A fitted subspace. A subclass says how to find it, in `_problem` and `_solve`."""

    n_components: Any
    # Defaults for the estimators that do not take these arguments.
    center: Any = True
    scale: Any = False
    missing = "refuse"
    random_state: Any = None

    _warns_itself = False  # whether `_solve` already says why it has not converged
    _count: float  # the number of samples, with each row counted by its weight

    @abstractmethod
    def _problem(self, X: Any, k: int, sample_weight: Any) -> Problem:
        """The problem without a penalty."""

    @abstractmethod
    def _solve(self, X: Any, k: int, build: Callable[[int], Problem]) -> Result:
        """The fit. `build(k)` is that problem, and is built at most once."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the centre and the components from X, which is not changed. `y` is ignored."""
        return self._fit(X, None)

    def _fit(self, X: Any, sample_weight: Any) -> Self:
        with self._whole_or_nothing():
            self._learn(self._checked(X, reset=True), sample_weight)
        return self

    @contextmanager
    def _whole_or_nothing(self) -> Iterator[None]:
        """A fit that fails leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _learn(self, X: Any, sample_weight: Any) -> None:
        @cache
        def build(k: int) -> Problem:
            problem = self._problem(X, k, sample_weight)
            self._count = getattr(problem._model.fit.table, "count", np.inf)
            return problem

        k = self._number_of_components(X, sample_weight, build)
        if k > X.shape[1]:
            raise ValueError(
                f"n_components={k} exceeds n_features={X.shape[1]}, the length of the second axis "
                "of X; lower it, or put your samples along the first axis"
            )
        self._adopt(self._solve(X, k, build))

    def _adopt(self, result: Result) -> None:
        self.result_ = result if self._warns_itself else warned(result, _ConvergenceWarning)
        self.components_ = result.loadings.swapaxes(0, 1).copy()
        self.mean_ = result.center
        self.explained_variance_ratio_ = result.explained_variance_ratio
        self.n_nonzero_ = result._subspace.field.moduli(result._matrix).astype(bool).sum(axis=0)
        self.n_components_ = len(self.components_)
        self.n_iter_ = max(result.iterations, 1)

    def _number_of_components(
        self, X: Any, sample_weight: Any, build: Callable[[int], Problem]
    ) -> int:
        wanted = self.n_components
        if isinstance(wanted, Integral) and not isinstance(wanted, bool) and int(wanted) > 0:
            return int(wanted)
        if isinstance(wanted, Real) and 0 < float(wanted) < 1:
            trial = int(max(np.nanmin([_TRIAL_COMPONENTS, X.shape[1] // 2, X.shape[0] // 4]), 1))
            return components_for_share(build(trial)._model, float(wanted))
        if not is_auto(wanted):
            raise ValueError(
                f"n_components={wanted!r} is not valid; pass an integer, 1 or more, a share of the "
                "variance between 0 and 1, or 'auto'"
            )
        k = self._chosen_components(X, sample_weight)
        if k > 0:
            return k
        warn("no component stands out from the noise, so n_components='auto' keeps just one")
        return 1

    def _chosen_components(self, X: Any, sample_weight: Any, *, robust: bool = False) -> int:
        options = self._options(sample_weight)
        return choose_components(X, robust=robust, seed=self._seed(), **options).k

    def _options(self, sample_weight: Any) -> dict[str, Any]:
        """How the table is to be read."""
        options = {"center": self.center, "scale": self.scale, "missing": self.missing}
        return options | {"sample_weight": sample_weight}

    def _seed(self) -> Seed:
        seed = self.random_state
        return seed.randint(2**31 - 1) if isinstance(seed, np.random.RandomState) else seed

    @property
    def explained_variance_(self) -> Array:
        """The (k,) variance of each score that earlier scores leave, with the divisor n − 1."""
        variances = self._fitted().explained_variance_ratio * self.result_._subspace.total_variance
        return variances * (1 + 1 / (self._count - 1) if self._count > 1 else 1)

    @property
    def scale_(self) -> Array | None:
        """The (p,) numbers by which the centred columns are divided, or None."""
        scale = self._fitted()._subspace.transform.scale
        return None if scale is None else scale.copy()

    def transform(self, X: Any) -> Any:
        """The scores of X, ``(X - mean_) / scale_ @ components_.conj().T``, of shape (n, k)."""
        return self._fitted().transform(self._checked(X, reset=False))

    def inverse_transform(self, X: Any) -> Any:
        """The samples in the fitted subspace that have the scores X, in the units of the data."""
        return self._fitted().inverse_transform(X)

    def score_samples(self, X: Any) -> Any:
        """Minus the squared distance of each sample from the subspace: lowest for outliers."""
        return -(self._fitted().distances(self._checked(X, reset=False)) ** 2)

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """Minus the mean squared distance of X from the subspace, so that higher is better."""
        scores = np.asarray(to_host(self.score_samples(X)))
        weights = None if sample_weight is None else row_weights(sample_weight, X, len(scores))
        return float(np.average(scores, weights=weights))

    def outliers(self, X: Any, rate: float = 0.025) -> OutlierCheck:
        """Which rows lie too far within the subspace or from it; see `Result.outliers`."""
        return self._fitted().outliers(self._checked(X, reset=False), rate)

    def residuals(self, X: Any) -> Any:
        """X less its part in the subspace, shaped like X; see `Result.residuals`."""
        return self._fitted().residuals(self._checked(X, reset=False))

    def _fitted(self) -> Result:
        check_is_fitted(self, "result_")
        return self.result_

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """X, after checking its shape and column names. Its cells are checked when it is read."""
        if isinstance(X, Covariance):
            raise ValueError(
                "X is a Covariance, but estimators take samples; pass it to geometric_pca or "
                "elastic_net_pca, and that problem to solve"
            )
        refuse_lazy_frame(X, "X")
        if isinstance(X, np.ndarray) and X.dtype == object:
            X = check_array(nulls_as_nan(X), ensure_all_finite=False)
        is_read_later = any(
            hasattr(X, name) for name in ("nnz", "__dask_graph__", "columns", "var_names")
        )
        if not (is_read_later or is_foreign(X) or np.ma.isMaskedArray(X)):
            X = numeric_array(X, "X", missing=True)[0]  # NaN is refused or fitted as it is read
        if len(X.shape) < 2 or 0 in X.shape:
            check_array(np.zeros(X.shape), estimator=self)  # raises scikit-learn's usual error
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = str(self.missing).lower() == "fit"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class WeightedDecomposition(Decomposition):
    """A decomposition whose `fit` takes `sample_weight`."""

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn the centre and the components from X, which is not changed. `y` is ignored.

        A `sample_weight` of 2 is a repeated row, and 0 an absent one.
        """
        return self._fit(X, sample_weight)


def is_auto(setting: Any) -> bool:
    """Whether a setting leaves the choice to the data."""
    return isinstance(setting, str) and setting.lower() == "auto"


def counts_are_auto(n_nonzero: Any) -> bool:
    """Whether `n_nonzero` is "auto". Any other text is refused."""
    if isinstance(n_nonzero, str) and not is_auto(n_nonzero):
        raise ValueError(
            f"n_nonzero={n_nonzero!r} is not valid; pass 'auto', an integer, one per component, "
            "or None to use alpha"
        )
    return is_auto(n_nonzero)
