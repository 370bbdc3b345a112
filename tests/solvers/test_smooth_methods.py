"""Every method for smooth costs, against closed forms and against one another."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stiefel_spca as spca
from tests.derivatives import orthonormality_error

GENERAL = ["mm", "procrustes-mm", "steepest-descent", "conjugate-gradient", "trust-regions"]
PUBLISHED = ["quadratic-mm", "fixed-point", "projected-gradient", "newton", "procrustes-mm"]
ALL = sorted({*GENERAL, *PUBLISHED})
FITS = [spca.geometric_pca, spca.huber_pca]
PENALTIES = [None, spca.SmoothL1(0.2, 0.05), spca.SmoothL21(0.2, 0.05)]
SHAPES = [(60, 12), (900, 300), (20, 150), (500, 6)]  # mm takes different steps on them


def data(field, n=60, p=12, k=2, seed=0, **model):
    return spca.spiked_data(n, p, k, field=field, seed=seed, **{"outliers": 0.1, **model})[0]


def as_columns(X):
    return spca.to_adjoint(X.swapaxes(0, 1)) if X.ndim == 3 else X.T


def never_rises(costs):
    return np.diff(costs).max(initial=0) <= 1e-13 * abs(costs[0])


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_solvers_agree_on_the_minimum(field, fit, penalty):
    problem = fit(data(field, nonzeros=4, onr=3), 2, penalty=penalty)
    methods = ALL if penalty is None else [*GENERAL, "projected-gradient", "newton"]
    results = {method: spca.solve(problem, method, start="random", seed=1) for method in methods}
    for method, result in results.items():
        assert result.iterations > 0
        assert result.cost == pytest.approx(results["mm"].cost, rel=1e-9), method
        assert result.cost == pytest.approx(problem.cost(result.point), rel=1e-14)
        assert orthonormality_error(result.point) <= 1e-12
        assert never_rises(result.trace.cost), method
        assert len(result.trace.cpu_time) == result.iterations + 1
        assert (np.diff(result.trace.wall_time) > 0).all()
        np.testing.assert_allclose(result.loadings, results["mm"].loadings, atol=2e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_geometric_pca_from_a_random_start_is_the_svd(field, shape):
    X = data(field, *shape, k=3, outliers=0)
    result = spca.solve(spca.geometric_pca(X, 3), "mm", start="random", seed=5, tol=1e-11)
    left, values, _ = np.linalg.svd(as_columns(X - X.mean(axis=0)), full_matrices=False)
    copies = result.point.shape[1] // 3
    for j in range(3):
        ours, theirs = result.point[:, j::3], left[:, copies * j : copies * (j + 1)]
        np.testing.assert_allclose(ours @ ours.conj().T, theirs @ theirs.conj().T, atol=1e-8)
    shares = copies * values[::copies] ** 2 / (values**2).sum()
    np.testing.assert_allclose(result.explained_variance_ratio, shares[:3], rtol=1e-10)
    assert orthonormality_error(result.point) <= 1e-12


@pytest.mark.parametrize("shape", SHAPES)
def test_mm_descends_to_the_huber_minimum_at_every_shape(field, shape):
    problem = spca.huber_pca(data(field, *shape, k=3, snr=5), 3, squared_threshold=shape[1] / 2)
    result = spca.solve(problem, "mm", tol=1e-10)
    assert never_rises(result.trace.cost)
    gradient = problem.riemannian_gradient(result.point)
    assert np.linalg.norm(gradient) <= 2e-10 * np.linalg.norm(problem.majoriser(result.point))
    assert result.cost == pytest.approx(spca.solve(problem, "trust-regions").cost, rel=1e-9)


@pytest.mark.parametrize("method", ["quadratic-mm", "fixed-point"])
@pytest.mark.parametrize("shape", [(20, 150), (30, 700)])
def test_reweighting_methods_on_wide_data(field, method, shape):
    problem = spca.huber_pca(data(field, *shape, snr=50), 2, squared_threshold=shape[1] / 2)
    assert spca.solve(problem, method).cost == pytest.approx(spca.solve(problem).cost, rel=1e-9)


@given(
    name=st.sampled_from(["real", "complex", "quaternion"]),
    fit=st.sampled_from(FITS),
    penalty=st.sampled_from([*PENALTIES, spca.SmoothL1(3.0, 1e-3)]),
    size=st.tuples(st.integers(5, 30), st.integers(5, 12), st.integers(1, 4)),
    seed=st.integers(0, 10**6),
)
def test_mm_never_raises_the_cost(name, fit, penalty, size, seed):
    problem = fit(data(name, *size, seed=seed), size[2], penalty=penalty)
    result = spca.solve(problem, "mm", start="random", seed=seed + 1)
    assert never_rises(result.trace.cost)
    assert orthonormality_error(result.point) <= 1e-12


@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize(("fit", "power"), [(spca.geometric_pca, 2), (spca.huber_pca, 1)])
def test_units_change_neither_loadings_nor_convergence(method, fit, power):
    X = data("complex", nonzeros=4, onr=3)
    for weight in [0.2, None] if method in GENERAL else [None]:
        results = []
        for scale in (1, 2.0**-27, 2.0**27, 1e-8, 1e8):
            penalty = weight and spca.SmoothL1(weight * scale**power, 0.05)
            problem = fit(scale * X, 2, penalty=penalty)
            results.append(spca.solve(problem, method, start="random", seed=3))
        for result in results[1:]:
            assert result.converged
            np.testing.assert_allclose(result.loadings, results[0].loadings, atol=1e-5)
        counts = [result.iterations for result in results]
        assert counts[1:3] == [counts[0]] * 2
        # Steepest descent's line search magnifies the rounding of X, which powers of 2 do not add:
        # a change in the last bits of X can raise its count by half.
        spread = 2 if method == "steepest-descent" else 1
        assert max(counts) <= spread * min(counts)


def awkward(case, field):
    X = data(field, 30, 6)
    if case == "rank below k":
        return X[:, [0, 1, 0, 1, 0, 1]], 4
    if case == "constant columns":
        X[:, 1:5] = 7
    if case == "zero rows":
        X[::2] = 0
    if case == "mostly identical rows":
        X[:18] = X[0]
    return X, 6 if case == "k = p" else 3


@pytest.mark.parametrize(
    "case", ["rank below k", "constant columns", "zero rows", "mostly identical rows", "k = p"]
)
@pytest.mark.parametrize("fit", FITS)
def test_awkward_data_gives_finite_orthonormal_loadings(field, case, fit):
    problem = fit(*awkward(case, field))
    for method, start in [("mm", None), ("mm", "random"), ("procrustes-mm", "random")]:
        result = spca.solve(problem, method, start=start, seed=1)
        assert orthonormality_error(result.point) <= 1e-12
        assert np.isfinite(result.explained_variance_ratio).all()
        assert result.cost >= 0


@pytest.mark.filterwarnings("ignore:the data has no variance")
@pytest.mark.parametrize("fit", FITS)
def test_rounding_in_components_without_variance_does_not_hide_convergence(fit):
    problem = fit(*awkward("rank below k", "real"))
    assert all(spca.solve(problem, "mm", start="random", seed=s).converged for s in range(60))


@pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")
@pytest.mark.parametrize("method", ALL)
@pytest.mark.parametrize("tol", [None, 0])
def test_a_start_with_zero_gradient_is_kept(method, tol):
    problem = spca.geometric_pca([[2, 0], [-2, 0], [0, 1], [0, -1]], 1)
    result = spca.solve(problem, method, start=[[1.0], [0.0]], tol=tol)
    assert result.converged
    assert result.iterations == 0
    np.testing.assert_array_equal(result.loadings, [[1], [0]])


def test_noiseless_data_is_recovered_despite_cancellation(field):
    X, truth = spca.spiked_data(80, 10, 2, snr=1e24, field=field, seed=0)
    for fit in FITS:
        result = spca.solve(fit(X, 2, center=False), start="random", seed=1, tol=1e-13)
        assert spca.fraction_of_energy(result.loadings, truth) == pytest.approx(1, abs=1e-14)
        assert result.distances(X).max() < 1e-10 * np.abs(X).max()


@pytest.mark.parametrize("penalty", [None, spca.SmoothL1(0.2, 0.1)], ids=repr)
def test_newton_converges_quadratically(field, penalty):
    problem = spca.huber_pca(data(field, nonzeros=4), 2, penalty=penalty, squared_threshold=8)
    start = problem.start(spca.solve(problem).point + 0.03 * problem.start("random", 1))
    points = [start]
    spca.solve(problem, "newton", start=start, tol=1e-13, callback=lambda i, U, f: points.append(U))
    norms = np.array([np.linalg.norm(problem.riemannian_gradient(U)) for U in points])
    assert len(norms) <= 6
    assert (norms[1:] <= 5 * norms[:-1] ** 2 + 1e-13).all()


def test_newton_refuses_a_system_too_large_for_memory():
    problem = spca.huber_pca(data("real", 30, 5000), 10)
    with pytest.raises(ValueError, match=r"GiB of memory.*trust-regions"):
        spca.solve(problem, "newton", start="random")


def test_energy_shares_of_the_eight_coil_mri_slice(shared_data):
    kspace = np.load(shared_data("complex_mri_brain.npz"))["kspace"]
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, axes=(1, 2))), axes=(1, 2))
    shares = [0.5378, 0.2869, 0.1148, 0.0381, 0.0115, 0.0055, 0.0034, 0.0020]
    for k in (3, 7, 8):
        problem = spca.geometric_pca(coils.reshape(8, -1).T, k, center=False)
        result = spca.solve(problem, "mm", start="random", seed=0)
        np.testing.assert_allclose(result.explained_variance_ratio, shares[:k], atol=5e-5)
