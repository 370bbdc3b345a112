"""Planted supports: against scikit-learn's `SparsePCA`, under outliers, and as p grows."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np

import stiefel_spca as spca
from stiefel_spca.estimators import StiefelPCA
from support.measure import Row, medians_in_turn, peak_bytes, timed
from support.planted import NONZEROS, K, Rival, best_sparse_pca, planted, sparse_pca, support_f1
from support.race import SEEDS

Finder = Callable[[np.ndarray], np.ndarray]

ALPHAS = (3, 4, 5)
LEADING_VARIANCE = 20_000


def solved(factory: Callable[..., spca.Problem], penalty: spca.Penalty) -> Finder:
    return lambda X: spca.solve(factory(X, K, penalty=penalty)).loadings


def automatic(loss: str) -> Finder:
    return lambda X: StiefelPCA(K, loss=loss, n_nonzero="auto").fit(X).components_.T


def run(quick: bool) -> Iterator[Row]:
    seeds = SEEDS[:1] if quick else SEEDS
    yield from clean(seeds, quick)
    yield from with_outliers(seeds, quick)
    yield from growth(quick)


def clean(seeds: tuple[int, ...], quick: bool) -> Iterator[Row]:
    draws = [planted(seed, quick) for seed in seeds]
    rivals = [best_sparse_pca(X, truth, ALPHAS, quick) for X, truth in draws]
    rival_f1 = np.mean([rival.f1 for rival in rivals])
    yield Row("SparsePCA: F1", rival_f1, "; ".join(f"{r.method}, alpha {r.alpha}" for r in rivals))
    cases = [
        ("Cardinality(20)", solved(spca.geometric_pca, spca.Cardinality(NONZEROS)), rival_f1, 20),
        ("L1(1.3)", solved(spca.geometric_pca, spca.L1(1.3)), rival_f1, 20),
        ("n_nonzero='auto'", automatic("squared"), 0.95, 10),
    ]

    def seconds_on(X: np.ndarray, rival: Rival) -> list[float]:
        clocks = [lambda: sparse_pca(X, K, rival.alpha, rival.method, quick)[0]]
        clocks += [lambda find=find: timed(partial(find, X))[0] for _, find, _, _ in cases]
        return medians_in_turn(clocks, 1 if quick else 5)

    times = [seconds_on(X, rival) for (X, _), rival in zip(draws, rivals, strict=True)]
    rival_seconds, *ours = np.median(times, axis=0)
    for (name, find, least_f1, least_ratio), seconds in zip(cases, ours, strict=True):
        f1 = np.mean([support_f1(find(X), truth) for X, truth in draws])
        detail = f"{seconds:.3f} s against {rival_seconds:.2f} s"
        yield Row(f"{name}: F1", f1, at_least=least_f1)
        yield Row(f"{name}: times faster", rival_seconds / seconds, detail, at_least=least_ratio)


def with_outliers(seeds: tuple[int, ...], quick: bool) -> Iterator[Row]:
    limit = spca.Cardinality(NONZEROS)
    least_squares = solved(spca.geometric_pca, limit)
    finders = {
        "least squares": least_squares,
        "rows rescaled": lambda X: least_squares(rescaled(X)),
        "Huber": solved(spca.huber_pca, limit),
        "truncated": solved(spca.robust_pca, limit),
        "truncated, 'auto'": automatic("truncated"),
    }
    kinds = {
        "long outliers": (
            partial(planted, outliers=0.1),
            {"Huber": 0.99, "truncated, 'auto'": 0.95},
        ),
        "ordinary length, dense": (partial(of_ordinary_length, share=1), {}),
        "ordinary length, on 10% of variables": (
            partial(of_ordinary_length, share=0.1),
            {"truncated": 0.99},
        ),
    }
    for kind, (draw, targets) in list(kinds.items())[: 1 if quick else None]:
        draws = [draw(seed, quick) for seed in seeds]
        for name, find in finders.items():
            f1 = np.mean([support_f1(find(X), truth) for X, truth in draws])
            yield Row(f"{kind}: F1 of {name}", f1, at_least=targets.get(name))


def of_ordinary_length(seed: int, quick: bool, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Inliers get most of their length from the first component; 10% of rows spend it elsewhere."""
    (X, truth), rng = planted(seed, quick), np.random.default_rng([1, seed])
    n, p = X.shape
    X += np.outer(rng.choice([-1, 1], n), LEADING_VARIANCE**0.5 * truth[:, 0])
    errors = rng.standard_normal((n // 10, p)) * (rng.random((n // 10, p)) < share)
    errors *= LEADING_VARIANCE**0.5 / np.linalg.norm(errors, axis=1, keepdims=True)
    X[-len(errors) :] = errors + rng.standard_normal(errors.shape)
    return X, truth


def rescaled(X: np.ndarray) -> np.ndarray:
    centred = X - np.median(X, axis=0)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def growth(quick: bool) -> Iterator[Row]:
    """Ten times the features, at a weight that keeps about the same variables."""
    sizes = [(30, 100), (30, 200)] if quick else [(500, 2000), (500, 20_000)]
    tables = [spca.spiked_data(n, p, K, snr=30, nonzeros=NONZEROS, seed=0)[0] for n, p in sizes]
    for method in ("proximal", "admm"):

        def seconds_per_pass(X: np.ndarray, method: str = method) -> float:
            result = spca.solve(spca.geometric_pca(X, K, penalty=spca.L1(3)), method)
            return result.trace.cpu_time[-1] / result.trace.passes[-1]

        few, many = (median(seconds_per_pass(X) for _ in range(1 if quick else 3)) for X in tables)
        detail = f"{1e3 * few:.1f} ms, {1e3 * many:.1f} ms"
        yield Row(f"{method}, 10 times the features: time per pass", many / few, detail, at_most=12)
        few, many = (peak_bytes(partial(seconds_per_pass, X)) / 2**20 for X in tables)
        detail = f"{few:.1f} MiB, {many:.1f} MiB"
        yield Row(f"{method}, 10 times the features: memory", many / few, detail, at_most=12)
