"""The file of a study: a zip of one JSON document and its arrays. It holds no voxel or identity of the scan."""

import hashlib
import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg import __version__
from lungseg.errors import InputError
from lungseg.files import written_whole
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import clean_hu
from lungseg.nodules.crop import UprightScan
from lungseg.study.records import DAMAGE, from_json, to_json
from lungseg.study.state import StudyState

ENDING = ".study.zip"
FORMAT_VERSION = 1
_KIND = "lungseg study"
_DOCUMENT = "study.json"
_MOST_BYTES_A_VOXEL, _SPARE_BYTES = 8, 64 * 2**20


@dataclass(frozen=True, eq=False)
class ScanFingerprint:
    """It recognises a scan in any file format and axis order, and the scan cannot be rebuilt from it."""

    grid: Grid
    sha256: str

    @classmethod
    def of(cls, image: sitk.Image) -> "ScanFingerprint":
        digest = hashlib.sha256()
        for layer in UprightScan.of(image).voxels[:, ::4, ::4]:
            digest.update(np.rint(clean_hu(layer)).astype("<i2").tobytes())
        return cls(Grid.of(image), digest.hexdigest())

    def difference(self, other: "ScanFingerprint") -> str:
        """Say how another scan differs from this one, or return an empty text if it is the same."""
        mine, theirs = self.grid.upright()[0], other.grid.upright()[0]
        if mine.shape != theirs.shape:
            sizes = [" x ".join(map(str, grid.shape[::-1])) for grid in (theirs, mine)]
            return f"this scan has {sizes[0]} voxels, and the study's had {sizes[1]}"
        if not mine.matches(theirs):
            return "this scan has another position, voxel spacing or orientation"
        return "" if self.sha256 == other.sha256 else "this scan has the same size and position, but other grey values"


def write_study(state: StudyState, image: sitk.Image, path: Path) -> None:
    if not path.name.lower().endswith(ENDING):
        raise InputError(f"A study's file name must end with {ENDING}, and {path.name} does not.")
    arrays: dict[str, np.ndarray] = {}
    document = {"kind": _KIND, "format_version": FORMAT_VERSION, "lungseg_version": __version__}
    document |= to_json({"scan": ScanFingerprint.of(image), "study": state}, arrays)
    with (
        written_whole(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_DOCUMENT, "w") as file:
            file.write(json.dumps(document).encode())
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


def read_study(path: Path, image: sitk.Image) -> StudyState:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, path, image)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except (*DAMAGE, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a study that lungseg saved.") from error


def _read(archive: zipfile.ZipFile, path: Path, image: sitk.Image) -> StudyState:
    if archive.getinfo(_DOCUMENT).file_size > _SPARE_BYTES:
        raise ValueError("No study has a document of this size.")
    document = json.loads(archive.read(_DOCUMENT))
    if document["kind"] != _KIND:
        raise ValueError("This is another kind of file.")
    if document["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was saved by a later release, {document['lungseg_version']}. Update lungseg.")
    saved, given = from_json(ScanFingerprint, document["scan"]), ScanFingerprint.of(image)
    if difference := saved.difference(given):
        raise InputError(f"{path.name} is the study of another scan: {difference}. Open it with its own CT.")
    members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
    if sum(each.file_size for each in members) > _SPARE_BYTES + _MOST_BYTES_A_VOXEL * image.GetNumberOfPixels():
        raise ValueError("No study of this scan has arrays of this size.")
    arrays = {each.filename: np.lib.format.read_array(archive.open(each), allow_pickle=False) for each in members}
    state = from_json(StudyState, document["study"], arrays)
    return state if saved.grid.matches(given.grid) else state.on_grid(given.grid)
