"""A sum of norms as one norm on a stacked map: h₁(A₁U) + h₂(A₂U) = h([A₁; A₂]U).

A norm of U itself has the identity as its map. So the sparse fused lasso (Tibshirani et al., 2005)
is one norm of [I; D]U, for differences D.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import eye_array

from stiefel_spca.algebra import Array
from stiefel_spca.models.penalties.exact import Norm
from stiefel_spca.models.penalties.mapped import Mapped
from stiefel_spca.models.penalties.maps import LinearMap, SparseMap, stacked_map
from stiefel_spca.models.penalties.terms import Term


class StackedNorm(Norm):
    """Σ_g λ_g ‖Z_g‖ over the groups of several norms, each of which has its own rows of Z.

    `weight` holds λ_g at every entry of the group.
    """

    has_groups = True
    rows_alike = False
    _codes: Array  # each entry's group, counted from 0
    _sizes: Array  # of the groups

    def __init__(self, parts: Sequence[Norm]) -> None:
        codes, weights, count = [], [], 0
        for part in parts:
            shape = part.p, part.k
            groups = part.totals(np.ones(shape))
            numbers = count + np.arange(groups.size).reshape(groups.shape)
            codes.append(np.broadcast_to(part.expand(numbers), shape))
            weights.append(np.broadcast_to(part.weight, shape))
            count += groups.size
        stacked = np.concatenate(codes)
        vars(self).update(field=parts[0].field, p=len(stacked), k=parts[0].k)
        vars(self).update(weight=np.concatenate(weights), symmetry=min(n.symmetry for n in parts))
        vars(self).update(_codes=stacked, _sizes=np.bincount(stacked.ravel()))

    @cached_property
    def is_plain(self) -> bool:
        return self.field.beta == 1 and self._sizes.max() == 1

    def totals(self, entries: Array) -> Array:
        return np.bincount(self._codes.ravel(), entries.ravel())

    def expand(self, totals: Array) -> Array:
        return totals.take(self._codes)

    def sizes(self, matrix: Array) -> Array:
        return np.abs(matrix) if self.is_plain else super().sizes(matrix)

    def group_sums(self, entries: Array) -> Array:
        return entries if self.is_plain else super().group_sums(entries)

    def members(self) -> Array:
        return self._sizes.take(self._codes)

    def value(self, point: Array) -> float:
        return float(np.vdot(self._shares, self.sizes(point)))

    @cached_property
    def _shares(self) -> Array:
        """The weight of each group, divided among its entries."""
        return self.weight / self.members()


class StackedPenalty(Mapped):
    """The term of such a sum. It `sparsifies` if one of its parts is a norm of U itself."""

    parts: tuple[Norm | Mapped, ...]
    _is_of_loadings: Array  # for each row of the stacked map

    def __init__(self, parts: Sequence[Norm | Mapped]) -> None:
        norms = [part.outer if isinstance(part, Mapped) else part for part in parts]
        linear = stacked_map([_map_of(part) for part in parts])
        heights = tuple(norm.p for norm in norms)
        is_of_loadings = np.repeat([isinstance(part, Norm) for part in parts], heights)
        vars(self).update(vars(self._on(StackedNorm(norms), linear, heights)))
        vars(self).update(parts=tuple(parts), _is_of_loadings=is_of_loadings)
        vars(self).update(sparsifies=bool(is_of_loadings.any()))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))

    def zeros(self, image: Array, stationarity: float) -> Array:
        """Those of a norm of U are exact, as the loadings have been rounded to them."""
        is_exact = self.outer.sizes(image) == 0
        return np.where(self._is_of_loadings[:, None], is_exact, super().zeros(image, stationarity))

    def vanishing(self, image: Array, share: float) -> Array:
        zeros = (self.outer.sizes(image) <= share * self.units)[self._is_of_loadings]
        return np.asarray(zeros.reshape(-1, self.map.shape[1], self.outer.k).any(axis=0))


def _map_of(part: Norm | Mapped) -> LinearMap:
    return part.map if isinstance(part, Mapped) else SparseMap(eye_array(part.p), part.field)


def with_norms_stacked(terms: list[Term]) -> list[Term]:
    """The same terms, with one in place of all the norms if there are several."""
    norms = [term for term in terms if isinstance(term, Norm | Mapped)]
    others = [term for term in terms if not isinstance(term, Norm | Mapped)]
    return terms if len(norms) < 2 else [*others, StackedPenalty(norms)]
