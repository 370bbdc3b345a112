"""The gap or the stationarity against time, iterations or passes."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import stiefel_spca as spca

RELEASES = Path(__file__).parents[1] / "release"
HALVES = {"halves": ("r-proxsgd", {"batch_size": 30, "step": 0.02, "max_iterations": 12})}


def build(seed=0):
    X, _ = spca.spiked_data(60, 8, 2, nonzeros=3, seed=seed)
    return spca.geometric_pca(X, 2, penalty=spca.L1(0.2))


def drawn(report, **axes):
    ax = report.plot(Figure().subplots(), **axes)
    return ax, *ax.lines[0].get_data()


def test_a_comparison_draws_the_stationarity_of_the_solvers_own_iterates():
    problem, points = build(), []

    def two_batches(problem, point):
        points[:] = [point]
        while True:
            gradient = problem.smooth_gradient(point, rows=range(15))
            direction = problem.proximal_direction(point, 0.02, gradient=gradient)[0]
            point = problem.manifold.retraction(point, direction)
            points.append(point)
            yield point

    comparison = spca.compare(problem, {"mine": (two_batches, {"max_iterations": 6})}, repeats=1)
    ax, iterations, values = drawn(comparison, x="iterations", y="stationarity")
    assert iterations.tolist() == list(range(7))
    np.testing.assert_allclose(values, [problem.stationarity(point) for point in points], rtol=1e-6)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("iterations", "stationarity")
    assert drawn(comparison, x="passes", y="stationarity")[1].tolist() == list(iterations / 4)
    header, row = (line.split() for line in str(comparison).splitlines()[:2])
    assert (header[-2], row[-2], row[-4]) == ("stationarity", f"{values[-1]:.0e}", "1.5")


def test_a_long_run_is_measured_at_few_iterates_and_at_both_ends():
    method = "r-proxsgd", {"max_iterations": 300}
    comparison = spca.compare(build(), {"sgd": method}, repeats=1)
    _, iterations, values = drawn(comparison, x="iterations", y="stationarity")
    assert (iterations[0], iterations[-1]) == (0, 300)
    assert 5 < len(iterations) < 60
    assert values[-1] == comparison.results["sgd"].stationarity


@pytest.mark.parametrize("y", ["gap", "stationarity"])
def test_a_study_draws_every_axis_again_from_its_folder(y, tmp_path):
    found = spca.study(build, [{}], HALVES, instances=3, start="random", out=tmp_path)
    again = spca.study(build, [{}], HALVES, instances=3, start="random", out=tmp_path)
    assert "Reused 3 of 3" in str(again)
    _, iterations, by_iterations = drawn(found, x="iterations", y=y)
    _, passes, by_passes = drawn(pickle.loads(pickle.dumps(again)), x="passes", y=y)
    np.testing.assert_allclose(passes, iterations / 2)
    np.testing.assert_allclose(by_passes, by_iterations)
    assert (np.diff(by_passes) <= 0).all()
    assert by_passes[-1] <= np.median([record[y] for record in found.records]) + 1e-12


def test_a_study_tabulates_the_stationarity_and_the_passes():
    found = spca.study(build, [{}], HALVES, instances=2)
    mean = np.mean([record["stationarity"] for record in found.records])
    assert [record["passes"] for record in found.records] == [6, 6]
    assert " stationarity " in str(found)
    assert f" {mean:.0e} ± " in str(found)
    assert "method & passes & stationarity" in found.to_latex(measures=["passes", "stationarity"])


def test_axes_that_cannot_be_drawn_are_named():
    comparison = spca.compare(spca.compressed_modes(16, 1, 0.1), ["soc"], repeats=1)
    for axes, words in [
        ({"x": "passes"}, "no run made a pass"),
        ({"x": "epochs"}, "x='epochs' is unknown"),
        ({"y": "cost"}, "y='cost' is unknown"),
    ]:
        with pytest.raises(ValueError, match=words):
            drawn(comparison, **axes)


def test_what_releases_stored_is_drawn_as_far_as_they_kept_it():
    comparison = pickle.loads((RELEASES / "v1" / "objects.pickle").read_bytes())["comparison"]
    study = pickle.loads((RELEASES / "v2" / "objects.pickle").read_bytes())["study"]
    first = next(iter(comparison.results.values()))
    assert set(drawn(comparison, x="passes")[1]) <= set(first.trace.passes)
    assert len(drawn(study)[1]) > 1
    for report in (comparison, study):
        assert " stationarity " in str(report)
        with pytest.raises(ValueError, match="did not keep; run them again"):
            drawn(report, y="stationarity")
