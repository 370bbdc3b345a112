"""The checks of `scale`, `sample_weight` and `missing`."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names, by_name, finite_array, named, row_labels, warn
from stiefel_spca.data.holes.table import Incomplete
from stiefel_spca.data.table import Table, Terms


def fits_missing(missing: Any) -> bool:
    """Whether `missing` asks for holes to be fitted."""
    return named({"refuse": False, "fit": True}, missing, "missing")


def given_scale(scale: Any, p: int, names: Names) -> Array | None:
    """The (p,) scales if they are given as numbers; None for True or False."""
    if isinstance(scale, bool | np.bool_):
        return None
    cure = f"pass True, False or a positive number for each of the {p} columns"
    if scale is None or isinstance(scale, str):
        raise ValueError(f"scale={scale!r} is not valid; {cure}")
    scales = finite_array(by_name(scale, names, "scale"), "scale")
    if scales.shape != (p,) or scales.dtype.kind == "c":
        raise ValueError(f"scale is {scales.dtype} of shape {scales.shape}; {cure}")
    if scales.min() <= 0:
        column = int(scales.argmin())
        name = "" if names is None else f" ({names[column]!r})"
        raise ValueError(f"scale is {scales.min():g} for column {column}{name}; {cure}")
    return scales


def with_weights(table: Table, sample_weight: Any, X: Any) -> Table:
    """Newly read samples under the user's weights, and with the count that those are worth."""
    if sample_weight is None:
        return table
    weights = finite_array(sample_weight, "sample_weight")
    cure = f"pass a number, zero or more, for each of the {table.n} rows of X"
    if weights.shape != (table.n,) or weights.dtype.kind == "c":
        raise ValueError(f"sample_weight is {weights.dtype} of shape {weights.shape}; {cure}")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is {weights.min():g} at row {weights.argmin()}; {cure}")
    if not weights.any():
        raise ValueError("sample_weight is all zero; give some rows a weight above zero")
    weights = weights[_row_order(sample_weight, X)]
    shares = weights / weights.max()
    is_whole = np.array_equal(weights, weights.round())
    table.count = float(weights.sum() if is_whole else shares.sum() ** 2 / (shares @ shares))
    return table.weighted(shares)


def without_empty_rows(source: Table, k: int, names: Names) -> Table:
    """Check that the rows and columns have enough cells. A row with none gets no weight."""
    weights = np.ones(source.n) if source.weights is None else source.weights

    def kernel(strip: Any) -> Terms:
        return [strip.present], np.count_nonzero(~strip.holes[weights[strip.span] > 0], axis=0)

    in_rows, in_columns = Incomplete(source, k, names).reduce(kernel)
    in_rows, column = np.concatenate(in_rows), int(in_columns.argmin())
    name = f"column {column}" + ("" if names is None else f" ({names[column]!r})")
    if in_columns[column] == 0:
        raise ValueError(f"{name} of X has no cell that is present; drop it")
    if in_columns[column] < min(k + 2, np.count_nonzero(weights * in_rows)):
        warn(
            f"{name} of X has too few cells ({in_columns[column]}) to fix its centre and k={k} "
            "loadings; drop such columns, or lower k"
        )
    if (few := np.flatnonzero((in_rows < k) & (weights > 0))).size:
        warn(
            f"X has rows with too few cells to fix k={k} scores ({few.size}, from row {few[0]}), "
            "so theirs shrink towards zero, and empty rows are left out; drop them, or lower k"
        )
    kept = source.weighted(1.0 * (in_rows > 0))
    kept.count = source.count * (1 - weights @ (in_rows == 0) / source.n)
    return kept


def _row_order(sample_weight: Any, X: Any) -> Array | slice:
    """Where the weight of each row lies, if both come with an index from pandas."""
    if not (hasattr(X, "iloc") and hasattr(sample_weight, "iloc")):
        return slice(None)
    rows, labels = X.index, sample_weight.index
    if rows.equals(labels):
        return slice(None)
    if rows.is_unique and labels.is_unique and rows.isin(labels).all():
        return np.asarray(labels.get_indexer(rows))
    if row_labels(X) is None or row_labels(sample_weight) is None:
        return slice(None)
    raise ValueError(
        "the index of sample_weight differs from that of X; give each row once, or pass a plain "
        "array in the order of the rows"
    )
