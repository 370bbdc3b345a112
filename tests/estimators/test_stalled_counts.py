"""Where the counts have no fixed point, `ElasticNetPCA` keeps its components and their variance."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import stiefel_spca as spca
from stiefel_spca.estimators import ElasticNetPCA

TABLES = Path(__file__).parents[3] / "shared/data/tables.npz"


@pytest.mark.skipif(not TABLES.exists(), reason="the real tables are absent")
@pytest.mark.parametrize(
    ("name", "k", "n_nonzero"),
    [
        ("fermentation_ir", 6, None),
        ("fermentation_ir", 3, [3, 5, 28]),
        ("meat_nir", 5, None),
        ("demography", 3, None),
    ],
)
def test_a_stalled_search_loses_neither_components_nor_variance(name, k, n_nonzero):
    with np.load(TABLES) as tables:
        X = tables[name]
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = ElasticNetPCA(k, n_nonzero=n_nonzero).fit(X)

    centred = X - X.mean(axis=0)
    adjusted = np.diag(np.linalg.qr(centred @ model.components_.T, mode="r")) ** 2
    principal = np.linalg.svd(centred, compute_uv=False)[:k] ** 2
    assert model.components_.any(axis=1).all()
    assert adjusted.sum() > 0.7 * principal.sum()

    result = model.result_
    assert result.converged == (result.stationarity <= 1e-6)
    assert len(caught) == (0 if result.converged else 1)
    if not result.converged:
        assert "no fixed point" in str(caught[0].message)
        assert isinstance(model.penalty_, spca.Cardinality)
