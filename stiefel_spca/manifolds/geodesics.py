"""Geodesics of the Stiefel manifold under the metric Re tr(AᴴB).

Write the velocity as V = UA + QB, with Q orthonormal and orthogonal to U. The geodesic ends at
[U Q] expm([[2A, −Bᴴ], [B, 0]]) [I; 0] expm(−A),
which is the formula of Edelman, Arias and Smith (1998) in the span of U and V.
"""

from functools import partial

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, norm, tangent_part
from stiefel_spca.numerics.conjugate_gradients import conjugate_gradients

_ATTEMPTS = 8  # starts of the shooting method, which can stall in a local minimum
_MOST_STEPS = 60  # Levenberg–Marquardt steps from one start
_MOST_PRODUCTS = 100  # conjugate gradient iterations for one step
_HIT = 1e-9  # an end point this close to the goal needs no further start


def geodesic_end(field: Field, point: Array, vector: Array) -> Array:
    """Where the geodesic from `point` with this velocity is after unit time."""
    frame = _frame(field, point, vector)
    return field.structured(frame @ _Geodesic(dagger(frame) @ vector).end)


def geodesic_velocity(field: Field, start: Array, end: Array) -> tuple[Array, float]:
    """The velocity that leads from `start` to `end`, and the distance by which it misses `end`.

    The shooting method works in the span of the two points, so its cost hardly depends on p.
    """
    k = start.shape[1]
    frame = _frame(field, start, end)
    origin = np.eye(frame.shape[1], k, dtype=frame.dtype)
    goal = dagger(frame) @ end

    # The first guess is exact on a sphere: the chord's tangent part, stretched to the arc's length.
    chord = norm(goal - origin) / k**0.5
    arc = 2 * np.arcsin(min(chord / 2, 1)) * k**0.5
    guess = tangent_part(origin, goal - origin)
    guess = guess * (arc / (norm(guess) or 1.0))

    best, least_miss = guess, np.inf
    rng = np.random.default_rng(0)
    for attempt in range(_ATTEMPTS):
        # Each further attempt starts farther from the guess.
        noise = dagger(frame) @ _gaussian_like(field, end, rng)
        noise = tangent_part(origin, noise) * (0.3 * attempt * k**0.5 / norm(noise))
        velocity, miss = _shoot(guess + noise, goal)
        if miss < least_miss:
            best, least_miss = velocity, miss
        if least_miss <= _HIT:
            break
    return tangent_part(start, field.structured(frame @ best)), least_miss


def _shoot(velocity: Array, goal: Array) -> tuple[Array, float]:
    """Minimise ‖goal − end point‖ by Levenberg–Marquardt; return the velocity and that distance."""
    path = _Geodesic(velocity)
    damping = 0.1
    for _ in range(_MOST_STEPS):
        residual = goal - path.end
        miss = norm(residual)
        if miss <= 1e-13 or damping > 1e3:  # converged to rounding, or stalled
            break
        step = conjugate_gradients(
            partial(path.normal_map, damping * miss),
            path.pulled_back(residual),
            np.positive,  # no preconditioner
            accuracy=min(max(miss, 1e-4), 0.03),
            most_steps=_MOST_PRODUCTS,
        )
        trial = _Geodesic(path.velocity + step)
        if norm(goal - trial.end) < miss:
            path = trial
            damping /= 2
        else:
            damping *= 4
    return path.velocity, norm(goal - path.end)


class _Exponential:
    """expm of a skew-Hermitian matrix, and its derivative (Daleckii and Krein, 1965)."""

    def __init__(self, generator: Array) -> None:
        angles, self._axes = np.linalg.eigh(-1j * generator)
        self._back = dagger(self._axes)
        self._is_real = np.isrealobj(generator)
        halves = np.exp(0.5j * angles)
        # The divided differences of exp, in a form that is accurate for close eigenvalues.
        self._gains = np.outer(halves, halves) * np.sinc((angles - angles[:, None]) / (2 * np.pi))
        self.value = self._from_axes(np.diag(halves**2))

    def derivative(self, change: Array, *, adjoint: bool = False) -> Array:
        gains = self._gains.conj() if adjoint else self._gains
        return self._from_axes(gains * (self._back @ change @ self._axes))

    def _from_axes(self, matrix: Array) -> Array:
        matrix = self._axes @ matrix @ self._back
        return matrix.real if self._is_real else matrix


class _Geodesic:
    """The geodesic that leaves [I; 0] with the velocity [A; B].

    J is the derivative of its end point with respect to the velocity.
    """

    def __init__(self, velocity: Array) -> None:
        k = velocity.shape[1]
        self.velocity = velocity
        self._k = k
        self._left = _Exponential(_generator(velocity))
        self._right = _Exponential(-velocity[:k])
        self.end = self._left.value[:, :k] @ self._right.value

    def pulled_back(self, residual: Array) -> Array:
        """Jᴴ residual."""
        k = self._k
        padded = np.zeros_like(self._left.value)
        padded[:, :k] = residual @ dagger(self._right.value)
        left = self._left.derivative(padded, adjoint=True)
        right = self._right.derivative(dagger(self._left.value[:, :k]) @ residual, adjoint=True)
        top = 2 * left[:k, :k] - right
        return np.vstack([(top - dagger(top)) / 2, left[k:, :k] - dagger(left[:k, k:])])

    def normal_map(self, damping: float, change: Array) -> Array:
        """(JᴴJ + damping·I) change."""
        k = self._k
        move = self._left.derivative(_generator(change))[:, :k] @ self._right.value
        move -= self._left.value[:, :k] @ self._right.derivative(change[:k])
        return self.pulled_back(move) + damping * change


def _frame(field: Field, point: Array, other: Array) -> Array:
    """An orthonormal [U Q] whose span holds `other`. Q has at most as many columns as U."""
    rows, columns = point.shape
    if rows == columns:
        return point
    if rows <= 2 * columns:
        projector = np.eye(rows) - point @ dagger(point)
        complement = field.eigh(projector, (rows - columns) // field.multiplicity)[1]
        return np.hstack([point, complement])
    # A little noise gives Q full rank even if `other` has fewer directions outside the span of U.
    noise = _gaussian_like(field, point, np.random.default_rng(0))
    outside = other + 1e-15 * (norm(other) or 1.0) / norm(noise) * noise
    for _ in range(3):  # normalising a tiny remainder magnifies its rounding error along U
        outside = field.polar(outside - point @ (dagger(point) @ outside))
    return np.hstack([point, outside])


def _gaussian_like(field: Field, matrix: Array, rng: np.random.Generator) -> Array:
    rows, columns = matrix.shape
    return field.gaussian(rng, rows // field.multiplicity, columns // field.multiplicity)


def _generator(velocity: Array) -> Array:
    """[[2A, −Bᴴ], [B, 0]], for the velocity [A; B]."""
    size, k = velocity.shape
    generator = np.zeros((size, size), velocity.dtype)
    generator[:, :k] = velocity
    generator[:k, k:] = -dagger(velocity[k:])
    generator[:k, :k] *= 2
    return generator
