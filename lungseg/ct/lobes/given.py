"""The lobes of a mask that a person or another program made."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from lungseg.ct.lobes.anatomy import LOBES
from lungseg.imaging.anatomy import SIDE_NAMES, SIDES
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.label_names import level_of, meaning
from lungseg.imaging.labels import Labels, Structure
from lungseg.imaging.lung_labels import LungMatch

_LEAST_COVERED = 0.9
_LEAST_UNNAMED_SHARE = 0.02
_COARSE_MM = 3.0


def given_lobes(labels: Labels, match: LungMatch) -> dict[str, BoxMask]:
    """Return a mask's lobes by key, made to fill its lungs exactly, or nothing unless every lung has its lobes.

    A lobe is told by its name or code. Without those, it is told by its position, if the lung has the usual number.
    """
    parts = [each for each in labels.structures if meaning(each).organ == "lobe" and each.size] or match.parts
    lobes: dict[str, BoxMask] = {}
    for side in (each for each in SIDES if each in match.masks):
        lung = match.masks[side]
        own = [each for each in parts if np.count_nonzero(np.logical_and(*lung.overlap(each.mask))) > each.size / 2]
        levels = [level_of(each) for each in own]
        if not all(levels):
            levels = _levels_by_position(own, side, labels.grid)
        names = [f"{SIDE_NAMES[side]}-{level}" for level in levels]
        if not names or set(names) - LOBES.keys():
            return {}
        masks = {
            lobe.key: BoxMask.union([each.mask for each, its in zip(own, names, strict=True) if its == name])
            for name, lobe in LOBES.items()
            if name in names
        }
        if not (filled := filling(lung, masks, labels.grid)):
            return {}
        lobes |= filled
    return lobes


def _levels_by_position(parts: Sequence[Structure], side: int, grid: Grid) -> list[str | None]:
    """The lower lobe lies furthest down and back, and the upper lobe is the higher of the others."""
    sizes = np.array([each.size for each in parts])
    if len(parts) != sum(lobe.side == side for lobe in LOBES.values()) or min(sizes) < _LEAST_UNNAMED_SHARE * sum(
        sizes
    ):
        return []
    _, y, z = np.array([grid.cropped(e.mask.box).to_lps(np.argwhere(e.mask.voxels).mean(axis=0)) for e in parts]).T
    lower = int(np.argmax(y - z / 2))
    upper = max(set(range(len(parts))) - {lower}, key=z.__getitem__)
    return [{lower: "lower", upper: "upper"}.get(index, "middle") for index in range(len(parts))]


def filling(lung: BoxMask, lobes: Mapping[str, BoxMask], grid: Grid) -> dict[str, BoxMask]:
    """Cut lobes to a lung, and give each voxel that they leave out to the nearest. Lobes with wide gaps are none."""
    numbers = BoxMask(np.zeros(lung.voxels.shape, np.uint8), lung.box)
    for number, mask in enumerate(lobes.values(), 1):
        canvas, voxels = numbers.overlap(mask)
        np.copyto(canvas, number, where=voxels)
    gaps = np.nonzero(lung.voxels & (numbers.voxels == 0))
    if len(gaps[0]) > (1 - _LEAST_COVERED) * np.count_nonzero(lung.voxels):
        return {}
    if len(gaps[0]):
        steps = np.maximum(np.rint(_COARSE_MM / grid.spacing_mm), 1).astype(int)
        coarse = numbers.voxels[*(slice(None, None, step) for step in steps)]
        nearest = ndimage.distance_transform_edt(coarse == 0, return_distances=False, return_indices=True)
        numbers.voxels[gaps] = coarse[*nearest][*(index // step for index, step in zip(gaps, steps, strict=True))]
    masks = {key: BoxMask((numbers.voxels == number) & lung.voxels, lung.box) for number, key in enumerate(lobes, 1)}
    return {key: mask.tight() for key, mask in masks.items() if mask.voxels.any()}
