"""Both sides of the robust fit: the outliers that it catches, and the clean rows that it spares."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import stiefel_spca as spca
from benchmarks import outliers as benchmark

rng_of = np.random.default_rng
seeds = st.integers(0, 10_000)


def one_factor(rng, n, p=8):
    """Columns of unit variance that correlate at 0.64."""
    return 0.8 * rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, p))


def two_factors(rng, n, p):
    X = rng.normal(size=(n, 2)) @ rng.normal(size=(2, p)) + 0.5 * rng.normal(size=(n, p))
    return X / X.std(axis=0)


def robust(X, k, **options):
    return spca.solve(spca.robust_pca(X, k, **{"scale": True} | options))


def left_out(result):
    return result.parameters["groups"] != 0


# Real outliers


@pytest.fixture(scope="module")
def known(shared_data):
    return dict(np.load(shared_data("strangers.npz")))


@pytest.mark.parametrize("name", ["hbk", "bushfire", "wood", "stars", "philips"])
def test_the_known_outliers_of_a_textbook_table_are_flagged(name, known):
    caught, false_alarms = benchmark.on_a_textbook_table(benchmark.ours, known, name)
    assert caught >= 0.5 and false_alarms <= 0.1


def test_strangers_are_caught_among_a_real_class(known):
    caught, hosts = benchmark.on_mixtures(benchmark.ours, benchmark.pairs_in(known)).T
    assert (caught > [0.87, 0.87, 0.8]).all() and hosts.mean() < 0.075


# Any table of a kind

COLUMNS = {
    "normal": lambda rng, x: x,
    "skewed": lambda rng, x: np.exp(0.7 * x),
    "doses": lambda rng, x: rng.choice([0, 5, 10, 50, 100], len(x)),
    "ratings with a ceiling": lambda rng, x: np.clip(np.round(x + 5), 1, 5),
    "cut off at zero": lambda rng, x: np.maximum(x, 0),
    "mostly zero": lambda rng, x: (rng.random(len(x)) < 0.2) * rng.normal(10, 1, len(x)),
    "a rare indicator": lambda rng, x: rng.random(len(x)) < 0.02,
}
tables = (seeds, st.sampled_from(sorted(COLUMNS)), st.sampled_from([60, 400]), st.booleans())


def table_of(seed, kind, n):
    """Ten columns, of which the first two are of this kind."""
    rng = rng_of(seed)
    X = two_factors(rng, n, 10)
    X[:, :2] = np.transpose([COLUMNS[kind](rng, x) for x in X.T[:2]])
    return X, rng


def in_order(X, is_sorted):
    return np.argsort(X[:, 2]) if is_sorted else np.arange(len(X))


@given(*tables)
def test_a_clean_table_keeps_its_rows_and_its_rate(seed, kind, n, is_sorted):
    X, _ = table_of(seed, kind, n + 1000)
    result = robust(X[in_order(X[:n], is_sorted)], 2)
    assert left_out(result).mean() <= 0.05
    assert result.outliers(X[n:]).flagged.mean() < 0.04 + 5 / n


@given(*tables, st.sampled_from([0.05, 0.15, 0.3]))
def test_a_planted_group_is_left_out_and_new_rows_like_it_are_flagged(
    seed, kind, n, is_sorted, share
):
    X, rng = table_of(seed, kind, n + 200)
    is_bad = np.append(np.arange(n) < share * n, np.full(200, True))
    X[is_bad, 4:] += 5 * rng.permutation([1, 1, 1, -1, -1, -1])
    order = in_order(X[:n], is_sorted)
    result = robust(X[order], 2)
    assert left_out(result)[is_bad[order]].mean() > 0.9
    assert left_out(result)[~is_bad[order]].mean() <= 0.05
    assert result.outliers(X[n:]).flagged.mean() > 0.9


@given(seeds, st.integers(12, 30))
def test_a_small_table_shows_one_far_row(seed, n):
    X = one_factor(rng_of(seed), n)
    X[0] += 4 * np.resize([1, -1], 8)
    assert robust(X, 1).outliers(X).flagged[0]


@pytest.mark.parametrize("stored", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("penalty", [None, spca.Cardinality(1)])
def test_a_row_that_was_left_out_is_flagged_at_any_rate(stored, penalty, tmp_path):
    rng = rng_of(0)
    X = two_factors(rng, 300, 10) / np.sqrt(rng.chisquare(2, (300, 1)))
    X[:40] = 0.1 * X[:40] + 2 * np.resize([1, -1], 10)
    robust(stored(X), 2, penalty=penalty).save(tmp_path / "model.npz")
    result = spca.load(tmp_path / "model.npz")
    check = result.outliers(stored(X), rate=1e-9)
    assert left_out(result)[:40].mean() > 0.9 and (result.parameters["groups"] < 0).any()
    assert np.array_equal(check.screened_out, left_out(result))
    assert check.flagged[left_out(result)].all()


def test_a_group_is_found_and_recognised_in_every_field(field):
    X, _ = spca.spiked_data(400, 10, 2, snr=10, field=field, seed=0)
    is_bad = np.arange(400) % 5 == 0
    X[is_bad, :2] += 2 * np.abs(X).max()
    result = robust(X[:200], 2, scale=False)
    assert np.array_equal(result.parameters["groups"], is_bad[:200])
    assert result.outliers(X[200:]).screened_out[is_bad[200:]].all()


def test_cauchy_rows_do_not_turn_the_axes():
    lost = []
    for seed in range(10):
        X, truth = spca.spiked_data(100, 20, 3, snr=10, seed=seed)
        X /= np.abs(rng_of(seed).normal(size=(100, 1)))
        lost.append(1 - spca.fraction_of_energy(robust(X, 3, scale=False).loadings, truth))
    assert np.mean(lost) < 0.1  # PCA loses 0.38


# Few rows, and rows in order


@pytest.mark.parametrize(("n", "least"), [(12, 0.7), (20, 0.8), (50, 0.93)])
def test_few_rows_catch_a_shift_of_four_deviations(n, least):
    false_alarms, caught = benchmark.on_normal_rows(benchmark.ours, n, draws=100)
    assert caught > least and 0.01 < false_alarms < 0.06


def test_one_sample_of_another_tissue_is_flagged_among_twelve():
    found = []
    for rng in map(rng_of, range(10)):
        X = rng.normal(size=(12, 2)) @ rng.normal(0, 0.5, (2, 300)) + rng.normal(size=(12, 300))
        X[0, :60] += 5
        k = spca.choose_components(X, scale=True, robust=True).k or 1
        found.append(robust(X, k, inlier_fraction=0.75).outliers(X).flagged[0])
    assert np.mean(found) >= 0.8


def test_sorting_the_rows_by_class_does_not_blind_the_model():
    rng = rng_of(2)
    means = np.repeat(rng.normal(size=(8, 8)), 37, axis=0)
    X, new = means + 0.3 * rng.normal(size=(2, len(means), 8))
    new[:, 0] += 5
    by_class, shuffled = (
        robust(rows, 2, inlier_fraction=0.75).outliers(new) for rows in (X, rng.permutation(X))
    )
    assert by_class.flagged.mean() > 0.8 * shuffled.flagged.mean()
    assert by_class.orthogonal_limit < 1.501 * shuffled.orthogonal_limit


def test_a_spike_among_random_walks_is_flagged():
    X = np.cumsum(rng_of(0).normal(size=(1500, 12)), axis=0)
    X[700, 3] += 4 * X[:, 3].std()
    assert robust(X, 4).outliers(X).flagged[700]


# Ties


def assert_clean(X, n, k):
    result = robust(X[:n], k)
    assert left_out(result).mean() < 0.05
    assert result.outliers(X[n:]).flagged.mean() < 0.1


@pytest.mark.parametrize("levels", [[0, 10, 50], [1, 2, 4, 8, 16]])
def test_a_column_of_doses_loses_no_level(levels):
    X = two_factors(rng := rng_of(0), 1500, 8)
    X[:, 0] = rng.choice(levels, 1500)
    assert_clean(X, 500, 2)


@pytest.mark.parametrize("p", [4, 5])
def test_a_mostly_zero_column_keeps_its_other_rows_with_few_columns_to_spare(p):
    X = two_factors(rng := rng_of(0), 1500, p)
    X[:, 0] = COLUMNS["mostly zero"](rng, X[:, 0])
    assert_clean(X, 500, 3)


@pytest.mark.parametrize(
    ("n", "p", "k", "seed"), [(100, 30, 2, 19), *((500, 4, 3, i) for i in range(5))]
)
def test_values_cut_off_at_zero_are_kept(n, p, k, seed):
    assert_clean(np.maximum(two_factors(rng_of(seed), n + 1000, p), 0), n, k)


@pytest.mark.parametrize(("ratings", "code"), [(True, 99), (False, 0)])
def test_a_code_among_ratings_and_a_stuck_sensor_are_no_levels(ratings, code):
    X = two_factors(rng_of(0), 400, 8)
    X[:, 0] = np.clip(np.round(X[:, 0] + 3), 1, 5) if ratings else X[:, 0] + 20
    X[:60, 0] = code
    assert np.mean(left_out(robust(X, 2)) == (np.arange(400) < 60)) > 0.99


def test_a_fraction_that_is_passed_is_never_ignored():
    with pytest.raises(ValueError, match=r"inlier_fraction=0\.5 has no effect"):
        spca.robust_pca(one_factor(rng_of(0), 50), 2, loss=spca.Huber(), inlier_fraction=0.5)


# Causes


def test_the_cause_of_a_far_score_is_a_variable_of_that_component():
    rng = rng_of(0)
    X = np.c_[one_factor(rng, 600, 6), rng.normal(size=(600, 6))]
    new = np.r_[np.full(6, 4.0), 1.5, np.zeros(5)][None]
    model = robust(X, 1)
    check, contributions = model.outliers(new), model.contributions(new)
    assert check.flagged[0] and check.orthogonal_distances[0] < check.orthogonal_limit
    assert contributions.argmax() < 6
    assert contributions.sum() == pytest.approx(check.score_distances[0] ** 2, rel=0.02)


def test_the_cause_of_a_member_of_a_group_is_what_sets_the_group_apart():
    X = rng_of(0).normal(size=(600, 6)) * [5, 1, 1, 1, 1, 1]
    X[:150, 5] += 9
    model = robust(X, 1, scale=False)
    check = model.outliers(X[:150], rate=1e-30)
    assert check.flagged.all() and (check.orthogonal_distances < check.orthogonal_limit).all()
    assert (model.contributions(X[:150], rate=1e-30).argmax(axis=1) == 5).all()
