"""ℝ, ℂ and ℍ behind one interface.

A (p, k) matrix over a field has three forms:

loadings
    what users see: real (p, k), complex (p, k), or real (p, k, 4);
matrix
    what manifolds and solvers see: the same, but the complex (2p, 2k) adjoint over ℍ;
parts
    real (p, k, β) with β = 1, 2, 4. The data is held as parts, so the pass over it is real.
"""

import numpy as np

from stiefel_spca.algebra.adjoint import from_adjoint, nearest_adjoint, partner, to_adjoint
from stiefel_spca.algebra.matrices import Array, dagger, hermitian_part

# Hamilton's table for the units e = 1, i, j, k: e_a e_b = _SIGNS[a, b] e_(a xor b).
# Its leading 1×1 and 2×2 corners are the tables of ℝ and ℂ.
_SIGNS = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1], [1, 1, -1, -1]])
_UNITS = np.array([[1], [1j]])  # the units of ℂ, for its faster `embed`

# The polar factor comes from the Gram matrix, which squares the condition number. These bound the
# ratio of its extreme eigenvalues; beyond the second, the SVD is used.
_GRAM_CONDITION = 1e2  # up to here the factor is orthonormal to rounding
_REFINED_CONDITION = 1e7  # up to here one Newton–Schulz step restores orthonormality
_GRADED = 1e-3  # at this ratio of column norms, a plain eigendecomposition loses six digits


class Field:
    """The real numbers, and every operation that the other fields inherit from them."""

    name = "real"
    beta = 1  # real parts in one number
    multiplicity = 1  # rows of the matrix form per row of loadings; also the ratio of their ‖·‖²
    dtype: type = float

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return field_named, (self.name,)

    def to_matrix(self, loadings: Array) -> Array:
        """The matrix form of loadings."""
        return np.asarray(loadings, dtype=self.dtype)

    def to_loadings(self, matrix: Array) -> Array:
        """The loadings that a matrix stands for."""
        return matrix

    def loadings_to_parts(self, loadings: Array) -> Array:
        """The (p, k, β) real parts of loadings."""
        flat = np.ascontiguousarray(loadings, dtype=self.dtype).view(float)
        return flat.reshape(*loadings.shape, self.beta)

    def parts_to_loadings(self, parts: Array) -> Array:
        """Loadings from their (p, k, β) real parts."""
        return np.ascontiguousarray(parts, dtype=float).view(self.dtype)[..., 0]

    def to_parts(self, matrix: Array) -> Array:
        """The (p, k, β) real parts of a matrix."""
        return self.loadings_to_parts(self.to_loadings(matrix))

    def from_parts(self, parts: Array) -> Array:
        """The matrix with these (p, k, β) real parts."""
        return self.to_matrix(self.parts_to_loadings(parts))

    def structured(self, matrix: Array) -> Array:
        """The nearest valid matrix form: over ℍ the nearest adjoint, else the matrix itself."""
        return matrix

    def squared_moduli(self, matrix: Array) -> Array:
        """|U_ij|², of shape (p, k)."""
        return matrix * matrix

    def moduli(self, matrix: Array) -> Array:
        """|U_ij|, of shape (p, k)."""
        return np.abs(matrix) if self.beta == 1 else np.sqrt(self.squared_moduli(matrix))

    def alignments(self, a: Array, b: Array) -> Array:
        """Re(conj(A_ij) B_ij), of shape (p, k)."""
        return a * b

    def dots(self, a: Array, b: Array) -> Array:
        """Re(a_jᴴb_j) for each column, of shape (k,)."""
        k = a.shape[1] // self.multiplicity
        return np.einsum("ij,ij->j", a[:, :k].conj(), b[:, :k]).real

    def lengths(self, matrix: Array) -> Array:
        """The norms of the columns, of shape (k,)."""
        return np.sqrt(self.dots(matrix, matrix))

    def spread(self, factors: Array) -> Array:
        """Real factors, (p, k), (p, 1) or (k,), laid out to broadcast against the matrix form."""
        return factors

    def indices(self, chosen: Array, count: int) -> Array:
        """Where the `chosen` of `count` rows (or columns) lie in the matrix form."""
        return chosen

    def columns(self, matrix: Array, chosen: Array) -> Array:
        """The matrix made of the `chosen` columns over the field."""
        return matrix[:, self.indices(chosen, matrix.shape[1] // self.multiplicity)]

    def completed(self, first_columns: Array) -> Array:
        """The matrix form with these first k columns, which over ℍ determine the other k."""
        return first_columns

    def axes(self, p: int, rows: Array) -> Array:
        """The coordinate axes of some rows, as columns."""
        parts = np.zeros((p, len(rows), self.beta))
        parts[rows, np.arange(len(rows)), 0] = 1
        return self.from_parts(parts)

    def join(self, matrices: list[Array]) -> Array:
        """Matrices side by side."""
        return np.concatenate(matrices, axis=1)

    def embed(self, matrix: Array) -> Array:
        """The real (pβ, kβ) matrix E for which parts(x) @ E = parts(Uᴴx)."""
        if self.beta == 1:
            return matrix
        parts = self.to_parts(matrix)
        p, k, beta = parts.shape
        real = np.empty((p, beta, k, beta))
        for a, b in np.ndindex(beta, beta):
            np.multiply(parts[:, :, a], _SIGNS[a, b], out=real[:, a ^ b, :, b])
        return real.reshape(p * beta, k * beta)

    def fold(self, real: Array) -> Array:
        """The matrix Σ x sᴴ from the real (pβ, kβ) sum Σ parts(x) parts(s)ᵀ; adjoint to `embed`."""
        if self.beta == 1:
            return real
        beta = self.beta
        real = real.reshape(len(real) // beta, beta, -1, beta)
        parts = np.zeros((real.shape[0], real.shape[2], beta))
        for a, b in np.ndindex(beta, beta):
            parts[:, :, a] += _SIGNS[a, b] * real[:, a ^ b, :, b]
        return self.from_parts(parts)

    def gaussian(self, rng: np.random.Generator, p: int, k: int) -> Array:
        """A (p, k) matrix of independent circular normal entries with unit variance."""
        return self.from_parts(rng.standard_normal((p, k, self.beta)) / self.beta**0.5)

    def polar(self, matrix: Array) -> Array:
        """PQᴴ for the thin SVD R = PDQᴴ: the point U of the manifold that maximises ⟨R, U⟩."""
        values, vectors = np.linalg.eigh(dagger(matrix) @ matrix)
        # The SVD also takes over where the squares come close to underflow.
        if not values[0] * _REFINED_CONDITION > values[-1] > 1e-280:
            return self._polar_by_svd(matrix)
        factor = self.structured(matrix @ ((vectors / np.sqrt(values)) @ dagger(vectors)))
        if values[0] * _GRAM_CONDITION > values[-1]:
            return factor
        return self.structured(factor @ (1.5 * np.eye(len(values)) - dagger(factor) @ factor / 2))

    def _polar_by_svd(self, matrix: Array) -> Array:
        left, _, right = np.linalg.svd(matrix, full_matrices=False)
        return left @ right

    def eigh(self, matrix: Array, count: int | None = None) -> tuple[Array, Array]:
        """The `count` largest eigenvalues of a Hermitian matrix, descending, and eigenvectors."""
        values, vectors = np.linalg.eigh(hermitian_part(matrix))
        kept = len(values) if count is None else count * self.multiplicity
        return values[::-1][: kept : self.multiplicity], self.basis(vectors[:, ::-1][:, :kept])

    def principal(self, gram: Array, count: int | None = None) -> tuple[Array, Array]:
        """Like `eigh` for a Gram matrix, with high relative accuracy in small eigenvalues.

        LAPACK's error is proportional to the largest eigenvalue. So a matrix with a widely varying
        diagonal is scaled to a unit diagonal and factorised as FᴴF. The eigenvalues are then the
        squared singular values of F, once its scales are restored.
        """
        scales = np.sqrt(np.abs(gram.diagonal()))
        if scales.min() >= _GRADED * scales.max():
            return self.eigh(gram, count)
        order = np.argsort(-scales)
        # The floor keeps a column of rounding errors from being scaled up to the others' size.
        scales = np.maximum(scales, 1e-11 * scales.max())
        values, vectors = np.linalg.eigh(hermitian_part(gram) / scales / scales[:, None])
        factor = (dagger(vectors * np.sqrt(np.maximum(values, 0))) * scales)[::-1, order]
        _, roots, right = np.linalg.svd(np.linalg.qr(factor, mode="r"))
        kept = len(roots) if count is None else count * self.multiplicity
        vectors = dagger(right)[np.argsort(order), :kept]
        return roots[: kept : self.multiplicity] ** 2, self.basis(vectors)

    def basis(self, vectors: Array) -> Array:
        """Ordered eigen- or singular vectors from LAPACK, as a matrix over the field."""
        return np.ascontiguousarray(vectors)


class _Complex(Field):
    name = "complex"
    beta = 2
    dtype = complex

    def squared_moduli(self, matrix: Array) -> Array:
        return self.alignments(matrix, matrix)

    def embed(self, matrix: Array) -> Array:
        if self.beta == 4:
            return super().embed(matrix)
        rows = np.multiply(matrix.conj()[:, None], _UNITS, order="C")
        return rows.view(float).reshape(2 * len(matrix), -1)

    def fold(self, real: Array) -> Array:
        if self.beta == 4:
            return super().fold(real)
        rows = np.ascontiguousarray(real, dtype=float).view(complex).conj()
        return rows[::2] + 1j * rows[1::2]

    def alignments(self, a: Array, b: Array) -> Array:
        return (a.conj() * b).real


class _Quaternion(_Complex):
    name = "quaternion"
    beta = 4
    multiplicity = 2

    def to_matrix(self, loadings: Array) -> Array:
        return to_adjoint(loadings)

    def to_loadings(self, matrix: Array) -> Array:
        return from_adjoint(matrix)

    def loadings_to_parts(self, loadings: Array) -> Array:
        return np.asarray(loadings, dtype=float)

    def parts_to_loadings(self, parts: Array) -> Array:
        return np.asarray(parts, dtype=float)

    def structured(self, matrix: Array) -> Array:
        return nearest_adjoint(matrix)

    def alignments(self, a: Array, b: Array) -> Array:
        p, k = a.shape[0] // 2, a.shape[1] // 2
        upper = super().alignments(a[:p], b[:p])
        return upper[:, :k] + upper[:, k:]

    def spread(self, factors: Array) -> Array:
        return np.tile(factors, [2 if length > 1 else 1 for length in np.shape(factors)])

    def indices(self, chosen: Array, count: int) -> Array:
        return np.concatenate([chosen, chosen + count], axis=-1)

    def completed(self, first_columns: Array) -> Array:
        return _complete(first_columns)

    def join(self, matrices: list[Array]) -> Array:
        return _complete(np.concatenate([m[:, : m.shape[1] // 2] for m in matrices], axis=1))

    def polar(self, matrix: Array) -> Array:
        return super().polar(nearest_adjoint(matrix))

    def _polar_by_svd(self, matrix: Array) -> Array:
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        if values[-1] > 1e-6 * values[0]:
            return self.structured(left @ right)  # still orthonormal, to second order
        # Near a null space LAPACK's vectors lose the structure, so the factors are rebuilt:
        # Q first, then P by Gram–Schmidt on RQ, completed by coordinate axes where RQ vanishes.
        right = self.basis(dagger(right))
        k = len(values) // 2
        images = matrix @ right[:, :k]
        axes = np.eye(len(matrix), k, dtype=complex)
        usable = values[::2] > 1e-13 * values[0]
        pools = [slice(j, j + 1) if usable[j] else slice(k, None) for j in range(k)]
        return _gram_schmidt(np.hstack([images, axes]), pools) @ dagger(right)

    def basis(self, vectors: Array) -> Array:
        # An adjoint's eigenvalues come in pairs, and LAPACK mixes the vectors of tied pairs. But
        # one of the first 2j vectors always lies well outside the span of the j − 1 chosen so far.
        pools = [slice(j) for j in range(2, vectors.shape[1] + 1, 2)]
        return _gram_schmidt(np.ascontiguousarray(vectors), pools)


def _complete(first_block_column: Array) -> Array:
    return np.concatenate([first_block_column, partner(first_block_column)], axis=1)


def _gram_schmidt(candidates: Array, pools: list[slice]) -> Array:
    """An orthonormal quaternion matrix, by Gram–Schmidt with pivoting.

    Column j comes from the candidate in `pools[j]` that lies farthest from the earlier columns.
    """
    span = np.empty((2 * len(pools), len(candidates)), complex)  # each vector, then its partner
    outside = np.linalg.norm(candidates, axis=0) ** 2  # squared distances from the span
    for j, pool in enumerate(pools):
        vector = candidates[:, pool][:, np.argmax(outside[pool])]
        earlier = span[: 2 * j]
        for _ in range(2):  # the second pass removes the rounding error of the first
            vector = vector - (earlier @ vector.conj()).conj() @ earlier
        pair = _complete(vector[:, None] / np.linalg.norm(vector)).T
        span[2 * j : 2 * j + 2] = pair
        outside -= np.linalg.norm(pair.conj() @ candidates, axis=0) ** 2
    return _complete(np.ascontiguousarray(span[::2].T))


REAL, COMPLEX, QUATERNION = Field(), _Complex(), _Quaternion()


def field_named(name: str) -> Field:
    """The field called "real", "complex" or "quaternion"."""
    for field in (REAL, COMPLEX, QUATERNION):
        if field.name == str(name).lower():
            return field
    raise ValueError(f"field={name!r} is unknown; use 'real', 'complex' or 'quaternion'")


def field_of(loadings: Array) -> Field:
    """The field that an array of loadings or samples is written in."""
    if loadings.ndim == 3:
        return QUATERNION
    return COMPLEX if loadings.dtype.kind == "c" else REAL
