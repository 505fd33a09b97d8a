"""Painting disease other than masses onto a chest, so that its true outline is known. Lengths are in voxels.

Consolidation, ground glass and collapse are lung. Pleural fluid, air and fat, and a hernia, are not.
"""

import numpy as np

from lungseg.imaging.grid import bounding_box
from lungseg.imaging.hounsfield import LUNG_HU
from lungseg.imaging.resample import blur
from training.painting.chests import Chest
from training.painting.donors import Mark
from training.painting.noise import Random, grain, smooth_noise, unit
from training.painting.shapes import box_around, lump

UNYIELDING_HU = 170.0
"""Disease goes around what is brighter: bone, and vessels with contrast agent."""


def fill(chest: Chest, share: np.ndarray, grey: np.ndarray | float, vessels: float = 0.0) -> None:
    """Replace the lung's air by tissue, in proportion at the pleura so that no dark seam is left.

    ``vessels`` is the share of their brightness above ``grey`` that the lung's vessels keep.
    """
    hu, wall = chest.hu, chest.wall_hu
    air = np.clip((wall - hu) / (wall - LUNG_HU), 0, 1)
    rim = np.maximum(hu, wall) + air * (grey - wall)
    deep = np.clip(-chest.distance - 0.3, 0, 1)
    filled = rim + deep * (grey + vessels * np.maximum(hu - grey, 0) - rim)
    hu += share * np.clip(2.2 - chest.distance, 0, 1) * (filled - hu)


def pleural_point(chest: Chest, weights: np.ndarray | float, rng: Random) -> np.ndarray | None:
    """Draw the indices of a voxel just inside the pleura, or return None if no weight lies there."""
    border = (chest.distance < 0) & (chest.distance > -1) & chest.has(Mark.IN_SCAN)
    chosen = np.flatnonzero(border)
    odds = np.broadcast_to(weights, border.shape)[border].astype(float)
    if odds.sum() < 5:
        return None
    return np.array(np.unravel_index(rng.choice(chosen, p=odds / odds.sum()), border.shape), float)


def inwards(chest: Chest, point: np.ndarray) -> np.ndarray:
    """Return the unit vector from a point of the pleura towards the bulk of the lung near it."""
    box = tuple(slice(max(int(at) - 8, 0), int(at) + 9) for at in point)
    return unit(np.argwhere(chest.distance[box] < 0).mean(axis=0) + [side.start for side in box] - point)


def consolidate(chest: Chest, share: np.ndarray, rng: Random, *, is_airless: bool = False) -> None:
    """Make lung dense, mostly with air bronchograms. Collapse without them may be a mass too, so that is left open."""
    shape = share.shape
    grey = rng.uniform(15, 70) + grain(shape, rng)
    has_air = rng.random() < (0.35 if is_airless else 0.8)
    if has_air:
        grey -= np.clip(smooth_noise(shape, 2, rng) - rng.uniform(0.5 + is_airless, 2.4), 0, 1) * rng.uniform(200, 900)
    if not is_airless and rng.random() < 0.25:
        grey -= rng.uniform(100, 500)
    share = share * ~chest.mass
    fill(chest, share, grey, vessels=rng.uniform(0, 1))
    if is_airless and not has_air:
        chest.marks[(share > 0.5) & chest.lung] |= np.uint8(Mark.MAYBE_MASS)


def paint_consolidation(chest: Chest, centre: np.ndarray, radius: float, rng: Random) -> None:
    box, offsets = box_around(chest.hu.shape, centre, radius)
    consolidate(chest.part(box), np.clip(0.5 + lump(offsets, radius, rng) / rng.uniform(1, 4), 0, 1), rng)


def paint_pneumonia(chest: Chest, rng: Random) -> None:
    """Paint ragged patches of consolidation in ground glass, mostly under the pleura and at the back."""
    shape = chest.hu.shape
    field = rng.uniform(0.3, 1) * smooth_noise(shape, rng.uniform(10, 30), rng)
    field += rng.uniform(0.15, 0.6) * smooth_noise(shape, rng.uniform(2, 5), rng)
    field += rng.uniform(0, 2) * np.exp(np.minimum(chest.distance, 0) / rng.uniform(3, 10))
    field += rng.uniform(0, 0.08) * chest.y - rng.uniform(-0.01, 0.03) * chest.z
    field -= float(np.percentile(field[::2, ::2, ::2][chest.lung[::2, ::2, ::2]], rng.uniform(65, 95)))
    halo = rng.uniform(0, 0.5) * np.clip(1 + field / rng.uniform(0.3, 1.2), 0, 1)
    consolidate(chest, np.maximum(halo, np.clip(field / rng.uniform(0.1, 0.7), 0, 1)), rng)


def paint_collapse(
    chest: Chest, hilum: np.ndarray, is_left: bool, extent: float, rng: Random, way: np.ndarray | None = None
) -> None:
    """Empty a cone of one lung from its hilum. An ``extent`` of 0.3 is a segment, 1 a half and 1.7 nearly all."""
    z, y, x = unit(rng.normal([0.5, -0.3, 0.3 if is_left else -0.3]) if way is None else way).tolist()
    away = chest.away_from(hilum)
    along = z * chest.z + y * chest.y + x * chest.x - float(hilum @ [z, y, x])
    depth = along - (1 - extent) * away + rng.uniform(0, 8) + rng.uniform(0.5, 3) * smooth_noise(away.shape, 10, rng)
    consolidate(chest, np.clip(depth / rng.uniform(1, 3), 0, 1) * chest.side(is_left), rng, is_airless=True)


def paint_ground_glass(chest: Chest, rng: Random) -> None:
    patches = np.clip(rng.uniform(0, 1.5) + 0.6 * smooth_noise(chest.hu.shape, rng.uniform(4, 16), rng), 0, 1)
    fill(chest, patches * rng.uniform(0.25, 0.8), 35.0, vessels=1)


def paint_ards(chest: Chest, rng: Random) -> None:
    """Paint ground glass everywhere, and consolidation that grows towards the back."""
    if rng.random() < 0.7:
        paint_ground_glass(chest, rng)
    depth = chest.y - rng.uniform(-20, 22) + rng.uniform(1, 6) * smooth_noise(chest.hu.shape, 8, rng)
    consolidate(chest, np.clip(0.5 + depth / rng.uniform(6, 50), 0, 1) * min(rng.uniform(0.7, 1.4), 1), rng)


def _take_from_lung(chest: Chest, share: np.ndarray) -> None:
    chest.lung[share > 0.5] = chest.mass[share > 0.5] = False


def paint_effusion(chest: Chest, is_left: bool, rng: Random) -> None:
    """Paint fluid at the back, in 3 to 70% of a lung. It mostly climbs the wall, at times under compressed lung."""
    climb = rng.uniform(3, 25) * (rng.random() < 0.75)
    depth = chest.y - rng.uniform(0, 0.3) * chest.z + climb * np.exp(np.minimum(chest.distance, 0) / rng.uniform(3, 8))
    depth += rng.uniform(0, 1.2) * smooth_noise(depth.shape, 16, rng)
    side = chest.side(is_left) | (rng.random() < 0.3)
    depth -= float(np.quantile(depth[side & chest.lung][::7], 1 - np.exp(rng.uniform(*np.log([0.03, 0.7])))))
    share = np.clip(0.5 + depth / 1.5, 0, 1) * side
    if rng.random() < 0.35:
        band = depth + rng.uniform(0, 4) + 2 * smooth_noise(depth.shape, 12, rng)
        fill(chest, np.clip(band, 0, 1) * side * (share < 1), rng.uniform(45, 100), vessels=1)
    fill(chest, share, rng.uniform(-2, 20) + grain(share.shape, rng))
    _take_from_lung(chest, share)


def paint_high_diaphragm(chest: Chest, is_left: bool, rng: Random) -> None:
    """Let the liver or the spleen rise and fill the recesses, as it does after a shallow breath or a collapse."""
    side = chest.side(is_left)
    organs = chest.hu[side & chest.has(Mark.ORGAN) & (chest.z < -28) & (chest.y > -15) & (chest.hu < 200)]
    grey = (float(np.median(organs)) if organs.size > 200 else rng.uniform(40, 70)) + rng.normal(0, 3)
    across = (chest.y - rng.uniform(-12, 12)) ** 2 + (np.abs(chest.x) - rng.uniform(22, 38)) ** 2
    depth = rng.uniform(-30, -2) - across * rng.uniform(0.002, 0.016) - rng.uniform(-0.1, 0.3) * chest.y - chest.z
    depth = np.where(side, depth + smooth_noise(depth.shape, 14, rng), -99)
    share, is_moved = np.clip(0.5 + depth / rng.uniform(1, 2.5), 0, 1), depth > chest.distance
    fill(chest, share, grey + grain(depth.shape, rng))
    _take_from_lung(chest, share)
    chest.marks[(share > 0.5) & (chest.distance < 1)] &= np.uint8(255 - Mark.MEDIASTINUM)
    chest.wall_hu[is_moved] = min(grey, 60)
    chest.distance[is_moved] = depth[is_moved]


def paint_pneumonectomy(chest: Chest, is_left: bool, rng: Random) -> None:
    share = chest.side(is_left).astype(np.float32)
    fill(chest, share, rng.uniform(0, 35) + grain(share.shape, rng))
    _take_from_lung(chest, share)


def paint_pneumothorax(chest: Chest, hilum: np.ndarray, is_left: bool, rng: Random) -> None:
    """Let one lung fall away from the wall, most in front and least at its hilum."""
    front = np.clip(
        rng.uniform(0.2, 1.1) - (chest.y - rng.uniform(-0.3, 0.6) * chest.z) / rng.uniform(25, 110), -0.3, 1.6
    )
    gap = rng.uniform(3, 14) * front * np.clip(chest.away_from(hilum) / 15 - 1, 0, 1)
    depth = gap + np.minimum(chest.distance, 0) * rng.uniform(0.4, 1) - 1
    side = chest.side(is_left)
    share, inside = np.clip(0.5 + depth, 0, 1) * side, np.clip(0.5 - chest.distance, 0, 1) * side
    denser = rng.uniform(0, 0.3) + rng.uniform(0, 0.15) * np.exp(-((depth + 0.8) ** 2))
    chest.hu[:] += denser * inside * (1 - share) * np.maximum(-chest.hu, 0)
    air_hu = rng.uniform(-1010, -985)
    rim = np.minimum(chest.hu, np.maximum(air_hu + (chest.hu - LUNG_HU) * 1.15, air_hu))
    chest.hu[:] += share * np.clip(1.5 - chest.distance, 0, 1) * (rim - chest.hu)
    chest.hu[:] += share * np.clip(-chest.distance - 0.5, 0, 1) * (air_hu - chest.hu)
    _take_from_lung(chest, share)


def paint_fat(chest: Chest, foot: np.ndarray, rng: Random) -> None:
    """Paint a lipoma or a fat pad that bulges into the lung."""
    radius = rng.uniform(4, 14)
    box, offsets = box_around(chest.hu.shape, foot + inwards(chest, foot) * radius * rng.uniform(-0.4, 0.5), radius)
    share = np.clip(0.5 + blur(lump(offsets, radius, rng), 1.5) / 1.5, 0, 1)
    fill(chest.part(box), share, rng.uniform(-125, -75) + grain(share.shape, rng))
    _take_from_lung(chest.part(box), share)


def paint_hernia(chest: Chest, rng: Random) -> None:
    """Paint a stomach behind the heart, with a coat of fat and at times with gas in front."""
    centre, radius = rng.normal([-26, 1, 4], [6, 3, 4]), rng.uniform(6, 15)
    chest = chest.part(bounding_box(chest.away_from(centre - [radius, 0, 0]) < 2.5 * radius))
    z, y, x = (axis - at for axis, at in zip((chest.z, chest.y, chest.x), centre.tolist(), strict=True))
    depth = radius - np.sqrt(np.where(z < 0, z / 3, z) ** 2 + y**2 + x**2) + 1.4 * smooth_noise(z.shape, 6, rng)
    free = (chest.hu < UNYIELDING_HU) & ((chest.distance < 6) | ~chest.has(Mark.ORGAN))
    share = np.clip(0.5 + depth, 0, 1) * free
    coat = rng.uniform(-1.5, 2.5)
    gas = np.clip(depth - coat - 2, 0, 1) * np.clip(rng.uniform(-20, 3) - y, 0, 1)
    chest.hu[:] += share * (
        grain(z.shape, rng) - 90 + rng.uniform(110, 160) * np.clip(depth - coat, 0, 1) - 1020 * gas - chest.hu
    )
    _take_from_lung(chest, share)


def paint_bowel_gas(chest: Chest, rng: Random) -> None:
    """Paint loops of gas in the abdomen, up to a diaphragm that may be too thin to show."""
    below = np.maximum.accumulate(chest.distance[::-1] < 0, axis=0)[::-1] & (chest.z < -15) & (chest.hu < 120)
    loops = smooth_noise(below.shape, rng.uniform(7, 18), rng) - rng.uniform(0.3, 1.2)
    share = np.clip(5 * loops, 0, 1) * np.clip(chest.distance - rng.uniform(0.8, 3), 0, 1) * below * (chest.y < 18)
    chest.hu[:] += share * (rng.uniform(-1000, -950) - chest.hu)
