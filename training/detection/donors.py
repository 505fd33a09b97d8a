"""Real nodules, lifted out of their surroundings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from lungseg.imaging.grid import bounding_box
from lungseg.imaging.hounsfield import AERATED_HU, LUNG_HU, SOLID_HU, clean_hu
from lungseg.imaging.masks import dilate, erode
from lungseg.imaging.resample import blur
from lungseg.nodules.detection.volume import to_standard_resolution

_WHOLE_MM, _FADED_MM = 1.3, 4.0  # The halo is taken whole up to the first distance, and fades until the second.
_WALL_MM = 2.5  # Tissue that survives an erosion by this much is wall, and no vessel.
_LEAST_CONTACT = 0.1  # A nodule lies on the pleura if this share of its rim is wall.
_BEYOND_CROP = 0.25  # The slice beyond a patch gets this share of its last one.


@dataclass(frozen=True)
class Donor:
    patient: str
    tissue: np.ndarray
    """What the nodule adds to its lung, from 0 (nothing) to 1 (water), on its own voxels."""
    mask: np.ndarray
    """The readers' outline, on the same voxels."""
    spacing_zyx: np.ndarray
    centre_mm: np.ndarray
    radius_mm: float
    """Of a ball of the same volume."""
    to_wall_mm: np.ndarray | None
    """For a nodule on the pleura, the step from its centre to the middle of its base."""

    @cached_property
    def depth_mm(self) -> np.ndarray:
        """The distance below the outline, which is negative outside."""
        inside, outside = (ndimage.distance_transform_edt(each, self.spacing_zyx) for each in (self.mask, ~self.mask))
        return blur(inside - outside, 0.7)

    def standard_tissue(self, scale: float) -> np.ndarray:
        """``tissue`` enlarged by ``scale`` and then brought to the standard resolution, centred in a cube."""
        spacing, centre = self.spacing_zyx * scale, self.centre_mm * scale
        reach = int(np.maximum(centre, self.tissue.shape * spacing - centre).max()) + 1
        hu = to_standard_resolution(
            LUNG_HU * (1 - self.tissue), spacing, [c + np.arange(-reach, reach + 1) for c in centre]
        )
        return 1 - hu / np.float32(LUNG_HU)


def lift(patient: str, voxels: np.ndarray, inside: np.ndarray, spacing: np.ndarray) -> Donor:
    """Return a nodule with its halo and the roots of its spicules and vessels, but without a wall that it touches."""
    hu = clean_hu(voxels)
    distance_mm = ndimage.distance_transform_edt(~inside, spacing)
    steps = round(_WALL_MM / spacing[1])
    wall = dilate(erode((hu > SOLID_HU) & ~inside, steps, axes=(1, 2)), steps + 2, axes=(1, 2)) & ~inside
    weight = np.clip((_FADED_MM - distance_mm) / (_FADED_MM - _WHOLE_MM), 0, 1) * ~wall
    weight = ndimage.gaussian_filter(weight, (0, 0.7, 0.7))
    lung_hu = _lung_hu(hu[(distance_mm > _WHOLE_MM) & (distance_mm < 3 * _FADED_MM)])
    box = bounding_box(weight > 0.01)
    tissue = _with_border((weight * (1 - hu / lung_hu))[box])
    corner_mm = (np.array([axis.start for axis in box]) - 2) * spacing
    centre_mm = np.argwhere(inside).mean(axis=0) * spacing
    rim = dilate(inside, 1, axes=(1, 2)) & ~inside
    base = rim & wall & (hu > SOLID_HU)
    on_wall = base.sum() > _LEAST_CONTACT * rim.sum()
    return Donor(
        patient, tissue, np.pad(inside[box], 2), spacing, centre_mm - corner_mm,
        float(np.cbrt(inside.sum() * spacing.prod() * 0.75 / np.pi)),
        np.argwhere(base).mean(axis=0) * spacing - centre_mm if on_wall else None,
    )  # fmt: skip


def _lung_hu(around: np.ndarray) -> float:
    aerated = around[around < AERATED_HU]
    return float(np.median(aerated)) if aerated.size else LUNG_HU


def _with_border(tissue: np.ndarray) -> np.ndarray:
    """Add two voxels on each side. Patches often end with the outline's last slice, where the nodule does not."""
    padded = np.pad(tissue, 2).astype(np.float32)
    padded[[1, -2]] = _BEYOND_CROP * padded[[2, -3]]
    return padded
