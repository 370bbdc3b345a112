"""Without a budget, iterates that are dear to score are scored ever more rarely."""

import numpy as np
import pytest

import stiefel_spca as spca

pytestmark = pytest.mark.filterwarnings("ignore::stiefel_spca.ConvergenceWarning")


def test_the_result_is_the_same_as_if_every_iterate_were_scored():
    problem = spca.random_sparse_pca(120, 25, 0.5, seed=0)
    options = {"start": "random", "seed": 0, "max_iterations": 150}
    thinned = spca.solve(problem, "slpg", **options)
    whole = spca.solve(problem, "slpg", callback=lambda *_: False, **options)
    np.testing.assert_allclose(thinned.point, whole.point, atol=1e-9)

    scored = np.flatnonzero(np.diff(thinned.trace.cost)) + 1
    np.testing.assert_allclose(thinned.trace.cost[scored], whole.trace.cost[scored])
    assert np.diff(whole.trace.cost).all()
    assert scored[-1] == 150 and 2 < np.diff(scored).max() <= 150 / 8
