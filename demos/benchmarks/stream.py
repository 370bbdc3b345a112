"""`Stream` beside scikit-learn's `IncrementalPCA`, and beside PAST (Yang, 1995)."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import IncrementalPCA

import stiefel_spca as spca
from support import real
from support.changing import changing_batches
from support.clusters import angle
from support.measure import Row, medians_in_turn, timed
from support.recovery import Array

HALF_LIFE = 50


def ours(batches: list[Array], k: int, **options: Any) -> Array:
    stream = spca.Stream(k, **options)
    for batch in batches:
        stream.update(batch)
    return stream.result().loadings


def theirs(batches: list[Array], k: int) -> Array:
    model = IncrementalPCA(k)
    for batch in batches:
        model.partial_fit(batch)
    return model.components_.T


def run(quick: bool, faces: Path | None = None) -> Iterator[Row]:
    k, cases = 2 if quick else 10, [("patches", real.patches(quick), 500, 8, 1e-4)]
    for name, X, size, faster, most in [*cases, ("faces", real.faces(faces, quick), 50, 3, 3)]:
        batches = np.array_split(X, max(len(X) // size, 2))
        whole = spca.solve(spca.geometric_pca(X, k)).loadings
        fits = [partial(fit, batches, k) for fit in (ours, theirs)]
        times = medians_in_turn([lambda fit=fit: timed(fit)[0] for fit in fits], 1 if quick else 3)
        yield Row(
            f"{name}: times faster than IncrementalPCA",
            times[1] / times[0],
            f"{1e3 * times[0]:.0f} ms",
            faster,
        )
        own, other = (angle(fit(), whole) for fit in fits)
        yield Row(
            f"{name}: degrees from the batch answer",
            own,
            f"IncrementalPCA {other:.1f}",
            at_most=most,
        )
    yield from through_a_change(1 if quick else 5)
    yield from beside_past(60 if quick else 2000)


def through_a_change(draws: int) -> Iterator[Row]:
    errors, rival = np.zeros((draws, 20)), []
    for seed in range(draws):
        stream = spca.Stream(3, robust=True, half_life=70)
        batches = changing_batches(seed, 20, 10, range(20))
        for i, (X, truth) in enumerate(batches):
            errors[seed, i] = angle(stream.update(X).result().loadings, truth)
        rival.append(angle(theirs([X for X, _ in batches[:10]], 3), batches[0][1]))
    detail = f"IncrementalPCA {np.mean(rival):.0f}"
    yield Row("degrees under a fifth of outliers, mean", errors[:, 1:10].mean(), detail, at_most=8)
    waits = [10 - np.cumprod(row[:9:-1] < 8).sum() + 1 for row in errors]
    yield Row(
        "batches until a change is followed, worst",
        max(waits),
        f"mean {np.mean(waits):.1f}",
        at_most=5,
    )


def beside_past(n: int, p: int = 16, every: int = 10) -> Iterator[Row]:
    rng, time = np.random.default_rng(0), np.arange(n)[:, None]
    responses = np.exp(
        1j
        * np.pi
        * np.sin(np.radians([-20, 25] + time * [0.004, -0.003]))[:, None]
        * np.arange(p)[:, None]
    )
    signals, noise = (rng.normal(size=(n, 2 * m)).view(complex) / 2**0.5 for m in (2, p))
    X = np.einsum("npk,nk->np", responses, signals) + noise

    def stream() -> list[Array]:
        tracker = spca.Stream(2, center=False, half_life=HALF_LIFE)
        steps = (tracker.update(x) for x in X)
        return [tracker.result().loadings for i, _ in enumerate(steps, 1) if i % every == 0]

    def past() -> list[Array]:
        W = np.eye(p, 2, dtype=complex)
        P = np.eye(2, dtype=complex)
        fading = 0.5 ** (1 / HALF_LIFE)
        found = []
        for i, x in enumerate(X, 1):
            y = W.conj().T @ x
            h = P @ y
            gain = h / (fading + np.vdot(y, h).real)
            P = (P - np.outer(gain, h.conj())) / fading
            P = (P + P.conj().T) / 2
            W = W + np.outer(x - W @ y, gain.conj())
            found += [W] * (i % every == 0)
        return found

    times = medians_in_turn([lambda fit=fit: timed(fit)[0] for fit in (stream, past)], 3)
    truths = responses[every - 1 :: every]
    own, other = (
        np.mean(list(map(angle, fit(), truths))[len(truths) // 4 :]) for fit in (stream, past)
    )
    yield Row(
        "moving sources: angle over PAST's",
        own / other,
        f"{own:.2f} against {other:.2f} degrees",
        at_most=1.02,
    )
    detail = f"{1e3 * times[0] * every / n:.2f} against {1e3 * times[1] * every / n:.2f} ms"
    yield Row(
        "ten snapshots and a result, over PAST's ten steps", times[0] / times[1], detail, at_most=10
    )
