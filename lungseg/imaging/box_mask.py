"""Masks that are stored only in a box of their grid, so that their cost follows their own size."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.buffers import new_image
from lungseg.imaging.grid import Box, Grid, bounding_box, within
from lungseg.threads import in_slabs


@dataclass(frozen=True, eq=False)
class BoxMask:
    voxels: np.ndarray
    box: Box

    @classmethod
    def of(cls, mask: sitk.Image, grid: Grid, *, may_share: bool = False) -> "BoxMask":
        """Put the voxels other than 0 of a mask with any geometry on ``grid``.

        With ``may_share`` the result can be a view, which is read-only and must not outlive the image.
        """
        own = Grid.of(mask)
        corners = np.rint(grid.to_indices(own.outer_corners_lps) + 0.5).astype(int)
        starts = np.clip(corners.min(axis=0), 0, np.array(grid.shape) - 1)
        box = tuple(map(slice, starts.tolist(), np.clip(corners.max(axis=0), starts + 1, grid.shape).tolist()))
        part = grid.cropped(box)
        voxels = sitk.GetArrayViewFromImage(mask) if part.matches(own) else part.read(mask)
        is_shared = may_share and voxels.dtype == np.uint8 and voxels.max() <= 1
        return cls(voxels.view(bool) if is_shared else voxels != 0, box)

    @classmethod
    def union(cls, masks: Sequence["BoxMask"]) -> "BoxMask":
        union = _empty_around(masks)
        for mask in masks:
            union.add(mask)
        return union

    @classmethod
    def on_one_box(cls, masks: Sequence["BoxMask"]) -> list["BoxMask"]:
        """Return a copy of each mask on the box that holds them all."""
        return [cls.union([_empty_around(masks), mask]) for mask in masks]

    def tight(self) -> "BoxMask":
        """Return a copy without empty margins. The mask must not be empty."""
        inner = bounding_box(self.voxels)
        return BoxMask(self.voxels[inner].copy(), within(self.box, inner))

    @cached_property
    def digest(self) -> int:
        """A checksum of the voxels, whatever the box. The mask must be neither empty nor changed afterwards."""
        inner = bounding_box(self.voxels)
        bounds = [(int(each.start), int(each.stop)) for each in within(self.box, inner)]
        return zlib.crc32(np.packbits(self.voxels[inner]).tobytes(), zlib.crc32(repr(bounds).encode()))

    def is_same(self, other: "BoxMask") -> bool:
        """Tell whether both have the same box and voxels."""
        return self is other or (self.box == other.box and all(map(np.array_equal, self.voxels, other.voxels)))

    def add(self, other: "BoxMask") -> None:
        mine, theirs = self.overlap(other)
        mine |= theirs

    def remove(self, other: "BoxMask") -> None:
        mine, theirs = self.overlap(other)
        np.greater(mine, theirs, out=mine)

    def overlap(self, other: "BoxMask") -> tuple[np.ndarray, np.ndarray]:
        """Return views of the voxels of both masks where their boxes meet."""
        starts = [max(a.start, b.start) for a, b in zip(self.box, other.box, strict=True)]
        stops = [max(min(a.stop, b.stop), start) for a, b, start in zip(self.box, other.box, starts, strict=True)]
        mine, theirs = (
            mask.voxels[
                *(slice(a - axis.start, b - axis.start) for a, b, axis in zip(starts, stops, mask.box, strict=True))
            ]
            for mask in (self, other)
        )
        return mine, theirs

    def to_image(self, grid: Grid) -> sitk.Image:
        return grid.cropped(self.box).to_image(self.voxels)


def label_map(masks: Mapping[int, BoxMask], grid: Grid) -> sitk.Image:
    """Paint masks that do not overlap, each with its value, on the whole grid."""
    result, voxels = new_image(grid.shape, np.uint8)
    for value, mask in masks.items():
        in_slabs(partial(_paint, voxels[mask.box], mask.voxels.view(np.uint8), np.uint8(value)), mask.voxels, 2**19)
    return grid.place(result)


def moved_to(grid: Grid, masks: Mapping[str, BoxMask], own: Grid) -> dict[str, BoxMask]:
    """Return masks of the grid ``own`` on another grid, without those that are empty there."""
    moved = {key: BoxMask.of(mask.to_image(own), grid) for key, mask in masks.items()}
    return {key: mask for key, mask in moved.items() if mask.voxels.any()}


def read_masks(masks: Iterable[BoxMask | None], own: Grid, grid: Grid) -> np.ndarray:
    """Return the union of masks of the grid ``own`` at the voxels of ``grid``."""
    union, corners = np.zeros(grid.shape, bool), own.to_indices(grid.corners_lps)
    low, high = corners.min(axis=0) - 1, corners.max(axis=0) + 1
    for mask in filter(None, masks):
        if all(side.start <= b and a <= side.stop for side, a, b in zip(mask.box, low, high, strict=True)):
            union |= grid.read_mask(mask.voxels, own.cropped(mask.box))
    return union


def _paint(canvas: np.ndarray, mask: np.ndarray, value: np.uint8, some: slice) -> None:
    canvas[some] += mask[some] * value


def _empty_around(masks: Sequence[BoxMask]) -> BoxMask:
    axes = zip(*(mask.box for mask in masks), strict=True)
    box = tuple(slice(min(one.start for one in axis), max(one.stop for one in axis)) for axis in axes)
    return BoxMask(np.zeros([axis.stop - axis.start for axis in box], bool), box)
