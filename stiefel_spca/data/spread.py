"""Whether samples vary, and by amounts that can be worked with."""

import numpy as np

from stiefel_spca.data.table import Table


def check_spread(table: Table, center_norm: float) -> None:
    """Refuse centred samples that do not vary, or whose powers would overflow or underflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        spread = table.total_variance() ** 0.5
    if spread == 0:  # the squares may merely have underflowed
        probe = np.random.default_rng(0).standard_normal((table.width, 1))
        spread = table.reduce(lambda block: (np.abs(block.times(probe)).sum(),))[0] / table.n
    # Norms of gradients hold the fourth power of the data; single precision holds its square.
    limit = 1e60 if table.dtype == np.float64 else 1e15
    if spread <= 8 * np.finfo(float).eps * center_norm < np.inf and spread < limit:
        count = "its one sample is" if table.n == 1 else "all its samples are"
        raise ValueError(
            f"X has no variance: {count} equal to the centre, or zero, so it has no principal "
            "directions; pass samples that differ"
        )
    if not 1 / limit < spread < limit:
        raise ValueError(
            f"the samples of X have lengths near {spread:.0e}, and their powers leave the range of "
            f"{table.dtype}; rescale X to lie between {1 / limit:.0e} and {limit:.0e}"
        )
