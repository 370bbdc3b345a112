"""The search for supports against a plain search, an exhaustive one, and earlier results."""

import itertools

import numpy as np
import pandas as pd
import pytest

import stiefel_spca as spca
from stiefel_spca.algebra import field_named
from stiefel_spca.numerics.support import orthonormal_on_support
from support.plain_search import adjusted_share, exhaustive, plain_search, small_problem
from tests.derivatives import orthonormality_error

# Data, k, the count, and the adjusted share of the variance that the plain search reaches.
TABLE = [
    *(("breast_cancer", 3, m, v) for m, v in [(2, 0.9930), (4, 0.9985), (6, 0.9997)]),
    *(("breast_cancer scaled", 5, m, v) for m, v in [(3, 0.3540), (6, 0.5179), (10, 0.6694)]),
    *(("wine scaled", 4, m, v) for m, v in [(3, 0.5426), (5, 0.6374)]),
    *(("digits", 10, m, v) for m, v in [(5, 0.4965), (10, 0.5807)]),
    *(("returns", 10, m, v) for m, v in [(3, 0.7094), (5, 0.7547)]),
    ("returns scaled", 5, 4, 0.4434),
    ("khan", 4, 50, 0.1149),
    ("khan", 10, 20, 0.0987),
]


def table(name, shared_data):
    if name.startswith("khan"):
        X = np.load(shared_data("khan.npz"))["X_train"]
    elif name.startswith("returns"):
        X = pd.read_csv(shared_data("sp500_returns.csv"), index_col=0).to_numpy()
    else:
        X = getattr(pytest.importorskip("sklearn.datasets"), f"load_{name.split()[0]}")().data
    return X / X.std(axis=0) if name.endswith("scaled") else X


@pytest.mark.parametrize(("name", "k", "count", "plain"), TABLE)
def test_real_tables_against_the_plain_search(shared_data, name, k, count, plain):
    X = table(name, shared_data)
    U = spca.solve(spca.geometric_pca(X, k, penalty=spca.Cardinality(count))).loadings
    assert adjusted_share(X, U) >= plain - 1e-4
    assert np.count_nonzero(U, axis=0).max() <= count
    assert orthonormality_error(U) <= 1e-12


def test_the_table_is_what_the_plain_search_gives(shared_data):
    S = np.cov(table("wine scaled", shared_data).T)
    assert plain_search(S, 4, 3) == pytest.approx(0.5426, abs=1e-4)


def test_one_component_reaches_the_exhaustive_optimum():
    reached = 0
    for seed in range(50):
        X, count = small_problem(seed)
        S = np.cov(X.T)
        u = spca.solve(spca.geometric_pca(X, 1, penalty=spca.Cardinality(count))).loadings[:, 0]
        reached += u @ S @ u >= exhaustive(S, count) * (1 - 1e-8)
    assert reached >= 49


def test_overlapping_supports_do_as_well_as_the_rounded_axes():
    for seed in range(13):
        X = spca.spiked_data(60, 12, 2, nonzeros=4, outliers=0.1, seed=seed)[0]
        problem = spca.geometric_pca(X, 2, penalty=spca.Cardinality(7))
        searched, polished = (spca.solve(problem, m) for m in ("auto", "support-polish"))
        assert adjusted_share(X, searched.loadings) >= adjusted_share(X, polished.loadings) - 1e-6


@pytest.mark.parametrize("nonnegative", [False, True])
def test_rolling_refits_replace_variables_and_keep_the_order_and_signs(shared_data, nonnegative):
    returns = pd.read_csv(shared_data("sp500_returns.csv"), index_col=0)
    limit, rolled, shares = spca.Cardinality(4, nonnegative=nonnegative), [], []
    for first in range(0, 1000, 100):
        problem = spca.geometric_pca(returns[first : first + 250], 3, penalty=limit)
        rolled.append(spca.solve(problem, start=rolled[-1] if rolled else None))
        shares.append([r.explained_variance_ratio.sum() for r in (rolled[-1], spca.solve(problem))])
    warm, cold = np.transpose(shares)
    assert (warm > 0.9 * cold).all() and warm.mean() > 0.97 * cold.mean()
    assert len({(result.loadings != 0).tobytes() for result in rolled}) > 5
    overlaps = np.array([a.loadings.T @ b.loadings for a, b in itertools.pairwise(rolled)])
    diagonals = np.diagonal(overlaps, axis1=1, axis2=2)
    assert diagonals.min() >= -1e-12 and np.median(diagonals) > 0.8


def test_scales_weights_and_holes_decide_the_supports():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 12))
    X[:200, :3] += 3 * rng.standard_normal((200, 1))
    X[200:, 3:6] += 2 * rng.standard_normal((200, 1))
    X[:, 9:] *= 100
    X[rng.random(X.shape) < 0.1] = np.nan

    def support(**options):
        problem = spca.geometric_pca(X, 1, penalty=spca.Cardinality(3), missing="fit", **options)
        return spca.solve(problem).loadings.nonzero()[0].tolist()

    assert support() == [9, 10, 11]
    assert support(scale=True) == [0, 1, 2]
    assert support(scale=True, sample_weight=np.repeat([1, 20], 200)) == [3, 4, 5]


@pytest.mark.parametrize("k", [12, 56])
def test_a_point_is_made_orthonormal_on_supports_that_all_meet(k):
    rng = np.random.default_rng(0)
    near = np.linalg.qr(rng.standard_normal((300, k)))[0]
    near *= np.abs(near) > np.quantile(np.abs(near), 0.3)
    point = orthonormal_on_support(field_named("real"), near)
    assert orthonormality_error(point) <= 1e-13
    assert np.array_equal(point != 0, near != 0)
    assert np.linalg.norm(point - near) <= 0.1 * k**0.5
