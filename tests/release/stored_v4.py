"""Version 3 of `Result.save` files, version 4 of the pickles, and version 2 of a study's folder.

The folder `v4` was written for 0.4.0 by `python -m tests.release.stored_v4 FOLDER`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import stiefel_spca as spca
from stiefel_spca.estimators import StiefelPCA
from tests.release import stored_v2 as second
from tests.release.stored_v3 import batches

GRID = {"p": 12, "k": 2, "weight": 0.5}
METHODS = {"a": "slpg", "b": ("r-proxsgd", {"max_iterations": 3})}


def inputs():
    """A table with a group, a far row, a tied column and holes; and the same with categories."""
    times, columns = np.ogrid[1:81, 1:7]
    X = 9 + np.sin(times * columns**1.5) + 3 * np.sin(times / 3) * np.cos(columns)
    X[:10, 2:4] += 12
    X[20, 0] += 300
    X[:, 5] = 1 + (np.arange(80) % 4 == 0)
    X[[30, 41], [1, 4]] = np.nan
    numbers = pd.DataFrame(X, columns=second.NAMES)
    colours = np.array(["red", "green", "blue"])[np.arange(80) ** 2 % 7 % 3]
    sizes = pd.Categorical.from_codes(np.arange(80) % 3, ["S", "M", "L"], ordered=True)
    return {"numbers": numbers, "mixed": numbers.assign(colour=colours, size=sizes)}


def objects(data, folder):
    numbers, mixed, options = data["numbers"], data["mixed"], {"scale": True, "missing": "fit"}
    whole = numbers.dropna().to_numpy()
    budget = spca.Cardinality(5, total=True, least=2)
    fused = spca.L1(0.05) + spca.L1(0.1).of(np.diff(np.eye(6), axis=0))
    counted = spca.geometric_pca(whole, 2, scale=True, penalty=budget)
    analysis = spca.analyse(mixed, 2, categories=True, log=["a"])
    results = {
        "numbers screened": spca.solve(spca.robust_pca(numbers, 2, **options)),
        "numbers budget": spca.solve(spca.robust_pca(numbers, 2, penalty=budget, **options)),
        "numbers fused": spca.solve(spca.geometric_pca(numbers, 2, penalty=fused, **options)),
        "numbers recoded": spca.analyse(numbers, 2, log=["a"], snv=True).result,
        "mixed robust": spca.solve(spca.robust_pca(mixed, 2, categories=True, **options)),
        "mixed analysed": analysis.result,
    }
    first_batch, second_batch, _ = batches(6)
    return {
        "results": results,
        "penalties": [budget, fused],
        "certificate": spca.certify(counted, spca.solve(counted)),
        "analysis": analysis,
        "check": results["numbers screened"].outliers(numbers),
        "stream": spca.Stream(2, robust=True).update(first_batch).update(second_batch),
        "estimator": StiefelPCA(2).fit(first_batch).partial_fit(second_batch),
        "comparison": spca.compare(spca.geometric_pca(whole, 2), ["mm", "procrustes-mm"]),
        "study": spca.study(spca.random_sparse_pca, GRID, METHODS, instances=2, out=folder),
    }


def answers_of(result, name, data):
    rows = data[name.split()[0]]
    check = result.outliers(rows)
    return {
        f"{name}: loadings": result.loadings,
        f"{name}: scores": result.transform(rows),
        f"{name}: distances": [check.score_distances, check.orthogonal_distances],
        f"{name}: screened out": check.screened_out,
        f"{name}: fills": pd.DataFrame(result.impute(rows)).iloc[[30, 41], :6].astype(float),
    }


def answers(stored, data):
    """What the stored objects say, and where the streams arrive after one more batch."""
    rows, whole = batches(6)[-1], data["numbers"].dropna().to_numpy()
    costs = [spca.geometric_pca(whole, 2, penalty=each).cost for each in stored["penalties"][1:]]
    found = {
        "penalties": [cost(np.eye(6, 2)) for cost in costs],
        "certificate": [stored["certificate"].value, stored["certificate"].bound],
        "analysis": stored["analysis"].outliers.flagged,
        "check": stored["check"].flagged,
        "stream": stored["stream"].update(rows).result().loadings,
        "estimator": stored["estimator"].partial_fit(rows).components_,
    }
    for name, result in stored["results"].items():
        found |= answers_of(result, name, data)
    return found


def write(folder):
    stored = second.store_with_study(folder, inputs(), objects, answers)
    stored["comparison"].to_csv(folder / "comparison.csv")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
