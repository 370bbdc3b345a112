"""Sparse fits to data whose variances fall steeply, as those of real tables do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stiefel_spca as spca
from stiefel_spca.numerics.lbfgs import Memory


def steep(n, p, field="real", seed=0):
    """Smooth curves with heavy tails. The j-th variance is about 1/j³."""
    rng = np.random.default_rng(seed)
    waves = np.cos(np.pi * np.outer(np.arange(p), np.arange(p) + 0.5) / p)
    waves /= np.arange(1, p + 1)[:, None] ** 1.5
    beta = {"real": 1, "complex": 2, "quaternion": 4}[field]
    parts = rng.standard_normal((beta, n, p)) @ waves * rng.lognormal(0, 0.4, (n, 1))
    if field == "quaternion":
        return np.moveaxis(parts, 0, 2)
    return parts[0] + 1j * parts[1] if field == "complex" else parts[0]


def sparse_problem(build, X, k, kind):
    """The penalty is a fifth of the dense fit's cost, at the dense loadings."""
    dense = spca.solve(build(X, k))
    return build(X, k, penalty=kind(0.2 * dense.cost / np.abs(dense.loadings).sum()))


def never_rises(costs):
    return np.all(np.diff(costs) <= 1e-12 * np.abs(costs[:-1]))


def cauchy_pca(X, k, **options):
    return spca.robust_pca(X, k, loss=spca.Cauchy(), inlier_fraction=None, **options)


@pytest.mark.parametrize("build", [spca.geometric_pca, spca.huber_pca, cauchy_pca])
def test_mm_needs_few_passes_and_ends_at_a_minimum(field, build):
    problem = sparse_problem(build, steep(400, 24, field), 5, spca.SmoothL1)
    result = spca.solve(problem, "mm", tol=1e-8)
    assert result.converged and result.trace.passes[-1] <= 60
    assert never_rises(result.trace.cost)
    # The points were judged through a Gram matrix, so judge this one from the rows.
    assert problem.stationarity(result.point) <= 1.1e-8
    rng = np.random.default_rng(0)
    nearby = result.loadings + 1e-5 * rng.standard_normal(result.loadings.shape)
    other = spca.solve(problem, "trust-regions", start=nearby)
    assert result.cost == pytest.approx(other.cost, rel=1e-7)


@pytest.mark.parametrize("kind", [spca.SmoothL1, spca.L1])
def test_steps_in_single_precision_reach_a_tolerance_that_it_cannot(kind):
    rng = np.random.default_rng(0)
    X = steep(280, 40) @ rng.standard_normal((40, 1000))
    weights = rng.integers(0, 3, len(X))

    def build(X, k, **options):
        return spca.huber_pca(X, k, sample_weight=weights, **options)

    problem = sparse_problem(build, X, 2, kind)
    result = spca.solve(problem, tol=1e-9)
    assert result.converged and problem.stationarity(result.point) <= 1.1e-9
    assert result.cost == pytest.approx(problem.cost(result.point), rel=1e-12)


@pytest.mark.parametrize("kind", [spca.L1, spca.L21])
def test_an_exact_penalty_ends_where_the_published_method_stays(field, kind):
    problem = sparse_problem(spca.huber_pca, steep(300, 16, field), 4, lambda w: kind(5 * w))
    result = spca.solve(problem)
    assert result.converged and result.trace.passes[-1] <= 40
    assert kind is spca.L21 or (result.loadings == 0).any()
    with pytest.warns(spca.ConvergenceWarning):
        further = spca.solve(problem, "manpg-ada", start=result, tol=0, max_iterations=20)
    assert further.cost == pytest.approx(result.cost, rel=1e-7)


def test_a_likelihood_takes_few_steps():
    problem = spca.probabilistic_pca(steep(300, 30), 5, penalty=spca.SmoothL1(0.5))
    result = spca.solve(problem, "mm")
    assert result.converged and result.iterations <= 150 and never_rises(result.trace.cost)


@pytest.mark.parametrize("kind", [spca.SmoothL1, spca.SmoothL21])
def test_a_tiny_smoothing_is_no_harder_for_mm_than_for_admm(field, kind):
    X, _ = spca.spiked_data(100, 20, 3, snr=5, nonzeros=4, field=field, seed=1)
    problem = spca.huber_pca(X, 3, penalty=kind(0.1, 1e-8))
    ours, admm = spca.solve(problem, "mm"), spca.solve(problem, "admm")
    assert ours.converged and never_rises(ours.trace.cost)
    assert ours.trace.passes[-1] <= 2 * admm.trace.passes[-1]
    assert ours.cost == pytest.approx(admm.cost, rel=1e-8)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(size=st.integers(1, 4), count=st.integers(1, 9), seed=st.integers(0, 100))
def test_the_memory_is_the_bfgs_update_of_its_latest_pairs(size, count, seed):
    rng = np.random.default_rng(seed)
    steps = rng.standard_normal((count, 6))
    changes = steps * rng.uniform(0.1, 10, (count, 6))
    initial, gradient = rng.uniform(0.5, 2, 6), rng.standard_normal(6)
    memory, inverse = Memory(size, rescale=False), np.diag(initial)
    for step, change in zip(steps, changes, strict=True):
        memory.add(step, change)
    for step, change in zip(steps[-size:], changes[-size:], strict=True):
        left = np.eye(6) - np.outer(step, change) / (step @ change)
        inverse = left @ inverse @ left.T + np.outer(step, step) / (step @ change)
    assert memory.times(gradient, initial.__mul__) == pytest.approx(inverse @ gradient, rel=1e-9)
