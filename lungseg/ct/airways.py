"""Finding the trachea and main bronchi. Lengths are in working voxels, 2.5 mm in an adult."""

import numpy as np
from scipy import ndimage

from lungseg.imaging.masks import components, connected_to, dilate
from lungseg.imaging.resample import blur
from lungseg.imaging.runs import Runs

_LUMEN_LEVELS_HU = (-750, -825, -880, -930)  # The lumen is grown at ever darker levels, until it no longer leaks.
_TRACHEA_AREA = (6, 130)  # These sections are 7 to 32 mm wide, from a narrowed trachea to a dilated one.
_MOST_VOXELS = 7000  # This is 110 ml. The central airways add under half of it, so more is a leak into the lung.


def find_airways(hu: np.ndarray, air: np.ndarray, midline: float) -> np.ndarray:
    """Return the central airways within ``air``, or nothing if the scan shows no trachea."""
    airways = np.zeros_like(air)
    box = (slice(None), slice(None), slice(max(int(midline) - 28, 0), int(midline) + 29))
    hu, air = hu[box], air[box]
    seeds = find_trachea(air & (hu < _LUMEN_LEVELS_HU[0]), midline - box[2].start)
    if not seeds.any():
        return airways
    central = air & (blur(air, 3.5) < 0.62)
    lumen = seeds
    for level in _LUMEN_LEVELS_HU:
        grown = connected_to(seeds | (central & (hu < level)), seeds)
        if grown.sum() - seeds.sum() < _MOST_VOXELS / 2:
            lumen = grown
            break
    airways[box] = dilate(lumen) & air
    return airways


def find_trachea(lumen: np.ndarray, midline: float) -> np.ndarray:
    """Return the longest upright tube of small round sections near the midline, in the upper part of the air."""
    runs = Runs.of(lumen, by_slice=True)
    sections, count = runs.paint(runs.labels), len(runs.sizes) - 1
    at = np.flatnonzero(lumen)
    label, (_, y, x) = sections.take(at), np.unravel_index(at, lumen.shape)
    area = np.maximum(np.bincount(label, minlength=count + 1), 1)
    mean_y, mean_x = np.bincount(label, y, count + 1) / area, np.bincount(label, x, count + 1) / area
    moment = np.bincount(label, (y - mean_y[label]) ** 2 + (x - mean_x[label]) ** 2, count + 1) / area
    round_enough = moment < 2.2 * area / (2 * np.pi)
    tubular = round_enough & (area >= _TRACHEA_AREA[0]) & (area <= _TRACHEA_AREA[1]) & (np.abs(mean_x - midline) < 16)
    tubes, sizes = components(runs.paint(tubular[runs.labels]))
    if not sizes.any():
        return np.zeros_like(lumen)
    chest_middle = np.average(np.arange(len(lumen)), weights=lumen.sum(axis=(1, 2)))
    lengths = np.array([(z.stop - z.start) * (z.stop > chest_middle) for z, _, _ in ndimage.find_objects(tubes)])
    if lengths.max() < 5:
        return np.zeros_like(lumen)
    return tubes == lengths.argmax() + 1
