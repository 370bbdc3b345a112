"""The judge scores a solver's own iterates, and a budget bounds the judge and the start."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import stiefel_spca as spca
from stiefel_spca.benchmark import runner
from stiefel_spca.models import starts
from stiefel_spca.models.model import Model
from stiefel_spca.solvers.driver import loop

pytestmark = pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")


def idle(problem, point):
    while True:
        yield point


@pytest.mark.parametrize("penalty", [spca.L1(0.6), spca.L21(0.6)])
def test_a_solver_that_does_nothing_gains_nothing(field, penalty):
    X = spca.spiked_data(30, 40, 3, nonzeros=5, field=field, seed=0)[0]
    problem = spca.geometric_pca(X, 3, penalty=penalty)
    start = problem.start("pca")
    result = spca.solve(problem, idle, start=start, max_iterations=2)
    assert [*result.trace.cost, result.cost] == pytest.approx(4 * [problem.cost(start)], rel=1e-12)


def test_a_study_credits_an_idle_solver_with_neither_descent_nor_sparsity():
    methods = {"idle": (idle, {"max_iterations": 2}), "auto": "auto"}
    grid = {"p": 100, "k": 4, "weight": 0.6}
    found = spca.study(spca.random_sparse_pca, grid, methods, instances=1, start="subgradient")
    lazy, auto = found.records
    assert lazy["gap"] == pytest.approx(1) and lazy["sparsity"] < 0.1 < auto["sparsity"]


def test_the_rounding_of_a_stationary_iterate_reaches_the_result_and_not_the_trace():
    problem = spca.quadratic_problem(np.diag([1.0, 2, 3]), 1, penalty=spca.L1(1))
    near = np.array([[1], [1e-7], [0]])
    result = spca.solve(problem, lambda *_: iter([near]), start="random")
    assert result.converged and result.loadings.ravel().tolist() == [1, 0, 0]
    assert [result.cost, result.trace.cost[-1]] == pytest.approx([2, 2 + 1e-7], abs=1e-12)


def test_an_unfinished_run_returns_its_negligible_entries_as_zeros():
    problem, points = spca.compressed_modes(200, 20, 0.1, seed=11), []
    result = spca.solve(problem, max_iterations=120, callback=lambda i, U, cost: points.append(U))
    assert (result.loadings == 0).mean() > 0.6 * (abs(points[-1]) < 1e-5).mean() > 0.3
    assert result.cost == pytest.approx(problem.cost(points[-1]), rel=1e-5)
    assert abs(result.loadings.T @ result.loadings - np.eye(20)).max() < 1e-13


@pytest.mark.parametrize("k", [4, 55])
def test_the_standard_sparse_pca_can_start_from_its_singular_vectors(k):
    problem = spca.random_sparse_pca(60, k, 0.8)
    start, matrix = problem.start("pca"), problem.instance["matrix"]
    assert start.T @ start == pytest.approx(np.eye(k))
    assert np.sum((matrix @ start) ** 2) == pytest.approx(np.sum(np.linalg.svd(matrix)[1][:k] ** 2))


@pytest.fixture
def clock(monkeypatch):
    """A made-up clock, by which only making an iterate feasible takes time: 20 ms."""
    clock, feasible = SimpleNamespace(now=0.0), Model.feasible

    def slow(model, matrix):
        clock.now += 0.02
        return feasible(model, matrix)

    def read():
        return clock.now

    monkeypatch.setattr(Model, "feasible", slow)
    monkeypatch.setattr(runner, "fine_clock", lambda _: read)
    monkeypatch.setattr(runner, "cpu_clock", lambda *_: read)
    for module in (loop, runner, starts):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=read))
    return clock


def slow_descent(clock, steps):
    """A solver whose steps take 1 ms, and whose cost at step j is 1 + 1/(1 + j)."""

    def method(problem, start):
        for j in steps:
            clock.now += 0.001
            yield np.array([[j], [1]]) ** 0.5 / (1 + j) ** 0.5

    return method


PLANE, TOP = spca.quadratic_problem(np.diag([1.0, 2]), 1), np.array([[0.01], [1]])


@pytest.mark.parametrize("budget", ["max_cpu_seconds", "max_seconds"])
def test_a_slow_judge_neither_outlasts_the_budget_nor_takes_it_from_the_solver(clock, budget):
    method = slow_descent(clock, range(1, 10**6))
    (result,) = spca.compare(PLANE, method, start=TOP, repeats=1, **{budget: 2}).results.values()
    assert clock.now <= 1.2 * 2 + 0.1
    assert result.trace.cpu_time[-1] >= (2 if budget == "max_cpu_seconds" else 0.8)
    true_costs = 1 + 1 / np.arange(2, result.iterations + 2)
    assert (result.trace.cost[1:] >= true_costs - 1e-12).all()
    assert [result.cost, result.trace.cost[-1]] == pytest.approx(2 * [true_costs[-1]])


def test_time_that_a_run_leaves_goes_to_the_iterates_that_were_passed_over(clock):
    method = slow_descent(clock, range(1, 80))
    found = spca.compare(PLANE, method, start=TOP, repeats=1, max_cpu_seconds=2)
    assert found.results["method"].trace.cost[1:] == pytest.approx(1 + 1 / np.arange(2, 81))


@pytest.mark.parametrize("start", ["subgradient", None])
def test_max_seconds_counts_the_start(monkeypatch, start):
    """Each reading of the clock takes 10 ms, and either start has at least 50 steps."""
    ticks = count()
    for module in (loop, starts):
        fake = SimpleNamespace(perf_counter=lambda: next(ticks) / 100)
        monkeypatch.setattr(module, "time", fake)
    problem = spca.random_sparse_pca(40, 3, 0.5)
    result = spca.solve(problem, start=start, max_seconds=0.1)
    assert result.status is spca.Status.MAX_SECONDS and next(ticks) < 40
