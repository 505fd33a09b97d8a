"""Places that could be nodules. Nearly every nodule is among them, with thousands of vessels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg.ct.result import LungResult
from lungseg.imaging.grid import widened
from lungseg.imaging.hounsfield import SOFT_TISSUE_HU, SOLID_HU
from lungseg.imaging.masks import closed, erode, fill_holes, signed_distance
from lungseg.imaging.resample import blur, halve
from lungseg.nodules.detection.volume import Volume
from lungseg.progress import Progress, span

LEVELS = 4
_SIGMAS = (1.2, 1.7)
"""In voxels of each level. With four levels they match balls of 4 to 47 mm."""
_RADIUS_PER_SIGMA = np.sqrt(3)
_LEAST_RESPONSE_HU = (14.0, 8.0)
"""For the finest scale, where noise is strongest, and for the others."""
_MOST_PER_SCALE = 2500
_LEAST_CORE_MM = 6.0
_MOST_MASSES = 4
_SLAB = 8
_NEIGHBOURS = np.array([offset for offset in np.ndindex(3, 3, 3) if offset != (1, 1, 1)]) - 1


@dataclass(frozen=True)
class Spots:
    """Balls in a ``Volume``."""

    centres: np.ndarray
    radii_mm: np.ndarray

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Spots":
        return Spots(self.centres[chosen], self.radii_mm[chosen])


def propose(volume: Volume, progress: Progress | None = None) -> Spots:
    """Blobs and bumps at eight scales, and the cores of dense tissue inside the lungs."""
    report, region = span(progress), volume.search_region()
    level, found = np.minimum(volume.hu, np.float32(SOFT_TISSUE_HU)), []
    for depth in range(LEVELS):
        for step, sigma in enumerate(_SIGMAS):
            report(1 - 0.4 ** (2 * depth + step), "Looking for round shapes")
            least_hu = _LEAST_RESPONSE_HU[depth + step > 0]
            found.append(_blobs(blur(level, sigma), sigma, 2**depth, least_hu, region))
        level = halve(level)
        if depth == 0:
            found.append(_cores((level > SOLID_HU) & volume.lungs))
    return Spots(np.vstack([s.centres for s in found]), np.concatenate([s.radii_mm for s in found]))


def mass_spots(volume: Volume, lungs: LungResult) -> Spots:
    """Return the largest ball in each of the larger pieces that the lungs' result takes for tumour."""
    masses = lungs.masks.get("masses")
    if masses is None:
        return Spots(np.empty((0, 3)), np.empty(0))
    inside = volume.grid.halved().read(masses.to_image(lungs.grid)) > 0
    spots = _cores(fill_holes(closed(inside), by_slice=True))
    return spots[np.argsort(-spots.radii_mm, kind="stable")[:_MOST_MASSES]]


def _blobs(smooth: np.ndarray, sigma: float, voxel_mm: int, least_hu: float, region: np.ndarray) -> Spots:
    """Peaks of the weakest of the three curvatures, which is near zero along a vessel and on a flat wall.

    It is positive only where the shape index says "cap", as it does on a bump of the pleura.
    """
    flat, strides = smooth.ravel(), np.array([smooth[0].size, smooth.shape[2], 1])
    at = np.concatenate([np.empty(0, np.intp), *_curved_on_all_axes(smooth, least_hu / sigma**2)])
    voxels = np.column_stack(np.unravel_index(at, smooth.shape))
    at = at[region[tuple(np.minimum((2 * voxels + 1) * voxel_mm // 4, np.array(region.shape) - 1).T)]]
    response = np.zeros(flat.shape, np.float32)
    response[at] = -(sigma**2) * _largest_eigenvalue(*_hessian(flat, at, strides))
    at = at[response[at] > least_hu]
    for offset in _NEIGHBOURS @ strides:
        at = at[response[at] >= response[at + offset]]
    at = at[np.argsort(-response[at], kind="stable")[:_MOST_PER_SCALE]]
    weights = np.maximum(response[at[:, None] + _NEIGHBOURS @ strides] / response[at, None] - 0.3, 0)
    shifts = weights @ _NEIGHBOURS / (weights.sum(axis=1, keepdims=True) + 0.7)
    centres = (np.column_stack(np.unravel_index(at, smooth.shape)) + shifts + 0.5) * voxel_mm - 0.5
    return Spots(centres, np.full(len(at), _RADIUS_PER_SIGMA * sigma * voxel_mm))


def _curved_on_all_axes(smooth: np.ndarray, least: float) -> Iterator[np.ndarray]:
    """Yield the flat indices of voxels that pass a quick test which every blob passes, in cache-sized slabs."""
    for start in range(1, len(smooth) - 1, _SLAB):
        slab = smooth[start - 1 : start + _SLAB + 1]
        sums = slab[2:, 1:-1, 1:-1] + slab[:-2, 1:-1, 1:-1]
        np.maximum(sums, slab[1:-1, 2:, 1:-1] + slab[1:-1, :-2, 1:-1], out=sums)
        np.maximum(sums, slab[1:-1, 1:-1, 2:] + slab[1:-1, 1:-1, :-2], out=sums)
        curved = np.zeros(slab.shape, bool)
        curved[1:-1, 1:-1, 1:-1] = 2 * slab[1:-1, 1:-1, 1:-1] - sums > least
        yield np.flatnonzero(curved) + (start - 1) * smooth[0].size


def _hessian(flat: np.ndarray, at: np.ndarray, strides: np.ndarray) -> list[np.ndarray]:
    """zz, yy, xx, zy, zx and yx."""
    z, y, x = strides
    straight = [flat[at + a] + flat[at - a] - 2 * flat[at] for a in strides]
    mixed = [
        (flat[at + a + b] + flat[at - a - b] - flat[at + a - b] - flat[at - a + b]) / 4
        for a, b in ((z, y), (z, x), (y, x))
    ]
    return straight + mixed


def _largest_eigenvalue(
    zz: np.ndarray, yy: np.ndarray, xx: np.ndarray, zy: np.ndarray, zx: np.ndarray, yx: np.ndarray
) -> np.ndarray:
    """Solve the cubic of symmetric 3x3 matrices trigonometrically for their largest eigenvalue."""
    mean = (zz + yy + xx) / 3
    zz, yy, xx = zz - mean, yy - mean, xx - mean
    spread = np.sqrt((zz**2 + yy**2 + xx**2 + 2 * (zy**2 + zx**2 + yx**2)) / 6) + np.float32(1e-6)
    determinant = zz * (yy * xx - yx**2) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    return mean + 2 * spread * np.cos(np.arccos(np.clip(determinant / (2 * spread**3), -1, 1)) / 3)


def _cores(dense: np.ndarray) -> Spots:
    """Return the largest ball in each thick piece of dense tissue, which finds a mass even on the wall."""
    labels, _ = ndimage.label(erode(dense, 2))
    centres, radii_mm = [], []
    for label, tight in enumerate(ndimage.find_objects(labels), start=1):
        box = widened(tight, 3, labels.shape)
        depth_mm = (1 - 2 * signed_distance(np.pad(dense[box], 1))[1:-1, 1:-1, 1:-1]) * (labels[box] == label)
        if depth_mm.max() >= _LEAST_CORE_MM:
            deepest = np.unravel_index(depth_mm.argmax(), depth_mm.shape)
            centres.append([2 * (axis.start + index) + 0.5 for axis, index in zip(box, deepest, strict=True)])
            radii_mm.append(depth_mm.max())
    return Spots(np.reshape(centres, (-1, 3)), np.array(radii_mm, float))
