"""The span of loadings that need not be orthonormal."""

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger


def span_of(field: Field, loadings: Array) -> Array:
    """An orthonormal basis of the span of the loadings. A zero matrix is returned as it is."""
    gram = dagger(loadings) @ loadings
    if np.abs(gram - np.eye(len(gram))).max() < 1e-13 or not gram.any():
        return loadings
    values, vectors = field.eigh(gram)
    spanning = np.flatnonzero(values > 1e-14 * values[0])
    return field.polar(loadings @ field.columns(vectors, spanning))
