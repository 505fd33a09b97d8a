"""Directions spread evenly over a sphere, and morphology on values that have one row for each of them."""

from itertools import combinations, product

import numpy as np
from scipy.spatial import ConvexHull


def _icosphere() -> np.ndarray:
    """162 unit vectors, of which the first 42 are spread evenly too. Mirroring any axis gives the same set."""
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
