"""Names for the columns of loadings and scores, and a class or a number for each row."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stiefel_spca.algebra import REAL, Array, field_of
from stiefel_spca.checks import order_by_row
from stiefel_spca.files import require
from stiefel_spca.frames import Names, column_names, columns_at, row_annotations, rows_at
from stiefel_spca.plots.scores import Colouring


def real_columns(array: Array) -> tuple[list[str], Array]:
    """Loadings or scores as a real table: PC1, PC2, or PC1_r, PC1_i, and so on for each part."""
    field = field_of(array)
    parts = [""] if field.beta == 1 else [f"_{part}" for part in "rijk"[: field.beta]]
    names = [f"PC{j + 1}{part}" for j in range(array.shape[1]) for part in parts]
    return names, field.loadings_to_parts(array).reshape(len(array), -1)


def heights_of(array: Array) -> Array:
    """Real entries as they are, and the moduli of others."""
    field = field_of(array)
    return array if field is REAL else np.linalg.norm(field.loadings_to_parts(array), axis=-1)


def frame_of(array: Array, index: Any) -> Any:
    """A copy of loadings or scores in pandas, which has no quaternions: those go part by part."""
    names = [f"PC{j + 1}" for j in range(array.shape[1])]
    if array.ndim == 3:
        names, array = real_columns(array)
    return require("pandas").DataFrame(array, index=index, columns=names, copy=True)


def split_color(X: Any, color: Any, fitted: Names) -> tuple[Any, Any, str | None]:
    """X without a column that only colours it, the colours in the order of its rows, their name."""
    if np.isscalar(color) and color in row_annotations(X):
        return X, row_annotations(X)[color], str(color)
    if np.isscalar(color):
        names = column_names(X) or ()
        if color not in names:
            raise ValueError(
                f"color={color!r} is not a column of X; pass a column's name, or a class or a "
                "number for each row"
            )
        rest = [j for j, name in enumerate(names) if name != color or name in (fitted or ())]
        column = columns_at(X, [names.index(color)])
        return columns_at(X, rest), _only_column(column), str(color)
    name = getattr(color, "name", None)
    if isinstance(color, Mapping):
        color = require("pandas").Series(color)
    order = order_by_row(color, X, "color")
    if not isinstance(order, slice):
        color = rows_at(color, order)
    return X, color, None if name is None else str(name)


def _only_column(table: Any) -> Any:
    """A frame's column keeps its categories; that of another container is a plain array."""
    if hasattr(type(table), "columns"):
        return table[(column_names(table) or ())[0]]
    return table.to_pandas() if hasattr(table, "to_pandas") else table.to_df()


def colouring_of(color: Any, name: str | None, n: int) -> Colouring:
    """A Python value for each of n rows, and the order of any categories of pandas or polars."""
    order = getattr(getattr(color, "dtype", None), "categories", ())
    values = color.to_pylist() if hasattr(color, "to_pylist") else color
    values = np.asarray(values, dtype=object)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"color has shape {values.shape}; pass a class or a number for each of the {n} rows"
        )
    plain = [
        None if type(value).__name__ == "NAType" or value != value else value
        for value in values.ravel()
    ]
    return Colouring(plain, name, list(order) if isinstance(order, Iterable) else [])
