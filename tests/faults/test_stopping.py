"""Stopping and threads, by counts of work in place of clocks."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import stiefel_spca as spca
from stiefel_spca.estimators import ElasticNetPCA, StiefelPCA
from stiefel_spca.models.fits.elastic_net import gram
from stiefel_spca.solvers.cardinality.greedy import Greedy
from stiefel_spca.solvers.driver import loop

NOISE = np.random.default_rng(0).standard_normal((40, 30))


@pytest.fixture
def iterates(monkeypatch):
    """The iterates that all runs record. Ctrl-C is pressed once, at the fifth."""
    seen, record = [], loop.Run.record

    def pressing(run, *iterate):
        seen.append(iterate[0])
        if len(seen) == 5:
            raise KeyboardInterrupt
        record(run, *iterate)

    monkeypatch.setattr(loop.Run, "record", pressing)
    return seen


@pytest.mark.parametrize(
    "work",
    [
        lambda: spca.penalty_path(spca.geometric_pca(NOISE, 3)),
        lambda: GridSearchCV(StiefelPCA(3), {"alpha": [0.02, 0.03]}).fit(NOISE),
        lambda: GridSearchCV(ElasticNetPCA(3), {"alpha": [0.2, 0.3]}).fit(NOISE),
    ],
    ids=["path", "grid of StiefelPCA", "grid of ElasticNetPCA"],
)
def test_ctrl_c_ends_work_that_is_made_of_many_solves(iterates, work):
    with pytest.raises(KeyboardInterrupt):
        work()
    assert len(iterates) == 5


def test_ctrl_c_in_a_direct_solve_returns_the_best_point(iterates):
    with pytest.warns(spca.ConvergenceWarning, match="interrupted"):
        result = spca.solve(spca.geometric_pca(NOISE, 3, penalty=spca.L1(0.05)))
    assert result.iterations == 3


def test_max_seconds_bounds_the_search_for_supports(monkeypatch):
    """Each batch of candidates takes one second of a made-up clock."""
    batches, candidates = [], Greedy._candidates
    monkeypatch.setattr(Greedy, "_candidates", lambda *a: batches.append(1) or candidates(*a))
    monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: len(batches)))
    problem = spca.geometric_pca(NOISE, 6, penalty=spca.Cardinality(5))
    with pytest.warns(spca.ConvergenceWarning, match="max_seconds"):
        spca.solve(problem, max_seconds=3)
    assert len(batches) == 3
    assert spca.solve(problem).converged and len(batches) > 30


def test_large_counts_are_met_roughly_in_few_passes(monkeypatch):
    passes, through = [], gram._through
    monkeypatch.setattr(gram, "_through", lambda *a: passes.append(1) or through(*a))
    X = spca.spiked_data(30, 6000, 5, nonzeros=10, seed=0)[0]
    model = ElasticNetPCA(5).fit(X)
    # Release 0.3.0 took this many passes on a tenth of the columns.
    assert len(passes) <= 735 and isinstance(model.penalty_, spca.L1)
    problem = spca.geometric_pca(X, 5)
    axes = np.abs(spca.solve(problem).loadings)
    wanted = np.count_nonzero(axes > 0.2 * axes.max(axis=0), axis=0)
    np.testing.assert_allclose(np.sort(model.n_nonzero_), np.sort(wanted), rtol=0.1)


def test_overlapping_comparisons_give_back_the_threads_and_the_warnings():
    """The one that begins first ends first, so that each would restore what the other had set."""
    began, ended = [threading.Event() for _ in range(2)], threading.Event()

    def compared(mine, wait_for):
        def method(problem, start):
            mine.set()
            wait_for.wait(0.5)
            yield start

        spca.compare(spca.geometric_pca(NOISE, 2), {"waiting": method}, repeats=1)
        ended.set()

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        before = [lib["num_threads"] for lib in threadpool_info()], list(warnings.filters)
        first = pool.submit(compared, began[0], began[1])
        began[0].wait(5)
        pool.submit(compared, began[1], ended).result(), first.result()
        assert ([lib["num_threads"] for lib in threadpool_info()], warnings.filters) == before
