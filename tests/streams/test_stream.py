"""A stream against the fit of all its rows at once."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import subspace_angles

import stiefel_spca as spca

PENALTIES = [
    *(None, spca.L1(0.1), spca.L21(0.1), spca.SmoothL1(0.1), spca.Cardinality(3)),
    *(spca.GroupL1(0.1, [0, 0, 1, 1, 2, 2, 3, 3]), spca.L1(0.1, nonnegative=True)),
]


def table(field="real", n=700, p=8, seed=0):
    return spca.spiked_data(n, p, 2, nonzeros=3, field=field, seed=seed)[0] + 3


def fed(batches, k=2, **options):
    stream = spca.Stream(k, **options)
    for batch in batches:
        stream.update(batch)
    return stream


def degrees(found, truth):
    return np.degrees(subspace_angles(found, truth).max())


def assert_same(found, expected, X):
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=2e-5)
    np.testing.assert_allclose(found.transform(X), expected.transform(X), atol=1e-3)
    np.testing.assert_allclose(
        found.explained_variance_ratio, expected.explained_variance_ratio, 1e-4
    )
    assert found.cost == pytest.approx(expected.cost)


@given(st.sets(st.integers(1, 699), max_size=6), st.sampled_from(PENALTIES), st.booleans())
def test_any_split_gives_the_fit_of_the_whole(cuts, penalty, scale):
    X, options = table(), {"penalty": penalty, "scale": scale}
    found = fed(np.split(X, sorted(cuts)), **options).result()
    assert_same(found, spca.solve(spca.geometric_pca(X, 2, **options)), X)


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


@pytest.mark.parametrize("options", [{"alpha": 0}, {"n_nonzero": 3, "scale": True}, {}])
def test_partial_fit_ends_at_the_fit(options):
    estimators = pytest.importorskip("stiefel_spca.estimators")
    X, model = table(), estimators.StiefelPCA(2, **options)
    for batch in np.split(X, [1, 300]):
        model.partial_fit(batch)
    whole = estimators.StiefelPCA(2, **options).fit(X)
    assert spca.fraction_of_energy(model.components_.T, whole.components_.T) > 1 - 1e-6
    np.testing.assert_allclose(
        sorted(model.explained_variance_), sorted(whole.explained_variance_), 1e-3
    )
    continued = estimators.StiefelPCA(2, **options).fit(X[:600]).partial_fit(X[600:])
    np.testing.assert_allclose(continued.mean_, X.mean(axis=0))
    assert spca.fraction_of_energy(continued.components_.T, whole.components_.T) > 0.999
    assert not hasattr(estimators.StiefelPCA(loss="huber"), "partial_fit")
