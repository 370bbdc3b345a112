"""The plain fit of a mixed table against prince's FAMD with its exact engine: fit, then score.

The tables are three that ship with statsmodels, with their codes as text, and one simulated.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import prince
from statsmodels import datasets

import stiefel_spca as spca
from support.measure import Row, medians_in_turn, timed

K = 5
CATEGORIES = {
    "anes96": ["PID", "educ", "vote"],
    "fair": ["occupation", "occupation_husb", "religious"],
    "grunfeld": ["firm"],
}


def run(quick: bool) -> Iterator[Row]:
    tables = {
        name: getattr(datasets, name).load_pandas().data.astype(dict.fromkeys(columns, str))
        for name, columns in CATEGORIES.items()
    }
    tables["simulated"] = _simulated(200 if quick else 50_000)
    for name, frame in tables.items():
        fits = [partial(_ours, frame), partial(_theirs, frame)]
        ours, theirs = (np.abs(fit()[:, :3]) for fit in fits)  # Grunfeld's later eigenvalues tie
        clocks = [lambda fit=fit: timed(fit)[0] for fit in fits]
        seconds = medians_in_turn(clocks, 1 if quick else 5)
        case = f"{name}, {len(frame):,}×{frame.shape[1]}"
        detail = f"{1e3 * seconds[0]:.1f} ms against {1e3 * seconds[1]:.1f} ms"
        yield Row(f"{case}: times as fast as prince", seconds[1] / seconds[0], detail, at_least=1)
        yield Row(f"{case}: largest difference in a score", abs(ours - theirs).max(), at_most=1e-8)


def _simulated(n: int) -> pd.DataFrame:
    """Twenty columns of numbers, and twenty that are cut into six levels."""
    frame = pd.DataFrame(spca.spiked_data(n, 40, K, seed=0)[0]).add_prefix("v")
    for name in frame.columns[20:]:
        frame[name] = pd.qcut(frame[name], 6, labels=list("abcdef")).astype(str)
    return frame


def _ours(frame: pd.DataFrame) -> np.ndarray:
    return spca.solve(spca.geometric_pca(frame, K, categories=True)).transform(frame)


def _theirs(frame: pd.DataFrame) -> np.ndarray:
    peer = prince.FAMD(n_components=K, engine="scipy").fit(frame)
    return peer.row_coordinates(frame).to_numpy()
