"""The one pass over the data, and the products built on it."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.data.blocks import Block, Projection
from stiefel_spca.data.threads import in_threads, lent

Terms = tuple[Any, ...]
Weigh = Callable[[Block, Array], Array]
PartWork = Callable[["Table", Any], Any]

_MOST_PARTS = 8  # fixed, so that results do not depend on the machine


def add_terms(terms: Iterable[Terms]) -> Terms:
    """Add tuples position by position, in order. Lists are thereby joined."""
    remaining = iter(terms)
    total = [copy.copy(term) for term in next(remaining)]
    for following in remaining:
        for position, term in enumerate(following):
            total[position] += term
    return tuple(total)


class PassCounter:
    """Passes by the thread that asked for them, so that runs side by side count their own."""

    def __init__(self) -> None:
        self._by_thread: dict[int, int] = {}

    def add(self) -> None:
        self._by_thread[threading.get_ident()] = self.own + 1

    @property
    def own(self) -> int:
        return self._by_thread.get(threading.get_ident(), 0)

    @property
    def total(self) -> int:
        return sum(list(self._by_thread.values()))


class Table(ABC):
    """n samples of p numbers in some field, wherever they are stored.

    A kind of storage implements `_sweep`, `shifted` and `each_part`. Kernels may be sent to other
    processes, so they must not refer to the `Table` itself.

    Every mean here is under `weights`, and a kernel that sums over rows applies `weigher()`.
    """

    is_sparse = False
    is_local = False  # whether a number for each row can be had without sending it anywhere
    has_rough = False  # whether `Block.rough` is to be used for work that needs few digits
    has_holes = False  # if so the blocks hold first estimates, which a cost must not take as data
    axes: Array | None = None  # the principal axes, if filling the holes has found them
    is_made_up = False  # whether the rows only stand for a covariance
    excerpt: "Table | None" = None  # some of the true rows, where these are made up
    weights: Array | None = None  # one for each row, with a mean of 1; None if they are equal

    def __init__(self, n: int, p: int, field: Field, dtype: Any) -> None:
        self.n, self.p, self.field = n, p, field
        self.count: float = n  # how many samples the rows are worth, where a formula needs that
        self.dtype: np.dtype[Any] = np.dtype(
            np.float32 if np.dtype(dtype).char in "fF" else np.float64
        )
        self.precision = self.given_precision = float(np.finfo(self.dtype).eps)
        self.counter = PassCounter()  # shared with the views of these samples

    @property
    def width(self) -> int:
        """Real numbers in one sample."""
        return self.p * self.field.beta

    @abstractmethod
    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        """The stored rows less a real (width,) centre; `keep` says that many passes will follow."""

    def allow_rough(self) -> None:  # noqa: B027 (most storage gains nothing by it)
        """Set `has_rough` if that pays, for samples whose columns are of like scale."""

    def many_passes(self) -> AbstractContextManager[object]:
        """The context for passes with only thin products between them."""
        return nullcontext()

    def rescaled(self, scales: Array) -> Self:
        """Uncentred rows divided by a real (width,) row. Centres are then in the new units."""
        raise NotImplementedError(f"{type(self).__name__} cannot be scaled")

    def in_double(self) -> Self:
        """The same rows, to be converted to double precision as they are read."""
        other = self.shifted(None)
        other.dtype, other.precision = np.dtype(float), float(np.finfo(float).eps)
        return other

    @abstractmethod
    def _sweep(self, kernel: Callable[[Block], Terms]) -> Terms: ...

    @property
    @abstractmethod
    def part_sizes(self) -> list[int]:
        """The lengths of the runs of consecutive samples into which `each_part` divides them."""

    @abstractmethod
    def each_part(self, work: PartWork, arguments: Sequence[Any]) -> list[Any]:
        """`work(part, argument)` beside each part. It counts as one pass, however many it makes."""

    def weighted(self, weights: Array | None) -> Self:
        """The same rows with their weights multiplied by these, unless that leaves none."""
        if weights is None or np.ptp(weights) == 0:
            return self
        other, product = (
            copy.copy(self),
            weights if self.weights is None else weights * self.weights,
        )
        other.weights = product / product.mean() if product.any() else self.weights
        return other

    def weigher(self) -> Weigh:
        """The function that multiplies an array, with a row for each sample of a block, by w_i."""
        if (weights := self.weights) is None:
            return lambda block, values: values
        return lambda block, values: (weights[block.span] * values.T).T

    def reduce(self, kernel: Callable[[Block], Terms]) -> Terms:
        """One pass: the sum over all blocks of the tuples that `kernel` returns."""
        self.counter.add()
        return self._sweep(kernel)

    def gather(self, kernel: Callable[[Block], Array], *, reads: bool = True) -> Array:
        """The arrays that `kernel` returns, a row for each sample: one pass, if it `reads` them."""
        sweep = self.reduce if reads else self._sweep
        return np.concatenate(sweep(lambda block: ([kernel(block)],))[0])

    def map_rows(self, kernel: Callable[[Block], Array], shape: tuple[int, ...], dtype: Any) -> Any:
        """Like `gather`, but lazy storage stays lazy; `shape` and `dtype` describe one row."""
        return self.gather(kernel)

    def projector(self, point: Array, scores: Array | None = None) -> Callable[[Block], Projection]:
        """The function that projects a block on `point`; `scores` are all samples', if known."""
        basis = np.ascontiguousarray(self.field.embed(point))
        beta, precision = self.field.beta, self.precision

        def scores_of(block: Block) -> Array:
            if scores is not None:
                return scores[block.span]
            return block.times(basis)

        return lambda block: Projection(block, basis, beta, precision, scores_of(block))

    def refitter(self, point: Array) -> Callable[[Block], Projection]:
        """Like `projector` for an orthonormal point, but any holes are fitted anew."""
        return self.projector(point)

    def squared_distances(self, point: Array) -> Array:
        """d_i² of every sample from the span of `point`."""
        project = self.refitter(point)
        return self.gather(lambda block: project(block).squared_distances)

    def total_variance(self) -> float:
        """tr S, the mean of ‖x_i‖²."""
        weigh = self.weigher()
        return float(self.reduce(lambda b: (weigh(b, b.squared_norms).sum(),))[0]) / self.n

    def variances(self) -> Array:
        """The (p,) diagonal of S."""
        weigh = self.weigher()
        (sums,) = self.reduce(lambda b: (b.column_squares(weigh(b, np.ones(b.height))),))
        return sums.reshape(self.p, -1).sum(axis=1) / self.n

    def product(self, matrix: Array, *, rough: bool = False) -> Array:
        """SV for S = mean x_i x_iᴴ, which is never formed; to seven digits if `rough`."""
        project, weigh, rough = self.projector(matrix), self.weigher(), rough and self.has_rough

        def kernel(block: Block) -> Terms:
            block = block.rough if rough else block
            return (block.transposed_times(weigh(block, project(block).scores)),)

        return self.mean_of(self.reduce(kernel)[0])

    def mean_of(self, real_sum: Array) -> Array:
        """The matrix mean x sᴴ, from the real sum of x sᵀ over the samples."""
        return self.field.fold(np.divide(real_sum, self.n, order="C"))

    def score_covariance(self, matrix: Array) -> Array:
        """VᴴSV, the (k, k) covariance of the scores."""
        project, weigh = self.projector(matrix), self.weigher()

        def kernel(block: Block) -> Terms:
            scores = project(block).scores
            return (scores.T @ weigh(block, scores),)

        return self.mean_of(self.reduce(kernel)[0])

    def evenly(self, most: int) -> Array:
        """The numbers of at most so many rows, spread evenly over the total weight."""
        if self.weights is None:
            return np.arange(self.n) if self.n <= most else (np.arange(most) * self.n) // most
        if np.count_nonzero(self.weights) <= most:
            return np.flatnonzero(self.weights)
        marks = (np.arange(most) + 0.5) * self.n / most
        return np.unique(np.searchsorted(np.cumsum(self.weights), marks))

    def rows_at(self, chosen: Array, variables: Array | None = None) -> Array:
        """Some real rows, by their ascending numbers, written out in full or for some variables."""
        columns = slice(None) if variables is None else real_columns(variables, self.field.beta)

        def kernel(block: Block) -> Array:
            first, last = np.searchsorted(chosen, [block.span.start, block.span.stop])
            return block.dense(chosen[first:last] - block.span.start)[:, columns]

        return self.gather(kernel)

    def factor(self) -> Array:
        """The (p, n) matrix F of all the samples, scaled so that S = FFᴴ."""
        rows = self.gather(lambda block: block.dense())
        rows *= np.sqrt(np.atleast_1d(1 if self.weights is None else self.weights) / self.n)[
            :, None
        ]
        return self.field.from_parts(rows.reshape(self.n, self.p, -1).swapaxes(0, 1))

    def real_gram(self, variables: Array | None = None, *, rough: bool = False) -> Array:
        """The mean of x xᵀ over real rows, or over some variables; `field.fold` makes it S."""
        columns = None if variables is None else real_columns(variables, self.field.beta)
        weigh, weighted = self.weigher(), self.weights is not None
        rough = rough and self.has_rough

        def kernel(block: Block) -> Terms:
            dtype = np.float32 if rough else float
            roots = np.sqrt(weigh(block, np.ones(block.height)), dtype=dtype)[:, None]
            return add_terms(
                gram(roots[span] * rows if weighted else rows)
                for span, rows in (block.rough if rough else block).strips(columns, dtype)
            )

        def gram(rows: Array) -> Terms:
            return (rows.T @ rows,)

        return np.divide(self.reduce(kernel)[0], self.n, dtype=float)


def real_columns(variables: Array, beta: int) -> Array:
    """Where the parts of some variables, listed along the last axis, lie in a real row."""
    return (variables[..., None] * beta + np.arange(beta)).reshape(*variables.shape[:-1], -1)


class LocalTable(Table):
    """Samples that this process reads itself, as numbered blocks."""

    is_local = True
    block_count: int
    stored_numbers: int  # how many numbers one pass reads

    @abstractmethod
    def block(self, index: int) -> Block:
        """One of the blocks."""

    def resident(self, center: Array | None) -> Self:
        """Like `shifted`, for a worker to keep: it holds no more than the passes will read."""
        return self.shifted(center, keep=True)

    def many_passes(self) -> AbstractContextManager[object]:
        return lent(self.stored_numbers if self.block_count > 1 else 0)

    def sweep_blocks(self, kernel: Callable[[Block], Terms], indices: Sequence[int]) -> Terms:
        """The sum of `kernel` over some blocks, on the calling thread."""
        return add_terms(kernel(self.block(index)) for index in indices)

    def _sweep(self, kernel: Callable[[Block], Terms]) -> Terms:
        def sweep(indices: Sequence[int]) -> Terms:
            return self.sweep_blocks(kernel, indices)

        shares = in_threads(sweep, range(self.block_count), self.stored_numbers)
        return shares[0] if len(shares) == 1 else add_terms(shares)

    @property
    def part_sizes(self) -> list[int]:
        return [part.n for part in self._parts()]

    def each_part(self, work: PartWork, arguments: Sequence[Any]) -> list[Any]:
        parts = self._parts()

        def share(indices: Sequence[int]) -> list[Any]:
            return [work(parts[i], arguments[i]) for i in indices]

        self.counter.add()
        shares = in_threads(share, range(len(parts)), self.stored_numbers)
        return [outcome for outcomes in shares for outcome in outcomes]

    def _parts(self) -> list["_Part"]:
        runs = np.array_split(np.arange(self.block_count), min(self.block_count, _MOST_PARTS))
        return [_Part(self, run.tolist()) for run in runs]


class _Part(LocalTable):
    """Some consecutive blocks of other samples."""

    def __init__(self, whole: LocalTable, indices: list[int]) -> None:
        n = whole.block(indices[-1]).span.stop - whole.block(indices[0]).span.start
        super().__init__(n, whole.p, whole.field, whole.dtype)
        self._whole, self._indices, self.block_count = whole, indices, len(indices)
        self.weights = whole.weights
        self.stored_numbers = whole.stored_numbers * n // whole.n

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        return type(self)(self._whole.shifted(center, keep=keep), self._indices)

    def block(self, index: int) -> Block:
        return self._whole.block(self._indices[index])
