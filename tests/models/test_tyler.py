"""Tyler's model, and the covariances that results give."""

import numpy as np
import pytest

import stiefel_spca as spca


def tyler(X, k, **options):
    return spca.solve(
        spca.probabilistic_pca(X, k, model="tyler", center=False, **options), tol=1e-9
    )


def unit_trace(matrix):
    return matrix / np.trace(matrix).real


@pytest.mark.parametrize("p", [6, 150])
@pytest.mark.parametrize("penalty", [None, spca.SmoothL1(0.05)])
def test_the_length_of_a_row_does_not_matter(field, penalty, p):
    X = spca.spiked_data(3 * p + 40, p, 2, field=field, seed=0)[0]
    lengths = np.random.default_rng(0).lognormal(0, 3, len(X))
    found, expected = (tyler(rows, 2, penalty=penalty) for rows in ((X.T * lengths).T, X))
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=1e-6)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_at_full_rank_it_is_the_plain_fixed_point(field):
    X, C = spca.spiked_data(80, 5, 2, field=field, seed=0)[0], np.eye(5)
    for _ in range(300):
        q = np.vecdot(X, np.linalg.solve(C, X.T).T).real
        C = unit_trace((X.T / q) @ X.conj())
    result = tyler(np.vstack([X, 0 * X[:2]]), 4)
    np.testing.assert_allclose(unit_trace(result.covariance()), C, atol=1e-8)
    assert result.cost == pytest.approx(np.linalg.slogdet(C).logabsdet + 5 * np.log(q).mean())


def test_it_takes_missing_cells_and_refuses_few_rows():
    X, truth = spca.spiked_data(300, 8, 2, snr=30, seed=0)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    problem = spca.probabilistic_pca(X, 2, model="tyler", missing="fit")
    assert spca.fraction_of_energy(spca.solve(problem).loadings, truth) > 0.99
    with pytest.raises(ValueError, match="more rows than columns"):
        tyler(np.nan_to_num(X[:8]), 2)


@pytest.mark.parametrize("factory", [spca.geometric_pca, spca.probabilistic_pca, spca.robust_pca])
def test_the_covariance_is_in_the_units_of_the_data(factory):
    X = spca.spiked_data(200, 5, 2, field="complex", seed=0)[0] * [1, 10, 100, 0.1, 1] + 7
    result = spca.solve(factory(X, 4, scale=True))
    np.testing.assert_allclose(result.covariance(), np.cov(X.T, bias=True), rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose([result.center, result.scale], [X.mean(axis=0), X.std(axis=0)])


def test_pca_reaches_the_cramer_rao_bound():
    (n, p, k), snr, losses = (400, 20, 3), 10, []
    for seed in range(30):
        X, truth = spca.spiked_data(n, p, k, snr=snr, field="complex", seed=seed)
        found = spca.solve(spca.geometric_pca(X, k)).loadings
        losses.append(1 - spca.fraction_of_energy(found, truth))
    assert np.mean(losses) == pytest.approx((p - k) * (1 + snr) / (n * snr**2), rel=0.08)
