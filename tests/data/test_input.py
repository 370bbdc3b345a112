"""Data as users really hold it, through every factory."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.optimize

import stiefel_spca as spca
from tests import hamilton

CLEAN = np.round(4 * spca.spiked_data(60, 6, 2, seed=0)[0])
NAMES = list("abcdef")
FACTORIES = {
    "geometric": spca.geometric_pca,
    "huber": spca.huber_pca,
    "robust": spca.robust_pca,
    "gaussian": spca.probabilistic_pca,
    "student": functools.partial(spca.probabilistic_pca, model="student"),
    "heteroscedastic": functools.partial(spca.probabilistic_pca, model="heteroscedastic"),
    "elastic net": spca.elastic_net_pca,
}


@pytest.fixture(params=FACTORIES)
def factory(request):
    return FACTORIES[request.param]


def with_cell(value, dtype=float):
    X = CLEAN.astype(dtype)
    X[41, 3] = value
    return X


def frame():
    return pd.DataFrame(CLEAN, columns=NAMES)


def test_every_container_gives_the_clean_result(factory):
    expected = spca.solve(factory(CLEAN, 2)).loadings
    frozen = CLEAN.copy()
    frozen.flags.writeable = False
    for X in [
        CLEAN.tolist(),
        CLEAN.astype(np.int8),
        CLEAN.astype(">f8"),
        CLEAN.astype(np.float16),
        CLEAN.astype(object),
        np.asfortranarray(CLEAN),
        np.repeat(CLEAN, 2, axis=1)[:, ::2],
        CLEAN[::-1].copy()[::-1],
        frozen,
        np.ma.masked_array(CLEAN),
        frame(),
        frame().astype({"a": "Int64", "b": "Float64", "c": int}),
        pl.DataFrame(CLEAN, schema=NAMES).cast({"a": pl.Int32}),
    ]:
        result = spca.solve(factory(X, np.int64(2)))
        np.testing.assert_allclose(result.loadings, expected, atol=1e-10)
        np.testing.assert_array_equal(np.asarray(X, dtype=float), CLEAN)
    flags = CLEAN > 0
    np.testing.assert_array_equal(
        spca.solve(factory(flags, 2)).loadings, spca.solve(factory(1.0 * flags, 2)).loadings
    )


def test_units_and_offsets_change_nothing(factory):
    expected = spca.solve(factory(CLEAN, 2)).loadings
    for X in (1e-8 * CLEAN, 1e8 * CLEAN, CLEAN + 1e6, -CLEAN):
        np.testing.assert_allclose(spca.solve(factory(X, 2)).loadings, expected, atol=1e-6)
    doubled = spca.solve(factory(np.repeat(CLEAN, 2, axis=0), 2))
    np.testing.assert_allclose(doubled.loadings, expected, atol=1e-4)


def test_a_constant_column_takes_no_component(factory):
    result = spca.solve(factory(np.column_stack([CLEAN, np.full(60, 0.1)]), 2))
    assert np.abs(result.loadings[-1]).max() < 1e-5


BAD = [
    (with_cell(np.nan), "NaN.* row 41, column 3"),
    (with_cell(-np.inf), "inf at row 41, column 3"),
    (with_cell(complex(0, np.nan), complex), "NaN.* row 41, column 3"),
    (np.stack([CLEAN, CLEAN, with_cell(np.inf), CLEAN], axis=2), "inf at row 41, column 3"),
    (with_cell(None, object), "missing.* row 41, column 3"),
    (pd.DataFrame(with_cell(np.nan), columns=NAMES).astype("Float64"), r"row 41, column 3 \('d'\)"),
    (pl.DataFrame(with_cell(np.nan), schema=NAMES).fill_nan(None), r"row 41, column 3 \('d'\)"),
    (np.ma.masked_invalid(with_cell(np.nan)), "masked at row 41, column 3"),
    (frame().assign(species="setosa"), "text.*'species'"),
    (pl.DataFrame(CLEAN, schema=NAMES).with_columns(species=pl.lit("setosa")), "'species'"),
    (frame().assign(day=pd.Timestamp("2020-01-01")), "'day'.*dates"),
    ([["a", "b", "c"], [1, 2, 3]], "text 'a' at row 0, column 0"),
    ([[1, 2, 3], [1, 2]], "different lengths"),
    ("data.csv", "X is a str"),
    (CLEAN[0], r"shape \(6,\)"),
    (np.ones((9, 5, 3)), r"\(n, p, 4\)"),
    (CLEAN[:0], "empty"),
    (CLEAN[:, :1], "k=2 exceeds the 1 features"),
    (np.zeros((9, 3)), "no variance"),
    (np.full((9, 3), 0.1), "no variance"),
    (1e200 * CLEAN, "rescale"),
    (1e-200 * CLEAN, "rescale"),
]


@pytest.mark.parametrize(("X", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_data_is_refused_by_its_cause(X, message):
    for factory in FACTORIES.values():
        with pytest.raises(ValueError, match=message):
            factory(X, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k=0"),
        ({"k": 1.5}, "k=1.5"),
        ({"k": True}, "k=True"),
        ({"center": "mean"}, "center is 'mean'"),
        ({"center": np.ones(5)}, r"vector of shape \(6,\)"),
        ({"center": 1j * np.ones(6)}, "real vector"),
        ({"penalty": 0.1}, "not a penalty"),
        ({"penalty": spca.SmoothL1([1, 2, 3])}, "3 entries for k=2"),
        ({"squared_threshold": 0}, "squared_threshold=0"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        spca.huber_pca(CLEAN, **{"k": 2, **arguments})


def test_more_components_than_samples_warns():
    with pytest.warns(UserWarning, match="k=5 exceeds the 3 samples"):
        loadings = spca.solve(spca.geometric_pca(CLEAN[:3], 5)).loadings
    np.testing.assert_allclose(loadings.T @ loadings, np.eye(5), atol=1e-12)


def test_a_covariance_gives_what_its_samples_give(field):
    X = spca.spiked_data(30, 5, 2, field=field, seed=0)[0]
    columns = X.swapaxes(0, 1)
    S = hamilton.product(columns, hamilton.dagger(columns)) if X.ndim == 3 else columns @ X.conj()
    penalty = spca.SmoothL1(0.3)
    expected = spca.solve(spca.geometric_pca(X, 2, penalty=penalty, center=False), tol=1e-10)
    result = spca.solve(spca.geometric_pca(spca.Covariance(S / 30), 2, penalty=penalty), tol=1e-10)
    assert result.cost == pytest.approx(expected.cost, rel=1e-12)
    np.testing.assert_allclose(result.loadings, expected.loadings, atol=1e-7)
    np.testing.assert_allclose(result.explained_variance_ratio, expected.explained_variance_ratio)


@pytest.mark.parametrize(
    ("S", "message"),
    [
        ([[2, 1], [0, 2]], "not Hermitian"),
        ([[2, 1j], [1j, 2]], "not Hermitian"),
        ([[1, 2], [2, 1]], "not positive semi-definite"),
        (CLEAN, "square"),
        ([[1, np.nan], [np.nan, 1]], "NaN"),
    ],
)
def test_a_bad_covariance_is_refused(S, message):
    with pytest.raises(ValueError, match=message):
        spca.Covariance(S)


def test_a_robust_fit_refuses_a_covariance():
    with pytest.raises(ValueError, match="pass the samples"):
        spca.huber_pca(spca.Covariance(frame().cov()), 2)


def test_centres(field):
    X = spca.spiked_data(50, 3, 1, outliers=0.2, field=field, seed=0)[0] + 5
    X[:5] += 1000
    rows = X.view(float).reshape(50, -1)
    median = scipy.optimize.minimize(
        lambda center: np.linalg.norm(rows - center, axis=1).sum(), np.median(rows, axis=0)
    ).x
    np.testing.assert_allclose(spca.huber_pca(X, 1).center.view(float).ravel(), median, atol=1e-4)
    np.testing.assert_allclose(spca.geometric_pca(X, 1).center, X.mean(axis=0))
    np.testing.assert_array_equal(spca.huber_pca(X, 1, center=X[7]).center, X[7])
    assert not spca.huber_pca(X, 1, center=False).center.any()


def test_the_spatial_median_may_be_a_sample():
    X = CLEAN + 0.1
    X[:36] = X[50]
    np.testing.assert_array_equal(spca.huber_pca(X, 2).center, X[50])


def test_the_default_threshold_comes_from_spherical_pca():
    X = spca.spiked_data(200, 20, 3, outliers=0.1, seed=0)[0]
    axes = np.linalg.svd(X / np.linalg.norm(X, axis=1, keepdims=True))[2][:3]
    roots = np.cbrt(((X - X @ axes.T @ axes) ** 2).sum(axis=1))
    bound = (np.median(roots) + 3 * 1.4826 * np.median(np.abs(roots - np.median(roots)))) ** 3
    result = spca.solve(spca.huber_pca(X, 3, center=False), start="random", seed=0)
    assert result.parameters["squared_threshold"] == pytest.approx(bound, rel=1e-3)
