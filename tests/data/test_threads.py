import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import stiefel_spca as spca
from stiefel_spca.data.storage.reading import read_rows


def blas_threads():
    return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    with threadpool_limits(2):
        if blas_threads() != {2}:
            pytest.skip("this BLAS does not let its threads be set")
        yield


@pytest.fixture(scope="module")
def X():
    return spca.spiked_data(20_000, 200, 2, snr=100, outliers=0.05, seed=0)[0]


def threads_used(X):
    (seen,) = read_rows(X)[0].reduce(lambda block: ([threading.get_ident()],))
    return len(set(seen))


def test_as_many_threads_as_blas_may_use_and_none_for_small_data(X, two_threads):
    assert (threads_used(X), threads_used(X[:1000])) == (2, 1)
    with threadpool_limits(1):
        assert threads_used(X) == 1


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_rows_keep_their_order_and_sums_repeat_exactly(X, store, two_threads):
    samples, basis = read_rows(store(X))[0], np.eye(200, 2)
    np.testing.assert_allclose(samples.gather(lambda b: b.squared_norms), (X**2).sum(axis=1))
    np.testing.assert_allclose(samples.product(basis), X.T @ X[:, :2] / len(X), atol=1e-12)
    np.testing.assert_array_equal(samples.product(basis), samples.product(basis))


@pytest.mark.parametrize("row", [0, 19_999])
def test_an_error_in_any_thread_arrives_and_leaves_nothing_changed(X, row, two_threads):
    def kernel(block):
        if block.span.start <= row < block.span.stop:
            raise ZeroDivisionError
        return (0,)

    running = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        read_rows(X)[0].reduce(kernel)
    assert (blas_threads(), threading.active_count(), threads_used(X)) == ({2}, running, 2)


def test_threads_lent_for_many_passes_serve_each_and_are_given_back(X, two_threads):
    with pytest.raises(ZeroDivisionError), read_rows(X)[0].many_passes():
        assert (blas_threads(), threads_used(X), threads_used(X)) == ({1}, 2, 2)
        raise ZeroDivisionError
    assert blas_threads() == {2}
    with threadpool_limits(1):
        assert threads_used(X) == 1


def test_the_users_code_finds_the_threads_as_the_user_set_them(two_threads):
    seen = set()

    def look(*_):
        seen.update(blas_threads())

    class Mine(spca.Penalty):
        def value(self, moduli):
            look()
            return 0.01 * np.sum(moduli**4)

        def slope(self, moduli):
            return 0.04 * moduli**3

    def cost(U):
        look()
        return -(U[0] ** 2).sum()

    X = spca.spiked_data(50, 8, 2, seed=0)[0]
    for problem, options in [
        (spca.huber_pca(X, 2), {"callback": look}),
        (spca.huber_pca(X, 2, penalty=Mine()), {}),
        (spca.custom_problem(cost, 4, 1), {}),
    ]:
        seen.clear()
        spca.solve(problem, tol=0.1, **options)
        assert (seen, blas_threads()) == ({2}, {2})


def test_numpy_error_settings_reach_every_thread(X, two_threads):
    with np.errstate(over="raise"):
        (seen,) = read_rows(X)[0].reduce(lambda block: ([np.geterr()["over"]],))
    assert set(seen) == {"raise"}


def test_solves_from_the_users_own_threads_agree_with_one_thread(X, two_threads):
    def loadings(_):
        return spca.solve(spca.huber_pca(X, 2), tol=1e-10).loadings

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(loadings, range(2)))
    assert blas_threads() == {2}
    with threadpool_limits(1):
        np.testing.assert_allclose(found, [loadings(0)] * 2, atol=1e-8)
