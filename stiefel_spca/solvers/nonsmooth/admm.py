"""ADMM on the split fit(U) + penalty(V), U = V, with U on the manifold."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import flag, whole_number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.models.stationarity import relative_move
from stiefel_spca.numerics.anderson import Mixer
from stiefel_spca.solvers.nonsmooth.consensus import ConsensusSplit
from stiefel_spca.solvers.nonsmooth.split import Split

_MEMORY = 10  # the steps that Anderson mixing combines
_REVIEW = 5  # steps between changes of γ
_PATIENCE = 30  # steps without a new least cost or residual, after which γ doubles for good
_LOCAL_STEPS = 3  # the default for consensus ADMM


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


def _iterates(split: Split, start: Array, accelerate: bool) -> Iterator[Array | Evaluation]:
    """Here `orthonormal` is U, `sparse` is V, and `dual` is Γ/γ."""
    model = split.model
    field = model.field
    gamma, steps = split.gamma(split.evaluate(start))
    sparse = start
    dual = split.first_dual(start)
    shown, orthonormal = split.u_step(start, sparse - dual, gamma)
    mixer = Mixer(_MEMORY, dual)
    schedule = _Schedule()
    for step in count(1):
        argument = orthonormal + dual
        if accelerate:
            gap = split.residual(orthonormal, sparse) * np.sqrt(field.spread(gamma))
            argument = split.structured(mixer.mix(argument, gap, shown.cost))
        before = sparse
        sparse = split.v_step(argument, gamma)
        dual = argument - sparse

        own_steps = steps._replace(lengths=1 / gamma)
        primal_residual = relative_move(model, split.residual(orthonormal, sparse), own_steps)
        dual_residual = relative_move(model, sparse - before, own_steps)
        if not schedule.observe(shown.cost, primal_residual, dual_residual):
            return
        if step % _REVIEW == 0:
            wanted, steps = split.gamma(shown)
            wanted = schedule.factor() * wanted
            # A new γ restarts the mixing, so it must differ by a factor of about 1.6 or more.
            if np.abs(np.log2(wanted / gamma)).max() > 0.7:
                dual = dual * field.spread(gamma / wanted)
                gamma = wanted
                mixer.clear()

        feasible = split.feasible(sparse, max(primal_residual, dual_residual))
        point = shown.point if feasible is None else feasible
        # The published form takes R at U, and the accelerated one at the iterate.
        published = None if accelerate else split.shared_point(orthonormal)
        source = point if published is None else published
        shown, orthonormal = split.u_step(source, sparse - dual, gamma)
        yield point if model.exact and published is not None else shown


class _Schedule:
    """By how much γ should exceed the fit's curvature."""

    def __init__(self) -> None:
        self._caution = 1.0  # doubles whenever the run stalls
        self._boost = 1.0  # balances the two residuals
        self._idle = 0  # steps since the last progress
        self._least = np.full(2, np.inf)  # the least cost and residual so far
        self._recent = np.zeros(2)  # the summed primal and dual residuals since γ was last set

    def observe(self, cost: float, primal: float, dual: float) -> bool:
        """Record a step, and return False once raising γ has failed to end a stall."""
        progress = np.array([cost, max(primal, dual)])
        self._idle = 0 if (progress < self._least).any() else self._idle + 1
        self._least = np.minimum(self._least, progress)
        self._recent += primal, dual
        if self._idle >= _PATIENCE:
            self._caution *= 2
            self._idle = 0
            self._least = np.full(2, np.inf)
        return self._caution <= 1e9

    def factor(self) -> float:
        """The factor on γ, by residual balancing.

        It grows while the primal residual dominates, because Γ moves by only γ(U − V) in a step.
        """
        primal, dual = self._recent
        self._recent = np.zeros(2)
        self._boost = min(4 * self._boost, 1e4) if primal > 2 * dual else max(self._boost / 4, 1)
        return self._caution * self._boost
