"""A model on some of its rows, for the solvers that sample."""

import numpy as np
from numpy.typing import ArrayLike

from stiefel_spca.algebra import Array
from stiefel_spca.models.fits.protocols import BlockSeparable, offered, required
from stiefel_spca.models.model import Model


def sample_count(model: Model) -> int | None:
    """The number of samples of which the fit is a mean, if it is one and they are at hand."""
    fit = offered(model.fit, BlockSeparable)
    samples = None if fit is None else fit.table.samples
    return None if samples is None else samples.n


def on_batch(model: Model, rows: Array) -> Model:
    """The model whose fit is the mean over these rows, which are listed in any order."""
    fit = required(model.fit, BlockSeparable)
    batch = fit.table.batch(np.sort(rows))
    return model.replaced(fit=fit.on_parts()(batch))


def checked_rows(model: Model, rows: ArrayLike) -> Array:
    """The numbers of the rows that a user has chosen by number, by a slice or by a mask."""
    n = sample_count(model)
    if n is None:
        raise ValueError(
            f"rows cannot be chosen, as the cost of {model!r} is no mean over rows of data; leave "
            "rows out, or pass the samples to a factory such as geometric_pca or huber_pca"
        )
    numbers = np.atleast_1d(range(n)[rows] if isinstance(rows, slice) else np.asarray(rows))
    if numbers.dtype == bool and numbers.shape == (n,):
        numbers = np.flatnonzero(numbers)
    if numbers.size == 0:
        raise ValueError("rows is empty; choose at least one row")
    if numbers.dtype.kind not in "iu" or numbers.ndim > 1:
        raise ValueError(
            f"rows has dtype {numbers.dtype} and shape {numbers.shape}; pass a list of whole "
            f"numbers, or a mask of length n_samples={n}"
        )
    outside = numbers[(numbers < 0) | (numbers >= n)]
    if outside.size:
        raise ValueError(f"rows holds {outside[0]}; the {n} samples are numbered from 0 to {n - 1}")
    return numbers.astype(np.intp, copy=False)
