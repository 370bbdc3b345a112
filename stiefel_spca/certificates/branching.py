"""Branch and bound on the largest eigenvalue e(A) of any m×m principal block of a Hermitian A.

e(A) < θ exactly when every such block of G = θI − A is positive definite. A block either lacks a
given variable or holds it. If it holds it, it is positive definite exactly when that variable's
diagonal entry is positive and the rest of the block is positive definite in the Schur complement.
So a node has `taken` some variables, and asks the same question of r = m − len(taken) among those
that are still `free`. Two tests discard the variables that cannot lie in a failing block: one that
is not positive definite.
"""

import time
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.numerics.thresholding import top_sums

_EPSILON = 2.0**-52  # the machine epsilon of double precision
_SHRUNK = 0.9  # if a test keeps a smaller share of the free variables, test again before branching
_STALLED = 0.99  # power steps end once they lower the caps by less than this factor
_MOST_FREE_PER_CHOICE = 4  # with more free variables per choice, the spectral test seldom pays
_LEVELS = 12  # values of c that the spectral test tries


class _Node(NamedTuple):
    """The Schur complement among the `free` variables is G − FFᴴ, for these Cholesky `factors`."""

    taken: tuple[int, ...]
    free: Array
    factors: Array

    def among(self, field: Field, kept: Array) -> "_Node":
        """The node with only these places of `free`."""
        return _Node(self.taken, self.free[kept], self.factors[field.indices(kept, len(self.free))])


def support_reaching(
    field: Field, matrix: Array, count: int, level: float, deadline: float
) -> Array | None:
    """`count` variables on which the matrix has an eigenvalue of `level` or more.

    None proves that there are none, up to the backward error of a Cholesky factorisation of order
    `count`. It raises TimeoutError once `time.perf_counter` has passed the deadline.
    """
    p = len(matrix) // field.multiplicity
    stack = [_Node((), np.arange(p), matrix[:, :0])]
    while stack:
        if time.perf_counter() > deadline:
            raise TimeoutError
        node = stack.pop()
        size = len(node.free)
        missing = count - len(node.taken)
        if size < missing:
            continue
        rows = field.indices(node.free, p)
        schur = -(node.factors @ dagger(node.factors))
        schur -= matrix.take(rows, axis=0).take(rows, axis=1)
        schur.flat[:: len(rows) + 1] += level
        diagonal = schur.diagonal().real[:size]
        if diagonal.min() <= 0:
            return np.array([*node.taken, *node.free[np.argsort(diagonal)[:missing]]])
        if missing == 1:
            continue

        scales = diagonal**-0.5
        suspect, weights = _power_suspects(field.moduli(schur) * scales * scales[:, None], missing)
        if _SHRUNK * size <= np.count_nonzero(suspect) <= _MOST_FREE_PER_CHOICE * missing:
            suspect &= _spectral_suspects(schur, size, missing)
        kept = np.flatnonzero(suspect)
        if len(kept) < _SHRUNK * size:
            stack.append(node.among(field, kept))
            continue

        chosen = kept[weights[kept].argmax()]
        rest = kept[kept != chosen]
        without = node.among(field, rest)
        column = schur[field.indices(rest, size), chosen::size] * scales[chosen]
        factors = np.concatenate([without.factors, column], axis=1)
        stack += [without, _Node((*node.taken, node.free[chosen]), without.free, factors)]
    return None


def _power_suspects(moduli: Array, r: int) -> tuple[Array, Array]:
    """Which variables may lie in a failing r×r block, and how heavily each may weigh in one.

    The `moduli` are those of G, scaled to a unit diagonal. A failing block has a unit eigenvector x
    with |x_i| ≤ Σ_{j≠i} |G_ij||x_j|. So any caps on the |x_j| give new ones, from the r − 1 largest
    terms of each row. The first caps follow from Cauchy and Schwarz's inequality.
    """
    size = len(moduli)
    moduli = moduli * (1 + 8 * r * _EPSILON)  # so that rounding can only raise a cap
    np.fill_diagonal(moduli, 0)
    row_squares = top_sums(moduli * moduli, r - 1)
    weights = caps = np.sqrt(row_squares / (1 + row_squares))
    previous = np.inf
    while True:
        squares = np.sort(caps * caps)
        others = squares[1 - r :].sum()
        longest = others + squares[-r]
        enough = 1 - 8 * r * _EPSILON
        suspect = np.minimum(caps * caps + others, longest) >= enough
        if np.count_nonzero(suspect) < _SHRUNK * size or longest > _STALLED * previous:
            return suspect, weights
        weights = top_sums(moduli * caps, r - 1)
        if (weights <= enough * caps).all():  # the caps would go on falling, to zero
            return np.zeros(size, bool), weights
        caps = np.minimum(caps, weights)
        previous = longest


def _spectral_suspects(schur: Array, size: int, r: int) -> Array:
    """Which variables may lie in a failing r×r block of G, by its spectrum.

    For c > 0 and P = (cI − G)₊ we have G ⪰ cI − P, so such a block holds c or more of P's trace.
    """
    values, vectors = np.linalg.eigh(schur)
    levels = values[values > 0][:: len(schur) // size][:_LEVELS, None]
    shares = np.maximum(levels - values, 0) @ (np.abs(vectors[:size]) ** 2).T
    with_each = shares + top_sums(shares, r - 1)[:, None]
    most = np.minimum(with_each, top_sums(shares, r)[:, None])
    rounding = 8 * r * len(schur) * _EPSILON * np.abs(values).max()
    return np.asarray((most >= levels - rounding).all(axis=0))
