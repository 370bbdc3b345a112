"""The fit of ℓ1-PCA."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data import Block, Table
from stiefel_spca.data.axes import APPROXIMATE, leading_axes
from stiefel_spca.data.table import Terms
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.symmetry import Symmetry

_STEPS = 30  # of the local search from one start
_MOST_STARTS = 20  # random ones
_SEARCHED_NUMBERS = 2**20  # bounds starts × cells × k, since a large table has few poor minima


class AbsoluteFit(Fit):
    """f(U) = −mean ‖Uᴴx_i‖₁. It is concave, with R = mean x_i sign(Uᴴx_i)ᴴ / 2."""

    symmetry = Symmetry.PERMUTATION
    has_hessian = False
    needs_good_start = True
    table: Table

    def __init__(self, table: Table, k: int) -> None:
        super().__init__(table.field, table.p, k, table)

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        return self._with_signs(point, None)

    def on_parts(self) -> Callable[[Table], Fit]:
        return partial(AbsoluteFit, k=self.k)

    def _with_signs(self, point: Array, reach: Array | None) -> FitValue:
        """The value; with `reach`, R is for the opposite signs where |score| < reach · ‖x‖²."""
        project = self.table.projector(point)
        beta = self.field.beta

        def kernel(block: Block) -> Terms:
            xp = block.xp
            projection = project(block)
            moduli = xp.sqrt(projection.energies)
            divisors = xp.maximum(moduli, 1e-300)
            if reach is not None:
                is_flipped = moduli < block.placed(reach) * block.squared_norms[:, None]
                divisors = xp.where(is_flipped, -divisors, divisors)
            return moduli, (block, projection.scores / xp.repeat(divisors, beta, axis=1))

        means, product = self.table.mean(kernel)
        majoriser = self.field.fold(product) / (2 * self.field.multiplicity)
        return FitValue(point, -float(means.sum()), majoriser)

    def lipschitz(self, at: FitValue) -> float:
        # The gradient is discontinuous, but f is concave, so the majoriser's curvature suffices.
        return float(self.curvature(at).max())

    @cached_property
    def default_start(self) -> Array:  # type: ignore[override]
        """The best result of local searches from the principal axes and from random points."""
        field = self.field
        rng = np.random.default_rng(0)
        size = self.table.stored_numbers * self.k
        starts = [leading_axes(self.table, self.k, APPROXIMATE).vectors]
        for _ in range(min(_SEARCHED_NUMBERS // size, _MOST_STARTS)):
            starts.append(field.polar(field.gaussian(rng, self.p, self.k)))
        return min(map(self._searched, starts), key=lambda at: at.cost).point

    def _searched(self, point: Array) -> FitValue:
        """A local search by Kwak's steps U ← polar(R), with sign flips where those stall.

        A score's sign is flipped if the score is so small that the sample's own term in R could
        account for it (after Markopoulos et al., 2017).
        """
        field = self.field
        at = self.evaluate(point)
        for _ in range(_STEPS):
            following = self.evaluate(field.polar(at.majoriser))
            if following.cost >= at.cost * (1 + 1e-9):
                pulls = 2 * field.multiplicity * self.table.n * field.lengths(at.majoriser)
                flipped = self._with_signs(at.point, 1 / np.maximum(pulls, 1e-150)).majoriser
                following = self.evaluate(field.polar(flipped))
                if following.cost >= at.cost * (1 + 1e-9):
                    break
            at = following
        return at
