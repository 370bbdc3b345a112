"""Sparse, piecewise-constant loadings of the octane spectra, beside those of PCA; k 3.

The sparse fused lasso penalises the loadings and their differences along the wavelengths. Each
component then reads as a few bands, most of them flat.

--data takes the CSV that `outlier_map` describes. Without it, similar spectra are simulated.
"""

import numpy as np
from matplotlib.figure import Figure

import stiefel_spca as spca
from outlier_map import read_spectra, simulated_spectra
from stiefel_spca.plots.style import COLOURS
from support.common import parser, reading, save_figure, save_rows
from support.differences import differences, with_unit_variance

K, SPARSITY, FUSION = 3, 0.005, 0.15
NANOMETRES = 1102, 1552  # of the first column and the last


def main() -> None:
    options = parser(__doc__, data="CSV of the octane spectra")
    arguments = options.parse_args()
    with reading(options, arguments.data):
        spectra = simulated_spectra() if arguments.data is None else read_spectra(arguments.data)
    X = with_unit_variance(spectra)
    steps = differences(X.shape[1])
    penalties = {"PCA": None, "sparse fused lasso": spca.L1(SPARSITY) + spca.L1(FUSION).of(steps)}

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    columns = figure.subplots(K, 2, sharex=True, sharey=True).T
    wavelengths, records = np.linspace(*NANOMETRES, X.shape[1]), []
    for axes, colour, (name, penalty) in zip(columns, COLOURS, penalties.items(), strict=False):
        result = spca.solve(spca.geometric_pca(X, K, penalty=penalty))
        changes = steps @ result.loadings if penalty is None else result.mapped(steps)
        share = result.transform(X).var(axis=0).sum()  # of a total of 1
        axes[0].set_title(f"{name}: the three hold {share:.0%} of the variance", fontsize=11)
        for j, ax in enumerate(axes):
            loadings = result.loadings[:, j]
            counts = {"zeros": np.sum(loadings == 0), "jumps": np.count_nonzero(changes[:, j])}
            ax.fill_between(wavelengths, loadings, step="mid", color=colour, alpha=0.2, linewidth=0)
            ax.step(wavelengths, loadings, where="mid", color=colour, linewidth=1.2)
            note = f"{counts['zeros']} zeros, {counts['jumps']} jumps"
            ax.text(0.99, 0.04, note, transform=ax.transAxes, ha="right", fontsize=9)
            ax.spines[["top", "right"]].set_visible(False)
            records.append({"method": name, "component": j + 1, "share_of_span": share, **counts})
        axes[-1].set_xlabel("wavelength (nm)")
    for j, ax in enumerate(columns[0], 1):
        ax.set_ylabel(f"loadings {j}")
    save_figure(figure, arguments.out, "fused")
    save_rows(records, arguments.out, "fused")


if __name__ == "__main__":
    main()
