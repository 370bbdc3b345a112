"""Very wide rows in fewer columns."""

import numpy as np
from scipy.sparse import csr_array

from stiefel_spca.algebra import Array
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.table import Table, real_columns
from stiefel_spca.devices import to_host


def sketch_for(table: Table, width: int) -> csr_array | None:
    """The matrix that adds up the variables of wider rows in buckets, under random signs.

    That keeps lengths and angles nearly as they are (Clarkson and Woodruff, 2013).
    """
    if table.width <= width:
        return None
    rng, beta = np.random.default_rng(0), table.field.beta
    buckets = real_columns(rng.permutation(table.p) % (width // beta), beta)
    signs = np.repeat(rng.choice([-1.0, 1.0], table.p), beta)
    return csr_array((signs, (buckets, np.arange(table.width))))


def hashed(table: Table, numbers: Array, sketch: csr_array) -> Array:
    """Some real rows times such a matrix, without writing out many of them at a time."""
    is_chosen = np.isin(np.arange(table.n), numbers)

    def kernel(block: Block) -> Array:
        runs = block.few_at_a_time(is_chosen[block.span], sketch.shape[1])
        parts = [(sketch @ to_host(block.dense(rows)).T).T for rows in runs]
        return np.concatenate([np.zeros((0, sketch.shape[0])), *parts])

    return table.gather(kernel)[np.argsort(np.argsort(numbers))]
