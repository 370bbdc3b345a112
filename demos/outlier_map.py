"""Outlier maps of the octane spectra: distance within against distance from the subspace, k 2.

Six of the 39 gasoline samples (25, 26 and 36 to 39) hold added alcohol. Least squares and Huber's
loss spend a component on them, and so hide them; `robust_pca` does not. Its residuals then show
which wavelengths raise the alarm.

--data takes a CSV of the near-infrared spectra of Esbensen, Schönkopf and Midtgaard (1994), which
are `octane` in the R package rrcov: `write.csv(octane, PATH)`. It needs a header and a row per
sample, in their order; columns without a digit in their name are left out. Without it, similar
spectra are simulated.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import stiefel_spca as spca
from stiefel_spca.cli.tables import read_table
from stiefel_spca.plots.style import COLOURS
from support.common import parser, reading, save_figure, save_rows
from support.recovery import Array

K = 2
SAMPLES = 39
WITH_ALCOHOL = np.isin(np.arange(1, SAMPLES + 1), [25, 26, 36, 37, 38, 39])
FITS = {"least squares": spca.geometric_pca, "Huber": spca.huber_pca, "robust_pca": spca.robust_pca}


def read_spectra(path: Path) -> Array:
    table = read_table(path)
    spectra = table.values[:, [any(map(str.isdigit, name)) for name in table.names or ()]]
    if not spectra.size:
        raise ValueError("it has no column with a wavelength in its name; add the header")
    if len(spectra) != SAMPLES:
        raise ValueError(f"it has {len(spectra)} samples under its header; pass all {SAMPLES}")
    return spectra


def simulated_spectra() -> Array:
    """Mixtures of four smooth bands, and a fifth band in the samples with alcohol."""
    rng = np.random.default_rng(0)
    peaks = np.array([[0.2], [0.65], [0.4], [0.1], [0.85]])
    bands = np.exp(-(((np.linspace(0, 1, 226) - peaks) / 0.06) ** 2))
    amounts = 5 + rng.normal(size=(SAMPLES, 5)) * [1, 0.5, 0.1, 0.05, 0]
    amounts[WITH_ALCOHOL, 4] += rng.uniform(3, 5, WITH_ALCOHOL.sum())
    return amounts @ bands + 0.01 * rng.normal(size=(SAMPLES, 226))


def main() -> None:
    options = parser(__doc__, data="CSV of the octane spectra")
    arguments = options.parse_args()
    with reading(options, arguments.data):
        spectra = simulated_spectra() if arguments.data is None else read_spectra(arguments.data)

    figure = Figure(figsize=(10, 7.5), layout="constrained")
    *maps, below = figure.subplots(2, 2).flat
    records, numbers = [], range(1, SAMPLES + 1)
    for ax, (name, factory) in zip(maps, FITS.items(), strict=True):
        result = spca.solve(factory(spectra, K))
        check = result.outliers(spectra)
        check.plot(ax, labels=numbers)
        distances = check.score_distances, check.orthogonal_distances
        rings = {"color": "black", "fillstyle": "none", "markersize": 9, "label": "with alcohol"}
        ax.plot(*(values[WITH_ALCOHOL] for values in distances), "o", **rings)
        ax.set_title(f"{name} flags {check.flagged[WITH_ALCOHOL].sum()} of the 6 with alcohol")
        ax.legend(loc="best", fontsize="small")
        records += [
            {
                "method": name,
                "sample": i,
                "alcohol": int(a),
                "flagged": int(f),
                "within": s,
                "from": d,
            }
            for i, a, f, s, d in zip(numbers, WITH_ALCOHOL, check.flagged, *distances, strict=True)
        ]
    for residuals, flagged in zip(result.residuals(spectra), check.flagged, strict=True):
        below.plot(residuals, color=COLOURS[int(flagged)], linewidth=0.8)
    below.set(xlabel="wavelength, by its number", ylabel="residual")
    below.set_title(f"what {name} leaves of each spectrum")
    source = (
        "Simulated stand-in for the octane spectra" if arguments.data is None else "Octane spectra"
    )
    figure.suptitle(f"{source}, k {K}")
    save_figure(figure, arguments.out, "outlier_map")
    save_rows(records, arguments.out, "outlier_map")


if __name__ == "__main__":
    main()
