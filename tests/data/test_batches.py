"""Gradients from some rows, in every storage."""

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array

import stiefel_spca as spca
from stiefel_spca import tuning

N, P = 120, 6
ROWS = np.array([77, 3, 119, 3, 0, 58])
STORAGES = {
    "dense": np.asarray,
    "single": np.float32,
    "sparse": csr_array,
    "dask": lambda X: da.from_array(X, chunks=(25, P)),
}
MEANS = {
    "least squares": spca.geometric_pca,
    "huber": spca.huber_pca,
    "screened": spca.robust_pca,
    "cauchy": lambda X, k, **more: spca.robust_pca(X, k, loss=spca.Cauchy(), **more),
    "textures": lambda X, k, **more: spca.probabilistic_pca(X, k, model="heteroscedastic", **more),
}


def table(field="real"):
    X = spca.spiked_data(N, P, 2, snr=30, outliers=0.05, field=field, seed=0)[0]
    X[np.random.default_rng(1).random((N, P)) < 0.3] = 0
    return X


def assert_batches_average_to_the_gradient(problem):
    point = problem.start("random", seed=2)
    batches = np.random.default_rng(0).permutation(N).reshape(4, -1)
    before = problem.passes
    estimates = [problem.smooth_gradient(point, rows=rows) for rows in batches]
    assert problem.passes - before == pytest.approx(1)
    whole = problem.smooth_gradient(point)
    np.testing.assert_allclose(np.mean(estimates, axis=0), whole, atol=1e-10 * abs(whole).max())
    assert not np.allclose(estimates[0], whole, rtol=1e-3)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_batch_is_of_the_rows_of_x_with_their_weights(storage, monkeypatch):
    """So tall a table is fitted through its covariance, which must not stand in for the rows."""
    monkeypatch.setattr(tuning, "MOST_ROWS", 32)
    X, weights = table(), np.random.default_rng(0).uniform(0, 2, N)
    problem = spca.geometric_pca(
        STORAGES[storage](X), 2, scale=np.arange(1, 7), sample_weight=weights
    )
    point, before = problem.start("random"), problem.passes
    chosen = (X - np.average(X, axis=0, weights=weights))[ROWS] / np.arange(1, 7)
    expected = -2 * (chosen.T * weights[ROWS] / weights.mean()) @ chosen @ point / len(ROWS)
    found = problem.smooth_gradient(point, rows=ROWS)
    np.testing.assert_allclose(found, expected, atol=1e-4 if storage == "single" else 1e-12)
    assert problem.n_samples == N
    assert problem.passes - before == pytest.approx(len(ROWS) / N)


@pytest.mark.parametrize("field", ["real", "complex", "quaternion"])
@pytest.mark.parametrize("fit", [*MEANS, "absolute"])
def test_the_batches_of_one_pass_average_to_the_gradient(fit, field):
    build = MEANS.get(fit, spca.l1_pca)
    assert_batches_average_to_the_gradient(build(table(field), 2, penalty=spca.SmoothL1(0.1)))


@pytest.mark.parametrize(
    ("fit", "storage"),
    [("huber", "dense"), ("huber", "sparse"), ("least squares", "dask"), ("textures", "dense")],
)
def test_so_they_do_with_missing_cells(fit, storage):
    X = table()
    X[np.random.default_rng(2).random((N, P)) < 0.05] = np.nan
    assert_batches_average_to_the_gradient(MEANS[fit](STORAGES[storage](X), 2, missing="fit"))


def test_rows_may_be_a_mask_a_slice_or_one_number():
    problem = spca.huber_pca(table(), 2)
    point = problem.start()
    expected = problem.smooth_gradient(point, rows=[5])
    for rows in (np.arange(N) == 5, slice(5, 6), 5, range(5, 6), np.uint8([5, 5])):
        np.testing.assert_allclose(problem.smooth_gradient(point, rows=rows), expected)


@pytest.mark.parametrize(
    ("rows", "words"),
    [([], "empty"), ([N], "0 to 119"), ([-1], "holds -1"), ([0.5], "whole"), ([True], "mask")],
)
def test_bad_rows_are_named(rows, words):
    problem = spca.huber_pca(table(), 2)
    with pytest.raises(ValueError, match=f"rows .*{words}"):
        problem.smooth_gradient(problem.start(), rows=rows)


def test_a_cost_that_is_no_mean_over_rows_has_no_samples():
    for problem in (
        spca.compressed_modes(16, 2, 0.1),
        spca.geometric_pca(spca.Covariance(np.cov(table().T), n_samples=N), 2),
        spca.probabilistic_pca(table(), 2),
    ):
        assert problem.n_samples is None
        with pytest.raises(ValueError, match="no mean over rows"):
            problem.smooth_gradient(problem.start(), rows=[0])


def test_a_proximal_direction_follows_an_estimate_and_takes_no_pass():
    problem = spca.huber_pca(table(), 2, penalty=spca.L1(0.2))
    point, step = problem.start("random"), 0.05
    estimate = problem.smooth_gradient(point, rows=ROWS)
    before = problem.passes
    direction, multiplier = problem.proximal_direction(point, step, gradient=estimate)
    assert problem.passes == before
    free = point - step * (estimate - point @ multiplier)
    shrunk = np.sign(free) * np.maximum(abs(free) - step * 0.2, 0)
    np.testing.assert_allclose(point + direction, shrunk, atol=1e-12)
    np.testing.assert_allclose(point.T @ direction, -direction.T @ point, atol=1e-8)
    exact = problem.proximal_direction(point, step, gradient=problem.smooth_gradient(point))
    np.testing.assert_allclose(exact[0], problem.proximal_direction(point, step)[0])
    with pytest.raises(ValueError, match="gradient holds NaN"):
        problem.proximal_direction(point, step, gradient=np.nan * point)
