"""Spreading blocks over as many threads as BLAS is allowed.

The products on one block are too thin for BLAS to share among its own threads.
"""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import scipy.linalg
from threadpoolctl import LibController, ThreadpoolController

from stiefel_spca import tuning

T = TypeVar("T")


@dataclass(eq=False)
class _Limit:
    """A change to one library's number of threads, and the number that it replaced."""

    library: LibController
    thread: int | None  # the thread that it binds, or None if it binds the whole process
    previous: int


# The limits in force, oldest first. Calls that overlap in several threads may end in any order.
_limits: list[_Limit] = []
_changing = threading.RLock()  # held while that list changes, and never while other work is done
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
def limited(threads: int, libraries: ThreadpoolController | None = None) -> Iterator[bool]:
    """Set the threads of some libraries for a while, and say whether BLAS has obeyed.

    By default they are all BLAS and OpenMP libraries now loaded, which takes milliseconds to find.
    OpenBLAS does not obey while another thread is within a `threadpool_limits` of its own.
    """
    chosen = ThreadpoolController() if libraries is None else libraries
    own: list[_Limit] = []
    try:
        with _changing:
            for library in chosen.lib_controllers:
                own.append(_Limit(library, _bound_thread(library), library.num_threads))
                _limits.append(own[-1])
                _set_threads(library, threads)
        yield blas_threads() == threads
    finally:
        with _changing:
            for limit in reversed(own):
                _lift(limit)


def _bound_thread(library: LibController) -> int | None:
    """This thread if the library keeps a limit for each, as MKL and OpenMP do; else None."""
    layer = getattr(library, "threading_layer", None)
    is_per_thread = library.internal_api in ("mkl", "openmp") or layer == "openmp"
    return threading.get_ident() if is_per_thread else None


def _set_threads(library: LibController, threads: int) -> None:
    if library.num_threads != threads:
        # threadpoolctl lets no other thread change OpenBLAS until this one has left a `limit`.
        # Leaving an empty one passes that right on, so that any thread can lift the limit.
        with _blas().select(filepath=[]).limit():
            library.set_num_threads(threads)


def _lift(limit: _Limit) -> None:
    """Put back the number that a limit replaced, or leave that to the next one still in force."""
    if limit not in _limits:  # a fork has lifted it
        return
    place = _limits.index(limit)
    del _limits[place]
    for later in _limits[place:]:
        if (later.library.filepath, later.thread) == (limit.library.filepath, limit.thread):
            later.previous = limit.previous
            return
    _set_threads(limit.library, limit.previous)


def _lift_all_in_child() -> None:
    """A forked child never reaches the end of the calls that were under way in its parent."""
    for limit in reversed(_limits):
        if limit.thread in (None, threading.get_ident()):
            _set_threads(limit.library, limit.previous)
    _limits.clear()
    _changing.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_changing.acquire,
        after_in_parent=_changing.release,
        after_in_child=_lift_all_in_child,
    )


def one_pool() -> AbstractContextManager[object]:
    """Leave the cores to NumPy's BLAS, for work that calls it and SciPy's in turn.

    Each has its own threads, which spin after a call on the cores that the other's need.
    """
    return limited(1, _scipys_blas())


@contextmanager
def lent(numbers: int) -> Iterator[int]:
    """Take BLAS's threads for passes over so many numbers, and say how many threads they may use.

    It pays to keep them from one pass to the next: after any product that BLAS has shared, its idle
    threads spin for a while on the cores that the pass needs.
    """
    is_wanted = _lent.get() <= 1 and numbers >= 2 * tuning.NUMBERS_PER_THREAD
    count = blas_threads() if is_wanted else 1
    if count < 2:
        yield _lent.get()
        return
    with limited(1, _blas()) as alone:
        token = _lent.set(count if alone else 1)
        try:
            yield _lent.get()
        finally:
            _lent.reset(token)


def in_threads(work: Callable[[Sequence[int]], T], items: Sequence[int], numbers: int) -> list[T]:
    """Apply `work` to consecutive shares of `items`, which hold `numbers` numbers in all."""
    most = min(len(items), numbers // tuning.NUMBERS_PER_THREAD)
    if most < 2:
        return [work(items)]
    with lent(numbers) as threads:
        count = min(most, threads)
        if count < 2:
            return [work(items)]
        edges = [len(items) * share // count for share in range(count + 1)]
        first, *others = (items[edges[share] : edges[share + 1]] for share in range(count))
        # The context carries np.errstate. A share starts no threads of its own.
        context = contextvars.copy_context()
        context.run(_lent.set, 1)
        with ThreadPoolExecutor(count - 1) as pool:
            futures = [
                pool.submit(context.copy().run, _on_one_core, work, share) for share in others
            ]
            return [context.run(work, first), *(future.result() for future in futures)]


def _on_one_core(work: Callable[[Sequence[int]], T], share: Sequence[int]) -> T:
    """Under MKL and OpenMP a new thread does not inherit the limit of the one that started it."""
    with limited(1, _blas()):
        return work(share)
