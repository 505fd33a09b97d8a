"""What a lesion is made of: its solid part, its calcium, its fat and its cavity."""

import numpy as np
from scipy import ndimage

from lungseg.imaging.grid import bounding_box
from lungseg.imaging.hounsfield import AERATED_HU, CALCIUM_HU, SOLID_HU
from lungseg.imaging.masks import connected_to, dilate, erode, largest_component
from lungseg.nodules.lesion import Lesion

_CALCIUM_PEAK_HU = 380.0  # Contrast agent and the overshoot of a sharp kernel pass ``CALCIUM_HU``, but not this.
_COMPLETE_SHARE = 0.6  # The blurred rim of a completely calcified nodule does not reach ``CALCIUM_HU``.
_CENTRAL_OFFSET = 0.35  # Central calcium has its own centre within this many radii of the lesion's.
_HAMARTOMA_FAT_HU = (-130.0, -40.0)  # This is the usual range for the fat of a hamartoma.
_THINNEST_FAT_MM = 3.0  # A thinner layer is the blur between tissue and air.
_BLURRED_BELOW_SLICES = 5.0  # A solid nodule that spans fewer slices never reaches its true density.
_BLUR_LOSS_HU = 200.0  # It then looks up to this much darker.
_CAVITY_HU = -700.0  # The middle of a cavity is darker than this, and ground glass is mostly brighter.
_LEAST_WALL_CONTRAST_HU = 280.0  # Darker lung within ground glass has less contrast to its surroundings.
_LEAST_CAVITY_SHARE = 0.02  # Pockets of air that fill less of the lesion are bronchi or bubbles.
_IN_PLANE = (1, 2)
LUNG_RANGE_HU = (-1000, -600)  # The models have seen lung from emphysema to expiration, and nothing beyond.


def solid_part(lesion: Lesion) -> np.ndarray:
    """Return the largest solid focus, without the thin vessels that cross a lesion.

    Where nothing thick reaches the density of a solid, the densest focus stands for it.
    """
    hu = lesion.smooth_hu
    for solid in (_solid(lesion), lesion.mask & (hu >= np.percentile(hu[lesion.mask], (50, 100)).mean())):
        if (thick := solid & dilate(erode(solid, 1, _IN_PLANE), 2, _IN_PLANE)).any():
            return largest_component(thick)
    return largest_component(solid)


def calcification(lesion: Lesion) -> tuple[str, float]:
    """Return the pattern, and the share of the lesion that is calcified."""
    peaks = lesion.mask & (lesion.smooth_hu > _CALCIUM_PEAK_HU)
    calcium = connected_to(lesion.mask & (lesion.hu > CALCIUM_HU), peaks) if peaks.any() else peaks
    if not (fraction := np.count_nonzero(calcium) / len(lesion.values_hu)):
        return "none", 0.0
    if calcium[lesion.core & (lesion.smooth_hu > SOLID_HU) | calcium].mean() >= _COMPLETE_SHARE:
        return "complete", float(fraction)
    offsets_mm = np.argwhere(calcium) * lesion.spacing_mm - lesion.centre_mm
    is_central = np.linalg.norm(offsets_mm.mean(axis=0)) < _CENTRAL_OFFSET * lesion.radius_mm
    is_central &= np.linalg.norm(offsets_mm, axis=1).mean() < 2 * _CENTRAL_OFFSET * lesion.radius_mm
    return "central" if is_central else "eccentric", float(fraction)


def lung_level_hu(lesion: Lesion) -> float:
    return aerated_level_hu(lesion.smooth_hu[lesion.mask.any(axis=_IN_PLANE)])


def aerated_level_hu(hu: np.ndarray) -> float:
    """Return the median of the darker voxels, which leaves out walls, vessels and the lesion."""
    hu = hu.ravel()[:: 1 + hu.size // 50_000]
    return float(np.median(hu[hu <= np.percentile(hu, 5) + 200]))


def _solid(lesion: Lesion) -> np.ndarray:
    """A solid nodule only a few voxels across never reaches the density of soft tissue, so less is asked of it."""
    voxels_across = 2 * lesion.radius_mm / max(lesion.spacing_mm[0], 1.5 * lesion.scan.pixel_mm)
    loss_hu = _BLUR_LOSS_HU * np.clip((_BLURRED_BELOW_SLICES - voxels_across) / 3, 0, 1)
    return lesion.mask & (lesion.smooth_hu > SOLID_HU - loss_hu)


def fat_volume_mm3(lesion: Lesion) -> float:
    """Return the volume of the largest focus of fat, well inside the lesion and away from any air in it.

    Where soft tissue blurs into air it passes through the values of fat, but only in a layer that is too thin to count.
    """
    hu = ndimage.uniform_filter(lesion.hu, 3, axes=_IN_PLANE)
    low, high = _HAMARTOMA_FAT_HU
    inner = erode(erode(np.pad(lesion.mask & (hu > low - 30), 1), 1, (0,)), 2, _IN_PLANE)[1:-1, 1:-1, 1:-1]
    steps = max(1, round(_THINNEST_FAT_MM / 2 / lesion.scan.pixel_mm))
    fat = (hu >= low) & (hu <= high)
    cores = erode(fat, steps, _IN_PLANE) & inner
    if not cores.any():
        return 0.0
    focus = dilate(largest_component(cores), steps, _IN_PLANE) & lesion.mask
    return int(np.count_nonzero(focus)) * lesion.scan.grid.voxel_mm3


def cavity_of(lesion: Lesion) -> np.ndarray:
    """Return the largest space of air that denser tissue surrounds. It is empty for most lesions."""
    hu, inner = lesion.smooth_hu, erode(lesion.mask, 1, _IN_PLANE)
    seeds = erode(inner & (hu < _CAVITY_HU), 1, _IN_PLANE)
    if not seeds.any():
        return seeds
    air = dilate(largest_component(seeds), 1, _IN_PLANE)
    rim = dilate(air, 2, _IN_PLANE) & ~dilate(air, 1, _IN_PLANE)
    near = bounding_box(air, 3)
    wall = ndimage.maximum_filter(hu[near], 3, axes=_IN_PLANE)[rim[near]]
    air_hu = float(np.median(hu[air]))
    if not wall.size or np.percentile(wall, 30) < air_hu + _LEAST_WALL_CONTRAST_HU:
        return np.zeros_like(air)
    border_hu = min((air_hu + float(np.median(wall))) / 2, AERATED_HU)
    cavity = connected_to(inner & (hu < border_hu) & dilate(air, 3), air)
    return cavity & (np.count_nonzero(cavity) >= _LEAST_CAVITY_SHARE * len(lesion.values_hu))


def wall_thickness_mm(lesion: Lesion, cavity: np.ndarray) -> float | None:
    """Return the wall's greatest thickness in the axial slice where the cavity is widest, or None without a cavity."""
    if not cavity.any():
        return None
    layer = np.count_nonzero(cavity, axis=_IN_PLANE).argmax()
    away_mm = ndimage.distance_transform_edt(~cavity[layer], lesion.spacing_mm[1:])
    return float(away_mm[connected_to(lesion.mask[layer], cavity[layer])].max())
