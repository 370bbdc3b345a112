"""Stiefel manifolds over ℝ, ℂ and ℍ, for pymanopt."""

from stiefel_spca.manifolds.geometry import ComplexStiefel, QuaternionStiefel, stiefel_over

__all__ = ["ComplexStiefel", "QuaternionStiefel", "stiefel_over"]
