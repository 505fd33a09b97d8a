"""Running tasks in worker processes on this machine. A worker has one task at a time, so its death costs only that.

Workers import this module before they limit their threads, so it must not load numpy or ITK.
"""

import multiprocessing
import os
import re
import signal
import sys
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg.threads import THREADS_VARIABLE, thread_count

if TYPE_CHECKING:
    from lungseg.cohort.records import Outcome
    from lungseg.cohort.task import Task

Results = Generator[tuple["Task", "Outcome | None"], None, None]
"""Tasks as they end, with None for the outcome if the worker died."""

MEMORY_SHARE = 0.8  # The rest is left to the user's other programs.
_ASSUMED_MEMORY_BYTES = 8 * 10**9  # It is a small laptop's, for a system that does not tell.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
_STOP_SECONDS = 3  # A worker needs about this long to remove its scratch files.


def run_locally(tasks: Sequence["Task"], workers: int | None, memory_bytes: float | None) -> Results:
    """Start a task only while those running leave it enough memory. One that needs more than all runs alone."""
    cores = thread_count()
    workers = max(1, min(workers or cores, len(tasks)))
    budget = memory_bytes or MEMORY_SHARE * available_memory_bytes()
    waiting = deque(tasks)
    idle: list[_Worker] = []
    busy: dict[_Worker, Task] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                if busy and sum(task.memory_bytes for task in (*busy.values(), waiting[0])) > budget:
                    break
                idle = [worker for worker in idle if worker.process.is_alive()]
                worker = idle.pop() if idle else _Worker(threads=max(1, cores // workers))
                busy[worker] = waiting.popleft()
                with suppress(OSError):  # a worker that died is found out by reading from it
                    worker.pipe.send(busy[worker])
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                idle.append(worker)
                yield busy.pop(worker), worker.outcome()
    finally:
        for worker in (*idle, *busy):
            worker.stop()


def available_memory_bytes() -> int:
    """What Linux says is free, within the container's limit; elsewhere half of the installed memory."""
    limits = []
    with suppress(OSError, IndexError):
        limits.append(1024 * int(re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[0]))
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(limit).read_text()))
    if not limits and hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)
    return min(limits, default=_ASSUMED_MEMORY_BYTES // 2)


class _Worker:
    def __init__(self, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, threads), daemon=True)
        self.process.start()
        far_end.close()

    def outcome(self) -> "Outcome | None":
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self.stop()
            return None

    def stop(self) -> None:
        self.process.terminate()
        self.process.join(_STOP_SECONDS)
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _serve(pipe: Connection, threads: int) -> None:
    # Unless the user has set a limit, BLAS gets one thread: more of them spin, which stalls a worker on a busy machine.
    for name in _THREAD_LIMITS:
        os.environ.setdefault(name, str(threads) if name.startswith("ITK") else "1")
    os.environ[THREADS_VARIABLE] = str(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # unwinding removes scratch files
    with suppress(EOFError, OSError):  # the parent has gone
        while True:
            pipe.send(pipe.recv().run())
