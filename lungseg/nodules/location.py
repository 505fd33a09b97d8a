"""Where a lesion lies: its side, and whether it touches the pleura."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.ct.result import LUNG_KEYS, LungResult
from lungseg.imaging.anatomy import LEFT, RIGHT, SIDE_NAMES, is_small_animal
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, Point
from lungseg.imaging.hounsfield import SOLID_HU, clean_hu
from lungseg.imaging.masks import connected_to, dilate, erode, fill_holes, largest_component
from lungseg.nodules.lesion import Lesion

_SECTION_PIXELS = 160
_NARROWEST_CHEST_MM = 180.0
_THINNEST_WALL_MM = 8.0
_CONTACT_MM = 1.4
_RIM_VOXELS = 3
_POINT_MM = 8.0


@dataclass(frozen=True)
class Location:
    side: str | None
    human_sized: bool


def locate_in_chest(lesion: Lesion) -> Location:
    """Tell the side and the size of the body from the axial section through the lesion."""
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
    return Location(side, not is_animal)


def touches_pleura(lesion: Lesion, scale: float = 1.0) -> bool:
    """Tell whether the lesion meets tissue too thick to be a vessel: chest wall, mediastinum or diaphragm."""
    steps = max(1, round(scale * _THINNEST_WALL_MM / 2 / lesion.scan.pixel_mm))
    around = (lesion.smooth_hu > SOLID_HU) & ~lesion.mask
    wall = dilate(erode(around, steps, (1, 2)), steps, (1, 2))
    return bool((wall & lesion.grown(scale * _CONTACT_MM)).any())


def side_in_lungs(mask: sitk.Image, lungs: LungResult) -> str | None:
    """Return the side of the lung that holds most of a lesion and its rim, or None if neither does."""
    placed = BoxMask.of(sitk.ConstantPad(mask, [_RIM_VOXELS] * 3, [_RIM_VOXELS] * 3), lungs.grid)
    near = BoxMask(dilate(placed.voxels, _RIM_VOXELS), placed.box)
    right, left = (
        np.count_nonzero(np.logical_and(*near.overlap(lungs.masks[key]))) if key in lungs.masks else 0
        for key in LUNG_KEYS.values()
    )
    return None if right == left else SIDE_NAMES[RIGHT if right > left else LEFT]


def side_at(point_lps: Point, lungs: LungResult) -> str | None:
    """Return the side of the lung in or beside which a point lies, or None if there is none."""
    return side_in_lungs(
        Grid.isotropic((1, 1, 1), np.array(point_lps), _POINT_MM).to_image(np.ones((1, 1, 1), np.uint8)), lungs
    )


def _side_in_section(body: np.ndarray, air: np.ndarray, centre: np.ndarray, reach: int) -> str:
    """By the lung around the lesion, since a lung can reach across the midline; if the lungs touch, by the lesion."""
    midline = np.nonzero(body)[1].mean()
    near = np.zeros_like(body)
    near[tuple(centre)] = True
    columns = np.nonzero(connected_to(erode(air), dilate(near, reach)))[1]
    on_left = np.mean(columns > midline) if len(columns) else 0.5
    is_left = on_left > 0.5 if abs(on_left - 0.5) > 0.4 else centre[1] > midline
    return "left" if is_left else "right"
