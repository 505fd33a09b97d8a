"""The files behind the volumes in the scene."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
import slicer
from slicer.i18n import tr as _

from lungseg.errors import InputError
from lungseg.imaging.dicom_series import technique_in
from lungseg.imaging.formats import format_of
from lungseg.imaging.grid import Point
from lungseg.imaging.read import Scan, read_scan
from lungseg.mrml.images import ijk_to_local, ijk_to_ras, voxels_of
from lungseg.mrml.points import ijk_of
from lungseg.mrml.scene import Volume

SAME_PLACE_MM = 0.5
INSTANCE_NUMBER = "0020,0013"
NO_SOURCE = _(
    "DICOM files and the patient's name need the source series, so the volume must be loaded from DICOM and "
    "be neither moved nor resampled. Export a .seg.nrrd, or run lungseg on the DICOM folder."
)


def loaded_files() -> tuple[Path, ...]:
    """Every file that a volume in the scene was read from."""
    return tuple(file for volume in slicer.util.getNodesByClass("vtkMRMLVolumeNode") for file in _files_of(volume))


def dicom_source(image: sitk.Image) -> Scan:
    """Return the DICOM series of the volume that ``image`` was taken from."""
    voxels = sitk.GetArrayViewFromImage(image).squeeze()
    for volume in slicer.util.getNodesByClass("vtkMRMLVolumeNode"):
        data = volume.GetImageData()
        if is_from_dicom(volume) and data and np.array_equal(voxels_of(data).squeeze(), voxels):
            scan = read_scan(_files_of(volume)[0])
            if scan.series and (image.GetDepth() <= 1 or _same_grid(image, scan.image)):
                return scan
    raise InputError(NO_SOURCE)


def is_from_dicom(volume: Volume) -> bool:
    return any(each.is_file() and format_of(each) == "DICOM" for each in _files_of(volume)[:1])


def technique_of(volume: Volume) -> tuple[str, ...]:
    """Return what ``technique_in`` does for a volume that came from DICOM, or else empty texts."""
    for file in _files_of(volume)[:1]:
        with suppress(Exception):  # pydicom has no one error for a file that is not DICOM, damaged or gone.
            header = pydicom.dcmread(file, stop_before_pixels=True)
            return technique_in(header, (header.get("PerFrameFunctionalGroupsSequence") or [None])[0])
    return "", ""


def slice_number(volume: Volume, point_lps: Point) -> int:
    """Return the number that the report gives the slice of a point: DICOM's, or else a count from 1."""
    axis = np.abs(ijk_to_local(volume)[2, :3] / volume.GetSpacing()).argmax()
    index, count = round(ijk_of(volume, point_lps)[axis]), volume.GetImageData().GetDimensions()[axis]
    database, uids = _database(), (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    if database and axis == 2 and len(uids) == count and 0 <= index < count:
        with suppress(ValueError):
            return int(database.instanceValue(uids[index], INSTANCE_NUMBER))
    return index + 1


def _database() -> Any:
    """Return Slicer's DICOM database if it is open. Asking a closed one would fill the log with errors."""
    database = getattr(slicer, "dicomDatabase", None)
    return database if database is not None and database.isOpen else None


def _files_of(volume: Volume) -> list[Path]:
    database, storage = _database(), volume.GetStorageNode()
    uids = (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    names = [database.fileForInstance(uid) for uid in uids] if database else []
    if storage and storage.GetFileName():
        names.append(storage.GetFullNameFromFileName())
        names += [storage.GetFullNameFromNthFileName(index) for index in range(storage.GetNumberOfFileNames())]
    return [Path(name) for name in names if name]


def _same_grid(first: sitk.Image, second: sitk.Image) -> bool:
    last_voxel = [*np.subtract(first.GetSize(), 1), 1]
    shifts_mm = (ijk_to_ras(first) - ijk_to_ras(second)) * last_voxel
    return first.GetSize() == second.GetSize() and np.abs(shifts_mm).max() < SAME_PLACE_MM
