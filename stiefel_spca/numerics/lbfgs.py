"""Limited-memory BFGS on a manifold (Nocedal, 1980; Huang, Gallivan and Absil, 2015)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import numpy as np

from stiefel_spca.algebra import Array, inner

At = TypeVar("At")


class Geometry(ABC, Generic[At]):
    """What L-BFGS needs of a cost on a manifold. `At` is a point with its evaluated cost."""

    attempts = 30  # trials in the line search of a quasi-Newton step, before the memory is cleared

    @abstractmethod
    def gradient(self, at: At) -> Array:
        """The Riemannian gradient."""

    @abstractmethod
    def preconditioner(self, at: At) -> Callable[[Array], Array]:
        """A first guess at the inverse Hessian."""

    @abstractmethod
    def tangent(self, at: At, vector: Array) -> Array:
        """The part of a vector along which a step may go."""

    @abstractmethod
    def moved(self, at: At, direction: Array) -> At | None:
        """The end of a step, or None if the retraction fails."""

    @abstractmethod
    def rise(self, old: At, new: At) -> float:
        """The change in the cost."""

    @abstractmethod
    def secant(self, old: At, new: At, change: Array) -> tuple[Array, Array] | None:
        """The step and the gradient's `change` along it, if they are worth remembering."""

    def fallback(self, at: At) -> At | None:
        """A point of lower cost when the quasi-Newton step fails; None ends the descent."""
        gradient = self.gradient(at)
        return armijo(self, at, gradient, -self.preconditioner(at)(gradient), 30)


def lbfgs(geometry: Geometry[At], at: At, memory: "Memory") -> Iterator[At]:
    """Points of ever lower cost, for as long as there are any."""
    gradient = geometry.gradient(at)
    while True:
        direction = -memory.times(gradient, geometry.preconditioner(at))
        following = armijo(geometry, at, gradient, direction, geometry.attempts)
        if following is None:
            memory.clear()
            following = geometry.fallback(at)
            if following is None:
                return
        previous, gradient = gradient, geometry.gradient(following)
        pair = geometry.secant(at, following, gradient - previous)
        if pair is not None:
            memory.add(*pair)
        at = following
        yield at


def armijo(
    geometry: Geometry[At], at: At, gradient: Array, direction: Array, attempts: int
) -> At | None:
    """The first point along `direction`, shortened as needed, that lowers the cost enough."""
    direction = geometry.tangent(at, direction)
    for _ in range(attempts):
        slope = inner(gradient, direction)
        if not slope < 0:
            break
        trial = geometry.moved(at, direction)
        rise = 0.0 if trial is None else geometry.rise(at, trial)
        if rise <= 1e-4 * slope:  # Armijo's condition, with its customary constant
            return trial
        # The minimum of the parabola through both costs, kept within safe bounds.
        direction = direction * min(0.5, max(0.1, slope / (2 * (slope - rise))))
    return None


class Memory:
    """Recent steps s and changes y of the gradient, which stand for an inverse Hessian H.

    They are the rows of S and Y. With T the upper triangle of SYᵀ and D its diagonal, the compact
    form of Byrd, Nocedal and Schnabel (1994) gives Hg in a few products:

        a = T⁻¹Sg,    r = H₀(g − Yᵀa),    Hg = r + SᵀT⁻ᵀ(Da − Yr).
    """

    def __init__(self, size: int, *, rescale: bool = True) -> None:
        self._size = size
        self._rescale = rescale  # False where the initial inverse Hessian has the right size
        self._count = 0  # of the pairs that were added; each new one overwrites the oldest
        self._steps = self._changes = np.empty((size, 0))
        self._curvatures = np.zeros(size)  # D
        self._inverse = np.zeros((size, size))  # T⁻¹, in the order of the rows of S

    def __bool__(self) -> bool:
        return self._count > 0

    def clear(self) -> None:
        self._count = 0

    def add(self, step: Array, change: Array) -> None:
        """Learn from a step, unless the cost curved downwards along it."""
        step, change = _flat(step), _flat(change)
        curvature = step @ change
        if not curvature > 1e-10 * (step @ step) ** 0.5 * (change @ change) ** 0.5:
            return
        if self._steps.shape[1] != len(step):
            self._steps, self._changes = np.empty((2, self._size, len(step)))
        row = self._count % self._size
        self._count += 1
        self._steps[row] = step
        self._changes[row] = change
        self._curvatures[row] = curvature
        # T loses the row and column of the oldest pair, and gains Sy as its last column.
        held = min(self._count, self._size)
        inverse = self._inverse[:held, :held]
        inverse[row] = inverse[:, row] = 0
        inverse[:, row] = inverse @ (self._steps[:held] @ change) / -curvature
        inverse[row, row] = 1 / curvature

    def times(self, gradient: Array, initial: Callable[[Array], Array]) -> Array:
        """Hg, where H₀ is a multiple of the `initial` inverse Hessian."""

        def shaped(flat: Array) -> Array:
            return flat.view(gradient.dtype).reshape(gradient.shape)

        held = min(self._count, self._size)
        if not held:
            return initial(gradient)
        steps, changes = self._steps[:held], self._changes[:held]
        inverse = self._inverse[:held, :held]
        shares = inverse @ (steps @ _flat(gradient))
        vector = _flat(initial(shaped(_flat(gradient) - shares @ changes)))
        if self._rescale:
            row = (self._count - 1) % self._size
            expected = changes[row] @ _flat(initial(shaped(changes[row])))
            vector = vector * (self._curvatures[row] / expected)
        corrections = (self._curvatures[:held] * shares - changes @ vector) @ inverse
        return shaped(vector + corrections @ steps)


def _flat(matrix: Array) -> Array:
    return matrix.ravel().view(float)
