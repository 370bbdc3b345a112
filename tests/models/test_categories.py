"""Mixed tables: the coding against its definition and a peer, and what levels may not affect."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stiefel_spca as spca

pd = pytest.importorskip("pandas")
NUMBERS = list("abcd")


def mixed(n=300, seed=0, rare=0.05):
    """One factor behind four numbers and a size; a colour, with a rare level, is independent."""
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=n)
    numbers = (factor[:, None] + 0.5 * rng.normal(size=(n, 4))) * [1, 10, 100, 0.1]
    frame = pd.DataFrame(numbers, columns=NUMBERS)
    frame.insert(1, "size", np.where(factor + 0.3 * rng.normal(size=n) > 0, "large", "small"))
    frame["colour"] = rng.choice(["red", "blue", "gold"], n, p=[0.5, 0.5 - rare, rare])
    return frame


def fit(X, k=2, factory=spca.geometric_pca, **options):
    return spca.solve(factory(X, k, **{"categories": True} | options))


def real_table(name):
    datasets = pytest.importorskip("statsmodels.datasets")
    categories = {
        "anes96": ["PID", "educ", "vote"],
        "fair": ["occupation", "occupation_husb", "religious"],
        "grunfeld": ["firm"],
    }[name]
    frame = getattr(datasets, name).load_pandas().data
    return frame.astype(dict.fromkeys(categories, str))


@pytest.mark.parametrize("name", ["anes96", "fair", "grunfeld"])
def test_the_plain_fit_is_the_famd_of_prince(name):
    frame = real_table(name)
    peer = pytest.importorskip("prince").FAMD(n_components=3, engine="scipy").fit(frame)
    scores = fit(frame, 3).transform(frame)
    np.testing.assert_allclose(scores.var(axis=0), peer.eigenvalues_, atol=1e-8, rtol=0)
    np.testing.assert_allclose(abs(scores), abs(peer.row_coordinates(frame)), atol=1e-8, rtol=0)


def test_categories_alone_give_the_correspondence_analysis_of_their_indicators():
    frame = real_table("anes96")[["PID", "educ", "vote"]]
    shares = pd.get_dummies(frame).to_numpy() / frame.size
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    inertias = np.linalg.svd((shares - expected) / expected**0.5, compute_uv=False)[:2] ** 2
    result = fit(frame, factory=spca.robust_pca)
    np.testing.assert_allclose(result.transform(frame).var(axis=0), 3 * inertias)
    assert not result.outliers(frame).flagged.any()


def test_loadings_are_of_levels_and_an_ordered_column_counts_by_its_ranks():
    frame = mixed()
    names = ["a", "size=large", "size=small", "b", "c", "d", "colour=blue", "colour=gold"]
    assert list(fit(frame).loadings_frame().index) == [*names, "colour=red"]
    frame["colour"] = pd.Categorical(frame.colour, ["red", "gold", "blue"], ordered=True)
    ranked = frame.assign(colour=frame.colour.cat.codes)
    np.testing.assert_allclose(fit(frame).transform(frame), fit(ranked).transform(ranked))


def test_the_numbers_keep_their_units_only_on_request():
    assert fit(mixed(), scale=False).loadings_frame().PC1["c"] > 0.99
    np.testing.assert_array_equal(fit(mixed()).loadings, fit(mixed(), scale=True).loadings)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_weights_are_copies_and_order_does_not_matter(seed):
    frame, rng = mixed(60, seed, rare=0.1), np.random.default_rng(seed)
    weights = rng.integers(3, size=60)
    copies = frame.loc[rng.permutation(np.repeat(range(60), weights)), ::-1]
    weighed, copied = fit(frame, sample_weight=weights), fit(copies)
    np.testing.assert_allclose(
        abs(weighed.transform(copies)), abs(copied.transform(copies)), atol=1e-7
    )


@pytest.mark.parametrize("library", ["polars", "pyarrow", "numpy"])
def test_other_containers_give_the_same(library):
    frame, module = mixed(), pytest.importorskip(library)
    frame.loc[3, "size"] = None
    convert = {"polars": "DataFrame", "pyarrow": "table", "numpy": "asarray"}[library]
    X = getattr(module, convert)(frame)
    expected, found = fit(frame, missing="fit"), fit(X, missing="fit")
    np.testing.assert_allclose(found.transform(X), expected.transform(frame))
    assert type(found.impute(X)) is type(X)


@pytest.mark.parametrize("factory", [spca.geometric_pca, spca.huber_pca, spca.robust_pca])
def test_a_rare_level_is_no_outlier_but_an_unseen_one_is(factory):
    frame, new = mixed(2000, rare=0.01), mixed(4000, seed=1, rare=0.5)
    result = fit(frame, 3, factory)
    assert result.parameters.get("groups", np.zeros(2000))[frame.colour == "gold"].sum() == 0
    assert 0.01 < result.outliers(new).flagged[new.colour == "gold"].mean() < 0.045
    new = new[:4].assign(colour=["red", "green", "red", "RED"])
    new.loc[2, "c"] += 2000
    new = new.iloc[:, ::-1]
    assert result.outliers(new, 1e-4).flagged.tolist() == [False, True, True, False]
    assert new.columns[result.contributions(new).argmax(axis=1)[1:3]].tolist() == ["colour", "c"]


def test_rows_are_screened_and_judged_as_their_numbers_alone_would_be():
    frame = mixed()
    frame.loc[:29, "b"] += 200
    whole = fit(frame, factory=spca.robust_pca)
    alone = spca.solve(spca.robust_pca(frame[NUMBERS], 2, scale=True))
    assert whole.parameters["groups"][:30].all()
    np.testing.assert_array_equal(whole.parameters["groups"], alone.parameters["groups"])
    flagged = alone.outliers(frame[NUMBERS]).flagged
    np.testing.assert_array_equal(whole.outliers(frame).flagged, flagged)
    np.testing.assert_allclose(whole.loadings, fit(frame[30:]).loadings, atol=1e-7)


def test_a_missing_level_is_filled_by_a_level_and_the_fit_is_that_of_the_filled_table():
    truth = mixed(600).astype({"size": "category"}).rename(index=str)
    frame = truth.mask(np.random.default_rng(1).random(truth.shape) < 0.1)
    before, result = frame.copy(), fit(frame, missing="fit")
    filled = result.impute(frame)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame)
    assert (filled["size"] == truth["size"])[frame["size"].isna()].mean() > 0.8
    assert (filled.b - truth.b)[frame.b.isna()].std() < 0.6 * truth.b.std()
    np.testing.assert_allclose(result.transform(frame), fit(filled).transform(filled), atol=1e-8)


def test_a_corrupt_number_is_mended_and_a_level_never():
    frame = mixed()
    truth = frame.b[5]
    frame.loc[5, "b"] += 300
    result = fit(frame, 1, spca.robust_pca, cells=True)
    marked = pd.DataFrame(result.outlying_cells(frame), columns=frame.columns)
    assert marked.b[5] and not marked[["size", "colour"]].any(axis=None)
    assert abs(result.impute(frame).b[5] - truth) < 20


def test_a_stored_model_takes_raw_rows(tmp_path):
    frame = mixed().assign(band=lambda X: pd.cut(X.a, 3), even=[True, False] * 150)
    frame.loc[0, "colour"] = None
    result = fit(frame, factory=spca.robust_pca, missing="fit")
    result.save(tmp_path / "model.npz")
    for stored in (spca.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(result))):
        np.testing.assert_allclose(stored.transform(frame[:1]), result.transform(frame)[:1])
        assert stored.outliers(frame).flagged.tolist() == result.outliers(frame).flagged.tolist()


def test_all_the_components_give_the_table_back():
    result = fit(frame := mixed(), 7)
    pd.testing.assert_frame_equal(result.inverse_transform(result.transform(frame)), frame)


def test_the_levels_of_one_variable_are_not_taken_for_a_component():
    noises = np.random.default_rng(0).integers(2, size=(6, 400, 6))
    assert sum(spca.choose_components(X, categories=range(6)).k > 0 for X in noises) <= 1
    noises[0, :200, 1] = noises[0, :200, 0]  # every row has many equals, which are all evidence
    assert spca.choose_components(noises[0], categories=range(6)).k > 0
    assert spca.choose_components(mixed(), categories=True, robust=True).k == 1


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"id": [f"r{i}" for i in range(300)]}, {}, "'id' of X has 300 levels.*identifier"),
        ({"day": pd.Timestamp(2020, 1, 1)}, {}, "'day' of X holds dates"),
        ({"size": ["large", None] * 150}, {}, r"row 1, column 1 \('size'\).*missing="),
        ({}, {"categories": ["size"]}, "'colour'.*list it in categories"),
        ({}, {"categories": ["shape"]}, "'shape', which is no column"),
        ({}, {"categories": 1}, "pass True, or a list"),
        ({}, {"center": False}, "leave out center"),
        ({}, {"k": 8}, "the 7 dimensions"),
    ],
)
def test_what_cannot_be_coded_is_refused_by_name(change, options, cause):
    with pytest.raises(ValueError, match=cause):
        fit(mixed().assign(**change), **options)
