import numpy as np
import pytest
from scipy import sparse

import stiefel_spca as spca
from stiefel_spca.data.storage.reading import read_rows
from tests.data.storages import FITS, half_empty


def single(X):
    return X.astype(np.complex64 if np.iscomplexobj(X) else np.float32)


def double(X):
    return X.astype(np.result_type(X, float))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit", FITS)
def test_every_fit_reaches_its_default_tolerance(fit, store):
    X = single(half_empty())
    result, expected = spca.solve(FITS[fit](store(X))), spca.solve(FITS[fit](double(X)), tol=1e-10)
    assert result.converged
    np.testing.assert_allclose(result.loadings, expected.loadings, atol=2e-3)
    assert result.cost == pytest.approx(expected.cost, rel=1e-4)


def test_storage_and_scores_stay_single_and_loadings_orthonormal(field):
    X = single(half_empty(field))
    problem = spca.huber_pca(X, 2)
    result = spca.solve(problem)
    assert problem._model.fit.table.block(0).rows.dtype == np.float32
    assert result.transform(X).dtype == X.dtype
    gram = result.point.conj().T @ result.point
    np.testing.assert_allclose(gram, np.eye(len(gram)), atol=1e-13)


def test_converged_holds_when_checked_in_double_precision(field):
    X = single(spca.spiked_data(3000, 40, 3, snr=2, outliers=0.1, field=field, seed=0)[0] + 300)
    problem = spca.huber_pca(X, 3)
    result = spca.solve(problem)
    threshold = result.parameters["squared_threshold"]
    exact = spca.huber_pca(double(X), 3, center=problem.center, squared_threshold=threshold)
    gradient, scale = exact.riemannian_gradient(result.point), exact.majoriser(result.point)
    assert result.converged
    assert np.linalg.norm(gradient) <= 1.05e-5 * np.linalg.norm(scale)


def test_a_tolerance_out_of_reach_is_not_reported_as_reached():
    with pytest.warns(spca.ConvergenceWarning):
        result = spca.solve(spca.huber_pca(single(half_empty()), 2), tol=1e-12)
    assert not result.converged
    assert result.iterations < 200


def test_a_million_samples_with_a_large_mean_are_summed_accurately():
    X = single(np.random.default_rng(0).normal(size=(10**6, 3)) * [3, 2, 1] + 1e4)
    problem = spca.geometric_pca(X, 1)
    np.testing.assert_allclose(problem.center, double(X).mean(axis=0), rtol=1e-12)
    variances = np.linalg.eigvalsh(np.cov(double(X).T, bias=True))
    assert spca.solve(problem).cost == pytest.approx(variances[:2].sum(), rel=1e-6)


def test_centred_rows_are_right_to_their_last_place_however_large_the_centre():
    X = single(np.random.default_rng(0).normal(size=(500, 8)) + 10.0 ** np.arange(8))
    center = double(X).mean(axis=0)
    rows = read_rows(X)[0].shifted(center).block(0).dense()
    np.testing.assert_allclose(rows, X - center, rtol=2.0**-22)
