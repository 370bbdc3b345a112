"""The standard ℓ1 problems with 10 to 50 components, from the default start to the default tol.

Sparse PCA is timed against the release whose checkout EARLIER_RELEASE names, if one does.
"""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean, mean

import stiefel_spca as spca
from support.earlier import in_earlier_release, solved
from support.measure import Row

SPARSE_PCA, WEIGHT = [(200, 30), (300, 40), (300, 50), (1000, 50)], 0.8
MODES = [(200, 20, 0.1), (500, 20, 0.1), (2000, 20, 0.1), (1000, 20, 0.05), (1000, 20, 0.25)]
MODES += [(1000, k, 0.1) for k in (10, 20, 30, 50)]
LIMIT = 8  # seconds for one set of modes


def run(quick: bool) -> Iterator[Row]:
    yield from sparse_pca([(30, 3)] if quick else SPARSE_PCA, range(1 if quick else 5))
    yield from modes([(32, 2, 0.1)] if quick else MODES)


def sparse_pca(sizes: Sequence[tuple[int, int]], seeds: Sequence[int]) -> Iterator[Row]:
    """The problem has many minima, so costs are compared in the mean over the seeds."""
    ratios = []
    for p, k in sizes:
        ours = [solved(spca.random_sparse_pca(p, k, WEIGHT, seed)) for seed in seeds]
        theirs = [in_earlier_release("random_sparse_pca", p, k, WEIGHT, seed) for seed in seeds]
        seconds, cost = geometric_mean(r.seconds for r in ours), mean(r.cost for r in ours)
        if None in theirs:
            yield Row(f"sparse PCA {p}×{k}: seconds", seconds, f"mean cost {cost:.3f}")
            continue
        ratios.append(geometric_mean(r.seconds for r in theirs) / seconds)
        detail = f"{seconds:.2f} s; mean cost {cost:.3f} against {mean(r.cost for r in theirs):.3f}"
        yield Row(f"sparse PCA {p}×{k}: times faster", ratios[-1], detail)
    if ratios:
        yield Row("sparse PCA: geometric mean", geometric_mean(ratios), at_least=5)


def modes(settings: Sequence[tuple[int, int, float]]) -> Iterator[Row]:
    converged = 0
    for p, k, weight in settings:
        outcome = solved(spca.compressed_modes(p, k, weight, seed=11), limit=LIMIT)
        in_time = outcome.converged and outcome.seconds <= LIMIT
        converged += in_time
        detail = f"cost {outcome.cost:.5f}{'' if outcome.converged else ', not converged'}"
        yield Row(f"modes {p}×{k}, weight {weight}: seconds", outcome.seconds, detail)
    yield Row(f"modes that converge in {LIMIT} s, of {len(settings)}", converged, at_least=8)
