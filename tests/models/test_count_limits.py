"""Shared rows, a total budget, and counts on a covariance."""

import pickle

import numpy as np
import pytest

import stiefel_spca as spca
from stiefel_spca.algebra import field_of
from tests.certificates.exhaustive import FIELDS, best_shared, covariance, samples


def solved(X, k, limit, **options):
    return spca.solve(spca.geometric_pca(X, k, penalty=limit, **options))


def counts(result):
    field = field_of(result.loadings)
    return np.count_nonzero(field.moduli(result.point), axis=0).tolist()


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize(("kind", "k", "m"), [("plain", 2, 4), ("flat", 3, 5), ("scaled", 2, 3)])
def test_shared_rows_reach_the_exhaustive_optimum(field, kind, k, m):
    X = samples(1, field, kind, 10)
    result = solved(X, k, spca.Cardinality(m, rows=True), center=False)
    assert result.converged
    assert result.explained_variance_ratio.sum() == pytest.approx(best_shared(*covariance(X), k, m))


def test_shared_rows_beyond_the_features_whose_covariance_is_formed():
    X, truth = spca.spiked_data(150, 4000, 2, nonzeros=5, snr=50, seed=0)
    result = solved(X, 2, spca.Cardinality(10, rows=True))
    assert np.array_equal(result.loadings.any(axis=1), truth.any(axis=1))


def unequal_factors():
    """Eight variables that correlate at 0.9, four at 0.5, and four at 0.3."""
    labels = np.repeat([0.9, 0.5, 0.3], [8, 4, 4])
    return spca.Covariance((labels == labels[:, None]) * labels + np.diag(1 - labels))


@pytest.mark.parametrize(
    ("total", "least", "expected"), [(13, 1, [8, 4, 1]), (12, 2, [8, 2, 2]), (3, 1, [1, 1, 1])]
)
def test_a_budget_goes_where_it_explains_most(total, least, expected):
    result = solved(unequal_factors(), 3, spca.Cardinality(total, total=True, least=least))
    assert result.converged
    assert counts(result) == expected
    optimum = sum(1 + (m - 1) * rho for m, rho in zip(expected, [0.9, 0.5, 0.3], strict=True))
    assert result.explained_variance_ratio.sum() == pytest.approx(optimum / 16)


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("seed", range(2))
def test_a_budget_is_kept_and_never_loses_to_equal_counts(field, seed):
    X = samples(seed, field, "plain", 9)
    shared, equal = solved(X, 3, spca.Cardinality(9, total=True)), solved(X, 3, spca.Cardinality(3))
    assert sum(counts(shared)) <= 9
    assert np.allclose(shared.point.conj().T @ shared.point, np.eye(shared.point.shape[1]))
    assert shared.explained_variance_ratio.sum() >= equal.explained_variance_ratio.sum() - 1e-12


def test_a_budget_in_other_fits_paths_and_restarts():
    X, limit = spca.spiked_data(80, 12, 2, nonzeros=3, seed=0)[0], spca.Cardinality(7, total=True)
    problem = spca.huber_pca(X, 2, penalty=limit)
    first = spca.solve(problem)
    for start in (first, first.loadings, "random"):
        assert sum(counts(spca.solve(problem, start=start))) == 7
    assert sum(counts(spca.solve(spca.quadratic_problem(-np.cov(X.T), 2, penalty=limit)))) <= 7
    path = spca.penalty_path(spca.geometric_pca(X, 2, penalty=limit))
    assert path.nonzeros.sum(axis=1)[[0, -1]].tolist() == [24, 2]
    assert pickle.loads(pickle.dumps(limit)) == limit != spca.Cardinality(7)


def test_the_estimator_shares_out_a_budget():
    from stiefel_spca.estimators import StiefelPCA

    X = np.random.default_rng(0).multivariate_normal(np.zeros(16), unequal_factors().S, 3000)
    model = StiefelPCA(3, n_nonzero=12, total=True, least=2).fit(X)
    assert model.n_nonzero_.tolist() == [8, 2, 2]
    assert repr(model.penalty_) == "Cardinality(12, total=True, least=2)"
    with pytest.raises(ValueError, match="share out n_nonzero"):
        StiefelPCA(3, total=True).fit(X)


@pytest.mark.parametrize(
    ("nonzeros", "options", "message"),
    [
        (5, {"total": True, "least": 2}, "ask for at least 6"),
        (49, {"total": True}, "ask for at most 48"),
        ([4, 4, 4], {"total": True}, "pass one integer"),
        (6, {"total": True, "rows": True}, "does not go with rows"),
        (6, {"total": True, "nonnegative": True}, "does not go with nonnegative"),
        (6, {"least": 2}, "pass total=True"),
        (6, {"total": True, "least": 0}, "least=0"),
    ],
)
def test_budgets_that_make_no_sense_are_refused(nonzeros, options, message):
    with pytest.raises(ValueError, match=message):
        solved(unequal_factors(), 3, spca.Cardinality(nonzeros, **options))


def test_the_regression_model_refuses_a_budget():
    with pytest.raises(ValueError, match="does not suit the regression model"):
        spca.elastic_net_pca(unequal_factors(), 2, penalty=spca.Cardinality(6, total=True))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("largest_formed", [3200, 400])
def test_the_number_of_samples_does_not_change_the_supports(monkeypatch, largest_formed):
    monkeypatch.setattr("stiefel_spca.tuning.LARGEST_FORMED", largest_formed)
    S = np.corrcoef(spca.spiked_data(300, 450, 3, nonzeros=5, snr=2, seed=0)[0].T)
    unknown, known = (solved(spca.Covariance(S, n), 2, spca.Cardinality(5)) for n in (None, 300))
    assert np.allclose(unknown.loadings, known.loadings)
