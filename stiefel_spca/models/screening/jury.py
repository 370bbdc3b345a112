"""The bounded sample of distinct rows that the screening works on.

It depends only on which rows there are and on their total weights: not on their order, their
storage, or whether a weight is given as a number or as copies.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stiefel_spca.algebra import Array
from stiefel_spca.data import Block, Table
from stiefel_spca.data.copies import copy_labels
from stiefel_spca.data.holes.blocks import shares_of
from stiefel_spca.data.table import real_columns

_FEWEST, _PER_COMPONENT = 500, 20
_WIDEST = 4096  # real numbers in a row; wider rows are hashed into that many


class Jury(NamedTuple):
    """m distinct rows, each with the number of times that it was drawn."""

    rows: Array  # real (m, width), or narrower if `is_hashed`
    votes: Array  # (m,)
    presence: Array  # (m,): the share of a whole row's d² that the cells of each leave it
    numbers: Array  # (m,): where they lie among the samples
    seats: Array  # (n,): which of them each sample is a copy of, or −1
    is_hashed: bool
    majority: int | None  # a row whose copies outweigh all the others, and so is not among them


def jury_of(table: Table, k: int) -> Jury:
    """Rows spread evenly over the total weight, in an order that their values give them."""
    labels = copy_labels(table)
    totals = np.bincount(labels, table.weights) * (table.count / table.n)
    # Any k + 1 rows are fitted exactly, so their copies must not come near to a majority.
    majority = None
    if 0.5 + 1e-9 < totals.max() / table.count < 1 - 1e-9:
        majority = int(np.argmax(labels == totals.argmax()))
        totals[labels[majority]] = 0
    totals = np.minimum(totals, np.ceil(totals.sum() / (4 * (k + 1)) * (1 - 1e-9)))
    total = totals.sum()
    is_whole = (np.abs(totals - totals.round()) <= 1e-9 * totals).all()
    size = round(total) if is_whole else 4 * np.count_nonzero(totals)
    size = min(size, max(_FEWEST, _PER_COMPONENT * k))
    marks = (np.arange(size) + 0.5 - 1e-4) * total / size  # off the edges of whole weights
    drawn, votes = np.unique(np.searchsorted(np.cumsum(totals), marks), return_counts=True)
    rows_of, seats = np.empty(len(totals), int), np.full(len(totals), -1)
    rows_of[labels], seats[drawn] = np.arange(table.n), np.arange(len(drawn))
    numbers, is_hashed = rows_of[drawn], table.width > max(_WIDEST, 64 * k)
    order = np.argsort(numbers)
    rows = _hashed(table, numbers[order], k) if is_hashed else table.rows_at(numbers[order])
    presence = np.ones(len(numbers))
    if table.has_holes:
        presence = table.gather(partial(shares_of, k=k))[numbers]
    return Jury(
        rows[np.argsort(order)], votes, presence, numbers, seats[labels], is_hashed, majority
    )


def _hashed(table: Table, chosen: Array, k: int) -> Array:
    """Some rows, with their variables added up in buckets under random signs.

    That keeps lengths and angles nearly as they are (Clarkson and Woodruff, 2013).
    """
    rng, beta, width = np.random.default_rng(0), table.field.beta, table.width
    count = max(_WIDEST, 64 * k) // beta
    buckets = real_columns(rng.permutation(table.p) % count, beta)
    signs = np.repeat(rng.choice([-1.0, 1.0], table.p), beta)
    sketch, step = csr_array((signs, (buckets, np.arange(width)))), 1 + 2**18 // width

    def kernel(block: Block) -> Array:
        first, last = np.searchsorted(chosen, [block.span.start, block.span.stop])
        own = chosen[first:last] - block.span.start
        few = (own[top : top + step] for top in range(0, len(own) or 1, step))
        return np.concatenate([(sketch @ block.dense(rows).T).T for rows in few])

    return table.gather(kernel)
