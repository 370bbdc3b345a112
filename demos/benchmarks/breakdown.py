"""What the screening of `robust_pca` survives, and what it costs beside ROBPCA.

The simulations are those of demos/breakdown.py. Times are of whole calls, from the array to the
result. ROBPCA needs R and its package rrcov, and is left out without them.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import stiefel_spca as spca
from support.clusters import KINDS, LOST, angle, has_robpca, robpca, sparse_blocks
from support.measure import Row, medians_in_turn, timed
from support.recovery import Array

SHARES = (0.1, 0.2, 0.3, 0.4)


def fitted(X: Array, k: int, factory: Any = spca.robust_pca, **options: Any) -> Array:
    return spca.solve(factory(X, k, **options)).loadings


def accuracy(quick: bool) -> Iterator[Row]:
    draws, clean = 1 if quick else 10, KINDS["orthogonal"]
    cases = [*product(KINDS.values(), SHARES[-1:] if quick else SHARES), (clean, 0)]
    for first in (0,) if quick else (0, 1000):
        runs = [kind.draw(share, first + i) for kind, share in cases for i in range(draws)]
        lost = sum(angle(fitted(X, truth.shape[1]), truth) > LOST for X, truth in runs)
        yield Row(f"runs lost of {len(runs)}, seeds from {first}", lost, at_most=10)

    runs = [clean.draw(0, seed) for seed in range(5 * draws)]
    ours, plain = (
        np.mean([angle(fitted(X, clean.k, factory), truth) for X, truth in runs])
        for factory in (spca.robust_pca, spca.geometric_pca)
    )
    detail = f"{ours:.2f} against {plain:.2f} degrees"
    yield Row("angle over that of PCA, no outliers", ours / plain, detail, at_most=1.05)

    for p, block in [(10, 4)] if quick else [(10, 4), (500, 20)]:
        excess, penalty = np.zeros((3, draws)), spca.Cardinality(block)
        for (i, share), seed in product(enumerate(SHARES[:3]), range(draws)):
            X, truth = sparse_blocks(p, block, share, seed)
            ceiling = fitted(X[round(share * len(X)) :], 2, spca.geometric_pca, penalty=penalty)
            excess[i, seed] = angle(fitted(X, 2, penalty=penalty), truth) - angle(ceiling, truth)
        case = f"degrees above the sparse fit to the inliers, p {p}, worst draw"
        yield Row(case, excess.max(), f"mean {excess.mean():.2f}", at_most=2)


def speed(quick: bool) -> Iterator[Row]:
    def seconds(tables: list[Array], k: int, **options: Any) -> float:
        return timed(lambda: [fitted(X, k, **options) for X in tables])[0] / len(tables)

    def planted(n: int, p: int) -> list[Array]:
        X = spca.spiked_data(n, p, 10, seed=0)[0]
        X[: n // 10] += 40 / p**0.5
        return [X]

    if not quick and has_robpca():
        wide = [kind for kind in KINDS.values() if kind.k == 5]
        small = [kind.draw(share, 0)[0] for kind, share in product(wide, SHARES)]
        for tables, k, bound in (small, 5, 8), (planted(2000, 500), 10, None):
            ours = medians_in_turn([partial(seconds, tables, k)], 3)[0]
            theirs, (n, p) = robpca(tables, k)[1], tables[0].shape
            detail = f"{1e3 * ours:.1f} against {1e3 * theirs:.0f} ms"
            yield Row(f"times faster than ROBPCA, {n}×{p}, k {k}", theirs / ours, detail, bound)

    n, p = (600, 20) if quick else (20_000, 500)
    clocks = [partial(seconds, planted(n, p), 10, inlier_fraction=share) for share in (0.5, None)]
    screened, plain = medians_in_turn(clocks, 1 if quick else 3)
    detail = f"{1e3 * screened:.0f} against {1e3 * plain:.0f} ms"
    yield Row(f"time with screening over without, {n}×{p}", screened / plain, detail, at_most=1.5)


def run(quick: bool) -> Iterator[Row]:
    yield from accuracy(quick)
    yield from speed(quick)
