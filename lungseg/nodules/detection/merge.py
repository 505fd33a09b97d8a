"""One candidate for each lesion. Every bulge of a large or lumpy lesion looks like a small nodule of its own."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from lungseg.imaging.hounsfield import LUNG_HU, SOFT_TISSUE_HU
from lungseg.nodules.detection.candidates import Spots

_APART_RADII = 1.3
_APART_MM = 4.0
_JOINED_RADII, _JOINED_MM = 2.0, 4.0
_DEEPEST_DIP = 0.75
"""The least share of the fainter spot's contrast that the way between two spots of one lesion keeps."""
_WAY = np.linspace(0, 1, 16)


def lesions(hu: np.ndarray, spots: Spots, scores: np.ndarray) -> Iterator[tuple[np.ndarray, float, float]]:
    """Yield the centre, radius and score of each lesion, best first.

    A spot absorbs the worse ones that overlap or join it.
    """
    left, centres, radii_mm = np.ones(len(spots), bool), spots.centres, spots.radii_mm
    for best in np.argsort(-scores, kind="stable"):
        if not left[best]:
            continue
        away_mm = np.linalg.norm(centres - centres[best], axis=1)
        joined = left & (away_mm <= _JOINED_RADII * (radii_mm + radii_mm[best]) + _JOINED_MM)
        joined[joined] = _is_joined(hu, centres[best], centres[joined])
        joined[best] = True
        left &= ~joined & (away_mm > np.maximum(_APART_RADII * np.maximum(radii_mm, radii_mm[best]), _APART_MM))
        odds = scores[joined] / (1.01 - scores[joined])
        centre = np.average(centres[joined], axis=0, weights=odds)
        reach_mm = np.linalg.norm(centres[joined] - centre, axis=1) + radii_mm[joined]
        yield centre, float(np.average(reach_mm, weights=odds)), float(scores[best])


def _is_joined(hu: np.ndarray, start: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Tell whether the straight way to each end stays in tissue."""
    ways = start[:, None, None] + (ends - start).T[:, :, None] * _WAY
    contrast = np.minimum(ndimage.map_coordinates(hu, ways, order=1, mode="nearest"), SOFT_TISSUE_HU) - LUNG_HU
    return contrast.min(axis=1) > _DEEPEST_DIP * np.minimum(contrast[:, 0], contrast[:, -1])
