"""One suite for arrays of every library: each must give what NumPy gives.

A library that is not installed is skipped. Without a GPU, the host's memory stands in for one.
"""

import pickle
import tracemalloc

import array_api_strict
import numpy as np
import pytest
from array_api_compat import array_namespace, device

import stiefel_spca as spca
from stiefel_spca import devices, tuning
from stiefel_spca.data import Table
from stiefel_spca.data.storage.device import DeviceTable
from stiefel_spca.devices import to_host
from tests.data.storages import FITS, assert_same_fit, half_empty

MORE_FITS = {
    "scaled": lambda X: spca.geometric_pca(X, 2, scale=True),
    "huber-scaled": lambda X: spca.huber_pca(X, 2, scale=True),
    "robust-scaled": lambda X: spca.robust_pca(X, 2, scale=True),
    "robust-counted": lambda X: spca.huber_pca(X, 2, penalty=spca.Cardinality(4)),
    "geman-mcclure": lambda X: spca.robust_pca(X, 2, loss=spca.GemanMcClure()),
    "rows": lambda X: spca.robust_pca(X, 2, loss=spca.Cauchy(), penalty=spca.L21(0.02)),
    "tyler": lambda X: spca.probabilistic_pca(X, 2, model="tyler"),
    "sparse-student": lambda X: spca.probabilistic_pca(
        X, 2, model="student", penalty=spca.SmoothL1(0.01)
    ),
}
ALL_FITS = FITS | MORE_FITS


def on_strict(array):
    return array_api_strict.asarray(array, device=array_api_strict.Device("device1"))


def on_torch(array):
    torch = pytest.importorskip("torch")
    return torch.tensor(array, device="cuda" if torch.cuda.is_available() else "cpu")


def on_cupy(array):
    return pytest.importorskip("cupy").asarray(array)


def on_jax(array):
    return pytest.importorskip("jax").numpy.asarray(array)


@pytest.fixture
def as_device(monkeypatch):
    """Every foreign array counts as on a device, and even a small one has several blocks."""
    monkeypatch.setattr(devices, "_HOST", "no device has this name")
    monkeypatch.setattr(tuning, "DEVICE_BLOCK_NUMBERS", (1500, 2**26))
    monkeypatch.setattr(tuning, "DEVICE_BLOCKS", 2)


@pytest.fixture(params=[np.array, on_strict, on_torch, on_cupy, on_jax], ids=lambda f: f.__name__)
def put(request, as_device):
    """The function that copies a NumPy array into one library."""
    request.param(np.zeros(1))
    return request.param


def assert_beside(found, given, expected, atol=1e-8):
    assert type(found) is type(given)
    assert device(found) == device(given)
    assert to_host(found).dtype == expected.dtype
    np.testing.assert_allclose(to_host(found), expected, rtol=1e-6, atol=atol)


@pytest.mark.parametrize("name", ALL_FITS)
def test_each_fit_is_that_of_numpy(put, name):
    X = half_empty()
    stored = put(X)
    found, expected = assert_same_fit(ALL_FITS[name], stored, X)
    np.testing.assert_array_equal(to_host(stored), X)
    for key, value in expected.parameters.items():
        assert type(found.parameters[key]) is type(value)
        np.testing.assert_allclose(found.parameters[key], value, rtol=1e-5, atol=1e-7)
    np.testing.assert_array_equal(found.outliers(stored).flagged, expected.outliers(X).flagged)
    assert b"array_api" not in pickle.dumps(found)


@pytest.mark.parametrize("field", ["complex", "quaternion"])
@pytest.mark.parametrize("name", ["geometric", "smooth-l1", "truncated", "student"])
def test_fits_in_the_other_fields(put, field, name):
    X = half_empty(field)
    assert_same_fit(FITS[name], put(X), X)


@pytest.mark.parametrize("name", ["geometric", "huber", "truncated"])
def test_single_precision_far_from_the_origin(put, field, name):
    X = half_empty(field) + 100
    X = X.astype(np.complex64 if field == "complex" else np.float32)
    found, expected = (spca.solve(FITS[name](each)) for each in (put(X), X))
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=2e-4)
    assert_beside(found.transform(put(X)), put(X), found.transform(X), atol=1e-4)


def test_a_threshold_from_a_subsample_does_not_follow_the_rounding(put):
    X = np.random.default_rng(0).lognormal(size=(100_000, 4)).astype(np.float32)
    X += np.float32(30)
    found, expected = (spca.solve(spca.huber_pca(each, 2)) for each in (put(X[::-1].copy()), X))
    threshold = expected.parameters["squared_threshold"]
    assert found.parameters["squared_threshold"] == pytest.approx(threshold, rel=1e-5)


@pytest.mark.parametrize("build", [spca.geometric_pca, spca.huber_pca, spca.robust_pca])
def test_a_weight_is_a_repeated_row(put, build):
    X = half_empty()
    counts = np.random.default_rng(0).integers(0, 3, len(X))
    weighted = spca.solve(build(put(X), 2, sample_weight=put(counts)), tol=1e-10)
    repeated = spca.solve(build(put(np.repeat(X, counts, axis=0)), 2), tol=1e-10)
    np.testing.assert_allclose(weighted.loadings, repeated.loadings, atol=1e-7)


@pytest.mark.parametrize("build", [spca.geometric_pca, spca.huber_pca, spca.robust_pca])
@pytest.mark.parametrize("shape", [(9000, 6), (30, 80), (40, 4200)])
def test_tall_and_wide_tables(put, build, shape):
    X, _ = spca.spiked_data(*shape, 2, snr=shape[1], outliers=0.05, seed=0)
    assert_same_fit(lambda X: build(X, 2), put(X), X)


@pytest.mark.parametrize("penalty", [None, spca.SmoothL1(0.02)])
def test_a_table_too_wide_for_a_gram_matrix(put, monkeypatch, penalty):
    monkeypatch.setattr(tuning, "LARGEST_FORMED", 4)
    monkeypatch.setattr(tuning, "SINGLE_NUMBERS", (2**10, 2**28))
    X = half_empty(p=20)
    assert_same_fit(
        lambda X: spca.huber_pca(X, 2, penalty=penalty, squared_threshold=30), put(X), X
    )


@pytest.mark.parametrize("name", ["huber", "student", "heteroscedastic"])
def test_derivatives_are_those_of_numpy(put, name):
    X = half_empty("complex")
    found, expected = FITS[name](put(X)), FITS[name](X)
    point = np.linalg.qr(X[:2].T + 1)[0]
    vector = expected.manifold.projection(point, np.ones_like(point))
    np.testing.assert_allclose(
        found.riemannian_hessian(point, vector),
        expected.riemannian_hessian(point, vector),
        rtol=1e-5,
        atol=1e-8,
    )


def test_rows_come_back_on_their_device(put, field):
    X = half_empty(field)
    X[:, 3] = 2
    X[:40, 0] += 60
    result = spca.solve(spca.robust_pca(X, 2, scale=True))
    X[-1, 3] = 5
    stored = put(X)
    for name in ("transform", "distances", "residuals", "contributions", "impute"):
        assert_beside(getattr(result, name)(stored), stored, getattr(result, name)(X))
    scores = result.transform(X)
    assert_beside(result.inverse_transform(put(scores)), stored, result.inverse_transform(scores))
    check = result.outliers(stored)
    assert check.changed[-1]
    assert check.screened_out[:40].all()


@pytest.mark.parametrize("dtype", [np.int16, np.uint8, bool])
def test_whole_numbers_are_read_in_double_precision(put, dtype):
    X = np.abs(half_empty()).round().astype(dtype)
    assert_same_fit(FITS["huber"], put(X), X)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_half_precision_is_widened(put, name):
    stored = put(half_empty())
    xp = array_namespace(stored)
    if not hasattr(xp, name):
        pytest.skip(f"this library has no {name}")
    stored = xp.astype(stored, getattr(xp, name))
    expected = spca.solve(spca.huber_pca(to_host(stored).astype(float), 2))
    found = spca.solve(spca.huber_pca(stored, 2))
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=2e-4)


def test_a_loss_of_the_user_is_given_numpy_arrays(put):
    class Welsch(spca.Loss):
        def value(self, t):
            assert isinstance(t, np.ndarray)
            return 50 * (1 - np.exp(-t / 50))

        def slope(self, t):
            return np.exp(-t / 50)

    X = half_empty()
    assert_same_fit(lambda X: spca.robust_pca(X, 2, loss=Welsch()), put(X), X)


def test_missing_cells_are_named_or_fitted(put):
    X = half_empty()
    X[250, 7] = np.nan
    with pytest.raises(ValueError, match="row 250, column 7"):
        spca.huber_pca(put(X), 2)
    found, _ = assert_same_fit(lambda X: spca.robust_pca(X, 2, missing="fit"), put(X), X)
    assert_beside(found.impute(put(X)), put(X), found.impute(X))
    assert_beside(found.residuals(put(X)), put(X), found.residuals(X))


def test_corrupt_cells_are_fitted(put):
    X = half_empty(n=120)
    assert_same_fit(lambda X: spca.robust_pca(X, 2, cells=True), put(X), X)


@pytest.mark.parametrize("robust", [False, True])
def test_choosing_the_number_of_components(put, robust):
    X, _ = spca.spiked_data(200, 12, 3, snr=30, seed=0)
    assert spca.choose_components(put(X), robust=robust).k == 3


@pytest.mark.parametrize("robust", [False, True])
def test_a_stream_takes_batches_and_single_rows(put, robust):
    X = half_empty(n=900)
    streams = [spca.Stream(2, robust=robust, scale=True, half_life=500) for _ in range(2)]
    for batch in X[:600], X[600], X[601:]:
        streams[0].update(put(batch))
        streams[1].update(batch)
    found, expected = (pickle.loads(pickle.dumps(stream)).result() for stream in streams)
    np.testing.assert_allclose(found.loadings, expected.loadings, atol=1e-9)
    np.testing.assert_allclose(found.outliers(X).score_limit, expected.outliers(X).score_limit)


def test_a_comparison_says_that_it_gives_wall_time(put):
    comparison = spca.compare(spca.huber_pca(put(half_empty()), 2), ["mm"], repeats=1)
    assert comparison.results["mm"].converged
    assert ("waiting for the device" in " ".join(str(comparison).split())) == (put is not np.array)


def test_the_estimators(put):
    estimators = pytest.importorskip("stiefel_spca.estimators")
    X = half_empty()
    found, expected = (estimators.StiefelPCA(2).fit(each) for each in (put(X), X))
    np.testing.assert_allclose(found.components_, expected.components_, atol=1e-6)
    assert_beside(found.transform(put(X)), put(X), expected.transform(X), atol=1e-5)
    assert found.score(put(X)) == pytest.approx(expected.score(X))


def test_a_dask_array_of_device_chunks(put):
    dask_array = pytest.importorskip("dask.array")
    X = half_empty(n=100)
    chunks = dask_array.from_array(X, chunks=(50, -1)).map_blocks(put, meta=np.zeros((0, 0)))
    found, expected = assert_same_fit(FITS["huber"], chunks, X)
    np.testing.assert_allclose(found.transform(chunks).compute(), expected.transform(X), atol=1e-6)


def test_stability_draws_halves_on_the_device(put):
    X = half_empty(n=120)
    build = FITS["cardinality"]
    found, expected = (spca.stability(build, each, resamples=2, seed=0) for each in (put(X), X))
    np.testing.assert_allclose(found.frequencies, expected.frequencies)


@pytest.mark.parametrize("name", ["geometric", "huber", "truncated", "smooth-l1", "student"])
def test_only_sums_and_bounded_samples_reach_the_host(monkeypatch, name):
    X, _ = spca.spiked_data(40_000, 40, 2, snr=40, outliers=0.05, seed=0)
    fetched, from_dlpack = [], np.from_dlpack

    def counted(array, **options):
        fetched.append(array.size)
        return from_dlpack(array, **options)

    monkeypatch.setattr(np, "from_dlpack", counted)
    spca.solve(FITS[name](on_strict(X)))
    spca.Stream(2).update(on_strict(X)).result()
    assert 0 < sum(fetched) < 0.2 * X.size
    assert len(fetched) < 400


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_at_most_one_copy_is_held(dtype):
    X = (10 * half_empty(n=4000, p=100) + 1000).astype(dtype)
    stored = on_strict(X)
    tracemalloc.start()
    problem = spca.huber_pca(stored, 2, scale=True)
    spca.solve(problem)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < X.nbytes * (dtype is np.float32) + 0.6 * X.size * 2


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA out of memory")])
def test_without_room_for_a_copy_blocks_are_centred_as_they_are_read(as_device, monkeypatch, error):
    converted, refusals = DeviceTable._converted, []

    def with_room_for_one_block(table, samples):
        if table._held:
            refusals.append(error)
            raise error
        return converted(table, samples)

    monkeypatch.setattr(DeviceTable, "_converted", with_room_for_one_block)
    monkeypatch.setattr(DeviceTable, "rows_at", Table.rows_at)
    X = half_empty()
    assert_same_fit(FITS["huber"], on_strict(X), X)
    assert refusals


def test_a_device_without_double_precision_is_served_by_the_host():
    X = half_empty().astype(np.float32)
    stored = array_api_strict.asarray(X, device=array_api_strict.Device("no_float64"))
    found, expected = (spca.solve(spca.huber_pca(each, 2)) for each in (stored, X))
    np.testing.assert_array_equal(found.loadings, expected.loadings)
    assert_beside(found.distances(stored), stored, found.distances(X).astype(np.float32))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_a_torch_tensor_on_the_host_gives_numpy_arrays(dtype):
    torch = pytest.importorskip("torch")
    X = torch.tensor(half_empty()).to(getattr(torch, dtype)).requires_grad_().conj()
    result = spca.solve(spca.huber_pca(X, 2))
    expected = spca.solve(spca.huber_pca(to_host(X), 2))
    np.testing.assert_allclose(result.loadings, expected.loadings, atol=2e-4)
    assert type(result.transform(X)) is type(result.residuals(X)) is np.ndarray


def test_torch_gradients_are_left_alone(as_device):
    X = on_torch(half_empty()).requires_grad_()
    result = spca.solve(spca.huber_pca(X, 2))
    assert not result.transform(X).requires_grad
    assert X.requires_grad
    assert X.grad is None


def test_torch_autocast_costs_no_digits(as_device):
    torch = pytest.importorskip("torch")
    X = half_empty().astype(np.float32)
    stored = on_torch(X)
    with torch.autocast(stored.device.type, dtype=torch.bfloat16):
        found = spca.solve(spca.huber_pca(stored, 2))
    np.testing.assert_allclose(found.loadings, spca.solve(spca.huber_pca(X, 2)).loadings, atol=2e-4)


def test_a_sparse_torch_tensor_is_refused_by_name():
    with pytest.raises(ValueError, match=r"sparse.*SciPy"):
        spca.geometric_pca(on_torch(half_empty()).to_sparse(), 2)
