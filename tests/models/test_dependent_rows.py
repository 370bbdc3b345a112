"""Shared rows whose block of the covariance has a lower rank than k."""

from pathlib import Path

import numpy as np
import pytest

import stiefel_spca as spca

TABLES = Path(__file__).parents[3] / "shared/data/tables.npz"


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_copies_of_a_variable_do_not_hide_convergence(seed, is_complex):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 90)) + (1j * rng.normal(size=(60, 90)) if is_complex else 0)
    X[:, :4] = 5 * X[:, [0, 0, 0, 1]]
    S = X.T @ X.conj() / len(X)
    penalty = spca.Cardinality(4, rows=True)
    result = spca.solve(spca.geometric_pca(spca.Covariance(S), 3, penalty=penalty))
    assert result.converged
    assert result.cost == pytest.approx(S.diagonal().real[4:].sum())


@pytest.mark.skipif(not TABLES.exists(), reason="the real tables are absent")
def test_nor_do_the_copied_bands_of_real_spectra():
    with np.load(TABLES) as tables:
        S = spca.Covariance(np.corrcoef(tables["fermentation_ir"].T))
    result = spca.solve(spca.geometric_pca(S, 3, penalty=spca.Cardinality(4, rows=True)))
    assert result.converged
    assert result.explained_variance_ratio.sum() == pytest.approx(4 / 131)


def test_a_weak_component_in_small_units_is_still_judged_on_its_own_scale():
    S = spca.Covariance(np.diag([1, 1e-12, 1e-13, 1e-14]))
    problem = spca.geometric_pca(S, 2, penalty=spca.Cardinality(3, rows=True))
    mixed = np.array([[1, 0, 0, 0], [0, 0.8, 0.6, 0]]).T
    assert problem.stationarity(mixed) > 0.1
