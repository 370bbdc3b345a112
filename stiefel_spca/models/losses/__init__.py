"""Losses ρ(t) on the squared distance t = d² of a sample from the subspace."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from stiefel_spca.algebra import Array
from stiefel_spca.checks import number
from stiefel_spca.devices import in_double, namespace


class Loss(ABC):
    """A concave, increasing function ρ of the squared distance; the fit is mean ρ(d_i²).

    A subclass gives `value` and `slope`, and `curvature` if second-order methods are to run.
    Each maps an array t ≥ 0 of shape (n,) to an array of that shape.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> class Welsch(spca.Loss):
    ...     def value(self, t):
    ...         return 50 * (1 - np.exp(-t / 50))
    ...     def slope(self, t):
    ...         return np.exp(-t / 50)
    >>> X, truth = spca.spiked_data(200, 20, 2, outliers=0.1, seed=0)
    >>> result = spca.solve(spca.robust_pca(X, 2, loss=Welsch()))
    >>> spca.fraction_of_energy(result.loadings, truth) > 0.95
    True
    """

    @abstractmethod
    def value(self, t: Array) -> Array:
        """ρ(t)."""

    @abstractmethod
    def slope(self, t: Array) -> Array:
        """ρ′(t) ≥ 0: the weight of a sample."""

    def curvature(self, t: Array) -> Array:
        """ρ″(t) ≤ 0."""
        raise NotImplementedError(f"{type(self).__name__} defines no curvature(t)")


class Squared(Loss):
    """ρ(t) = t: least squares."""

    def value(self, t: Array) -> Array:
        return t

    def slope(self, t: Array) -> Array:
        return namespace(t).ones_like(t)

    def curvature(self, t: Array) -> Array:
        return namespace(t).zeros_like(t)


@dataclass(frozen=True)
class ThresholdLoss(Loss):
    """A loss that changes character at a squared distance T, which the data can supply."""

    squared_threshold: float | None = None

    _redescends: ClassVar[bool] = True  # whether far samples lose all their influence
    _rewards_nearness: ClassVar[bool] = False  # whether the weight also falls for t well below T

    def __post_init__(self) -> None:
        if self.squared_threshold is not None:
            number(self.squared_threshold, "squared_threshold")

    @property
    def _threshold(self) -> float:
        if self.squared_threshold is None:
            raise ValueError(
                f"{self!r} has no threshold yet; give squared_threshold, or pass it to robust_pca"
            )
        return float(self.squared_threshold)


@dataclass(frozen=True)
class Huber(ThresholdLoss):
    """Quadratic in the distance up to √T, linear beyond.

    ρ(t) = t/√T for t ≤ T, and 2√t − √T otherwise.

    Parameters
    ----------
    squared_threshold : float, optional
        T. By default it is taken from the data when the problem is built.

    References
    ----------
    Huber, P. J. (1964). Robust estimation of a location parameter. Annals of Mathematical
    Statistics 35, 73-101.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> spca.Huber(4.0).slope(np.array([1.0, 4.0, 16.0])).tolist()  # three samples' weights
    [0.5, 0.5, 0.25]
    """

    _redescends = False

    def value(self, t: Array) -> Array:
        xp = namespace(t)
        bound = self._threshold
        return xp.where(t <= bound, t / bound**0.5, 2 * xp.sqrt(t) - bound**0.5)

    def slope(self, t: Array) -> Array:
        xp = namespace(t)
        return 1 / xp.sqrt(xp.maximum(t, self._threshold))

    def curvature(self, t: Array) -> Array:
        return namespace(t).where(t <= self._threshold, 0.0, -(self.slope(t) ** 3) / 2)


@dataclass(frozen=True)
class Truncated(ThresholdLoss):
    """Least squares on the samples within √T of the subspace; the others get zero weight.

    ρ(t) = min(t, T).

    Parameters
    ----------
    squared_threshold : float, optional
        T. By default it is taken from the data when the problem is built.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> spca.Truncated(4.0).slope(np.array([1.0, 4.0, 16.0])).tolist()  # three samples' weights
    [1.0, 1.0, 0.0]
    """

    def value(self, t: Array) -> Array:
        return namespace(t).minimum(t, self._threshold)

    def slope(self, t: Array) -> Array:
        return in_double(namespace(t).less_equal(t, self._threshold))

    def curvature(self, t: Array) -> Array:
        return namespace(t).zeros_like(t)


@dataclass(frozen=True)
class Cauchy(ThresholdLoss):
    """Weights that fall as 1/d² beyond √T.

    ρ(t) = T log(1 + t/T).

    Parameters
    ----------
    squared_threshold : float, optional
        T. By default it is taken from the data when the problem is built.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> spca.Cauchy(4.0).slope(np.array([0.0, 4.0, 12.0])).tolist()  # three samples' weights
    [1.0, 0.5, 0.25]
    """

    _rewards_nearness = True

    def value(self, t: Array) -> Array:
        return self._threshold * namespace(t).log1p(t / self._threshold)

    def slope(self, t: Array) -> Array:
        return self._threshold / (self._threshold + t)

    def curvature(self, t: Array) -> Array:
        return -(self.slope(t) ** 2) / self._threshold


@dataclass(frozen=True)
class GemanMcClure(ThresholdLoss):
    """A bounded loss, with weights that fall as 1/d⁴ beyond √T.

    ρ(t) = T t/(T + t).

    Parameters
    ----------
    squared_threshold : float, optional
        T. By default it is taken from the data when the problem is built.

    References
    ----------
    Geman, S. and McClure, D. E. (1987). Statistical methods for tomographic image reconstruction.
    Bulletin of the International Statistical Institute 52, 5-21.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> spca.GemanMcClure(4.0).slope(np.array([0.0, 4.0, 12.0])).tolist()  # three samples' weights
    [1.0, 0.25, 0.0625]
    """

    _rewards_nearness = True

    def value(self, t: Array) -> Array:
        return t * (self._threshold / (self._threshold + t))

    def slope(self, t: Array) -> Array:
        return (self._threshold / (self._threshold + t)) ** 2

    def curvature(self, t: Array) -> Array:
        return -2 * self.slope(t) / (self._threshold + t)


@dataclass(frozen=True)
class Power(Loss):
    """A power of the distance itself, with no threshold.

    ρ(t) = t^(q/2). Its slope is infinite at zero, so `robust_pca` replaces it by its tangent
    line below a thousandth of the median distance. With q ≥ 1 and no penalty, it does so only for
    distances as small as rounding errors. ``Power(1)`` then recovers a subspace exactly if enough
    samples lie in it.

    Parameters
    ----------
    exponent : float
        q, with 0 < q ≤ 2: 2 is least squares, and 1 the mean distance.

    References
    ----------
    Lerman, G. and Maunu, T. (2018). Fast, robust and non-convex subspace recovery. Information and
    Inference 7, 277-336.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> spca.Power(1).value(np.array([4.0, 9.0])).tolist()  # the distances themselves
    [2.0, 3.0]
    """

    exponent: float

    def __post_init__(self) -> None:
        if number(self.exponent, "exponent") > 2:
            raise ValueError(
                f"exponent={self.exponent!r} makes the loss convex in d², which favours outliers; "
                "pass a number above 0 and at most 2"
            )

    @property
    def _redescends(self) -> bool:
        return self.exponent < 1

    @property
    def _power(self) -> float:
        return float(self.exponent) / 2

    def value(self, t: Array) -> Array:
        return namespace(t).pow(t, self._power)

    def slope(self, t: Array) -> Array:
        return self._power * namespace(t).pow(t, self._power - 1)

    def curvature(self, t: Array) -> Array:
        return (self._power - 1) * self.slope(t) / t


# The names by which the estimators and the command take a robust loss.
LOSSES: dict[str, Loss] = {
    "huber": Huber(),
    "truncated": Truncated(),
    "cauchy": Cauchy(),
    "geman-mcclure": GemanMcClure(),
}
