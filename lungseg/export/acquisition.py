"""How a report names its scan: the technique, the patient, and the image that shows a point."""

import re
import warnings
from datetime import datetime
from pathlib import Path

from lungseg.errors import InputError
from lungseg.imaging.grid import Grid, Point
from lungseg.imaging.read import Scan

# Free text such as a series' description is left out, because names are found in it.
_TECHNIQUE = {"SliceThickness": "{} mm thick", "ConvolutionKernel": "kernel {}", "KVP": "{} kV"}
_IDENTITY = {
    "PatientName": "{}",
    "PatientID": "ID {}",
    "PatientBirthDate": "born {}",
    "StudyDate": "examined {}",
    "AccessionNumber": "accession {}",
}


def technique(scan: Scan) -> str:
    grid = Grid.of(scan.image)
    axis = _axial_axis(grid)
    parts = [f"{grid.shape[axis]} slices {grid.spacing_mm[axis]:.3g} mm apart"]
    if scan.series:
        header = _header(scan.series.files[0], [*_TECHNIQUE, "ContrastBolusAgent"])
        parts = [
            f"series {scan.series.layout.number}",
            f"{len(scan.series.frames)} slices {grid.spacing_mm[0]:.3g} mm apart",
        ]
        parts += [text.format(header[keyword]) for keyword, text in _TECHNIQUE.items() if header[keyword]]
        agent = header["ContrastBolusAgent"].lower()
        parts += [] if agent in ("", "no", "none") else ["a contrast agent is recorded"]
    return f"CT, {', '.join(parts)}."


def check_identity(scan: Scan) -> None:
    if scan.series is None:
        raise InputError("The patient's identity comes from DICOM headers, and this input is not DICOM.")


def identity(scan: Scan) -> str:
    check_identity(scan)
    values = dict(scan.series.layout.identity) if scan.series else {}
    values["PatientName"] = ", ".join(filter(None, re.split("[=^]", values["PatientName"])))
    values |= {keyword: _date(values[keyword]) for keyword in ("PatientBirthDate", "StudyDate")}
    return "; ".join(text.format(values[keyword]) for keyword, text in _IDENTITY.items() if values[keyword])


def image_of(scan: Scan, point_lps: Point) -> str:
    """Return the series and instance numbers that a viewer shows. Without them, slices count from 1 as stored."""
    if scan.series and scan.series.is_stack:
        from lungseg.export.dicom_slices import Slices  # pydicom is slow to import

        index = Slices(scan.series).locate(point_lps)[0]
        frame, series = scan.series.frames[index], f"series {scan.series.layout.number}"
        if len(scan.series.files) < len(scan.series.frames):
            return f"{series}, frame {frame.index + 1}"
        number = _header(frame.path, ["InstanceNumber"])["InstanceNumber"]
        return f"{series}, image {number}" if number else f"{series}, slice {index + 1}"
    grid = Grid.of(scan.image)
    return f"slice {round(grid.to_indices(point_lps)[_axial_axis(grid)]) + 1}"


def _axial_axis(grid: Grid) -> int:
    return grid.upright()[1][0]


def _header(path: Path, keywords: list[str]) -> dict[str, str]:
    from lungseg.export.dicom_source import read_header  # pydicom is slow to import

    with warnings.catch_warnings(action="ignore"):
        header = read_header(path)
        return {keyword: _shown(header.get(keyword)) for keyword in keywords}


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else re.sub(r"[\[\]']", "", str(value)).strip()


def _date(stored: str) -> str:
    try:
        return datetime.strptime(stored, "%Y%m%d").date().isoformat()
    except ValueError:
        return ""
