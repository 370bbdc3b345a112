import numpy as np
import pytest

import stiefel_spca as spca

LOSSES = [spca.Truncated(), spca.Huber(), spca.Cauchy(), spca.GemanMcClure(), spca.Power(1)]
each_loss = pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)


def energy(problem, truth):
    return spca.fraction_of_energy(spca.solve(problem).loadings, truth)


def principal_axes(X, k):
    centred = X - X.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred.conj())[1][:, -k:]


@pytest.mark.parametrize(("share", "onr"), [(0, 10), (0.2, 10), (0.4, 10), (0.2, 100), (0.4, 100)])
def test_the_default_matches_pca_of_the_inliers(share, onr):
    inliers = round(100 * (1 - share))
    X, truth = spca.spiked_data(100, 100, 10, outliers=share, onr=onr, field="complex", seed=0)
    result = spca.solve(spca.robust_pca(X, 10))
    ceiling = spca.fraction_of_energy(principal_axes(X[:inliers], 10), truth)
    assert spca.fraction_of_energy(result.loadings, truth) > ceiling - 0.01
    assert not result.parameters["sample_weights"][inliers:].any()


@each_loss
def test_robustness_costs_little_on_clean_data(loss):
    X, truth = spca.spiked_data(100, 100, 10, field="complex", seed=1)
    plain = spca.fraction_of_energy(principal_axes(X, 10), truth)
    assert energy(spca.robust_pca(X, 10, loss=loss), truth) > plain - 0.03


@pytest.mark.parametrize("loss", [spca.Cauchy(), spca.GemanMcClure()], ids=repr)
def test_few_samples_are_not_locked_onto(loss):
    X, truth = spca.spiked_data(25, 100, 10, seed=1)
    plain = spca.fraction_of_energy(principal_axes(X, 10), truth)
    assert energy(spca.robust_pca(X, 10, loss=loss), truth) > plain - 0.03


def test_octane_samples_with_alcohol_are_the_farthest(shared_data):
    spectra = np.loadtxt(shared_data("octane.csv"), delimiter=",", skiprows=1)[:, 3:]
    result = spca.solve(spca.robust_pca(spectra, 2))
    alcohol = [25, 26, 36, 37, 38, 39]
    assert sorted(np.argsort(-result.distances(spectra))[:6] + 1) == alcohol
    assert list(np.flatnonzero(result.parameters["sample_weights"] == 0) + 1) == alcohol


def test_the_default_threshold_follows_its_formula():
    X, _ = spca.spiked_data(80, 6, 2, outliers=0.1, seed=0)
    axes = np.linalg.svd(X / np.linalg.norm(X, axis=1, keepdims=True))[2][:2]
    roots = np.cbrt(np.sum((X - X @ axes.T @ axes) ** 2, axis=1))
    middle = np.median(roots)
    result = spca.solve(spca.robust_pca(X, 2, center=False, inlier_fraction=None))
    assert result.parameters["squared_threshold"] == pytest.approx(
        (middle + 3 * 1.4826 * np.median(abs(roots - middle))) ** 3, rel=1e-3
    )


@each_loss
@pytest.mark.parametrize("k", [3, 5])
def test_noiseless_data_is_fitted_exactly(loss, k):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 12))
    assert spca.solve(spca.robust_pca(X, k, loss=loss)).distances(X).max() < 1e-10


def test_noiseless_inliers_are_recovered_among_outliers():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(80, 3)) @ rng.normal(size=(3, 12)), rng.normal(size=(30, 12))])
    assert spca.solve(spca.robust_pca(X, 3, center=False)).distances(X[:80]).max() < 1e-5


@each_loss
def test_a_majority_of_identical_rows_does_not_collapse_the_scale(loss):
    X, truth = spca.spiked_data(100, 12, 3, snr=30, seed=0)
    problem = spca.robust_pca(np.vstack([X, np.full((150, 12), 0.01)]), 3, loss=loss)
    assert energy(problem, truth) > 0.98


def test_copies_of_an_uncentred_row_count_once_in_the_threshold():
    X, _ = spca.spiked_data(100, 12, 3, seed=0)
    result = spca.solve(spca.robust_pca(np.vstack([X, np.tile(X[0], (150, 1))]), 3, center=False))
    assert result.parameters["sample_weights"][:100].mean() > 0.95


@pytest.mark.parametrize(
    "penalty",
    [
        spca.SmoothL1(1e5),
        spca.SmoothL21(1e4),
        spca.SmoothL0(1e3),
        spca.L1(3e3),
        spca.L21(1e4),
        spca.Cardinality(3),
        spca.Cardinality(5, rows=True),
        spca.Bingham(np.eye(20, 3), 2e4),
        spca.Langevin(np.eye(20, 3), 2e4),
    ],
    ids=lambda penalty: type(penalty).__name__,
)
def test_the_threshold_follows_a_penalty_far_from_the_data(penalty):
    X, _ = spca.spiked_data(150, 20, 3, snr=1e4, outliers=0.2, onr=1e6, seed=0)
    weights = spca.solve(spca.robust_pca(X, 3, penalty=penalty)).parameters["sample_weights"]
    assert weights[:120].mean() > 0.85
    assert not weights[120:].any()


def test_a_flat_cost_is_not_reported_as_converged():
    X, _ = spca.spiked_data(50, 20, 3, snr=1e4, seed=0)
    padded = np.vstack([X, np.zeros((10, 20))])
    with pytest.warns(spca.ConvergenceWarning, match="0 distinct samples"):
        result = spca.solve(
            spca.robust_pca(padded, 3, center=False, inlier_fraction=None), start="random", seed=0
        )
    assert not result.converged


@pytest.mark.parametrize(("loss", "power"), list(zip(LOSSES, [2, 1, 2, 2, 1], strict=True)))
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_units_do_not_matter(loss, power, scale):
    X, _ = spca.spiked_data(60, 10, 2, outliers=0.1, nonzeros=3, seed=0)
    plain, scaled = (
        spca.solve(spca.robust_pca(X * s, 2, loss=loss, penalty=spca.SmoothL1(0.05 * s**power)))
        for s in (1, scale)
    )
    assert scaled.loadings == pytest.approx(plain.loadings, abs=1e-6)
    assert scaled.cost == pytest.approx(plain.cost * scale**power, rel=1e-8, abs=0)
    assert scaled.iterations == plain.iterations
