"""A bound is never below what an exhaustive search reaches."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stiefel_spca as spca
from stiefel_spca.algebra import field_named
from stiefel_spca.certificates.branching import support_reaching
from tests.certificates.exhaustive import (
    FIELDS,
    KINDS,
    best_pair,
    best_shared,
    covariance,
    samples,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of too few rows, or of no variance
SEEDS, KIND = st.integers(0, 10**6), st.sampled_from(KINDS)


def examples(count):
    return settings(max_examples=count, deadline=None, derandomize=True, database=None)


def poorly_solved(X, k, limit, seed):
    """A problem, and a result that gives the proof no help."""
    problem = spca.geometric_pca(X, k, penalty=limit, center=False)
    return problem, spca.solve(problem, start="random", seed=seed, max_iterations=0)


@pytest.mark.parametrize("field", FIELDS)
@examples(40)
@given(SEEDS, KIND, st.integers(1, 8))
def test_branching_tells_levels_just_above_and_below_the_optimum(field, seed, kind, m):
    S, copies = covariance(samples(seed, field, kind, 9))
    optimum = best_shared(S, copies, 1, m)
    above, below = (
        support_reaching(field_named(field), S, m, optimum * factor, np.inf)
        for factor in (1 + 1e-10, 1 - 1e-10)
    )
    assert above is None
    rows = np.concatenate([below + 9 * copy for copy in range(copies)])
    assert len(set(below)) == m
    assert np.linalg.eigvalsh(S[np.ix_(rows, rows)])[-1] >= optimum * (1 - 2e-10)


@pytest.mark.parametrize("field", FIELDS)
@examples(12)
@given(SEEDS, KIND, st.integers(1, 7))
def test_one_component_is_bounded_by_its_optimum_and_offered_it(field, seed, kind, m):
    X = samples(seed, field, kind, 7)
    optimum = best_shared(*covariance(X), 1, m)
    problem, result = poorly_solved(X, 1, spca.Cardinality(m), seed)
    found = spca.certify(problem, result)
    assert optimum <= found.bound <= optimum * (1 + 1e-8)
    assert found.value == pytest.approx(result.explained_variance_ratio[0], rel=1e-9, abs=1e-15)
    assert found.optimal == (found.better is None)
    assert (found.better or result).explained_variance_ratio[0] == pytest.approx(optimum, rel=1e-7)
    assert optimum <= spca.certify(problem, result, max_seconds=0).bound


@pytest.mark.parametrize("field", FIELDS)
@examples(8)
@given(SEEDS, KIND, st.integers(1, 4), st.integers(1, 4))
def test_two_components_with_any_counts(field, seed, kind, first, second):
    X = samples(seed, field, kind, 5)
    reached = best_pair(*covariance(X), first, second)
    problem, result = poorly_solved(X, 2, spca.Cardinality([first, second]), seed)
    reached = max(reached, spca.solve(problem).explained_variance_ratio.sum())
    for seconds in (0, 10):
        assert reached <= spca.certify(problem, result, max_seconds=seconds).bound


@pytest.mark.parametrize("field", FIELDS)
@examples(4)
@given(SEEDS, KIND, st.integers(2, 4))
def test_shared_rows_and_a_total_budget(field, seed, kind, m):
    X = samples(seed, field, kind, 5)
    S, copies = covariance(X)
    shared = spca.certify(*poorly_solved(X, 2, spca.Cardinality(m, rows=True), seed))
    assert best_shared(S, copies, 2, m) <= shared.bound
    total = spca.certify(*poorly_solved(X, 2, spca.Cardinality(m + 1, total=True), seed))
    assert max(best_pair(S, copies, j, m + 1 - j) for j in range(1, m + 1)) <= total.bound


@pytest.mark.parametrize("counts", [[3, 3], [4, 2], [2, 3, 4]])
def test_separate_factors_are_bounded_closely(counts):
    """Uncorrelated blocks of equally correlated variables, whose optimum is a closed form."""
    S = np.kron(np.eye(3), 0.2 * np.eye(4) + 0.8)
    problem = spca.geometric_pca(spca.Covariance(S), len(counts), penalty=spca.Cardinality(counts))
    optimum = sum(0.2 + 0.8 * m for m in counts) / 12
    found = spca.certify(problem, spca.solve(problem))
    assert found.value == pytest.approx(optimum)
    assert optimum <= found.bound <= 1.01 * optimum


def test_single_precision_is_allowed_for():
    X = samples(0, "real", "flat", 8).repeat(20, axis=0).astype(np.float32)
    problem = spca.geometric_pca(X, 1, penalty=spca.Cardinality(3), center=False)
    found = spca.certify(problem, spca.solve(problem))
    assert found.optimal
    assert best_shared(*covariance(X.astype(float)), 1, 3) <= found.bound
