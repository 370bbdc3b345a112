"""The average fraction of energy (AFE) against the number of samples, with no outliers.

The setting of Breloy et al. (2021): complex, p 100, k 10, SNR 10, with dense loadings and with
ten disjoint supports of 10. Penalty weights are read from the samples, never from the truth.
"""

from itertools import product

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

from support.common import parser, save_figure, save_rows
from support.recovery import PUBLISHED, Setting, draw_curves, measure, title

SAMPLE_COUNTS = (20, 35, 60, 100, 200, 400)
TRIALS, SNR = 20, 10


def main() -> None:
    arguments = parser(__doc__).parse_args()
    counts, trials = ((20, 100), 2) if arguments.quick else (SAMPLE_COUNTS, TRIALS)
    settings = [Setting(n=n, sparse=sparse) for sparse, n in product((False, True), counts)]
    if arguments.quick:
        settings = [setting.shrunk() for setting in settings]
    records = [
        row for s in tqdm(settings, unit=" settings") for row in measure(s, PUBLISHED, trials)
    ]

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for ax, sparse in zip(axes, (False, True), strict=True):
        draw_curves(ax, (row for row in records if row["sparse"] == sparse), "n")
        if not sparse:
            n, (p, k) = np.geomspace(counts[0], counts[-1]), (settings[0].p, settings[0].k)
            bound = 1 - (p - k) * (1 + SNR) / (n * SNR**2)
            ax.plot(n, bound, "k--", linewidth=1, label="Cramér-Rao bound, to first order")
            ax.legend(handles=ax.lines[-1:], loc="lower right")
        ax.set(
            xscale="log", xlabel="samples n", title=f"{'sparse' if sparse else 'dense'} loadings"
        )
        ax.set_xticks(counts, map(str, counts))
        ax.minorticks_off()
    axes[0].set_ylabel("AFE")
    axes[1].legend(loc="lower right")
    figure.suptitle(title(settings[0], trials), fontsize="medium")
    save_figure(figure, arguments.out, "afe_samples")
    save_rows(records, arguments.out, "afe_samples")


if __name__ == "__main__":
    main()
