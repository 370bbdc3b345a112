"""Penalties on differences, and sums of norms as one norm on a stacked map."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from scipy.sparse.linalg import aslinearoperator

import stiefel_spca as spca
from stiefel_spca.algebra import field_named
from stiefel_spca.numerics.normal_equations import NormalEquations
from stiefel_spca.solvers.solve import solve_quietly
from tests import hamilton


def differences(p, order=1):
    return scipy.sparse.csr_array(np.diff(np.eye(p), order, axis=0))


def spectra(p, seed=0, n=40):
    """Mixtures of six smooth peaks, with a total variance of 1."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, p)
    peaks = np.exp(-(((grid - rng.uniform(0, 1, (6, 1))) / rng.uniform(0.03, 0.15, (6, 1))) ** 2))
    X = rng.standard_normal((n, 6)) * 0.4 ** np.arange(6) @ peaks
    X += 1e-3 * rng.standard_normal((n, p))
    return X / np.linalg.norm(X - X.mean(axis=0)) * n**0.5


def moduli(loadings):
    return np.linalg.norm(hamilton.quaternions(loadings), axis=2)


def test_piecewise_linear_loadings_converge():
    """A primal-dual Newton method that was written apart from ours reaches 0.009078."""
    bends = differences(100, 2)
    problem = spca.geometric_pca(spectra(100), 3, penalty=spca.L1(0.05).of(bends))
    result = spca.solve(problem)
    assert result.converged and result.cost < 0.0090781
    assert_array_equal(result.mapped(bends) == 0, abs(bends @ result.loadings) < 1e-9)
    assert 0.5 < (result.mapped(bends) == 0).mean() < 1
    assert problem.stationarity(result.point) <= 1e-6


def test_ten_components_converge():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(100, 10)))[0]
    X = rng.normal(size=(2000, 10)) * np.linspace(4, 2, 10) @ basis.T
    X += 0.3 * rng.normal(size=X.shape)
    assert spca.solve(
        spca.geometric_pca(X, 10, penalty=spca.L1(0.05).of(differences(100)))
    ).converged


@pytest.mark.parametrize(("lasso", "order"), [(0, 1), (0, 2), (0.04, 1)])
def test_one_component_agrees_with_a_solver_of_the_convex_step(lasso, order):
    """The power method u ← prox(2Su)/‖·‖, with the prox from SciPy's bounded least squares."""
    X, A = spectra(40), differences(40, order)
    penalty = spca.L1(0.06).of(A) + spca.L1(lasso) if lasso else spca.L1(0.06).of(A)
    result = spca.solve(spca.geometric_pca(X, 1, penalty=penalty), tol=1e-7)
    stacked = np.r_[0.06 * A.toarray(), lasso * np.eye(40)]
    S = np.cov(X.T, bias=True)
    u = np.linalg.eigh(S)[1][:, -1]
    for _ in range(14):
        dual = lsq_linear(stacked.T, 2 * S @ u, (-1, 1), "bvls", tol=1e-14).x
        u = 2 * S @ u - stacked.T @ dual
        u /= np.linalg.norm(u)
    assert_allclose(result.loadings[:, 0], u * np.sign(u @ result.loadings[:, 0]), atol=1e-6)
    assert_array_equal(result.mapped(A)[:, 0] == 0, abs(A @ u) < 1e-9)
    assert_array_equal(result.loadings[:, 0] == 0, abs(u) < 1e-9)
    assert (result.loadings == 0).any() == bool(lasso)


@settings(max_examples=25)
@given(
    field=st.sampled_from(["real", "complex", "quaternion"]),
    kinds=st.lists(
        st.tuples(
            st.sampled_from(["l1", "l21", "groups"]), st.sampled_from(["", "sparse", "dense"])
        ),
        min_size=2,
        max_size=3,
    ),
    k=st.integers(1, 3),
)
def test_a_sum_costs_what_its_parts_do_and_its_prox_acts_on_each(field, kinds, k):
    numbers, rng = field_named(field), np.random.default_rng(0)
    plain = spca.geometric_pca(spca.spiked_data(12, 5, 1, field=field, seed=0)[0], k)
    maps = {"": np.eye(5), "sparse": differences(5), "dense": rng.normal(size=(30, 5))}
    point, parts, images, shrunk = plain.start("random", 1), [], [], []
    for name, form in kinds:
        height, weight = maps[form].shape[0], rng.uniform(0.1, 1, k)
        norm = {
            "l1": spca.L1(weight),
            "l21": spca.L21(weight[0]),
            "groups": spca.GroupL1(weight, np.arange(height) % 3),
        }[name]
        parts.append(norm.of(maps[form]) if form else norm)
        alone = plain.with_penalty(parts[-1])
        image = alone.linear_map @ point if form else point
        images.append(numbers.to_loadings(image))
        shrunk.append(numbers.to_loadings(alone.prox(image, 0.7)))
    problem = plain.with_penalty(sum(parts[1:], parts[0]))
    expected = sum(plain.with_penalty(part).cost(point) - plain.cost(point) for part in parts)
    assert problem.cost(point) - plain.cost(point) == pytest.approx(expected)
    image = problem.linear_map @ point
    assert_allclose(numbers.to_loadings(image), np.concatenate(images), atol=1e-14)
    assert_allclose(
        numbers.to_loadings(problem.prox(image, 0.7)), np.concatenate(shrunk), atol=1e-14
    )
    assert np.vdot(image, image) == pytest.approx(np.vdot(problem.linear_map.H @ image, point))


def test_two_lassos_are_one_of_their_summed_weight(field):
    X, _ = spca.spiked_data(80, 8, 2, nonzeros=2, field=field, seed=1)
    one, two = (
        spca.solve(spca.huber_pca(X, 2, penalty=penalty), tol=1e-7)
        for penalty in (spca.L1(0.4), spca.L1(0.1) + spca.L1(0.3))
    )
    assert two.cost == pytest.approx(one.cost, rel=1e-9)
    assert_array_equal(moduli(two.loadings) == 0, moduli(one.loadings) == 0)


@pytest.mark.parametrize("scale", [1, 1e-6])
def test_the_sparse_fused_lasso_keeps_both_kinds_of_zeros_in_any_units(scale, tmp_path):
    steps = scale * differences(60)
    penalty = spca.L1(0.01) + spca.L1(0.01 / scale).of(steps)
    problem = pickle.loads(pickle.dumps(spca.geometric_pca(spectra(60), 3, penalty=penalty)))
    spca.solve(problem).save(tmp_path / "result.npz")
    result = spca.load(tmp_path / "result.npz")
    U = result.loadings
    assert result.converged and result.cost == pytest.approx(problem.cost(U), rel=1e-12)
    assert_allclose(U.T @ U, np.eye(3), atol=1e-13)
    assert (U == 0).mean() > 0.3 and abs(U[U != 0]).min() > 1e-6
    assert_array_equal(result.mapped(np.eye(60)), U)
    is_flat = abs(np.diff(U, axis=0)) < 1e-9
    assert_array_equal(result.mapped(steps) == 0, is_flat)
    assert (is_flat & (U[1:] != 0)).any()


def test_a_loose_tolerance_still_gives_most_of_the_zeros():
    penalty = spca.L1(0.01) + spca.L1(0.02).of(differences(40))
    problem = spca.geometric_pca(spectra(40), 3, penalty=penalty)
    loose, tight = (spca.solve(problem, tol=tol).loadings == 0 for tol in (1e-2, 1e-6))
    assert loose.sum() > 0.7 * tight.sum()


def test_an_unfinished_run_returns_its_negligible_loadings_as_zeros():
    penalty = spca.L1(0.05) + spca.L1(0.01).of(differences(30))
    problem = spca.geometric_pca(spectra(30), 1, penalty=penalty)
    best = spca.solve(problem).loadings
    near = solve_quietly(
        problem, lambda *_: iter([best + 1e-8 * np.cos(np.c_[:30])]), start="random"
    )
    assert not near.converged
    assert_array_equal(near.loadings == 0, best == 0)


def images():
    """Noisy 6×6 images of two patches, and their differences across and down."""
    rng, patches = np.random.default_rng(0), np.zeros((2, 6, 6))
    patches[0, :2, :4] = patches[1, 3:, 3:] = 1
    X = rng.standard_normal((100, 2)) * [2, 1] @ patches.reshape(2, -1)
    across, down = (
        np.kron(np.eye(6), differences(6).toarray()),
        np.kron(differences(6).toarray(), np.eye(6)),
    )
    return X + 0.2 * rng.standard_normal(X.shape), across, down


def test_parts_of_the_same_height_get_their_own_zeros():
    X, across, down = images()
    result = spca.solve(
        spca.geometric_pca(X, 2, penalty=spca.L1(0.3).of(across) + spca.L1(0.3).of(down))
    )
    whole = np.r_[across, down]
    expected = spca.solve(spca.geometric_pca(X, 2, penalty=spca.L1(0.3).of(whole))).mapped(whole)
    assert_array_equal(np.r_[result.mapped(across), result.mapped(down)] == 0, expected == 0)
    assert_array_equal(result.mapped(whole) == 0, expected == 0)
    with pytest.raises(ValueError, match="zeros of no part"):
        result.mapped(np.ones_like(down))
    with pytest.raises(ValueError, match="A has 36 rows, not 30;"):
        result.mapped(np.eye(36))


def test_isotropic_total_variation_drops_both_differences_of_a_pixel_together():
    X, across, down = images()
    pixels = np.arange(36).reshape(6, 6)
    groups, A = np.r_[pixels[:, :-1].ravel(), pixels[:-1].ravel()], np.r_[across, down]
    problem = spca.geometric_pca(X, 2, penalty=spca.GroupL1(0.3, groups).of(A))
    result = spca.solve(problem)
    image = result.mapped(A)
    lengths = np.sqrt(pd.DataFrame(image**2).groupby(groups).sum().to_numpy())
    fit = problem.with_penalty(None).cost(result.point)
    assert result.converged and result.cost == pytest.approx(fit + 0.3 * lengths.sum())
    assert_array_equal(image == 0, lengths[groups] == 0)
    assert 0.5 < (lengths == 0).mean() < 1


def test_groups_are_matched_with_the_rows_of_a_frame():
    A = pd.DataFrame(differences(4).toarray(), index=["a", "b", "c"])
    plain = spca.geometric_pca(spectra(4), 1)
    named, listed = (
        plain.with_penalty(spca.GroupL1(1, groups).of(A)).cost(plain.start())
        for groups in ({"c": 0, "a": 1, "b": 0}, [1, 0, 0])
    )
    assert named == listed
    with pytest.raises(ValueError, match="groups has 4 labels, but A has 3 rows"):
        spca.GroupL1(1, [0, 0, 1, 1]).of(A)


def test_a_sum_with_a_dense_map_converges_too():
    A = np.random.default_rng(0).normal(size=(20, 30))
    result = spca.solve(
        spca.geometric_pca(spectra(30), 2, penalty=spca.L1(0.02) + spca.L21(1e-3).of(A))
    )
    assert result.converged and (result.loadings == 0).any()


@pytest.mark.parametrize("form", [np.asarray, aslinearoperator])
def test_a_map_is_sparse_by_its_zeros_and_not_by_its_type(form):
    plain, A = spca.geometric_pca(spectra(50), 2), differences(50, 2)
    expected, found = (
        spca.solve(plain.with_penalty(spca.L1(0.05).of(B))) for B in (A, form(A.toarray()))
    )
    assert_array_equal(found.trace.cost, expected.trace.cost)


@pytest.mark.parametrize("graph", ["chain", "star"])
def test_the_normal_equations_of_narrow_and_wide_bands(graph):
    rng, p = np.random.default_rng(0), 220
    A = differences(p).toarray() if graph == "chain" else np.c_[np.ones(p - 1), -np.eye(p - 1)]
    A = A[:, rng.permutation(p)]
    weights, shifts, sides = (
        rng.uniform(0, 1e3, (p - 1, 2)),
        np.array([1.0, 3]),
        rng.normal(size=(2, p, 3)),
    )
    found = NormalEquations(scipy.sparse.csr_array(A)).factorised(weights, shifts)(sides)
    for j in range(2):
        assert_allclose(
            (A.T * weights[:, j] @ A + shifts[j] * np.eye(p)) @ found[j], sides[j], atol=1e-8
        )


def test_the_stationarity_sees_how_far_a_point_is():
    """It is the root of a duality gap, which grows in proportion to a move that breaks zeros."""
    problem = spca.geometric_pca(spectra(60), 2, penalty=spca.L1(0.05).of(differences(60, 2)))
    point = spca.solve(problem, tol=1e-7).point
    move = problem.manifold.random_tangent_vector(point)
    near, far = (
        problem.stationarity(problem.manifold.retraction(point, t * move)) for t in (1e-8, 1e-4)
    )
    assert far / near == pytest.approx(100, rel=0.2)
