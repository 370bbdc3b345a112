"""The Riemannian subgradient method."""

from collections.abc import Iterator
from itertools import count

from stiefel_spca.algebra import Array
from stiefel_spca.checks import number, share
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Evaluation
from stiefel_spca.models.starts import subgradient_step
from stiefel_spca.solvers.published.problem_scales import scales


def subgradient(
    evaluate: Evaluator, point: Array, step: float | None = None, decay: float | None = None
) -> Iterator[Evaluation]:
    """U ← polar(U − t · subgradient) (Ferreira and Oliveira, 1998; Li et al., 2021).

    In iteration j = 1, 2, …, t is step · j^(−3/4), or step · decay^(j − 1) if `decay` is given. The
    papers take step = 1. The default is about that on compressed modes, and follows the units.
    With `decay` or under a map it is 16 times that, as the first steps must cross the manifold.
    """
    first = 1 if decay is None and evaluate.model.mapped is None else 16
    step = first / scales(evaluate.model).penalty if step is None else number(step, "step")
    decay = None if decay is None else share(decay, "decay")
    at = evaluate(point)
    for j in count(1):
        length = step * (j**-0.75 if decay is None else decay ** (j - 1))
        at = evaluate(subgradient_step(evaluate.model, at, length))
        yield at
