"""Splitting the orthogonality constraint (Lai and Osher, 2014)."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from stiefel_spca.algebra import Array, norm
from stiefel_spca.checks import number
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import Quadratic, required
from stiefel_spca.solvers.published.problem_scales import scales

# The iteration is taken to cycle if, after this many steps, X and P still differ by this share.
_PATIENCE = 50
_TORN = 0.1


def soc(evaluate: Evaluator, point: Array, beta: float | None = None) -> Iterator[Array]:
    """Bregman steps on X, a sparse copy Q and an orthonormal copy P, which is the iterate.

    Chen et al. (2020) take β = L on sparse PCA, and pkλ/25 + 1 on compressed modes. The default is
    the first on a concave fit, and on a convex one a rule that is near the second but free of
    units. Under too small a β the copies cycle, so the default one is then doubled.
    """
    model = evaluate.model
    fit = required(model.fit, Quadratic)
    term, lipschitz, penalty, *_ = scales(model)
    concavity = max(-fit.spectrum()[0], 0)
    is_fixed = beta is not None
    start = point
    if beta is None:
        root = (lipschitz * penalty * model.k / model.p**0.5) ** 0.5
        convex = 0.7 * root + penalty * model.k / 5
        beta = lipschitz if model.fit.majorises else max(concavity, convex)
    elif 2 * number(beta, "beta") <= concavity:
        raise ValueError(f"beta={beta} leaves the step unbounded; pass over {concavity / 2:.6g}")
    while True:
        solve = fit.shifted_solver(2 * beta)
        point = sparse = start  # P and Q
        a, b = np.zeros_like(start), np.zeros_like(start)  # the Bregman variables of P and Q
        for step in count(1):
            free = solve(beta * (point - a + sparse - b))
            a, b = free + a, free + b
            point = evaluate.field.polar(a)
            sparse = term.prox(b, 1 / beta)
            a, b = a - point, b - sparse
            yield point
            if step % _PATIENCE == 0 and not is_fixed and norm(free - point) > _TORN * norm(point):
                break
        beta *= 2
