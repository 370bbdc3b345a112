"""Spreading blocks over as many threads as BLAS is allowed.

The products on one block are too thin for BLAS to share among its own threads.
"""

import contextvars
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

import scipy.linalg
from threadpoolctl import ThreadpoolController

from stiefel_spca import tuning

T = TypeVar("T")

# BLAS's thread count belongs to the whole process, so only one thread at a time may change it.
_borrowed = threading.RLock()
_lent = contextvars.ContextVar("threads that BLAS has lent to the passes", default=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _scipys_blas() -> ThreadpoolController:
    """The BLAS that SciPy's wheels hold in or beside its folder; none if it shares NumPy's."""
    folder = str(Path(scipy.__file__).resolve().parent)
    paths = (library.filepath for library in _blas().lib_controllers)
    return _blas().select(filepath=[path for path in paths if path.startswith(folder)])


@cache
def blas_kernel() -> str:
    """The processor family for which BLAS has chosen its kernels, in lower case."""
    names = (getattr(library, "architecture", None) for library in _blas().lib_controllers)
    return next((name.lower() for name in names if name), "")


def blas_threads() -> int:
    """How many threads BLAS may use now; 1 if it cannot be asked."""
    return max((library.num_threads for library in _blas().lib_controllers), default=1)


@contextmanager
def limited(
    threads: int, *, wait: bool = True, libraries: Callable[[], ThreadpoolController] = _blas
) -> Iterator[bool]:
    """Set BLAS's threads for a while, and say whether that took effect.

    Work that can `wait` for its turn also sets OpenMP's, and those of libraries loaded lately.
    It may not take effect: threadpoolctl lets only one living thread control OpenBLAS.
    """
    if not _borrowed.acquire(blocking=wait):
        yield blas_threads() == threads
        return
    try:
        # Finding the libraries takes milliseconds, which only long work can spare.
        with (ThreadpoolController() if wait else libraries()).limit(limits=threads):
            yield blas_threads() == threads
    finally:
        _borrowed.release()


def one_pool() -> AbstractContextManager[object]:
    """Leave the cores to NumPy's BLAS, for work that calls it and SciPy's in turn.

    Each has its own threads, which spin after a call on the cores that the other's need.
    """
    return limited(1, wait=False, libraries=_scipys_blas)


@contextmanager
def lent(numbers: int) -> Iterator[int]:
    """Take BLAS's threads for passes over so many numbers, and say how many threads they may use.

    It pays to keep them from one pass to the next: after any product that BLAS has shared, its idle
    threads spin for a while on the cores that the pass needs.
    """
    if _lent.get() > 1 or numbers < 2 * tuning.NUMBERS_PER_THREAD or (count := blas_threads()) < 2:
        yield _lent.get()
        return
    with limited(1, wait=False) as alone:
        token = _lent.set(count if alone else 1)
        try:
            yield _lent.get()
        finally:
            _lent.reset(token)


def in_threads(work: Callable[[Sequence[int]], T], items: Sequence[int], numbers: int) -> list[T]:
    """Apply `work` to consecutive shares of `items`, which hold `numbers` numbers in all."""
    if (most := min(len(items), numbers // tuning.NUMBERS_PER_THREAD)) < 2:
        return [work(items)]
    with lent(numbers) as threads:
        if (count := min(most, threads)) < 2:
            return [work(items)]
        edges = [len(items) * share // count for share in range(count + 1)]
        first, *others = (items[edges[share] : edges[share + 1]] for share in range(count))
        # The context carries np.errstate. A share starts no threads of its own.
        context = contextvars.copy_context()
        context.run(_lent.set, 1)
        with ThreadPoolExecutor(count - 1) as pool:
            futures = [pool.submit(context.copy().run, work, share) for share in others]
            return [context.run(work, first), *(future.result() for future in futures)]
