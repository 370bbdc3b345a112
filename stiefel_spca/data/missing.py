"""A table with missing cells, on top of any storage.

Each missing cell holds an estimate. Starts and support searches read the table so filled. The cost
does not: at each point it fits the missing cells anew, and an estimate keeps only a small weight ε.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names, not_finite
from stiefel_spca.data.blocks import Block, DenseBlock, Projection
from stiefel_spca.data.table import LocalTable, PartWork, Table, Terms, add_terms
from stiefel_spca.devices import to_host
from stiefel_spca.numerics.row_regression import Regression, by_cell

# A strip and its few temporaries should stay in cache, yet repay the calls that solve its systems.
_STRIP_NUMBERS, _FEWEST_ROWS = 2**18, 64


class IncompleteBlock(DenseBlock):
    """Rows less the real row `center`, with some finite number in each `missing` cell."""

    def __init__(self, rows: Array, span: slice, missing: Array, center: Array) -> None:
        super().__init__(rows, span)
        self.missing = missing  # a bool array of shape (rows, p)
        self.center = center
        self._discounted: tuple[float, Array, Array] | None = None

    def about(self, center: Array | None) -> "IncompleteBlock":
        """The same rows less another centre."""
        center = np.zeros_like(self.center) if center is None else center
        return IncompleteBlock(self.rows + (self.center - center), self.span, self.missing, center)

    def over(self, scales: Array) -> "IncompleteBlock":
        """The same rows divided by a real row."""
        return IncompleteBlock(self.rows / scales, self.span, self.missing, self.center / scales)

    def taken(self, rows: Array, span: slice) -> "IncompleteBlock":
        return IncompleteBlock(self.rows[rows], span, self.missing[rows], self.center)

    def blanked(self, center: Array) -> "IncompleteBlock":
        """The rows less a centre, which then stands in the missing cells."""
        moved = self.about(center)
        by_cell(moved.rows, ~self.missing, out=moved.rows)
        return moved

    @cached_property
    def present(self) -> Array:
        """How many cells each row has."""
        return self.missing.shape[1] - np.count_nonzero(self.missing, axis=1)

    def cell_sums(self, function: Any, beta: int, weights: Array) -> Array:
        rows = np.where(np.repeat(self.missing, beta, 1), np.nan, self.rows + self.center)
        return DenseBlock(rows, self.span).cell_sums(function, beta, weights)

    def freedom(self, k: int) -> Array:
        """(present − k)/(p − k): each row's share of a whole row's degrees of freedom in d²."""
        return np.maximum(self.present - k, 1) / max(self.missing.shape[1] - k, 1)

    def discounted(self, epsilon: float) -> tuple[Array, Array]:
        """w∘x and Σ w|x|² of each row, for weights w that are ε if missing and 1 elsewhere."""
        if self._discounted is None or self._discounted[0] != epsilon:
            rows = by_cell(self.rows, np.where(self.missing, epsilon, 1.0))
            self._discounted = epsilon, rows, np.vecdot(rows, self.rows)
        return self._discounted[1:]


Step = Callable[[IncompleteBlock], IncompleteBlock]


class IncompleteTable(Table):
    """An uncentred table with NaN in it, read as dense strips with a mask, then put through steps.

    Only a table in memory has its strips held. Any other is read and filled anew in every pass.
    `epsilon` is the weight that a cost gives to the estimate in a missing cell.
    """

    has_missing = True

    def __init__(
        self, source: Table, names: Names = None, epsilon: float = 0.0, *, refuse_nan: bool = False
    ) -> None:
        super().__init__(source.n, source.p, source.field, float)
        self._weights = to_host(source._weights)  # the strips are fetched from any device
        self.count = source.count
        self.counter = source.counter
        self.given_precision = source.given_precision
        self.epsilon = epsilon
        self.is_local = source.is_local
        self.is_sparse = source.is_sparse
        self.streamed = source.streamed
        height = min(max(_STRIP_NUMBERS // self.width, _FEWEST_ROWS), 4096)
        self._source = source
        self._read = partial(_strips, height, self.field.beta, names, refuse_nan)
        self._steps: tuple[Step, ...] = ()
        self._centring: tuple[Step, ...] = ()

    def then(self, step: Step) -> Self:
        """This table with each strip put through one more step, which chooses its centre."""
        return self._with(_steps=(*self._steps, step), _centring=())

    def held(self) -> Self:
        """This table with its steps applied once and the strips stored, if memory allows."""
        if self.is_sparse or not self.is_local or self.streamed:
            return self
        strips = _Held(self, self.reduce(lambda strip: ([strip],))[0])
        return self._with(_source=strips, _steps=(), _centring=())

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        other = self._with(_centring=(partial(IncompleteBlock.about, center=center),))
        return other.held() if keep else other

    def rescaled(self, scales: Array) -> Self:
        return self.then(partial(IncompleteBlock.over, scales=scales)).shifted(None)

    def batch(self, rows: Array) -> Table:
        strips = super().batch(rows)
        batch = IncompleteTable(strips, epsilon=self.epsilon)
        batch.share_of_pass = strips.share_of_pass
        return batch

    def refitter(self, point: Array) -> Callable[[Block], Any]:
        if self.epsilon == 1:  # the estimates count as data
            return self.projector(point)
        regression = Regression(self.field.embed(point), self.field.beta, 1 - self.epsilon)
        return partial(Refitted, regression=regression, epsilon=self.epsilon)

    def map_rows(self, kernel: Callable[[Any], Array], shape: tuple[int, ...], dtype: Any) -> Any:
        read = partial(_through, self._read, self._steps + self._centring)
        return self._source.map_rows(
            lambda block: np.concatenate([kernel(strip) for strip in read(block)]), shape, dtype
        )

    @property
    def part_sizes(self) -> list[int]:
        return self._source.part_sizes

    def each_part(self, work: PartWork, arguments: Sequence[Any]) -> list[Any]:
        return self._source.each_part(partial(_on_part, self._with(_source=None), work), arguments)

    def _sweep(self, kernel: Callable[[Block], Terms]) -> Terms:
        read = partial(_through, self._read, self._steps + self._centring)
        return self._source._sweep(lambda block: add_terms(map(kernel, read(block))))


class Refitted(Projection):
    """Incomplete rows as seen from U: s minimises Σ_l w_l |x_l − (Us)_l|², with w = ε if missing.

    `block` holds the rows x̃ = Wx + (I − W)Us, for which s = Uᴴx̃ and the minimum has the gradient
    −2x̃sᴴ, just as for complete rows. `squared_distances` is that minimum over `shares`, the part
    of the p − k degrees of freedom that a row has left, so that rows can be compared.
    """

    def __init__(self, given: IncompleteBlock, regression: Regression, epsilon: float) -> None:
        self.given = given
        self.regression = regression
        self.epsilon = epsilon
        self.basis = regression.basis
        self.beta = regression.beta
        self._weighted, self._norms = given.discounted(epsilon)
        self._lost = given.missing.astype(float)
        self._sides = self._weighted @ self.basis
        self._solutions = regression.solve(self._lost, self._sides)
        self.scores = self._solutions / (1 - epsilon)
        self.shares = given.freedom(self.basis.shape[1] // self.beta)

    @cached_property
    def block(self) -> DenseBlock:  # type: ignore[override]
        rows = self.regression.filled(self._weighted, self._lost, self._solutions)
        return DenseBlock(rows, self.given.span)

    @cached_property
    def squared_distances(self) -> Array:
        squared = self._norms - np.vecdot(self.scores, self._sides)
        for rows in self.given.few_at_a_time(squared < 1e-6 * self._norms, len(self.basis)):
            residuals = self.given.rows[rows] - self.scores[rows] @ self.basis.T
            weights = np.where(self.given.missing[rows], self.epsilon, 1.0)
            squared[rows] = np.vecdot(by_cell(residuals, weights), residuals)
        return squared / self.shares

    def derivatives(self, direction: Array) -> tuple[Array, Array, Array]:
        """The derivatives of s, x̃ and d² as U moves along the real form of a matrix."""
        kept = 1 - self.epsilon
        direct = self.block.times(direction)
        fills = by_cell(kept * self.scores @ direction.T, self._lost)
        solutions = self.regression.solve(self._lost, direct + fills @ self.basis)
        distances = -2 * np.vecdot(self.scores, direct) / self.shares
        return solutions / kept, self.regression.filled(fills, self._lost, solutions), distances


class _Held(LocalTable):
    """Strips that have been through their steps, held in memory."""

    def __init__(self, like: Table, strips: list[IncompleteBlock]) -> None:
        super().__init__(like.n, like.p, like.field, float)
        self._strips = strips
        self.block_count = len(strips)
        self.counter = like.counter

    def block(self, index: int) -> Block:
        return self._strips[index]

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        return type(self)(self, [strip.about(center) for strip in self._strips])


def _strips(
    most: int, beta: int, names: Names, refuse_nan: bool, block: Block
) -> Iterator[IncompleteBlock]:
    """A stored block as strips with zero in their missing cells. An inf is refused."""
    if isinstance(block, IncompleteBlock):
        yield block
        return
    count = -(-block.height // most)
    for index in range(count):
        top, bottom = (block.height * edge // count for edge in (index, index + 1))
        span = slice(block.span.start + top, block.span.start + bottom)
        rows = to_host(block.dense(slice(top, bottom)))
        missing = ~np.isfinite(rows)
        refused = missing if refuse_nan else np.isinf(rows)
        if refused.any():
            row, column = np.argwhere(refused)[0]
            raise not_finite("X", rows[row, column], (span.start + row, column // beta), names)
        rows = np.where(missing, 0.0, rows)
        if beta > 1:
            missing = np.asarray(missing.reshape(len(rows), -1, beta).any(axis=2))
            rows = by_cell(rows, ~missing, out=rows)
        yield IncompleteBlock(rows, span, missing, np.zeros(rows.shape[1]))


def _through(
    read: Callable[[Block], Iterator[IncompleteBlock]], steps: Sequence[Step], block: Block
) -> Iterator[IncompleteBlock]:
    for strip in read(block):
        for step in steps:
            strip = step(strip)
        yield strip


def _on_part(bare: IncompleteTable, work: PartWork, part: Table, argument: Any) -> Any:
    return work(bare._with(_source=part, n=part.n, counter=part.counter, is_local=True), argument)
