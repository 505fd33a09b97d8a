"""The part of a scan that holds the lungs' trees, on cubes of 1 mm. A length in voxels is then one in millimetres."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from lungseg.ct.airways import find_trachea
from lungseg.ct.result import LungResult
from lungseg.ct.scale import WORKING_SPACING_MM
from lungseg.errors import InputError
from lungseg.imaging.anatomy import is_small_animal
from lungseg.imaging.grid import Grid, bounding_box, within
from lungseg.imaging.hounsfield import LUMEN_HU
from lungseg.imaging.masks import closed, connected_to, dilate, erode
from lungseg.imaging.resample import resample
from lungseg.imaging.working_grid import covered_box, to_working_grid

VOXEL_MM = 1.0
# Beside one lung, the trachea and the other side's stump lie within this distance.
_BESIDE_ONE_LUNG_MM = 60.0
# These are in voxels of 2.5 mm. No airway is visible within 5 mm of the pleura. Closing the lungs by 2 cm takes the
# hila in, and the lobar bronchi begin within 6 cm of the wide airways, even if only the trachea is known.
_PLEURA_STEPS, _HILUM_STEPS, _AROUND_CENTRAL_STEPS = 2, 8, 24


def lung_region(image: sitk.Image, lungs: LungResult, above_mm: float = 0.0) -> tuple[np.ndarray, Grid]:
    """Return the HU in the box of the lungs, which reaches ``above_mm`` farther towards the head, and their grid."""
    boxes = [lungs.grid.cropped(within(each.box, bounding_box(each.voxels))) for each in lungs.lung_masks]
    corners = np.vstack([each.corners_lps for each in boxes])
    if is_small_animal(lungs.grid.spacing_mm, np.ptp(corners, axis=0).max()):
        raise InputError("This chest is too small to be a person's, and only human airways and vessels are known.")
    margins = np.array([_BESIDE_ONE_LUNG_MM * (len(boxes) == 1), 0, 0]) + 3 * VOXEL_MM
    low, high = corners.min(axis=0) - margins, corners.max(axis=0) + margins + (0, 0, above_mm)
    box = covered_box(Grid.isotropic(np.ceil((high - low)[::-1] / VOXEL_MM), low, VOXEL_MM), lungs.grid)
    return to_working_grid(image[box[::-1]], VOXEL_MM)


def lungs_on(grid: Grid, lungs: LungResult) -> list[np.ndarray]:
    """Return the mask of each lung that is there, on another grid."""
    return [grid.read_mask(each.voxels, lungs.grid.cropped(each.box)) for each in lungs.lung_masks]


class Bounds(NamedTuple):
    """What is known of the airways before the network looks, on cubes of 1 mm."""

    seeds: np.ndarray
    """The indices of voxels that are surely in the trachea or a main bronchus. There are none without a trachea."""
    is_barred: np.ndarray
    """Where no airway is sought: above the trachea, and at the pleura and beyond it, except around the hila."""


def bounds_of(hu: np.ndarray, grid: Grid, lungs: LungResult) -> Bounds:
    step = WORKING_SPACING_MM / VOXEL_MM
    coarse_hu = resample(hu, [np.arange(0, size, step) for size in hu.shape], (step,) * 3)
    coarse = Grid.isotropic(coarse_hu.shape, grid.origin_lps, WORKING_SPACING_MM)
    sides = lungs_on(coarse, lungs)
    lung, ends = np.logical_or.reduce(sides), [bounding_box(each)[2] for each in sides if each.any()]
    central = np.zeros_like(lung)
    if ends:
        midline = (ends[0].stop + ends[1].start) / 2 if len(ends) == 2 else _medial_end(ends[0], lungs)
        # A mask that the user gave may hold the trachea, so only the depth of the lungs is left out.
        central = find_trachea((coarse_hu < LUMEN_HU) & ~erode(lung, 4), midline)
    if not central.any():
        return Bounds(np.empty((0, 3), int), np.ones(hu.shape, bool))
    # Only air that is three voxels wide leads on from the trachea, so no thin wall lets the oesophagus or a bulla in.
    cores = erode(coarse_hu < LUMEN_HU) & ~dilate(lung, 2)
    central = connected_to(cores, central) | erode(central) if erode(central).any() else central
    inner = erode(closed(np.pad(lung, _HILUM_STEPS), _HILUM_STEPS), _PLEURA_STEPS)[
        (np.s_[_HILUM_STEPS:-_HILUM_STEPS],) * 3
    ]
    fine = np.ix_(
        *(np.rint(np.arange(n) / step).astype(int).clip(0, m - 1) for n, m in zip(hu.shape, lung.shape, strict=True))
    )
    box = bounding_box(is_sure := _at(central, fine))
    seeds = np.argwhere(is_sure[box] & (hu[box] < LUMEN_HU)) + [side.start for side in box]
    is_barred = _at(~(inner | dilate(central, _AROUND_CENTRAL_STEPS)), fine)
    is_barred[box[0].stop :] = True
    return Bounds(seeds, is_barred)


def _at(coarse: np.ndarray, indices: tuple[np.ndarray, ...]) -> np.ndarray:
    for axis in (2, 1, 0):
        coarse = coarse.take(indices[axis].ravel(), axis)
    return coarse


def _medial_end(across: slice, lungs: LungResult) -> int:
    return int(across.stop if "right_lung" in lungs.masks else across.start)
