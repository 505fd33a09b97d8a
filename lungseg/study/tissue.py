"""How much tissue a lesion has gained or lost, from the grey values of both scans rather than from its outlines.

Thicker slices and softer kernels spread a lesion out and change its outline, but keep the sum of its grey values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import AERATED_HU, CALCIUM_HU, LUNG_HU, SOFT_TISSUE_HU, check_ct, clean_hu
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import blur, resample
from lungseg.imaging.working_grid import covered_box
from lungseg.nodules.result import NoduleResult
from lungseg.study.registration import Registration

_MOST_POINTS = 2000  # So many give a steady mean, whatever the lesion's size.
_VOXELS_ACROSS = 16
"""A large lesion is read on cubes of a sixteenth of its size, so that its cost does not grow with it."""
_RIM_VOXELS, _REACH_VOXELS, _SHELL_VOXELS = 2, 4, 4
"""The rim holds an outline's blur, the reach limits a leak, and the shell beyond shows how the scans differ."""
_TYPICAL_CONTRAST_HU, _OUTLIER_HU, _RIDGE = 100.0, 50.0, 3e5
"""The fit in the shell is robust and damped, because a shell without vessels cannot tell a shift or a blur."""
_NEW_TISSUE_HU = 250.0
"""A voxel that has gained more is the lesion's growth, which the fit must not explain away."""
_BLUR_VOXELS = 0.8  # It hides most of the difference between two kernels.


def points_of(lesion: NoduleResult) -> np.ndarray:
    """Return the LPS centres of some voxels from all over a lesion."""
    indices = np.argwhere(sitk.GetArrayViewFromImage(lesion.mask))
    return Grid.of(lesion.mask).to_lps(indices[:: len(indices) // _MOST_POINTS + 1])


@dataclass(frozen=True, eq=False)
class TissueChange:
    """A lesion's place in two scans on one grid, and what has changed there."""

    grid: Grid
    shift_mm: np.ndarray
    """From the first scan to the second."""
    excess_hu: np.ndarray
    """The first scan, above the lung around the lesion."""
    change_hu: np.ndarray
    """The second scan less the first, without what breath, blur and a small misplacement explain."""
    outline: np.ndarray
    """The lesion in the first scan."""
    region: np.ndarray
    """Its outlines in both scans, with a rim for their blur."""

    @classmethod
    def of(
        cls,
        first: sitk.Image,
        lesions: Sequence[NoduleResult],
        second: sitk.Image,
        mapped: Callable[[np.ndarray], np.ndarray],
    ) -> "TissueChange":
        """``lesions`` holds the outline in the first scan, and then that in the second if there is one."""
        own = points_of(lesions[0])
        shift_mm, low, high = (mapped(own) - own).mean(axis=0), own.min(axis=0), own.max(axis=0)
        spacings = [Grid.of(image).upright()[0].spacing_mm for image in (first, second)]
        coarser_mm = np.maximum(*spacings)
        voxel_mm = max(float((high - low).max()) / _VOXELS_ACROSS, coarser_mm.min())
        margin_mm = coarser_mm[::-1] + (_REACH_VOXELS + _SHELL_VOXELS) * voxel_mm
        grid = Grid.isotropic((high - low + 2 * margin_mm)[::-1] // voxel_mm + 1, low - margin_mm, voxel_mm)
        grids = (grid, Grid.isotropic(grid.shape, grid.origin_lps + shift_mm, voxel_mm))
        outlines = [place.read(each.mask) > 0 for place, each in zip(grids, lesions, strict=False)]
        both = dilate(np.logical_or.reduce(outlines), _RIM_VOXELS)
        region = both & dilate(outlines[0], _REACH_VOXELS)
        before, after = (
            _read(image, place, np.sqrt(coarser_mm**2 - mine**2))
            for image, place, mine in zip((first, second), grids, spacings, strict=True)
        )
        shell = dilate(region, _SHELL_VOXELS) & ~region & ~(both & (after - before > _NEW_TISSUE_HU))
        lung = before[shell & (before < AERATED_HU)]
        excess = before - (np.median(lung) if lung.size else LUNG_HU)
        return cls(grid, shift_mm, excess, _unexplained(before, after, shell), outlines[0], region)

    @property
    def remaining_share(self) -> float:
        """The second scan's tissue inside the first one's outline, as a share of the first's."""
        return 1 + float(self.change_hu[self.outline].sum() / max(self.excess_hu[self.outline].sum(), 1.0))

    @property
    def densest_lps(self) -> np.ndarray:
        """The point of the second scan that is most like solid tissue, deep inside the first one's outline."""
        depth = blur((self.excess_hu + self.change_hu) * self.outline, 1.5)
        return self.grid.to_lps(np.array(np.unravel_index(depth.argmax(), depth.shape))) + self.shift_mm

    @property
    def ratio(self) -> float:
        """The lesion's tissue in the second scan over that in the first. Vessels and walls beside it cancel out."""
        inside = self.excess_hu[self.outline]
        rim = self.excess_hu[dilate(self.outline) & ~self.outline]
        blurred_out = rim[rim < np.median(inside)].sum() if inside.size else 0.0
        return max(1 + float(self.change_hu[self.region].sum() / max(inside.sum() + blurred_out, 1.0)), 0.01)


def tissue_ratio(images: Sequence[sitk.Image], lesions: Sequence[NoduleResult], registration: Registration) -> float:
    """Return a lesion's later tissue over its earlier. Each sequence has the earlier scan first.

    It is measured around the smaller outline, so an outline that leaks into a vessel or the wall changes little.
    """
    if lesions[0].measurements.volume_mm3 <= lesions[1].measurements.volume_mm3:
        return TissueChange.of(images[0], lesions, images[1], registration.to_later).ratio
    return 1 / TissueChange.of(images[1], lesions[::-1], images[0], registration.to_earlier).ratio


def roundness(image: sitk.Image, lesion: NoduleResult) -> float:
    """Return how evenly the grey values fall off around a lesion: 1 for a ball, and 0 for a vessel that passes through.

    It is the ratio of the least to the greatest curvature of the scan, blurred to the lesion's size, at its centre.
    """
    voxel_mm = max(lesion.measurements.equivalent_diameter_mm, 1.5 * lesion.measurements.slice_spacing_mm) / 5
    grid = Grid.isotropic((15,) * 3, np.array(lesion.measurements.centre_lps) - 7 * voxel_mm, voxel_mm)
    slopes = np.gradient(blur(_read(image, grid, np.zeros(3)), 1.6))
    curvatures = np.linalg.eigvalsh([[-each[7, 7, 7] for each in np.gradient(slope)] for slope in slopes])
    return float(max(curvatures[0], 0) / max(curvatures[-1], 1e-6))


def _read(image: sitk.Image, grid: Grid, widths_mm: np.ndarray) -> np.ndarray:
    """Return a scan on a small grid, averaged over boxes of these widths."""
    native = Grid.of(image)
    box = covered_box(grid, native)
    hu = clean_hu(sitk.GetArrayViewFromImage(check_ct(image)[0])[box]).clip(None, CALCIUM_HU)
    values = grid.read(native.cropped(box).to_image(hu), linear=True, outside=np.nan)
    values = resample(
        np.nan_to_num(values, nan=LUNG_HU), [np.arange(size) for size in grid.shape], widths_mm / grid.voxel_mm
    )
    return blur(values, _BLUR_VOXELS)


def _unexplained(before: np.ndarray, after: np.ndarray, shell: np.ndarray) -> np.ndarray:
    """Return the change that is left after a fit, in the shell around the lesion, of what differs between the scans.

    The terms are the lung's density, a shift along each axis, and blur across the slices and within them.
    """
    change, mean = after - before, (before + after) / 2
    slopes = np.gradient(mean)
    bends = [np.gradient(slope, axis=axis) for axis, slope in enumerate(slopes)]
    air = _TYPICAL_CONTRAST_HU * np.clip((SOFT_TISSUE_HU - mean) / (SOFT_TISSUE_HU - LUNG_HU), 0, 1)
    terms = np.stack([air, *slopes, bends[0], bends[1] + bends[2]], axis=-1)
    rows, wanted, weights = terms[shell], change[shell], np.ones(np.count_nonzero(shell))
    for _ in range(3):
        weighted = rows.T * weights
        factors = np.linalg.solve(weighted @ rows + _RIDGE * np.eye(len(weighted)), weighted @ wanted)
        weights = 1 / (1 + ((wanted - rows @ factors) / _OUTLIER_HU) ** 2)
    return change - terms @ factors
