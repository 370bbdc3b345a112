"""The published methods for exact penalties, against published values and closed forms."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stiefel_spca as spca
from stiefel_spca.solvers.published.amanpg import _inverse_retraction
from stiefel_spca.solvers.solve import solve_quietly

CONVERGENT = ["manpg", "manpg-ada", "amanpg", "soc", "radmm", "madmm", "slpg"]


def polar(matrix):
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def soft(matrix, level):
    return np.sign(matrix) * np.maximum(np.abs(matrix) - level, 0)


def tangent(X, G):
    return G - X @ (X.T @ G + G.T @ X) / 2


def kinetic(p):
    shift = np.roll(np.eye(p), 1, axis=0)
    return (2 * np.eye(p) - shift - shift.T) / (2 * (50 / p) ** 2)


def iterates(problem, method, start, count, **options):
    seen = []
    note = lambda _, point, __: seen.append(point)  # noqa: E731
    solve_quietly(problem, method, start=start, callback=note, max_iterations=count + 1, **options)
    return seen[:count]


# Wang and Yang, arXiv:2501.09516, Tables 2 and 4: cost, sparsity, and the two methods' iterations.
@pytest.mark.parametrize(
    ("build", "setting", "runs", "cost", "slack", "sparsity", "counts"),
    [
        (spca.compressed_modes, (128, 1, 0.15), 8, 0.6513, 1e-4, 0.87, (54, 42)),
        # The costs of single draws have a deviation of 0.4.
        (spca.random_sparse_pca, (200, 5, 0.8), 4, -5.449, 0.5, 0.75, (412, 160)),
    ],
)
def test_manpg_reproduces_wang_and_yang(build, setting, runs, cost, slack, sparsity, counts):
    problems = [build(*setting, seed=seed) for seed in range(runs)]
    starts = [problem.start("subgradient", 100 + i) for i, problem in enumerate(problems)]
    for method, count in zip(("manpg", "manpg-ada"), counts, strict=True):
        results = [
            solve_quietly(problem, method, start=start, direction_tol=1e-8)
            for problem, start in zip(problems, starts, strict=True)
        ]
        assert all("direction_tol" in result.message for result in results)
        assert np.mean([result.cost for result in results]) == pytest.approx(cost, abs=slack)
        zeros = np.mean([np.abs(result.loadings) <= 1e-5 for result in results])
        assert zeros == pytest.approx(sparsity, abs=0.03)
        assert count / 2 <= np.mean([result.iterations for result in results]) <= 2 * count


def test_the_warm_start_is_the_papers():
    problem, H = spca.compressed_modes(24, 2, 0.1), kinetic(24)
    X = problem.start("random", 3)
    for j in range(1, 24 * 2 + 1):
        X = polar(X - j**-0.75 * tangent(X, 2 * H @ X + 0.1 * np.sign(X)))
    assert_allclose(problem.start("subgradient", 3), X, atol=1e-10)
    last = iterates(problem, "subgradient", problem.start("random", 3), 48, step=1)[-1]
    assert_allclose(last, X, atol=1e-10)


def test_soc_and_radmm_follow_their_formulas_at_the_published_settings():
    problem, H, mu = spca.compressed_modes(24, 2, 0.1), kinetic(24), 0.1
    start = problem.start("random", 0)

    def soc(beta):
        P, Q, a, b = start, start, 0, 0
        while True:
            X = np.linalg.solve(2 * H + 2 * beta * np.eye(24), beta * (P - a + Q - b))
            Q, P = soft(X + b, mu / beta), polar(X + a)
            a, b = a + X - P, b + X - Q
            yield P

    def radmm(rho, eta, gamma):
        X, Z, dual = start, start, 0
        while True:
            X = polar(X - eta * tangent(X, 2 * H @ X + dual + rho * (X - Z)))
            Y = soft(X + dual / rho, mu * (1 + rho * gamma) / rho)
            Z = (Y / gamma + dual + rho * X) / (1 / gamma + rho)
            dual = dual + rho * (X - Z)
            yield X

    for plain, options in [(soc, {"beta": 1.2}), (radmm, {"rho": 100, "eta": 0.01, "gamma": 1e-3})]:
        found = iterates(problem, plain.__name__, start, 20, **options)
        assert_allclose(found, list(islice(plain(**options), 20)), atol=1e-10)


def test_the_inverse_retraction_undoes_the_polar_one():
    rng = np.random.default_rng(0)
    X = polar(rng.standard_normal((7, 3)))
    V = tangent(X, 0.3 * rng.standard_normal((7, 3)))
    assert_allclose(_inverse_retraction(X, polar(X + V)), V, atol=1e-12)


def planted(field):
    """−tr(UᴴHU) with two blocks of equal entries, so that the minimum is known."""
    rng, beta = np.random.default_rng(1), {"real": 1, "complex": 2, "quaternion": 4}[field]
    phases = rng.standard_normal((8, beta))
    parts = np.zeros((8, 2, beta))
    parts[:3, 0], parts[3:6, 1] = phases[:3], phases[3:6]
    parts /= 3**0.5 * np.linalg.norm(phases, axis=1)[:, None, None]
    noisy = parts + 0.05 * rng.standard_normal(parts.shape)
    if field == "quaternion":
        U = spca.to_adjoint(parts)
        return spca.from_adjoint(-U * [3, 2, 3, 2] @ U.conj().T), noisy
    U, start = (a[..., 0] if beta == 1 else a @ [1, 1j] for a in (parts, noisy))
    return -U * [3, 2] @ U.conj().T, start


@pytest.mark.parametrize("method", CONVERGENT)
def test_each_finds_a_known_minimum_with_exact_zeros(method, field):
    H, start = planted(field)
    result = spca.solve(spca.quadratic_problem(H, 2, penalty=spca.L1(0.3)), method, start=start)
    assert result.cost == pytest.approx(-5 + 0.3 * 2 * 3**0.5, abs=1e-7)
    assert np.count_nonzero(np.abs(result.loadings).reshape(8, 2, -1).sum(axis=2)) == 6


@pytest.mark.parametrize("method", [*CONVERGENT, "rpn-cg", "subgradient"])
def test_the_default_steps_do_not_depend_on_the_units(method):
    start = spca.compressed_modes(16, 2, 0.1).start("random", 0)
    small, large = (
        iterates(
            spca.quadratic_problem(c * kinetic(16), 2, penalty=spca.L1(c / 20)), method, start, 12
        )
        for c in (2.0**-20, 2.0**20)
    )
    assert_allclose(small, large, atol=1e-8)
    assert not np.allclose(small[-1], start, atol=1e-2)


@pytest.mark.parametrize("method", ["manpg-ada", "amanpg", "radmm", "slpg"])
def test_they_take_a_robust_fit_and_rows(method):
    X = spca.spiked_data(60, 8, 2, nonzeros=2, outliers=0.1, seed=0)[0]
    problem = spca.huber_pca(X, 2, penalty=spca.L21(0.5))
    result, reference = (spca.solve(problem, name) for name in (method, "proximal"))
    assert result.cost == pytest.approx(reference.cost, rel=1e-8)
    assert_array_equal(result.loadings == 0, reference.loadings == 0)


@pytest.mark.parametrize(
    ("penalty", "arguments", "message"),
    [
        (spca.SmoothL1(0.1), {"method": "manpg"}, "exact penalty"),
        (spca.Cardinality(2), {"method": "radmm"}, "exact penalty"),
        (None, {"start": "subgradient"}, "exact penalty"),
        (spca.L1(0.1) + spca.SmoothL21(0.1), {"method": "soc"}, "no smooth part"),
        (spca.L1(0.1), {"method": "soc", "beta": 1}, "unbounded"),
        (spca.L1(0.1), {"method": "radmm", "rho": -1}, "rho=-1"),
    ],
)
def test_refusals(penalty, arguments, message):
    with pytest.raises(ValueError, match=message):
        spca.solve(spca.quadratic_problem(planted("real")[0], 2, penalty=penalty), **arguments)


def test_slpg_survives_its_longest_steps():
    for seed in range(10):
        problem = spca.random_sparse_pca(20, 1, 0.5, seed=seed)
        assert solve_quietly(problem, "slpg", max_iterations=200).converged


@pytest.mark.parametrize("method", ["manpg-ada", "amanpg"])
def test_the_subproblem_is_solved_well_enough_to_converge(method):
    problem = spca.random_sparse_pca(200, 5, 0.8, seed=100)
    assert solve_quietly(problem, method, start="random", seed=150, max_iterations=600).converged


def principal_axes(problem):
    return np.linalg.svd(problem.instance["matrix"], full_matrices=False)[2][: problem.k].T


def test_manpg_ada_reaches_high_accuracy_before_manpg():
    problem = spca.random_sparse_pca(100, 4, 0.8, seed=0)
    plain, adaptive = (
        spca.solve(problem, method, start=principal_axes(problem), tol=1e-10)
        for method in ("manpg", "manpg-ada")
    )
    assert adaptive.iterations < plain.iterations


def test_rpn_cg_reproduces_huang_and_si():
    # Their table has the cost 3.44, the sparsity 0.88 and 42 iterations.
    problem = spca.compressed_modes(256, 4, 0.15)
    results = [spca.solve(problem, "rpn-cg", start="subgradient", seed=seed) for seed in (50, 51)]
    assert [round(result.cost, 2) for result in results] == [3.44, 3.44]
    assert np.mean([r.loadings == 0 for r in results]) == pytest.approx(0.88, abs=0.01)
    assert np.mean([result.iterations for result in results]) <= 2 * 42


def test_rpn_cg_ends_superlinearly_on_sparse_pca():
    problem = spca.random_sparse_pca(100, 3, 0.8)
    coarse, fine = (spca.solve(problem, "rpn-cg", tol=tol) for tol in (1e-5, 1e-11))
    assert fine.iterations <= coarse.iterations + 5
    assert fine.cost == pytest.approx(spca.solve(problem, "manpg-ada").cost, rel=1e-9)


@pytest.mark.parametrize("method", ["auto", "slpg"])
def test_a_run_ends_at_about_its_first_iterate_within_tol(method):
    problem, points = spca.random_sparse_pca(300, 5, 0.8, seed=0), []
    note = lambda _, point, __: points.append(point)  # noqa: E731
    result = spca.solve(problem, method, start="subgradient", seed=50, tol=1e-10, callback=note)
    earlier = points[len(points) // 2 : int(result.iterations / 1.03) - 1]
    assert min(map(problem.stationarity, earlier)) > 1e-10


def test_the_default_start_of_a_negative_matrix_is_as_good_as_that_of_its_data():
    ours, twins = [], []
    for seed in range(4):
        problem = spca.random_sparse_pca(100, 10, 0.8, seed)
        data = problem.instance["matrix"] * 50**0.5
        twin = spca.geometric_pca(data, 10, penalty=spca.L1(0.8), center=False)
        ours.append(spca.solve(problem, tol=1e-3).cost)
        twins.append(problem.cost(spca.solve(twin, tol=1e-3).point))
    assert np.mean(ours) <= 0.97 * np.mean(twins)


def test_the_proximal_direction_solves_its_subproblem():
    problem, H = spca.compressed_modes(24, 3, 0.3), kinetic(24)
    U, D = (problem.start("random", seed) for seed in (0, 1))
    V, multiplier = problem.proximal_direction(U, 0.2)
    assert_allclose(U.T @ V, -V.T @ U, atol=1e-8)
    assert_allclose(multiplier, multiplier.T)
    assert_allclose(U + V, soft(U - 0.2 * (2 * H @ U - U @ multiplier), 0.06), atol=1e-14)
    assert_allclose(problem.smooth_hessian(U, D), 2 * H @ D)
    assert_allclose(problem.instance["matrix"].toarray(), H)
    assert problem.linear_map is None
