"""Exact zeros with orthonormal loadings: admm and proximal."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

import stiefel_spca as spca
from tests import hamilton
from tests.derivatives import orthonormality_error

PROBLEMS = Path(__file__).resolve().parents[2] / "problems"
each_method = pytest.mark.parametrize("method", ["admm", "proximal"])


def planted(field, outliers=0.0):
    return spca.spiked_data(120, 30, 3, nonzeros=5, outliers=outliers, field=field, seed=1)


def support(loadings):
    return hamilton.quaternions(loadings).any(axis=2)


def optimality_gap(X, loadings, sample_weights, penalty):
    """min over Hermitian Λ of dist(UΛ − ∇f, ∂penalty) / ‖∇f‖, by Hamilton products alone."""
    samples, U = hamilton.quaternions(X).swapaxes(0, 1), hamilton.quaternions(loadings)
    scores = hamilton.product(hamilton.dagger(samples), U) * sample_weights[:, None, None]
    gradient = -2 * hamilton.product(samples, scores) / len(X)
    axes, k = (1, 2) if penalty.rows else 2, U.shape[1]
    sizes = np.sqrt(np.sum(U**2, axis=axes, keepdims=True))

    def misfit(numbers):
        half = numbers.reshape(k, k, 4)
        needed = hamilton.product(U, half + hamilton.dagger(half)) - gradient
        lengths = np.sqrt(np.sum(needed**2, axis=axes, keepdims=True)) + 1e-300
        beyond_the_ball = needed * np.maximum(1 - penalty.weight / lengths, 0)
        off_the_slope = needed - penalty.weight * U / (sizes + 1e-300)
        return np.where(sizes > 0, off_the_slope, beyond_the_ball).ravel()

    guess = hamilton.product(hamilton.dagger(U), gradient).ravel() / 2
    best = scipy.optimize.least_squares(misfit, guess, ftol=1e-12, xtol=1e-12, gtol=1e-12)
    return np.linalg.norm(best.fun) / np.linalg.norm(gradient)


@pytest.mark.parametrize(("kind", "strength"), [(spca.L1, 1.0), (spca.L21, 2.0)])
@pytest.mark.parametrize("robust", [False, True])
def test_both_reach_one_stationary_point_with_exact_zeros(field, kind, strength, robust):
    X, truth = planted(field, outliers=0.05 * robust)
    penalty = kind(strength / 6 if robust else strength)
    fit = spca.huber_pca if robust else spca.geometric_pca
    problem = fit(X, 3, penalty=penalty, center=False)
    results = [spca.solve(problem, method, tol=1e-8) for method in ("admm", "proximal")]
    assert results[0].cost == pytest.approx(results[1].cost, rel=1e-9)
    for result in results:
        weights = result.parameters.get("sample_weights", np.ones(len(X)))
        assert optimality_gap(X, result.loadings, weights, penalty) < 1e-6
        assert orthonormality_error(result.point) <= 1e-12
        kept = support(result.loadings)
        assert not kept.all()
        assert kept[support(truth).any(axis=1)].any(axis=1).all()
        parts = {"real": 1, "complex": 2, "quaternion": 4}[field]
        whole = hamilton.quaternions(result.loadings)[kept][:, :parts].all(axis=1)
        assert np.count_nonzero(~whole) <= 3  # each component's peak is real


def test_the_optimality_check_refuses_a_thresholded_solution():
    X, penalty = planted("real")[0], spca.L1(1.0)
    lighter = spca.solve(spca.geometric_pca(X, 3, penalty=spca.L1(0.8), center=False))
    assert optimality_gap(X, lighter.loadings, np.ones(len(X)), penalty) > 1e-3


@each_method
@pytest.mark.parametrize("weight", [1e3, 1e12])
def test_a_huge_weight_leaves_one_variable_each(field, method, weight):
    X = planted(field)[0]
    entries = spca.solve(spca.huber_pca(X, 3, penalty=spca.L1(weight)), method)
    assert support(entries.loadings).sum(axis=0).tolist() == [1, 1, 1]
    rows = spca.solve(spca.geometric_pca(X, 3, penalty=spca.L21(weight)), method)
    assert support(rows.loadings).any(axis=1).sum() == 3
    assert max(orthonormality_error(entries.point), orthonormality_error(rows.point)) <= 1e-12


@each_method
def test_each_component_may_have_its_own_weight(method):
    problem = spca.geometric_pca(planted("real")[0], 3, penalty=spca.L1([0, 1, 1e3]))
    counts = support(spca.solve(problem, method).loadings).sum(axis=0)
    assert counts[0] >= 29
    assert 5 <= counts[1] <= 15
    assert counts[2] == 1


@each_method
@pytest.mark.parametrize(("fit", "power"), [(spca.geometric_pca, 2), (spca.huber_pca, 1)])
def test_units_leave_the_support_unchanged(field, method, fit, power):
    X = planted(field)[0]
    plain, *scaled = (
        spca.solve(fit(scale * X, 3, penalty=spca.L1(0.2 * power**2 * scale**power)), method)
        for scale in (1, 1e-8, 1e8)
    )
    for result in scaled:
        np.testing.assert_array_equal(support(result.loadings), support(plain.loadings))
        np.testing.assert_allclose(result.loadings, plain.loadings, atol=1e-5)


@pytest.mark.parametrize(("p", "published"), [(128, 1.885), (256, 2.489)])
def test_compressed_modes(p, published):
    problem = runpy.run_path(PROBLEMS / "compressed_modes.py")["build"](p)
    assert spca.solve(problem, "proximal", tol=2e-5).cost == pytest.approx(published, abs=1e-3)


@pytest.mark.parametrize(("k", "published"), [(1, 0.6513), (2, 1.302)])
def test_admm_converges_on_one_or_two_compressed_modes(k, published):
    result = spca.solve(spca.compressed_modes(128, k, 0.15), "admm", tol=2e-5)
    assert result.converged and result.cost == pytest.approx(published, abs=1e-3)


@pytest.mark.parametrize("penalty", [None, spca.SmoothL1(1, 0.02), spca.SmoothL0(0.2)], ids=repr)
def test_on_smooth_costs_they_agree_with_mm(field, penalty):
    problem = spca.geometric_pca(planted(field)[0], 3, penalty=penalty)
    best = spca.solve(problem, "mm").cost
    start = "random" if penalty is None else None
    for method in ("admm", "proximal"):
        assert spca.solve(problem, method, start=start, seed=0).cost == pytest.approx(best, 1e-8)


def test_the_published_admm_ends_at_the_same_point_in_more_steps():
    problem = spca.huber_pca(planted("complex")[0], 3, penalty=spca.L1(0.2))
    ours, published = (spca.solve(problem, "admm", accelerate=flag) for flag in (True, False))
    np.testing.assert_allclose(published.loadings, ours.loadings, atol=1e-4)
    assert published.iterations > ours.iterations


@each_method
@pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")
@given(
    name=st.sampled_from(["real", "complex", "quaternion"]),
    kind=st.sampled_from([spca.L1, spca.L21]),
    size=st.tuples(st.integers(5, 30), st.integers(4, 12), st.integers(1, 4)),
    weight=st.sampled_from([0, 0.01, 0.3, 3, 100]),
    seed=st.integers(0, 10**6),
)
def test_every_iterate_is_orthonormal(method, name, kind, size, weight, seed):
    X = spca.spiked_data(*size, field=name, seed=seed)[0]
    problem, errors = spca.geometric_pca(X, size[2], penalty=kind(weight)), [0]
    result = spca.solve(
        problem,
        method,
        start="random",
        seed=seed,
        max_iterations=40,
        callback=lambda _, point, cost: errors.append(orthonormality_error(point)),
    )
    assert max(errors) <= 1e-10
    if method == "proximal":
        assert np.diff(result.trace.cost).max(initial=0) <= 1e-12 * result.trace.cost[0]


@each_method
def test_a_users_exact_penalty_needs_only_value_and_shrink(method):
    class Mine(spca.Penalty):
        def value(self, moduli):
            return moduli.sum()

        def shrink(self, moduli, step):
            return np.maximum(moduli - step, 0)

    X = planted("complex")[0]
    mine, ours = (
        spca.solve(spca.geometric_pca(X, 3, penalty=q), method) for q in (Mine(), spca.L1(1))
    )
    np.testing.assert_allclose(mine.loadings, ours.loadings, atol=1e-5)


def test_an_exact_penalty_has_no_gradient_and_says_what_works():
    problem = spca.geometric_pca(planted("real")[0], 3, penalty=spca.L1(1))
    with pytest.raises(ValueError, match=r"admm.*proximal"):
        problem.riemannian_gradient(problem.start())
    with pytest.raises(ValueError, match="use one of: admm, proximal"):
        spca.solve(problem, "trust-regions")


def test_smooth_l0_is_started_in_stages():
    X, truth = spca.spiked_data(100, 400, 3, nonzeros=8, seed=0)
    problem = spca.geometric_pca(X, 3, penalty=spca.SmoothL0(0.4, 1e-3))
    staged, abrupt = spca.solve(problem), spca.solve(problem, start=problem.start())
    assert staged.cost < abrupt.cost
    assert spca.fraction_of_energy(staged.loadings, truth) > 0.95
