"""Points to start from."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger, inner, tangent_part
from stiefel_spca.checks import Seed, as_matrix, by_name, generator
from stiefel_spca.data import Table
from stiefel_spca.data.axes import APPROXIMATE, EXACT, leading_axes
from stiefel_spca.data.informative import informative
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.subsample import subsample
from stiefel_spca.devices import to_host
from stiefel_spca.models.fits.distance import GeometricFit
from stiefel_spca.models.fits.quadratic import NegativeGram, QuadraticFit
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.numerics.retraction import retracted

T = TypeVar("T")

_POWER_STEPS = 50  # for the default start of a concave fit that has no table
_STEPS_IF_CONCAVE = 500  # of the published subgradient start; see `warm_start`
_START_ROWS = 2000  # a subsample of this many rows gives a good enough start


def until(deadline: float, steps: Iterable[T]) -> Iterator[T]:
    """The steps, for as long as `time.perf_counter` has not passed the deadline."""
    for step in steps:
        if time.perf_counter() > deadline:
            return
        yield step


def start_of(model: Model, start: Any = None, seed: Seed = None, deadline: float = np.inf) -> Array:
    """The point that the arguments `start` and `seed` of `solve` stand for.

    A start that is found by iterating stops early at the `deadline`.
    """
    field, fit = model.field, model.fit
    if start is None:
        point = start_of(model, fit.default_start, 0 if seed is None else seed)
        if fit.table is None and fit.majorises:  # power steps, in place of the principal axes
            for _ in until(deadline, range(_POWER_STEPS)):
                point = field.polar(fit.evaluate(point).majoriser)
        for term in model.smooth:
            point = term.preferred_basis(point)
        if any(term.sparsifies for term in model.terms) and model.count is None:
            point = _asymmetric(model, point)
        return varimax(field, point, deadline) if model.favours_sparse_basis else point
    if not isinstance(start, str):
        ordered = by_name(start, model.transform.feature_names, "start")
        point = _orthonormal(field, as_matrix(ordered, "start", field, model.p, model.k))
        return point if model.terms else fit.usable_start(point, given=True)
    name = start.lower()
    table = fit.table
    if name == "subgradient":
        drawn = fit.default_start if seed is None and table is None else "random"
        return warm_start(model, start_of(model, drawn, 0 if seed is None else seed), deadline)
    if name == "random":
        noise = field.gaussian(generator(seed), model.p, model.k)
        return fit.usable_start(field.polar(noise), given=False)
    if name == "pca" and isinstance(fit, QuadraticFit) and isinstance(fit.operator, NegativeGram):
        # The leading right singular vectors of A. Beyond its rank, any that complete them will do.
        rows = fit.operator.matrix
        return dagger(np.linalg.svd(rows, full_matrices=model.k > len(rows))[2][: model.k]).copy()
    if name not in ("pca", "spherical", fit.default_start) or table is None:
        names = "'random'" if table is None else "'pca', 'spherical', 'random'"
        raise ValueError(
            f"start={start!r} is not available; pass {names}, 'subgradient' or an array"
        )
    if name == "pca" and isinstance(fit, GeometricFit) and model.symmetry == Symmetry.ROTATION:
        name = "exact pca"  # this start is the solution, so it is computed to full accuracy
    if name not in model.starts:
        if name == "spherical":
            model.starts[name] = spherical_start(table, model.k)
        else:
            accuracy = EXACT if name == "exact pca" else APPROXIMATE
            model.starts[name] = leading_axes(table, model.k, accuracy).vectors
    return fit.usable_start(model.starts[name].copy(), given=False)


def lipschitz(model: Model) -> float:
    """The smooth gradient's Lipschitz constant, with the fit's part taken at its default start."""
    fit = model.fit
    if "lipschitz" not in model.starts:
        at = fit.evaluate(start_of(model, fit.default_start, 0))
        model.starts["lipschitz"] = np.array(fit.lipschitz(at))
    return float(model.starts["lipschitz"]) + sum(term.lipschitz for term in model.smooth)


def _asymmetric(model: Model, point: Array) -> Array:
    """A point close by in which no two entries tie, as a symmetric one may be a maximum."""
    field = model.field
    table = model.fit.table
    shares = np.ones(model.k)  # the relative size of each column's perturbation
    if table is not None and model.k > 1 and table.in_single() is table:
        # A strong component is perturbed less, so that the rise in the fit stays small beside the
        # penalty or the variance of the weakest component.
        at = model.evaluate(point)
        curvatures = model.fit.curvature(at.fit) + 1e-300
        bearable = 1e3 * max(curvatures.min(), abs(at.cost - at.fit.cost))
        shares = np.sqrt(np.minimum(bearable, curvatures) / curvatures)
    moduli = field.moduli(point)
    # The fractional parts of multiples of the golden ratio are evenly spread and never repeat.
    ranks = np.cumsum(moduli.max(axis=1) > 1e-12)[:, None] + np.arange(moduli.shape[1]) * 2**0.5
    factors = 1 + 1e-3 * shares * (ranks * (5**0.5 - 1) / 2 % 1)
    return retracted(field, point * field.spread(factors), shares**2 + 1e-300)


def _orthonormal(field: Field, matrix: Array) -> Array:
    gram = dagger(matrix) @ matrix
    if np.abs(gram - np.eye(len(gram))).max() < 1e-13:
        return matrix  # untouched, so that its zeros stay exact
    values = np.linalg.eigvalsh(gram)
    if values[0] <= 1e-14 * values[-1]:
        raise ValueError("start has zero or dependent columns; pass k independent ones")
    return field.polar(matrix)


def spherical_start(table: Table, k: int) -> Array:
    """The principal axes of the samples scaled to unit length (Locantore et al., 1999)."""
    floor = informative(table).floor
    rows = max(_START_ROWS, 40 * k)
    if table.n > 4 * rows and not table.is_sparse:
        # A centre in single precision is rounded differently by each library and order of the rows.
        # That must not change the draw, on which a threshold rests, so the stored rows decide it.
        drawn = subsample(table.in_double() if table.dtype == np.float32 else table, rows)
        table = in_memory(drawn.rows(table), table.field).weighted(drawn.weights)
    squares = to_host(table.squared_norms())
    # A row at the centre has no direction.
    weights = np.divide(1, squares, out=np.zeros_like(squares), where=squares > floor)
    return leading_axes(table.weighted(weights), k, 10 * APPROXIMATE, most_products=4).vectors


def varimax(field: Field, point: Array, deadline: float = np.inf) -> Array:
    """The basis of the same subspace that locally maximises Σ|U_ij|⁴, and so looks sparsest."""
    turned = point
    previous = 0.0
    for _ in until(deadline, range(100)):
        cubes = field.spread(field.squared_moduli(turned)) * turned
        reached = inner(turned, cubes)
        if reached <= previous * (1 + 1e-4):
            break
        turned = point @ field.polar(dagger(point) @ cubes)
        previous = reached
    return turned


def subgradient_step(model: Model, at: Evaluation, length: float) -> Array:
    """polar(U − length · Proj(∇f + λAᴴ sign AU))."""
    term: Any = model.exact if model.mapped is None else model.mapped.outer
    direction = tangent_part(at.point, at.gradient + model.adjoint(term.subgradient(at.image)))
    return model.field.polar(at.point - length * direction)


def warm_start(model: Model, point: Array, deadline: float = np.inf) -> Array:
    """The start of Chen, Ma, So and Zhang (2020): subgradient steps of length t^(−3/4).

    They take 500 on sparse PCA, whose fit is concave, and pk on compressed modes, whose fit is not.
    """
    if model.exact is None or not model.fit.takes_penalties:
        raise ValueError(
            f"start='subgradient' needs an exact penalty such as L1 on the loadings, which "
            f"{model!r} does not have; pass 'random', or leave start out"
        )
    steps = _STEPS_IF_CONCAVE if model.fit.majorises else model.p * model.k
    for iteration in until(deadline, range(1, steps + 1)):
        point = subgradient_step(model, model.evaluate(point), iteration**-0.75)
    return point
