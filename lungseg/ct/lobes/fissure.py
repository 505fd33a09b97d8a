"""One fissure of one patient, and how it is found."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lungseg.ct.lobes.search import Surfaces, evidence_at, heights_at, pulled_through, refined_surface, rough_surface
from lungseg.ct.lobes.slab import LungBox, sample_slab
from lungseg.imaging.grid import Grid
from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.imaging.masks import dilate

Evidence = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From what ``sample_slab`` returns to a likelihood ratio at the slab's nodes."""

WIDE_LAYERS, NARROW_LAYERS = 104, 32  # The wide slab spans the prior's error, and the narrow one the first result's.
_JUNCTION_MM = 8.0
"""Nearer than this to the oblique fissure, the horizontal one cannot be told from it."""
_PLACED_AROUND_A_POINT_MM, _BESIDE_MM = 12.0, 5.0
"""A point vouches for its surroundings. Air is sought beyond a fissure's blur."""


@dataclass(frozen=True, eq=False)
class Fissure:
    """A smooth surface, as heights over the nodes of a plane. It runs on beyond the lung."""

    plane: Grid
    heights: np.ndarray
    seen: np.ndarray
    """For each node, whether the scan or one of the user's points placed it. Elsewhere the model did."""
    inside: np.ndarray
    """For each node, whether it lies between two lobes in the scan."""

    @property
    def seen_share(self) -> float:
        return float(self.seen[self.inside].mean()) if self.inside.any() else 0.0

    @property
    def nodes_lps(self) -> np.ndarray:
        return surface_lps(self.plane, self.heights)

    def height_mm(self, points_lps: np.ndarray) -> np.ndarray:
        """Return how far points lie above the surface, along its plane's normal."""
        indices = self.plane.to_indices(points_lps)
        return (indices[..., 0] - heights_at(self.heights, indices)) * self.plane.spacing_mm[0]


def surface_lps(plane: Grid, heights: np.ndarray) -> np.ndarray:
    """Return the points at (rows, columns) or (rows, columns, layers) of heights over a plane's nodes."""
    rows, columns, *_ = np.ix_(*map(np.arange, heights.shape))
    return plane.to_lps(np.stack(np.broadcast_arrays(heights, rows, columns), axis=-1))


def find_fissure(
    lung: LungBox,
    plane: Grid,
    prior: Surfaces,
    evidence_of: Evidence | None,
    points_lps: np.ndarray,
    floor: Fissure | None,
    seen_from: float,
) -> Fissure:
    """Search a wide slab around the prior's mean, and then a narrow one around what was found.

    Without ``evidence_of`` the prior and the points decide alone. The fissure ends where it meets ``floor``.
    It counts as seen where the evidence exceeds ``seen_from``.
    """
    points = plane.to_indices(points_lps)
    prior = prior.through(points)
    heights, seen = prior.heights, np.zeros(prior.heights.shape, bool)

    def evidence_around(centre: np.ndarray, layers: int) -> np.ndarray:
        assert evidence_of is not None
        evidence = evidence_of(*sample_slab(lung, plane, centre, layers))
        if floor is not None:
            layer_heights = centre[..., None] + np.arange(layers) - (layers - 1) / 2
            evidence *= floor.height_mm(surface_lps(plane, layer_heights)) > _JUNCTION_MM
        return evidence

    if evidence_of is not None:
        wide = evidence_around(prior.heights, WIDE_LAYERS)
        centre = refined_surface(prior, wide, prior.heights, rough_surface(prior, wide), (4, 4, 3, 3, 3, 2.5, 2.5))
        narrow = evidence_around(centre, NARROW_LAYERS)
        heights = refined_surface(prior, narrow, centre, centre, (3, 3, 2.5, 2, 2, 1.5, 1.5))
        seen = (evidence_at(narrow, heights - centre) > seen_from) & _borders_air(lung, plane, heights)
    if floor is not None:
        heights = _ended_at(floor, plane, heights, seen)
    heights = pulled_through(heights, points)
    nodes = surface_lps(plane, heights)
    inside = lung.grid.holds(nodes) & lung.grid.nearest(lung.mask, nodes)
    if floor is not None:
        inside &= floor.height_mm(nodes) > 0
        at_junction = floor.height_mm(nodes) < 1.5 * _JUNCTION_MM
        seen |= at_junction & dilate(seen, 4)
    for point in points_lps:
        seen |= np.linalg.norm(nodes - point, axis=-1) < _PLACED_AROUND_A_POINT_MM
    return Fissure(plane, heights.astype(np.float32), seen, inside)


def _borders_air(lung: LungBox, plane: Grid, heights: np.ndarray) -> np.ndarray:
    """Tell which nodes have aerated lung on at least one side. Within a mass no fissure can be seen."""
    beside = surface_lps(plane, heights[..., None] + np.linspace(-_BESIDE_MM, _BESIDE_MM, 5))
    return lung.grid.nearest(lung.hu, beside).min(axis=-1) < SOLID_HU


def _ended_at(floor: Fissure, plane: Grid, heights: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Let a surface sink behind the line where it meets ``floor``. Else a sliver of lobe could run on between them."""
    gap_mm = floor.height_mm(surface_lps(plane, heights))
    nearest_mm = np.minimum.accumulate(gap_mm, axis=0)  # Rows run from front to back.
    sinking = np.cumsum((2 - nearest_mm / _JUNCTION_MM).clip(0, 1) * ~seen, axis=0)
    return heights - np.minimum(plane.spacing_mm[1] * sinking, gap_mm.clip(0) + 2 * _JUNCTION_MM)
