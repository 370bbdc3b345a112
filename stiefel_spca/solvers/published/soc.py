"""Splitting the orthogonality constraint (Lai and Osher, 2014)."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.checks import number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import Quadratic, required
from stiefel_spca.solvers.published.scales import scales

_PATIENCE, _TORN = 50, 0.1  # X and P cycle if, after so many steps, they still differ by this share


def soc(evaluate: Evaluator, point: Array, beta: float | None = None) -> Iterator[Array]:
    """Bregman steps on X, a sparse copy Q and an orthonormal copy P, which is the iterate.

    Chen et al. (2020) take β = L on sparse PCA, and pkλ/25 + 1 on compressed modes. The default is
    the first on a concave fit, and on a convex one a rule that is near the second but free of
    units. Under too small a β the copies cycle, so the default one is then doubled.
    """
    model, fit = evaluate.model, required(evaluate.model.fit, Quadratic)
    (term, lipschitz, penalty, *_), concavity = scales(model), max(-fit.spectrum()[0], 0)
    is_fixed, start = beta is not None, point
    if beta is None:
        root = (lipschitz * penalty * model.k / model.p**0.5) ** 0.5
        convex = 0.7 * root + penalty * model.k / 5
        beta = lipschitz if model.fit.majorises else max(concavity, convex)
    elif 2 * number(beta, "beta") <= concavity:
        raise ValueError(f"beta={beta} leaves the step unbounded; pass over {concavity / 2:.6g}")
    while True:
        solve = fit.shifted_solver(2 * beta)
        point, sparse, a, b = start, start, np.zeros_like(start), np.zeros_like(start)
        for step in count(1):
            free = solve(beta * (point - a + sparse - b))
            a, b = free + a, free + b
            point, sparse = evaluate.field.polar(a), term.prox(b, 1 / beta)
            a, b = a - point, b - sparse
            yield point
            if step % _PATIENCE == 0 and not is_fixed and norm(free - point) > _TORN * norm(point):
                break
        beta *= 2
