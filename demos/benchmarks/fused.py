"""`auto` under penalties on differences, against a plain Newton method, `madmm` and `radmm`.

All leave the default start of `geometric_pca`. The gap is relative to the higher of the two costs
that `auto` and the Newton method reach, so that a rival need not find the better minimum. Each
rival has the best settings that a grid found on that very instance, its constants for free, and
`PATIENCE` times the time that `auto` took to the gap. Without the files, the data is simulated.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

import stiefel_spca as spca
from outlier_map import read_spectra, simulated_spectra
from stiefel_spca.solvers.solve import solve_quietly
from support.differences import differences, mixed_peaks, pixel_differences, with_unit_variance
from support.faces import read_faces, simulated_faces
from support.measure import Row, medians_in_turn, timed
from support.plain_newton import plain_newton
from support.recovery import Array

GAP, PATIENCE, REPEATS = 1e-4, 5, 3


class Instance(NamedTuple):
    X: Array
    k: int
    A: Any
    weight: float
    madmm: tuple[float, int]  # ρ, and the inner steps
    radmm: float  # ρ


def run(quick: bool, octane: Path | None = None, faces: Path | None = None) -> Iterator[Row]:
    converged, no_higher, newton_ratios, rival_ratios = 0, 0, [], []
    for name, instance in _instances(quick, octane, faces).items():
        problem = _problem(*instance[:4])
        methods = "auto", partial(plain_newton, A=instance.A, weight=instance.weight)
        runs = [
            [solve_quietly(problem, m) for m in methods] for _ in range(1 if quick else REPEATS)
        ]
        ours, theirs = (sorted(own, key=_seconds)[len(own) // 2] for own in zip(*runs, strict=True))
        converged += ours.converged
        no_higher += ours.cost <= theirs.cost * (1 + 1e-9)
        newton_ratios.append(_seconds(theirs) / _seconds(ours))
        detail = (
            f"auto {_seconds(ours):.2f} s to {ours.cost:.7g}; {theirs.status} at {theirs.cost:.7g}"
        )
        yield Row(f"{name}: plain Newton over auto", newton_ratios[-1], detail)

        least = max(ours.cost, theirs.cost)
        target = least + GAP * (ours.trace.cost[0] - least)
        seconds = _arrival(ours, target)
        times = _rivals(problem, instance, target, PATIENCE * seconds)
        rival_ratios.append(min(*times.values(), PATIENCE * seconds) / seconds)
        detail = ", ".join(f"{m} {t:.2f} s" for m, t in {"auto": seconds, **times}.items())
        yield Row(f"{name}: the faster rival over auto", rival_ratios[-1], detail, at_least=2)
    yield Row("runs of auto that converge", converged, at_least=6)
    yield Row("runs that end no higher than plain Newton", no_higher, at_least=6)
    yield Row("plain Newton over auto, geometric mean", geometric_mean(newton_ratios), at_least=1)
    yield Row("the faster rival over auto, at least", geometric_mean(rival_ratios), at_least=2)
    yield from _growth(quick)


def _instances(quick: bool, octane: Path | None, faces: Path | None) -> dict[str, Instance]:
    if quick:
        return {"tiny": Instance(mixed_peaks(12), 1, differences(12), 0.05, (0.3, 1), 0.1)}
    spectra = with_unit_variance(read_spectra(octane) if octane else simulated_spectra())
    images = (read_faces(faces) if faces else simulated_faces(50, 32)).images.mean(axis=3) / 255
    pixels, grid = images.reshape(len(images), -1), pixel_differences(images.shape[1])
    steps, bends = differences(spectra.shape[1]), differences(spectra.shape[1], 2)
    return {
        "octane, k 3, 0.01": Instance(spectra, 3, steps, 0.01, (0.28, 2), 0.07),
        "octane, k 3, 0.03": Instance(spectra, 3, steps, 0.03, (1.4, 1), 0.14),
        "octane, k 3, second order": Instance(spectra, 3, bends, 0.05, (0.52, 1), 0.026),
        "octane, k 5, 0.001": Instance(spectra, 5, steps, 0.001, (0.19, 20), 0.028),
        "peaks, k 3, second order": Instance(
            mixed_peaks(100), 3, differences(100, 2), 0.05, (0.53, 1), 0.018
        ),
        "faces, k 4": Instance(pixels, 4, grid, 0.05, (2.0, 1), 0.49),
    }


def _rivals(
    problem: spca.Problem, instance: Instance, target: float, budget: float
) -> dict[str, float]:
    """Each one's seconds to the target; inf if it does not arrive within the budget."""
    solve_quietly(problem, "radmm", max_iterations=1)  # so that L and ‖A‖ are known
    gain = problem._model.mapped.map.squared_norm
    settings = {
        "madmm": {"rho": instance.madmm[0], "inner_steps": instance.madmm[1]},
        "radmm": {"rho": instance.radmm, "eta": 1.9 / (problem.lipschitz + instance.radmm * gain)},
    }
    limits = {"max_iterations": 10**6, "_budget": {"max_cpu_seconds": budget, "target": target}}
    runs = {m: solve_quietly(problem, m, **limits, **options) for m, options in settings.items()}
    return {method: _arrival(result, target) for method, result in runs.items()}


def _growth(quick: bool) -> Iterator[Row]:
    """The same peaks on ten times the wavelengths. The weight grows to keep the same loadings."""
    p = 6 if quick else 226
    for order, weight in [(1, 0.01), (2, 0.05)][: 1 if quick else 2]:
        problems = [
            _problem(
                mixed_peaks(p * factor),
                3,
                differences(p * factor, order),
                weight * factor ** (order - 0.5),
            )
            for factor in (1, 10)
        ]
        clocks = [lambda each=each: timed(partial(spca.solve, each))[0] for each in problems]
        few, many = medians_in_turn(clocks, 1 if quick else REPEATS)
        case = f"{10 * p} variables over {p}, differences of order {order}"
        yield Row(case, many / few, f"{many:.2f} s", at_most=20)


def _problem(X: Array, k: int, A: Any, weight: float) -> spca.Problem:
    return spca.geometric_pca(X, k, penalty=spca.L1(weight).of(A))


def _seconds(result: spca.Result) -> float:
    return float(result.trace.cpu_time[-1])


def _arrival(result: spca.Result, target: float) -> float:
    return float(np.min(result.trace.cpu_time[result.trace.cost <= target], initial=np.inf))
