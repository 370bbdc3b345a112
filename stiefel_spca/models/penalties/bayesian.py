"""Priors that draw the loadings towards a reference."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, inner
from stiefel_spca.checks import Names, as_matrix, finite_array, number, order_by_name, row_labels
from stiefel_spca.models.penalties.terms import SmoothTerm, Summand, Term
from stiefel_spca.models.symmetry import Symmetry


class Prior(SmoothTerm):
    """An attraction of strength λ towards a reference U₀."""

    sparsifies = False
    reference: Array
    weight: float
    _labels: Names  # of the reference's rows

    def __init__(self, reference: Any, weight: float) -> None:
        vars(self).update(
            _labels=row_labels(reference),
            reference=finite_array(reference, "reference"),
            weight=number(weight, "weight", zero=True),
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(reference of shape {self.reference.shape}, {self.weight})"

    def _in_order(self, names: Names) -> Summand:
        return self._with(reference=self.reference[order_by_name(self._labels, names, "reference")])


class Bingham(Prior):
    """−λ‖U₀ᴴU‖²: draws the subspace towards that of U₀, whatever the basis.

    Parameters
    ----------
    reference : array of shape (p, r), or (p, r, 4) for quaternions
        U₀, with any number of columns.
    weight : float
        λ, in the units of the fit.

    References
    ----------
    Ben Abdallah, R., Breloy, A., El Korso, M. N. and Lautru, D. (2020). Bayesian signal subspace
    estimation with compound Gaussian sources. Signal Processing 167, 107310.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(15, 40, 2, snr=3, seed=0)  # too few samples on their own
    >>> alone = spca.solve(spca.geometric_pca(X, 2))
    >>> helped = spca.solve(spca.geometric_pca(X, 2, penalty=spca.Bingham(truth, 10)))
    >>> [round(spca.fraction_of_energy(fit.loadings, truth), 1) for fit in (alone, helped)]
    [0.4, 0.9]
    """

    symmetry = Symmetry.ROTATION

    def _term(self, field: Field, p: int, k: int) -> Term:
        reference = as_matrix(self.reference, "reference", field, p, None)
        return self._with(field=field, reference=reference, weight=self.weight / field.multiplicity)

    @property
    def lipschitz(self) -> float:
        return 2 * self.weight * float(np.linalg.norm(self.reference, 2)) ** 2

    def evaluate(self, point: Array) -> tuple[float, Array, float]:
        gradient = self.hessian(point, point)
        return inner(point, gradient) / 2, gradient, 0.0

    def hessian(self, point: Array, vector: Array) -> Array:
        return -2 * self.weight * self.reference @ (dagger(self.reference) @ vector)


class Langevin(Prior):
    """−λ Re tr(U₀ᴴU): draws each loading towards its column of U₀, sign or phase included.

    Parameters
    ----------
    reference : array of shape (p, k), or (p, k, 4) for quaternions
        U₀.
    weight : float
        λ, in the units of the fit.

    References
    ----------
    Ben Abdallah, R., Breloy, A., El Korso, M. N. and Lautru, D. (2020). Bayesian signal subspace
    estimation with compound Gaussian sources. Signal Processing 167, 107310.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(100, 20, 2, seed=0)
    >>> U = spca.solve(spca.geometric_pca(X, 2, penalty=spca.Langevin(-truth, 1))).loadings
    >>> (U * truth).sum(axis=0).round().tolist()  # the reference's order and signs
    [-1.0, -1.0]
    """

    _gradient: Array

    def _term(self, field: Field, p: int, k: int) -> Term:
        reference = as_matrix(self.reference, "reference", field, p, k)
        gradient = -self.weight / field.multiplicity * reference
        symmetry = Symmetry.NONE if gradient.any() else Symmetry.ROTATION
        return self._with(field=field, _gradient=gradient, symmetry=symmetry)

    def evaluate(self, point: Array) -> tuple[float, Array, float]:
        return inner(self._gradient, point), self._gradient, 0.0

    def hessian(self, point: Array, vector: Array) -> Array:
        return np.zeros_like(vector)

    def preferred_basis(self, point: Array) -> Array:
        # The best basis solves a Procrustes problem. Descent may not reach it, because the real
        # orthogonal group has two connected components.
        if self.symmetry == Symmetry.ROTATION:
            return point
        return point @ self.field.polar(-dagger(point) @ self._gradient)
