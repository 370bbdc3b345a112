"""What `compare` stops at, ranks by and survives."""

import csv
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure

import stiefel_spca as spca
from stiefel_spca.benchmark import runner
from stiefel_spca.plots.convergence import plot_convergence

X = spca.spiked_data(60, 12, 2, nonzeros=4, outliers=0.1, seed=0)[0]


def crash(problem, start, after=0):
    yield from [start] * after
    raise ZeroDivisionError("oops")


@pytest.mark.parametrize("after", [0, 5])
def test_a_failing_method_is_reported_and_the_others_go_on(after, tmp_path):
    problem = spca.huber_pca(X, 2)
    comparison = spca.compare(problem, {"bad": (crash, {"after": after}), "mm": "mm"})
    assert comparison.failures == {"bad": "raised ZeroDivisionError: oops"}
    assert list(comparison.results) == ["mm"] and comparison.results["mm"].converged
    assert comparison.time_to(1e-4)["bad"] == np.inf
    assert str(comparison).splitlines()[1].endswith("failed") and "oops" in str(comparison)
    comparison.to_csv(tmp_path / "runs.csv")
    with pytest.raises(ZeroDivisionError):
        spca.compare(problem, [crash])


def test_a_target_stops_the_runs_and_is_the_best_cost():
    problem = spca.huber_pca(X, 2)
    costs = spca.compare(problem, "procrustes-mm", repeats=1).results["procrustes-mm"].trace.cost
    comparison = spca.compare(problem, "procrustes-mm", repeats=1, target=costs[2:4].mean())
    (result,) = comparison.results.values()
    assert (result.status, result.iterations) == ("target", 3)
    assert comparison.time_to(0)["procrustes-mm"] == result.trace.cpu_time[3]
    beyond = spca.compare(problem, ["mm", "procrustes-mm"], repeats=1, target=0)
    assert set(beyond.time_to(1e-4).values()) == {np.inf} and "ended" not in str(beyond)


def test_a_cpu_budget_ends_a_run_and_lifts_the_default_limit_on_wall_time(monkeypatch):
    def busy(problem, start):
        while sum(range(20_000)):
            yield start

    limits, solve = [], runner.solve_quietly
    monkeypatch.setattr(
        runner, "solve_quietly", lambda *a, **k: limits.append(k["max_seconds"]) or solve(*a, **k)
    )
    problem = spca.huber_pca(X, 2)
    result = spca.compare(problem, busy, repeats=1, max_cpu_seconds=0.01).results["busy"]
    assert result.trace.cpu_time[-2] < 0.01 <= result.trace.cpu_time[-1]
    assert "max_cpu_seconds" in result.message and limits[-1] is None
    spca.compare(problem, "mm", repeats=1, max_cpu_seconds=30, max_seconds=10.0)
    assert limits[-1] == 10


@pytest.mark.parametrize(
    ("penalty", "start", "name"),
    [
        (None, None, "random"),
        (spca.L1(0.3), None, "pca, turned by varimax"),
        (spca.L1(0.3), "Random", "random"),
        (spca.L1(0.3), "subgradient", "subgradient"),
        (None, np.eye(12, 2), "given"),
    ],
)
def test_it_names_the_start_and_whether_the_seed_varies_it(penalty, start, name):
    problem, none = (
        spca.geometric_pca(X, 2, penalty=penalty),
        {"a": ("auto", {"max_iterations": 0})},
    )
    one, two = (spca.compare(problem, none, start=start, seed=s, repeats=1) for s in (1, 2))
    assert one.start == name and f"Start: {name}" in str(one)
    same = one.results["a"].trace.cost[0] == two.results["a"].trace.cost[0]
    assert ("seed does not vary it" in str(one)) == same


def test_a_loose_tolerance_is_no_different_minimum():
    methods = {"tight": "mm", "loose": ("procrustes-mm", {"tol": 0.05})}
    comparison = spca.compare(spca.huber_pca(X, 2), methods, repeats=1)
    assert "loose: ended near the best subspace" in str(comparison)
    assert "different" not in str(comparison)


def test_under_a_count_it_says_what_it_ranks_by(tmp_path):
    problem = spca.geometric_pca(X, 2, penalty=spca.Cardinality(7))
    comparison = spca.compare(problem, ["auto", "support-polish"], repeats=1)
    assert comparison.ranked_by == "adjusted variance"
    assert "Ranked by adjusted variance" in str(comparison)
    comparison.to_csv(tmp_path / "runs.csv")
    rows = list(csv.DictReader((tmp_path / "runs.csv").read_text().splitlines()))
    variances = np.array([float(row["adjusted_variance"]) for row in rows])
    gaps = (variances.max() - variances) / (variances.max() - variances[0])
    assert [float(row["gap"]) for row in rows] == pytest.approx(gaps)
    scores, searched = (
        comparison.results["auto"].transform(X),
        comparison.results["auto"].iterations,
    )
    expected = np.sum(np.linalg.qr(scores)[1].diagonal() ** 2) / len(X)
    assert variances[searched] == pytest.approx(expected)
    for more in ({"methods": "support-polish"}, {"target": 0}):
        assert "Ranked by the cost" in str(spca.compare(problem, repeats=1, **more))


@pytest.mark.parametrize("ends", [(0.02, 0.01), (0.0021, 0.001), (0.02, 0.0018), (30, 0.001)])
def test_tick_labels_stay_apart_on_a_narrow_panel(ends):
    curves = {str(end): (np.linspace(0, end, 3), np.geomspace(1, 1e-9, 3)) for end in ends}
    ax = plot_convergence(curves, ax=Figure(figsize=(4, 3)).subplots())
    ax.figure.draw_without_rendering()
    (left, right), labels = ax.get_xlim(), ax.get_xticklabels(which="both")
    shown = sorted(
        (t for t in labels if left <= t.get_position()[0] <= right), key=lambda t: t.get_position()
    )
    boxes = [label.get_window_extent() for label in shown]
    assert len(boxes) >= 3 and all(a.x1 + 2 < b.x0 for a, b in pairwise(boxes))
