"""Running the network on the chest, and turning its evidence into the scan that the shape model is fitted to.

Lengths are in working voxels, which measure 2.5 mm in an adult.
"""

import numpy as np

from lungseg.ct.airways import find_airways
from lungseg.ct.checks import is_cut_off
from lungseg.ct.network import UNLIKELY_LOG_ODDS, Evidence, find_evidence
from lungseg.ct.presegment import (
    EMPTY_HU,
    NO_LUNGS,
    Presegmentation,
    between_tissue,
    fill_cavities,
    find_midline,
    median_filtered,
    trim_neck,
)
from lungseg.ct.scale import body_of
from lungseg.ct.settings import LungSettings
from lungseg.ct.threshold import air_threshold
from lungseg.errors import InputError
from lungseg.imaging.anatomy import LEFT, RIGHT, SIDES
from lungseg.imaging.grid import Box, Grid, bounding_box
from lungseg.imaging.hounsfield import AERATED_HU, SOLID_HU
from lungseg.imaging.masks import components, dilate, erode, fill_holes
from lungseg.imaging.resample import blur
from lungseg.learning.unet import UNet
from lungseg.threads import side_by_side

_MARGIN, _WIDER_MARGIN = 3, 24  # The box starts tight to save time, and grows where the lungs touch it.
_NECK = 8  # The box reaches this far above the lungs, so that it holds the trachea and a tumour at the apex.
_LEAST_AIR_VOXELS = 300  # This is 5 ml, which even a few slices through a lung exceed.
_LEAST_PART_SHARE = 0.01  # A part with less of the air is bowel gas or the oesophagus.
_LEAST_OPEN_VOXELS = 200  # A smaller opening is a bulla or a gap in the body's mask.
_SURE_LOG_ODDS = 3.0  # This is a probability of 95%.
_AIR_LOG_ODDS = -1.0
"""Doubtful air counts as lung, since emphysema is commoner than a pneumothorax."""
_NOISY_HU = 35  # Neighbouring voxels of the training scans differ by less.
_TISSUE_PERCENTILES, _USUAL_TISSUE_HU = (10, 75), np.array([-90, 50])
"""These percentiles of a body are its fat and its muscle."""
_MOST_LACK_HU = 25  # A smaller shift is within what the network has seen.
_MOST_AIRWAY_SHARE = 0.25  # True airways overlap the sure lung only where they enter it.
_LEAST_CUT_PART_VOXELS = 30  # This is half a millilitre, as in the tip of a recess.
_SOME_AIR_HU = -180  # Dense ground glass is still darker than this, and fat is brighter.
_MOST_PASSES = 3  # Each widening of the box costs a run of the network.
_LARGEST_STRAY_SHARE = 0.1  # A larger part is a lung of its own.
_LEAST_WHOLE_LUNGS_VOXELS = 15_000  # This is 230 ml. Less air that lies whole in the scan is a sinus or bowel gas.


def read_chest(
    hu: np.ndarray, grid: Grid, field: Grid, network: UNet, settings: LungSettings
) -> tuple[Presegmentation, Evidence]:
    """Return the lungs as the network sees them, and its evidence, in a box around the chest.

    ``hu`` lies on the working grid ``grid``, and ``field`` is the scan's own grid.
    """
    box, padding = _air_box(hu), _padding(hu)
    for _ in range(_MOST_PASSES):
        box = filled_up(box, network.side_multiple, hu.shape)
        chest_hu, chest_grid = np.ascontiguousarray(hu[box]), grid.cropped(box)
        in_scan = scanned_voxels(chest_grid, field) & ~dilate(padding)[box[1:]]
        evidence = find_evidence(network, _unshaded(_denoised(chest_hu)), in_scan)
        evidence.lung[:, padding[box[1:]]] = UNLIKELY_LOG_ODDS
        wider = _widened(box, evidence.lung > _SURE_LOG_ODDS, hu.shape)
        if wider == box:
            break
        box = wider
    scan = _as_scan(chest_hu, chest_grid, field, evidence, settings)
    if np.count_nonzero(scan.whole) < _LEAST_WHOLE_LUNGS_VOXELS and not is_cut_off(scan):
        raise InputError(NO_LUNGS)
    return scan, evidence


def _air_box(hu: np.ndarray) -> Box:
    """Return a box around the air in the chest. It reaches as far to the other side, where a lung may be airless."""
    coarse = np.ascontiguousarray(hu[::2, ::2, ::2])
    body = body_of(coarse)
    may_be_lung = (coarse > EMPTY_HU) & (between_tissue(body, axis=1) | between_tissue(body, axis=2))
    labels, _ = components(erode((coarse < _SOME_AIR_HU) & (may_be_lung | fill_holes(body, by_slice=True))))
    amounts = np.bincount(labels[may_be_lung & (labels > 0)], minlength=1)
    if not amounts.any():
        raise InputError(NO_LUNGS)
    heights = bounding_box(labels == amounts.argmax())[0]
    is_beside = np.bincount(labels[heights].ravel(), minlength=len(amounts))[: len(amounts)] > 0
    z, y, x = bounding_box(np.isin(labels, np.flatnonzero(is_beside & (amounts > 0.05 * amounts.max()))), 1)
    middle = np.average(np.arange(body.shape[2]), weights=body[z].sum(axis=(0, 1)) + 1e-6)
    reach = 0.9 * max(middle - x.start, x.stop - middle)
    x = slice(min(x.start, int(middle - reach)), max(x.stop, int(middle + reach)))
    margins = ((_MARGIN, _NECK), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN))
    return tuple(
        slice(max(2 * side.start - before, 0), min(2 * side.stop + after, size))
        for side, (before, after), size in zip((z, y, x), margins, hu.shape, strict=True)
    )


def _padding(hu: np.ndarray) -> np.ndarray:
    """Return the (y, x) mask of what lies outside a round field of view, which has one value in all slices."""
    return (np.ptp(hu, axis=0) < 0.5) & (np.abs(hu[0] - hu[0, 0, 0]) < 0.5) & (hu[0, 0, 0] < EMPTY_HU)


def _denoised(hu: np.ndarray) -> np.ndarray:
    """Smooth a scan whose soft tissue is noisier than the network has seen in training."""
    rows = hu[::4, ::4]
    steps = np.abs(np.diff(rows))[np.minimum(rows[..., 1:], rows[..., :-1]) > SOLID_HU]
    noise_hu = float(np.median(steps)) if steps.size else 0.0
    return blur(hu, min(0.2 + noise_hu / 150, 1.0)) if noise_hu > _NOISY_HU else hu


def _unshaded(hu: np.ndarray) -> np.ndarray:
    """Brighten a scan in which fat and muscle are both too dark, as in cone-beam CT, so that no mass passes for fat."""
    coarse = hu[::2, ::2, ::2]
    tissue = coarse[erode(coarse > SOLID_HU)]
    if not tissue.size:
        return hu
    lack_hu = float(np.min(_USUAL_TISSUE_HU - np.percentile(tissue, _TISSUE_PERCENTILES)))
    return hu + lack_hu * np.clip(hu / 1000 + 1, 0, 1) if lack_hu > _MOST_LACK_HU else hu


def filled_up(box: Box, multiple: int, shape: tuple[int, ...]) -> Box:
    """Return the box widened to sides that the network takes without padding, as far as the scan reaches."""
    sides = []
    for side, size in zip(box, shape, strict=True):
        spare = -(side.stop - side.start) % multiple
        length = min(side.stop - side.start + spare, size)
        start = min(max(side.start - spare // 2, 0), size - length)
        sides.append(slice(start, start + length))
    return tuple(sides)


def _widened(box: Box, lungs: np.ndarray, shape: tuple[int, ...]) -> Box:
    """Return the box with each face moved outwards that the lungs touch."""
    sides = []
    for axis, (side, size) in enumerate(zip(box, shape, strict=True)):
        before, after = (_WIDER_MARGIN * (np.count_nonzero(lungs.take(end, axis)) > 10) for end in (0, -1))
        sides.append(slice(max(side.start - before, 0), min(side.stop + after, size)))
    return tuple(sides)


def scanned_voxels(grid: Grid, field: Grid) -> np.ndarray:
    """Return the voxels that the scan covers, which are all of them unless it is oblique."""
    if field.holds(grid.corners_lps).all():
        return np.ones(grid.shape, bool)
    return np.stack(
        [field.holds(grid.to_lps(np.moveaxis(np.mgrid[z : z + 1, *map(slice, grid.shape[1:])], 0, -1)[0]))
         for z in range(grid.shape[0])]
    )  # fmt: skip


def _as_scan(hu: np.ndarray, grid: Grid, field: Grid, evidence: Evidence, settings: LungSettings) -> Presegmentation:
    """Split what the network calls lung into aerated lung, as a threshold draws it, and dense tissue.

    Parts with too little air, such as the space of a missing lung, are struck from ``evidence``.
    """
    grey = median_filtered(hu) if settings.median_filter else hu
    found, tissue = evidence.lung > np.where(hu < AERATED_HU, np.float32(_AIR_LOG_ODDS), np.float32(0)), hu > SOLID_HU
    threshold = air_threshold(grey[::2, ::2, ::2][(found | tissue)[::2, ::2, ::2]], settings.threshold)
    air = grey < threshold
    airways = find_airways(grey, air, find_midline(hu, tissue))
    is_sure = evidence.lung > _SURE_LOG_ODDS
    if np.count_nonzero(airways & is_sure) > _MOST_AIRWAY_SHARE * np.count_nonzero(airways):
        airways &= ~is_sure  # The search has taken a strip of lung for the trachea, or has leaked.
    found &= ~airways
    lungs = _sides(found, found & (hu < _SOME_AIR_HU), is_sure, evidence.is_left)
    evidence.lung[found & (lungs == 0)] = UNLIKELY_LOG_ODDS
    aerated = fill_cavities(lungs * air, airways)
    trim_neck(airways, lungs)
    return Presegmentation(
        hu, grid, aerated, airways, lungs * (aerated == 0), threshold, field, _is_cut_open(hu, lungs > 0, tissue)
    )


def _sides(found: np.ndarray, air: np.ndarray, is_sure: np.ndarray, is_left: np.ndarray) -> np.ndarray:
    """Label the parts that hold enough air, or that the first or last slice may have cut from such a part.

    A small part that touches the other lung belongs to that one.
    """
    total = np.count_nonzero(air)
    if total < _LEAST_AIR_VOXELS:
        raise InputError(NO_LUNGS)

    def large_parts(side: np.ndarray) -> np.ndarray:
        labels, sizes = components(side)
        amounts = np.bincount(labels[air & side], minlength=len(sizes))
        is_large = amounts >= _LEAST_PART_SHARE * total
        is_cut = np.isin(np.arange(len(sizes)), [end for end in labels[[0, -1]] if is_large[end].any()])
        sure_amounts = np.bincount(labels[air & side & is_sure], minlength=len(sizes))
        return (is_large | is_cut & (sure_amounts >= _LEAST_CUT_PART_VOXELS)).take(labels)

    lungs = np.zeros(found.shape, np.uint8)
    parts = side_by_side(large_parts, [found & ~is_left, found & is_left])
    strays = found & ~parts[0] & ~parts[1]
    for side, part in zip(SIDES, parts, strict=True):
        lungs[part] = side
    if strays.any():
        box = bounding_box(strays, 1)
        labels, sizes = components(strays[box])
        near = [np.bincount(labels[dilate(part[box]) & strays[box]], minlength=len(sizes)) for part in parts]
        owners = np.select([near[1] > near[0], near[0] > 0], [LEFT, RIGHT], 0).astype(np.uint8)
        lungs[box] += (owners * (sizes < _LARGEST_STRAY_SHARE * total)).take(labels)
    if not lungs.any():
        raise InputError(NO_LUNGS)
    return lungs


def _is_cut_open(hu: np.ndarray, lungs: np.ndarray, tissue: np.ndarray) -> bool:
    """Tell whether a lung borders on the padding around a round field of view."""
    exposed = dilate(lungs, 2) & ~lungs & (hu < EMPTY_HU)
    if np.count_nonzero(exposed) < _LEAST_OPEN_VOXELS:
        return False
    return bool(np.count_nonzero(exposed & ~fill_holes(tissue | lungs, by_slice=True)) >= _LEAST_OPEN_VOXELS)
