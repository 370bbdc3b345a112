"""Minimising the quadratic majoriser −tr(VᴴM(U)V), M(U) = mean w_i x_i x_iᴴ, in three ways.

They take the same step in exact arithmetic, and differ in what they decompose.
"""

from collections.abc import Callable, Iterator

import numpy as np

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.data import Table
from stiefel_spca.models.fits.protocols import Reweighted
from stiefel_spca.numerics.lanczos import leading_eigenpairs, top_eigenvectors

# The leading subspace for some weights, given the current point and how accurate it has to be.
Decomposition = Callable[[Array, Array, float], Array]

_RESOLVED = 1e-8  # LAPACK leaves too few digits in an eigenvalue below this share of the largest


def reweighted_steps(
    fit: Reweighted, point: Array, decompose: Decomposition
) -> Iterator[tuple[Array, float]]:
    """Each new point, with the relative change in the weights that led to it."""
    previous, accuracy = None, 1.0
    while accuracy > fit.table.precision:
        weights = fit.weights_at(point)
        change = 1.0 if previous is None else norm(weights - previous) / (norm(weights) or 1.0)
        # There is no use in solving a step much more exactly than the weights are known.
        accuracy = max(min(accuracy / 2, change / 10, 1e-2), accuracy / 1e3)
        point, previous = decompose(weights, point, accuracy), weights
        yield point, change


def by_sample_gram(table: Table, k: int) -> Decomposition:
    """For n < p: singular vectors from the n×n Gram matrix of the samples, formed once."""
    field, columns = table.field, table.factor()
    gram = dagger(columns) @ columns

    def decompose(weights: Array, point: Array, accuracy: float) -> Array:
        roots = field.spread(np.sqrt(weights)[:, None])
        values, vectors = top_eigenvectors(field, roots * gram * roots.T, k)
        if values[-1] < _RESOLVED * values[0]:
            return by_lanczos(table, k)(weights, point, accuracy)
        vectors = roots * vectors
        lengths = np.sqrt(np.abs(np.vecdot(vectors.T, (gram @ vectors).T)))
        return field.polar(columns @ (vectors / np.maximum(lengths, 1e-8 * lengths[0] or 1.0)))

    return decompose


def by_scatter(table: Table, k: int) -> Decomposition:
    """Eigenvectors of M, written out."""

    def decompose(weights: Array, point: Array, accuracy: float) -> Array:
        scatter = table.field.fold(table.weighted(weights).real_gram())
        values, vectors = top_eigenvectors(table.field, scatter, k)
        if values[-1] < _RESOLVED * values[0]:
            return by_lanczos(table, k)(weights, point, accuracy)
        return vectors

    return decompose


def by_lanczos(table: Table, k: int) -> Decomposition:
    """Eigenvectors of M, from its products."""

    def decompose(weights: Array, point: Array, accuracy: float) -> Array:
        return leading_eigenpairs(
            table.field,
            table.weighted(weights).product,
            table.p,
            k,
            tolerance=accuracy,
            most_products=200,
            precision=table.precision,
            start=point,
        ).vectors

    return decompose
