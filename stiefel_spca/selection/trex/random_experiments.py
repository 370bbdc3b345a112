"""The K random experiments, and the votes that they cast, within a budget of memory."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.selection.trex.dummies import Dummies
from stiefel_spca.selection.trex.lars import Paths

EXPERIMENTS = 20  # K
MOST_BLOCKS = 10  # L ≤ 10p
BUDGET_BYTES = 2**29
KNOTS_AT_ONCE = 16
# Drawing the dummies again costs as much as this many steps. Paths that do not all fit in memory
# therefore run this far beyond the stop that is asked for.
LOOK_AHEAD = 24


class Experiments:
    """K LARS paths, each with its own L dummies; L grows first, and then T.

    Until its first dummy joins, every experiment follows the path without dummies, the trunk. So
    the votes at T = 1 need no more than each dummy's correlations with the trunk's residuals, and
    the separate paths start where the first of them leaves the trunk.
    """

    def __init__(self, variables: Array, response: Array, ridge: float, dummies: Dummies) -> None:
        self.p, self.n = variables.shape
        self.blocks = 0
        self._dummies = dummies
        self._problem = variables, response, ridge
        self._trunk = Paths(*self._problem)
        self._knots: list[Array] = []  # r/C at each step of the trunk
        self._on_trunk = np.full(EXPERIMENTS, self.p)  # steps before the first dummy joins
        self._stores_dummies = self._capacity(MOST_BLOCKS) >= EXPERIMENTS
        shape = (EXPERIMENTS, MOST_BLOCKS) if self._stores_dummies else (1, 1)
        self._store = np.empty((*shape, self.p, self.n))
        self._paths: Paths | None = None
        self._orders: list[Array] = []
        self._reached = 0

    def add_block(self) -> Array:
        """Give each experiment p more dummies, and return the (p,) votes at T = 1."""
        for experiment in range(EXPERIMENTS):
            place = (experiment, self.blocks) if self._stores_dummies else (0, 0)
            block = self._dummies.draw(experiment, self.blocks, self._store[place])
            self._on_trunk[experiment] = self._steps_ahead_of(block, self._on_trunk[experiment])
        self.blocks += 1
        order = self._trunk.order[0]
        joined = np.concatenate([order[:steps] for steps in self._on_trunk])
        return np.bincount(joined[joined >= 0], minlength=self.p)

    def votes(self, stop: int) -> Array:
        """For each variable, the number of experiments that it joins before the T-th dummy."""
        if stop > self._reached:
            self._advance(stop)
        joined = []
        for order in self._orders:
            is_dummy = order >= self.p
            before_stop = np.cumsum(is_dummy, axis=1) < stop
            joined.append(order[(order >= 0) & ~is_dummy & before_stop])
        return np.bincount(np.concatenate(joined), minlength=self.p)

    def _steps_ahead_of(self, block: Array, at_most: int) -> int:
        """How many steps the trunk takes before a dummy of this block would join."""
        for first in range(0, at_most, KNOTS_AT_ONCE):
            last = min(first + KNOTS_AT_ONCE, at_most)
            while len(self._knots) < last and not self._trunk.ended[0]:
                self._trunk.step()
                self._knots.append(self._trunk.residual[0] / self._trunk.level[0])
            if len(self._knots) <= first:
                break
            # |dᵀr| − C is convex between knots, so a dummy that passes C is above it at the next.
            passed = np.abs(np.array(self._knots[first:last]) @ block.T).max(axis=1) > 1
            if passed.any():
                return first + int(passed.argmax())
        return min(at_most, len(self._knots))

    def _advance(self, stop: int) -> None:
        """Resume all the paths if they fit in memory together, or else run them in turns."""
        together = self._capacity(self.blocks)
        if together >= EXPERIMENTS:
            self._paths = self._paths or self._branch(range(EXPERIMENTS))
            self._paths.advance(stop)
            self._orders = [self._paths.order]
            self._reached = stop
            return
        self._orders = []
        self._reached = 2 * stop + LOOK_AHEAD
        for first in range(0, EXPERIMENTS, together):
            paths = self._branch(range(EXPERIMENTS)[first : first + together])
            paths.advance(self._reached)
            self._orders.append(paths.order)
            del paths  # free these dummies before the next are drawn

    def _branch(self, experiments: range) -> Paths:
        """The paths of these experiments, at the last knot that they all share."""
        trunk = Paths(*self._problem)
        for _ in range(self._on_trunk[experiments].min()):
            trunk.step()
        if self._stores_dummies:
            dummies = self._store[:, : self.blocks]
        else:
            dummies = np.empty((len(experiments), self.blocks, self.p, self.n))
            for row, block in np.ndindex(dummies.shape[:2]):
                self._dummies.draw(experiments[row], block, dummies[row, block])
        return trunk.branch(dummies.reshape(len(experiments), -1, self.n))

    def _capacity(self, blocks: int) -> int:
        """How many experiments with this many blocks fit in the budget; at least one must."""
        columns = (blocks + 1) * self.p
        factor = min(2 * self.n, columns) * self.n
        # Each holds its dummies, two copies of W as it grows, and a step's six work arrays.
        numbers = blocks * self.p * self.n + 2 * factor + 6 * columns
        return max(1, BUDGET_BYTES // (8 * numbers))
