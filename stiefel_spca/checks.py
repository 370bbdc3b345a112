"""Checks of arguments. Each returns plain values, or raises an error that names the cause."""

import inspect
import traceback
import warnings
from collections.abc import Mapping
from itertools import takewhile
from numbers import Integral, Number, Real
from typing import Any, TypeVar

import numpy as np

from stiefel_spca.algebra import Array, Field, norm
from stiefel_spca.devices import to_host
from stiefel_spca.frames import Names as Names
from stiefel_spca.frames import as_numpy, is_dataset, is_lazy, row_index, temporal_columns
from stiefel_spca.frames import column_names as column_names
from stiefel_spca.frames import row_labels as row_labels

T = TypeVar("T")
Seed = int | np.random.Generator | None
_FOR_MISSING = (
    'fit with missing="fit" where the model takes it, or fill the cell in or drop that row'
)


def order_by_name(labels: Names, names: Names, argument: str) -> Array | slice:
    """Where each of the data's column `names` lies among the `labels`, if both exist."""
    if labels is None or names is None or labels == names:
        return slice(None)
    places = {label: place for place, label in enumerate(labels)}
    if places.keys() != set(names) or not len(places) == len(names) == len(labels):
        missing = [name for name in names if name not in places]
        extra = sorted(places.keys() - set(names), key=str)
        raise ValueError(
            f"the labels of {argument} differ from the data's columns (missing: {missing[:5]}, "
            f"unexpected: {extra[:5]}); give each column once, or pass a plain array in their order"
        )
    return np.array([places[name] for name in names])


def by_name(values: Any, names: Names, argument: str) -> Any:
    """One entry or row for each column of the data: in their order if labelled, else as given."""
    labels = row_labels(values)
    if labels is None:
        return values
    plain = list(values.values()) if isinstance(values, Mapping) else values
    return np.asarray(plain)[order_by_name(labels, names, argument)]


def order_by_row(values: Any, X: Any, argument: str, *, strict: bool = True) -> Array | slice:
    """Where the value for each row of X lies among the `values`, if both have an index.

    Indexes that do not match are refused. Without `strict`, rows are instead paired by position if
    either index is the default 0, 1, 2, ...
    """
    rows, labels = row_index(X), row_index(values)
    if rows is None or labels is None or rows.equals(labels):
        return slice(None)
    has_labels = row_labels(values) is not None
    # Labels that repeat, as after pandas.concat, are not positions in a default index.
    if labels.is_unique and rows.isin(labels).all() and (rows.is_unique or has_labels):
        return np.asarray(labels.get_indexer(rows))
    if not strict and (not has_labels or row_labels(X) is None):
        return slice(None)
    raise ValueError(
        f"the index of {argument} differs from that of X; give each row once, or pass a plain "
        "array in the order of the rows"
    )


def row_weights(sample_weight: Any, X: Any, n: int) -> Array:
    """The (n,) weights in the order of the rows of X: none negative, and not all zero."""
    weights = finite_array(sample_weight, "sample_weight")
    cure = f"pass a number, zero or more, for each of the {n} rows of X"
    if weights.shape != (n,) or weights.dtype.kind == "c":
        raise ValueError(f"sample_weight is {weights.dtype} of shape {weights.shape}; {cure}")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is {weights.min():g} at row {weights.argmin()}; {cure}")
    if not weights.any():
        raise ValueError("sample_weight is all zero; give some rows a weight above zero")
    return weights[order_by_row(sample_weight, X, "sample_weight", strict=False)]


def refuse_lazy_frame(values: Any, argument: str) -> None:
    """Refuse a lazy frame, a Dask frame or a Dataset of xarray, and say how to convert it."""
    kind = type(values)
    if is_dataset(values):
        raise ValueError(
            f"{argument} is a Dataset; pass one of its arrays, or {argument}.to_dataarray().T to "
            "take each of them as a variable"
        )
    if hasattr(kind, "to_dask_array"):
        raise ValueError(
            f"{argument} is a Dask {kind.__name__}; pass {argument}.to_dask_array(lengths=True), "
            f"or {argument}.compute() if it fits in memory"
        )
    if is_lazy(values):
        raise ValueError(f"{argument} is a {kind.__name__}; pass {argument}.collect()")


def numeric_array(values: Any, argument: str, *, missing: bool = False) -> tuple[Array, Names]:
    """An array of numbers, uncopied where possible, and its column names if it had any.

    With `missing`, masked and null cells become NaN.
    """
    refuse_lazy_frame(values, argument)
    values = to_host(values)
    names = column_names(values)
    # Converting a whole frame can turn dates into numbers, so they are caught by dtype first.
    for name in temporal_columns(values):
        raise ValueError(f"column {name!r} of {argument} holds dates or times; drop it")
    if np.ma.is_masked(values) and missing:
        values = np.where(values.mask, np.nan, values.data)
    if np.ma.is_masked(values):
        position = np.argwhere(np.ma.getmaskarray(values))[0]
        cure = _FOR_MISSING if argument == "X" else "pass finite numbers"
        raise ValueError(f"{argument} is masked at {cell(position, names)}; {cure}")
    try:
        array = values if isinstance(values, np.memmap) else as_numpy(values)
    except ValueError as error:
        raise ValueError(f"{argument} has rows of different lengths; make them equal") from error
    if "quaternion" in array.dtype.name:
        raise ValueError(
            f"{argument} has a quaternion dtype; pass real parts of shape (n, p, 4), "
            f"such as quaternion.as_float_array({argument})"
        )
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        array = np.asarray(values, dtype=object)  # one word turns a whole list into text
    if array.dtype.kind == "O":
        array = _from_objects(nulls_as_nan(array) if missing else array, names, argument)
    if array.dtype.kind not in "biufc":
        raise ValueError(
            f"{argument} has dtype {array.dtype}, which holds text, dates or records; "
            "pass an array of numbers"
        )
    return array, names


def finite_array(values: Any, argument: str) -> Array:
    """A small array of numbers, copied in double precision and free of NaN and inf."""
    array, names = numeric_array(values, argument)
    if not np.isfinite(array).all():
        position = np.argwhere(~np.isfinite(array))[0]
        raise not_finite(argument, array[tuple(position)], position, names)
    return np.array(array, dtype=complex if array.dtype.kind == "c" else float)


def number(value: Any, argument: str, *, zero: bool = False) -> float:
    """A finite number above zero, or at zero if `zero` allows it."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and np.isfinite(float(value)) and (value > 0 or (zero and value == 0))):
        bound = "zero or more" if zero else "above zero"
        raise ValueError(f"{argument}={value!r} is not valid; pass a finite number, {bound}")
    return float(value)


def whole_number(value: Any, argument: str, least: int = 1) -> int:
    """An integer that is at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{argument}={value!r} is not valid; pass an integer, {least} or more")
    return int(value)


def flag(value: Any, argument: str) -> bool:
    """True or False. Other truthy or falsy values, such as 1 or "no", are refused."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{argument}={value!r} is not valid; pass True or False")
    return bool(value)


def generator(seed: Any) -> np.random.Generator:
    """The source of randomness that `seed` stands for."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"seed={seed!r} is not valid; pass an integer, 0 or more, or a numpy.random.Generator"
        ) from None


def share(value: Any, argument: str) -> float:
    """A number strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(
            f"{argument}={value!r} is not valid; pass a share between 0 and 1 (10% is 0.1)"
        )
    return float(value)


def named(choices: Mapping[str, T], name: Any, argument: str) -> T:
    """The choice of this name, in any letter case and with _ for -."""
    key = name.lower().replace("_", "-") if isinstance(name, str) else ""
    if key not in choices:
        raise ValueError(f"{argument}={name!r} is unknown; use one of {', '.join(choices)}")
    return choices[key]


def as_matrix(
    values: Any, argument: str, field: Field, p: int, k: int | None, *, finite: bool = True
) -> Array:
    """The matrix form of (p, k) loadings or of a point; with k None, of any number of columns."""
    array = finite_array(values, argument) if finite else numeric_array(values, argument)[0] + 0.0
    is_complex = array.dtype.kind == "c"
    copies = field.multiplicity
    is_quaternion = copies == 2
    if is_complex and field.beta == 1:
        raise ValueError(f"{argument} is complex, but the data is real; pass a real array")
    given = array.shape[1] if array.ndim > 1 else 1
    loadings_shape = (p, k or given, 4) if is_quaternion else (p, k or given)
    if array.shape == loadings_shape and not (is_complex and is_quaternion):
        return field.to_matrix(array)
    point_shape = (copies * p, copies * (k or given // copies))
    if array.shape != point_shape:
        point = f", or {point_shape} as a complex adjoint" if is_quaternion else ""
        raise ValueError(
            f"{argument} has shape {array.shape}; pass {field} loadings of shape "
            f"{loadings_shape}, one column per component{point}"
        )
    matrix = field.structured(array)
    if norm(matrix - array) > 1e-6 * norm(array):
        raise ValueError(f"{argument} is not a quaternion adjoint; build it with to_adjoint")
    return matrix


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning that points at the caller's own line, however deep within the package it arises."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = takewhile(lambda f: f.f_globals.get("__name__", "").startswith("stiefel_spca"), frames)
    warnings.warn(message, category, stacklevel=1 + len(list(ours)))


def not_finite(argument: str, value: Any, position: Any, names: Names) -> ValueError:
    """The error for a NaN or inf."""
    what = "NaN (a missing value)" if np.isnan(value) else "inf"
    if argument != "X":
        place = f" at {cell(position, names)}" if len(position) else ""
        return ValueError(f"{argument} holds {what}{place}; pass finite numbers")
    cure = _FOR_MISSING if np.isnan(value) else "replace it or drop that row"
    return ValueError(f"{argument} holds {what} at {cell(position, names)}; {cure}")


def cell(position: Any, names: Names) -> str:
    """A position in words."""
    if len(position) < 2:
        return f"index {int(position[0]) if len(position) else 0}"
    name = "" if names is None else f" ({names[position[1]]!r})"
    return f"row {position[0]}, column {position[1]}{name}"


def nulls_as_nan(objects: Array) -> Array:
    """An array of objects with NaN in place of None and of pandas's NA."""
    return np.where(np.vectorize(_is_null, [bool])(objects), np.nan, objects)


def _is_null(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType"


def _from_objects(array: Array, names: Names, argument: str) -> Array:
    kinds = set(map(type, array.flat))
    others = {kind for kind in kinds if not issubclass(kind, Number | np.bool_)}
    if not others:
        is_complex = any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
        return array.astype(complex if is_complex else float)
    if array.ndim == 0:
        raise ValueError(f"{argument} is a {type(array.item()).__name__}; pass an array of numbers")
    position, value = next(item for item in np.ndenumerate(array) if type(item[1]) in others)
    if _is_null(value):
        raise not_finite(argument, np.nan, position, names)
    raise ValueError(
        f"{argument} holds {'text' if isinstance(value, str) else 'the non-number'} {value!r} at "
        f"{cell(position, names)}; drop it or convert it to numbers"
    )
