"""The Hessian of a distance fit: written out for Newton's method, and for rows with holes."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data import Block, Table
from stiefel_spca.data.table import Terms
from stiefel_spca.models.fits.base import FitValue


def horizontal_hessian(table: Table, weighting: Any, at: FitValue, outside: Array) -> Array:
    """Z ↦ 2(ZΛ − M⊥Z) + 4 mean φ″ ⟨y sᴴ, Z⟩ y sᴴ, with y = U⊥ᴴx, s = Uᴴx and Λ = UᴴMU."""
    field, weigh = table.field, table.weigher()
    project, complement = table.projector(at.point), field.embed(outside)
    beta, k = field.beta, at.point.shape[1] // field.multiplicity
    rest = table.p - k

    def kernel(block: Block) -> Terms:
        projection, outside = project(block), block.times(complement)
        weights = weigh(block, weighting.terms(projection)[1])
        curvatures = weigh(block, weighting.curvature(projection))
        bent = np.flatnonzero(curvatures)
        return (
            outside.T @ (weights[:, None] * outside),
            [(outside[bent], projection.scores[bent], curvatures[bent])],
        )

    scatter, bent_samples = table.reduce(kernel)
    outside, scores, curvatures = map(np.concatenate, zip(*bent_samples, strict=True))
    size = rest * k * beta
    system = np.zeros((size, size))
    for first in range(0, len(scores), 256):
        rows = slice(first, first + 256)
        outer = (outside[rows, :, None] * scores[rows, None, :]).reshape(-1, k * beta)
        slopes = field.to_parts(field.fold(outer)).reshape(-1, size)
        system += slopes.T @ (4 / table.n * curvatures[rows, None] * slopes)
    system /= field.multiplicity

    # Λ acts on the right of Z's rows, which is on the left of their conjugates.
    signs = np.tile([1, -1, -1, -1][:beta], k)
    right = signs[:, None] * field.embed(dagger(at.point) @ at.majoriser) * signs
    left = field.embed(table.mean_of(scatter / field.multiplicity))
    blocks = system.reshape(rest, k, beta, rest, k, beta)
    for row in range(rest):
        blocks[row, :, :, row] += 2 * right.reshape(k, beta, k, beta)
    for column in range(k):
        blocks[:, column, :, :, column] -= 2 * left.reshape(rest, beta, rest, beta)
    return system


def change_with_holes(table: Table, weighting: Any, at: FitValue, vector: Array) -> Array:
    """The derivative along `vector` of the real sum Σ φ′ x̃ sᵀ, in which all three factors move."""
    refit, weigh, direction = (
        table.refitter(at.point),
        table.weigher(),
        table.field.embed(vector),
    )

    def kernel(block: Block) -> Terms:
        projection: Any = refit(block)
        scores, rows, distances = projection.derivatives(direction)
        weights = weigh(block, weighting.terms(projection)[1])[:, None]
        moves = weigh(block, weighting.curvature(projection) * distances)[:, None]
        product = projection.block.transposed_times(weights * scores + moves * projection.scores)
        return (product + rows.T @ (weights * projection.scores),)

    return table.reduce(kernel)[0]
