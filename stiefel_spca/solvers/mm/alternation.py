"""Seeking a fixed point of U ← polar(R) where no fixed cost can judge a step.

That is the regression model under `Cardinality`, which chooses its ℓ1 weights anew at each point.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, inner, norm
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import InnerSplit, offered
from stiefel_spca.models.stationarity import cost_stationarity
from stiefel_spca.numerics.anderson import Mixer

_MOST_INEXACT = 1000  # steps
_REPORTED = 40  # one inexact step in so many: scoring a point takes an exact inner solution
_SETTLED = 3e-7  # the relative step at which exact ones take over
_LEAST_SHIFT, _MOST_SHIFT = 1e-4, 10.0  # in units of a typical column of R
_LIKE = 30  # columns of R within this factor of each other are of similar strength

# Anderson mixing.
_NEAR = 1e-3  # it begins below this residual
_MEMORY = 30
_PAUSE = 20  # plain steps after its first failure

# The number of steps in which the residual must halve.
_PATIENCE = 200
_MIXING_PATIENCE = 12
_LEAST_PATIENCE = 20  # for inexact steps

# The gains of `_Turns`.
_GROWTH = 1.6  # while a rotation keeps its sign
_LEAST_GAIN = 0.02
_WIDEST_TURN = 0.05  # in radians; no gain lengthens a rotation beyond this


def alternation(evaluate: Evaluator, point: Array) -> Generator[Array, None, str]:
    """Inexact steps while they make progress, then exact ones."""
    reached = point
    for reached in _inexact_steps(evaluate, point):
        yield reached
    yield from relaxed_steps(evaluate, reached)
    return (
        "the alternation found no fixed point with these counts, and this point came closest; "
        "pass scale=True if the columns differ in scale, or use L1, or geometric_pca"
    )


def _inexact_steps(evaluate: Evaluator, point: Array) -> Iterator[Array]:
    """A few steps of the inner ADMM for each outer one, with its state carried on as A moves.

    Each inner step thresholds at the level that leaves the counts, as the exact solution does, so
    the fixed points are the same.
    """
    fit = offered(evaluate.model.fit, InnerSplit)
    start = evaluate(point).fit
    state = None if fit is None else fit.inner_start(start)
    if fit is None or state is None:
        return
    momentum = _Momentum(point)
    progress = _Progress()
    # Among many alike variables the cost is nearly flat along rotations, to about 1/√p.
    # An exact step costs more with larger counts, so the inexact ones are then kept up for longer.
    kept = evaluate.field.moduli(evaluate.model.fit.loadings(start))
    largest = np.count_nonzero(kept, axis=0).max()
    patience = max(_LEAST_PATIENCE, evaluate.model.p**0.5, min(largest, _PATIENCE))
    for step in range(1, _MOST_INEXACT + 1):
        majoriser, state = fit.inner_steps(point, state)
        reached = _shifted_step(evaluate.field, point, majoriser, _LEAST_SHIFT)
        move = reached - point
        progress.note(norm(move) / norm(point))
        settled = progress.least < _SETTLED or progress.idle > patience
        if settled or step % _REPORTED == 0:
            evaluate.warm = state if evaluate.warm_starts else None
            yield reached
        if settled:
            return
        point = reached + momentum.push(reached, move)


def relaxed_steps(evaluate: Evaluator, point: Array) -> Iterator[Array]:
    """U ← polar(R + cU), with a shift c that rises while steps oscillate, and with momentum.

    Near a fixed point Anderson mixing takes over, because plain steps may circle it for ever.
    Mixing is also attracted to places where the steps merely slow down, so each failure doubles its
    pause. A fixed point need not exist: if the search stalls, it ends at the closest point.
    """
    field = evaluate.field
    mixer = Mixer(_MEMORY, point, growth=np.inf)
    momentum = _Momentum(point)
    turns = _Turns(field, point)
    shift = _LEAST_SHIFT
    progress = _Progress()
    mixing = None  # the progress since mixing began, while it lasts
    pause, next_pause = 0, _PAUSE
    closest = point
    lengths = field.lengths(evaluate(point).majoriser)
    graded = lengths.max() > _LIKE**2 * lengths.min()
    while progress.idle < _PATIENCE:
        at = evaluate(point)
        residual = cost_stationarity(evaluate.model, at)
        pause -= 1
        closest = point if residual < progress.least else closest
        progress.note(residual)
        step = _shifted_step(field, point, at.majoriser, shift)
        move = step - point
        if mixing and (residual > 10 * mixing.least or mixing.idle > _MIXING_PATIENCE):
            mixer.clear()
            mixing = None
            momentum = _Momentum(point)
            pause = next_pause
            next_pause *= 2
        elif not mixing and pause <= 0 and residual < _NEAR:
            mixing = _Progress()
        if mixing:
            mixing.note(residual)
            point = field.polar(mixer.mix(step, move))
        elif not graded:
            point = field.polar(step + momentum.push(step, move))
        else:
            within = dagger(point) @ move
            push = momentum.push(step, move - point @ within)
            point = field.polar(step + push + point @ (turns.push(within) - dagger(point) @ push))
        if not mixing:
            shift = np.clip(shift * (2 if momentum.swung else 0.95), _LEAST_SHIFT, _MOST_SHIFT)
        yield point
    yield closest


@dataclass
class _Progress:
    """The least residual so far, and the steps since the residual last halved."""

    least: float = np.inf
    mark: float = np.inf
    idle: int = 0

    def note(self, residual: float) -> None:
        self.least = min(self.least, residual)
        self.idle += 1
        if residual < self.mark / 2:
            self.mark = residual
            self.idle = 0


class _Momentum:
    """Nesterov's momentum, restarted when a step opposes the momentum or the previous step."""

    def __init__(self, point: Array) -> None:
        self.swung = False  # whether the last step reversed the one before it
        self._streak = 0
        self._reached = point
        self._move = 0 * point

    def push(self, reached: Array, move: Array) -> Array:
        """What to add to the end of a move."""
        travel = reached - self._reached
        self.swung = inner(move, self._move) < -0.3 * norm(move) * norm(self._move)
        self._streak = self._streak + 1 if not self.swung and inner(move, travel) > 0 else 0
        self._reached, self._move = reached, move
        return min(self._streak / (self._streak + 3), 0.95) * travel


class _Turns:
    """A gain on the rotation of each pair of columns, set by signs (Riedmiller and Braun, 1993).

    Only the penalties resist such a rotation, but a step divides their force by the pair's
    variance. So the rotation is very slow where one column dominates.
    """

    def __init__(self, field: Field, point: Array) -> None:
        self._field = field
        self._turn = 0 * dagger(point) @ point
        self._gains = np.ones(())
        self._taken = np.array(np.inf)  # the size of each pair's last rotation

    def push(self, within: Array) -> Array:
        """What to add to the part Uᴴ(move) of a move."""
        field = self._field
        turn = (within - dagger(within)) / 2
        sizes = field.moduli(turn) + 1e-14
        agreement = field.alignments(turn, self._turn)
        gains = np.minimum(self._gains, np.maximum(self._taken / sizes, _LEAST_GAIN))
        gains *= np.where(agreement > 0, _GROWTH, np.where(agreement < 0, 0.5, 1))
        self._gains = np.minimum(gains, np.maximum(_WIDEST_TURN / sizes, 1))
        self._turn = turn * field.spread(agreement >= 0)
        self._taken = self._gains * sizes
        return turn * field.spread(self._gains - 1)


def _shifted_step(field: Field, point: Array, majoriser: Array, shift: float) -> Array:
    """polar(R + cU). The shift damps the directions in which R is weak and polar(R) erratic."""
    lengths = field.lengths(majoriser)
    # Columns of like strength share one shift, but a far weaker one would be frozen by it.
    sizes = np.minimum(
        norm(lengths) / len(lengths) ** 0.5, _LIKE * np.abs(field.dots(point, majoriser))
    )
    sizes = np.where(sizes > 0, sizes, lengths.max() or 1.0)
    return field.polar(majoriser + shift * field.spread(sizes) * point)
