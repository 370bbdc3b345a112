"""Non-negative loadings, and groups of variables."""

import pickle
from itertools import combinations

import autograd.numpy as anp
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import stiefel_spca as spca
from tests import hamilton
from tests.derivatives import orthonormality_error

SIGNED = [spca.L1(0.5, nonnegative=True), spca.Cardinality(5, nonnegative=True)]


def supports(loadings):
    kept = hamilton.quaternions(loadings).any(axis=2)
    return sorted(np.flatnonzero(column).tolist() for column in kept.T)


def positive_factors(seed=0, outliers=0.0):
    X, truth = spca.spiked_data(200, 40, 3, snr=20, nonzeros=5, outliers=outliers, seed=seed)
    return X * np.where(truth.sum(axis=1) < 0, -1, 1), np.abs(truth)


def correlated(seed, p):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((30, p)) @ rng.standard_normal((p, p))
    return X, np.cov(X.T, bias=True)


def positive_eigenvectors(S):
    """Each support whose leading eigenvector is positive: no other can hold the maximum."""
    for size in range(1, len(S) + 1):
        for support in combinations(range(len(S)), size):
            values, vectors = np.linalg.eigh(S[np.ix_(support, support)])
            if (vectors[:, -1] * vectors[0, -1] > 0).all():
                yield set(support), values[-1]


def test_non_negative_loadings_match_a_search_of_all_supports():
    reached = []
    for seed in range(12):
        X, S = correlated(seed, 7)
        found = list(positive_eigenvectors(S))
        cases = [
            (1, spca.Cardinality(3, nonnegative=True), max(v for s, v in found if len(s) <= 3)),
            (1, spca.L1(0, nonnegative=True), max(v for _, v in found)),
            (
                2,
                spca.L1(0, nonnegative=True),
                max(v + w for (s, v), (t, w) in combinations(found, 2) if not s & t),
            ),
        ]
        for k, penalty, best in cases:
            U = spca.solve(spca.geometric_pca(X, k, penalty=penalty)).loadings
            reached.append(np.trace(U.T @ S @ U) / best)
    np.testing.assert_allclose(reached, 1, rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_a_weight_on_non_negative_loadings_against_a_general_solver(seed):
    (X, S), rng = correlated(seed, 5), np.random.default_rng(seed)
    weight = 0.1 * np.trace(S)

    def cost(v):
        u = v / np.linalg.norm(v)
        return np.trace(S) - u @ S @ u + weight * u.sum()

    starts = [*np.eye(5), *rng.random((5, 5))]
    best = min(scipy.optimize.minimize(cost, v, bounds=[(1e-12, 1)] * 5).fun for v in starts)
    result = spca.solve(spca.geometric_pca(X, 1, penalty=spca.L1(weight, nonnegative=True)))
    assert result.cost == pytest.approx(cost(result.loadings[:, 0]))
    assert result.cost <= best * (1 + 1e-8)


@pytest.mark.parametrize(
    ("fit", "outliers", "penalty"),
    [
        (spca.geometric_pca, 0, spca.L1(3, nonnegative=True)),
        (spca.huber_pca, 0.05, SIGNED[0]),
        (spca.robust_pca, 0.2, spca.L1(3, nonnegative=True)),
        (spca.robust_pca, 0.2, SIGNED[1]),
        (spca.probabilistic_pca, 0, SIGNED[1]),
        (spca.geometric_pca, 0, spca.Cardinality(15, rows=True, nonnegative=True)),
    ],
)
def test_planted_positive_factors_are_found(fit, outliers, penalty):
    X, truth = positive_factors(outliers=outliers)
    result = spca.solve(fit(X, 3, penalty=penalty))
    assert supports(result.loadings) == supports(truth)
    assert not np.signbit(result.loadings).any()


@given(
    p=st.integers(3, 9),
    k=st.integers(1, 3),
    count=st.integers(0, 3),
    orders=st.sampled_from([0, 9]),
    weight=st.sampled_from([0, 0.3, 1e12]),
    seed=st.integers(0, 10**6),
)
def test_non_negative_loadings_are_feasible_and_stationary(p, k, count, orders, weight, seed):
    X = correlated(seed, p)[0] * np.logspace(0, orders, p)
    X = np.c_[X, X[:, 0], np.ones(30)]
    penalty = (spca.Cardinality if count else spca.L1)(count or weight, nonnegative=True)
    problem = spca.geometric_pca(X, k, penalty=penalty)
    result = spca.solve(problem)
    assert result.converged and problem.stationarity(result.point) <= 2e-6
    assert result.loadings.min() >= 0 and orthonormality_error(result.point) < 1e-12
    assert np.count_nonzero(result.loadings, axis=0).max() <= (count or p + 1)
    assert not result.loadings[-1].any()


@pytest.mark.parametrize("penalty", SIGNED, ids=repr)
def test_no_start_or_storage_brings_a_negative_loading(penalty):
    X, truth = positive_factors()
    problem, expected = spca.geometric_pca(X, 3, penalty=penalty), supports(truth)
    opposed = spca.solve(spca.geometric_pca(X, 3, penalty=spca.Langevin(-truth, 5)))
    results = [
        spca.solve(problem, start=opposed),
        spca.solve(problem, start="random", seed=0),
        spca.solve(problem, "support-polish", start=-truth),
        spca.solve(spca.geometric_pca(scipy.sparse.csr_array(X), 3, penalty=penalty)),
        spca.solve(
            spca.custom_problem(lambda U: -anp.sum((X @ U) ** 2) / 200, 40, 3, penalty=penalty)
        ),
    ]
    for result in results:
        assert result.loadings.min() == 0
        assert supports(result.loadings * (result.loadings > 0.2)) == expected


def test_a_point_that_leaves_out_a_helpful_variable_is_not_stationary():
    S = spca.Covariance([[1, 0.5, -0.5], [0.5, 1, 0], [-0.5, 0, 1]])
    problem = spca.geometric_pca(S, 1, penalty=spca.L1(0, nonnegative=True))
    assert problem.stationarity(np.eye(3, 1)) > 0.1
    assert problem.stationarity(np.array([[1], [1], [0]]) / 2**0.5) < 1e-12
    np.testing.assert_array_equal(problem.prox([[1], [-1], [2]], 1), [[1], [0], [2]])


@pytest.mark.parametrize("penalty", SIGNED, ids=repr)
def test_a_non_negative_path_keeps_its_signs(penalty):
    path = spca.penalty_path(spca.geometric_pca(positive_factors()[0][:, :16], 2, penalty=penalty))
    assert min(result.loadings.min() for result in path) == 0
    assert path.nonzeros[0].sum() > 8 and path.nonzeros[-1].tolist() == [1, 1]


def test_the_option_is_shown_and_stored_only_when_set():
    assert vars(spca.Cardinality(2, nonnegative=False)) == {"rows": False, "nonzeros": 2}
    assert repr(spca.L1(1, nonnegative=False)) == "L1(weight=1.0)"
    assert list(map(repr, SIGNED)) == [
        "L1(weight=0.5, nonnegative=True)",
        "Cardinality(5, nonnegative=True)",
    ]
    assert pickle.loads(pickle.dumps(SIGNED)) == SIGNED != [spca.L1(0.5), spca.Cardinality(5)]


@pytest.mark.parametrize("penalty", SIGNED, ids=repr)
def test_pairings_without_signs_are_refused(penalty):
    X = positive_factors()[0]
    with pytest.raises(ValueError, match="needs real data"):
        spca.geometric_pca(1j * X, 2, penalty=penalty)
    with pytest.raises(ValueError, match="regression model"):
        spca.elastic_net_pca(X, 2, penalty=penalty)
    with pytest.raises(ValueError, match="support-search"):
        spca.solve(spca.geometric_pca(X, 2, penalty=penalty), "proximal")


def grouped(field="real", outliers=0.0):
    X, truth = spca.spiked_data(200, 30, 3, nonzeros=5, outliers=outliers, field=field, seed=0)
    kept = hamilton.quaternions(truth).any(axis=2)
    return X, truth, np.where(kept.any(axis=1), kept.argmax(axis=1), 3 + np.arange(30) % 4)


@pytest.mark.parametrize("method", ["auto", "admm"])
def test_planted_groups_are_found(field, method):
    X, truth, labels = grouped(field, outliers=0.1)
    result = spca.solve(spca.robust_pca(X, 3, penalty=spca.GroupL1(2, labels)), method)
    assert supports(result.loadings) == supports(truth)
    assert orthonormality_error(result.point) < 1e-10


def test_groups_of_one_are_l1_and_one_group_is_pca():
    X = grouped()[0]
    singles, l1, whole, dense = (
        spca.solve(spca.geometric_pca(X, 3, penalty=penalty))
        for penalty in (spca.GroupL1(1, range(30)), spca.L1(1), spca.GroupL1(1, [0] * 30), None)
    )
    np.testing.assert_allclose(singles.loadings, l1.loadings, atol=1e-5)
    assert whole.cost == pytest.approx(dense.cost + 3)


@pytest.mark.parametrize("seed", range(4))
def test_a_weight_on_groups_against_a_search_of_all_sets_of_groups(seed):
    (X, S), labels = correlated(seed, 6), np.array([0, 1, 2, 0, 1, 2])
    weight = 0.12 * np.trace(S)

    def cost(v, kept):
        u = v * kept / np.linalg.norm(v * kept)
        return np.trace(S) - u @ S @ u + weight * np.sqrt(np.bincount(labels, u**2)).sum()

    sets = (np.isin(labels, s) for size in (1, 2, 3) for s in combinations(range(3), size))
    best = min(
        scipy.optimize.minimize(cost, np.linalg.eigh(S * np.outer(s, s))[1][:, -1], s).fun
        for s in sets
    )
    result = spca.solve(spca.geometric_pca(X, 1, penalty=spca.GroupL1(weight, labels)))
    assert result.cost == pytest.approx(cost(result.loadings[:, 0], 1))
    assert result.cost == pytest.approx(best, rel=1e-6)


def test_labelled_groups_go_by_name_and_along_a_path():
    X, truth, labels = grouped()
    names = [f"x{i}" for i in range(30)]
    frame, series = pd.DataFrame(X, columns=names), pd.Series(labels, names).astype(str)[::-1]
    for groups in (series, series.astype("category"), series.to_dict()):
        problem = spca.geometric_pca(frame, 3, penalty=spca.GroupL1(2, groups))
        assert supports(spca.solve(problem).loadings) == supports(truth)
    path = spca.penalty_path(problem)
    assert path.nonzeros[0].sum() == 90
    assert supports(path[-1].loadings) == supports(truth)
    with pytest.raises(ValueError, match=r"missing: .'x29'"):
        spca.geometric_pca(frame, 3, penalty=spca.GroupL1(2, series[1:]))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([0, 1], "2 labels for 30 features"),
        ([[0, 1], [1, 2, 3]], "one label for each column"),
        ({"bank": ["a", "b"], "oil": ["c", "d"]}, "one label for each column"),
        ("abc", "one label for each column"),
        (pd.Series(["a", None]), "no label at index 1"),
        ([1.0, np.nan], "no label at index 1"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        spca.geometric_pca(grouped()[0], 2, penalty=spca.GroupL1(1, groups))
