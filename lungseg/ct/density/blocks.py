"""The noise filter of density: means over blocks of one size, whatever the scan's kernel, pixels and slices."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Box, Grid
from lungseg.imaging.hounsfield import clean_hu
from lungseg.imaging.notes import slice_thickness_of
from lungseg.imaging.resample import apply_matrices, averaging_matrix

BLOCK_WIDTH_MM, BLOCK_HEIGHT_MM = 2.0, 5.0  # Usual scans are no coarser, so all of them can be filtered to it.


@dataclass(frozen=True, eq=False)
class Blocks:
    """The mean of each block, and along each axis the indices of the voxels at their centres."""

    hu: np.ndarray
    centres: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, image: sitk.Image, box: Box) -> "Blocks":
        grid = Grid.of(image)
        _, order, flips = grid.upright()
        sizes_mm, step_mm = np.full(3, BLOCK_WIDTH_MM), grid.spacing_mm[order[0]]
        # Overlapping slices have been averaged in part already.
        thickness_mm = max(slice_thickness_of(image) or 0, step_mm)
        sizes_mm[order[0]] = np.sqrt(max(BLOCK_HEIGHT_MM**2 - thickness_mm**2, 0) + step_mm**2)
        widths = sizes_mm / grid.spacing_mm
        # Counting along the patient's axes gives the same blocks in whatever order the file holds its voxels.
        centres = tuple(
            np.sort(np.arange(side.start, side.stop)[flips[order.index(axis)]][:: max(1, int(width + 0.4))])
            for axis, (side, width) in enumerate(zip(box, widths, strict=True))
        )
        matrices = list(map(averaging_matrix, grid.shape, centres, widths))
        return cls(apply_matrices(sitk.GetArrayViewFromImage(image), matrices, clean_hu), centres)

    def within(self, mask: BoxMask) -> np.ndarray:
        """Return the means of the blocks whose centres lie in a mask."""
        pairs = list(zip(self.centres, mask.box, strict=True))
        near = tuple(slice(*np.searchsorted(centres, (side.start, side.stop))) for centres, side in pairs)
        indices = [centres[some] - side.start for (centres, side), some in zip(pairs, near, strict=True)]
        return self.hu[near][mask.voxels[np.ix_(*indices)]]
