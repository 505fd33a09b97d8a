"""The two known materials in a chest: the air in the trachea, which calibrates density, and the blood in the heart."""

import math

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.ct.presegment import presegment
from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.hounsfield import LUMEN_HU, clean_hu
from lungseg.imaging.masks import erode

_LEAST_CLEARANCE_MM, _MOST_CLEARANCE_MM = 2.0, 4.0  # The wall's blur reaches about this far into the lumen.
_LEAST_AIR_ML = 1.0  # Less air gives too noisy a value to calibrate by.
_SAMPLE_MM = 2.5  # The heart is large and even, so sparse samples do.
_BLOOD_RANGE_HU = (-20.0, 700.0)  # This holds blood with or without contrast agent, and leaves out fat and metal.
_HEART_SLICES, _LEAST_BLOOD_SAMPLES = 12, 200  # So few give a steady quartile at little cost.


def tracheal_air_hu(image: sitk.Image, airways: BoxMask | None) -> float | None:
    """Return the value of the air along the middle of the trachea and main bronchi, or None if they hold too little.

    Without ``airways``, as with lungs from another program, they are sought in the image.
    """
    grid = Grid.of(image)
    if (airways := airways or _found_airways(image)) is None:
        return None
    order = grid.upright()[1]
    hu = clean_hu(sitk.GetArrayViewFromImage(image)[airways.box].transpose(order))
    lumen = airways.voxels.transpose(order) & (ndimage.uniform_filter(hu, 3, axes=(1, 2)) < LUMEN_HU)
    pixel_mm, air = grid.spacing_mm[list(order[1:])].min(), None
    hu, lumen = np.pad(hu, 1), np.pad(lumen, 1)
    # The wall brightens the air beside it, so keep as far from it as leaves enough air.
    for steps in range(math.ceil(_LEAST_CLEARANCE_MM / pixel_mm), math.ceil(_MOST_CLEARANCE_MM / pixel_mm) + 1):
        core = erode(lumen, steps, (1, 2))
        if np.count_nonzero(core) * grid.voxel_mm3 < 1000 * _LEAST_AIR_ML:
            break
        air = np.sort(hu[core])
    if air is None:
        return None
    # The mean of the middle third ignores mucus, and the noise that a scanner cuts off at -1024 HU.
    return float(air[air.size // 3 : air.size - air.size // 3].mean(dtype=np.float64))


def _found_airways(image: sitk.Image) -> BoxMask | None:
    try:
        scan = presegment(image)
    except InputError:
        return None
    if not scan.airways.any():
        return None
    box = bounding_box(scan.airways)
    return BoxMask.of(scan.grid.cropped(box).to_image(scan.airways[box]), Grid.of(image))


def blood_hu(image: sitk.Image, lungs: BoxMask) -> float | None:
    """Return the upper quartile of the thick soft tissue between the lungs and before the spine, which is mostly blood.

    Return None where there is too little of it, as beside a single lung.
    """
    grid, order, flips = Grid.of(image).cropped(lungs.box).upright()
    height, depth, _ = grid.shape
    rows, columns = np.maximum(np.rint(_SAMPLE_MM / grid.spacing_mm[1:]), 1).astype(int)
    heights = slice(height // 4, 3 * height // 4, max(1, height // (2 * _HEART_SLICES)))
    some = (heights, slice(depth // 8, depth // 2, rows), slice(None, None, columns))
    lung = lungs.voxels.transpose(order)[flips][some]
    if not lung.size:
        return None
    hu = clean_hu(sitk.GetArrayViewFromImage(image)[lungs.box].transpose(order)[flips][some])
    hu = ndimage.uniform_filter(hu, 3, axes=(1, 2))
    between = np.logical_or.accumulate(lung, axis=2) & np.logical_or.accumulate(lung[..., ::-1], axis=2)[..., ::-1]
    blood = hu[erode(between & ~lung & (hu > _BLOOD_RANGE_HU[0]) & (hu < _BLOOD_RANGE_HU[1]), 2, (1, 2))]
    return float(np.percentile(blood, 75)) if blood.size >= _LEAST_BLOOD_SAMPLES else None
