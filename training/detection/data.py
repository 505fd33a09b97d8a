"""The training folder: whole scans in ct/ and ct2/, nodule patches in patches/ and wider crops in cubes/.

Where the data's own marks are incomplete, a model looked at each likely candidate in three planes and a slab, and wrote
the lesions and the doubtful ones into ``findings.csv``. They are model-labelled, and lack what was never listed.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lungseg.ct.segment import segment_lungs
from lungseg.imaging.grid import Grid
from lungseg.imaging.read import read_image
from training.detection.donors import Donor
from training.nodules.data import LEAST_READERS, read_cases
from training.nodules.hosts import balls_of
from training.scans import HostFile, csv_rows, host_files

TABLE = Path(__file__).with_name("findings.csv")
FALSE, IGNORED = -1, -2


@dataclass(frozen=True)
class MarkedScan:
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


def marked_files(data: Path) -> list[HostFile]:
    """Return the training scans in which every known lesion is marked."""
    return [file for file in host_files(data) if file.may_train and file.is_complete]


def read_marked(file: HostFile) -> MarkedScan:
    image, marked = read_image(file.path("ct")), file.rows("nodules")
    agreed = [row for row in marked if int(row["n_readers"]) >= LEAST_READERS]
    nodules, ignored = balls_of(agreed), balls_of(file.rows("ignore_findings") + [r for r in marked if r not in agreed])
    radii_mm = np.cbrt(np.array([float(row["volume_mm3"]) for row in agreed]) * 0.75 / np.pi)
    if file.path("tumor").is_file():
        labels = read_image(file.path("tumor"))
        grid = Grid.of(labels)
        points = grid.to_lps(np.argwhere(sitk.GetArrayViewFromImage(labels) == 1))
        reach_mm = np.linalg.norm(points - points.mean(axis=0), axis=1).max()
        nodules = np.vstack([nodules, [*points.mean(axis=0), reach_mm]])
        radii_mm = np.append(radii_mm, np.cbrt(len(points) * grid.voxel_mm3 * 0.75 / np.pi))
    return MarkedScan(file.patient, image, segment_lungs(image).labels, nodules, radii_mm, ignored)


def read_donors(data: Path) -> list[Donor]:
    return [case.lifted() for case in read_cases(data, "patches")]


def read_cubes(data: Path) -> list[Cube]:
    return [
        Cube(row["patient_id"], *(read_image(data / "cubes" / f"{row['id']}_{part}.nii.gz") for part in ("ct", "mask")))
        for row in csv_rows(data / "cubes" / "index.csv")
    ]


@dataclass(frozen=True)
class Reference:
    """Each field has a row (x, y, z, radius) in LPS mm for each finding."""

    lesions: np.ndarray
    ignored: np.ndarray

    @classmethod
    def of(cls, file: HostFile) -> "Reference":
        marked, seen = file.rows("nodules"), [row for row in csv_rows(TABLE) if row["id"] == file.patient]
        lesions = [row for row in marked if int(row["n_readers"]) >= LEAST_READERS]
        lesions += [row for row in seen if row["kind"] == "lesion"]
        ignored = [row for row in marked + seen if row not in lesions] + file.rows("ignore_findings")
        tumour, nodes = np.empty((2, 0, 4))
        if file.path("tumor").is_file():
            labels = sitk.ReadImage(file.path("tumor"))
            tumour, nodes = _ball_around(labels == 1), _ball_around(labels > 1)
        return cls(np.vstack([tumour, balls_of(lesions)]), np.vstack([nodes, balls_of(ignored)]))

    def judge(self, point_lps: np.ndarray) -> int:
        """Return the index of the smallest lesion that holds a point, or else ``IGNORED`` or ``FALSE``."""
        hits, excuses = (np.linalg.norm(e[:, :3] - point_lps, axis=1) < e[:, 3] for e in (self.lesions, self.ignored))
        if hits.any():
            return int(np.where(hits, self.lesions[:, 3], np.inf).argmin())
        return IGNORED if excuses.any() else FALSE


def _ball_around(mask: sitk.Image) -> np.ndarray:
    """Return no ball, or the one that holds nine tenths of a mask."""
    points = Grid.of(mask).to_lps(np.argwhere(sitk.GetArrayViewFromImage(mask)))
    if not len(points):
        return np.empty((0, 4))
    middle = points.mean(axis=0)
    return np.array([[*middle, np.percentile(np.linalg.norm(points - middle, axis=1), 90)]])
