"""Checking a user's loss before anything is solved with it."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.models.losses import Loss

_STEP = 1e-3  # of the finite differences, relative to t
_SLACK = 1e-2  # the relative error that a derivative may have


def require_loss(loss: Any) -> None:
    """Refuse anything but an instance of `Loss`."""
    if isinstance(loss, type) and issubclass(loss, Loss):
        name = loss.__name__
        raise ValueError(f"loss={name} is a class; pass an instance of it, as in {name}(...)")
    if not isinstance(loss, Loss):
        raise ValueError(
            f"loss={loss!r} is not a Loss; pass Truncated(), Huber(), Cauchy(), GemanMcClure(), "
            "Power(exponent) or an instance of your own subclass of Loss"
        )


def is_steep_at_zero(loss: Loss) -> bool:
    """Whether a sample that lies in the subspace would get no finite value or weight."""
    with np.errstate(all="ignore"):
        return not np.isfinite([loss.value(np.zeros(1)), loss.slope(np.zeros(1))]).all()


def check_loss(loss: Loss, squared_distances: Array) -> None:
    """Refuse a loss that falls, is not concave or has wrong derivatives, over these t > 0."""
    t = np.geomspace(squared_distances.min() / 2, squared_distances.max() * 2, 24)
    name = type(loss).__name__
    slopes = _called(loss, "slope", t)
    if (slopes < 0).any():
        raise ValueError(
            f"loss: {name}.slope is negative at t={t[slopes.argmin()]:.3g}; a loss must not fall "
            "as the squared distance t grows"
        )
    rising = np.diff(slopes) > 1e-9 * slopes[1:]
    if rising.any():
        raise ValueError(
            f"loss: {name}.slope rises beyond t={t[rising.argmax()]:.3g}; a loss must be concave "
            "in the squared distance t, so that far samples never weigh more than near ones"
        )
    _check_derivative(loss, "value", "slope", t)
    if type(loss).curvature is not Loss.curvature:
        _check_derivative(loss, "slope", "curvature", t)


def _check_derivative(loss: Loss, function: str, derivative: str, t: Array) -> None:
    above, below = (_called(loss, function, t * (1 + sign * _STEP)) for sign in (1, -1))
    measured = (above - below) / (2 * _STEP * t)
    claimed = _called(loss, derivative, t)
    rounding = 1e-12 * np.abs(above).max() / (_STEP * t)
    wrong = np.abs(measured - claimed) > _SLACK * np.abs(claimed) + rounding
    if wrong.sum() > 2:  # up to two of the differences may straddle a kink
        at = np.flatnonzero(wrong)[wrong.sum() // 2]
        raise ValueError(
            f"loss: {type(loss).__name__}.{derivative} gives {claimed[at]:.4g} at t={t[at]:.3g}, "
            f"where {function} changes at the rate {measured[at]:.4g}; it must be the derivative "
            f"of {function} in the squared distance t"
        )


def _called(loss: Loss, method: str, t: Array) -> Array:
    """The result of one of the loss's methods, or an error that says what is wrong with it."""
    name = f"{type(loss).__name__}.{method}"
    given = t.copy()
    try:
        values = getattr(loss, method)(given)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"loss: {name} failed on an array of squared distances ({error}); write it with "
            "NumPy functions, such as np.where in place of if"
        ) from error
    if not isinstance(values, np.ndarray) or values.shape != t.shape or values.dtype.kind == "c":
        raise ValueError(
            f"loss: {name} must return a real array with one entry per sample, shaped like t; "
            "do not sum it, and write a constant as np.full_like(t, constant)"
        )
    if not np.array_equal(given, t):
        raise ValueError(f"loss: {name} changes t in place; return a new array instead")
    if not np.isfinite(values).all():
        at = np.isfinite(values).argmin()
        raise ValueError(f"loss: {name} is {values[at]} at t={t[at]:.3g}; it must be finite")
    return values
