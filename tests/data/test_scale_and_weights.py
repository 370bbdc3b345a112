"""`scale` and `sample_weight`, against NumPy on scaled columns and on repeated rows."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import stiefel_spca as spca
from stiefel_spca.preparation import prepare
from tests.data.storages import half_empty

STORES = {
    "dense": lambda X: X,
    "sparse": sparse.csr_array,
    "dask": lambda X: da.from_array(X, (40, *X.shape[1:])),
}
KINDS = [(f, s) for f in ("real", "complex", "quaternion") for s in STORES]
KINDS.remove(("quaternion", "sparse"))


def table(field="real"):
    X = half_empty(field, n=70, p=8)
    X[:, :4] += np.random.default_rng(1).standard_normal(X[:, :4].shape) + 3
    return X


def rows_of(samples):
    return samples.gather(lambda block: block.dense())


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(("field", "store"), KINDS)
def test_whole_weights_are_repeated_rows(field, store, robust):
    X, counts = table(field), np.random.default_rng(0).integers(0, 4, 70)
    options = {"robust": robust, "scale": True}
    found, layout, _ = prepare(STORES[store](X), 2, True, sample_weight=counts, **options)
    expected, repeated, _ = prepare(np.repeat(X, counts, axis=0), 2, True, **options)
    np.testing.assert_allclose(layout.scale, repeated.scale, rtol=1e-12)
    np.testing.assert_allclose(layout.center, repeated.center, atol=1e-8)
    np.testing.assert_allclose(found.real_gram(), expected.real_gram(), atol=1e-8)
    assert found.count == expected.count


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(("field", "store"), KINDS)
def test_units_cancel(field, store, robust):
    X = table(field)
    X[:, 5] = 0.1
    other = (X.swapaxes(1, -1) * 10.0 ** np.array([-170, 0, 3, 170, -3, 7, 1, 2])).swapaxes(1, -1)
    found = prepare(STORES[store](other), 2, True, robust=robust, scale=True)[0]
    expected = prepare(X, 2, True, robust=robust, scale=True)[0]
    np.testing.assert_allclose(rows_of(found), rows_of(expected), atol=1e-8)
    assert found.is_sparse == (store == "sparse")


def test_the_scales_are_those_of_scipy():
    X = table()
    np.testing.assert_allclose(prepare(X, 2, True, scale=True)[1].scale, X.std(axis=0))
    X = np.random.default_rng(0).normal(size=(201, 4)) * [1, 20, 0.1, 3]
    X[:120, 3] = 0
    mads = stats.median_abs_deviation(X, scale="normal")
    assert np.count_nonzero(mads) == 3
    found = prepare(X, 2, True, robust=True, scale=True)[1].scale
    np.testing.assert_allclose(found, np.where(mads > 0, mads, X.std(axis=0)))


@pytest.mark.parametrize("store", STORES)
def test_a_result_speaks_in_the_users_units(store):
    X = table() * np.arange(1, 9) ** 3
    Z = stats.zscore(X)
    result = spca.solve(spca.geometric_pca(STORES[store](X), 3, scale=True))
    axes = np.linalg.svd(Z)[2][:3].T
    np.testing.assert_allclose(np.abs(axes.T @ result.loadings), np.eye(3), atol=1e-7)
    scores = np.asarray(result.transform(STORES[store](X)))
    np.testing.assert_allclose(scores, Z @ result.loadings, atol=1e-10)
    restored = Z @ axes @ axes.T * X.std(axis=0) + X.mean(axis=0)
    np.testing.assert_allclose(result.inverse_transform(scores), restored, atol=1e-4)
    np.testing.assert_allclose(np.mean(result.distances(X) ** 2), result.cost)


def test_a_scaled_covariance_is_the_correlation():
    X = table() * np.arange(1, 9)
    found = spca.solve(spca.geometric_pca(spca.Covariance(np.cov(X.T)), 2, scale=True))
    expected = spca.solve(spca.geometric_pca(spca.Covariance(np.corrcoef(X.T)), 2))
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=1e-8)


def test_labels_are_matched_by_name():
    X = pd.DataFrame(table(), columns=list("abcdefgh"))
    scale, weights = X.std(), pd.Series(np.linspace(1, 2, 70))
    found = prepare(X, 2, True, scale=scale[::-1], sample_weight=weights[::-1])[0]
    expected = prepare(X, 2, True, scale=scale.to_numpy(), sample_weight=weights.to_numpy())[0]
    np.testing.assert_array_equal(found.real_gram(), expected.real_gram())
    assert found.count == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scale": "mad"}, "scale='mad'"),
        ({"scale": 2}, "each of the 8 columns"),
        ({"scale": np.arange(8)}, "scale is 0 for column 0"),
        ({"sample_weight": np.ones(8)}, "each of the 70 rows"),
        ({"sample_weight": -np.ones(70)}, "sample_weight is -1"),
        ({"sample_weight": np.zeros(70)}, "all zero"),
        ({"sample_weight": np.full(70, np.nan)}, "sample_weight holds NaN"),
        ({"missing": "drop"}, "refuse, fit"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        spca.geometric_pca(table(), 2, **options)


def test_a_covariance_has_no_rows_to_weigh():
    with pytest.raises(ValueError, match="sample_weight weighs each sample"):
        spca.geometric_pca(spca.Covariance(np.eye(3)), 2, sample_weight=np.ones(3))
