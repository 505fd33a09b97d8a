"""An outline together with the grey values around it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from lungseg.imaging.grid import Box, bounding_box
from lungseg.imaging.hounsfield import clean_hu
from lungseg.imaging.masks import dilate
from lungseg.imaging.resample import blur
from lungseg.nodules.crop import UprightScan

_SURROUND_MM = 12.0  # The margin's features and the test for pleural contact read this far.
_WIDE_SLICES = 6  # About so many sections describe a margin, which bounds the work on a mass.


@dataclass(frozen=True, eq=False)
class Lesion:
    """``hu`` and ``mask`` fill ``box`` of the scan, which leaves a margin around the mask."""

    scan: UprightScan
    box: Box
    hu: np.ndarray
    mask: np.ndarray

    @classmethod
    def of(cls, scan: UprightScan, box: Box, mask: np.ndarray) -> "Lesion":
        """Make a lesion from a mask that is not empty and fills any box."""
        tight = bounding_box(mask)
        first = np.array([outer.start + inner.start for outer, inner in zip(box, tight, strict=True)])
        half = (np.array(mask[tight].shape) - 1) / 2
        margin_mm = np.maximum(min(_SURROUND_MM, 30 * scan.pixel_mm), scan.spacing_mm)
        wide = scan.box_around((first + half) * scan.spacing_mm, half * scan.spacing_mm + margin_mm)
        placed = np.zeros(scan.voxels[wide].shape, bool)
        starts = first - [axis.start for axis in wide]
        placed[tuple(map(slice, starts, starts + mask[tight].shape))] = mask[tight]
        return cls(scan, wide, clean_hu(scan.voxels[wide]), placed)

    @property
    def spacing_mm(self) -> np.ndarray:
        return self.scan.spacing_mm

    @cached_property
    def values_hu(self) -> np.ndarray:
        return self.hu[self.mask]

    @cached_property
    def volume_mm3(self) -> float:
        return len(self.values_hu) * self.scan.grid.voxel_mm3

    @cached_property
    def radius_mm(self) -> float:
        """The radius of the ball with the same volume."""
        return float((3 * self.volume_mm3 / (4 * np.pi)) ** (1 / 3))

    @cached_property
    def centre_mm(self) -> np.ndarray:
        """The centre of mass, from the first voxel of the box."""
        counts = [np.count_nonzero(self.mask, axis=others) for others in ((1, 2), (0, 2), (0, 1))]
        return np.array([count @ np.arange(len(count)) / count.sum() for count in counts]) * self.spacing_mm

    @cached_property
    def smooth_hu(self) -> np.ndarray:
        """The grey values with less noise. Slices are not mixed."""
        return ndimage.gaussian_filter(self.hu, 0.7, axes=(1, 2), radius=1)

    @cached_property
    def core(self) -> np.ndarray:
        """The voxels away from the border, which share least with the lung. Never empty."""
        depth = blur(self.mask, 1.0 + 0.1 * self.radius_mm / self.scan.pixel_mm)
        return self.mask & (depth >= np.percentile(depth[self.mask], 60) - 1e-3)

    @cached_property
    def wide_slices(self) -> np.ndarray:
        """A few of the slices with at least half of the largest section. They cut the border squarely."""
        areas = np.count_nonzero(self.mask, axis=(1, 2))
        layers = np.flatnonzero(areas >= areas.max() / 2)
        return layers[:: max(1, len(layers) // _WIDE_SLICES)]

    def grown(self, distance_mm: float, mask: np.ndarray | None = None) -> np.ndarray:
        """Return the mask, or another on the same box, widened by about this much and by at least a pixel."""
        slices, pixels = round(distance_mm / self.spacing_mm[0]), max(1, round(distance_mm / self.scan.pixel_mm))
        return dilate(dilate(self.mask if mask is None else mask, slices, (0,)), pixels, (1, 2))

    def to_lps(self, positions_mm: np.ndarray) -> np.ndarray:
        return self.scan.to_lps(positions_mm + self.scan.corner_mm(self.box))
