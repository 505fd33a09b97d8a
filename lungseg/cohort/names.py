"""Naming a batch's studies so that its results neither name a patient nor confirm a guess at one."""

import hashlib
import os
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from lungseg.errors import InputError
from lungseg.files import written_whole
from lungseg.imaging.formats import image_stem

_NEUTRAL_WORDS = re.compile(
    r"(case|chest|ct|cxr|data|film|image|img|label|lidc|idri|lung|mask|nodule|pat|patient|reference|scan|seg|segmentation"
    r"|study|sub|subject|test|thorax|train|truth|tumou?r|val|vol|volume|xray)s?"
)
_MOST_DIGITS = 4  # A case number has no more, and a date or a hospital's ID has.
_IDENTITY_FIELD = re.compile(rb"patient.{0,3}(name|id|birth)|0010.?00[123]0|accession", re.IGNORECASE)
_SAMPLE_BYTES = 1 << 16  # So much holds any header, and is quick to read over a network.
_BLOCKS, _BLOCK_BYTES = 32, 1 << 13


def is_neutral(place: str) -> bool:
    """Tell whether a path has no room for a name, a date or a hospital's ID, as in ``case_012/ct.nii.gz``."""
    text = Path(place).with_name(image_stem(Path(place)) or Path(place).name).as_posix().lower()
    others = [word for word in re.findall(r"[^\d_./ -]+", text) if not _NEUTRAL_WORDS.fullmatch(word)]
    return bool(re.fullmatch("[a-z]?", "".join(others))) and len(re.findall(r"\d", text)) <= _MOST_DIGITS


def may_identify(path: Path, is_image: bool) -> bool:
    """Tell whether a file has a field for the patient's identity, or is neither an image nor text that can be read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(_SAMPLE_BYTES)
            return bool(_IDENTITY_FIELD.search(start)) or not (is_image or (start and b"\0" not in start))
    return True


def code(text: str, salt: bytes = b"") -> str:
    """Return ten letters and digits. Without a salt, anybody can test a guess at the text."""
    return hashlib.sha256(salt + os.fsencode(text)).hexdigest()[:10]


def scan_code(text: str, files: Sequence[Path]) -> str:
    """Return a code that takes the scan to work out, and so is the same on every machine."""
    salt = hashlib.sha256()
    for path in filter(os.path.isfile, (files[0], files[-1])):
        with suppress(OSError), path.open("rb") as file:
            file.seek(path.stat().st_size // 2)
            salt.update(file.read(_SAMPLE_BYTES))
    return code(text, salt.digest())


def content_code(files: Sequence[Path], last_bytes: int | None = None) -> str:
    """Return a code that tells a scan from others under any path. It reads samples only, to suit a large archive.

    With ``last_bytes``, it takes just so many from the end of each file, where a DICOM slice has its pixels.
    """
    digest = hashlib.sha256()
    for path in filter(os.path.isfile, files):
        with suppress(OSError), path.open("rb") as file:
            size = path.stat().st_size
            start = max(0, size - last_bytes) if last_bytes else 0
            digest.update(str(size - start).encode())
            for offset in range(start, size, max(_BLOCK_BYTES, (size - start) // _BLOCKS)):
                file.seek(offset)
                digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()[:20]


def user_code(text: str) -> str:
    """Return a code that takes this user's key to work out, for what must be recognised without its scan."""
    return code(text, _key(Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))))


@cache
def _key(settings: Path) -> bytes:
    """Where no key can be kept, as in some containers, one lasts for this process."""
    path, new = settings / "lungseg" / "batch.key", secrets.token_bytes(32)
    with suppress(OSError):
        return path.read_bytes() or new
    with suppress(InputError), written_whole(path) as scratch:
        scratch.touch(0o600)
        scratch.write_bytes(new)
    return new
