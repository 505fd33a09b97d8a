"""Places that could be nodules. Nearly every nodule is among them, with thousands of vessels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg.imaging.grid import bounding_box, widened
from lungseg.imaging.hounsfield import SOFT_TISSUE_HU, SOLID_HU
from lungseg.imaging.masks import closed, erode, fill_holes, signed_distance
from lungseg.imaging.resample import blur, halve
from lungseg.nodules.detection.volume import Volume
from lungseg.progress import Progress, span
from lungseg.threads import side_by_side

PYRAMID_LEVELS = 4  # With two scales each, they span spots of 4 to 47 mm.
_SIGMAS = (1.2, 1.7)
"""In voxels of each level. With four levels they match balls of 4 to 47 mm."""
_RADIUS_PER_SIGMA = np.sqrt(3)  # A ball responds most at this ratio.
_LEAST_RESPONSE_HU = (14.0, 8.0)
"""For the finest scale, where noise is strongest, and for the others."""
_MOST_PER_SCALE = 2500  # It bounds the work in a noisy or diseased lung.
_LEAST_CORE_MM = 6.0  # A thinner core is a vessel, or a nodule that the blobs find.
_SLAB, _VOXELS_IN_CACHE = 28, 2**17  # A slab of so many slices is one thread's work.
_SLAB_MARGIN = 8  # The wider Gaussian reaches six voxels, and the differences and the neighbours one each.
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
    """Return blobs and bumps at eight scales, and the cores of dense tissue inside the lungs."""
    report, region = span(progress), volume.search_region()
    level, found = volume.hu, list[Spots]()
    for depth in range(PYRAMID_LEVELS):
        report(1 - 0.15**depth, "Looking for round shapes")
        found += _blobs(level, depth, region)
        level = np.concatenate(side_by_side(_halved, np.split(level, range(_SLAB, len(level), _SLAB))))
        if depth == 0:
            found.append(_cores((level > SOLID_HU) & volume.lungs))
    return Spots(np.vstack([s.centres for s in found]), np.concatenate([s.radii_mm for s in found]))


def mass_spots(masses: np.ndarray) -> Spots:
    """Return the largest ball in each thick piece of a mask on the grid of a volume's lungs, the largest first."""
    spots = _cores(fill_holes(closed(masses), by_slice=True))
    return spots[np.argsort(-spots.radii_mm, kind="stable")]


def _capped(hu: np.ndarray) -> np.ndarray:
    """Bone and contrast agent count as soft tissue, so that their edges draw no blobs."""
    return hu.clip(np.float32(-np.inf), np.float32(SOFT_TISSUE_HU))


def _halved(hu: np.ndarray) -> np.ndarray:
    return halve(_capped(hu))


def _blobs(level: np.ndarray, depth: int, region: np.ndarray) -> Iterator[Spots]:
    """Yield for each sigma the peaks of the weakest curvature, which is near zero along a vessel and on a flat wall.

    It is positive only where the shape index says "cap", as it does on a bump of the pleura.
    """
    voxel_mm, leasts_hu = 2**depth, (_LEAST_RESPONSE_HU[depth > 0], _LEAST_RESPONSE_HU[1])
    z, y, x = (
        np.minimum((2 * np.arange(size) + 1) * voxel_mm // 4, coarse - 1)
        for size, coarse in zip(level.shape, region.shape, strict=True)
    )

    def peaks_from(start: int) -> list[np.ndarray]:
        """Only the box of the lungs in a slab is smoothed."""
        first, near = max(start - _SLAB_MARGIN, 0), slice(max(start - 2, 0), start + _SLAB + 2)
        if not (shadow := region[z[near]].any(axis=0).take(y, 0).take(x, 1)).any():
            return [np.empty((0, 4))] * len(_SIGMAS)
        rows, columns = bounding_box(shadow, _SLAB_MARGIN)
        hu = _capped(level[first : start + _SLAB + _SLAB_MARGIN, rows, columns])
        allowed = region.take(z[near], 0).take(y[rows], 1).take(x[columns], 2)
        inner, own = slice(near.start - first, near.stop - first), slice(start - near.start, start - near.start + _SLAB)
        corner = np.array([near.start, rows.start, columns.start, 0])
        scales = zip(_SIGMAS, leasts_hu, strict=True)
        return [_peaks(blur(hu, sigma, inner), sigma, least_hu, allowed, own) + corner for sigma, least_hu in scales]

    for sigma, *slabs in zip(_SIGMAS, *side_by_side(peaks_from, range(0, len(level), _SLAB)), strict=True):
        peaks = np.vstack(slabs)
        centres = (peaks[np.argsort(-peaks[:, 3], kind="stable")[:_MOST_PER_SCALE], :3] + 0.5) * voxel_mm - 0.5
        yield Spots(centres, np.full(len(centres), _RADIUS_PER_SIGMA * sigma * voxel_mm))


def _peaks(smooth: np.ndarray, sigma: float, least_hu: float, allowed: np.ndarray, slices: slice) -> np.ndarray:
    """Return a row for each peak in some slices, with its fractional indices and its response."""
    flat, strides = smooth.ravel(), np.array([smooth[0].size, smooth.shape[2], 1])
    allowed[:, [0, -1]] = allowed[:, :, [0, -1]] = False
    response, strong = np.zeros(flat.shape, np.float32), [np.empty(0, np.intp)]
    for at in _curved_on_all_axes(flat, strides, least_hu / sigma**2, allowed.ravel()):
        response[at] = values = -(sigma**2) * _largest_eigenvalue(*_hessian(flat, at, strides))
        strong.append(at[values > least_hu])
    at = np.concatenate(strong)
    at = at[(at >= slices.start * strides[0]) & (at < slices.stop * strides[0])]
    for offset in _NEIGHBOURS @ strides:
        at = at[response[at] >= response[at + offset]]
    weights = np.maximum(response[at[:, None] + _NEIGHBOURS @ strides] / response[at, None] - 0.3, 0)
    shifts = weights @ _NEIGHBOURS / (weights.sum(axis=1, keepdims=True) + 0.7)
    return np.column_stack([np.column_stack(np.unravel_index(at, smooth.shape)) + shifts, response[at]])


def _curved_on_all_axes(
    flat: np.ndarray, strides: np.ndarray, least: float, allowed: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the indices of voxels that pass a quick test which every blob passes, as many as the cache holds."""
    z, y, x = strides.tolist()
    for start in range(z, len(flat) - z, _VOXELS_IN_CACHE):
        stop = min(start + _VOXELS_IN_CACHE, len(flat) - z)
        sums = flat[start + z : stop + z] + flat[start - z : stop - z]
        for step in (y, x):
            np.maximum(sums, flat[start + step : stop + step] + flat[start - step : stop - step], out=sums)
        yield start + np.flatnonzero((2 * flat[start:stop] - sums > least) & allowed[start:stop])


def _hessian(flat: np.ndarray, at: np.ndarray, strides: np.ndarray) -> list[np.ndarray]:
    """Return zz, yy, xx, zy, zx and yx."""
    z, y, x = strides.tolist()
    corner, twice = at - (z + y), 2 * flat.take(at)

    def beside(offset: int) -> np.ndarray:
        return flat[z + y + offset :].take(corner)

    straight = [beside(a) + beside(-a) - twice for a in (z, y, x)]
    mixed = [(beside(a + b) + beside(-a - b) - beside(a - b) - beside(b - a)) / 4 for a, b in ((z, y), (z, x), (y, x))]
    return straight + mixed


def _largest_eigenvalue(
    zz: np.ndarray, yy: np.ndarray, xx: np.ndarray, zy: np.ndarray, zx: np.ndarray, yx: np.ndarray
) -> np.ndarray:
    """Solve the cubic of symmetric 3x3 matrices trigonometrically for their largest eigenvalue."""
    mean = (zz + yy + xx) / 3
    zz, yy, xx = zz - mean, yy - mean, xx - mean
    spread = np.sqrt((zz**2 + yy**2 + xx**2 + 2 * (zy**2 + zx**2 + yx**2)) / 6) + np.float32(1e-6)
    determinant = zz * (yy * xx - yx**2) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    return mean + 2 * spread * np.cos(np.arccos(np.clip(determinant / (2 * spread**2 * spread), -1, 1)) / 3)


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
