"""Where a lesion lies: its side, and whether it touches the pleura."""

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import LUNG_KEYS, LungResult
from lungseg.imaging.anatomy import LEFT, RIGHT, SIDE_NAMES, is_small_animal
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Point
from lungseg.imaging.hounsfield import SOLID_HU, clean_hu
from lungseg.imaging.masks import connected_to, dilate, erode, fill_holes, largest_component
from lungseg.nodules.lesion import Lesion

_SECTION_PIXELS = 160  # The section is thinned to about this width, which shows the body and the lungs well enough.
_NARROWEST_CHEST_MM = 180.0  # A narrower section is a crop, which does not tell the side.
_THINNEST_WALL_MM = 8.0  # Thinner tissue may be a vessel or a fissure.
_CONTACT_MM = 1.4  # An outline stops up to about two pixels short of the wall.
_RIM_VOXELS = 3  # A user's lungs may leave the lesion out, so its rim counts too.
_POINT_MM = 4.0  # A candidate on the pleura lies within this distance of its lung.


def locate_in_chest(lesion: Lesion) -> tuple[str | None, bool]:
    """Return the side, and whether the body is of human size, from the axial section through the lesion."""
    scan = lesion.scan
    centre = np.rint((lesion.centre_mm + scan.corner_mm(lesion.box)) / scan.spacing_mm).astype(int)
    step = max(1, max(scan.voxels.shape[1:]) // _SECTION_PIXELS)
    tissue = clean_hu(scan.voxels[centre[0], ::step, ::step]) > SOLID_HU
    body = fill_holes(largest_component(tissue))
    air = body & ~tissue
    width_mm = np.count_nonzero(body.any(axis=0)) * step * scan.spacing_mm[2]
    holds_lungs = air.sum() > 0.05 * body.sum() and width_mm > 5 * lesion.radius_mm
    is_animal = holds_lungs and is_small_animal(scan.spacing_mm, width_mm)
    is_animal = is_animal and body[tuple(centre[1:] // step)]
    side = None
    if is_animal or width_mm >= _NARROWEST_CHEST_MM:
        reach = round(lesion.radius_mm / (step * scan.pixel_mm)) + 2
        side = _side_in_section(body, air, centre[1:] // step, reach)
    return side, not is_animal


def touches_pleura(lesion: Lesion, scale: float = 1.0) -> bool:
    """Tell whether the lesion meets tissue too thick to be a vessel: chest wall, mediastinum or diaphragm."""
    steps = max(1, round(scale * _THINNEST_WALL_MM / 2 / lesion.scan.pixel_mm))
    around = (lesion.smooth_hu > SOLID_HU) & ~lesion.mask
    wall = dilate(erode(around, steps, (1, 2)), steps, (1, 2))
    return bool((wall & lesion.grown(scale * _CONTACT_MM)).any())


def side_in_lungs(mask: sitk.Image, lungs: LungResult) -> str | None:
    """Return the side of the lung that holds most of a lesion and its rim, or None if neither does."""
    placed = BoxMask.of(sitk.ConstantPad(mask, [_RIM_VOXELS] * 3, [_RIM_VOXELS] * 3), lungs.grid)
    return _side_of(BoxMask(dilate(placed.voxels, _RIM_VOXELS), placed.box), lungs)


def side_at(point_lps: Point, lungs: LungResult) -> str | None:
    """Return the side of the lung in or beside which a point lies, or None if there is none."""
    reach = np.rint(_POINT_MM / lungs.grid.spacing_mm).astype(int) + _RIM_VOXELS
    first = np.rint(lungs.grid.to_indices(point_lps)).astype(int) - reach
    return _side_of(BoxMask(np.ones(2 * reach + 1, bool), tuple(map(slice, first, first + 2 * reach + 1))), lungs)


def _side_of(near: BoxMask, lungs: LungResult) -> str | None:
    right, left = (
        np.count_nonzero(np.logical_and(*near.overlap(lungs.masks[key]))) if key in lungs.masks else 0
        for key in LUNG_KEYS.values()
    )
    return None if right == left else SIDE_NAMES[RIGHT if right > left else LEFT]


def _side_in_section(body: np.ndarray, air: np.ndarray, centre: np.ndarray, reach: int) -> str:
    """Go by the lung around the lesion, which may reach across the midline. If the lungs touch, go by the lesion."""
    midline = np.nonzero(body)[1].mean()
    near = np.zeros_like(body)
    near[tuple(centre)] = True
    columns = np.nonzero(connected_to(erode(air), dilate(near, reach)))[1]
    on_left = np.mean(columns > midline) if len(columns) else 0.5
    is_left = on_left > 0.5 if abs(on_left - 0.5) > 0.4 else centre[1] > midline
    return "left" if is_left else "right"
