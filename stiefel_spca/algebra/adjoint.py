"""The complex adjoint of a quaternion matrix."""

import numpy as np
from numpy.typing import ArrayLike

from stiefel_spca.algebra.matrices import Array


def to_adjoint(quaternions: ArrayLike) -> Array:
    """Write a quaternion matrix as a complex one of twice the size.

    With Q = A + Bj, A = Q₀ + Q₁i and B = Q₂ + Q₃i, the adjoint is χ(Q) = [[A, B], [−B̄, Ā]].
    It preserves sums, products and conjugate transposes, and ‖χ(Q)‖² = 2‖Q‖².

    Parameters
    ----------
    quaternions : real array of shape (m, n, 4)
        The parts along 1, i, j and k.

    Returns
    -------
    complex array of shape (2m, 2n)

    References
    ----------
    Zhang, F. (1997). Quaternions and matrices of quaternions. Linear Algebra and its Applications
    251, 21-57.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> spca.to_adjoint([[[1, 2, 3, 4]]]).tolist()  # 1 + 2i + 3j + 4k
    [[(1+2j), (3+4j)], [(-3+4j), (1-2j)]]
    """
    parts = np.asarray(quaternions)
    if parts.ndim != 3 or parts.shape[2] != 4 or parts.dtype.kind not in "biuf":
        raise ValueError(
            f"quaternions has shape {parts.shape} and dtype {parts.dtype}; "
            "pass a real (m, n, 4) array of the parts along 1, i, j, k"
        )
    pairs = np.ascontiguousarray(parts, dtype=float).view(complex)
    return _assemble(pairs[..., 0], pairs[..., 1])


def from_adjoint(adjoint: ArrayLike) -> Array:
    """Recover a quaternion matrix from its complex adjoint χ(Q) = [[A, B], [−B̄, Ā]].

    A matrix without that structure gives the quaternion matrix whose adjoint is nearest.

    Parameters
    ----------
    adjoint : complex array of shape (2m, 2n)

    Returns
    -------
    real array of shape (m, n, 4)
        The parts along 1, i, j and k.

    References
    ----------
    Zhang, F. (1997). Quaternions and matrices of quaternions. Linear Algebra and its Applications
    251, 21-57.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> i, j = spca.to_adjoint([[[0, 1, 0, 0]]]), spca.to_adjoint([[[0, 0, 1, 0]]])
    >>> spca.from_adjoint(i @ j).astype(int).tolist()  # ij = k
    [[[0, 0, 0, 1]]]
    """
    matrix = np.asarray(adjoint, dtype=complex)
    if matrix.ndim != 2 or matrix.shape[0] % 2 or matrix.shape[1] % 2:
        raise ValueError(f"adjoint has shape {matrix.shape}; pass a complex (2m, 2n) matrix")
    return np.ascontiguousarray(np.stack(_halves(matrix), axis=-1)).view(float)


def nearest_adjoint(matrix: Array) -> Array:
    """The orthogonal projection of a complex matrix on the adjoints."""
    return _assemble(*_halves(matrix))


def partner(columns: Array) -> Array:
    """The second block column [B; Ā] of the adjoint whose first is [A; −B̄]."""
    m = len(columns) // 2
    return np.concatenate([-columns[m:], columns[:m]]).conj()


def _assemble(a: Array, b: Array) -> Array:
    m, n = a.shape
    adjoint = np.empty((2 * m, 2 * n), complex)
    adjoint[:m, :n] = a
    adjoint[:m, n:] = b
    adjoint[m:, :n] = -b.conj()
    adjoint[m:, n:] = a.conj()
    return adjoint


def _halves(matrix: Array) -> tuple[Array, Array]:
    """The blocks A and B of the nearest adjoint: each is the mean of its two occurrences."""
    m, n = matrix.shape[0] // 2, matrix.shape[1] // 2
    a = (matrix[:m, :n] + matrix[m:, n:].conj()) / 2
    b = (matrix[:m, n:] - matrix[m:, :n].conj()) / 2
    return a, b
