"""Block Lanczos: spare vectors in the null space, long runs, and wide sparse tables."""

import numpy as np
import pytest
from scipy import sparse

import stiefel_spca as spca
from stiefel_spca.algebra import field_named
from stiefel_spca.numerics.lanczos import leading_eigenpairs, orthonormal_extension
from tests.derivatives import orthonormality_error


@pytest.mark.parametrize("k", [22, 23, 24, 26])
def test_k_near_the_rank_takes_a_few_products(field, k):
    field, rank, p = field_named(field), 24, 300
    for seed in range(3):
        factor, calls = field.gaussian(np.random.default_rng(seed), p, rank), []

        def product(matrix, factor=factor, calls=calls):
            calls.append(1)
            return field.structured(factor @ (factor.conj().T @ matrix))

        found = leading_eigenpairs(field, product, p, k, tolerance=1e-9, most_products=60)[0]
        best = np.linalg.svdvals(factor)[: k * field.multiplicity]
        assert len(calls) <= 4
        assert np.linalg.norm(factor.conj().T @ found) == pytest.approx(np.linalg.norm(best), 1e-12)


def test_noise_extends_a_quaternion_basis_orthonormally():
    field, rng = field_named("quaternion"), np.random.default_rng(0)
    basis = field.polar(field.gaussian(rng, 20, 3))
    noise = (rng.standard_normal((40, 8)) + 1j * rng.standard_normal((40, 8))) / 9
    fresh = orthonormal_extension(field, basis, noise)
    assert fresh.shape == (40, 8)
    assert orthonormality_error(field.join([basis, fresh])) < 1e-13


@pytest.mark.parametrize("block", [2, 8])
def test_narrow_blocks_settle_on_a_flat_spectrum(block):
    values = np.linspace(1, 0, 600)[:, None] ** 0.5
    found = leading_eigenpairs(
        field_named("real"), values.__mul__, 600, 50, tolerance=1e-7, most_products=30, block=block
    )
    assert found.settled
    assert found.values[:50] == pytest.approx(values[:50, 0], rel=1e-10)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_wide_sparse_table_with_weights_has_the_axes_of_the_svd(dtype):
    rng = np.random.default_rng(0)
    cells = rng.exponential(size=(200, 3000)) * (rng.random((200, 3000)) < 0.02)
    X = cells * (np.exp(6j * rng.random(cells.shape)) if dtype is complex else 1)
    weights = rng.integers(0, 3, 200)
    result = spca.solve(spca.geometric_pca(sparse.csr_array(X), 5, sample_weight=weights))
    rows = np.repeat(X, weights, axis=0)
    axes = np.linalg.svd((rows - rows.mean(axis=0)).T, full_matrices=False)[0][:, :5]
    assert result.iterations == 0
    assert np.abs(np.vecdot(axes, result.loadings, axis=0)) == pytest.approx(1, abs=1e-8)
