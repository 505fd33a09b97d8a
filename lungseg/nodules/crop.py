"""Small boxes of a scan, turned so that their axes are those nearest to the patient's (z, y, x)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.grid import Box, Grid


@dataclass(frozen=True, eq=False)
class UprightScan:
    """A view of an image's voxels that is the same however the file orders and flips its axes.

    Positions in it are (z, y, x) millimetres from its first voxel, along its own axes.
    """

    image: sitk.Image
    grid: Grid
    order: tuple[int, ...]
    flips: Box
    voxels: np.ndarray

    @classmethod
    def of(cls, image: sitk.Image) -> "UprightScan":
        grid, order, flips = Grid.of(image).upright()
        return cls(image, grid, order, flips, sitk.GetArrayViewFromImage(image).transpose(order)[flips])

    @property
    def spacing_mm(self) -> np.ndarray:
        return self.grid.spacing_mm

    @property
    def pixel_mm(self) -> float:
        return float(np.sqrt(self.spacing_mm[1:].prod()))

    def to_lps(self, positions_mm: np.ndarray) -> np.ndarray:
        return self.grid.to_lps(positions_mm / self.spacing_mm)

    def from_lps(self, points_lps: np.ndarray | Sequence[float]) -> np.ndarray:
        return self.grid.to_indices(points_lps) * self.spacing_mm

    def index_of(self, position_mm: np.ndarray) -> tuple[int, ...]:
        return tuple(np.clip(np.rint(position_mm / self.spacing_mm).astype(int), 0, np.array(self.voxels.shape) - 1))

    def indices_at(self, position_mm: np.ndarray) -> set[tuple[int, ...]]:
        """Return the voxel that holds a position or, on a face between voxels, each one that a program may round to."""
        nudges_mm = (np.array(list(np.ndindex(2, 2, 2))) - 0.5) * 2e-3 * self.spacing_mm
        return {self.index_of(position_mm + nudge_mm) for nudge_mm in nudges_mm}

    def box_around(self, centre_mm: np.ndarray, reach_mm: np.ndarray | float) -> Box:
        """Return the voxels within ``reach_mm`` along each axis, as far as the scan has them. It is never empty."""
        last = np.array(self.voxels.shape) - 1
        starts = np.clip(np.floor((centre_mm - reach_mm) / self.spacing_mm + 1e-4), 0, last)
        stops = np.clip(np.ceil((centre_mm + reach_mm) / self.spacing_mm - 1e-4), 0, last) + 1
        return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))

    def corner_mm(self, box: Box) -> np.ndarray:
        return np.array([axis.start for axis in box]) * self.spacing_mm

    def upright(self, array: np.ndarray) -> np.ndarray:
        """Turn an array that is ordered like the image's voxels as they were turned."""
        return array.transpose(self.order)[self.flips]

    def to_image(self, array: np.ndarray, box: Box) -> sitk.Image:
        """Return an array that fills ``box`` as a box of the image's own grid."""
        sides = [
            slice(size - side.stop, size - side.start) if flip.step < 0 else side
            for flip, side, size in zip(self.flips, box, self.voxels.shape, strict=True)
        ]
        back = np.argsort(self.order)
        stored = np.ascontiguousarray(array[self.flips].transpose(back))
        return Grid.of(self.image).cropped(tuple(sides[axis] for axis in back)).to_image(stored)

    def sample(self, labels: sitk.Image, box: Box) -> np.ndarray:
        """Return a label map on any grid at the voxels of ``box``."""
        return self.grid.cropped(box).read(labels)
