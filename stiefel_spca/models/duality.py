"""Stationarity under a penalty h(AU), where h is a norm.

A point is stationary if some Y in the dual ball of h has ⟨Y, AU⟩ = h(AU), and leaves G + AᴴY no
tangent part. The measure is the root of the duality gap of a proximal step on the tangent space:

    measure² = (tangent part of G + AᴴY, each column over its scale)² + (h(AU) − ⟨Y, AU⟩) / scale.

Any such Y bounds it from above, so a search that misses the best one cannot claim convergence.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, inner, norm, tangent_part
from stiefel_spca.models.metric import column_curvatures
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.numerics.conjugate_gradients import conjugate_gradients
from stiefel_spca.numerics.dual_ascent import ascent

_LEVELS = 1e-12, 1e-9, 1e-6, 1e-4, 1e-2  # below which entries of AU may count as zeros, relatively
_ROUNDING = 32 * 2.0**-52  # of h(AU), relative to its value at a random point
_PATIENCE = 3


class Certificate:
    """Judges multipliers Y for one point, and searches for a good one until the `deadline`."""

    def __init__(self, model: Model, at: Evaluation, deadline: float = np.inf) -> None:
        assert model.mapped is not None
        self.deadline = deadline
        self.model, self.at, self.term = model, at, model.mapped
        self.penalty, typical = at.cost - at.smooth_cost, self.term.typical[0]
        # AU may vanish altogether, and the penalty's own size with it.
        share = max(self.penalty, 0.03 * typical) / (model.k * model.field.multiplicity)
        self.scales = column_curvatures(model, at) + (share or 1.0)

    def gap(self, dual: Array) -> float:
        """The root of the second part of the measure."""
        gap = self.term.outer.value(self.at.image) - inner(dual, self.at.image)
        gap -= _ROUNDING * max(self.term.typical[0], self.penalty)
        return (max(gap, 0) / (self.scales.min() * self.at.point.shape[1])) ** 0.5

    def force(self, dual: Array) -> Array:
        """The tangent part of G + AᴴY."""
        return tangent_part(self.at.point, self.at.gradient + self.term.map.adjoint(dual))

    def measure(self, dual: Array, force: Array | None = None) -> float:
        """The measure that this Y vouches for."""
        lengths = self.model.field.lengths(self.force(dual) if force is None else force)
        return float(np.hypot(2 * norm(lengths / self.scales) / self.model.k**0.5, self.gap(dual)))

    def aligned(self, dual: Array) -> Array:
        """Y with the signs of AU wherever it nearly has them, as `search` would take it."""
        outer, field = self.term.outer, self.model.field
        signs = outer.subgradient(self.at.image)
        overlaps, squares = (outer.totals(field.alignments(signs, y)) for y in (dual, signs))
        return np.where(field.spread(overlaps > 0.9999 * squares), signs, dual)

    def search(self, enough: float = 0.0, levels: Sequence[float] = _LEVELS) -> tuple[float, Array]:
        """The least measure found and its Y, which is free on ever more small entries."""
        outer, image = self.term.outer, self.at.image
        sizes, signs = outer.sizes(image), outer.subgradient(image)
        best, count = (self.measure(signs), signs), 0
        for level in levels:
            free = sizes <= level * self.term.typical[1] / sizes.size**0.5
            if np.count_nonzero(free) > count:
                count, mask = int(np.count_nonzero(free)), self.model.field.spread(free)
                if self.gap(fixed := signs * ~mask) >= min(best[0], enough or np.inf):
                    break
                best = min(best, self.balanced(fixed, mask, enough), key=lambda pair: pair[0])
        return best

    def balanced(self, fixed: Array, free: Array, enough: float) -> tuple[float, Array]:
        """Semismooth Newton steps on V, until Y = fixed + clip(free ∘ AV) leaves no force."""
        outer, linear, point = self.term.outer, self.term.map, self.at.point

        def trial(vector: Array) -> tuple[Array, Array, Array]:
            argument = free * linear.times(vector)
            dual = fixed + outer.clipped(argument, 1.0)
            return -self.force(dual), argument, dual

        def times(derivative: Any, damping: float, vector: Array) -> Array:
            image = free * linear.times(vector)
            return tangent_part(point, linear.adjoint(image - derivative(image))) + damping * vector

        vector, damping, idle = 0 * point, 1e-2 * self.term.typical[1] ** 2 / point.shape[1], 0
        shortfall, argument, dual = trial(vector)
        best = self.measure(dual, shortfall), dual
        while idle < _PATIENCE and best[0] > max(enough, 1.1 * self.gap(best[1]), 1e-14):
            if time.perf_counter() > self.deadline:
                break
            system = partial(times, outer.prox_derivative(argument, 1.0)[0], damping)
            direction = conjugate_gradients(
                system, shortfall, np.copy, accuracy=0.03, most_steps=min(2 * point.size, 500)
            )
            if (found := ascent(trial, vector, direction, shortfall)) is None:
                break
            vector, (shortfall, argument, dual) = found
            measure, damping = self.measure(dual, shortfall), damping / 10
            idle = 0 if measure < 0.8 * best[0] else idle + 1
            best = (measure, dual) if measure < best[0] else best
        return best


def mapped_stationarity(
    model: Model, at: Evaluation, tol: float | None = None, deadline: float = np.inf
) -> float:
    """The measure for the best Y found. With `tol`, only a Y that might meet it is sought."""
    certificate = Certificate(model, at, deadline)
    own = np.inf if at.dual is None else certificate.measure(certificate.aligned(at.dual))
    if tol is None:
        return min(own, certificate.search()[0])
    return certificate.search(tol, (100 * tol**2 + _LEVELS[0],))[0] if at.dual is None else own
