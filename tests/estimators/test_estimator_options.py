"""Scales, weights, holes, structure and the choice of k, through the estimators."""

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("sklearn")

from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import stiefel_spca as spca
from stiefel_spca.estimators import ElasticNetPCA, QuaternionPCA2D, StiefelPCA, TRexPCA, stiefel
from stiefel_spca.factories import robust

X, TRUTH = spca.spiked_data(200, 24, 3, snr=30, nonzeros=4, seed=0)


def supports(components):
    return sorted(np.flatnonzero(row).tolist() for row in components)


@pytest.mark.parametrize("k", [2, 4, 6])
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_the_default_leaves_no_single_variable_on_standardised_tables(load, k):
    model = StiefelPCA(k, scale=True).fit(load().data)
    assert model.n_nonzero_.min() > 1
    assert model.n_nonzero_.sum() < 0.8 * model.components_.size


@pytest.mark.parametrize("k", [3, 4])
def test_the_default_leaves_no_single_gene(shared_data, k):
    counts = StiefelPCA(k).fit(np.load(shared_data("khan.npz"))["X_train"]).n_nonzero_
    assert counts.min() >= 10 and counts.sum() < 2308 * k / 2


def test_a_loud_column_does_not_set_the_weight_for_the_others():
    loud = np.c_[X, 1e4 * np.random.default_rng(0).standard_normal(200)]
    assert supports(StiefelPCA(4).fit(loud).components_[1:, :-1]) == supports(TRUTH.T)


def test_scaled_variances_are_those_of_scikit_learn():
    wine = load_wine().data
    ours, scaler = StiefelPCA(3, alpha=0, scale=True).fit(wine), StandardScaler().fit(wine)
    theirs = PCA(3).fit(wine / ours.scale_)
    np.testing.assert_allclose(ours.scale_, scaler.scale_, rtol=5e-3)
    np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_)
    np.testing.assert_allclose(
        ours.transform(wine), theirs.transform(wine / ours.scale_), atol=1e-5
    )


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9, 0.99])
def test_a_share_gives_the_k_of_scikit_learn(share):
    digits = load_digits().data
    assert (
        StiefelPCA(share, alpha=0).fit(digits).n_components_ == PCA(share).fit(digits).n_components_
    )


@pytest.mark.parametrize("kind", [StiefelPCA, ElasticNetPCA, TRexPCA])
@pytest.mark.parametrize("wanted", ["auto", 0.7])
def test_the_planted_k_is_chosen(kind, wanted):
    assert kind(wanted).fit(X).components_.shape == (3, 24)


@pytest.mark.parametrize("wanted", ["auto", 0.7])
def test_outliers_do_not_set_a_robust_k(wanted):
    dirty = X + np.outer(np.arange(200) < 20, np.full(24, 30))
    assert StiefelPCA(wanted, loss="truncated").fit(dirty).n_components_ == 3


def test_auto_warns_of_mere_noise_and_refuses_images():
    rng = np.random.default_rng(0)
    uncorrelated = np.linalg.qr(rng.standard_normal((100, 10)))[0]
    with pytest.warns(UserWarning, match="no component stands out"):
        assert StiefelPCA("auto").fit(uncorrelated).n_components_ == 1
    with pytest.raises(ValueError, match="not images"):
        QuaternionPCA2D("auto").fit(rng.random((5, 4, 4, 3)))


@pytest.mark.parametrize("kind", [StiefelPCA, ElasticNetPCA])
@pytest.mark.parametrize("n_nonzero", [None, 3, "auto"])
def test_whole_weights_are_repeated_rows(kind, n_nonzero):
    weights = np.random.default_rng(0).integers(0, 4, 200)
    weighted = kind(3, n_nonzero=n_nonzero, scale=True).fit(X, sample_weight=weights)
    repeated = kind(3, n_nonzero=n_nonzero, scale=True).fit(X.repeat(weights, axis=0))
    np.testing.assert_allclose(weighted.components_, repeated.components_, atol=1e-4)
    np.testing.assert_allclose(weighted.explained_variance_, repeated.explained_variance_, 1e-4)
    assert weighted.score(X, sample_weight=weights) == pytest.approx(
        repeated.score(X.repeat(weights, axis=0)), rel=1e-4
    )


def test_holes_and_corrupt_cells_are_found_and_filled():
    draws = np.random.default_rng(1).random(X.shape)
    holes, corrupt = draws < 0.1, draws > 0.97
    dirty = np.where(holes, np.nan, X + 40 * corrupt)
    model = StiefelPCA(3, loss="truncated", n_nonzero="auto", missing="fit", cells=True).fit(dirty)
    assert supports(model.components_) == supports(TRUTH.T)
    assert model.outlying_cells(dirty)[corrupt].mean() > 0.95
    errors = (model.impute(dirty) - X)[holes | corrupt]
    assert errors.std() < 0.7 * X.std()


def test_masked_cells_are_holes():
    holes = np.random.default_rng(1).random(X.shape) < 0.1
    masked = StiefelPCA(3, missing="fit").fit_transform(np.ma.masked_array(X, holes))
    plain = StiefelPCA(3, missing="fit").fit_transform(np.where(holes, np.nan, X))
    np.testing.assert_allclose(masked, plain)


def test_outliers_and_residuals_of_new_rows():
    model, new = StiefelPCA(3, n_nonzero=4, scale=True).fit(X[:150]), X[150:].copy()
    quiet = np.flatnonzero(~TRUTH.any(axis=1))[0]
    new[7, quiet] += 30
    assert model.outliers(new, rate=0.001).flagged.nonzero()[0].tolist() == [7]
    residuals = model.residuals(new)
    np.testing.assert_allclose(
        residuals, new - model.inverse_transform(model.transform(new)), atol=1e-10
    )


@pytest.mark.parametrize("settings", [{}, {"n_nonzero": 4}, {"n_nonzero": "auto"}], ids=str)
@pytest.mark.parametrize("penalty", ["l1", "l21"])
def test_non_negative_components(settings, penalty):
    if penalty == "l21" and settings.get("n_nonzero") == 4:
        settings = {"n_nonzero": 12}
    signs = np.where(TRUTH.sum(axis=1) < 0, -1, 1)
    model = StiefelPCA(3, loss="truncated", penalty=penalty, nonnegative=True, **settings)
    components = model.fit(X * signs).components_
    assert components.min() == 0
    assert supports(components) == supports(TRUTH.T)


def test_groups_go_by_name():
    names = [f"x{i}" for i in range(24)]
    labels = np.where(TRUTH.any(axis=1), np.abs(TRUTH).argmax(axis=1), 3 + np.arange(24) % 3)
    model = StiefelPCA(3, penalty="group-l1", groups=pd.Series(labels, names)[::-1])
    assert supports(model.fit(pd.DataFrame(X, columns=names)).components_) == supports(TRUTH.T)


@pytest.mark.parametrize("n_nonzero", [None, 4, "auto"])
def test_a_robust_problem_is_built_and_screened_once(monkeypatch, n_nonzero):
    calls = []

    def counted(function):
        return lambda *args, **options: calls.append(function) or function(*args, **options)

    monkeypatch.setattr(robust, "screened", counted(robust.screened))
    monkeypatch.setattr(stiefel, "robust_pca", counted(stiefel.robust_pca))
    model = StiefelPCA(3, loss="truncated", n_nonzero=n_nonzero).fit(X)
    assert len(calls) == 2
    direct = spca.solve(spca.robust_pca(X, 3, penalty=model.penalty_))
    np.testing.assert_allclose(model.components_, direct.loadings.T, atol=1e-4)
