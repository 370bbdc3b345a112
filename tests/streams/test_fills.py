"""A stream's fills where its columns are too many for all their eigenvectors to be found."""

import numpy as np
import pytest

import stiefel_spca as spca


@pytest.mark.parametrize("beta", [1, 2, 4])
def test_many_columns_are_filled_to_the_noise_in_any_order(beta):
    rng = np.random.default_rng(0)
    p, noise = 200 // beta, 0.1
    parts = rng.normal(size=(700, 4)) @ rng.normal(size=(4, p * beta))
    parts = (parts + noise * rng.normal(size=parts.shape)).reshape(700, p, beta)
    X = {1: parts[..., 0], 2: parts[..., 0] + 1j * parts[..., -1], 4: parts}[beta]
    holes, order = rng.random((100, p)) < 0.1, rng.permutation(p)
    batch = X[600:].copy()
    batch[holes] = np.nan

    filled = spca.Stream(2).update(X[:600]).result().impute(batch)
    reordered = spca.Stream(2).update(X[:600, order]).result().impute(batch[:, order])
    assert np.linalg.norm(filled - X[600:]) < 1.15 * noise * (beta * holes.sum()) ** 0.5
    np.testing.assert_allclose(reordered, filled[:, order], atol=1e-6)
