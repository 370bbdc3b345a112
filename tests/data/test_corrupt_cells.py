"""`cells=True`, on tables whose corrupt cells are known."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy import stats

import stiefel_spca as spca
from stiefel_spca.robust.cells import CORRUPT, SUSPECT
from stiefel_spca.robust.scales import MEDIAN_MODULUS
from support.dirty import Faults, degrees, dirty_table


def spoiled(whole, corrupt, missing=0.0, size=6):
    rng, X = np.random.default_rng(1), whole.copy()
    holes = rng.random(X.shape[:2]) < missing
    bad = (rng.random(X.shape[:2]) < corrupt) & ~holes
    X[bad], X[holes] = size * whole.std(), np.nan
    return X, bad, holes


@pytest.mark.parametrize("beta", [1, 2, 4])
def test_the_limits_are_quantiles_of_a_normal(beta):
    for limits, rate in [(MEDIAN_MODULUS, 0.5), (SUSPECT, 0.01), (CORRUPT, 0.001)]:
        assert stats.chi2.sf(beta * limits[beta] ** 2, beta) == pytest.approx(rate, rel=5e-3)


@pytest.mark.parametrize("field", ["real", "complex", "quaternion"])
def test_supports_are_found_among_holes_and_corrupt_cells(field):
    whole, truth = spca.spiked_data(300, 400, 3, snr=20, nonzeros=10, field=field, seed=0)
    X = spoiled(whole, 0.1, 0.2)[0]
    problem = spca.robust_pca(X, 3, penalty=spca.Cardinality(10), missing="fit", cells=True)
    found, true = (
        abs(U).reshape(400, -1).any(axis=1) for U in (spca.solve(problem).loadings, truth)
    )
    assert 2 * np.sum(found & true) / (found.sum() + true.sum()) >= 0.95


def test_an_exact_table_splits_into_low_rank_plus_sparse():
    rng = np.random.default_rng(0)
    whole = rng.standard_normal((100, 3)) @ rng.standard_normal((3, 40))
    X, bad, _ = spoiled(whole, 0.1, 0.1)
    result = spca.solve(spca.robust_pca(X, 3, missing="fit", cells=True))
    np.testing.assert_array_equal(result.outlying_cells(X), bad)
    np.testing.assert_allclose(result.impute(X), whole, atol=1e-4)


def test_new_rows_are_judged_at_about_the_stated_rate():
    whole = spca.spiked_data(1300, 20, 2, snr=50, seed=0)[0]
    X, bad, _ = spoiled(whole, 0.05)
    X[0, 0] = 1e300
    result = spca.solve(spca.robust_pca(X[:300], 2, cells=True))
    flagged, bad = result.outlying_cells(X[300:]), bad[300:]
    assert flagged[bad].mean() > 0.99
    assert 0.0003 < flagged[~bad].mean() < 0.003
    np.testing.assert_array_equal(result.impute(X[300:]) != X[300:], flagged)
    with pytest.raises(ValueError, match='missing="fit"'):
        result.transform(X[:1] * np.nan)


def test_a_cluster_of_bad_rows_is_dropped_among_bad_cells():
    whole, truth = spca.spiked_data(120, 40, 2, snr=20, seed=0)
    X, bad, _ = spoiled(whole, 0.1, 0.15)
    told = spca.solve(spca.geometric_pca(np.where(bad, np.nan, X)[18:], 2, missing="fit"))
    X[:18] = whole[:18] + 3 * np.resize([1, -1], 40)
    result = spca.solve(spca.robust_pca(X, 2, missing="fit", cells=True))
    np.testing.assert_array_equal(result.parameters["sample_weights"] == 0, np.arange(120) < 18)
    found, best = (spca.fraction_of_energy(fit.loadings, truth) for fit in (result, told))
    assert found > best - 0.025 > 0.94


def test_an_indicator_is_not_taken_for_corrupt():
    X = spca.spiked_data(200, 10, 2, seed=0)[0]
    X[:, 0] = np.arange(200) % 5 == 0
    result = spca.solve(spca.robust_pca(X, 2, cells=True, scale=True))
    assert not result.outlying_cells(X)[:, 0].any()


def test_the_cell_map_and_a_saved_result(tmp_path):
    X = pd.DataFrame(spca.spiked_data(60, 8, 1, seed=0)[0], columns=[*"abcdefg", r"$\x$"])
    X.iloc[0, :3] = [50, -50, np.nan]
    spca.solve(spca.robust_pca(X, 1, missing="fit", cells=True, scale=True)).save(
        tmp_path / "m.npz"
    )
    ax = spca.load(tmp_path / "m.npz").plot_cells(X, ax=Figure().subplots())
    ax.figure.savefig(tmp_path / "map.png")
    legend = ax.get_legend()
    colours = {
        t.get_text(): to_rgb(p.get_facecolor())
        for t, p in zip(legend.get_texts(), legend.get_patches(), strict=True)
    }
    expected = [colours[name] for name in ("too high", "too low", "missing", "regular")]
    np.testing.assert_allclose(ax.images[0].get_array()[0, :4], expected)


def test_other_fits_name_the_cure():
    X = spca.spiked_data(30, 5, 1, seed=0)[0]
    with pytest.raises(ValueError, match="cells=True"):
        spca.solve(spca.geometric_pca(X, 1)).outlying_cells(X)


@pytest.mark.parametrize("gamma", [2, 3])
def test_a_fifth_of_mildly_corrupt_cells_hardly_moves_the_subspace(gamma):
    clean, truth = dirty_table(Faults(), seed=0)
    dirty = dirty_table(Faults(corrupt=0.2, gamma=gamma), seed=0)[0]
    plain = spca.solve(spca.geometric_pca(clean, 6)).loadings
    found = spca.solve(spca.robust_pca(dirty, 6, cells=True)).loadings
    assert degrees(found, truth) < degrees(plain, truth) + 4
