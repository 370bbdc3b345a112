"""Leading eigenvectors: of a matrix known only through its products, or of one written out."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from stiefel_spca.algebra import Array, Field, dagger

_GUARDS = 2  # extra vectors, so that a near tie between eigenvalues k and k + 1 costs little
_MOST_BLOCKS = 4  # the basis is restarted once it has this many blocks
_BLOCKS_KEPT = 2  # blocks of Ritz vectors that a restart keeps
_PROBE = 4  # products before the gap is judged


class Eigenpairs(NamedTuple):
    """The leading eigenvectors, their eigenvalues and the next few, and whether they converged."""

    vectors: Array
    values: Array
    settled: bool


def leading_eigenpairs(
    field: Field,
    product: Callable[[Array], Array],
    p: int,
    k: int,
    *,
    tolerance: float,
    most_products: int,
    precision: float = 2.3e-16,
    start: Array | None = None,
    block: int | None = None,
    impatient: bool = False,
) -> Eigenpairs:
    """The top k eigenvectors of a positive semi-definite M, by restarted block Lanczos.

    It stops once ‖Mu − λu‖ ≤ tolerance · λ for each of them, as far as `precision` allows, or
    after `most_products` products MV with about k vectors. If `impatient`, it stops as soon as the
    gap shows that those will not be enough. A narrower `block` needs more products and fewer
    vectors in all, but finds no more copies of one eigenvalue than its width.
    """
    size = min(p, k + _GUARDS)
    if block is None or start is not None or _MOST_BLOCKS * size > p:
        block = size
    depth = math.ceil(size / block)
    fresh = field.gaussian(np.random.default_rng(0), p, min(block, size))
    if start is not None:
        given = start.shape[1] // field.multiplicity
        fresh = field.join([start, field.columns(fresh, np.arange(given, size)) / p**0.5])
    basis = field.polar(fresh)
    images = product(basis)
    basis, images = _extended(field, product, basis, images, images, depth - 1)
    fresh_images = False
    for count in range(1, most_products + 1):
        width = basis.shape[1] // field.multiplicity
        if width < size:  # the Krylov space of a narrow block has too few dimensions
            return Eigenpairs(basis, np.zeros(size), False)
        values, turn = field.principal(dagger(basis) @ images, min(width, _BLOCKS_KEPT * size))
        leading = field.columns(turn, np.arange(size))
        vectors = basis @ leading
        scales = np.abs(values[:size])
        residuals = images @ leading - vectors * field.spread(values[:size])
        floors = scales[0]
        if scales[k - 1] < precision**0.45 * scales[0]:
            # A linear combination of images carries the rounding error of the largest eigenvalue,
            # which would hide the small ones. So the Ritz vectors are multiplied by M afresh.
            if not fresh_images and count < most_products:
                basis = field.polar(basis @ turn)
                images = product(basis)
                fresh_images = True
                continue
            residuals = residuals - basis @ (dagger(basis) @ residuals)
            floors = np.sqrt(scales[0] * (scales + 1e4 * precision**2 * scales[0]))
        fresh_images = False
        unconverged = field.lengths(residuals) > tolerance * scales + 16 * precision * floors
        if count == most_products or not unconverged[:k].any():
            break
        if impatient and count >= _PROBE and size > k and scales[-1] > 0:
            # The rate of convergence that Chebyshev polynomials give for this gap.
            rate = 2 * np.arcsinh(np.sqrt(max(scales[k - 1] / scales[-1] - 1, 0)))
            if rate * depth * most_products < -np.log(tolerance):
                break
        if width >= _MOST_BLOCKS * size:
            basis, images = basis @ turn, images @ turn
        if block < size:  # all the residuals lie in one block's span
            fresh = residuals @ field.eigh(dagger(residuals) @ residuals, block)[1]
        else:
            fresh = field.columns(residuals, np.flatnonzero(unconverged))
        before = basis
        basis, images = _extended(field, product, basis, images, fresh, depth)
        if basis is before:
            break
    vectors = field.polar(field.columns(vectors, np.arange(k)))
    return Eigenpairs(vectors, scales, settled=not unconverged[:k].any())


def _extended(
    field: Field,
    product: Callable[[Array], Array],
    basis: Array,
    images: Array,
    fresh: Array,
    depth: int,
) -> tuple[Array, Array]:
    """The basis and its images, after so many further blocks of the Krylov space of `fresh`."""
    for _ in range(depth):
        # The strict bound keeps the loss of orthogonality from growing from block to block.
        fresh = orthonormal_extension(field, basis, fresh, enough=0.5)
        if fresh.shape[1] == 0:
            break
        basis = field.join([basis, fresh])
        fresh = product(fresh)
        images = field.join([images, fresh])
    return basis, images


def top_eigenvectors(field: Field, matrix: Array, k: int) -> tuple[Array, Array]:
    """The k largest eigenvalues of a Hermitian matrix and their vectors, by LAPACK."""
    # For a small matrix, or a large share of its spectrum, the full decomposition is as fast.
    if len(matrix) < 6 * k * field.multiplicity or len(matrix) <= 24:
        return field.eigh(matrix, k)
    wanted = (len(matrix) - k * field.multiplicity, len(matrix) - 1)
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=wanted, check_finite=False)
    if len(values) < k * field.multiplicity:  # LAPACK may return too few if eigenvalues tie
        return field.eigh(matrix, k)
    return values[:: -field.multiplicity], field.basis(vectors[:, ::-1])


def orthonormal_extension(
    field: Field, basis: Array, candidates: Array, enough: float = 1e-2
) -> Array:
    """An orthonormal basis of what some columns add to an orthonormal `basis`.

    If the projection leaves less than `enough` of a squared norm, normalising magnifies its
    rounding error, so the projection is repeated.
    """
    candidates = candidates / field.spread(field.lengths(candidates) + 1e-300)
    for _ in range(2):
        # A candidate may consist of rounding errors, which over ℍ lack the adjoint's structure.
        candidates = field.structured(candidates - basis @ (dagger(basis) @ candidates))
        values, turn = field.eigh(dagger(candidates) @ candidates)
        kept = np.flatnonzero(values > 1e-12)
        candidates = candidates @ (field.columns(turn, kept) / field.spread(np.sqrt(values[kept])))
        if kept.size == 0 or values[kept[-1]] > enough:
            break
    return field.structured(candidates)
