"""From a problem and a method to a result."""

from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any

import numpy as np

from stiefel_spca.checks import Seed, number, warn, whole_number
from stiefel_spca.data.threads import one_pool
from stiefel_spca.models.metric import default_tolerance
from stiefel_spca.models.problem import Problem, has_users_code, model_of
from stiefel_spca.results.result import ConvergenceWarning, Result, Status
from stiefel_spca.solvers.driver.judge import Judge
from stiefel_spca.solvers.driver.loop import Callback, Run, Stop
from stiefel_spca.solvers.driver.outcome import result_of
from stiefel_spca.solvers.driver.run_limits import Limits
from stiefel_spca.solvers.driver.start import starting_point
from stiefel_spca.solvers.methods import plan


def solve(
    problem: Problem,
    method: Any = "auto",
    *,
    start: Any = None,
    tol: float | None = None,
    max_iterations: int = 10_000,
    max_seconds: float | None = None,
    seed: Seed = None,
    callback: Callback | None = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Minimise fit(U) + penalty(U) over the Stiefel manifold.

    Parameters
    ----------
    problem : Problem
        From a cost factory such as `huber_pca`.
    method : str, pymanopt optimizer or generator function
        "auto", the fastest of ours that suits the problem; "mm", "admm", "proximal" or
        "augmented-lagrangian"; under `Cardinality`, "support-search" or "support-polish";
        pymanopt's "steepest-descent", "conjugate-gradient" or "trust-regions"; the published
        "procrustes-mm", "quadratic-mm", "fixed-point", "projected-gradient" or "newton" and, under
        an exact penalty, "manpg", "manpg-ada", "amanpg", "soc", "radmm", "madmm", "slpg", "rpn-cg",
        "subgradient" or the stochastic "r-proxsgd" and "r-proxspb"; or your own function of
        ``(problem, start)`` that yields points.
    start : array, Result, "pca", "spherical", "random" or "subgradient", optional
        An array is shaped like the loadings or like a point, and is made orthonormal. The default
        suits the fit, and is the same on every call. Under `Cardinality` the supports are chosen
        near an array, which keeps its own if they are of the sizes asked for. An earlier `Result`
        has its supports searched again, and hands on the order and signs of its components.
        "subgradient" is a random start after the subgradient steps of Chen et al. (2020).
    tol : float, optional
        The run has converged when `problem.stationarity`, the gradient of each component relative
        to its own scale, is at most `tol`. By default 1e-6, or 1e-5 for data in single precision.
    max_iterations : int
    max_seconds : float, optional
        Wall time of the whole call, with the start. Judging may add a fifth and 0.1 s, and a step
        that has begun is finished.
    seed : int or numpy.random.Generator, optional
        For a random start, the batches of the stochastic methods, and a solver that draws from
        `problem.manifold`.
    callback : callable, optional
        ``callback(iteration, point, cost)`` after each iterate; returning True stops the run.
    progress : bool
        Show a progress bar.
    **options
        Settings of the method; unknown ones are refused. "admm" takes ``accelerate=False`` for its
        published form, and ``consensus=True`` with ``local_steps=3`` for its distributed one.
        "newton" takes `max_bytes`, and pymanopt's methods the arguments of their classes. The
        manual's page on solvers lists those of the methods for exact penalties.

    Returns
    -------
    Result

    Warns
    -----
    ConvergenceWarning
        If the run ends before it converges. After Ctrl-C the best point so far is returned.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, truth = spca.spiked_data(100, 12, 2, nonzeros=3, outliers=0.1, seed=0)
    >>> result = spca.solve(spca.huber_pca(X, 2, penalty=spca.L1(0.3)))
    >>> result.converged, result.loadings.shape
    (True, (12, 2))
    """
    model_of(problem)
    result = solve_quietly(
        problem._afresh(),
        method,
        start=start,
        tol=tol,
        max_iterations=max_iterations,
        max_seconds=max_seconds,
        seed=seed,
        callback=callback,
        progress=progress,
        _interruptible=True,
        **options,
    )
    return warned(result)


def warned(result: Result, category: type[Warning] = ConvergenceWarning) -> Result:
    """The result, after a warning if it has not converged."""
    if not result.converged:
        warn(f"not converged: {result.message}", category)
    return result


def solve_quietly(
    problem: Problem,
    method: Any = "auto",
    *,
    start: Any = None,
    tol: float | None = None,
    max_iterations: int = 10_000,
    max_seconds: float | None = None,
    seed: Seed = None,
    callback: Callback | None = None,
    progress: bool = False,
    _interruptible: bool = False,
    _budget: dict[str, Any] | None = None,
    **options: Any,
) -> Result:
    """`solve` as a part of larger work: it gives no warning, and lets Ctrl-C end that work.

    It uses and adds to what the problem has cached, as the solves of a path should.
    `_budget` holds the further fields of `Limits` that comparisons set.
    """
    model = model_of(problem)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback={callback!r} is not a function of (iteration, point, cost)")
    limits = Limits(
        default_tolerance(model.precision) if tol is None else number(tol, "tol", zero=True),
        whole_number(max_iterations, "max_iterations", least=0),
        np.inf if max_seconds is None else number(max_seconds, "max_seconds", zero=True),
        **(_budget or {}),
    )
    chosen = plan(problem, method, options, seed)
    with ExitStack() as borrowed, _progress_bar(progress) as bar:
        if not callable(method) and not has_users_code(model):
            borrowed.enter_context(one_pool())
            if callback is not None:
                callback = partial(_with_all_threads, borrowed, callback)
            elif chosen.is_thin and model.fit.table is not None:
                borrowed.enter_context(model.fit.table.many_passes())
        run = Run(model, Judge(model, chosen.measure, limits.tol), limits, callback, bar)
        apart = chosen.measure is None
        begin = starting_point(model, start, seed, apart=apart, deadline=run.deadline)
        try:
            run.record(begin.point)
            chosen.drive(run, begin)
        except Stop:
            pass
        except KeyboardInterrupt:
            if run.best is None or not _interruptible:
                raise
            run.retreat(Status.INTERRUPTED, "interrupted")
        if run.stationarity is not None and limits.tol < run.stationarity < np.inf:
            run.message += f" (stationarity {run.stationarity:.1e}, tol {limits.tol:g})"
        return result_of(run, chosen.name, begin.earlier)


def _with_all_threads(borrowed: ExitStack, callback: Callback, *arguments: Any) -> Any:
    """Call the user's callback with the threads of BLAS as the user has set them."""
    borrowed.close()
    halts = callback(*arguments)
    borrowed.enter_context(one_pool())
    return halts


def _progress_bar(wanted: bool) -> Any:
    if not wanted:
        return nullcontext()
    from tqdm.auto import tqdm

    return tqdm(desc="solve", unit=" iterations")
