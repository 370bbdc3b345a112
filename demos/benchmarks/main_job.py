"""Huber's loss with sparse loadings on real tables, from the default start to the default tol.

Under `SmoothL1` the rival is the better of pymanopt's conjugate gradient and trust regions, with
our derivatives. Under `L1` it is the release whose checkout EARLIER_RELEASE names, if one does.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

import stiefel_spca as spca
from support import main_job
from support.earlier import Outcome, in_earlier_release, solved
from support.main_job import Setting, weight_of
from support.measure import Row, medians_in_turn, peak_bytes, timed


def run(quick: bool, *files: Path) -> Iterator[Row]:
    faces, tables, coils, anomalies, khan = files or (None,) * 5
    if quick:
        tuned = others = [Setting("patches", main_job.rows(main_job.patches("china", 2, 100)), 2)]
    else:
        tuned, others = main_job.tuned(faces, tables), main_job.others(tables, anomalies, khan)
    yield from against_pymanopt(tuned, "tuned", mean=15, each=3)
    yield from against_pymanopt(others, "further")
    yield from against_earlier_release(tuned, "tuned", mean=6, each=1)
    yield from against_earlier_release(others, "further")
    yield from map(against_dense_fit, main_job.in_other_fields(coils, quick))
    yield from dense_against_pca(faces, quick)
    yield from growth(*((50, 12, 1) if quick else (2000, 200, 4)))


def against_pymanopt(settings: list[Setting], label: str, **targets: float) -> Iterator[Row]:
    ratios = []
    for setting in settings:
        problem = spca.huber_pca(setting.X, setting.k, penalty=spca.SmoothL1(weight_of(setting)))
        ours, first = solved(problem, "mm"), solved(problem, "conjugate-gradient")
        # The second is stopped once it has fallen behind.
        second = solved(problem, "trust-regions", first.seconds)
        theirs = min(first, second, key=lambda each: (each.seconds, not each.converged, each.cost))
        ratios.append(theirs.seconds / ours.seconds)
        case = f"SmoothL1, {setting}: times faster"
        yield Row(case, ratios[-1], _detail(ours, theirs), at_least=targets.get("each"))
    case = f"SmoothL1 against pymanopt, {label} tables: geometric mean"
    yield Row(case, geometric_mean(ratios), at_least=targets.get("mean"))


def against_earlier_release(settings: list[Setting], label: str, **targets: float) -> Iterator[Row]:
    ratios = []
    for setting in settings:
        penalty = spca.L1(weight_of(setting))
        ours = solved(spca.huber_pca(setting.X, setting.k, penalty=penalty))
        theirs = in_earlier_release("huber_pca", setting.X, setting.k, penalty=penalty)
        if theirs is None:
            yield Row(f"L1, {setting}: seconds", ours.seconds)
            continue
        ratios.append(theirs.seconds / ours.seconds)
        case = f"L1, {setting}: times faster"
        yield Row(case, ratios[-1], _detail(ours, theirs), at_least=targets.get("each"))
    if ratios:
        case = f"L1 against the earlier release, {label} tables: geometric mean"
        yield Row(case, geometric_mean(ratios), at_least=targets.get("mean"))


def against_dense_fit(setting: Setting) -> Row:
    """Both sides build their problem."""
    penalties = spca.SmoothL1(weight_of(setting)), None
    sparse, dense = medians_in_turn([partial(_seconds, setting, each) for each in penalties], 3)
    detail = f"{1e3 * sparse:.0f} against {1e3 * dense:.0f} ms"
    return Row(f"SmoothL1, {setting}: over dense", sparse / dense, detail, at_most=5)


def dense_against_pca(faces: Path | None, quick: bool) -> Iterator[Row]:
    """Many components, on a photograph with many discounted rows and on cropped faces."""
    flower = main_job.patches("flower", *((2, 100) if quick else (11, 25_000)), seed=0)
    settings = [Setting("flower patches", main_job.rows(flower), 2 if quick else 40)]
    if faces:
        cropped = np.load(faces)["images"][:600, 2:-2, 2:-2]
        settings.append(Setting("cropped faces", main_job.rows(cropped) / 255, 40))
    for setting in settings:
        solver = "covariance_eigh" if len(setting.X) > setting.X.shape[1] else "arpack"
        rival = partial(PCA(setting.k, svd_solver=solver, random_state=0).fit, setting.X)
        count = spca.Cardinality(2 if quick else 20)
        fits = {
            "huber_pca": (None, spca.huber_pca, 4),
            "Cardinality(20)": (count, spca.geometric_pca, 10),
        }
        for name, (penalty, build, most) in fits.items():
            clocks = [
                partial(_seconds, setting, penalty, build),
                lambda rival=rival: timed(rival)[0],
            ]
            ours, theirs = medians_in_turn(clocks, 1 if quick else 3)
            detail = f"{1e3 * ours:.0f} ms, {solver} {1e3 * theirs:.0f} ms"
            yield Row(f"{name}, {setting}: over PCA", ours / theirs, detail, at_most=most)


def growth(n: int, p: int, k: int) -> Iterator[Row]:
    """Simulated curves whose j-th variance is 1/j^1.8, with ten times each size in turn."""
    sizes = {"": (n, p, k), "n": (10 * n, p, k), "p": (n, 10 * p, k), "k": (n, p, 10 * k)}
    for kind in (spca.SmoothL1, spca.L1):
        measured = {}
        for name, (rows, columns, rank) in sizes.items():
            setting = Setting("curves", _curves(rows, columns), rank)
            whole = partial(_seconds, setting, kind(weight_of(setting)))
            measured[name] = min(whole(), whole()), peak_bytes(whole)
        seconds, memory = measured.pop("")
        for name, (more_seconds, more_memory) in measured.items():
            detail = f"{1e3 * more_seconds:.0f} ms; {more_memory / memory:.1f} times the memory"
            case = f"{kind.__name__}, ten times {name}: time"
            yield Row(case, more_seconds / seconds, detail, at_most=15)


def _curves(n: int, p: int) -> np.ndarray:
    rng, orders = np.random.default_rng(0), np.arange(min(p, 200))
    waves = np.cos(np.pi * np.outer(orders, np.arange(p) + 0.5) / p) / (orders[:, None] + 1) ** 0.9
    curves = rng.standard_normal((n, len(waves))) @ waves + 0.02 * rng.standard_normal((n, p))
    return curves * rng.lognormal(0, 0.3, (n, 1))


def _seconds(setting: Setting, penalty: Any, build: Any = spca.huber_pca) -> float:
    """Of building a problem and solving it."""
    return timed(lambda: spca.solve(build(setting.X, setting.k, penalty=penalty)))[0]


def _detail(ours: Outcome, theirs: Outcome) -> str:
    limit = "" if theirs.converged else "over "
    excess = (ours.cost - theirs.cost) / abs(theirs.cost)
    return f"{ours.seconds:.3f} against {limit}{theirs.seconds:.3f} s; cost {excess:+.3%}"
