"""A saved result loses nothing, and a bad file is refused."""

import dataclasses
import datetime
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import stiefel_spca as spca
from stiefel_spca.loading import load

pd = pytest.importorskip("pandas")
pytest.importorskip("sklearn")

from tests.release import stored as release  # noqa: E402

X = spca.spiked_data(30, 3, 2, seed=0)[0]


def assert_same(found, expected, place="result"):
    if dataclasses.is_dataclass(expected):
        assert type(found) is type(expected), place
        for each in dataclasses.fields(expected):
            name = each.name
            assert_same(getattr(found, name), getattr(expected, name), f"{place}.{name}")
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()), place)
    elif isinstance(expected, list | tuple):
        assert type(found) is type(expected), place
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, place)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, err_msg=place, strict=True)
    else:
        assert found == expected or (found != found and expected != expected), place


def again(result, folder):
    result.save(folder / "model.npz")
    return load(folder / "model.npz")


@pytest.fixture(scope="module")
def result():
    return spca.solve(spca.geometric_pca(X, 2))


@pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")
def test_every_kind_of_result_comes_back_whole(tmp_path):
    old = pickle.loads((Path(release.__file__).parent / "v1/objects.pickle").read_bytes())
    for result in [*release.results(release.inputs()).values(), *old["results"].values()]:
        loaded = again(result, tmp_path)
        assert_same(loaded, result)
        assert loaded.status is result.status and repr(loaded) == repr(result)


@pytest.mark.parametrize(
    "names",
    [
        ["1", 1, 1.5],
        ["a\0", "é\n", ""],
        np.array([1100, 1102, 1104]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        pd.date_range("2024-01-01", periods=3, tz="UTC"),
        [datetime.date(2024, 1, day) for day in (1, 2, 3)],
    ],
)
def test_names_keep_their_kinds(names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    result = spca.solve(spca.geometric_pca(frame, 2))
    loaded = again(result, tmp_path)
    assert loaded.feature_names == list(names)
    np.testing.assert_allclose(loaded.transform(frame.iloc[:, ::-1]), result.transform(X))


def test_a_failed_save_leaves_the_earlier_file(result, tmp_path, monkeypatch):
    def fills_the_disk(file, **_):
        file.write(b"half")
        raise OSError("no space left")

    result.save(str(tmp_path / "model"))
    with pytest.raises(TypeError, match=r"parameters\.mine is a set"):
        dataclasses.replace(result, parameters={"mine": {1}}).save(tmp_path / "model")
    monkeypatch.setattr(np, "savez", fills_the_disk)
    with pytest.raises(OSError, match="no space"):
        result.save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert_same(load(tmp_path / "model"), result)


def test_other_files_are_refused(result, tmp_path):
    result.save(tmp_path / "model.npz")
    whole, members = (tmp_path / "model.npz").read_bytes(), dict(np.load(tmp_path / "model.npz"))
    (tmp_path / "cut.npz").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "pickled.npz").write_bytes(pickle.dumps(result))
    np.savez(tmp_path / "plain.npz", X=X)
    np.savez(tmp_path / "objects.npz", **members | {"loadings": np.array([None])})
    for name in ("cut", "pickled", "plain", "objects"):
        with pytest.raises(ValueError, match=f"{name}.npz is not a saved result"):
            load(tmp_path / f"{name}.npz")
    later = json.dumps(json.loads(members["contents"].item()) | {"version": 99})
    np.savez(tmp_path / "later.npz", **members | {"contents": np.bytes_(later)})
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        load(tmp_path / "later.npz")
