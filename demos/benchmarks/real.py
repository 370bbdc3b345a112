"""Building and solving on real data, over the time of scikit-learn's fastest exact PCA."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import stiefel_spca as spca
from support import real
from support.khan import load_genes
from support.measure import Row, medians_in_turn, timed
from support.recovery import Array

# Each fit, with the most that its geometric mean and its worst setting may be.
FITS: dict[str, tuple[Any, float, float]] = {
    "geometric_pca": (spca.geometric_pca, 0.75, 1.1),
    "huber_pca": (spca.huber_pca, 2.5, 5),
    "robust_pca": (spca.robust_pca, 3.5, 7),
    "Cardinality(20)": (partial(spca.geometric_pca, penalty=spca.Cardinality(20)), 3, 7),
}


def run(quick: bool, *files: Path) -> Iterator[Row]:
    faces, khan, coils = files or (None, None, None)
    tables = {
        "faces": real.faces(faces, quick),
        "patches": real.patches(quick),
        "counts": real.counts(quick),
    }
    yield from large(tables, (2,) if quick else (10, 50))
    genes = load_genes(khan, quick).X_train
    for name, X, k in ("digits", load_digits().data, 10), ("Khan", genes, 4):
        ours, theirs = medians_in_turn([_fit(spca.geometric_pca, X, k), _rival(X, k)[1]], 15)
        yield Row(f"geometric_pca, {name}, k {k}", ours / theirs, f"{1e3 * ours:.1f} ms", at_most=2)
    window = spca.spiked_data(25, 8, 2, field="complex", seed=0)[0]
    student = partial(spca.probabilistic_pca, model="student")
    for name, build, most in ("geometric_pca", spca.geometric_pca, 1.5), ("Student", student, 5):
        (seconds,) = medians_in_turn([_fit(build, window, 2)], 30)
        yield Row(f"{name}, a 25×8 complex window, ms", 1e3 * seconds, at_most=most)
    yield against_em(coils, quick)


def large(tables: dict[str, Any], ranks: tuple[int, ...]) -> Iterator[Row]:
    ratios: dict[str, list[float]] = {name: [] for name in FITS}
    for (table, X), k in ((each, k) for each in tables.items() for k in ranks):
        solver, rival = _rival(X, k)
        repeats = 1 if sparse.issparse(X) else 3
        theirs, *ours = medians_in_turn(
            [rival, *(_fit(f[0], X, k) for f in FITS.values())], repeats
        )
        for name, seconds in zip(FITS, ours, strict=True):
            ratios[name].append(seconds / theirs)
            detail = f"{1e3 * seconds:.0f} ms, {solver} {1e3 * theirs:.0f} ms"
            yield Row(f"{name}, {table}, k {k}", seconds / theirs, detail, at_most=FITS[name][2])
    for name, (_, most, _) in FITS.items():
        yield Row(f"{name}: geometric mean", geometric_mean(ratios[name]), at_most=most)


def against_em(path: Path | None, quick: bool) -> Row:
    """Student's model on tall complex data, beside plain EM to the same cost."""
    if path is None:
        X = spca.spiked_data(400 if quick else 41_400, 8, 3, field="complex", seed=0)[0]
    else:
        shifted = np.fft.ifftshift(np.load(path)["kspace"].astype(complex), axes=(1, 2))
        X = np.fft.ifft2(shifted).reshape(8, -1).T.copy()
    build = partial(spca.probabilistic_pca, model="student", center=False)
    target = spca.solve(build(X, 3)).cost + 1e-10
    clocks = [_fit(build, X, 3), lambda: timed(partial(_plain_em, X, 3, target))[0]]
    ours, theirs = medians_in_turn(clocks, 3)
    detail = f"{1e3 * ours:.0f} against {1e3 * theirs:.0f} ms"
    return Row("Student on the coil images, over plain EM", ours / theirs, detail, at_most=1.5)


def _plain_em(X: Array, k: int, target: float, mu: float = 2) -> None:
    (n, p), weights = X.shape, np.ones(len(X))
    for _ in range(2000):
        values, axes = np.linalg.eigh((X.T * weights) @ X.conj() / n)
        values[:-k] = values[:-k].mean()
        q = np.vecdot(white := X @ (axes.conj() / np.sqrt(values)), white).real
        if np.log(values).sum() + (p + mu) * np.log1p(q / mu).mean() <= target:
            return
        weights = (p + mu) / (mu + q)
    raise RuntimeError("plain EM did not reach our cost")


def _fit(build: Any, X: Any, k: int) -> Callable[[], float]:
    return lambda: timed(lambda: spca.solve(build(X, k)))[0]


def _rival(X: Any, k: int) -> tuple[str, Callable[[], float]]:
    """The fastest of scikit-learn's exact solvers that suit the table."""
    n, p = X.shape
    solvers = [
        "arpack",
        *["covariance_eigh"] * (n > p),
        *["full"] * (n <= p and not sparse.issparse(X)),
    ]
    fits = {name: partial(PCA(k, svd_solver=name, random_state=0).fit, X) for name in solvers}
    best = min(fits, key=lambda name: timed(fits[name], 5 if n * p < 1e6 else 1)[0])
    return best, lambda: timed(fits[best])[0]
