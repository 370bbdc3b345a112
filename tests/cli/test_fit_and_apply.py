"""`fit` writes what the library gives, and `apply` what `fit` gives."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stiefel_spca as spca
from stiefel_spca.analysis import choices, pages
from stiefel_spca.cli import fit

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

KINDS_OF_FILE = ["loadings.csv", "scores.csv", "variances.csv", "report.pdf", "model.npz"]
NAMES = ["=1+1", r"$\bad$", "_c", "d", "e", "f", "g", "h", "i", "j"]
X = spca.spiked_data(80, 10, 2, snr=30, outliers=0.05, onr=100, seed=0)[0]
X *= np.geomspace(0.01, 100, 10)
FRAME = pd.DataFrame(X.copy(), columns=NAMES)
FRAME.iloc[3, 4] = np.nan
TABLE = FRAME.assign(id=[f"@r{i}" for i in range(80)], kind=["$a$", "-b"] * 40)


@pytest.fixture(autouse=True)
def table_file(folder):
    TABLE.to_csv("t.csv", index=False)


def test_the_defaults_are_told_and_give_the_librarys_result(run):
    told = run("fit t.csv")
    for words in (
        "identifiers: id",
        "text: kind",
        "Scaled",
        "Chose 2",
        "robust",
        "cells: 1 (",
        "[4/4]",
    ):
        assert words in told
    assert sorted(path.name for path in Path("results").glob("[!.]*")) == sorted(
        [*fit.FILES, "filled.csv"]
    )

    expected = spca.solve(
        spca.robust_pca(FRAME, 2, scale=True, missing="fit", inlier_fraction=0.75)
    )
    loadings = pd.read_csv("results/loadings.csv", index_col=0)
    assert list(loadings.index) == ["'=1+1", *NAMES[1:]]
    np.testing.assert_allclose(loadings, expected.loadings, atol=1e-5)
    scores, outliers = (pd.read_csv(f"results/{name}.csv") for name in ("scores", "outliers"))
    assert scores.iloc[1, :3].tolist() == [3, "'@r1", "'-b"]
    np.testing.assert_allclose(scores[["PC1", "PC2"]], expected.transform(FRAME), atol=1e-3)
    assert outliers.flagged.tolist() == expected.outliers(FRAME).flagged.tolist()
    assert outliers.flagged[76:].all()
    assert spca.load("results/model.npz").feature_names == NAMES

    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", "results/report.pdf", "-"], text=True)
        assert all(name in text for name in (*NAMES[:3], "$a$", "@r79", "page 4 of"))


@pytest.mark.parametrize("name", choices.FITS)
def test_every_fit_takes_the_options(run, undrawn, name):
    FRAME.dropna().to_csv("t.csv", index=False)
    run(f"fit t.csv --fit {name} -k 3 --nonzeros 4 --ignore j --rate 0.2 --out o")
    options = {"inlier_fraction": 0.75} if name in choices.SCREENED else {}
    problem = choices.FITS[name](
        FRAME.dropna().iloc[:, :9], 3, scale=True, penalty=spca.Cardinality(4), **options
    )
    found = spca.load("o/model.npz")
    np.testing.assert_allclose(found.loadings, spca.solve(problem).loadings, atol=1e-4)
    flagged = found.outliers(FRAME.dropna().iloc[:, :9], 0.2).flagged
    assert pd.read_csv("o/outliers.csv").flagged.tolist() == flagged.tolist()


def test_without_scaling_ordinary_pca_is_the_svd(run, undrawn):
    np.savetxt("bare.txt", X)
    run("fit bare.txt --fit geometric --no-scale -k 2")
    loadings = pd.read_csv("results/loadings.csv", index_col=0).to_numpy()
    axes = np.linalg.svd(X - X.mean(axis=0))[2][:2]
    np.testing.assert_allclose(np.abs(axes @ loadings), np.eye(2), atol=1e-8)


@pytest.mark.parametrize(("field", "k"), [("complex", 1), ("quaternion", 2)])
def test_arrays_over_other_fields(run, field, k):
    np.save("z.npy", Z := spca.spiked_data(40, 5, 2, field=field, seed=0)[0])
    run(f"fit z.npy -k {k}")
    run("apply results/model.npz z.npy")
    scores = spca.load("results/model.npz").transform(Z).view(float).reshape(40, -1)
    np.testing.assert_allclose(pd.read_csv("applied/scores.csv", index_col=0), scores)


def test_noise_gets_one_component_and_a_warning(run, undrawn):
    np.save("noise.npy", np.random.default_rng(0).normal(size=(60, 6)))
    assert "warning: no component stands out" in run("fit noise.npy")
    assert spca.load("results/model.npz").loadings.shape == (6, 1)


def test_a_column_beside_a_spectrum_is_pointed_out(run, undrawn):
    names = ["yield", *range(1100, 1140, 2)]
    pd.DataFrame(spca.spiked_data(40, 21, 2, seed=0)[0], columns=names).to_csv("s.csv", index=False)
    assert "Fitted yield along with the spectra" in run("fit s.csv -k 2")
    assert "along with" not in run("fit s.csv -k 2 --ignore yield")


def test_apply_matches_by_name_and_names_the_cause(run, undrawn):
    run("fit t.csv")
    new = TABLE.iloc[2:5, ::-1].assign(PC1=7, note="n").rename(columns={"d": "D ", "g": "G"})
    new.loc[4, "G"] += 20 * FRAME.g.std()
    new.to_csv("new.csv", sep=";", decimal=",", index=False)
    assert "Worst: @r4" in run("apply results/model.npz new.csv")
    before, after = (pd.read_csv(f"{out}/scores.csv") for out in ("results", "applied"))
    np.testing.assert_allclose(after[["PC1", "PC2"]][:2], before[["PC1", "PC2"]][2:4])
    assert pd.read_csv("applied/outliers.csv").cause[2] == "g"

    TABLE[:1].to_csv("one.csv", index=False)
    assert "of 1 row (" in run("apply results/model.npz one.csv")


def test_apply_refuses_what_the_model_cannot_score(refusal):
    spca.solve(spca.geometric_pca(FRAME.dropna(), 2)).save("m.npz")
    TABLE.drop(columns="e").to_csv("less.csv")
    np.save("less.npy", X[:, 1:])
    assert "lacks the column 'e'" in refusal("apply m.npz less.csv")
    assert "9 variables and the model 10" in refusal("apply m.npz less.npy")
    assert "line 5 has no number under 'e'" in refusal("apply m.npz t.csv")
    assert "not a saved result" in refusal("apply t.csv m.npz")
    assert not Path("applied").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent.csv", "absent.csv is not a file"),
        ("absent.csv --out t.csv/below", "t.csv is a file"),
        ("results/scores.csv", "would replace the table"),
        ("t.csv -k 0", "-k=0"),
        ("t.csv -k 11", "10 at most"),
        ("t.csv --nonzeros 11", "exceeds the 10"),
        ("t.csv --nonzeros 2 0", "--nonzeros=0"),
        ("t.csv --nonzeros 2 3 -k 3", "2 counts for -k 3"),
        ("t.csv --inlier-fraction 75", "from 0.5 to 1"),
        ("t.csv --inlier-fraction 0.9 --fit huber", "leaves out no rows"),
        ("t.csv --log kind", "--log takes variables"),
        ("t.csv --log d", "under 'd', which has no logarithm"),
        ("t.csv --rate 5", "--rate"),
        ("t.csv --label kinds", "is 'kind' meant"),
        ("t.csv --header x", "number of a line"),
        ("t.csv --separator ab", "one character"),
        ("t.csv --keep kind", "which is not a number"),
    ],
)
def test_a_bad_option_takes_one_line(refusal, words, cause):
    assert cause in refusal(f"fit {words}")


def test_a_failed_run_leaves_the_earlier_files_whole(run, refusal, undrawn, monkeypatch):
    def fills_the_disk(*_):
        raise OSError("no space left")

    run("fit t.csv -k 1")
    before = {path: path.read_bytes() for path in Path("results").iterdir()}
    monkeypatch.setattr(pages, "write_report", fills_the_disk)
    assert "no space" in refusal("fit t.csv -k 2")
    assert {path: path.read_bytes() for path in Path("results").iterdir()} == before


@pytest.mark.parametrize("name", KINDS_OF_FILE)
def test_a_file_of_the_users_is_replaced_only_on_request(run, refusal, undrawn, name):
    if name == "model.npz":
        spca.solve(spca.geometric_pca(X, 1)).save(name)
    else:
        Path(name).write_text("variable,PC1\nAnn,1\n")
    before = Path(name).read_bytes()
    assert "--overwrite" in refusal("fit t.csv -k 1 --out .")
    assert Path(name).read_bytes() == before
    run("fit t.csv -k 1 --fit geometric --out . --overwrite")
    assert Path(name).read_bytes() != before


def test_each_command_replaces_its_own_files_and_apply_not_those_of_a_fit(run, refusal, undrawn):
    for k in (1, 2):
        run(f"fit t.csv -k {k} --fit geometric")
        run("apply results/model.npz t.csv")
    assert "PC2" in pd.read_csv("applied/scores.csv")
    assert "files of a fit" in refusal("apply results/model.npz t.csv --out results --overwrite")


@pytest.mark.parametrize("name", KINDS_OF_FILE)
def test_an_output_that_was_edited_is_replaced_only_on_request(run, refusal, undrawn, name):
    words, path = "fit t.csv -k 1 --fit geometric", Path("results", name)
    run(words)
    edited = path.read_bytes() + b"checked by hand\n"
    path.write_bytes(edited)
    assert f"{name} was not written by this command, or has been edited" in refusal(words)
    assert path.read_bytes() == edited
    run(f"{words} --overwrite")
    assert b"by hand" not in path.read_bytes()
    path.unlink()
    run(words)


def test_an_edit_made_during_the_run_survives(run, refusal, undrawn, monkeypatch):
    def edits(path, *_):
        path.touch()
        Path("results/outliers.csv").write_text("my notes")

    run("fit t.csv -k 1 --fit geometric")
    monkeypatch.setattr(pages, "write_report", edits)
    assert "has been edited" in refusal("fit t.csv -k 1 --fit geometric")
    assert Path("results/outliers.csv").read_text() == "my notes"


def test_fit_leaves_the_files_of_apply_alone(run, refusal, undrawn):
    run("fit t.csv -k 1 --fit geometric")
    run("apply results/model.npz t.csv")
    assert "--overwrite" in refusal("fit t.csv -k 1 --out applied")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such modes")
def test_private_files_stay_private(run, undrawn):
    run("fit t.csv -k 1 --fit geometric")
    paths = [Path("results", name) for name in fit.FILES]
    for path in paths:
        path.chmod(0o600)
    run("fit t.csv -k 2 --fit geometric")
    spca.load("results/model.npz").save("results/model.npz")
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o600}


def test_a_column_without_a_heading_has_one_name_everywhere(run, undrawn):
    frame = pd.DataFrame(X[:, :6] / X[:, :6].std(axis=0) * [1, 1, 9, 1, 1, 1])
    frame.iloc[2:, 4] = np.nan
    frame.insert(0, "id", TABLE["id"].str[1:])
    frame.to_csv("bare.csv", header=False, index=False)
    told = run("fit bare.csv -k 1 --fit geometric --no-scale --header 0")
    assert pd.read_csv("results/loadings.csv", index_col=0).PC1.abs().idxmax() == "column 4"
    assert pd.read_csv("results/outliers.csv").cause.dropna().str.match("column [2-7]$").all()
    for words in ("identifiers: column 1", "%  column 4 ", "'column 6' has too few cells"):
        assert words in told


def test_the_bands_of_an_array_are_counted_as_its_columns_are(run, undrawn):
    band = np.exp(-(((np.arange(1, 61) - 30) / 5) ** 2))  # above a half from 26 to 34
    np.save("s.npy", X[:, :1] * band + 1e-6 * np.random.default_rng(0).normal(size=(80, 60)))
    assert "column 26–column 34" in run("fit s.npy -k 1 --fit geometric --no-scale")


def test_apply_writes_again_beside_a_saved_result(run):
    spca.solve(spca.geometric_pca(FRAME, 2, missing="fit")).save("model.npz")
    TABLE[:1].to_csv("one.csv", index=False)
    for _ in range(2):
        assert "report.pdf in ." in run("apply model.npz one.csv --out .")


def test_the_options_on_reading_reach_both_commands(run, undrawn):
    FRAME.iloc[:, 3:].fillna(-5).T.to_csv("t.csv", sep="~")
    options = "--transpose --separator ~ --missing -5"
    assert "80 rows of 7 variables. Missing cells" in run(f"fit t.csv -k 1 {options}")
    run(f"apply results/model.npz t.csv {options}")
    before, after = (pd.read_csv(f"{out}/scores.csv") for out in ("results", "applied"))
    np.testing.assert_allclose(after.PC1, before.PC1)


def test_the_model_holds_a_constant_column(run, refusal, undrawn):
    TABLE.assign(valve=0).to_csv("t.csv", index=False)
    assert "Constant here: valve" in run("fit t.csv -k 2")
    assert spca.load("results/model.npz").loadings_frame().loc["valve"].tolist() == [0, 0]
    TABLE[:6].assign(valve=[0, 0, 0, 0, 0.01, 0.01]).to_csv("new.csv", index=False)
    assert "was constant flags 2" in run("apply results/model.npz new.csv")
    assert pd.read_csv("applied/outliers.csv").cause[4:].tolist() == ["valve"] * 2
    TABLE.to_csv("new.csv", index=False)
    assert "lacks the column 'valve'" in refusal("apply results/model.npz new.csv")


def test_apply_matches_columns_that_are_named_by_dates(run, undrawn):
    frame = pd.DataFrame(X[:, :4], columns=pd.date_range("2020-01-01", periods=4))
    spca.solve(spca.geometric_pca(frame, 2)).save("m.npz")
    frame.iloc[:, ::-1].to_csv("days.csv", index=False)
    run("apply m.npz days.csv")
    scores = pd.read_csv("applied/scores.csv", index_col=0)
    np.testing.assert_allclose(scores, spca.load("m.npz").transform(X[:, :4]))


def test_a_missing_extra_takes_one_line(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "[tables]" in refusal("fit t.csv")
