"""Sparse PCA by false discovery rate (Machkour, Breloy, Muma, Palomar and Pascal, 2024).

trex_rates: the first component's FDR and TPR on their factor model (n = 50, p = 100, five true
variables), against the SNR and against the target, beside PCA and sparse PCA at fixed cardinality.

trex_classes: four classes that differ in 10 of 150 variables, 60 samples, as seen by PCA, by PCA
of those 10 alone (the oracle), and by T-Rex.

Both use the method as published, with `confirm=False`.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import stiefel_spca as spca
from stiefel_spca.plots.style import COLOURS, line_style
from support.common import parser, save_figure, save_rows
from support.selection import Array, factor_model, proportions, rates

FDR = 0.1
CARDINALITIES = {"sparse PCA, 5 non-zeros (the truth)": 5, "sparse PCA, 10 non-zeros": 10}
CLASSES = np.repeat(np.arange(4), 15)
INFORMATIVE = 10

Table = list[dict[str, Any]]


def principal_axes(X: Array, k: int) -> Array:
    return np.linalg.svd(X - X.mean(axis=0), full_matrices=False).Vh[:k].T


def score(loadings: Array, true: set[int]) -> tuple[float, float]:
    return proportions(np.flatnonzero(loadings.any(axis=1)).tolist(), true)


def measure_rates(snrs: Sequence[float], targets: Sequence[float], trials: int) -> Table:
    """Every method at each SNR with the usual target, and at 0 dB with each target."""
    scores = defaultdict(list)
    for trial in tqdm(range(trials), "factor model"):
        for snr in snrs:
            rng = np.random.default_rng(trial)
            X, (true, *_) = factor_model(rng, snr)
            rivals = {"PCA": principal_axes(X, 1)}
            for label, nonzeros in CARDINALITIES.items():
                problem = spca.geometric_pca(X, 1, penalty=spca.Cardinality(nonzeros))
                rivals[label] = spca.solve(problem).loadings
            seed = int(rng.integers(2**32))
            for target in targets if snr == 0 else [FDR]:
                published = spca.trex_pca(X, 1, fdr=target, confirm=False, seed=seed)
                found = {"T-Rex": published.loadings, **rivals}
                for method, loadings in found.items():
                    scores[method, snr, target].append(score(loadings, true))
    return [
        {"method": method, "snr_db": snr, "target": target, **rates(runs)}
        for (method, snr, target), runs in scores.items()
    ]


def draw_rates(table: Table, trials: int) -> Figure:
    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplots(2, 2, sharex="col", sharey="row")
    sweeps = [("snr_db", "target", FDR, "SNR (dB)"), ("target", "snr_db", 0, "target FDR")]
    for (top, bottom), (swept, held, value, label) in zip(axes.T, sweeps, strict=True):
        for index, method in enumerate(dict.fromkeys(row["method"] for row in table)):
            rows = [row for row in table if row["method"] == method and row[held] == value]
            x, fdr, error, tpr, target = (
                [row[key] for row in rows] for key in (swept, "fdr", "fdr_error", "tpr", "target")
            )
            top.errorbar(x, fdr, error, label=method, **line_style(index))
            bottom.plot(x, tpr, fillstyle="none", **line_style(index))
        top.plot(x, target, color="0.6", linewidth=1, zorder=0, label="target")
        bottom.set(xlabel=label, ylim=(0, 1.05))
    axes[0, 0].set(ylabel="false discovery rate", title=f"target {FDR}", ylim=(-0.03, 1))
    axes[0, 1].set(title="SNR 0 dB")
    axes[1, 0].set(ylabel="true positive rate")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.suptitle(f"First component of the factor model, {trials} trials")
    return figure


def four_classes(seed: int) -> tuple[Array, dict[str, Array]]:
    """Centred data, and each method's two loadings. Five variables carry each bit of the class."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((len(CLASSES), 150))
    X[:, :5] += np.where(CLASSES < 2, 1.6, -1.6)[:, None]
    X[:, 5:INFORMATIVE] += np.where(CLASSES % 2, 1.3, -1.3)[:, None]
    oracle = np.zeros((X.shape[1], 2))
    oracle[:INFORMATIVE] = principal_axes(X[:, :INFORMATIVE], 2)
    trex = spca.trex_pca(X, 2, fdr=FDR, confirm=False, seed=rng).loadings
    return X - X.mean(axis=0), {"PCA": principal_axes(X, 2), "oracle PCA": oracle, "T-Rex": trex}


def measure_classes(trials: int) -> Table:
    """FDP and TPP of the variables that either component uses: in the first trial, and the mean."""
    scores = defaultdict(list)
    for trial in tqdm(range(trials), "four classes"):
        for method, loadings in four_classes(trial)[1].items():
            scores[method].append(score(loadings, set(range(INFORMATIVE))))
    return [
        {"method": method, "fdp": runs[0][0], "tpp": runs[0][1], **rates(runs)}
        for method, runs in scores.items()
    ]


def draw_classes(table: Table, trials: int) -> Figure:
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    axes = figure.subplots(2, 3, sharex="row", sharey="row", height_ratios=(2.4, 1))
    X, found = four_classes(0)
    for (top, bottom), row in zip(axes.T, table, strict=True):
        loadings = found[row["method"]]
        scores = X @ (loadings * np.where(loadings[:INFORMATIVE].sum(axis=0) < 0, -1, 1))
        for label, marker in enumerate("os^D"):
            top.scatter(*scores[label == CLASSES].T, s=18, c=COLOURS[label], marker=marker)
        top.set_title(
            f"{row['method']}: FDP {row['fdp']:.2f}, TPP {row['tpp']:.2f}\n"
            f"mean of {trials} trials: {row['fdr']:.2f}, {row['tpr']:.2f}",
            fontsize=10,
        )
        top.set_xlabel("first score")
        bottom.axvspan(-0.5, INFORMATIVE - 0.5, color="0.88")
        bottom.vlines(range(len(loadings)), 0, np.linalg.norm(loadings, axis=1), COLOURS[0], lw=1)
        bottom.set_xlabel("variable (the informative are shaded)")
    axes[0, 0].set_ylabel("second score")
    axes[1, 0].set_ylabel("size of loadings")
    return figure


def main() -> None:
    arguments = parser(__doc__).parse_args()
    # A component lost in noise selects nothing, which the rates record.
    warnings.filterwarnings("ignore", "component .* selects nothing")
    trials = 3 if arguments.quick else 200
    snrs = (-10, 0, 10) if arguments.quick else (-10, -7, -5, 0, 5, 10)
    targets = (FDR, 0.3) if arguments.quick else (0.05, FDR, 0.2, 0.3, 0.5)
    for name, table, draw in (
        ("trex_rates", measure_rates(snrs, targets, trials), draw_rates),
        ("trex_classes", measure_classes(trials), draw_classes),
    ):
        save_rows(table, arguments.out, name)
        save_figure(draw(table, trials), arguments.out, name)


if __name__ == "__main__":
    main()
