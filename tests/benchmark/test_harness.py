import runpy
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pymanopt.optimizers import ConjugateGradient
from threadpoolctl import threadpool_info

import stiefel_spca as spca

PROBLEMS = sorted((Path(__file__).resolve().parents[2] / "problems").glob("*.py"))


@pytest.fixture
def X():
    return spca.spiked_data(60, 12, 2, outliers=0.1, seed=0)[0]


@pytest.fixture
def problem(X):
    return spca.huber_pca(X, 2)


def power_steps(problem, point):
    while True:
        left, _, right = np.linalg.svd(problem.majoriser(point), full_matrices=False)
        point = left @ right
        yield point


def spy(seen, look):
    def method(problem, start):
        seen.append(look(start))
        yield from power_steps(problem, start)

    return method


def test_default_methods_all_reach_the_bottom_of_the_plot(field):
    X, _ = spca.spiked_data(80, 10, 2, outliers=0.1, field=field, seed=0)
    comparison = spca.compare(spca.huber_pca(X, 2), repeats=1)
    assert {"mm", "procrustes-mm", "trust-regions"} <= set(comparison.results)
    assert max(comparison.time_to(1e-10).values()) < np.inf
    assert all(result.converged for result in comparison.results.values())


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_the_best_cost_is_the_svds_in_any_units(X, scale):
    comparison = spca.compare(spca.geometric_pca(scale * X, 2, center=False), repeats=1)
    residual = np.sum(np.linalg.svd(scale * X, compute_uv=False)[2:] ** 2) / len(X)
    assert_allclose([result.cost for result in comparison.results.values()], residual, rtol=1e-9)


def test_every_run_gets_the_same_random_start_even_if_one_overwrites_it(problem):
    def vandal(problem, start):
        start *= -1
        yield from power_steps(problem, start)

    starts, others = [], []
    spca.compare(problem, {"vandal": vandal, "a": spy(starts, np.copy), "b": spy(starts, np.copy)})
    spca.compare(problem, [spy(others, np.copy)], seed=1)
    assert len(starts) == 2 * (1 + 3)
    assert_array_equal(starts, [starts[0]] * 8)
    assert not np.allclose(others[0], starts[0])


def test_a_fit_that_needs_a_good_start_gets_it(X):
    problem = spca.robust_pca(X, 2, loss=spca.Cauchy())
    first = spca.compare(problem, "mm", repeats=1).results["mm"].trace.cost[0]
    assert first == pytest.approx(spca.solve(problem).trace.cost[0])


@pytest.mark.parametrize("rows", [False, True])
def test_under_a_cardinality_only_sparse_points_compete(X, rows):
    problem = spca.huber_pca(X, 2, penalty=spca.Cardinality(4, rows=rows))
    result = spca.compare(problem, repeats=1).results["auto"]
    assert result.cost == pytest.approx(spca.solve(problem).cost)
    dense = spca.compare(problem, {"dense": (power_steps, {"max_iterations": 5})}, repeats=1)
    kept = dense.results["dense"].loadings != 0
    assert (kept.any(axis=1).sum() if rows else kept.sum(axis=0).max()) == 4


def test_an_exact_penalty_counts_in_the_cost_that_is_compared(X):
    problem = spca.geometric_pca(X, 2, penalty=spca.L1(0.5), center=False)
    results = spca.compare(problem, repeats=1).results
    assert list(results) == ["admm", "proximal"]
    for result in results.values():
        U = result.loadings
        expected = np.sum((X - X @ U @ U.T) ** 2) / len(X) + 0.5 * np.abs(U).sum()
        assert result.trace.cost[-1] == pytest.approx(expected)


def test_threads_are_set_for_the_runs_and_then_restored(problem):
    def threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info()}

    before, during = threads(), []
    spca.compare(problem, [spy(during, threads)], repeats=1, threads=2)
    assert during == [{2}, {2}] and threads() == before


def test_methods_are_labelled_by_name_and_take_options(problem):
    listed = spca.compare(problem, ["mm", ConjugateGradient(), power_steps], repeats=1)
    assert list(listed.results) == ["mm", "ConjugateGradient", "power_steps"]
    short = spca.compare(problem, {"one step": ("mm", {"max_iterations": 1}), "all": "mm"})
    assert short.results["one step"].iterations == 1
    assert short.time_to(1e-8)["one step"] == np.inf > short.time_to(1e-8)["all"]


def test_a_run_past_its_time_is_reported_without_a_warning(problem, recwarn):
    def idle(problem, start):
        while True:
            time.sleep(0.005)
            yield start

    comparison = spca.compare(problem, [idle], repeats=1, max_seconds=0.02)
    assert not comparison.results["idle"].converged and not recwarn
    assert comparison.results["idle"].message in str(comparison)


def test_every_method_ends_on_single_precision_data():
    X = spca.spiked_data(60, 300, 4, seed=0)[0].astype(np.float32)
    comparison = spca.compare(spca.huber_pca(X, 4), repeats=1)
    assert max(comparison.time_to(1e-4).values()) < np.inf
    assert "different" not in str(comparison) and "max_seconds" not in str(comparison)


def test_trust_regions_end_when_they_reject_every_step(problem, monkeypatch):
    level = problem.cost(problem.start("pca"))
    costs = iter(level + np.arange(1000.0))
    monkeypatch.setattr(problem, "cost", lambda _: next(costs))
    result = spca.compare(problem, "trust-regions", start="pca", repeats=1).results["trust-regions"]
    assert result.status == spca.Status.STALLED and "no step" in result.message


def test_ctrl_c_ends_the_whole_comparison(problem):
    def interrupted(problem, start):
        yield start
        raise KeyboardInterrupt

    later = []
    with pytest.raises(KeyboardInterrupt):
        spca.compare(problem, [interrupted, spy(later, np.copy)])
    assert later == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": []}, "empty"),
        ({"methods": ["mm", "mm"]}, "twice"),
        ({"methods": ["mm", "simplex"]}, "trust-regions"),
        ({"methods": {"a": ("mm", {"start": "pca"})}}, "own start"),
        ({"repeats": 0}, "repeats=0"),
        ({"threads": 1.5}, "threads=1.5"),
        ({"max_seconds": -1}, "max_seconds"),
    ],
)
def test_refuses_bad_arguments(problem, arguments, message):
    with pytest.raises(ValueError, match=message):
        spca.compare(problem, **arguments)


def test_refuses_data_in_place_of_a_problem(X):
    with pytest.raises(ValueError, match="huber_pca"):
        spca.compare(X)


@pytest.mark.parametrize("path", PROBLEMS, ids=lambda path: path.stem)
def test_named_problems_build_and_descend(path):
    problem = runpy.run_path(str(path))["build"]()
    result = spca.compare(problem, {"a": ("auto", {"max_iterations": 5})}, repeats=1).results["a"]
    assert result.cost < result.trace.cost[0]
