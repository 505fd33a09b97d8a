"""Pre-segmentation: the aerated lungs and the airways, from grey values alone.

Lengths are in working voxels. These measure 2.5 mm for an adult and shrink with the body for a child or a small animal.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.ct.airways import find_airways
from lungseg.ct.scale import body_of, is_human_sized, working_array
from lungseg.ct.settings import LungSettings
from lungseg.ct.threshold import air_threshold
from lungseg.errors import InputError
from lungseg.imaging.anatomy import SIDES
from lungseg.imaging.grid import Box, Grid, bounding_box, widened
from lungseg.imaging.masks import closed, components, connected_to, dilate, erode, fill_holes
from lungseg.imaging.sides import split_sides
from lungseg.threads import side_by_side

EMPTY_HU = -965  # Lung has some tissue in every working voxel, so what is darker is plain air or padding.
_GAS_HU = -930  # Bowel gas is darker than this even near its wall.
_EMPHYSEMA_HU = -885  # A darker lung may itself have empty parts.
_LEAST_LUNG_VOXELS = 2000  # This is 30 ml. Less air is no lung.
_EMPHYSEMA_VOXELS = 50_000  # This is 0.8 l, which a pocket of gas rarely reaches.
_NECK_VOXELS = 10
"""How far the trachea is followed above the lungs. Beyond lie larynx and pharynx."""
_MARGIN = 14  # This leaves 35 mm around the air for a tumour at its edge.
NO_LUNGS = "No lungs were found in this CT. Load a scan that covers the chest."


@dataclass(frozen=True)
class Presegmentation:
    """Arrays on one working grid, cropped to the chest."""

    hu: np.ndarray
    grid: Grid
    lungs: np.ndarray
    """Aerated lung with its cavities filled: 1 right, 2 left."""
    airways: np.ndarray
    dense: np.ndarray
    """The rest of what the network takes for lung, labelled alike. It is empty without the network."""
    threshold_hu: float
    field: Grid
    """The scan's own grid, which tells what it covers."""
    is_cut_open: bool
    """Whether the field of view cuts through the chest wall into a lung."""

    @property
    def is_human_sized(self) -> bool:
        return is_human_sized(self.grid)

    @cached_property
    def whole(self) -> np.ndarray:
        """``lungs`` and ``dense`` together."""
        return self.lungs + self.dense

    @cached_property
    def sides(self) -> list[int]:
        return [side for side in SIDES if (self.whole == side).any()]


def presegment(image: sitk.Image, settings: LungSettings | None = None) -> Presegmentation:
    """Find the aerated lungs in a CT that ``check_ct`` has passed."""
    return presegment_array(*working_array(image), settings or LungSettings(), Grid.of(image))


def presegment_array(hu: np.ndarray, grid: Grid, settings: LungSettings, field: Grid) -> Presegmentation:
    """Do the same for a CT that is already on the working grid."""
    if settings.median_filter:
        hu = median_filtered(hu)
    body = body_of(hu)
    if not body.any():
        raise InputError(NO_LUNGS)
    box = bounding_box(body, 2)
    hu, body, grid = hu[box], body[box], grid.cropped(box)
    enclosed = fill_holes(body, by_slice=True)
    inside = enclosed | _cut_open(hu, body, enclosed)
    threshold = air_threshold(hu[::2, ::2, ::2][inside[::2, ::2, ::2]], settings.threshold)
    air = (hu < threshold) & inside
    if air.sum() < _LEAST_LUNG_VOXELS:
        raise InputError(NO_LUNGS)

    lung_hu = np.median(hu[::2, ::2, ::2][air[::2, ::2, ::2]])
    box = _chest_box(air)
    hu, body, air, grid = np.ascontiguousarray(hu[box]), body[box], air[box], grid.cropped(box)
    midline = find_midline(hu, body)
    airways = find_airways(hu, air, midline)
    air &= ~airways
    airiness = np.clip((hu - threshold) / (lung_hu - threshold), 0, 1.2)
    cores = _lung_cores(hu, erode(air & (airiness > 0.45)), body)
    lungs = connected_to(air & ~_bowel_gas(hu, cores, lung_hu), cores)
    labels = split_sides(lungs, midline, airiness)
    _drop_sliver(labels)
    labels = fill_cavities(labels, airways)
    trim_neck(airways, labels)
    is_cut_open = bool(np.count_nonzero(lungs & ~enclosed[box]) > _LEAST_LUNG_VOXELS / 4)
    return Presegmentation(hu, grid, labels, airways, np.zeros_like(labels), threshold, field, is_cut_open)


def median_filtered(hu: np.ndarray) -> np.ndarray:
    return sitk.GetArrayFromImage(sitk.Median(sitk.GetImageFromArray(hu), [1, 1, 0]))


def fill_cavities(labels: np.ndarray, airways: np.ndarray) -> np.ndarray:
    """Add to each lung, in place, the vessels and nodules that its air encloses."""
    for side, filled in zip(SIDES, side_by_side(_without_cavities, [labels == side for side in SIDES]), strict=True):
        labels[filled & (labels == 0) & ~airways] = side
    return labels


def trim_neck(airways: np.ndarray, lungs: np.ndarray) -> None:
    airways[bounding_box(lungs > 0)[0].stop + _NECK_VOXELS :] = False


def _cut_open(hu: np.ndarray, body: np.ndarray, enclosed: np.ndarray) -> np.ndarray:
    """Return lung that the field of view has cut open. Most of it lies between tissue, unlike a mattress."""
    open_air = (hu > EMPTY_HU) & ~enclosed
    found = erode(open_air & (between_tissue(body, axis=1) | between_tissue(body, axis=2)), 2)
    if np.count_nonzero(found) > _LEAST_LUNG_VOXELS:
        labels, sizes = components(erode(open_air, 2))
        between = np.bincount(labels[(found | between_tissue(body, axis=0)) & (labels > 0)], minlength=len(sizes))
        found |= (between > 0.5 * sizes).take(labels)
    return dilate(found, 3)


def between_tissue(body: np.ndarray, axis: int) -> np.ndarray:
    """Return the voxels with the body on both sides along an axis, as even a lung that the scan cuts has."""
    size = body.shape[axis]
    position = np.expand_dims(np.arange(size, dtype=np.int16), [other for other in range(3) if other != axis])
    first = body.argmax(axis, keepdims=True)
    stop = (size - np.flip(body, axis).argmax(axis, keepdims=True)) * body.any(axis, keepdims=True)
    return (position >= first.astype(np.int16)) & (position < stop.astype(np.int16))


def _chest_box(air: np.ndarray) -> Box:
    """Return the box around the large air spaces, with room for a tumour at their edge."""
    labels, sizes = components(erode(air)[::2, ::2, ::2])
    if not sizes.any():
        raise InputError(NO_LUNGS)
    box = bounding_box((sizes >= 0.04 * sizes.max()).take(labels))
    return tuple(slice(max(2 * axis.start - _MARGIN, 0), 2 * axis.stop + _MARGIN) for axis in box)


def find_midline(hu: np.ndarray, body: np.ndarray) -> float:
    """Return the column of the spine and sternum, which is near the body's middle and has most bone around it."""
    columns = np.arange(body.shape[2])
    tissue = fill_holes(body[::4], by_slice=True).sum(axis=(0, 1))
    middle = np.average(columns, weights=tissue)
    bone = ndimage.gaussian_filter1d(((hu[::2] > 150) & body[::2]).sum(axis=(0, 1)).astype(float), 5)
    return float(np.argmax((bone + 1) * np.exp(-0.5 * ((columns - middle) / 14) ** 2)))


def _lung_cores(hu: np.ndarray, cores: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Return the largest core of an air space that is like lung, and the others like it at the same height."""
    labels, sizes = components(cores)
    boxes = ndimage.find_objects(labels)
    large = np.flatnonzero(sizes >= max(0.04 * sizes.max(), _LEAST_LUNG_VOXELS / 4)).tolist()
    heights = {
        label: boxes[label - 1][0] for label in large if _is_lung_like(hu, labels, label, boxes[label - 1], body)
    }
    if not heights or sizes[list(heights)].max() < _LEAST_LUNG_VOXELS:
        raise InputError(NO_LUNGS)
    chest = heights[max(heights, key=sizes.take)]
    low, high = np.interp([0.4, 0.8], [0, 1], [chest.start, chest.stop])
    lungs = np.zeros_like(cores)
    for label, height in heights.items():
        if height.stop > low and height.start < high:
            lungs[boxes[label - 1]] |= labels[boxes[label - 1]] == label
    return lungs


def _bowel_gas(hu: np.ndarray, cores: np.ndarray, lung_hu: float) -> np.ndarray:
    """Return the empty pockets below the middle of the lungs and apart from their cores, with their blurred walls."""
    chest = bounding_box(cores)[0]
    below = slice((chest.start + chest.stop) // 2)
    empty, lung = hu[below] < _GAS_HU, cores[below]
    if lung_hu > _EMPHYSEMA_HU:  # Then no thick part of a lung is empty, and one that is lies under a thin diaphragm.
        pockets = erode(hu[below] < EMPTY_HU, 2)
        if pockets.any():
            pockets &= ~connected_to(pockets, pockets & (np.arange(len(pockets)) == len(pockets) - 1)[:, None, None])
            lung = lung & ~dilate(dilate(pockets, 6) & empty, 2)
    gas, beside_lung = np.zeros_like(cores), dilate(lung, 2)
    gas[below] = dilate(empty & ~beside_lung, 3) & ~beside_lung
    return gas


def _is_lung_like(hu: np.ndarray, labels: np.ndarray, label: int, box: Box, body: np.ndarray) -> bool:
    """Lung is threaded with vessels, where gas is empty; and it lies against the body, where a mattress does not."""
    box = widened(box, 3, labels.shape)
    core = labels[box] == label
    deep = hu[box][erode(core)][::7]
    shell = dilate(core, 3) & ~dilate(core, 2)
    if not deep.size or body[box][shell].mean() <= 0.5:
        return False
    if np.percentile(deep, 90) > -950:
        return True
    # Severe emphysema is as dark as gas, but large vessels still cross it.
    return bool(core.sum() > _EMPHYSEMA_VOXELS and np.mean(hu[box][erode(closed(core, 2), 4)] > -800) > 0.01)


def _drop_sliver(labels: np.ndarray) -> None:
    """A sliver across the midline belongs to the only lung there is."""
    sizes = {side: np.count_nonzero(labels == side) for side in SIDES}
    smaller, larger = sorted(SIDES, key=sizes.__getitem__)
    if sizes[smaller] < 0.03 * sizes[larger]:
        labels[labels == smaller] = larger


def _without_cavities(lung: np.ndarray) -> np.ndarray:
    """Return one lung with its vessels and nodules, so that a profile through it crosses the border once."""
    if lung.any():
        box = bounding_box(lung, 4)
        lung[box] = fill_holes(closed(lung[box], 2))
    return lung
