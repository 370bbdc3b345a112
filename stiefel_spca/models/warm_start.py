"""The subgradient steps with which the papers on exact penalties begin their experiments."""

from typing import Any

from stiefel_spca.algebra import Array, tangent_part
from stiefel_spca.models.model import Evaluation, Model

_STEPS_IF_CONCAVE = 500


def subgradient_step(model: Model, at: Evaluation, length: float) -> Array:
    """polar(U − length · Proj(∇f + λAᴴ sign AU))."""
    term: Any = model.exact if model.mapped is None else model.mapped.outer
    direction = tangent_part(at.point, at.gradient + model.adjoint(term.subgradient(at.image)))
    return model.field.polar(at.point - length * direction)


def warm_start(model: Model, point: Array) -> Array:
    """The point after the steps of Chen, Ma, So and Zhang (2020), whose first has length 1.

    They take 500 on sparse PCA, whose fit is concave, and pk on compressed modes, whose fit is not.
    """
    if model.exact is None or not model.fit.takes_penalties:
        raise ValueError(
            f"start='subgradient' needs an exact penalty such as L1 on the loadings, which "
            f"{model!r} does not have; pass 'random', or leave start out"
        )
    steps = _STEPS_IF_CONCAVE if model.fit.majorises else model.p * model.k
    for iteration in range(1, steps + 1):
        point = subgradient_step(model, model.evaluate(point), iteration**-0.75)
    return point
