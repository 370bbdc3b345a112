"""Norms, which set loadings to exactly zero. Their proximal maps have closed forms."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.checks import Names, flag, order_by_name, row_labels
from stiefel_spca.models.penalties.count import Disjoint
from stiefel_spca.models.penalties.mapped import Mapped
from stiefel_spca.models.penalties.maps import shape_of
from stiefel_spca.models.penalties.terms import TINY, Summand, Term, WeightedPenalty
from stiefel_spca.numerics.thresholding import soft_threshold

_UNEVEN = 30  # if curvatures differ by more, a step for each column is worth its costlier map


class Norm(WeightedPenalty):
    """Σ λ_j ‖group‖."""

    rows_alike = True

    @cached_property
    def is_plain(self) -> bool:
        return self.field.beta == 1 and self.rows_alike and not self.rows

    @property
    def radius(self) -> Any:
        """The radius of the dual ball for each entry's group, in the metric of the matrix form."""
        return self.weight / self.field.multiplicity

    def group_sums(self, entries: Array) -> Array:
        """For each entry, the sum of these (p, k) numbers over its group; it broadcasts."""
        return self.expand(self.totals(entries))

    def members(self) -> Any:
        """How many entries are in each entry's group."""
        return self.k if self.rows else 1

    def value(self, point: Array) -> float:
        norms = self.norms(point)
        if isinstance(self.weight, float):
            return float(norms.sum()) * self.weight
        return float(norms.sum(axis=0) @ self.weight)

    def prox(self, matrix: Array, steps: Any) -> Array:
        levels = self._own_steps(steps) * self.weight
        spread = self.field.spread
        if self.is_plain:
            return soft_threshold(matrix, levels)
        return soft_threshold(matrix, spread(levels), spread(self.sizes(matrix)))

    def clipped(self, matrix: Array, step: float) -> Array:
        """`matrix` less its `prox`: each group is shortened to tλ, if it is longer."""
        level = step * self.weight / self.field.multiplicity
        if self.is_plain:
            return matrix.clip(-level, level)
        return matrix * self.field.spread(level / np.maximum(self.sizes(matrix), level + TINY))

    def prox_derivative(self, matrix: Array, steps: Any) -> tuple[Callable[[Array], Array], Array]:
        # Along a group's own direction it is 1 where the group survives; across it, the shrinkage.
        field = self.field
        levels = self._own_steps(steps) * self.weight
        sizes = self.sizes(matrix)
        along = (sizes >= levels).astype(float)
        if self.is_plain:
            return along.__mul__, along
        sizes = np.maximum(sizes, TINY)
        across = along * (1 - levels / sizes)
        phases = matrix / field.spread(sizes)
        radial = field.spread(along - across) * phases
        sideways = field.spread(across)

        def derivative(vector: Array) -> Array:
            aligned = self.group_sums(field.alignments(phases, vector))
            return sideways * vector + radial * field.spread(aligned)

        diagonal = across + (along - across) / (field.beta * self.members())
        return derivative, np.broadcast_to(diagonal, (len(sizes), self.k))

    def subgradient(self, point: Array) -> Array:
        if self.is_plain:
            return np.sign(point) * self.weight
        sizes = self.sizes(point)
        secants = self.weight / np.where(sizes > 0, sizes, np.inf)
        return point * self.field.spread(secants / self.field.multiplicity)


class L1(Norm):
    """λ Σ |U_ij|: exact zeros, in loadings that stay orthonormal.

    A complex or quaternion entry is zero or kept as a whole. A huge weight leaves one variable
    in each component.

    Parameters
    ----------
    weight : float or array of shape (k,)
        λ, in the units of the fit.
    nonnegative : bool
        Allow no negative loading; for real data. Orthonormal columns then share no variable, so
        even a weight of 0 divides the variables among the components.

    References
    ----------
    Jolliffe, I. T., Trendafilov, N. T. and Uddin, M. (2003). A modified principal component
    technique based on the LASSO. Journal of Computational and Graphical Statistics 12, 531-547.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(300, 20, 2, nonzeros=4, seed=0)
    >>> result = spca.solve(spca.geometric_pca(X, 2, penalty=spca.L1(2)))
    >>> (result.loadings != 0).sum(axis=0).tolist()
    [4, 4]
    >>> result = spca.solve(spca.geometric_pca(X, 2, penalty=spca.L1(2, nonnegative=True)))
    >>> float(result.loadings.min())
    0.0
    """

    nonnegative = False

    def __init__(self, weight: Any, *, nonnegative: bool = False) -> None:
        super().__init__(weight)
        # The default stays a class attribute, as a stored study identifies a penalty by `vars`.
        if flag(nonnegative, "nonnegative"):
            vars(self)["nonnegative"] = True

    def __repr__(self) -> str:
        sign = ", nonnegative=True" if self.nonnegative else ""
        return f"{type(self).__name__}(weight={np.asarray(self.weight).tolist()!r}{sign})"

    def of(self, A: Any) -> Mapped:
        """The same norm of AU in place of U, so that AU has zeros; `Result.mapped` shows them.

        Parameters
        ----------
        A : array, DataFrame, sparse matrix, Dask array or LinearOperator of shape (m, p)
            Real, or in the field of the loadings. It is copied, but a memory map or a Dask array is
            read again while solving. A DataFrame's columns are matched with the data's by name.

        Examples
        --------
        >>> import numpy as np
        >>> import stiefel_spca as spca
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((200, 6)) + rng.standard_normal((200, 1)) * [0, 0, 0, 2, 2, 2]
        >>> steps = np.diff(np.eye(6), axis=0)
        >>> result = spca.solve(spca.geometric_pca(X, 1, penalty=spca.L1(2).of(steps)))
        >>> result.mapped(steps).nonzero()[0].tolist()  # the loadings jump once
        [2]
        """
        if self.nonnegative:
            raise ValueError("nonnegative=True limits the loadings, and not AU; leave it out")
        return Mapped(self, A)

    def _term(self, field: Field, p: int, k: int) -> Term:
        term = super()._term(field, p, k)
        return Disjoint(field, p, k, weight=self.weight) if self.nonnegative else term


class L21(L1):
    """λ Σ_i ‖row i‖: drops whole variables from every component at once.

    A huge weight leaves k variables, which all components share.

    Parameters
    ----------
    weight : float
        λ, in the units of the fit.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(300, 20, 2, nonzeros=4, seed=0)
    >>> result = spca.solve(spca.geometric_pca(X, 2, penalty=spca.L21(2)))
    >>> int(result.loadings.any(axis=1).sum())
    8
    """

    rows = True

    def __init__(self, weight: Any) -> None:
        super().__init__(weight)

    def shares_step(self, curvatures: Array) -> bool:
        return bool(curvatures.max() <= _UNEVEN * curvatures.min())

    def prox(self, matrix: Array, steps: Any) -> Array:
        if np.ptp(steps) == 0 or not self.weight:
            return super().prox(matrix, steps)
        levels, lengths, _ = self._rows(matrix, steps)
        return matrix * self.field.spread(lengths / (lengths + levels))

    def prox_derivative(self, matrix: Array, steps: Any) -> tuple[Callable[[Array], Array], Array]:
        if np.ptp(steps) == 0 or not self.weight:
            return super().prox_derivative(matrix, steps)
        field = self.field
        levels, lengths, squares = self._rows(matrix, steps)
        factors = lengths / (lengths + levels)
        weights = (lengths + levels) ** -2
        slopes = (squares * weights / (lengths + levels)).sum(axis=1, keepdims=True)
        gains = (lengths > 0) * levels * weights / (slopes + TINY)

        def derivative(vector: Array) -> Array:
            growth = (field.alignments(matrix, vector) * weights).sum(axis=1, keepdims=True)
            return field.spread(factors) * vector + field.spread(gains * growth) * matrix

        return derivative, factors + gains * squares * weights / field.beta

    def _rows(self, matrix: Array, steps: Array) -> tuple[Array, Array, Array]:
        """λt, each row's r, and |a|², where each column has its own step t.

        A row a becomes v_j = a_j r/(r + λt_j), where r = ‖v‖ solves Σ |a_j|²/(r + λt_j)² = 1.
        Newton's method on the reciprocal root rises to r.
        """
        levels = steps * (self.weight / self.field.multiplicity)
        squares = self.field.squared_moduli(matrix)
        lengths = np.maximum((np.sqrt(squares) - levels).max(axis=1, keepdims=True), 0)
        for _ in range(50):
            shares = squares / (lengths + levels) ** 2
            total = shares.sum(axis=1, keepdims=True)
            slope = (shares / (lengths + levels)).sum(axis=1, keepdims=True)
            rise = np.maximum(total * (np.sqrt(total) - 1) / (slope + TINY), 0)
            lengths += rise
            if (rise <= 1e-9 * lengths).all():
                break
        return levels, lengths, squares


class GroupL1(Norm):
    """λ Σ_j Σ_g ‖U_gj‖: each component keeps or drops each group of variables as a whole.

    U_gj holds the loadings of component j on group g, such as a sector, a pathway or a band. All
    groups weigh alike, whatever their size. A huge weight leaves one group in each component.

    Parameters
    ----------
    weight : float or array of shape (k,)
        λ, in the units of the fit.
    groups : sequence of p labels, dict or Series
        The group of each column, by any label. A dict or a Series is matched with the data's
        columns by name.

    References
    ----------
    Yuan, M. and Lin, Y. (2006). Model selection and estimation in regression with grouped
    variables. Journal of the Royal Statistical Society B 68, 49-67.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 6)) + rng.standard_normal((200, 1)) * [0, 0, 2, 2, 0, 0]
    >>> bands = spca.GroupL1(2, ["low", "low", "middle", "middle", "high", "high"])
    >>> spca.solve(spca.geometric_pca(X, 1, penalty=bands)).loadings.nonzero()[0].tolist()
    [2, 3]
    """

    has_groups = True
    rows_alike = False
    groups: tuple[Any, ...]
    _labels: Names  # the names of the columns, if `groups` came with them
    _codes: Array  # each row's group, counted from 0
    _order: Array  # the rows, group by group
    _sizes: Array

    def __init__(self, weight: Any, groups: Any) -> None:
        super().__init__(weight, _labels=row_labels(groups), groups=_group_labels(groups))

    def __repr__(self) -> str:
        groups = f"{len(set(self.groups))} groups of {len(self.groups)} columns"
        return f"GroupL1(weight={np.asarray(self.weight).tolist()!r}, {groups})"

    def of(self, A: Any) -> Mapped:
        """The same norm of AU in place of U, with a label in `groups` for each row of A.

        Parameters
        ----------
        A : array, DataFrame, sparse matrix, Dask array or LinearOperator of shape (m, p)
            As for `L1.of`. A dict or a Series of groups is matched with a DataFrame's index.

        Examples
        --------
        The isotropic total variation of 3×3 images groups the two differences at each pixel:

        >>> import numpy as np
        >>> import stiefel_spca as spca
        >>> steps = np.diff(np.eye(3), axis=0)
        >>> A = np.r_[np.kron(steps, np.eye(3)), np.kron(np.eye(3), steps)]
        >>> penalty = spca.GroupL1(0.5, groups=[0, 1, 2, 3, 4, 5, 0, 1, 3, 4, 6, 7]).of(A)
        >>> X = np.outer(np.arange(10), [1, 1, 1, 1, 1, 1, 0, 0, 0])
        >>> result = spca.solve(spca.geometric_pca(X, 1, penalty=penalty))
        >>> result.mapped(A)[:6].nonzero()[0].tolist()  # downwards, only the last row differs
        [3, 4, 5]
        """
        penalty = Mapped(self, A)
        height = shape_of(penalty.rows)[0]
        if height != len(self.groups):
            raise ValueError(
                f"groups has {len(self.groups)} labels, but A has {height} rows; pass one label "
                "for each row of A"
            )
        return penalty._with(outer=self._in_order(row_labels(A)))

    def totals(self, entries: Array) -> Array:
        firsts = np.cumsum(self._sizes) - self._sizes
        return np.add.reduceat(entries.take(self._order, axis=0), firsts)

    def expand(self, totals: Array) -> Array:
        return totals.take(self._codes, axis=0)

    def members(self) -> Any:
        return self._sizes[self._codes, None]

    def _in_order(self, names: Names) -> Summand:
        order = np.arange(len(self.groups))[order_by_name(self._labels, names, "groups")]
        return self._with(groups=tuple(self.groups[i] for i in order), _labels=None)

    def _term(self, field: Field, p: int, k: int) -> Term:
        if len(self.groups) != p:
            raise ValueError(
                f"groups has {len(self.groups)} labels for {p} features; pass one for each column"
            )
        known: dict[Any, int] = {}
        codes = np.array([known.setdefault(label, len(known)) for label in self.groups])
        term = super()._term(field, p, k)
        return term._with(_codes=codes, _order=np.argsort(codes), _sizes=np.bincount(codes))


def _group_labels(groups: Any) -> tuple[Any, ...]:
    """One plain label for each column."""
    values = list(groups.values()) if isinstance(groups, Mapping) else groups
    array = np.asarray(values, dtype=object)
    if array.ndim != 1 or not array.size or any(np.ndim(label) for label in array):
        raise ValueError(
            "groups is not one label for each column; pass a list such as ['bank', 'bank', 'oil'], "
            "or a dict from each column's name to its group. Groups cannot overlap"
        )
    for place, label in enumerate(array):
        if not isinstance(label, str) and str(label) in ("None", "nan", "<NA>", "NaT"):
            raise ValueError(
                f"groups has no label at index {place}; give that column a group, if only its own"
            )
    return tuple(array.tolist())
