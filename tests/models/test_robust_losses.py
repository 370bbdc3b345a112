import numpy as np
import pytest

import stiefel_spca as spca
from tests.derivatives import passes_taylor_test

T = 14.0
FORMULAS = {
    spca.Truncated(T): lambda t: min(t, T),
    spca.Huber(T): lambda t: t / T**0.5 if t <= T else 2 * t**0.5 - T**0.5,
    spca.Cauchy(T): lambda t: T * np.log(1 + t / T),
    spca.GemanMcClure(T): lambda t: T * t / (T + t),
    spca.Power(0.5): lambda t: t**0.25,
    spca.Power(1): lambda t: t**0.5,
    spca.Power(2): lambda t: t,
}


class Welsch(spca.Loss):
    def value(self, t):
        return 20 * (1 - np.exp(-t / 20))

    def slope(self, t):
        return np.exp(-t / 20)


class Distance(spca.Loss):
    def value(self, t):
        return np.sqrt(t)

    def slope(self, t):
        return 0.5 / np.sqrt(t)

    def curvature(self, t):
        return -0.25 / t**1.5


@pytest.mark.parametrize("loss", FORMULAS, ids=repr)
def test_cost_and_derivatives_follow_the_formula(loss, field):
    X, _ = spca.spiked_data(40, 8, 2, field=field, seed=0)
    problem = spca.robust_pca(X, 2, loss=loss, center=False)
    point = problem.start("random", 5)
    columns = [spca.to_adjoint(x[:, None]) if x.ndim == 2 else x for x in X]
    residuals = np.array([np.linalg.norm(x - point @ (point.conj().T @ x)) for x in columns])
    distances = residuals**2 / (2 if field == "quaternion" else 1)
    assert distances.min() < T < distances.max()
    assert problem.cost(point) == pytest.approx(np.mean([FORMULAS[loss](t) for t in distances]))
    assert passes_taylor_test(problem, point)


def test_a_users_loss_needs_only_value_and_slope():
    X, truth = spca.spiked_data(200, 15, 2, outliers=0.2, onr=30, seed=0)
    problem = spca.robust_pca(X, 2, loss=Welsch())
    result = spca.solve(problem)
    assert spca.fraction_of_energy(result.loadings, truth) > 0.97
    assert result.parameters["sample_weights"] == pytest.approx(
        np.exp(-(result.distances(X) ** 2) / 20)
    )
    with pytest.raises(ValueError, match="Hessian"):
        spca.solve(problem, "trust-regions")


@pytest.mark.parametrize("loss", [Distance(), spca.Power(1)], ids=["own", "power"])
def test_an_infinite_slope_at_zero_is_guarded(loss):
    rng = np.random.default_rng(0)
    X = np.vstack([np.outer(rng.normal(size=40), np.eye(6)[0]), rng.normal(size=(10, 6))])
    X[0] = 0
    result = spca.solve(spca.robust_pca(X, 1, loss=loss, center=False))
    assert result.loadings[:, 0] == pytest.approx(np.eye(6)[0], abs=1e-4)
    assert np.isfinite(result.parameters["sample_weights"]).all()


def own(**methods):
    return type("Own", (Welsch,), {name: staticmethod(f) for name, f in methods.items()})()


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("huber", "is not a Loss"),
        (spca.Cauchy, r"instance of it, as in Cauchy\("),
        (own(value=lambda t: t**2, slope=lambda t: 2 * t), "concave"),
        (own(value=lambda t: -t, slope=lambda t: -np.ones_like(t)), "negative"),
        (own(value=np.sqrt, slope=lambda t: t**-0.5), "derivative of value"),
        (own(curvature=lambda t: -np.exp(-t / 20)), "derivative of slope"),
        (own(value=lambda t: t.sum()), "one entry per sample"),
        (own(value=lambda t: t, slope=lambda t: 1.0), "full_like"),
        (own(value=lambda t: t if t < 1 else 1), "np.where"),
        (own(value=lambda t: np.sqrt(t, out=t)), "in place"),
        (own(slope=lambda t: np.full_like(t, np.nan)), "finite"),
    ],
)
def test_a_faulty_loss_is_refused_when_the_problem_is_built(loss, message):
    with pytest.raises(ValueError, match=message):
        spca.robust_pca(spca.spiked_data(30, 6, 2, seed=0)[0], 2, loss=loss)


@pytest.mark.parametrize("kind", [spca.Truncated, spca.Cauchy, spca.GemanMcClure, spca.Power])
@pytest.mark.parametrize("value", [0, -1.0, np.nan, np.inf, "1"])
def test_bad_settings_are_named(kind, value):
    with pytest.raises(ValueError, match="exponent" if kind is spca.Power else "squared_threshold"):
        kind(value)


def test_a_convex_power_is_refused():
    with pytest.raises(ValueError, match="at most 2"):
        spca.Power(3)


@pytest.mark.parametrize("start", ["default", "on outliers"])
def test_the_mean_distance_recovers_a_noiseless_subspace_and_costs_its_formula(start):
    instance = spca.random_dpcp(12, 3, 150, 200).instance
    X, normals = instance["matrix"], instance["truth"]
    problem = spca.robust_pca(X, 9, loss=spca.Power(1), center=False)
    result = spca.solve(problem, start=None if start == "default" else X[-9:].T, tol=1e-10)
    U = result.loadings
    assert np.linalg.norm(normals.T @ U) < 1e-8
    assert result.cost == pytest.approx(np.linalg.norm(X - X @ U @ U.T, axis=1).mean(), rel=1e-9)
