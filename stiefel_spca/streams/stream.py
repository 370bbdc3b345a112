"""`Stream`: the recent rows in a window, the earlier ones as moments, and a fit on request."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import by_name, flag, number, whole_number
from stiefel_spca.data.columns import Columns
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.frames import row_labels
from stiefel_spca.models.fits.distance import GeometricFit
from stiefel_spca.models.model import Model, snapshot, terms_of
from stiefel_spca.models.penalties import Summand
from stiefel_spca.models.problem import Problem
from stiefel_spca.preparation import Transform
from stiefel_spca.preparation.reading import Input, given_transform
from stiefel_spca.preparation.steps import check_spread, scaled, screened
from stiefel_spca.results.result import Result
from stiefel_spca.robust.limits import limits_of
from stiefel_spca.solvers.driver.start import starting_point
from stiefel_spca.solvers.solve import solve_quietly, warned
from stiefel_spca.stored import Stored
from stiefel_spca.streams.moments import Moments

_WINDOW, _WINDOW_NUMBERS = 400, 2**19  # rows, unless they would hold more numbers than that
_PER_COMPONENT, _SPARE = 4, 20  # rows of the sketch, and the least of the window
_PIECE_NUMBERS = 2**22  # of a batch, that are written out at a time
_LARGEST = 1e60  # beyond it, the powers of a number overflow


class State(NamedTuple):
    """All that a stream remembers of its rows."""

    earlier: Moments  # of the rows that have left the window, weighted as of the latest in it
    window: Array  # real rows, oldest first
    kept: Array  # whether the latest screening kept each
    votes: Array  # by how many screenings more each was kept than not
    waiting: tuple[Array, ...] = ()  # rows that have yet to enter the window
    waiting_rows: int = 0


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
        once it fills half of that window.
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
        self._k, self._robust = whole_number(k, "k"), flag(robust, "robust")
        self._penalty = snapshot(penalty)
        self._scale, self._center = (
            bool(x) if isinstance(x, np.bool_) else snapshot(x) for x in (scale, center)
        )
        self._fading = 1.0 if half_life is None else 0.5 ** (1 / number(half_life, "half_life"))
        self._given: Transform | None = None  # the field, the names, and any fixed centre or scales
        self._state: State | None = None
        self._last: Result | None = None
        self._rows = 0

    def __repr__(self) -> str:
        return f"Stream(k={self._k}, robust={self._robust}, {self._rows:,} rows so far)"

    def update(self, rows: Any) -> Self:
        """Add one row, or a batch of shape (n, p) as an array, a frame or a sparse matrix.

        Named columns may come in any order. A first quaternion row needs the shape (1, p, 4). A
        batch that is refused leaves the stream as it was. It returns the stream.
        """
        given, pieces, count = self._read(rows)
        width = given.real_center.size
        state = self._state or State(
            Moments.empty(width), np.zeros((0, width)), *np.zeros((2, 0), int)
        )
        for piece in pieces:
            if not np.abs(piece).max() < _LARGEST:
                row, column = np.argwhere(~(np.abs(piece) < _LARGEST))[0]
                raise ValueError(
                    f"rows holds {piece[row, column]:g} in column {column // given.field.beta}; a "
                    f"stream takes finite numbers below {_LARGEST:g}, so fill that cell, as by "
                    "result.impute, or drop its row"
                )
            state = state._replace(
                waiting=(*state.waiting, piece), waiting_rows=state.waiting_rows + len(piece)
            )
            if 4 * state.waiting_rows >= self._window(width):
                state = self._taken_in(state, given)
        self._given, self._state, self._rows = given, state, self._rows + count
        return self

    def result(self) -> Result:
        """The fit to the rows so far, whose components keep their order and signs from the last.

        Its limits for outliers come from the window, so that the next batch can be checked before
        it is added.
        """
        problem, moments = self._problem(self._penalty)
        start: Any = self._last
        if start is not None and self._penalty is None:  # the default start is the answer
            start = starting_point(problem._model, None, None)._replace(earlier=start._matrix)
        return warned(self._finished(solve_quietly(problem, start=start), moments))

    def _window(self, width: int) -> int:
        return max(min(_WINDOW, _WINDOW_NUMBERS // width), _PER_COMPONENT * self._k + _SPARE)

    def _read(self, rows: Any) -> tuple[Transform, Any, int]:
        """The transform, the real rows in pieces of bounded size, and their number."""
        given = self._given
        form = (rows.dtype, rows.shape) if type(rows) is np.ndarray else None
        if given and form == (given.center.dtype, given.center.shape):  # one snapshot, as it is
            return given, [np.array(rows, order="C").view(float).reshape(1, -1)], 1
        names, is_quaternion = None, given is not None and given.field.beta == 4
        shape = rows.shape if hasattr(rows, "shape") else np.shape(rows)
        if isinstance(rows, dict) or len(shape) == 1 + is_quaternion:
            names = row_labels(rows)
            rows = by_name(rows, given.feature_names if given else None, "rows")
            rows = rows if hasattr(rows, "reshape") else np.asarray(rows)
            rows = rows.reshape(1, *rows.shape)
        if given is None:
            table, columns = read_rows(rows, missing=True)
            given = given_transform(table, columns or names, self._center, self._scale)
            if self._k > table.p:
                raise ValueError(f"k={self._k} exceeds the {table.p} features of rows; lower k")
            terms_of(self._penalty, GeometricFit(table, self._k), given.feature_names)
        table = given.read(rows, missing=True)[0]
        step = 1 + _PIECE_NUMBERS // given.real_center.size
        spans = (np.arange(top, min(top + step, table.n)) for top in range(0, table.n, step))
        return given, map(table.rows_at, spans), table.n

    def _taken_in(self, state: State, given: Transform) -> State:
        """With the waiting rows in the window, and its oldest among the moments."""
        if not state.waiting:
            return state
        rows = np.concatenate([state.window, *state.waiting])
        kept = self._screened(rows, given)
        # While a change fills half of the window no verdict is sure, so the majority stands.
        votes = np.append(state.votes, np.zeros(state.waiting_rows, int)) + 2 * kept - 1
        leaving = max(len(rows) - self._window(rows.shape[1]), 0)
        earlier = state.earlier.faded(self._fading**state.waiting_rows)
        weights = (self._weights(len(rows)) * (2 * votes + kept > 0))[:leaving]
        earlier = earlier.added(rows[:leaving], weights)
        size = _PER_COMPONENT * self._k + _SPARE
        if len(earlier.scatter) > 2 * size and not earlier.is_exact:
            earlier = earlier.sketched(
                given.field, self._transform(given, earlier).real_scale, size
            )
        return State(earlier, rows[leaving:].copy(), kept[leaving:].copy(), votes[leaving:].copy())

    def _screened(self, rows: Array, given: Transform) -> Array:
        if not self._robust or len(rows) <= 2 * self._k + 4 or (rows == rows[0]).all():
            return np.full(len(rows), True)
        table = in_memory(rows, given.field)
        estimates = self._center is True, self._scale is True
        window = scaled(Input(table, self._k, given, *estimates, True, True, table), robust=True)
        return screened(window, 0.5, np.random.default_rng(0))[1] == 0

    def _weights(self, count: int) -> Array:
        return self._fading ** np.arange(count - 1.0, -1, -1)

    def _transform(self, given: Transform, moments: Moments) -> Transform:
        if self._scale is True:
            squares = moments.squares.reshape(-1, given.field.beta).sum(axis=1)
            deviations = np.sqrt(squares / moments.weight)
            columns = Columns(moments.mean.reshape(len(deviations), -1), *4 * [deviations])
            given = replace(given, scale=columns.divisors)
        return given.with_center(moments.mean) if self._center is True else given

    def _problem(self, penalty: Summand | None) -> tuple[Problem, Moments]:
        """The problem of all rows so far, and their moments."""
        if self._state is None or self._given is None:
            raise ValueError("the stream has no rows yet; call update(rows) first")
        state = self._state = self._taken_in(self._state, self._given)
        moments = state.earlier.added(state.window, self._weights(len(state.window)) * state.kept)
        transform = self._transform(self._given, moments)
        table = moments.table(transform.field, transform.real_center, transform.real_scale)
        check_spread(table, 0.0)
        return Problem(Model(GeometricFit(table, self._k), transform, penalty)), moments

    def _finished(self, result: Result, moments: Moments) -> Result:
        """A solution of that problem, with the variance that a sketch has dropped, and limits."""
        assert self._state is not None
        subspace, (_, window, kept, *_) = result._subspace, self._state
        transform, field, scale = subspace.transform, subspace.field, subspace.transform.real_scale
        squares = moments.squares / moments.weight + (moments.mean - transform.real_center) ** 2
        variances = (squares / scale**2).reshape(-1, field.beta).sum(axis=1)
        total, weights = float(variances.sum()), self._weights(len(window))[kept > 0]
        rows = in_memory((window[kept > 0] - transform.real_center) / scale, field)
        rows = rows.weighted(weights, weights.sum() ** 2 / (weights @ weights))
        assert subspace.score_covariance is not None
        limits = limits_of(
            rows,
            subspace.matrix,
            subspace.score_covariance,
            self._center is True,
            portion=weights.sum() / moments.weight,
        )
        constant = None if moments.squares.all() else variances == 0
        self._last = replace(
            result,
            cost=result.cost + (0 if moments.is_exact else total - subspace.total_variance),
            explained_variance_ratio=result.explained_variance_ratio
            * (subspace.total_variance / total),
            _subspace=replace(
                subspace,
                total_variance=total,
                variances=variances,
                constant=constant,
                limits=limits,
            ),
        )
        return self._last

    def _continuing(self, result: Result, count: float) -> None:
        """Begin from a fit to so many rows, of which it knows the variances and k directions."""
        subspace = result._subspace
        transform, field, cross = subspace.transform, subspace.field, subspace.cross_covariance
        if cross is None or subspace.variances is None or subspace.score_covariance is None:
            raise ValueError("this estimator was stored without its moments; fit it again first")
        values, turn = field.principal(subspace.score_covariance)
        factor = cross @ turn / field.spread(np.sqrt(np.maximum(values, 1e-14 * values[0])))
        scale = transform.real_scale * count**0.5
        rows = field.to_parts(factor).swapaxes(0, 1).reshape(len(values), -1) * scale
        squares = np.repeat(subspace.variances / field.beta, field.beta) * scale**2
        moments = Moments(count, count, transform.real_center, squares, rows)
        if moments.is_exact:
            rest = np.maximum(subspace.variances - field.squared_moduli(factor).sum(axis=1), 0)
            rest = np.repeat(rest / field.beta, field.beta) * scale**2
            moments = moments._replace(scatter=rows.T @ rows + np.diag(rest))
        self._given = given_transform(
            in_memory(rows, field), transform.feature_names, self._center, self._scale
        )
        self._state = State(moments, rows[:0], *np.zeros((2, 0), int))
        self._last = result
        self._rows = round(count)
