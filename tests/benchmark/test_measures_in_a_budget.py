"""A budget neither hides that a run has converged, nor passes off half a measure as a whole one."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import stiefel_spca as spca
from stiefel_spca.benchmark import runner
from stiefel_spca.models import duality, stationarity
from stiefel_spca.solvers.driver import judge, loop

pytestmark = pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")


def tick(monkeypatch, seconds):
    """Make every reading of a clock take this long, whatever the speed of the machine."""
    ticks = count()

    def read():
        return next(ticks) * seconds

    monkeypatch.setattr(runner, "fine_clock", lambda _: read)
    clocks = SimpleNamespace(perf_counter=read, process_time=read, thread_time=read)
    for module in (duality, judge, loop, runner, stationarity):
        monkeypatch.setattr(module, "time", clocks)
    return read


def dense_splitting(problem, point):
    step, z = 0.5 / problem.lipschitz, point
    while True:
        sparse = problem.prox(z, step)
        reflected = 2 * sparse - z - step * problem.smooth_gradient(sparse)
        left, _, right = np.linalg.svd(reflected, full_matrices=False)
        point = left @ right
        z = z + point - sparse
        yield point


@pytest.mark.parametrize("method", [dense_splitting, "soc"])
def test_convergence_is_seen_though_scoring_has_used_up_its_allowance(monkeypatch, method):
    problem = spca.random_sparse_pca(200, 5, 0.8, seed=1)
    start = problem.start("subgradient", seed=0)
    unhurried = spca.solve(problem, method, start=start)
    read = tick(monkeypatch, 5e-5)
    found = spca.compare(problem, [method], start=start, repeats=1, max_cpu_seconds=0.6)
    (result,) = found.results.values()
    assert read() <= 1.2 * 0.6 + 0.1
    assert result.converged and result.iterations < 2 * unhurried.iterations
    assert problem.stationarity(result.point) <= 1e-6


@pytest.mark.parametrize("mapped", [False, True])
def test_a_measure_that_was_cut_short_is_not_reported(monkeypatch, mapped):
    penalty = spca.L1(0.5).of(np.diff(np.eye(30), axis=0)) if mapped else spca.L1(0.5)
    problem = spca.geometric_pca(spca.spiked_data(40, 30, 3, seed=0)[0], 3, penalty=penalty)
    tick(monkeypatch, 1.0)
    result = spca.solve(problem, start="random", seed=0, max_seconds=0.5)
    assert np.isnan(result.stationarity) and "stationarity" not in result.message
    assert result.status is spca.Status.MAX_SECONDS


def test_a_study_without_time_for_its_measures_prints_no_number_for_them(monkeypatch):
    tick(monkeypatch, 1.0)
    grid = {"p": 30, "k": 3, "weight": 0.5}
    found = spca.study(spca.random_sparse_pca, grid, ["soc"], instances=1, max_cpu_seconds=0.5)
    assert np.isnan(found.records[0]["stationarity"]) and "nan" not in str(found)
