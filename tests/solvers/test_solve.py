"""The loop around the solvers, and the result."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pymanopt
import pytest

import stiefel_spca as spca

X = spca.spiked_data(80, 15, 3, snr=3, outliers=0.1, seed=0)[0]
RANDOM = {"start": "random", "seed": 1}


@pytest.fixture
def problem():
    return spca.huber_pca(X, 3)


def plain_steps(problem, point):
    while True:
        left, _, right = np.linalg.svd(problem.majoriser(point), full_matrices=False)
        point = left @ right
        yield point


def test_a_problem_runs_under_pymanopt_itself(problem):
    assert isinstance(problem, pymanopt.Problem)
    assert isinstance(problem.manifold, pymanopt.manifolds.Stiefel)
    optimizer = pymanopt.optimizers.TrustRegions(verbosity=0)
    outcome = optimizer.run(problem, initial_point=problem.start())
    assert outcome.cost == pytest.approx(spca.solve(problem).cost, rel=1e-10)


def test_a_users_optimizer_or_generator(problem):
    best = spca.solve(problem, **RANDOM).cost
    for method in (
        pymanopt.optimizers.ConjugateGradient("FletcherReeves", verbosity=0),
        plain_steps,
    ):
        assert spca.solve(problem, method, **RANDOM).cost == pytest.approx(best, rel=1e-9)


def test_a_solver_is_charged_for_the_scoring_pass_only_if_it_reuses_it(problem):
    points = []
    result = spca.solve(problem, plain_steps, **RANDOM, callback=lambda i, U, f: points.append(U))
    np.testing.assert_array_equal(result.trace.passes, np.arange(result.iterations + 1))
    replay = spca.solve(problem, lambda problem, start: iter(points), **RANDOM)
    np.testing.assert_array_equal(replay.trace.cost, result.trace.cost)
    assert not replay.trace.passes.any()


@pytest.mark.parametrize("method", ["mm", "trust-regions", "steepest-descent", plain_steps])
@pytest.mark.parametrize(
    ("limit", "cause", "iterations"),
    [
        ({"max_iterations": 2}, "max_iterations", 2),
        ({"max_seconds": 1e-9}, "max_seconds", 1),
        ({"callback": lambda iteration, point, cost: iteration == 3}, "callback", 3),
    ],
)
def test_stopping_short_warns(problem, method, limit, cause, iterations):
    with pytest.warns(spca.ConvergenceWarning, match=cause):
        result = spca.solve(problem, method, **RANDOM, **limit)
    assert (result.converged, result.iterations) == (False, iterations)
    assert result.cost == pytest.approx(result.trace.cost[-1], rel=1e-13)


def test_an_optimizer_that_gives_up_has_not_converged(problem):
    optimizer = pymanopt.optimizers.SteepestDescent(max_iterations=2, verbosity=0)
    with pytest.warns(spca.ConvergenceWarning, match="max iterations"):
        assert spca.solve(problem, optimizer, **RANDOM).iterations == 2


def test_ctrl_c_returns_the_best_point(problem):
    good = spca.solve(problem, tol=1e-2)

    def wandering(problem, start):
        yield good.point
        yield start
        raise KeyboardInterrupt

    with pytest.warns(spca.ConvergenceWarning, match="interrupted"):
        assert spca.solve(problem, wandering, **RANDOM).cost == pytest.approx(good.cost, rel=1e-13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "fast"}, "unknown.*mm.*trust-regions"),
        ({"start": np.ones((3, 15))}, r"start has shape \(3, 15\).*\(15, 3\)"),
        ({"start": np.ones((15, 3))}, "dependent columns"),
        ({"start": 1j * np.eye(15, 3)}, "start is complex"),
        ({"start": np.full((15, 3), np.nan)}, "start holds NaN"),
        ({"start": "best"}, "spherical"),
        ({"tolerance": 1}, "no option tolerance"),
        ({"method": "trust-regions", "radius": 1}, "no option radius"),
        ({"tol": -1}, "tol=-1"),
        ({"max_iterations": 2.5}, "max_iterations=2.5"),
        ({"method": pymanopt.optimizers.NelderMead()}, "population"),
        ({"method": lambda problem, start: iter([start.T]), **RANDOM}, "iterate has shape"),
    ],
)
def test_bad_arguments_are_named(problem, arguments, message):
    with pytest.raises(ValueError, match=message):
        spca.solve(problem, **arguments)


def test_a_pairing_that_cannot_work_lists_those_that_can():
    with pytest.raises(ValueError, match=r"no penalty.*use one of: mm"):
        spca.solve(spca.huber_pca(X, 3, penalty=spca.SmoothL1(0.1)), "fixed-point")


def test_a_run_repeats_and_leaves_no_trace_outside(problem, capsys):
    first, second = (spca.solve(spca.huber_pca(X, 3), "trust-regions") for _ in range(2))
    np.testing.assert_array_equal(first.loadings, second.loadings)
    assert capsys.readouterr() == ("", "")
    spca.solve(problem, progress=True)
    assert "iterations" in capsys.readouterr().err


def test_a_result_pickles_small_and_frees_the_problem():
    problem = spca.geometric_pca(np.tile(X, (1, 20)), 3)
    result, watched = spca.solve(problem), weakref.ref(problem._model.fit.table)
    gc.disable()
    try:
        del problem
        assert watched() is None
    finally:
        gc.enable()
    stored = pickle.dumps(result)
    assert len(stored) < 35_000
    np.testing.assert_array_equal(pickle.loads(stored).loadings, result.loadings)
    assert "300×3" in repr(result)


def test_components_are_ordered_axes_with_positive_peaks(field):
    data = spca.spiked_data(80, 9, 3, field=field, seed=0)[0]
    result = spca.solve(spca.huber_pca(data, 3), **RANDOM)
    variances = (np.abs(result.transform(data)) ** 2).reshape(80, 3, -1).sum(axis=(0, 2))
    assert (np.diff(variances) < 0).all()
    np.testing.assert_allclose(
        result.explained_variance_ratio / variances,
        1 / (np.abs(data - spca.huber_pca(data, 3).center) ** 2).sum(),
    )
    parts = result.loadings if field == "quaternion" else result.loadings[..., None]
    moduli = np.linalg.norm(parts, axis=2)
    np.testing.assert_allclose(parts[moduli.argmax(0), range(3), 0], moduli.max(0), atol=1e-14)


def test_components_with_their_own_weights_keep_their_order():
    problem = spca.geometric_pca(X, 3, penalty=spca.SmoothL1([5.0, 0.0, 0.0]))
    result = spca.solve(problem)
    assert result.cost == pytest.approx(result.trace.cost[-1], rel=1e-13)
    assert np.abs(result.loadings).sum(axis=0).argmin() == 0


def test_variance_of_copied_scores_counts_once():
    problem = spca.geometric_pca([[1, 1], [-1, -1]], 2, penalty=spca.SmoothL1(1.0))
    result = spca.solve(problem, start=np.eye(2))
    np.testing.assert_allclose(result.explained_variance_ratio, [0.5, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("rows", "loading", "share"),
    [
        ([[2, 0], [-2, 0], [0, 1], [0, -1]], [1, 0], 0.8),
        ([[500, -1], [500, 0], [500, 1]], [0, 1], 1),
        ([[1, 2j], [-1, -2j]], np.array([-1j, 2]) / 5**0.5, 1),
    ],
)
def test_small_cases_by_hand(rows, loading, share):
    for sign in (1, -1):
        result = spca.solve(spca.geometric_pca(sign * np.array(rows), 1))
        np.testing.assert_allclose(result.loadings[:, 0], loading, atol=1e-12)
        assert result.explained_variance_ratio[0] == pytest.approx(share)


def test_scores_go_there_and_back_one_row_at_a_time():
    rows = np.array([[1, 2j], [3, 5], [4j, 4]])
    result = spca.solve(spca.geometric_pca(rows, 2))
    scores = result.transform(rows)
    np.testing.assert_allclose(scores, (rows - rows.mean(0)) @ result.loadings.conj(), atol=1e-14)
    np.testing.assert_allclose(result.transform(rows[:1]), scores[:1], atol=1e-14)
    np.testing.assert_allclose(result.inverse_transform(scores), rows, atol=1e-13)


def test_named_columns_are_matched_at_transform():
    frame = pd.DataFrame(X[:, :4], columns=list("abcd"))
    result = spca.solve(spca.geometric_pca(frame, 2))
    assert result.feature_names == list("abcd")
    np.testing.assert_allclose(result.transform(frame[list("dbca")]), result.transform(X[:, :4]))
    with pytest.raises(ValueError, match=r"missing: \['a'\], unexpected: \['z'\]"):
        result.transform(frame.rename(columns={"a": "z"}))
    with pytest.raises(ValueError, match="X has 15 features"):
        result.transform(X)
    with pytest.raises(ValueError, match="X is complex"):
        result.transform(1j * X[:, :4])
    with pytest.raises(ValueError, match="scores has 4 columns"):
        result.inverse_transform(X[:, :4])
