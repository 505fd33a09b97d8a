"""Finding the studies in a folder, and naming them without naming the patient."""

import hashlib
import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lungseg.errors import InputError
from lungseg.imaging.dicom_series import Series, files_under, find_series
from lungseg.imaging.formats import IMAGE_SUFFIXES, PICTURE_SUFFIXES, format_of
from lungseg.imaging.nifti_file import nifti_header
from lungseg.imaging.read import files_of
from lungseg.imaging.volume_file import read_volume_file
from lungseg.progress import Progress

RECORD_ENDING = ".record.json"
_SHORTEST_IDENTIFIER = 3
_SECONDARY_CAPTURE = ("OT", "SC", "")


@dataclass(frozen=True)
class Study:
    """``name`` is ``place``, its path in the batch's folder, with any part that names the patient coded."""

    name: str
    place: str
    code: str
    files: tuple[Path, ...]
    voxels: int
    series: Series | None = None

    @property
    def folder_name(self) -> str:
        """Readable, and unique even where file systems ignore case."""
        readable = re.sub(r"[^\w.-]+", "_", self.name)[-60:].strip("._-")
        return f"{readable}-{self.code}"


def find_studies(folder: Path, output: Path, *, radiographs: bool, progress: Progress) -> tuple[list[Study], int]:
    """The studies for a CT or a radiograph job, and how many images of other kinds there were.

    A file that is too damaged to tell its kind counts as a study, so that it fails by name.
    """
    files = list(files_under(folder, skip=output))
    earlier_results = {path.parent for path in files if path.name.endswith(RECORD_ENDING)}
    files = [path for path in files if path.parent not in earlier_results and not path.name.endswith(".seg.nrrd")]
    found, unreadable = find_series(_counted(files, progress))
    wanted = [series for series in found if (_is_picture(series) if radiographs else series.is_ct)]
    studies = list(_series_studies(wanted, folder))
    others = len(found) - len(wanted)
    dicom = {path for series in found for path in series.files}
    damaged = set(unreadable)
    beside = defaultdict(list)
    for series in found:
        beside[series.frames[0].path.parent].append(series)
    for path in files:
        if path in damaged or (path not in dicom and path.name.lower().endswith(IMAGE_SUFFIXES)):
            size = _size(path)
            if size is None or (math.prod(size[2:]) == 1) == radiographs:
                place = path.relative_to(folder).as_posix()
                name = _without_identity(place, beside[path.parent])
                studies.append(Study(name, place, _code(place), files_of(path), math.prod(size or ())))
            else:
                others += 1
    return sorted(studies, key=lambda study: (study.place, study.code)), others


def _counted(files: Sequence[Path], progress: Progress) -> Iterator[Path]:
    for done, path in enumerate(files):
        if done % 200 == 0:
            progress(done / len(files), f"Looking for studies in {len(files)} files")
        yield path


def _is_picture(series: Series) -> bool:
    return series.is_radiograph or (not series.is_stack and series.layout.modality in _SECONDARY_CAPTURE)


def _size(path: Path) -> tuple[int, ...] | None:
    try:
        content = format_of(path)
        if content == "picture" or path.suffix.lower() in PICTURE_SUFFIXES:
            return (1, 1)
        if content in ("NRRD", "MetaImage"):
            return read_volume_file(path, content, size_only=True).GetSize()
        return tuple(nifti_header(path)[1]) if content in ("NIfTI", "gzip") else None
    except InputError:
        return None


def _series_studies(found: Sequence[Series], folder: Path) -> Iterator[Study]:
    places = [Path(os.path.commonpath(series.files)).relative_to(folder).as_posix() for series in found]
    totals = Counter(places)
    for series, place in zip(found, places, strict=True):
        layout = series.layout
        name = _without_identity(place, [series])
        code = _code(f"{place} {layout.uid} {layout.size} {layout.orientation} {series.frames[0].phase[0]}")
        if place == "." or totals[place] > 1:
            name = f"{name} series {layout.number} ({code})".removeprefix(". ")
        yield Study(name, place, code, series.files, math.prod(layout.size) * len(series.frames), series)


def _without_identity(place: str, found: Sequence[Series]) -> str:
    """Archives name their folders after the patient, the ID or the date. The headers tell which parts those are."""
    if not found:
        return place
    identifiers = {text for series in found for text in _identifiers(series) if len(text) >= _SHORTEST_IDENTIFIER}
    return "/".join(
        f"coded-{_code(part + found[0].layout.uid)}" if any(text in _letters(part) for text in identifiers) else part
        for part in place.split("/")
    )


def _identifiers(series: Series) -> Iterator[str]:
    for keyword, value in series.layout.identity.items():
        yield from map(_letters, re.split(r"[\^=, ]", value) if keyword == "PatientName" else [value])
        if keyword.endswith("Date"):
            year, month, day = value[:4], value[4:6], value[6:8]
            yield from (month + day + year, day + month + year)


def _letters(text: str) -> str:
    """Letters and digits alone, without case or accents."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text.casefold()))


def _code(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:10]
