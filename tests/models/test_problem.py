"""A problem is a value: it does not change, it pickles, and threads may share it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stiefel_spca as spca

X = spca.spiked_data(80, 15, 3, nonzeros=4, outliers=0.1, seed=0)[0]
BUILDS = {
    "geometric": lambda: spca.geometric_pca(X, 3, penalty=spca.L1(1)),
    "robust": lambda: spca.robust_pca(X, 3, penalty=spca.Cardinality(4)),
    "student": lambda: spca.probabilistic_pca(X, 3, model="student"),
    "regression": lambda: spca.elastic_net_pca(X, 3, penalty=spca.Cardinality(4)),
    "custom": lambda: spca.custom_problem(variance, 15, 3),
}


def variance(U):
    return -((X @ U) ** 2).sum()


@pytest.mark.parametrize("name", BUILDS)
def test_a_pickled_problem_gives_the_same_result(name):
    problem = BUILDS[name]()
    expected = spca.solve(problem)
    again = spca.solve(pickle.loads(pickle.dumps(problem)))
    np.testing.assert_allclose(again.loadings, expected.loadings, atol=1e-12)


@pytest.mark.parametrize("name", BUILDS)
def test_threads_share_a_problem_and_count_their_own_passes(name):
    problem = BUILDS[name]()
    alone = spca.solve(problem)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(spca.solve, [problem] * 4))
    for result in results:
        np.testing.assert_array_equal(result.trace.cost, alone.trace.cost)
        np.testing.assert_array_equal(result.trace.passes, alone.trace.passes)


def test_several_calls_at_one_point_take_one_pass():
    problem = spca.huber_pca(X, 3)
    point, before = problem.start("random", 0), problem.passes
    problem.cost(point), problem.majoriser(point), problem.riemannian_gradient(point)
    assert problem.passes == before + 1
    point[:] = problem.start("random", 1)
    assert problem.cost(point) == spca.huber_pca(X, 3).cost(point)


def test_a_penalty_is_frozen_and_no_later_change_reaches_the_problem():
    weights = np.ones(3)
    penalty = spca.L1(weights)
    problem = spca.geometric_pca(X, 3, penalty=penalty)
    weights[2] = penalty.weight[0] = problem.penalty.weight[1] = 9
    with pytest.raises(AttributeError, match="with_penalty"):
        penalty.weight = 5
    with pytest.raises(AttributeError):
        problem.penalty = penalty
    point = np.eye(15, 3)
    assert problem.cost(point) == pytest.approx(spca.geometric_pca(X, 3).cost(point) + 3)


def test_our_penalties_are_equal_by_value_and_cannot_be_subclassed():
    assert spca.L1(1) == spca.L1(1.0) != spca.L1(2) != spca.L21(2)
    assert spca.L1(1) != spca.L1(1, nonnegative=True)
    assert len({spca.Cardinality([2, 3]), spca.Cardinality([2, 3])}) == 1
    with pytest.raises(TypeError, match="subclass Penalty or PointPenalty"):
        type("Doubled", (spca.L1,), {"__module__": __name__})


@pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(6))
def test_the_regression_cost_does_not_depend_on_earlier_calls(seed):
    rng = np.random.default_rng(seed)
    data = rng.standard_normal((30, 12)) @ rng.standard_normal((12, 12))
    used, fresh = (
        spca.elastic_net_pca(data, 3, penalty=spca.Cardinality(6), ridge=1e-3) for _ in "ab"
    )
    result = spca.solve(used, max_iterations=15)
    for other in range(3):
        used.cost(used.start("random", other))
    assert used.cost(result.point) == fresh.cost(result.point) == result.cost


def test_the_gradient_under_a_count_names_methods_that_work():
    problem = spca.geometric_pca(X, 3, penalty=spca.Cardinality(4))
    with pytest.raises(ValueError, match="'support-search', 'support-polish'"):
        problem.euclidean_gradient(problem.start())
    for method in ("support-search", "support-polish"):
        assert spca.solve(problem, method).method == method


def test_the_pieces_for_authors_of_solvers_have_their_closed_forms():
    S, matrix = X.T @ X / len(X), np.random.default_rng(0).standard_normal((15, 3))
    problem = spca.geometric_pca(X, 3, penalty=spca.L1(2), center=False)
    np.testing.assert_allclose(problem.smooth_gradient(matrix), -2 * S @ matrix)
    soft = np.sign(matrix) * np.maximum(abs(matrix) - 0.6, 0)
    np.testing.assert_allclose(problem.prox(matrix, 0.3), soft, atol=1e-15)
    assert 1 <= problem.lipschitz / (2 * np.linalg.eigvalsh(S)[-1]) < 1.1
    np.testing.assert_array_equal(problem.with_penalty(None).prox(matrix, 1), matrix)
    kept = problem.with_penalty(spca.Cardinality(2)).prox(matrix, 1)
    np.testing.assert_array_equal(kept, matrix * (abs(matrix) >= np.sort(abs(matrix), axis=0)[-2]))


@pytest.mark.parametrize(
    "penalty",
    [None, spca.SmoothL1(0.2), spca.L1(0.2), spca.L21(0.2), spca.Cardinality(4)],
    ids=repr,
)
def test_stationarity_is_what_tol_bounds(field, penalty):
    data = spca.spiked_data(60, 12, 2, nonzeros=4, outliers=0.1, field=field, seed=0)[0]
    problem = spca.huber_pca(data, 2, penalty=penalty)
    result = spca.solve(problem, tol=1e-7)
    assert result.status == spca.Status.CONVERGED and result.stationarity <= 1e-7
    assert problem.stationarity(result.point) <= 1.01e-7
    assert problem.stationarity(problem.start("random", 0)) > 1e-2
