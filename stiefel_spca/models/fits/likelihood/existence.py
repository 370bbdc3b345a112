"""Refusing data for which Tyler's likelihood has no maximum.

If a subspace of q dimensions holds a share q/p of the rows or more, the likelihood only rises as
the variances along it grow (Kent and Tyler, 1988). A model with k components can follow any such
subspace with q ≤ k. Copies of one row are counted before the fit. Finding any other such subspace
is as hard as the fit itself, so each iteration is checked for signs of one.
"""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.data.subsample import copy_labels, copy_weights
from stiefel_spca.devices import to_host
from stiefel_spca.numerics.quantiles import quantile

# At equal lengths, rows with this many times the weight of ordinary ones lie 100,000 times closer
# to the leading axes. A source that is 100 dB above the noise would be needed to explain that.
_COLLAPSED = 1e10
_ROUNDING = 1e-26  # a squared distance, over the row's squared length, that is mere rounding
_ORDINARY = 0.1  # the quantile of the weights that stands for ordinary rows
_CURE = "use robust_pca, or model='gaussian'"


def with_directions(table: Table) -> Table:
    """The table without its zero rows; an error if one row and its copies weigh 1/p or more."""
    table = table.restricted(table.squared_norms() > 0)
    count = table.weighted_rows
    if count <= table.p:
        raise ValueError(
            f"model='tyler' has no maximum for {count} rows of {table.p} columns; pass more rows "
            "than columns, or use robust_pca"
        )
    xp = table.xp
    totals = copy_weights(table)
    largest = float(xp.max(totals)) / table.n
    if table.p > 1 and largest * table.p >= 1 - 1e-9:
        row = np.argmax(to_host(copy_labels(table) == xp.argmax(totals)))
        raise ValueError(
            f"model='tyler' has no maximum, since row {row} of X and its copies have "
            f"{largest:.1%} of the weight, and {table.p} columns allow less than "
            f"{1 / table.p:.1%}; drop the copies, {_CURE}"
        )
    return table


def refuse_collapse(
    table: Table, k: int, slopes: Array, squared_lengths: Array, squared_distances: Array
) -> None:
    """Refuse a fit that has found such a subspace.

    The rows in that subspace then have nearly all the weight, where the weights are the `slopes`
    p/q_i. If nearly all rows lie in it, the sign is instead that their distances vanish.
    """
    weights = slopes * squared_lengths  # those that the rows would have at unit length
    favoured = weights > _COLLAPSED * float(quantile(weights, _ORDINARY, table.weights))
    fitted = squared_distances < _ROUNDING * squared_lengths
    for inside, dimensions in (favoured, 1), (fitted, k):
        share = table.share_of(inside)
        if dimensions < table.p and share * table.p >= dimensions - 1e-9:
            row = np.argmax(to_host(inside & (table.weights > 0)))
            raise ValueError(
                f"model='tyler' has no maximum, since at least {share:.1%} of the rows of X, such "
                f"as row {row}, lie within k={k} or fewer "
                f"dimensions, without noise; drop those rows, lower k, {_CURE}"
            )
