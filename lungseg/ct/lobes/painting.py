"""Cutting a lung along its fissures, on the scan's own voxels."""

import numpy as np

from lungseg.ct.lobes.fissure import Fissure
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.resample import resample

_COARSE_MM = 3.0
_SLAB_VOXELS = 2**21


def cut_along(fissure: Fissure, mask: BoxMask, grid: Grid) -> tuple[BoxMask | None, BoxMask | None]:
    """Return the parts of a mask above and below a fissure, or None for one that is empty."""
    native = grid.cropped(mask.box)
    steps = np.maximum(_COARSE_MM * fissure.plane.spacing_mm[0] / native.spacing_mm, 1)
    counts = np.ceil((np.array(native.shape) - 1) / steps).astype(int) + 1
    coarse = fissure.height_mm(native.to_lps(np.moveaxis(np.indices(counts), 0, -1) * steps))
    along_z, *in_plane = (np.arange(size) / step for size, step in zip(native.shape, steps, strict=True))
    above, thickness = mask.voxels.copy(), max(1, _SLAB_VOXELS // mask.voxels[0].size)
    for start in range(0, len(above), thickness):
        part = slice(start, start + thickness)
        first = int(along_z[start])
        near = coarse[first : int(along_z[part][-1]) + 2]
        above[part] &= resample(near, [along_z[part] - first, *in_plane]) > 0
    upper, lower = (BoxMask(each, mask.box).tight() if each.any() else None for each in (above, above ^ mask.voxels))
    return upper, lower
