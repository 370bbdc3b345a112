"""A stochastic solver of ten lines races R-ProxSGD and R-ProxSPB by passes over the data.

The problem is sparse PCA of a tall table, as in docs/comparing.md. All methods take the same step,
and the stochastic ones the same size of batch. ManPG, which reads every row in each step, is drawn
for scale.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import stiefel_spca as spca
from stiefel_spca.plots.convergence import share_legend
from support.common import parser, save_figure, save_rows
from support.recovery import Array

K, SNR, WEIGHT = 3, 2, 0.1
STEP = 1 / (2 * (1 + SNR))  # 1/L, as the largest variance is 1 + SNR
PASSES = 30  # about how long each run lasts


def svrg(problem: spca.Problem, point: Array, step: float, size: int) -> Iterator[Array]:
    """ManPG's steps along a batch's gradient, corrected at an anchor (Johnson and Zhang, 2013)."""
    rng, gradient = np.random.default_rng(0), problem.smooth_gradient
    while True:
        anchor, full = point, gradient(point)
        for _ in range(problem.n_samples // size // 4):
            rows = rng.choice(problem.n_samples, size, replace=False)
            estimate = full + gradient(point, rows=rows) - gradient(anchor, rows=rows)
            direction, _ = problem.proximal_direction(point, step, gradient=estimate)
            point = problem.manifold.retraction(point, direction)
            yield point


def sparse_pca(n: int, p: int, seed: int) -> spca.Problem:
    X, _ = spca.spiked_data(n, p, K, snr=SNR, nonzeros=p // 5, seed=seed)
    return spca.geometric_pca(X, K, penalty=spca.L1(WEIGHT))


def main() -> None:
    arguments = parser(__doc__).parse_args()
    n, p, size, instances = (1600, 15, 100, 1) if arguments.quick else (20_000, 100, 200, 7)
    batches = n // size  # in one pass
    shared = {"step": STEP, "batch_size": size}
    methods = {
        "mine (SVRG)": (
            svrg,
            {"step": STEP, "size": size, "max_iterations": PASSES * batches // 6},
        ),
        "R-ProxSGD": ("r-proxsgd", shared | {"max_iterations": PASSES * batches}),
        "R-ProxSPB": ("r-proxspb", shared | {"max_iterations": PASSES * batches // 3}),
        "ManPG": ("manpg", {"step": STEP, "max_iterations": PASSES}),
    }
    build = partial(sparse_pca, n, p)
    study = spca.study(build, [{}], methods, instances=instances, start="random", progress=True)
    print(study)
    figure = Figure(figsize=(9.5, 3.7), layout="constrained")
    for ax, y in zip(figure.subplots(1, 2), ["gap", "stationarity"], strict=True):
        study.plot(ax, x="passes", y=y)
    share_legend(figure)
    save_figure(figure, arguments.out, "stochastic")
    save_rows(study.records, arguments.out, "stochastic")


if __name__ == "__main__":
    main()
