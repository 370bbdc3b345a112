"""The least upper bound that can be proved in the time allowed."""

import time

import numpy as np

from stiefel_spca.algebra import Array, Field, dagger
from stiefel_spca.certificates.branching import support_reaching
from stiefel_spca.certificates.climbing import Peaks, climbed
from stiefel_spca.certificates.ellipsoid import Ellipsoid
from stiefel_spca.certificates.weights import tuned_ellipsoid
from stiefel_spca.numerics.thresholding import top_sums

CLOSEST = 1e-9  # a proof aims this far, relatively, above the best eigenvalue that it knows

_LEVELS = 64  # values of c that the spectral bound tries, beyond the first k
_STAGE = 0.6  # the share of what is still unproved that one stage of branching sets out to prove
_NEAR = 0.015  # of the level: with less left unproved, one stage proves all the rest
_SETTLED = 0.02  # of the gap: so little left unproved is not worth another stage


class Proof:
    """A `bound` on the adjusted variance of any components with these counts, as work lowers it.

    The `rows` X stand for the covariance XᴴX, in matrix form. The `value` that is known to be
    reached only steers the work, which may take `seconds` and must end at the `deadline`.
    """

    def __init__(
        self,
        field: Field,
        rows: Array,
        counts: Array,
        value: float,
        seconds: float,
        deadline: float,
    ) -> None:
        self.field = field
        self.rows = rows
        self.counts = counts
        self.value = value
        self.seconds = seconds
        self.deadline = deadline
        self.covariance = field.structured(dagger(rows) @ rows)
        self.variances = self.covariance.diagonal().real[: rows.shape[1] // field.multiplicity]
        self.bound = float(self.variances.sum())
        self.peaks: list[Peaks] = []  # for each distinct count, the best supports that were met

    def by_spectrum(self, variables: int) -> None:
        """Bound the variance of any k components that use so many variables in all.

        For any c ≥ 0, the k largest eigenvalues of a block B of S add up to at most
        kc + tr(B − c)₊. As (·)₊ is convex, that trace is at most the block's part of tr(S − c)₊.
        """
        k, p = len(self.counts), len(self.variances)
        self._lower_to(top_sums(self.variances, variables))  # for c = 0
        if self._is_over():
            return
        # The energies are λ_l |V_il|² for S = VΛVᴴ. They come from the smaller Gram matrix.
        if len(self.rows) < len(self.covariance):
            values, vectors = np.linalg.eigh(self.rows @ dagger(self.rows))
            energies = np.abs(dagger(vectors) @ self.rows[:, :p]) ** 2
        else:
            values, vectors = np.linalg.eigh(self.covariance)
            energies = (np.abs(vectors[:p]) ** 2 * values).T
        values = np.maximum(values, 1e-300)
        levels = values[:: -self.field.multiplicity][: k + _LEVELS]
        excess = (np.maximum(values - levels[:, None], 0) / values) @ energies
        self._lower_to((k * levels + top_sums(excess, variables)).min())

    def by_branching(self, point: Array) -> None:
        """Choose an ellipsoid, and prove ever lower levels for its sparse eigenvalues.

        Each stage takes longer than the last. It may take the share of `seconds` by which it would
        narrow the gap, so a hopeless proof ends early, and more time always allows more stages.
        """
        if self._is_over():
            return
        field = self.field
        counts = np.unique(self.counts)
        ellipsoid, self.peaks = tuned_ellipsoid(
            field, self.rows, self.covariance, self.counts, point, self.deadline - self.seconds / 2
        )
        matrices = [ellipsoid.whitened(self.rows, self.covariance, c) for c in range(len(counts))]
        # The sparse eigenvalues lie between one that is known and those that are proved, at first
        # by Gershgorin's circles.
        known = max(peaks.values[0] for peaks in self.peaks)
        proved = [top_sums(field.moduli(matrices[c]), m).max() for c, m in enumerate(counts)]
        while True:
            self._lower_to(ellipsoid.trace * (max(proved) + self._rounding(ellipsoid)))
            highest = min(self.bound / ellipsoid.trace, max(proved))
            unproved = highest - known
            # One component can reach the known eigenvalue itself.
            reached = known if len(self.counts) == 1 else min(self.value / ellipsoid.trace, known)
            gap = highest - reached
            if unproved <= 2 * CLOSEST * known or unproved < _SETTLED * gap:
                return
            is_last = unproved < _NEAR * known
            level = known * (1 + CLOSEST) if is_last else highest - _STAGE * unproved
            patience = self.seconds * (highest - level) / gap
            deadline = min(self.deadline, time.perf_counter() + patience)
            for c in np.flatnonzero(np.array(proved) > level):
                try:
                    found = support_reaching(field, matrices[c], counts[c], level, deadline)
                except TimeoutError:
                    return
                if found is not None:
                    self.peaks[c] = climbed(field, matrices[c], found[None], self.deadline)
                    known = max(self.peaks[c].values[0], level)
                    break
                proved[c] = level

    def _rounding(self, ellipsoid: Ellipsoid) -> float:
        """How far rounding may have moved a sparse eigenvalue under this ellipsoid.

        Each entry of a block is a sum of products over the rows, the axes and the pivots. The block
        has m entries in a row, and its matrix is at most S/s before any cancellation.
        """
        order = self.counts.max() * self.field.multiplicity
        terms = len(self.rows) + ellipsoid.axes.shape[1] + order
        return float(4 * order * terms * 2.0**-52 * self.variances.max() / ellipsoid.radii.min())

    def _is_over(self) -> bool:
        return self.bound <= self.value * (1 + CLOSEST) or time.perf_counter() >= self.deadline

    def _lower_to(self, bound: float | Array) -> None:
        self.bound = min(self.bound, float(bound))
