"""The point that a run begins from."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import Seed, as_matrix
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.model import Model, point_of
from stiefel_spca.models.starts import start_of, until
from stiefel_spca.models.symmetry import Symmetry
from stiefel_spca.results.result import Result
from stiefel_spca.solvers.mm import mm

# Continuation in the ε of `SmoothL0`.
_WIDEST = 0.3  # the first ε; only entries near 1 stand out from it
_RATIO = 3  # each stage divides ε by this
_MOST_STAGES = 12
_STEPS_PER_STAGE = 5

_STEPS_PER_SET = 50  # from a start of each determinant; see `_better_determinant`


class Start(NamedTuple):
    """A feasible point, and what a search for supports may make of it."""

    point: Array
    guide: Array  # the point before it was rounded to a count
    name: str
    given: bool = False  # each column of the guide then leads to the same column of the result
    earlier: Array | None = None  # loadings whose order and signs the result is to keep


def starting_point(
    model: Model, start: Any, seed: Seed, *, apart: bool = False, deadline: float = np.inf
) -> Start:
    """The start for the arguments `start` and `seed` of `solve`.

    A search needs only supports that are `apart`, as it sets out from the guide. Iterations that
    improve a start end at the `deadline`.
    """
    if isinstance(start, Start):
        return start
    given = start is not None
    name = "given" if given else "default"
    if isinstance(start, str):
        name = start.lower()
    earlier = None
    if isinstance(start, Result):
        earlier = _by_name(model, start, start._matrix)
        start = _by_name(model, start, start.point)
    guide = start_of(model, start, seed, deadline)
    if not given and model.is_smooth:
        guide = _lowered_in_stages(model, guide, deadline)
    is_real_square = model.field.beta == 1 and model.k == model.p
    if not given and is_real_square and model.symmetry == Symmetry.NONE:
        guide = _better_determinant(model, guide, deadline)
    point = guide
    count = model.count
    if count is not None and not count.admits(guide):
        point = count.rounded(guide, apart=apart)
    return Start(point, guide, name, given and earlier is None, earlier)


def _by_name(model: Model, result: Result, matrix: Array) -> Array:
    """A matrix of an earlier result on this model's variables, with zeros for any new ones."""
    old = result._subspace.transform.feature_names
    new = model.transform.feature_names
    field = result._subspace.field
    loadings = field.to_loadings(matrix)
    if old is not None and new is not None and old != new:
        places = {name: place for place, name in enumerate(old)}
        if not places.keys() & set(new):
            raise ValueError("start is a result with other columns; pass its loadings, or leave it")
        padded = np.concatenate([loadings, 0 * loadings[:1]])
        loadings = padded[[places.get(name, -1) for name in new]]
        # A component whose variables have all gone still needs a direction.
        lost = field.lengths(field.to_matrix(loadings)) == 0
        noise = field.gaussian(np.random.default_rng(0), len(new), len(lost))
        loadings = loadings + field.to_loadings(noise * field.spread(lost))
    return as_matrix(loadings, "start", model.field, model.p, model.k)


def _better_determinant(model: Model, point: Array, deadline: float) -> Array:
    """The better of two short descents, from the point and from it with one column negated.

    Orthogonal matrices have the determinant 1 or −1, and no descent leads from one to the other.
    """
    smooth = model.replaced(terms=model.smooth)
    ends = []
    for begin in (point, point * np.r_[np.ones(model.k - 1), -1]):
        steps = until(deadline, islice(mm(Evaluator(smooth), begin), _STEPS_PER_SET))
        end = [begin, *steps][-1]
        ends.append(model.evaluate(point_of(end)))
    return min(ends, key=lambda at: at.cost).point


def _lowered_in_stages(model: Model, point: Array, deadline: float) -> Array:
    """A few steps under each of a falling series of ε, to reach a good minimum of `SmoothL0`."""
    for epsilon in until(deadline, _WIDEST / _RATIO ** np.arange(_MOST_STAGES)):
        stage = [term.widened(epsilon) for term in model.smooth]
        if stage == model.smooth:
            break
        steps = mm(Evaluator(model.replaced(terms=stage)), point)
        for at in until(deadline, islice(steps, _STEPS_PER_STAGE)):
            point = point_of(at)
    return point
