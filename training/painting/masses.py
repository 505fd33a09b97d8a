"""Painting tumours onto a chest. Lengths are in voxels."""

import numpy as np

from lungseg.imaging.grid import Box
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import blur
from training.painting.chests import Chest
from training.painting.disease import UNYIELDING_HU, fill, inwards, paint_consolidation
from training.painting.donors import Mark
from training.painting.noise import Random, grain, smooth_noise
from training.painting.shapes import Shapes, box_around, tumour_depth

_LEAST_VISIBLE_SHARE = 0.25  # A mass that replaces less lung or fat hardly shows.
_MOST_TRIES = 3


def paint_mass(chest: Chest, foot: np.ndarray, shapes: Shapes, rng: Random, *, is_central: bool) -> np.ndarray:
    """Paint a mass at a point of the pleura, and return the indices of its centre.

    A central one may lie mostly in the hilum, but goes around the heart and the aorta. A mass that would hardly show
    is drawn again, since it could only teach the network to suspect every hilum.
    """
    for _ in range(_MOST_TRIES):
        radius = float(np.exp(rng.uniform(np.log([4, 5.5] if is_central else [3, 4.5]), np.log([19, 25])).mean()))
        offset = rng.uniform(-0.6, 0.7) if is_central else rng.choice([rng.uniform(-0.15, 1), 1.5], p=[0.9, 0.1])
        centre = foot + inwards(chest, foot) * radius * offset
        box, offsets = box_around(chest.hu.shape, centre, radius)
        depth = tumour_depth(offsets, radius, shapes, rng)
        depth[~chest.part(box).side(chest.has(Mark.LEFT)[*foot.astype(int)])] = -99
        if paint_outline(chest, box, depth, centre, radius, rng, is_central=is_central):
            break
    return centre


def paint_outline(
    chest: Chest, box: Box, depth: np.ndarray, centre: np.ndarray, radius: float, rng: Random, *, is_central: bool
) -> bool:
    """Paint a mass where ``depth`` is positive in ``box``, unless it would hardly show. Return whether it was."""
    part = chest.part(box)
    invaded = invaded_tissue(part, rng, is_central=is_central)
    mass = (depth > 0) & (invaded | (part.distance < 0))
    was_dark = (part.hu < -40) | part.lung
    if not mass.any() or was_dark[mass].mean() <= _LEAST_VISIBLE_SHARE:
        return False
    if rng.random() < 0.25:
        paint_consolidation(chest, centre + rng.normal(0, 0.7 * radius, 3), radius * rng.uniform(0.6, 1.2), rng)
    grow(part, depth, invaded, rng)
    part.mass[mass] = part.lung[mass] = True
    part.marks[mass] &= np.uint8(255 - Mark.MAYBE_LUNG - Mark.MAYBE_MASS)
    if is_central:  # Whether a vessel that the mass has half enclosed belongs to it is left open.
        part.marks[(depth > 1) & dilate(mass, 2) & ~mass & ~part.has(Mark.ORGAN)] |= np.uint8(Mark.MAYBE_LUNG)
    return True


def invaded_tissue(part: Chest, rng: Random, *, is_central: bool) -> np.ndarray:
    """Return the tissue outside the lung that a mass may replace."""
    reach = rng.uniform(1, 12) * (rng.random() < 0.88) if is_central else rng.uniform(0.5, 3) * (rng.random() < 0.5)
    invaded = (part.distance < reach) & (part.hu < rng.uniform(110, UNYIELDING_HU)) & (reach > 0)
    bronchi = (part.hu < -600) & (part.distance > 0)
    invaded &= ~[bronchi, bronchi & ~dilate(~bronchi), np.zeros_like(bronchi)][rng.integers(3)]  # Open, narrow or shut.
    if is_central:
        invaded &= ~part.has(Mark.ORGAN) & part.has(Mark.MEDIASTINUM)
    return invaded


def grow(part: Chest, depth: np.ndarray, invaded: np.ndarray, rng: Random) -> None:
    """Give a mass its grey values, and at times a halo of ground glass with strands in it."""
    share, grey, before = np.clip(0.5 + depth / rng.uniform(1, 2.4), 0, 1), _grey(depth, rng), part.hu.copy()
    if rng.random() < 0.35:
        strands = np.clip(rng.uniform(0, 1) + smooth_noise(depth.shape, rng.uniform(1.3, 3), rng), 0, 1.5)
        fill(part, rng.uniform(0.1, 0.4) * strands * np.clip(1 + depth / rng.uniform(1.5, 5), 0, 1), 30.0, vessels=1)
    fill(part, share, grey, vessels=rng.uniform(0, 1) * (rng.random() < 0.4))
    part.hu[:] += share * blur(invaded, 0.6) * np.clip(part.distance + 1.5, 0, 1) * (grey - part.hu)
    if rng.random() < 0.3:  # Soft tissue keeps its own texture, so that only the mass's shape gives it away.
        np.copyto(part.hu, before, where=(before > 15) & (before < 90))


def _grey(depth: np.ndarray, rng: Random) -> np.ndarray:
    """Return the HU of a mass, which may enhance, be necrotic, or hold air, calcium or a cavity."""
    level, patches = rng.uniform(15, 60) + (rng.random() < 0.35) * rng.uniform(0, 55), smooth_noise(depth.shape, 4, rng)
    grey = level + grain(depth.shape, rng)
    if rng.random() < 0.2:
        grey -= np.clip(depth - 3, 0, 1) * np.clip(patches + 1, 0, 1) * (level - 8)
    if rng.random() < 0.12:
        grey -= np.clip(patches - rng.uniform(1.2, 2.4), 0, 1) * 900
    if rng.random() < 0.12:
        specks = smooth_noise(depth.shape, rng.uniform(2, 6), rng) - rng.uniform(0, 2.2)
        grey += np.clip(depth - 0.5, 0, 1) * np.clip(2 * specks, 0, 1) * rng.uniform(200, 800)
    if rng.random() < 0.1:
        grey -= np.clip(depth - rng.uniform(1, 4) + 0.7 * patches, 0, 1) * (grey + 980)
    return grey
