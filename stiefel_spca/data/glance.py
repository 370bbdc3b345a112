"""A rough centre and spread of each column, from a few rows."""

from typing import NamedTuple

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.data.table import Table

_ROWS = 15
_GRADED = 100  # the ratio of spreads whose square leaves single precision three digits


class Glance(NamedTuple):
    """Each is a real row. A spread is zero for a column that is constant, or nearly always so."""

    center: Array
    spreads: Array


def is_graded(spreads: Array) -> bool:
    """Whether columns differ so much in scale that single precision would lose some."""
    spreads = spreads[spreads > 0]
    return spreads.size > 0 and bool(spreads.max() > _GRADED * spreads.min())


def glance_at(table: Table) -> Glance:
    """The median of each column, and half the distance between its quartiles or else its ends."""
    ordered = np.sort(table.rows_at(table.evenly(_ROWS)).T)
    last = ordered.shape[1] - 1
    spreads = ordered[:, last - last // 4] - ordered[:, last // 4]
    spreads = np.where(spreads > 0, spreads, ordered[:, last] - ordered[:, 0]) / 2
    return Glance(ordered[:, last // 2], spreads)
