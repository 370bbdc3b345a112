"""One problem, solved from dense to sparsest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import numeric_array
from stiefel_spca.models.model import Model, terms_of
from stiefel_spca.models.penalties import L1, Cardinality, Sum, Summand, summands
from stiefel_spca.models.penalties.bayesian import Prior
from stiefel_spca.models.penalties.smooth import SmoothPenalty
from stiefel_spca.models.penalties.terms import WeightedPenalty
from stiefel_spca.models.penalties.variables import variables_of
from stiefel_spca.models.problem import Problem, model_of
from stiefel_spca.results.result import Result
from stiefel_spca.selection.strength import sparsest_regression_weights, unit_term, weight_range
from stiefel_spca.solvers.solve import solve_quietly, warned

Varied = WeightedPenalty | Cardinality

_POINTS = 15  # and one more for each factor of 4 between the components' scales
_LIGHTEST = 0.01  # of the weight that should leave the weakest component sparsest
_DOUBLINGS = 24  # beyond the weight for the strongest, if that does not leave the sparsest loadings
_INSERTIONS = 10  # the most weights that are inserted where the non-zeros fall steeply
_STEEPEST = 2.5  # a step is split if it divides the non-zeros by more than this,
_FINEST = 1.02  # unless its two weights are already within this ratio
_WIDTHS = 3  # a smooth penalty leaves its "zeros" within about this many times ε


@dataclass(frozen=True, eq=False, repr=False)
class Path(Sequence[Result]):
    """The results along a path, as a sequence: ``path[3].loadings``, ``for result in path``.

    Attributes
    ----------
    weights : array of shape (m,), or (m, k) where each component has its own
        Under `Cardinality`, the counts.
    nonzeros : array of shape (m, k)
        In each component. A smooth penalty makes no zeros, so moduli above 3ε are counted.
    explained_variance_ratio : array of shape (m, k)
        Adjusted, as in a `Result`.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 20, 2, nonzeros=4, seed=0)
    >>> path = spca.penalty_path(spca.geometric_pca(X, 2), [0, 2, 100])
    >>> path
    Path(3 results, from 40 to 2 non-zeros)
    >>> path[1].loadings.shape
    (20, 2)
    """

    weights: Array
    nonzeros: Array
    _results: tuple[Result, ...]

    @property
    def explained_variance_ratio(self) -> Array:
        """The adjusted share of the variance of each result and component, of shape (m, k)."""
        return np.array([result.explained_variance_ratio for result in self])

    def __len__(self) -> int:
        return len(self._results)

    def __getitem__(self, index: Any) -> Any:
        return self._results[index]

    def __repr__(self) -> str:
        first, last = self.nonzeros.sum(axis=1)[[0, -1]]
        return f"Path({len(self)} results, from {first} to {last} non-zeros)"

    def plot(self, ax: Any = None) -> Any:
        """Draw the total adjusted variance against the total non-zeros, and return the axes.

        Examples
        --------
        >>> import stiefel_spca as spca
        >>> X, _ = spca.spiked_data(100, 20, 2, nonzeros=4, seed=0)
        >>> ax = spca.penalty_path(spca.geometric_pca(X, 2), [0, 2, 100]).plot()
        """
        from stiefel_spca.plots.variance import plot_path

        variances = self.explained_variance_ratio.sum(axis=1)
        if np.isnan(variances).any():
            raise ValueError(
                "a custom cost has no data, and so no variance to plot; draw each result's cost "
                "against path.nonzeros.sum(axis=1) instead"
            )
        return plot_path(self.nonzeros.sum(axis=1), variances, ax)


def penalty_path(
    problem: Problem, weights: Any = None, *, progress: bool = False, **options: Any
) -> Path:
    """Solve a problem for a sequence of penalty weights, each from the solution before.

    The problem's own penalty gives the kind, and `L1` stands in if it has none; priors are kept as
    they are. A robust fit keeps its screening, and gets the threshold that its factory would set
    under each penalty.

    Parameters
    ----------
    problem : Problem
    weights : array of shape (m,) or (m, k), optional
        Solved in the order given; under `Cardinality` they are counts, and each gets its own
        search for supports. By default 0, and then a geometric grid. It starts from a hundredth
        of the largest modulus in the weakest component's gradient, ends at the sparsest loadings,
        and is refined where the non-zeros fall steeply. Default counts fall geometrically from p.
    progress : bool
        Show a progress bar.
    **options
        For `solve`, such as `method` or `tol`. A `start` serves for the first weight.

    Returns
    -------
    Path
        A sequence of results with `weights`, `nonzeros`, `explained_variance_ratio` and `plot()`.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 20, 2, nonzeros=4, seed=0)
    >>> problem = spca.geometric_pca(X, 2, penalty=spca.Cardinality(1))
    >>> spca.penalty_path(problem, [8, 4, 2]).nonzeros.sum(axis=1).tolist()
    [16, 8, 4]
    """
    from tqdm.auto import tqdm

    model = model_of(problem, "penalty_path(geometric_pca(X, k))")
    varied, fixed = _parts(model)
    grid = None if weights is None else _checked(weights, model, varied)
    start = options.pop("start", None)
    is_count = isinstance(varied, Cardinality)
    used: list[Any] = []
    results: list[Result] = []
    nonzeros: list[Array] = []
    if grid is None:
        steps = _default_steps(model, varied, used, results, nonzeros)
    else:
        steps = enumerate(grid)
    total = None if grid is None else len(grid)
    for place, weight in tqdm(steps, "path", total, unit=" fits", disable=not progress):
        if place and model.nonnegative and not is_count:
            start = results[place - 1]  # its supports are searched again
        elif place:
            # The default start beats both the principal axes and the supports of another count.
            is_dense = not np.any(used[place - 1]) and model.fit.table is not None
            start = None if is_count or is_dense else results[place - 1].point
        parts = (*fixed, _at(varied, weight)) if np.any(weight) or model.nonnegative else fixed
        penalty = Sum(parts) if len(parts) > 1 else next(iter(parts), None)
        result = solve_quietly(problem.with_penalty(penalty), start=start, **options)
        results.insert(place, warned(result))
        used.insert(place, weight)
        nonzeros.insert(place, _kept(model, varied, results[place]).sum(axis=0))
    return Path(np.array(np.broadcast_arrays(*used)), np.array(nonzeros), tuple(results))


def _parts(model: Model) -> tuple[Varied, tuple[Summand, ...]]:
    """The penalty that the path varies, and the priors."""
    parts = summands(model.penalty)
    varied, *others = [part for part in parts if not isinstance(part, Prior)] or [L1(1)]
    if others or not isinstance(varied, Varied):
        raise ValueError(
            f"penalty={model.penalty!r} has no single weight to vary; use L1, L21, GroupL1, a "
            "smooth penalty or Cardinality, or loop over problem.with_penalty yourself"
        )
    return varied, tuple(part for part in parts if isinstance(part, Prior))


def _at(varied: Varied, weight: Any) -> Varied:
    weight = np.asarray(weight).tolist()
    if isinstance(varied, Cardinality):
        return varied._with_counts(weight)
    return varied._with_weight(weight)


def _checked(weights: Any, model: Model, varied: Varied) -> Array:
    grid = numeric_array(weights, "weights")[0]
    if grid.ndim not in (1, 2) or grid.size == 0:
        raise ValueError(
            f"weights has shape {grid.shape}; pass a list of one or more weights, each a number "
            "or one per component"
        )
    for weight in grid:  # so that the last is not refused after the others have been solved
        terms_of(_at(varied, weight), model.fit, model.transform.feature_names)
    return grid


def _default_steps(
    model: Model, varied: Varied, used: list[Any], results: list[Result], nonzeros: list[Array]
) -> Iterator[tuple[int, Any]]:
    """Each weight with its place on the path; the three lists gain an entry after each."""
    yield from enumerate(_default_grid(model, varied, results))
    for _ in range(_INSERTIONS):
        falls = [
            (nonzeros[i - 1].sum() / max(nonzeros[i].sum(), 1), i)
            for i in range(1, len(used))
            if np.all(used[i] > _FINEST * used[i - 1])
        ]
        fall, place = max(falls, default=(0, 0))
        if fall <= _STEEPEST:
            return
        yield place, np.sqrt(used[place - 1] * used[place]) if place > 1 else used[1] / 4


def _default_grid(model: Model, varied: Varied, results: list[Result]) -> Iterator[Any]:
    """Weights from dense to sparsest; `results` grows by one after each."""
    p, k = model.p, model.k
    if isinstance(varied, Cardinality):
        variables = set(variables_of(model.transform.feature_names) or range(p))
        counts = np.geomspace(*varied._range(len(variables), k), _POINTS).round().astype(int)
        yield from np.unique(counts)[::-1]
        return
    yield 0.0
    if not model.fit.takes_penalties:
        # One weight for all would empty the weakest component while the strongest is still dense.
        shares = np.geomspace(_LIGHTEST, 1, _POINTS - 1)
        yield from np.outer(shares, sparsest_regression_weights(model))
        return
    least, most = weight_range(model, varied, results[0].point)
    weights = np.geomspace(_LIGHTEST * least, most, _POINTS - 1 + int(np.log2(most / least) / 2))
    if isinstance(varied, SmoothPenalty):
        for weight in weights:
            yield weight
            if _kept(model, varied, results[-1]).any(axis=1).sum() <= k:
                return
        return
    unit = unit_term(model, varied)
    for weight in np.append(weights, most * 2.0 ** np.arange(1, _DOUBLINGS)):
        yield weight
        # Unit columns have norms that add up to k only if each keeps one entry, row or group.
        if unit.value(results[-1].point) <= k * (1 + 1e-14):
            return


def _kept(model: Model, varied: Varied, result: Result) -> Array:
    """Which of the (p, k) loadings count as non-zero."""
    moduli = model.field.moduli(model.field.to_matrix(result.loadings))
    if not isinstance(varied, SmoothPenalty):
        return moduli > 0
    sizes = np.linalg.norm(moduli, axis=1, keepdims=True) if varied.rows else moduli
    return np.broadcast_to(sizes > _WIDTHS * varied._epsilon(len(moduli)), moduli.shape)
