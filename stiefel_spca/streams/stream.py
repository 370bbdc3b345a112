"""`Stream`: the moments and a sample of the rows so far, and a fit to them on request."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import by_name, flag, number, whole_number
from stiefel_spca.data import Table
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.devices import to_host
from stiefel_spca.frames import row_labels
from stiefel_spca.models.fits.distance import GeometricFit
from stiefel_spca.models.model import snapshot, terms_of
from stiefel_spca.models.penalties import Summand
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation import Transform
from stiefel_spca.preparation.inputs import given_transform
from stiefel_spca.results.result import Result
from stiefel_spca.solvers.solve import solve_quietly, warned
from stiefel_spca.stored import Stored
from stiefel_spca.streams.fitting import History, Origin, aligned, moments_of
from stiefel_spca.streams.moments import Moments, Sketch
from stiefel_spca.streams.rows import (
    Rows,
    as_table,
    check_finite,
    is_in_range,
    numbers_per_row,
    pieces_of,
    stacked,
)
from stiefel_spca.streams.sample import Sample
from stiefel_spca.streams.window_screening import screened, screened_by

_WINDOW = 400  # rows that are screened together
_SCREENINGS = 4  # that a row goes through in the window, if the batches are small
_SAMPLE = 500  # rows, which place the limits within a few percent
_MOST_NUMBERS = 2**19  # in the window or in the sample, which is 4 MiB
_PER_COMPONENT, _SPARE = 4, 20  # axes of the sketch, so that weak ones can grow into the first k


class State(NamedTuple):
    """All that a stream remembers of its rows. It is pickled, so new fields need defaults."""

    earlier: Moments  # of the rows that have left the window, weighted as of the latest in it
    window: Rows  # oldest first; only a robust stream keeps any
    kept: Array  # the factor of each one's weight, which is 0 if the latest screening left it out
    votes: Array  # the screenings that kept each one, less those that left it out
    waiting: tuple[Rows, ...] = ()  # rows that have yet to enter the window
    waiting_rows: int = 0
    sample: Sample | None = None  # of the rows that have left the window, weighted likewise
    origin: Origin | None = None

    @classmethod
    def after(cls, earlier: Moments, origin: Origin | None = None) -> "State":
        """The state with an empty window."""
        window = np.zeros((0, len(earlier.mean)))
        return cls(earlier, window, np.zeros(0), np.zeros(0, int), origin=origin)

    def faded(self, factor: float) -> "State":
        """With the weights of the rows that have left the window multiplied by a factor."""
        sample = self.sample and self.sample.faded(factor)
        return self._replace(earlier=self.earlier.faded(factor), sample=sample)


class Stream(Stored):
    """Principal components of data that keeps coming, in a memory that does not grow with it.

    `result` minimises Σ_i w_i d_i² / Σ_i w_i + penalty(U), as `geometric_pca` does, for all rows so
    far. The weight w_i is 2^(−age/half_life), or 0 for a row that was screened out. Up to 1,024
    real numbers in a row the scatter is kept exactly, and beyond that by its 4k + 20 leading axes.
    A stream pickles, and goes on where it was.

    Parameters
    ----------
    k : int
        Number of components.
    robust : bool
        Screen each batch, as `robust_pca` does, together with the 400 rows before it (fewer, if
        they are very wide). A cluster of outliers then stays out, and a lasting change is followed
        once it fills half of that window. A row so far from the subspace that it would turn it
        alone is given less weight, so noise may have heavy tails.
    penalty : Penalty, prior or a sum of them, optional
    scale, center : bool or array
        As for `geometric_pca`, from the weighted rows so far.
    half_life : float, optional
        The number of later rows after which a row counts half. By default nothing is forgotten.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(1000, 12, 2, seed=0)
    >>> stream = spca.Stream(2)
    >>> for batch in np.split(X, 10):
    ...     stream = stream.update(batch)
    >>> np.allclose(stream.result().loadings, spca.solve(spca.geometric_pca(X, 2)).loadings)
    True
    """

    def __init__(
        self,
        k: int,
        *,
        robust: bool = False,
        penalty: Summand | None = None,
        scale: Any = False,
        center: Any = True,
        half_life: float | None = None,
    ) -> None:
        self._k = whole_number(k, "k")
        self._robust = flag(robust, "robust")
        self._penalty = snapshot(penalty)
        self._scale, self._center = (
            bool(x) if isinstance(x, np.bool_) else snapshot(x) for x in (scale, center)
        )
        self._fading = 1.0 if half_life is None else 0.5 ** (1 / number(half_life, "half_life"))
        self._given: Transform | None = None  # the field, the names, and any fixed centre or scales
        self._state: State | None = None
        self._last: Result | None = None  # for the order and the signs alone
        self._rows = 0

    def __repr__(self) -> str:
        return f"Stream(k={self._k}, robust={self._robust}, {self._rows:,} rows so far)"

    def update(self, rows: Any) -> Self:
        """Add one row, or a batch of shape (n, p) as an array, a frame or a sparse matrix.

        Named columns may come in any order. A first quaternion row needs the shape (1, p, 4). A
        batch that is refused leaves the stream as it was. It returns the stream.
        """
        given, batch = self._read(rows)
        state = self._state or State.after(Moments.empty(given.real_center.size))
        count = self._rows
        pieces: Iterable[Rows] = [batch]
        if isinstance(batch, Table) and self._sums_on_device(state, batch):
            state = self._with_table(state, given, batch)
            count += batch.n
            pieces = []
        elif isinstance(batch, Table):
            pieces = pieces_of(batch)
        for piece in pieces:
            check_finite(piece, given.field)
            count += piece.shape[0]
            state = state._replace(
                waiting=(*state.waiting, piece), waiting_rows=state.waiting_rows + piece.shape[0]
            )
            if _SCREENINGS * state.waiting_rows >= self._capacity(_WINDOW, piece):
                state = self._taken_in(state, given)
        self._given, self._state, self._rows = given, state, count
        return self

    def result(self) -> Result:
        """The fit to the rows so far, whose components keep their order and signs from the last.

        Asking for it changes nothing else in later results. Its limits for outliers come from a
        sample of the rows, so that the next batch can be checked before it is added.
        """
        history = self._history()
        problem = history.problem(self._k, self._penalty)
        return warned(self._finished(solve_quietly(problem), problem, history))

    def _finished(self, solution: Result, problem: Problem, history: History) -> Result:
        """The result for a solution of that history's problem."""
        self._last = history.completed(aligned(solution, self._last, problem))
        return self._last

    def _continue_from(self, result: Result, count: float) -> None:
        """Begin with a fit to so many rows, in place of those rows."""
        origin = Origin(result, count)
        transform = result._subspace.transform
        self._state = State.after(moments_of(origin), origin)
        table = as_table(transform.real_center[None], transform.field)
        self._given = given_transform(table, transform.feature_names, self._center, self._scale)
        self._last = result
        self._rows = round(count)

    def _read(self, rows: Any) -> tuple[Transform, Table | Rows]:
        """The transform, and the table of a batch; or else the real row of a plain snapshot."""
        given = self._given
        form = (rows.dtype, rows.shape) if type(rows) is np.ndarray else None
        if given and form == (given.center.dtype, given.center.shape):  # one snapshot, as it is
            return given, np.array(rows, order="C").view(float).reshape(1, -1)
        names = None
        axes_of_row = 2 if given is not None and given.field.beta == 4 else 1
        shape = rows.shape if hasattr(rows, "shape") else np.shape(rows)
        if isinstance(rows, dict) or len(shape) == axes_of_row:
            names = row_labels(rows)
            rows = by_name(to_host(rows), given.feature_names if given else None, "rows")
            rows = rows if hasattr(rows, "reshape") else np.asarray(rows)
            rows = rows.reshape(1, *rows.shape)
        if given is None:
            table, columns = read_rows(rows, missing=True)
            given = given_transform(table, columns or names, self._center, self._scale)
            if self._k > table.p:
                raise ValueError(f"k={self._k} exceeds the {table.p} features of rows; lower k")
            terms_of(self._penalty, GeometricFit(table, self._k), given.feature_names)
        return given, given.read(rows, missing=True)[0]

    def _sums_on_device(self, state: State, table: Table) -> bool:
        """Whether a batch need not come to the host, to be screened, sketched or refused there."""
        if table.home is None or self._robust or not state.earlier.is_exact:
            return False
        return table.n > table.width and is_in_range(table)

    def _with_table(self, state: State, given: Transform, table: Table) -> State:
        """With all the rows of a table in the moments and the sample."""
        state = self._taken_in(state, given).faded(self._fading**table.n)
        ages = self._age_weights(table.n)
        sample = state.sample or Sample.empty(table.width)
        size = self._capacity(_SAMPLE, np.zeros((1, table.width)))
        return state._replace(
            earlier=state.earlier.with_table(table, ages), sample=sample.added(table, ages, size)
        )

    def _history(self) -> History:
        """All rows so far, with those that wait. The stream itself is not changed."""
        if self._state is None or self._given is None:
            raise ValueError("the stream has no rows yet; call update(rows) first")
        state = self._taken_in(self._state, self._given)
        ages = self._age_weights(len(state.kept))
        moments, sample = self._merged(state, self._given, state.window, ages, state.kept)
        return History(self._transform(self._given, moments), moments, sample, state.origin)

    def _taken_in(self, state: State, given: Transform) -> State:
        """With the waiting rows in the window, and its oldest in the moments and the sample."""
        if not state.waiting:
            return state
        state = state.faded(self._fading**state.waiting_rows)
        rows = stacked([state.window, *state.waiting])
        ages = self._age_weights(rows.shape[0])
        kept, discounts = self._screened(state, given, rows, state.earlier.weight + ages.sum())

        # Screenings disagree while a change fills half of the window, so their majority decides.
        votes = np.append(state.votes, np.zeros(state.waiting_rows, int)) + np.where(kept, 1, -1)
        factors = discounts * np.where(votes == 0, kept, votes > 0)
        staying = self._capacity(_WINDOW, rows) if self._robust else 0
        cut = max(rows.shape[0] - staying, 0)
        earlier, sample = self._merged(state, given, rows[:cut], ages[:cut], factors[:cut])
        return State(
            earlier,
            rows[cut:].copy(),
            kept[cut:] * discounts[cut:],
            votes[cut:].copy(),
            sample=sample,
            origin=state.origin,
        )

    def _screened(
        self, state: State, given: Transform, rows: Rows, total_weight: float
    ) -> tuple[Array, Array]:
        """Which rows are kept, and the discount of each."""
        count, origin = rows.shape[0], state.origin
        if not self._robust:
            return np.full(count, True), np.ones(count)
        if origin is not None and count < min(origin.worth, self._capacity(_WINDOW, rows)):
            return screened_by(origin.result, rows)
        center = True if self._center is True else given.center
        scale = self._scale if given.scale is None else given.scale
        return screened(rows, given.field, self._k, total_weight, center=center, scale=scale)

    def _merged(
        self, state: State, given: Transform, rows: Rows, ages: Array, factors: Array
    ) -> tuple[Moments, Sample]:
        """The moments and the sample with these rows. A discounted row is sampled like another."""
        sample = state.sample or Sample.empty(rows.shape[1])
        if not len(ages):
            return state.earlier, sample
        sketch = Sketch(self._sketch_size * given.field.beta, partial(self._real_scale, given))
        moments = state.earlier.added(rows, ages * factors, sketch)
        return moments, sample.added(rows, ages * (factors > 0), self._capacity(_SAMPLE, rows))

    @property
    def _sketch_size(self) -> int:
        return _PER_COMPONENT * self._k + _SPARE

    def _capacity(self, wanted: int, rows: Rows) -> int:
        """How many rows like these may be held."""
        return max(min(wanted, _MOST_NUMBERS // numbers_per_row(rows)), self._sketch_size)

    def _age_weights(self, count: int) -> Array:
        """2^(−age/half_life) for the latest rows, oldest first."""
        return self._fading ** np.arange(count - 1.0, -1, -1)

    def _transform(self, given: Transform, moments: Moments) -> Transform:
        """With the centre and the scales that are to be estimated."""
        if self._scale is True:
            given = replace(given, scale=moments.deviations(given.field))
        return given.with_center(moments.mean) if self._center is True else given

    def _real_scale(self, given: Transform, moments: Moments) -> Array:
        return self._transform(given, moments).real_scale
