"""ADMM on the split fit(U) + penalty(V), U = V, with U on the manifold."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import flag, whole_number
from stiefel_spca.data import Table
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.protocols import BlockSeparable, offered
from stiefel_spca.models.metric import Steps, proximal_steps
from stiefel_spca.models.model import Evaluation
from stiefel_spca.models.stationarity import relative_move
from stiefel_spca.numerics.anderson import Mixer
from stiefel_spca.numerics.support import orthonormal_on_support

_MEMORY = 10
_REVIEW = 5  # steps between changes of γ
_PATIENCE = 30  # steps without a new least cost or residual, after which γ doubles for good
_LOCAL_STEPS = 3


def admm(
    evaluate: Evaluator,
    point: Array,
    *,
    accelerate: bool = True,
    consensus: bool = False,
    local_steps: int | None = None,
) -> Iterator[Array | Evaluation]:
    """U ← polar(2R + γV − Γ); V ← prox(U + Γ/γ); Γ ← Γ + γ(U − V) (Brehier et al., 2023).

    U is orthonormal and V is sparse, and they agree only in the limit; so under an exact penalty
    the iterate is V made orthonormal on its support. With `accelerate`, R is taken there, which
    saves a pass, and U + Γ/γ, which holds both V and Γ, is mixed with its predecessors. With
    `consensus`, each block of samples takes `local_steps` steps on its own U and Γ.
    """
    if flag(consensus, "consensus"):
        steps = _LOCAL_STEPS if local_steps is None else whole_number(local_steps, "local_steps")
        split: Split = ConsensusSplit(evaluate, steps)
    elif local_steps is None:
        split = Split(evaluate)
    else:
        raise ValueError("local_steps belongs to consensus ADMM; pass consensus=True with it")
    return _iterates(split, point, flag(accelerate, "accelerate"))


def _iterates(split: "Split", start: Array, accelerate: bool) -> Iterator[Array | Evaluation]:
    model, field = split.model, split.model.field
    roots = np.sqrt(split.shares)[:, None, None]
    gamma, steps = split.gamma(split.evaluate(start))
    sparse, duals = start, np.zeros((len(roots), *start.shape), start.dtype)  # V and Γ/γ
    shown, points = split.u_step(start, sparse - duals, gamma)
    mixer, schedule = Mixer(_MEMORY, duals), _Schedule()
    for step in count(1):
        arguments = points + duals
        if accelerate:
            gaps = roots * (points - sparse) * np.sqrt(field.spread(gamma))
            arguments = np.array([*map(field.structured, mixer.mix(arguments, gaps, shown.cost))])
        before, sparse = sparse, split.v_step(arguments, gamma)
        duals = arguments - sparse
        # The primal residual U − V and the dual one γ(V − V_before).
        primal, dual = (
            relative_move(model, move, steps._replace(lengths=1 / gamma))
            for move in ((roots * (points - sparse)).reshape(-1, start.shape[1]), sparse - before)
        )
        if not schedule.observe(shown.cost, primal, dual):
            return
        if step % _REVIEW == 0:
            wanted, steps = split.gamma(shown)
            wanted = schedule.factor() * wanted
            if np.abs(np.log2(wanted / gamma)).max() > 0.7:
                duals, gamma = duals * field.spread(gamma / wanted), wanted
                mixer.clear()
        feasible = split.feasible(sparse, max(primal, dual))
        point = shown.point if feasible is None else feasible
        at_u = not accelerate and len(points) == 1
        shown, points = split.u_step(points[0] if at_u else point, sparse - duals, gamma)
        yield point if model.exact and at_u else shown


class _Schedule:
    """By how much γ should exceed the fit's curvature."""

    def __init__(self) -> None:
        self._caution, self._boost, self._idle = 1.0, 1.0, 0
        self._least, self._recent = np.full(2, np.inf), np.zeros(2)

    def observe(self, cost: float, primal: float, dual: float) -> bool:
        """Note a step, and say whether there is still hope of progress."""
        progress = np.array([cost, max(primal, dual)])
        self._idle = 0 if (progress < self._least).any() else self._idle + 1
        self._least = np.minimum(self._least, progress)
        self._recent += primal, dual
        if self._idle >= _PATIENCE:
            self._caution, self._idle, self._least = 2 * self._caution, 0, np.full(2, np.inf)
        return self._caution <= 1e9

    def factor(self) -> float:
        """It grows while U and V stand still apart, as Γ then creeps at the pace of γ."""
        (primal, dual), self._recent = self._recent, np.zeros(2)
        self._boost = min(4 * self._boost, 1e4) if primal > 2 * dual else max(self._boost / 4, 1)
        return self._caution * self._boost


class Split:
    """V takes one penalty, and any others stay with the fit.

    U and Γ are stacks with a copy for each block of samples; here one block holds them all.
    """

    def __init__(self, evaluate: Evaluator) -> None:
        self.evaluate, self.model, self.term = evaluate, evaluate.model, evaluate.model.split
        self.shares = np.ones(1)  # of the samples, in each block

    def gamma(self, at: Evaluation) -> tuple[Array, Steps]:
        """γ for each column. It must exceed the penalty's curvature, for U to keep its sign."""
        steps = proximal_steps(self.model, at, self.term)
        return steps.fit + 2 * steps.penalty, steps

    def u_step(self, point: Array, anchors: Array, gamma: Array) -> tuple[Evaluation, Array]:
        """The evaluation at `point`, and polar(2R + γV − Γ) for its R and `anchors` V − Γ/γ."""
        at = self.evaluate(point)
        drive = 2 * at.fit.majoriser + self._couplings(point, anchors, gamma)[0]
        return at, self.model.field.polar(drive)[None]

    def v_step(self, arguments: Array, gamma: Array) -> Array:
        """The proximal map of penalty/γ at the mean of the blocks' U + Γ/γ."""
        mean = np.tensordot(self.shares, arguments, 1)
        if self.term is None:
            return mean
        return self.term.prox(mean, 1 / gamma)

    def feasible(self, sparse: Array, residual: float) -> Array | None:
        """V made orthonormal, with its zeros kept; None if they leave no room for that."""
        field, term = self.model.field, self.model.exact
        if term is None:
            return field.polar(sparse)
        # Entries that hold each other up through UᴴU = I only creep to zero: below the residual
        # they cannot be told from it.
        return orthonormal_on_support(field, sparse, term.sizes(sparse) > min(residual, 1e-6))

    def _couplings(self, point: Array, anchors: Array, gamma: Array) -> Array:
        """γV − Γ for each block, and 2R for the penalties that stay with the fit."""
        spread = self.model.field.spread(gamma)
        total = anchors * spread
        for term in self.model.smooth:
            if term is not self.term:
                _, gradient, shift = term.evaluate(point)
                total += 2 * point * shift - gradient
        if not self.model.fit.majorises:
            # f lies below its tangent plus γ‖V − U‖²/2, which is linear on the manifold.
            total += point * spread
        return total


class ConsensusSplit(Split):
    """Σ_b (n_b/n) fit_b(U_b) + penalty(V), with every U_b = V (Brehier et al., 2023).

    One round of communication scores a point and takes each block's local steps from it.
    """

    def __init__(self, evaluate: Evaluator, local_steps: int) -> None:
        if (fit := offered(evaluate.model.fit, BlockSeparable)) is None:
            raise ValueError(
                f"consensus=True needs a fit that is a sum over blocks, which {evaluate.model!r} "
                "does not have; leave it out, or use geometric_pca, huber_pca or robust_pca"
            )
        super().__init__(evaluate)
        self.fit, self.local_steps = fit, local_steps
        self.shares = np.array(self.fit.table.part_sizes) / self.fit.table.n

    def u_step(self, point: Array, anchors: Array, gamma: Array) -> tuple[Evaluation, Array]:
        work = partial(_local_steps, self.fit.on_parts(), point, self.local_steps)
        outcomes = self.fit.table.each_part(work, list(self._couplings(point, anchors, gamma)))
        costs, majorisers, points = map(np.array, zip(*outcomes, strict=True))
        cost, majoriser = float(self.shares @ costs), np.tensordot(self.shares, majorisers, 1)
        return self.evaluate.complete(FitValue(point, cost, majoriser)), points


def _local_steps(
    fit_of: Callable[[Table], Fit], point: Array, count: int, part: Table, coupling: Array
) -> tuple[float, Array, Array]:
    """A block's cost and R at `point`, and the end of `count` steps U ← polar(2R + coupling)."""
    fit = fit_of(part)
    _, cost, majoriser, *_ = fit.evaluate(point)
    point = part.field.polar(2 * majoriser + coupling)
    for _ in range(count - 1):
        point = part.field.polar(2 * fit.evaluate(point).majoriser + coupling)
    return cost, majoriser, point
