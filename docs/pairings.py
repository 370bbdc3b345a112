"""Write pairings.md beside this file, by building every fit with every option."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import pandas as pd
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
    "heteroscedastic": partial(spca.probabilistic_pca, model="heteroscedastic"),
    "ℓ1": spca.l1_pca,
    "elastic net": spca.elastic_net_pca,
}
COSTS: dict[str, Callable[..., spca.Problem]] = {
    "quadratic": partial(spca.quadratic_problem, -X.T @ X, K),
    "custom": partial(spca.custom_problem, lambda U: -((X @ U) ** 2).sum(), P, K),
}
ALL = [*FITS, *COSTS]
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
    "`categories`": {"X": pd.DataFrame(X).assign(kind=["a", "b"] * (N // 2)), "categories": True},
}
PENALTIES = {
    "`SmoothL1`": spca.SmoothL1(0.1),
    "`SmoothL21`": spca.SmoothL21(0.1),
    "`SmoothL0`": spca.SmoothL0(0.1),
    "`Langevin`": spca.Langevin(np.eye(P, K), 0.1),
    "`Bingham`": spca.Bingham(np.eye(P, K), 0.1),
    "`L1`": spca.L1(0.1),
    "non-negative `L1`": spca.L1(0.1, nonnegative=True),
    "`L21`": spca.L21(0.1),
    "`L1` of a map": spca.L1(0.1).of(np.eye(P)),
    "`GroupL1`": spca.GroupL1(0.1, np.arange(P) // 2),
    "`Cardinality`": spca.Cardinality(2),
    "non-negative `Cardinality`": spca.Cardinality(2, nonnegative=True),
    "`Cardinality` of rows": spca.Cardinality(3, rows=True),
}
KINDS = {"N": None, "S": spca.SmoothL1(0.1), "E": spca.L1(0.1), "C": spca.Cardinality(2)}
KINDS["M"] = PENALTIES["`L1` of a map"]

INTRODUCTION = """\
<!-- Written by docs/pairings.py; run that to bring it up to date. -->

# What goes together

The fits are `geometric_pca`, `huber_pca`, `robust_pca`, three models of `probabilistic_pca`,
`l1_pca`, `elastic_net_pca`, `quadratic_problem` and `custom_problem`. The last two take no samples.
Each entry was tried alone. A few combinations are refused too, with a message that names them; for
example, non-negative loadings need real data.
"""
SOLVERS = """\
The letters give the kinds of penalty under which a method solves a fit: **N**one, **S**mooth
(`SmoothL1`), **E**xact (`L1`), a **C**ount (`Cardinality`) or an exact one on a **M**ap (`L1.of`).
"""


def built(fit: str, **options: Any) -> spca.Problem | None:
    """The problem, or None if it is refused."""
    try:
        return COSTS[fit](**options) if fit in COSTS else FITS[fit](**{"X": X, "k": K} | options)
    except (ValueError, TypeError):
        return None


def listed(fits: list[str], candidates: list[str]) -> str:
    """The fits in words, as the exceptions where those are fewer."""
    others = [fit for fit in candidates if fit not in fits]
    if not others:
        return "all"
    if len(others) < len(fits):
        return "all except " + ", ".join(others)
    return ", ".join(fits)


def grouped(values: dict[str, str]) -> dict[str, list[str]]:
    """The names that share each value."""
    groups = defaultdict(list)
    for name, value in values.items():
        groups[value].append(name)
    return groups


def table(heading: str, answers: dict[str, str]) -> str:
    """A table with one row for all the names that have the same answer."""
    rows = [f"| {', '.join(names)} | {answer} |\n" for answer, names in grouped(answers).items()]
    return f"| {heading} | Fits |\n|---|---|\n" + "".join(rows)


def taking(fits: list[str], **options: Any) -> str:
    """Which of the fits take these options."""
    return listed([fit for fit in fits if built(fit, **options)], fits)


def solved_by(method: str, suitable: dict[str, dict[str, list[str]]]) -> str:
    """Which fits the method solves, under which kinds of penalty."""
    letters = {
        fit: "".join(kind for kind, methods in by_kind.items() if method in methods)
        for fit, by_kind in suitable.items()
    }
    groups = grouped(letters)
    return "; ".join(f"{kinds}: {listed(groups[kinds], ALL)}" for kinds in groups if kinds)


def methods_by_kind(fit: str) -> dict[str, list[str]]:
    """The methods that suit the fit, for each kind of penalty that it takes."""
    problems = {kind: built(fit, penalty=penalty) for kind, penalty in KINDS.items()}
    return {kind: suitable_methods(model_of(found)) for kind, found in problems.items() if found}


def page() -> str:
    """The text of pairings.md."""
    with warnings.catch_warnings(action="ignore"):
        data = {name: taking(list(FITS), **options) for name, options in DATA.items()}
        penalties = {name: taking(ALL, penalty=penalty) for name, penalty in PENALTIES.items()}
        suitable = {fit: methods_by_kind(fit) for fit in ALL}
    methods = {f"`{method}`": solved_by(method, suitable) for method in METHODS}
    parts = [
        INTRODUCTION,
        table("Data or option", data),
        table("Penalty", penalties),
        SOLVERS,
        table("Method", methods),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
