"""The weights of the bound on several components.

With S = XᴴX, a matrix L of k columns and a number s_j > 0 for each component, the adjusted variance
is at most (Σ s_j + ‖L‖²) · max_j e_j, where e_j is the largest eigenvalue of Xᴴ(s_j I + LLᴴ)⁻¹X on
m_j variables; `certify` gives the proof. In other words, the ellipsoid s_j I + LLᴴ should hold the
scores Xu of every unit u with m_j non-zeros, and its trace should be small.
"""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger


class Ellipsoid(NamedTuple):
    """s_c I + LLᴴ, for each class c of the components that have one count."""

    field: Field
    axes: Array  # L, in matrix form
    radii: Array  # s_c
    members: Array  # how many components each class has

    @property
    def trace(self) -> float:
        """Σ s_j + ‖L‖²."""
        return float(self.members @ self.radii + self.field.dots(self.axes, self.axes).sum())

    def solved(self, scores: Array, c: int) -> Array:
        """(s_c I + LLᴴ)⁻¹x for each row x of `scores`, by Woodbury's formula."""
        axes, radius = self.axes, self.radii[c]
        core = np.linalg.inv(dagger(axes) @ axes + radius * np.eye(axes.shape[1]))
        return (scores - (scores @ (axes @ core).conj()) @ axes.T) / radius

    def sizes(self, scores: Array, c: int) -> Array:
        """xᴴ(s_c I + LLᴴ)⁻¹x for each row x of `scores`; it is 1 on the surface."""
        return np.vecdot(scores, self.solved(scores, c)).real

    def whitened(self, rows: Array, covariance: Array, c: int) -> Array:
        """Xᴴ(s_c I + LLᴴ)⁻¹X, for the `rows` X and their `covariance` XᴴX."""
        directions, lengths, _ = np.linalg.svd(self.axes, full_matrices=False)
        factors = dagger(rows) @ (directions * lengths / np.sqrt(self.radii[c] + lengths**2))
        matrix = covariance - factors @ dagger(factors)
        matrix /= self.radii[c]
        return self.field.structured(matrix)
