"""The table of methods, and the one function that decides what a call of `solve` runs."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from pymanopt import optimizers
from pymanopt.optimizers.optimizer import Optimizer

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Seed, as_matrix, generator
from stiefel_spca.models.model import Model
from stiefel_spca.models.problem import Problem, model_of
from stiefel_spca.models.stationarity import cost_stationarity, stationarity
from stiefel_spca.solvers.cardinality import support_polish, support_search
from stiefel_spca.solvers.cardinality.inner_counts import first_point
from stiefel_spca.solvers.driver.judge import Measure
from stiefel_spca.solvers.driver.loop import Run
from stiefel_spca.solvers.driver.pymanopt import run_optimizer, unlimited
from stiefel_spca.solvers.driver.start import Start
from stiefel_spca.solvers.mm import approach_of, mm
from stiefel_spca.solvers.needs import (
    COMPOSITE,
    COUNT,
    DESCENT,
    EXACT,
    GRADIENT,
    HESSIAN,
    MAJORISER,
    NOTHING_SMOOTH,
    QUADRATIC,
    REAL_L1,
    SAMPLES,
    SPLIT,
    WEIGHTS,
    Method,
    Need,
)
from stiefel_spca.solvers.nonsmooth.admm import admm
from stiefel_spca.solvers.nonsmooth.choice import adaptive
from stiefel_spca.solvers.nonsmooth.lagrangian.multipliers import augmented_lagrangian
from stiefel_spca.solvers.nonsmooth.proximal import proximal
from stiefel_spca.solvers.published.amanpg import amanpg
from stiefel_spca.solvers.published.madmm import madmm
from stiefel_spca.solvers.published.manpg import manpg, manpg_ada
from stiefel_spca.solvers.published.newton import newton
from stiefel_spca.solvers.published.procrustes_mm import procrustes_mm
from stiefel_spca.solvers.published.projected_gradient import projected_gradient
from stiefel_spca.solvers.published.r_proxsgd import r_proxsgd
from stiefel_spca.solvers.published.r_proxspb import r_proxspb
from stiefel_spca.solvers.published.radmm import radmm
from stiefel_spca.solvers.published.reweighted import fixed_point, quadratic_mm
from stiefel_spca.solvers.published.rpn_cg import rpn_cg
from stiefel_spca.solvers.published.slpg import slpg
from stiefel_spca.solvers.published.soc import soc
from stiefel_spca.solvers.published.subgradient import subgradient

METHODS = {
    "support-search": Method(support_search, (COUNT,), searches=True),
    "support-polish": Method(support_polish, (COUNT,), usual=False),
    "mm": Method(mm, (DESCENT,)),
    "admm": Method(admm, (SPLIT,)),
    "proximal": Method(proximal, (SPLIT,)),
    "augmented-lagrangian": Method(augmented_lagrangian, (COMPOSITE,), usual=False),
    "procrustes-mm": Method(procrustes_mm, (MAJORISER,)),
    "quadratic-mm": Method(quadratic_mm, (WEIGHTS,), usual=False),
    "fixed-point": Method(fixed_point, (WEIGHTS,), usual=False),
    "projected-gradient": Method(projected_gradient, (GRADIENT,), usual=False),
    "newton": Method(newton, (GRADIENT, HESSIAN), usual=False),
    "manpg": Method(manpg, (EXACT,), usual=False),
    "manpg-ada": Method(manpg_ada, (EXACT,), usual=False),
    "amanpg": Method(amanpg, (EXACT,), usual=False),
    "soc": Method(soc, (EXACT, QUADRATIC, NOTHING_SMOOTH), usual=False),
    "radmm": Method(radmm, (COMPOSITE,), usual=False),
    "madmm": Method(madmm, (COMPOSITE,), usual=False),
    "rpn-cg": Method(rpn_cg, (REAL_L1,), usual=False),
    "slpg": Method(slpg, (EXACT,), usual=False),
    "subgradient": Method(subgradient, (COMPOSITE,), usual=False),
    "r-proxsgd": Method(r_proxsgd, (EXACT, SAMPLES), usual=False, draws=True),
    "r-proxspb": Method(r_proxspb, (EXACT, SAMPLES), usual=False, draws=True),
    "steepest-descent": Method(optimizers.SteepestDescent, (GRADIENT,)),
    "conjugate-gradient": Method(optimizers.ConjugateGradient, (GRADIENT,)),
    "trust-regions": Method(optimizers.TrustRegions, (GRADIENT, HESSIAN)),
}


@dataclass
class Plan:
    """What will run, under what name, and by what it will be judged. A run may change the name."""

    name: str
    drive: Callable[[Run, Start], None]
    measure: Measure | None = cost_stationarity
    is_thin: bool = False  # whether its work between passes is too small for BLAS's threads


def suitable_methods(model: Model) -> list[str]:
    """The names of the methods that can solve a model."""
    return [name for name, m in METHODS.items() if all(need.is_met(model) for need in m.needs)]


def automatic(model: Model) -> str:
    """The method that "auto" begins with."""
    if model.mapped:
        return "augmented-lagrangian"
    if model.count:
        return "support-search"
    return "proximal" if model.exact else "mm"


def plan(problem: Problem, method: Any, options: dict[str, Any], seed: Seed) -> Plan:
    """The plan of a run, once the method, its options and the pairing have been checked."""
    model = model_of(problem)
    if isinstance(method, Optimizer):
        if isinstance(method, optimizers.NelderMead | optimizers.ParticleSwarm):
            raise ValueError(
                f"method={method} moves a population, not one start; call its run(problem) "
                f"yourself, or use one of: {', '.join(suitable_methods(model))}"
            )
        second_order = isinstance(method, optimizers.TrustRegions)
        _check_pairing(model, str(method), [GRADIENT, HESSIAN] if second_order else [GRADIENT])
        _check_options(str(method), options, [])
        return _of_optimizer(str(method), problem, method, seed)
    if callable(method) and not isinstance(method, type):
        return _of_generator(problem, method, options, seed)

    name = method.lower().replace("_", "-").partition("/")[0] if isinstance(method, str) else None
    is_auto = name == "auto"
    if is_auto:
        name = automatic(model)
    if name not in METHODS:
        raise ValueError(
            f"method={method!r} is unknown; use one of auto, {', '.join(METHODS)}, a pymanopt "
            "optimizer instance, or a generator function of (problem, start)"
        )
    entry = METHODS[name]
    _check_pairing(model, name, entry.needs)
    if isinstance(entry.solver, type):
        own = _keywords(entry.solver, 0, open_ended=False) or []
        inherited = _keywords(Optimizer, 0, open_ended=False) or []
        _check_options(name, options, own + inherited)
        return _of_optimizer(name, problem, unlimited(entry.solver, **options), seed)
    source = [generator(0 if seed is None else seed)] if entry.draws else []
    if options:
        _check_options(name, options, _keywords(entry.solver, 2 + len(source)))
    if is_auto and model.exact:
        return _adaptive()

    def drive(run: Run, start: Start) -> None:
        first = start if entry.searches else first_point(run.evaluate, start)
        run.follow(entry.solver(run.evaluate, first, *source, **options))

    label = f"mm/{approach_of(model).name}" if name == "mm" else name
    is_thin = name == "mm" and model.fit.differentiable
    return Plan(label, drive, None if entry.searches else cost_stationarity, is_thin)


def _adaptive() -> Plan:
    def drive(run: Run, start: Start) -> None:
        run.follow(adaptive(run.evaluate, start.point, partial(setattr, chosen, "name")))

    chosen = Plan("proximal", drive)
    return chosen


def _of_optimizer(name: str, problem: Problem, optimizer: Optimizer, seed: Seed) -> Plan:
    def drive(run: Run, start: Start) -> None:
        run_optimizer(optimizer, problem._within(run.evaluate, seed), run, start.point.copy())

    return Plan(name, drive)


def _of_generator(problem: Problem, method: Any, options: dict[str, Any], seed: Seed) -> Plan:
    name = getattr(method, "__name__", type(method).__name__)
    _check_options(name, options, _keywords(method, 2))

    def matrix(given: Any) -> Array:
        shape = problem.field, problem.p, problem.k
        return as_matrix(given, "the method's iterate", *shape, finite=False)

    def drive(run: Run, start: Start) -> None:
        points = method(problem._within(run.evaluate, seed), start.point.copy(), **options)
        if not isinstance(points, Iterator):
            raise ValueError("method returned no iterator; write it as a generator of points")
        run.follow(points, matrix)

    return Plan(name, drive, stationarity)


def _check_pairing(model: Model, name: str, needs: Iterable[Need]) -> None:
    missing = [need.words for need in needs if not need.is_met(model)]
    if missing:
        raise ValueError(
            f"method {name!r} needs {' and '.join(missing)}, which {model!r} does not have; use "
            f"one of: {', '.join(suitable_methods(model))}"
        )


def _keywords(function: Any, skipped: int, open_ended: bool = True) -> list[str] | None:
    """The options that a function takes after its first arguments; None if it takes any."""
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    if open_ended and any(p.kind is p.VAR_KEYWORD for p in parameters):
        return None
    return [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def _check_options(name: str, options: dict[str, Any], known: list[str] | None) -> None:
    if known is None:
        return
    unknown = sorted(set(options) - set(known))
    if unknown:
        raise ValueError(
            f"method {name!r} has no option {', '.join(unknown)}; beside the arguments of solve "
            f"(start, tol, max_iterations, max_seconds, …) it takes {', '.join(known) or 'none'}"
        )
