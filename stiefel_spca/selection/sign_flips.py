"""Whether principal components can be told from noise, by flipping the signs of cells at random.

Flipping destroys every correlation, and keeps the scale of each row and column (Hong, Sheng and
Dobriban, 2020). Each component is tested on the residual of the earlier ones, so that a strong
component cannot hide a weak one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, norm
from stiefel_spca.data import Table
from stiefel_spca.data.missing import IncompleteTable
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.subsample import subsample
from stiefel_spca.robust.imputation import converged, first_estimate

_FLIPS = 99  # a component must beat them all, which noise does 1% of the time
_BEYOND_DOUBT = 12  # this many standard deviations above the first flips, no more are needed
_FIRST_FLIPS = 15  # for a small table, whose flipped copies may repeat one another
_FIRST_IF_LARGE = 6  # for a table of more than _LARGE cells
_LARGE = 10**4
_LONE = 0.8  # flips cannot judge a component with this share of its weight in one row or column
_RESCALINGS = 30  # the iterations of `_unshrunk`

# These bound the size of the subsample, and so the cost of the tests.
_MOST_WIDTH = 10_000  # real numbers in a row
_OPERATIONS = 10**8  # n·width·min(n, width), the cost of one Gram matrix
_FEWEST_ROWS, _MOST_ROWS = 200, 2000
_FILLING_STEPS = 8  # of the imputation of missing cells
_STALE = 0.1  # they are imputed again once further components explain this share of the residual


class Sample(NamedTuple):
    """Distinct rows as real (n, p, β) parts, with NaN in missing cells, and the (n,) weights."""

    field: Field
    parts: Array
    weights: Array
    variables: Array | None = None  # of each column, where several code one and flip together

    def filled(self, rank: int) -> Array:
        """The parts, with each missing cell estimated from so many components."""
        if rank == 0 or not np.isnan(self.parts).any():
            return np.nan_to_num(self.parts)
        scales = np.sqrt(np.nansum(self.parts**2, axis=(0, 2), keepdims=True) / len(self.parts))
        rows = in_memory(self.parts / np.where(scales > 0, scales, 1), self.field)
        table = IncompleteTable(rows.weighted(self.weights)).held()
        first = first_estimate(table, max(min(rank, table.p - 1), 1))
        filled = table.then(converged(table, first, _FILLING_STEPS).model(self.field).filled)
        return filled.gather(lambda block: block.rows).reshape(self.parts.shape) * scales


def bounded_sample(table: Table, most: int | None, *, masked: bool = True) -> Sample:
    """A subsample of the rows and, of a very wide table, of the columns that vary most.

    With `masked`, imputed cells become NaN again. Copies of a row are merged, because their perfect
    correlation would be mistaken for structure.
    """
    field = table.field
    width = min(table.width, _MOST_WIDTH)
    variables = None
    if table.width > width:
        variables = np.sort(np.argsort(-table.variances())[: width // field.beta])
    rows = _OPERATIONS / width**2 if width**3 < _OPERATIONS else (_OPERATIONS / width) ** 0.5
    drawn = subsample(table, most or int(np.clip(rows, _FEWEST_ROWS, _MOST_ROWS)))
    parts = drawn.rows(table, variables).reshape(len(drawn.numbers), -1, field.beta)
    if table.has_missing and masked:
        parts[drawn.missing(table, slice(None) if variables is None else variables)] = np.nan
    return Sample(field, parts, drawn.weights)


class Verdicts(NamedTuple):
    """How many components stand out, each one's share of the variance, and the tests' limits."""

    k: int
    shares: Array
    limits: Array


def stand_out(sample: Sample, has_mean: bool, most: int, rng: np.random.Generator) -> Verdicts:
    """How many leading components stand out, up to `most`; about the sample's mean, if it has one.

    The tests end at the first failure, unless that component lies mostly in one row or column.
    Flips do not change such a component, so it counts if a later one stands out. Missing cells are
    imputed from the earlier components alone, since imputing from the tested one would inflate it.
    """
    copies = sample.field.multiplicity
    roots = np.sqrt(sample.weights / sample.weights.sum())
    # The directions that centring removes from the weighted rows; none without a mean.
    centring = np.kron(np.eye(copies), roots[:, None])[:, : copies if has_mean else 0]
    has_missing = np.isnan(sample.parts).any()

    def decomposed(rank: int) -> tuple[Array, Array, Array]:
        columns = sample.filled(rank).swapaxes(0, 1) * roots[:, None]
        return _decomposed(sample.field.from_parts(columns), centring, copies)

    k = 0
    filled_from = 0  # how many components the missing cells were last imputed from
    shares = np.zeros(0)
    margins = []  # each limit over the observed share
    for m in range(most):
        unused = shares[filled_from:m].sum()
        if m == 0 or (has_missing and unused > _STALE * shares[filled_from:].sum()):
            filled_from = m
            left, values, right = decomposed(m)
            shares = copies * values[::copies] ** 2
        if m >= len(shares):
            break
        done = m * copies
        observed = shares[m] / shares[m:].sum()
        residual = (left[:, done:] * values[done:]) @ right[:, done:].T
        earlier = left[:, :done], np.hstack([centring, right[:, :done]])
        draws = _flipped_shares(sample, residual, *earlier, rng)
        first = _FIRST_IF_LARGE if residual.size > _LARGE else _FIRST_FLIPS
        margins.append(_limit(draws, observed, first) / observed)
        own = slice(done, done + copies)
        if margins[-1] < 1:
            k = m + 1
        elif max(_squares(left[:, own]).max(), _squares(right[:, own]).max()) < _LONE:
            break
    if has_missing and filled_from < m:  # stale fills would leave a false gap in the shares
        shares = copies * decomposed(m)[1][::copies] ** 2
    return Verdicts(k, shares, shares[: len(margins)] * margins[: len(shares)])


def _decomposed(matrix: Array, centring: Array, copies: int) -> tuple[Array, Array, Array]:
    """The centred matrix over its norm, as left · diag(values) · rightᵀ, up to its rank."""
    left, values, right = np.linalg.svd(_less(matrix.T, centring).T, full_matrices=False)
    rounding = max(matrix.shape) * np.finfo(float).eps * values[0]
    size = copies * np.count_nonzero(values[::copies] > rounding)
    return left[:, :size], values[:size] / (norm(values) or 1.0), right[:size].T


def _limit(draws: Iterator[float], observed: float, first: int) -> float:
    """The largest of the draws, taking no more of them than the verdict needs."""
    shares = [next(draws) for _ in range(first)]
    if observed <= np.mean(shares) + _BEYOND_DOUBT * np.std(shares):
        while len(shares) < _FLIPS and max(shares) < observed:
            shares.append(next(draws))
    return max(shares) * (1 + 1e-12)  # so that a tie does not count as standing out


def _flipped_shares(
    sample: Sample, residual: Array, left: Array, right: Array, rng: np.random.Generator
) -> Iterator[float]:
    """σ₁²/‖·‖² of flipped copies, with `left` and `right` projected out as in the residual."""
    copies = sample.field.multiplicity
    noise = _unshrunk(residual, left)[:, None] * residual * _unshrunk(residual.T, right)
    is_wide = len(noise) > noise.shape[1]
    if is_wide:
        noise, left, right = noise.T, right, left
    noise = np.ascontiguousarray(noise)
    shape = len(noise) // copies, noise.shape[1] // copies
    while True:
        bits = np.unpackbits(np.frombuffer(rng.bytes(noise.size // 8 + 1), np.uint8))
        signs = 1 - 2 * bits[: shape[0] * shape[1]].view(np.int8).reshape(shape)
        if sample.variables is not None:
            signs = signs.take(sample.variables, axis=int(is_wide))
        flipped = noise * np.tile(signs, (copies, copies))
        along = flipped @ right.conj()
        gram = flipped @ dagger(flipped) - along @ dagger(along)
        values = np.linalg.eigvalsh(_less(dagger(_less(gram, left)), left))
        yield copies * values[-1] / values.sum() if values.sum() > 0 else 1.0


def _unshrunk(residual: Array, basis: Array) -> Array:
    """Factors for the rows, so that removing `basis` from a flipped copy leaves their true scales.

    After the projection P = I − BBᴴ, independent rows with squared lengths d have diag(P D P),
    which is more even than d. The residual has been projected once already, and a second evening
    out would make true noise look like structure. So d is recovered from the residual (Hartley, Rao
    and Kiefer, 1969), by multiplicative steps that keep it positive.
    """
    wanted = _squares(residual)
    leverages = _squares(basis)
    factors = np.ones(len(wanted))
    for _ in range(_RESCALINGS):
        d = factors * wanted
        mixed = np.vecdot(basis, basis @ ((dagger(basis) * d) @ basis)).real
        left_over = d * (1 - 2 * leverages) + mixed
        factors *= np.divide(wanted, left_over, out=np.ones(len(d)), where=left_over > 1e-12 * d)
    return np.sqrt(factors)


def _less(matrix: Array, basis: Array) -> Array:
    return matrix - basis @ (dagger(basis) @ matrix)


def _squares(matrix: Array) -> Array:
    return np.vecdot(matrix, matrix).real
