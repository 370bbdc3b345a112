"""Classical tests of the variables that T-Rex chose, for data outside its theorem."""

import numpy as np

from stiefel_spca.algebra import Array

# A false variable is mostly chosen in place of a true one that it resembles. Testing against this
# many neighbours, of at least this correlation, held the rate on AR(1) columns with ρ up to 0.8.
NEIGHBOURS = 4
NEIGHBOUR_CORRELATION = 0.5
# If the angle between two components has a larger standard error than this, no loading could lie
# three standard errors from zero. Only their span is then identified, so a variable counts as false
# only if it is absent from that span.
TIED_ANGLE = 1 / 3
# For rows of unit norm, a sum of squares below this is rounding.
NEGLIGIBLE = 1e-12


def significant_loadings(values: Array, axes: Array, k: int, n: int, fdr: float) -> Array:
    """Which loadings of k components, (k, p), pass the rule of Benjamini and Hochberg (1995).

    `values` and the rows of `axes` are the singular values and vectors of the n centred samples.
    The angle between components m and l has the variance λ_m λ_l / n(λ_m − λ_l)², and that of u_jm
    is its sum over l ≠ m with the weights u_jl² (Anderson, 1963).
    """
    ratios = (values / values[:k, None]) ** 2
    mixing = ratios / np.maximum(n * (1 - ratios) ** 2, NEGLIGIBLE)
    mixing[:, :k] *= mixing[:, :k] < TIED_ANGLE**2  # which also leaves out l = m
    tails = _two_sided(axes[:k] / np.sqrt(mixing @ axes**2 + NEGLIGIBLE**2), n - 1)
    p = axes.shape[1]
    ordered = np.sort(tails)
    passing = ordered <= fdr * np.arange(1, p + 1) / p
    return tails <= ordered.max(axis=1, keepdims=True, where=passing, initial=-1)


def significant_regressors(variables: Array, y: Array, chosen: Array, fdr: float) -> Array:
    """A (p,) mask of the `chosen` variables that t-tests in a regression of y confirm.

    `variables` holds standardised rows, and `chosen` their indices, the most voted first. The
    least significant variable is dropped until all pass Benjamini and Hochberg's rule for p tests.
    Each must then stay significant at fdr/2 when any one of its nearest neighbours is added to the
    model. Copies of a variable count as one, and share its verdict.
    """
    p, n = variables.shape
    correlations = np.abs(variables[chosen] @ variables.T)
    copies = correlations > 1 - NEGLIGIBLE
    # The model holds positions in `chosen`, without later copies. With at most n − 3 of them, one
    # degree of freedom remains after the mean and a neighbour are fitted too.
    model = np.flatnonzero(~np.tril(copies[:, chosen], -1).any(axis=1))[: n - 3]
    while len(model):
        tails = _coefficient_tails(variables[chosen[model]], y)
        if tails.max() <= fdr * len(model) / p:
            break
        model = np.delete(model, tails.argmax())

    correlations[:, copies[model].any(axis=0)] = 0
    confirmed = np.zeros(p, dtype=bool)
    for place, i in enumerate(model):
        nearest = np.argsort(-correlations[i])[:NEIGHBOURS]
        confirmed[copies[i]] = all(
            _coefficient_tails(variables[[*chosen[model], j]], y)[place] <= fdr / 2
            for j in nearest[correlations[i, nearest] > NEIGHBOUR_CORRELATION]
        )
    return confirmed


def _coefficient_tails(rows: Array, y: Array) -> Array:
    """The p-values of the least-squares coefficients; near 1 for linearly dependent rows."""
    m, n = rows.shape
    inverse = np.linalg.inv(rows @ rows.T + NEGLIGIBLE * np.eye(m))
    beta = inverse @ (rows @ y)
    noise = (np.sum((y - beta @ rows) ** 2) + NEGLIGIBLE) / (n - m - 1)
    return _two_sided(beta / np.sqrt(noise * inverse.diagonal()), n - m - 1)


def _two_sided(t: Array, freedom: int) -> Array:
    from scipy.special import stdtr

    return 2 * stdtr(freedom, -np.abs(t))
