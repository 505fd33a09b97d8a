"""What a command prints: text for people, or one JSON object a line for a parent process."""

import json
import os
import shutil
import sys
from typing import TextIO

from lungseg.errors import Cancelled

PROGRESS_STYLES = ("auto", "json", "none")


class Console:
    def __init__(self, style: str = "auto") -> None:
        self._is_json = style == "json"
        self._has_status_line = style == "auto" and sys.stderr.isatty()
        self._status_width = 0

    def progress(self, fraction: float, step: str) -> None:
        if self._is_json:
            if not _write_line(json.dumps({"progress": round(float(fraction), 4), "step": step}), sys.stdout):
                raise Cancelled  # the parent has gone
        elif self._has_status_line:
            status = f"{fraction:4.0%} {step}"[: shutil.get_terminal_size().columns - 1]
            print("\r" + status.ljust(self._status_width), end="", file=sys.stderr, flush=True)
            self._status_width = len(status)

    def say(self, text: str) -> None:
        self._print("message", text, "", sys.stdout)

    def warn(self, text: str) -> None:
        self._print("warning", text, "Warning: ", sys.stderr)

    def error(self, text: str) -> None:
        self._print("error", text, "Error: ", sys.stderr)

    def clear(self) -> None:
        """Remove the progress line."""
        if self._status_width:
            print("\r" + " " * self._status_width + "\r", end="", file=sys.stderr, flush=True)
            self._status_width = 0

    def _print(self, kind: str, text: str, prefix: str, stream: TextIO) -> None:
        self.clear()
        if self._is_json:
            _write_line(json.dumps({kind: text}), sys.stdout)
        else:
            _write_line(prefix + text, stream)


def _write_line(text: str, stream: TextIO) -> bool:
    """Return False if the reader has closed the pipe, as ``head`` does.

    That must not cost the files still to be written.
    """
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True
