"""The lobe that a lesion lies in, and whether that is sure."""

import numpy as np
import SimpleITK as sitk

from lungseg.ct.lobes.anatomy import FISSURE_LOBES, LOBES, in_words
from lungseg.ct.lobes.fissure import Fissure
from lungseg.ct.lobes.result import LobeResult
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid
from lungseg.imaging.masks import dilate

_FARTHEST_FROM_LUNG_MM = 10.0  # A lesion with no lung this near belongs to no lobe.
_LEAST_SHARE_IN_LUNG = 0.5  # With less, the lung around the lesion decides.
_CROSSING_SHARE = 0.25  # A smaller overlap is within the error of a fissure.
_TOUCHING_MM = 1.0  # This is about a pixel, so CT shows no smaller gap.
_MOST_POINTS = 20_000  # So many voxels of a mass show whether it touches a fissure.
_SURE_MM, _ERROR_PER_MM, _LARGEST_ERROR_MM = 4.0, 0.6, 25.0
"""An unseen part of a fissure may be off by so much, and by more with its distance from the nearest seen part."""


def lobe_of(mask: sitk.Image, lobes: LobeResult) -> tuple[str | None, str]:
    """Return the lobe that holds most of a lesion or None, and a sentence on why that is uncertain, if it is."""
    lesion = BoxMask.of(mask, lobes.grid)
    counts = _voxels_by_lobe(lesion, lobes)
    is_in_lung = sum(counts.values()) >= _LEAST_SHARE_IN_LUNG * np.count_nonzero(lesion.voxels)
    if not is_in_lung:  # Other tools leave a mass on the wall out of their lungs.
        steps = round(_FARTHEST_FROM_LUNG_MM / float(lobes.grid.spacing_mm.mean()))
        padded = BoxMask.of(sitk.ConstantPad(mask, [steps] * 3, [steps] * 3), lobes.grid)
        counts = _voxels_by_lobe(BoxMask(dilate(padded.voxels, steps), padded.box), lobes)
    if not any(counts.values()):
        return None, ""
    lobe, *others = sorted(counts, key=counts.__getitem__, reverse=True)
    if others and counts[others[0]] >= _CROSSING_SHARE * sum(counts.values()):
        return lobe, f"The lobe is uncertain: the lesion also reaches the {in_words(others[0])} lobe."
    centre = Grid.of(mask).to_lps(np.argwhere(sitk.GetArrayViewFromImage(mask)).mean(axis=0))
    for name, fissure in lobes.fissures.items():
        if any(lobe in group for group in FISSURE_LOBES[name]) and _is_near_unseen(centre, fissure):
            return lobe, f"The lobe is uncertain: the {in_words(name)} fissure is near, and was not seen there."
    return lobe, ""


def is_on_fissure(mask: sitk.Image, lobes: LobeResult) -> bool:
    """Tell whether a lesion touches a fissure where the scan shows it."""
    voxels = np.argwhere(sitk.GetArrayViewFromImage(mask))
    points_lps = Grid.of(mask).to_lps(voxels[:: 1 + len(voxels) // _MOST_POINTS])
    for fissure in lobes.fissures.values():
        gaps_mm = np.abs(fissure.height_mm(points_lps))
        node = tuple(np.rint(fissure.plane.to_indices(points_lps[gaps_mm.argmin()])[1:]).astype(int))
        is_on_plane = all(0 <= at < size for at, size in zip(node, fissure.seen.shape, strict=True))
        if gaps_mm.min() <= _TOUCHING_MM and is_on_plane and fissure.inside[node] and fissure.seen[node]:
            return True
    return False


def _voxels_by_lobe(lesion: BoxMask, lobes: LobeResult) -> dict[str, int]:
    return {
        name: int(np.count_nonzero(np.logical_and(*lesion.overlap(lobes.masks[lobe.key]))))
        for name, lobe in LOBES.items()
        if lobe.key in lobes.masks
    }


def _is_near_unseen(point_lps: np.ndarray, fissure: Fissure) -> bool:
    nodes, seen = fissure.nodes_lps[fissure.inside], fissure.seen[fissure.inside]
    if not len(nodes):
        return False
    distances_mm = np.linalg.norm(nodes - point_lps, axis=1)
    nearest = distances_mm.argmin()
    from_seen_mm = np.linalg.norm(nodes[seen] - nodes[nearest], axis=1).min(initial=np.inf)
    error_mm = min(_SURE_MM + _ERROR_PER_MM * from_seen_mm, _LARGEST_ERROR_MM)
    return not seen[nearest] and bool(distances_mm[nearest] < error_mm)
