"""The tangent space, as a metric with a weight for each entry sees it."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from stiefel_spca.algebra import Array, dagger

Map = Callable[[Array], Array]

_MOST_UNKNOWNS = 1300  # the factorisation takes their cube


def multiplier_solver(point: Array, weights: Array) -> Map | None:
    """B ↦ the Hermitian Λ with herm(Uᴴ(weights ∘ UΛ)) = herm(B); None if that is out of reach.

    Weights that span many orders defeat conjugate gradients, so the system is factorised.
    """
    adjoint = np.ascontiguousarray(dagger(point))
    return _factorised(point, ((adjoint * column) @ point for column in weights.T))


def block_solver(point: Array, blocks: Array) -> Map | None:
    """F ↦ the tangent V that minimises Σ_j v_jᴴ blocks[j] v_j / 2 − ⟨F, V⟩; or None, likewise."""
    inverses = np.linalg.inv(blocks)
    solve = _factorised(point, dagger(point) @ inverses @ point)

    def each(force: Array) -> Array:
        return (inverses @ force.T[..., None])[..., 0].T

    return solve and (lambda force: each(force - point @ solve(dagger(point) @ each(force))))


def _factorised(point: Array, by_column: Iterable[Array]) -> Map | None:
    """B ↦ the Hermitian Λ for which the columns G_j Λ_j have the Hermitian part of B."""
    k, is_complex = point.shape[1], point.dtype.kind == "c"
    if (size := k * k if is_complex else k * (k + 1) // 2) > _MOST_UNKNOWNS:
        return None
    (places, units, pairs), grams = _hermitian_basis(k, is_complex), np.array(list(by_column))
    terms = (units.conj()[:, None, :, :, None] * grams * units[:, :, None, :]).real
    system: Array = np.bincount(pairs, terms.ravel(), size * size)
    system[:: size + 1] *= 1 + 1e-12
    factor, failed = dpotrf(system.reshape(size, size).T, overwrite_a=True, clean=False)

    def solve(side: Array) -> Array:
        totals = np.bincount(places.ravel(), (units.conj() * side.T).real.ravel(), size)
        return (dpotrs(factor, totals)[0][places] * units).sum(axis=0).T

    return None if failed else solve


@lru_cache(maxsize=4)
def _hermitian_basis(k: int, is_complex: bool) -> tuple[Array, Array, Array]:
    """Λ_ij = Σ_part units[part, j, i] · x[places[part, j, i]] for real unknowns x.

    The last array says where each pair of entries of one column lies in the flattened system.
    """
    i, j = np.indices((k, k))
    low, high = np.minimum(i, j), np.maximum(i, j)
    places, units = [high * (high + 1) // 2 + low], [np.ones((k, k))]
    if is_complex:
        places.append((k * (k + 1) // 2 + high * (high - 1) // 2 + low) * (i != j))
        units.append(1j * np.sign(i - j))
    stacked = np.array(places)
    pairs = stacked[:, None, :, :, None] * (stacked.max() + 1) + stacked[:, :, None, :]
    return stacked, np.array(units), pairs.ravel()
