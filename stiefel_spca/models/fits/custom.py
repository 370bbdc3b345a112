"""A user's own cost, with their gradient or autograd's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, Field, inner, norm, tangent_part
from stiefel_spca.models.fits.base import Fit, FitValue
from stiefel_spca.models.symmetry import Symmetry

Function = Callable[[Any], Any]


class CustomFit(Fit):
    """Any smooth function of the point. It has no majoriser, so solvers find their own steps."""

    symmetry = Symmetry.NONE
    majorises = False
    default_start = "random"
    gradient: Function | None = None

    def __init__(
        self, cost: Function, field: Field, p: int, k: int, gradient: Function | None = None
    ) -> None:
        super().__init__(field, p, k)
        self.cost = cost
        self.gradient = gradient
        rng = np.random.default_rng(0)
        probes = [field.polar(field.gaussian(rng, p, k)) for _ in range(3)]
        # The gradient may vanish at the minimum, so its size elsewhere sets the scale.
        self.least_scale = float(np.median([norm(self._checked(probe)) for probe in probes]))
        self._check_gradient(probes, rng)

    def evaluate(self, point: Array, warm: Any = None) -> FitValue:
        if self.gradient is not None:
            value = np.real(self.cost(point.copy()))
            return FitValue(point, float(np.asarray(value).item()), -self._given(point) / 2)

        from autograd import value_and_grad

        value, gradient = value_and_grad(self._real_cost)(point.copy())
        return FitValue(point, float(np.asarray(value).item()), -self._plain(gradient) / 2)

    def hessian(self, at: FitValue, vector: Array) -> Array:
        if self.gradient is not None:
            # This step balances the truncation and rounding errors of a central difference.
            step = self.precision ** (1 / 3) / (norm(vector) or 1.0)
            above, below = (self._given(at.point + sign * step * vector) for sign in (1, -1))
            return (above - below) / (2 * step)

        import autograd.numpy as anp
        from autograd import grad

        def slope(point: Any) -> Any:
            # The last term keeps the result traced when the cost is linear.
            return anp.real(anp.sum(grad(self._real_cost)(point) * vector + 0 * point))

        return self._plain(grad(slope)(at.point.copy()))

    def _given(self, point: Array) -> Array:
        """A copy of the user's gradient, since their function may overwrite the array later."""
        assert self.gradient is not None
        gradient = np.asarray(self.gradient(point.copy()))
        if gradient.shape != point.shape:
            raise ValueError(f"it has shape {gradient.shape}")
        gradient = gradient if self.field.beta > 1 else gradient.real
        return self.field.structured(np.array(gradient, dtype=self.field.dtype, order="C"))

    def _real_cost(self, point: Any) -> Any:
        import autograd.numpy as anp

        return anp.real(self.cost(point))

    def _plain(self, gradient: Array) -> Array:
        """autograd's gradient is the conjugate of that for the metric Re tr(AᴴB)."""
        gradient = gradient.conj() if self.field.beta > 1 else gradient.real
        return self.field.structured(np.ascontiguousarray(gradient, dtype=self.field.dtype))

    def _check_gradient(self, probes: list[Array], rng: np.random.Generator) -> None:
        """Refuse a gradient that disagrees with finite differences at every probe.

        Agreement at one probe is enough, because the cost may have a kink near another.
        """
        for point in probes:
            direction = tangent_part(point, self.field.gaussian(rng, self.p, self.k))
            direction = direction / (norm(direction) or 1.0)
            at = self.evaluate(point)
            slope = -2 * inner(at.majoriser, direction)
            typical_slope = norm(at.majoriser) / point.size**0.5
            for step in (1e-6, 1e-4):
                ends = (self.field.polar(point + sign * step * direction) for sign in (1, -1))
                above, below = (np.real(np.asarray(self.cost(end))).item() for end in ends)
                measured = (above - below) / (2 * step)
                rounding = 1e-14 * abs(at.cost) / step
                if abs(measured - slope) <= 1e-3 * (abs(slope) + typical_slope) + rounding:
                    return
        hint = " (autograd's own is wrong for cholesky and pinv of complex matrices)"
        raise ValueError(
            f"the gradient of cost gives the slope {slope:.6g} where cost changes at the rate "
            f"{measured:.6g}; pass the G for which it changes by Re tr(GᴴV) along V as gradient"
            + ("" if self.gradient else hint)
        )

    def _checked(self, point: Array) -> Array:
        """R = −∇f/2 at a trial point, or an error that says what is wrong with the cost."""
        where = f"at a {point.dtype} point of shape {point.shape}"
        try:
            value = self.cost(point.copy())
        except Exception as error:
            raise ValueError(
                f"cost raised {error!r} {where}; it must take one such array, so check p, k, field"
            ) from error
        number = np.asarray(value)
        if number.size != 1 or number.dtype.kind not in "iufc":
            what = f"an array of shape {number.shape}" if number.size != 1 else repr(value)
            raise ValueError(f"cost returned {what}; return one real number")
        if not np.isfinite(number).all():
            raise ValueError(f"cost is {value} {where}; it must be finite all over the manifold")
        if abs(number.imag) > 1e-8 * abs(number.real):
            raise ValueError(f"cost returned the complex {value}; return its real part or modulus")
        try:
            majoriser = self.evaluate(point).majoriser
        except Exception as error:
            if self.gradient is not None:
                raise ValueError(
                    f"gradient failed {where} ({error!r}); it must return an array of that shape"
                ) from error
            raise ValueError(
                f"autograd cannot differentiate cost ({error!r}); write it with autograd.numpy "
                "in place of numpy, with anp.conj(U) and anp.real(U) for U.conj() and U.real, and "
                "without float() or assignment to entries, or pass its gradient"
            ) from error
        if not np.isfinite(majoriser).all():
            raise ValueError(
                f"the gradient of cost is not finite {where}; keep cost smooth, and pass any "
                "norm that is not as penalty"
            )
        return majoriser
