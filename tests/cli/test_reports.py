"""What `fit` and `apply` decide of groups, transforms and alarms, and what their pages show."""

import re

import numpy as np
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.text import Text

import stiefel_spca as spca

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")


@pytest.fixture
def drawn(monkeypatch):
    """The pages, which are not rendered."""
    figures = []
    monkeypatch.setattr(PdfPages, "savefig", lambda _, page, **__: figures.append(page))
    monkeypatch.setattr(PdfPages, "close", lambda pdf: open(pdf._filename, "w").close())
    return figures


def words_on(*figures):
    return " ".join(text.get_text() for figure in figures for text in figure.findobj(Text))


def factors(n, seed=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2)) @ np.random.default_rng(0).normal(size=(2, 6))
    return pd.DataFrame(X + 0.4 * rng.normal(size=(n, 6)), columns=list("abcdef"))


def write_species(size, n=300):
    X = factors(n)
    X.iloc[:size] += [6, -6, 6, -6, 0, 0]
    X["species"] = np.where(np.arange(n) < size, "gentoo", "adelie")
    X.to_csv("t.csv", index=False)


def left_out():
    return spca.load("results/model.npz").parameters["groups"] != 0


@pytest.mark.parametrize(("n", "size"), [(300, "105"), (4000, r"About 3\d% of the")])
def test_a_third_of_the_rows_is_fitted_with_a_component_and_advice(run, undrawn, n, size):
    write_species(n * 35 // 100, n)
    told = run("fit t.csv")
    assert re.search(f"{size} rows form a separate group.*gentoo.*--inlier-fraction 0.5", told)
    assert left_out().mean() < 0.02
    assert spca.load("results/model.npz").loadings.shape[1] > 2  # two factors, and the shift
    run("fit t.csv --inlier-fraction 0.5")
    assert left_out()[: n * 35 // 100].all()


def test_a_small_group_is_left_out_named_and_marked_and_the_advice_keeps_it(run, drawn):
    write_species(45)
    told = run("fit t.csv")
    assert np.flatnonzero(left_out()).tolist() == list(range(45))
    for text in (told, words_on(drawn[0])):
        assert "45 rows form a separate group, and were left out: all have species gentoo" in text
        assert "of rows like the rest, about 2.5% are flagged" in text
        assert "variance of the 255 rows that were fitted" in text
    assert "group left out (45)" in words_on(drawn[1])
    assert not re.search(r"--\w|-k\b|\w=", words_on(*drawn))
    run(f"fit t.csv --overwrite {re.search(r'--inlier-fraction [.0-9]+', told)[0]}")
    assert not left_out()[:45].any()


@pytest.mark.parametrize("size", [12, 45, 105])
def test_no_class_of_the_label_is_left_out_wholesale(run, undrawn, size):
    write_species(size)
    table = pd.read_csv("t.csv")
    table.loc[299, "e"] = 1000
    table.to_csv("t.csv", index=False)
    said = run("fit t.csv --label species")
    assert "gentoo" in said and ("too large" in said) == (size > 75)
    assert left_out()[:size].mean() < 0.2 and left_out()[299]
    assert pd.read_csv("results/outliers.csv").flagged[:size].mean() < 0.5
    run("fit t.csv --label species --inlier-fraction 0.5")
    assert left_out()[:size].all()


def test_the_cause_is_the_faulty_one_of_two_redundant_sensors(run, undrawn):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(300, 2)), [5, 2], axis=1) + 0.3 * rng.normal(size=(300, 7))
    X[:10, 5] += 10
    X[10:20, 6] += 10
    pd.DataFrame(X, columns=list("abcdefg")).to_csv("t.csv", index=False)
    run("fit t.csv")
    assert "".join(pd.read_csv("results/outliers.csv").cause[:20]) == "f" * 10 + "g" * 10


def test_apply_finds_where_a_fault_begins_to_last(run, drawn):
    factors(200).to_csv("t.csv", index=False)
    new = factors(60, seed=3).assign(batch=[f"B{i}" for i in range(60)])
    new.loc[10:13, "a"] += 8  # too short to last
    new.loc[40:, "c"] += np.linspace(8, 30, 20)
    new.to_csv("new.csv", index=False)
    run("fit t.csv -k 2")
    drawn.clear()
    told = run("apply results/model.npz new.csv --rate 0.001")
    for text in (told, words_on(drawn[0])):
        assert "begins at B40" in text and "c (20)" in text and "a (4)" in text
    check = pd.read_csv("applied/outliers.csv")
    for ax, kind in zip(drawn[0].axes, ("score", "orthogonal"), strict=True):
        points = np.vstack([line.get_xydata() for line in ax.lines[:2]])
        expected = check[f"{kind}_distance"] / check[f"{kind}_limit"]
        np.testing.assert_allclose(points[points[:, 0].argsort(), 1], expected)
    new[:30].to_csv("new.csv", index=False)
    assert "No alarm lasts" in run("apply results/model.npz new.csv --overwrite")


@pytest.mark.parametrize("options", ["--log A c", "--snv", "--log a c --snv"])
def test_a_pretreatment_is_kept_in_the_model(run, undrawn, options):
    raw = factors(60)
    raw[["a", "c"]] = np.exp(raw[["a", "c"]] + 3)
    if "--snv" not in options:  # there a hole changes its whole row, and has its own test
        raw.iloc[3, 0] = np.nan
    raw.to_csv("t.csv", index=False)
    raw.iloc[:, ::-1].to_csv("new.csv", index=False)

    def treat(X):
        X = X.assign(a=np.log(X.a), c=np.log(X.c)) if "--log" in options else X
        return ((X.T - X.T.mean()) / X.T.std()).T if "--snv" in options else X

    run(f"fit t.csv -k 2 --fit geometric {options}")
    run("apply results/model.npz new.csv")
    model = spca.load("results/model.npz")
    by_hand = spca.solve(spca.geometric_pca(treat(raw), 2, scale=True, missing="fit"))
    scores = by_hand.transform(treat(raw))
    np.testing.assert_allclose(pd.read_csv("applied/scores.csv", index_col=0), scores, atol=1e-5)
    for method in ("transform", "distances", "contributions", "residuals"):
        found, expected = getattr(model, method)(raw), getattr(by_hand, method)(treat(raw))
        np.testing.assert_allclose(found, expected, atol=1e-4)

    filled, expected = model.impute(raw), by_hand.impute(treat(raw))[3, 0]
    np.testing.assert_array_equal(filled[raw.notna()], raw.to_numpy()[raw.notna()])
    if "--snv" not in options:
        assert filled[3, 0] == pytest.approx(np.exp(expected), 1e-4)

    rebuilt = pd.DataFrame(model.inverse_transform(scores), columns=raw.columns)
    rebuilt = rebuilt if "--snv" in options else treat(rebuilt)  # scores lack a row's own scale
    np.testing.assert_allclose(rebuilt, by_hand.inverse_transform(scores), atol=1e-5)


def test_skew_is_pointed_out_and_a_cell_without_a_logarithm_is_named(run, refusal, undrawn):
    X = factors(200)
    X["money"] = np.exp(1.5 * X.a / X.a.std())
    X.to_csv("t.csv", index=False)
    assert re.search(r"skewed.*: money \(--log", run("fit t.csv -k 2"))
    assert "skewed" not in run("fit t.csv -k 2 --log money")
    X.loc[7, "money"] = 0
    X.to_csv("new.csv", index=False)
    assert "line 9 has 0 under 'money'" in refusal("apply results/model.npz new.csv")
    with pytest.raises(ValueError, match=r"money.*no logarithm"):
        spca.load("results/model.npz").transform(X)


@pytest.mark.parametrize(
    ("code", "option"),
    [(-999, ""), (999, ""), (-5.5, "--missing -5.5"), ("x", "--missing x")],
)
def test_apply_knows_the_missing_marks_of_the_fit_in_a_single_row(run, undrawn, code, option):
    X = factors(200).astype(object)
    X.loc[::20, "a"] = code
    X.to_csv("t.csv", index=False)
    run(f"fit t.csv -k 2 {option}")
    X[:1].to_csv("new.csv", index=False)
    run("apply results/model.npz new.csv")
    scores = [pd.read_csv(f"{out}/scores.csv").PC1[0] for out in ("results", "applied")]
    assert scores[1] == pytest.approx(scores[0])


@pytest.mark.parametrize(("step", "last"), [("h", "2024-03-02 15:00"), ("s", "03-01 00:00:39")])
def test_a_monitor_names_its_rows_by_times_that_can_be_read(run, drawn, step, last):
    X = factors(40)
    X.insert(0, "time", pd.date_range("2024-03-01", periods=40, freq=step))
    X.to_csv("t.csv", index=False)
    run("fit t.csv -k 2")
    drawn.clear()
    run("apply results/model.npz t.csv")
    assert last in words_on(drawn[0]) and "…" not in words_on(drawn[0])


def test_a_count_for_each_component_and_one_share_on_every_page(run, drawn):
    factors(30).assign(town=[f"town{i}x" for i in range(30)]).to_csv("t.csv", index=False)
    run("fit t.csv --nonzeros 3 2 1")
    model = spca.load("results/model.npz")
    assert np.count_nonzero(model.loadings, axis=0).tolist() == [3, 2, 1]
    for share in model.explained_variance_ratio:
        assert all(f"{share:.1%}" in words_on(page) for page in drawn[:3])
    assert [ax.get_ylabel()[:3] for ax in drawn[1].axes] == ["PC2", "PC3"]
    assert all(f"town{i}x" in words_on(drawn[1]) for i in range(30))


def test_one_component_is_mapped_against_the_next_axis(run, drawn):
    (X := factors(80)).to_csv("t.csv", index=False)
    run("fit t.csv -k 1 --fit geometric --rate 1e-6")
    points = drawn[1].axes[0].lines[0].get_xydata()
    scores = spca.solve(spca.geometric_pca(X, 2, scale=True)).transform(X)
    np.testing.assert_allclose(np.abs(points), np.abs(scores), atol=1e-6)


def test_the_octane_spectra_with_alcohol_are_shown(run, drawn, shared_data):
    pd.read_csv(shared_data("octane.csv")).to_csv("t.csv", index=False)
    told = run("fit t.csv --ignore outlier octane --no-scale")
    assert "6 rows form a separate group" in told and re.search(r"\d+–\d+ nm", words_on(drawn[0]))
    shown = {text.get_text() for text in drawn[-1].axes[1].get_legend().get_texts()}
    assert len(shown) == 5 and shown < {f"sample {i}" for i in (25, 26, 36, 37, 38, 39)}


def test_a_reader_gets_no_advice_on_options(run, drawn):
    X = factors(60).rename(columns={"a": "a (--mg)"})
    X.iloc[::10, 0] = -999
    X.to_csv("t.csv", index=False)
    assert "(else pass --missing none)" in run("fit t.csv")
    assert "Took -999 as missing in 6 cells of a (--mg)." in words_on(drawn[0])
    assert not re.search("pass |converged|iteration|span", words_on(*drawn))


def test_the_map_has_the_centre_of_each_class_and_of_each_level(run, drawn):
    X = factors(90).assign(kind=["x", "y", "z"] * 30)
    X["side"] = np.where(X.a > 0, "up", "down")
    X.to_csv("t.csv", index=False)
    run("fit t.csv -k 2 --fit geometric --label kind --categories")
    scores = pd.read_csv("results/scores.csv")
    for page, name in ((drawn[1], "kind"), (drawn[2], "side")):
        marked = np.vstack([each.get_offsets() for each in page.axes[0].collections])
        centres = scores.groupby(name)[["PC1", "PC2"]].mean().to_numpy()
        np.testing.assert_allclose(np.unique(marked, axis=0), np.unique(centres, axis=0))
    assert "side=up" in words_on(drawn[2])


def test_the_scree_plot_goes_beyond_the_components_that_are_kept(run, drawn):
    (X := factors(80)).to_csv("t.csv", index=False)
    run("fit t.csv -k 2 --fit geometric")
    heights = [bar.get_height() for bar in drawn[0].axes[0].patches]
    np.testing.assert_allclose(heights, np.linalg.eigvalsh(X.corr())[::-1] / 6, atol=1e-6)
