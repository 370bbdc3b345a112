import tracemalloc

import numpy as np
import pytest

import stiefel_spca as spca
from stiefel_spca import tuning
from tests.data.storages import FITS, assert_same_fit, half_empty


def mapped(X, folder, mode="r"):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode=mode)


def peak_of(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("fit", FITS)
def test_every_fit_matches_input_in_memory(fit, tmp_path):
    X = half_empty(n=4501)
    assert_same_fit(FITS[fit], mapped(X, tmp_path), X)


def test_every_field_and_a_writable_file_stays_as_it_was(field, tmp_path):
    X = half_empty(field)
    stored = mapped(X, tmp_path, "r+")
    result, _ = assert_same_fit(FITS["huber"], stored, X)
    assert type(result.transform(stored)) is type(result.loadings) is np.ndarray
    np.testing.assert_array_equal(stored, X)


@pytest.mark.parametrize("dtype", ["<i2", ">i2", ">f8", "f2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_files_as_instruments_write_them(dtype, order, tmp_path):
    X = np.round(10 * half_empty())
    assert_same_fit(FITS["huber"], mapped(X.astype(dtype, order=order), tmp_path), X)


@pytest.fixture(scope="module")
def tall():
    X = np.random.default_rng(0).normal(size=(40_000, 300))
    X[:, :2] *= [30, 20]
    return X


@pytest.mark.parametrize("kind", ["map", "plain view of a map", "read-only"])
def test_no_full_copy_is_made(kind, tall, tmp_path):
    if kind == "read-only":
        X = tall.view()
        X.flags.writeable = False
    else:
        X = mapped(tall, tmp_path, "r+")
        X = X if kind == "map" else np.asarray(X)[1:, 1:]
    assert peak_of(lambda: spca.solve(spca.huber_pca(X, 1)).transform(X)) < 0.25 * tall.nbytes


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("within_limit", [True, False])
def test_an_array_is_copied_at_most_to_centre_it_and_up_to_a_limit_in_single_precision(
    center, within_limit, tall, monkeypatch
):
    if not within_limit:
        monkeypatch.setattr(tuning, "SINGLE_NUMBERS", (1, tall.size - 1))
    copies = peak_of(lambda: spca.solve(spca.huber_pca(tall, 2, center=center))) / tall.nbytes
    assert copies < center + 0.5 * within_limit + 0.3
