"""Consensus ADMM, in which each block of samples has its own U and Γ."""

from collections.abc import Callable
from functools import partial

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.protocols import BlockSeparable, offered
from stiefel_spca.models.model import Evaluation
from stiefel_spca.solvers.nonsmooth.split import Split


class ConsensusSplit(Split):
    """Σ_b (n_b/n) fit_b(U_b) + penalty(V), with every U_b = V (Brehier et al., 2023).

    U and Γ are stacks, with a matrix for each block. One round of communication scores a point
    and takes each block's local steps from it.
    """

    def __init__(self, evaluate: Evaluator, local_steps: int) -> None:
        fit = offered(evaluate.model.fit, BlockSeparable)
        if fit is None:
            raise ValueError(
                f"consensus=True needs a fit that is a sum over blocks, which {evaluate.model!r} "
                "does not have; leave it out, or use geometric_pca, huber_pca or robust_pca"
            )
        super().__init__(evaluate)
        self.fit = fit
        self.local_steps = local_steps
        self.shares = np.array(self.fit.table.part_sizes) / self.fit.table.n

    def first_dual(self, start: Array) -> Array:
        return np.zeros((len(self.shares), *start.shape), start.dtype)

    def v_step(self, argument: Array, gamma: Array) -> Array:
        return super().v_step(np.tensordot(self.shares, argument, 1), gamma)

    def residual(self, orthonormal: Array, sparse: Array) -> Array:
        """The blocks' U − V one above the other, each weighted by the root of its share."""
        return np.concatenate(np.sqrt(self.shares)[:, None, None] * (orthonormal - sparse))

    def structured(self, argument: Array) -> Array:
        return np.array([self.model.field.structured(block) for block in argument])

    def shared_point(self, orthonormal: Array) -> Array | None:
        return orthonormal[0] if len(orthonormal) == 1 else None

    def u_step(self, point: Array, anchor: Array, gamma: Array) -> tuple[Evaluation, Array]:
        work = partial(_local_steps, self.fit.on_parts(), point, self.local_steps)
        outcomes = self.fit.table.each_part(work, list(self._coupling(point, anchor, gamma)))
        costs, majorisers, points = map(np.array, zip(*outcomes, strict=True))
        cost = float(self.shares @ costs)
        majoriser = np.tensordot(self.shares, majorisers, 1)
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
