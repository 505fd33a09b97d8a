"""The cavity of a hollow lesion, which its outline includes, and the thickness of the wall around it."""

import numpy as np
from scipy import ndimage

from lungseg.imaging.hounsfield import AERATED_HU
from lungseg.imaging.masks import connected_to, dilate, erode, largest_component
from lungseg.nodules.lesion import Lesion

_AIR_HU = -700.0
_LEAST_WALL_CONTRAST_HU = 280.0
_LEAST_SHARE = 0.02
"""Of the lesion's volume. Smaller pockets of air are bronchi or bubbles."""
_IN_PLANE = (1, 2)


def cavity_of(lesion: Lesion) -> np.ndarray:
    """Return the largest space of air that denser tissue surrounds. It is empty for most lesions."""
    hu, inner = lesion.smooth_hu, erode(lesion.mask, 1, _IN_PLANE)
    seeds = erode(inner & (hu < _AIR_HU), 1, _IN_PLANE)
    if not seeds.any():
        return seeds
    air = dilate(largest_component(seeds), 1, _IN_PLANE)
    rim = dilate(air, 2, _IN_PLANE) & ~dilate(air, 1, _IN_PLANE)
    wall = ndimage.maximum_filter(hu, 3, axes=_IN_PLANE)[rim]
    air_hu = float(np.median(hu[air]))
    if not wall.size or np.percentile(wall, 30) < air_hu + _LEAST_WALL_CONTRAST_HU:
        return np.zeros_like(air)
    border_hu = min((air_hu + float(np.median(wall))) / 2, AERATED_HU)
    cavity = connected_to(inner & (hu < border_hu) & dilate(air, 3), air)
    return cavity & (np.count_nonzero(cavity) >= _LEAST_SHARE * len(lesion.values_hu))


def wall_thickness_mm(lesion: Lesion, cavity: np.ndarray) -> float | None:
    """Return the wall's greatest thickness in the axial slice where the cavity is widest, or None without a cavity."""
    if not cavity.any():
        return None
    layer = np.count_nonzero(cavity, axis=_IN_PLANE).argmax()
    away_mm = ndimage.distance_transform_edt(~cavity[layer], lesion.spacing_mm[1:])
    return float(away_mm[connected_to(lesion.mask[layer], cavity[layer])].max())
