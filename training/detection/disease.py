"""Whole scans with painted pneumonia, collapse and masses. The training scans hold too few large opacities."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.grid import Grid, as_point, value_at
from lungseg.imaging.hounsfield import BLOOD_HU
from lungseg.imaging.masks import components, dilate
from training.detection.data import FALSE, IGNORED, Reference
from training.painting.chests import Chest
from training.painting.donors import Donor, Mark
from training.painting.examples import paint_background, paint_masses

DISEASES = ("pneumonia", "consolidation", "collapse")
_DENSER_HU = 150  # Less is within what a shallow breath does.
_MARGIN_VOXELS = 3  # A candidate this near a mass is neither the mass nor plainly something else.


@dataclass(frozen=True)
class PaintedReference:
    verdicts: sitk.Image
    """For each voxel, what ``Reference.judge`` returns."""
    own: Reference
    """The scan's own findings, which count neither way."""

    def judge(self, point_lps: np.ndarray) -> int:
        return int(value_at(self.verdicts, as_point(point_lps))) if self.own.judge(point_lps) == FALSE else IGNORED


def with_disease(
    image: sitk.Image, donor: Donor, own: Reference, disease: str, rng: np.random.Generator
) -> tuple[sitk.Image, PaintedReference]:
    """Return the donor's scan with one of ``DISEASES`` and mostly some masses. Only what was painted is judged."""
    chest, is_left, coarse = Chest.of(donor), bool(rng.random() < 0.5), donor.grid
    before, was_mass, hilum = chest.hu.copy(), chest.mass.copy(), donor.hila[int(is_left)]
    paint_background(chest, disease, hilum, is_left, rng)
    paint_masses(chest, hilum, is_left, (), rng)
    masses, _ = components(chest.mass & ~was_mass)
    is_open = dilate(chest.mass, _MARGIN_VOXELS) | chest.has(Mark.MAYBE_MASS) | (chest.hu - before < _DENSER_HU)
    verdicts = np.where(masses > 0, masses, np.where(is_open, IGNORED, FALSE)).astype(np.int16)
    # The painting is coarser than the scan, whose finer detail fades as its air is replaced.
    grid, hu = Grid.of(image), sitk.GetArrayViewFromImage(image)
    filled = np.clip((chest.hu - before) / np.maximum(BLOOD_HU - before, _DENSER_HU), 0, 1)
    old, added, share = (grid.read(coarse.to_image(e), linear=True) for e in (before, chest.hu - before, filled))
    voxels = np.rint(hu + added - share * (hu - old)).astype(np.int16)
    return grid.to_image(voxels), PaintedReference(coarse.to_image(verdicts), own)
