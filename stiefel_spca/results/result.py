"""What `solve` returns."""

from dataclasses import KW_ONLY, dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.checks import column_names, row_labels
from stiefel_spca.devices import to_host
from stiefel_spca.models.penalties import L1
from stiefel_spca.models.penalties.mapped import settled_zeros
from stiefel_spca.preparation.recoding import Step
from stiefel_spca.results.earlier_releases import upgraded
from stiefel_spca.results.outliers import OutlierCheck
from stiefel_spca.results.presentation import Reading
from stiefel_spca.results.subspace import Subspace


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
        Of the solver's own iterates. One that a budget left no time to score repeats the last.
    cpu_time, wall_time : array
        Seconds in the solver, without the start, the bookkeeping and the callback.
    passes : array
        Sweeps over the data so far. A batch of rows counts as its share of one.
    adjusted_variance : array or None
        Under a count per component, the adjusted variance less any smooth penalties.
    """

    cost: Array
    cpu_time: Array
    wall_time: Array
    passes: Array
    adjusted_variance: Array | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Result(Reading):
    """Loadings, and how they were reached. It holds neither problem nor data, and pickles.

    Wherever the cost allows it, components are principal axes, ordered by variance, and each has
    its largest entry real and positive.

    Attributes
    ----------
    loadings : array of shape (p, k), or (p, k, 4) for quaternions
        Columns of unit length.
    center : array shaped like one sample
    scale : array of shape (p,)
        The loadings are those of (x − center) / scale. Without scaling, `scale` is 1.
    point : array
        The point on the manifold; ``problem.cost(point)`` is `cost`.
    cost : float
    converged : bool
    status : Status
    message : str
        Why the run ended, in words.
    stationarity : float
        The measure that `tol` bounds, at the last iterate. It is NaN if a budget of time ran out
        before it was found.
    method : str
        What ran: the method that "auto" chose and, after a slash, the kind of step that it took.
    iterations : int
    trace : Trace
        Arrays `cost`, `cpu_time`, `wall_time` and `passes`.
    explained_variance_ratio : array of shape (k,)
        The variance of each score that earlier scores do not explain, over the total variance of
        the centred data (Zou, Hastie and Tibshirani, 2006). NaN for a cost without data.
    parameters : dict
        What else the model estimated, such as its threshold, sample weights and groups.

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
    _subspace: Subspace
    _: KW_ONLY
    stationarity: float = np.nan
    method: str = "unknown"
    _status: Status = Status.UNKNOWN

    @property
    def status(self) -> Status:
        """Why the run ended."""
        return Status.CONVERGED if self.converged else self._status

    @property
    def feature_names(self) -> list[Any] | None:
        """The column names of the data, if it had any."""
        names = self._subspace.transform.feature_names
        return None if names is None else list(names)

    @property
    def center(self) -> Array:
        """What is subtracted from a row, in the units of X, shaped like one sample."""
        return self._subspace.transform.center.copy()

    @property
    def scale(self) -> Array:
        """The real (p,) numbers by which a centred row is divided; 1 without scaling."""
        scale = self._subspace.transform.scale
        return np.ones(len(self.loadings)) if scale is None else scale.copy()

    def covariance(self) -> Array:
        """The model's (p, p) covariance in the units of X, or (p, p, 4) for quaternions.

        In scaled units it is U diag(v_j − σ²) Uᴴ + σ²I, with the variances v_j along the principal
        axes of the subspace and their mean σ² off it. Under Student's model that is the scatter
        matrix, which is (ν − 2)/ν times the covariance, and under Tyler's it has a free factor.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X = [[3, 0], [-3, 0], [0, 1], [0, -1]]
        >>> spca.solve(spca.probabilistic_pca(X, 1)).covariance().round(6).tolist()
        [[4.5, 0.0], [0.0, 0.5]]
        """
        field = self._subspace.field
        axes, variances, noise = self._subspace.spectrum()
        if "variances" in self.parameters:
            axes = self._matrix
            variances = self.parameters["variances"]
            noise = self.parameters["noise_variance"]
        matrix = (axes * field.spread(variances - noise)) @ dagger(axes) + noise * np.eye(len(axes))
        return field.to_loadings(matrix * field.spread(np.outer(self.scale, self.scale)))

    def transform(self, X: Any) -> Any:
        """The scores s_ij = Σ_l conj(U_lj)(X_il − center_l)/scale_l of samples (n, p): (n, k).

        The centre and the scales are the fitted ones. Named columns may come in any order.
        """
        return self._subspace.scores(X)

    def inverse_transform(self, scores: Any) -> Any:
        """The samples (n, p) in the subspace with these scores (n, k): center + scale · Us."""
        return self._subspace.points(scores)

    def distances(self, X: Any) -> Any:
        """The Euclidean distance d_i (not squared) of each sample from the subspace, shape (n,)."""
        return self._subspace.distances(X)

    def outliers(self, X: Any, rate: float = 0.025) -> OutlierCheck:
        """Which rows lie too far within the subspace, or too far from it.

        The score distance is √(sᴴC⁻¹s), for the fitted covariance C of the scores, and the
        orthogonal distance is d. Each limit comes from the leave-one-out distances of the fitted
        rows. With few rows it is that of a normal law. With many it follows their own tail, up to a
        bound that keeps outliers among them from setting it. The two limits share the rate equally.
        A row is also flagged if the screening of `robust_pca` would have left it out, or if it
        differs in a column that was constant, unless the fitted X was sparse.

        Parameters
        ----------
        X : array-like, DataFrame, SciPy sparse matrix or Dask array
            The fitted rows, or new ones.
        rate : float
            The share of new rows like the fitted ones that may be flagged.

        Returns
        -------
        OutlierCheck
            It has `flagged`, `score_distances` and `orthogonal_distances`, each of shape (n,),
            `score_limit`, `orthogonal_limit`, and `plot()` for the outlier map.

        References
        ----------
        Weissman, I. (1978). Estimation of parameters and large quantiles based on the k largest
        observations. Journal of the American Statistical Association 73, 812-815.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X, _ = spca.spiked_data(100, 20, 2, outliers=0.03, seed=0)
        >>> result = spca.solve(spca.robust_pca(X, 2))
        >>> result.outliers(X, rate=0.001).flagged.nonzero()[0]
        array([97, 98, 99])
        """
        return self._subspace.outliers(X, rate)

    def residuals(self, X: Any) -> Any:
        """x − (center + scale · Us) for each row: which variables put it far from the subspace.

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
        return self._subspace.residuals(X)

    def contributions(self, X: Any, *, rate: float = 0.025) -> Any:
        """How much of each row's outlyingness each variable explains: real, of shape (n, p).

        With P the inverse of `covariance`, it is |(Px)_j|²/P_jj for a centred row x: what the
        squared Mahalanobis distance xᴴPx would lose if variable j alone were set right. The largest
        names a faulty sensor even where the residuals cannot tell it from its twin. A missing cell
        explains nothing, and a change in a column that was constant more than any other.

        A row that `outliers` flags at this `rate` mainly for its score distance xᴴQx gets the terms
        of that sum, Re(conj(x_j)(Qx)_j). One that is flagged only as a member of a group gets the
        terms of its projection on the group's direction. Negative terms count as zero.

        References
        ----------
        Alcala, C. F. and Qin, S. J. (2009). Reconstruction-based contribution for process
        monitoring. Automatica 45, 1593-1600.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X, _ = spca.spiked_data(100, 20, 2, seed=0)
        >>> result = spca.solve(spca.geometric_pca(X, 2))
        >>> X[0, 7] += 50
        >>> int(result.contributions(X)[0].argmax())
        7
        """
        return self._subspace.contributions(X, rate)

    def mapped(self, A: Any) -> Array:
        """AU for the A of a penalty such as ``L1(w).of(A)``, with the zeros that were settled.

        The product itself leaves rounding in their place. After `orthogonal_dictionary` or
        `dual_pca`, A is the conjugate of X. Under a sum, pass the A of any one of its parts.

        Returns
        -------
        array of shape (m, k), or (m, k, 4) for quaternions
        """
        zeros = self.parameters.get("zeros")
        if zeros is None:
            raise ValueError("this result had no penalty on a map; pass one such as L1(w).of(A)")
        field = self._subspace.field
        names = self._subspace.transform.feature_names
        term: Any = L1(1).of(A)._in_order(names)._term(field, *self.loadings.shape[:2])
        image = term.map.times(self._matrix)
        zeros = settled_zeros(term, image, zeros, self.parameters.get("part_rows"))
        return field.to_loadings(np.where(field.spread(zeros), 0, image))

    def impute(self, X: Any) -> Any:
        """X with each missing cell replaced by its conditional mean, given the rest of its row.

        Under ``missing="fit"`` the mean is that of a factor model whose rank was chosen to predict
        hidden cells, and is often above k. After ``robust_pca(cells=True)`` the outlying cells are
        replaced too, so that X less the result is the table's sparse part. It is shaped like X.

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
        return self._subspace.impute(X)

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
        return abs(self._subspace.cell_deviations(X)) > 1

    def plot_cells(self, X: Any, ax: Any = None) -> Any:
        """Draw the cell map after ``robust_pca(cells=True)``, and return the axes.

        Each cell of X is coloured as regular, missing, too high or too low.
        """
        from stiefel_spca.plots.outlier_map import plot_cells

        deviations = np.asarray(to_host(self._subspace.cell_deviations(X)))
        return plot_cells(deviations, row_labels(X), column_names(X), ax)

    def _recoding(self, steps: tuple[Step, ...]) -> Self:
        """This result, fitted to recoded rows, with `steps` added so that it takes raw rows."""
        transform = replace(self._subspace.transform, steps=steps)
        return replace(self, _subspace=replace(self._subspace, transform=transform))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded(state))

    @property
    def _matrix(self) -> Array:
        return self._subspace.matrix

    def __repr__(self) -> str:
        field = self._subspace.field
        p, k = self.loadings.shape[:2]
        facts = [f"{field} loadings {p}×{k}", f"cost {self.cost:.8g}"]
        nonzeros = np.count_nonzero(field.moduli(self._matrix))
        if nonzeros < p * k:
            facts.insert(1, f"{nonzeros} non-zero")
        explained = self.explained_variance_ratio.sum()
        if np.isfinite(explained):
            facts.append(f"{explained:.1%} of variance")
        state = "converged" if self.converged else "not converged"
        return f"Result({', '.join(facts)}, {state} after {self.iterations} iterations)"
