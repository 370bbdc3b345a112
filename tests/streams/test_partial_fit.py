"""`StiefelPCA.partial_fit` against `fit`, and after it."""

import pickle

import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn.datasets import load_wine

import stiefel_spca as spca
from stiefel_spca.estimators import StiefelPCA
from tests.streams.feeding import degrees, late_factor


def in_batches(model, X, size):
    for top in range(0, len(X), size):
        model.partial_fit(X[top : top + size])
    return model


@pytest.mark.parametrize("options", [{"alpha": 0}, {"n_nonzero": 3, "scale": True}, {}])
def test_partial_fit_ends_at_the_fit(options):
    X = spca.spiked_data(700, 8, 2, nonzeros=3, seed=0)[0] + 3
    model = StiefelPCA(2, **options)
    for batch in np.split(X, [1, 300]):
        model.partial_fit(batch)
    whole = StiefelPCA(2, **options).fit(X)
    assert spca.fraction_of_energy(model.components_.T, whole.components_.T) > 1 - 1e-6
    np.testing.assert_allclose(
        sorted(model.explained_variance_), sorted(whole.explained_variance_), 1e-3
    )
    continued = StiefelPCA(2, **options).fit(X[:600]).partial_fit(X[600:])
    np.testing.assert_allclose(continued.mean_, X.mean(axis=0))
    assert spca.fraction_of_energy(continued.components_.T, whole.components_.T) > 0.999
    assert not hasattr(StiefelPCA(loss="huber"), "partial_fit")


@pytest.mark.parametrize(
    "options", [{}, {"n_nonzero": 3}, {"n_nonzero": "auto"}, {"penalty": "l21"}]
)
def test_it_leaves_the_variables_of_its_first_batch(options):
    X = late_factor()
    parts, whole = in_batches(StiefelPCA(1, **options), X, 150), StiefelPCA(1, **options).fit(X)
    assert parts.components_[0, 5:].all()
    np.testing.assert_allclose(abs(parts.components_), abs(whole.components_), atol=1e-4)


def test_wines_sorted_by_class_end_at_the_fit():
    X = load_wine().data
    parts, whole = in_batches(StiefelPCA(2, scale=True), X, 22), StiefelPCA(2, scale=True).fit(X)
    assert parts.result_.cost == pytest.approx(whole.result_.cost)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "change",
    [{"n_components": 3}, {"loss": "truncated"}, {"center": False}, {"scale": np.arange(1.0, 9)}],
    ids=lambda change: next(iter(change)),
)
def test_a_change_that_earlier_rows_cannot_follow_is_refused_by_name(first, change):
    X = late_factor()
    model = getattr(StiefelPCA(2), first)(X[:300]).set_params(**change)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=f"^{next(iter(change))} has been changed"):
        model.partial_fit(X[300:])
    assert pickle.dumps(model) == before
    model.fit(X[:300]).partial_fit(X[300:])


@pytest.mark.parametrize("change", [{"alpha": 0.6}, {"n_nonzero": 2}, {"nonnegative": True}])
def test_a_change_of_sparsity_is_obeyed(change):
    X = late_factor()
    model = StiefelPCA(2).partial_fit(X[:300]).set_params(**change).partial_fit(X[300:])
    assert model.result_.cost == pytest.approx(StiefelPCA(2, **change).fit(X).result_.cost)


@pytest.mark.parametrize("loss", ["squared", "truncated"])
@pytest.mark.parametrize("added", [1, 5, 500])
def test_the_alarms_of_a_fit_are_kept(loss, added):
    X = spca.spiked_data(3000, 20, 3, seed=0)[0]
    model = StiefelPCA(3, loss=loss).fit(X[:1000]).partial_fit(X[1000 : 1000 + added])
    assert 0.01 < model.outliers(X[1500:]).flagged.mean() < 0.05
    assert model.outliers(X[1500:] + 12 * np.eye(20)[4]).flagged.mean() > 0.95


def test_a_faulty_batch_after_a_robust_fit_stays_out():
    X = spca.spiked_data(530, 20, 3, seed=0)[0]
    model = StiefelPCA(3, loss="truncated", penalty=None).fit(X[:500])
    before, faulty = model.components_.T, X[500:] + 100 * np.eye(20)[4]
    assert degrees(model.partial_fit(faulty).components_.T, before) < 1e-3
    assert model.outliers(faulty).flagged.all()


@pytest.mark.filterwarnings("ignore:the data has no variance")  # while one row alone differs
@pytest.mark.parametrize("loss", ["squared", "truncated"])
@pytest.mark.parametrize(("level", "idle", "size"), [(0, 10, 10), (21.5, 4, 1), (0.1, 450, 50)])
def test_it_waits_through_an_idle_start(loss, level, idle, size):
    active = late_factor()[150:][: 30 if size == 1 else None]
    X = level + np.vstack([np.zeros((idle, 8)), active])
    model = in_batches(StiefelPCA(2, loss=loss, penalty=None), X[:idle], size)
    assert not hasattr(model, "components_")
    in_batches(model, X[idle:], size)
    whole = StiefelPCA(2, penalty=None).fit(X)
    tolerance = 1e-8 if loss == "squared" else 0.1
    np.testing.assert_allclose(model.explained_variance_, whole.explained_variance_, tolerance)


@pytest.mark.parametrize("k", [2, 8])
@pytest.mark.parametrize("options", [{"penalty": None}, {"penalty": None, "scale": True}, {}])
def test_a_row_at_the_mean_leaves_the_components_of_a_fit_where_they_are(k, options):
    X = late_factor() * np.geomspace(1, 5, 8) + 3
    model = StiefelPCA(k, **options).fit(X)
    before = model.components_, model.explained_variance_ratio_
    model.partial_fit(X.mean(axis=0, keepdims=True))
    np.testing.assert_allclose(model.components_, before[0], atol=1e-6 if options else 0.02)
    np.testing.assert_allclose(model.explained_variance_ratio_, before[1], atol=1e-3)
