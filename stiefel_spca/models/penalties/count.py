"""Limits on the non-zeros and on their signs: constraints, where the other penalties are costs."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.checks import flag, numeric_array, whole_number
from stiefel_spca.models.penalties.terms import Term
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.numerics.rounding import rounded_apart, rounded_columns, rounded_rows
from stiefel_spca.numerics.thresholding import largest, top


class Cardinality(Term):
    """At most so many non-zeros. It is a constraint, and adds nothing to the cost.

    With a count for each component, `solve` seeks the most adjusted variance, Σ_j of the variance
    of score j that earlier scores leave unexplained. The search is local, from many starts;
    `certify` proves how near it has come to the best possible.

    Parameters
    ----------
    nonzeros : int or array of shape (k,)
        Variables in each component, from 1 to p.
    rows : bool
        Count the variables that all components share instead: one number, from k to p.
    nonnegative : bool
        Allow no negative loading; for real data. Orthonormal columns then share no variable, so a
        component may find fewer than `nonzeros`.
    total : bool
        Count the non-zeros of all components together instead: one number, from k·`least` to k·p.
        The search sets out from equal counts, and moves non-zeros to where they explain most.
    least : int
        With `total`, the non-zeros that each component is given in any case.

    References
    ----------
    Yuan, X.-T. and Zhang, T. (2013). Truncated power method for sparse eigenvalue problems.
    Journal of Machine Learning Research 14, 899-925.

    Mackey, L. (2008). Deflation methods for sparse PCA. Advances in Neural Information Processing
    Systems 21.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 20, 2, nonzeros=4, seed=0)
    >>> result = spca.solve(spca.geometric_pca(X, 2, penalty=spca.Cardinality([4, 3])))
    >>> (result.loadings != 0).sum(axis=0).tolist()
    [4, 3]
    """

    nonzeros: Any
    rows: bool
    # An instance stores these three only if they differ from the defaults, because a stored study
    # identifies a penalty by `vars`. The pickles of earlier releases get the defaults too.
    nonnegative = False
    total = False
    least = 1
    by_variable = False  # whether it counts variables that have several columns, as categories do
    counts: Array  # one for each column; with `rows`, each is that of the rows
    per_component: bool  # whether each component has a count of its own

    def __init__(
        self,
        nonzeros: Any,
        rows: bool = False,
        *,
        nonnegative: bool = False,
        total: bool = False,
        least: int = 1,
    ) -> None:
        vars(self)["rows"] = flag(rows, "rows")
        if flag(nonnegative, "nonnegative"):
            vars(self)["nonnegative"] = True
        if flag(total, "total"):
            vars(self)["total"] = True
        if whole_number(least, "least") > 1:
            vars(self)["least"] = int(least)
        if total and (rows or nonnegative):
            raise ValueError(
                "total=True counts the non-zeros of components that may share variables, and does "
                f"not go with {'rows' if rows else 'nonnegative'}=True; to limit the variables in "
                "use, pass rows=True without total"
            )
        if least > 1 and not total:
            raise ValueError(f"least={least} applies to a total budget; pass total=True with it")
        counts = numeric_array(nonzeros, "nonzeros")[0]
        whole = counts.dtype.kind in "iuf" and np.isfinite(counts).all() and not (counts % 1).any()
        if not whole or counts.ndim > (0 if rows or total else 1) or (counts < 1).any():
            allowed = "one integer" if rows or total else "one integer, or one per component"
            raise ValueError(f"nonzeros={nonzeros!r} is not valid; pass {allowed}, 1 or more")
        vars(self)["nonzeros"] = counts.astype(int) if counts.ndim else int(counts)

    def __repr__(self) -> str:
        flags = [f"{name}=True" for name in ("rows", "nonnegative", "total") if getattr(self, name)]
        floor = [f"least={self.least}"] if self.least > 1 else []
        arguments = [str(np.asarray(self.nonzeros).tolist()), *flags, *floor]
        return f"Cardinality({', '.join(arguments)})"

    def _with_counts(self, nonzeros: Any) -> "Cardinality":
        return Cardinality(
            nonzeros, self.rows, nonnegative=self.nonnegative, total=self.total, least=self.least
        )

    def _range(self, p: int, k: int) -> tuple[int, int]:
        """The least and the most `nonzeros` that suit (p, k) points."""
        if self.total:
            return k * self.least, k * p
        return k if self.rows else 1, p

    def _term(self, field: Field, p: int, k: int) -> "Cardinality":
        fewest, most = self._range(p, k)
        if np.ndim(self.nonzeros) and len(self.nonzeros) != k:
            raise ValueError(
                f"nonzeros has {len(self.nonzeros)} entries for k={k} components; pass one "
                "integer, or one per component"
            )
        if np.max(self.nonzeros) > most:
            what = f"loadings of {k} components" if self.total else "features"
            raise ValueError(
                f"nonzeros={np.asarray(self.nonzeros).tolist()} exceeds the {most} {what}; "
                f"ask for at most {most}"
            )
        if np.min(self.nonzeros) < fewest:
            what = (
                f"in all cannot give {self.least} each to"
                if self.total
                else "shared variables cannot hold"
            )
            raise ValueError(
                f"nonzeros={self.nonzeros} {what} k={k} orthonormal components; ask for at least "
                f"{fewest}, or for fewer components"
            )
        if self.total and self.nonzeros < most:
            return Budget(field, p, k, self.nonzeros, self.least)
        if self.total:
            return Cardinality(p)._term(field, p, k)
        if self.nonnegative:
            return Disjoint(field, p, k, counts=self.nonzeros, rows=self.rows)
        counts = np.broadcast_to(self.nonzeros, k)
        binds = not self.rows and bool(counts.min() < p)
        symmetry = Symmetry.PHASE if np.ptp(counts) else Symmetry.PERMUTATION
        symmetry = symmetry if binds else Symmetry.ROTATION
        return self._with(field=field, counts=counts, symmetry=symmetry, per_component=binds)

    def value(self, point: Array) -> float:
        return 0.0

    def support(self, point: Array) -> Array:
        """Which of the (p, k) entries count against the limit."""
        kept = self.field.moduli(point) > 0
        return np.broadcast_to(kept.any(axis=1, keepdims=True), kept.shape) if self.rows else kept

    def spare(self, point: Array) -> Array:
        """How many more non-zeros each column could have; negative where it has too many."""
        return self.counts - self.support(point).sum(axis=0)

    def allotted(self, matrix: Array) -> Array:
        """The counts within the limit that keep most of a matrix."""
        return self.counts

    def largest_counts(self) -> Array:
        """Counts that, in some order, are no less than those of any point within the limit."""
        return self.counts

    def most_variables(self) -> int:
        """The most variables that the limit allows. This may exceed p."""
        return int(self.counts[0] if self.rows else self.counts.sum())

    def admits(self, matrix: Array) -> bool:
        """Whether a matrix is within the limit, orthonormal or not."""
        return bool((self.spare(matrix) >= 0).all())

    def movable(self, point: Array) -> Array:
        """Which of the (p, k) entries a polish may change."""
        return self.support(point)

    def prox(self, matrix: Array, steps: Any) -> Array:
        """The nearest matrix within the limit, orthonormal or not."""
        squares = self.field.squared_moduli(matrix)
        squares = squares.sum(axis=1, keepdims=True) if self.rows else squares
        return matrix * self.field.spread(top(squares, self.allotted(matrix)[: squares.shape[1]]))

    def thinned(self, matrix: Array, steps: Any) -> Array:
        """Like `prox`, for a matrix whose columns have arbitrary signs."""
        return self.prox(matrix, steps)

    def rounded(self, matrix: Array, *, apart: bool = False) -> Array:
        """A point near `matrix` within the limit. Disjoint supports, `apart`, cost less."""
        if self.rows:
            return rounded_rows(self.field, matrix, self.counts[0])
        if apart:
            return rounded_apart(self.field, matrix, self.counts)
        return rounded_columns(self.field, matrix, self.allotted(matrix))


class Budget(Cardinality):
    """Σ_j max(non-zeros of column j, `least`) ≤ `nonzeros`. Its `counts` are the equal shares."""

    def __init__(self, field: Field, p: int, k: int, nonzeros: int, least: int) -> None:
        super().__init__(nonzeros, total=True, least=least)
        counts = (nonzeros + np.arange(k)[::-1]) // k
        vars(self).update(field=field, p=p, k=k, counts=counts)
        vars(self).update(per_component=True, symmetry=Symmetry.PERMUTATION)

    def spare(self, point: Array) -> Array:
        spent = np.maximum(self.support(point).sum(axis=0), self.least).sum()
        return np.full(self.k, self.nonzeros - spent)

    def largest_counts(self) -> Array:
        """The j-th largest count is at most an equal share of what the k − j smaller ones leave."""
        places = np.arange(1, self.k + 1)
        return np.minimum((self.nonzeros - (self.k - places) * self.least) // places, self.p)

    def allotted(self, matrix: Array) -> Array:
        """Each column gets `least`, and the rest go to the largest of the other entries."""
        beyond_least = -np.sort(-self.field.squared_moduli(matrix), axis=0)[self.least :]
        extra = self.nonzeros - self.k * self.least
        places = largest(beyond_least.ravel(), extra) if extra else np.zeros(0, int)
        return self.least + np.bincount(places % self.k, minlength=self.k)


class Disjoint(Cardinality):
    """U ≥ 0, within a count or with the cost Σ λ_j U_ij, which is linear there.

    Two such columns are orthogonal only if they share no variable. So each row holds at most one
    non-zero, and the nearest point is found by handing the rows out among the columns.
    """

    weight: Array

    def __init__(
        self,
        field: Field,
        p: int,
        k: int,
        counts: Any = None,
        rows: bool = False,
        weight: Any = 0.0,
    ) -> None:
        if field.beta > 1:
            raise ValueError(
                f"nonnegative=True needs real data, as {field} numbers have no sign; drop it"
            )
        super().__init__(p if counts is None else counts, rows, nonnegative=True)
        alike = not (np.ptp(self.nonzeros) or np.ptp(weight))
        vars(self).update(
            field=field,
            counts=np.broadcast_to(self.nonzeros, k),
            weight=np.broadcast_to(weight, k),
            per_component=not (counts is None or rows),
            symmetry=Symmetry.PERMUTATION if alike else Symmetry.PHASE,  # signs stay as they are
        )

    def value(self, point: Array) -> float:
        return float(np.abs(point).sum(axis=0) @ self.weight)

    def admits(self, matrix: Array) -> bool:
        apart = matrix.min() >= 0 and np.count_nonzero(matrix, axis=1).max() <= 1
        return bool(apart) and super().admits(matrix)

    def movable(self, point: Array) -> Array:
        """The non-zeros, and the unused rows in each column that has room for more."""
        kept = point > 0
        return kept | (~kept.any(axis=1, keepdims=True) & (self.spare(point) > 0))

    def descent(self, point: Array, gradient: Array) -> Array:
        """Minus the gradient, with the weight's, along the directions that stay in the set."""
        force = -(gradient + self.weight)
        force = force - point * self.field.dots(point, force)
        return np.where(point > 0, force, np.maximum(force, 0) * self.movable(point))

    def prox(self, matrix: Array, steps: Any) -> Array:
        return super().prox(np.maximum(matrix - steps * self.weight, 0), steps)

    def thinned(self, matrix: Array, steps: Any) -> Array:
        return self.assigned(self._upright(matrix) - steps * self.weight)

    def rounded(self, matrix: Array, *, apart: bool = False) -> Array:
        return self.thinned(matrix, 0.0)

    def assigned(self, target: Array, scales: Array | float = 1.0) -> Array:
        """A point with a large ⟨target, U⟩, where column j of that sum is about `scales[j]`.

        Row i would add about target_ij²/2·scales[j] to column j. Each column asks for its best
        rows, each row goes to the column that gains most, and the others ask again.
        """
        p, k = target.shape
        merits = np.maximum(target, 0) ** 2 / scales
        while True:
            asked = merits if self.rows or self.counts.min() == p else self._best(merits)
            kept = (largest(asked, 1) == np.arange(k)) & (asked > 0)
            refused = (asked > 0) & ~kept
            if asked is merits or not refused.any():
                break
            merits[refused] = 0
        point = np.where(kept, target, 0.0)
        kept &= point > 1e-14 * point.max(axis=0)  # the rest is rounding
        point *= kept
        for j in np.flatnonzero(~kept.any(axis=0)):
            # An empty column takes its best row that is not another column's only one.
            spared = np.flatnonzero(~point[:, np.count_nonzero(point, axis=0) == 1].any(axis=1))
            point[spared[target[spared, j].argmax()]] = np.arange(k) == j
        if self.rows:
            gains = (point**2 / scales).sum(axis=1)
            gains[point.argmax(axis=0)] = 1e300  # every column keeps its largest entry
            point = point * top(gains[:, None], self.counts[0])
        return point / self.field.lengths(point)

    def _best(self, merits: Array) -> Array:
        return merits * top(merits, self.counts)

    def _upright(self, matrix: Array) -> Array:
        """Each column with the sign under which more of it survives."""
        above, below = (
            self._best(np.maximum(sign * matrix, 0) ** 2).sum(axis=0) for sign in (1, -1)
        )
        return matrix * np.where(below > (1 + 1e-9) * above, -1, 1)
