"""The defaults of `robust_pca` on ordinary real tables: rates, faults, fills and corrupt cells.

Every fit is scaled, with the k that `choose_components` finds. Without --data it takes the tables
that come with scikit-learn, and the targets do not apply.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.metrics import roc_auc_score

import stiefel_spca as spca
from support.measure import Row
from support.recovery import Array


def read(path: Path) -> dict[str, Array]:
    with np.load(path) as file:
        return {name: file[name] for name in file if "__" not in name}


def chosen(X: Array) -> int:
    return spca.choose_components(X, robust=True, scale=True, missing="fit").k or 1


def fitted(X: Array, k: int, **options: Any) -> spca.Result:
    missing = "fit" if np.isnan(X).any() else "refuse"
    return spca.solve(spca.robust_pca(X, k, scale=True, missing=missing, **options))


def held_out(X: Array, k: int) -> list[float]:
    fold = np.random.default_rng(0).permutation(len(X)) % 3
    fits = [fitted(X[fold != f], k) for f in range(3)]
    return [
        sum(fit.outliers(X[fold == f], rate).flagged.sum() for f, fit in enumerate(fits)) / len(X)
        for rate in (0.025, 0.001)
    ]


def catches_a_sensor(X: Array, k: int) -> bool:
    """One column is ten deviations off in a fifth of the rows."""
    rng, Y = np.random.default_rng(3), X.copy()
    bad, column = rng.permutation(len(X)) < 0.2 * len(X), rng.integers(X.shape[1])
    Y[bad, column] += 10 * X[:, column].std()
    return bool(fitted(Y, k).outliers(Y).flagged[bad].mean() > 0.9)


def fill_error(X: Array, share: float) -> float:
    """The root mean square error in hidden cells, in standard deviations of their columns."""
    Y = np.where(hidden := np.random.default_rng(1).random(X.shape) < share, np.nan, X)
    return float(
        np.sqrt(np.mean(((fitted(Y, chosen(Y)).impute(Y) - X) / X.std(axis=0))[hidden] ** 2))
    )


def cell_errors(X: Array, k: int) -> list[float]:
    """Untouched cells that are flagged, and cells moved by six deviations that are missed."""
    rng = np.random.default_rng(2)
    bad = rng.random(X.shape) < 0.03
    Y = X + bad * 6 * X.std(axis=0) * rng.choice([-1, 1], X.shape)
    sound, found = (fitted(Z, k, cells=True).outlying_cells(Z) for Z in (X, Y))
    return [sound.mean(), 1 - found[bad].mean()]


def run(quick: bool, tables: Path | None = None, anomalies: Path | None = None) -> Iterator[Row]:
    loaders = [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer][
        : 1 if quick else 3
    ]
    every = read(tables).values() if tables else [load().data for load in loaders]
    cases = [(X, chosen(X)) for X in every]
    usual, rare = np.median([held_out(*case) for case in cases], axis=0)
    yield Row("held-out rows flagged at 0.025, median", usual, "at least 0.015", at_most=0.05)
    yield Row("the same at 0.001", rare, at_most=0.015)
    dominated = sum((fitted(*case).loadings[:, 0] ** 2).max() > 0.5 for case in cases)
    yield Row(f"tables of {len(cases)} with one column over half of PC1", dominated, at_most=0)
    caught = sum(catches_a_sensor(*case) for case in cases)
    yield Row("tables where the faulty sensor is caught", caught, at_least=22)
    tenth, third = ([fill_error(X, share) for X in every] for share in (0.1, 0.3))
    yield Row("error of the fill, 10% hidden, median", np.median(tenth), at_most=0.65)
    yield Row("the same, worst", max(tenth), at_most=1.0)
    yield Row("error of the fill, 30% hidden, median", np.median(third), at_most=0.72)
    flagged, missed = np.median([cell_errors(*case) for case in cases], axis=0)
    yield Row("untouched cells flagged, median", flagged, at_most=0.015)
    yield Row("planted cells missed, median", missed, at_most=0.1)
    if anomalies:
        areas, labels = [], np.load(anomalies)
        for name, X in read(anomalies).items():
            check = fitted(X, chosen(X)).outliers(X)
            away = check.orthogonal_distances / (check.orthogonal_limit or 1)
            excess = np.maximum(check.score_distances / check.score_limit, away)
            areas.append(roc_auc_score(labels[f"{name}__y"], excess))
        yield Row("ROC AUC on labelled anomalies, mean", np.mean(areas), at_least=0.812)
