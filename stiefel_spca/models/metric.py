"""The majoriser's metric: the curvature for each component, which sets the length of its step.

Components can differ in variance by many orders, so each is measured on its own scale.
"""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.penalties.terms import ProxTerm


def default_tolerance(precision: float) -> float:
    """The stationarity that products of this precision can be trusted to reach."""
    return 1e-6 if precision < 1e-10 else 1e-5


def resolvable(curvatures: Array, precision: float) -> Array:
    """Curvatures, raised to where rounding no longer keeps a gradient above the tolerance.

    Beside a component of variance λ₁, the gradient of one with λ carries noise of ε√(λ₁λ).
    """
    share = 4 * precision / default_tolerance(precision)
    most = curvatures.max()
    floors = share * np.sqrt(most * np.maximum(curvatures, 1e4 * precision**2 * most))
    return np.maximum(curvatures, floors)


def column_curvatures(model: Model, at: Evaluation) -> Array:
    """The (k,) curvatures of the fit and the priors. They are all zero where both are flat."""
    curvatures = model.fit.curvature(at.fit)
    for prior in (term for term in model.smooth if not term.sparsifies):
        curvatures = curvatures + model.field.lengths(prior.evaluate(at.point)[1])
    return resolvable(curvatures, model.fit.precision)


class Steps(NamedTuple):
    """For each column, a safe proximal step t, and the two curvatures whose sum is 1/t."""

    lengths: Array  # t
    fit: Array  # the curvature of the fit and the priors
    penalty: Array  # the curvature that the penalty's gradient gives the Lagrangian


def proximal_steps(model: Model, at: Evaluation, term: ProxTerm | None) -> Steps:
    """The steps for the proximal map of `term`."""
    fit = column_curvatures(model, at)
    penalty = np.zeros(model.k)
    if term is not None:
        penalty = np.abs(model.field.dots(at.point, term.subgradient(at.point)))
    if not fit.any():  # where the fit is flat, any step will do
        fit = np.full(model.k, penalty.max() or 1.0)
    if term is not None and term.shares_step(fit + penalty):
        fit, penalty = np.full(model.k, fit.max()), np.full(model.k, penalty.max())
    return Steps(1 / (fit + penalty), fit, penalty)
