"""The evaluations of a model within one run, and their cache."""

from collections.abc import Callable
from typing import Any

from stiefel_spca.algebra import Array, inner
from stiefel_spca.models.fits.base import FitValue
from stiefel_spca.models.model import Evaluation, Model


class Evaluator:
    """Evaluates a model for one run, and owns that run's cache, warm start and count of passes.

    Solvers call it `evaluate`, as in ``at = evaluate(point)``. Points must not be changed later.
    """

    # A solver calls this within long work between iterates, and the run may end there.
    check_time: Callable[[], None] = staticmethod(lambda: None)
    tol = 0.0  # the run's tolerance; a point that may meet it must be evaluated in full precision

    def __init__(self, model: Model, *, warm_starts: bool = True) -> None:
        self.model = model
        self.field = model.field
        self.warm_starts = warm_starts
        self.warm: Any = None  # the fit's state at the last point, as a warm start for the next
        self.borrowed = False  # whether the solver has used an evaluation made only to score it
        self._latest: Evaluation | None = None
        self._scored: Evaluation | None = None

    @property
    def passes(self) -> float:
        """The passes over the data that this thread has made."""
        table = self.model.fit.table
        return 0 if table is None else table.counter.own

    def __call__(self, point: Array) -> Evaluation:
        """One pass at `point`, unless it is the point last evaluated. Not to be modified."""
        latest, scored = self._latest, self._scored
        if latest is not None and _same(point, latest.point):
            return latest
        if scored is not None and _same(point, scored.point):
            self.borrowed = True
            self._scored = None
            return self.recall(scored)
        return self.recall(self.model.evaluate(point, self.warm))

    def of(self, model: Model) -> "Evaluator":
        """An evaluator of another model, for work within this run: it has the same limits."""
        other = Evaluator(model)
        other.check_time = self.check_time
        other.tol = self.tol
        return other

    def score(self, point: Array) -> Evaluation:
        """An evaluation for the run's trace. It leaves the solver's cache and warm start alone."""
        for known in (self._latest, self._scored):
            if known is not None and _same(point, known.point):
                return known
        self._scored = self.model.evaluate(point, self.warm)
        return self._scored

    def complete(self, fit: FitValue) -> Evaluation:
        """Add the penalties to a value of the fit that was found another way, and remember it."""
        return self.recall(self.model.complete(fit))

    def recall(self, at: Evaluation) -> Evaluation:
        """Remember an evaluation, as after trials that were rejected."""
        self._latest = at
        self.warm = at.fit.state if self.warm_starts else None
        return at

    def rise(self, old: Evaluation, new: Evaluation) -> float:
        """new.cost − old.cost; from the trapezoid rule on the gradients once rounding hides it."""
        if not self.is_hidden(old, new):
            return new.cost - old.cost
        return inner(old.riemannian_gradient + new.riemannian_gradient, new.point - old.point) / 2

    def is_hidden(self, old: Evaluation, new: Evaluation) -> bool:
        """Whether two costs differ by no more than their rounding."""
        return abs(new.cost - old.cost) <= self.model.rounding(old)


def _same(a: Array, b: Array) -> bool:
    return a is b or (a.flat[0] == b.flat[0] and a.tobytes() == b.tobytes())
