"""The two ways of making zeros: lowering every modulus, and keeping the largest."""

from typing import Any

import numpy as np

from stiefel_spca.algebra import Array

_TIED_BITS = 22  # values that differ only in these last bits, after nine digits, count as tied


def soft_threshold(values: Array, levels: Any, sizes: Array | None = None) -> Array:
    """The proximal map of a norm: values times (1 − level/size)₊.

    `sizes` are the norms of the entries or groups, laid out to broadcast. Without them the values
    are real, and each stands alone.
    """
    if sizes is None:
        return values - np.minimum(np.maximum(values, -levels), levels)
    return values * (np.maximum(sizes - levels, 0) / np.maximum(sizes, 1e-300))


def largest(values: Array, count: int) -> Array:
    """The indices of the `count` largest along the last axis, from the largest down.

    Near ties go to the lower index, so that rounding decides nothing. Negative values all tie.
    """
    length = values.shape[-1]
    bits = max(_TIED_BITS, length.bit_length())
    # Positive floats sort in the same order as their bit patterns. Each is rounded, and its low
    # bits are replaced by the complement of its index, so that a plain sort also gives the indices.
    keys = np.maximum(np.asarray(values, dtype=float).view(np.int64), -(2**bits))
    keys += 2 ** (bits - 1)
    keys |= 2**bits - 1
    keys -= np.arange(length)
    if 4 * count < length:
        keys.partition(length - count)
        keys = keys[..., length - count :]
    keys.sort()
    return ~keys[..., : -count - 1 : -1] & (2**bits - 1)


def top(values: Array, counts: Any) -> Array:
    """Which entries of each column of (p, k) values are among its counts[j] largest."""
    p, k = values.shape
    counts = np.broadcast_to(counts, k)
    rows, kept = largest(values.T, int(counts.max())), np.zeros((k, p), bool)
    kept[np.arange(k)[:, None], rows] = np.arange(rows.shape[1]) < counts[:, None]
    return kept.T


def top_sums(values: Array, count: int) -> Array:
    """The sum of the `count` largest along the last axis; 0 for a count of 0."""
    if count == 0:
        return np.zeros(values.shape[:-1])
    return np.partition(values, -count, axis=-1)[..., -count:].sum(axis=-1)
