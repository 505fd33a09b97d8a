"""Masks and points on the slices of a DICOM series as it is stored, which may be tilted or unevenly spaced."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.dicom_image import TOLERANCE_VOXELS
from lungseg.imaging.dicom_series import Series
from lungseg.imaging.grid import Grid, Point


class Slices:
    """The frames of a stack. Indices are (frame, row, column)."""

    def __init__(self, series: Series) -> None:
        self.positions_lps = np.array([frame.position_lps for frame in series.frames])
        count, offsets_mm = len(series.frames), series.offsets_mm[:, ::-1]
        spacing_mm = np.array([offsets_mm[-1, 0] / (count - 1), *series.layout.spacing_mm[::-1]])
        self.grid = Grid(
            (count, *series.layout.size[::-1]), self.positions_lps[0], spacing_mm, series.layout.axes.T[::-1]
        )
        misfit = offsets_mm / spacing_mm - np.outer(np.arange(count), (1, 0, 0))
        self._is_regular = np.abs(misfit).max() <= TOLERANCE_VOXELS

    def mask(self, image: sitk.Image, *, may_share: bool = False) -> BoxMask:
        """Return the pixels of the frames that lie in a mask on any grid."""
        if self._is_regular:
            return BoxMask.of(image, self.grid, may_share=may_share)
        parts: list[BoxMask] = []
        for frame, position in enumerate(self.positions_lps):
            part = BoxMask.of(image, replace(self.grid, shape=(1, *self.grid.shape[1:]), origin_lps=position))
            if part.voxels.any() or not parts:
                parts.append(BoxMask(part.voxels, (slice(frame, frame + 1), *part.box[1:])))
        return BoxMask.union(parts)

    def to_lps(self, frame: int | np.ndarray, rows_and_columns: np.ndarray) -> np.ndarray:
        return self.positions_lps[frame] + (rows_and_columns * self.grid.spacing_mm[1:]) @ self.grid.axes_lps[1:]

    def locate(self, point_lps: Point) -> tuple[int, np.ndarray]:
        """Return the frame nearest to a point, and the point's fractional row and column in it."""
        offsets_mm = (np.array(point_lps) - self.positions_lps) @ self.grid.axes_lps.T
        frame = int(np.abs(offsets_mm[:, 0]).argmin())
        return frame, offsets_mm[frame, 1:] / self.grid.spacing_mm[1:]
