"""A stream against the fit of all its rows at once."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import stiefel_spca as spca
from tests.streams.feeding import degrees, fed, late_factor

GROUPS, DIFFERENCES = [0, 0, 1, 1, 2, 2, 3, 3], np.diff(np.eye(8), axis=0)
PENALTIES = [
    None,
    spca.L1(0.3),
    spca.L1([0.1, 0.3]),
    spca.L1(0.3, nonnegative=True),
    spca.L21(0.3),
    spca.GroupL1(0.3, GROUPS),
    spca.SmoothL0(0.1),
    spca.SmoothL1(0.3),
    spca.SmoothL21(0.3),
    spca.Cardinality(3),
    spca.Cardinality([2, 3]),
    spca.Cardinality(4, rows=True),
    spca.Cardinality(3, nonnegative=True),
    spca.L1(0.2).of(DIFFERENCES),
    spca.L21(0.2).of(DIFFERENCES),
    spca.L1(0.3) + spca.SmoothL21(0.1),
    spca.Bingham(np.eye(8, 2), 0.2),
    spca.Langevin(np.eye(8, 2), 0.2),
]


def table(field="real", n=700, p=8, seed=0):
    return spca.spiked_data(n, p, 2, nonzeros=3, field=field, seed=seed)[0] + 3


def assert_same(found, expected, X):
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=2e-5)
    np.testing.assert_allclose(found.transform(X), expected.transform(X), atol=1e-3)
    np.testing.assert_allclose(
        found.explained_variance_ratio, expected.explained_variance_ratio, 1e-4
    )
    assert found.cost == pytest.approx(expected.cost)


@given(st.sets(st.integers(1, 699), max_size=6), st.booleans())
def test_any_split_gives_the_fit_of_the_whole(cuts, scale):
    X, options = table(), {"penalty": spca.L1(0.1), "scale": scale}
    found = fed(np.split(X, sorted(cuts)), **options).result()
    assert_same(found, spca.solve(spca.geometric_pca(X, 2, **options)), X)


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
@settings(max_examples=3)
@given(st.integers(0, 1000), st.sets(st.integers(20, 599), min_size=2, max_size=3), st.booleans())
def test_random_batches_with_results_on_the_way_end_at_the_cost_of_the_whole(
    penalty, seed, cuts, scale
):
    X, options = late_factor(seed), {"penalty": penalty, "scale": scale}
    stream = spca.Stream(2, **options)
    for batch in np.split(X, sorted(cuts)):
        found = stream.update(batch).result()
    whole = spca.geometric_pca(X, 2, **options)
    assert found.cost == pytest.approx(spca.solve(whole).cost)
    assert found.cost == pytest.approx(whole.cost(found.point))


@pytest.mark.parametrize(
    ("p", "options"),
    [(8, {"penalty": spca.L1(0.3)}), (8, {"robust": True, "half_life": 100}), (1100, {})],
    ids=["sparse", "robust", "wide"],
)
def test_asking_for_results_changes_only_the_order_and_the_signs(p, options):
    X = late_factor(0, p)
    asked, unasked = spca.Stream(2, **options), fed(np.split(X, 10), **options)
    for batch in np.split(X, 10):
        found = asked.update(batch).result()
    expected = unasked.result()
    overlaps = np.abs(found.loadings.T @ expected.loadings)
    np.testing.assert_allclose(overlaps.max(axis=0), 1, rtol=1e-12)
    assert found.outliers(X).orthogonal_limit == pytest.approx(
        expected.outliers(X).orthogonal_limit
    )


def test_a_reordered_result_describes_its_own_loadings(field):
    first, second = table(field, seed=0), 3 * table(field, seed=1)
    stream = spca.Stream(2, penalty=spca.L1(0.1))
    stream.update(first).result()
    found, X = stream.update(second).result(), np.concatenate([first, second])
    whole = spca.geometric_pca(X, 2, penalty=spca.L1(0.1))
    again = spca.solve(whole, start=found)
    assert_same(found, again, X)
    np.testing.assert_allclose(found.covariance(), again.covariance(), atol=1e-3)


@pytest.mark.parametrize("center", [True, False])
def test_a_half_life_is_the_matching_sample_weight(field, center):
    X, options = table(field), {"scale": True, "center": center}
    found = fed([X[:450], *X[450:]], half_life=150, **options).result()
    weights = 0.5 ** (np.arange(700)[::-1] / 150)
    assert_same(found, spca.solve(spca.geometric_pca(X, 2, sample_weight=weights, **options)), X)


def test_frames_go_by_name_and_sparse_batches_are_their_numbers():
    X, names = table(), list("abcdefgh")
    frame = pd.DataFrame(X, columns=names)
    batches = [frame[:300], frame[300:500][names[::-1]], frame.iloc[500][names[::-1]]]
    found = fed([*batches, X[501].tolist(), sparse.csr_array(X[502:])]).result()
    assert found.feature_names == names
    assert_same(found, spca.solve(spca.geometric_pca(X, 2)), X)


@pytest.mark.parametrize("scale", [False, True])
def test_a_sketch_of_wide_rows_is_near_the_whole(field, scale):
    X = spca.spiked_data(500, 1100 if field == "real" else 550, 2, snr=300, field=field, seed=0)[0]
    found = fed(np.split(X, 5), scale=scale).result()
    whole = spca.solve(spca.geometric_pca(X, 2, scale=scale))
    assert spca.fraction_of_energy(found.loadings, whole.loadings) > 0.999
    np.testing.assert_allclose(found.explained_variance_ratio, whole.explained_variance_ratio, 0.01)
    assert found.cost == pytest.approx(whole.cost, rel=0.01)


@pytest.mark.parametrize("p", [20, 1100])
def test_memory_is_flat_over_ten_times_the_rows(p):
    def peak(count):
        rng = np.random.default_rng(0)
        tracemalloc.start()
        fed(rng.normal(size=(130, p)) for _ in range(count)).result()
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(50) < 1.1 * peak(5)


@pytest.mark.parametrize("penalty", [None, spca.Cardinality(2)])
def test_components_keep_their_order_and_signs_when_their_variances_cross(penalty):
    rng, U = np.random.default_rng(0), np.kron(np.eye(2), [[0.8], [-0.6], [0]])
    stream, results = spca.Stream(2, penalty=penalty, half_life=100), []
    for deviations in ([5, 3], [3, 5]):
        results.append(
            stream.update(
                rng.normal(size=(600, 2)) * deviations @ U.T + rng.normal(size=(600, 6)) / 9
            ).result()
        )
    assert (np.diag(results[0].loadings.T @ results[1].loadings) > 0.9).all()
    assert np.diff(results[1].explained_variance_ratio) > 0


def test_a_cluster_stays_out_and_a_lasting_change_is_followed():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(40, 40)))[0]
    stream = spca.Stream(3, robust=True, half_life=70)
    for U, count in (axes[:, :3], 6), (axes[:, 3:6], 5):
        for _ in range(count):
            X = rng.normal(size=(100, 3)) * [6, 4, 2.5] @ U.T + 0.5 * rng.normal(size=(100, 40))
            X[:20] += 15 * axes[:, -1]
            stream.update(X)
        assert degrees(stream.result().loadings, U) < 8
    assert stream.result().outliers(X).flagged[:20].all()


def test_the_limits_hold_for_the_next_batch():
    X = table(n=6000)
    check = fed(np.split(X[:2000], 8)).result().outliers(X[2000:], 0.05)
    assert 0.025 < check.flagged.mean() < 0.075


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        (np.r_[np.ones((900, 8)), np.full((1, 8), np.nan)], "nan in column 0"),
        (np.full(8, np.inf), "inf in column 0"),
        (sparse.csr_array(np.diag([1, 1, 1, np.nan, 1, 1, 1, 1])), "nan in column 3"),
        (np.ones((5, 7)), "7 features"),
        (np.ones((5, 8)) * 1j, "complex"),
        ([["a"] * 8], "text"),
    ],
)
def test_a_bad_batch_leaves_the_stream_as_it_was(batch, cause):
    stream = fed([table()])
    before = pickle.dumps(stream)
    with pytest.raises(ValueError, match=cause):
        stream.update(batch)
    assert pickle.dumps(stream) == before


def test_a_result_needs_rows_and_the_callers_rows_are_not_held():
    with pytest.raises(ValueError, match="no rows yet"):
        spca.Stream(2).result()
    X, buffer, stream = table(n=60), np.empty((6, 8)), spca.Stream(2)
    for batch in np.split(X, 10):
        buffer[:] = batch
        stream.update(buffer)
    assert_same(stream.result(), spca.solve(spca.geometric_pca(X, 2)), X)


@pytest.mark.parametrize("freedom", [1, 2])
def test_a_short_memory_tracks_sources_through_heavy_tailed_noise(freedom):
    rng = np.random.default_rng(0)
    responses = np.exp(1j * np.pi * np.outer(np.arange(32), np.sin([-0.5, 0.1, 0.6]))) / 32**0.5
    signals, noise = (rng.normal(size=(800, 2 * m)).view(complex) / 2**0.5 for m in (3, 32))
    X = 10 * signals @ responses.T + noise / np.sqrt(rng.chisquare(freedom, (800, 1)) / freedom)
    stream = spca.Stream(3, robust=True, center=False, half_life=30)
    angles = [degrees(stream.update(rows).result().loadings, responses) for rows in np.split(X, 8)]
    assert max(angles[2:]) < 20 / freedom + 2


def test_a_robust_stream_gives_normal_rows_their_full_weight():
    X = table()
    found = fed(np.split(X, 7), robust=True).result()
    assert degrees(found.loadings, spca.solve(spca.geometric_pca(X, 2)).loadings) < 1e-3


@pytest.mark.parametrize("place", [0, 2500, 4980])
def test_a_short_burst_does_not_blind_the_limits(place):
    X = table(n=5500, p=20)
    X[place : place + 20, 4] += 25
    result = fed(np.split(X[:5000], 10)).result()
    assert result.outliers(X[5000:] + 10 * np.eye(20)[9]).flagged.mean() > 0.9


def test_the_limits_forget_with_the_rows():
    loud, quiet = table(n=1000) * 5 - 12, table(n=3000)
    result = fed([loud, quiet[:1000]], half_life=40).result()
    assert 0.01 < result.outliers(quiet[1000:], 0.05).flagged.mean() < 0.1


@pytest.mark.parametrize("rows", [30, 2000])
def test_holes_are_filled_as_well_as_by_a_fit(field, rows):
    X = spca.spiked_data(rows + 300, 12, 6, snr=400, field=field, seed=0)[0]
    holes = np.random.default_rng(0).random((300, 12)) < 0.1
    batch = X[rows:].copy()
    batch[holes] = np.nan
    results = fed([X[:rows]]).result(), spca.solve(spca.geometric_pca(X[:rows], 2, missing="fit"))
    streamed, whole = (np.std((result.impute(batch) - X[rows:])[holes]) for result in results)
    assert streamed < 1.15 * whole


@pytest.mark.parametrize("p", [8, 1100])
def test_rows_without_noise_are_filled_exactly(p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(220, 4)) @ rng.normal(size=(4, p)) + 3
    batch = X[200:].copy()
    batch[:, :2] = np.nan
    found = fed(np.split(X[:200], 2)).result().impute(batch)
    np.testing.assert_allclose(found, X[200:], atol=1e-3)


def documents(n, p, seed=0):
    """Counts of 20 words in each row: any word, and a mixture of three topics of 30 words each."""
    rng = np.random.default_rng(seed)
    mixtures = rng.dirichlet(np.ones(3), n).cumsum(axis=1)
    topics = np.sum(rng.random((n, 20, 1)) > mixtures[:, None, :2], axis=2)
    words = 30 * topics + rng.integers(30, size=(n, 20))
    words[:, -1] = rng.integers(p, size=n)
    return sparse.csr_array((np.ones(20 * n), (np.arange(20 * n) // 20, words.ravel())), (n, p))


@pytest.mark.parametrize("p", [200, 3000])
@pytest.mark.parametrize("unit", [1, 1 + 2j])
@pytest.mark.parametrize("robust", [False, True])
def test_sparse_batches_give_the_fit_of_the_whole_and_its_alarms(p, unit, robust):
    X = unit * documents(700, p)
    found = fed([X[:1], X[1:150], X[150:400]], robust=robust).result()
    whole = spca.solve(spca.geometric_pca(X[:400], 2))
    assert degrees(found.loadings, whole.loadings) < 2
    assert found.cost == pytest.approx(whole.cost, rel=0.01)
    assert found.outliers(X[400:]).flagged.mean() < 0.08  # a word yet unseen is no alarm


def test_wide_sparse_rows_are_never_written_out():
    X, sketch_bytes = documents(600, 20_000), 8 * 28 * 20_000
    tracemalloc.start()
    stream = fed([X])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * sketch_bytes  # the batch itself would take 21 times as much
    assert len(pickle.dumps(stream)) < 2.2 * sketch_bytes


def test_a_stream_of_the_third_release_follows_a_change_and_fills_like_a_new_one():
    pytest.importorskip("sklearn")
    from tests.release.stored_v3 import batches

    path = Path(__file__).parents[1] / "release" / "v3" / "objects.pickle"
    stored, (first, _, last) = pickle.loads(path.read_bytes()), batches(6)
    later = np.tile(last, (20, 1)) * [1, 1, 0.1, 1, 1, 9]

    old, new = stored["complex stream"], fed([first.view(complex)], k=1)
    found, expected = (stream.update(later.view(complex)).result() for stream in (old, new))
    assert found.cost == pytest.approx(expected.cost)
    holed = last.view(complex) * [1, np.nan, 1]
    np.testing.assert_allclose(found.impute(holed), expected.impute(holed))

    model = stored["estimator"].partial_fit(later)
    whole = type(model)(2).fit(np.vstack([first, later]))
    assert model.result_.cost == pytest.approx(whole.result_.cost)
