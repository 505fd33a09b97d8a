"""Training examples for the cascade: painted chests, pre-segmented and fitted as a user's scan would be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lungseg.ct.extra_modes import volume_loss_motions
from lungseg.ct.fit import LungFit, LungSearch
from lungseg.ct.model import LungModel
from lungseg.ct.presegment import presegment_array
from lungseg.ct.settings import LungSettings
from lungseg.errors import InputError
from lungseg.imaging.grid import Box, bounding_box
from training.lungs.chests import Chest, Donor, rescanned, warped_chest
from training.lungs.lesions import SITES, paint_lesion, site_landmarks

_SITE_SHARES = (0.2, 0.13, 0.3, 0.22, 0.15)
_LESIONS_A_PAINTING = (1, 2, 3)
_UNEVEN_SHARE = 0.35
_PARTIAL_SHARE = 0.2


@dataclass(frozen=True)
class PaintedScan:
    search: LungSearch
    fit: LungFit
    lesions: np.ndarray
    """On the pre-segmentation's grid."""
    lungs: np.ndarray
    """The lungs before painting."""
    donor: int


def painted_scans(
    donors: Sequence[Donor], shapes: np.ndarray, model: LungModel, random: np.random.Generator
) -> Iterator[PaintedScan]:
    """Several paintings for each shape. ``model`` must not have seen the shapes, or its fit would be too good."""
    sites = site_landmarks(model.shapes.mean, model.mesh.normals(model.shapes.mean))
    for number, shape in enumerate(shapes):
        if random.random() < _UNEVEN_SHARE:
            shape = _shrunken(shape, model.sides, random)
        chest = warped_chest(donors[number % len(donors)], shape, random)
        normals = model.mesh.normals(chest.landmarks)
        for count in _LESIONS_A_PAINTING:
            hu, lesions = chest.hu.copy(), chest.nodules.copy()
            for site in random.choice(len(SITES), count, p=_SITE_SHARES):
                landmark = random.choice(sites[SITES[site]])
                lesions |= paint_lesion(hu, chest, SITES[site], chest.landmarks[landmark], normals[landmark], random)
            box = _scanned_part(chest.lungs, random)
            part = chest.part(rescanned(hu[box], random), box)
            try:
                yield _fitted(part, lesions[box], model, number % len(donors))
            except InputError:
                continue


def _shrunken(shape: np.ndarray, sides: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """One lung has lost volume: its diaphragm rises and the mediastinum moves towards it."""
    right_rise, left_rise, leftwards = volume_loss_motions(shape, sides)
    rise, towards = (right_rise, -leftwards) if random.random() < 0.6 else (left_rise, leftwards)
    return shape + random.uniform(10, 75) * rise + random.uniform(-4, 18) * towards


def _scanned_part(lungs: np.ndarray, random: np.random.Generator) -> Box:
    """Mostly the whole chest. Some scans lack its base, apex, back or one side."""
    box = [slice(0, size) for size in lungs.shape]
    if random.random() < _PARTIAL_SHARE:
        axis = random.choice(3, p=(0.6, 0.15, 0.25))
        extent = bounding_box(lungs)[axis]
        lost = int(random.uniform(0.03, 0.4 if axis == 0 else 0.15) * (extent.stop - extent.start))
        box[axis] = slice(extent.start + lost, None) if random.random() < 0.55 else slice(0, extent.stop - lost)
    return tuple(box)


def _fitted(chest: Chest, lesions: np.ndarray, model: LungModel, donor: int) -> PaintedScan:
    scan = presegment_array(chest.hu, chest.grid, LungSettings(), chest.grid)
    start = np.rint(chest.grid.to_indices(scan.grid.origin_lps)).astype(int)
    box = tuple(slice(first, first + size) for first, size in zip(start, scan.hu.shape, strict=True))
    search = LungSearch(model, scan)
    return PaintedScan(search, search.fit(), lesions[box].copy(), chest.lungs[box].copy(), donor)
