"""Tables as they really are: tied, skewed, grouped, periodic, slow, and full of holes."""

import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("sklearn")

from sklearn.datasets import load_diabetes, load_digits, load_wine

import stiefel_spca as spca
from stiefel_spca.estimators import StiefelPCA

rng_of = np.random.default_rng
seeds = st.integers(0, 10_000)


def planted(n, p, k, seed=0, noise=0.3):
    rng = rng_of(seed)
    U = np.linalg.qr(rng.normal(size=(p, k)))[0]
    X = (rng.normal(size=(n, k)) * np.linspace(4, 2, k)) @ U.T + noise * rng.normal(size=(n, p))
    return X, U, rng


def clean(n, p, k=2, seed=0):
    """Normal rows from one fixed model of k factors."""
    rng = rng_of(seed)
    return rng.normal(size=(n, k)) @ rng_of(99).normal(size=(k, p)) + 0.5 * rng.normal(size=(n, p))


def two_species():
    rng = rng_of(2)
    X = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 6)) + 0.4 * rng.normal(size=(300, 6))
    X[:105] += [4, -4, 4, -4, 0, 0]
    return X


def share(A, B):
    return np.linalg.norm(A.T @ B) ** 2 / B.shape[1]


def robust(X, k, **options):
    return spca.solve(spca.robust_pca(X, k, **options))


def plain(X, k, **options):
    return spca.solve(spca.geometric_pca(X, k, **options))


# Any table of a kind

COLUMNS = {
    "skewed": lambda rng, n: rng.lognormal(0, 0.8, n),
    "binary": lambda rng, n: rng.random(n) < 0.2,
    "mostly zero": lambda rng, n: (rng.random(n) < 0.3) * rng.exponential(5, n),
    "counts": lambda rng, n: rng.poisson(1.5, n),
    "periodic": lambda rng, n: np.sin(np.arange(n) * np.pi / 10),
}


@given(seeds, st.sampled_from(sorted(COLUMNS)))
def test_an_odd_column_neither_takes_the_first_component_nor_raises_the_rate(seed, kind):
    X = np.column_stack([clean(2600, 7, seed=seed), COLUMNS[kind](rng_of(seed + 1), 2600)])
    result = robust(X[:600], 2, scale=True)
    assert abs(result.loadings[-1, 0]) < 0.2
    assert (result.parameters["groups"] == 0).mean() > 0.97
    assert 0.005 < result.outliers(X[600:], 0.025).flagged.mean() < 0.06


@given(seeds, st.integers(2, 40))
def test_a_fault_of_any_period_is_left_out(seed, period):
    X, faulty = clean(2000, 8, seed=seed), np.arange(2000) % (period + 1) == 0
    X[faulty, seed % 8] += 12 * X[:, seed % 8].std()
    assert ((robust(X, 2).parameters["groups"] != 0) == faulty).mean() > 0.995


@given(seeds, st.integers(50, 80), st.integers(20, 40))
def test_groups_are_numbered_by_size_and_stay_in_when_all_rows_are_to(seed, first, second):
    X, truth = (
        clean(400, 10, seed=seed),
        np.repeat([1, 2, 0], [first, second, 400 - first - second]),
    )
    X[truth == 1, :3] += 15
    X[truth == 2, 5:] -= 15
    assert (robust(X, 2).parameters["groups"] == truth).mean() > 0.99
    whole = robust(X, 2, inlier_fraction=1)
    np.testing.assert_allclose(whole.loadings, plain(X, 2).loadings, atol=1e-6)


@pytest.mark.parametrize("penalty", [spca.Cardinality(3), spca.L1(0.3)])
def test_a_problem_does_not_depend_on_when_it_got_its_penalty(penalty):
    X = two_species()
    later = spca.solve(spca.robust_pca(X, 2).with_penalty(penalty))
    at_once = robust(X, 2, penalty=penalty)
    np.testing.assert_allclose(later.loadings, at_once.loadings, atol=1e-9)
    assert (later.parameters["sample_weights"] == at_once.parameters["sample_weights"]).all()


@pytest.mark.parametrize("fit", [spca.geometric_pca, spca.robust_pca, spca.elastic_net_pca])
def test_a_factory_names_its_stages_only_when_asked(fit, capsys):
    fit(clean(50, 6), 2, penalty=spca.L1(0.1))
    assert capsys.readouterr() == ("", "")
    fit(clean(50, 6), 2, penalty=spca.L1(0.1), progress=True)
    assert "Centring" in capsys.readouterr().err


# Ties, 0/1 columns and skew


def test_a_column_that_is_zero_in_just_under_half_of_the_rows():
    X, _, rng = planted(1000, 10, 2, noise=1)
    rain = rng.gamma(0.6, 8, 1000)

    def flagged(zeros):
        Y = np.c_[X, np.where(np.arange(1000) < zeros, 0, rain)]
        return spca.solve(spca.robust_pca(Y, 2, scale=True)).outliers(Y).flagged.mean()

    assert flagged(490) < flagged(510) + 0.05


def test_a_majority_of_rows_at_the_centre_does_not_flag_all_the_others():
    X, _, _ = planted(1000, 12, 2)
    X[:510] = 0
    result = spca.solve(spca.robust_pca(X, 2))
    assert (result.parameters["sample_weights"][510:] > 0).mean() > 0.95  # the fit keeps them
    assert result.outliers(X).flagged[510:].mean() < 0.2


@pytest.mark.parametrize("fit", [spca.geometric_pca, spca.huber_pca, spca.robust_pca])
def test_a_constant_column_has_no_loading_at_all(fit):
    X = load_digits().data[:300]
    assert not spca.solve(fit(X, 5, scale=True)).loadings[X.std(axis=0) == 0].any()


def test_rare_indicators_with_cells():
    X = 1.0 * (np.random.default_rng(0).random((100, 6)) < 0.08)
    result = spca.solve(spca.robust_pca(X, 2, scale=True, cells=True))
    assert np.isfinite(result.loadings).all()


def test_ties_that_differ_by_rounding_scale_as_exact_ties():
    r = rng_of(3)
    exact = np.where(r.random(200) < 0.7, 0.3, r.normal(0.3, 0.1, 200))
    rounded = exact.copy()
    rounded[np.flatnonzero(exact == 0.3)[::2]] = 0.1 + 0.2
    tables = [np.column_stack([clean(200, 6), column]) for column in (exact, rounded)]
    first, second = (robust(X, 2, scale=True).outliers(X).flagged.sum() for X in tables)
    assert abs(first - second) <= 2


def test_a_binary_column_does_not_make_its_minority_outliers():
    smoker = rng_of(9).random(200) < 0.2  # unrelated to the other columns
    X = np.column_stack([clean(200, 6), smoker])
    assert plain(X, 2, scale=True).outliers(X).flagged[smoker].mean() < 0.2
    assert robust(X, 2, scale=True).outliers(X).flagged[smoker].mean() < 0.2


def test_an_unrelated_skewed_column_does_not_become_the_first_component():
    rng = np.random.default_rng(0)
    X = 0.8 * rng.normal(size=(400, 1)) + 0.6 * rng.normal(size=(400, 6))
    money = np.where(rng.random(400) < 0.55, rng.uniform(0, 10, 400), rng.uniform(10, 100, 400))
    X = np.column_stack([X, money])
    k = spca.choose_components(X, scale=True, robust=True).k
    result = spca.solve(spca.robust_pca(X, k, scale=True))
    assert abs(result.loadings[-1, 0]) < 0.2, result.loadings[-1, 0]


# Groups and faulty sensors


def test_the_share_of_variance_says_whose_it_is():
    X = two_species()
    result = spca.solve(spca.robust_pca(X, 2))
    kept = X[105:] - X[105:].mean(axis=0)
    share_of_kept = np.sum((kept @ result.loadings) ** 2) / np.sum(kept**2)
    assert result.explained_variance_ratio.sum() == pytest.approx(share_of_kept, abs=0.005)
    assert "those of the other" in str(result.summary())
    assert (result.parameters["groups"] == (np.arange(300) < 105)).mean() > 0.99


def test_the_screening_of_three_equal_groups_does_not_depend_on_the_order_of_the_columns():
    X, _, rng = planted(3000, 12, 3)
    X += np.repeat(3 * rng.normal(size=(3, 12)), 1000, axis=0)
    a, b = (spca.solve(spca.robust_pca(Y, 3)) for Y in (X, X[:, ::-1]))
    assert share(a.loadings, b.loadings[::-1]) > 0.99


@pytest.mark.parametrize("column", [0, 5, 6])
def test_a_sensor_that_is_off_in_a_fifth_of_the_rows_is_caught(column):
    X = load_wine().data
    X[::5, column] += 10 * X[:, column].std()
    assert robust(X, 3, scale=True).outliers(X).flagged[::5].mean() > 0.9


# Periods


@pytest.mark.parametrize("ones", [0.15, 0.3, 0.5, 0.8])
def test_so_is_one_that_should_read_0_or_1(ones):
    X, rng = clean(600, 12), rng_of(1)
    X[:, 0], bad = rng.random(600) < ones, rng.random(600) < 0.2
    X[bad, 0] += 10 * X[:, 0].std()
    flagged = robust(X, 2, scale=True).outliers(X).flagged
    assert flagged[bad].all() and flagged[~bad].mean() < 0.06


@given(seeds, st.sampled_from([1e3, 1e6, 1e12]))
def test_a_wild_cell_does_not_spoil_the_fills_of_its_row(seed, wild):
    X = clean(200, 10, seed=seed)
    holed = np.where(rng_of(seed).random(X.shape) < 0.1, np.nan, X)
    holed[0, :3] = np.nan
    result = plain(holed, 2, missing="fit")
    new = holed[[0, 0]]
    new[:, 3] = np.nan, wild
    without, beside = result.impute(new)[:, :3]
    assert beside == pytest.approx(without)


@given(seeds)
def test_a_row_that_breaks_an_exact_relation_is_not_filled_far_out(seed):
    X, rng = clean(300, 6, seed=seed), rng_of(seed)
    X = np.column_stack([X, X[:, 0] + X[:, 1] + 1e-3 * X[:, 2]])
    result = plain(np.where(rng.random(X.shape) < 0.05, np.nan, X), 2, missing="fit")
    new = X[:20].copy()
    new[:, 2], new[:, 6] = np.nan, rng.permutation(new[:, 6])
    assert np.abs(result.impute(new)[:, 2]).max() < 4 * np.ptp(X[:, 2])


@pytest.mark.parametrize("seed", range(4))
def test_derived_columns_do_not_inflate_the_fills_of_a_panel(seed):
    """Two years of each unit, with sums, a rare event, and changes that the first year lacks."""
    levels, year = clean(120, 6, seed=seed), np.arange(120) % 2
    changes = (levels - np.roll(levels, 1, axis=0))[:, :4]
    event = np.arange(120) % 41 == 0
    X = np.column_stack([changes, levels[:, :4] - changes, levels, levels.sum(axis=1), year, event])
    holed = X.copy()
    holed[year == 0, :8] = np.nan
    with warnings.catch_warnings(action="error"):
        filled = robust(holed, 3, scale=True, missing="fit").impute(holed)
    assert np.sqrt(np.mean(((filled - X) / X.std(axis=0))[year == 0, :8] ** 2)) < 1.1


@pytest.mark.parametrize(("p", "columns", "zeros"), [(6, 4, 0.85), (12, 8, 0.92), (30, 4, 0.85)])
def test_several_columns_of_mostly_zeros_cost_only_the_outlying_rows(p, columns, zeros):
    X, rng = clean(500, p), rng_of(1)
    X[:, :columns] = (rng.random((500, columns)) > zeros) * rng.exponential(size=(500, columns))
    X[0, 0], X[1, -1] = 1e6, 1e6
    for scale in (False, True):
        left_out = robust(X, 2, scale=scale).parameters["groups"] != 0
        assert left_out[:2].all() and left_out.mean() < 0.03


def test_a_group_that_alone_uses_some_columns_is_still_left_out():
    X, rng = np.hstack([clean(500, 6), np.zeros((500, 30))]), rng_of(1)
    X[:100, 6:] = 5 * rng.poisson(0.5, (100, 30))
    assert np.array_equal(robust(X, 2).parameters["groups"] != 0, np.arange(500) < 100)


def test_a_majority_with_few_cells_is_not_left_out_by_the_complete_rows():
    X = clean(300, 12)
    X[100:, :3] += 12
    X[100:, 4:] = np.nan
    assert np.mean(robust(X, 2, missing="fit").parameters["groups"] == 0) >= 0.5


@pytest.mark.parametrize("ones", [0.1, 0.3, 0.7])
def test_holes_in_a_binary_column_do_not_make_its_minority_outliers(ones):
    X, rng = clean(600, 10), rng_of(1)
    X[:, 0] = rng.random(600) < ones
    X[rng.random(X.shape) < 0.15] = np.nan
    assert np.mean(robust(X, 2, scale=True, missing="fit").parameters["groups"] != 0) < 0.02


@given(seeds, st.sampled_from([0.1, 0.3, 0.7]), st.sampled_from([99, 1e9]))
def test_a_slip_in_a_binary_column_costs_its_own_row(seed, ones, slip):
    X = clean(300, 8, seed=seed)
    X[:, 0] = rng_of(seed).random(300) < ones
    X[0, 0] = slip
    left_out = robust(X, 2, scale=True).parameters["groups"] != 0
    assert left_out[0] and left_out.mean() < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_corrupt_cells_among_dummy_variables(seed):
    rng = rng_of(seed)
    dummies = [np.eye(3)[rng.choice(3, 600, p=[0.8, 0.12, 0.08])] for _ in range(2)]
    X = np.column_stack([*dummies, rng.poisson(8, 600), rng.random((600, 2)) < 0.3])
    bad = rng.random(X.shape) < 0.03
    X += bad * 30 * X.std(axis=0)
    found = robust(X, 3, scale=True, cells=True).outlying_cells(X)
    assert found[bad].all() and found[~bad].mean() < 0.01


def test_wide_counts_are_not_taken_for_indicators_with_slips():
    rng = rng_of(0)
    X = (rng.random((400, 2500)) < 0.15) * rng.zipf(3, (400, 2500)).clip(0, 30)
    assert np.mean(robust(X, 2).parameters["groups"] != 0) < 0.02


@pytest.mark.parametrize("period", [2, 3, 4])
def test_an_indicator_with_a_period_is_known_in_a_long_table(period):
    X = clean(6500 * period - 10, 10)
    X[:, 0] = 10 * (np.arange(len(X)) % period == 1)
    assert np.mean(robust(X, 7).parameters["groups"] != 0) < 0.01


def test_a_fault_in_every_twentieth_row_is_flagged():
    X, _, rng = planted(20_000, 12, 2)
    X[::20] += 15 * rng.normal(size=(1000, 12))
    flagged = spca.solve(spca.robust_pca(X, 2)).outliers(X).flagged
    assert flagged[::20].mean() > 0.99


def test_robust_scales_do_not_depend_on_the_order_of_the_rows():
    X, _, rng = planted(40_000, 8, 2)
    X[1::2, 0] *= 10
    a, b = (spca.solve(spca.robust_pca(Y, 2, scale=True)) for Y in (X, rng.permutation(X)))
    assert a.scale[0] == pytest.approx(b.scale[0], rel=0.1)


# Limits for the row at hand


def test_the_false_alarm_rate_holds_for_a_slowly_varying_process():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(3, 20))

    def run(n):
        state = rng.normal(size=(n + 200, 23))
        for t in range(1, n + 200):
            state[t] += 0.9 * state[t - 1]
        return state[200:, :3] @ mixing + state[200:, 3:]

    normal = run(300)
    k = spca.choose_components(normal, scale=True, robust=True).k
    alarms = spca.solve(spca.robust_pca(normal, k, scale=True)).outliers(run(5000), 0.025).flagged
    assert alarms.mean() < 0.06, (k, alarms.mean())


def test_new_rows_with_holes_are_flagged_at_the_stated_rate():
    new = clean(4000, 10, seed=40)
    new[rng_of(2).random(new.shape) < 0.5] = np.nan
    assert plain(clean(400, 10), 2, missing="fit").outliers(new, 0.025).flagged.mean() < 0.045


def test_an_empty_new_row_is_not_passed_as_perfect():
    check = plain(clean(200, 8), 2, missing="fit").outliers(np.full((1, 8), np.nan))
    assert check.flagged[0] or np.isnan(check.orthogonal_distances[0])


def test_k_of_n_minus_1_does_not_flag_every_clean_new_row():
    result = plain(clean(8, 30), 7)
    assert result.outliers(clean(500, 30, seed=3)).flagged.mean() < 0.1


def test_whole_survey_weights_give_the_limits_of_nearly_equal_ones():
    """Forty distinct rows tell as little about new rows, however often each is repeated."""
    X, new, w = clean(40, 20), clean(4000, 20, seed=5), rng_of(1).integers(500, 1500, 40)
    for weights in (w + 0.5, w):
        assert plain(X, 2, sample_weight=weights).outliers(new).flagged.mean() < 0.05


@pytest.mark.parametrize("fit", [spca.geometric_pca, spca.robust_pca, spca.probabilistic_pca])
@pytest.mark.filterwarnings("ignore")
def test_an_exact_table_with_holes_has_no_outliers(fit):
    X, _, rng = planted(100, 20, 2, noise=0)
    X[rng.random(X.shape) < 0.1] = np.nan
    assert spca.solve(fit(X, 2, missing="fit")).outliers(X).flagged.mean() < 0.1


def test_a_jump_in_a_column_that_was_constant_is_flagged_at_any_level():
    flags = []
    for level in (0.0, 1000.0):
        X = np.column_stack([clean(100, 5), np.full(100, level)])
        flags.append(bool(plain(X, 2, scale=True).outliers(X[:1] + 500 * np.eye(6)[5]).flagged[0]))
    assert flags == [True, True]


def test_the_chosen_k_does_not_make_outliers_of_clean_smooth_spectra():
    rng = np.random.default_rng(0)
    axis, amounts = np.linspace(0, 1, 100), rng.lognormal(0, 0.5, (200, 3))
    X = sum(
        amounts[:, [j]] * np.exp(-(((axis - peak - 0.01 * rng.normal(size=(200, 1))) / 0.15) ** 2))
        for j, peak in enumerate((0.25, 0.5, 0.75))
    ) + 1e-5 * rng.normal(size=(200, 100))
    k = spca.choose_components(X, robust=True).k
    result = spca.solve(spca.robust_pca(X, k))
    flagged = result.outliers(X).flagged.mean()
    assert flagged < 0.15, (k, result.explained_variance_ratio[-1], flagged)


# Missing cells


def test_rows_with_k_cells_do_not_evict_the_complete_rows():
    X = clean(100, 6)
    X[45:, 2:] = np.nan  # four of six assays were run on 45 samples only
    assert plain(X, 2, scale=True, missing="fit").outliers(X).flagged[:45].mean() < 0.15
    assert robust(X, 2, scale=True, missing="fit").outliers(X).flagged[:45].mean() < 0.15


@pytest.mark.parametrize("fit", [spca.geometric_pca, spca.probabilistic_pca])
def test_two_batches_with_a_third_of_their_columns_in_common(fit):
    X, U, _ = planted(300, 30, 2, seed=4)
    X[:150, :10] = X[150:, -10:] = np.nan
    problem = fit(X, 2, missing="fit")
    result, best = spca.solve(problem), spca.solve(problem, start=U)
    assert share(result.loadings, U) > 0.95, (result.cost, best.cost)


def test_one_hole_does_not_multiply_the_memory():
    X, _, _ = planted(60, 1500, 40)
    X[0, 0] = np.nan
    tracemalloc.start()
    try:
        spca.geometric_pca(X, 40, missing="fit")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / X.nbytes < 25


def test_a_hole_in_a_row_of_weight_zero_is_absent_too():
    X, w = clean(30, 8), np.ones(30)
    X[3, 2], w[3] = np.nan, 0
    assert np.allclose(plain(X, 2, sample_weight=w).loadings, plain(X[w > 0], 2).loadings)


def test_stability_survives_a_half_that_lacks_a_rare_column():
    X = spca.spiked_data(72, 20, 2, nonzeros=4, snr=30, seed=0)[0]
    X[4:, 19] = np.nan  # k + 2 cells, so the whole table fits without a warning

    def build(rows):
        return spca.geometric_pca(rows, 2, missing="fit", penalty=spca.Cardinality(4))

    with warnings.catch_warnings(action="ignore"):
        assert len(spca.stability(build, X, resamples=40).stable(0.8)) == 2


# Order, signs and fill values


def test_a_rolling_refit_keeps_the_order_of_its_components():
    X, five = load_diabetes().data, spca.Cardinality(5)
    before = spca.solve(spca.robust_pca(X[:100], 3, scale=True, penalty=five))
    after = spca.solve(spca.robust_pca(X[50:150], 3, scale=True, penalty=five), start=before)
    cosines = before.loadings.T @ after.loadings
    assert np.abs(cosines).argmax(axis=1).tolist() == [0, 1, 2], cosines.round(2).tolist()
    assert (np.diag(cosines) > 0).all()


def test_the_sign_of_a_tie_is_the_same_in_both_precisions():
    for seed in range(10):
        X = rng_of(seed).multivariate_normal([0, 0], [[1, -0.9], [-0.9, 1]], 90)
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        double, single = (StiefelPCA(1).fit(Y).components_[0] for Y in (X, X.astype(np.float32)))
        assert double @ single > 0, seed


def test_the_fill_value_of_netcdf_in_single_precision():
    X, truth, _ = planted(200, 12, 2)
    X = X.astype(np.float32)
    X[5, 3] = 9.96921e36
    assert share(robust(X, 2).loadings, truth) > 0.95
