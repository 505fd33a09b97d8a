"""Reading a volume along rays in evenly spread directions, and morphology over those directions."""

from itertools import combinations, product

import numpy as np
from scipy.spatial import ConvexHull

from lungseg.imaging.interpolation import interpolate
from lungseg.imaging.resample import halve
from lungseg.nodules.detection.candidates import PYRAMID_LEVELS, Spots

_LARGEST_RADIUS_VOXELS = 6.5  # A larger spot is read from coarser voxels, so that its rays miss nothing between them.


def _icosphere() -> np.ndarray:
    """Return 162 unit vectors, of which the first 42 are spread evenly too. Mirroring an axis gives the same set."""
    golden = (1 + np.sqrt(5)) / 2
    points = np.array([np.roll([0, a, b * golden], k) for a, b, k in product((-1, 1), (-1, 1), range(3))])
    for _ in range(2):
        edges = {pair for face in ConvexHull(points).simplices for pair in combinations(sorted(face), 2)}
        points = np.vstack([points, points[np.array(sorted(edges))].sum(axis=1)])
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points.astype(np.float32)


DIRECTIONS = _icosphere()
_COSINES = DIRECTIONS @ DIRECTIONS.T
FEW = 42
OPPOSITE = _COSINES.argmin(axis=1)
_NEAREST = np.argsort(-_COSINES, axis=1, kind="stable")[:, 1:7]
_ADJACENT = np.where(np.take_along_axis(_COSINES, _NEAREST, 1) > 0.92, _NEAREST, _NEAREST[:, :1]).T


def widen(values: np.ndarray, steps: int = 1) -> np.ndarray:
    """Return the largest value within ``steps`` of about 17 degrees."""
    for _ in range(steps):
        values = np.maximum(values, values[_ADJACENT].max(axis=0))
    return values


def without_narrow_peaks(values: np.ndarray, steps: int) -> np.ndarray:
    """Apply a grey opening."""
    return widen(-widen(-values, steps), steps)


class Pyramid:
    """A volume with voxels of 1, 2, 4 and 8 mm. Samples are indexed (shell, direction, candidate)."""

    def __init__(self, hu: np.ndarray) -> None:
        self.levels = [hu]
        while len(self.levels) < PYRAMID_LEVELS:
            self.levels.append(halve(self.levels[-1]))

    def rays(self, spots: Spots, shells: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """``shells`` are distances in radii of each spot."""
        depths = np.clip(np.ceil(np.log2(spots.radii_mm / _LARGEST_RADIUS_VOXELS)), 0, PYRAMID_LEVELS - 1).astype(int)
        rays = np.empty((len(shells), len(directions), len(spots)), np.float32)
        for depth in np.unique(depths):
            same = depths == depth
            distances_mm = np.outer(spots.radii_mm[same], shells)
            rays[..., same] = self.sample(depth, spots.centres[same], distances_mm, directions)
        return rays

    def sample(self, depth: int, centres: np.ndarray, distances_mm: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """``distances_mm`` has a row for each centre."""
        points = directions.T[:, None, :, None] * (distances_mm.T / 2**depth).astype(np.float32)[:, None]
        points += ((centres.T + 0.5) / 2**depth - 0.5).astype(np.float32)[:, None, None]
        return interpolate(self.levels[depth], points)
