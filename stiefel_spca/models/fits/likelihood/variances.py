"""The eigenvalues of C = U diag(v_j − σ²) Uᴴ + σ²I that maximise a likelihood.

Variances are held as one vector (v_1 … v_k, σ²), and energies likewise as (e_1 … e_k, d²).
"""

from dataclasses import dataclass

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import warn
from stiefel_spca.data import Table

_FLOOR = 1e-10  # of the variance of a typical feature, or of the weakest if that is less


@dataclass(frozen=True)
class Spectrum:
    """The constraints v_j ≥ σ² ≥ floor; or v_j ≥ σ² = `given`.

    `typical` is the squared length of a typical sample.
    """

    p: int
    k: int
    typical: float
    floor: float
    given: float | None = None
    is_scale_free: bool = False  # if so only ratios matter, and `given` merely fixes the unit

    @classmethod
    def of(cls, table: Table, k: int, typical: float, given: float | None) -> "Spectrum":
        """The constraints for a table, with a floor far below the variance of every column."""
        variances = table.variances()
        rounding = (1e3 * table.precision) ** 2 * typical
        least = variances[variances > 0].min(initial=typical / table.p)
        return cls(table.p, k, typical, max(_FLOOR * least, rounding / table.p), given)

    @property
    def counts(self) -> Array:
        """How many eigenvalues of C each variance stands for."""
        return np.append(np.ones(self.k), self.p - self.k)

    def fitted(self, energies: Array) -> Array:
        """The variances that minimise log det C + tr(C⁻¹S), from the mean energies of S.

        Components weaker than the noise are pooled with it. At k = p the weakest is the noise.
        """
        pooled = np.cumsum(np.append(energies[-1], np.sort(energies[:-1])))
        sizes = self.p - self.k + np.arange(self.k + 1)
        noise = np.min(pooled[sizes > 0] / sizes[sizes > 0])
        unit = 1.0
        if self.given and self.is_scale_free:
            unit = self.given / max(noise, 1e-16 * pooled[-1])
        return self.feasible(unit * np.append(energies[:-1], noise))

    def feasible(self, variances: Array) -> Array:
        """These variances, raised where they break a constraint."""
        noise = self.given or max(variances[-1], self.floor)
        return np.append(np.maximum(variances[:-1], noise), noise)

    def freedoms(self, variances: Array) -> Array:
        """A 0/1 matrix whose columns are the groups of variances that are free to move as one."""
        apart = variances > variances[-1]
        groups = np.eye(self.k + 1)[:, apart]
        return np.column_stack([groups, ~apart]) if self.noise_is_free(variances) else groups

    def noise_is_free(self, variances: Array) -> bool:
        return self.given is None and bool(variances[-1] > self.floor)

    def is_floored(self, variances: Array) -> bool:
        return self.given is None and bool(variances[-1] <= self.floor)

    def warn_if_floored(self, variances: Array) -> None:
        if self.is_floored(variances):
            warn(
                f"the noise variance fell to its floor, {self.floor:.3g}: k={self.k} components "
                "fit the samples, or enough of them, exactly, and the likelihood has no maximum; "
                "lower k, give noise_variance, or use robust_pca"
            )


def gains(variances: Array) -> Array:
    """1/σ² − 1/v_j: by how much xᴴC⁻¹x falls for a unit of energy in component j."""
    return 1 / variances[-1] - 1 / variances[:-1]


def gain_changes(variances: Array, log_changes: Array) -> Array:
    """The derivative of `gains` along a change in the logarithms of the variances."""
    return log_changes[:-1] / variances[:-1] - log_changes[-1] / variances[-1]
