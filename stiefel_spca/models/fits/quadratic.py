"""The fit tr(UᴴHU), and the forms in which H may come."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, inner, norm
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.fits.protocols import Quadratic


class Hermitian:
    """A Hermitian operator, known only by its products. Its subclasses can also be factorised."""

    can_be_factorised = False

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def times(self, columns: Array) -> Array:
        return np.asarray(self.matrix @ columns)

    def solver(self, shift: float) -> Callable[[Array], Array]:
        """B ↦ (H + shift·I)⁻¹B."""
        raise NotImplementedError("an operator that is known only by its products has no factors")

    def is_negative(self) -> bool:
        """Whether it is known to have no positive eigenvalue."""
        return False

    @cached_property
    def spectrum(self) -> tuple[float, float]:
        """Bounds on the eigenvalues."""
        from scipy.sparse.linalg import eigsh

        p = self.matrix.shape[0]
        if p <= 20:  # ARPACK's Krylov space would be the whole space
            return Dense(self.times(np.eye(p))).spectrum
        start = np.random.default_rng(0).standard_normal(p)
        if not self.times(start[:, None]).any():
            return 0.0, 0.0
        # The margin of 2% covers the tolerance of 1%.
        size = 1.02 * abs(eigsh(self.matrix, 1, v0=start, tol=1e-2)[0][0])
        return -size, size


class Dense(Hermitian):
    """A Hermitian matrix that is held as a dense array."""

    can_be_factorised = True

    def is_negative(self) -> bool:
        if (self.matrix.diagonal().real > 0).any():
            return False
        return self.spectrum[1] <= -1e-12 * self.spectrum[0]

    @cached_property
    def spectrum(self) -> tuple[float, float]:
        values = np.linalg.eigvalsh(self.matrix)
        return float(values[0]), float(values[-1])

    def solver(self, shift: float) -> Callable[[Array], Array]:
        return np.linalg.inv(self.matrix + shift * np.eye(len(self.matrix))).__matmul__


class Sparse(Dense):
    """A sparse Hermitian matrix, whose spectrum is bounded by Gershgorin's discs."""

    @cached_property
    def spectrum(self) -> tuple[float, float]:
        centres = self.matrix.diagonal().real
        radii = abs(self.matrix).sum(axis=1) - np.abs(centres)
        return float((centres - radii).min()), float((centres + radii).max())

    def solver(self, shift: float) -> Callable[[Array], Array]:
        from scipy.sparse.linalg import splu

        pattern, diagonal = self._pattern
        shifted = copy.copy(pattern)
        shifted.data = pattern.data + shift * diagonal
        # These factors are usually so sparse that SuperLU is faster without supernodes.
        factors = splu(
            shifted, "MMD_AT_PLUS_A", relax=1, panel_size=1, options={"SymmetricMode": True}
        )
        return lambda columns: np.ascontiguousarray(factors.solve(columns))

    @cached_property
    def _pattern(self) -> tuple[Any, Array]:
        """H in CSC format with every diagonal entry stored, and a mask of those in its `data`."""
        from scipy.sparse import csc_array

        p = self.matrix.shape[0]
        entries = self.matrix.tocoo()
        places = tuple(np.r_[indices, np.arange(p)].astype(np.intc) for indices in entries.coords)
        pattern = csc_array((np.r_[entries.data, np.zeros(p)], places), shape=(p, p))
        pattern.sum_duplicates()
        return pattern, pattern.indices == np.repeat(np.arange(p), np.diff(pattern.indptr))


class NegativeGram(Hermitian):
    """−AᴴA for a wide array A, which is never multiplied out."""

    can_be_factorised = True

    def times(self, columns: Array) -> Array:
        return dagger(self.matrix) @ -(self.matrix @ columns)

    def is_negative(self) -> bool:
        return True

    @cached_property
    def spectrum(self) -> tuple[float, float]:
        return -float(np.linalg.eigvalsh(self.matrix @ dagger(self.matrix))[-1]), 0.0

    def solver(self, shift: float) -> Callable[[Array], Array]:
        # Woodbury's identity leaves a system of the size of AAᴴ.
        wide = self.matrix
        small = np.linalg.inv(shift * np.eye(len(wide)) - wide @ dagger(wide))
        return lambda columns: (columns + dagger(wide) @ (small @ (wide @ columns))) / shift


class QuadraticFit(Fit):
    """f(U) = tr(UᴴHU). It is concave, and so has a linear majoriser, if H is negative."""

    default_start: Any = "random"

    def __init__(self, operator: Hermitian, field: Field, p: int, k: int) -> None:
        super().__init__(field, p, k)
        self.operator = operator
        self.majorises = operator.is_negative()
        self._factor = 2 / field.multiplicity  # ∇²f = factor · H
        if not operator.can_be_factorised:
            self.unsupported = (Quadratic,)
        if not self.majorises:
            # The gradient may vanish at the minimum, so its size elsewhere sets the scale.
            probe = field.polar(field.gaussian(np.random.default_rng(0), p, k))
            self.least_scale = norm(self.evaluate(probe).majoriser)

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        majoriser = self.operator.times(point) * (-self._factor / 2)
        return FitValue(point, -inner(point, majoriser), majoriser)

    def hessian(self, at: FitValue, vector: Array) -> Array:
        return self._factor * self.operator.times(vector)

    def lipschitz(self, at: FitValue) -> float:
        return max(map(abs, self.spectrum()))

    def spectrum(self) -> tuple[float, float]:
        least, most = self.operator.spectrum
        return self._factor * least, self._factor * most

    def shifted_solver(self, shift: float) -> Callable[[Array], Array]:
        solve = self.operator.solver(shift / self._factor)
        return lambda columns: solve(columns) / self._factor


class ZeroFit(Fit):
    """f(U) = 0, for a cost that is all penalty."""

    majorises = False
    default_start = "random"

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        return FitValue(point, 0.0, np.zeros_like(point))

    def hessian(self, at: FitValue, vector: Array) -> Array:
        return np.zeros_like(vector)
