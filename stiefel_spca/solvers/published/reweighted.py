"""Two published ways to minimise the quadratic majoriser −tr(VᴴM(U)V), M = mean w_i x_i x_iᴴ."""

from collections.abc import Iterator

from stiefel_spca import tuning
from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.data.axes import by_gram, by_lanczos
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import Reweighted, required
from stiefel_spca.solvers.steps.reweighting import reweighted_steps


def quadratic_mm(evaluate: Evaluator, point: Array) -> Iterator[Array]:
    """The top k singular vectors of the data scaled by √w (Lerman and Maunu, 2018)."""
    fit = required(evaluate.model.fit, Reweighted)
    k = evaluate.model.k

    def axes(table: Table, accuracy: float, start: Array) -> Array:
        if k <= table.n <= min(table.p, tuning.LARGEST_DENSE):
            return by_gram(table, k, accuracy).vectors
        return by_lanczos(table, k, accuracy, start, 200, single=False).vectors

    return reweighted_steps(fit, point, axes)


def fixed_point(evaluate: Evaluator, point: Array) -> Iterator[Array]:
    """The top k eigenvectors of M(U) (Maronna, 2005)."""
    fit = required(evaluate.model.fit, Reweighted)
    k = evaluate.model.k

    def axes(table: Table, accuracy: float, start: Array) -> Array:
        if table.p > tuning.LARGEST_DENSE:
            return by_lanczos(table, k, accuracy, start, 200, single=False).vectors
        table.real_gram()  # M is written out, however few the rows
        return by_gram(table, k, accuracy).vectors

    return reweighted_steps(fit, point, axes)
