"""What `robust_pca` catches, beside its false alarms, on real rows whose outliers are known.

The rival is ROBPCA, which needs R and its package rrcov, and is left out without them. Without
--data the classes are those of scikit-learn's irises, and the targets do not apply to them.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

import stiefel_spca as spca
from support.clusters import Trial, has_robpca, robpca_flags
from support.measure import Row
from support.recovery import Array

Method = Callable[[list[Trial]], list[Array]]  # whether each new row of each trial is flagged

CAUGHT = {0.05: 0.92, 0.15: 0.87, 0.3: 0.8}  # the targets, by the strangers' share of the rows
SHIFTS_CAUGHT = {20: 0.8, 50: 0.93, 300: 0.98}  # and by the number of normal rows


class Pair(NamedTuple):
    """Rows of two classes, and the settings that suit the first."""

    hosts: Array
    strangers: Array
    k: int
    scale: bool


def ours(trials: list[Trial]) -> list[Array]:
    results = (spca.solve(spca.robust_pca(t.rows, t.k, scale=t.scale)) for t in trials)
    return [result.outliers(t.new).flagged for result, t in zip(results, trials, strict=True)]


def names_in(data: Mapping[str, Array], part: str) -> list[str]:
    return [key.removesuffix(f"__{part}") for key in data if key.endswith(f"__{part}")]


def settings(data: Mapping[str, Array], name: str) -> tuple[int, bool]:
    k, scale = data[f"{name}__settings"]
    return int(k), bool(scale)


def pairs_in(data: Mapping[str, Array]) -> list[Pair]:
    return [
        Pair(data[f"{name}__hosts"], data[f"{name}__strangers"], *settings(data, name))
        for name in names_in(data, "hosts")
    ]


def on_mixtures(method: Method, pairs: list[Pair]) -> Array:
    """For each share of strangers, the mean shares flagged of the strangers and of their hosts."""
    rng, trials, truths = np.random.default_rng(0), [], []
    for hosts, strangers, k, scale in pairs:
        for share in CAUGHT:
            count = max(2, round(len(hosts) * share / (1 - share)))
            if count <= len(strangers):
                order = rng.permutation(len(hosts) + count)
                rows = np.concatenate([hosts, strangers[:count]])[order]
                trials.append(Trial(rows, rows, k, scale))
                truths.append((share, order >= len(hosts)))
    found = {share: [] for share in CAUGHT}
    for flagged, (share, is_stranger) in zip(method(trials), truths, strict=True):
        found[share].append([flagged[is_stranger].mean(), flagged[~is_stranger].mean()])
    return np.array([np.mean(shares, axis=0) for shares in found.values()])


def on_a_textbook_table(method: Method, data: Mapping[str, Array], name: str) -> Array:
    """The shares flagged of its known outliers and of its ordinary rows."""
    rows, known = data[f"{name}__rows"], data[f"{name}__known"]
    (flagged,) = method([Trial(rows, rows, *settings(data, name))])
    return np.array([flagged[known == 1].mean(), flagged[known == 0].mean()])


def on_normal_rows(method: Method, n: int, draws: int) -> Array:
    """After a fit to n rows: the shares flagged of new rows, and of those four deviations off."""
    trials = []
    for rng in map(np.random.default_rng, range(draws)):
        X = 0.8 * rng.normal(size=(n + 400, 1)) + 0.6 * rng.normal(size=(n + 400, 8))
        trials.append(Trial(X[:n], np.concatenate([X[n:], X[n:] + 4]), 1, True))
    return np.reshape(method(trials), (draws, 2, -1)).mean(axis=(0, 2))


def on_held_out_rows(method: Method, tables: list[tuple[Array, int]]) -> float:
    """The median over ordinary tables of the share of rows flagged by a fit to the other thirds."""
    trials = []
    for X, k in tables:
        fold = np.random.default_rng(0).permutation(len(X)) % 3
        trials += [Trial(X[fold != f], X[fold == f], k, True) for f in range(3)]
    flags = method(trials)
    return float(np.median([np.hstack(flags[i : i + 3]).mean() for i in range(0, len(flags), 3)]))


def run(quick: bool, strangers: Path | None = None, ordinary: Path | None = None) -> Iterator[Row]:
    from sklearn.datasets import load_iris

    from benchmarks.tables import chosen, read

    methods = [ours]
    if not quick and has_robpca():
        methods += [partial(robpca_flags, alpha=alpha) for alpha in (0.5, 0.75)]

    def row(case: str, values: Array, **target: float) -> Row:
        rivals = "ROBPCA at α 0.5 and 0.75: {:.3g}, {:.3g}" * (len(values) > 1)
        return Row(case, values[0], rivals.format(*values[1:]), **target)

    X, y = load_iris(return_X_y=True)
    pairs = [Pair(X[y == a], X[y == b], 2, True) for a, b in permutations(range(2))]
    data = dict(np.load(strangers)) if strangers else {}
    found = np.array([on_mixtures(method, pairs_in(data) or pairs) for method in methods])
    for i, (share, target) in enumerate(CAUGHT.items()):
        yield row(f"strangers caught, at {share:.0%} of the rows", found[:, i, 0], at_least=target)
    yield row("their hosts flagged, mean", found[..., 1].mean(axis=1), at_most=0.07)
    if names := names_in(data, "known"):
        found = np.array([[on_a_textbook_table(m, data, name) for name in names] for m in methods])
        is_caught = found[..., 0] >= 0.5
        yield row(f"textbook tables of {len(names)} with half of the outliers", is_caught.sum(1))
        is_right = is_caught & (found[..., 1] <= 0.1)
        yield row("and with at most a tenth of the other rows", is_right.sum(1), at_least=5)
    for n, target in SHIFTS_CAUGHT.items():
        found = np.array([on_normal_rows(method, n, 2 if quick else 30) for method in methods])
        yield row(f"{n} normal rows: shifts of four deviations", found[:, 1], at_least=target)
        yield row(f"{n} normal rows: false alarms, at least 0.01", found[:, 0], at_most=0.045)
    if ordinary:
        tables = [(X, chosen(X)) for X in read(ordinary).values()]
        found = np.array([on_held_out_rows(method, tables) for method in methods])
        yield row("held-out rows of ordinary tables flagged, median", found, at_most=0.05)
