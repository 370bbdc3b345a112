"""A covariance matrix in place of the data."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, Field, dagger, field_of, hermitian_part
from stiefel_spca.checks import by_name, finite_array, numeric_array, row_labels, whole_number
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.table import Table

_SLACK = 1e-6  # of the largest entry: allows for a matrix that was computed in single precision


class Covariance:
    """A covariance or correlation matrix S, for the fits that need no more than that.

    Parameters
    ----------
    S : array-like or DataFrame of shape (p, p), or real (p, p, 4) for quaternions
        Hermitian and positive semi-definite. For centred samples in rows it is
        ``X.T @ X.conj() / n``. A DataFrame's column names are kept.
    n_samples : int, optional
        How many samples S came from.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> S = spca.Covariance([[2.0, 1.0], [1.0, 2.0]])
    >>> result = spca.solve(spca.geometric_pca(S, 1))
    >>> result.loadings.round(3).tolist(), result.explained_variance_ratio.round(2).tolist()
    ([[0.707], [0.707]], [0.75])
    """

    def __init__(self, S: Any, n_samples: int | None = None) -> None:
        self.feature_names = numeric_array(S, "S")[1]
        labels = row_labels(S)
        is_labelled = labels is not None and set(labels) == set(self.feature_names or ())
        self.S = finite_array(by_name(S, self.feature_names, "S") if is_labelled else S, "S")
        self.n_samples = None if n_samples is None else whole_number(n_samples, "n_samples")
        shape = self.S.shape
        square = len(shape) >= 2 and shape[0] == shape[1] > 0
        if not square or shape[2:] not in [(), (4,)]:
            raise ValueError(
                f"S has shape {shape}; pass a square (p, p) matrix, or (p, p, 4) for quaternions"
            )
        self._field = field_of(self.S)
        matrix = self._field.to_matrix(self.S)
        slack = _SLACK * np.abs(matrix).max()
        asymmetry = self._field.moduli(matrix - dagger(matrix))
        if asymmetry.max() > slack:
            i, j = np.unravel_index(asymmetry.argmax(), asymmetry.shape)
            raise ValueError(
                f"S is not Hermitian (symmetric): S[{i}, {j}] is not the conjugate of S[{j}, {i}]; "
                "if it holds samples, pass it without Covariance"
            )
        # With a unit diagonal, variables in small units keep their digits.
        variances = matrix.diagonal().real
        scales = np.sqrt(np.where(variances > 0, variances, variances.max(initial=0) or 1.0))
        values, vectors = np.linalg.eigh(hermitian_part(matrix) / scales / scales[:, None])
        if values[0] < -_SLACK * max(values[-1], 1):
            least = np.linalg.eigvalsh(hermitian_part(matrix))[0]
            raise ValueError(
                f"S is not positive semi-definite: it has the eigenvalue {least:.3g}; "
                "compute it from complete rows, or raise its negative eigenvalues to zero"
            )
        kept = values >= min(1e-15 * values[-1], values[-1])
        roots = np.sqrt(np.maximum(values[kept], 0))
        self._factor = (scales * (variances > 0))[:, None] * vectors[:, kept] * roots

    def __repr__(self) -> str:
        return f"Covariance({self._field}, p={len(self.S)}, n_samples={self.n_samples})"


def covariance_table(covariance: Covariance) -> Table:
    """A few synthetic samples with exactly this covariance, which fits read like any table."""
    field, factor = covariance._field, covariance._factor
    if field.multiplicity == 2:
        # A complex column c, completed to an adjoint [c, c′], adds ccᴴ + c′c′ᴴ: twice its share.
        # Averaging [c, 0] into an adjoint halves it, which leaves a factor √2 to make up.
        factor = np.hstack([factor, np.zeros_like(factor)]) * 2**0.5
    rows = field.to_parts(factor).swapaxes(0, 1)
    return _made_up(rows, field, covariance.n_samples or np.inf)


def condensed(table: Table) -> Table:
    """At most `width` synthetic samples with the same covariance as the table."""
    few = with_gram(table.real_gram(), table.field, table.count)
    return few._with(origin=table, given_precision=table.given_precision, _of_means=few._of_means)


def with_gram(gram: Array, field: Field, count: float) -> Table:
    """Synthetic real rows whose mean of x xᵀ is `gram`. They stand for `count` samples."""
    # Unit diagonal first: the rank decision must not drop a column for being in small units.
    scales = np.sqrt(np.diag(gram))
    divisors = np.where(scales > 0, scales, 1.0)
    upper, order, rank, _ = lapack.dpstrf(gram / np.outer(divisors, divisors))
    rows = np.triu(upper)[: max(rank, 1), np.argsort(order)] * scales
    return _made_up(rows, field, count)._with(_of_means={"gram": gram})


def _made_up(factor: Array, field: Field, count: float) -> Table:
    """The table whose mean of x xᵀ is FᵀF, for the real rows F of `factor`."""
    return in_memory(factor * len(factor) ** 0.5, field)._with(count=count, is_made_up=True)


def condensing_pays(table: Table, k: int, passes: int) -> bool:
    """Whether the table is tall, and forming S costs less than so many passes would."""
    each = 4 * (k + 2) * table.field.beta + 2 * tuning.READING_COST
    is_plain = not (table.is_sparse or table.has_missing)
    return is_plain and table.n >= 10 * table.width and table.width <= passes * each
