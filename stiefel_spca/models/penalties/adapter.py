"""The two kinds of penalty that users may write, and the adapter that makes terms of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field
from stiefel_spca.checks import named
from stiefel_spca.models.penalties.smooth import SmoothPenalty
from stiefel_spca.models.penalties.terms import ProxTerm, Summand, Term
from stiefel_spca.models.symmetry import Symmetry


class Penalty(Summand, ABC):
    """A function of the moduli |U_ij|, of shape (p, k), in any field.

    A subclass gives `value`, and then `slope` if it is smooth or `shrink` if it is exact (makes
    zeros). With ``rows = True`` it gets the norms of the rows instead, of shape (p, 1). A smooth
    penalty that is concave in the squared modulus has a majoriser, as all of ours are. One with
    both methods is exact if its slope does not vanish at zero.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> class Lasso(spca.Penalty):
    ...     def value(self, moduli):
    ...         return 3 * moduli
    ...     def shrink(self, moduli, step):
    ...         return np.maximum(moduli - 3 * step, 0)
    >>> X, _ = spca.spiked_data(300, 20, 2, nonzeros=4, seed=0)
    >>> U = spca.solve(spca.geometric_pca(X, 2, penalty=Lasso())).loadings
    >>> np.count_nonzero(U, axis=0).tolist()
    [4, 4]
    """

    rows = False

    @abstractmethod
    def value(self, moduli: Array) -> Any:
        """The penalty: one number, or an array of terms to be summed."""

    def slope(self, moduli: Array) -> Array:
        """The derivative in each modulus."""
        raise NotImplementedError(f"{type(self).__name__} is not smooth")

    def curvature(self, moduli: Array) -> Array:
        """The second derivative in each modulus; by default from differences of `slope`."""
        step = 1e-5 * np.maximum(moduli, 1e-7)
        above, below = moduli + step, np.maximum(moduli - step, 0)
        return (self.slope(above) - self.slope(below)) / (above - below)

    def shrink(self, moduli: Array, step: Any) -> Array:
        """The proximal map: the m ≥ 0 that minimises value(m) + ‖m − moduli‖² / (2 step).

        `step` is a number, or an array that broadcasts against `moduli`. The map may couple the
        moduli, as that of a group lasso does.
        """
        raise NotImplementedError(f"{type(self).__name__} has no proximal map")

    def _term(self, field: Field, p: int, k: int) -> Term:
        if not (_defines(self, "slope") or _defines(self, "shrink")):
            raise ValueError(
                f"penalty {type(self).__name__} defines neither slope(moduli) nor "
                "shrink(moduli, step); give the first if it is smooth, the second if it is exact"
            )
        smooth = self._is_smooth((p, 1 if self.rows else k))

        def shrinkage(moduli: Array) -> Array:
            # With this step an ℓ1 penalty of any weight shrinks by 0.04, so no probe becomes zero.
            value = abs(np.sum(self.value(np.ones_like(moduli))))
            step = 0.04 * p * k / value if 0 < value < np.inf else 1.0
            return moduli - self.shrink(moduli, step)

        symmetry = self._symmetry(p, k, self.slope if smooth else shrinkage)
        adapter = _SmoothAdapter if smooth else _Adapter
        return adapter(self, field, p, k, symmetry)

    def _is_smooth(self, shape: tuple[int, int]) -> bool:
        if not (_defines(self, "slope") and _defines(self, "shrink")):
            return _defines(self, "slope")
        # The penalty has both methods. It is smooth if its slope tends to 0 with the modulus.
        nearer, near = (np.max(self.slope(np.full(shape, size))) for size in (1e-60, 1e-50))
        return bool(nearer <= near / 2)

    def _symmetry(self, p: int, k: int, effect: Callable[[Array], Array]) -> Symmetry:
        """The penalty's symmetry, from whether `effect` commutes with reordering the columns."""
        if self.rows:
            return Symmetry.ROTATION
        probe = np.random.default_rng(0).uniform(0.1, 1, (p, k))
        plain = np.broadcast_to(effect(probe), (p, k))
        if not plain.any():
            return Symmetry.ROTATION
        # A cyclic shift and a swap of the first two columns generate every permutation.
        shift = np.roll(np.arange(k), 1)
        swap = np.r_[np.arange(min(k, 2))[::-1], 2:k]
        orders = shift, swap
        alike = (np.allclose(plain[:, i], effect(probe[:, i]), rtol=1e-12, atol=0) for i in orders)
        return Symmetry.PERMUTATION if all(alike) else Symmetry.PHASE


class PointPenalty(Summand, ABC):
    """An exact penalty that sees the loadings themselves, signs and phases included.

    A subclass gives `value` and `prox`. They take arrays shaped like loadings: real or complex
    (p, k), or real (p, k, 4) for quaternions.

    Attributes
    ----------
    symmetry : {"none", "phase", "permutation", "rotation"}
        The changes of U that leave the value as it is: none; the sign or phase of each column; the
        order of the columns as well; or any change of basis. Results use that freedom to be
        ordered by variance, with positive peaks.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> class Turnover(spca.PointPenalty):  # 5 Σ |U_ij − held_ij|
    ...     def value(self, loadings):
    ...         return 5 * abs(loadings - held).sum()
    ...     def prox(self, loadings, step):
    ...         return loadings - np.clip(loadings - held, -5 * step, 5 * step)
    >>> X, held = spca.spiked_data(300, 20, 2, seed=0)
    >>> result = spca.solve(spca.geometric_pca(X, 2, penalty=Turnover()), start=held)
    >>> np.allclose(result.loadings, held)  # the data gives too little reason to move
    True
    """

    symmetry = "none"

    @abstractmethod
    def value(self, loadings: Array) -> float:
        """The penalty."""

    @abstractmethod
    def prox(self, loadings: Array, step: float) -> Array:
        """The V that minimises value(V) + ‖V − loadings‖² / (2 step)."""

    def prox_derivative(self, loadings: Array, step: float, direction: Array) -> Array:
        """The derivative of `prox` at `loadings` along `direction`; by default, a difference."""
        raise NotImplementedError

    def _term(self, field: Field, p: int, k: int) -> Term:
        levels = {level.name.lower(): level for level in Symmetry}
        return _Adapter(self, field, p, k, named(levels, self.symmetry, "symmetry"))


def _defines(penalty: Summand, method: str) -> bool:
    """Whether the user's class has a method of its own by this name."""
    inherited = getattr(Penalty, method, None) or getattr(PointPenalty, method)
    return getattr(type(penalty), method, inherited) is not inherited


class _Adapter(ProxTerm):
    """A user's penalty. Its `shrink` or `prox` need not treat the entries one by one."""

    penalty: Any
    on_points: bool

    def __init__(self, penalty: Any, field: Field, p: int, k: int, symmetry: Symmetry) -> None:
        on_points = isinstance(penalty, PointPenalty)
        vars(self).update(penalty=penalty, field=field, p=p, k=k, symmetry=symmetry)
        vars(self).update(on_points=on_points, rows=not on_points and penalty.rows)

    @property
    def couples_columns(self) -> bool:
        return self.rows or self.on_points

    def value(self, point: Array) -> float:
        return float(np.sum(self.penalty.value(self._seen(point))))

    def prox(self, matrix: Array, steps: Any) -> Array:
        if not self.on_points:
            return super().prox(matrix, steps)
        step = float(self._own_steps(steps))
        return self.field.to_matrix(self.penalty.prox(self._seen(matrix), step))

    def prox_derivative(self, matrix: Array, steps: Any) -> tuple[Callable[[Array], Array], Array]:
        difference, diagonal = super().prox_derivative(matrix, steps)
        if not (self.on_points and _defines(self.penalty, "prox_derivative")):
            return difference, diagonal
        loadings, step = self._seen(matrix), float(self._own_steps(steps))

        def derivative(vector: Array) -> Array:
            change = self.penalty.prox_derivative(loadings, step, self._seen(vector))
            return self.field.to_matrix(change)

        return derivative, diagonal

    def _seen(self, matrix: Array) -> Array:
        """A matrix in the form that the user's methods take."""
        return self.field.to_loadings(matrix).copy() if self.on_points else self.norms(matrix)

    def _shrink(self, norms: Array, step: Any) -> Array:
        if _defines(self.penalty, "shrink"):
            return self.penalty.shrink(norms, step)
        return super()._shrink(norms, step)


class _SmoothAdapter(_Adapter, SmoothPenalty):
    """A user's smooth penalty, which has a `slope`."""

    def __init__(self, penalty: Any, field: Field, p: int, k: int, symmetry: Symmetry) -> None:
        super().__init__(penalty, field, p, k, symmetry)
        vars(self).update(_value=penalty.value, _slope=penalty.slope, _curvature=penalty.curvature)

    def __repr__(self) -> str:
        return repr(self.penalty)
