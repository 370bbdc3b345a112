"""What some fits offer beyond `Fit`. A solver asks for these methods, and never for a class."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from stiefel_spca.algebra import Array
from stiefel_spca.data import Table
from stiefel_spca.models.fits.base import Fit, FitValue

P = TypeVar("P")


def offered(fit: Fit, protocol: Callable[[], P]) -> P | None:
    """The fit, if it has the methods of the protocol and does not list it as `unsupported`."""
    if protocol in fit.unsupported:
        return None
    names = (name for name in vars(protocol) if not name.startswith("_"))
    return cast(P, fit) if all(hasattr(fit, name) for name in names) else None


def required(fit: Fit, protocol: Callable[[], P]) -> P:
    """Like `offered`, for a solver whose needs have already been checked."""
    found = offered(fit, protocol)
    assert found is not None
    return found


class Reweighted(Protocol):
    """R = MU for M = mean w_i x_i x_iᴴ, and the fit at V is at most const − tr(VᴴMV)."""

    table: Table
    keeps_weights: bool  # whether most w_i are the same at every point

    def from_scores(
        self, point: Array, scores: Array | None, times: Callable[[Array], Array] | None = None
    ) -> FitValue:
        """The value at a point. Known `scores` save one product with the data.

        `times` maps the weights w to the matrix M, and saves the other product.
        """

    def on_parts(self) -> Callable[[Table], Any]:
        """A function that builds the same fit for another table."""

    def weights_at(self, point: Array, scores: Array | None = None) -> Array:
        """The w_i, of shape (n,), for one product with the data unless the scores are known."""

    def sample_weights(self, at: FitValue) -> Array:
        """The w_i at a point that has been evaluated."""


class DenseHessian(Protocol):
    """A fit of the span alone that can write its Hessian out."""

    def horizontal_hessian(self, at: FitValue, complement: Array) -> Array:
        """The Riemannian Hessian on the real parts of Z, for directions `complement` @ Z."""


class BlockSeparable(Protocol):
    """A mean over the samples, so that each block of them has a fit of its own."""

    table: Table

    def on_parts(self) -> Callable[[Table], Fit]:
        """A function that builds a block's fit. It holds no data, so it can be sent to workers."""


class BestBasis(Protocol):
    """A fit that depends on the basis, and can find the best one of any subspace."""

    def over_spans(self) -> Fit:
        """The fit at the best basis, as a function of the span. Its state is the value there."""

    def at_best_basis(self, point: Array, *, awake: bool = False) -> FitValue:
        """The value at the best basis; with `awake`, after power steps out of any flat region."""


class InnerSplit(Protocol):
    """A fit that minimises out inner variables by an ADMM, which may be stopped early."""

    def inner_start(self, at: FitValue) -> Any:
        """The ADMM's state at a point; None if inexact steps would not pay."""

    def inner_steps(self, point: Array, state: Any) -> tuple[Array, Any]:
        """R and the state after a few more steps. That state can serve as a warm start."""


class Quadratic(Protocol):
    """A fit with ∇f(U) = AU for one Hermitian A that can be factorised; tr(UᴴHU) has A = 2H."""

    def spectrum(self) -> tuple[float, float]:
        """A lower and an upper bound on the eigenvalues of A."""

    def shifted_solver(self, shift: float) -> Callable[[Array], Array]:
        """B ↦ (A + shift·I)⁻¹B. This call factorises, sparsely if A is sparse."""
