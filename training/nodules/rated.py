"""Our own outlines of the rated nodules, also on slightly altered scans. Type and suspicion are learnt from these."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.errors import NoLesionError
from lungseg.imaging.hounsfield import clean_hu
from lungseg.nodules.channels import Marks
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.lesion import Lesion
from lungseg.nodules.model import OutlineModel
from lungseg.nodules.outline import draw_outline, find_lesion
from lungseg.nodules.tissue_map import TissueMap
from training.nodules.data import Case
from training.painting.scanner import shifted

NOISE_HU = 20.0  # It is about the difference between two doses.
ALTERATIONS = ("shift", "noise")


@dataclass(frozen=True, eq=False)
class Outlined:
    case: Case
    own: dict[str, Lesion]
    """By the name of the alteration, and "" for the scan as it is. A refused click is missing."""


def altered(scan: UprightScan, how: str, rng: np.random.Generator) -> tuple[UprightScan, np.ndarray]:
    """Return a scan with light noise, or interpolated half a voxel along all axes; and by how many mm it moved."""
    hu, steps = clean_hu(scan.voxels), np.zeros(3)
    if how == "shift":
        steps = rng.choice([-0.5, 0.5], 3)
        hu = shifted(hu, steps)
    elif how == "noise":
        hu += NOISE_HU * rng.standard_normal(hu.shape, np.float32)
    image = sitk.GetImageFromArray(np.rint(hu).astype(np.int16))
    image.SetSpacing(scan.spacing_mm[::-1].tolist())
    return UprightScan.of(image), steps * scan.spacing_mm


def outline_or_none(
    scan: UprightScan, marks: Marks, model: OutlineModel, chest: TissueMap | None = None
) -> Lesion | None:
    try:
        return draw_outline(find_lesion(scan, marks, model, lambda: chest)).lesion
    except NoLesionError:
        return None


def own_outlines(
    cases: Sequence[Case], model: OutlineModel, alterations: Sequence[str] = ALTERATIONS
) -> Iterator[Outlined]:
    rng = np.random.default_rng(3)
    for case in cases:
        click_mm, own = case.click_mm(rng, 0.5), {}
        for how in ("", *alterations):
            scan, moved_mm = altered(case.truth.scan, how, rng)
            if lesion := outline_or_none(scan, Marks(click=(click_mm + moved_mm)[None]), model):
                own[how] = lesion
        yield Outlined(case, own)
