"""The shape model's organs: how often each place beside the mean lungs is heart, aorta or spine, for example.

The landmarks of a fit carry that map to the patient, so it needs no grey value and holds where a tumour hides a border.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from lungseg.imaging.grid import Grid
from lungseg.modelfile import SHIPPED, load_model, save_model

ORGANS_FILE = "organs.npz"
ORGANS = ("heart", "aorta", "other vessels", "vertebrae", "spinal_canal", "liver")
MEAN_GRID = Grid.isotropic((68, 56, 64), np.array([-157.5, -140.0, -165.0]), 5.0)
"""It lies around the mean shape of the shipped model."""
_KIND = "ct-organs"
_KNOTS, _POINTS_AT_ONCE = 150, 1024  # The spline bends slowly, so few knots do. The batches stay in the cache.
_SMOOTHING_MM = 30.0  # Without it, the spline would carry the error of single landmarks into the organs.


@dataclass(frozen=True, eq=False)
class OrganMap:
    percentages: np.ndarray
    """(organ, z, y, x) on ``MEAN_GRID``."""

    def shares(self, mean_points: np.ndarray, organs: tuple[str, ...] = ORGANS) -> np.ndarray:
        """Return the share of patients who have one of these organs at each point of the mean chest."""
        total = self.percentages[[ORGANS.index(each) for each in organs]].sum(axis=0, dtype=np.float32)
        return MEAN_GRID.sample(np.minimum(total / 100, 1), mean_points)

    def save(self, path: str | os.PathLike[str], provenance: Mapping[str, Any]) -> None:
        save_model(path, _KIND, {"percentages": self.percentages}, provenance)


@cache
def shipped_organs() -> OrganMap:
    return OrganMap(load_model(SHIPPED / ORGANS_FILE, _KIND)[0]["percentages"])


def warped(points: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Move points by the thin-plate spline that takes the landmarks ``source`` close to ``target``."""
    source, target = (each[:: max(len(source) // _KNOTS, 1)] for each in (source, target))

    def terms(some: np.ndarray) -> np.ndarray:
        return np.column_stack([cdist(some, source), some, np.ones(len(some))])

    rows = terms(source) - _SMOOTHING_MM * np.eye(len(source), len(source) + 4)
    system = np.vstack([rows, np.pad(rows[:, -4:].T, ((0, 0), (0, 4)))])
    weights = np.linalg.solve(system, np.pad(target, ((0, 4), (0, 0))))
    return np.vstack([terms(some) @ weights for some in np.array_split(points, len(points) // _POINTS_AT_ONCE + 1)])
