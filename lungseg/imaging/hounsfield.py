"""The table of Hounsfield units (HU), and checking that an image is a CT in them."""

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.notes import warnings_of
from lungseg.notices import OPERATOR, Notice

AIR_HU = -1024.0
"""The bottom of the scale. Padding and whatever lies beyond a scan get this value."""
NOMINAL_AIR_HU = -1000.0
"""Air by the definition of the scale, as a calibrated scanner measures it."""
LUNG_HU = -850.0
"""Typical lung in inspiration."""
LUMEN_HU = -750.0
"""What is darker within a large airway is its lumen, and not its wall."""
AERATED_HU = -500.0
"""What is darker holds more air than tissue."""
BORDER_HU = -400.0
"""Midway between lung and soft tissue, where a blurred border between them lies."""
SOLID_HU = -300.0
"""What is brighter is solid: the body, a vessel, or the solid part of a nodule."""
BRIGHTEST_FAT_HU = -30.0
"""The usual border between fat and soft tissue."""
FLUID_HU = (-15, 22)
"""Transudates and most exudates. Airless lung and tumour measure over 25 HU, and with air in them they are uneven."""
BLOOD_HU = 45.0
"""Typical blood without contrast agent."""
SOFT_TISSUE_HU = 50.0
"""Typical muscle or solid tumour."""
ENHANCED_BLOOD_HU = 85.0
"""Blood that is brighter holds contrast agent."""
DENSE_TISSUE_HU = 100.0
"""The most that a tumour usually reaches. Features of a lesion are capped here, so that calcium counts as tissue."""
ENHANCED_TISSUE_HU = 150.0
"""The most that soft tissue reaches with contrast agent. Capped here, bone and vessels do not set the contrast."""
CALCIUM_HU = 200.0
"""What is brighter in a lesion is calcified."""
BONE_FROM_HU = 400.0
"""What is brighter is bone or metal. The nodule search caps it, so that its blur does not outshine a nodule."""
DENSEST_HU = 3071.0
"""The top of the 12-bit scale. Metal is clipped to it."""
STORED_OFFSET = 1024  # Scanners add it to store HU without a sign.
_SAMPLES_PER_AXIS = 48  # About 100,000 voxels tell a CT at once, whatever its size.
_LEAST_LUNG_SHARE = 0.02  # Even a scan of the whole body has so much lung.
_NOT_CT = "This is not a CT in Hounsfield units: {why}. Load the original CT, not a windowed or converted copy."


def clean_hu(voxels: np.ndarray) -> np.ndarray:
    """Return a float32 copy in which padding and NaN are air, and metal is no denser than the HU scale allows."""
    if voxels.dtype == np.int16:  # Clipping the narrower type first is a third faster.
        return voxels.clip(np.int16(AIR_HU), np.int16(DENSEST_HU)).astype(np.float32)
    hu = voxels.astype(np.float32)
    if voxels.dtype.kind == "f":
        np.fmax(hu, np.float32(AIR_HU), out=hu)
    return hu.clip(np.float32(AIR_HU), np.float32(DENSEST_HU), out=hu)


def check_ct(image: sitk.Image) -> tuple[sitk.Image, tuple[str, ...]]:
    """Return the image in HU, and what had to be assumed. The image is copied only if its values must change."""
    if not stored_offset(image):
        return image, warnings_of(image)
    is_float = sitk.GetArrayViewFromImage(image).dtype.kind == "f"
    shifted = sitk.Cast(image, sitk.sitkFloat32 if is_float else sitk.sitkInt16)
    shifted -= STORED_OFFSET
    offset = f"The scan is stored with a +{STORED_OFFSET} offset (air near 0), which was subtracted."
    return shifted, (*warnings_of(image), Notice(offset, "stored-offset", OPERATOR))


def stored_offset(image: sitk.Image) -> int:
    """Refuse an image that is no CT, and return by how much its values exceed HU. This reads only a sample."""
    _check_is_volume(image)
    voxels = sitk.GetArrayViewFromImage(image)
    steps = tuple(slice(None, None, max(1, size // _SAMPLES_PER_AXIS)) for size in voxels.shape)
    sample = voxels[steps].astype(np.float32).ravel()
    sample = sample[np.isfinite(sample)]
    levels = len(np.unique(sample))
    if levels < 2:
        raise InputError(_NOT_CT.format(why="the volume is blank"))
    is_hu = _looks_like_hu(sample)
    # With the offset, padding of -2048 passes for air, but nothing passes for lung until it is subtracted.
    may_be_offset = not is_hu or (not _has_lung(sample) and _has_lung(sample - STORED_OFFSET))
    if may_be_offset and _looks_like_hu(sample - STORED_OFFSET) and _has_water_peak(sample - STORED_OFFSET):
        return STORED_OFFSET
    if is_hu:
        return 0
    span = f"its values run from {sample.min():g} to {sample.max():g}"
    if levels < 32:
        raise InputError(_NOT_CT.format(why=f"it has only {levels} values, like a label map"))
    raise InputError(_NOT_CT.format(why=f"{span}, without air near -1000 and soft tissue near 0"))


def _check_is_volume(image: sitk.Image) -> None:
    if image.GetDimension() == 2 or 1 in image.GetSize()[:3]:
        raise InputError(
            "This is a single 2D image, and a CT job needs a 3D volume. "
            "For a radiograph use 'lungseg xray' (segment_xray); for a CT slice, load the whole series."
        )
    if image.GetDimension() > 3 or image.GetNumberOfComponentsPerPixel() > 1:
        raise InputError("This is a 4D or colour image, and a CT job needs one 3D volume. Extract a single phase.")


def _looks_like_hu(sample: np.ndarray) -> bool:
    """Tell whether some voxels hold air or lung, and the others are mostly darker than bone."""
    sample = sample[sample > -1500]
    aerated = sample < -500
    return bool(aerated.any() and aerated.mean() > 0.002 and (sample > 600).mean() < 0.3)


def _has_lung(sample: np.ndarray) -> bool:
    return bool(np.mean((sample > -950) & (sample < -200)) >= _LEAST_LUNG_SHARE)


def _has_water_peak(sample: np.ndarray) -> bool:
    """Most of the body lies in the narrow range of fat and soft tissue, which MR and PET do not share."""
    body = sample[sample > -500]
    fat_or_soft = (body > -180) & (body < 180)
    thin = (sample > -750) & (sample < -250)
    return bool(body.size > 0.03 * sample.size and fat_or_soft.mean() > 0.6 and thin.sum() < 0.6 * fat_or_soft.sum())
