"""`auto` against the published methods for an ℓ₁ penalty, on the two standard families.

Both leave one start: the papers' warm one, or a random one. A run arrives when F − F* ≤ gap · |F*|,
for the least cost F* that either saw. A rival gets three times as long as `auto` takes to come
within 10⁻⁸ of its own end, and counts as that budget if it does not arrive, so a ratio is a lower
bound. An instance is left out if either converges to a higher minimum, or the start has arrived.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from statistics import geometric_mean
from typing import Any

import numpy as np

import stiefel_spca as spca
from stiefel_spca.algebra import tangent_part
from stiefel_spca.cli.study import SUITE
from stiefel_spca.solvers.solve import solve_quietly
from support.measure import Row

RIVALS = ["manpg", "manpg-ada", "amanpg", "rpn-cg", "soc", "radmm", "madmm", "slpg", "subgradient"]
INSTANCES, BUDGET, GAPS = 5, 3, (1e-3, 1e-8)
MOST_COLUMNS = 8  # the three settings with 20 would take about an hour
STARTS = {"warm": "subgradient", "random": "random"}

Duel = tuple[float, float, bool]  # the seconds of `auto` and of a rival, and whether that arrived


def run(quick: bool) -> Iterator[Row]:
    for start in STARTS:
        yield from from_start(start, quick)
    yield overhead(quick)


def from_start(start: str, quick: bool) -> Iterator[Row]:
    least = defaultdict(list)
    for family, (build, settings) in SUITE.items():
        duels: dict[tuple[float, str], list[Duel]] = defaultdict(list)
        chosen = [(16, 1, 0.3)] if quick else [s for s in settings if s[1] <= MOST_COLUMNS]
        for setting, seed in product(chosen, range(1 if quick else INSTANCES)):
            problem = build(*setting, seed=seed)
            point = problem.start(STARTS[start], 100 + seed)
            ours = _timed(problem, "auto", point, np.inf)
            final = ours.trace.cost - ours.trace.cost.min() <= GAPS[-1] * abs(ours.cost)
            budget = BUDGET * ours.trace.cpu_time[final.argmax()]
            for rival in RIVALS:
                theirs = _timed(problem, rival, point, budget)
                for gap in GAPS:
                    duels[gap, rival] += _duel(ours, theirs, gap, budget)
        for gap in GAPS:
            rows = [
                _ratio(f"{start}, {family}, {rival} over auto to {gap:g}", own)
                for rival in RIVALS
                if (own := duels[gap, rival])
            ]
            least[gap] += sorted(row.value for row in rows)[:1]
            yield from rows
    for gap, ratios in least.items():
        if ratios:
            case = f"{start}, each family's best rival over auto to {gap:g}"
            yield Row(case, geometric_mean(ratios), at_least=1.5)


def overhead(quick: bool) -> Row:
    """RADMM as a user would write it, against the built-in one, over the same iterates."""

    def radmm(problem: Any, point: Any) -> Iterator[Any]:
        rho, copy, scaled = problem.lipschitz, point, 0 * point
        while True:
            gradient = problem.smooth_gradient(point) + rho * (scaled + point - copy)
            point = problem.field.polar(point - tangent_part(point, gradient) / (2 * rho))
            shifted = point + scaled
            scaled = (shifted - problem.prox(shifted, (1 + 1e-8) / rho)) / (1 + 1e-8)
            copy = shifted - scaled
            yield point

    problem, steps = spca.random_sparse_pca(200, 5, 0.8), 10 if quick else 100
    seconds = [
        [
            solve_quietly(problem._afresh(), m, max_iterations=steps).trace.cpu_time[-1]
            for m in (radmm, "radmm")
        ]
        for _ in range(1 if quick else 15)
    ]
    return Row(
        "a user's RADMM over the built-in one", np.divide(*np.median(seconds, 0)), at_most=1.15
    )


def _timed(problem: spca.Problem, method: str, point: Any, seconds: float) -> spca.Result:
    budget = {"max_cpu_seconds": seconds}
    fresh = problem._afresh()  # each run finds what it needs, such as the Lipschitz constant
    return solve_quietly(fresh, method, start=point, max_iterations=10**6, _budget=budget)


def _duel(ours: spca.Result, theirs: spca.Result, gap: float, budget: float) -> list[Duel]:
    best = min(result.trace.cost.min() for result in (ours, theirs))
    times = []
    for result in (ours, theirs):
        within = result.trace.cost - best <= gap * abs(best)
        if within[0] or (not within.any() and (result.converged or result is ours)):
            return []
        times.append(result.trace.cpu_time[within.argmax() if within.any() else -1])
    # A rival whose first step outlasts the budget has no time in its trace.
    return [(times[0], times[1] or budget, bool(within.any()))]


def _ratio(case: str, duels: list[Duel]) -> Row:
    ours, theirs, arrived = zip(*duels, strict=True)
    ours, theirs = geometric_mean(ours), geometric_mean(theirs)
    detail = f"auto {1e3 * ours:.1f} ms; {len(duels)} instances, {arrived.count(False)} unfinished"
    return Row(case, theirs / ours, detail, at_least=1)
