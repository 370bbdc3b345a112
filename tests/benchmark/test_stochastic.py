"""The stochastic baselines, against their formulas and against deterministic solvers."""

import numpy as np
import pytest

import stiefel_spca as spca

pytestmark = pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")

N, WEIGHT = 400, 0.3


def sparse_pca(field="real", build=spca.geometric_pca):
    X, _ = spca.spiked_data(N, 10, 2, nonzeros=3, field=field, seed=0)
    return build(X, 2, penalty=spca.L1(WEIGHT))


def iterates(problem, method, count, **options):
    points = [problem.start("random", seed=3)]
    spca.solve(
        problem,
        method,
        start=points[0],
        max_iterations=count,
        callback=lambda _, point, __: points.append(point),
        **options,
    )
    return points


def polar(matrix):
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def test_r_proxsgd_follows_its_formula():
    problem, rng = sparse_pca(), np.random.default_rng(5)
    points = iterates(problem, "r-proxsgd", 4, seed=5, batch_size=30, step=0.01, eta=0.8)
    for t, point in enumerate(points[:-1], 1):
        estimate = problem.smooth_gradient(point, rows=rng.choice(N, 30, replace=False))
        move = 0.8 / t**0.5 * problem.proximal_direction(point, 0.01, gradient=estimate)[0]
        assert np.linalg.norm(points[t] - polar(point + move)) < 0.02 * np.linalg.norm(move)


def test_r_proxspb_follows_its_formula():
    problem, rng = sparse_pca(), np.random.default_rng(5)
    points = iterates(problem, "r-proxspb", 7, seed=5, batch_size=3, step=0.01, period=4)
    tangent, estimate = problem.manifold.projection, None
    for t, point in enumerate(points[:-1]):
        if t % 4 == 0:
            estimate = problem.smooth_gradient(point)
        else:
            rows = rng.choice(N, 3, replace=False)
            old = tangent(
                points[t - 1], problem.smooth_gradient(points[t - 1], rows=rows) - estimate
            )
            estimate = problem.smooth_gradient(point, rows=rows) - tangent(point, old)
        move = problem.proximal_direction(point, 0.01, gradient=estimate)[0]
        assert np.linalg.norm(points[t + 1] - polar(point + move)) < 0.02 * np.linalg.norm(move)


@pytest.mark.parametrize(
    ("field", "build"),
    [("real", spca.huber_pca), ("complex", spca.geometric_pca), ("quaternion", spca.geometric_pca)],
)
def test_variance_reduction_converges_where_plain_batches_only_come_near(field, build):
    problem = sparse_pca(field, build)
    best = spca.solve(problem)
    reduced = spca.solve(problem, "r-proxspb")
    assert reduced.converged
    assert reduced.cost == pytest.approx(best.cost, rel=1e-8)
    # A random start could lead to another minimum.
    start = best.point + 0.8 * problem.start("random", seed=1)
    plain = spca.solve(problem, "r-proxsgd", start=start, max_iterations=150)
    assert not plain.converged
    assert 0 < plain.cost - best.cost < 0.1 * (plain.trace.cost[0] - best.cost)


def test_passes_count_the_share_of_each_batch():
    problem, options = sparse_pca(), {"batch_size": 40, "step": 0.01, "start": "random"}
    plain = spca.solve(problem, "r-proxsgd", max_iterations=10, **options)
    assert plain.trace.passes.tolist() == (np.arange(11) / 10).tolist()
    reduced = spca.solve(problem, "r-proxspb", max_iterations=4, period=3, **options)
    assert reduced.trace.passes.tolist() == [0, 1, 1.2, 1.4, 2.4]
    # The default step comes from one batch, and not from passes over all the rows.
    assert spca.solve(problem, "r-proxsgd", max_iterations=1).trace.passes[1] < 2


def test_fractions_of_passes_are_saved(tmp_path):
    result = spca.solve(sparse_pca(), "r-proxsgd", max_iterations=3, step=0.01)
    result.save(tmp_path / "result.npz")
    assert spca.load(tmp_path / "result.npz").trace.passes.tolist() == [0, 0.05, 0.1, 0.15]


def test_the_seed_draws_the_batches():
    problem = sparse_pca()
    default, same, other = (
        spca.solve(problem, "r-proxsgd", max_iterations=3, seed=seed).cost for seed in (None, 0, 1)
    )
    assert default == same != other


@pytest.mark.parametrize(
    ("problem", "options", "words"),
    [
        (spca.compressed_modes(16, 2, 0.1), {}, "needs a fit that is a mean over rows"),
        (sparse_pca(), {"batch_size": N + 1}, "batch_size=401 exceeds the 400 samples"),
        (sparse_pca(), {"period": 0}, "period"),
        (sparse_pca(), {"rng": 1}, "no option rng"),
    ],
)
def test_what_cannot_work_is_named(problem, options, words):
    with pytest.raises(ValueError, match=words):
        spca.solve(problem, "r-proxspb", **options)
