"""Two published ways to minimise the quadratic majoriser −tr(VᴴM(U)V), M = mean w_i x_i x_iᴴ."""

from collections.abc import Iterator

from stiefel_spca import tuning
from stiefel_spca.algebra import Array
from stiefel_spca.models.evaluator import Evaluator
from stiefel_spca.models.fits.protocols import Reweighted, required
from stiefel_spca.solvers.steps.reweighting import (
    by_lanczos,
    by_sample_gram,
    by_scatter,
    reweighted_steps,
)


def quadratic_mm(evaluate: Evaluator, point: Array) -> Iterator[Array]:
    """The top k singular vectors of the data scaled by √w (Lerman and Maunu, 2018)."""
    fit, k = required(evaluate.model.fit, Reweighted), evaluate.model.k
    wide = k <= fit.table.n <= min(fit.table.p, tuning.LARGEST_DENSE)
    decompose = (by_sample_gram if wide else by_lanczos)(fit.table, k)
    return (point for point, _ in reweighted_steps(fit, point, decompose))


def fixed_point(evaluate: Evaluator, point: Array) -> Iterator[Array]:
    """The top k eigenvectors of M(U) (Maronna, 2005)."""
    fit, k = required(evaluate.model.fit, Reweighted), evaluate.model.k
    decompose = (by_scatter if fit.table.p <= tuning.LARGEST_DENSE else by_lanczos)(fit.table, k)
    return (point for point, _ in reweighted_steps(fit, point, decompose))
