"""The arrows of a biplot, as a reader sees them on the page."""

import numpy as np

import stiefel_spca as spca


def arrows_of(ax):
    return np.array([text.xy for text in ax.texts if not text.get_text()])


def test_a_variable_rises_along_its_arrow_although_one_axis_holds_nearly_all():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 2)) @ [np.ones(5), np.linspace(-0.2, 0.2, 5)]
    result = spca.solve(spca.geometric_pca(X, 2))
    ax = result.plot_scores(X, arrows=True)
    ax.figure.draw_without_rendering()
    origin = ax.transData.transform([0, 0])
    points, tips = (
        ax.transData.transform(each) - origin for each in (result.transform(X), arrows_of(ax))
    )
    correlations = np.corrcoef(points @ tips.T, X, rowvar=False)[:5, 5:]
    np.testing.assert_allclose(correlations.max(axis=0), 1, atol=1e-6)


def test_both_axes_get_arrows_although_one_has_the_larger_loadings():
    rng = np.random.default_rng(1)
    X = np.repeat(rng.normal(size=(200, 2)), [30, 12], axis=1) + 0.3 * rng.normal(size=(200, 42))
    tips = arrows_of(spca.solve(spca.geometric_pca(X, 2)).plot_scores(X, arrows=True))
    assert np.bincount(np.abs(tips).argmax(axis=1)).tolist() == [5, 5]
