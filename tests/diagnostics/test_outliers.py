"""The limits for outliers hold their rate, and rows are checked as users pass them."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats

import stiefel_spca as spca
from tests.data.storages import FITS


def false_alarms(factory, n, p, draws, rate=0.025, hidden=0.0, **planted):
    rates = []
    for seed in range(draws):
        X, _ = spca.spiked_data(n + 4000 // draws, p, 3, seed=seed, **planted)
        X[np.random.default_rng(seed).random(X.shape[:2]) < hidden] = np.nan
        result = spca.solve(factory(X[:n], 3), tol=1e-3)
        rates.append(result.outliers(X[n:], rate).flagged.mean())
    return np.mean(rates) / rate


@pytest.mark.parametrize("factory", [spca.geometric_pca, spca.robust_pca])
@pytest.mark.parametrize(("n", "p", "draws"), [(40, 200, 16), (100, 20, 16), (3000, 10, 2)])
def test_false_alarms_on_new_rows_keep_the_rate(factory, n, p, draws, field):
    assert min(n / 160, 1 / 3) < false_alarms(factory, n, p, draws, field=field) < 1.5


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        (spca.huber_pca, {}),
        (spca.geometric_pca, {"rate": 0.2}),
        (partial(spca.robust_pca, loss=spca.Cauchy()), {}),
        (partial(spca.robust_pca, scale=True), {}),
        (partial(spca.geometric_pca, missing="fit"), {"hidden": 0.15}),
        (partial(spca.robust_pca, missing="fit"), {"hidden": 0.15}),
        (partial(spca.geometric_pca, penalty=spca.Cardinality(4)), {"nonzeros": 4}),
        (partial(spca.elastic_net_pca, penalty=spca.L1(0.5)), {"nonzeros": 4}),
        (partial(spca.probabilistic_pca, model="student"), {}),
    ],
)
def test_other_fits_keep_the_rate(factory, options):
    assert 1 / 3 < false_alarms(factory, 300, 20, 4, **options) < 1.5


@pytest.mark.parametrize(("factory", "most"), [(spca.geometric_pca, 0.05), (spca.robust_pca, 0.07)])
@pytest.mark.parametrize("k", [2, 3])
def test_held_out_octane_spectra(factory, most, k, shared_data):
    table = np.loadtxt(shared_data("octane.csv"), delimiter=",", skiprows=1)
    clean, rng = table[table[:, 1] == 0, 3:], np.random.default_rng(0)
    splits = (rng.permutation(clean) for _ in range(30))
    assert np.mean([spca.solve(factory(X[:23], k)).outliers(X[23:]).flagged for X in splits]) < most


def test_score_distances_are_hotellings_for_correlated_complex_scores():
    X, _ = spca.spiked_data(50, 8, 2, field="complex", seed=0)
    result = spca.solve(spca.geometric_pca(X, 2, penalty=spca.Cardinality(3)))
    scores, check = result.transform(X), result.outliers(X, rate=0.19)
    inverse = np.linalg.inv(scores.T @ scores.conj() / 50)
    squared = np.einsum("ij,jl,il->i", scores.conj(), inverse, scores).real
    np.testing.assert_allclose(check.score_distances**2, squared)
    np.testing.assert_allclose(check.orthogonal_distances, result.distances(X))
    assert check.score_limit**2 == pytest.approx(2 * 51 / 48 * stats.f.isf(0.1, 4, 96), rel=0.15)


def test_outliers_in_the_fitted_rows_do_not_widen_robust_limits():
    X, _ = spca.spiked_data(200, 20, 2, outliers=0.2, onr=100, seed=0)
    clean = spca.solve(spca.geometric_pca(X[:160], 2)).outliers(X)
    check = spca.solve(spca.robust_pca(X, 2)).outliers(X)
    assert check.orthogonal_limit == pytest.approx(clean.orthogonal_limit, rel=0.02)
    assert check.score_limit == pytest.approx(clean.score_limit, rel=0.02)
    assert sorted(check.worst[:40]) == list(range(160, 200))


@pytest.mark.parametrize("name", FITS)
def test_every_fit_to_rows_flags_a_far_row_and_names_its_variable(name):
    X, _ = spca.spiked_data(80, 12, 2, nonzeros=4, seed=0)
    result = pickle.loads(pickle.dumps(spca.solve(FITS[name](X))))
    X[5, 7] += 100
    assert result.outliers(X).worst[0] == 5
    residuals = result.residuals(X)
    assert abs(residuals[5]).argmax() == 7
    np.testing.assert_allclose(np.linalg.norm(residuals, axis=1), result.distances(X))


@pytest.mark.parametrize("factory", [spca.geometric_pca, spca.robust_pca])
def test_weights_are_repeated_rows(factory):
    (X, _), weights = spca.spiked_data(60, 10, 2, seed=0), np.arange(60) % 3
    found = spca.solve(factory(X, 2, sample_weight=weights)).outliers(X)
    expected = spca.solve(factory(np.repeat(X, weights, axis=0), 2)).outliers(X)
    for name in ("score_limit", "orthogonal_limit", "score_distances"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5)


def test_sparse_lazy_and_reordered_rows_give_the_same_answers():
    pandas, dask = pytest.importorskip("pandas"), pytest.importorskip("dask.array")
    X = spca.spiked_data(50, 4, 2, outliers=0.1, seed=0)[0] * [1, 10, 100, 1000]
    frame = pandas.DataFrame(X, columns=list("abcd"))
    result = spca.solve(spca.robust_pca(frame, 2, scale=True))
    residuals = X - result.inverse_transform(result.transform(X))
    for stored, order in [
        (sparse.csr_array(X), slice(None)),
        (dask.from_array(X, (20, 2)), slice(None)),
        (frame[list("cadb")], [2, 0, 3, 1]),
    ]:
        np.testing.assert_array_equal(result.outliers(stored).flagged, result.outliers(X).flagged)
        np.testing.assert_allclose(result.residuals(stored), residuals[:, order], atol=1e-9)


@pytest.mark.filterwarnings("ignore:the data has no variance")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("k", [2, 3, 5])
def test_rounding_is_not_flagged_where_rows_lie_in_the_subspace(k, dtype):
    rng = np.random.default_rng(0)
    X = (rng.uniform(-1, 1, (90, 2)) @ rng.normal(size=(2, 5))).astype(dtype)
    for factory in (spca.geometric_pca, spca.robust_pca):
        result = spca.solve(factory(X[:60], k))
        assert not result.outliers(X).flagged.any()
        assert result.outliers(X + 0.1 * rng.normal(size=X.shape)).flagged.all()


def test_results_without_limits_say_how_to_get_them():
    pytest.importorskip("sklearn")
    stored = pickle.loads((Path(__file__).parents[1] / "release/v1/objects.pickle").read_bytes())
    old, X = stored["results"]["real"], np.random.default_rng(0).normal(size=(30, 6))
    with pytest.raises(ValueError, match="fit the data again"):
        old.outliers(X)
    assert old.residuals(X).shape == X.shape
    with pytest.raises(ValueError, match="Covariance"):
        spca.solve(spca.geometric_pca(spca.Covariance(X.T @ X), 2)).outliers(X)
    with pytest.raises(ValueError, match=r"rate=2\.5.*0\.1"):
        spca.solve(spca.geometric_pca(X, 2)).outliers(X, rate=2.5)


def test_names_in_a_cluster_cover_neither_each_other_nor_their_points():
    X, _ = spca.spiked_data(40, 6, 2, seed=0)
    X[:6] += 200
    check = spca.solve(spca.robust_pca(X, 2)).outliers(X)
    ax = check.plot(Figure().subplots(), labels=[f"sample {i}" for i in range(40)])
    ax.figure.draw_without_rendering()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    points = ax.transData.transform([text.xy for text in ax.texts])
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 6
    assert not any(box.count_contains(points) for box in boxes)


@pytest.mark.parametrize("far", [30, 1e20])
def test_the_map_names_the_worst_rows_as_they_were_typed(far):
    pandas = pytest.importorskip("pandas")
    X, _ = spca.spiked_data(40, 6, 2, seed=0)
    X[:2] += [[far], [2 * far]]
    frame = pandas.DataFrame(X, index=["$a_$", "b", *map(str, range(38))])
    check = spca.solve(spca.robust_pca(frame, 2)).outliers(frame)
    ax = check.plot(Figure().subplots(), top=2)
    ax.figure.draw_without_rendering()
    assert {text.get_text() for text in ax.texts} == {"$a_$", "b"}
    assert ax.get_ylim()[1] > check.orthogonal_distances.max()
    with pytest.raises(ValueError, match="each of the 40 rows"):
        check.plot(ax, labels="abc")
