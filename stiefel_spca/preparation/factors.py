"""The columns of a frame that hold no numbers, each read as codes and levels."""

import datetime
import re
from collections.abc import Mapping, Sequence
from numbers import Number, Real
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import refuse_lazy_frame
from stiefel_spca.devices import to_host
from stiefel_spca.frames import as_frame, column_names

NUMBERS, LEVELS, DATES = "numbers", "levels", "dates"
_FEW = 10  # up to this many levels may be categories, even if most of them occur only once


class Factor(NamedTuple):
    """A categorical column."""

    codes: Array  # (n,): each row's place among the levels, or −1 if its cell is missing
    levels: Sequence[Any]
    is_ordered: bool = False

    @classmethod
    def of(cls, cells: Sequence[Any], order: Sequence[Any] = (), ordered: bool = False) -> "Factor":
        """The levels in a declared `order`, or else sorted. Unused ones stay only if `ordered`."""
        distinct = dict.fromkeys(cells)
        found = [cell for cell in distinct if not _is_missing(cell)]
        declared = [level for level in order if ordered or level in distinct]
        levels = [*declared, *sorted(set(found) - set(declared), key=naturally)]
        places = dict.fromkeys(distinct, -1) | {level: j for j, level in enumerate(levels)}
        return cls(np.fromiter(map(places.__getitem__, cells), int, len(cells)), levels, ordered)

    @property
    def is_identifier(self) -> bool:
        """Whether it has nearly a level for each row."""
        present = self.codes[self.codes >= 0]
        count = len(np.unique(present))
        is_many = count > _FEW or 2 < count == len(self.codes)
        return is_many and 2 * count > len(present) and not self.is_ordered


def naturally(value: Any) -> tuple[bool, list[Any], str]:
    """The key by which numbers sort first, and "dose 2" precedes "dose 10"."""
    if isinstance(value, Real):
        return False, [value], ""
    parts = re.split(r"(\d+(?:\.\d+)?)", str(value).casefold())
    return True, [float(part) if j % 2 else part for j, part in enumerate(parts)], str(value)


def as_table(X: Any) -> Any:
    """A frame as it is, and rows in any other container as an array in which text stays text."""
    refuse_lazy_frame(X, "X")
    X = to_host(X)
    if as_frame(X) is not None:
        return X
    if column_names(X) is not None:
        raise ValueError("categories needs a data frame whose columns each have their own name")
    if np.ma.isMaskedArray(X):
        X = X.tolist()  # which has None in the masked cells
    array = X if isinstance(X, np.ndarray) else np.array(X, object, ndmin=1)
    if array.ndim != 2 or not array.size or array.dtype.kind == "c":
        raise ValueError(
            f"categories needs a data frame, or a real array of shape (n, p) in memory, and X is "
            f"no such {type(X).__name__}; convert it"
        )
    return array


def contents_of(table: Any) -> list[str]:
    """Whether each column holds NUMBERS, LEVELS or DATES."""
    frame = as_frame(table)
    if frame is None and table.dtype.kind in "iuf":
        return [NUMBERS] * table.shape[1]
    if frame is None:
        return [_content_of(column.tolist()) for column in table.T]
    contents = []
    for name, kind in frame.schema.items():
        if kind.is_numeric() or kind.is_temporal():
            contents.append(NUMBERS if kind.is_numeric() else DATES)
        elif type(kind).__name__ in ("Object", "Unknown"):
            contents.append(_content_of(frame.get_column(name).to_list()))
        else:
            contents.append(LEVELS)
    return contents


def factors_at(table: Any, places: Sequence[int]) -> list[Factor]:
    """Some columns as factors. They are ordered if pandas or Arrow says so, or they are an Enum."""
    frame = as_frame(table)
    if frame is None:
        return [Factor.of(table[:, j].tolist()) for j in places]
    columns = [frame.get_column(frame.columns[j]) for j in places]
    return [Factor.of(column.to_list(), *_declared(column)) for column in columns]


def with_cells(table: Any, cells: Mapping[int, tuple[Array, Sequence[Any]]]) -> Any:
    """A copy of a table in which, for each column given, some rows have other values."""
    import narwhals

    frame = as_frame(table)
    if frame is None:
        array = table.astype(float if table.dtype.kind in "iuf" else object)
        for j, (rows, values) in cells.items():
            array[rows, j] = values
        return array
    changed = []
    for j, (rows, values) in cells.items():
        column = frame.get_column(frame.columns[j])
        own = np.fromiter(column.to_list(), object, len(column))
        own[rows] = values
        new = narwhals.new_series(column.name, own.tolist(), backend=frame.implementation)
        if set(values) <= set(_declared(column)[0]):
            new = _like(column, new)
        changed.append(new)
    return (frame.with_columns(changed) if changed else frame.clone()).to_native()


def _like(column: Any, new: Any) -> Any:
    """A series with the categories of another."""
    import narwhals

    if not column.implementation.is_pandas_like():
        return new.cast(column.dtype)
    return narwhals.from_native(new.to_native().astype(column.to_native().dtype), series_only=True)


def _declared(column: Any) -> tuple[list[Any], bool]:
    """The categories that the dtype of a series lists, if any, and whether they are ordered."""
    native = column.to_native()
    if hasattr(getattr(native, "type", None), "index_type"):  # a dictionary of Arrow
        return native.combine_chunks().dictionary.to_pylist(), native.type.ordered
    if hasattr(getattr(native, "dtype", None), "ordered"):  # a categorical of pandas
        return native.dtype.categories.tolist(), bool(native.dtype.ordered)
    if type(column.dtype).__name__ == "Enum":
        return list(column.dtype.categories), True
    return [], False


def _content_of(cells: Sequence[Any]) -> str:
    kinds = {type(cell) for cell in cells if not _is_missing(cell)}
    if all(issubclass(kind, Number) and kind is not bool for kind in kinds):
        return NUMBERS
    return DATES if all(issubclass(kind, datetime.date) for kind in kinds) else LEVELS


def _is_missing(cell: Any) -> bool:
    """None, empty text, NaN, or the NA or the NaT of pandas."""
    return cell is None or type(cell).__name__ == "NAType" or cell != cell or cell == ""
