"""Letting one reader or worker at a time change a folder, also over a network share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lungseg.files import write_errors

LOCK = ".lock"
_ABANDONED_SECONDS, _RETRY_SECONDS = 60, 0.05  # A live holder only writes a few small files.


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for the folder's lock and hold it. A lock that one holder has had for a minute was left by a crash."""
    lock, first_seen = folder / LOCK, dict[int, float]()
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        while not _take(lock):
            with suppress(FileNotFoundError):
                since = first_seen.setdefault(lock.stat().st_mtime_ns, time.monotonic())
                if time.monotonic() - since > _ABANDONED_SECONDS:
                    lock.rmdir()
            time.sleep(_RETRY_SECONDS)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.rmdir()


def _take(lock: Path) -> bool:
    try:
        lock.mkdir()
    except FileExistsError:
        return False
    return True
