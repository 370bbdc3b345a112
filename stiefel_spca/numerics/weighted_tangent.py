"""Projection on the tangent space in a metric that has a weight for each entry."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from stiefel_spca.algebra import Array, dagger

Map = Callable[[Array], Array]

_MOST_UNKNOWNS = 1300  # the cost of the factorisation is cubic in the unknowns
_MOST_COLUMNS = 128  # the k Gram matrices hold k³ numbers


def multiplier_solver(point: Array, weights: Array, damping: float = 1e-12) -> Map | None:
    """B ↦ the Hermitian Λ with herm(Uᴴ(weights ∘ UΛ)) = herm(B), or None if factorising fails.

    Weights that span many orders defeat conjugate gradients, so the system is factorised, with its
    diagonal raised by a share `damping`. Λ_ij is 0 for two columns with no weighted row in common.
    A system that is too large counts as a failure.
    """
    k = point.shape[1]
    adjoint = np.ascontiguousarray(dagger(point))
    weights = np.broadcast_to(weights, point.shape)
    if weights.all():
        grams = ((adjoint * column) @ point for column in weights.T)
        return _factorised(point, np.ones((k, k), bool), grams, damping)
    meets = np.abs(adjoint) @ (weights > 0) > 1e-15
    supports = zip(weights.T, map(np.flatnonzero, weights.T > 0), strict=True)
    grams = ((dagger(point[rows]) * column[rows]) @ point[rows] for column, rows in supports)
    return _factorised(point, meets | meets.T, grams, damping)


def block_solver(point: Array, blocks: Array) -> Map | None:
    """F ↦ the tangent V that minimises Σ_j v_jᴴ blocks[j] v_j / 2 − ⟨F, V⟩; or None, likewise."""
    inverses = np.linalg.inv(blocks)
    solve = gram_solver(point, dagger(point) @ inverses @ point)

    def each(force: Array) -> Array:
        return (inverses @ force.T[..., None])[..., 0].T

    if solve is None:
        return None
    return lambda force: each(force - point @ solve(dagger(point) @ each(force)))


def gram_solver(point: Array, grams: Array) -> Map | None:
    """B ↦ the Hermitian Λ whose columns grams[j] Λ_j have the Hermitian part of B; or None."""
    return _factorised(point, np.ones((len(grams), len(grams)), bool), grams, 1e-12)


def _factorised(point: Array, meets: Array, grams: Iterable[Array], damping: float) -> Map | None:
    """B ↦ the Hermitian Λ, zero off `meets`, whose columns G_j Λ_j have the Hermitian part of B."""
    k = len(meets)
    is_complex = point.dtype.kind == "c"
    count = np.count_nonzero(meets)
    size = count if is_complex else (count + np.count_nonzero(meets.diagonal())) // 2
    if not 0 < size <= _MOST_UNKNOWNS or k > _MOST_COLUMNS:
        return None
    places, units, entries, phases, pairs = _hermitian_basis(meets.tobytes(), k, is_complex)
    terms = (phases * np.array(list(grams)).take(entries)).real
    system: Array = np.bincount(pairs, terms.ravel(), size * size)
    system[:: size + 1] *= 1 + damping
    factor, failed = dpotrf(system.reshape(size, size).T, overwrite_a=True, clean=False)

    def solve(side: Array) -> Array:
        totals = np.bincount(places.ravel(), (units.conj() * side.T).real.ravel(), size)
        return (dpotrs(factor, totals)[0][places] * units).sum(axis=0).T

    return None if failed else solve


@lru_cache(maxsize=4)
def _hermitian_basis(pattern: bytes, k: int, is_complex: bool) -> tuple[Array, ...]:
    """Λ_ij = Σ_part units[part, j, i] · x[places[part, j, i]] for real unknowns x.

    After `places` and `units`, it returns what assembles the system for x: the flat indices of the
    entries of the stacked G_j that enter it, their factors, and their flat indices in the system.
    """
    meets = np.frombuffer(pattern, bool).reshape(k, k)
    i, j = np.indices((k, k))
    units = np.array([meets * 1.0, meets * 1j * np.sign(i - j)] if is_complex else [meets * 1.0])
    is_first = (units != 0) & (i <= j)
    places = is_first * (np.cumsum(is_first).reshape(units.shape) - 1)
    places = np.maximum(places, places.mT)
    column, a, b = np.nonzero(meets[:, :, None] & meets[:, None, :])
    phases = units[:, None, column, a].conj() * units[:, column, b]
    pairs = places[:, None, column, a] * np.count_nonzero(is_first) + places[:, column, b]
    return places, units, (column * k + a) * k + b, phases, pairs.ravel()
