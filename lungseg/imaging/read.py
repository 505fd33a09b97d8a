"""Reading a CT or a radiograph from a file or a DICOM folder."""

import os
import re
import shutil
import tempfile
import weakref
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.formats import IMAGE_SUFFIXES, VOLUME_SUFFIXES, damaged, format_of, opening
from lungseg.imaging.nifti_file import nifti_pair, read_nifti
from lungseg.imaging.notes import add_warnings, warnings_of
from lungseg.imaging.picture_file import read_picture_file
from lungseg.imaging.visit import VisitHeader, with_header
from lungseg.imaging.volume_file import data_files, read_volume_file
from lungseg.notices import Notice

if TYPE_CHECKING:
    from lungseg.imaging.dicom_series import Series

MOST_UNPACKED_GB, MOST_UNPACKED_FILES = 8, 50_000  # A larger archive could fill the temporary folder.


@dataclass(frozen=True)
class Scan:
    """An image and where it came from. ``series`` is None unless that was DICOM."""

    image: sitk.Image
    files: tuple[Path, ...]
    series: "Series | None" = None


def read_image(path: str | os.PathLike[str], *, series: str | int | None = None) -> sitk.Image:
    """Read a CT or a radiograph as a grey image without patient data.

    Parameters
    ----------
    path
        A NIfTI, NRRD, MetaImage or picture file, a folder or zip of DICOM, or one slice that stands for its series.
    series
        The number or UID of a DICOM series, where there are several.

    Returns
    -------
    SimpleITK.Image
        A 3D image in LPS millimetres, or a 2D radiograph in which bone is bright.
    """
    return read_scan(path, series=series).image


def read_scan(path: str | os.PathLike[str], *, series: str | int | None = None) -> Scan:
    """Read as ``read_image`` does, and keep the source, which a DICOM SEG refers to and no output may overwrite."""
    source = Path(path)
    content = "DICOM" if source.is_dir() or source.name.upper() == "DICOMDIR" else format_of(nifti_pair(source)[0])
    if content in ("DICOM", "zip"):
        return (_read_zip if content == "zip" else _read_dicom)(source, series)
    if series is not None:
        raise InputError(f"{source} is not DICOM, so it has no series to choose. Leave --series out.")
    return Scan(_plain(read_file(source), source), files_of(source))


def files_of(path: Path) -> tuple[Path, ...]:
    """Return a file with the others that belong to it, such as the voxels of a detached header."""
    return tuple(dict.fromkeys([path, *filter(Path.exists, nifti_pair(path)), *data_files(path)]))


def read_series(series: "Series") -> Scan:
    from lungseg.imaging.dicom_image import series_image

    frames = {frame.space[1] for frame in series.frames}
    header = VisitHeader.from_tags(series.layout.identity, frames, [series.layout.uid])
    return Scan(with_header(series_image(series), header), series.files, series)


def read_file(path: Path, *, palette_indices: bool = False) -> sitk.Image:
    """Read one file other than DICOM as it is stored, with all its dimensions, components and header fields."""
    named = nifti_pair(path)[0]
    content = format_of(named)
    if content == "picture":
        return read_picture_file(path, palette_indices=palette_indices)
    if content == "gzip" and not named.name.lower().endswith((".nii.gz", ".hdr.gz")):
        raise InputError(f"{path} is gzip-compressed. If it is NIfTI, rename it to end in .nii.gz; if not, unpack it.")
    if content in VOLUME_SUFFIXES and not named.name.lower().endswith(suffixes := VOLUME_SUFFIXES[content]):
        raise InputError(f"{path} is a {content} file with the wrong extension. Rename it to {suffixes[0]}.")
    if content in ("gzip", *VOLUME_SUFFIXES):
        return read_nifti(path) if content in ("gzip", "NIfTI") else read_volume_file(path, content)
    if path.stat().st_size == 0:
        raise damaged(path, "it is empty")
    if content is None and path.name.lower().endswith((*IMAGE_SUFFIXES, ".dcm", ".zip")):
        raise damaged(path, "it does not hold what its extension says")
    raise InputError(
        f"{path} is not in a format that lungseg reads here. Use NIfTI, NRRD, MetaImage, PNG, JPEG or TIFF."
    )


def _plain(image: sitk.Image, path: Path) -> sitk.Image:
    """Return one grey 2D or 3D image, without the header's fields, which may name the patient."""
    size, components = image.GetSize(), image.GetNumberOfComponentsPerPixel()
    volumes = int(np.prod(size[3:])) * components
    is_flat = image.GetDepth() <= 1
    if volumes > 1 and not (is_flat and components in (3, 4)):
        raise InputError(
            f"{path} is 4D or in colour: it holds {volumes} volumes. "
            "Extract one 3D volume for a CT job ('lungseg lungs'), or one picture for 'lungseg xray'."
        )
    warnings = warnings_of(image)
    if len(size) > 3:
        image = image[(slice(None),) * 3 + (0,) * (len(size) - 3)]
    if components > 1:
        red, green, blue = (sitk.VectorIndexSelectionCast(image, channel, sitk.sitkFloat32) for channel in range(3))
        image = (red + green + blue) * (1 / 3)
    for key in image.GetMetaDataKeys():
        image.EraseMetaData(key)
    add_warnings(image, warnings)
    return image


def _read_zip(source: Path, wanted: str | int | None) -> Scan:
    """Read the DICOM series in an archive. The unpacked files last for as long as the series does."""
    folder = tempfile.mkdtemp()
    try:
        with opening(source), zipfile.ZipFile(source) as archive:
            sizes = [member.file_size for member in archive.infolist()]
            if sum(sizes) > MOST_UNPACKED_GB * 1e9 or len(sizes) > MOST_UNPACKED_FILES:
                limits = f"{MOST_UNPACKED_GB} GB or {MOST_UNPACKED_FILES:,} files"
                raise InputError(f"{source} unpacks to more than {limits}. Unpack it, and choose one series' folder.")
            archive.extractall(folder)
        scan = _read_dicom(Path(folder), wanted)
    except BaseException as error:
        inside = sorted(Path(folder).rglob("*"), key=str, reverse=True)
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, zipfile.BadZipFile | zlib.error | EOFError):
            raise damaged(source) from error
        if isinstance(error, RuntimeError):
            raise InputError(f"{source} is encrypted, or packed in a rare way. Unpack it first.") from error
        if not isinstance(error, InputError):
            raise
        # The names inside an archive may be patients'.
        names = "|".join(re.escape(str(path)) for path in [*inside, folder])
        raise InputError(re.sub(names, lambda _: str(source), str(error))) from None
    weakref.finalize(scan.series, shutil.rmtree, folder, ignore_errors=True)
    return replace(scan, files=(source,))


def _read_dicom(source: Path, wanted: str | int | None) -> Scan:
    # pydicom takes longer to import than most files take to read.
    from lungseg.imaging.dicom_series import choose_series, files_under, find_series

    if source.name.upper() == "DICOMDIR":
        source = source.parent
    found, unreadable = find_series(files_under(source) if source.is_dir() else [source])
    if not found:
        if unreadable:
            raise damaged(unreadable[0])
        raise InputError(
            f"{source} holds no DICOM image. Choose an image file or a DICOM folder; "
            "for a folder of many studies use 'lungseg batch'."
        )
    if source.is_file() and found[0].layout.orientation and not found[0].is_stack:
        uid = found[0].layout.uid
        beside, unreadable = find_series(sorted(source.parent.glob("[!.]*")))
        same = [series for series in beside if series.layout.uid == uid]
        found = beside if wanted is not None else [series for series in same if source in series.files] or same
    scan = read_series(choose_series(found, wanted, source))
    if unreadable:
        text = f"{len(unreadable)} damaged DICOM file(s) were left out; slices may be missing."
        add_warnings(scan.image, [Notice(text, "damaged-files")])
    return scan
