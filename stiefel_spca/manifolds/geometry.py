"""One geometry for the Stiefel manifolds of all three fields."""

from numbers import Integral

import numpy as np
from pymanopt.manifolds import Stiefel
from pymanopt.manifolds.manifold import RiemannianSubmanifold

from stiefel_spca.algebra import (
    COMPLEX,
    QUATERNION,
    REAL,
    Array,
    Field,
    dagger,
    hermitian_part,
    inner,
    norm,
    tangent_part,
)
from stiefel_spca.checks import Seed, generator, warn
from stiefel_spca.manifolds.geodesics import geodesic_end, geodesic_velocity


class _Geometry(RiemannianSubmanifold):
    """St(p, k) = {U : UᴴU = I} with the metric Re tr(AᴴB) and the polar retraction."""

    field: Field
    _size: tuple[int, int]
    _rng: np.random.Generator

    def __init__(self, p: int, k: int, *, seed: Seed = None) -> None:
        if not (isinstance(p, Integral) and isinstance(k, Integral) and 1 <= k <= p):
            raise ValueError(f"p={p!r} and k={k!r} must be integers with 1 <= k <= p")
        self._size = int(p), int(k)
        self._rng = generator(seed)
        beta = self.field.beta
        dimension = int(beta * p * k - k - beta * k * (k - 1) // 2)
        name = f"{self.field.name.capitalize()} Stiefel manifold St({p},{k})"
        RiemannianSubmanifold.__init__(self, name, dimension)

    @property
    def typical_dist(self) -> float:
        return (self.field.multiplicity * self._size[1]) ** 0.5

    def inner_product(
        self, point: Array, tangent_vector_a: Array, tangent_vector_b: Array
    ) -> float:
        # pymanopt divides by these under np.errstate, which governs NumPy's scalars only.
        return np.float64(inner(tangent_vector_a, tangent_vector_b))

    def norm(self, point: Array, tangent_vector: Array) -> float:
        return np.float64(norm(tangent_vector))

    def euclidean_to_riemannian_gradient(self, point: Array, euclidean_gradient: Array) -> Array:
        if self.field.beta > 1 and not np.iscomplexobj(euclidean_gradient):
            warn(
                "the gradient is real on a complex manifold, as autograd makes it at a real point, "
                "so its imaginary part may be lost; pass initial_point.astype(complex)"
            )
        return self.projection(point, euclidean_gradient)

    def projection(self, point: Array, vector: Array) -> Array:
        return tangent_part(point, self.field.structured(vector))

    to_tangent_space = projection

    def weingarten(self, point: Array, tangent_vector: Array, normal_vector: Array) -> Array:
        # Over ℍ a user's gradient need not be a complex adjoint. Only the part that is one counts.
        normal = self.field.structured(normal_vector)
        return -self.projection(point, tangent_vector @ hermitian_part(dagger(point) @ normal))

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        return self.field.polar(point + tangent_vector)

    def transport(self, point_a: Array, point_b: Array, tangent_vector_a: Array) -> Array:
        return self.projection(point_b, tangent_vector_a)

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        """Follow the geodesic (Edelman, Arias and Smith, 1998)."""
        return geodesic_end(self.field, point, tangent_vector)

    def log(self, point_a: Array, point_b: Array) -> Array:
        """The tangent vector whose geodesic leads from one point to the other.

        It is found by the shooting method, which warns if it does not reach `point_b`.
        """
        vector, miss = geodesic_velocity(self.field, point_a, point_b)
        if miss > 1e-7:
            warn(f"log found no geodesic between these points; its end misses by {miss:.1g}")
        return vector

    def dist(self, point_a: Array, point_b: Array) -> float:
        """The length of `log`, and never less than the chord."""
        return max(norm(self.log(point_a, point_b)), norm(point_b - point_a))

    def pair_mean(self, point_a: Array, point_b: Array) -> Array:
        return self.exp(point_a, self.log(point_a, point_b) / 2)

    def random_point(self) -> Array:
        return self.field.polar(self.field.gaussian(self._rng, *self._size))

    def random_tangent_vector(self, point: Array) -> Array:
        vector = self.projection(point, self.field.gaussian(self._rng, *self._size))
        return vector / norm(vector) if self.dim else self.zero_vector(point)

    def zero_vector(self, point: Array) -> Array:
        return np.zeros(point.shape, self.field.dtype)


class _RealStiefel(_Geometry, Stiefel):
    """pymanopt's Stiefel manifold, without the p×p matrix that its Hessian forms."""

    field = REAL

    def __init__(self, p: int, k: int, *, seed: Seed = None) -> None:
        Stiefel.__init__(self, p, k, retraction="polar")
        _Geometry.__init__(self, p, k, seed=seed)


class ComplexStiefel(_Geometry):
    """The complex (p, k) matrices with UᴴU = I, as a pymanopt manifold.

    The metric is Re tr(AᴴB), the retraction is the polar factor of U + V, and the real dimension
    is 2pk − k². Give optimizers a start of complex dtype: at a real one autograd drops the
    gradient's imaginary part.

    Parameters
    ----------
    p, k : int
        Rows and columns, 1 <= k <= p.
    seed : int or numpy.random.Generator, optional
        Source of `random_point` and `random_tangent_vector`.

    References
    ----------
    Manton, J. H. (2002). Optimization algorithms exploiting unitary constraints. IEEE Transactions
    on Signal Processing 50, 635-650.

    Examples
    --------
    >>> import numpy as np
    >>> import stiefel_spca as spca
    >>> manifold = spca.ComplexStiefel(5, 2, seed=0)
    >>> U = manifold.random_point()
    >>> V = manifold.retraction(U, manifold.random_tangent_vector(U))
    >>> manifold.dim, np.allclose(V.conj().T @ V, np.eye(2))
    (16, True)
    """

    field = COMPLEX
    IS_COMPLEX = True


class QuaternionStiefel(_Geometry):
    """The quaternion (p, k) matrices with UᴴU = I, as a pymanopt manifold.

    Points and tangent vectors are complex adjoints of shape (2p, 2k); see `to_adjoint`. The metric
    is Re tr(AᴴB) on the adjoints, twice that of the quaternion matrices. The retraction is the
    polar factor of U + V, and the real dimension is 4pk − k(2k − 1).

    Parameters
    ----------
    p, k : int
        Quaternion rows and columns, 1 <= k <= p.
    seed : int or numpy.random.Generator, optional
        Source of `random_point` and `random_tangent_vector`.

    References
    ----------
    Zhang, F. (1997). Quaternions and matrices of quaternions. Linear Algebra and its Applications
    251, 21-57.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> manifold = spca.QuaternionStiefel(5, 2, seed=0)
    >>> U = manifold.random_point()
    >>> manifold.dim, U.shape, spca.from_adjoint(U).shape
    (34, (10, 4), (5, 2, 4))
    """

    field = QUATERNION
    IS_COMPLEX = True


def stiefel_over(field: Field, p: int, k: int, seed: Seed = None) -> _Geometry:
    """St(p, k) over a field."""
    kinds = {REAL: _RealStiefel, COMPLEX: ComplexStiefel, QUATERNION: QuaternionStiefel}
    return kinds[field](p, k, seed=seed)
