"""The leading eigenvectors of a table's covariance S: the one place that chooses a route.

Lanczos iterations run for as long as they have cost less than the smaller Gram matrix would. That
matrix is then formed, once for all who ask. Costs are counted in floating-point operations.
"""

from functools import partial

import numpy as np

from stiefel_spca import tuning
from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data.table import Table
from stiefel_spca.numerics.lanczos import Eigenpairs, leading_eigenpairs, top_eigenvectors

EXACT, APPROXIMATE = 1e-7, 3e-3  # tolerances: for an answer, and for a start

# The least ratio of eigenvalues that keeps enough digits in a Gram matrix, and in single precision.
RESOLVED, _RESOLVED_IN_SINGLE = 1e-8, 1e-4
_SINGLE = 2.0**-27  # below single precision's 2⁻²³, since rounding errors average out in a sum


def leading_axes(
    table: Table, k: int, tolerance: float, start: Array | None = None, most_products: int = 60
) -> Eigenpairs:
    """The k principal axes, to ‖Su − λu‖ ≤ tolerance · λ if so many passes can reach that."""
    with table.many_passes():
        budget = gram_in_products(table, k)
        # On real data a product seldom gains much more than half a digit.
        if budget > min(-1.7 * np.log10(tolerance), most_products):
            most = int(min(budget, most_products))
            found = by_lanczos(table, k, tolerance, start, most, impatient=most < most_products)
            if found.settled or most == most_products:
                return found
        return by_gram(table, k, tolerance)


def improved_axes(table: Table, k: int, start: Array) -> Array:
    """Axes from k or more columns that may be near them: by two power steps, if those cost less."""
    if gram_in_products(table, k) < 1 or start.shape[1] > table.n * table.field.multiplicity:
        return by_gram(table, k, APPROXIMATE).vectors
    field = table.field
    for _ in range(2):
        start = table.product(start)
        start = field.polar(start / field.spread(field.lengths(start) + 1e-300))
    return start @ field.principal(table.score_covariance(start), k)[1]


def gram_in_products(table: Table, k: int) -> float:
    """How many Lanczos steps cost as much as `by_gram`; inf if no Gram matrix is to be formed."""
    field = table.field
    wide = is_wide(table, k)
    order = table.n if wide else table.p
    if order * field.beta > tuning.LARGEST_FORMED or (wide and not _can_write_out(table)):
        return np.inf
    is_formed = table.knows("inner products" if wide else "gram")
    forming = 0 if is_formed else table.n * table.width * order * field.beta / table.speed
    forming *= tuning.SPARSE_GRAM if table.is_sparse else 1
    solving = tuning.EIGH_COST * order**3 * field.beta**1.5
    vectors = (k + 2) * field.beta
    one_pass = table.stored_numbers * (2 * vectors + tuning.READING_COST) / table.speed
    calls = tuning.STEP_COST if table.home is None else tuning.DEVICE_STEP_COST
    algebra = 60 * table.width * vectors**2 + tuning.EIGH_COST * (5 * vectors) ** 3
    return (forming + solving) / (one_pass + algebra + calls)


def by_gram(table: Table, k: int, tolerance: float) -> Eigenpairs:
    """By LAPACK, from S or, for wide data, from the inner products of the rows."""
    field = table.field
    if not is_wide(table, k):
        values, vectors = top_eigenvectors(field, field.fold(table.real_gram()), k)
    else:
        products = table.cached("inner products", lambda: _inner_products(table), any_weights=True)
        roots = field.spread(table.root_shares())
        values, left = top_eigenvectors(field, roots * products * roots.T, k)
        vectors = _axes_from_rows(table, left)
    if values[-1] > RESOLVED * values[0]:
        return Eigenpairs(vectors, values, True)
    return by_lanczos(table, k, tolerance, vectors, 60)


def by_lanczos(
    table: Table,
    k: int,
    tolerance: float,
    start: Array | None,
    most_products: int,
    *,
    impatient: bool = False,
    single: bool = True,
) -> Eigenpairs:
    """From products with S; in `single` precision, where that resolves all k."""

    def run(rows: Table, precision: float, block: int | None = None) -> Eigenpairs:
        # Sparse products are cheap beside the algebra on the vectors, so the smaller side is used.
        by_rows = block is not None and start is None and 8 * k < table.n < table.p
        found = leading_eigenpairs(
            table.field,
            partial(_times_inner_products, rows) if by_rows else rows.product,
            table.n if by_rows else table.p,
            k,
            tolerance=max(tolerance, 50 * _SINGLE) if precision == _SINGLE else tolerance,
            most_products=most_products,
            precision=precision,
            start=start,
            block=block,
            impatient=impatient,
        )
        return found._replace(vectors=_axes_from_rows(rows, found.vectors)) if by_rows else found

    if single and most_products > 3 and table.in_single() is not table:
        found = run(table.in_single(), _SINGLE)
        if found.values[: k + 1].min() > _RESOLVED_IN_SINGLE * found.values[0]:
            return found
    # A sparse product costs by the vector, where a dense one costs mostly for reading the rows.
    if table.is_sparse and table.is_local and not table.has_missing:
        found = run(table, table.precision, tuning.SPARSE_BLOCK)
        values = found.values[:k]
        # An eigenvalue that was found as often as the block is wide may have further copies.
        copies = np.sum(np.abs(values[:, None] - values) <= 1e-5 * values, axis=0).max()
        if copies < min(tuning.SPARSE_BLOCK, k + 1) and values.any():
            return found
    return run(table, table.precision)


def _combined(table: Table, left: Array) -> Array:
    """FV for the (p, n) matrix F of the weighted samples, with S = FFᴴ."""
    field = table.field
    roots = table.root_shares()
    scores = roots * field.to_parts(dagger(left)).swapaxes(0, 1).reshape(table.n, -1)
    return field.fold(table.reduce(lambda b: (b.transposed_times(scores[b.span]),))[0])


def _axes_from_rows(table: Table, left: Array) -> Array:
    """The eigenvectors of FFᴴ, from those of FᴴF."""
    field = table.field
    images = _combined(table, left)
    return field.polar(images / field.spread(field.lengths(images) + 1e-300))


def _times_inner_products(table: Table, left: Array) -> Array:
    """FᴴFV."""
    field = table.field
    project = table.projector(_combined(table, left))
    scores = table.gather(lambda b: project(b).scores) * table.root_shares()
    return dagger(field.from_parts(scores.reshape(table.n, -1, field.beta).swapaxes(0, 1)))


def _inner_products(table: Table) -> Array:
    field = table.field
    rows = table.gather(lambda block: block.dense()).reshape(table.n, table.p, -1)
    columns = field.from_parts(rows).T if field.beta < 4 else field.from_parts(rows.swapaxes(0, 1))
    return dagger(columns) @ columns


def is_wide(table: Table, k: int) -> bool:
    """Whether the smaller Gram matrix is that of the rows."""
    return k <= table.n < table.p and not table.knows("gram")


def _can_write_out(table: Table) -> bool:
    size = table.n * table.width
    return size <= (tuning.SINGLE_NUMBERS[0] if table.is_sparse else tuning.LARGEST_FACTOR)
