"""Using every core for work that numpy, scipy or ITK do outside the interpreter lock.

Batch workers import this module before they limit their threads, so importing it must not load numpy or ITK.
"""

import ctypes
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import numpy as np

THREADS_VARIABLE = "LUNGSEG_THREADS"
Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_THREADED_VALUES = 2**20
_LIMITING = Lock()


def thread_count() -> int:
    """Return the number of cores that this process may run on, or the number in ``LUNGSEG_THREADS``."""
    if (chosen := os.environ.get(THREADS_VARIABLE, "")).isdecimal() and int(chosen) > 0:
        return int(chosen)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _container_cores() or cores)


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item], *, threaded: bool = True) -> list[Result]:
    """Do ``work`` for each item, and return the results in order. No work outlives the call.

    The caller does the first item and idle threads join in, so calls may nest without using more threads than there
    are cores. After an error no further item is begun, and the error of the earliest item is raised. Work too small to
    be worth a thread passes ``threaded=False``.
    """
    tasks = [(index, partial(work, item)) for index, item in enumerate(items)]
    threads = thread_count() if threaded else 1
    if min(threads, len(tasks)) < 2:
        return [task() for _, task in tasks]
    waiting, results, errors = iter(tasks), dict[int, Result](), dict[int, BaseException]()

    def take_turns(turns: Iterable[tuple[int, Callable[[], Result]]] = waiting) -> None:
        for index, task in turns:
            try:
                results[index] = task()
            except BaseException as error:
                errors[index] = error
            if errors:
                break

    with one_blas_thread():
        own = chain([next(waiting)], waiting)
        helpers = [_pool(threads - 1, os.getpid()).submit(take_turns) for _ in range(min(threads, len(tasks)) - 1)]
        take_turns(own)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    try:
        if errors:
            raise errors[min(errors)]
        return [results[index] for index, _ in tasks]
    finally:  # A cancelled helper stays in the pool's queue for a while, and must not keep large arrays alive.
        for each in (tasks, results, errors):
            each.clear()


def in_slabs(work: Callable[[slice], object], array: "np.ndarray", values: int = 2**17) -> None:
    """Call ``work`` for slices of an array's first axis, each of about so many values, which then stay in the cache."""
    step = max(1, values * len(array) // max(array.size, 1))
    slabs = [slice(start, start + step) for start in range(0, len(array), step)]
    side_by_side(work, slabs, threaded=array.size >= _THREADED_VALUES)


def both(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    """Call two functions side by side, and return both results."""
    results: list[Any] = side_by_side(lambda work: work(), (first, second))
    return results[0], results[1]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Between small products BLAS's own threads spin, and take the cores from ours. The first caller sets the limit."""
    with ExitStack() as stack:
        if _LIMITING.acquire(blocking=False):
            stack.callback(_LIMITING.release)
            if pools := _blas_pools():
                stack.enter_context(pools.limit(limits=1, user_api="blas"))
            elif blas := _wheel_blas():
                stack.callback(blas.scipy_openblas_set_num_threads64_, blas.scipy_openblas_get_num_threads64_())
                blas.scipy_openblas_set_num_threads64_(1)
        yield


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each process has its own pool."""
    return ThreadPoolExecutor(threads, "lungseg")


@cache
def _container_cores() -> int | None:
    with suppress(OSError, ValueError):
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        return math.ceil(quota / period)
    return None


@cache
def _blas_pools() -> Any:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:
        return None
    import numpy  # noqa: F401 (only the libraries that are loaded can be limited)

    return ThreadpoolController()


@cache
def _wheel_blas() -> ctypes.CDLL | None:
    """Return the OpenBLAS of numpy's wheel, which is the one in Slicer. Slicer does not bundle threadpoolctl."""
    import numpy

    package = Path(numpy.__file__).parent
    found = [
        path for folder in ("../numpy.libs", ".dylibs") for path in (package / folder).glob("libscipy_openblas64_*")
    ]
    return ctypes.CDLL(str(found[0].resolve())) if found else None
