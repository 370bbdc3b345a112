"""The canonical choice of order, signs and rotation among the bases of equal cost."""

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.models.model import Evaluation, Model
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.numerics.thresholding import largest


def canonical(model: Model, at: Evaluation, earlier: Array | None, *, ordered: bool) -> Array:
    """Principal axes, by descending variance, with positive peaks: as far as the cost allows.

    With `earlier` loadings, the order and the phases are those nearest to theirs instead. Columns
    that are already `ordered` stay so.
    """
    field, fit, symmetry = model.field, model.fit, model.symmetry
    point = at.point
    loadings = fit.loadings(at.fit)
    order = np.arange(model.k)
    if fit.table is not None and symmetry == Symmetry.ROTATION:
        own = loadings is point  # else they are a shrunken copy of it, with the same axes
        covariance = fit.score_covariance(at.fit) if own else fit.table.score_covariance(point)
        point = loadings = point @ field.principal(covariance)[1]
    elif fit.table is not None and symmetry == Symmetry.PERMUTATION and not ordered:
        order = largest(np.abs(fit.score_covariance(at.fit).diagonal()[: model.k]), model.k)
    if earlier is not None and symmetry >= Symmetry.PERMUTATION and not ordered:
        order = matching(field, loadings, earlier)
    point, loadings = field.columns(point, order), field.columns(loadings, order)
    if symmetry >= Symmetry.PHASE and not model.nonnegative:
        phases = peak_phases(field, loadings)
        if earlier is not None:
            overlaps = dagger(earlier) @ loadings @ phases
            phases = phases @ _phases(field, overlaps, np.arange(model.k))
        point = point @ phases
    return field.structured(point)


def matching(field: Field, loadings: Array, reference: Array) -> Array:
    """The order of the columns in which they overlap most with those of a reference."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(-field.moduli(dagger(reference) @ loadings))[1]


def peak_phases(field: Field, loadings: Array) -> Array:
    """The diagonal unitary that, on the right, makes each column's largest entry positive."""
    moduli = field.moduli(loadings)
    # Of the entries that tie for the largest within a solver's tolerance, the first is taken.
    peaks = np.argmax(moduli >= (1 - 1e-4) * moduli.max(axis=0), axis=0)
    return _phases(field, loadings, peaks)


def _phases(field: Field, matrix: Array, rows: Array) -> Array:
    """The diagonal unitary that makes entry rows[j] of each column j positive, if it is not 0."""
    columns = np.arange(len(rows))
    entries = field.to_parts(matrix)[rows, columns]
    entries[~entries.any(axis=1), 0] = 1
    phases = np.zeros((len(rows), len(rows), field.beta))
    phases[columns, columns] = entries / np.linalg.norm(entries, axis=1, keepdims=True)
    return dagger(field.from_parts(phases))
