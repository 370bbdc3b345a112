"""No call waits for another, and BLAS's threads come back in whatever order calls end.

These hold under OpenBLAS, whose limit binds the process, and under MKL and OpenMP, whose limit
binds one thread.
"""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import stiefel_spca as spca
from stiefel_spca.data.storage.reading import read_rows

pytestmark = [
    pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PROBLEM = spca.huber_pca(spca.spiked_data(60, 8, 2, seed=0)[0], 2)
BLAS = ThreadpoolController().select(user_api="blas")
PATIENCE = 20  # seconds, after which a wait counts as a hang


def counts():
    return {library.num_threads for library in BLAS.lib_controllers}


def race():
    return list(spca.compare(PROBLEM, "mm", repeats=1).results)


@pytest.fixture(autouse=True)
def two_threads():
    """As at a program's start: no thread is within a `threadpool_limits` that binds the others."""
    from threadpoolctl import OpenBLASController

    before = BLAS.limit(limits=2)
    getattr(OpenBLASController, "clear_controlling_thread", lambda: None)()
    if counts() != {2}:
        pytest.skip("this BLAS does not let its threads be set")
    yield
    before.restore_original_limits()


@contextmanager
def held_up(call):
    """Run `call(wait)` in a thread, and give the function that ends its wait and joins it."""
    begun, go = threading.Event(), threading.Event()

    def wait():
        begun.set()
        assert go.wait(PATIENCE)

    def finish():
        go.set()
        return future.result(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(call, wait)
        try:
            assert begun.wait(PATIENCE)
            yield finish
        finally:
            finish()


def solving(wait):
    spca.solve(PROBLEM, callback=lambda *_: wait() or True)


def comparing(wait):
    seen = set()

    def method(problem, start):
        wait()
        seen.update(counts())
        yield start

    spca.compare(PROBLEM, method, repeats=1)
    return seen


@pytest.mark.parametrize("call", [solving, comparing])
def test_a_comparison_does_not_wait_for_a_call_in_another_thread(call):
    with held_up(call):
        assert race() == ["mm"]
    assert counts() == {2}


def test_the_comparison_that_ends_last_keeps_its_limit_and_then_lifts_it():
    with held_up(comparing) as first, held_up(comparing) as second:
        assert (first(), second()) == ({1}, {1})
    assert counts() == {2}


def test_the_threads_come_back_beside_another_librarys_limit():
    with held_up(solving) as finish, threadpool_limits(1):
        finish()
    assert counts() == {2}


def test_a_comparison_is_not_charged_for_another_thread():
    def waits(problem, start):
        began = time.process_time()
        pool.submit(sum, range(2_000_000)).result()
        others.append(time.process_time() - began)
        yield start

    others = []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        comparison = spca.compare(PROBLEM, waits, repeats=1)
    assert comparison.results["waits"].trace.cpu_time[-1] < others[-1] / 2
    assert "calling thread" in str(comparison)


@needs_fork
@pytest.mark.parametrize("call", [solving, comparing])
def test_a_child_forked_during_a_call_neither_hangs_nor_keeps_its_limit(call):
    with held_up(call), multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(race).get(PATIENCE) == ["mm"]
        assert pool.apply_async(counts).get(PATIENCE) == {2}


@needs_fork
def test_a_study_leaves_the_users_workers_their_threads():
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        grid = {"p": 10, "k": 1, "weight": 0.5}
        spca.study(spca.random_sparse_pca, grid, "auto", instances=1, executor=pool)
        assert pool.submit(counts).result(PATIENCE) == {2}


def test_every_worker_of_a_threaded_study_has_one_blas_thread():
    seen = set()

    def method(problem, start):
        seen.update(counts())
        yield start

    with ThreadPoolExecutor(3) as pool:
        before = pool.submit(counts).result()
        spca.study(lambda seed: PROBLEM, [{}], method, instances=9, executor=pool)
        assert pool.submit(counts).result() == before
    assert (seen, counts()) == ({1}, {2})


def test_every_thread_of_a_pass_has_one_blas_thread():
    table = read_rows(np.zeros((20_000, 200)))[0]
    (seen,) = table.reduce(lambda block: ([(threading.get_ident(), *counts())],))
    assert sorted(threads for _, threads in set(seen)) == [1, 1]
