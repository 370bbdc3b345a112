"""`auto` against the baselines on dictionary learning and DPCP, in time to 10⁻⁸ from the truth.

All leave one random start. `auto` has its defaults. Each rival has the best settings that a grid
found on other instances, and its time is that of the instances on which it arrives. The error is
max_i |1 − max_j |u_iᵀq_j|| for a dictionary, and ‖BᵀU‖ for a basis B of the inliers.
"""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import numpy as np

import stiefel_spca as spca
from stiefel_spca.solvers.solve import solve_quietly
from support.measure import Row

INSTANCES, ACCURACY, MOST_ITERATIONS = 5, 1e-8, 420
# The factory's arguments; the subgradient method's step and decay; and ρ for MADMM and RADMM.
SETTINGS = {
    "dictionary 30": (spca.random_dictionary, (30, 1643), 0.05, 0.7, 3.2),
    "dictionary 50": (spca.random_dictionary, (50, 3536), 0.03, 0.7, 3.5),
    "DPCP l21": (spca.random_dpcp, (100, 10, 1500, 3500), 0.26, 0.7, 6.9),
    "DPCP l1": (spca.random_dpcp, (70, 5, 500, 1167, "l1"), 0.04, 0.95, 80.0),
}


def run(quick: bool) -> Iterator[Row]:
    settings = {"tiny": (spca.random_dictionary, (4, 200), 0.1, 0.7, 3.0)} if quick else SETTINGS
    ratios, recovered = [], 0
    for name, (build, arguments, step, decay, rho) in settings.items():
        times: dict[str, list[float]] = {}
        for seed in range(1 if quick else INSTANCES):
            problem = build(*arguments, seed=seed)
            eta = 1.9 / (rho * np.linalg.norm(problem.instance["matrix"], 2) ** 2)
            methods: dict[str, dict[str, Any]] = {
                "auto": {},
                "subgradient": {"step": step, "decay": decay},
                "madmm": {"rho": rho, "inner_steps": 1},
                "radmm": {"rho": rho, "eta": eta},
            }
            for method, options in methods.items():
                seconds, result = _arrival(problem, method, 100 + seed, options)
                times.setdefault(method, []).append(seconds)
                if method == "auto":
                    recovered += result.converged and _error(problem, result.point) <= ACCURACY
        ours, arrived = np.array(times.pop("auto")), {m: np.isfinite(t) for m, t in times.items()}
        means = {
            method: geometric_mean((np.array(times[method]) / ours)[both])
            for method in times
            if (both := arrived[method] & np.isfinite(ours)).any()
        }
        for method, ratio in means.items():
            detail = (
                f"auto {1e3 * np.median(ours):.0f} ms; it arrived {arrived[method].sum()} times"
            )
            yield Row(f"{name}, {method} over auto", ratio, detail)
        ratios += sorted(means.values())[:1]
    yield Row("runs of auto that converge to the truth", recovered, at_least=19)
    yield Row("the best rival over auto", geometric_mean(ratios), at_least=2)


def _arrival(
    problem: spca.Problem, method: str, seed: int, options: dict[str, Any]
) -> tuple[float, spca.Result]:
    """The CPU seconds until the iterates stay near the truth. A rival need only touch it."""
    near = [False]

    def note(_: int, point: Any, __: float) -> bool:
        near.append(_error(problem, point) <= ACCURACY)
        return near[-1] and method != "auto"

    if method != "auto":  # nothing but its arrival is to stop it, and ‖A‖ is found off the clock
        solve_quietly(problem, method, max_iterations=1)
        options = options | {"tol": 1e-12, "max_iterations": MOST_ITERATIONS}
    result = solve_quietly(problem, method, start="random", seed=seed, callback=note, **options)
    stays = np.logical_and.accumulate(near[::-1])[::-1]
    return np.min(result.trace.cpu_time[stays], initial=np.inf), result


def _error(problem: spca.Problem, point: Any) -> float:
    truth = problem.instance["truth"]
    if problem.k == problem.p:
        return np.abs(1 - np.abs(point.T @ truth).max(axis=1)).max()
    return np.linalg.norm(point - truth @ (truth.T @ point))
