"""The lobes of a mask that a person or another program made."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from lungseg.ct.lobes.anatomy import LOBES
from lungseg.imaging.anatomy import LEFT, RIGHT, SIDE_NAMES, SIDES
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.label_names import level_of, meaning
from lungseg.imaging.labels import Labels, Structure
from lungseg.imaging.lung_labels import WHOLE_BODY_LOBES, LungMatch
from lungseg.notices import Notice

LOBES_NOT_USED = Notice(
    "The mask's lobes were not used, because they do not fill the lungs or it is not clear which is which. Any lobes "
    "are lungseg's own. Name them, such as RUL and LLL, or enter which lobe is missing.",
    "lobes-not-used",
    brief="The supplied lobes could not be used, so any lobes here are automatic and assume that none was removed.",
)
_WHOLE_BODY_ORDER = ((LEFT, "upper"), (LEFT, "lower"), (RIGHT, "upper"), (RIGHT, "middle"), (RIGHT, "lower"))
_LEAST_COVERED = 0.9  # Two programs differ at a lung's border by less. Wider gaps mean that a lobe is missing.
_LEAST_UNNAMED_SHARE = 0.02  # A smaller part without a name is likelier a lesion than a lobe.
_COARSE_MM = 3.0  # The gaps are thin, so a coarse map of the nearest lobe does.


def has_lobes(labels: Labels, match: LungMatch) -> bool:
    """Tell whether a mask divides a lung, whether or not ``given_lobes`` can use its parts."""
    unnamed = [each for each in match.parts if meaning(each).organ is None]
    return len(unnamed) >= len(LOBES) - 1 or any(
        meaning(each).organ == "lobe" and each.size for each in labels.structures
    )


def given_lobes(labels: Labels, match: LungMatch) -> dict[str, BoxMask]:
    """Return a mask's lobes by key, made to fill its lungs exactly, or nothing unless every lung has its lobes.

    A lobe is told by its name or code. Without those, it is told by its position if the lung has the usual number,
    and else by TotalSegmentator's numbers.
    """
    parts = [each for each in labels.structures if meaning(each).organ == "lobe" and each.size] or match.parts
    lobes: dict[str, BoxMask] = {}
    for side in (each for each in SIDES if each in match.masks):
        lung = match.masks[side]
        own = [each for each in parts if np.count_nonzero(np.logical_and(*lung.overlap(each.mask))) > each.size / 2]
        levels = [level_of(each) for each in own]
        if not all(levels):
            levels = _levels_by_position(own, side, labels.grid) or _levels_by_number(own, side, parts)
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


def _levels_by_number(own: Sequence[Structure], side: int, parts: Sequence[Structure]) -> list[str | None]:
    """Return the levels of one lung's lobes, if all of a mask's lobes but one have TotalSegmentator's numbers."""
    for numbers in WHOLE_BODY_LOBES:
        if len(parts) == len(numbers) - 1 and all(each.value in numbers for each in parts):
            places = [_WHOLE_BODY_ORDER[numbers.index(each.value)] for each in own]
            return [level if its_side == side else None for its_side, level in places]
    return []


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
