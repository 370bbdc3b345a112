"""What a fit leaves of each cell."""

from typing import Any

from stiefel_spca.algebra import Array
from stiefel_spca.checks import column_names, order_by_name
from stiefel_spca.data import Block, Layout
from stiefel_spca.data.storage.reading import read_rows


def residuals_of(X: Any, layout: Layout, loadings: Array) -> Any:
    """X less its projection on the subspace, in the units and the order of its own columns."""
    fitted = layout.inverse_transform(layout.transform(X, loadings), loadings)
    field, order = layout.field, order_by_name(layout.feature_names, column_names(X), "X")
    if fitted.ndim == 4:  # images
        return X - fitted

    def written_out(block: Block) -> Array:
        return field.parts_to_loadings(block.dense().reshape(block.height, -1, field.beta))

    table = read_rows(X, field, holes=layout.fits_missing)[0]
    rows = table.map_rows(written_out, layout.center.shape, layout.center.dtype)
    return (rows - fitted[:, order]).astype(fitted.dtype, copy=False)
