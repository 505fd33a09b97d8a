"""Saving findings in the format that a file name asks for."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg.errors import InputError
from lungseg.export.findings import Findings
from lungseg.export.pictures import write_overlay
from lungseg.export.report import write_report
from lungseg.export.segmentation import write_label_map, write_segmentation
from lungseg.export.surface import write_surfaces
from lungseg.export.tables import write_measurements_csv, write_measurements_json
from lungseg.files import check_not_input
from lungseg.imaging.labels import is_flat
from lungseg.imaging.read import Scan
from lungseg.imaging.write import check_name

if TYPE_CHECKING:
    from lungseg.study.study import Study

DICOM_SEG = ".dcm"
# An ending comes before any shorter one that it ends with.
_WRITERS = {
    ".study.zip": lambda findings, path: _study_of(findings).save(path),
    ".seg.nrrd": write_segmentation,
    ".nii.gz": write_label_map,
    ".nii": write_label_map,
    ".nrrd": write_label_map,
    ".mha": write_label_map,
    ".mhd": write_label_map,
    ".labels.png": write_label_map,
    ".png": write_overlay,
    ".stl": write_surfaces,
    ".csv": write_measurements_csv,
    ".json": write_measurements_json,
    ".html": write_report,
}
ENDINGS = (*_WRITERS, DICOM_SEG)


def save(findings: Findings, path: str | os.PathLike[str], source: Scan | None = None) -> None:
    """Write one file whole. ``source`` is never overwritten, and DICOM SEG needs it."""
    target = Path(path)
    ending = check_output(target, source or Scan(findings.image, ()))
    if ending != DICOM_SEG:
        _WRITERS[ending](findings, target)
    elif source and source.series:
        from lungseg.export.dicom_seg import write_dicom_seg  # highdicom takes a second to import

        write_dicom_seg(findings, target, source.series)


def _study_of(findings: Findings) -> "Study":
    if findings.study is None:
        raise InputError("Only the findings of a lungseg.Study, which holds a CT, can be saved as .study.zip.")
    return findings.study


def ending_of(path: Path) -> str:
    check_name(path)
    for ending in ENDINGS:
        if path.name.lower().endswith(ending):
            return ending
    raise InputError(f"Cannot tell which format {path.name} should have. End it with one of {' '.join(ENDINGS)}")


def check_output(path: Path, source: Scan) -> str:
    """Return the file's ending, or refuse it if this scan's results cannot be saved so. Call it before long work."""
    ending = ending_of(path)
    check_not_input(path, source.files)
    is_volume = not is_flat(source.image)
    if ending == DICOM_SEG and source.series is None:
        raise InputError("A DICOM SEG refers to its source series, and this input is not DICOM. Save a .seg.nrrd.")
    if ending in ((".labels.png",) if is_volume else (".stl", ".study.zip")):
        raise InputError(f"A {'volume' if is_volume else 'radiograph'} cannot be saved as {ending}. Save a .seg.nrrd.")
    return ending
