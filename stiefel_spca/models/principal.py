"""The principal axes of samples, by the cheapest route."""

from functools import partial

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, in_single
from stiefel_spca.data import Table
from stiefel_spca.numerics.lanczos import Eigenpairs, leading_eigenpairs, top_eigenvectors

_ROUGH, _EXACT_IN_SINGLE, _EXACT = 3e-3, 4e-7, 1e-9
_MOST_ROUGH, _MOST_EXACT = 20, 60  # products
_SINGLE = 2.0**-27  # sums of many terms in single precision are better than any one of them
_RESOLVED = 1e-4  # single precision loses an eigenvalue below this share of the largest


def principal_start(table: Table, k: int, *, exact: bool) -> Array:
    """The principal axes, in a bounded number of passes; roughly, unless `exact`."""
    with table.many_passes():
        return _axes(table, k, exact)


def _axes(table: Table, k: int, exact: bool) -> Array:
    most = _MOST_EXACT if exact else _MOST_ROUGH
    if table.has_rough:
        if exact or _products_per_gram(table, k) < tuning.FEWEST_ROUGH_PRODUCTS:
            found = _exact_in_single(table, k)
        else:
            found = _in_single(table, k, _ROUGH, most)
        if found.values[: k + 1].min() > _RESOLVED * found.values[0]:
            return found.vectors
    return leading_eigenpairs(
        table.field,
        table.product,
        table.p,
        k,
        tolerance=_EXACT if exact else _ROUGH,
        most_products=most,
        precision=table.precision,
    ).vectors


def _in_single(
    table: Table, k: int, tolerance: float, most: int, impatient: bool = False
) -> Eigenpairs:
    product = partial(table.product, rough=True)
    return leading_eigenpairs(
        table.field,
        product,
        table.p,
        k,
        tolerance=tolerance,
        most_products=most,
        precision=_SINGLE,
        impatient=impatient,
    )


def _products_per_gram(table: Table, k: int) -> float:
    """How many products cost as much as the smaller Gram matrix; inf if it is not to be formed."""
    order, longer = sorted((table.n, table.p))
    if not k < order <= tuning.LARGEST_FORMED or (order < table.p and table.field.beta == 4):
        return np.inf
    return order * (1 + 2 * order / longer) / (tuning.ORDER_PER_PRODUCT * (k + 2))


def _exact_in_single(table: Table, k: int) -> Eigenpairs:
    """Lanczos, until it has cost as much as the smaller Gram matrix would; then that matrix."""
    field, order, worth = table.field, min(table.n, table.p), _products_per_gram(table, k)
    if worth == np.inf:
        return _in_single(table, k, _EXACT_IN_SINGLE, _MOST_EXACT)
    if worth >= tuning.FEWEST_PRODUCTS:
        found = _in_single(table, k, _EXACT_IN_SINGLE, int(worth), impatient=True)
        if found.settled:
            return found
    if order == table.p:
        return _of_gram(table, field.fold(table.real_gram(rough=True)), k)
    rows = table.gather(lambda block: next(block.rough.strips(None, np.float32))[1])
    rows = rows.view(np.complex64) if field.beta == 2 else rows
    roots = np.sqrt(np.ones(order) if table.weights is None else table.weights)[:, None]
    vectors, values, settled = _of_gram(table, roots * (rows.conj() @ rows.T) * roots.T, k)
    images = ((roots * vectors).astype(rows.dtype).T @ rows).T.astype(field.dtype)
    return Eigenpairs(field.polar(images / (field.lengths(images) + 1e-300)), values, settled)


def _of_gram(table: Table, gram: Array, k: int) -> Eigenpairs:
    """LAPACK's vectors in single precision, and a step in double to mend their last digit."""
    field = table.field
    values, rough = top_eigenvectors(field, in_single(gram), k + 1)
    order, start = len(gram) // field.multiplicity, field.columns(rough, np.arange(k))
    found = leading_eigenpairs(
        field, gram.__matmul__, order, k, tolerance=1e-7, most_products=2, start=start
    )
    return Eigenpairs(found.vectors, values, True)
