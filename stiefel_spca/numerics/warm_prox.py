"""A run of proximal steps on the tangent space, whose multiplier Λ changes little between them."""

from collections.abc import Callable

import numpy as np

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.numerics.retraction import are_uneven, as_one
from stiefel_spca.numerics.support import coupling, dense_multiplier
from stiefel_spca.numerics.tangent_prox import Proximable, proximal_step

_SWEEPS = 12  # the most Jacobi sweeps in one step
_CONTRACTION = 0.7  # a sweep fails if it leaves more than this share of the error
_DAMPING = 0.01  # bounds the gain for two columns that do not overlap


class WarmProx:
    """Predicts Λ, and corrects it by a few sweeps of Jacobi's iteration on VᴴV = I.

    A sweep costs one proximal map. Where sweeps fail, as between columns that barely overlap,
    Newton's method takes over. Each consecutive failure doubles the wait until the next sweeps.
    """

    def __init__(
        self,
        term: Proximable,
        point: Array,
        gradient: Array,
        steps: Array,
        check_time: Callable[[], None],
    ) -> None:
        self._check_time = check_time
        self.term = term
        self._identity = np.eye(point.shape[1])
        force = gradient + term.subgradient(point)
        self.multiplier = self._earlier = dense_multiplier(term.field, point, force, steps)
        self._wait = self._pause = 0
        self.renew(steps)

    def renew(self, steps: Array) -> None:
        """Allow for a new support, and for steps that are a multiple of these from now on."""
        self._gains: Array | None = None
        self._is_uneven = are_uneven(steps)

    def __call__(
        self,
        point: Array,
        gradient: Array,
        steps: Array,
        momentum: float,
        accuracy: float,
        size: float,
    ) -> Array:
        """The end of a step of about this `size`, off the manifold by `accuracy` times as much."""
        guess = self.multiplier + momentum * (self.multiplier - self._earlier)
        self._earlier, self.multiplier = self.multiplier, guess
        if self._wait:
            self._wait -= 1
        elif not self._is_uneven:
            target = self._sweeps(point, gradient, steps, max(accuracy * size, 1e-14))
            if target is not None:
                self._pause = 0
                return target
            self._wait = self._pause
            self._pause = 2 * self._pause + 1
        target, self.multiplier = proximal_step(
            self.term,
            point,
            gradient,
            steps,
            self.multiplier,
            accuracy=accuracy / 2,
            check_time=self._check_time,
        )
        return target

    def _sweeps(self, point: Array, gradient: Array, steps: Array, error: float) -> Array | None:
        """The proximal step once ‖I − VᴴV‖ ≤ `error`, or None if the sweeps do not get there."""
        term = self.term
        field = term.field
        multiplier = self.multiplier
        previous = np.inf
        step = as_one(steps)
        spread = field.spread(step)
        free = point - gradient * spread
        if self._gains is None:
            factors = term.prox_derivative(free + point @ (multiplier * spread), steps)[1]
            diagonal = coupling(field, field.squared_moduli(point), factors * steps)
            damping = _DAMPING * field.spread(steps + steps[:, None])
            self._gains = steps[0] / (2 * (diagonal + damping))
        gains = self._gains / steps[0]
        for _ in range(_SWEEPS):
            target = term.prox(free + point @ (multiplier * spread), step)
            excess = self._identity - dagger(target) @ target
            size = norm(excess)
            if size > _CONTRACTION * previous:
                break
            self.multiplier = multiplier  # the best so far, from which Newton's method would start
            multiplier = multiplier + excess * gains
            previous = size
            if size <= error:
                self.multiplier = field.structured(multiplier)
                return target
        return None
