"""The sheet of a frame or an array. Its columns are set aside by the rules for those of a file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.roles import are_dates, role_of_numbers, role_of_text
from stiefel_spca.analysis.sheet import Aside, Sheet
from stiefel_spca.analysis.times import time_columns
from stiefel_spca.checks import numeric_array, refuse_lazy_frame
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.devices import to_host
from stiefel_spca.files import require
from stiefel_spca.frames import (
    as_frame,
    column_names,
    columns_at,
    row_annotations,
    row_index,
    row_labels,
    unwrapped,
)
from stiefel_spca.preparation.factors import (
    DATES,
    NUMBERS,
    Factor,
    as_table,
    contents_of,
    factors_at,
)


def sheet_of(X: Any, asked: Mapping[str, Any], keep: Any) -> Sheet:
    """The sheet of X. `asked` gives, for each reason, the columns that the user sets aside."""
    table = _as_columns(X)
    names = column_names(table)
    keys = names or range(table.shape[1])
    headings = [str(key) if names else f"column {key + 1}" for key in keys]
    if len(set(headings)) < len(headings):
        raise ValueError("X has columns of the same name; give each its own")
    first_line = 1 if names is None else 2  # as in a CSV file
    sheet = Sheet(
        np.empty(0),
        headings,
        names is not None,
        np.arange(len(table)) + first_line,
        headings=headings,
        keys=dict(zip(headings, keys, strict=True)),
        index=row_index(X),
    )
    try:
        reasons = {name: why for why, some in asked.items() for name in sheet.headings_of(some)}
        wanted = sheet.headings_of(keep)
    except ValueError as error:
        raise ValueError(f"X: {error}") from None
    if names is None and table.dtype.kind in "biufc" and not reasons:
        return replace(sheet, values=table)

    contents = contents_of(table)
    numeric = [j for j, content in enumerate(contents) if content == NUMBERS]
    others = [j for j, content in enumerate(contents) if content != NUMBERS]
    numbers = np.empty((len(table), 0))
    if numeric:
        numbers = numeric_array(columns_at(table, numeric), "X", missing=True)[0]
    values = np.full(table.shape, np.nan, np.result_type(numbers, float))
    values[:, numeric] = numbers
    factors = dict(zip(others, factors_at(table, others), strict=True))
    with np.errstate(over="ignore", invalid="ignore"):
        times = time_columns(values.real, headings) if names else {}

    aside = _labels_of_rows(X, headings)
    chosen: list[int] = []
    for j, name in enumerate(headings):
        if j in factors:
            if name in wanted:
                raise ValueError(f"column {name!r} of X holds no numbers; list it in categories")
            column = _of_factor(factors[j], is_date=contents[j] == DATES)
            aside[name] = column._replace(reason=reasons.get(name, column.reason))
            continue
        reason = reasons.get(name)
        if reason is None and np.isnan(values[:, j]).all():
            reason = "empty"
        elif reason is None and names and name not in wanted and np.isfinite(values[:, j]).any():
            leading = not chosen and all(each.reason != "dates" for each in aside.values())
            reason = role_of_numbers(values.real, j, name, times.get(j), leading=leading)
        if reason is None:
            chosen.append(j)
        else:
            aside[name] = Aside.of_numbers(reason, values[:, j].real)
    variables = [headings[j] for j in chosen]
    return replace(sheet, values=values[:, chosen], variables=variables, aside=aside)


def _as_columns(X: Any) -> Any:
    """A frame, or an array in memory. What an AnnData or a DataArray says of its rows joins it."""
    refuse_lazy_frame(X, "X")
    if as_frame(X) is not None:
        return X
    matrix = to_host(unwrapped(X, "X"))
    names = column_names(X)
    if issparse(matrix) or hasattr(matrix, "__dask_graph__"):
        raise ValueError(
            "analyse takes a frame or a dense array in memory; convert X, or pass it to robust_pca"
        )
    if names is not None:
        frame = require("pandas").DataFrame(np.asarray(matrix), row_index(X), names)
        notes = {name: each for name, each in row_annotations(X).items() if name not in names}
        return frame.assign(**{str(name): _as_notes(each) for name, each in notes.items()})
    if np.asarray(matrix).dtype.kind in "OUS":
        return as_table(matrix)
    array = numeric_array(matrix, "X", missing=True)[0]
    read_rows(array, missing=True)  # which refuses any other shape
    return array


def _as_notes(annotation: Any) -> Array:
    """An annotation of the rows as text, so that it is never fitted unasked."""
    return np.array(_as_text(np.asarray(annotation).tolist()), object)


def _labels_of_rows(X: Any, headings: list[str]) -> dict[str, Aside]:
    """The index as a column, unless it only counts the rows."""
    labels = row_labels(X)
    if labels is None:
        return {}
    name = str(getattr(row_index(X), "name", None) or "row")
    if name in headings:
        name += "_"
    cells = _as_text(labels)
    return {name: Aside("dates" if are_dates(set(cells)) else "identifiers", cells, None, [])}


def _of_factor(factor: Factor, *, is_date: bool) -> Aside:
    levels = [*factor.levels, None]
    words = _as_text(levels)
    values = [levels[code] for code in factor.codes.tolist()]
    cells = [words[code] for code in factor.codes.tolist()]
    reason = (
        "dates" if factor.levels and (is_date or are_dates(words[:-1])) else role_of_text(cells)
    )
    return Aside(reason, cells, None, factor.levels, factor.is_ordered, values)


def _as_text(values: Any) -> list[str]:
    """Values as text: empty if missing, and for a date at midnight without the time."""
    return ["" if x is None or x != x else str(x).removesuffix(" 00:00:00") for x in values]
