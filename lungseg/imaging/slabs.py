"""From outlines on single planes, as DICOM stores them, to masks with a volume.

A plane stands for a slab. Files seldom state its thickness rightly, so it is worked out from the neighbouring planes
and from the slices of the scan.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid

_THICKEST_SLICE_MM = 10.1  # CT slices are at most 10 mm thick.
_SAME_PLANE_PIXELS = 0.1  # Writers round a plane's depth by less.
_ON_SLICE_MM, _ON_SLICE_STEPS = 0.15, 0.2
GAP_RATIO = 1.5  # A missing slice doubles a step, and rounding changes it little.
_VOLUME_TOLERANCE = 0.05  # A smaller error is not worth moving voxels for.
_SUBSLICES, _MOST_SUBDIVIDED_VOXELS = 10, 2_000_000  # A larger structure spans enough slices to come out right.


@dataclass(frozen=True, eq=False)
class Plane:
    """The pixels of the structure ``number`` on a grid that is one slice deep."""

    number: int
    pixels: np.ndarray
    grid: Grid


@dataclass(frozen=True, eq=False)
class Drawing:
    """What is known of the slices on which parallel planes were drawn."""

    are_contours: bool
    """Contours may skip slices that they are meant to cover, which the frames of a segmentation do not."""
    stated_mm: float | None = None
    """The spacing or the thickness that the file states."""
    scan_slices_mm: np.ndarray | None = None
    """The depths of the scan's own slices along the planes' normal, in rising order."""
    is_on_scan: bool = False
    """Whether the file names that scan as its source."""


def levels_of(depths_mm: Sequence[float], pixel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the depths that differ by more than rounding, in rising order, and the index of each given one there."""
    distinct, places = np.unique(depths_mm, return_inverse=True)
    is_first = np.diff(distinct, prepend=-np.inf) > _SAME_PLANE_PIXELS * pixel_mm
    return distinct[is_first], (np.cumsum(is_first) - 1)[places]


class Stack:
    """Parallel planes, each with the thickness that it stands for.

    Attributes
    ----------
    slabs
        The planes that are not empty, each on a grid as thick as its slab.
    gapped
        The numbers of the structures that seem to lack an outline between two others.
    is_guessed
        Whether nothing told how thick the planes are.
    """

    def __init__(self, planes: Sequence[Plane], drawing: Drawing) -> None:
        self._drawing, self._first = drawing, planes[0].grid
        self._normal = self._first.axes_lps[0]
        depths = [each.grid.origin_lps @ self._normal for each in planes]
        self._depths, levels = levels_of(depths, self._first.spacing_mm[1:].min())
        self._slices, self._slice_reach = self._on_scan()
        structures: dict[int, dict[int, list[Plane]]] = defaultdict(lambda: defaultdict(list))
        for level, plane in sorted(zip(levels.tolist(), planes, strict=True), key=lambda pair: pair[0]):
            if plane.pixels.any():
                structures[plane.number][level].append(plane)
        overlaps = {number: self._overlaps(own) for number, own in structures.items()}
        joins = self._joins({number: np.array(list(own)) for number, own in structures.items()}, overlaps)
        joined_mm = [mm for number, own in structures.items() for mm in np.diff(self._depths[list(own)])[joins[number]]]
        self._usual_mm = float(np.median(joined_mm)) if joined_mm else drawing.stated_mm
        self.is_guessed = self._usual_mm is None and bool(np.isnan(self._slices).any())
        self.gapped = [number for number in structures if ((overlaps[number] > 0.5) & ~joins[number]).any()]
        self.slabs = [slab for number, own in structures.items() for slab in self._thickened(own, joins[number])]

    def own_grid(self) -> Grid:
        """Return a grid of one slice, whose spacing is that of the thinnest slabs."""
        if not self.slabs:
            return self._first
        thicknesses = np.array([each.grid.spacing_mm[0] for each in self.slabs])
        step_mm = float(np.median(thicknesses[thicknesses < GAP_RATIO * thicknesses.min()]))
        counts = np.diff(self._depths) / step_mm
        if len(counts) and (np.abs(counts - np.rint(counts)) < _ON_SLICE_STEPS).all() and counts.sum() > 0.5:
            step_mm = np.ptp(self._depths) / np.rint(counts).sum()  # Even slices differ only by rounding.
        return replace(self._first, spacing_mm=np.array([step_mm, *self._first.spacing_mm[1:]]))

    def _on_scan(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the scan's slice at each level, or NaN, and how far the nearest slice reaches down and up."""
        slices = self._drawing.scan_slices_mm
        if slices is None or len(slices) < 2:
            return np.full(len(self._depths), np.nan), np.full((len(self._depths), 2), self._first.spacing_mm[0] / 2)
        nearest = np.searchsorted((slices[1:] + slices[:-1]) / 2, self._depths)
        steps = np.pad(np.diff(slices), 1, mode="edge")
        is_on = np.abs(slices[nearest] - self._depths) <= min(_ON_SLICE_MM, _ON_SLICE_STEPS * steps.min())
        return np.where(is_on, nearest, np.nan), np.column_stack([steps[nearest], steps[nearest + 1]]) / 2

    def _overlaps(self, own: dict[int, list[Plane]]) -> np.ndarray:
        """Return the share of the larger that each two successive outlines have in common, or 0 if far apart."""
        masks = [BoxMask.union([self._flat(each) for each in planes]) for planes in own.values()]
        sizes = np.array([np.count_nonzero(each.voxels) for each in masks])
        shared = [np.count_nonzero(np.logical_and(*a.overlap(b))) for a, b in pairwise(masks)]
        return shared / np.maximum(sizes[1:], sizes[:-1]) * (np.diff(self._depths[list(own)]) < _THICKEST_SLICE_MM)

    def _flat(self, plane: Plane) -> BoxMask:
        corner = np.rint(self._first.to_indices(plane.grid.origin_lps)[1:]).astype(int)
        return BoxMask(plane.pixels, tuple(map(slice, corner.tolist(), (corner + plane.pixels.shape).tolist())))

    def _joins(self, levels: dict[int, np.ndarray], overlaps: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        """Tell for each two successive outlines of each structure whether it goes on between them.

        It does between neighbouring slices of the scan. Otherwise the outlines must overlap, and lie as near as any in
        the file, or as near as the two before or after them.
        """
        drawing, steps = self._drawing, {number: np.diff(self._depths[own]) for number, own in levels.items()}
        adjacent = {number: np.diff(self._slices[own]) == 1 for number, own in levels.items()}
        if drawing.is_on_scan and not drawing.are_contours and not np.isnan(self._slices).any():
            return adjacent
        near_mm = [mm for number in levels for mm in steps[number][adjacent[number] | (overlaps[number] > 0)]]
        least_mm = min([*near_mm, drawing.stated_mm or np.inf])
        joins = {}
        for number, own in levels.items():
            are_next = np.diff(own) == 1
            is_even = np.pad(np.isclose(steps[number][1:], steps[number][:-1], rtol=0.1), 1)
            is_in_run = (is_even[1:] | is_even[:-1])[: len(are_next)] & (are_next | drawing.are_contours)
            is_near = are_next & (steps[number] < GAP_RATIO * least_mm)
            joins[number] = adjacent[number] | ((overlaps[number] > 0) & (is_near | is_in_run))
        return joins

    def _thickened(self, own: dict[int, list[Plane]], joins: np.ndarray) -> list[Plane]:
        """Let each plane reach halfway to those that it is joined to, and otherwise as far as its slice does."""
        levels = list(own)
        halves = np.pad(np.diff(self._depths[levels]) / 2, 1, constant_values=np.inf)
        joins, skips = np.pad(joins, 1), np.pad(np.diff(self._slices[levels]) != 1, 1)
        has_scan_steps = self._drawing.is_on_scan or (np.diff(self._slices) == 1).any()
        slabs = []
        for index, level in enumerate(levels):
            sides = slice(index, index + 2)
            is_on_slice, is_coarse = not np.isnan(self._slices[level]), (joins[sides] & skips[sides]).any()
            if is_coarse and not (is_on_slice and self._drawing.is_on_scan):
                free = halves[sides][joins[sides]].min()
            elif self._usual_mm is None or (is_on_slice and has_scan_steps):
                free = self._slice_reach[level]
            else:
                free = self._usual_mm / 2
            below, above = np.where(joins[sides], halves[sides], np.minimum(halves[sides], free))
            for plane in own[level]:
                grid = plane.grid
                shift_mm = self._depths[level] + (above - below) / 2 - grid.origin_lps @ self._normal
                spacing_mm = np.array([below + above, *grid.spacing_mm[1:]])
                grid = replace(grid, origin_lps=grid.origin_lps + shift_mm * self._normal, spacing_mm=spacing_mm)
                slabs.append(replace(plane, grid=grid))
        return slabs


def extent_of(slab: Plane) -> Grid:
    """Return a grid whose corner voxels lie just inside the two faces of a slab."""
    grid = slab.grid
    origin_lps, spacing_mm = grid.to_lps(np.array([-0.4, 0, 0])), grid.spacing_mm * (0.8, 1, 1)
    return Grid((2, *grid.shape[1:]), origin_lps, spacing_mm, grid.axes_lps)


def mask_of(slabs: Sequence[Plane], grid: Grid) -> BoxMask:
    """Return the voxels whose centres lie in the slabs of one structure.

    Where those would misstate its volume, as when it lies between two thick slices, it gets the voxels that it fills
    most, up to its volume.
    """
    mask = _sampled(slabs, grid)
    expected = sum(np.count_nonzero(each.pixels) * each.grid.voxel_mm3 for each in slabs) / grid.voxel_mm3
    is_right = abs(np.count_nonzero(mask.voxels) - expected) <= _VOLUME_TOLERANCE * expected
    if is_right or mask.voxels.size > _MOST_SUBDIVIDED_VOXELS:
        return mask
    axis = int(np.abs(grid.axes_lps @ slabs[0].grid.axes_lps[0]).argmax())
    box = tuple(
        slice(max(side.start - 1, 0), min(side.stop + 1, size)) for side, size in zip(mask.box, grid.shape, strict=True)
    )
    part = grid.cropped(box)
    filling = BoxMask(np.zeros(part.shape, np.uint8), tuple(slice(0, size) for size in part.shape))
    for offset in (np.arange(_SUBSLICES) + 0.5) / _SUBSLICES - 0.5:
        canvas, voxels = filling.overlap(
            _sampled(slabs, replace(part, origin_lps=part.to_lps(offset * np.eye(3)[axis])))
        )
        canvas += voxels
    # Among voxels that are filled alike, those deep inside their slice come first.
    inside = np.moveaxis(filling.voxels > 0, axis, 0)
    depths = np.stack([ndimage.distance_transform_edt(each) for each in inside], axis)
    order = np.lexsort((depths.ravel(), filling.voxels.ravel()))[::-1]
    chosen = np.zeros(part.shape, bool)
    chosen.flat[order[: round(filling.voxels.sum() / _SUBSLICES)]] = True
    return BoxMask(chosen, box)


def _sampled(slabs: Sequence[Plane], grid: Grid) -> BoxMask:
    # A voxel midway between two planes must fall into one of them.
    nudge = slabs[0].grid.axes_lps[0] * grid.spacing_mm.min() / 100
    grids = (replace(each.grid, origin_lps=each.grid.origin_lps + nudge) for each in slabs)
    images = (own.to_image(each.pixels[None]) for each, own in zip(slabs, grids, strict=True))
    return BoxMask.union([BoxMask.of(each, grid) for each in images])
