"""The size and shape of a mask, finer than its voxels. Arrays are (z, y, x), and positions are mm from voxel 0."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

from lungseg.imaging.grid import bounding_box

_SMOOTHING_VOXELS = 0.75  # It takes the steps of the voxels out of a border.
_RIM_SMOOTHING_VOXELS = 0.6  # More would blunt the tips that end a diameter.
_MARGIN = 3  # The padding must be wider than the smoothing reaches.
_CHORDS = 41  # The short axis is the longest of this many chords across the long axis.


class Diameters(NamedTuple):
    """Each diameter is given by its two ends."""

    longest: np.ndarray
    long_axis: np.ndarray
    short_axis: np.ndarray

    @property
    def lengths_mm(self) -> tuple[float, float, float]:
        return length(self.longest), length(self.long_axis), length(self.short_axis)


class AxialSection(NamedTuple):
    area_mm2: float
    perimeter_mm: float
    eccentricity: float


def length(ends: np.ndarray) -> float:
    return float(np.linalg.norm(ends[1] - ends[0]))


def diameters(mask: np.ndarray, spacing_mm: np.ndarray) -> Diameters:
    padded, corner = _padded(mask)
    in_plane = _smoothed(padded, (1, 2), _RIM_SMOOTHING_VOXELS)
    rims = np.concatenate([_crossings(padded, in_plane, axis) for axis in (1, 2)])
    caps = _crossings(padded, _smoothed(in_plane, (0,)), 0)
    corners = [_hull(rims[rims[:, 0] == z] * spacing_mm, (1, 2)) for z in np.unique(rims[:, 0])]
    long_axis = max(map(_farthest_pair, corners), key=length)
    layer = in_plane[round(long_axis[0, 0] / spacing_mm[0])]
    short_axis = _longest_chord_across(long_axis, layer, spacing_mm[1:])
    longest = _farthest_pair(_hull(np.concatenate([*corners, caps * spacing_mm]), (0, 1, 2)))
    return Diameters(*(ends + corner * spacing_mm for ends in (longest, long_axis, short_axis)))


def largest_section(mask: np.ndarray, spacing_mm: np.ndarray) -> AxialSection:
    layer = mask[np.count_nonzero(mask, axis=(1, 2)).argmax()]
    pixel_mm = spacing_mm[1:]
    points = np.argwhere(layer) * pixel_mm
    minor, major = np.linalg.eigvalsh(np.cov(points.T, bias=True) + np.diag(pixel_mm**2 / 12))
    area_mm2 = float(len(points) * pixel_mm.prod())
    perimeter_mm = max(border_size(layer, pixel_mm), float(np.sqrt(4 * np.pi * area_mm2)))
    return AxialSection(area_mm2, perimeter_mm, float(np.sqrt(max(0.0, 1 - minor / major))))


def sphericity(mask: np.ndarray, spacing_mm: np.ndarray) -> float:
    """Return the surface of the ball with the same volume, over the mask's surface."""
    volume_mm3 = np.count_nonzero(mask) * spacing_mm.prod()
    return float(min(1.0, (36 * np.pi * volume_mm3**2) ** (1 / 3) / border_size(mask, spacing_mm)))


def border_size(mask: np.ndarray, spacing_mm: np.ndarray) -> float:
    """Return the perimeter or the surface area. A voxel's face counts by how squarely the smooth border meets it."""
    padded, _ = _padded(mask)
    smooth, total = _smoothed(padded, tuple(range(mask.ndim))).ravel(), 0.0
    flat, strides = padded.ravel(), np.cumprod([1, *padded.shape[:0:-1]])[::-1]
    for axis, stride in enumerate(strides):
        faces = np.flatnonzero(flat[stride:] != flat[:-stride])[:, None]
        normals = sum(smooth[at + strides] - smooth[at - strides] for at in (faces, faces + stride)) / spacing_mm
        squareness = (np.abs(normals[:, axis]) + 1e-9) / (np.linalg.norm(normals, axis=1) + 1e-9)
        total += squareness.sum() * spacing_mm.prod() / spacing_mm[axis]
    return float(total)


def _padded(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    box = bounding_box(mask)
    return np.pad(mask[box], _MARGIN), np.array([axis.start - _MARGIN for axis in box])


def _smoothed(array: np.ndarray, axes: tuple[int, ...], sigma: float = _SMOOTHING_VOXELS) -> np.ndarray:
    return ndimage.gaussian_filter(array.astype(np.float32), sigma, axes=axes, radius=2)


def _crossings(mask: np.ndarray, smooth: np.ndarray, axis: int) -> np.ndarray:
    """Return where the border passes between neighbours along an axis, as fractional indices."""
    first = np.argwhere(np.diff(mask, axis=axis))
    second = first + np.eye(3, dtype=int)[axis]
    before, after = smooth[tuple(first.T)], smooth[tuple(second.T)]
    fall = np.where(mask[tuple(first.T)], np.maximum(before - after, 1e-3), np.minimum(before - after, -1e-3))
    points = first.astype(float)
    points[:, axis] += np.clip((before - 0.5) / fall, 0.1, 0.9)
    return points


def _hull(points: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Return the corners of the convex hull; only they can end a diameter."""
    return points[spatial.ConvexHull(points[:, axes]).vertices] if len(points) > 60 else points


def _farthest_pair(points: np.ndarray) -> np.ndarray:
    distances = spatial.distance.cdist(points, points, "sqeuclidean")
    return points[list(np.unravel_index(distances.argmax(), distances.shape))]


def _longest_chord_across(long_axis: np.ndarray, layer: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    start, stop = long_axis[:, 1:]
    across = (stop - start)[::-1] * (1, -1)
    feet = start + np.linspace(0, 1, _CHORDS)[:, None] * (stop - start)
    steps = np.linspace(-1, 1, int(40 * length(long_axis) / pixel_mm.min()) | 1)
    points = feet[:, None] + steps[:, None] * across
    values = ndimage.map_coordinates(layer, np.moveaxis(points / pixel_mm, -1, 0), order=1)
    inside = values >= min(0.5, 0.6 * values.max())
    first, last = inside.argmax(axis=1), len(steps) - 1 - inside[:, ::-1].argmax(axis=1)
    widths = np.where(inside.any(axis=1), last - first, -1)
    widest = np.flatnonzero(widths == widths.max())
    chord = widest[len(widest) // 2]
    ends = points[chord, [first[chord], last[chord]]]
    ends = ends.mean(axis=0) + (ends - ends.mean(axis=0)) * min(1.0, length(long_axis) / max(length(ends), 1e-6))
    return np.column_stack([long_axis[:, 0], ends])
