"""What a study keeps of a run, and how it judges the runs on one instance against their best."""

from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array, dagger, norm
from stiefel_spca.benchmark.gaps import (
    APART,
    HIGHER,
    distance,
    gaps_of,
    is_unexplained,
    noise_in,
    seeks_variance,
)
from stiefel_spca.benchmark.quantities import SPENT, abscissae, not_stored
from stiefel_spca.benchmark.runner import Measured, failure
from stiefel_spca.models.model import Model
from stiefel_spca.results.result import Status

OUTCOMES = ("converged", "other-minimum", "unfinished", "diverged", "failed")
_NUMBERS = (
    *("cpu_time", "iterations", "cost", "sparsity"),
    *("feasibility", "wall_time", "passes", "stationarity"),
)
# What a record holds beside the setting.
FIELDS = (
    *("instance", "seed", "method", "outcome", *_NUMBERS, "adjusted_variance"),
    *("gap", "excess", "time_to_gap", "distance", "converged", "status", "message", "start"),
)

_ZERO = 1e-5  # the papers count a loading of this size as a zero
_TIME_RESOLUTION = 0.01  # a curve keeps one iterate for each such rise in the time


class Trial(NamedTuple):
    """What is kept of one run. One that failed has an empty curve and no point."""

    facts: dict[str, Any]  # for its record
    notes: dict[str, Any]  # for ranking it, and the machine
    curve: Array  # rows of CPU time, the least cost so far and perhaps −(most adjusted variance)
    point: Array  # in single precision, which is enough to tell minima apart
    # Runs that were stored by 0.3.0 or before have neither of these.
    spent: Array | None = None  # for each row of the curve: CPU time, iteration and passes
    measured: Array | None = None  # rows of the same three, and the least stationarity so far


class Run(NamedTuple):
    """A run as a `Study` holds it."""

    setting: int  # its place in the grid
    facts: dict[str, Any]
    seconds: Array
    costs: Array  # the least so far; empty if the run failed
    gaps: Array  # likewise
    machine: dict[str, Any]
    by_variance: bool
    spent: Array | None = None  # as in a `Trial`
    measured: Array | None = None

    def curve(self, x: str, y: str) -> tuple[Array, Array]:
        """What it had spent and what it had reached, for the arguments of `Study.plot`."""
        if (x, y) == ("cpu_time", "gap") or not len(self.seconds):
            return self.seconds, self.gaps
        if self.spent is None or self.measured is None:
            raise not_stored(x, y)
        if y == "gap":
            return self.spent[:, SPENT.index(x)], self.gaps
        return self.measured[:, SPENT.index(x)], self.measured[:, -1]


def ranked(trials: dict[str, Trial], setting: int, instance: int, seed: int) -> list[Run]:
    """The runs of each method on one instance, with their gaps, distances and outcomes."""
    ended = [trial for trial in trials.values() if len(trial.curve)]
    by_variance = any(trial.notes["seeks_variance"] for trial in ended)
    column = 2 if by_variance else 1

    def final(trial: Trial) -> float:
        return -trial.facts["adjusted_variance"] if by_variance else trial.facts["cost"]

    def minimum(trial: Trial) -> float:
        """The value with exact zeros, which tells minima apart better than the last iterate's."""
        return final(trial) if by_variance else trial.notes.get("result_cost", final(trial))

    runs = []
    for label, trial in trials.items():
        gap = apart = np.nan
        gaps = np.empty(0)
        outcome = "failed"
        if len(trial.curve):
            best = min(ended, key=minimum)
            first = trial.curve[0, column]
            least = min(other.curve[-1, column] for other in ended)
            noise = trial.notes["noise"] * abs(first)
            gaps = gaps_of(trial.curve[:, column], first, least, noise)
            gap = max(float(gaps_of(np.array(final(trial)), first, least, noise)), 0.0)
            apart = (
                distance(trial.point, best.point, trial.notes["k"]) if trial is not best else 0.0
            )
            excess = minimum(trial) - minimum(best)
            drop = first - final(best)
            elsewhere = excess > max(HIGHER * drop, noise) and (
                apart > APART
                or is_unexplained(excess, max(drop, abs(least)), trial.facts["stationarity"])
            )
            if_converged = "other-minimum" if elsewhere else "converged"
            endings = {"converged": if_converged, "diverged": "diverged"}
            outcome = endings.get(trial.facts["status"], "unfinished")
        facts = {"instance": instance, "seed": seed, "method": label, "outcome": outcome}
        facts |= trial.facts | {"gap": gap, "distance": apart}
        seconds, costs = trial.curve.T[:2]
        run = Run(setting, facts, seconds, costs, gaps, trial.notes["machine"], by_variance)
        runs.append(run._replace(spent=trial.spent, measured=trial.measured))
    return runs


def trial_of(model: Model, run: Measured | Exception) -> Trial:
    """What is kept of a run, or of the error that a method raised."""
    if isinstance(run, Exception):
        ending = {"converged": False, "status": "failed", "message": failure(run)}
        return Trial(
            dict.fromkeys(_NUMBERS, np.nan) | ending, {}, np.empty((0, 3)), np.empty((0, 0))
        )
    result, stationarities = run
    trace, point, field = result.trace, result.point, model.field
    excess = dagger(point) @ point - np.eye(point.shape[1])
    facts = {
        "cpu_time": float(trace.cpu_time[-1]),
        "iterations": result.iterations,
        # The cost of the solver's own iterate, and not of the result with its zeros made exact.
        "cost": float(trace.cost.min() if result.status == Status.DIVERGED else trace.cost[-1]),
        "sparsity": float(np.mean(field.moduli(result._matrix) <= _ZERO)),
        "feasibility": norm(excess) / field.multiplicity**0.5,
        "wall_time": float(trace.wall_time[-1]),
        "passes": trace.passes[-1].item(),
        "stationarity": result.stationarity,
        "converged": result.converged,
        "status": str(result.status),
        "message": result.message,
    }
    values = [trace.cost]
    if trace.adjusted_variance is not None:
        facts["adjusted_variance"] = float(trace.adjusted_variance[-1])
        values.append(-trace.adjusted_variance)
    notes = {
        "k": model.k,
        "result_cost": float(result.cost),
        "noise": noise_in(1.0, model.precision),
        "seeks_variance": seeks_variance(result),
    }
    single = point.astype(np.float32 if field.beta == 1 else np.complex64)
    spent = np.column_stack([abscissae(result, x) for x in SPENT])
    rows = _thinned(trace.cpu_time, np.transpose(values), spent)
    curve, spent_on_curve = np.hsplit(rows, [-len(SPENT)])
    measured = np.column_stack([spent, np.fmin.accumulate(stationarities)])
    return Trial(facts, notes, curve, single, spent_on_curve, measured[np.isfinite(stationarities)])


def _thinned(seconds: Array, values: Array, *carried: Array) -> Array:
    """The start, and the iterates that set a record, as far as their times can be told apart.

    A row holds the time, the least values so far, and that row of any `carried` arrays.
    """
    least = np.minimum.accumulate(values)
    is_record = np.r_[True, np.diff(least, axis=0).any(axis=1)]
    curve = np.column_stack([seconds, least, *carried])[is_record]
    ticks = np.log(curve[:, 0] + 1e-12) // _TIME_RESOLUTION
    kept = np.r_[np.diff(ticks) > 0, True]
    kept[0] = True
    return curve[kept]
