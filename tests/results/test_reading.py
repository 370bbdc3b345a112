"""Summaries, frames and figures show the result's own numbers, under the user's own names."""

import pickle
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies
from matplotlib.figure import Figure

import stiefel_spca as spca
from stiefel_spca.plots.loadings import plot_loadings

pd = pytest.importorskip("pandas")

NAMES = ["$x$", r"$\bad$", "_y", "=1+1", "e", "f"]
FRAME = pd.DataFrame(spca.spiked_data(30, 6, 3, seed=0)[0], range(100, 130), NAMES)
CLASSES = ["_a", r"$\b$", None] * 10


@pytest.fixture(scope="module")
def result():
    return spca.solve(spca.geometric_pca(FRAME, 3, penalty=spca.Cardinality(2)))


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("factory", [spca.geometric_pca, spca.elastic_net_pca])
def test_the_span_explains_what_a_projection_leaves_no_residual_of(field, factory):
    X = spca.spiked_data(40, 8, 3, field=field, seed=1)[0]
    result = spca.solve(factory(X, 3, penalty=spca.Cardinality(4)))
    summary, centred = result.summary(), (X - X.mean(axis=0)).swapaxes(0, 1)
    form = spca.to_adjoint if field == "quaternion" else np.asarray
    for j in range(3):
        basis = np.linalg.qr(form(result.loadings[:, : j + 1]))[0]
        kept = np.linalg.norm(basis.conj().T @ form(centred)) / np.linalg.norm(form(centred))
        assert summary.span[j] == pytest.approx(kept**2)
    assert summary.nonzeros.tolist() == [4, 4, 4]
    assert f"{summary.span[2]:.1%}" in str(summary).splitlines()[-1]


def test_frames_carry_the_names(result):
    loadings, scores = result.loadings_frame(), result.scores_frame(FRAME[NAMES[::-1]])
    assert (list(loadings.index), list(loadings.columns)) == (NAMES, ["PC1", "PC2", "PC3"])
    pd.testing.assert_frame_equal(scores, (FRAME - FRAME.mean()) @ loadings)
    loadings.iloc[:] = 0
    assert result.loadings.any()


def test_every_field_has_frames_and_figures(field):
    X = spca.spiked_data(20, 5, 2, field=field, seed=0)[0]
    result = spca.solve(spca.geometric_pca(X, 2))
    scores = result.transform(X)
    np.testing.assert_array_equal(result.scores_frame(X), scores.reshape(20, -1))
    np.testing.assert_array_equal(result.loadings_frame(), result.loadings.reshape(5, -1))
    moduli = np.linalg.norm(scores.reshape(20, 2, -1), axis=2)
    drawn = result.plot_scores(X, arrows=True).lines[0].get_xydata()
    np.testing.assert_allclose(drawn, scores if field == "real" else moduli)


def test_classes_are_drawn_apart_and_named_as_typed(result):
    ax = result.plot_scores(FRAME, CLASSES, arrows=True, components=(3, 1))
    ax.figure.draw_without_rendering()
    assert legend_of(ax) == [r"$\b$", "_a", "unknown"]
    scores = result.transform(FRAME)[:, [2, 0]]
    for line, first in zip(ax.lines, (1, 0, 2), strict=False):
        np.testing.assert_array_equal(line.get_xydata(), scores[first::3])
    assert ax.get_xlabel() == f"PC3 ({result.explained_variance_ratio[2]:.1%})"


def test_colours_come_by_index_or_from_a_column(result):
    kind = pd.Series(CLASSES, FRAME.index, name="kind")
    expected = result.transform(FRAME)[1::3, :2]
    for X, color in ((FRAME, kind[::-1]), (FRAME.assign(kind=kind), "kind")):
        ax = result.plot_scores(X, color)
        np.testing.assert_array_equal(ax.lines[0].get_xydata(), expected)
        assert ax.get_legend().get_title().get_text() == "kind"


def test_a_quantity_gets_a_colour_bar_and_many_classes_a_rest(result):
    ax = result.plot_scores(FRAME, "$x$")
    np.testing.assert_array_equal(ax.collections[0].get_array(), FRAME["$x$"])
    assert legend_of(result.plot_scores(FRAME, np.arange(30) % 11)) == list(map(str, range(11)))
    assert legend_of(result.plot_scores(FRAME, list(map(str, range(30)))))[12:] == ["others"]


def test_classes_keep_their_order_and_twelve_have_a_colour_each(result):
    order = ["low", "mid", "high"]
    assert legend_of(result.plot_scores(FRAME, pd.Categorical(order[::-1] * 10, order))) == order
    doses = [f"dose {i}" for i in range(12)]
    ax = result.plot_scores(FRAME, (doses[::-1] * 3)[:30])
    assert legend_of(ax) == doses
    assert len({line.get_color() for line in ax.lines[:12]}) == 12


def moduli(array):
    return np.linalg.norm(np.abs(array).reshape(*array.shape[:2], -1), axis=2)


@settings(max_examples=4, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(seed=strategies.integers(0, 99), k=strategies.integers(1, 4), scale=strategies.booleans())
def test_a_contribution_is_what_the_distance_loses_without_its_variable(field, seed, k, scale):
    X = spca.spiked_data(30, 5, 2, field=field, seed=seed)[0]
    X = (X.swapaxes(1, -1) * np.geomspace(0.3, 3, 5)).swapaxes(1, -1) + 7
    result = spca.solve(spca.geometric_pca(X, k, scale=scale))
    form = spca.to_adjoint if field == "quaternion" else np.asarray
    S, x = form(result.covariance()), form((X - result.center).swapaxes(0, 1))

    def squared(variables):
        at = np.flatnonzero(np.resize(variables, len(S)))
        return np.sum(x[at].conj() * np.linalg.solve(S[np.ix_(at, at)], x[at]), axis=0).real[:30]

    lost = [squared(np.ones(5)) - squared(np.arange(5) != j) for j in range(5)]
    np.testing.assert_allclose(result.contributions(X), np.transpose(lost), atol=1e-8)


@pytest.mark.parametrize("penalty", [None, spca.Cardinality(3)])
def test_correlations_and_communalities_are_those_of_the_kept_rows(penalty):
    X = spca.spiked_data(60, 6, 2, seed=1)[0] * np.geomspace(1, 100, 6)
    X[:6] += 50 * X.std(axis=0)
    result = spca.solve(spca.robust_pca(X, 2, scale=True, penalty=penalty))
    kept = X[result.parameters["groups"] == 0]
    frame, scores = result.correlations_frame(), result.transform(kept)
    np.testing.assert_allclose(frame[["PC1", "PC2"]], np.corrcoef(kept.T, scores.T)[:6, 6:])
    left = np.linalg.lstsq(scores, kept - kept.mean(axis=0))[1] / len(kept)
    np.testing.assert_allclose(frame.communality, 1 - left / kept.var(axis=0))


def test_correlations_over_every_field(field):
    X = spca.spiked_data(40, 5, 2, field=field, seed=0)[0]
    result = spca.solve(spca.geometric_pca(X, 2))
    frame, scores = result.correlations_frame(), moduli(result.transform(X))
    sizes = (
        np.linalg.norm(scores, axis=0) / np.linalg.norm(moduli(X - X.mean(axis=0)), axis=0)[:, None]
    )
    found = moduli(frame.iloc[:, :-1].to_numpy().reshape(5, 2, -1))
    np.testing.assert_allclose(found, moduli(result.loadings) * sizes, atol=1e-7)
    np.testing.assert_allclose(frame.communality, np.sum(found**2, axis=1))


@pytest.mark.parametrize(
    ("spelling", "band"),
    [
        ("x{}".format, "x16–x26"),
        (lambda j: f"{1100 + 2 * j} nm", "1132–1152 nm"),
        (lambda j: chr(200 + j), "Ø–â"),
    ],
)
def test_smooth_columns_are_a_spectrum_with_bands_whatever_their_names(spelling, band):
    rng, peak = np.random.default_rng(0), 0.5 ** (((np.arange(60) - 21) / 5.5) ** 2)
    X = rng.normal(size=(40, 1)) * (peak + 0.05) + 1e-3 * rng.normal(size=(40, 60))
    X = pd.DataFrame(X, columns=[spelling(j) for j in range(60)])
    result = spca.solve(spca.geometric_pca(X, 1))
    assert [name for name, _ in result.summary().bands[0]] == [band]
    np.testing.assert_array_equal(
        result.plot_loadings().lines[0].get_ydata()[:-1], result.loadings[:, 0]
    )
    shuffled = pd.DataFrame(rng.permutation(X.to_numpy(), axis=1)).add_prefix("g")
    assert spca.solve(spca.geometric_pca(shuffled, 1)).summary().bands is None


def test_arrows_are_the_loadings_under_one_factor_and_their_names_keep_apart(result):
    ax = result.plot_scores(FRAME, arrows=True)
    ax.figure.draw_without_rendering()
    named = [text for text in ax.texts if text.get_text()]
    tips = np.array([text.xy for text in named])
    loadings = result.loadings_frame().loc[[text.get_text() for text in named]].to_numpy()[:, :2]
    assert len(named) == np.count_nonzero(result.loadings[:, :2].any(axis=1))
    np.testing.assert_allclose(tips / np.linalg.norm(tips), loadings / np.linalg.norm(loadings))
    boxes = [text.get_bbox_patch().get_window_extent() for text in named]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_one_component_is_drawn_against_the_row():
    single = spca.solve(spca.geometric_pca(FRAME, 1))
    x, y = single.plot_scores(FRAME).lines[0].get_data()
    np.testing.assert_array_equal([x, y], [np.arange(30), single.transform(FRAME)[:, 0]])
    with pytest.raises(ValueError, match="k is 1"):
        single.plot_scores(FRAME, arrows=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": "red"}, "not a column"),
        ({"color": [1, 2]}, "each of the 30 rows"),
        ({"color": pd.Series(range(30))}, "index of color"),
        ({"components": (0, 1)}, "from 1 to 3"),
        ({"components": (2, 2)}, "two different"),
        ({"arrows": -1}, "arrows=-1"),
    ],
)
def test_a_bad_option_is_named(result, options, message):
    with pytest.raises(ValueError, match=message):
        result.plot_scores(FRAME, **options)


def test_the_variance_plot(result):
    ax = Figure().subplots()
    assert result.plot_variance(ax) is ax
    assert [bar.get_height() for bar in ax.patches] == list(result.explained_variance_ratio)
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), result.summary().span)
    with pytest.raises(ValueError, match="no variance"):
        spca.solve(spca.quadratic_problem(np.diag([1.0, 2, 3]), 1)).plot_variance()


@pytest.mark.parametrize("spelling", [int, str, "nm{}".format, "{}.0 cm-1".format])
def test_spectra_are_curves_with_their_gaps_open(spelling):
    places = np.r_[1100:1120:2, 1200:1220:2][::-1]
    column = np.linspace(-1, 1, 20)
    panel = plot_loadings(column[:, None], [spelling(place) for place in places])
    x, y = panel.lines[0].get_data()
    np.testing.assert_array_equal(x, np.insert(places[::-1] + 0.0, [10, 20], np.nan))
    np.testing.assert_array_equal(y[np.isfinite(x)], column[::-1])
    assert panel.xaxis_inverted()


@pytest.mark.parametrize("numbers", [range(1, 21), np.cumsum([3, 40, 1, 17, 95] * 4)])
def test_numbered_genes_are_no_spectrum(numbers):
    assert len(plot_loadings(np.ones((20, 1)), [f"g{i}" for i in numbers]).patches) == 20


def test_the_top_variables_are_sorted_by_size():
    loadings = np.array([[0.1, 0], [-0.9, 0], [0.3, 1], [0.2, 0]])
    for ax in (None, Figure().subplots()):
        first, second = plot_loadings(loadings, NAMES[:4], ax, top=3)
        first.figure.draw_without_rendering()
        assert [label.get_text() for label in first.get_yticklabels()] == NAMES[1:4]
        assert [bar.get_width() for bar in (*first.patches, *second.patches)] == [-0.9, 0.3, 0.2, 1]


def test_results_of_the_first_release_can_be_read(tmp_path):
    pytest.importorskip("sklearn")
    folder = Path(__file__).parents[1] / "release/v1"
    results = pickle.loads((folder / "objects.pickle").read_bytes())["results"]
    for old in results.values():
        assert np.isnan(old.summary().span).all() and "PC1" in str(old.summary())
        assert len(old.loadings_frame()) == len(old.loadings)
    assert len(results["real"].plot_variance().lines) == 1
    with pytest.raises(ValueError, match="matrix of features"):
        results["images"].scores_frame(np.load(folder / "inputs.npz")["images"])
