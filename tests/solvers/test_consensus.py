"""Consensus ADMM, in which each block of samples has its own U."""

import numpy as np
import pytest

import stiefel_spca as spca
from tests.derivatives import orthonormality_error
from tests.solvers.test_exact_methods import support

da = pytest.importorskip("dask.array")


def planted(field="real", n=300):
    X = spca.spiked_data(n, 16, 2, nonzeros=4, outliers=0.05, field=field, seed=0)[0]
    return np.random.default_rng(0).permutation(X)


def in_blocks(X):
    return da.from_array(X, ((70, 0, 130, 100), *X.shape[1:]))


@pytest.mark.parametrize("penalty", [spca.L1(0.2), spca.SmoothL21(0.2)], ids=repr)
def test_it_ends_where_the_other_solvers_do_in_one_round_a_step(field, penalty):
    X = planted(field)
    expected = spca.solve(spca.huber_pca(X, 2, penalty=penalty))
    found = spca.solve(spca.huber_pca(in_blocks(X), 2, penalty=penalty), "admm", consensus=True)
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=1e-4)
    np.testing.assert_array_equal(support(found.loadings), support(expected.loadings))
    assert orthonormality_error(found.point) <= 1e-12
    assert set(np.diff(found.trace.passes[1:])) == {1}


@pytest.mark.parametrize("options", [{"local_steps": 1}, {"local_steps": 6}, {"accelerate": False}])
def test_an_array_in_memory_is_divided_too(options):
    problem = spca.robust_pca(planted(n=9000), 2, penalty=spca.L1(0.5), loss=spca.Cauchy())
    assert len(problem._model.fit.table.part_sizes) == 3
    found = spca.solve(problem, "admm", consensus=True, **options)
    assert found.cost == pytest.approx(spca.solve(problem).cost, rel=1e-9)


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (spca.probabilistic_pca, {"consensus": True}, "sum over blocks"),
        (spca.huber_pca, {"local_steps": 2}, "consensus=True"),
        (spca.huber_pca, {"consensus": True, "local_steps": 0}, "local_steps=0"),
        (spca.huber_pca, {"consensus": "yes"}, "True or False"),
    ],
)
def test_refusals(fit, options, message):
    with pytest.raises(ValueError, match=message):
        spca.solve(fit(planted(), 2), "admm", start="random", **options)
