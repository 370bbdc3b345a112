"""The systems (AᵀD_jA + c_j I) v_j = f_j of a sparse A, with their own D_j and c_j for each j."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpbtrf, dpbtrs

from stiefel_spca.algebra import Array, Field, dagger, tangent_part
from stiefel_spca.numerics.weighted_tangent import Map, gram_solver

Solver = Callable[[Array], Array]

# Within this many diagonals, LAPACK's banded Cholesky factorisation beats a general sparse one.
_WIDEST_BAND = 100
# The diagonal is raised by this share. Without it, rounding in a huge D_j would outweigh c_j.
_RIDGE = 1e-14


class NormalEquations:
    """Finds the pattern of AᵀA once, for factorisations under any weights."""

    def __init__(self, A: Any) -> None:
        m = A.shape[0]
        self.p = A.shape[1]
        # The identity below A stands for the shifts c_j.
        entries = sparse.vstack([A, sparse.eye_array(self.p)]).tocoo()
        owners = sparse.csr_array((np.ones(entries.nnz), (entries.row, np.arange(entries.nnz))))
        first, second = (owners.T @ owners).nonzero()  # the pairs of entries that share a row
        self._ranks = _narrowest_order(entries.col[first], entries.col[second], self.p)
        self._order = np.argsort(self._ranks)
        rows, columns = self._ranks[entries.col[first]], self._ranks[entries.col[second]]
        places, targets = np.unique(columns * self.p + rows, return_inverse=True)
        self._columns, self._rows = np.divmod(places, self.p)
        self._bandwidth = int((self._rows - self._columns).max())
        ridge = np.where(rows == columns, 1 + _RIDGE, 1.0)
        products = entries.data[first] * entries.data[second] * ridge
        # Its product with a column of weights gives the entries at those rows and columns.
        self._assembly = sparse.csr_array(
            (products, (targets, entries.row[first])), (len(places), m + self.p)
        )

    def factorised(self, weights: Array, shifts: Array) -> Solver:
        """F ↦ V, both of shape (k, p, r), for (m, k) `weights` D and (k,) positive `shifts` c."""
        k = len(shifts)
        values = (self._assembly @ np.vstack([weights, np.broadcast_to(shifts, (self.p, k))])).T
        solve = self._banded(values) if self._bandwidth <= _WIDEST_BAND else None
        solve = solve or self._general(values)

        def each(sides: Array) -> Array:
            flat = sides.take(self._order, axis=1).reshape(k * self.p, -1)
            return solve(flat).reshape(sides.shape).take(self._ranks, axis=1)

        return each

    def _banded(self, values: Array) -> Solver | None:
        """The k systems as the diagonal blocks of one; None if rounding left it indefinite."""
        is_lower = self._rows >= self._columns
        rows, columns = self._rows[is_lower], self._columns[is_lower]
        bands = np.zeros((len(values), self.p, self._bandwidth + 1))
        bands[:, columns, rows - columns] = values[:, is_lower]
        factor, failed = dpbtrf(bands.reshape(-1, self._bandwidth + 1).T, lower=1, overwrite_ab=1)
        return None if failed else lambda sides: dpbtrs(factor, sides, lower=1)[0]

    def _general(self, values: Array) -> Solver:
        from scipy.sparse.linalg import splu

        offsets = self.p * np.arange(len(values))[:, None]
        places = (self._rows + offsets).ravel(), (self._columns + offsets).ravel()
        blocks = sparse.csc_array((values.ravel(), places))
        # The matrix is positive definite, so it needs no pivoting.
        options = {"SymmetricMode": True}
        return splu(blocks, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve


def _narrowest_order(rows: Array, columns: Array, p: int) -> Array:
    """Each variable's place: its own, or that of Cuthill and McKee if the band is then narrower."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    pattern = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (p, p))
    reordered = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    return min(np.arange(p), reordered, key=lambda ranks: (ranks[rows] - ranks[columns]).max())


def on_tangent_space(
    field: Field, point: Array, solve: Solver, along_span: Array | None = None
) -> Map:
    """F ↦ the tangent V at U that minimises Σ_j v_jᴴM_jv_j / 2 − ⟨F, V⟩.

    M_j is the matrix that `solve` inverts, less along_span[j] · UUᴴ. Then v_j = M_j⁻¹(f_j − Uλ_j),
    for the Hermitian Λ that makes V tangent. With too many columns to find Λ, V is projected.
    """
    parts = field.to_parts(point)
    adjoint = dagger(point)
    p, k, _ = parts.shape
    solved = solve(np.broadcast_to(parts.reshape(p, -1), (k, p, parts[0].size)))
    # M_j⁻¹U for each column j of the matrix form.
    matrices = [field.from_parts(each.reshape(parts.shape)) for each in solved]
    responses = np.array(matrices * field.multiplicity)
    lowered = field.spread(np.zeros(k) if along_span is None else along_span)
    if along_span is not None:  # Woodbury's identity
        corrections = np.eye(len(adjoint)) - lowered[:, None, None] * (adjoint @ responses)
        responses = responses @ np.linalg.inv(corrections)
    grams = adjoint @ responses
    multiplier_for = gram_solver(point, grams)

    def inverse(force: Array) -> Array:
        force = tangent_part(point, force)
        plain = field.from_parts(solve(field.to_parts(force).swapaxes(0, 1)).swapaxes(0, 1))
        overlaps = adjoint @ plain
        pulls = overlaps * lowered
        if multiplier_for is not None:
            pulls = pulls - multiplier_for(overlaps + _by_columns(grams, pulls))
        return tangent_part(point, plain + _by_columns(responses, pulls))

    return inverse


def _by_columns(matrices: Array, columns: Array) -> Array:
    """The matrix whose column j is matrices[j] @ columns[:, j]."""
    return (matrices @ columns.T[..., None])[..., 0].T
