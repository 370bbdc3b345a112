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


def noisy(p):
    return spca.spiked_data(1000, p, 3, snr=5, seed=0)[0]


@pytest.mark.parametrize("copies", [50, 60, 100])
def test_copies_of_a_row_are_refused_as_the_problem_is_built(copies):
    X = noisy(20)
    X[7 : 7 + copies] = X[7]
    with pytest.raises(ValueError, match=r"row 7 of X and its copies .* drop the copies"):
        spca.probabilistic_pca(X, 3, model="tyler")
    weights = np.r_[np.ones(7), copies, np.zeros(copies - 1), np.ones(993 - copies)]
    with pytest.raises(ValueError, match="row 7 of X and its copies"):
        spca.probabilistic_pca(noisy(20), 3, model="tyler", sample_weight=weights)


def test_fewer_copies_than_the_bound_and_copies_at_the_centre_are_fitted():
    X = noisy(20)
    expected = tyler(X, 3).explained_variance_ratio
    X[:30], X[30:330] = X[0], 0
    np.testing.assert_allclose(tyler(X, 3).explained_variance_ratio, expected, atol=0.05)


@pytest.mark.parametrize("p", [20, 150])
@pytest.mark.parametrize(("dimensions", "rows"), [(1, 150), (2, 300), (2, 950), (3, 1000)])
def test_many_rows_within_k_dimensions_are_refused(p, dimensions, rows):
    X = noisy(p)
    X[:rows] = np.random.default_rng(0).normal(size=(rows, dimensions)) @ X[:dimensions]
    with pytest.raises(ValueError, match=r"no maximum, .* within k=3 or fewer dimensions"):
        tyler(X, 3)


def test_copies_with_different_holes_are_refused():
    X = noisy(8)[:200]
    X[:60] = X[0]
    X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    with pytest.raises(ValueError, match="no maximum"):
        tyler(X, 2, missing="fit")


def test_a_source_far_above_the_noise_is_no_degeneracy():
    rng = np.random.default_rng(0)
    X, response = rng.normal(size=(400, 8)), np.ones((8, 1)) / 8**0.5
    X[:200] += 3000 * rng.normal(size=(200, 1)) @ response.T
    np.testing.assert_allclose(tyler(X, 1).loadings, response, atol=1e-3)
