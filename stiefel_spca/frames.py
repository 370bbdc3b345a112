"""Labelled containers: frames of any library, AnnData, and the DataArray of xarray.

They are recognised by their attributes, so that none of those libraries is imported.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stiefel_spca.devices import is_foreign, taken

Names = tuple[Any, ...] | None


def as_frame(values: Any) -> Any:
    """The narwhals view of a frame, eager or lazy; None for anything else, or if names repeat."""
    if not _has(values, "columns"):
        return None
    import narwhals

    if _has(values, "to_struct_array") and not _has(values, "to_batches"):
        import pyarrow

        values = pyarrow.table(values)  # narwhals knows Arrow's Table, but not its RecordBatch
    try:
        return narwhals.from_native(values)
    except (TypeError, narwhals.exceptions.DuplicateError):
        return None


def is_lazy(values: Any) -> bool:
    """Whether it is a lazy frame: a query that has yet to be run."""
    return hasattr(as_frame(values), "collect")


def is_dataset(values: Any) -> bool:
    """Whether it is a Dataset of xarray, which holds several arrays."""
    return _has(values, "data_vars")


def unwrapped(values: Any, argument: str) -> Any:
    """The dense, sparse or Dask array inside an AnnData or a DataArray; anything else as it is."""
    if _is_data_array(values):
        return values.data
    if not _is_anndata(values):
        return values
    matrix = values.X
    if matrix is None:
        raise ValueError(
            f"{argument} is an AnnData without a matrix X; set {argument}.X to one of its layers, "
            f"{list(values.layers)}"
        )
    return matrix.to_memory() if _has(matrix, "to_memory") else matrix  # sparse, and still on disk


def as_numpy(values: Any) -> Any:
    """Like `numpy.asarray`, but the nulls of a dictionary-encoded Arrow column stay missing."""
    if _is_arrow_table(values) and values.num_columns:
        return np.stack([as_numpy(column) for column in values.columns], axis=1)
    if _has(values, "null_count") and _has(getattr(values, "type", None), "index_type"):
        values = values.cast(values.type.value_type)
    return np.asarray(values)


def column_names(values: Any) -> Names:
    """The names of the variables, which lie along the second axis; None if there are none."""
    if _is_anndata(values):
        return tuple(values.var_names)
    if _is_data_array(values):
        index = _index_along(values, 1)
        return None if index is None else tuple(index)
    if _is_arrow_table(values):
        return tuple(values.column_names)
    return tuple(values.columns) if _has(values, "columns") else None


def row_index(values: Any) -> Any:
    """The pandas index of the first axis; None for a container that has none."""
    if _is_anndata(values):
        return values.obs_names
    if _is_data_array(values):
        return _index_along(values, 0)
    return values.index if _is_pandas(values) else None


def row_labels(values: Any) -> Names:
    """The keys of a dict, or the index of the rows unless it is pandas's default of 0, 1, 2, ..."""
    if isinstance(values, Mapping):
        return tuple(values)
    index = row_index(values)
    if index is None:
        return None
    is_default = type(index).__name__ == "RangeIndex" and index.start == 0 and index.step == 1
    return None if is_default else tuple(index)


def row_annotations(values: Any) -> Mapping[Any, Any]:
    """What an AnnData or a DataArray records of each row beside its numbers, by name."""
    if _is_anndata(values):
        return dict(getattr(values, "obs", {}).items())
    if _is_data_array(values):
        return {name: each for name, each in values.coords.items() if each.dims == values.dims[:1]}
    return {}


def temporal_columns(values: Any) -> list[Any]:
    """The names of a frame's columns of dates, times or durations."""
    frame = as_frame(values)
    if frame is None:
        return []
    return [name for name, kind in frame.schema.items() if kind.is_temporal()]


def index_columns(values: Any) -> list[Any]:
    """The columns in which an Arrow table, or a frame made from one, holds an index of pandas."""
    names = column_names(values) or ()
    recorded = values.schema.pandas_metadata if _is_arrow_table(values) else None
    listed = recorded["index_columns"] if recorded else []
    return [name for name in names if name in listed or str(name).startswith("__index_level_")]


def columns_at(values: Any, places: Sequence[int]) -> Any:
    """The same kind of table, with some of its columns."""
    if _is_arrow_table(values):
        return values.select(list(places))
    if _is_pandas(values):
        return values.iloc[:, list(places)]
    frame = as_frame(values)
    return values[:, list(places)] if frame is None else frame[:, list(places)].to_native()


def rows_at(values: Any, rows: Any) -> Any:
    """The same kind of table, with some of its rows."""
    if _is_arrow_table(values) or _is_pandas(values):  # their names may repeat
        return values.take(np.asarray(rows))
    if is_foreign(values):
        return taken(values, np.asarray(rows))
    frame = as_frame(values)
    return values[rows] if frame is None else frame[np.asarray(rows)].to_native()


def _has(values: Any, attribute: str) -> bool:
    """Whether the class has the attribute. An instance of a frame also has one for each column."""
    return hasattr(type(values), attribute)


def _is_pandas(values: Any) -> bool:
    return _has(values, "iloc")


def _is_anndata(values: Any) -> bool:
    if _has(values, "__dask_graph__"):
        return False  # a delayed value of Dask offers every attribute
    return hasattr(values, "var_names") and hasattr(values, "obs_names")


def _is_data_array(values: Any) -> bool:
    return _has(values, "coords") and _has(values, "dims") and not is_dataset(values)


def _is_arrow_table(values: Any) -> bool:
    """A Table or a RecordBatch."""
    return _has(values, "column_names") and _has(values, "columns")


def _index_along(array: Any, axis: int) -> Any:
    return array.indexes.get(array.dims[axis]) if axis < array.ndim else None
