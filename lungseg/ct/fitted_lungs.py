"""The fitted shape model as a map of one patient: how deep a point lies in the lung, and what the place is called."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from lungseg.ct.organs import ORGANS, shipped_organs, warped
from lungseg.ct.result import FittedSurface
from lungseg.ct.sites import SITES
from lungseg.imaging.anatomy import SIDE_NAMES


@dataclass(frozen=True, eq=False)
class FittedLungs:
    """Each array but ``faces`` has a row for every landmark of the lungs that are present."""

    points_lps: np.ndarray
    normals: np.ndarray
    faces: np.ndarray
    sides: np.ndarray
    sites: np.ndarray
    """Indices into ``SITES``."""
    spread_mm: np.ndarray
    """How far real borders typically lie from the model, in an adult."""
    seen: np.ndarray
    """False beyond the scan."""
    abnormal: np.ndarray
    """True where no aerated lung reaches the surface."""
    scale: float
    """The patient's size as a share of an adult's."""
    misfit_mm: float
    """The mean distance from the model's shape to the lungs' border, in an adult's millimetres."""
    mean_points: np.ndarray
    """Where the landmarks lie in the mean chest."""

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points_lps)

    @property
    def surface(self) -> FittedSurface:
        return FittedSurface(self.points_lps, self.faces, self.abnormal)

    def heights(self, points_lps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each point lies outside the surface, in an adult's millimetres, and its nearest landmark."""
        distances, nearest = self._tree.query(points_lps, eps=0.3)
        along = np.sum((points_lps - self.points_lps[nearest]) * self.normals[nearest], axis=-1) / self.scale
        return np.copysign(np.maximum(np.abs(along), distances / self.scale - 5), along), nearest

    def organ_shares(self, points_lps: np.ndarray, organs: tuple[str, ...] = ORGANS) -> np.ndarray:
        """Return the share of patients with lungs like these who have one of the organs at each point."""
        return shipped_organs().shares(warped(points_lps, self.points_lps, self.mean_points), organs)

    def place_name(self, point_lps: np.ndarray) -> str:
        """Return words such as "near the right hilum"."""
        nearest = self._tree.query(point_lps)[1]
        side, site = SIDE_NAMES[self.sides[nearest]], SITES[self.sites[nearest]]
        name = {"wall": f"{side} chest wall", "mediastinum": f"{side} side of the mediastinum"}.get(site)
        return f"near the {name or f'{side} {site}'}"

    def moved_past(self, point_lps: np.ndarray, *, is_inside: bool) -> "FittedLungs":
        """Return the surface bent so that a point lies inside it, or outside."""
        nearest = self._tree.query(point_lps)[1]
        offset = point_lps - self.points_lps[nearest]
        if (offset @ self.normals[nearest] <= 0) == is_inside:
            return self
        distance = float(np.linalg.norm(offset))
        away = np.linalg.norm(self.points_lps - self.points_lps[nearest], axis=1)
        share = np.exp(-0.5 * (away / (distance + 10 * self.scale)) ** 2) * (self.sides == self.sides[nearest])
        offset *= 1 + 4 * self.scale / (distance + 1e-6)
        return replace(self, points_lps=self.points_lps + share[:, None] * offset)
