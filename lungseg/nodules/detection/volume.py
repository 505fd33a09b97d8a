"""The lungs of any scan at one standard resolution, so that slice thickness and kernel tell the screen little."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import LungResult
from lungseg.errors import InputError
from lungseg.imaging.box_mask import read_masks
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.hounsfield import BONE_FROM_HU, clean_hu
from lungseg.imaging.masks import closed, dilate
from lungseg.imaging.resample import apply_matrices, gaussian_matrix
from lungseg.nodules.crop import UprightScan

STANDARD_BLUR_MM = (1.1, 0.65, 0.65)
"""Along z, y and x: the sigma of 2.5 mm slices with a soft kernel. Sharper scans are smoothed to it."""
SIGMA_PER_VOXEL = 0.42  # A voxel's own blur has about this sigma, in units of its size.
_MARGIN = 8  # In voxels of 2 mm. The rays of a pleural nodule reach this far into the wall.
_TIE_BREAK_MM = 1e-4
"""A sample midway between two voxels of the mask takes the same one, however the mask orders its axes."""
_LEAST_LUNG_ML = 50  # Smaller lungs are an animal's or a crop's.


@dataclass(frozen=True)
class Volume:
    """Arrays along the scan's own axes, ordered (z, y, x) as near to the patient's as they come."""

    hu: np.ndarray
    """Voxels of 1 mm, so that an index is also a length."""
    lungs: np.ndarray
    """A mask on the grid of ``halve(hu)``."""
    grid: Grid
    """The grid of ``hu``."""

    def search_region(self) -> np.ndarray:
        """Return the lungs with their dents closed and a rim of wall, since a mask may leave a pleural nodule out."""
        return dilate(closed(self.lungs, 4), 1)


def standard_volume(image: sitk.Image, lungs: LungResult | sitk.Image) -> Volume:
    """Return the box around ``lungs``, which may be a label map on any grid, from a CT in HU."""
    scan = UprightScan.of(image)
    shape = np.maximum(scan.spacing_mm * scan.grid.shape // 2, 1).astype(int)
    first_mm = ((np.array(scan.grid.shape) - 1) * scan.spacing_mm - 2 * (shape - 1)) / 2
    coarse = Grid(tuple(shape), scan.to_lps(first_mm + _TIE_BREAK_MM), np.full(3, 2.0), scan.grid.axes_lps)
    mask = read_masks(lungs.lung_masks, lungs.grid, coarse) if isinstance(lungs, LungResult) else coarse.read(lungs) > 0
    if (lungs_ml := np.count_nonzero(mask) * coarse.voxel_mm3 / 1000) < _LEAST_LUNG_ML:
        raise InputError(
            f"These lungs hold {lungs_ml:.1f} ml, and the nodule search is trained on human lungs. "
            "Outline each nodule from a point with 'lungseg nodule' (segment_nodule)."
        )
    box = bounding_box(mask, _MARGIN)
    positions_mm = [
        first - 0.5 + np.arange(2 * axis.start, 2 * axis.stop) for first, axis in zip(first_mm, box, strict=True)
    ]
    hu = to_standard_resolution(scan.voxels, scan.spacing_mm, positions_mm)
    origin_lps = scan.to_lps(np.array([along[0] for along in positions_mm]))
    return Volume(hu, mask[box].copy(), Grid(hu.shape, origin_lps, np.ones(3), scan.grid.axes_lps))


def to_standard_resolution(voxels: np.ndarray, spacing_zyx: np.ndarray, positions_mm: list[np.ndarray]) -> np.ndarray:
    """Return the HU at the standard resolution, at positions along each axis that count from the first voxel."""
    matrices = list(map(_resampling_matrix, voxels.shape, spacing_zyx, positions_mm, STANDARD_BLUR_MM))
    hu = apply_matrices(voxels, matrices, clean_hu)
    return np.minimum(hu, BONE_FROM_HU, out=hu)


def _resampling_matrix(size: int, spacing_mm: float, positions_mm: np.ndarray, blur_mm: float) -> np.ndarray:
    """Return the matrix of the blur that an axis lacks, followed by cubic interpolation, which adds none."""
    sigma = np.sqrt(max((blur_mm / spacing_mm) ** 2 - SIGMA_PER_VOXEL**2, 1e-6))
    t = np.abs(np.clip(positions_mm / spacing_mm, 0, size - 1)[:, None] - np.arange(size))
    cubic = np.where(t < 1, (1.5 * t - 2.5) * t**2 + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2) * (t < 2)
    weights = cubic @ gaussian_matrix(size, sigma)
    weights[np.abs(weights) < 1e-6] = 0
    return weights / weights.sum(axis=1, keepdims=True)
