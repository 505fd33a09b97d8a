"""The connected regions of a class in each slice, with the features that the papers classify them by."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg.imaging.masks import erode
from lungseg.nodules.detection.papers.classes import DENSE_CLASS
from lungseg.nodules.detection.volume import Volume

FEATURES = ("area", "perimeter", "eccentricity", "circularity", "mean grey", "grey spread")
"""The FLICM paper names the first three. The mixture paper names none, and gets all."""
SPACING_MM = np.array([2.0, 1.0, 1.0])
_LEAST_AREA_MM2 = 7
_IN_SLICE = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])


@dataclass(frozen=True, eq=False)
class Regions:
    labels: np.ndarray
    """On every second slice of the volume. Region n has the label n + 1."""
    centres: np.ndarray
    """As indices of the volume."""
    features: np.ndarray

    @classmethod
    def of(cls, volume: Volume, method: str) -> "Regions":
        hu = (volume.hu[0:-1:2] + volume.hu[1::2]) / 2
        lungs = volume.lungs.repeat(2, axis=1).repeat(2, axis=2)[: len(hu), : hu.shape[1], : hu.shape[2]]
        dense = DENSE_CLASS[method](hu, erode(lungs, 1, (1, 2)), SPACING_MM)
        labels, count = ndimage.label(dense, _IN_SLICE)
        is_kept = np.bincount(labels[dense], minlength=count + 1) >= _LEAST_AREA_MM2
        labels = (np.cumsum(is_kept, dtype=np.int32) * is_kept).take(labels)
        where = np.nonzero(labels)
        owners, grey = labels[where] - 1, hu[where].astype(float)
        area = np.bincount(owners)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, values) / area

        z, y, x = map(mean, where)
        down, right = where[1] - y[owners], where[2] - x[owners]
        yy, xx, yx = mean(down**2) + 1 / 12, mean(right**2) + 1 / 12, mean(down * right)
        major = (yy + xx) / 2 + np.hypot((yy - xx) / 2, yx)
        perimeter = np.maximum(np.bincount(owners, ~erode(dense, 1, (1, 2))[where]), 1)
        eccentricity = np.sqrt(np.maximum(2 - (yy + xx) / major, 0))
        spread = np.sqrt(np.maximum(mean(grey**2) - mean(grey) ** 2, 0))
        columns = np.log(area), np.log(perimeter), eccentricity, np.log(area / perimeter**2), mean(grey), spread
        return cls(labels, np.column_stack([2 * z + 0.5, y, x]), np.column_stack(columns).astype(np.float32))
