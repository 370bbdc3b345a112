import pickle
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import stiefel_spca as spca
from stiefel_spca.selection.trex import random_experiments
from stiefel_spca.selection.trex.confirmation import significant_loadings

pytestmark = pytest.mark.filterwarnings("error")


def regression(seed, n=80, p=40, actives=5, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, X[:, :actives].sum(axis=1) + noise * rng.standard_normal(n)


def factors(seed, n=50, p=100, size=5, deviations=(5, 3)):
    """Factor m loads on variables m·size to (m + 1)·size − 1."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for m, deviation in enumerate(deviations):
        X[:, m * size : (m + 1) * size] += rng.normal(0, deviation, (n, 1))
    return X


def rates(selections, actives):
    """FDR and TPR when the first variables are the true ones."""
    found = np.array([np.sum(s.indices < actives) for s in selections])
    sizes = np.array([len(s.indices) for s in selections])
    return np.mean((sizes - found) / np.maximum(sizes, 1)), found.mean() / actives


@pytest.mark.parametrize("fdr", [0.1, 0.3])
def test_regression_keeps_the_rate_and_finds_the_variables(fdr):
    data = [regression(s, noise=1.5) for s in range(30)]
    runs = [spca.trex_select(*d, fdr=fdr, confirm=False, seed=s + 99) for s, d in enumerate(data)]
    false, true = rates(runs, 5)
    assert 0 < false <= fdr
    assert true > 0.75


def published(selection):
    return replace(
        selection, indices=np.flatnonzero(selection.occurrences > selection.voting_level)
    )


def test_confirmation_restores_the_rate_among_correlated_columns():
    runs = []
    for seed in range(20):
        X, _ = regression(seed)
        X[:, 5:25] = 0.85 * np.tile(X[:, :5], 4) + 0.5 * X[:, 5:25]
        y = X[:, :5].sum(axis=1) + np.random.default_rng(seed + 50).normal(0, 1.3, len(X))
        runs.append(spca.trex_select(X, y, fdr=0.2, seed=seed + 99))
    false, true = rates(runs, 5)
    assert false <= 0.2 and true > 0.6
    assert rates([published(run) for run in runs], 5)[0] > 0.25
    unconfirmed = spca.trex_select(X, y, fdr=0.2, confirm=False, seed=seed + 99)
    assert_array_equal(unconfirmed.indices, published(runs[-1]).indices)


def test_loadings_are_tested_at_their_nominal_level():
    """No variable but the first loads on the first component, so every other discovery is false."""
    rng, false = np.random.default_rng(0), 0
    for _ in range(1000):
        X = rng.standard_normal((300, 2)) * [1.5, 1]
        _, values, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
        first, second = significant_loadings(values, axes, 1, 300, 0.2)[0]
        assert first
        false += second
    assert false / 1000 == pytest.approx(0.2, abs=0.03)


def test_components_of_equal_variance_are_confirmed_together():
    X = factors(0, deviations=[])
    X[:, :10] += np.repeat(np.linalg.qr(X[:, -2:] - X[:, -2:].mean(axis=0)).Q * 200, 5, axis=1)
    with pytest.warns(UserWarning, match="nearly equal variance.*confirm=False"):
        assert not spca.trex_pca(X[:, :-2], 1, seed=0).loadings.any()
    assert spca.trex_pca(X[:, :-2], 1, confirm=False, seed=0).loadings.any()
    both = spca.trex_pca(X[:, :-2], 2, seed=0).loadings.any(axis=1)
    assert both[:10].all() and both.sum() <= 12


def test_unrelated_response_rarely_selects():
    runs = [spca.trex_select(*regression(s, actives=0), seed=s + 99) for s in range(30)]
    assert sum(bool(run.selected) for run in runs) <= 3


@given(
    st.integers(3, 30),
    st.integers(1, 30),
    st.floats(0.01, 0.99),
    st.sampled_from([0, 1e-12, 1, 1e9]),
    st.booleans(),
    st.integers(0, 999),
)
def test_selection_agrees_with_its_own_calibration(n, p, fdr, ridge, groups, seed):
    X, y = regression(seed, n, p, actives=3, noise=0.1)
    found = spca.trex_select(X, y, fdr=fdr, ridge=ridge, group_dummies=groups, seed=seed)
    assert set(found.selected) <= set(np.flatnonzero(found.occurrences > found.voting_level))
    assert found.selected == found.indices.tolist()
    assert 0 <= found.fdp <= fdr
    assert found.dummies in range(p, 10 * p + 1, p)
    assert found.stop <= min(found.dummies, (n + 1) // 2)
    assert 0.5 <= found.voting_level <= 0.95


@pytest.mark.parametrize("options", [{}, {"ridge": 10, "group_dummies": True}])
def test_one_seed_gives_one_result_in_any_units(options):
    X, y = regression(0, n=30)
    X[:, 5:8] += X[:, :3]
    X.flags.writeable = y.flags.writeable = False
    first = spca.trex_select(X, y, fdr=0.4, seed=1, **options)
    scales = np.resize([1e-200, -1e-8, 1e8, 1e200], 40)
    for same, seed in (((X, y), np.random.default_rng(1)), (((X + 1e4) * scales, 1e-8 * y), 1)):
        again = spca.trex_select(*same, fdr=0.4, seed=seed, **options)
        assert_array_equal(again.occurrences, first.occurrences)
    other = spca.trex_select(X, y, fdr=0.4, seed=2, **options)
    assert not np.array_equal(other.occurrences, first.occurrences)


def test_frame_gives_names_and_constant_columns_change_nothing():
    X, y = regression(1)
    plain = spca.trex_select(X, y, seed=0)
    frame = pd.DataFrame(X).add_prefix("gene ")
    frame.insert(0, "constant", 0.1)
    frame.insert(3, "rounded", np.resize([0.3, 0.1 + 0.2], len(X)))
    named = spca.trex_select(frame, pd.DataFrame({"y": y}), seed=0)
    assert named.selected == [f"gene {j}" for j in plain.selected]
    assert named.indices[:5].tolist() == [1, 2, 4, 5, 6]
    assert_array_equal(named.occurrences, np.insert(plain.occurrences, [0, 2], 0))
    assert "'gene 4'" in repr(named)


def test_first_copy_stands_for_all_unless_there_is_a_ridge():
    X, y = regression(2)
    X = np.column_stack([X, X[:, 0], 7 - 3.3 * X[:, 1]])
    plain = spca.trex_select(X, y, seed=0).occurrences
    assert plain[[0, 1, 40, 41]].tolist() == [1, 1, 0, 0]
    with_ridge = spca.trex_select(X, y, ridge=1, group_dummies=True, seed=0)
    assert {0, 1, 40, 41} <= set(with_ridge.selected)


def test_noiseless_response_selects_exactly_its_variables():
    assert spca.trex_select(*regression(3, noise=0), seed=0).selected == [0, 1, 2, 3, 4]


def test_dummies_beyond_the_budget_take_turns(monkeypatch):
    X, y = regression(4, n=60, p=300, actives=3)
    whole = spca.trex_select(X, y, fdr=0.035, seed=0)
    assert 20 * whole.dummies * 60 * 8 > 25e6
    monkeypatch.setattr(random_experiments, "BUDGET_BYTES", 5_000_000)
    tracemalloc.start()
    in_turns = spca.trex_select(X, y, fdr=0.035, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6
    assert in_turns.selected == [0, 1, 2]
    assert_array_equal(in_turns.occurrences, whole.occurrences)


X, Y = regression(5, n=12, p=6)
BAD_FOR_BOTH = [
    *[({"fdr": fdr}, "fdr=.*between 0 and 1") for fdr in (0, 1, 10, -0.1, np.nan, "0.1", None)],
    *[({"ridge": ridge}, "ridge=") for ridge in (-1, np.inf, "auto")],
    ({"confirm": "no"}, "confirm="),
    ({"seed": -1}, "seed="),
    ({"X": X * 1j}, "complex.*real data only"),
    ({"X": np.ones((12, 6, 4))}, "quaternion.*real data only"),
    ({"X": X[:2]}, "2 sample"),
    ({"X": X[:, 0]}, "X has shape"),
    ({"X": np.ones((12, 6))}, "every column of X is constant"),
    ({"X": np.where(X[3, 2] == X, np.nan, X)}, "NaN.*row 3, column 2"),
    ({"X": np.broadcast_to(1.0, (10**5, 10**5))}, "8.*GB; pass at most 30,000,000 entries"),
    ({"X": spca.Covariance(np.eye(6))}, "Covariance"),
]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *BAD_FOR_BOTH,
        ({"y": np.full(12, 0.1)}, "y is constant"),
        ({"y": Y[:-1]}, r"y has shape \(11,\)"),
        ({"y": X}, "y has shape"),
        ({"y": Y * 1j}, "y is complex"),
        ({"y": ["a", "b"] * 6}, "y holds text"),
        ({"y": [*Y[:-1], None]}, "y holds NaN"),
        ({"group_dummies": "no"}, "group_dummies="),
    ],
)
def test_selector_refuses(changes, message):
    with pytest.raises(ValueError, match=message):
        spca.trex_select(**{"X": X, "y": Y, **changes})


@pytest.mark.parametrize(
    ("changes", "message"),
    [*BAD_FOR_BOTH, ({"k": 0}, "k=0"), ({"k": 7}, "6 features"), ({"X": X.T, "k": 7}, "6 samples")],
)
def test_pca_refuses(changes, message):
    with pytest.raises(ValueError, match=message):
        spca.trex_pca(**{"X": X, "k": 1, **changes})


@pytest.mark.parametrize(
    ("n", "p", "size", "trials"), [(50, 100, 5, 25), (300, 20, 5, 15), (30, 600, 150, 4)]
)
def test_default_ridge_keeps_the_first_component_near_the_target(n, p, size, trials):
    results = [spca.trex_pca(factors(s, n, p, size, [4]), 1, seed=s + 99) for s in range(trials)]
    false, true = rates([result.parameters["selections"][0] for result in results], size)
    assert false <= 0.1
    assert true >= 0.95


def test_without_a_ridge_the_rate_is_lost():
    results = [spca.trex_pca(factors(s), 1, ridge=0, confirm=False, seed=s + 99) for s in range(15)]
    assert rates([result.parameters["selections"][0] for result in results], 5)[0] > 0.2


def test_pure_noise_selects_nothing_and_warns():
    with pytest.warns(UserWarning, match="component 1 selects nothing") as caught:
        results = [spca.trex_pca(factors(s, 30, 60, deviations=[]), 1, seed=0) for s in range(100)]
    empty = [result for result in results if not result.loadings.any()]
    assert len(caught) == len(empty) >= 90
    assert sum("cannot be told from noise" in str(each.message) for each in caught) >= 90
    assert caught[0].filename == __file__
    assert empty[0].explained_variance_ratio.tolist() == [0]
    assert not empty[0].transform(np.ones((2, 60))).any()


@pytest.mark.parametrize("kind", ["heavy tails", "unequal variances"])
def test_other_noise_selects_nothing(kind):
    rng, results = np.random.default_rng(0), []
    for seed in range(20):
        rows, columns = rng.chisquare(5, (60, 1)) ** -0.5, np.linspace(1, 2, 30)
        X = rng.standard_normal((60, 30)) * (rows if kind == "heavy tails" else columns)
        with warnings.catch_warnings(action="ignore"):
            results.append(spca.trex_pca(X, 1, seed=seed))
    assert sum(result.loadings.any() for result in results) <= 2


def test_components_stop_at_the_first_that_is_noise():
    with pytest.warns(UserWarning, match="component 3 .* noise; pass k=2"):
        result = spca.trex_pca(factors(0), 4, seed=0)
    first, second, *rest = result.parameters["selections"]
    assert set(range(5)) <= set(first.selected)
    assert set(range(5, 10)) <= set(second.selected)
    assert [selection.selected for selection in rest] == [[], []]
    assert_allclose(np.linalg.norm(result.loadings, axis=0), [1, 1, 0, 0])
    assert (result.converged, result.status) == (False, spca.Status.DEGENERATE)
    assert result.cost == pytest.approx(np.mean(result.distances(factors(0)) ** 2))


def test_target_out_of_reach_warns():
    with pytest.warns(UserWarning, match="component 1 selects nothing.*raise fdr"):
        assert not spca.trex_pca(factors(0), 1, fdr=0.001, seed=0).loadings.any()


def test_result_follows_the_formulas():
    X = factors(1) + 10
    frame = pd.DataFrame(X).add_prefix("v")
    result = pickle.loads(pickle.dumps(spca.trex_pca(frame, 2, seed=0)))
    centred = X - X.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    for m, selection in enumerate(result.parameters["selections"]):
        loading, chosen = result.loadings[:, m], selection.indices
        beta = np.linalg.lstsq(centred[:, chosen], centred @ axes[:, m])[0]
        beta *= np.sign(beta[np.abs(beta).argmax()]) / np.linalg.norm(beta)
        assert_allclose(loading[chosen], beta, atol=1e-6)
        assert [f"v{j}" for j in np.flatnonzero(loading)] == selection.selected

    scores = centred @ result.loadings
    assert_allclose(result.transform(frame[frame.columns[::-1]]), scores, atol=1e-10)
    adjusted = np.linalg.qr(scores).R.diagonal() ** 2 / np.sum(centred**2)
    assert_allclose(result.explained_variance_ratio, adjusted)
    assert spca.geometric_pca(X, 2).cost(result.point) == pytest.approx(result.cost)
    residuals = centred.T - result.loadings @ np.linalg.lstsq(result.loadings, centred.T)[0]
    assert result.cost == pytest.approx(np.sum(residuals**2) / len(X))
    assert result.converged
    assert result.iterations == sum(s.stop for s in result.parameters["selections"]) > 0
    assert isinstance(result, spca.Result)
    assert "variables at a target FDR of 0.1" in repr(result)
    panels = result.plot_loadings(Figure().subplots(2))
    assert panels[-1].get_xticklabels()[0].get_text() == "v0"


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_pca_ignores_units_and_constant_columns(scale):
    X = factors(2)
    expected = spca.trex_pca(X, 2, seed=0).loadings
    found = spca.trex_pca(np.insert(X, 3, 0.7, axis=1) * scale, 2, seed=0).loadings
    assert_allclose(found, np.insert(expected, 3, 0, axis=0), atol=1e-9)


def test_pca_takes_a_scale_by_name_and_refuses_weights_and_holes():
    X, units = factors(2), np.logspace(-3, 3, 100)
    frame = pd.DataFrame(X * units).add_prefix("v")
    plain = spca.trex_pca(X, 2, seed=0)
    scaled = spca.trex_pca(frame, 2, seed=0, scale=pd.Series(units, frame.columns)[::-1])
    assert_allclose(scaled.transform(frame), plain.transform(X), atol=1e-9)
    assert scaled.outliers(frame + np.eye(50, 1) * 10 * units).flagged[0]
    for option in ({"sample_weight": np.ones(50)}, {"missing": "fit"}):
        with pytest.raises(ValueError, match=f"does not take {next(iter(option))}"):
            spca.trex_pca(X, 1, **option)


def test_copies_share_a_loading_and_noiseless_data_stops_at_its_rank():
    X = np.zeros((20, 30))
    X[:, :4] = np.random.default_rng(0).standard_normal((20, 1))
    with pytest.warns(UserWarning, match="component 2 .* noise"):
        result = spca.trex_pca(X, 2, seed=0)
    assert_allclose(result.loadings[:, 0], [0.5] * 4 + [0] * 26)
    assert_allclose(result.explained_variance_ratio, [1, 0])
