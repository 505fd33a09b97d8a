"""The intermediate results of one scan that several steps need. A ``Study`` keeps one memo, and no file stores it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock, RLock
from typing import Any, TypeVar

Result = TypeVar("Result")


@dataclass
class _Entry:
    lock: Any = field(default_factory=RLock)
    """It is re-entrant, since a report of progress in Slicer handles events, which may ask for the same result."""
    is_done: bool = False
    result: Any = None


class Memo:
    """The last results of some functions of one scan. Threads may share it, and a pickled copy is empty."""

    def __init__(self) -> None:
        self._lock, self._entries = Lock(), dict[Callable, dict[Hashable, _Entry]]()

    def __reduce__(self) -> tuple[type, tuple]:
        return Memo, ()

    def call(self, function: Callable[..., Result], *arguments: Any, key: Hashable = (), kept: int = 1) -> Result:
        """Return ``function(*arguments)``, which is not called again for any of its last ``kept`` keys.

        The key must stand for all that the result depends on, apart from the scan. Callers must not change the result.
        """
        with self._lock:
            entries = self._entries.setdefault(function, {})
            entry = entries[key] = entries.pop(key, _Entry())
            for old in list(entries)[:-kept]:
                del entries[old]
        with entry.lock:
            if not entry.is_done:
                entry.result, entry.is_done = function(*arguments), True
        return entry.result
