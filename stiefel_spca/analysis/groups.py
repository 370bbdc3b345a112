"""The separate groups of rows, whether left out or fitted, and what sets each apart."""

from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import REAL, Array
from stiefel_spca.analysis.scored_rows import Rows
from stiefel_spca.analysis.sheet import CLASSIFYING, LABEL, Sheet
from stiefel_spca.data.storage.dense import in_memory
from stiefel_spca.data.subsample import subsample
from stiefel_spca.results.labels import heights_of, real_columns
from stiefel_spca.results.mixed_subspace import MixedSubspace
from stiefel_spca.robust.valleys import EVIDENCE, valley

_MOSTLY = 0.8  # a group is named after a class if this share of it has that class
_TRAITS = 3  # variables that are named for a group
_SAMPLED = 500  # rows, as many as a screening judges its valleys on
# Deviations between the centres of the two sides. The direction is chosen to part them, so a valley
# alone may be chance; the halves of a uniform law are 3.5 apart.
_APART = 5.5
_AXES = 4  # a split is sought from each of this many axes,
_TURNS = 5  # and refined this often


class Trait(NamedTuple):
    """A variable, or a band of a spectrum, with its medians in a group and in the other rows."""

    name: str
    own: float
    others: float


class Group(NamedTuple):
    """Rows that a valley in the density separates from the rest."""

    rows: Array  # (n,) bool
    is_left_out: bool
    traits: list[Trait]  # the clearest first
    column: str | None = None  # a column in which most of these rows, and few others, agree
    level: Any = None  # the class that they have there
    share: float = 0.0  # the share of these rows that have it


def groups_of(rows: Rows, most: float | None) -> list[Group]:
    """The groups that were left out, and then any fitted one with over `most` of the rows."""
    numbers = rows.result.parameters.get("groups", np.zeros(len(rows.names), int))
    members = [(numbers == j + 1, True) for j in range(numbers.max())]
    large = None if most is None else _large_group(rows, numbers == 0)
    if large is not None and most is not None and large.mean() > most:
        members.append((large, False))
    rest = (numbers == 0) & ~np.any([each for each, _ in members], axis=0)
    return [
        Group(each, is_left_out, _traits(rows, each, rest), *_class_of(rows.table, each))
        for each, is_left_out in members
    ]


def _large_group(rows: Rows, kept: Array) -> Array | None:
    """The smaller side of the clearest valley in the scores, if there is one.

    A large group that is fitted takes a component, so the scores show it. Each split starts along
    an axis, and is refined as by 2-means in whitened scores, which tends to Fisher's direction.
    """
    subspace, X = rows.result._subspace, rows.table.rows
    if isinstance(subspace, MixedSubspace):  # levels would make valleys of their own
        if subspace.numbers is None:
            return None
        is_numeric = ~subspace.transform.coding.is_nominal
        X = subspace.transform.cells(X, missing=True).values[:, is_numeric]
        subspace = subspace.numbers
    field, transform = subspace.field, subspace.transform
    scores = real_columns(subspace.scores(X))[1].astype(float)
    scores = scores[:, : max(kept.sum() // 15, 1)]  # more would split noise
    drawn = subsample(in_memory(scores, REAL).restricted(kept), _SAMPLED)
    counts = drawn.weights / drawn.weights.mean()
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(scores[kept].T)))
    whitening = (axes / np.sqrt(np.maximum(variances, 1e-12 * variances[-1] + 1e-300)))[:, ::-1]
    white = scores @ whitening
    sample = white[drawn.numbers]
    assert transform.kinds is not None
    steps = np.repeat(transform.kinds.step, field.beta) / transform.real_scale
    jumps = steps[:, None] * field.embed(subspace.matrix)[:, : len(whitening)] @ whitening

    best, members = float(EVIDENCE), None
    for direction in np.eye(len(whitening))[:_AXES]:
        for _ in range(_TURNS):
            is_beyond = _smaller_side(sample @ direction, counts)
            direction = sample[is_beyond].mean(axis=0) - sample[~is_beyond].mean(axis=0)
            direction /= np.linalg.norm(direction) or 1
        along = white @ direction - np.median(sample[~is_beyond] @ direction)
        own = along[drawn.numbers]
        end = max(own.max(), 1e-9) * (1 + 1e-9)
        step = np.abs(jumps @ direction).max()
        found = valley(own, counts, own[~is_beyond].std(), end, step)
        near, far = own[own <= found.cut], own[own > found.cut]
        if found.evidence > best and far.mean() - near.mean() > _APART * _pooled(near, far):
            best = found.evidence
            members = kept & (along > found.cut)
    return members


def _pooled(first: Array, second: Array) -> float:
    """The deviation within two sets of values."""
    return float(np.concatenate([first - first.mean(), second - second.mean()]).std())


def _smaller_side(values: Array, counts: Array) -> Array:
    """The smaller side of the split with the most variance between its sides (Otsu, 1979)."""
    order = np.argsort(values)
    shares = np.cumsum(counts[order])[:-1] / counts.sum()
    sums = np.cumsum((counts * (values - np.average(values, weights=counts)))[order])[:-1]
    last = np.argmax(sums**2 / (shares * (1 - shares)))
    is_low = np.isin(np.arange(len(values)), order[: last + 1])
    return is_low if shares[last] < 0.5 else ~is_low


def _traits(rows: Rows, members: Array, rest: Array) -> list[Trait]:
    """The variables whose medians differ by the most deviations of the other rows."""
    table = rows.table
    values = np.ma.masked_invalid(table.values if table.is_real else heights_of(table.values))
    own, others = (np.ma.median(values[each], axis=0) for each in (members, rest))
    shifts = ((own - others) / (values[rest].std(axis=0) + 1e-300)).filled(0) * table.is_measured
    is_clear = np.abs(shifts) > max(1, np.abs(shifts).max() / 3)
    found = [(table.variables[j], np.array([j])) for j in np.flatnonzero(is_clear)]
    if rows.axis is not None:
        found = [
            each for sign in (1, -1) for each in rows.axis.bands(is_clear & (sign * shifts > 0))
        ]
    found.sort(key=lambda each: -np.abs(shifts[each[1]]).max())
    peaks = [(name, at[np.abs(shifts[at]).argmax()]) for name, at in found[:_TRAITS]]
    return [Trait(name, float(own[j]), float(others[j])) for name, j in peaks]


def _class_of(table: Sheet, members: Array) -> tuple[str | None, Any, float]:
    """The class that tells the members from the others best; one of the label, if any does."""
    factors = {
        name: column.factor()
        for name, column in table.aside.items()
        if column.reason in (LABEL, *CLASSIFYING)
    }
    best: tuple[str | None, Any, float] = None, None, 0.0
    clearest = 0.5  # the least lead of its share among the members over that among the others
    for name, (codes, levels, _) in (factors | table.factors).items():
        code = int(np.bincount(codes[members] + 1).argmax()) - 1
        share = np.mean(codes[members] == code)
        lead = share - np.mean(codes[~members] == code)
        if code >= 0 and share >= _MOSTLY and lead > clearest:
            is_label = name in table.aside and table.aside[name].reason == LABEL
            best = name, levels[code], float(share)
            clearest = np.inf if is_label else lead
    return best
