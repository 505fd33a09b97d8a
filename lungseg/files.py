"""Writing a file whole or not at all, and never over an input."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lungseg.errors import InputError

SCRATCH_PREFIX = ".lungseg-"
Move = tuple[Path, Path | None]
"""A path and where it goes, which is None for one that is removed."""


@contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same file name. What is written beside it replaces ``path`` only on success."""
    target = Path(path)
    with write_errors(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with _scratch_in(target.parent) as scratch:
            yield scratch / target.name
            files = sorted(scratch.iterdir(), key=lambda file: file.name == target.name)
            for written in files:
                with written.open("r+b") as file:
                    os.fsync(file.fileno())  # A network share may report that it is full only now.
            for written in files:
                written.replace(target.with_name(written.name))


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder in which to write files for ``folder``. Errors name a file by the place that it was meant for."""
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with _scratch_in(folder) as scratch:
            try:
                yield scratch
            except InputError as error:
                raise InputError(str(error).replace(str(scratch), str(folder))) from error


def move_together(moves: Sequence[Move]) -> None:
    """Make these moves in their order, to names that are free by then. If one fails, the others are taken back."""
    with ExitStack() as removed, ExitStack() as undo:
        bins: dict[Path, Path] = {}
        for source, target in moves:
            try:
                if target is None and source.parent not in bins:
                    bins[source.parent] = removed.enter_context(_scratch_in(source.parent))
                undo.callback(source.rename(target or bins[source.parent] / source.name).rename, source)
            except OSError as error:
                cause = f"Cannot replace {target or source}: {error.strerror or error}."
                raise InputError(f"{cause} Close it if another program has it open, and try again.") from error
        undo.pop_all()


def check_writable(path: str | os.PathLike[str]) -> None:
    """Fail now as ``written_whole`` would after the work. It makes no folder that stays."""
    target = Path(path)
    with write_errors(target):
        if target.is_dir():
            raise InputError(f"Cannot write {target}: it is a folder. Give a file name.")
        with _scratch_in(next(folder for folder in target.absolute().parents if folder.exists())):
            pass


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    if os.path.exists(path) and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input, and is never overwritten. Choose another output name.")


def without_paths(message: str, stand_ins: Mapping[Path, str]) -> str:
    """Return a message with a stand-in for each of these paths, whose names may be patients'."""
    for path in sorted(stand_ins, key=lambda path: len(str(path)), reverse=True):
        if str(path) in message:
            message = stand_ins[path].join(re.split(rf"(?<![\w.-]){re.escape(str(path))}(?![\w.-]*\w)", message))
    return message


@contextmanager
def _scratch_in(folder: Path) -> Iterator[Path]:
    """Yield a new folder that inherits its parent's permissions.

    On Windows, ``tempfile`` retries a denied access almost forever, and makes folders whose files stay private to
    their owner after they are moved out.
    """
    scratch = folder / f"{SCRATCH_PREFIX}{secrets.token_hex(4)}"
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def write_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Choose another place.") from error
