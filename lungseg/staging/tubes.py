"""Sections of a vessel or the oesophagus, square to its axis."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Inside = Callable[[np.ndarray], np.ndarray]
"""Tells which points, in LPS millimetres, lie in the tube."""
_LARGEST_RADIUS_MM = 40.0  # It exceeds that of nearly any aneurysm.
_NUDGES = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])


def directions(count: int) -> np.ndarray:
    """Return unit vectors that cover the sphere evenly, from the bottom to the top."""
    turns, heights = np.arange(count) * np.pi * (3 - np.sqrt(5)), (2 * np.arange(count) + 1) / count - 1
    return np.column_stack([np.sqrt(1 - heights**2) * each(turns) for each in (np.cos, np.sin)] + [heights])


def most_central(points: np.ndarray) -> np.ndarray:
    """Return the point that lies nearest to the mean of them all."""
    return points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]


_HALF_SPHERE = directions(80)[40:]


@dataclass(frozen=True, eq=False)
class Section:
    centre_lps: np.ndarray
    axis: np.ndarray
    rays: np.ndarray
    """Unit vectors at even angles around the axis. The second half are the opposites of the first."""
    radii_mm: np.ndarray

    @property
    def rim_lps(self) -> np.ndarray:
        return self.centre_lps + self.rays * self.radii_mm[:, None]


def section_through(inside: Inside, point_lps: np.ndarray, axis: np.ndarray | None = None) -> Section:
    """Return the smallest section near a point in a tube. With a first guess of its ``axis``, that is only refined."""
    centre, best = point_lps, _HALF_SPHERE[0] if axis is None else axis
    for turn in (None if axis is None else 0.3, 0.3, 0.15, 0.07):
        axes = _HALF_SPHERE if turn is None else _unit(best + turn * _NUDGES)
        rays = _around(axes, 24)
        radii = _radii(inside, centre, rays, 1.0 if turn is None else 0.5)
        # A chord's two parts have the same product wherever it is cut, so an off-centre start misleads no more.
        index = np.sqrt(radii[:, :12] * radii[:, 12:]).mean(axis=1).argmin()
        shift = 2 * (rays[index] * np.minimum(radii[index], 2 * np.median(radii[index]))[:, None]).mean(axis=0)
        best, centre = axes[index], centre + shift * inside((centre + shift)[None])[0]
    rays = _around(best[None], 72)[0]
    return Section(centre, best, rays, _radii(inside, centre, rays, 0.25))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _around(axes: np.ndarray, count: int) -> np.ndarray:
    first = _unit(np.cross(axes, np.eye(3)[np.abs(axes).argmin(axis=1)]))
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)[:, None]
    return first[:, None] * np.cos(angles) + np.cross(axes, first)[:, None] * np.sin(angles)


def _radii(inside: Inside, centre: np.ndarray, rays: np.ndarray, step_mm: float) -> np.ndarray:
    steps = np.arange(step_mm / 2, _LARGEST_RADIUS_MM, step_mm)
    return step_mm * np.logical_and.accumulate(inside(centre + rays[..., None, :] * steps[:, None]), axis=-1).sum(-1)
