"""Every timed run begins as the factory left the problem."""

import pickle

import numpy as np
import pytest

import stiefel_spca as spca

pytestmark = pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")

TALL = spca.spiked_data(1500, 200, 5, snr=1, seed=0)[0]
WIDE = spca.spiked_data(60, 400, 5, snr=1, seed=0)[0]


def gradient_steps(problem, point):
    step = 1 / problem.lipschitz
    while True:
        left, _, right = np.linalg.svd(point - step * problem.smooth_gradient(point), False)
        point = left @ right
        yield point


CASES = {
    "Gram matrix": (lambda seed=0: spca.geometric_pca(TALL, 5), "mm"),
    "inner products": (lambda seed=0: spca.geometric_pca(WIDE, 5), "mm"),
    "Huber": (lambda seed=0: spca.huber_pca(WIDE, 5), "mm"),
    "Lipschitz constant": (lambda seed=0: spca.huber_pca(WIDE, 5), gradient_steps),
    "count": (lambda seed=0: spca.geometric_pca(WIDE, 5, penalty=spca.Cardinality(9)), "auto"),
    "regression": (lambda seed=0: spca.elastic_net_pca(WIDE, 5, penalty=spca.L1(0.1)), "auto"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_takes_the_passes_of_a_first_solve_whatever_came_before(case):
    build, method = CASES[case]
    start, options = build().start("random", 1), {"max_iterations": 6, "tol": 1e-7}
    first = spca.solve(build(), method, start=start, **options).trace

    used = build()
    used.start("pca"), used.lipschitz, spca.solve(used, method, **options)
    methods = {"a": (method, options), "b": (method, options)}
    runs = list(spca.compare(used, methods, start=start, repeats=2).results.values())
    for problem in (used, pickle.loads(pickle.dumps(used)), used.with_penalty(used.penalty)):
        runs.append(spca.solve(problem, method, start=start, **options))
    for run in runs:
        assert run.trace.passes.tolist() == first.passes.tolist()
        assert run.trace.cost == pytest.approx(first.cost, rel=1e-12)
    studied = spca.study(build, [{}], methods, instances=1, start=start)
    assert [record["passes"] for record in studied.records] == 2 * [first.passes[-1]]


def test_the_common_start_leaves_no_gram_matrix_to_the_runs():
    problem = spca.geometric_pca(TALL, 5, penalty=spca.SmoothL1(0.01))
    named, given = (
        spca.compare(problem, {"mm": ("mm", {"max_iterations": 6})}, start=start, repeats=1)
        for start in ("pca", spca.geometric_pca(TALL, 5, penalty=problem.penalty).start("pca"))
    )
    assert named.results["mm"].trace.passes[-1] == given.results["mm"].trace.passes[-1]
