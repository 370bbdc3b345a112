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

_MOST_INEXACT = 1000
_REPORTED = 40  # one inexact step in so many: scoring a point takes an exact inner solution
_SETTLED = 3e-7  # the relative step at which exact ones take over
_LEAST_SHIFT, _MOST_SHIFT = 1e-4, 10.0  # in units of a typical column of R
_NEAR, _MEMORY, _PAUSE = 1e-3, 30, 20  # when mixing begins, its depth, and its first pause
_LIKE = 30  # columns of R within this factor of each other are of like strength
_PATIENCE, _MIXING_PATIENCE = 200, 12  # steps in which the residual must halve
_LEAST_PATIENCE = 20  # the same for inexact steps
_GROWTH, _LEAST_GAIN, _WIDEST_TURN = 1.6, 0.02, 0.05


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
    if fit is None or (state := fit.inner_start(evaluate(point).fit)) is None:
        return
    momentum, progress = _Momentum(point), _Progress()
    # Among many alike variables the cost is nearly flat along rotations, to about 1/√p.
    patience = max(_LEAST_PATIENCE, evaluate.model.p**0.5)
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
    """U ← polar(R + cU), with c raised while steps swing to and fro, and lengthened if they agree.

    Near a fixed point Anderson mixing takes over, as the steps may circle it for ever. Mixing is
    also drawn to places where the steps merely slow down, so it pauses ever longer when it fails.
    There need be no fixed point at all: the search ends when it stalls, at the closest point.
    """
    field, mixer = evaluate.field, Mixer(_MEMORY, point, growth=np.inf)
    momentum, turns, shift = _Momentum(point), _Turns(field, point), _LEAST_SHIFT
    progress, mixing, pause, next_pause = _Progress(), None, 0, _PAUSE
    lengths = field.lengths(evaluate(point).majoriser)
    closest, graded = point, lengths.max() > _LIKE**2 * lengths.min()
    while progress.idle < _PATIENCE:
        at = evaluate(point)
        residual, pause = cost_stationarity(evaluate.model, at), pause - 1
        closest = point if residual < progress.least else closest
        progress.note(residual)
        step = _shifted_step(field, point, at.majoriser, shift)
        move = step - point
        if mixing and (residual > 10 * mixing.least or mixing.idle > _MIXING_PATIENCE):
            mixer.clear()
            mixing, momentum, pause, next_pause = None, _Momentum(point), next_pause, 2 * next_pause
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
        self.least, self.idle = min(self.least, residual), self.idle + 1
        if residual < self.mark / 2:
            self.mark, self.idle = residual, 0


class _Momentum:
    """Nesterov's momentum, begun anew when a move opposes the travel or swings back."""

    def __init__(self, point: Array) -> None:
        self.swung, self._streak, self._reached, self._move = False, 0, point, 0 * point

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
    variance. So it crawls where one column dominates, until a support changes and stops it short.
    """

    def __init__(self, field: Field, point: Array) -> None:
        self._field, self._turn = field, 0 * dagger(point) @ point
        self._gains, self._taken = np.ones(()), np.array(np.inf)

    def push(self, within: Array) -> Array:
        """What to add to the part Uᴴ(move) of a move."""
        field, turn = self._field, (within - dagger(within)) / 2
        sizes, agreement = field.moduli(turn) + 1e-14, field.alignments(turn, self._turn)
        gains = np.minimum(self._gains, np.maximum(self._taken / sizes, _LEAST_GAIN))
        gains *= np.where(agreement > 0, _GROWTH, np.where(agreement < 0, 0.5, 1))
        self._gains = np.minimum(gains, np.maximum(_WIDEST_TURN / sizes, 1))
        self._turn, self._taken = turn * field.spread(agreement >= 0), self._gains * sizes
        return turn * field.spread(self._gains - 1)


def _shifted_step(field: Field, point: Array, majoriser: Array, shift: float) -> Array:
    """The shift holds back the directions in which R is weak, where its polar factor is erratic."""
    lengths = field.lengths(majoriser)
    # Columns of like strength share one shift, but a far weaker one would be frozen by it.
    sizes = np.minimum(
        norm(lengths) / len(lengths) ** 0.5, _LIKE * np.abs(field.dots(point, majoriser))
    )
    sizes = np.where(sizes > 0, sizes, lengths.max() or 1.0)
    return field.polar(majoriser + shift * field.spread(sizes) * point)
