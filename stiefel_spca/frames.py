"""Frames of any library, through narwhals, and the labels of pandas, which it does not know."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Names = tuple[Any, ...] | None


def as_frame(values: Any) -> Any:
    """The narwhals view of a frame, eager or lazy; None for anything else, or if names repeat."""
    if not hasattr(type(values), "columns"):
        return None
    import narwhals

    try:
        return narwhals.from_native(values)
    except (TypeError, narwhals.exceptions.DuplicateError):
        return None


def is_lazy(values: Any) -> bool:
    """Whether it is a query, and not yet a table."""
    return hasattr(as_frame(values), "collect")


def is_indexed(values: Any) -> bool:
    """Whether it is a frame or a series of pandas, whose rows have labels."""
    return hasattr(values, "iloc")


def is_annotated(values: Any) -> bool:
    """Whether it is an AnnData, which stands for its `X` under its `var_names`."""
    return not hasattr(type(values), "__dask_graph__") and hasattr(values, "var_names")


def column_names(values: Any) -> Names:
    """Those of a frame, or the variables of an AnnData; None for anything else."""
    if is_annotated(values):
        return tuple(values.var_names)
    # An Arrow table's columns are its data, and names may repeat, which narwhals refuses.
    held = (name for name in ("column_names", "columns") if hasattr(type(values), name))
    return next((tuple(getattr(values, name)) for name in held), None)


def row_labels(values: Any) -> Names:
    """The keys of a dict, or the index of a pandas object unless it merely numbers the rows."""
    if isinstance(values, Mapping):
        return tuple(values)
    index = (
        values.index if is_indexed(values) else values.obs_names if is_annotated(values) else None
    )
    return None if index is None or type(index).__name__ == "RangeIndex" else tuple(index)


def temporal_columns(values: Any) -> list[Any]:
    """The names of a frame's columns of dates, times or durations."""
    frame = as_frame(values)
    return (
        [] if frame is None else [name for name, kind in frame.schema.items() if kind.is_temporal()]
    )


def columns_at(values: Any, places: Sequence[int]) -> Any:
    """The same kind of table, with some of its columns."""
    frame = as_frame(values)
    return values[:, list(places)] if frame is None else frame[:, list(places)].to_native()


def rows_at(values: Any, rows: Any) -> Any:
    """The same kind of table, with some of its rows."""
    frame = as_frame(values)
    return values[rows] if frame is None else frame[np.asarray(rows)].to_native()
