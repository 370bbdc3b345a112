"""`analyse` and the command on whole tables: what they find, say and write."""

import re
from pathlib import Path

import numpy as np
import pytest

import stiefel_spca as spca

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")


def one_factor(n=150, seed=0, p=6):
    rng = np.random.default_rng(seed)
    X = 0.8 * rng.normal(size=(n, 1)) + 0.6 * rng.normal(size=(n, p))
    return pd.DataFrame(X).add_prefix("v")


def mixed(n=150, seed=0):
    X, rng = one_factor(n, seed), np.random.default_rng(seed + 1)
    X.insert(0, "id", np.arange(n) + 1000)
    X.insert(2, "size", np.where(X.v0 + X.v1 > 0, "large", "small"))
    X["doors"] = rng.choice([2, 3, 5], n)
    X["sold"] = rng.random(n) < 0.4
    X["name"] = [f"car {i}" for i in range(n)]
    X.loc[3, "size"], X.loc[5, "v2"] = None, np.nan
    return X


def survey(n=200):
    answers = np.array(["None", "some", "lots"])[np.digitize(one_factor(n), [-0.5, 0.5])]
    return pd.DataFrame(answers).add_prefix("q")


def read(name, folder="results"):
    return pd.read_csv(Path(folder, name), keep_default_na=False, na_values=[""])


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("", {}),
        ("--categories --label sold", {"categories": True, "label": "sold"}),
        ("--categories size DOORS --cells", {"categories": ["size", "doors"], "cells": True}),
        ("--weights doors --nonzeros 3 2", {"weights": "doors", "nonzeros": [3, 2]}),
    ],
)
def test_a_frame_gives_the_files_of_the_command(run, undrawn, options, arguments):
    X = mixed()
    X.to_csv("t.csv", index=False)
    before, said = X.copy(), run(f"fit t.csv {options}")
    found = spca.analyse(X, **arguments)
    paths = found.write("own")
    pd.testing.assert_frame_equal(X, before)
    assert {path.name for path in paths} == {path.name for path in Path("results").glob("[!.]*")}
    for path in (path for path in paths if path.suffix == ".csv"):
        pd.testing.assert_frame_equal(read(path.name, "own"), read(path.name), atol=1e-6)
    assert str(found).split("\n\n")[1] in said and "--" not in str(found)


@pytest.mark.filterwarnings("error")
def test_an_empty_row_of_a_frame_keeps_its_place_but_not_in_the_files(run, undrawn):
    X = one_factor().assign(kind=["x", "y"] * 75)
    X.iloc[3, :6] = np.nan
    X.to_csv("t.csv", index=False)
    run("fit t.csv")
    found = spca.analyse(X)
    assert len(found.write("own")) == 8 and "passed over row 3" in str(found)
    assert len(found.outliers.flagged) == 150 and not found.outliers.flagged[3]
    pd.testing.assert_frame_equal(read("scores.csv", "own"), read("scores.csv"), atol=1e-6)
    with pytest.raises(ValueError, match="row 3 is infinite under 'v0'"):
        spca.analyse(X.fillna(np.inf))


def test_with_a_given_k_the_fit_is_that_of_robust_pca():
    X = mixed().drop(columns=["id", "name"]).set_axis(np.arange(150) * 2)
    weights = pd.Series(1 + np.arange(150) % 3, X.index)
    found = spca.analyse(X, 2, categories=True, weights=weights[::-1])
    options = {"missing": "fit", "inlier_fraction": 0.75, "sample_weight": weights}
    expected = spca.solve(spca.robust_pca(X, 2, categories=True, **options))
    np.testing.assert_allclose(found.result.loadings, expected.loadings, atol=1e-9)
    assert found.outliers.flagged.tolist() == expected.outliers(X).flagged.tolist()
    assert found.outliers.labels == tuple(X.index)


def test_the_share_of_each_column_is_its_squared_correlation_or_its_correlation_ratio():
    X = mixed().dropna()
    X["price"] = 5 - X.v3 + np.random.default_rng(0).normal(0, 0.3, len(X))
    found = spca.analyse(X, 2, fit="geometric", ignore=["price"], categories=["doors"])
    scores = found.result.scores_frame(X[[*X.filter(like="v"), "doors"]])
    for name in ("v1", "price"):
        np.testing.assert_allclose(found.axes.loc[name], scores.corrwith(X[name]) ** 2)
    for name in ("size", "doors", "sold"):
        between = scores.groupby(X[name]).transform("mean").var()
        np.testing.assert_allclose(found.axes.loc[name], between / scores.var())
    assert "name" not in found.axes.index
    (line,) = re.findall("PC1 explains.*", str(found))
    assert "size (from small at its low end to large" in line and "price (which falls" in line
    assert "sold" not in line


def test_the_new_files_hold_the_variances_the_correlations_and_the_filled_table(run, undrawn):
    X = mixed()
    X.to_csv("t.csv", index=False)
    run("fit t.csv -k 2 --fit geometric --categories")
    scores, filled = read("scores.csv")[["PC1", "PC2"]], read("filled.csv")
    np.testing.assert_allclose(read("variances.csv").variance, scores.var(ddof=0))
    correlations = read("correlations.csv").set_index("variable")[["PC1", "PC2"]]
    np.testing.assert_allclose(correlations.loc["v2"], scores.corrwith(filled.v2))
    pd.testing.assert_frame_equal(filled.where(X.notna()).fillna(0), X.fillna(0))
    assert filled["size"][3] in ("large", "small") and np.isfinite(filled.v2[5])
    X.dropna().to_csv("t.csv", index=False)
    run("fit t.csv -k 1")
    assert not Path("results/filled.csv").exists()  # it was that of the last run


def test_a_survey_is_fitted_unasked_and_applied_to_raw_rows(run, undrawn):
    X = survey()
    X.loc[4, "q2"] = "NA"
    X.to_csv("t.csv", index=False)
    said = run("fit t.csv")
    assert "with 18 levels" in said and "Missing cells: 1 " in said and "Flagged 0" in said
    new = X.iloc[:3, ::-1].rename(columns=str.upper)
    new.loc[1, "Q3"] = "plenty"
    new.to_csv("new.csv", index=False)
    assert "q3=plenty (1)" in run("apply results/model.npz new.csv")
    assert read("outliers.csv", "applied").cause.fillna("").tolist() == ["", "q3", ""]
    np.testing.assert_allclose(read("scores.csv", "applied").PC1[::2], read("scores.csv").PC1[:3:2])


def test_a_mixed_model_keeps_its_logarithms_and_its_ranks(run, undrawn):
    X = mixed().assign(v4=lambda X: np.exp(X.v4))
    X["grade"] = pd.cut(X.v5, 3, labels=["poor", "fair", "good"])
    X.to_parquet("t.parquet")
    X.iloc[:9, ::-1].to_csv("new.csv", index=False)
    assert "ranks of their levels: grade" in run("fit t.parquet -k 2 --categories --log v4")
    run("apply results/model.npz new.csv")
    coded = X.drop(columns=["id", "name"]).assign(v4=np.log(X.v4))
    by_hand = spca.robust_pca(coded, 2, categories=True, missing="fit", inlier_fraction=0.75)
    expected = spca.solve(by_hand).transform(coded)[:9]
    np.testing.assert_allclose(read("scores.csv", "applied")[["PC1", "PC2"]], expected, atol=1e-8)


@pytest.mark.parametrize(("step", "is_left_out"), [(3, False), (10, True)])
def test_a_group_is_marked_in_the_files_and_described(undrawn, step, is_left_out):
    X = one_factor()
    X.iloc[::step, :2] += [15, -10]
    found = spca.analyse(X)
    found.write("results")
    members, marks = np.arange(150) % step == 0, read("outliers.csv")
    assert marks.separate_group.tolist() == members.astype(int).tolist()
    assert marks.left_out.tolist() == (members & is_left_out).tolist()
    (group,) = found.groups
    assert [trait.name for trait in group.traits] == ["v0", "v1"]
    assert group.traits[0].own == X.v0[members].median()
    assert re.search(r"higher v0 \(median 1\d.* and lower v1", str(found))


def test_tables_of_one_cloud_have_no_group_no_trend_and_no_totals():
    for seed, n in enumerate([20, 30, 50, 80, 300]):
        found = spca.analyse(one_factor(n, seed), 2)
        assert not found.groups and "little more than" not in str(found)


def test_a_trend_and_the_totals_are_pointed_out():
    rng = np.random.default_rng(0)
    series = one_factor(60) + np.outer(np.arange(60), [1, 0.5, -1, 2, 1, 1])
    assert "PC1 is little more than a trend" in str(spca.analyse(series, 1))
    dated = series.assign(day=pd.date_range("2020-01-01", periods=60)).sample(
        frac=1, random_state=0
    )
    assert re.search("a trend: it (rises|falls) with day", str(spca.analyse(dated, 1)))
    counts = rng.poisson(np.outer(rng.uniform(20, 200, 60), rng.uniform(0.5, 2, 8)))
    assert "PC1 is little more than each row's total" in str(spca.analyse(counts, 1))


def test_apply_names_a_silent_sensor_but_not_scattered_holes(run, undrawn):
    one_factor().to_csv("t.csv", index=False)
    run("fit t.csv -k 1")
    new = one_factor(60, seed=1).assign(v1=np.nan)
    new.loc[45:, "v2"] = np.nan
    new.loc[np.random.default_rng(0).random(60) < 0.4, "v3"] = np.nan
    new.to_csv("new.csv", index=False)
    silent = re.findall("Silent: (.*), so", run("apply results/model.npz new.csv"))
    assert silent == ["v1 has no value in any row", "v2 has no value from line 47 on"]


def test_a_certificate_is_told_and_a_corrupt_cell_is_mended(run, undrawn):
    X = one_factor()
    X.to_csv("t.csv", index=False)
    assert "no other choice of so many variables" in run("fit t.csv -k 1 --nonzeros 2 --certify")
    truth = X.v3[7]
    X.loc[7, "v3"] = 40
    X.to_csv("t.csv", index=False)
    assert "Replaced" in run("fit t.csv -k 1 --cells")
    assert abs(read("filled.csv").v3[7] - truth) < 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"label": "sise"}, "is 'size' meant"),
        ({"categories": ["name"]}, "'name' of X has 150 levels"),
        ({"categories": ["size"], "label": "size"}, "set aside as the label"),
        ({"categories": True, "fit": "student"}, "fits no categories"),
        ({"log": ["v0"]}, r"row \d+ has -.* under 'v0'"),
        ({"weights": "v2"}, r"row \d+ has .* under 'v2'; a weight"),
        ({"certify": True}, "pass nonzeros="),
        ({"certify": True, "nonzeros": 2}, "needs every cell"),
        ({"cells": True, "fit": "geometric"}, "trusts every cell"),
        ({"k": 20}, "pass k=7 at most"),
    ],
)
def test_a_choice_that_does_not_suit_is_refused_in_the_terms_of_python(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        spca.analyse(mixed(), **arguments)


def test_write_keeps_a_file_of_the_users(undrawn):
    found = spca.analyse(one_factor(), 1)
    Path("axes.csv").write_text("mine")
    with pytest.raises(ValueError, match="overwrite=True"):
        found.write(".")
    assert Path("axes.csv").read_text() == "mine"
