"""Progress reports. A callback gets the fraction done and the current step, and cancels by raising ``Cancelled``."""

from collections.abc import Callable

Progress = Callable[[float, str], object]


def span(progress: Progress | None, start: float = 0.0, stop: float = 1.0) -> Progress:
    """Return a callback that maps 0..1 onto ``start``..``stop`` of ``progress``, and is silent if that is None."""

    def report(fraction: float, step: str) -> None:
        if progress is not None:
            progress(start + fraction * (stop - start), step)

    return report
