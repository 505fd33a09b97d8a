"""Cutting a lung along its fissures, on the scan's own voxels."""

import numpy as np

from lungseg.ct.lobes.fissure import Fissure
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.resample import interpolated_mask

_COARSE_MM = 3.0  # The height above a fissure changes smoothly, so it is computed this sparsely and interpolated.


def cut_along(fissure: Fissure, mask: BoxMask, grid: Grid) -> tuple[BoxMask | None, BoxMask | None]:
    """Return the parts of a mask above and below a fissure, or None for one that is empty."""
    native = grid.cropped(mask.box)
    steps = np.maximum(_COARSE_MM * fissure.plane.spacing_mm[0] / native.spacing_mm, 1)
    counts = np.ceil((np.array(native.shape) - 1) / steps).astype(int) + 1
    coarse = fissure.height_mm(native.to_lps(np.moveaxis(np.indices(counts), 0, -1) * steps))
    positions = [np.arange(size) / step for size, step in zip(native.shape, steps, strict=True)]
    above = interpolated_mask(coarse, positions, lambda heights, slices: (heights > 0) & mask.voxels[slices])
    upper, lower = (BoxMask(each, mask.box).tight() if each.any() else None for each in (above, above ^ mask.voxels))
    return upper, lower
