"""Samples in a Dask array. This module is imported only when X is one."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, Self
from uuid import uuid4

import dask
import dask.array
import numpy as np
from dask.delayed import delayed

from stiefel_spca.algebra import Array, Field
from stiefel_spca.data.blocks import Block
from stiefel_spca.data.table import LocalTable, PartWork, Table, Terms, add_terms
from stiefel_spca.devices import is_foreign, joined, to_host

_FAN_IN = 16  # terms that one task of the tree adds

# Makes the samples of one chunk, from the chunk, its field, its first row and its height.
Reader = Callable[[Any, Field, int, int], LocalTable]


class ChunkedTable(Table):
    """A part for each chunk of rows, which is swept wherever Dask keeps or makes it.

    With a `dask.distributed` client, kept parts are persisted on the workers, and the scheduler
    rebuilds them from X if a worker dies. Otherwise each pass computes the chunks of X anew.
    """

    def __init__(self, array: Any, field: Field, reader: Reader) -> None:
        super().__init__(array.shape[0], array.shape[1], field, array.dtype)
        if any(count > 1 for count in array.numblocks[1:]):
            array = array.rechunk(("auto", *[-1] * (array.ndim - 1)))
        heights = array.chunks[0]
        chunks = zip(
            array.to_delayed().ravel(), accumulate(heights, initial=0), heights, strict=False
        )
        self._heights = [height for height in heights if height]
        self._stored = [
            delayed(reader)(chunk, field, top, height) for chunk, top, height in chunks if height
        ]
        self._parts = self._stored
        self.is_sparse = not (isinstance(array._meta, np.ndarray) or is_foreign(array._meta))

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        persist = keep and _has_client()
        shared = _one_copy(center)
        parts = [delayed(_shifted)(part, shared, persist) for part in self._stored]
        parts = list(dask.persist(*parts)) if persist else parts
        return self._with(
            _parts=parts, _stored=parts if persist and center is None else self._stored
        )

    def rescaled(self, scales: Array) -> Self:
        shared = _one_copy(scales)
        parts = [delayed(_rescaled)(part, shared) for part in self._stored]
        return self._with(_parts=parts, _stored=parts)

    def in_double(self) -> Self:
        parts = [delayed(_in_double)(part) for part in self._stored]
        return super().in_double()._with(_parts=parts, _stored=parts)

    def map_rows(self, kernel: Callable[[Block], Array], shape: tuple[int, ...], dtype: Any) -> Any:
        shared = _one_copy(kernel)
        return dask.array.concatenate(
            [
                dask.array.from_delayed(delayed(_gather)(part, shared), (height, *shape), dtype)
                for part, height in zip(self._parts, self._heights, strict=True)
            ]
        )

    @property
    def part_sizes(self) -> list[int]:
        return self._heights

    def each_part(self, work: PartWork, arguments: Sequence[Any]) -> list[Any]:
        self.counter.add()
        shared = _one_copy((work, self._weights))
        pairs = zip(self._parts, arguments, strict=True)
        outcomes = [delayed(_apply)(shared, part, argument) for part, argument in pairs]
        return list(dask.compute(*outcomes, optimize_graph=False))

    def _sweep(self, kernel: Callable[[Block], Terms]) -> Terms:
        shared = _one_copy((kernel, np.geterr()))
        sums = [delayed(_sweep)(part, shared) for part in self._parts]
        while len(sums) > 1:
            sums = [delayed(_add)(*sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)]
        return sums[0].compute(optimize_graph=False)


def with_known_shape(array: Any) -> Any:
    """The same array, after one pass to count its rows if indexing has left them unknown."""
    return array.copy().compute_chunk_sizes() if np.isnan(sum(array.shape)) else array


def _has_client() -> bool:
    """Whether Dask is set to compute on a cluster, as a new `Client` sets it."""
    scheduler = dask.config.get("scheduler", None)
    return scheduler in ("dask.distributed", "distributed") or hasattr(scheduler, "persist")


def _one_copy(value: Any) -> Any:
    """A task of its own, so that the value travels once to each worker, not once per chunk."""
    return delayed(value, name=f"shared-{uuid4().hex}", traverse=False)


def _shifted(part: LocalTable, center: Array | None, persist: bool) -> LocalTable:
    return part.resident(center) if persist else part.shifted(center)


def _rescaled(part: LocalTable, scales: Array) -> LocalTable:
    return part.rescaled(scales)


def _in_double(part: LocalTable) -> LocalTable:
    return part.in_double()


def _sweep(part: LocalTable, shared: tuple[Callable[[Block], Terms], Any]) -> Terms:
    kernel, errors = shared
    with np.errstate(**errors):
        totals = part.sweep_blocks(kernel, range(part.block_count))
    # The chunks may lie on several devices, so their terms meet on the host.
    return tuple(
        list(map(to_host, total)) if isinstance(total, list) else to_host(total) for total in totals
    )


def _gather(part: LocalTable, kernel: Callable[[Block], Array]) -> Array:
    return to_host(joined([kernel(part.block(index)) for index in range(part.block_count)]))


def _apply(shared: tuple[PartWork, Array | None], part: LocalTable, argument: Any) -> Any:
    work, weights = shared
    return work(part._with(_weights=None if weights is None else part.placed(weights)), argument)


def _add(*terms: Terms) -> Terms:
    return add_terms(terms)
