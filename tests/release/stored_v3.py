"""Version 2 of `Result.save` files, version 3 of the pickles, and version 1 of a stream's.

The folder `v3` was written for 0.3.0 by `python -m tests.release.stored_v3 FOLDER`.
"""

import sys
from pathlib import Path

import numpy as np

import stiefel_spca as spca
from stiefel_spca.estimators import StiefelPCA
from tests.release import stored_v2 as second

INPUTS = Path(__file__).parent / "v2" / "inputs.npz"
KINDS = ["real named", "real-dirty named", *(f"{f}-dirty cells" for f in ("real", "complex"))]


def batches(width):
    """Rows that are the same on every machine and in every version of NumPy."""
    times, columns = np.ogrid[1:461, 1 : width + 1]
    rows = np.sin(times * columns**1.5) + 3 * np.sin(times / 3) * np.cos(columns)
    rows[::17, 2] += 30
    return np.split(rows + 2 * np.cos(times * 1.1) * (columns % 2), [430, 433])


def objects(data):
    first, second_batch, _ = batches(6)
    options = {"robust": True, "scale": True, "half_life": 200, "penalty": spca.Cardinality(3)}
    results = {name: result for name, result in second.results(data).items() if name in KINDS}
    results["real tyler"] = spca.solve(spca.probabilistic_pca(data["real"], 2, model="tyler"))
    return {
        "results": results,
        "stream": spca.Stream(2, **options).update(first).update(second_batch),
        "complex stream": spca.Stream(1).update(first.view(complex)),
        "estimator": StiefelPCA(2).partial_fit(first),
    }


def answers(stored, data):
    """What the results say, and where the streams arrive after one more batch."""
    rows = batches(6)[-1]
    followed = stored["stream"].update(rows).result()
    found = {
        "stream": followed.loadings,
        "stream: distances": followed.outliers(rows).score_distances,
        "complex stream": stored["complex stream"].update(rows.view(complex)).result().loadings,
        "estimator": stored["estimator"].partial_fit(rows).components_,
    }
    for name, result in stored["results"].items():
        found |= second.answers_of(result, name, data)
    return found


def write(folder):
    second.store(folder, dict(np.load(INPUTS)), objects, answers)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
