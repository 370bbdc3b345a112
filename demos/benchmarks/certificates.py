"""Certificates, shared rows and total budgets, on the papers' matrices and on other real tables."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine

import stiefel_spca as spca
from support.khan import load_genes
from support.measure import Row, timed

Matrices = dict[str, np.ndarray]

# Ten of the eleven matrices of Cory-Wright and Pauphilet (2026).
GRID = "pitprops wine ionosphere lung geography communities arrhythmia voice gait gastro"
COUNTS = (5, 10, 20)
# The optima for 5 and 10 non-zeros in the scripts of Berk and Bertsimas (2019).
PUBLISHED = {
    "pitprops": (3.40615, 4.17264),
    "wine": (3.43978, 4.59429),
    "communities": (4.86051, 8.8236),
    "arrhythmia": (4.2321, 7.53938),
}


def run(quick: bool, *files: Path) -> Iterator[Row]:
    matrices, tables, khan = files if files and not quick else (None, None, None)
    papers = {"wine": np.corrcoef(load_wine().data.T)}
    if matrices is not None:
        papers = dict(np.load(matrices))
    grid = {name: S for name, S in papers.items() if name in GRID.split()}
    counts = COUNTS[:1] if quick else COUNTS
    yield from published_optima(papers)
    yield from one_component("papers", papers, counts)
    yield from several("papers", grid, counts, mean_gap=2.5, worst_gap=12)
    yield shared_rows("papers", grid, COUNTS[1:])
    yield from total_budget("papers", grid, counts[:2])
    if tables is not None:
        with np.load(tables) as file:
            others = {name: np.corrcoef(file[name].T) for name in file if "__" not in name}
        yield from one_component("other tables", others, COUNTS)
        yield from several("other tables", others, COUNTS)
        yield shared_rows("other tables", others, COUNTS)
        yield from total_budget("other tables", others, COUNTS[:2])
    if khan is not None:
        genes = np.cov(load_genes(khan, quick).X_train.T)
        yield gap("pitprops", papers["pitprops"], 6, 4)
        yield from (gap("Khan", genes, k, m) for k, m in [(1, 10), (4, 10), (4, 50)])


def _cases(
    matrices: Matrices, ranks: tuple[int, ...], counts: tuple[int, ...]
) -> Iterator[tuple[np.ndarray, int, int]]:
    return ((S, k, m) for S, k, m in product(matrices.values(), ranks, counts) if m < len(S))


def _problem(S: np.ndarray, k: int, limit: spca.Cardinality) -> spca.Problem:
    return spca.geometric_pca(spca.Covariance(S), k, penalty=limit)


def _share(S: np.ndarray, k: int, limit: spca.Cardinality) -> float:
    return float(spca.solve(_problem(S, k, limit)).explained_variance_ratio.sum())


def _certified(S: np.ndarray, k: int, m: int) -> tuple[float, spca.Certificate]:
    problem = _problem(S, k, spca.Cardinality(m))
    return timed(partial(spca.certify, problem, spca.solve(problem)))


def published_optima(matrices: Matrices) -> Iterator[Row]:
    for name in (name for name in PUBLISHED if name in matrices):
        for m, published in zip(COUNTS, PUBLISHED[name], strict=False):
            seconds, found = _certified(matrices[name], 1, m)
            ours = found.value * np.trace(matrices[name])
            verdict = f"{'proved optimal' if found.optimal else 'not proved'} in {seconds:.3f} s"
            detail = f"ours {ours:.5f}, {verdict}; published {published}"
            yield Row(f"{name}, 1 of {m}: over the published", ours / published, detail, 1 - 1e-5)


def one_component(label: str, matrices: Matrices, counts: tuple[int, ...]) -> Iterator[Row]:
    seconds, found = zip(
        *(_certified(*case) for case in _cases(matrices, (1,), counts)), strict=True
    )
    proved = sum(each.optimal for each in found)
    yield Row(f"{label}, k 1: proved optimal, of {len(found)}", proved, at_least=len(found))
    detail = f"median {np.median(seconds):.3f} s"
    yield Row(f"{label}, k 1: longest proof, s", max(seconds), detail, at_most=1)


def several(
    label: str,
    matrices: Matrices,
    counts: tuple[int, ...],
    mean_gap: float | None = None,
    worst_gap: float | None = None,
) -> Iterator[Row]:
    cases = _cases(matrices, (2, 3), counts)
    seconds, found = zip(*(_certified(*case) for case in cases), strict=True)
    gaps = [100 * each.gap for each in found]
    better = sum(each.better is not None for each in found)
    detail = f"{len(gaps)} cases, median {np.median(gaps):.2f}; better supports met in {better}"
    yield Row(f"{label}, k 2 and 3: mean gap, %", np.mean(gaps), detail, at_most=mean_gap)
    yield Row(f"{label}, k 2 and 3: worst gap, %", max(gaps), at_most=worst_gap)
    detail = f"longest {max(seconds):.1f} s"
    yield Row(f"{label}, k 2 and 3: mean proof, s", np.mean(seconds), detail, at_most=1)


def gap(name: str, S: np.ndarray, k: int, m: int) -> Row:
    seconds, found = _certified(S, k, m)
    detail = f"{found.value:.2%} against {found.bound:.2%}, in {seconds:.2f} s"
    return Row(f"{name}, {k} of {m}: gap, %", 100 * found.gap, detail)


def shared_rows(label: str, matrices: Matrices, counts: tuple[int, ...]) -> Row:
    gains = [
        100 * (_share(S, k, spca.Cardinality(m, rows=True)) / _plain_shared_rows(S, k, m) - 1)
        for S, k, m in _cases(matrices, (2, 3), counts)
    ]
    detail = f"{len(gains)} cases, mean {np.mean(gains):.2f}, most {max(gains):.1f}"
    return Row(f"{label}, shared rows: least gain on Tian et al., %", min(gains), detail, -1e-6)


def total_budget(label: str, matrices: Matrices, counts: tuple[int, ...]) -> Iterator[Row]:
    ratios = [
        _share(S, k, spca.Cardinality(k * m, total=True)) / _share(S, k, spca.Cardinality(m))
        for S, k, m in _cases(matrices, (2, 3), counts)
    ]
    gains = 100 * (np.array(ratios) - 1)
    detail = f"{len(gains)} cases, median {np.median(gains):.1f}, most {gains.max():.0f}"
    yield Row(f"{label}, total budget: mean gain on equal counts, %", gains.mean(), detail, 4)
    yield Row(f"{label}, total budget: least gain, %", gains.min(), at_least=-1e-6)


def _plain_shared_rows(S: np.ndarray, k: int, m: int, starts: int = 100) -> float:
    """The share that the iteration of Tian et al. (2020) reaches, from PCA and random starts."""
    random = np.random.default_rng(0).normal(size=(starts - 1, len(S), k))
    best = 0.0
    for U in [np.linalg.eigh(S)[1][:, -k:], *random]:
        reached = 0.0
        while True:
            images = S @ U
            explained = np.sum(images @ np.linalg.pinv(U.T @ images) * images, axis=1)
            rows = np.argsort(-explained)[:m]
            values, vectors = np.linalg.eigh(S[np.ix_(rows, rows)])
            if values[-k:].sum() <= reached * (1 + 1e-12):
                break
            reached = values[-k:].sum()
            U = np.zeros_like(U)
            U[rows] = vectors[:, -k:]
        best = max(best, reached)
    return best / np.trace(S)
