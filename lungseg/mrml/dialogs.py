"""Asking where to save, and showing what was saved."""

import os
from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from lungseg.errors import Cancelled
from lungseg.imaging.visit import MismatchError
from lungseg.mrml.waiting import Result


def ask_save_path(title: str, suggestion: Path, ending: str) -> Path | None:
    """Return a path with this ending that the user has agreed to write to, or None."""
    answer = qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), title, str(suggestion), f"*{ending}")
    if not answer or answer.endswith(ending):
        return Path(answer) if answer else None
    path = Path(answer + ending)  # the dialog has asked about replacing another file than this one
    question = _("{name} exists. Replace it?").format(name=path.name)
    return path if not path.exists() or confirm(question) else None


def confirm(question: str) -> bool:
    return slicer.util.confirmYesNoDisplay(question, textFormat=qt.Qt.PlainText)


def insisting(action: Callable[[bool], Result]) -> Result:
    """Call ``action(insist)``. If its inputs do not look as if they belonged together, ask whether to go on."""
    try:
        return action(False)
    except MismatchError as refusal:
        if not confirm(_("{doubt} Use it anyway?").format(doubt=refusal.doubt)):
            raise Cancelled(refusal.doubt) from None
    return action(True)


def typed_path(edit: qt.QWidget) -> Path | None:
    """Return any path in a ``ctkPathLineEdit``, without the quotes of Windows' "Copy as path"."""
    text = edit.currentPath.strip().strip('"')
    return Path(os.path.expanduser(text)).absolute() if text else None


def open_in_browser(path: Path) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
