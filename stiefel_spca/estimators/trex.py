"""Sparse PCA by false discovery rate, as an estimator."""

from collections.abc import Callable
from typing import Any

from stiefel_spca.estimators.decomposition import Decomposition
from stiefel_spca.factories import geometric_pca
from stiefel_spca.models.problem import Problem
from stiefel_spca.results.result import Result
from stiefel_spca.selection.trex import trex_pca


class TRexPCA(Decomposition):
    """Sparse PCA of real data with a target false discovery rate (Machkour et al., 2024).

    See `trex_pca` for the method and for when the target is met. The components have unit length
    and are not orthogonal. One that selects no variable is zero, and comes with a warning.

    Parameters
    ----------
    n_components : int, float or "auto"
        As in `StiefelPCA`.
    fdr : float
        The target for each component, between 0 and 1.
    confirm : bool
        Keep only variables whose loadings are significant. False is the published method.
    scale : bool or array of shape (p,)
        True divides each column by its standard deviation.
    random_state : int, numpy.random.Generator or RandomState, optional
        For the dummies. An integer gives the same result on every fit.

    Attributes
    ----------
    components_ : array of shape (k, p)
    mean_, scale_, explained_variance_, explained_variance_ratio_, n_nonzero_, result_
        As in `StiefelPCA`. `inverse_transform` and `score` use least squares.

    References
    ----------
    Machkour, J., Breloy, A., Muma, M., Palomar, D. P. and Pascal, F. (2024). Sparse PCA with false
    discovery rate controlled variable selection. Proceedings of ICASSP, 9716-9720.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> from stiefel_spca.estimators import TRexPCA
    >>> X, truth = spca.spiked_data(100, 20, 1, snr=30, nonzeros=4, seed=0)
    >>> model = TRexPCA(1, fdr=0.2, random_state=0).fit(X)
    >>> bool(model.components_[0, truth[:, 0] != 0].all())
    True
    """

    _warns_itself = True

    def __init__(
        self,
        n_components: int | float | str = 2,
        *,
        fdr: float = 0.1,
        confirm: bool = True,
        scale: Any = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.fdr = fdr
        self.confirm = confirm
        self.scale = scale
        self.random_state = random_state

    def _checked(self, X: Any, *, reset: bool) -> Any:
        X = super()._checked(X, reset=reset)
        if "complex" in str(getattr(X, "dtype", "")):
            raise ValueError("Complex data not supported by TRexPCA; use StiefelPCA for it")
        return X

    def _problem(self, X: Any, k: int, sample_weight: Any) -> Problem:
        return geometric_pca(X, k, scale=self.scale)

    def _solve(self, X: Any, k: int, build: Callable[[int], Problem]) -> Result:
        self._count = X.shape[0]
        return trex_pca(
            X, k, fdr=self.fdr, confirm=self.confirm, scale=self.scale, seed=self._seed()
        )
