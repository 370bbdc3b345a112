"""A resumed study never returns the numbers of other code or of another problem."""

import csv
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import stiefel_spca as spca
from tests.release import stored_study

RELEASE = Path(__file__).parents[1] / "release"
X = spca.spiked_data(40, 8, 2, seed=0)[0]
GRID = {"p": 12, "k": 2, "weight": 0.5}

same_bytecode = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="needs Python 3.11")


def times(study):
    return {record["method"]: record["cpu_time"] for record in study.records}


def reused(before, after):
    return {label for label, seconds in times(after).items() if seconds == times(before)[label]}


def test_a_users_method_runs_again_unless_reuse_names_it(tmp_path):
    def build(seed):
        return spca.quadratic_problem(np.diag([1.0, 2, 3]), 1)

    def mine(problem, start):
        yield np.eye(3)[:, [int((tmp_path / "axis.txt").read_text())]]

    def cost(axis, **options):
        (tmp_path / "axis.txt").write_text(str(axis))
        found = spca.study(build, [{}], mine, instances=1, out=tmp_path / "out", **options)
        return found.records[0]["cost"]

    assert [cost(0), cost(1), cost(2, reuse=["mine"]), cost(2, reuse="mine")] == [1, 2, 2, 2]
    assert [cost(2, reuse=[]), cost(0, reuse=True)] == [3, 3]


def test_a_built_in_method_is_reused_only_as_this_version_ran_it(tmp_path, monkeypatch):
    run = partial(spca.study, spca.random_sparse_pca, GRID, instances=1, tol=0.01, out=tmp_path)
    watched = ("slpg", {"callback": lambda *_: False})
    methods = {"same": "slpg", "swapped": "slpg", "tuned": ("slpg", {"tol": 0.1}), "seen": watched}
    first = run(methods)
    methods |= {"swapped": "soc", "tuned": ("slpg", {"tol": 0.2})}
    second = run(methods)
    assert reused(first, second) == {"same"} and "Reused 1 of 4" in str(second)
    monkeypatch.setattr(spca, "__version__", "99")
    assert reused(second, run(methods, reuse=["tuned"])) == {"tuned"}


@pytest.mark.parametrize(
    ("factory", "before", "after"),
    [
        (spca.geometric_pca, spca.Cardinality(2), spca.Cardinality(5)),
        (spca.geometric_pca, spca.Cardinality(4), spca.Cardinality(4, rows=True)),
        (spca.geometric_pca, spca.Cardinality(3), spca.Cardinality(3, nonnegative=True)),
        (spca.geometric_pca, spca.L1(0.1), spca.L1(0.1, nonnegative=True)),
        (spca.geometric_pca, None, spca.Cardinality(7)),
        (spca.geometric_pca, spca.L1(0.1), spca.L1(0.1001)),
        (spca.elastic_net_pca, spca.Cardinality(2), spca.Cardinality(3)),
    ],
)
def test_a_changed_cost_or_constraint_is_refused_even_under_reuse(tmp_path, factory, before, after):
    def run(penalty):
        def build(seed):
            return factory(X, 2, penalty=penalty)

        methods = {"auto": ("auto", {"max_iterations": 2})}
        return spca.study(build, [{}], methods, instances=1, out=tmp_path, reuse=True)

    run(before)
    assert "Reused 1 of 1" in str(run(before))
    with pytest.raises(ValueError, match="another build"):
        run(after)


def test_a_change_in_one_instance_is_seen_and_a_rewritten_build_is_none(tmp_path):
    seeds = []

    def first(seed):
        seeds.append(seed)
        return spca.geometric_pca(X, 2)

    run = partial(spca.study, grid=[{}], methods="mm", instances=3, out=tmp_path)
    run(first)
    assert "Reused 3 of 3" in str(run(lambda seed: spca.geometric_pca(X.copy(), k=2)))
    with pytest.raises(ValueError, match="another build"):
        run(lambda seed: spca.geometric_pca(X * (1 + (seed == seeds[1])), 2))


def test_settings_may_differ_in_nothing_but_a_lambda(tmp_path):
    def build(change, seed):
        return spca.geometric_pca(change(X), 2)

    grid = {"change": [lambda X: X, lambda X: 2 * X]}
    for _ in range(2):
        once, twice = spca.study(build, grid, "mm", instances=1, out=tmp_path).records
        assert twice["cost"] == pytest.approx(4 * once["cost"])


@pytest.fixture(params=["v2", "v3"])
def earlier(request, tmp_path):
    """The call that resumes a release's folder, and the CPU times that the release tabulated."""
    shutil.copytree(RELEASE / request.param / "own-study", tmp_path / "out")
    files = {path: path.read_bytes() for path in (tmp_path / "out" / "runs").iterdir()}
    rows = csv.DictReader((tmp_path / "out" / "runs.csv").read_text().splitlines())

    def run(changes=(), build=stored_study.build, **options):
        methods = stored_study.METHODS | dict(changes)
        found = spca.study(
            build, stored_study.GRID, methods, instances=2, out=tmp_path / "out", **options
        )
        return [record["cpu_time"] for record in found.records]

    yield run, [float(row["cpu_time"]) for row in rows]
    assert len(files) == 6 and all(path.read_bytes() == held for path, held in files.items())


def never(problem, start):
    raise AssertionError


@same_bytecode
def test_an_earlier_releases_folder_opens_with_all_its_runs(earlier):
    run, released = earlier
    assert run(reuse=True) == released
    assert np.equal(run(reuse=["mine", "yours"]), released).tolist() == 2 * [True, True, False]
    again = run()
    assert not set(again) & set(released) and run(reuse=True) == again


@same_bytecode
def test_there_the_one_method_that_was_edited_is_found_by_its_label(earlier):
    run, released = earlier
    assert run({"mine": never}, reuse=["mine", "yours", "short"]) == released


def test_there_runs_are_not_guessed_among_several(earlier):
    run, released = earlier
    with pytest.warns(UserWarning, match="cannot be matched"):
        found = run({"mine": never, "yours": never}, reuse=["mine", "yours", "short"])
    assert np.equal(found, released).tolist() == 2 * [False, False, True]


def test_there_a_changed_problem_is_refused(earlier):
    with pytest.raises(ValueError, match="another build"):
        earlier[0](build=lambda weight, seed: stored_study.build(2 * weight, seed), reuse=["short"])
