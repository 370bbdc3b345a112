"""The Hessian of a distance fit: written out for Newton's method, and for incomplete rows."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.data import Block, Table
from stiefel_spca.data.table import Terms
from stiefel_spca.devices import taken, to_host
from stiefel_spca.models.fits.base import FitValue


def horizontal_hessian(table: Table, weighting: Any, at: FitValue, outside: Array) -> Array:
    """Z ↦ 2(ZΛ − M⊥Z) + 4 mean φ″ ⟨y sᴴ, Z⟩ y sᴴ, with y = U⊥ᴴx, s = Uᴴx and Λ = UᴴMU."""
    field = table.field
    project = table.projector(at.point)
    complement = field.embed(outside)
    beta = field.beta
    k = at.point.shape[1] // field.multiplicity
    rest = table.p - k

    def kernel(block: Block) -> Terms:
        projection = project(block)
        outside = block.times(complement)
        weights = weighting.terms(projection)[1]
        curvatures = weighting.curvature(projection)
        # Only the rows with φ″ ≠ 0 enter the second term.
        (bent,) = block.xp.nonzero(curvatures)
        rows = [taken(each, bent) for each in (outside, projection.scores, curvatures)]
        numbers = bent + block.span.start
        return (outside, weights[:, None] * outside), *([each] for each in rows), [numbers]

    scatter, outside, scores, curvatures, bent = map(to_host, table.mean(kernel))
    curvatures = curvatures * to_host(taken(table.weights, bent))
    size = rest * k * beta
    system = np.zeros((size, size))
    for first in range(0, len(scores), 256):  # in strips, which bound the size of `outer`
        rows = slice(first, first + 256)
        outer = (outside[rows, :, None] * scores[rows, None, :]).reshape(-1, k * beta)
        slopes = field.to_parts(field.fold(outer)).reshape(-1, size)
        system += slopes.T @ (4 / table.n * curvatures[rows, None] * slopes)
    system /= field.multiplicity

    # Λ acts on the right of Z's rows, which is on the left of their conjugates.
    signs = np.tile([1, -1, -1, -1][:beta], k)
    right = signs[:, None] * field.embed(dagger(at.point) @ at.majoriser) * signs
    left = field.embed(field.fold(scatter / field.multiplicity))
    blocks = system.reshape(rest, k, beta, rest, k, beta)
    for row in range(rest):
        blocks[row, :, :, row] += 2 * right.reshape(k, beta, k, beta)
    for column in range(k):
        blocks[:, column, :, :, column] -= 2 * left.reshape(rest, beta, rest, beta)
    return system


def change_with_missing(table: Table, weighting: Any, at: FitValue, vector: Array) -> Array:
    """The derivative along `vector` of the real mean of φ′ x̃ sᵀ, whose three factors all move."""
    refit = table.refitter(at.point)
    direction = table.field.embed(vector)

    def kernel(block: Block) -> Terms:
        projection: Any = refit(block)
        scores, rows, distances = projection.derivatives(direction)
        weights = weighting.terms(projection)[1][:, None]
        moves = (weighting.curvature(projection) * distances)[:, None]
        turned = weights * scores + moves * projection.scores
        return (projection.block, turned), (rows, weights * projection.scores)

    return np.add(*table.mean(kernel))
