"""Runs a ``lungseg`` command in a child process, so that Slicer stays responsive."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import qt
import slicer

import lungseg
from lungseg.progress import Progress

FAILED = 1  # the command line's exit code
POLL_MS = 100
GRACE_POLLS = 50  # how long a cancelled child may take to clean up
NO_CONSOLE_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def scratch_folder(resources: ExitStack) -> Path:
    """Return a folder in Slicer's temporary space that is removed when ``resources`` are closed."""
    folder = tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath, ignore_cleanup_errors=True)
    return Path(resources.enter_context(folder))


@dataclass
class Outcome:
    exit_code: int = 0
    cancelled: bool = False
    messages: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    other_output: list[str] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        """Whether the command ran to its end. A cohort does so even if it warns of studies that failed."""
        some_failed = self.exit_code == FAILED and bool(self.warnings) and not self.errors
        return not self.cancelled and (self.exit_code == 0 or some_failed)


class ChildProcess:
    """``lungseg ARGUMENTS``, whose paths must be absolute.

    Its output goes to a file that a timer reads, since Python threads get no time while Slicer is idle.
    """

    def __init__(
        self, arguments: Sequence[str], progress: Progress, finished: Callable[[Outcome], None], resources: ExitStack
    ) -> None:
        self._progress, self._finished = progress, finished
        self._outcome = Outcome()
        self._resources = resources
        self._log = scratch_folder(resources) / "output.txt"
        self._bytesRead = self._pollsSinceCancel = 0
        python = shutil.which("PythonSlicer") or sys.executable
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [python, "-m", "lungseg", *arguments, "--progress", "json"],
                cwd=Path(lungseg.__file__).parents[1],  # where "-m" finds this very copy of the library
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                creationflags=NO_CONSOLE_WINDOW,
            )
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._poll)
        self._timer.start(POLL_MS)

    def cancel(self) -> None:
        if not self._outcome.cancelled and self._process.poll() is None:
            self._outcome.cancelled = True
            self._stop(force=False)

    def abandon(self) -> None:
        """Cancel, and call nobody back."""
        self._timer.stop()
        self.cancel()
        try:
            self._process.wait(GRACE_POLLS * POLL_MS / 1000)
        except subprocess.TimeoutExpired:
            self._stop(force=True)
        self._resources.close()

    def _stop(self, *, force: bool) -> None:
        """Stop the whole process tree: PythonSlicer is only a launcher, and a cohort has workers."""
        if sys.platform == "win32":
            command = ["taskkill", "/T", "/F", "/PID", str(self._process.pid)]
            subprocess.run(command, capture_output=True, creationflags=NO_CONSOLE_WINDOW)
        else:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL if force else signal.SIGTERM)

    def _poll(self) -> None:
        exit_code = self._process.poll()
        self._readNewLines()
        if exit_code is not None:
            self._timer.stop()
            self._outcome.exit_code = exit_code
            with self._resources:
                self._finished(self._outcome)
        elif self._outcome.cancelled:
            self._pollsSinceCancel += 1
            if self._pollsSinceCancel == GRACE_POLLS:
                self._stop(force=True)

    def _readNewLines(self) -> None:
        with self._log.open("rb") as log:
            log.seek(self._bytesRead)
            lines = [line for line in log if line.endswith(b"\n")]
        self._bytesRead += sum(map(len, lines))
        for line in lines:
            self._take(line.decode(errors="replace").rstrip())

    def _take(self, line: str) -> None:
        try:
            event = json.loads(line)
        except ValueError:
            event = None
        match event:
            case {"progress": fraction, "step": step}:
                self._progress(fraction, step)
            case {"message": text}:
                self._outcome.messages.append(text)
            case {"warning": text}:
                self._outcome.warnings.append(text)
            case {"error": text}:
                self._outcome.errors.append(text)
            case _:
                self._outcome.other_output.append(line)
