"""What a release stored still opens, and what it offered can still be called."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn.base import clone

import stiefel_spca as spca
from stiefel_spca import cli
from tests.release import stored as release
from tests.release import stored_recoded, stored_v2, stored_v3, stored_v4

V1, V2, V3, V4 = (Path(__file__).parent / version for version in ("v1", "v2", "v3", "v4"))
SAVED = sorted(Path(__file__).parent.glob("v[23]/saved/*"))


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((V1 / "objects.pickle").read_bytes())


@pytest.fixture(scope="module")
def data():
    return dict(np.load(V1 / "inputs.npz"))


@pytest.mark.filterwarnings("ignore:.*Covariance")
def test_stored_objects_answer_as_they_did(stored, data):
    found, expected = release.answers(stored, data), np.load(V1 / "answers.npz")
    assert sorted(found) == sorted(expected)
    for name in expected:
        np.testing.assert_allclose(
            found[name], expected[name], rtol=1e-10, atol=1e-10, err_msg=name
        )


def test_stored_objects_print_and_are_stored_again(stored):
    assert repr(pickle.loads(pickle.dumps(stored))) == repr(stored)
    assert stored["results"]["real named"].feature_names == list("abcdef")
    assert "not converged" in repr(stored["results"]["real unconverged"])


def test_a_stored_result_derives_its_status(stored):
    done, cut = (stored["results"][name] for name in ("real", "real unconverged"))
    assert (done.status, cut.status) == ("converged", "unknown")
    assert np.isnan(done.stationarity)


def test_stored_estimators_clone_and_fit_again(stored, data):
    for name, model in [*stored["estimators"].items(), ("real", stored["unfitted"])]:
        twin = clone(model)
        assert twin.get_params() == model.get_params()
        assert len(twin.fit(data[name.split()[0]]).components_) == model.n_components


def test_a_stored_comparison_writes_the_same_csv(stored, tmp_path):
    stored["comparison"].to_csv(tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_text() == (V1 / "comparison.csv").read_text()


@pytest.mark.parametrize("folder", [V1, V2, V4], ids=["v1", "v2", "v4"])
def test_released_calls_still_bind(folder):
    today = release.signatures()
    for name, released in json.loads((folder / "signatures.json").read_text()).items():
        if re.fullmatch(r"(\w*L\d+|Cardinality)\.(value|slope|curvature|shrink)", name):
            continue  # the hooks of a user's `Penalty`, which the built-in ones no longer inherit
        released = [a for a in released if not a[0].startswith("_")]
        positional = [a for a in released if a[1] == "POSITIONAL_OR_KEYWORD"]
        assert today[name][: len(positional)] == positional, name
        assert [a for a in released if a not in today[name]] == [], name
        added = [a for a in today[name] if a not in released and a[0][0] != "_"]
        assert all(kind == "KEYWORD_ONLY" and default for _, kind, default in added), name


def test_released_classes_and_functions_unpickle_from_their_old_modules():
    for module, names in json.loads((V3 / "modules.json").read_text()).items():
        for name in names:
            reference = f"c{module}\n{name}\n.".encode()  # a pickle of this one global
            assert pickle.loads(reference).__name__ == name


def test_released_flags_and_their_choices_remain(capsys):
    with pytest.raises(SystemExit):
        cli.main(["compare", "--help"])
    today, released = capsys.readouterr().out, (V1 / "compare-help.txt").read_text()
    assert set(re.findall(r"--[\w-]+", released)) <= set(re.findall(r"--[\w-]+", today))
    for choice in ("geometric", "truncated", "cauchy", "student", "l21", "spherical"):
        assert choice in released and choice in today


@pytest.mark.parametrize("command", ["fit", "apply", "compare", "study"])
def test_the_flags_of_every_command_remain(command, capsys):
    with pytest.raises(SystemExit):
        cli.main([command, "--help"])
    today, released = capsys.readouterr().out, (V2 / f"{command}-help.txt").read_text()
    assert set(re.findall(r"--[\w-]+", released)) <= set(re.findall(r"--[\w-]+", today))


def assert_as_released(found, prefix="", folder=V2):
    released = json.loads(np.load(folder / "answers.npz")["answers"].item())
    expected = {name: value for name, value in released.items() if name.startswith(prefix)}
    found, solved_again = stored_v2.flat(found), ("estimator", "stream", "stream: distances")
    assert set(expected) - set(found) <= {f"{prefix}back"} and len(expected) > 3
    for name in expected.keys() & found.keys():
        if name.endswith((": limits", ": flagged")):
            continue  # they follow today's rule, and have their own test below
        tolerance = 1e-5 if name in solved_again else 1e-7
        np.testing.assert_allclose(found[name], expected[name], tolerance, tolerance, err_msg=name)


@pytest.mark.filterwarnings("ignore:.*Covariance")
@pytest.mark.parametrize("again", [False, True])
def test_pickles_of_the_second_release_answer_as_they_did(again):
    stored = pickle.loads((V2 / "objects.pickle").read_bytes())
    stored = pickle.loads(pickle.dumps(stored)) if again else stored
    assert_as_released(stored_v2.answers(stored, dict(np.load(V2 / "inputs.npz"))))
    assert "=a" in repr(stored["study"])


def test_stored_streams_go_on_and_the_third_releases_results_answer_as_they_did():
    stored = pickle.loads((V3 / "objects.pickle").read_bytes())
    assert_as_released(stored_v3.answers(stored, dict(np.load(V2 / "inputs.npz"))), folder=V3)


@pytest.mark.filterwarnings("ignore:.*Covariance")
@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_saved_results_answer_as_they_did_and_after_saving_again(path, tmp_path):
    name, data = path.stem.replace("_", " "), dict(np.load(V2 / "inputs.npz"))
    spca.load(path).save(tmp_path / "again.npz")
    for result in (spca.load(path), spca.load(tmp_path / "again.npz")):
        assert_as_released(stored_v2.answers_of(result, name, data), f"{name}: ", path.parents[1])


@pytest.mark.parametrize("name", stored_recoded.OPTIONS)
def test_models_with_logarithms_and_the_normal_variate_answer_as_they_did(name, tmp_path):
    folder = V3 / "recoded"
    spca.load(folder / f"{name}.npz").save(tmp_path / "again.npz")
    pickled = pickle.loads((folder / "models.pickle").read_bytes())[name]
    for model in (spca.load(folder / f"{name}.npz"), spca.load(tmp_path / "again.npz"), pickled):
        expected = np.load(folder / "answers.npz")[name]
        np.testing.assert_allclose(stored_recoded.answers(model), expected, atol=1e-10)


@pytest.mark.parametrize("folder", [V2, V3], ids=["v2", "v3"])
def test_stored_models_flag_by_todays_limits(folder):
    """Their limits and flags are not those that they gave, but near those of a fit made today."""
    data = dict(np.load(V2 / "inputs.npz"))
    stored = spca.load(folder / "saved" / "real-dirty_named.npz")
    old, new = (
        model.outliers(data["real-dirty"], 0.05)
        for model in (stored, stored_v2.results(data)["real-dirty named"])
    )
    assert old.score_limit == pytest.approx(new.score_limit, rel=0.2)
    assert old.orthogonal_limit == pytest.approx(new.orthogonal_limit, rel=0.2)
    assert old.worst[0] == 3 and old.flagged.sum() <= 5


@pytest.mark.parametrize("again", [False, True])
def test_pickles_of_the_fourth_release_answer_as_they_did(again, tmp_path):
    stored = pickle.loads((V4 / "objects.pickle").read_bytes())
    stored = pickle.loads(pickle.dumps(stored)) if again else stored
    stored["comparison"].to_csv(tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_text() == (V4 / "comparison.csv").read_text()
    assert_as_released(stored_v4.answers(stored, stored_v4.inputs()), folder=V4)


@pytest.mark.parametrize("path", sorted(V4.glob("saved/*")), ids=lambda path: path.stem)
def test_files_of_the_fourth_release_answer_as_they_did(path, tmp_path):
    name = path.stem.replace("_", " ")
    spca.load(path).save(tmp_path / "again.npz")
    for result in (spca.load(path), spca.load(tmp_path / "again.npz")):
        assert_as_released(stored_v4.answers_of(result, name, stored_v4.inputs()), f"{name}: ", V4)


def test_a_study_of_the_fourth_release_opens_with_its_runs(tmp_path):
    folder = shutil.copytree(V4 / "study", tmp_path / "study")
    settings = spca.random_sparse_pca, stored_v4.GRID, stored_v4.METHODS
    spca.study(*settings, instances=2, out=folder, reuse=True).to_csv(
        tmp_path / "runs.csv", runs=True
    )
    assert (tmp_path / "runs.csv").read_text() == (V4 / "study-runs.csv").read_text()
