"""Quadratic problems, the standard instances, and a custom cost with its gradient."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import stiefel_spca as spca
from stiefel_spca.algebra import dagger, field_named
from stiefel_spca.benchmark.instances import compressed_modes, random_sparse_pca
from stiefel_spca.factories import quadratic_problem

FORMS = [
    *((name, np.array) for name in ("real", "complex", "quaternion")),
    *(
        (name, form)
        for name in ("real", "complex")
        for form in (sparse.coo_matrix, aslinearoperator)
    ),
]


def hermitian(name, p=24):
    square = field_named(name).gaussian(np.random.default_rng(1), p, p)
    return square + dagger(square)


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_the_minimum_is_the_sum_of_the_least_eigenvalues(name, form):
    field, H = field_named(name), hermitian(name)
    problem = quadratic_problem(form(field.to_loadings(H)), 3)
    values = np.linalg.eigvalsh(H)[:: field.multiplicity]
    assert spca.solve(problem).cost == pytest.approx(values[:3].sum(), rel=1e-9)
    assert problem.lipschitz >= 2 * np.abs(values).max() / field.multiplicity * (1 - 1e-12)


@pytest.mark.parametrize(
    "problem",
    [
        compressed_modes(30, 3, 0.1),
        random_sparse_pca(70, 3, 0.5),
        quadratic_problem(sparse.csr_array(hermitian("complex")), 2),
        quadratic_problem(spca.from_adjoint(hermitian("quaternion")), 2),
    ],
)
def test_the_shifted_solver_inverts_the_shifted_gradient(problem):
    problem = pickle.loads(pickle.dumps(problem))
    point, shift = problem.start(), 2 * problem.lipschitz
    solve = problem._model.fit.shifted_solver(shift)
    assert np.allclose(solve(problem.smooth_gradient(point) + shift * point), point)


def test_the_instances_have_the_papers_costs_and_constants():
    modes, spacing = compressed_modes(64, 4, 0.1, seed=3), 50 / 64
    U = modes.start()
    kinetic = np.sum((U - np.roll(U, 1, axis=0)) ** 2) / (2 * spacing**2)
    assert modes.cost(U) == pytest.approx(kinetic + 0.1 * np.abs(U).sum())
    assert modes.lipschitz == pytest.approx(4 / spacing**2)
    assert not np.allclose(U, compressed_modes(64, 4, 0.1, seed=4).start())
    assert np.array_equal(U, compressed_modes(64, 4, 0.1, seed=3).start())

    A = np.random.default_rng(3).standard_normal((50, 64))
    correlation, noise = np.corrcoef(A.T), random_sparse_pca(64, 4, 0.8, seed=3)
    assert noise.cost(U) == pytest.approx(0.8 * np.abs(U).sum() - np.trace(U.T @ correlation @ U))
    assert noise.lipschitz == pytest.approx(2 * np.linalg.eigvalsh(correlation)[-1])


@pytest.mark.parametrize(
    ("H", "words"),
    [
        (np.ones((3, 4)), "square"),
        (np.triu(np.ones((3, 3))), "not Hermitian"),
        (aslinearoperator(np.triu(np.ones((3, 3)))), "not Hermitian"),
        (sparse.csr_array(np.diag([1, np.nan, 2])), "NaN"),
        (np.eye(1), "k=2"),
    ],
)
def test_a_bad_matrix_is_refused(H, words):
    with pytest.raises(ValueError, match=words):
        quadratic_problem(H, 2)


@pytest.mark.parametrize("name", ["real", "complex", "quaternion"])
@pytest.mark.parametrize("method", ["auto", "trust-regions"])
def test_a_plain_numpy_cost_is_solved_with_its_gradient(name, method):
    H = hermitian(name, 8)
    problem = spca.custom_problem(
        lambda U: float(np.vdot(U, H @ U).real), 8, 2, field=name, gradient=lambda U: 2 * H @ U
    )
    least = np.linalg.eigvalsh(H)[: 2 * problem.field.multiplicity].sum()
    assert spca.solve(problem, method).cost == pytest.approx(least, rel=1e-9)


@pytest.mark.parametrize(
    ("gradient", "words"),
    [(lambda U: U**2, "slope"), (lambda U: U.T, "shape"), (np.ones((4, 2)), "function")],
)
def test_a_wrong_gradient_is_refused(gradient, words):
    with pytest.raises(ValueError, match=words):
        spca.custom_problem(lambda U: np.sum(U**3), 4, 2, gradient=gradient)
