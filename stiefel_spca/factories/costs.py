"""Problems without data: from a user's own cost, or from a matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stiefel_spca.algebra import Field, dagger, field_named, field_of, norm
from stiefel_spca.checks import Names, by_name, column_names, finite_array, row_labels, whole_number
from stiefel_spca.models.fits.base import Fit
from stiefel_spca.models.fits.custom import CustomFit
from stiefel_spca.models.fits.quadratic import Dense, Hermitian, QuadraticFit, Sparse
from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties import Summand
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation import Transform


def custom_problem(
    cost: Callable[[Any], Any],
    p: int,
    k: int,
    *,
    field: str = "real",
    penalty: Summand | None = None,
    gradient: Callable[[Any], Any] | None = None,
) -> Problem:
    """Minimise cost(U) + penalty(U) over UᴴU = I, for your own smooth cost.

    Parameters
    ----------
    cost : callable
        A real function of a point, written with `autograd.numpy`. Points are real or complex
        (p, k) arrays, or complex (2p, 2k) adjoints for quaternions.
    p, k : int
        Rows and columns of U, with k ≤ p.
    field : {"real", "complex", "quaternion"}
    penalty : Penalty, prior or a sum of them, optional
        Its weight is in the units of `cost`.
    gradient : callable, optional
        The Euclidean gradient, shaped like the point: the G for which `cost` changes by Re tr(GᴴV)
        along V. `cost` may then be plain NumPy. It is checked against differences of `cost`.

    Returns
    -------
    Problem
        Its default start is random with a fixed seed; try a few seeds, as minima are local. The
        loadings are not rotated or reordered, and have no explained variance.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> A = np.diag([3.0, 2.0, 1.0])
    >>> cost, gradient = lambda U: np.sum(U * (A @ U)), lambda U: 2 * A @ U
    >>> problem = spca.custom_problem(cost, 3, 1, gradient=gradient)
    >>> round(spca.solve(problem).cost, 6)
    1.0
    """
    if not callable(cost):
        raise ValueError(f"cost is a {type(cost).__name__}; pass a function of the point U")
    if gradient is not None and not callable(gradient):
        raise ValueError(f"gradient is a {type(gradient).__name__}; pass a function of the point U")
    fit = CustomFit(cost, field_named(field), *checked_shape(p, k), gradient)
    return problem_without_data(fit, penalty)


def quadratic_problem(H: Any, k: int, *, penalty: Summand | None = None) -> Problem:
    """Minimise tr(UᴴHU) + penalty(U) over UᴴU = I.

    Parameters
    ----------
    H : array, DataFrame, sparse matrix or scipy.sparse.linalg.LinearOperator of shape (p, p)
        Hermitian, and of any sign. U is real or complex as H is; a real (p, p, 4) array is
        quaternion. Solvers may factorise an array or a sparse matrix, and only multiply by an
        operator. A DataFrame's column names are kept.
    k : int
        Columns of U, with k ≤ p.
    penalty : Penalty, prior or a sum of them, optional
        Its weight is in the units of H.

    Returns
    -------
    Problem
        Without a penalty, its minimum spans the eigenvectors of the k least eigenvalues. Its
        default start is random with a fixed seed, and then drawn towards those eigenvectors if H
        is known to be negative. Its loadings have no explained variance.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> round(spca.solve(spca.quadratic_problem(np.diag([4.0, -1.0, 2.0]), 2)).cost, 6)
    1.0
    """
    operator, numbers, names = _hermitian(H)
    p, k = checked_shape(operator.matrix.shape[0] // numbers.multiplicity, k)
    return problem_without_data(QuadraticFit(operator, numbers, p, k), penalty, names)


def checked_shape(p: Any, k: Any) -> tuple[int, int]:
    """The rows and columns of a point."""
    p, k = whole_number(p, "p"), whole_number(k, "k")
    if k > p:
        raise ValueError(f"k={k} orthonormal columns do not fit in p={p} rows; pass k ≤ p")
    return p, k


def problem_without_data(fit: Fit, penalty: Summand | None, names: Names = None) -> Problem:
    """The problem of a fit that has no samples, and so no centre."""
    center = fit.field.parts_to_loadings(np.zeros((1, fit.p, fit.field.beta)))[0]
    return Problem(Model(fit, Transform(fit.field, center, names), penalty))


def _hermitian(H: Any) -> tuple[Hermitian, Field, Names]:
    """H in matrix form, copied unless it is an operator, with its field and its column names."""
    from scipy import sparse
    from scipy.sparse.linalg import LinearOperator

    names = column_names(H)
    is_array = not (sparse.issparse(H) or isinstance(H, LinearOperator))
    if is_array:
        is_labelled = set(row_labels(H) or [None]) == set(names or ())
        H = finite_array(by_name(H, names, "H") if is_labelled else H, "H")
    if len(H.shape) < 2 or not H.shape[0] == H.shape[1] > 0 or H.shape[2:] not in [(), (4,)]:
        raise ValueError(
            f"H has shape {H.shape}; pass a square (p, p) matrix, or (p, p, 4) for quaternions"
        )
    field = field_of(H)
    if isinstance(H, LinearOperator):
        _check_hermitian(H, field)
        return Hermitian(H), field, None
    H = field.to_matrix(H) if is_array else sparse.csr_array(H, dtype=field.dtype)
    _check_hermitian(H, field)
    kind = Dense if is_array else Sparse
    return kind((H + H.conj().T) / 2), field, names


def _check_hermitian(H: Any, field: Field) -> None:
    """VᴴHV must be Hermitian for random V, to within the rounding of single precision."""
    probes = field.gaussian(np.random.default_rng(0), H.shape[0] // field.multiplicity, 4)
    images = np.asarray(H @ probes)
    if not np.isfinite(images).all():
        raise ValueError("H holds NaN or inf; pass finite numbers")
    overlaps = dagger(probes) @ images
    if norm(overlaps - dagger(overlaps)) > 1e-5 * norm(images):
        raise ValueError("H is not Hermitian (symmetric); pass (H + Hᴴ)/2, which has the same cost")
