"""What the U-Net sees: 32 cells a side around a centre, at a scale that suits the lesion.

The cells grow towards the edge, which buys context. A 5 mm nodule, a 10 cm mass and a rat's nodule look alike in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg.imaging.hounsfield import clean_hu
from lungseg.imaging.resample import resample
from lungseg.nodules.crop import UprightScan

SIDE = 32  # The networks were trained on this many cells.
LESION_RADIUS = 9.0  # In units of the scale. A lesion then fills half of the view's side.
_FINEST_SCALE_PIXELS = 0.5  # A closer view would show no more.
_FADE_PIXELS = 3.0  # Beyond the end of a scan, small things fade over this distance.
_WALL_PIXELS = 17  # What is wider is a wall, and goes on.
_STEPS = np.arange(-SIDE, 2 * SIDE) - (SIDE - 1) / 2
_FAR_OFFSETS = _STEPS * (1 + 0.55 * (2 * _STEPS / (SIDE - 1)) ** 2)
"""The distances of the cells from the centre, in units of the scale, continued for a side's length either way."""
_OFFSETS = _FAR_OFFSETS[SIDE:-SIDE]
_WIDTHS = np.gradient(_OFFSETS)
POSITIONS = np.stack(np.meshgrid(_OFFSETS, _OFFSETS, _OFFSETS, indexing="ij"), axis=-1)
VOLUMES = np.einsum("i,j,k->ijk", _WIDTHS, _WIDTHS, _WIDTHS)


@dataclass(frozen=True, eq=False)
class View:
    centre_mm: np.ndarray
    scale_mm: float

    @classmethod
    def fitting(cls, points_mm: np.ndarray, weights: np.ndarray | None, pixel_mm: float) -> "View":
        """Return the view that suits a lesion made of these points."""
        centre = np.average(points_mm, axis=0, weights=weights)
        offsets = points_mm - centre
        shares = np.full(len(offsets), 1 / len(offsets)) if weights is None else weights / weights.sum()
        variance = np.linalg.eigvalsh((offsets.T * shares) @ offsets)[-1]
        return cls.of_ball(centre, float(np.sqrt(5 * variance)), pixel_mm)

    @classmethod
    def of_ball(cls, centre_mm: np.ndarray, radius_mm: float, pixel_mm: float) -> "View":
        """Return the view that suits a round lesion."""
        return cls(centre_mm, max(radius_mm / LESION_RADIUS, _FINEST_SCALE_PIXELS * pixel_mm))

    def zoomed_out(self, factor: float) -> "View":
        return View(self.centre_mm, factor * self.scale_mm)

    def cells(self, points_mm: np.ndarray) -> np.ndarray:
        """Return positions as fractional indices of the view. They may lie outside it."""
        offsets = (points_mm - self.centre_mm) / self.scale_mm
        return np.interp(offsets, _FAR_OFFSETS, np.arange(-SIDE, 2 * SIDE)).astype(np.float32)

    @property
    def axes_mm(self) -> np.ndarray:
        """The positions of the cells along each axis."""
        return self.centre_mm[:, None] + self.scale_mm * _OFFSETS

    def read(self, scan: UprightScan) -> np.ndarray:
        """Return the scan's grey values in this view."""
        box = scan.box_around(self.centre_mm, (_OFFSETS[-1] + _WIDTHS[-1]) * self.scale_mm)
        strides = np.maximum(1, (0.5 * self.scale_mm / scan.spacing_mm).astype(int))
        hu = clean_hu(scan.voxels[tuple(slice(a.start, a.stop, step) for a, step in zip(box, strides, strict=True))])
        spacing_mm = scan.spacing_mm * strides
        hu, below = continued(hu, spacing_mm, box[0].start == 0, box[0].stop == len(scan.voxels))
        return self.sample(hu, scan.corner_mm(box) - (below * spacing_mm[0], 0, 0), spacing_mm)

    def sample(self, array: np.ndarray, corner_mm: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
        scales = self.scale_mm / spacing_mm
        centres = ((self.centre_mm - corner_mm) / spacing_mm)[:, None] + scales[:, None] * _OFFSETS
        return resample(array, centres, scales[:, None] * _WIDTHS)

    def spread(self, array: np.ndarray, positions_mm: Sequence[np.ndarray]) -> np.ndarray:
        """Return an array of this view, interpolated at the given positions along each axis."""
        offsets = [(each - centre) / self.scale_mm for each, centre in zip(positions_mm, self.centre_mm, strict=True)]
        return resample(array, [np.interp(each, _OFFSETS, np.arange(SIDE)) for each in offsets])


def continued(hu: np.ndarray, spacing_mm: np.ndarray, below: bool, above: bool) -> tuple[np.ndarray, int]:
    """Add slices where a scan ends, in which small things fade and walls go on; and how many went below.

    Repeating the last slice would turn a nodule into a column, and a constant would show where the scan was cropped.
    """
    count = max(1, round(_FADE_PIXELS * spacing_mm[1] / spacing_mm[0]))
    shares = np.linspace(0, 1, count + 1, dtype=np.float32)[1:, None, None]

    def faded(layer: np.ndarray) -> np.ndarray:
        walls = ndimage.grey_opening(ndimage.uniform_filter(layer, 3), _WALL_PIXELS, mode="nearest")
        return layer + shares * (np.minimum(ndimage.uniform_filter(walls, 3) + 40, 60) - layer)

    parts = [faded(hu[0])[::-1]] if below else []
    return np.concatenate([*parts, hu, *([faded(hu[-1])] if above else [])]), count * below
