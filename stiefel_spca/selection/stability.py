"""Which variables of a sparse fit would be chosen again from other samples."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.checks import Seed, flag, generator, number, warn, whole_number
from stiefel_spca.data import Covariance
from stiefel_spca.data.missing import IncompleteTable
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.files import require
from stiefel_spca.frames import rows_at
from stiefel_spca.models.problem import Problem
from stiefel_spca.plots.loadings import plot_frequencies
from stiefel_spca.results.result import ConvergenceWarning, Result
from stiefel_spca.solvers.driver.canonical import matching
from stiefel_spca.solvers.solve import solve_quietly, warned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A random half of the rows misses all of this many with a probability below 2⁻⁴⁰.
_RARE_CELLS = 40


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """How often `stability` found each variable in each component.

    Attributes
    ----------
    frequencies : array of shape (p, k)
        The share of the resamples in which variable l has a non-zero loading in component j.
    similarities : array of shape (resamples, k)
        ``|uᴴv|``, from 0 to 1, between each component of `result` and its match in a resample.
    result : Result
        The fit to all the rows, whose components are the columns here.
    """

    frequencies: Array
    similarities: Array
    result: Result

    @property
    def feature_names(self) -> list[Any] | None:
        """The column names of the data, if it had any."""
        return self.result.feature_names

    def stable(self, frequency: float = 0.6) -> list[list[Any]]:
        """For each component, the variables with at least this frequency, the most frequent first.

        They are given by name if the data had names, and otherwise by column number.
        """
        if number(frequency, "frequency") > 1:
            raise ValueError(f"frequency={frequency!r} is not valid; pass a share (60% is 0.6)")
        names = self._names
        return [
            [names[i] for i in np.argsort(-column, kind="stable") if column[i] >= frequency]
            for column in self.frequencies.T
        ]

    def frequencies_frame(self) -> Any:
        """The frequencies as a pandas frame, with a row for each variable."""
        columns = [f"PC{j + 1}" for j in range(self.frequencies.shape[1])]
        return require("pandas").DataFrame(self.frequencies, index=self._names, columns=columns)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the frequencies: by name if at most 40 variables occur, else as sorted curves."""
        return plot_frequencies(self.frequencies, self._names, ax)

    @property
    def _names(self) -> list[Any]:
        return self.feature_names or list(range(len(self.frequencies)))

    def __repr__(self) -> str:
        sizes = " + ".join(str(len(names)) for names in self.stable())
        return f"Stability({sizes} variables in at least 60% of {len(self.similarities)} resamples)"


def stability(
    build: Callable[[Any], Problem],
    X: Any,
    *,
    resamples: int = 100,
    seed: Seed = None,
    progress: bool = False,
) -> Stability:
    """How often each variable enters each component, when the fit is repeated on half of the rows.

    The rows are split into random halves, and each half is fitted afresh. Its components V are put
    in the order that maximises Σ_j ``|u_jᴴv_j|`` with those of the fit U to all the rows. Then

        frequency_lj = the share of the halves in which V_lj ≠ 0.

    An estimate from half of the rows differs from the full estimate about as much as the full
    estimate differs from the truth. Rows are taken to be independent.

    Parameters
    ----------
    build : callable
        ``build(X)`` returns a Problem with a penalty that gives exact zeros. It is also called on
        each half, which is of the kind of X and keeps the rows' order and labels. So it should
        derive whatever belongs to rows, such as weights, from its argument.
    X : array-like, DataFrame, SciPy sparse matrix or Dask array
        Samples along the first axis.
    resamples : int
        How many halves are fitted.
    seed : int or numpy.random.Generator, optional
        For the halves. The default is the same on every call.
    progress : bool
        Show a progress bar.

    Returns
    -------
    Stability
        It has `frequencies` of shape (p, k), `stable(frequency)` for the lists of variables that
        recur, `frequencies_frame()` and `plot(ax)`.

    References
    ----------
    Meinshausen, N. and Bühlmann, P. (2010). Stability selection. Journal of the Royal Statistical
    Society B 72, 417-473.

    Shah, R. D. and Samworth, R. J. (2013). Variable selection with error control: another look at
    stability selection. Journal of the Royal Statistical Society B 75, 55-80.

    Examples
    --------
    Three variables carry the component, and the fit is asked for five.

    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(200, 40, 1, nonzeros=3, seed=0)
    >>> def build(rows):
    ...     return spca.geometric_pca(rows, 1, penalty=spca.Cardinality(5))
    >>> spca.stability(build, X, resamples=10).stable(0.9) == [truth.nonzero()[0].tolist()]
    True
    """
    resamples = whole_number(resamples, "resamples", least=2)
    progress = flag(progress, "progress")
    rng = generator(0 if seed is None else seed)
    whole = warned(solve_quietly(_built(build, X)))
    if issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "shape"):
        X = np.asarray(X)
    field = whole._subspace.field
    reference = whole._matrix
    if field.moduli(reference).all():
        warn(
            "the fit has no zero loading, so the frequencies say little; let build use a penalty "
            "with exact zeros, such as Cardinality or L1"
        )
    counts = np.zeros(whole.loadings.shape[:2])
    similarities = []
    unconverged = 0
    rare = _rows_of_rare_columns(X) if whole._subspace.transform.fits_missing else []
    for rows in _with_bar(islice(_halves(X.shape[0], rng), resamples), resamples, progress):
        # If a column has no observed value in this half, add a row in which it has one.
        borrowed = [observed[0] for observed in rare if not np.isin(observed, rows).any()]
        rows = np.union1d(rows, borrowed).astype(int)
        part = _solved_half(build, X, rows, whole)
        matched = field.columns(part._matrix, matching(field, part._matrix, reference))
        counts += field.moduli(matched) > 0
        similarities.append(field.moduli(dagger(reference) @ matched).diagonal())
        if not part.converged:
            unconverged += 1
    if unconverged:
        warn(f"{unconverged} of {resamples} resamples did not converge", ConvergenceWarning)
    return Stability(counts / resamples, np.array(similarities), whole)


def _built(build: Any, X: Any) -> Problem:
    if isinstance(X, Covariance):
        raise ValueError("X is a Covariance, which has no rows to resample; pass the samples")
    problem = build(X) if callable(build) else None
    if not isinstance(problem, Problem):
        raise ValueError(
            "build must be a function from rows to a Problem, such as "
            "lambda X: geometric_pca(X, 3, penalty=Cardinality(10))"
        )
    return problem


def _rows_of_rare_columns(X: Any) -> list[Array]:
    """For each column with so few observed values that a half may have none, their rows."""
    table = IncompleteTable(read_rows(X, missing=True)[0])
    (observed,) = table.reduce(lambda block: (np.sum(~block.missing, axis=0),))
    rare = np.flatnonzero(observed < _RARE_CELLS)
    return [own.nonzero()[0] for own in table.gather(lambda block: ~block.missing[:, rare]).T]


def _halves(n: int, rng: np.random.Generator) -> Iterator[Array]:
    while True:
        yield from map(np.sort, np.array_split(rng.permutation(n), 2))


def _solved_half(build: Any, X: Any, rows: Array, whole: Result) -> Result:
    half = rows_at(X, rows)
    try:
        part = solve_quietly(_built(build, half))
    except ValueError as error:
        raise ValueError(f"build failed on a half of X, of {len(rows)} rows: {error}") from error
    if (part.loadings.shape, part.feature_names) != (whole.loadings.shape, whole.feature_names):
        raise ValueError("build chose other columns or another k for a half of X; fix them in it")
    return part


def _with_bar(items: Iterator[Array], total: int, wanted: bool) -> Any:
    from tqdm.auto import tqdm

    return tqdm(items, desc="stability", total=total, unit=" fits", disable=not wanted)
