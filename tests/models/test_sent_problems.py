"""What a pickled problem holds."""

import pickle

import numpy as np
import pytest

import stiefel_spca as spca

X = np.random.default_rng(0).normal(size=(20_000, 20)) + 3


@pytest.mark.parametrize("factory", [spca.geometric_pca, spca.huber_pca])
def test_a_pickle_holds_the_rows_once_and_still_gives_batches(factory):
    problem = factory(X, 2, scale=True)
    pickled = pickle.dumps(problem)
    sent, point = pickle.loads(pickled), problem.start("random")
    assert len(pickled) < 1.5 * X.nbytes
    assert sent.cost(point) == pytest.approx(problem.cost(point), rel=1e-13)
    np.testing.assert_allclose(
        sent.smooth_gradient(point, rows=[1, 5, 9]), problem.smooth_gradient(point, rows=[1, 5, 9])
    )
