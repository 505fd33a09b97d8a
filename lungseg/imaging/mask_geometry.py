"""Masks in millimetres: their volumes and surfaces, and the boxes and grids around them."""

from collections.abc import Iterable

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Box, Grid, widened
from lungseg.imaging.resample import blur

# A grid of cubes starts this far from a round coordinate, so that no sample falls on the face between two voxels.
_OFF_FACES_MM = 0.0137
# This much smoothing, in voxels, places a slanted surface between its steps and hardly rounds a small nodule.
_SMOOTHING = 0.7


def volume_ml(voxels: np.ndarray, grid: Grid) -> float:
    return int(np.count_nonzero(voxels)) * grid.voxel_mm3 / 1000


def holds(mask: BoxMask, grid: Grid, points_lps: np.ndarray) -> np.ndarray:
    """Tell which points lie in a mask of ``grid``."""
    indices = np.floor(grid.to_indices(points_lps) + 0.5).astype(int) - [each.start for each in mask.box]
    inside = np.all((indices >= 0) & (indices < mask.voxels.shape), axis=-1)
    inside[inside] = mask.voxels[*indices[inside].T]
    return inside


def border_points(mask: BoxMask, grid: Grid, apart_mm: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Return the middles of a mask's outer faces about ``apart_mm`` apart, and the centre of the voxel beyond each."""
    own = grid.cropped(mask.box)
    inner, outer = _across_faces(mask.voxels, np.maximum(np.rint(apart_mm / grid.spacing_mm), 1).astype(int))
    return own.to_lps((inner + outer) / 2), own.to_lps(outer)


def surface_lps(mask: BoxMask, grid: Grid) -> np.ndarray:
    """Return the middles of all outer faces, each moved onto the smooth surface that the voxels stand for."""
    inner, outer = _across_faces(mask.voxels, np.ones(3, int))
    level = blur(np.pad(mask.voxels, 3), _SMOOTHING) - 0.5
    here, there = level[*(inner + 3).T], level[*(outer + 3).T]
    share = np.divide(here, here - there, out=np.full(len(inner), 0.5), where=here * there < 0)
    return grid.cropped(mask.box).to_lps(inner + share[:, None] * (outer - inner))


def on_box(masks: Iterable[BoxMask | None], box: Box) -> BoxMask:
    """Return what these masks have within a box."""
    union = BoxMask(np.zeros([side.stop - side.start for side in box], bool), box)
    for each in filter(None, masks):
        union.add(each)
    return union


def cropped(mask: sitk.Image) -> sitk.Image:
    """Return a mask as 0 and 1 on the box of its voxels, so that its cost follows its own size."""
    whole = BoxMask.of(mask, grid := Grid.of(mask))
    return (whole.tight() if whole.voxels.any() else whole).to_image(grid)


def around(box: Box, grid: Grid, margin_mm: float) -> Box:
    """Return a box with room for a margin, as far as the grid reaches."""
    steps = (margin_mm / grid.spacing_mm).astype(int) + 1
    return tuple(widened(box, step, grid.shape)[axis] for axis, step in enumerate(steps.tolist()))


def cubes_between(low_lps: np.ndarray, high_lps: np.ndarray, voxel_mm: float) -> Grid:
    """Return a grid of cubes along the patient's axes between two corners."""
    return Grid.isotropic(np.ceil((high_lps - low_lps)[::-1] / voxel_mm) + 1, low_lps + _OFF_FACES_MM, voxel_mm)


def cubes_around(masks: Iterable[BoxMask], own: Grid, voxel_mm: float, margin_mm: np.ndarray | float = 0.0) -> Grid:
    corners = np.vstack([own.cropped(each.box).corners_lps for each in masks])
    return cubes_between(corners.min(axis=0) - margin_mm, corners.max(axis=0) + margin_mm, voxel_mm)


def _across_faces(voxels: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the voxels inside and outside each outer face, on every ``steps``-th line of each axis."""
    inner, outer = [], []
    for along in np.eye(3, dtype=int):
        strides = np.where(along, 1, steps)
        lines = np.pad(voxels[*(slice(None, None, each) for each in strides)], [(each, each) for each in along])
        changes = np.diff(lines, axis=int(along.argmax()))
        at = np.unravel_index(np.flatnonzero(changes), changes.shape)
        after, is_leaving = np.column_stack(at) * strides, lines[at][:, None]
        inner.append(after - along * is_leaving)
        outer.append(after - along * ~is_leaving)
    return np.vstack(inner), np.vstack(outer)
