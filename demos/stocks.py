"""The correlations of daily stock returns, raw and with three leading components removed.

Ordinary components load on every stock, so removing them removes the market and distorts the
sectors too. Sparse components name the few that they remove; T-Rex, as published, keeps
nearly all over years of returns. Matrices are ordered by average-linkage clustering.

--data takes a CSV of daily returns: a header, dates in the first column, then a column per stock.
The 20 stocks of `skfolio.datasets.load_sp500_dataset()` (compiled by the skfolio developers) are
such a set, after `.pct_change().loc["2018":].to_csv(PATH)`. Without it, a market is simulated.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage
from tqdm import tqdm

import stiefel_spca as spca
from stiefel_spca.cli.tables import read_table
from stiefel_spca.plots.style import LITERAL
from support.common import parser, reading, save_figure, save_rows
from support.selection import Array

COMPONENTS = 3
NONZEROS = 5
FDR = 0.1


def read_returns(path: Path) -> tuple[list[str], Array]:
    table = read_table(path)
    for line in table.account():
        print(line)
    names, returns = table.variables, table.values
    if len(names) <= NONZEROS:
        raise ValueError(f"it has {len(names)} stocks after the dates; pass over {NONZEROS}")
    return names, returns


def simulated_market(days: int) -> tuple[list[str], Array]:
    """Twenty stocks in four sectors, moved by the market, their sector and their own news."""
    rng = np.random.default_rng(0)
    sector = np.repeat(np.arange(4), 5)
    moves = rng.normal(0, (2.0, 1.5, 1.0, 0.7), (days, 4))[:, sector]
    returns = rng.standard_normal((days, 1)) + moves + rng.standard_normal((days, len(sector)))
    return [f"{'ABCD'[s]}{i % 5 + 1}" for i, s in enumerate(sector)], returns / 100


def correlations_without(X: Array, loadings: Array) -> Array:
    """The correlations of centred X once the span of the loadings is projected out."""
    residual = X - X @ loadings @ np.linalg.pinv(loadings)
    sizes = np.linalg.norm(residual, axis=0)
    # A stock that is a component by itself leaves only rounding, which correlates with nothing.
    residual /= np.where(sizes > 1e-10 * sizes.max(), sizes, np.inf)
    return residual.T @ residual


def clustered(correlations: Array) -> Array:
    distances = np.maximum(1 - correlations[np.triu_indices_from(correlations, 1)], 0)
    return leaves_list(linkage(distances, "average", optimal_ordering=True))


def find_components(X: Array) -> dict[str, Array]:
    sparse = spca.geometric_pca(X, COMPONENTS, penalty=spca.Cardinality(NONZEROS))
    methods = {
        "raw": lambda: np.zeros((X.shape[1], 0)),
        "PCA": lambda: spca.solve(spca.geometric_pca(X, COMPONENTS)).loadings,
        "sparse PCA": lambda: spca.solve(sparse).loadings,
        "T-Rex": lambda: spca.trex_pca(X, COMPONENTS, fdr=FDR, confirm=False, seed=0).loadings,
    }
    return {method: find() for method, find in tqdm(methods.items(), "components")}


def main() -> None:
    options = parser(__doc__, data="a CSV of daily returns")
    arguments = options.parse_args()
    with reading(options, arguments.data):
        if arguments.data:
            source, (names, X) = arguments.data.name, read_returns(arguments.data)
        else:
            source = "a simulated stand-in, not real stocks"
            names, X = simulated_market(150 if arguments.quick else 1250)
        found = find_components(X)

    figure = Figure(figsize=(9.5, 9), layout="constrained")
    table = []
    for ax, (method, loadings) in zip(figure.subplots(2, 2).flat, found.items(), strict=True):
        correlations = correlations_without(X - X.mean(axis=0), loadings)
        order = clustered(correlations)
        image = ax.imshow(correlations[np.ix_(order, order)], cmap="RdBu_r", vmin=-1, vmax=1)
        labels = [names[i] for i in order]
        ax.set_xticks(range(len(order)), labels, rotation=90, fontsize=7, **LITERAL)
        ax.set_yticks(range(len(order)), labels, fontsize=7, **LITERAL)
        sizes = ", ".join(map(str, np.count_nonzero(loadings, axis=0)))
        ax.set_title(f"{method} removed ({sizes} stocks)" if sizes else method, fontsize=11)
        table += [
            {
                "method": method,
                "row": names[i],
                "column": names[j],
                "correlation": correlations[i, j],
            }
            for i in order
            for j in order
        ]
    figure.colorbar(image, ax=figure.axes, shrink=0.5, label="correlation")
    figure.suptitle(f"{len(X)} daily returns of {len(names)} stocks: {source}", **LITERAL)
    save_rows(table, arguments.out, "stocks")
    save_figure(figure, arguments.out, "stocks")


if __name__ == "__main__":
    main()
