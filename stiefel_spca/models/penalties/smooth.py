"""Differentiable penalties, which leave small numbers where the exact ones leave zeros."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import number
from stiefel_spca.models.penalties.terms import TINY, ProxTerm, SmoothTerm, WeightedPenalty


class SmoothPenalty(SmoothTerm, WeightedPenalty):
    """Σ g(‖group‖), for a g whose corner at zero is rounded off over a width ε.

    A subclass gives g, g′ and g″ as `_value`, `_slope` and `_curvature`.
    """

    smoothing: float | None
    _value: Any
    _slope: Any
    _curvature: Any

    def __init__(self, weight: Any, smoothing: float | None = None) -> None:
        width = None if smoothing is None else number(smoothing, "smoothing")
        super().__init__(weight, smoothing=width)

    def __repr__(self) -> str:
        weight = np.asarray(self.weight).tolist()
        return f"{type(self).__name__}(weight={weight!r}, smoothing={self.smoothing!r})"

    @property
    def lipschitz(self) -> float:
        zeros = np.zeros((self.p, 1 if self.rows else self.k))
        return float(np.max(self._secants(zeros))) / self.field.multiplicity

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        value, secants = self._value_and_secants(point)
        return value, self.field.spread(secants / self.field.multiplicity) * point

    def evaluate(self, point: Array) -> tuple[float, Array, Array | float]:
        # The penalty lies below a constant plus Σ w|V|². Columns have unit norm, so subtracting
        # each column's largest w changes only the constant. The bound is then concave, and so lies
        # below its tangent.
        value, secants = self._value_and_secants(point)
        weights = secants / (2 * self.field.multiplicity)
        return value, self.field.spread(2 * weights) * point, self.field.spread(weights.max(axis=0))

    def hessian(self, point: Array, vector: Array) -> Array:
        # Along an entry's own direction the curvature is g″(m); across it, g′(m)/m.
        norms = np.maximum(self.norms(point), TINY)
        across = self._secants(norms)
        along = self.totals(self.field.alignments(point, vector)) / norms
        radial = (self._curvature(norms) - across) * along / norms
        spread = self.field.spread
        return (spread(across) * vector + spread(radial) * point) / self.field.multiplicity

    def curvature(self, point: Array) -> Array | float:
        norms = self.norms(point)
        curvature = np.maximum(self._curvature(norms), 0)
        directions = self.field.beta * (self.k if self.rows else 1)
        if directions > 1:
            curvature = (curvature + (directions - 1) * self._secants(norms)) / directions
        return self.field.spread(curvature / self.field.multiplicity)

    def subgradient(self, point: Array) -> Array:
        return self.value_and_gradient(point)[1]

    def _shrink(self, norms: Array, step: Any) -> Array:
        """The root of m + step·g′(m) = norms, by Newton's method within a bracket."""
        low, high = np.zeros_like(norms), norms
        root = np.maximum(norms - step * self._slope(norms), 0)
        for _ in range(60):
            excess = root + step * self._slope(root) - norms
            if np.abs(excess).max() <= 1e-14 * norms.max():
                break
            low = np.where(excess < 0, root, low)
            high = np.where(excess > 0, root, high)
            newton = root - excess / np.maximum(1 + step * self._curvature(root), 1e-3)
            root = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        return root

    def _value_and_secants(self, point: Array) -> tuple[float, Array]:
        """Σ g(m), and g′(m)/m for the norm m of each group."""
        norms = self.norms(point)
        return float(np.sum(self._value(norms))), self._secants(norms)

    def _secants(self, norms: Array) -> Array:
        held = np.maximum(norms, TINY)
        return self._slope(held) / held

    def _epsilon(self, p: int) -> float:
        """ε; by default a tenth of 1/√p, the size of an entry of a dense unit vector."""
        return self.smoothing or 0.1 / p**0.5


class SmoothL1(SmoothPenalty):
    """λ Σ (√(|U_ij|² + ε²) − ε): drives entries towards zero, and leaves them of order ε.

    Parameters
    ----------
    weight : float or array of shape (k,)
        λ, in the units of the fit.
    smoothing : float, optional
        ε; 0.1/√p by default. A smaller one is closer to ℓ1, and slower to solve.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(300, 20, 2, nonzeros=4, seed=0)
    >>> U = spca.solve(spca.geometric_pca(X, 2, penalty=spca.SmoothL1(2))).loadings
    >>> (abs(U) > 0.1).sum(axis=0).tolist(), int((U == 0).sum())
    ([4, 4], 0)
    """

    def _value_and_secants(self, point: Array) -> tuple[float, Array]:
        epsilon = self._epsilon(self.p)
        squared = self.totals(self.field.squared_moduli(point))
        smoothed = np.sqrt(squared + epsilon**2)
        # This form of the value does not cancel for moduli far below ε.
        return float(np.vdot(squared, self.weight / (smoothed + epsilon))), self.weight / smoothed

    def _slope(self, moduli: Array) -> Array:
        return self.weight * moduli / np.sqrt(moduli * moduli + self._epsilon(self.p) ** 2)

    def _curvature(self, moduli: Array) -> Array:
        epsilon = self._epsilon(self.p)
        smoothed = moduli * moduli + epsilon**2
        return self.weight * epsilon**2 / (smoothed * np.sqrt(smoothed))

    def _shrink(self, norms: Array, step: Any) -> Array:
        """The root of m + tλm/√(m² + ε²) = norms.

        The left side is concave, so Newton's steps rise to the root from any lower bound. Its
        asymptote gives one, and its tangent at zero another.
        """
        epsilon = self._epsilon(self.p)
        level = step * self.weight
        root = np.maximum(norms - level, norms * epsilon / (epsilon + level))
        for _ in range(60):
            squared = root * root + epsilon**2
            secants = level / np.sqrt(squared)
            shortfall = norms - root * (1 + secants)
            root = root + shortfall / (1 + secants * epsilon**2 / squared)
            if shortfall.max() <= 1e-14 * norms.max():
                break
        return root

    def as_exact(self, smoothing: float) -> ProxTerm | None:
        return _ByProximalMap(self) if self._epsilon(self.p) < smoothing else None


class _ByProximalMap(ProxTerm):
    """A smoothed norm as a `ProxTerm`, because a small ε does not slow proximal solvers down."""

    rows_alike = True
    term: SmoothL1

    def __init__(self, term: SmoothL1) -> None:
        vars(self).update(term=term, field=term.field, p=term.p, k=term.k)
        vars(self).update(symmetry=term.symmetry, rows=term.rows)

    @property
    def is_plain(self) -> bool:
        return self.field.beta == 1 and not self.rows

    def value(self, point: Array) -> float:
        return self.term.value(point)

    def subgradient(self, point: Array) -> Array:
        return self.term.subgradient(point)

    def _shrink(self, norms: Array, step: Any) -> Array:
        return self.term._shrink(norms, step)

    def prox_derivative(self, matrix: Array, steps: Any) -> tuple[Callable[[Array], Array], Array]:
        # Along a group's own direction it is 1/(1 + t g″); across it, the shrinkage 1/(1 + t g′/m).
        field = self.field
        step = self._own_steps(steps)
        norms = self.norms(matrix)
        shrunk = self._shrink(norms, step)
        along = 1 / (1 + step * self.term._curvature(shrunk))
        across = 1 / (1 + step * self.term._secants(shrunk))
        phases = matrix / field.spread(np.maximum(norms, TINY))

        def derivative(vector: Array) -> Array:
            radial = (along - across) * self.totals(field.alignments(phases, vector))
            return field.spread(across) * vector + field.spread(radial) * phases

        diagonal = across + (along - across) / (field.beta * (self.k if self.rows else 1))
        return derivative, np.broadcast_to(diagonal, (len(norms), self.k))


class SmoothL21(SmoothL1):
    """λ Σ_i (√(‖row i‖² + ε²) − ε): drives whole variables towards zero in every component.

    Parameters
    ----------
    weight : float
        λ, in the units of the fit.
    smoothing : float, optional
        ε; 0.1/√p by default.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(300, 20, 2, nonzeros=4, seed=0)
    >>> U = spca.solve(spca.geometric_pca(X, 2, penalty=spca.SmoothL21(2))).loadings
    >>> int((abs(U).max(axis=1) > 0.1).sum())
    8
    """

    rows = True


class SmoothL0(SmoothPenalty):
    """λ Σ log(1 + |U_ij|²/ε²) / log(1 + 1/ε²): a count of the entries that stand out from ε.

    It biases large entries less than ℓ1 does (Benidis et al., 2016), but has more local minima,
    so the default start lowers ε in stages.

    Parameters
    ----------
    weight : float or array of shape (k,)
        λ, in the units of the fit.
    smoothing : float, optional
        ε; 0.1/√p by default.

    References
    ----------
    Benidis, K., Sun, Y., Babu, P. and Palomar, D. P. (2016). Orthogonal sparse PCA and covariance
    estimation via Procrustes reformulation. IEEE Transactions on Signal Processing 64, 6211-6226.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(300, 20, 2, nonzeros=4, seed=0)
    >>> U = spca.solve(spca.geometric_pca(X, 2, penalty=spca.SmoothL0(1))).loadings
    >>> (abs(U) > 0.02).sum(axis=0).tolist()
    [4, 4]
    """

    def _value(self, moduli: Array) -> Any:
        epsilon = self._epsilon(self.p)
        return np.sum(self._height(epsilon) * np.log1p((moduli / epsilon) ** 2))

    def _slope(self, moduli: Array) -> Array:
        epsilon = self._epsilon(self.p)
        return 2 * self._height(epsilon) * moduli / (epsilon**2 + moduli * moduli)

    def _curvature(self, moduli: Array) -> Array:
        epsilon = self._epsilon(self.p)
        squared = moduli * moduli
        return 2 * self._height(epsilon) * (epsilon**2 - squared) / (epsilon**2 + squared) ** 2

    def _height(self, epsilon: float) -> Any:
        return self.weight / np.log1p(epsilon**-2)

    def widened(self, smoothing: float) -> SmoothTerm:
        return self._with(smoothing=smoothing) if self._epsilon(self.p) < smoothing else self
