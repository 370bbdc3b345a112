"""The T-Rex selector against the package `trexselector`, and its memory on wide data."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np

import stiefel_spca as spca
from support.measure import Row, peak_bytes, timed
from support.selection import Array, factor_model, proportions, regression_model

FDR = 0.1

Draw = Callable[[np.random.Generator], tuple[Array, Array, set[int]]]


def first_component(rng: np.random.Generator, n: int, p: int) -> tuple[Array, Array, set[int]]:
    X, (true, *_) = factor_model(rng, 0, n, p)
    return X, np.linalg.svd(X - X.mean(axis=0), full_matrices=False).U[:, 0], true


def ours(X: Array, y: Array, ridge: float, seed: int) -> Array:
    """The published method, which is what the peer runs."""
    return spca.trex_select(
        X, y, fdr=FDR, ridge=ridge, group_dummies=ridge > 0, confirm=False, seed=seed
    ).indices


def peers(X: Array, y: Array, ridge: float, seed: int) -> Array:
    """The same K, target and bounds on L and T. Its columns have norm √(n − 1), and ours 1."""
    from trexselector import trex

    n = len(X)
    elastic_net = {"method": "trex+GVS", "GVS_type": "EN", "lambda_2_lars": (n - 1) * ridge}
    options = elastic_net if ridge else {}
    found = trex(X, y, tFDR=FDR, max_T_stop=math.ceil(n / 2), seed=seed, verbose=False, **options)
    return found["selected_var"]


def against_peer(case: str, draw: Draw, ridge: float, runs: int, target: float) -> Row:
    """The ratio of mean CPU times over the same data sets, with each side's FDR and TPR."""
    rng = np.random.default_rng(0)
    problems = [draw(rng) for _ in range(runs)]
    means = []
    for select in (peers, ours):
        measured = []
        select(*first_component(rng, 8, 30)[:2], ridge, 0)  # loads what is imported on use
        for seed, (X, y, true) in enumerate(problems):
            seconds, selected = timed(partial(select, X, y, ridge, seed))
            measured.append((seconds, *proportions(selected, true)))
        means.append(np.mean(measured, axis=0))
    detail = " against ".join("{:.3g} s (FDR {:.2f}, TPR {:.2f})".format(*m) for m in means[::-1])
    return Row(f"{case}: times faster", means[0][0] / means[1][0], detail, at_least=target)


def memory(n: int, p: int) -> Row:
    """With a target that L = 10p barely meets, so that the dummies are as many as they can be."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    y = X[:, :3].sum(axis=1) + 0.5 * rng.standard_normal(n)
    found = []
    seconds, peak = timed(
        lambda: peak_bytes(lambda: found.append(spca.trex_select(X, y, fdr=0.035, seed=rng)))
    )
    detail = f"L = {found[0].dummies}, {len(found[0].indices)} selected, {seconds:.3g} s"
    return Row(
        f"regression {n}×{p}: peak GiB, X included", (peak + X.nbytes) / 2**30, detail, None, 1
    )


def run(quick: bool) -> Iterator[Row]:
    yield memory(*((40, 100) if quick else (100, 20_000)))
    if find_spec("trexselector") is None:
        print("  skipped the comparison of speed: pip install trexselector")
        return
    n, p = (16, 30) if quick else (150, 500)
    regression = partial(regression_model, n=n, p=p)
    yield against_peer(f"regression {n}×{p}", regression, 0, 1 if quick else 12, 3)
    n, p = (16, 30) if quick else (50, 100)
    component = partial(first_component, n=n, p=p)
    yield against_peer(f"component {n}×{p}, no ridge", component, 0, 1 if quick else 30, 5)
    yield against_peer(
        f"component {n}×{p}, ridge and groups", component, 100, 1 if quick else 8, 50
    )
