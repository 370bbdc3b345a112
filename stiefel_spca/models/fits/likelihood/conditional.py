"""Incomplete rows under a Gaussian law: their likelihood, and the E-step for missing cells.

The law is C⁻¹ = (I − UΓUᴴ)/σ², where Γ = I − L holds the gains 1 − σ²/v. With O = U_oᴴU_o over the
cells that a row has, all of it follows from the k×k matrix M = L + ΓO. All matrices are real forms.
"""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data.missing import IncompleteBlock
from stiefel_spca.numerics.row_regression import Regression, by_cell


class Observed(NamedTuple):
    """Rows as x_o = U_o s̃ + r_o. With the scores s̃ of the filled rows, nothing cancels."""

    overlaps: Array  # O, (rows, kβ, kβ)
    scores: Array  # s̃
    sides: Array  # U_oᴴr_o
    squares: Array  # ‖r_o‖²
    present: Array  # the number of observed cells

    @classmethod
    def of(cls, block: IncompleteBlock, regression: Regression) -> "Observed":
        """The statistics of a block's rows, given a `regression` on U without a ridge."""
        basis = regression.basis
        present = 1.0 - block.missing
        scores = block.times(basis)
        residuals = by_cell(block.rows - scores @ basis.T, present)
        overlaps = -regression.matrices(present).transpose(2, 0, 1)
        squares = np.vecdot(residuals, residuals)
        return cls(overlaps, scores, residuals @ basis, squares, block.present)


class Conditional:
    """The law of the missing cells given the others, for σ² and an L that may differ by row.

    A row is filled as x̂ = x_o + U_m t, and the fills have the covariance σ²(I + U_m M⁻¹ΓU_mᴴ).
    """

    def __init__(self, rows: Observed, losses: Array, noise: float, beta: int) -> None:
        self.rows = rows
        self.losses = losses  # L
        self.noise = noise  # σ²
        self.beta = beta
        self.identity = np.eye(losses.shape[-1])
        gains = self.identity - losses
        # A row with few cells has a singular O, whose rounding may swamp L.
        self.matrices = losses + gains @ rows.overlaps + 1e-15 * self.identity
        self.inverses = np.linalg.inv(self.matrices)
        move = _times(self.inverses, _times(gains, rows.sides) - _times(losses, rows.scores))
        shrinkage = rows.sides - _times(rows.overlaps, move)  # s − t
        self.latent = rows.scores + move  # t
        self.scores = self.latent + shrinkage  # s = Uᴴx̂
        squares = rows.squares - np.vecdot(move, rows.sides + shrinkage)
        self.squared_distances = np.maximum(squares - np.vecdot(shrinkage, shrinkage), 0)
        along = np.vecdot(self.scores, _times(losses, self.scores))
        self.q = (self.squared_distances + along) / noise  # x_oᴴC_oo⁻¹x_o

    def log_determinants(self, log_ratios: Array | float) -> Array:
        """log det C_oo of each row, given Σ log(v_j/σ²)."""
        own = np.linalg.slogdet(self.matrices).logabsdet / self.beta
        return self.rows.present * np.log(self.noise) + log_ratios + own

    def moments(self, weights: Array, slopes: Array, p: int) -> tuple[Array, float]:
        """The sums of E[w s sᵀ] and E[w d²] under row `weights`, where E[w] is `slopes`."""
        hidden = (self.identity - self.rows.overlaps) * weights[:, None, None]
        spread = np.tensordot(self.inverses, hidden, ([0, 1], [0, 1])) / self.beta
        weighted = weights * slopes
        scatter = (self.scores.T * weighted) @ self.scores + self.noise * spread
        unseen = weights @ (p - self.rows.present) - np.vdot(self.losses, spread)
        return scatter, float(weighted @ self.squared_distances + self.noise * max(unseen, 0))

    def product(self, block: IncompleteBlock, basis: Array, weights: Array, slopes: Array) -> Array:
        """The sum of E[w x sᵀ], with `weights` and `slopes` as in `moments`."""
        lost = block.missing.astype(float)
        size = basis.shape[1]
        filled = by_cell(block.rows, 1 - lost) + by_cell(self.latent @ basis.T, lost)
        inverses = (lost.T * weights) @ self.inverses.reshape(len(lost), -1)
        spread = basis.reshape(-1, self.beta, size) @ inverses.reshape(-1, size, size)
        known = filled.T @ ((weights * slopes)[:, None] * self.scores)
        return known + self.noise / self.beta * spread.reshape(basis.shape)


def _times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("...ij,...j->...i", matrices, vectors)
