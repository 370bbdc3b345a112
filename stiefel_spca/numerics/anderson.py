"""Anderson mixing of a fixed-point iteration x ← g(x)."""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, norm


class _Retreat(NamedTuple):
    """The plain step that a mixed one replaced, and the cost and residual before it."""

    image: Array
    cost: float
    residual: float


class Mixer:
    """Combines the last few g(x) with the weights that make the combined residual least.

    A mixed step is undone if it raised the cost, or multiplied the residual by more than `growth`.
    Mixing is attracted to saddle points, where it fails repeatedly. So each consecutive failure
    doubles the number of plain steps that follow, up to `longest_pause`.
    """

    def __init__(self, size: int, like: Array, growth: float = 2, longest_pause: int = 7) -> None:
        self._images = np.empty((size, like.ravel().view(float).size))
        self._residuals = np.empty_like(self._images)
        self._gram = np.empty((size, size))
        self._growth = growth
        self._longest_pause = longest_pause
        self._pause = self._next_pause = 0
        self.clear()

    def clear(self) -> None:
        """Forget the earlier steps."""
        self._count = 0
        self._last: tuple[Array, Array] | None = None
        self._retreat: _Retreat | None = None

    def mix(self, image: Array, residual: Array, cost: float = 0.0) -> Array:
        """The next x, given g(x), g(x) − x in the norm to be minimised, and any cost at x."""
        old = self._retreat
        size = norm(residual)
        if old and (size > self._growth * old.residual or cost > old.cost + 1e-14 * abs(old.cost)):
            self.clear()
            self._pause = self._next_pause
            self._next_pause = min(2 * self._pause + 1, self._longest_pause)
            return old.image
        if old:
            self._next_pause = 0
        mixed = self._combined(image, residual)
        if self._pause and mixed is not image:
            self._pause -= 1
            mixed = image
        self._retreat = None if mixed is image else _Retreat(image, cost, size)
        return mixed

    def _combined(self, image: Array, residual: Array) -> Array:
        flat_image = image.ravel().view(float)
        flat = residual.ravel().view(float)
        last = self._last
        self._last = flat_image, flat
        if last is None:
            return image
        # The differences of consecutive images and residuals are kept in a ring buffer.
        slot = self._count % len(self._gram)
        self._count += 1
        held = min(self._count, len(self._gram))
        self._images[slot] = flat_image - last[0]
        self._residuals[slot] = flat - last[1]
        changes = self._residuals[:held]
        self._gram[slot, :held] = self._gram[:held, slot] = changes @ changes[slot]
        gram = self._gram[:held, :held]
        # The ridge bounds the weights when the residual hardly changes from step to step.
        ridge = np.diag(1e-10 * gram.diagonal() + 1e-8 * (flat @ flat) + 1e-300)
        weights = np.linalg.solve(gram + ridge, changes @ flat)
        return (flat_image - weights @ self._images[:held]).view(image.dtype).reshape(image.shape)
