"""Arrays of PyTorch, CuPy, JAX and the other libraries of the array API standard.

Whatever has a row for each sample stays where the samples are, and is computed in their
`namespace`. This module moves arrays to and from the host, and adds the few functions that the
standard lacks. It imports none of those libraries.
"""

import time
from collections.abc import Sequence
from typing import Any

import array_api_compat as compat
import numpy as np

from stiefel_spca.algebra import Array

# NumPy's types are tested first, as a small fit asks hundreds of times. None stands for the host.
_NUMPY: Any = (np.ndarray, np.generic, type(None))
_HOST = "cpu"  # every library has this in its name for the host device


def is_foreign(values: Any) -> bool:
    """Whether it is a dense array of the standard, from another library than NumPy."""
    if isinstance(values, _NUMPY):
        return False
    return hasattr(type(values), "__dlpack__") and compat.is_array_api_obj(values)


def is_on_device(values: Any) -> bool:
    """Whether it is such an array, and lies elsewhere than in the host's memory."""
    return is_foreign(values) and _HOST not in str(compat.device(values)).lower()


def namespace(array: Any) -> Any:
    """The module whose functions act on this array. It is NumPy unless the array is foreign."""
    if isinstance(array, _NUMPY) or not is_foreign(array):
        return np
    return compat.array_namespace(array)


def has_double(array: Any) -> bool:
    """Whether the array's device computes in double precision, which Apple's GPUs do not."""
    about = namespace(array).__array_namespace_info__()
    return "float64" in about.dtypes(device=compat.device(array))


def without_gradients(array: Any) -> Any:
    """The same numbers, on which no operation is recorded for automatic differentiation."""
    return array.detach() if compat.is_torch_array(array) else array


def to_host(values: Any) -> Any:
    """The NumPy array for a foreign one, which may share its memory; anything else as it is."""
    if isinstance(values, _NUMPY) or not is_foreign(values):
        return values
    if is_bfloat(values):
        values = namespace(values).astype(values, namespace(values).float32)
    if compat.is_torch_array(values):
        return values.numpy(force=True)
    if compat.is_cupy_array(values):
        return values.get()
    if compat.is_jax_array(values):
        return np.asarray(values)
    return np.from_dlpack(values, device="cpu")


def is_bfloat(array: Any) -> bool:
    """Whether it holds bfloat16, for which NumPy has no dtype."""
    return "bfloat" in str(array.dtype)


def beside(values: Any, other: Any) -> Any:
    """An array in the library and on the device of `other`. It keeps its dtype."""
    if isinstance(other, _NUMPY) or not is_foreign(other):
        return to_host(values)
    if is_foreign(values):
        return values
    # PyTorch takes no array that is read-only or has negative strides.
    values = np.require(values, requirements=["C", "W"])
    return namespace(other).asarray(values, device=compat.device(other))


class DeviceClock:
    """Wall time, read once the device of an array has finished the work that it was given."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __call__(self) -> float:
        float(namespace(self.array).sum(self.array))  # a device works through its queue in order
        return time.perf_counter()


def ones_beside(count: int, other: Any) -> Any:
    """A vector of ones in double precision, in the library and on the device of `other`."""
    if isinstance(other, _NUMPY):
        return np.ones(count)
    xp = namespace(other)
    return xp.ones(count, dtype=xp.float64, device=compat.device(other))


def in_double(array: Any) -> Any:
    """Real numbers or truth values as float64. An array of that dtype is not copied."""
    if isinstance(array, _NUMPY):
        return array.astype(float, copy=False)
    xp = namespace(array)
    return xp.astype(array, xp.float64, copy=False)


def joined(arrays: Sequence[Any]) -> Any:
    """The arrays concatenated along their first axis."""
    return namespace(arrays[0]).concat(arrays)


def side_by_side(*arrays: Any) -> Any:
    """The matrix with the columns of these matrices and vectors."""
    columns = [array if array.ndim == 2 else array[:, None] for array in arrays]
    return namespace(arrays[0]).concat(columns, axis=1)


def taken(array: Any, places: Array | slice, axis: int = 0) -> Any:
    """Some rows of an array, or some columns, by their numbers."""
    if isinstance(array, np.ndarray) and not axis:
        return array[to_host(places)]
    if isinstance(places, slice) or not is_foreign(array):
        earlier_axes = [slice(None)] * axis
        return array[(*earlier_axes, to_host(places), ...)]
    return namespace(array).take(array, beside(places, array), axis=axis)


def row_dots(a: Any, b: Any) -> Any:
    """Σ_l a_il b_il for each row of two real matrices."""
    if isinstance(a, np.ndarray):
        return np.vecdot(a, b)
    return namespace(a).sum(a * b, axis=-1)  # PyTorch's vecdot is a slow batch of tiny products


def length(vector: Any) -> float:
    """The Euclidean norm of a real vector."""
    return float(vector @ vector) ** 0.5


def unsorted(values: Any, order: Any) -> Any:
    """The vector v for which v[order] is `values`, where `order` is a permutation."""
    if isinstance(values, np.ndarray):
        vector = np.empty_like(values)
        vector[order] = values
        return vector
    return taken(values, namespace(order).argsort(order))


def sums_by_label(labels: Any, weights: Any) -> Any:
    """The total weight of each label 0, 1, 2, …, as from `numpy.bincount`."""
    xp = namespace(labels)
    if hasattr(xp, "bincount"):  # NumPy, PyTorch, CuPy and JAX have it, but the standard has not
        return xp.bincount(labels, weights)
    order = xp.argsort(labels)
    below = xp.cumulative_sum(taken(weights, order), include_initial=True)
    edges = xp.arange(int(xp.max(labels)) + 2, device=compat.device(labels))
    return xp.diff(taken(below, xp.searchsorted(taken(labels, order), edges)))
