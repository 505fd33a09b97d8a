"""The LIDC-IDRI material under a data folder: ``patches/``, ``cubes/`` and ``ct/``."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from torch.nn import functional

from lungseg.imaging.hounsfield import clean_hu
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.lesion import Lesion
from training.detection.donors import Donor, lift
from training.painting.noise import Random, smooth_noise
from training.scans import csv_rows

FOLDS = 3
HELD_OUT_FOLD = 0
"""The LIDC patients that the prompt network never sees."""
LEAST_READERS = 3  # This is LUNA16's rule for a nodule.


@dataclass(frozen=True, eq=False)
class Case:
    """One lesion with its reference outline. ``row`` is its line in the index, with the readers' ratings."""

    name: str
    patient: str
    truth: Lesion
    row: Mapping[str, str]

    @property
    def fold(self) -> int:
        return fold_of(self.patient)

    @property
    def whole_mask(self) -> np.ndarray:
        """The outline on all voxels of the scan."""
        mask = np.zeros(self.truth.scan.voxels.shape, bool)
        mask[self.truth.box] = self.truth.mask
        return mask

    def lifted(self) -> Donor:
        return lift(self.patient, self.truth.scan.voxels, self.whole_mask, self.truth.spacing_mm)

    def click_mm(self, rng: np.random.Generator, reach: float = 1.0) -> np.ndarray:
        """A random voxel of the lesion, among the share ``reach`` of them that is nearest to its centre."""
        truth = self.truth
        points = np.argwhere(truth.mask) * truth.spacing_mm
        order = np.argsort(np.linalg.norm(points - truth.centre_mm, axis=1), kind="stable")
        return points[order[int(rng.random() * reach * len(order))]] + truth.scan.corner_mm(truth.box)


def fold_of(patient: str) -> int:
    return sum(patient.removesuffix("_png").encode()) % FOLDS


def is_held_out(patient: str) -> bool:
    return patient.startswith("LIDC") and fold_of(patient) == HELD_OUT_FOLD


def case_of(name: str, patient: str, image: sitk.Image, mask: np.ndarray, row: Mapping[str, str]) -> Case:
    """``mask`` is ordered like the image's voxels."""
    scan = UprightScan.of(image)
    whole = tuple(slice(0, side) for side in scan.voxels.shape)
    return Case(name, patient, Lesion.of(scan, whole, scan.upright(mask)), row)


def read_cases(data: Path, kind: str) -> list[Case]:
    """``kind`` is "patches" or "cubes"."""
    cases = []
    for row in csv_rows(data / kind / "index.csv"):
        image, mask = (sitk.ReadImage(data / kind / f"{row['id']}_{part}.nii.gz") for part in ("ct", "mask"))
        cases.append(case_of(row["id"], row["patient_id"], image, sitk.GetArrayViewFromImage(mask) > 0, row))
    return cases


def generated_case(
    patient: str, hu: np.ndarray, mask: np.ndarray, spacing_mm: np.ndarray, row: Mapping[str, str] | None = None
) -> Case:
    image = sitk.GetImageFromArray(np.rint(hu).astype(np.int16))
    image.SetSpacing(spacing_mm[::-1].tolist())
    return case_of("generated", patient, image, mask, row or {})


def warped(case: Case, rng: Random) -> Case:
    """Return a lesion turned, sheared and bent within its slices."""
    scan, angle, mask = case.truth.scan, rng.uniform(0, 2 * np.pi), case.whole_mask
    middle = np.argwhere(mask).mean(axis=0)[1:]
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) + rng.normal(0, 0.06, (2, 2))
    plane = (np.moveaxis(np.indices(mask.shape[1:]), 0, -1) - middle) @ turn + middle
    bend = rng.uniform(0, 0.17) * min(case.truth.radius_mm / scan.pixel_mm, 9)
    places = plane + bend * np.stack([smooth_noise(mask.shape, mask.shape[1] / 6, rng) for _ in range(2)], axis=-1)
    grid = torch.from_numpy((places * 2 / (np.array(mask.shape[1:]) - 1) - 1)[..., ::-1].astype(np.float32))
    layers = torch.from_numpy(np.stack([clean_hu(scan.voxels), mask], axis=1))
    hu, share = functional.grid_sample(layers, grid, "bicubic", "reflection", True).numpy().swapaxes(0, 1)
    mask = (share > 0.5) & ((places > -1) & (places < mask.shape[1:])).all(axis=-1)
    return generated_case(case.patient, hu, mask, scan.spacing_mm, case.row) if mask.sum() > 3 else case
