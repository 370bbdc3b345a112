"""Dask arrays on the default scheduler."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import stiefel_spca as spca
from stiefel_spca.data.storage.reading import read_rows
from tests.data.storages import FITS, assert_same_fit, half_empty

da = pytest.importorskip("dask.array")

UNEVEN = (0, 120, 1, 0, 179, 0)


def counted(X, reads, rows=100):
    """A Dask array that notes each read of a chunk."""

    def read(chunk):
        reads.append(len(chunk))
        return chunk

    return da.from_array(X, (rows, -1)).map_blocks(read, meta=X[:0])


@pytest.mark.parametrize("fit", FITS)
def test_every_fit_matches_dense_input_with_uneven_and_empty_chunks(fit):
    X = half_empty()
    assert_same_fit(FITS[fit], da.from_array(X, (UNEVEN, -1)), X)


def test_every_field_with_chunks_that_split_the_columns(field):
    X = half_empty(field)
    stored = da.from_array(X, (UNEVEN, 5, 3)[: X.ndim])
    result, _ = assert_same_fit(FITS["huber"], stored, X)
    for function, given_, plain in [
        (result.transform, stored, X),
        (result.distances, stored, X),
        (result.inverse_transform, result.transform(stored), result.transform(X)),
    ]:
        lazy, expected = function(given_), function(plain)
        assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, expected.shape, expected.dtype)
        np.testing.assert_allclose(lazy.compute(), expected, atol=1e-12)


def test_unknown_chunk_sizes_are_found_without_changing_the_callers_array():
    X = half_empty()
    X[100:200, 0] = -1
    stored = da.from_array(X, (100, -1))
    stored = stored[stored[:, 0] >= 0]
    assert_same_fit(FITS["huber"], stored, X[X[:, 0] >= 0])
    assert np.isnan(stored.shape[0])


def test_sparse_chunks():
    X = half_empty()
    assert_same_fit(FITS["huber"], da.from_array(X, (170, -1)).map_blocks(sparse.csr_array), X)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40).filter(any))
def test_any_chunks_give_the_same_sums_and_row_numbers(heights):
    X = np.random.default_rng(0).normal(size=(sum(heights), 3))
    samples = read_rows(da.from_array(X, (tuple(heights), -1)))[0].shifted(np.ones(3))
    np.testing.assert_allclose(samples.real_gram(), (X - 1).T @ (X - 1) / len(X), atol=1e-13)
    numbers = samples.gather(lambda block: np.arange(len(X))[block.span])
    np.testing.assert_array_equal(numbers, np.arange(len(X)))


def test_terms_are_added_in_a_tree():
    class Depth(int):
        def __add__(self, other):
            return Depth(int(max(self, other)) + 1)

    samples = read_rows(da.ones((256, 2), chunks=(1, 2)))[0]
    assert samples.reduce(lambda block: (Depth(0),)) == (30,)


def test_nothing_is_kept_and_a_pass_reads_each_chunk_once():
    reads = []
    problem = spca.huber_pca(counted(half_empty(), reads), 2)
    assert len(reads) <= 3 * 45
    reads.clear()
    problem.cost(np.eye(12, 2))
    assert reads == [100] * 3


def test_transform_reads_only_what_is_computed():
    reads, X = [], half_empty()
    result, stored = spca.solve(spca.geometric_pca(X, 2)), counted(X, reads)
    restored, _ = result.inverse_transform(result.transform(stored)), result.distances(stored)
    assert reads == []
    restored[:10].compute()
    assert reads == [100]


def test_single_precision_stays_single():
    X = da.from_array(half_empty("complex").astype(np.complex64), (UNEVEN, -1))
    problem = spca.huber_pca(X, 2)
    assert set(problem._model.fit.table.reduce(lambda block: ([block.rows.dtype.name],))[0]) == {
        "float32"
    }
    assert spca.solve(problem).transform(X).compute().dtype == np.complex64


@pytest.mark.parametrize("masked", [False, True])
def test_a_nan_deep_in_the_array_is_reported_with_its_row(field, masked):
    X = half_empty(field, n=9000)
    result = spca.solve(spca.geometric_pca(X, 2))
    X[[8765, 8999], 7] = np.nan
    stored = da.from_array(X, (3000, *X.shape[1:]))
    stored = (
        da.ma.masked_equal(da.where(da.isnan(stored), -999, stored), -999) if masked else stored
    )
    with pytest.raises(ValueError, match=r"NaN .* row 8765, column 7"):
        spca.huber_pca(stored, 2)
    scores = result.transform(stored)
    with pytest.raises(ValueError, match=r"NaN .* row 8765, column 7"):
        scores.compute()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (da.ones(9), "samples in rows"),
        (da.ones((0, 3)), "empty"),
        (da.ones((9, 3)), "no variance"),
        (da.from_array(np.full((9, 3), "a")), "astype"),
        (da.ones((9, 3)).to_delayed()[0, 0], "not a Dask array"),
    ],
    ids=["vector", "empty", "constant", "text", "delayed"],
)
def test_unusable_arrays_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        spca.geometric_pca(X, 2)
