"""The chest wall of radiotherapy: the 2 cm around each lung in an axial slice, from the sternum to the spine."""

from functools import partial

import numpy as np
from scipy import ndimage

from lungseg.anatomy.result import AnatomyResult
from lungseg.ct.result import LungResult
from lungseg.imaging.box_mask import BoxMask, read_masks
from lungseg.imaging.grid import bounding_box
from lungseg.imaging.mask_geometry import cubes_around
from lungseg.imaging.masks import components, dilate, erode
from lungseg.imaging.resample import blur
from lungseg.imaging.working_grid import native_mask
from lungseg.threads import side_by_side

WALLS = {"right_lung": "right_chest_wall", "left_lung": "left_chest_wall"}
THICKNESS_MM = 20.0
_VOXEL_MM = 2.5  # The wall is smooth and 2 cm thick, so coarse voxels do.
_RAYS = 180  # At the wall they lie about two voxels apart.
_HALF_STERNUM_MM = 15.0  # The wall ends at the edge of a usual sternum.
# The wall begins beside the spinal canal, and takes in the place where the nerves leave it.
_BESIDE_CANAL_MM, _BEFORE_CANAL_MM = 50.0, 10.0
# A smaller share of the largest piece is a speck beside the mediastinum or the diaphragm.
_LEAST_PART_SHARE = 0.05
_NOT_WALL = ("heart", "aorta", "pulmonary_artery", "vena_cava", "oesophagus", "spinal_canal", "vertebrae", "liver")


def chest_walls(lungs: LungResult, anatomy: AnatomyResult) -> dict[str, BoxMask]:
    """Return the wall of each lung, with its ribs and without the skin. It lies outside any pleural fluid."""
    sides = {key: lungs.masks[key].tight() for key in WALLS if key in lungs.masks}
    pleural = [anatomy.signs[key] for key in ("pleural_fluid", "pleural_air") if key in anatomy.signs]
    room_mm = np.array([THICKNESS_MM + 10, THICKNESS_MM + 10, _VOXEL_MM])
    grid = cubes_around([*sides.values(), *pleural], lungs.grid, _VOXEL_MM, room_mm)
    coarse = partial(read_masks, own=lungs.grid, grid=grid)
    either, others = coarse([*sides.values(), *pleural]), [anatomy.masks.get(each) for each in _NOT_WALL]
    allowed, x_mm = _outwards(either, coarse([anatomy.masks.get("spinal_canal")]))
    is_scanned = grid.read_mask(np.broadcast_to(True, lungs.grid.shape), lungs.grid)
    allowed &= erode(coarse([anatomy.masks.get("body")]) | ~is_scanned, axes=(1, 2)) & ~coarse(others)

    def draw(key: str) -> BoxMask | None:
        is_own = (x_mm < 0) == (key == "right_lung")
        wall = _field(either & is_own, allowed & is_own, either)
        if not (wall > 0).any():
            return None
        box = bounding_box(wall > 0, 1)
        mask = native_mask(wall[box], grid.cropped(box), lungs.grid, -1.0, lambda values, _: values > 0)
        for each in filter(None, (*sides.values(), *pleural, *others)):
            mask.remove(each)
        return mask if mask.voxels.any() else None

    return {WALLS[key]: mask for key, mask in zip(sides, side_by_side(draw, sides), strict=True) if mask}


def _outwards(lungs: np.ndarray, canal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what lies beyond the lungs as seen from the middle of the chest, and how far left of that each column is.

    This leaves out the mediastinum and the diaphragm, which have lung behind them or none on their ray.
    """
    _, rows, columns = bounding_box(lungs)
    has_canal = canal.any(axis=(1, 2))
    # Each lung is about half as wide as the chest, so a single one cannot tell the midline.
    midline = np.nonzero(canal)[2].mean() if has_canal.any() else (columns.start + columns.stop - 1) / 2
    y, x = np.ogrid[: lungs.shape[1], : lungs.shape[2]]
    y_mm, x_mm = _VOXEL_MM * (y - (rows.start + rows.stop - 1) / 2), _VOXEL_MM * (x - midline)
    radii_mm, rays = np.hypot(y_mm, x_mm), (np.arctan2(y_mm, x_mm) * _RAYS / (2 * np.pi) % _RAYS).astype(int) % _RAYS
    farthest_mm = np.zeros((len(lungs), _RAYS))
    layers, *place = np.nonzero(lungs & ~erode(lungs, 2, axes=(1, 2)))
    np.maximum.at(farthest_mm, (layers, rays[*place]), radii_mm[*place])
    farthest_mm = ndimage.grey_closing(farthest_mm, (1, 5), mode="wrap")
    farthest_mm[farthest_mm == 0] = np.inf
    found = (radii_mm > farthest_mm[:, rays] - 2 * _VOXEL_MM) & ((np.abs(x_mm) > _HALF_STERNUM_MM) | (y_mm > 0))
    if has_canal.any():
        areas = canal[has_canal].sum(axis=2)
        canal_mm = np.interp(range(len(lungs)), np.flatnonzero(has_canal), areas @ y_mm[:, 0] / areas.sum(axis=1))
        found |= (np.abs(x_mm) < _BESIDE_CANAL_MM) & (y_mm > canal_mm[:, None, None] - _BEFORE_CANAL_MM)
    return found, x_mm


def _field(lung: np.ndarray, allowed: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """Return values that are positive in the wall and in the rim of the lung, so that no gap is left between them."""
    depth = np.full(lung.shape, -1, np.float32)
    if not lung.any():
        return depth
    layers, rows, columns = bounding_box(lung, int(THICKNESS_MM / _VOXEL_MM) + 3)
    for layer in (each for each in range(layers.start, layers.stop) if lung[each].any()):
        # The nearest centre of a voxel lies about a quarter of one inside a curved surface.
        away = ndimage.distance_transform_edt(~lung[layer, rows, columns])
        depth[layer, rows, columns] = THICKNESS_MM / _VOXEL_MM + 0.25 - away
    labels, sizes = components((depth > 0) & allowed & ~lungs)
    kept = (sizes > _LEAST_PART_SHARE * sizes.max()).take(labels)
    kept |= dilate(kept, 2) & (lungs | (allowed & (depth <= 0)))
    return np.minimum(blur(depth.clip(-2, 2), 0.7), 4 * blur(kept, 0.7) - 2)
