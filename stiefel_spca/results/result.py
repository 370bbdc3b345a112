"""What `solve` returns."""

from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import column_names, row_labels
from stiefel_spca.data import Layout
from stiefel_spca.diagnostics.limits import OutlierLimits
from stiefel_spca.diagnostics.residuals import residuals_of
from stiefel_spca.results.outliers import OutlierCheck, check_rows
from stiefel_spca.results.reading import Reading
from stiefel_spca.stored import Stored


class ConvergenceWarning(UserWarning):
    """A solver stopped before its stationarity measure reached the tolerance.

    Examples
    --------
    >>> import warnings
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 20, 2, seed=0)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     result = spca.solve(spca.huber_pca(X, 2), start="random", max_iterations=1)
    >>> result.converged, caught[0].category is spca.ConvergenceWarning
    (False, True)
    """


class Status(StrEnum):
    """Why a run ended.

    Attributes
    ----------
    CONVERGED
        The stationarity is at most `tol`.
    MAX_ITERATIONS, MAX_SECONDS
        A budget ran out.
    TARGET
        The cost reached the `target` of `compare`.
    CALLBACK, INTERRUPTED
        The callback, or Ctrl-C, stopped it.
    STALLED
        The solver had no further step to offer.
    DIVERGED
        The cost or the iterate was no longer finite.
    DEGENERATE
        The point is stationary, but no solution; the message says why.
    UNKNOWN
        The result did not converge, and was stored without a status.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 20, 2, seed=0)
    >>> spca.solve(spca.huber_pca(X, 2)).status is spca.Status.CONVERGED
    True
    """

    CONVERGED = "converged"
    MAX_ITERATIONS = "max-iterations"
    MAX_SECONDS = "max-seconds"
    TARGET = "target"
    CALLBACK = "callback"
    INTERRUPTED = "interrupted"
    STALLED = "stalled"
    DIVERGED = "diverged"
    DEGENERATE = "degenerate"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Trace:
    """The history of a run: arrays with an entry for the start and one for each iterate.

    Attributes
    ----------
    cost : array
    cpu_time, wall_time : array
        Seconds in the solver, without the start, the bookkeeping and the callback.
    passes : array
        Sweeps over the data so far.
    adjusted_variance : array or None
        Under a count per component, the adjusted variance less any smooth penalties.
    """

    cost: Array
    cpu_time: Array
    wall_time: Array
    passes: Array
    adjusted_variance: Array | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Result(Stored, Reading):
    """Loadings, and how they were reached. It holds neither problem nor data, and pickles.

    Wherever the cost allows it, components are principal axes, ordered by variance, and each has
    its largest entry real and positive.

    Attributes
    ----------
    loadings : array of shape (p, k), or (p, k, 4) for quaternions
        Columns of unit length.
    point : array
        The point on the manifold; ``problem.cost(point)`` is `cost`.
    cost : float
    converged : bool
    status : Status
    message : str
        Why the run ended, in words.
    stationarity : float
        The measure that `tol` bounds, at the last iterate.
    method : str
        What ran: the method that "auto" chose and, after a slash, the kind of step that it took.
    iterations : int
    trace : Trace
        Arrays `cost`, `cpu_time`, `wall_time` and `passes`.
    explained_variance_ratio : array of shape (k,)
        The variance of each score that earlier scores do not explain, over the total variance of
        the centred data (Zou, Hastie and Tibshirani, 2006). NaN for a cost without data.
    parameters : dict
        What else the model estimated, such as its threshold and sample weights.

    References
    ----------
    Zou, H., Hastie, T. and Tibshirani, R. (2006). Sparse principal component analysis. Journal of
    Computational and Graphical Statistics 15, 265-286.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 20, 2, seed=0)
    >>> result = spca.solve(spca.geometric_pca(X, 2))
    >>> result.converged, result.loadings.shape, result.transform(X).shape
    (True, (20, 2), (100, 2))
    """

    loadings: Array
    point: Array
    cost: float
    converged: bool
    message: str
    iterations: int
    trace: Trace
    explained_variance_ratio: Array
    parameters: dict[str, Any]
    _layout: Layout
    _: KW_ONLY
    stationarity: float = np.nan
    method: str = "unknown"
    _status: Status = Status.UNKNOWN
    _score_covariance: Array | None = None  # (k, k) in matrix form, under the fit's weights
    _total_variance: float = np.nan
    _limits: OutlierLimits | None = None

    @property
    def status(self) -> Status:
        """Why the run ended."""
        return Status.CONVERGED if self.converged else self._status

    @property
    def feature_names(self) -> list[Any] | None:
        """The column names of the data, if it had any."""
        names = self._layout.feature_names
        return None if names is None else list(names)

    def transform(self, X: Any) -> Any:
        """The scores s_ij = Σ_l conj(U_lj)(X_il − centre_l) of samples (n, p), of shape (n, k).

        The centre is the fitted one. Named columns may come in any order.
        """
        return self._layout.transform(X, self._matrix)

    def inverse_transform(self, scores: Any) -> Any:
        """The samples (n, p) in the fitted subspace that have these scores (n, k): centre + Us."""
        return self._layout.inverse_transform(scores, self._matrix)

    def distances(self, X: Any) -> Any:
        """The Euclidean distance d_i (not squared) of each sample from the subspace, shape (n,)."""
        return self._layout.distances(X, self._matrix)

    def outliers(self, X: Any, rate: float = 0.025) -> OutlierCheck:
        """Which rows lie too far within the subspace, or too far from it.

        The score distance is √(sᴴC⁻¹s), for the fitted covariance C of the scores, and its limit
        is Hotelling's. The orthogonal distance is d, and its limit comes from a scaled χ² law for
        the d² that the fitted rows would have, each left out of the fit. The two share the rate
        equally. Outliers among the fitted rows widen the limits, unless the fit is robust.

        Parameters
        ----------
        X : array-like, DataFrame, SciPy sparse matrix or Dask array
            The fitted rows, or new ones.
        rate : float
            The share of new clean rows that may be flagged, if they are about normal.

        Returns
        -------
        OutlierCheck
            It has `flagged`, `score_distances` and `orthogonal_distances`, each of shape (n,),
            `score_limit`, `orthogonal_limit`, and `plot()` for the outlier map.

        References
        ----------
        Nomikos, P. and MacGregor, J. F. (1995). Multivariate SPC charts for monitoring batch
        processes. Technometrics 37, 41-59.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X, _ = spca.spiked_data(100, 20, 2, outliers=0.03, seed=0)
        >>> result = spca.solve(spca.robust_pca(X, 2))
        >>> result.outliers(X, rate=0.001).flagged.nonzero()[0]
        array([97, 98, 99])
        """
        if self._limits is not None:
            return check_rows(X, self._layout, self._matrix, self._limits, rate)
        if self.method == "unknown":
            raise ValueError(
                "this result was stored without limits for outliers; fit the data again, as in "
                "solve(robust_pca(X, k), start=result), and use the new result"
            )
        raise ValueError(
            "outliers needs a fit to rows, and this one was to a Covariance, to images, or to a "
            "custom or quadratic cost; fit the rows themselves, or rank them by distances(X)"
        )

    def residuals(self, X: Any) -> Any:
        """x − (centre + Us) for each row: which variables put it far from the subspace.

        The array is shaped like X, and has the units and the order of its columns.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X, _ = spca.spiked_data(100, 20, 2, seed=0)
        >>> result = spca.solve(spca.geometric_pca(X, 2))
        >>> X[0, 7] += 50
        >>> int(abs(result.residuals(X)[0]).argmax())
        7
        """
        return residuals_of(X, self._layout, self._matrix)

    def impute(self, X: Any) -> Any:
        """X with each missing cell replaced by its conditional mean, given the rest of its row.

        After ``robust_pca(cells=True)`` the outlying cells are replaced too, so that X less the
        result is the sparse part of the table. The array is shaped like X.

        Examples
        --------
        >>> import numpy as np
        >>> import stiefel_spca as spca
        >>> X = np.outer(np.arange(20.0), [1, 2, 3])
        >>> X[4, 1] = np.nan
        >>> result = spca.solve(spca.geometric_pca(X, 1, missing="fit"))
        >>> result.impute(X)[4].round(1)
        array([ 4.,  8., 12.])
        """
        return self._layout.impute(X, self._matrix)

    def outlying_cells(self, X: Any) -> Any:
        """Which cells lie too far from what the rest of their row predicts: bool, of shape (n, p).

        It needs a fit by ``robust_pca(cells=True)``. A missing cell is not outlying.

        References
        ----------
        Rousseeuw, P. J. and Van den Bossche, W. (2018). Detecting deviating data cells.
        Technometrics 60, 135-145.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X, _ = spca.spiked_data(60, 10, 2, seed=0)
        >>> X[3, 7] += 50
        >>> result = spca.solve(spca.robust_pca(X, 2, cells=True))
        >>> bool(result.outlying_cells(X)[3, 7])
        True
        """
        return self._layout.outlying_cells(X, self._matrix)

    def plot_cells(self, X: Any, ax: Any = None) -> Any:
        """Draw the cell map after ``robust_pca(cells=True)``, and return the axes.

        Each cell of X is coloured as regular, missing, too high or too low.
        """
        from stiefel_spca.plots.cells import plot_cells

        deviations = np.asarray(self._layout.cell_deviations(X, self._matrix))
        return plot_cells(deviations, row_labels(X), column_names(X), ax)

    @property
    def _matrix(self) -> Array:
        return self._layout.field.to_matrix(self.loadings)

    def __repr__(self) -> str:
        field, (p, k) = self._layout.field, self.loadings.shape[:2]
        facts = [f"{field} loadings {p}×{k}", f"cost {self.cost:.8g}"]
        if (nonzeros := np.count_nonzero(field.moduli(self._matrix))) < p * k:
            facts.insert(1, f"{nonzeros} non-zero")
        if np.isfinite(explained := self.explained_variance_ratio.sum()):
            facts.append(f"{explained:.1%} of variance")
        state = "converged" if self.converged else "not converged"
        return f"Result({', '.join(facts)}, {state} after {self.iterations} iterations)"
