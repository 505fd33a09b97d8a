"""A simulated user, who corrects an outline where it is most wrong, and the nodules of whole scans to try it on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.read import read_image
from lungseg.nodules.channels import Marks
from lungseg.nodules.lesion import Lesion
from training.nodules.data import LEAST_READERS, Case, case_of
from training.nodules.examples import long_axes, with_point
from training.scans import host_files


def whole_scan_cases(data: Path) -> list[Case]:
    """Return the agreed nodules of the scans in ``ct/``."""
    cases = []
    for file in (each for each in host_files(data) if each.folder.name == "ct"):
        image, labels = read_image(file.path("ct")), sitk.GetArrayFromImage(sitk.ReadImage(file.path("nodules")))
        for row in (each for each in file.rows("nodules") if int(each["n_readers"]) >= LEAST_READERS):
            cases.append(
                case_of(f"{file.patient}_{row['label']}", file.patient, image, labels == int(row["label"]), row)
            )
    return cases


def on_one_box(*lesions: Lesion) -> list[BoxMask]:
    """Return the masks of lesions of one scan on a box that holds them all."""
    return BoxMask.on_one_box([BoxMask(each.mask, each.box) for each in lesions])


def corrected(marks: Marks, found: Lesion | None, truth: Lesion) -> Marks:
    """Return the marks with one more point, at the deepest voxel of what was missed or spilt."""
    wanted, drawn = on_one_box(truth, found or replace(truth, mask=np.zeros_like(truth.mask)))
    errors = np.stack([wanted.voxels & ~drawn.voxels, drawn.voxels & ~wanted.voxels])
    depths = np.stack(
        [ndimage.distance_transform_edt(np.pad(each, 1), truth.spacing_mm)[1:-1, 1:-1, 1:-1] for each in errors]
    )
    depths += 0.1 * ndimage.uniform_filter(errors.astype(np.float32), (1, 3, 5, 5)) * errors
    if not errors.any():
        return marks
    is_spill, *index = np.unravel_index(depths.argmax(), depths.shape)
    return with_point(marks, np.array(index) * truth.spacing_mm + truth.scan.corner_mm(wanted.box), not is_spill)


def drawn_diameter(truth: Lesion, rng: np.random.Generator) -> Marks:
    """Return the long axis of the widest slice, with each end misplaced by about a pixel."""
    ends_mm = long_axes(truth.mask, truth.spacing_mm, 1.0)[0] + truth.scan.corner_mm(truth.box)
    return Marks(diameter=ends_mm + rng.normal(0, 0.7 * truth.scan.pixel_mm, (2, 3)) * (0, 1, 1))
