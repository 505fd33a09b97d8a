"""Finding tissue that the network overlooks, although the fitted lungs enclose it. Lengths are in working voxels."""

import numpy as np

from lungseg.ct.fitted_lungs import FittedLungs
from lungseg.ct.presegment import Presegmentation
from lungseg.imaging.grid import bounding_box
from lungseg.imaging.hounsfield import BRIGHTEST_FAT_HU, FLUID_HU
from lungseg.imaging.masks import components, dilate, erode

_MOST_MISFIT_MM = 3.0
"""A model that fits worse also encloses parts of the liver and the heart."""
_RADIUS, _LEAST_CORE_VOXELS = 2, 64
"""What a good fit encloses by mistake is a sheet, which leaves no such core."""


def overlooked_tissue(scan: Presegmentation, possible: np.ndarray, fitted: FittedLungs) -> np.ndarray:
    """Return the thick blocks of ``possible`` that lie inside the fitted surface, and are neither fat nor fluid."""
    blocks = np.zeros_like(possible)
    if fitted.misfit_mm > _MOST_MISFIT_MM or not (thick := erode(possible, _RADIUS)).any():
        return blocks
    box = bounding_box(thick, _RADIUS + 1)
    hu, inside = scan.hu[box], possible[box] & (scan.hu[box] > BRIGHTEST_FAT_HU)
    heights_mm, nearest = fitted.heights(scan.grid.cropped(box).to_lps(np.argwhere(inside)))
    inside[inside] = (heights_mm < 0) & fitted.seen[nearest]
    cores, sizes = components(erode(inside, _RADIUS))
    for label in np.flatnonzero(sizes >= _LEAST_CORE_VOXELS):
        if np.median(hu[cores == label]) > FLUID_HU[1]:
            blocks[box] |= dilate(cores == label, _RADIUS + 1) & possible[box]
    return blocks
