"""The screening of `robust_pca`: what it rejects, what it keeps, and what it must not depend on."""

import pickle
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import stiefel_spca as spca
from benchmarks.sparse import of_ordinary_length
from stiefel_spca.robust.limits import left_out
from stiefel_spca.robust.outlyingness import location_and_scale
from support.clusters import KINDS, angle, sparse_blocks


def fit(X, k, **options):
    return spca.solve(spca.robust_pca(X, k, **options))


def kept(result):
    return result.parameters["sample_weights"] > 0


def principal_axes(X, k):
    return np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:k].T


def clustered(n=120, p=12, field="real", seed=0):
    """Two planted components, and the first quarter of the rows moved together."""
    X, truth = spca.spiked_data(n, p, 2, snr=3 * p, field=field, seed=seed)
    X[: n // 4] += 5 * np.random.default_rng(seed).choice([-1, 1], X.shape[1:])
    return X, truth


@given(seed=st.integers(0, 1000), h=st.integers(5, 8), far=st.sampled_from([0, 10, 1e15]))
def test_location_and_scale_match_an_exhaustive_search(seed, h, far):
    values = np.random.default_rng(seed).normal(size=9) - far * (np.arange(9) == 0)
    best = np.array(min(combinations(values, h), key=np.var))

    def deviation(subset, share):
        edge = stats.norm.ppf((1 + share) / 2)
        return subset.std() / stats.truncnorm.std(-edge, edge)

    near = values[abs(values - best.mean()) <= stats.norm.ppf(0.9875) * deviation(best, h / 9)]
    found = np.ravel(location_and_scale(values[None], h))
    np.testing.assert_allclose(found, [near.mean(), deviation(near, 0.975)], rtol=1e-9)


@pytest.mark.parametrize(("n", "p"), [(30, 400), (60, 20)])
def test_left_out_distances_match_true_refits(n, p):
    X, _ = spca.spiked_data(n, p, 2, snr=60, seed=0)
    axes, centred = principal_axes(X, 2), X - X.mean(axis=0)
    scores, refits = centred @ axes, []
    for i in range(n):
        others = np.delete(X, i, axis=0)
        row, basis = X[i] - others.mean(axis=0), principal_axes(others, 2)
        refits.append(row @ row - np.sum((row @ basis) ** 2))
    squared, variances = np.sum((centred - scores @ axes.T) ** 2, axis=1), scores.var(axis=0)
    found = left_out(squared, scores**2 / variances, variances, np.full(n, 1 / n), True)[1]
    assert abs(found / refits - 1).mean() < 0.2 * abs(squared / refits - 1).mean()


@pytest.mark.parametrize("share", [0.1, 0.3, 0.4])
@pytest.mark.parametrize("name", KINDS)
def test_clusters_are_survived(name, share):
    (X, truth), k = KINDS[name].draw(share, seed=2027), KINDS[name].k
    result, bad = fit(X, k), round(100 * share)
    assert angle(principal_axes(X[bad:], k), truth) < 30, "the inliers alone must show the truth"
    assert not kept(result)[:bad].any()
    assert kept(result)[bad:].mean() > 0.9
    assert angle(result.loadings, principal_axes(X[kept(result)], k)) < 1e-3


@pytest.mark.parametrize("seed", [174, 205])
def test_the_edge_of_a_cluster_does_not_draw_in_the_rest(seed):
    assert not kept(fit(KINDS["shifted, p 4"].draw(0.4, seed)[0], 3))[:40].any()


@pytest.mark.parametrize("loss", [spca.Truncated(), spca.Cauchy(), spca.GemanMcClure()], ids=repr)
def test_in_every_field_the_centre_is_the_mean_of_the_kept_rows(field, loss):
    X, truth = clustered(field=field)
    problem = spca.robust_pca(X, 2, loss=loss)
    result = spca.solve(problem)
    assert not kept(result)[:30].any()
    assert spca.fraction_of_energy(result.loadings, truth) > 0.98
    np.testing.assert_allclose(problem.center, X[kept(result)].mean(axis=0), atol=1e-12)


def test_without_screening_a_cluster_takes_a_component():
    X, truth = clustered()
    assert spca.fraction_of_energy(fit(X, 2, inlier_fraction=None).loadings, truth) < 0.9


def test_a_given_centre_stays():
    X, center = clustered()[0], np.full(12, 0.1)
    np.testing.assert_array_equal(spca.robust_pca(X, 2, center=center).center, center)
    assert not spca.robust_pca(X, 2, center=False).center.any()
    assert not kept(fit(X, 2, center=False))[:30].any()


@pytest.mark.parametrize("cell", [300, 1e20])
def test_rejected_rows_have_no_say_in_axes_or_variances(cell):
    X = np.random.default_rng(0).standard_normal((200, 5)) * [5, 2, 0.3, 0.3, 0.3]
    X[0], X[1] = [cell, cell, 0, 0, cell], [0, 100, 0, 0, 0]
    result = fit(X, 2)
    assert not kept(result)[:2].any()
    plain = spca.solve(spca.geometric_pca(X[kept(result)], 2))
    np.testing.assert_allclose(result.loadings, plain.loadings, atol=1e-6)
    np.testing.assert_allclose(result.explained_variance_ratio, plain.explained_variance_ratio)


@pytest.mark.parametrize("loudness", [1e4, 1e9])
def test_a_loud_column_hides_no_cluster(loudness):
    X = np.c_[clustered()[0], loudness * np.random.default_rng(1).normal(size=120)]
    rows = kept(fit(X, 3))
    assert not rows[:30].any()
    assert rows[30:].mean() > 0.95


@pytest.mark.parametrize("outliers", [30, 40, 49])
def test_a_majority_on_one_line_is_fitted_exactly(outliers):
    rng = np.random.default_rng(0)
    line = 3 * rng.standard_normal((100 - outliers, 1)) * [0.6, 0.8, 0, 0]
    X = np.r_[line, 30 * rng.standard_normal((outliers, 4)) + [0, 0, 100, 0]]
    for center in (True, False):
        assert fit(X, 1, center=center).distances(line).max() < 1e-10


@given(
    shape=st.sampled_from([(2, 1), (4, 3), (10, 3), (200, 2)]),
    size=st.sampled_from([0.1, 1, 100]),
    seed=st.integers(0, 1000),
)
def test_h_rows_in_a_subspace_are_fitted_exactly(shape, size, seed):
    (p, k), rng = shape, np.random.default_rng(seed)
    X, h = (
        rng.normal(size=(100, k)) @ np.linalg.qr(rng.normal(size=(p, k)))[0].T + 5,
        (101 + k) // 2,
    )
    X[h:] += size * rng.normal(size=(100 - h, p))
    result = fit(X, k)
    assert result.distances(X[:h]).max() < 1e-10
    assert result.outliers(X).flagged[h:].all()


def test_with_as_many_components_as_columns_the_scores_alone_decide():
    rows = kept(fit(clustered(p=2)[0] + 40 * (np.arange(120) < 30)[:, None], 2))
    assert not rows[:30].any()
    assert rows[30:].mean() > 0.95


@pytest.mark.parametrize(("p", "block"), [(10, 4), (500, 20)])
def test_a_count_gives_the_sparse_fit_to_the_inliers(p, block):
    (X, _), penalty = sparse_blocks(p, block, 0.3, seed=0), spca.Cardinality(block)
    ceiling = spca.solve(spca.geometric_pca(X[30:], 2, penalty=penalty))
    assert angle(fit(X, 2, penalty=penalty).loadings, ceiling.loadings) < 2


@pytest.mark.parametrize(("n", "p"), [(60, 12), (20, 200), (900, 8)])
def test_order_storage_and_the_form_of_weights_do_not_matter(n, p):
    dask = pytest.importorskip("dask.array")
    X, rng = clustered(n, p)[0], np.random.default_rng(0)
    weights = rng.integers(4, size=n)
    expected = spca.solve(spca.robust_pca(X, 2, sample_weight=weights), tol=1e-10)
    rows = rng.permutation(np.repeat(np.arange(n), weights))
    for stored in (X[rows], sparse.csr_array(X[rows]), dask.from_array(X[rows], (n, -1))):
        found = spca.solve(spca.robust_pca(stored, 2), tol=1e-10)
        np.testing.assert_array_equal(kept(found), kept(expected)[rows])
        np.testing.assert_allclose(found.loadings, expected.loadings, atol=1e-8)
    assert not kept(expected)[: n // 4].any()


@pytest.mark.parametrize(("n", "p"), [(3000, 10), (40, 5000)])
def test_tall_and_wide_tables_are_screened_from_a_part(n, p, field):
    X, truth = clustered(n, p, field)
    result = fit(X, 2)
    assert not kept(result)[: n // 4].any()
    assert kept(result)[n // 4 :].mean() > 0.9
    assert spca.fraction_of_energy(result.loadings, truth) > 0.95


def test_scales_and_holes_are_screened_too():
    X, units = clustered(200)[0], np.geomspace(1e-3, 1e3, 12)
    X[np.random.default_rng(0).random(X.shape) < 0.15] = np.nan
    plain, other = (fit(X * u, 2, scale=True, missing="fit") for u in (1, units))
    assert not kept(plain)[:50].any()
    assert kept(plain)[50:].mean() > 0.95
    np.testing.assert_allclose(other.loadings, plain.loadings, atol=1e-5)


@pytest.mark.parametrize("fraction", [0.8, 1])
def test_no_fewer_rows_than_the_fraction_are_kept(fraction):
    assert kept(fit(clustered()[0], 2, inlier_fraction=fraction)).mean() >= fraction


@pytest.mark.parametrize("loss", [spca.Truncated(), spca.Cauchy(), spca.Huber(), spca.Power(1)])
def test_another_penalty_needs_no_second_screening(loss):
    X, first, second = clustered()[0], spca.L1(50), spca.L1(2)
    problem = pickle.loads(pickle.dumps(spca.robust_pca(X, 2, loss=loss, penalty=first)))
    direct = spca.robust_pca(X, 2, loss=loss, penalty=second)
    assert problem.with_penalty(second).cost(direct.start()) == direct.cost(direct.start())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inlier_fraction": 75}, "0.75"),
        ({"inlier_fraction": 0.2}, "from 0.5 to 1"),
        ({"inlier_fraction": True}, "inlier_fraction"),
        ({"inlier_fraction": 0.8, "loss": spca.Huber()}, "no effect"),
        ({"inlier_fraction": 0.8, "loss": spca.Truncated(1.0)}, "open threshold"),
        ({"seed": "a"}, "seed"),
        ({"cells": "yes"}, "cells"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        spca.robust_pca(clustered()[0], 2, **options)


def test_octane(shared_data):
    table = np.loadtxt(shared_data("octane.csv"), delimiter=",", skiprows=1)
    spectra, alcohol = table[:, 3:], table[:, 1] == 1
    for k in range(2, 7):
        assert fit(spectra, k).outliers(spectra).flagged[alcohol].all()
    cosines = abs(np.vecdot(fit(spectra, 2).loadings.T, principal_axes(spectra[~alcohol], 2).T))
    assert cosines.min() > np.cos(np.radians(5))


@pytest.mark.parametrize("name", ["iris", "wine", "khan"])
def test_every_class_of_real_data_keeps_most_of_its_rows(name, shared_data):
    if name == "khan":
        X, y = (np.load(shared_data("khan.npz"))[key] for key in ("X_train", "y_train"))
    else:
        X, y = getattr(pytest.importorskip("sklearn.datasets"), f"load_{name}")(return_X_y=True)
    X = stats.zscore(X) if name == "wine" else X
    # Setosa lies as far from the other irises as any strangers do, and is a third of the rows.
    fraction = 0.75 if name == "iris" else 0.5
    for k in (1, 2, 3, 4):
        rows = kept(fit(X, k, inlier_fraction=fraction))
        assert min(rows[y == label].mean() for label in set(y)) >= 0.75


@pytest.mark.parametrize("seed", range(2))
def test_two_equal_groups_of_which_neither_is_a_majority_are_both_kept(seed):
    X, _ = of_ordinary_length(seed, quick=False, share=0.1)  # the last 50 rows are outliers
    kept = spca.solve(spca.robust_pca(X, 5), tol=1e-2).parameters["sample_weights"] > 0
    assert not kept[-50:].any() and kept[:-50].mean() > 0.98
