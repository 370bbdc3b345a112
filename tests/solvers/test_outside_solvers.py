"""A user's solver is rounded, scored and judged as ours are."""

import time
from itertools import repeat

import numpy as np
import pymanopt
import pytest

import stiefel_spca as spca
from tests.derivatives import orthonormality_error


def planted(field="real", penalty=spca.L1(1)):  # noqa: B008
    X = spca.spiked_data(120, 30, 3, nonzeros=5, field=field, seed=1)[0]
    return spca.geometric_pca(X, 3, penalty=penalty)


@pytest.mark.parametrize("noise", [3e-17, 1e-11, 1e-8])
@pytest.mark.parametrize("penalty", [spca.L1(1), spca.L21(2), spca.Cardinality(5)], ids=repr)
def test_one_that_sits_on_the_optimum_converges_with_exact_zeros(field, penalty, noise):
    problem = planted(field, penalty)
    best = spca.solve(problem, tol=1e-9)
    blurred = best.point + noise * problem.start("random", 0)
    result = spca.solve(problem, lambda problem, start: repeat(blurred))
    assert result.iterations <= 2
    assert np.count_nonzero(problem.field.moduli(result.point)) == best_count(problem, best)
    assert orthonormality_error(result.point) <= 1e-12


def best_count(problem, best):
    return np.count_nonzero(problem.field.moduli(best.point))


def test_an_infeasible_splitting_method_reaches_our_minimum():
    def splitting(problem, U):
        V, Y, rho = U, 0 * U, 2 * problem.lipschitz
        while True:
            left, _, right = np.linalg.svd(rho * (V - Y) - problem.smooth_gradient(U), False)
            U = left @ right
            V = problem.prox(U + Y, 1 / rho)
            Y = Y + U - V
            yield V

    problem, errors = planted(), []
    result = spca.solve(
        problem, splitting, callback=lambda i, U, f: errors.append(orthonormality_error(U))
    )
    assert max(errors) <= 1e-12 and result.method == "splitting"
    np.testing.assert_array_equal(result.loadings == 0, spca.solve(problem).loadings == 0)


def test_one_that_diverges_ends_at_its_best_point():
    problem = planted()
    good = spca.solve(problem, tol=1e-2).point
    with pytest.warns(spca.ConvergenceWarning, match="not finite"):
        result = spca.solve(problem, lambda problem, start: iter([good, good * np.nan]))
    assert result.status == spca.Status.DIVERGED
    assert result.cost == pytest.approx(problem.cost(good))


@pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")
@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"max_iterations": 1}, "max-iterations"),
        ({"max_seconds": 0}, "max-seconds"),
        ({"callback": lambda *_: True}, "callback"),
        ({"method": lambda problem, start: iter([start])}, "stalled"),
    ],
)
def test_the_status_says_why_a_run_ended(settings, status):
    result = spca.solve(planted(), **settings)
    assert result.status is spca.Status(status) and 1e-6 < result.stationarity < np.inf


def test_max_seconds_counts_the_time_outside_the_solver_too():
    with pytest.warns(spca.ConvergenceWarning, match="max_seconds"):
        result = spca.solve(planted(), tol=0, max_seconds=0.1, callback=lambda *_: time.sleep(0.06))
    assert result.iterations <= 2


def test_a_plain_pymanopt_problem_is_refused_by_that_name():
    manifold = spca.ComplexStiefel(4, 2)
    with pytest.raises(ValueError, match=r"plain pymanopt\.Problem.*custom_problem"):
        spca.solve(pymanopt.Problem(manifold, pymanopt.function.numpy(manifold)(lambda U: 0.0)))
