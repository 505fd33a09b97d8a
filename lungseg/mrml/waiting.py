"""Keeps the window alive during a long call."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext, suppress
from threading import Thread
from typing import TypeVar

import qt
import slicer

from lungseg.errors import Cancelled
from lungseg.progress import Progress

Result = TypeVar("Result")
POLL_S, DIALOG_AFTER_S = 0.05, 0.25  # Cancel then seems instant, and short work flashes no dialog.


def in_thread(
    work: Callable[[Progress], Result], progress: Progress, step: str = "", *, writes: bool = False
) -> Result:
    """Do ``work(report)`` in a thread, and pass its last report on so often that Cancel acts at once.

    The work must touch neither the scene nor Qt. After Cancel it goes on unheeded until its next report. Work that
    ``writes`` is always finished. The waiting matters: Python threads get no time while Slicer is idle.
    """
    outcome: Future[Result] = Future()
    reported: tuple[float, str] | None = None
    fraction, is_wanted = 0.0, True

    def report(fraction: float, step: str) -> None:
        nonlocal reported
        reported = fraction, step
        if not is_wanted:
            raise Cancelled

    def attempt() -> None:
        try:
            outcome.set_result(work(report))
        except BaseException as error:
            outcome.set_exception(error)

    progress(0.0, step)
    Thread(target=attempt, daemon=True).start()
    try:
        while not wait([outcome], POLL_S).done:
            # Without a report the end is unknown, so the bar slows as it fills.
            fraction += (1 - fraction) * POLL_S / 2
            with suppress(Cancelled) if writes else nullcontext():
                progress(*reported or (fraction, step))
    finally:
        is_wanted = False
    return outcome.result()


def waiting_for(work: Callable[[], Result], progress: Progress, step: str, *, writes: bool = False) -> Result:
    """Do as ``in_thread`` does, for work that reports no progress of its own."""
    return in_thread(lambda _report: work(), progress, step, writes=writes)


@contextmanager
def progress_dialog(*, cancellable: bool = True) -> Iterator[Progress]:
    """For work outside the panels. The dialog appears if the work lasts, and its Cancel ends the block."""
    start, dialog = time.monotonic(), None

    def progress(fraction: float, step: str) -> None:
        nonlocal dialog
        if dialog is None and time.monotonic() - start < DIALOG_AFTER_S:
            return
        if dialog is None:
            dialog = slicer.util.createProgressDialog(windowTitle=step, windowModality=qt.Qt.ApplicationModal)
            if not cancellable:
                dialog.setCancelButton(None)
        dialog.labelText, dialog.value = step, int(99 * fraction)
        slicer.app.processEvents()
        if dialog.wasCanceled:
            raise Cancelled

    try:
        with suppress(Cancelled):
            yield progress
    finally:
        if dialog is not None:
            dialog.close()
            dialog.deleteLater()
