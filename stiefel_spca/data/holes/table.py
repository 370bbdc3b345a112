"""Samples with holes, on top of any storage."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Names, not_finite
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.holes.blocks import HoledBlock, Refitted, Regression, by_cell
from stiefel_spca.data.table import LocalTable, PartWork, Table, Terms, add_terms

Step = Callable[[HoledBlock], HoledBlock]
Reader = Callable[[Block], Iterator[HoledBlock]]

# A strip and its few temporaries should stay in cache, yet repay the calls that solve its systems.
_STRIP_NUMBERS, _FEWEST_ROWS = 2**18, 64


class Incomplete(Table):
    """Uncentred samples with NaN in them, read as dense strips with a mask, then put through steps.

    Only a table in memory has its strips held. Any other is read and filled anew in every pass.
    """

    has_holes = True
    epsilon = 0.0  # the weight that the cost gives to what is in a hole
    recipe: Any = None  # how the holes were filled, so that it can be done again

    def __init__(self, source: Table, k: int, names: Names, *, refuse_nan: bool = False) -> None:
        super().__init__(source.n, source.p, source.field, float)
        self.weights, self.count, self.counter = source.weights, source.count, source.counter
        self.given_precision, self.is_local = source.given_precision, source.is_local
        self.is_sparse = source.is_sparse
        numbers = max(self.width, (k * self.field.beta) ** 2)
        height = max(_STRIP_NUMBERS // numbers, _FEWEST_ROWS)
        self._source, self._read = (
            source,
            partial(_strips, height, self.field.beta, names, refuse_nan),
        )
        self._steps: tuple[Step, ...] = ()
        self._centring: tuple[Step, ...] = ()

    def then(self, step: Step) -> Self:
        """These samples with each strip put through one more step, which chooses its centre."""
        other = copy.copy(self)
        other._steps, other._centring = (*self._steps, step), ()
        return other

    def held(self) -> Self:
        """The same, with the steps taken once and for all if memory allows."""
        if self.is_sparse or not self.is_local or getattr(self._source, "streamed", False):
            return self
        other = copy.copy(self)
        other._source = _Held(self, self.reduce(lambda strip: ([strip],))[0])
        other._steps = other._centring = ()
        return other

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        other = copy.copy(self)
        other._centring = (partial(HoledBlock.about, center=center),)
        return other.held() if keep else other

    def refitter(self, point: Array) -> Callable[[Block], Refitted]:
        regression = Regression(self.field.embed(point), self.field.beta, 1 - self.epsilon)
        return partial(
            Refitted, regression=regression, epsilon=self.epsilon, precision=self.precision
        )

    def map_rows(self, kernel: Callable[[Block], Array], shape: tuple[int, ...], dtype: Any) -> Any:
        read = self._reader()
        return self._source.map_rows(
            lambda block: np.concatenate([kernel(strip) for strip in read(block)]), shape, dtype
        )

    @property
    def part_sizes(self) -> list[int]:
        return self._source.part_sizes

    def each_part(self, work: PartWork, arguments: Sequence[Any]) -> list[Any]:
        bare = copy.copy(self)
        del bare._source
        bare.recipe = None
        return self._source.each_part(partial(_on_part, bare, work), arguments)

    def _sweep(self, kernel: Callable[[Block], Terms]) -> Terms:
        read = self._reader()
        return self._source._sweep(lambda block: add_terms(map(kernel, read(block))))

    def _reader(self) -> Reader:
        return partial(_through, self._read, self._steps + self._centring)


class _Held(LocalTable):
    """Strips that are ready."""

    def __init__(self, like: Table, strips: list[HoledBlock]) -> None:
        super().__init__(like.n, like.p, like.field, float)
        self._strips, self.block_count, self.counter = strips, len(strips), like.counter
        self.stored_numbers = self.n * self.width

    def block(self, index: int) -> Block:
        return self._strips[index]

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        return type(self)(self, [strip.about(center) for strip in self._strips])


def _strips(
    most: int, beta: int, names: Names, refuse_nan: bool, block: Block
) -> Iterator[HoledBlock]:
    """A stored block as strips with zero in their holes. An inf is refused."""
    if isinstance(block, HoledBlock):
        yield block
        return
    count = -(-block.height // most)
    for index in range(count):
        top, bottom = (block.height * edge // count for edge in (index, index + 1))
        span = slice(block.span.start + top, block.span.start + bottom)
        rows = block.dense(slice(top, bottom))
        holes = ~np.isfinite(rows)
        if (refused := holes if refuse_nan else np.isinf(rows)).any():
            row, column = np.argwhere(refused)[0]
            raise not_finite("X", rows[row, column], (span.start + row, column // beta), names)
        rows = np.where(holes, 0.0, rows)
        if beta > 1:
            holes = np.asarray(holes.reshape(len(rows), -1, beta).any(axis=2))
            rows = by_cell(rows, ~holes, out=rows)
        yield HoledBlock(rows, span, holes, np.zeros(rows.shape[1]))


def _through(read: Reader, steps: Sequence[Step], block: Block) -> Iterator[HoledBlock]:
    for strip in read(block):
        for step in steps:
            strip = step(strip)
        yield strip


def _on_part(bare: Incomplete, work: PartWork, part: Table, argument: Any) -> Any:
    table = copy.copy(bare)
    table._source, table.n, table.counter, table.is_local = part, part.n, part.counter, True
    return work(table, argument)
