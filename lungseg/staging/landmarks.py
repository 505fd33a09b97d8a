"""The landmarks of the mediastinum. Heights are z in LPS millimetres."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from lungseg.imaging.box_mask import BoxMask, read_masks
from lungseg.imaging.grid import Grid
from lungseg.imaging.mask_geometry import cubes_around, cubes_between
from lungseg.imaging.masks import components, erode, largest_component

_VOXEL_MM = 1.5  # The carina is a few millimetres thick, and must part the bronchi on these voxels.
_ARCH_MM = 27.0
"""The usual diameter of the aortic arch."""
_LEAST_BRONCHUS_VOXELS = 120  # This is 0.4 ml. A smaller part is a twig or the oesophagus, and no main bronchus.
_NARROWEST_FORK_MM = 10.0
"""Parts of the airways that lie closer side by side are not the two main bronchi."""


@dataclass(frozen=True, eq=False)
class Landmarks:
    carina_lps: np.ndarray
    """The ridge between the main bronchi."""
    trachea_lps: np.ndarray
    """Its middle in each slice, from the carina upwards."""
    arch_top_mm: float
    arch_bottom_mm: float
    left_artery_top_mm: float
    apex_mm: float

    def midline_at(self, height_mm: float) -> np.ndarray:
        """Return the middle of the trachea at a height. Beyond its ends, it goes straight on."""
        x, y, z = np.vstack([self.carina_lps, self.trachea_lps]).T
        return np.array([np.interp(height_mm, z, x), np.interp(height_mm, z, y), height_mm])


def find_landmarks(masks: Mapping[str, BoxMask], grid: Grid) -> Landmarks | None:
    """Return None if the scan does not show the carina. A vessel that was not found gets its usual height."""
    if "airways" not in masks or (airways := _carina_and_trachea(masks["airways"], grid)) is None:
        return None
    carina, height = airways[0], float(airways[0][2])
    cubes = cubes_between(np.subtract(carina, (40, 70, 30)), np.add(carina, (70, 70, 80)), 2.5)
    aorta, artery = (erode(read_masks([masks.get(name)], grid, cubes)) for name in ("aorta", "pulmonary_artery"))
    artery[..., : round(cubes.to_indices(np.add(carina, (15, 0, 0)))[2])] = False

    def top_of(mask: np.ndarray, usual_mm: float) -> float:
        if not mask.any():
            return height + usual_mm
        return float(cubes.to_lps(np.argwhere(largest_component(mask))[-1] + 1.5)[2])

    arch_top = top_of(aorta, 42)
    lungs = cubes_around([masks[key] for key in masks.keys() & {"right_lung", "left_lung"}], grid, 2.5)
    return Landmarks(*airways, arch_top, arch_top - _ARCH_MM, top_of(artery, 8), float(lungs.corners_lps[:, 2].max()))


def _carina_and_trachea(airways: BoxMask, grid: Grid) -> tuple[np.ndarray, np.ndarray] | None:
    """Go down the airways until what lies below falls into two large parts, side by side."""
    cubes = cubes_around([airways], grid, _VOXEL_MM)
    air = largest_component(read_masks([airways], grid, cubes))

    def points(layer: np.ndarray, z: int) -> np.ndarray:
        return cubes.to_lps(np.insert(np.argwhere(layer), 0, z, axis=1))

    for z in reversed(range(len(air) - 1)):
        if np.count_nonzero(components(air[z : z + 1])[1]) < 2:
            continue
        labels, sizes = components(air[: z + 1])
        largest = np.argsort(sizes)[-2:]
        one, other = (points(labels[z] == each, z) for each in largest)
        if sizes[largest[0]] < _LEAST_BRONCHUS_VOXELS or not (len(one) and len(other)):
            continue
        if abs(one[:, 0].mean() - other[:, 0].mean()) > _NARROWEST_FORK_MM:
            gaps, nearest = cKDTree(one).query(other)
            closest = gaps < gaps.min() + 1
            middles = [points(air[above], above).mean(axis=0) for above in range(z + 1, len(air)) if air[above].any()]
            # The first slices still hold the bronchi, of which the left one reaches farther.
            return (one[nearest[closest]] + other[closest]).mean(axis=0) / 2, np.array(middles[8:]).reshape(-1, 3)
    return None
