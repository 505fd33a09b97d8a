"""What registration sees of a scan: the pattern of its vessels and the wall of its lungs, at several scales.

The pattern is divided by its local contrast, so it does not depend on breath, contrast agent, dose or kernel.
"""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import LUNG_KEYS, THRESHOLD_ONLY, LungResult
from lungseg.errors import InputError
from lungseg.imaging.anatomy import RIGHT
from lungseg.imaging.box_mask import BoxMask, read_masks
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.hounsfield import AERATED_HU, AIR_HU, LUNG_HU, SOLID_HU, check_ct
from lungseg.imaging.masks import closed, components, dilate, erode
from lungseg.imaging.resample import blur, halve, resample
from lungseg.imaging.working_grid import to_working_grid

FINEST_VOXEL_MM = 2.0  # The vessels that guide the registration still show at this size.
_ADULT_LUNGS_MM = 300.0  # This is the height of a usual adult's lungs.
_ROOM_AIR_HU, _LEAST_LUNG_VOXELS = -950.0, 1000  # Lung is mostly brighter, and under 8 ml of it cannot be registered.
_MARGIN_VOXELS = 10  # The margin holds the chest wall, also at the coarsest scale.
_WALL_HEIGHT = 2.0
"""The step at the lungs' wall, in units of the vessels' local contrast."""
_LEAST_CONTRAST_HU = (25.0, 12.0, 6.0)
"""At each scale, what is fainter than this is mostly noise."""


@dataclass(frozen=True, eq=False)
class Texture:
    """One scale. All arrays lie on ``grid``."""

    grid: Grid
    values: np.ndarray
    is_usable: np.ndarray
    """False beyond the scan and in masses, which may have changed."""
    is_near_lung: np.ndarray
    is_deep: np.ndarray
    """True where the vessels alone make the values, far from the wall."""


def lung_of_crop(image: sitk.Image) -> LungResult:
    """Return the aerated lung in a scan that is cropped too tightly to be segmented. It passes for the right one."""
    hu, grid = to_working_grid(check_ct(image)[0], FINEST_VOXEL_MM)
    labels, sizes = components(erode(hu < AERATED_HU))
    lung_like = np.bincount(labels[(hu > _ROOM_AIR_HU) & (labels > 0)], minlength=len(sizes))
    if lung_like.max() < _LEAST_LUNG_VOXELS:
        raise InputError("No lung was found in one of the scans. Choose two CTs of the chest.")
    lung = dilate((lung_like > 0.3 * lung_like.max()).take(labels))
    native = Grid.of(image)
    mask = BoxMask.of(grid.to_image(closed(lung, 2)), native).tight()
    return LungResult(native, {LUNG_KEYS[RIGHT]: mask}, THRESHOLD_ONLY, THRESHOLD_ONLY)


def voxel_mm_for(lungs: LungResult) -> float:
    """Return the finest voxel to register on. It shrinks with the lungs, for children and small animals."""
    boxes = [each.voxels.shape for each in lungs.lung_masks]
    longest_mm = float((np.max(boxes, axis=0) * lungs.grid.spacing_mm).max())
    return FINEST_VOXEL_MM * min(1.0, 2 * longest_mm / _ADULT_LUNGS_MM)


def textures(image: sitk.Image, lungs: LungResult, voxel_mm: float, slice_mm: float) -> list[Texture]:
    """Return the scan at one, two and four times ``voxel_mm``, as if its slices were ``slice_mm`` thick."""
    hu, grid = to_working_grid(check_ct(image)[0], voxel_mm)
    inside = read_masks(lungs.lung_masks, lungs.grid, grid)
    box = bounding_box(inside, _MARGIN_VOXELS)
    hu, grid, inside = hu[box], grid.cropped(box), inside[box]
    is_scanned = hu > AIR_HU + 1  # Padding around a round field of view is darker than any lung.
    masses = read_masks(map(lungs.masks.get, ("recovered", "masses")), lungs.grid, grid)
    is_usable = erode(is_scanned | inside) & ~dilate(masses)
    if (extra_mm := np.sqrt(max(slice_mm**2 - lungs.grid.voxel_mm**2, 0))) > voxel_mm:
        hu = resample(hu, [np.arange(size) for size in hu.shape], (extra_mm / voxel_mm, 1, 1))
    core, near = erode(inside), dilate(inside)
    # Air beyond the mask is an airway, bowel or unmasked lung. The other scan's mask may end elsewhere there.
    is_usable &= ~dilate((hu < AERATED_HU) & ~dilate(near), 3)
    wall = np.clip((hu - np.float32(LUNG_HU)) / np.float32(SOLID_HU - LUNG_HU), 0, 1)
    wall[core], wall[~near] = 0, 1
    weight = (core & is_usable).astype(np.float32)
    # The square root keeps a nodule or a large vessel from outshining the small vessels around it.
    tissue = np.sqrt(np.clip(hu - np.float32(AIR_HU), 0, SOLID_HU - AIR_HU) * np.float32(AERATED_HU - AIR_HU)) * weight
    usable, found = is_usable.astype(np.float32), list[Texture]()
    for least_hu in _LEAST_CONTRAST_HU:
        if found:
            tissue, weight, wall, usable, grid = *map(halve, (tissue, weight, wall, usable)), grid.halved()
        values = pattern(tissue, weight, least_hu) + _WALL_HEIGHT * blur(wall, 0.7)
        found.append(Texture(grid, values, usable > 0.7, dilate(weight > 0.3, 2), erode(weight > 0.9)))
    return found


def pattern(weighted: np.ndarray, weight: np.ndarray, least_contrast: float) -> np.ndarray:
    """Subtract the local mean and divide by the local contrast, both taken from the lungs alone."""
    around = blur(weight, 2.0) + np.float32(1e-3)
    detail = blur(weighted - weight * blur(weighted, 2.0) / around, 0.7)
    return detail / np.sqrt(blur(detail**2, 2.0) / around + np.float32(least_contrast**2))
