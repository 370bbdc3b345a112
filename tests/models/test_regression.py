"""Zou's regression model in each field."""

import tracemalloc
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import stiefel_spca as spca
from stiefel_spca import tuning
from support import xiao_zhou
from tests import hamilton

FIELDS = st.sampled_from(["real", "complex", "quaternion"])


def data(field, n=60, p=10, seed=0):
    return spca.spiked_data(n, p, 2, nonzeros=3, field=field, seed=seed)[0]


def counts(loadings):
    return hamilton.quaternions(loadings).any(axis=2).sum(axis=0).tolist()


def inner_optimality(X, result):
    """How far Sa − (S + λ₂I)b lies from λ₁∂‖b‖₁/2, relative to Sa, by Hamilton products."""
    samples = hamilton.quaternions(X - X.mean(axis=0)).swapaxes(0, 1)
    S = hamilton.product(samples, hamilton.dagger(samples)) / len(X)
    A = hamilton.quaternions(spca.from_adjoint(result.point) if X.ndim == 3 else result.point)
    B, half = (
        hamilton.quaternions(result.parameters["coefficients"]),
        result.parameters["weights"] / 2,
    )
    residual = hamilton.product(S, A - B) - result.parameters["ridge"] * B
    sizes = np.linalg.norm(B, axis=2, keepdims=True)
    on = np.linalg.norm(residual - half[:, None] * B / (sizes + 1e-300), axis=2)
    off = np.maximum(np.linalg.norm(residual, axis=2) - half, 0)
    return np.where(sizes[..., 0] > 0, on, off).max() / np.abs(hamilton.product(S, A)).max()


def very_wide(seed=0):
    return spca.spiked_data(12, 1500, 3, nonzeros=5, seed=seed)[0]


@pytest.mark.parametrize("seed", range(3))
def test_very_wide_data_meets_the_optimality_conditions(seed):
    X = very_wide(seed)
    problem = spca.elastic_net_pca(X, 3, penalty=spca.L1(4))
    result = spca.solve(problem)
    assert min(counts(result.loadings)) > 100
    assert inner_optimality(X, result) < 1e-9
    image = np.cov(X.T, bias=True) @ result.parameters["coefficients"]
    np.testing.assert_allclose(result.point, scipy.linalg.polar(image)[0], atol=1e-6)


def test_very_wide_data_keeps_its_counts_exactly():
    X = very_wide()
    result = spca.solve(spca.elastic_net_pca(X, 3, penalty=spca.Cardinality([300, 200, 100])))
    assert counts(result.loadings) == [300, 200, 100]
    assert inner_optimality(X, result) < 1e-9


def test_pitprops_as_zou_hastie_and_tibshirani_report_it(shared_data):
    S = pd.read_csv(shared_data("pitprops.csv"), index_col=0)
    reference = pd.read_csv(shared_data("pitprops_spca_loadings.csv"), index_col=0).to_numpy()[:13]
    penalty = spca.L1([0.06, 0.16, 0.1, 0.5, 0.5, 0.5])
    result = spca.solve(spca.elastic_net_pca(spca.Covariance(S), 6, penalty=penalty))
    assert counts(result.loadings) == [7, 4, 4, 1, 1, 1]
    assert round(100 * result.explained_variance_ratio.sum(), 1) == 75.8
    signs = np.sign(np.sum(result.loadings * reference, axis=0))
    np.testing.assert_allclose(result.loadings * signs, reference, atol=0.01)


@pytest.mark.parametrize("shape", [(60, 10), (8, 40)])
@pytest.mark.parametrize("penalty", [None, spca.L1(0)], ids=repr)
def test_without_an_l1_weight_the_loadings_are_principal_components(field, shape, penalty):
    X = data(field, *shape)
    problem = spca.elastic_net_pca(X, 2, penalty=penalty)
    result = spca.solve(problem, start="random", seed=1, tol=1e-10)
    expected = spca.solve(spca.geometric_pca(X, 2), tol=1e-10)
    np.testing.assert_allclose(result.loadings, expected.loadings, atol=1e-7)


@pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning", "ignore:component")
@given(
    name=FIELDS,
    shape=st.sampled_from([(40, 8), (7, 25), (12, 12)]),
    penalty=st.sampled_from([spca.L1(0.05), spca.L1([3, 0.5]), spca.Cardinality([5, 2])]),
    seed=st.integers(0, 10**6),
)
def test_the_inner_solution_is_optimal_at_any_point(name, shape, penalty, seed):
    X = data(name, *shape, seed)
    problem = spca.elastic_net_pca(X, 2, penalty=penalty)
    result = spca.solve(problem, start="random", seed=seed, max_iterations=3)
    assert inner_optimality(X, result) < 1e-9
    if isinstance(penalty, spca.L1):
        assert np.diff(result.trace.cost).max(initial=0) <= 1e-12 * result.cost


def test_the_cost_is_the_formula_and_pymanopt_finds_the_same_minimum():
    X, weight, ridge = data("complex"), 2.0, 0.3
    problem = spca.elastic_net_pca(X, 2, penalty=spca.L1(weight), ridge=ridge, center=False)
    result = spca.solve(problem)
    A, B = result.point, result.parameters["coefficients"]
    errors = X.T - A @ B.conj().T @ X.T
    formula = (
        np.sum(abs(errors) ** 2) / len(X) + ridge * np.sum(abs(B) ** 2) + weight * abs(B).sum()
    )
    assert result.cost == pytest.approx(formula, rel=1e-12)
    for method in ("conjugate-gradient", "steepest-descent", "procrustes-mm"):
        assert spca.solve(problem, method, tol=1e-5).cost == pytest.approx(formula, rel=1e-7)


def test_counts_are_met_in_any_units_and_refuse_pymanopt(field):
    problems = [
        spca.elastic_net_pca(s * data(field), 2, penalty=spca.Cardinality([4, 2]))
        for s in (1, 1e-8, 1e8)
    ]
    plain, *scaled = map(spca.solve, problems)
    assert counts(plain.loadings) == [4, 2]
    for result in scaled:
        np.testing.assert_allclose(result.loadings, plain.loadings, atol=1e-5)
    with pytest.raises(ValueError, match="use one of: mm"):
        spca.solve(problems[0], "conjugate-gradient")


def test_counts_settle_where_plain_steps_circle(shared_data):
    X = np.load(shared_data("khan.npz"))["X_train"]
    result = spca.solve(spca.elastic_net_pca(X, 10, penalty=spca.Cardinality(20)))
    assert result.converged
    assert counts(result.loadings) == [20] * 10


def test_an_emptied_component_is_zero_and_named(field):
    X = data(field)
    with pytest.warns(UserWarning, match="component 2 came out empty"):
        result = spca.solve(spca.elastic_net_pca(X, 2, penalty=spca.L1([1, 1e6])))
    assert counts(result.loadings)[1] == 0
    assert np.isfinite(result.inverse_transform(result.transform(X))).all()
    assert result.explained_variance_ratio[1] == 0


def test_wide_data_forms_no_square_matrix():
    X = data("real", 10, 4000)
    tracemalloc.start()
    result = spca.solve(spca.elastic_net_pca(X, 2, penalty=spca.Cardinality(5)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts(result.loadings) == [5, 5]
    assert peak < 8 * 4000**2 / 10


@pytest.mark.parametrize("penalty", [spca.L1(2), spca.Cardinality(3)], ids=repr)
def test_data_too_large_to_factorise_gives_the_same(field, penalty, monkeypatch):
    expected = spca.solve(spca.elastic_net_pca(data(field), 2, penalty=penalty))
    monkeypatch.setattr(tuning, "LARGEST_DIAGONALISED", 0)
    found = spca.solve(spca.elastic_net_pca(data(field), 2, penalty=penalty))
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=1e-5)


@pytest.mark.parametrize("penalty", [spca.L21(1), spca.SmoothL1(1), spca.Cardinality(3, rows=True)])
def test_other_penalties_are_refused(penalty):
    with pytest.raises(ValueError, match="does not suit the regression model"):
        spca.elastic_net_pca(data("real"), 2, penalty=penalty)


class TestAgainstThePaper:
    """Its algorithm, and its four errata."""

    images = np.random.default_rng(0).random((12, 6, 5, 3)).cumsum(axis=1)
    S = xiao_zhou.image_scatter(images)
    ridge, weight = 0.2, 0.3

    def ours(self, weight):
        problem = spca.quaternion_pca_2d(self.images, 2, penalty=spca.L1(weight), ridge=self.ridge)
        return spca.solve(problem, tol=1e-9)

    def papers_column(self, a, weight, printed):
        inverse = xiao_zhou.factorised(self.S, self.ridge, 1.0, printed)
        return xiao_zhou.inner_admm(self.S, a, self.ridge, weight, 1.0, inverse, 1e-12, printed)

    def test_the_alternation_ends_at_our_cost(self):
        steps = xiao_zhou.alternate(self.images, 2, self.ridge, self.weight, 1.0, 1e-9)
        cost, _ = next(islice(steps, 150, None))
        assert self.ours(self.weight).cost == pytest.approx(cost, rel=1e-6)

    def test_the_alternation_under_a_count_ends_at_our_support_and_cost(self):
        steps = xiao_zhou.alternate(self.images, 2, self.ridge, 3, 2.0, 1e-9)
        cost, columns = next(islice(steps, 100, None))
        limit = spca.Cardinality(3)
        ours = spca.solve(spca.quaternion_pca_2d(self.images, 2, penalty=limit, ridge=self.ridge))
        assert ours.cost == pytest.approx(cost, rel=1e-5)
        supports = {tuple(xiao_zhou.moduli(column) > 0) for column in columns.T}
        assert set(map(tuple, ours.loadings.any(axis=2).T)) == supports

    def test_equation_9_as_printed_solves_for_twice_the_weight(self):
        result = self.ours(self.weight)
        a, b = result.point[:, 0], spca.to_adjoint(result.parameters["coefficients"])[:, 0]
        np.testing.assert_allclose(self.papers_column(a, self.weight, printed=False), b, atol=1e-8)
        np.testing.assert_allclose(
            self.papers_column(a, self.weight / 2, printed=True), b, atol=1e-8
        )
        assert np.abs(self.papers_column(a, self.weight, printed=True) - b).max() > 0.01

    def test_the_threshold_of_lemma_1_needs_a_half_on_the_quadratic(self):
        sizes, modulus, threshold = np.linspace(0, 2, 2001), 1.5, 0.4
        lasso = spca.quadratic_problem([[0.0]], 1, penalty=spca.L1(threshold))
        ours = lasso.prox([[modulus]], 1.0).item()
        with_half, printed = (
            sizes[np.argmin(factor * (sizes - modulus) ** 2 + threshold * sizes)]
            for factor in (0.5, 1)
        )
        assert ours == pytest.approx(with_half, abs=1e-3)
        assert abs(ours - printed) > 0.1

    def test_definition_6_as_printed_flips_the_j_part(self):
        q = np.array([[[1.0, 2, 3, 4]]])
        upper, lower = spca.to_adjoint(q)[:, 0]
        right, printed = -lower.conjugate(), lower
        assert spca.from_adjoint(spca.to_adjoint(q)).ravel().tolist() == [1, 2, 3, 4]
        assert [upper.real, upper.imag, right.real, right.imag] == [1, 2, 3, 4]
        assert [printed.real, printed.imag] == [-3, 4]

    def test_adjoints_preserve_products_and_do_not_commute(self):
        a, b = np.random.default_rng(0).standard_normal((2, 3, 3, 4))
        product = spca.to_adjoint(hamilton.product(a, b))
        np.testing.assert_allclose(spca.to_adjoint(a) @ spca.to_adjoint(b), product, atol=1e-12)
        assert np.abs(spca.to_adjoint(b) @ spca.to_adjoint(a) - product).max() > 1
