"""Simulated outliers that share a cause, and ROBPCA from R's rrcov as a rival on them."""

import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.linalg import subspace_angles
from scipy.stats import median_abs_deviation

from support.recovery import Array

LOST = 30  # degrees
_HIGH = np.r_[17, 13.5, 8, 3, 1, np.arange(95, 0, -1) / 1000]
_LOW = np.array([8.0, 4, 2, 1])


class Kind(NamedTuple):
    """Normal inliers along the coordinate axes, and what sets the outliers apart."""

    variances: Array
    k: int
    shift: dict[int, float]  # along some axes, counted from 0
    spread: float | None = 1.0  # relative to that of the inliers; None for N(0, I)

    def draw(self, share: float, seed: int, n: int = 100) -> tuple[Array, Array]:
        """The rows, outliers first, and the true axes."""
        noise = np.random.default_rng(seed).standard_normal((n, len(self.variances)))
        X, bad = noise * np.sqrt(self.variances), round(share * n)
        X[:bad] = noise[:bad] if self.spread is None else X[:bad] * self.spread
        for axis, size in self.shift.items():
            X[:bad, axis] += size
        return X, np.eye(len(self.variances), self.k)


# After Hubert, Rousseeuw and Vanden Branden (2005).
KINDS = {
    "orthogonal": Kind(_HIGH, 5, {5: 10}),
    "orthogonal, near": Kind(_HIGH, 5, {5: 4}),
    "tight, of ordinary length": Kind(_HIGH, 5, {5: 6.5}, 0.1),
    "tight and far": Kind(_HIGH, 5, {5: 20}, 0.1),
    "bad leverage": Kind(_HIGH, 5, {0: 15, 5: 15}),
    "bad leverage, weak axis": Kind(_HIGH, 5, {4: 20, 5: 5}),
    "good leverage": Kind(_HIGH, 5, {4: 20}),
    "scattered": Kind(_HIGH, 5, {}, None),
    "shifted, p 4": Kind(_LOW, 3, {3: 10}),
    "tight, p 4": Kind(_LOW, 3, {3: 10}, 15**-0.5),
}


def sparse_blocks(p: int, block: int, share: float, seed: int, n: int = 100) -> tuple[Array, Array]:
    """Two correlated blocks of variables (Hubert, Reynkens, Schmitt and Verdonck, 2016).

    It returns the rows, outliers first, and the true loadings.
    """
    rng = np.random.default_rng(seed)
    correlations, deviations, truth = np.eye(p), np.full(p, 2.0), np.zeros((p, 2))
    for j, (correlation, deviation) in enumerate([(0.9, 10), (0.5, 5)]):
        own = slice(j * block, (j + 1) * block)
        correlations[own, own] = correlation + (1 - correlation) * np.eye(block)
        deviations[own], truth[own, j] = deviation, block**-0.5
    X = rng.standard_normal((n, p)) @ np.linalg.cholesky(correlations).T * deviations
    X, bad = X + rng.standard_normal((n, p)), round(share * n)
    mean = 25 * np.r_[0, -4, 4, 2, 0, 4, -4, 2, np.resize([3, -3], p - 8)]
    X[:bad] = mean + np.sqrt(20) * rng.standard_normal((bad, p))
    return X, truth


def angle(loadings: Array, truth: Array) -> float:
    """The largest principal angle between two subspaces, in degrees."""
    return float(np.degrees(subspace_angles(loadings, truth).max()))


_ROBPCA = """
suppressMessages(library(rrcov)); set.seed(1)
given <- commandArgs(TRUE); size <- as.integer(given[2:5])
tables <- array(readBin(given[1], "double", prod(size[1:3])), size[1:3])
fit <- function(i) PcaHubert(t(tables[, , i]), size[4], kmax = 10, alpha = 0.5, mcd = FALSE)
invisible(PcaHubert(matrix(rnorm(200), 20), 2, mcd = FALSE))
seconds <- system.time(fits <- lapply(seq_len(size[3]), fit))
writeBin(c(seconds[[1]] + seconds[[2]], sapply(fits, function(f) c(getLoadings(f)))), given[1])
"""


@cache
def has_robpca() -> bool:
    """Whether R and its package rrcov are installed."""
    probe = ["Rscript", "-e", "quit(status = !nzchar(system.file(package = 'rrcov')))"]
    return bool(shutil.which("Rscript")) and not subprocess.run(probe, check=False).returncode


def robpca(tables: list[Array], k: int) -> tuple[Array, float]:
    """The loadings of `PcaHubert` for tables of one shape, and its CPU seconds for each.

    It runs at its highest breakdown, α 0.5. The time leaves out R's start and its first call.
    """
    n, p = tables[0].shape
    with TemporaryDirectory() as folder:
        path, script = Path(folder) / "numbers", Path(folder) / "robpca.R"
        np.array(tables, float).tofile(path)
        script.write_text(_ROBPCA, encoding="utf-8")
        subprocess.run(["Rscript", script, path, *map(str, (p, n, len(tables), k))], check=True)
        numbers = np.fromfile(path)
    return numbers[1:].reshape(len(tables), k, p).mT, numbers[0] / len(tables)


class Trial(NamedTuple):
    """Rows to fit with k components, and new rows to be judged by that fit."""

    rows: Array
    new: Array
    k: int
    scale: bool


# `PcaHubert` flags only its own rows, so new ones are held to its model and its two cut-offs.
_ROBPCA_FLAGS = """
suppressMessages(library(rrcov)); set.seed(1); options(warn = -1)
given <- commandArgs(TRUE); input <- file(given[1], "rb"); output <- file(given[2], "wb")
failed <- function(e) { message("ROBPCA failed on a table, and flags nothing"); rep(0, size[2]) }
while (length(size <- readBin(input, "double", 4))) {
    rows <- matrix(readBin(input, "double", size[1] * size[3]), size[1], byrow = TRUE)
    new <- matrix(readBin(input, "double", size[2] * size[3]), size[2], byrow = TRUE)
    writeBin(tryCatch({
        fit <- PcaHubert(rows, size[4], kmax = max(size[4], 10), alpha = as.double(given[3]))
        new <- sweep(new, 2, getCenter(fit)); scores <- new %*% getLoadings(fit)
        within <- sqrt(scores^2 %*% (1 / getEigenvalues(fit)))
        away <- sqrt(rowSums((new - scores %*% t(getLoadings(fit)))^2))
        as.double(within > fit@cutoff.sd | away > fit@cutoff.od)
    }, error = failed), output)
}
close(output)
"""


def robpca_flags(trials: list[Trial], alpha: float) -> list[Array]:
    """Which new rows `PcaHubert` flags. A scale is the MAD or, where that is 0, the deviation."""
    with TemporaryDirectory() as folder:
        script, given, found = (Path(folder) / name for name in ("flags.R", "given", "found"))
        with given.open("wb") as file:
            for rows, new, k, scale in trials:
                mads = median_abs_deviation(rows, scale="normal")
                scales = np.where(mads > 0, mads, rows.std(axis=0) + 1e-300) if scale else 1
                np.array([len(rows), len(new), rows.shape[1], k], float).tofile(file)
                (np.concatenate([rows, new]) / scales).astype(float).tofile(file)
        script.write_text(_ROBPCA_FLAGS, encoding="utf-8")
        subprocess.run(["Rscript", script, given, found, str(alpha)], check=True)
        flags = np.fromfile(found) > 0
    return np.split(flags, np.cumsum([len(trial.new) for trial in trials])[:-1])
