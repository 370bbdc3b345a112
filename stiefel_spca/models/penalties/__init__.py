"""Penalties: frozen values that users name, and that solvers call once they know the shape."""

from stiefel_spca.models.penalties.adapter import Penalty, PointPenalty
from stiefel_spca.models.penalties.bayesian import Bingham, Langevin
from stiefel_spca.models.penalties.count import Cardinality
from stiefel_spca.models.penalties.exact import L1, L21, GroupL1
from stiefel_spca.models.penalties.smooth import SmoothL0, SmoothL1, SmoothL21
from stiefel_spca.models.penalties.terms import Sum, Summand, WeightedPenalty, summands

# The names by which the estimators and the command take a weighted penalty.
PENALTIES: dict[str, type[WeightedPenalty]] = {
    "l1": L1,
    "l21": L21,
    "smooth-l1": SmoothL1,
    "smooth-l21": SmoothL21,
    "smooth-l0": SmoothL0,
}

__all__ = [
    "L1",
    "L21",
    "PENALTIES",
    "Bingham",
    "Cardinality",
    "GroupL1",
    "Langevin",
    "Penalty",
    "PointPenalty",
    "SmoothL0",
    "SmoothL1",
    "SmoothL21",
    "Sum",
    "Summand",
    "summands",
]
