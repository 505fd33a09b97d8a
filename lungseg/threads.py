"""Using a second core for work that numpy, scipy or ITK do outside the interpreter lock."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from threading import Lock
from typing import Any, TypeVar

THREADS = 2
Item = TypeVar("Item")
Result = TypeVar("Result")
_LIMITING = Lock()


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Do ``work`` for each item, and return the results in order. No thread outlives the call."""
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Between small products BLAS's own threads spin, and take the cores from ours. The first caller sets the limit."""
    with ExitStack() as stack:
        if _LIMITING.acquire(blocking=False):
            stack.callback(_LIMITING.release)
            with suppress(ImportError):  # Slicer does not bundle threadpoolctl.
                stack.enter_context(_blas_pools().limit(limits=1, user_api="blas"))
        yield


@cache
def _blas_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
