"""What T-Rex asks of its input, beyond what every model asks."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.checks import Names, finite_array
from stiefel_spca.data.storage.reading import checked_mean, read_rows
from stiefel_spca.selection.trex.random_experiments import MOST_BLOCKS

MOST_ENTRIES = 30_000_000


def real_matrix(X: Any) -> tuple[Array, Names]:
    """X as a dense (n, p) array, in its own precision, and its column names."""
    table, names = read_rows(X)
    n, p = table.n, table.p
    if table.field is not REAL:
        raise ValueError(
            f"X is {table.field}, but T-Rex is defined for real data only; "
            "use geometric_pca with a penalty"
        )
    if n < 3:
        raise ValueError(f"X has {n} sample(s), too few to correlate; pass 3 or more, in rows")
    if n * p > MOST_ENTRIES:
        raise ValueError(
            f"X is {n}×{p}, and the dummies of one experiment could take "
            f"{8e-9 * MOST_BLOCKS * n * p:.1f} GB; pass at most {MOST_ENTRIES:,} entries"
        )
    checked_mean(table, names)
    matrix = table.gather(lambda block: block.dense())
    if not varies(matrix).any():
        raise ValueError("every column of X is constant; pass samples that differ")
    return matrix, names


def real_response(y: Any, n: int) -> Array:
    """y as an (n,) array that is not constant."""
    response = finite_array(y, "y")
    if response.dtype.kind == "c":
        raise ValueError("y is complex, but T-Rex is defined for real data only; pass real numbers")
    if response.shape not in ((n,), (n, 1)):
        raise ValueError(f"y has shape {response.shape}; pass one number for each of X's {n} rows")
    if not varies(response).all():
        raise ValueError("y is constant, so no variable can explain it; pass a y that varies")
    return response.ravel()


def varies(columns: Array) -> Array:
    """Which columns differ from a constant by more than rounding."""
    rounding = 4 * np.finfo(columns.dtype).eps * np.abs(columns).max(axis=0)
    return np.ptp(columns, axis=0) > rounding
