"""Models of `stiefel-spca fit` with --log and --snv, as files and as a pickle.

The folder `v3/recoded` was written by 0.3.0, with `python tests/release/stored_recoded.py FOLDER`.
"""

import pickle
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import stiefel_spca as spca
from stiefel_spca import cli

OPTIONS = {"log": "--log a c", "snv": "--snv --no-scale", "both": "--log b --snv"}


def rows():
    """Positive rows that are the same on every machine."""
    times, columns = np.ogrid[1:61, 1:7]
    return 9 + np.sin(times * columns**1.5) + 3 * np.sin(times / 3) * np.cos(columns)


def answers(model):
    scores = model.transform(rows())
    back = model.inverse_transform(scores)
    return np.column_stack([scores, back, model.distances(rows()), model.residuals(rows())])


def write(folder):
    folder.mkdir(parents=True)
    models = {}
    with TemporaryDirectory() as scratch:
        table = Path(scratch) / "table.csv"
        np.savetxt(table, rows(), delimiter=",", header="a,b,c,d,e,f", comments="")
        for name, options in OPTIONS.items():
            cli.main(["fit", str(table), "-k", "2", "--out", f"{scratch}/{name}", *options.split()])
            models[name] = spca.load(f"{scratch}/{name}/model.npz")
            models[name].save(folder / f"{name}.npz")
    (folder / "models.pickle").write_bytes(pickle.dumps(models, protocol=4))
    np.savez_compressed(folder / "answers.npz", **{k: answers(v) for k, v in models.items()})


if __name__ == "__main__":
    write(Path(sys.argv[1]))
