"""The methods that present a result: its summary, its data frames, its plots and its file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.checks import whole_number
from stiefel_spca.devices import to_host
from stiefel_spca.frames import Names, row_index
from stiefel_spca.plots.loadings import plot_loadings
from stiefel_spca.plots.scores import in_turns, plot_scores
from stiefel_spca.plots.variance import plot_variance
from stiefel_spca.plots.wavelengths import Axis, axis_of
from stiefel_spca.preparation.coding import Coding
from stiefel_spca.preparation.mixed import MixedTransform
from stiefel_spca.results.labels import colouring_of, frame_of, heights_of, split_color
from stiefel_spca.results.npz_format import write_archive
from stiefel_spca.results.subspace import Subspace
from stiefel_spca.results.summary import (
    Summary,
    largest_bands,
    largest_loadings,
    rows_left_out,
    span_shares,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_ARROWS = 10  # in a biplot, unless a number is given


class Reading(ABC):
    """The part of `Result` that presents it."""

    loadings: Array
    explained_variance_ratio: Array
    parameters: dict[str, Any]
    _subspace: Subspace

    @abstractmethod
    def transform(self, X: Any) -> Any:
        """The scores of samples."""

    def summary(self) -> Summary:
        """A table of the components: their sizes, their shares of variance, their largest loadings.

        The *adjusted* share counts only what earlier scores do not explain. The *span's* share,
        tr(PS)/tr S for the projector P onto the first j loadings, counts all that those loadings
        reconstruct. The two agree for ordinary PCA; sparse components have correlated scores, and
        then the span's is the larger. Under a robust fit, S is that of the rows as it weighs them,
        and the table ends with any groups that it left out.

        Returns
        -------
        Summary
            It prints as the table, and has the arrays `nonzeros`, `adjusted` and `span`, each (k,).

        References
        ----------
        Zou, H., Hastie, T. and Tibshirani, R. (2006). Sparse principal component analysis. Journal
        of Computational and Graphical Statistics 15, 265-286.

        Shen, H. and Huang, J. Z. (2008). Sparse principal component analysis via regularized low
        rank matrix approximation. Journal of Multivariate Analysis 99, 1015-1034.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X = [[3, 0, 0], [-3, 0, 0], [0, 1, 0], [0, -1, 0]]
        >>> spca.solve(spca.geometric_pca(X, 2, penalty=spca.Cardinality(1))).summary()
        Result(real loadings 3×2, ...)
        <BLANKLINE>
              non-zero  adjusted  cumulative    span  largest loadings
        PC1          1     90.0%       90.0%   90.0%  0 1.00
        PC2          1     10.0%      100.0%  100.0%  1 1.00
        """
        field, heights = self._subspace.field, heights_of(self.loadings)
        matrix, axis = field.to_matrix(self.loadings), self._axis
        sizes = np.abs(heights)
        if self._coding is not None:
            sizes = np.add.reduceat(sizes, self._coding.firsts)
        return Summary(
            np.count_nonzero(sizes, axis=0),
            self.explained_variance_ratio.copy(),
            span_shares(
                field, matrix, self._subspace.score_covariance, self._subspace.total_variance
            ),
            largest_loadings(heights, self._names),
            repr(self),
            rows_left_out(self.parameters.get("groups")),
            axis and largest_bands(heights, axis),
        )

    def loadings_frame(self) -> DataFrame:
        """The loadings as a pandas frame: a row for each variable, and columns PC1 to PCk.

        A quaternion component takes four columns: PC1_r, PC1_i, PC1_j and PC1_k.

        Examples
        --------
        >>> import pandas as pd, stiefel_spca as spca
        >>> X = pd.DataFrame({"width": [0, 3, 6], "height": [0, 4, 8]})
        >>> spca.solve(spca.geometric_pca(X, 1)).loadings_frame()
                PC1
        width   0.6
        height  0.8
        """
        return frame_of(self.loadings, self._names)

    def correlations_frame(self) -> DataFrame:
        """The correlation of each variable with each score, and its communality, as a pandas frame.

        The correlation is (SU)_lj / √(S_ll · u_jᴴSu_j), in the rows as the fit weighs them. The
        last column, the communality, is the share of the variable's variance that all k scores
        explain together. A constant variable has NaN.

        Examples
        --------
        >>> import pandas as pd, stiefel_spca as spca
        >>> X = pd.DataFrame({"width": [0, 3, 6], "height": [8, 4, 0]})
        >>> spca.solve(spca.geometric_pca(X, 1)).correlations_frame()
                PC1  communality
        width  -1.0          1.0
        height  1.0          1.0
        """
        correlations, communalities = self._correlations()
        return frame_of(correlations, self._names).assign(communality=communalities)

    def _correlations(self) -> tuple[Array, Array]:
        field, cross = self._subspace.field, self._subspace.cross_covariance
        variances, covariance = self._subspace.variances, self._subspace.score_covariance
        if cross is None or variances is None or covariance is None:
            raise ValueError("this result has no covariances of its variables; fit the table again")
        variances = np.where(variances > 0, variances, np.nan)
        own = covariance.diagonal().real[: self.loadings.shape[1]]
        scales = np.sqrt(np.outer(variances, np.where(own > 0, own, np.nan)))
        slopes = cross @ np.linalg.pinv(covariance, rtol=1e-14, hermitian=True)
        explained = field.alignments(cross, slopes).sum(axis=1)
        return field.to_loadings(cross * field.spread(1 / scales)), explained / variances

    def scores_frame(self, X: Any) -> DataFrame:
        """The scores of samples (n, p) as a pandas frame, with the index of X if it has one.

        The columns are those of `loadings_frame`.

        Examples
        --------
        >>> import pandas as pd, stiefel_spca as spca
        >>> X = pd.DataFrame({"width": [0, 6], "height": [0, 8]}, index=["small", "large"])
        >>> spca.solve(spca.geometric_pca(X, 1)).scores_frame(X)
               PC1
        small -5.0
        large  5.0
        """
        return frame_of(self._scores(X), row_index(X))

    def plot_scores(
        self,
        X: Any,
        color: Any = None,
        arrows: bool | int = False,
        *,
        components: tuple[int, int] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the samples in the plane of two components; over ℂ and ℍ, their scores' moduli.

        If k is 1, the score is drawn against the row's number.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, p)
        color : sequence of length n, or the name of a column of X, optional
            Text, or up to 12 different whole numbers, gives classes and a legend; other numbers
            give a colour bar. Categories keep their order. A Series is matched to X by its index.
            A named column may be one that the fit did not see.
        arrows : bool or int
            Make a biplot, of 10 variables or of so many, half of them those that load most on each
            axis. The arrows are their loadings, all stretched by one factor, on equal scales.
        components : pair of int, optional
            Which two, counted from 1. By default (1, 2).
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        References
        ----------
        Gabriel, K. R. (1971). The biplot graphic display of matrices with application to principal
        component analysis. Biometrika 58, 453-467.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X, _ = spca.spiked_data(40, 6, 2, seed=0)
        >>> ax = spca.solve(spca.geometric_pca(X, 2)).plot_scores(X, color=["a", "b"] * 20)
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['a', 'b']
        """
        k = self.loadings.shape[1]
        if isinstance(arrows, bool | np.bool_):
            count = _ARROWS if arrows else 0
        else:
            count = whole_number(arrows, "arrows", 0)
        chosen = [0] if k == 1 and components is None and not count else _plane(components, k)
        X, color, color_name = split_color(X, color, self._variables)
        points = heights_of(self._scores(X)[:, chosen])
        labels = [self._title(j) for j in chosen]
        if k == 1:
            points = np.column_stack([np.arange(len(points)), points])
            labels = ["row", *labels]
        colouring = None if color is None else colouring_of(color, color_name, len(points))
        return plot_scores(points, labels, colouring, self._arrows(chosen, count, self._names), ax)

    def plot_variance(self, ax: Axes | None = None) -> Axes:
        """Draw the shares of variance of `summary`, on `ax` or a new figure, and return the axes.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X, _ = spca.spiked_data(40, 6, 2, seed=0)
        >>> spca.solve(spca.geometric_pca(X, 2)).plot_variance().get_ylabel()
        'share of the variance'
        """
        if np.isnan(self.explained_variance_ratio).any():
            raise ValueError("this cost has no data, and so no variance; draw plot_loadings()")
        return plot_variance(self.explained_variance_ratio, self.summary().span, ax)

    def plot_loadings(self, ax: Any = None, *, top: int | None = None) -> Any:
        """Draw a panel for each component: its loadings or, over ℂ and ℍ, their moduli.

        Names that are evenly spaced numbers, such as 1102, "1102 nm" or "nm1102", give curves on
        that axis, with gaps left open. So do 30 or more variables of any name, if each is much like
        its neighbours. Otherwise up to 50 variables in use get a named bar each, and more get
        stems, with the largest named above the panel.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, or k of them, optional
            Where to draw; a single one is divided among the components. By default, a new figure.
        top : int, optional
            Draw instead so many of each component's variables, as bars sorted by size.

        Returns
        -------
        matplotlib.axes.Axes if k is 1, else an array of k of them

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X, _ = spca.spiked_data(40, 100, 2, seed=0)
        >>> spca.solve(spca.geometric_pca(X, 2)).plot_loadings(top=5)[0].get_title()
        'PC1: top 5 of 100'
        """
        return plot_loadings(self.loadings, self._names, ax, top=top, axis=self._axis)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole result to an .npz file, which `load` opens.

        The file holds no pickle, and ``numpy.load(path)["loadings"]`` works without this package.
        It is written whole or not at all, under exactly the name given.

        Examples
        --------
        >>> import numpy as np, stiefel_spca as spca
        >>> X, _ = spca.spiked_data(40, 6, 2, seed=0)
        >>> spca.solve(spca.geometric_pca(X, 2)).save("model.npz")
        >>> np.load("model.npz")["loadings"].shape
        (6, 2)
        """
        write_archive(self, Path(path))

    @property
    def _names(self) -> list[Any]:
        return list(self._subspace.transform.feature_names or range(len(self.loadings)))

    @property
    def _coding(self) -> Coding | None:
        """The coding of the categories, if the table was mixed."""
        transform = self._subspace.transform
        return transform.coding if isinstance(transform, MixedTransform) else None

    @property
    def _variables(self) -> Names:
        """The names of the columns that new rows must have."""
        coding = self._coding
        return self._subspace.transform.feature_names if coding is None else coding.names

    @property
    def _axis(self) -> Axis | None:
        """The axis of the variables, if they are the channels of a spectrum."""
        if self._coding is not None:
            return None
        cross = self._subspace.cross_covariance if self._subspace.field is REAL else None
        return axis_of(list(map(str, self._names)), cross)

    def _arrows(self, plane: list[int], count: int, names: list[Any]) -> dict[str, Array]:
        """The loadings of so many variables: the largest on each axis of a plane, in turn."""
        tips = heights_of(self.loadings)[:, plane]
        return {str(names[i]): tips[i] for i in in_turns(np.abs(tips), count)}

    def _scores(self, X: Any) -> Array:
        scores = np.asarray(to_host(self.transform(X)))
        if scores.ndim != self.loadings.ndim:
            raise ValueError("an image has a matrix of features, not k scores; use transform(X)")
        return scores

    def _title(self, j: int) -> str:
        name = f"PC{j + 1}" if self._subspace.field is REAL else f"|PC{j + 1}|"
        share = self.explained_variance_ratio[j]
        return name if np.isnan(share) else f"{name} ({share:.1%})"


def _plane(components: Any, k: int) -> list[int]:
    if k == 1:
        raise ValueError("arrows and components need a plane, but k is 1; leave them out")
    pair = np.ravel((1, 2) if components is None else components)
    if pair.shape != (2,) or pair.dtype.kind not in "iu" or not 1 <= pair.min() < pair.max() <= k:
        raise ValueError(
            f"components={components!r} is not valid; pass two different numbers from 1 to {k}"
        )
    return (pair - 1).tolist()
