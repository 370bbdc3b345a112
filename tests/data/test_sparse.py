import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import stiefel_spca as spca
from stiefel_spca import tuning
from stiefel_spca.data.storage.reading import read_rows
from tests.data.storages import FITS, assert_same_fit, half_empty


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(tuning, "FEWEST_ENTRIES", 700)


@pytest.mark.parametrize("fit", FITS)
def test_every_fit_matches_dense_input(fit, small_blocks):
    X = half_empty()
    X[100:115] = 0
    assert read_rows(sparse.csr_array(X))[0].block_count > 3
    assert_same_fit(FITS[fit], sparse.csr_array(X), X)


def test_every_field_matches_dense_input_in_scores_too(field, small_blocks):
    X = half_empty(field)
    if X.ndim == 3 and not hasattr(sparse.coo_array, "tensordot"):
        pytest.skip("this SciPy has no three-dimensional sparse arrays")
    stored = sparse.coo_array(X)
    result, _ = assert_same_fit(FITS["huber"], stored, X)
    np.testing.assert_allclose(result.transform(stored), result.transform(X), atol=1e-12)
    np.testing.assert_allclose(result.distances(stored), result.distances(X), atol=1e-12)


def test_real_samples_meet_complex_loadings():
    result, X = spca.solve(spca.geometric_pca(half_empty("complex"), 2)), half_empty()
    center = half_empty("complex").mean(axis=0)
    expected = (X - center) @ result.loadings.conj()
    np.testing.assert_allclose(result.transform(sparse.csr_array(X)), expected, atol=1e-12)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("name", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_every_format(name, kind):
    X = half_empty(n=40)
    result = spca.solve(spca.geometric_pca(getattr(sparse, f"{name}_{kind}")(X), 2), tol=1e-10)
    axes = np.linalg.svd(X - X.mean(axis=0))[2][:2].T
    np.testing.assert_allclose(np.abs(result.loadings.T @ axes), np.eye(2), atol=1e-8)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i8", "f4", "f8", "g", "c8", "c16"])
def test_every_dtype(dtype):
    X = np.minimum(np.abs(10 * half_empty()), 120).astype(dtype)
    problem = spca.geometric_pca(sparse.csr_array(X), 2)
    single = dtype in ("f4", "c8")
    assert problem._model.fit.table.block(0).rows.dtype == (np.float32 if single else np.float64)
    centred = X.astype(complex) - X.astype(complex).mean(axis=0)
    expected = np.sum(np.linalg.svd(centred)[1][2:] ** 2) / len(X)
    assert spca.solve(problem).cost == pytest.approx(expected, rel=1e-5 if single else 1e-10)


@pytest.mark.parametrize("name", ["csr", "csc", "coo"])
def test_duplicates_add_up_and_the_callers_matrix_is_left_alone(name):
    rng = np.random.default_rng(0)
    values, minor, pointers = rng.normal(size=300), rng.integers(20, size=300), 15 * np.arange(21)
    if name == "coo":
        X = sparse.coo_array((values, (np.arange(300) // 15, minor)))
        held = lambda: [X.data, *X.coords]  # noqa: E731
    else:
        X = getattr(sparse, f"{name}_array")((values, minor, pointers))
        held = lambda: [X.data, X.indices, X.indptr]  # noqa: E731
    before = [array.copy() for array in held()]
    assert_same_fit(FITS["huber"], X, X.toarray())
    for old, new in zip(before, held(), strict=True):
        np.testing.assert_array_equal(new, old)


@pytest.mark.parametrize(("dtype", "mean", "error"), [("f8", 1e12, 1e-13), ("f4", 1e5, 1e-6)])
def test_a_column_with_a_large_mean_costs_no_accuracy(dtype, mean, error):
    X = half_empty()
    X[:, 3] += mean
    X = X.astype(dtype)
    problem = spca.geometric_pca(sparse.csr_array(X), 2)
    centred, point = X - problem.center, problem.start("random", 0)
    expected = centred.T @ (centred @ point) / len(X)
    assert np.abs(problem.majoriser(point) - expected).max() < error * np.abs(expected).max()


@given(st.integers(0, 10**6), st.floats(0, 1), st.integers(-17, 0), st.integers(1, 30))
def test_each_centred_row_is_accurate_relative_to_its_own_length(seed, density, power, copies):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 9)) * (rng.random((40, 9)) < density) * 10.0 ** rng.integers(-6, 6, 9)
    X[:copies] = X[0]
    center = X[0] + (power > -17) * 10.0**power * rng.normal(size=9)
    block, rows = read_rows(sparse.csr_array(X))[0].shifted(center).block(0), X - center
    lengths, basis = np.linalg.norm(rows, axis=1), rng.normal(size=(9, 2))
    np.testing.assert_array_equal(block.dense(), rows)
    np.testing.assert_allclose(block.squared_norms, lengths**2, rtol=1e-13)
    assert np.all(np.abs(block.times(basis) - rows @ basis) <= 1e-13 * lengths[:, None])
    weights = 1 / np.where(lengths > 0, lengths, 1)[:, None]
    np.testing.assert_allclose(block.transposed_times(weights), rows.T @ weights, atol=1e-12)
    np.testing.assert_allclose(
        block.column_sums(np.ones(len(rows))), rows.sum(axis=0), atol=1e-13 * lengths.sum()
    )


@pytest.mark.parametrize("fit", ["huber", "truncated", "power"])
@pytest.mark.parametrize("zero", [True, False])
def test_rows_that_equal_the_spatial_median(fit, zero):
    X = half_empty()
    X[: 180 if zero else 120] = 0 if zero else X[200] / 7
    if zero or fit != "truncated":  # a screened fit centres on its kept rows, or on a majority
        np.testing.assert_array_equal(FITS[fit](sparse.csr_array(X)).center, X[0])
    assert_same_fit(FITS[fit], sparse.csr_array(X), X)


def test_it_is_never_made_dense():
    rng, n, p = np.random.default_rng(0), 20_000, 5_000
    cells = rng.integers(n, size=10**5), rng.integers(p, size=10**5)
    X = sparse.coo_array((rng.random(10**5) * (1 + 9 * (cells[1] < 2)), cells), (n, p))
    tracemalloc.start()
    spca.solve(spca.huber_pca(X, 2)).distances(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * p * 8 / 40


def test_methods_that_form_the_scatter_matrix_agree():
    X = half_empty(n=5000)
    found = spca.solve(spca.huber_pca(sparse.csr_array(X), 2), "fixed-point", tol=1e-10)
    expected = spca.solve(spca.huber_pca(X, 2), tol=1e-10)
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=1e-8)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf")])
@pytest.mark.parametrize("field", ["real", "complex"])
def test_a_bad_entry_is_reported_with_its_position(value, word, field, small_blocks):
    X = half_empty(field)
    result = spca.solve(spca.geometric_pca(X, 2))
    X[271, 5] = value
    for use in (FITS["huber"], result.transform, result.distances):
        with pytest.raises(ValueError, match=f"{word}.* row 271, column 5"):
            use(sparse.csc_array(X))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (sparse.csr_array((9, 4)), "no variance"),
        (sparse.csr_array(np.tile([0.1, 0, 0.3], (9, 1))), "no variance"),
        (sparse.csr_array((0, 4)), "empty"),
        (sparse.coo_array(np.ones(5)), "samples in rows"),
    ],
)
def test_unusable_matrices_are_refused(X, message):
    for fit in ("geometric", "huber"):
        with pytest.raises(ValueError, match=message):
            FITS[fit](X)
