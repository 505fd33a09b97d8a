"""A part of a real scan, on which the painters of whole chests paint a lesion at a finer scale."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from lungseg.imaging.masks import signed_distance
from lungseg.imaging.resample import blur
from lungseg.nodules.tissue_map import Tissue
from training.nodules.hosts import Host
from training.painting.chests import Chest, vary_build, vary_contrast
from training.painting.donors import Mark, packed_flags
from training.painting.noise import Random, smooth_noise
from training.painting.scanner import thickened
from training.painting.shapes import interpolated, lengths

REACH, LEAST_REACH_MM = 2.7, 22.0
"""A scene reaches so many radii from its lesion, which fills the prompt network's view, and at least so far."""
_MOST_VOXELS_IN_RADIUS = 11
"""The network's view has no more cells than this in a lesion's radius, so finer voxels would only cost time."""
_SLICES_MM = (0, 0, 2.5, 3, 3, 5, 5, 8)
_BONE_HU, _MEDIASTINUM_VOXELS = 370, 10
"""What is darker and lies so near the lung counts as mediastinum, which a central tumour may invade."""


@dataclass(frozen=True, eq=False)
class Canvas:
    """The chest's voxels are cubes, and its middle one is the lesion's centre. Lengths are in those voxels."""

    chest: Chest
    offsets: np.ndarray
    is_vessel: np.ndarray
    radius: float
    voxel_mm: float
    slice_voxels: float
    """The thickness of the slices in which it is scanned after the painting."""
    rng: Random

    @classmethod
    def at(cls, host: Host, centre_mm: np.ndarray, radius_mm: float, rng: Random, zoom: float = 1) -> "Canvas":
        """Return the surroundings of a point in a somewhat different patient. ``zoom`` gives less, more finely."""
        voxel_mm = float(max(host.scan.pixel_mm, radius_mm / _MOST_VOXELS_IN_RADIUS / zoom))
        half, radius = int(max(REACH * radius_mm / zoom, LEAST_REACH_MM) / voxel_mm), radius_mm / voxel_mm
        steps, spacing_mm = np.arange(-half, half + 1, dtype=np.float32), np.full(3, voxel_mm)
        axes_mm, offsets = (
            [at + voxel_mm * steps for at in centre_mm],
            np.stack(np.meshgrid(*[steps] * 3, indexing="ij"), -1),
        )
        fields = [*host.cut(axes_mm, spacing_mm, host.lungs.voxels[host.scan.index_of(centre_mm)])]
        fields += [host.chest.share(each, axes_mm, spacing_mm) for each in (Tissue.ORGAN, Tissue.VESSEL)]
        hu, lung, organ, vessel = interpolated(np.stack(fields), _bent(offsets, radius, rng) + half, "reflection")
        lung, distance = lung > 0.5, blur(signed_distance(np.pad(lung > 0.5, 1, "edge"))[1:-1, 1:-1, 1:-1], 0.5)
        is_mediastinum = (distance < _MEDIASTINUM_VOXELS) & (blur(hu, 1.0) < _BONE_HU)
        marks = packed_flags({Mark.ORGAN: organ > 0.5, Mark.MEDIASTINUM: is_mediastinum})
        wall_hu = np.full_like(hu, 40 - (rng.random() < 0.4) * rng.uniform(0, 160))
        z, y, x = np.moveaxis(offsets, -1, 0)
        chest = Chest(hu, distance, wall_hu, marks, z, y, x, lung, np.zeros_like(lung))
        if rng.random() < 0.5:
            vary_build(chest, rng)
        slice_mm = max(host.scan.spacing_mm[0], min(rng.choice(_SLICES_MM), 0.4 * radius_mm))
        return cls(chest, offsets, vessel > 0.5, radius, voxel_mm, max(slice_mm / voxel_mm, 1), rng)

    @property
    def spacing_mm(self) -> np.ndarray:
        """That of the scan, not of the chest."""
        return self.voxel_mm * np.array([self.slice_voxels, 1, 1])

    def noise(self, width: float) -> np.ndarray:
        return smooth_noise(self.chest.hu.shape, width, self.rng)

    def scanned(self) -> np.ndarray:
        """Return the HU in the scan's slices, with more or less contrast agent."""
        vary_contrast(self.chest, self.rng)
        return thickened(self.chest.hu, self.slice_voxels)


def _bent(offsets: np.ndarray, radius: float, rng: Random) -> np.ndarray:
    """Turn and bend the anatomy. A mass also pushes its surroundings away, or pulls them in."""
    turn = Rotation.from_rotvec(rng.normal(0, (0.3, 0.1, 0.1))).as_matrix() * np.exp(rng.normal(0, 0.08, 3))
    push = rng.uniform(-0.33, 0.33) * np.exp(-0.4 * np.square(lengths(offsets) / radius))
    bends = np.stack([smooth_noise(push.shape, 10, rng) for _ in range(3)], axis=-1)
    return offsets @ turn.astype(np.float32) * (1 - push)[..., None] + rng.uniform(0, 0.08) * radius * bends
