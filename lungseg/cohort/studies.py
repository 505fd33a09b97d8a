"""Finding the studies in a folder."""

import math
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lungseg.cohort.names import code, content_code, is_neutral, may_identify, scan_code, user_code
from lungseg.cohort.records import RECORD_ENDING
from lungseg.errors import InputError
from lungseg.imaging.dicom_series import Series, files_under, find_series
from lungseg.imaging.formats import IMAGE_SUFFIXES, PICTURE_SUFFIXES, SIGNATURES, format_of
from lungseg.imaging.nifti_file import nifti_header
from lungseg.imaging.read import Scan, files_of, read_scan, read_series
from lungseg.imaging.volume_file import read_volume_file
from lungseg.progress import Progress

CODED_PREFIX = "coded-"
CODED_NOTE = (
    "The studies have codes for names, because their paths may name patients. To see which is which, run the same "
    "command with --identify. It reuses the results, and adds the paths to the summary. "
    "If the paths name nobody, --keep-names uses them in place of the codes."
)
_SECONDARY_CAPTURE = ("OT", "SC", "")
_UNGUESSABLE_UID = 32
"""From this length, a series' UID is salt enough. Anonymisers may leave a short one or none."""


@dataclass(frozen=True)
class CohortStudy:
    """One scan of a batch."""

    place: str
    """Its path in the batch's folder."""
    path_code: str
    secret_code: str
    """It depends on the scan too, so it confirms no guess at the path."""
    content: str
    """It depends on the scan alone, so it stays when the scan is renamed or moved."""
    files: tuple[Path, ...]
    voxels: int
    series: Series | None = None
    is_coded: bool = False

    @property
    def name(self) -> str:
        """What the results call it."""
        return CODED_PREFIX + self.secret_code if self.is_coded else self.place.encode(errors="replace").decode()

    @property
    def place_code(self) -> str:
        """By this a rerun knows that a scan was replaced."""
        return user_code(self.path_code)

    @property
    def folder_name(self) -> str:
        """A readable name that is unique even where file systems ignore case."""
        readable = re.sub(r"[^\w.-]+", "_", self.name)[-60:].strip("._-")
        return self.name if self.is_coded else f"{readable}-{self.path_code}"

    def read(self) -> Scan:
        return read_series(self.series) if self.series else read_scan(self.files[0])

    def inputs(self) -> str:
        """Return a digest of the input files' sizes and times."""
        return code(repr([stamp[1:] for stamp in self.stamps()]))

    def stamps(self) -> list[tuple[str, int, int]]:
        stamps = []
        for path in self.files:
            with suppress(OSError):  # Reading the study then names the cause.
                status = path.stat()
                stamps.append((path.name, status.st_size, status.st_mtime_ns))
        return stamps


def code_in(folder_name: str) -> str:
    """Return the code with which the name of a study's folder ends."""
    return folder_name.rpartition("-")[2]


def find_studies(
    folder: Path, output: Path, *, radiographs: bool, progress: Progress, keep_names: bool = False
) -> tuple[list[CohortStudy], int]:
    """Return the studies for a CT or a radiograph job, and how many images of other kinds there were.

    A file that is too damaged to tell its kind counts as a study, so that it fails. Archives name their folders after
    patients, in spellings that cannot be guessed. So all names are codes once any path has room for a name, or any
    file may belong to a known patient.
    """
    files = list(files_under(folder, skip=output))
    earlier_results = {path.parent for path in files if path.name.endswith(RECORD_ENDING)}
    files = [path for path in files if path.parent not in earlier_results and not path.name.endswith(".seg.nrrd")]
    found, unreadable = find_series(_counted(files, progress))
    wanted = [series for series in found if (_is_picture(series) if radiographs else series.is_ct)]
    studies = list(_series_studies(wanted, folder))
    others = len(found) - len(wanted)
    dicom = {path for series in found for path in series.files}
    sizes = {path: _size(path) for path in files if path not in dicom and path.name.lower().endswith(IMAGE_SUFFIXES)}
    sizes |= dict.fromkeys([*unreadable, *filter(_is_dicom_zip, files)])
    for path, size in sizes.items():
        if size is None or (math.prod(size[2:]) == 1) == radiographs:
            place = path.relative_to(folder).as_posix()
            voxels = math.prod(size) if size else os.path.getsize(path) if os.path.isfile(path) else 0
            own = files_of(path)
            studies.append(CohortStudy(place, code(place), scan_code(place, own), content_code(own), own, voxels))
        else:
            others += 1
    images = {file for path in sizes for file in files_of(path)}
    is_unreadable = any(size is None or 0 in size for size in sizes.values())
    is_safe = not (found or is_unreadable) and all(is_neutral(study.place) for study in studies)
    if not (keep_names or (is_safe and not any(may_identify(path, path in images) for path in files))):
        studies = [replace(study, is_coded=True) for study in studies]
    return sorted(studies, key=lambda study: (study.place, study.path_code)), others


def _is_dicom_zip(path: Path) -> bool:
    """Tell whether a zip holds DICOM, or may hold it because it cannot be read."""
    if path.suffix.lower() != ".zip":
        return False
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # zipfile has many errors for a damaged archive.
        starts = (archive.open(member).read(132) for member in archive.infolist())
        return any(re.match(SIGNATURES["DICOM"], start, re.DOTALL) for start in starts)
    return True


def _counted(files: Sequence[Path], progress: Progress) -> Iterator[Path]:
    for done, path in enumerate(files):
        if done % 200 == 0:
            progress(done / len(files), f"Looking for studies in {len(files)} files")
        yield path


def _is_picture(series: Series) -> bool:
    return series.is_radiograph or (not series.is_stack and series.layout.modality in _SECONDARY_CAPTURE)


def _size(path: Path) -> Sequence[int] | None:
    """Return the size that a file's header states, or else zeros for a picture and None for any other file."""
    with suppress(InputError):
        content = format_of(path)
        if content == "picture":
            return (1, 1)
        if content in ("NRRD", "MetaImage"):
            return read_volume_file(path, content, size_only=True).GetSize()
        if content in ("NIfTI", "gzip"):
            return nifti_header(path)[1]
    return (0, 0) if path.suffix.lower() in PICTURE_SUFFIXES else None


def _series_studies(found: Sequence[Series], folder: Path) -> Iterator[CohortStudy]:
    seen: Counter[str] = Counter()
    for series in found:
        layout, place = series.layout, Path(os.path.commonpath(series.files)).relative_to(folder).as_posix()
        text = f"{place} {layout.uid} {layout.size} {layout.orientation} {series.frames[0].phase[0]}"
        seen[text] += 1
        own = code(text if seen[text] == 1 else f"{text} {seen[text]}")
        secret = own if len(layout.uid) >= _UNGUESSABLE_UID else scan_code(own, series.files)
        voxels = math.prod(layout.size) * len(series.frames)
        yield CohortStudy(place, own, secret, _series_content(series), series.files, voxels, series)


def _series_content(series: Series) -> str:
    """Go by the positions and the pixels of a few slices, which stay when the headers are anonymised."""
    files, positions = series.files, [frame.position_lps for frame in series.frames]
    if len(files) == 1:
        return code(repr(([frame.index for frame in series.frames], content_code(files))))
    some = [files[len(files) * quarter // 4] for quarter in (1, 2, 3)]
    return code(repr((positions, content_code(some, last_bytes=math.prod(series.layout.size)))))
