"""Small hard covariances, and the most that sparse components hold of them, by trying all supports.

Quaternions are worked as complex adjoints, in which variable i has the rows i and p + i.
"""

from itertools import combinations, product

import numpy as np
from scipy.linalg import null_space

import stiefel_spca as spca

FIELDS = ("real", "complex", "quaternion")
KINDS = ("plain", "singular", "tied", "scaled", "flat")


def samples(seed, field, kind, p):
    """Rows for a fit with center=False."""
    rng = np.random.default_rng(seed)
    n = {"singular": 2 + seed % 2, "flat": 8 * p}.get(kind, p + 3)
    parts = rng.normal(size=(n, p, 4))
    if kind != "flat":
        parts += 1.5 * rng.normal(size=(n, 1, 4)) * rng.normal(size=(p, 1))
    if kind == "tied":  # copies of columns, and columns that are equally correlated
        parts[:, 1] = parts[:, 0]
        parts[:, 3:] = 0
        parts[:p, 3:, 0] = 4 * np.eye(p)[:, 3:]
        parts[-1, 3:, 0] = seed % 4
    if kind == "scaled":
        parts *= 10.0 ** rng.uniform(-5, 5, (p, 1))
    return {"real": parts[..., 0], "complex": parts[..., 0] + 1j * parts[..., 1]}.get(field, parts)


def covariance(X):
    """S with a trace of 1 over the field, and the rows of the matrix that one variable takes."""
    columns = spca.to_adjoint(X.swapaxes(0, 1)) if X.ndim == 3 else X.T
    return columns @ columns.conj().T / np.sum(np.abs(X) ** 2), len(columns) // X.shape[1]


def supports(S, copies, m):
    p = len(S) // copies
    for chosen in combinations(range(p), m):
        yield np.concatenate([np.array(chosen) + copy * p for copy in range(copies)])


def best_shared(S, copies, k, m):
    """The exact optimum for k components on the same m variables, and so for one component."""
    spectra = (np.linalg.eigvalsh(S[np.ix_(rows, rows)]) for rows in supports(S, copies, m))
    return max(values[-k * copies :].sum() / copies for values in spectra)


def best_pair(S, copies, first, second):
    """The most adjusted variance of an eigenvector on any support, with the best one after it."""
    most = 0
    for rows, later in product(supports(S, copies, first), list(supports(S, copies, second))):
        values, vectors = np.linalg.eigh(S[np.ix_(rows, rows)])
        u = np.zeros((len(S), copies), S.dtype)
        u[rows] = vectors[:, -copies:]
        if values[-1] <= 0 or (
            copies == 2 and np.isclose(values[-1], values[-3:][0]) and first > 1
        ):
            continue  # under a tie, two eigenvectors need not make up one quaternion vector
        left = S - S @ u @ u.conj().T @ S / values[-1]
        free = null_space(u[later].conj().T, 1e-300)
        if free.size:
            block = free.conj().T @ left[np.ix_(later, later)] @ free
            most = max(most, values[-1] + np.linalg.eigvalsh(block)[-1])
    return most
