"""The training folder: whole scans in ct/, nodule patches in patches/ and nodules with their surroundings in cubes/."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg.ct.segment import segment_lungs
from lungseg.imaging.read import read_image
from training.detection.donors import Donor, lift
from training.nodules.data import LEAST_READERS, csv_rows

_UNSIZED_DIAMETER_MM = 10.0
"""LUNA16's size for findings that were marked with a point alone."""


@dataclass(frozen=True)
class Host:
    """A whole scan. ``nodules`` and ``ignored`` have a row (x, y, z, radius) in LPS mm for each finding."""

    patient: str
    image: sitk.Image
    lungs: sitk.Image
    nodules: np.ndarray
    ball_radii_mm: np.ndarray
    """For each nodule, the radius of a ball of its volume."""
    ignored: np.ndarray


@dataclass(frozen=True)
class Cube:
    patient: str
    image: sitk.Image
    mask: sitk.Image


def host_patients(data: Path) -> list[str]:
    """Only the scans with marked findings are for training."""
    return sorted({row["id"] for row in csv_rows(data / "ct" / "ignore_findings.csv")})


def read_host(data: Path, patient: str) -> Host:
    image = read_image(data / "ct" / f"{patient}_ct.nii.gz")
    marked = [row for row in csv_rows(data / "ct" / "nodules.csv") if row["id"] == patient]
    agreed = [row for row in marked if int(row["n_readers"]) >= LEAST_READERS]
    others = [row for row in csv_rows(data / "ct" / "ignore_findings.csv") if row["id"] == patient]
    radii_mm = np.cbrt(np.array([float(row["volume_mm3"]) for row in agreed]) * 0.75 / np.pi)
    return Host(patient, image, segment_lungs(image).labels, _balls(agreed), radii_mm, _balls(others))


def read_donors(data: Path) -> list[Donor]:
    return [lift(row["patient_id"], *_pair(data / "patches", row)) for row in csv_rows(data / "patches" / "index.csv")]


def read_cubes(data: Path) -> list[Cube]:
    return [Cube(row["patient_id"], *_pair(data / "cubes", row)) for row in csv_rows(data / "cubes" / "index.csv")]


def _pair(folder: Path, row: dict[str, str]) -> tuple[sitk.Image, sitk.Image]:
    return read_image(folder / f"{row['id']}_ct.nii.gz"), read_image(folder / f"{row['id']}_mask.nii.gz")


def _balls(rows: list[dict[str, str]]) -> np.ndarray:
    balls = np.reshape(
        [[float(row[key]) for key in ("x_lps", "y_lps", "z_lps", "diameter_mm")] for row in rows], (-1, 4)
    )
    balls[:, 3] = np.where(balls[:, 3] > 0, balls[:, 3], _UNSIZED_DIAMETER_MM) / 2
    return balls
