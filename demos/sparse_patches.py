"""Robust sparse PCA of image patches: the objective against CPU time.

The problem is Huber's loss with `SmoothL1` and ten components, on 8000 patches of 10×10 pixels from
scikit-learn's photograph china.jpg. `mm` and pymanopt's two best optimizers leave one start,
with the same hand-derived gradient and Hessian, on one thread.
"""

import warnings

from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import stiefel_spca as spca
from support.common import parser, save_figure, save_rows
from support.main_job import Setting, patches, rows, weight_of

LABELS = {
    "mm": "stiefel_spca: mm",
    "conjugate-gradient": "pymanopt: conjugate gradient",
    "trust-regions": "pymanopt: trust regions",
}


def main() -> None:
    arguments = parser(__doc__).parse_args()
    side, count, k = (2, 200, 2) if arguments.quick else (10, 8000, 10)
    setting = Setting("patches", rows(patches("china", side, count)), k)
    problem = spca.huber_pca(setting.X, k, penalty=spca.SmoothL1(weight_of(setting)))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        results = {name: spca.solve(problem, name, max_seconds=30) for name in LABELS}

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    ax, table = figure.subplots(), []
    for name, result in results.items():
        seconds, costs = result.trace.cpu_time[1:], result.trace.cost[1:]
        (line,) = ax.plot(seconds, costs, label=f"{LABELS[name]}, {seconds[-1]:.2g} s")
        marker = "o" if result.converged else "x"
        ax.plot(seconds[-1], costs[-1], marker, color=line.get_color())
        table += [
            {"method": name, "seconds": t, "cost": c} for t, c in zip(seconds, costs, strict=True)
        ]
    ax.set(xscale="log", xlabel="CPU seconds; a dot marks convergence", ylabel="objective")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_title(f"Huber's loss with sparse loadings: {setting}")
    ax.legend(frameon=False)
    save_figure(figure, arguments.out, "sparse_patches")
    save_rows(table, arguments.out, "sparse_patches")


if __name__ == "__main__":
    main()
