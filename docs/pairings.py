"""Write pairings.md beside this file, by building every fit with every option."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import scipy.sparse

import stiefel_spca as spca
from stiefel_spca.models.problem import model_of
from stiefel_spca.solvers.methods import METHODS, suitable_methods

N, P, K = 24, 5, 2
X = spca.spiked_data(N, P, K, seed=0)[0]
FIELDS = {f: spca.spiked_data(N, P, K, field=f, seed=0)[0] for f in ("complex", "quaternion")}

FITS: dict[str, Callable[..., spca.Problem]] = {
    "geometric": spca.geometric_pca,
    "Huber": spca.huber_pca,
    "robust": spca.robust_pca,
    "Gaussian": spca.probabilistic_pca,
    "Student": partial(spca.probabilistic_pca, model="student"),
    "hetero&shy;scedastic": partial(spca.probabilistic_pca, model="heteroscedastic"),
    "ℓ1": spca.l1_pca,
    "elastic net": spca.elastic_net_pca,
}
COSTS: dict[str, Callable[..., spca.Problem]] = {
    "quadratic": partial(spca.quadratic_problem, -X.T @ X, K),
    "custom": partial(spca.custom_problem, lambda U: -((X @ U) ** 2).sum(), P, K),
}
DATA: dict[str, dict[str, Any]] = {
    **{name: {"X": data} for name, data in FIELDS.items()},
    "single precision": {"X": X.astype("f")},
    "sparse matrix": {"X": scipy.sparse.csr_array(X)},
    "Dask array": {"X": dask.array.from_array(X)},
    "`Covariance`": {"X": spca.Covariance(np.cov(X.T))},
    "`scale`": {"scale": True},
    "`sample_weight`": {"sample_weight": 1 + np.arange(N) % 2},
    '`missing="fit"`': {"X": np.where(np.eye(N, P), np.nan, X), "missing": "fit"},
    "`cells`": {"cells": True},
    "`inlier_fraction`": {"inlier_fraction": 0.75},
}
PENALTIES = {
    "`SmoothL1`": spca.SmoothL1(0.1),
    "`SmoothL21`": spca.SmoothL21(0.1),
    "`SmoothL0`": spca.SmoothL0(0.1),
    "`Langevin`": spca.Langevin(np.eye(P, K), 0.1),
    "`Bingham`": spca.Bingham(np.eye(P, K), 0.1),
    "`L1`": spca.L1(0.1),
    "`L1`, non-negative": spca.L1(0.1, nonnegative=True),
    "`L21`": spca.L21(0.1),
    "`L1` of a map": spca.L1(0.1).of(np.eye(P)),
    "`GroupL1`": spca.GroupL1(0.1, np.arange(P) // 2),
    "`Cardinality`": spca.Cardinality(2),
    "`Cardinality`, non-negative": spca.Cardinality(2, nonnegative=True),
    "`Cardinality`, rows": spca.Cardinality(3, rows=True),
}
KINDS = {"N": None, "S": spca.SmoothL1(0.1), "E": spca.L1(0.1), "C": spca.Cardinality(2)}
KINDS["M"] = PENALTIES["`L1` of a map"]

INTRODUCTION = """\
<!-- Written by docs/pairings.py; run that to bring it up to date. -->

# What goes together

Each column is a fit: `geometric_pca`, `huber_pca`, `robust_pca`, the three models of
`probabilistic_pca`, `l1_pca`, `elastic_net_pca`, `quadratic_problem` and `custom_problem`. A ✓
means that it takes that data, option or penalty, and a dash that it refuses it. The last two take
no samples.

A solver's cell lists the kinds of penalty under which it solves that fit: **N**one, **S**mooth
(`SmoothL1`), **E**xact (`L1`), a **C**ount (`Cardinality`) or an exact one on a **M**ap
(`L1.of`). `"auto"` picks one that does.

Each row was tried alone, on a real array. A few pairs of rows are refused too, with a message that
names them; non-negative loadings, for one, need real data.
"""


def built(fit: str, **options: Any) -> spca.Problem | None:
    """The problem, or None if it is refused."""
    try:
        return COSTS[fit](**options) if fit in COSTS else FITS[fit](**{"X": X, "k": K} | options)
    except (ValueError, TypeError):
        return None


def page() -> str:
    """The text of pairings.md."""
    fits = [*FITS, *COSTS]
    rows = [["", *fits], ["---"] + [":-:"] * len(fits), ["**Data**"]]
    with warnings.catch_warnings(action="ignore"):
        for name, options in DATA.items():
            rows.append([name, *("✓" if built(fit, **options) else "–" for fit in FITS)])
        rows.append(["**Penalties**"])
        for name, penalty in PENALTIES.items():
            rows.append([name, *("✓" if built(fit, penalty=penalty) else "–" for fit in fits)])
        problems = [{kind: built(fit, penalty=q) for kind, q in KINDS.items()} for fit in fits]
    rows.append(["**Solvers**"])
    for method in METHODS:
        cells = (
            "".join(
                kind for kind, q in of_fit.items() if q and method in suitable_methods(model_of(q))
            )
            for of_fit in problems
        )
        rows.append([f"`{method}`", *(cell or "–" for cell in cells)])
    padded = (row + [""] * (1 + len(fits) - len(row)) for row in rows)
    return INTRODUCTION + "\n" + "".join(f"| {' | '.join(row)} |\n" for row in padded)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
