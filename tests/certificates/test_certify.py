"""`certify` as users meet it: published optima, what it says, and what it refuses."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import stiefel_spca as spca
from tests.certificates.exhaustive import best_shared, covariance

X = spca.spiked_data(60, 8, 2, nonzeros=3, seed=0)[0]
THREE = spca.Cardinality(3)


def certified(problem, **options):
    return spca.certify(problem, spca.solve(problem), **options)


@pytest.mark.parametrize(("m", "published"), [(5, 3.40615), (10, 4.17264)])
def test_the_published_optima_of_pitprops(shared_data, m, published):
    S = spca.Covariance(pd.read_csv(shared_data("pitprops.csv"), index_col=0))
    found = certified(spca.geometric_pca(S, 1, penalty=spca.Cardinality(m)))
    assert found.optimal
    assert 13 * found.bound == pytest.approx(published, abs=1e-5)
    assert "the best possible" in str(found)


def test_the_sentence_rounds_towards_what_is_proved():
    text = str(spca.Certificate(0.48799, 0.50001, False))
    assert "at least 97.5% of the most" in text
    assert "none can pass 50.01%" in text


def test_better_supports_are_named_and_offered():
    S = spca.Covariance(np.kron(np.diag([3.0, 2, 1]), 0.2 * np.eye(2) + 0.8))
    problem = spca.geometric_pca(S, 2, penalty=spca.Cardinality(2))
    weak = spca.solve(problem, start=np.kron(np.eye(3)[:, [0, 2]], np.ones((2, 1))) / 2**0.5)
    found = pickle.loads(pickle.dumps(spca.certify(problem, weak)))
    assert found.value == pytest.approx(4 * 1.8 / 12)
    assert found.better.explained_variance_ratio.sum() == pytest.approx(5 * 1.8 / 12)
    assert "better supports, with 75.00%" in str(found)
    assert spca.certify(problem, found.better).better is None


def test_a_robust_fit_is_judged_on_its_kept_rows():
    dirty = np.vstack([X, X[:6] + 100])
    problem = spca.robust_pca(dirty, 1, penalty=THREE)
    result = spca.solve(problem)
    kept = dirty[result.parameters["sample_weights"] > 0]
    assert len(kept) <= len(X)
    optimum = best_shared(*covariance(kept - kept.mean(axis=0)), 1, 3)
    assert spca.certify(problem, result).bound == pytest.approx(optimum, rel=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_scales_and_weights_in_any_storage(form):
    weights = np.arange(60) % 3
    rows = X.repeat(weights, axis=0)
    optimum = best_shared(*covariance((rows - rows.mean(axis=0)) / rows.std(axis=0)), 1, 3)
    problem = spca.geometric_pca(form(X), 1, penalty=THREE, scale=True, sample_weight=weights)
    assert certified(problem).bound == pytest.approx(optimum, rel=1e-8)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    result = spca.solve(spca.geometric_pca(frame, 1, penalty=THREE))
    assert spca.certify(spca.geometric_pca(frame.iloc[:, ::-1], 1, penalty=THREE), result).optimal


def test_non_negative_loadings_get_the_bound_of_free_signs():
    found = certified(spca.geometric_pca(X, 1, penalty=spca.Cardinality(3, nonnegative=True)))
    assert found.bound == pytest.approx(best_shared(*covariance(X - X.mean(axis=0)), 1, 3))
    assert found.better is None or found.better.loadings.min() >= 0


def test_the_estimator_gives_the_same_certificate():
    from stiefel_spca.estimators import StiefelPCA

    found = StiefelPCA(2, n_nonzero=3, scale=True).fit(X).certify(X)
    expected = certified(spca.geometric_pca(X, 2, penalty=THREE, scale=True))
    assert (found.value, found.bound) == pytest.approx((expected.value, expected.bound), rel=1e-3)
    with pytest.raises(ValueError, match="fit with n_nonzero"):
        StiefelPCA(2).fit(X).certify(X)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: spca.huber_pca(X, 2, penalty=THREE), "not least squares"),
        (lambda: spca.elastic_net_pca(X, 2, penalty=THREE), "not least squares"),
        (lambda: spca.geometric_pca(X, 2), "penalty=None"),
        (lambda: spca.geometric_pca(X, 2, penalty=THREE + spca.SmoothL1(0.1)), "only penalty"),
        (lambda: spca.geometric_pca(X, 2, penalty=spca.L1(1, nonnegative=True)), "only penalty"),
        (lambda: spca.geometric_pca(X, 1, penalty=THREE), r"of shape \(8, 1\)"),
        (lambda: spca.geometric_pca(X, 2, penalty=spca.Cardinality(2)), "within Cardinality"),
        (
            lambda: spca.geometric_pca(np.where(X > 2, np.nan, X), 2, penalty=THREE, missing="fit"),
            "missing",
        ),
    ],
)
def test_other_problems_are_refused_by_name(build, message):
    result = spca.solve(spca.geometric_pca(X, 2, penalty=THREE))
    with pytest.raises(ValueError, match=message):
        spca.certify(build(), result)


def test_too_many_features_are_refused_before_memory_is_spent():
    wide = np.random.default_rng(0).normal(size=(4, 20_000))
    problem = spca.geometric_pca(wide, 1, penalty=THREE)
    result = spca.solve(problem)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="p=20000 features"):
            spca.certify(problem, result)
        assert tracemalloc.get_traced_memory()[1] < 1e7
    finally:
        tracemalloc.stop()
