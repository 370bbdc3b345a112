"""`missing="fit"`, against least squares row by row, finite differences and planted tables."""

import pickle
from functools import partial

import dask
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stiefel_spca as spca
from stiefel_spca.numerics.batched import invert_each, solve_each
from tests.data.test_scale_and_weights import KINDS, STORES

FIELDS = ["real", "complex", "quaternion"]
FITS = {
    "geometric": spca.geometric_pca,
    "huber": spca.huber_pca,
    "robust": spca.robust_pca,
    "cells": partial(spca.robust_pca, cells=True),
}


def holed(field="real", n=60, p=10, k=2, share=0.2, snr=30, seed=0):
    whole, truth = spca.spiked_data(n, p, k, snr=snr, field=field, seed=seed)
    whole += 3
    X, holes = whole.copy(), np.random.default_rng(seed).random((n, p)) < share
    X[holes] = np.nan
    return X, whole, holes, truth


def robust_problem(X, k=2, **options):
    return spca.robust_pca(X, k, loss=spca.Cauchy(), missing="fit", **options)


def geometric_problem(X, k=2, **options):
    return spca.geometric_pca(X, k, missing="fit", **options)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.sampled_from([1, 30, 250]), st.integers(0, 99))
def test_many_small_systems(m, count, seed):
    rng = np.random.default_rng(seed)
    roots, sides = rng.standard_normal((count, m, m + 2)), rng.standard_normal((count, m))
    matrices = roots @ roots.mT
    found = solve_each(matrices.transpose(1, 2, 0), sides)
    np.testing.assert_allclose(np.einsum("cij,cj->ci", matrices, found), sides, atol=1e-9)
    inverses = invert_each(matrices.transpose(1, 2, 0)).transpose(2, 0, 1)
    assert abs(inverses @ matrices - np.eye(m)).max() < 1e-9


@pytest.mark.parametrize("field", ["real", "complex"])
def test_the_cost_is_least_squares_over_the_cells_that_are_present(field):
    X, _, holes, _ = holed(field)
    problem = geometric_problem(X)
    result = spca.solve(problem)
    rows, U = X - result.center, result.loadings
    squares = [np.linalg.lstsq(U[~m], x[~m])[1] for m, x in zip(holes, rows, strict=True)]
    assert np.mean(squares) <= problem.cost(U) < 1.01 * np.mean(squares)


@pytest.mark.parametrize("build", [geometric_problem, robust_problem])
@pytest.mark.parametrize("field", FIELDS)
def test_derivatives_and_majoriser(field, build):
    problem = build(holed(field)[0])
    U, V, W = (problem.start("random", seed) for seed in range(3))
    step, G = 1e-6, problem.euclidean_gradient
    slope = (problem.cost(U + step * V) - problem.cost(U - step * V)) / (2 * step)
    assert np.vdot(G(U), V).real == pytest.approx(slope, rel=1e-5)
    change = (G(U + step * V) - G(U - step * V)) / (2 * step)
    np.testing.assert_allclose(
        problem.euclidean_hessian(U, V), change, atol=1e-6 * abs(change).max()
    )
    for other in (V, W, problem.field.polar(U + 0.01 * W)):
        bound = problem.cost(U) - 2 * np.vdot(problem.majoriser(U), other - U).real
        assert problem.cost(other) <= bound


@pytest.mark.parametrize(
    ("fit", "field", "store"),
    [(fit, "real", store) for fit in FITS for store in STORES]
    + [("geometric", *kind) for kind in KINDS if kind[0] != "real" and kind[1] != "dask"],
)
def test_storage_weights_and_units_do_not_matter(fit, field, store):
    X, counts = holed(field, n=50, p=8)[0], np.random.default_rng(0).integers(0, 4, 50)
    X[3:6, 2] += 20
    other = (X.swapaxes(1, -1) * 10.0 ** np.arange(-4, 4)).swapaxes(1, -1)
    build = partial(FITS[fit], k=2, scale=True, missing="fit")
    with dask.config.set(scheduler="synchronous"):
        found = spca.solve(build(STORES[store](other), sample_weight=counts), tol=1e-7)
        scores = np.asarray(found.transform(STORES[store](other)))
    expected = spca.solve(build(np.repeat(X, counts, axis=0)), tol=1e-7)
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=1e-5)
    np.testing.assert_allclose(scores, expected.transform(X), atol=1e-4)
    assert found.cost == pytest.approx(expected.cost, rel=1e-5)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("fit", ["geometric", "huber", "robust"])
def test_with_no_hole_it_is_the_complete_fit(fit, store):
    X = STORES[store](holed(n=40)[1])
    with dask.config.set(scheduler="synchronous"):
        found, expected = (spca.solve(FITS[fit](X, 2, missing=way)) for way in ("fit", "refuse"))
        np.testing.assert_array_equal(found.loadings, expected.loadings)
        np.testing.assert_allclose(found.distances(X), expected.distances(X))


@pytest.mark.parametrize("field", FIELDS)
def test_a_table_of_low_rank_is_completed_exactly(field):
    _, whole, holes, _ = holed(field, p=20, k=3, share=0.4)
    plain = spca.solve(spca.geometric_pca(whole, 3))
    whole = plain.inverse_transform(plain.transform(whole))
    X = whole.copy()
    X[holes] = np.nan
    result = spca.solve(geometric_problem(X, 3, scale=True))
    np.testing.assert_allclose(result.impute(X), whole, atol=1e-4)
    assert result.distances(X).max() < 1e-4


@pytest.mark.parametrize("store", STORES)
def test_a_hole_gets_its_conditional_mean_under_the_fitted_covariance(store):
    X, whole, holes, _ = holed("complex")
    result = spca.solve(spca.geometric_pca(whole, 2))
    values, axes = np.linalg.eigh(np.cov(whole.T, bias=True))
    values[:-2] = values[:-2].mean()
    C, mean, expected = axes * values @ axes.conj().T, whole.mean(axis=0), X.copy()
    for row, m in zip(expected, holes, strict=True):
        row[m] = mean[m] + C[m][:, ~m] @ np.linalg.solve(C[~m][:, ~m], (row - mean)[~m])
    filled = np.asarray(result.impute(STORES[store](X)))
    np.testing.assert_array_equal(filled[~holes], X[~holes])
    np.testing.assert_allclose(filled, expected, atol=1e-6)
    result = spca.solve(geometric_problem(whole))
    scores = result.transform(result.impute(X))
    np.testing.assert_allclose(result.transform(STORES[store](X)), scores)


def test_distances_of_incomplete_rows_are_like_those_of_whole_ones():
    X, whole, _, _ = holed(n=400, p=30, share=0.5)
    result = spca.solve(geometric_problem(X))
    ratio = np.mean(result.distances(X) ** 2) / np.mean(result.distances(whole) ** 2)
    assert ratio == pytest.approx(1, abs=0.08)


def test_impute_keeps_the_order_and_precision_of_its_columns():
    X = pd.DataFrame(holed()[0], columns=list("abcdefghij")).astype("float32")
    result = spca.solve(geometric_problem(X, scale=True))
    filled = result.impute(X.iloc[:, ::-1])
    assert filled.dtype == np.float32
    np.testing.assert_array_equal(filled, result.impute(X)[:, ::-1])


def test_only_impute_takes_holes_after_a_fit_that_refuses_them():
    X, whole, _, _ = holed()
    result = spca.solve(spca.geometric_pca(whole, 2))
    assert np.isfinite(result.impute(X)).all()
    with pytest.raises(ValueError, match='missing="fit"'):
        result.transform(X)


def test_consensus_reaches_the_same_minimum():
    X = STORES["dask"](holed(n=80)[0])
    with dask.config.set(scheduler="synchronous"):
        problem = geometric_problem(X, penalty=spca.L1(0.5))
        found = spca.solve(problem, "admm", consensus=True, tol=1e-4)
        assert found.cost == pytest.approx(spca.solve(problem).cost, rel=1e-5)


def test_numbers_out_of_range_are_refused():
    with pytest.raises(ValueError, match="rescale X"):
        geometric_problem(holed()[0] * 1e200)


@pytest.mark.parametrize("method", ["mm", "procrustes-mm", "trust-regions", "newton", "admm"])
def test_the_solvers_agree(method):
    problem = geometric_problem(holed()[0])
    result = spca.solve(problem, method=method, start="random", seed=0)
    assert result.converged
    assert result.cost == pytest.approx(spca.solve(problem).cost, rel=1e-7)


def test_solvers_that_take_the_rows_to_be_fixed_are_refused():
    with pytest.raises(ValueError, match="'quadratic-mm' needs"):
        spca.solve(geometric_problem(holed()[0]), method="quadratic-mm")


def test_a_problem_pickles():
    problem = geometric_problem(holed()[0])
    U = problem.start("random", 0)
    assert pickle.loads(pickle.dumps(problem)).cost(U) == problem.cost(U)


def test_nulls_and_masks_are_holes():
    X, whole, holes, _ = holed()
    expected = spca.solve(geometric_problem(X)).loadings
    lists = np.where(holes, None, X).tolist()
    for table in (np.ma.array(whole, mask=holes), pd.DataFrame(X).astype("Float64"), lists):
        np.testing.assert_allclose(spca.solve(geometric_problem(table)).loadings, expected)
        with pytest.raises(ValueError, match='missing="fit"'):
            spca.geometric_pca(table, 2)


def test_too_few_cells():
    X = holed()[0]
    with pytest.warns(UserWarning, match=r"rows with too few cells .*from row 60"):
        padded = geometric_problem(np.vstack([X, np.full((3, 10), np.nan)]))
    assert spca.solve(padded).cost == pytest.approx(spca.solve(geometric_problem(X)).cost)
    X[2:, 4] = np.nan
    with pytest.warns(UserWarning, match="column 4 of X has too few cells"):
        geometric_problem(X)
    X[:, 4] = np.nan
    with pytest.raises(ValueError, match=r"column 4 \('e'\) of X has no cell"):
        geometric_problem(pd.DataFrame(X, columns=list("abcdefghij")))
    X[7, 4] = np.inf
    with pytest.raises(ValueError, match="inf at row 7, column 4"):
        geometric_problem(X)
