"""Penalties on a linear map, the costs on the scores, and the solvers that take them."""

import itertools
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import stiefel_spca as spca
from stiefel_spca.algebra import field_named
from stiefel_spca.solvers.solve import solve_quietly
from tests import hamilton

STEPS = np.diff(np.eye(8), axis=0)
X = spca.spiked_data(60, 8, 2, seed=0)[0]


def drawn(field, rows, columns, seed=0):
    numbers = field_named(field)
    return numbers.to_loadings(numbers.gaussian(np.random.default_rng(seed), rows, columns))


def moduli(quaternions):
    return np.linalg.norm(quaternions, axis=2)


def distance(point, truth):
    return np.linalg.norm(point - truth @ (truth.conj().T @ point))


@given(
    field=st.sampled_from(["real", "complex", "quaternion"]),
    real=st.booleans(),
    kind=st.sampled_from([spca.L1, spca.L21]),
    size=st.tuples(st.integers(1, 6), st.integers(3, 5), st.integers(1, 3)),
)
def test_the_cost_and_the_operator_agree_with_hamiltons_products(field, real, kind, size):
    (m, p, k), numbers = size, field_named(field)
    A, plain = drawn("real" if real else field, m, p), spca.geometric_pca(drawn(field, 9, p), k)
    problem, point = plain.with_penalty(kind(0.7).of(A)), plain.start("random", 1)
    image = hamilton.product(*map(hamilton.quaternions, (A, numbers.to_loadings(point))))
    sizes = np.linalg.norm(moduli(image), axis=1) if kind is spca.L21 else moduli(image)
    assert problem.cost(point) - plain.cost(point) == pytest.approx(0.7 * sizes.sum())
    operator, other = problem.linear_map, numbers.to_matrix(drawn(field, m, k, 2))
    assert_allclose(hamilton.quaternions(numbers.to_loadings(operator @ point)), image, atol=1e-14)
    assert np.vdot(other, operator @ point) == pytest.approx(np.vdot(operator.H @ other, point))
    assert_allclose(problem.prox(other, 0), other)


def test_the_factories_have_their_formulas(field):
    data = drawn(field, 20, 4)
    data[3] = 0
    point = spca.geometric_pca(data, 2).start("random", 0)
    rows, U = hamilton.quaternions(data), field_named(field).to_loadings(point)
    scores = moduli(hamilton.product(hamilton.dagger(hamilton.quaternions(U)), rows.swapaxes(0, 1)))
    lengths = np.maximum(np.linalg.norm(moduli(rows), axis=1), 1e-300)
    assert spca.orthogonal_dictionary(data, 2).cost(point) == pytest.approx(scores.sum() / 20)
    assert spca.l1_pca(data, 2, center=False).cost(point) == pytest.approx(-scores.sum() / 20)
    expected = np.mean(np.linalg.norm(scores, axis=0) / lengths)
    assert spca.dual_pca(data, 2).cost(point) == pytest.approx(expected)


@pytest.mark.parametrize("kind", [spca.L1, spca.L21])
def test_the_identity_map_gives_the_plain_penaltys_solution(field, kind):
    data = spca.spiked_data(80, 8, 2, nonzeros=2, field=field, seed=1)[0]
    problem = spca.huber_pca(data, 2, penalty=kind(0.4))
    plain = spca.solve(problem, tol=1e-8)
    mapped = spca.solve(problem.with_penalty(kind(0.4).of(np.eye(8))), start=problem.start())
    assert mapped.cost == pytest.approx(plain.cost, rel=1e-9)
    assert_allclose(mapped.mapped(np.eye(8)), plain.loadings, atol=1e-5)
    zeros = (
        moduli(hamilton.quaternions(U)) == 0 for U in (mapped.mapped(np.eye(8)), plain.loadings)
    )
    assert_array_equal(*zeros)


def test_a_linear_program_confirms_the_solution_and_refuses_another():
    problem = spca.geometric_pca(X, 2, penalty=spca.L1(0.8).of(STEPS))

    def violation(result):
        """The least largest entry of G + AᵀY − UΛ, over subgradients Y and symmetric Λ."""
        U, image = result.point, result.mapped(STEPS).ravel()
        units = [[[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]]
        forces = np.c_[np.kron(STEPS.T, np.eye(2)), np.transpose([(U @ e).ravel() for e in units])]
        G = problem.smooth_gradient(U).ravel()
        bounds = [(0.8 * np.sign(z),) * 2 if z else (-0.8, 0.8) for z in image] + [(None, None)] * 4
        rows = np.c_[np.r_[forces, -forces], -np.ones(32)]
        return linprog(np.eye(18)[-1], rows, np.r_[-G, G], bounds=bounds).fun

    result = spca.solve(problem)
    lighter = spca.solve(problem.with_penalty(spca.L1(0.6).of(STEPS)))
    assert violation(result) < 1e-4 < 1e-2 < violation(lighter)
    assert problem.stationarity(result.point) < 2e-6 < 1e-3 < problem.stationarity(lighter.point)
    assert 0 < np.count_nonzero(result.mapped(STEPS)) < 14


@pytest.mark.parametrize("form", ["sparse", "operator", "memmap", "frame", "integers", "pickled"])
def test_every_form_of_the_map_gives_one_result(form, tmp_path):
    np.save(tmp_path / "A.npy", STEPS)
    names = list("abcdefgh")
    A = {
        "sparse": scipy.sparse.csr_array(STEPS),
        "operator": aslinearoperator(STEPS),
        "memmap": np.load(tmp_path / "A.npy", mmap_mode="r"),
        "frame": pd.DataFrame(STEPS, columns=names)[names[3:] + names[:3]],
    }.get(form, STEPS.astype(int))
    plain = spca.geometric_pca(pd.DataFrame(X, columns=names), 1)
    expected, problem = (plain.with_penalty(spca.L1(1).of(B)) for B in (STEPS, A))
    result = spca.solve(pickle.loads(pickle.dumps(problem)) if form == "pickled" else problem)
    result.save(tmp_path / "result.npz")
    found, expected = (
        spca.load(tmp_path / "result.npz").mapped(A),
        spca.solve(expected).mapped(STEPS),
    )
    assert_allclose(found, expected, atol=1e-6)
    assert_array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_a_planted_dictionary_is_recovered_with_its_zeros_in_any_units(field, scale):
    numbers, rng = field_named(field), np.random.default_rng(0)
    kept = rng.random((5, 300)) < 0.25
    truth = numbers.polar(numbers.gaussian(rng, 5, 5))
    samples = numbers.to_loadings(truth @ (numbers.gaussian(rng, 5, 300) * numbers.spread(kept)))
    data = scale * samples.swapaxes(0, 1)
    result = spca.solve(spca.orthogonal_dictionary(data, 5))
    overlaps = numbers.moduli(truth.conj().T @ result.point)
    assert_allclose(np.sort(overlaps), [[0, 0, 0, 0, 1]] * 5, atol=1e-10)
    code = result.mapped(data * [1, -1, -1, -1] if field == "quaternion" else data.conj())
    assert_array_equal(moduli(hamilton.quaternions(code))[:, overlaps.argmax(axis=1)] > 0, kept.T)


@pytest.mark.parametrize("norm", ["l21", "l1"])
def test_dpcp_recovers_the_normals_exactly(norm):
    problem = spca.random_dpcp(12, 3, 100, 200, norm)
    result = spca.solve(problem)
    assert distance(result.point, problem.instance["truth"]) < 1e-10
    assert not result.mapped(problem.instance["matrix"])[:100].any()


def test_rows_that_vanish_stay_zero_while_the_basis_is_chosen(field):
    normals = drawn(field, 8, 2)
    over = field_named(field)
    basis = over.polar(over.to_matrix(normals))
    rows = over.gaussian(np.random.default_rng(1), 160, 8)
    inliers = over.spread(np.arange(160)[:, None] < 100)
    A = over.to_loadings(rows - inliers * (rows @ basis) @ basis.conj().T)
    problem = spca.quadratic_problem(0 * drawn(field, 8, 8), 2, penalty=spca.L1(1.0).of(A))
    errors = []
    spca.solve(problem, seed=0, callback=lambda _, U, __: errors.append(distance(U, basis)))
    assert max(errors) < 1e-10


def test_one_normal_of_noisy_data_in_mixed_units_is_the_best_of_all_vertices():
    # At a minimum the normal is orthogonal to two of the rows.
    data = (drawn("real", 40, 2) @ drawn("real", 2, 3, 1) + 0.1 * drawn("real", 40, 3, 2)) * [
        1,
        5,
        300,
    ]
    unit = data / np.linalg.norm(data, axis=1, keepdims=True)
    normals = np.array([np.cross(a, b) for a, b in itertools.combinations(unit, 2)])
    best = (np.abs(unit @ normals.T).mean(axis=0) / np.linalg.norm(normals, axis=1)).min()
    assert spca.solve(spca.dual_pca(data, 1)).cost == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize(
    ("method", "options"), [("radmm", {}), ("madmm", {}), ("subgradient", {"decay": 0.8})]
)
def test_the_baselines_converge_to_a_planted_dictionary(method, options):
    problem = spca.random_dictionary(5, 300)
    result = spca.solve(problem, method, tol=1e-4, **options)
    assert_allclose(np.abs(result.point.T @ problem.instance["truth"]).max(axis=1), 1)


def test_compare_races_every_method_that_takes_a_map_from_a_start_far_from_the_truth():
    problem = spca.random_dictionary(4, 100, seed=0)
    assert problem.cost(problem.start("random", 0)) > 1.05 * problem.cost(problem.instance["truth"])
    found = spca.compare(problem, repeats=1, max_seconds=0.05)
    assert set(found.time_to(1e-3)) == {"augmented-lagrangian", "radmm", "madmm", "subgradient"}


def test_the_geometric_step_is_the_papers():
    problem = spca.random_dpcp(6, 2, 20, 20, "l1")
    Y, U = problem.instance["matrix"], problem.start()
    for j in range(10):
        G = Y.T @ np.sign(Y @ U)
        left, _, right = np.linalg.svd(U - 0.1 * 0.9**j * (G - U @ (U.T @ G + G.T @ U) / 2), False)
        U = left @ right
    found = solve_quietly(problem, "subgradient", step=0.1, decay=0.9, max_iterations=10)
    assert_allclose(np.abs(found.point), np.abs(U), atol=1e-12)


def test_a_users_solver_is_judged_by_where_it_is():
    problem = spca.random_dpcp(8, 2, 60, 60)
    truth = problem.instance["truth"]
    assert spca.solve(problem, lambda *_: itertools.repeat(truth)).converged
    for noise in (1e-8, 1e-4):
        near = truth + noise * problem.start()
        result = solve_quietly(problem, lambda *_, U=near: iter([U] * 3))
        assert not result.converged and 0.1 < result.stationarity / noise**0.5 < 10


def test_l1_pca_reaches_the_exhaustive_optimum():
    signs, reached = np.array(list(itertools.product([1, -1], repeat=14)))[: 2**13], 0
    for seed in range(50):
        data = drawn("real", 14, 4, seed)
        best = np.linalg.norm(signs @ data, axis=1).max() / 14
        reached += spca.solve(spca.l1_pca(data, 1, center=False)).cost == pytest.approx(-best)
    assert reached >= 49


def test_l1_pca_has_a_majoriser_and_takes_weights_and_penalties(field):
    data = spca.spiked_data(40, 6, 2, nonzeros=2, field=field, seed=0)[0]
    counts, options = np.arange(40) % 3, {"center": False, "penalty": spca.L1(0.3)}
    weighted = spca.l1_pca(data, 2, sample_weight=counts, **options)
    repeated = spca.l1_pca(data.repeat(counts, axis=0), 2, **options)
    U, V = (weighted.start("random", seed) for seed in (0, 1))
    assert weighted.cost(U) == pytest.approx(repeated.cost(U))
    fit = weighted.with_penalty(None)
    assert fit.cost(U) == pytest.approx(-2 * np.vdot(fit.majoriser(U), U).real)
    assert fit.cost(V) <= -2 * np.vdot(fit.majoriser(U), V).real
    assert not spca.solve(weighted).loadings.reshape(6, 2, -1).any(axis=2).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: spca.L1(1).of(np.eye(5)), "one column for each of 8"),
        (lambda: spca.L1(1).of(np.ones(8)), r"A has shape \(8,\)"),
        (lambda: spca.L1(1).of(STEPS * np.nan), "A holds NaN"),
        (lambda: spca.L1(1).of(STEPS * 1j), "A is complex"),
        (lambda: spca.L1(1).of(LinearOperator((7, 8), STEPS.__matmul__)), "rmatvec"),
        (lambda: spca.L1(1, nonnegative=True).of(STEPS), "nonnegative"),
        (lambda: spca.L1(1).of(STEPS) + spca.Cardinality(2), "two exact parts"),
    ],
)
def test_bad_maps_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        spca.geometric_pca(X, 2, penalty=build())


def test_what_cannot_take_a_map_says_so():
    problem = spca.geometric_pca(X, 2, penalty=spca.L1(1).of(STEPS))
    for method in ("mm", "proximal", "admm", "manpg", "trust-regions"):
        with pytest.raises(ValueError, match="one of: augmented-lagrangian, radmm, madmm, subgr"):
            spca.solve(problem, method)
    with pytest.raises(ValueError, match="penalty"):
        spca.elastic_net_pca(X, 2, penalty=problem.penalty)
    with pytest.raises(ValueError, match="A has 8 rows, not 7"):
        solve_quietly(problem, max_iterations=0).mapped(np.eye(8))
    with pytest.raises(ValueError, match="no penalty on a map"):
        spca.solve(problem.with_penalty(None)).mapped(STEPS)


@pytest.mark.parametrize("penalty", [spca.L1(0).of(STEPS), spca.L1(1).of(0 * STEPS)])
def test_a_vanishing_penalty_leaves_pca(penalty):
    result = spca.solve(spca.geometric_pca(X, 2, penalty=penalty), start="random", seed=0)
    assert result.cost == pytest.approx(spca.solve(spca.geometric_pca(X, 2)).cost)


def test_the_manuals_recipe_for_jax():
    pytest.importorskip("jax")
    page = (Path(__file__).parents[2] / "docs" / "linear-maps.md").read_text(encoding="utf-8")
    namespace = {}
    for fence in ("python", "{code-block} python"):
        exec(re.search(f"```{re.escape(fence)}\n(.*?)```", page, re.DOTALL)[1], namespace)
    assert {9, 19} <= set(namespace["result"].mapped(namespace["differences"]).nonzero()[0])
