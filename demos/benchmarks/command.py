"""`stiefel-spca fit` with its defaults, from a CSV file to all its files, in a new interpreter.

The table has 100,000 rows of 50 columns in mixed units, written to 17 digits, with five components
and 5% of outlying rows. It is fitted whole, and with 5% of its cells emptied.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import stiefel_spca as spca
from support.measure import Row, timed

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def run(quick: bool) -> Iterator[Row]:
    n, p = (200, 10) if quick else (100_000, 50)
    X = spca.spiked_data(n, p, 5, outliers=0.05, seed=0)[0] * np.geomspace(0.01, 100, p)
    chances = np.random.default_rng(0).random(X.shape)
    with tempfile.TemporaryDirectory() as name:
        path, model = Path(name, "table.csv"), Path(name, "model.npz")
        for share in [0.05] if quick else [0, 0.05]:
            columns = {f"v{j}": pa.array(X[:, j], mask=chances[:, j] < share) for j in range(p)}
            csv.write_csv(pa.table({"id": [f"r{i}" for i in range(n)]} | columns), path)
            command = [sys.executable, "-m", "stiefel_spca", "fit", path, "--out", name]
            fit = partial(subprocess.check_output, command, env=os.environ | _ONE_THREAD)
            seconds, _ = timed(fit, clock=time.perf_counter)
            detail = f"{path.stat().st_size / 1e6:.0f} MB; k {spca.load(model).loadings.shape[1]}"
            case = f"fit, {n:,}×{p}, {share:.0%} of cells missing: seconds"
            yield Row(case, seconds, detail, at_most=10)
