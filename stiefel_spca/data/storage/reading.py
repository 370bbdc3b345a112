"""Choosing the storage that suits X."""

import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from stiefel_spca.algebra import COMPLEX, QUATERNION, REAL, Array, Field
from stiefel_spca.checks import Names, column_names, not_finite, numeric_array, refuse_lazy_frame
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.storage.dense import DenseTable
from stiefel_spca.data.storage.device import DeviceTable
from stiefel_spca.data.storage.sparse import SparseTable
from stiefel_spca.data.table import LocalTable, Table, Terms
from stiefel_spca.devices import has_double, is_bfloat, is_foreign, is_on_device, to_host
from stiefel_spca.frames import index_columns, unwrapped


def read_rows(X: Any, field: Field | None = None, *, missing: bool = False) -> tuple[Table, Names]:
    """The uncentred samples of X and its column names. `field` is the one that X must be in.

    With `missing`, masked and null cells are read as NaN.
    """
    refuse_lazy_frame(X, "X")
    for name in index_columns(X):
        raise ValueError(f"column {name!r} of X is the index of a pandas frame; drop it")
    names = column_names(X)
    X = unwrapped(X, "X")
    if hasattr(X, "__dask_graph__"):
        return _read_dask(X, field), names
    _refuse_sparse_on_device(X)
    if _is_read_in_place(X):
        return DeviceTable(X, _field_for(X, field)), names
    matrix = _as_sparse(X)
    if matrix is not None:
        return SparseTable(matrix, _field_for(matrix, field)), names
    array = numeric_array(X.todense() if hasattr(X, "todense") else X, "X", missing=missing)[0]
    return DenseTable(array, _field_for(array, field), streamed=_is_streamed(X)), names


def checked_mean(table: Table, names: Names) -> Any:
    """The real (width,) mean, from a pass that also refuses NaN and inf by their position."""
    mean = raw_mean(table)
    if np.isfinite(mean).all():
        return mean
    with np.errstate(invalid="ignore", over="ignore"):
        (findings,) = table.reduce(lambda block: ([block.first_non_finite()],))
    for row, column, value in filter(None, findings):
        raise not_finite("X", value, (row, column // table.field.beta), names)
    raise ValueError("X holds numbers so large that their sums overflow; rescale it")


def raw_mean(table: Table) -> Array:
    """The real (width,) mean. It is finite only if every cell is."""
    return _mean_and_first_row(table)[0]


def first_row(table: Table) -> Array:
    """The first real row that has a weight. It mostly comes with the mean, at no further pass."""
    weights = table._weights
    if weights is None or weights[0] > 0:
        return to_host(_mean_and_first_row(table)[1])[0]
    return table.rows_at(np.argmax(to_host(weights > 0), keepdims=True))[0]


def _mean_and_first_row(table: Table) -> Terms:
    def kernel(block: Block) -> Terms:
        first = block.dense(slice(0, 1 if block.span.start == 0 else 0))
        return block.column_sums, [1.0 * first]  # a view would keep the whole block alive

    with np.errstate(invalid="ignore", over="ignore"):
        return table.cached("mean", lambda: table.mean(kernel))


def checking(
    kernel: Callable[[Block], Array], argument: str, names: Names, beta: int
) -> Callable[[Block], Array]:
    """A kernel that first refuses NaN and inf, so that a lazy result needs no pass of its own."""

    def checked(block: Block) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            finding = block.first_non_finite()
        if finding is not None:
            row, column, value = finding
            raise not_finite(argument, value, (row, column // beta), names)
        return kernel(block)

    return checked


def _is_read_in_place(X: Any) -> bool:
    """Whether X is left to its own library. On the host, NumPy reads it where it has the dtype."""
    if is_on_device(X):
        return has_double(X)  # without that, the sums over many rows would lose their digits
    return is_foreign(X) and is_bfloat(X)


def _refuse_sparse_on_device(X: Any) -> None:
    is_sparse_tensor = is_foreign(X) and "sparse" in str(getattr(X, "layout", ""))
    if is_sparse_tensor or (hasattr(type(X), "todense") and is_on_device(getattr(X, "data", None))):
        raise ValueError(
            "X is a sparse matrix of a device library, and only dense ones are read there; make "
            "it dense, or pass it as a SciPy sparse matrix"
        )


def _as_sparse(X: Any) -> Any:
    """A SciPy matrix for one, for an array of the package sparse, or for a sparse pandas frame."""
    if issparse(X):
        return X
    if hasattr(X, "to_scipy_sparse"):
        return X.to_scipy_sparse() if X.ndim == 2 and X.fill_value == 0 else None
    dtypes = list(X.dtypes) if hasattr(type(X), "sparse") and X.ndim == 2 else []
    if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return X.sparse.to_coo()
    return None


def _is_streamed(X: Any) -> bool:
    """Whether X is read-only, or a memory map or any view of one."""
    owner = X
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, mmap.mmap) or (isinstance(X, np.ndarray) and not X.flags.writeable)


def _read_dask(X: Any, field: Field | None) -> Table:
    from stiefel_spca.data.storage.dask import ChunkedTable, with_known_shape

    if not hasattr(type(X), "numblocks"):
        raise ValueError(f"X is a lazy {type(X).__name__}, not a Dask array; pass X.compute()")
    if not hasattr(type(X), "to_delayed"):
        raise ValueError(
            "X comes from Dask's experimental query planner, which cannot hand over its chunks; "
            "set array.query-planning to False in Dask's configuration, or pass X.compute()"
        )
    if X.dtype.kind not in "biufc":
        raise ValueError(f"X is a Dask array of dtype {X.dtype}; convert it with X.astype(float)")
    array = with_known_shape(X)
    return ChunkedTable(array, _field_for(array, field), _read_chunk)


def _read_chunk(chunk: Any, field: Field, first_row: int, height: int) -> LocalTable:
    if chunk.shape[0] != height:
        raise ValueError(
            f"a chunk of X has {chunk.shape[0]} rows where Dask declares {height}, as after a "
            "map_blocks that drops rows; pass X.compute_chunk_sizes()"
        )
    _refuse_sparse_on_device(chunk)
    if _is_read_in_place(chunk):
        return DeviceTable(chunk, field, first_row=first_row)
    matrix = _as_sparse(chunk)
    if matrix is not None:
        return SparseTable(matrix, field, first_row=first_row)
    chunk = chunk.todense() if hasattr(chunk, "todense") else to_host(chunk)
    # A masked cell is a missing value, and is reported as one.
    array = np.ma.filled(chunk + 0.0, np.nan) if np.ma.is_masked(chunk) else np.asarray(chunk)
    return DenseTable(array, field, first_row=first_row)


def _field_for(array: Any, wanted: Field | None) -> Field:
    shape = tuple(array.shape)
    is_complex = "complex" in str(array.dtype)  # as every library names those
    is_quaternion = len(shape) == 3 and shape[2] == 4 and not is_complex
    if len(shape) != 2 and not is_quaternion:
        raise ValueError(
            f"X has shape {shape}; pass samples in rows, as (n, p) for real or complex data "
            "or as real (n, p, 4) for quaternions (a single sample is X[None])"
        )
    if 0 in shape:
        raise ValueError(f"X is empty, of shape {shape}; pass at least one sample and one feature")
    found = COMPLEX if is_complex else REAL
    if is_quaternion:
        found = QUATERNION
    if wanted not in (None, found) and (found, wanted) != (REAL, COMPLEX):
        raise ValueError(f"X is {found}, but the loadings are {wanted}; pass {wanted} data")
    return wanted or found
