"""Under --snv, a missing cell must not shift the rest of its spectrum."""

import numpy as np
import pandas as pd
import pytest

import stiefel_spca as spca


def spectra(rng, width):
    """Three bands on a baseline, each spectrum with a gain of its own."""
    nm = np.linspace(1100, 1500, width)
    bands = np.exp(-(((nm - np.array([[1150], [1260], [1400]])) / 30) ** 2))
    pure = rng.normal(5, [1, 0.6, 0.5], (200, 3)) @ bands + 1 + rng.normal(0, 0.01, (200, width))
    return pure * rng.uniform(0.7, 1.3, (200, 1))


def with_holes(X, rng):
    holed = X.copy()
    holed[np.arange(len(X)), rng.integers(X.shape[1], size=len(X))] = np.nan
    return holed


@pytest.mark.parametrize(("width", "fitted_with_holes"), [(80, False), (80, True), (520, False)])
def test_a_hole_raises_no_alarm_and_is_filled_well(run, undrawn, width, fitted_with_holes):
    rng = np.random.default_rng(0)
    fitted, new = spectra(rng, width), spectra(rng, width)
    fitted = with_holes(fitted, rng) if fitted_with_holes else fitted
    pd.DataFrame(fitted).add_prefix("band ").to_csv("a.csv", index=False)
    run("fit a.csv --snv --no-scale -k 3")
    model, holed = spca.load("results/model.npz"), with_holes(new, rng)
    whole, found = model.outliers(new), model.outliers(holed)
    assert max(whole.flagged.mean(), found.flagged.mean()) < 0.1
    np.testing.assert_allclose(found.orthogonal_distances, whole.orthogonal_distances, rtol=0.15)
    assert np.abs(model.impute(holed) - new).max() < 0.06  # the noise is 0.01
    assert whole.orthogonal_limit < 1.5 * np.median(whole.orthogonal_distances)
