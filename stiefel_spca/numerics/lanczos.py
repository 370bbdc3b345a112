"""Leading eigenvectors: of a matrix known only through its products, or of one written out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from stiefel_spca.algebra import Array, Field, dagger

_GUARDS = 2  # extra vectors, so that a near tie between eigenvalues k and k + 1 costs little
_BLOCKS_KEPT, _MOST_BLOCKS = 2, 4
_PROBE = 4  # products before the gap is judged


class Eigenpairs(NamedTuple):
    """The leading vectors; their values, and those of a few runners-up; whether they settled."""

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
    block = size if block is None or start is not None or _MOST_BLOCKS * size > p else block
    depth = -(-size // block)
    fresh = field.gaussian(np.random.default_rng(0), p, min(block, size))
    if start is not None:
        given = start.shape[1] // field.multiplicity
        fresh = field.join([start, field.columns(fresh, np.arange(given, size)) / p**0.5])
    basis = field.polar(fresh)
    images = product(basis)
    basis, images = _extended(field, product, basis, images, images, depth - 1)
    fresh_images = False
    for count in range(1, most_products + 1):
        if (width := basis.shape[1] // field.multiplicity) < size:  # a narrow block has run dry
            return Eigenpairs(basis, np.zeros(size), False)
        values, turn = field.principal(dagger(basis) @ images, min(width, _BLOCKS_KEPT * size))
        leading = field.columns(turn, np.arange(size))
        vectors, scales = basis @ leading, np.abs(values[:size])
        residuals, floors = images @ leading - vectors * field.spread(values[:size]), scales[0]
        if scales[k - 1] < precision**0.45 * scales[0]:
            # Images that were recombined carry the rounding of the largest, which swamps the small.
            if not fresh_images and count < most_products:
                basis, fresh_images = field.polar(basis @ turn), True
                images = product(basis)
                continue
            residuals = residuals - basis @ (dagger(basis) @ residuals)
            floors = np.sqrt(scales[0] * (scales + 1e4 * precision**2 * scales[0]))
        errors, fresh_images = field.lengths(residuals), False
        open_ = errors > tolerance * scales + 16 * precision * floors
        if count == most_products or not open_[:k].any():
            break
        if impatient and count >= _PROBE and size > k and scales[-1] > 0:
            rate = 2 * np.arcsinh(np.sqrt(max(scales[k - 1] / scales[-1] - 1, 0)))  # Chebyshev's
            if rate * depth * most_products < -np.log(tolerance):
                break
        if width >= _MOST_BLOCKS * size:
            basis, images = basis @ turn, images @ turn
        if block < size:  # all the residuals lie in one block's span
            fresh = residuals @ field.eigh(dagger(residuals) @ residuals, block)[1]
        else:
            fresh = field.columns(residuals, np.flatnonzero(open_))
        before, (basis, images) = basis, _extended(field, product, basis, images, fresh, depth)
        if basis is before:
            break
    return Eigenpairs(
        field.polar(field.columns(vectors, np.arange(k))), scales, not open_[:k].any()
    )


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
        fresh = orthonormal_extension(field, basis, fresh, 0.5)  # or errors grow step by step
        if fresh.shape[1] == 0:
            break
        basis, fresh = field.join([basis, fresh]), product(fresh)
        images = field.join([images, fresh])
    return basis, images


def top_eigenvectors(field: Field, matrix: Array, k: int) -> tuple[Array, Array]:
    """The k largest eigenvalues of a Hermitian matrix and their vectors, by LAPACK."""
    if len(matrix) < 6 * k * field.multiplicity or len(matrix) <= 24:  # then all are no dearer
        return field.eigh(matrix, k)
    wanted = (len(matrix) - k * field.multiplicity, len(matrix) - 1)
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=wanted, check_finite=False)
    if len(values) < k * field.multiplicity:  # LAPACK may lose some of a tie
        return field.eigh(matrix, k)
    return values[:: -field.multiplicity], field.basis(vectors[:, ::-1])


def orthonormal_extension(
    field: Field, basis: Array, candidates: Array, enough: float = 1e-2
) -> Array:
    """An orthonormal basis of what some columns add to an orthonormal `basis`.

    Where less than `enough` of a column's square is left, rounding was magnified: it goes again.
    """
    candidates = candidates / field.spread(field.lengths(candidates) + 1e-300)
    for _ in range(2):
        # A candidate may be magnified rounding, which over ℍ is no quaternion vector.
        candidates = field.structured(candidates - basis @ (dagger(basis) @ candidates))
        values, turn = field.eigh(dagger(candidates) @ candidates)
        kept = np.flatnonzero(values > 1e-12)
        candidates = candidates @ (field.columns(turn, kept) / field.spread(np.sqrt(values[kept])))
        if kept.size == 0 or values[kept[-1]] > enough:
            break
    return field.structured(candidates)
