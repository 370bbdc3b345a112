"""A table of weighted samples, wherever it is stored, and the one pass over it."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.data.blocks import Block, Projection
from stiefel_spca.data.threads import in_threads, lent
from stiefel_spca.devices import beside, in_double, joined, namespace, ones_beside, taken, to_host

T = TypeVar("T")
Terms = tuple[Any, ...]
PartWork = Callable[["Table", Any], Any]

_MOST_PARTS = 8  # fixed, so that results do not depend on the machine
_GRADED = 1e4  # the ratio of variances that leaves single precision three digits


def add_terms(terms: Iterable[Terms]) -> Terms:
    """Add tuples position by position, in order. Lists are thereby joined."""
    remaining = iter(terms)
    total = list(next(remaining))
    for count, following in enumerate(remaining):
        for position, term in enumerate(following):
            if count:
                total[position] += term
            else:  # the first terms may belong to a block, and are left as they are
                total[position] = total[position] + term
    return tuple(total)


class PassCounter:
    """Passes by the thread that asked for them, so that runs side by side count their own."""

    def __init__(self) -> None:
        self._by_thread: dict[int, float] = {}

    def add(self, passes: float = 1) -> None:
        self._by_thread[threading.get_ident()] = self.own + passes

    @property
    def own(self) -> float:
        return self._by_thread.get(threading.get_ident(), 0)

    @property
    def total(self) -> float:
        return sum(list(self._by_thread.values()))


class Table(ABC):
    """n samples of p numbers in some field, each with a weight. It is a value, and never changes.

    A kind of storage implements `_sweep`, `shifted` and `each_part`. Kernels may be sent to other
    processes, so they must not refer to the table itself.

    Sums over the samples are NumPy arrays. What has a row for each sample, such as the `weights`,
    stays with the samples as an array of the library `xp`, unless it is fetched by `gather`.
    """

    is_sparse = False
    is_local = False  # whether a number for each row can be had without sending it anywhere
    streamed = False  # whether it is to be read again in each pass, and never copied whole
    has_missing = False  # if so the blocks hold estimates, which a cost must not take as data
    is_made_up = False  # whether the rows are no samples, and only have their covariance
    origin: "Table | None" = None  # the samples behind made-up rows, where they are at hand
    share_of_pass: float = 1  # what a pass counts for, which is less for a batch
    home: Any = None  # an array on the device that holds the samples; None on the host
    speed: float = 1  # that of the products in a pass, over the host's

    def __init__(self, n: int, p: int, field: Field, dtype: Any) -> None:
        self.n, self.p = n, p
        self.field = field
        self.width = p * field.beta  # of a real row
        self.count: float = n  # the number of samples that formulas use, given the weights
        is_single = np.dtype(dtype).char in "fF"
        self.dtype: np.dtype[Any] = np.dtype(np.float32 if is_single else np.float64)
        self.precision = self.given_precision = float(np.finfo(self.dtype).eps)
        self.counter = PassCounter()  # shared with the tables that are derived from this one
        self.stored_numbers = n * self.width  # how many numbers one pass reads
        self._weights: Array | None = None
        self._of_rows: dict[Any, Any] = {}  # what is known of the rows under any weights
        self._of_means: dict[Any, Any] = {}  # and what holds under these weights alone

    def _with(self, *, same_rows: bool = False, **changes: Any) -> Self:
        """A table that differs in these attributes, and forgets what they may have changed."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        vars(other).update({"_of_rows": self._of_rows if same_rows else {}, "_of_means": {}})
        vars(other).update(changes)
        return other

    def cached(self, key: str, find: Callable[[], T], *, any_weights: bool = False) -> T:
        """The result of `find`, computed once. With `any_weights`, reweighted tables share it."""
        known = self._of_rows if any_weights else self._of_means
        if key not in known:
            known[key] = find()
        return known[key]

    def knows(self, key: str) -> bool:
        """Whether a value is `cached` under this key."""
        return key in self._of_means or key in self._of_rows

    @property
    def xp(self) -> Any:
        return np if self.home is None else namespace(self.home)

    def placed(self, values: Any) -> Any:
        """An array, moved to where the samples are."""
        return beside(values, self.home)

    # Other tables

    @abstractmethod
    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        """The stored rows less a real (width,) centre; `keep` says that many passes will follow."""

    def rescaled(self, scales: Array) -> Self:
        """Uncentred rows divided by a real (width,) row. Centres are then in the new units."""
        raise NotImplementedError(f"{type(self).__name__} cannot be scaled")

    def in_double(self) -> Self:
        """The same rows, to be converted to double precision as they are read."""
        return self.shifted(None)._with(dtype=np.dtype(float), precision=2.0**-52)

    def in_single(self) -> "Table":
        """The same rows in single precision, where a copy of them pays; else this table."""
        return self

    def weighted(self, factors: Array, count: float | None = None) -> Self:
        """The same rows with their weights multiplied by these, unless that leaves none."""
        xp = self.xp
        factors = in_double(self.placed(factors))
        earlier = self.weights
        total = float(factors @ earlier)
        is_same = not total or not xp.count_nonzero(factors != factors[0])
        if is_same and count in (None, self.count):
            return self
        weights = self._weights if is_same else factors * earlier / (total / self.n)
        return self._with(same_rows=True, _weights=weights, count=count or self.count)

    def restricted(self, kept: Array) -> Self:
        """The table with no weight for the rows that are not `kept`, and a `count` to match."""
        return self.weighted(kept, self.count * (1 - self.share_of(~kept)))

    def share_of(self, chosen: Array) -> float:
        """The share of the weight that lies on the rows for which `chosen` is true."""
        return self.average(in_double(self.placed(chosen)))

    def average(self, values: Array) -> float:
        """The weighted mean of a number for each row."""
        return float(self.weights @ values) / self.n

    @property
    def samples(self) -> "Table | None":
        """The table of the true samples, if there is one."""
        return self.origin if self.is_made_up else self

    def batch(self, rows: Array) -> "Table":
        """Some of the `samples`, by their ascending numbers, which may repeat.

        They keep their weights, so a mean over a random batch is an unbiased estimate. A pass over
        them counts as their share of a pass over this table.
        """
        samples = self.samples
        assert samples is not None
        batch = _Batch(samples, samples._blocks_of(rows))
        batch._weights = (
            None if samples._weights is None else to_host(taken(samples._weights, rows))
        )
        batch.counter = self.counter
        return batch

    def _blocks_of(self, rows: Array) -> list[Block]:
        """The rows of a batch. A storage overrides this only if it has a faster way to them."""
        (blocks,) = self._sweep(partial(_within_block, rows))
        return blocks

    @property
    def weights(self) -> Array:
        """One for each row, with a mean of 1."""
        if self._weights is not None:
            return self._weights
        return ones_beside(self.n, self.home) if self.is_local else np.broadcast_to(1.0, self.n)

    @property
    def weighted_rows(self) -> int:
        """How many rows have a weight above zero."""
        return self.n if self._weights is None else int(self.xp.count_nonzero(self._weights))

    # The pass

    @abstractmethod
    def _sweep(self, kernel: Callable[[Block], Terms]) -> Terms: ...

    def reduce(self, kernel: Callable[[Any], Terms]) -> Terms:
        """One pass: the plain sum over all blocks of the tuples that `kernel` returns."""
        self.counter.add(self.share_of_pass)
        return self._sweep(kernel)

    def mean(self, kernel: Callable[[Any], Terms]) -> Terms:
        """One pass: the weighted mean over the samples of each term that `kernel` gives of a block.

        Each term is one of:

        - an array with a row for each sample;
        - a pair (A, B) of such arrays, where A may be a block, which stands for a_i b_iᵀ;
        - a function that takes the weights and returns a weighted sum;
        - an array in a list, which is not averaged, but collected for all the samples.
        """
        totals = self.reduce(partial(_weighted_sums, kernel, self._weights))
        return tuple(
            joined(total) if isinstance(total, list) else np.divide(total, self.n, order="C")
            for total in totals
        )

    def collect(self, kernel: Callable[[Any], Array], *, reads: bool = True) -> Array:
        """The arrays that `kernel` returns, a row for each sample: one pass, if it `reads` them."""
        sweep = self.reduce if reads else self._sweep
        return joined(sweep(lambda block: ([kernel(block)],))[0])

    def gather(self, kernel: Callable[[Any], Array]) -> Array:
        """Like `collect`, in a writable array on the host."""
        return np.require(to_host(self.collect(kernel)), requirements="W")

    def map_rows(self, kernel: Callable[[Any], Array], shape: tuple[int, ...], dtype: Any) -> Any:
        """Like `collect`, but lazy storage stays lazy; `shape` and `dtype` describe one row."""
        return self.collect(kernel)

    def many_passes(self) -> AbstractContextManager[object]:
        """The context for passes with only thin products between them."""
        return nullcontext()

    @property
    @abstractmethod
    def part_sizes(self) -> list[int]:
        """The lengths of the runs of consecutive samples into which `each_part` divides them."""

    @abstractmethod
    def each_part(self, work: PartWork, arguments: Sequence[Any]) -> list[Any]:
        """`work(part, argument)` beside each part. It counts as one pass, however many it makes."""

    # Products

    def projector(self, point: Array, scores: Array | None = None) -> Callable[[Block], Projection]:
        """The function that projects a block on `point`; `scores` are all samples', if known."""
        basis = self.placed(np.ascontiguousarray(self.field.embed(point)))
        beta, precision = self.field.beta, self.precision

        def project(block: Block) -> Projection:
            own = block.times(basis) if scores is None else block.own(scores)
            return Projection(block, basis, beta, precision, own)

        return project

    def refitter(self, point: Array) -> Callable[[Block], Projection]:
        """Like `projector` for an orthonormal point, but any missing cells are fitted anew."""
        return self.projector(point)

    def squared_distances(self, point: Array) -> Array:
        """d_i² of every sample from the span of `point`."""
        project = self.refitter(point)
        return self.collect(lambda block: project(block).squared_distances)

    def product(self, matrix: Array) -> Array:
        """SV for S = mean x_i x_iᴴ, without forming S."""
        project = self.projector(matrix)
        return self.field.fold(self.mean(lambda block: ((block, project(block).scores),))[0])

    def score_covariance(self, matrix: Array) -> Array:
        """VᴴSV, the (k, k) covariance of the scores."""
        project = self.projector(matrix)

        def kernel(block: Block) -> Terms:
            scores = project(block).scores
            return ((scores, scores),)

        return self.field.fold(self.mean(kernel)[0])

    def real_gram(self, variables: Array | None = None) -> Array:
        """The mean of x xᵀ over real rows, or over some variables; `field.fold` makes it S.

        That of all the variables is formed once, and serves from then on.
        """
        columns = None if variables is None else real_columns(variables, self.field.beta)
        if columns is not None and not self.knows("gram"):
            return self._gram(columns)
        gram = self.cached("gram", lambda: self._gram(None))
        return gram if columns is None else gram[np.ix_(columns, columns)]

    def _gram(self, columns: Array | None) -> Array:
        if self.n <= (self.width if columns is None else len(columns)):  # one product, not a sum
            rows = self.gather(lambda block: joined([part for _, part in block.strips(columns)]))
            rows *= self.root_shares()
            return rows.T @ rows
        if columns is not None:
            return self.mean(lambda block: (partial(block.gram, columns),))[0]
        # The rows' lengths are noted on the way, as a subsample will need them.
        gram, norms = self.mean(lambda block: (partial(block.gram, None), [block.squared_norms]))
        self.cached("norms", lambda: norms, any_weights=True)
        return gram

    def factor(self) -> Array:
        """The (p, n) matrix F of all the samples, scaled so that S = FFᴴ."""
        rows = self.gather(lambda block: block.dense())
        rows *= self.root_shares()
        return self.field.from_parts(rows.reshape(self.n, self.p, -1).swapaxes(0, 1))

    def root_shares(self) -> Array:
        """The (n, 1) factors √(w_i/n), on the host."""
        return np.sqrt(to_host(self.weights) / self.n)[:, None]

    # Columns and rows

    def total_variance(self) -> float:
        """tr S, the mean of ‖x_i‖²."""
        if self.knows("gram"):
            return float(self.real_gram().trace())
        if self.is_local:
            return self.average(self.squared_norms())
        return float(self.mean(lambda block: (block.squared_norms,))[0])

    def variances(self) -> Array:
        """The (p,) diagonal of S. It is exactly zero for a constant column of a centred table."""
        if self.knows("gram"):
            return self.real_gram().diagonal().reshape(self.p, -1).sum(axis=1)
        (real,) = self.cached("squares", lambda: self.mean(lambda block: (block.column_squares,)))
        return real.reshape(self.p, -1).sum(axis=1)

    def is_graded(self) -> bool:
        """Whether the columns differ so much in scale that single precision would lose some."""
        varying = self.variances()[self.variances() > 0]
        return varying.size > 0 and not varying.max() <= _GRADED * varying.min()

    def squared_norms(self) -> Array:
        """‖x_i‖² of every sample."""
        return self.cached(
            "norms", lambda: self.collect(lambda b: b.squared_norms), any_weights=True
        )

    def rows_at(self, chosen: Array, variables: Array | None = None) -> Array:
        """Some real rows, by their ascending numbers, written out in full or for some variables."""
        columns = None if variables is None else real_columns(variables, self.field.beta)
        return self.gather(lambda block: block.picked(chosen, columns))


def _weighted_sums(kernel: Callable[[Block], Terms], weights: Array | None, block: Block) -> Terms:
    own = block.own(weights)

    def summed(term: Any) -> Any:
        if isinstance(term, list):
            return term
        if callable(term):
            return term(own)
        if not isinstance(term, tuple):
            return own @ term
        left, right = term
        if weights is not None:
            right = own[:, None] * right
        return left.transposed_times(right) if isinstance(left, Block) else left.T @ right

    return tuple(map(summed, kernel(block)))


def _within_block(rows: Array, block: Block) -> Terms:
    first, last = np.searchsorted(rows, [block.span.start, block.span.stop]).tolist()
    if first == last:
        return ([],)
    return ([block.taken(rows[first:last] - block.span.start, slice(first, last))],)


def real_columns(variables: Array, beta: int) -> Array:
    """Where the parts of some variables, listed along the last axis, lie in a real row."""
    return (variables[..., None] * beta + np.arange(beta)).reshape(*variables.shape[:-1], -1)


class LocalTable(Table):
    """Samples that this process reads itself, as numbered blocks."""

    is_local = True
    block_count: int

    @abstractmethod
    def block(self, index: int) -> Block:
        """One of the blocks."""

    def resident(self, center: Array | None) -> Self:
        """Like `shifted`, for a worker to keep: it holds no more than the passes will read."""
        return self.shifted(center, keep=True)

    @property
    def _threaded_numbers(self) -> int:
        """How many numbers the host's threads share in a pass."""
        return self.stored_numbers if self.home is None else 0

    def many_passes(self) -> AbstractContextManager[object]:
        return lent(self._threaded_numbers if self.block_count > 1 else 0)

    def sweep_blocks(self, kernel: Callable[[Block], Terms], indices: Sequence[int]) -> Terms:
        """The sum of `kernel` over some blocks, on the calling thread."""
        return add_terms(kernel(self.block(index)) for index in indices)

    def _sweep(self, kernel: Callable[[Block], Terms]) -> Terms:
        if self.home is not None:
            totals = self.sweep_blocks(kernel, range(self.block_count))
            return tuple(map(to_host, totals))  # lists stay on the device
        if self.block_count == 1:
            return kernel(self.block(0))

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
        shares = in_threads(share, range(len(parts)), self._threaded_numbers)
        return [outcome for outcomes in shares for outcome in outcomes]

    def _parts(self) -> list["_Part"]:
        runs = np.array_split(np.arange(self.block_count), min(self.block_count, _MOST_PARTS))
        return [_Part(self, run.tolist()) for run in runs]


class _Batch(LocalTable):
    """Some rows of other samples, held as they were read."""

    def __init__(self, whole: Table, blocks: list[Block]) -> None:
        super().__init__(blocks[-1].span.stop, whole.p, whole.field, whole.dtype)
        self._blocks = blocks
        self.block_count = len(blocks)
        self.share_of_pass = self.n / whole.n
        self.stored_numbers = whole.stored_numbers * self.n // whole.n

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        raise NotImplementedError("a batch keeps the centre of its table")

    def block(self, index: int) -> Block:
        return self._blocks[index]


class _Part(LocalTable):
    """Some consecutive blocks of other samples."""

    def __init__(self, whole: LocalTable, indices: list[int]) -> None:
        n = whole.block(indices[-1]).span.stop - whole.block(indices[0]).span.start
        super().__init__(n, whole.p, whole.field, whole.dtype)
        self._whole = whole
        self._indices = indices
        self.block_count = len(indices)
        self._weights = whole._weights
        self.home = whole.home
        self.stored_numbers = whole.stored_numbers * n // whole.n

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        return type(self)(self._whole.shifted(center, keep=keep), self._indices)

    def block(self, index: int) -> Block:
        return self._whole.block(self._indices[index])
