"""The T-Rex selector (Machkour, Muma and Palomar, 2021)."""

import math
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names, Seed, flag, generator, number, share
from stiefel_spca.selection.trex.calibration import enough_dummies, largest_selection
from stiefel_spca.selection.trex.confirmation import significant_regressors
from stiefel_spca.selection.trex.dummies import Dummies, group_roots, standardise
from stiefel_spca.selection.trex.random_experiments import EXPERIMENTS, MOST_BLOCKS, Experiments
from stiefel_spca.selection.trex.requirements import real_matrix, real_response, varies

_NAMES_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The variables that T-Rex chose, and the calibration that chose them.

    Attributes
    ----------
    selected : list
        Their names if X had any, or else their column numbers, in the order of X.
    indices : array of int
        Their column numbers.
    occurrences : array of shape (p,)
        Φ_T: for every variable, the share of experiments that it joined before the T-th dummy.
    fdp : float
        The estimated proportion of false variables among the candidates.
    dummies : int
        L, the dummies in each experiment.
    stop : int
        T; 0 if not even T = 1 met the target.
    voting_level : float
        v. The variables with ``occurrences > v`` are the candidates; `confirm` may drop some.
    """

    selected: list[Any]
    indices: Array
    occurrences: Array
    fdp: float
    dummies: int
    stop: int
    voting_level: float

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.selected[:_NAMES_SHOWN]))
        more = ", …" if len(self.selected) > _NAMES_SHOWN else ""
        return (
            f"Selection({len(self.selected)} of {len(self.occurrences)} variables: "
            f"[{shown}{more}], estimated FDP {self.fdp:.3f}, "
            f"L={self.dummies}, T={self.stop}, v={self.voting_level:g})"
        )


class Selector:
    """The columns of one X, standardised and grouped once for any number of responses.

    A `ridge` of None stands for the number of columns that vary.
    """

    def __init__(self, X: Array, names: Names, ridge: float | None, group_dummies: bool) -> None:
        self.names = names
        self.varying = varies(X)
        self.variables = _unit_rows(X.T[self.varying])
        self.ridge = float(len(self.variables)) if ridge is None else ridge
        self.roots = group_roots(self.variables) if group_dummies else []

    def select(self, y: Array, fdr: float, rng: np.random.Generator) -> Selection:
        """Calibrate L, then T and v."""
        p, n = self.variables.shape
        dummies = Dummies(self.roots, rng)
        experiments = Experiments(self.variables, _unit_rows(y), self.ridge, dummies)
        for L in range(p, MOST_BLOCKS * p + 1, p):
            if enough_dummies(experiments.add_block(), EXPERIMENTS, L, fdr):
                break
        last_stop = min(L, math.ceil(n / 2))
        choice = largest_selection(experiments.votes, EXPERIMENTS, L, last_stop, fdr)

        votes = np.zeros(len(self.varying), dtype=int)
        votes[self.varying] = choice.votes
        indices = np.flatnonzero(votes > choice.bar)
        return Selection(
            selected=indices.tolist() if self.names is None else [self.names[j] for j in indices],
            indices=indices,
            occurrences=votes / EXPERIMENTS,
            fdp=choice.fdp,
            dummies=L,
            stop=choice.stop,
            voting_level=choice.bar / EXPERIMENTS,
        )

    def confirmed(self, selection: Selection, significant: Array) -> Selection:
        """The part of a selection that is `significant`, a mask of the columns that vary."""
        kept = np.isin(selection.indices, np.flatnonzero(self.varying)[significant])
        selected = list(compress(selection.selected, kept))
        return replace(selection, selected=selected, indices=selection.indices[kept])

    def nothing(self) -> Selection:
        """The empty selection, without an experiment."""
        return Selection([], np.empty(0, dtype=int), np.zeros(len(self.varying)), 0.0, 0, 0, 1.0)


def _unit_rows(rows: Array) -> Array:
    """A standardised copy of the rows, in double precision.

    Each row is first shifted by its first entry and divided by its largest, so that the result
    does not depend on its offset, scale or sign, and its squares cannot overflow.
    """
    shifted = np.subtract(rows, rows[..., :1], dtype=float, order="C")
    shifted /= np.take_along_axis(shifted, np.abs(shifted).argmax(axis=-1, keepdims=True), axis=-1)
    return standardise(shifted)


def trex_select(
    X: Any,
    y: Any,
    *,
    fdr: float = 0.1,
    ridge: float = 0.0,
    group_dummies: bool = False,
    confirm: bool = True,
    seed: Seed = None,
) -> Selection:
    """Select the variables of a sparse regression, at a given false discovery rate.

    In each of 20 experiments the variables compete with L random dummies along the LARS path of y,
    until T dummies have joined. Those that joined in more than a share v of the experiments are
    selected, and L, T and v are chosen to select the most while the estimate of

        FDP = (false variables selected) / max(1, variables selected)

    stays at most `fdr`. Its mean, the FDR, is then controlled for y = Xβ + noise when the false
    variables are independent of one another and of the true ones; correlated columns can raise it
    to several times the target. So by default the choice is confirmed by least squares.

    Parameters
    ----------
    X : real array-like, DataFrame, SciPy sparse matrix or Dask array, of shape (n, p)
        Samples in rows; at most 30 million entries, as it is made dense. Offsets and scales of
        columns do not matter, and a constant column is never selected.
    y : real array-like of shape (n,)
        Paired with the rows of X by position.
    fdr : float
        The target, between 0 and 1.
    ridge : float
        λ of an elastic net, for columns of unit norm. With λ > 0 correlated variables, and copies
        of a column, join together; with 0 the first copy stands for them all.
    group_dummies : bool
        Give the dummies the correlations of X within each group of variables linked by
        |correlation| ≥ 0.5. With a ridge, this is T-Rex+GVS.
    confirm : bool
        Keep only variables whose t-tests pass the rule of Benjamini and Hochberg (1995), and that
        a correlated neighbour cannot replace. False is the published method.
    seed : int or numpy.random.Generator, optional
        For the dummies. One seed gives one result; without one, calls may differ.

    Returns
    -------
    Selection
        `selected` (names or column numbers), `indices`, `occurrences`, the estimate `fdp`,
        `dummies` (L), `stop` (T) and `voting_level` (v).

    References
    ----------
    Machkour, J., Muma, M. and Palomar, D. P. (2021). The terminating-random experiments selector:
    fast high-dimensional variable selection with false discovery rate control. arXiv:2110.06048.

    Efron, B., Hastie, T., Johnstone, I. and Tibshirani, R. (2004). Least angle regression. The
    Annals of Statistics 32, 407-499.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> X = np.random.default_rng(0).standard_normal((80, 30))
    >>> spca.trex_select(X, X[:, 3] - X[:, 7] + X[:, 9], fdr=0.1, seed=0).selected
    [3, 7, 9]
    """
    fdr = share(fdr, "fdr")
    ridge = number(ridge, "ridge", zero=True)
    group_dummies = flag(group_dummies, "group_dummies")
    rng = generator(seed)
    confirm = flag(confirm, "confirm")
    matrix, names = real_matrix(X)
    response = real_response(y, len(matrix))
    selector = Selector(matrix, names, ridge, group_dummies)
    selection = selector.select(response, fdr, rng)
    if not confirm:
        return selection
    votes = selection.occurrences[selector.varying]
    chosen = np.argsort(-votes, kind="stable")[: len(selection.indices)]
    significant = significant_regressors(selector.variables, _unit_rows(response), chosen, fdr)
    return selector.confirmed(selection, significant)
