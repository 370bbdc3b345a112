"""Sparse fits on very steep and on very flat spectra."""

import numpy as np

import stiefel_spca as spca


def test_the_regression_model_converges_in_few_steps_where_one_component_dominates():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 30)).cumsum(axis=1) + 10 * rng.standard_normal((300, 1))
    problem = spca.elastic_net_pca(X, 4, penalty=spca.L1(1.0), ridge=100.0)
    result = spca.solve(problem)
    assert result.converged
    assert result.iterations < 150


def test_many_sparse_components_end_lower_than_by_proximal_steps_alone():
    problems = [spca.random_sparse_pca(200, 30, 0.8, seed) for seed in range(3)]
    ours = [spca.solve(problem, tol=1e-3).cost for problem in problems]
    plain = [spca.solve(problem, "proximal", tol=1e-3).cost for problem in problems]
    assert np.mean(ours) < np.mean(plain)
