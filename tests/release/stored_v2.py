"""Saved results of every kind of fit, version 2 of the pickles, and a study's folder.

The folder `v2` was written at commit 8f2a0a1 by `python -m tests.release.stored_v2 FOLDER`. It
holds version 1 of `Result.save` files, of a study's folder and of its CSV.
"""

import json
import pickle
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import stiefel_spca as spca
from stiefel_spca import cli, estimators
from tests.release import stored as first

NAMES = list("abcdef")
GRID = {"p": 12, "k": 2, "weight": 0.5}
METHODS = {"=a": "slpg", "b": ("radmm", {"max_iterations": 3})}


def inputs():
    data = first.inputs()
    for field in ("real", "complex", "quaternion"):
        X = spca.spiked_data(40, 6, 2, snr=30, field=field, seed=1)[0]
        X[3, 1] += 40
        X[[5, 11, 17, 17], [0, 2, 4, 5]] = np.nan
        data[f"{field}-dirty"] = X
    return data


def results(data):
    X, dirty, weights = data["real"], data["real-dirty"], 1.0 + np.arange(24) % 3
    holes, count = {"missing": "fit"}, spca.Cardinality(2)
    problems = {
        "real scaled": spca.geometric_pca(X, 2, scale=True, sample_weight=weights),
        "real nonnegative": spca.geometric_pca(X, 2, penalty=spca.L1(0.1, nonnegative=True)),
        "real cauchy": spca.robust_pca(X, 2, loss=spca.Cauchy(), scale=np.arange(1.0, 7)),
        "real quadratic": spca.quadratic_problem(-X.T @ X, 2, penalty=spca.L21(5.0)),
        "real-dirty plain": spca.geometric_pca(dirty, 2, scale=True, **holes),
        "real-dirty student": spca.probabilistic_pca(dirty, 2, model="student", **holes),
        "real-dirty named": spca.robust_pca(
            pd.DataFrame(dirty, columns=NAMES), 2, scale=True, penalty=count, **holes
        ),
    }
    for field in ("real", "complex", "quaternion"):
        table = data[f"{field}-dirty"]
        problems[f"{field}-dirty cells"] = spca.robust_pca(
            table, 2, scale=True, cells=True, sample_weight=1.0 + np.arange(40) % 2, **holes
        )
    return first.results(data) | {name: spca.solve(each) for name, each in problems.items()}


def objects(data, folder):
    X, dirty, found = data["real"], data["real-dirty"], results(data)
    robust = {"loss": "truncated", "scale": True, "missing": "fit", "cells": True}
    stored = first.objects(data)
    stored["results"] = found
    stored["penalties"] += [
        spca.GroupL1(0.5, dict(zip(NAMES, "xxyyzz", strict=True))),
        spca.L1(0.5, nonnegative=True),
        spca.Cardinality(2, nonnegative=True),
        spca.Langevin(pd.DataFrame(np.eye(6, 2), index=NAMES), 1.0),
    ]
    stored["estimators"]["real-dirty"] = estimators.StiefelPCA(2, **robust).fit(dirty)
    return stored | {
        "choice": spca.choose_components(X),
        "stability": spca.stability(
            lambda rows: spca.geometric_pca(rows, 2, penalty=spca.Cardinality(2)), X, resamples=4
        ),
        "check": found["real-dirty cells"].outliers(dirty, 0.05),
        "summary": found["real named"].summary(),
        "study": spca.study(spca.random_sparse_pca, GRID, METHODS, instances=2, out=folder),
    }


def answers_of(result, name, data):
    """What a result says of its rows. A question that it refuses has no answer."""
    rows, found = data[name.split()[0]], {}
    questions = {
        "scores": lambda: result.transform(rows)[:6],
        "distances": lambda: result.distances(rows),
        "residuals": lambda: result.residuals(rows)[:6],
        "impute": lambda: result.impute(rows)[:6],
        "cells": lambda: result.outlying_cells(rows),
        "score distances": lambda: result.outliers(rows).score_distances,
        "limits": lambda: [
            [(check := result.outliers(rows, rate)).score_limit, check.orthogonal_limit]
            for rate in (0.05, 0.001)
        ],
        "flagged": lambda: result.outliers(rows, 0.05).flagged,
        "shares": lambda: [result.summary().span, result.explained_variance_ratio],
        "run": lambda: [result.cost, result.stationarity, result.iterations, *result.trace.passes],
        "words": lambda: list(f"{result.status} {result.method} {result.feature_names}".encode()),
    }
    for question, ask in questions.items():
        with suppress(ValueError):
            found[f"{name}: {question}"] = ask()
    for key, value in result.parameters.items():
        is_selections = key == "selections"
        found[f"{name}: {key}"] = [each.occurrences for each in value] if is_selections else value
    return found


def answers(stored, data):
    """Numbers that the stored objects give through their public methods."""
    found = first.answers(stored | {"penalties": stored["penalties"][:-3]}, data)
    for name, result in stored["results"].items():
        found |= answers_of(result, name, data)
    for i, penalty in enumerate(stored["penalties"][-3:]):
        problem = spca.geometric_pca(pd.DataFrame(data["real"], columns=NAMES), 2, penalty=penalty)
        found[f"later penalty {i}"] = problem.cost(np.eye(6, 2))
    choice, check, model = stored["choice"], stored["check"], stored["estimators"]["real-dirty"]
    return found | {
        "choice": [choice.k, choice.significant, choice.rows, *choice.limits],
        "stability": stored["stability"].frequencies + stored["stability"].result.loadings,
        "check": [*check.worst, *check.flagged, check.score_limit],
        "summary": stored["summary"].span,
        "estimator": [*model.scale_, *model.explained_variance_],
        "estimator: impute": model.impute(data["real-dirty"]),
    }


def flat(found):
    """The answers as JSON, with complex numbers as their parts."""
    arrays = {name: np.array(value) + 0.0 for name, value in found.items()}
    return {name: array.ravel().view(float).tolist() for name, array in arrays.items()}


def store(folder, data, objects, answers):
    """Write the objects that a release makes of the data, and its answers; return the objects."""
    warnings.simplefilter("ignore")
    (folder / "saved").mkdir(parents=True)
    stored = objects(data)
    for name, result in stored["results"].items():
        result.save(folder / "saved" / f"{name.replace(' ', '_')}.npz")
    (folder / "objects.pickle").write_bytes(pickle.dumps(stored, protocol=4))
    text = json.dumps(flat(answers(stored, data)))
    np.savez_compressed(folder / "answers.npz", answers=np.bytes_(text))
    return stored


def store_with_study(folder, data, objects, answers):
    """Like `store`, for objects that include a study; the public signatures are written too."""
    stored = store(folder, data, partial(objects, folder=folder / "study"), answers)
    stored["study"].to_csv(folder / "study-runs.csv", runs=True)
    lines = (f" {json.dumps(name)}: {json.dumps(v)}" for name, v in first.signatures().items())
    (folder / "signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return stored


def write(folder):
    data = inputs()
    stored = store_with_study(folder, data, objects, answers)
    np.savez_compressed(folder / "inputs.npz", **data)
    stored["study"].to_csv(folder / "study.csv")
    for command in ("fit", "apply", "compare", "study"):
        with (folder / f"{command}-help.txt").open("w") as sys.stdout, suppress(SystemExit):
            cli.main([command, "--help"])


if __name__ == "__main__":
    write(Path(sys.argv[1]))
