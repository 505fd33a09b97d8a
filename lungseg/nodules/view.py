"""What the U-Net sees: 24 voxels a side around a centre, at a scale that suits the lesion.

The voxels grow towards the edge, which buys context. A 5 mm nodule, a 10 cm mass and a rat's nodule look alike in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg.imaging.hounsfield import clean_hu
from lungseg.imaging.resample import resample
from lungseg.nodules.crop import UprightScan

SIDE = 24
CHANNELS = ("lung window", "tissue window", "contrast", "darkest on ray", "radius", "slice step", "pixel step")
LESION_RADIUS = 6.5
"""In units of the scale."""
FINEST_STEP = 1 / 3.5
"""Detail below this share of the scale is not used."""

_STEPS = np.arange(SIDE) - (SIDE - 1) / 2
_OFFSETS = _STEPS * (1 + 0.55 * (_STEPS / _STEPS[-1]) ** 2)
_WIDTHS = np.gradient(_OFFSETS)
_CELLS = np.stack(np.meshgrid(_STEPS, _STEPS, _STEPS, indexing="ij"))
_RAYS = np.array(
    [
        np.ravel_multi_index(tuple((_CELLS * share + SIDE / 2).astype(int)), (SIDE,) * 3)
        for share in (0.2, 0.35, 0.5, 0.62, 0.74, 0.87, 1.0)
    ]
)
_FADE_PIXELS = 3.0
_WALL_PIXELS = 17
RADIUS = np.linalg.norm(_CELLS, axis=0).astype(np.float32)
POSITIONS = np.stack(np.meshgrid(_OFFSETS, _OFFSETS, _OFFSETS, indexing="ij"), axis=-1)
VOLUMES = np.einsum("i,j,k->ijk", _WIDTHS, _WIDTHS, _WIDTHS)
MIDDLE = (slice(SIDE // 2 - 2, SIDE // 2 + 2),) * 3


@dataclass(frozen=True, eq=False)
class View:
    centre_mm: np.ndarray
    scale_mm: float

    @classmethod
    def fitting(cls, points_mm: np.ndarray, weights: np.ndarray | None, pixel_mm: float) -> "View":
        """The view that suits a lesion made of these points."""
        centre = np.average(points_mm, axis=0, weights=weights)
        offsets = points_mm - centre
        shares = np.full(len(offsets), 1 / len(offsets)) if weights is None else weights / weights.sum()
        variance = np.linalg.eigvalsh((offsets.T * shares) @ offsets)[-1]
        return cls(centre, max(float(np.sqrt(5 * variance)) / LESION_RADIUS, 0.6 * pixel_mm))

    def read(self, scan: UprightScan) -> np.ndarray:
        """The scan's grey values in this view."""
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
        """An array of this view, interpolated at the given positions along each axis."""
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


def channels(hu: np.ndarray, spacing_mm: np.ndarray, scale_mm: float) -> np.ndarray:
    """The network's input for the grey values of a view."""
    lung = (np.clip(hu, -1024, 150) + 500) / 400
    background = np.partition(lung[::2, ::2, ::2].ravel(), 250)[250]
    contrast = max(np.sort(lung[MIDDLE], axis=None)[-8] - background, 0.3)
    steps = np.log(np.clip(spacing_mm / scale_mm, FINEST_STEP, 6.0))
    result = np.empty((SIDE, SIDE, SIDE, len(CHANNELS)), np.float32)
    result[..., 0] = lung
    result[..., 1] = np.clip(hu, -150, 450) / 200 + 0.5
    result[..., 2] = np.minimum((lung - background) / contrast, 1.5) * 2 - 1
    result[..., 3] = result[..., 2].ravel().take(_RAYS).min(axis=0)
    result[..., 4] = RADIUS / 4 - 2
    result[..., 5:] = steps[0], steps[1:].mean()
    return result
