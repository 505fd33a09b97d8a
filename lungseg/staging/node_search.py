"""The search for enlarged lymph nodes in the mediastinum and the hila.

A lump of soft tissue is proposed if the anatomy's network takes it for a mass, if it is round on all sides, or if
it has no name in the anatomy and lies in a station that holds little else.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import cKDTree

from lungseg.errors import InputError
from lungseg.guidelines.nodes import ENLARGED_MM
from lungseg.guidelines.nodule import rounded
from lungseg.imaging.grid import Point, as_point
from lungseg.imaging.hounsfield import ENHANCED_BLOOD_HU
from lungseg.progress import Progress
from lungseg.staging.chest import ChestMap
from lungseg.staging.landmarks import Landmarks
from lungseg.staging.lump import RAYS, Lump
from lungseg.staging.nodes import OBSTACLES, VESSELS, NodeRegion
from lungseg.staging.stations import station_at

_BEFORE_MM, _AFTER_MM = (85, 80, 80), (90, 50, 40)
"""The searched box reaches so far from the carina, and upwards from the top of the aortic arch."""
_GUIDES = ("trachea", "main_bronchus", "aorta", "pulmonary_artery", "oesophagus")
_FROM_GUIDES_MM, _FROM_BONE_MM, _ABOVE_ARCH_MM = 20.0, 11.0, 10.0
"""Nearer to bone lie muscles and the azygos vein, and higher up the thyroid."""
_PLAIN_STATIONS, _HILAR_STATIONS = ("2R", "4R", "4L", "5", "6", "7"), ("10R", "10L", "11R", "11L")
_NODE_HU = (15.0, 130.0)
"""The fluid in a recess of the pericardium is darker."""
_DARKER_HU = (25.0, 70.0)
"""A node must be so much darker than enhanced blood, in the mediastinum and among the vessels of a hilum."""
_CLOSED_SHARE, _THICKEST_MISTAKEN_MM = 0.86, 11.0
"""A lump that is round on all sides is no tube, whatever the anatomy takes it for. The aorta itself is thicker."""
_LEAST_DEPTH_MM, _MOST_SEEDS = 3.0, 70  # An enlarged node is deeper. The seeds' number bounds the time.
_MOST_ELONGATION, _MOST_NAMED_SHARE = 2.6, 0.25  # A longer lump is a vessel, and one in a named organ is that.
_LEAST_FITTING, _LEAST_FITTING_IN_A_MASS = 0.68, 0.5
"""Lumps with less of a round border were mostly recesses of the pericardium, or the partial volume of a vessel."""


@dataclass(frozen=True)
class NodeCandidate:
    point_lps: Point
    """A click here gives its outline."""
    short_axis_mm: float
    station: str
    side: str | None
    centre_lps: Point


def find_nodes(image: sitk.Image, chest: ChestMap, progress: Progress) -> tuple[NodeCandidate, ...]:
    """Return the nodes with a short axis from 10 mm, the largest first."""
    if (marks := chest.landmarks) is None:
        raise InputError("The scan does not show the carina, so lymph nodes were not searched for.")
    progress(0.0, "Looking for lymph nodes")
    top = np.array([*marks.carina_lps[:2], marks.arch_top_mm])
    search = _Search(NodeRegion(image, chest, marks.carina_lps - _BEFORE_MM, top + _AFTER_MM), chest, marks)
    seeds, lumps, found = search.seeds(), list[Lump](), []
    for done, seed in enumerate(seeds):
        progress(0.3 + 0.7 * done / len(seeds), "Looking for lymph nodes")
        if any(each.holds(seed[None])[0] for each in lumps):
            continue
        with suppress(InputError):
            lump, _ = search.region.lump_at(seed)
            if any(each.holds(lump.centre_lps[None])[0] for each in lumps) or not search.is_node(lump, seed):
                continue
            lumps.append(lump)
            node = search.region.node(lump)
            sizes = node.measurements
            if node.station and rounded(sizes.short_axis_mm) >= ENLARGED_MM:
                found.append(
                    NodeCandidate(as_point(seed), sizes.short_axis_mm, node.station, node.side, sizes.centre_lps)
                )
    return tuple(sorted(found, key=lambda each: -each.short_axis_mm))


class _Search:
    def __init__(self, region: NodeRegion, chest: ChestMap, marks: Landmarks) -> None:
        self.region, self._chest, self._marks = region, chest, marks
        self._spine = cKDTree(chest.surfaces["vertebrae"][::3])
        artery = region.hu[region.structures & 1 << OBSTACLES.index("pulmonary_artery") > 0]
        self._blood_hu = float(np.median(artery)) if len(artery) else 0.0

    def seeds(self) -> list[np.ndarray]:
        """Return the deepest points of the soft tissue that could be a node, the deepest first."""
        region, chest, some = self.region, self._chest, (slice(None, None, 2),) * 3
        hu, cubes = region.hu[some], region.cubes.cropped(some)
        is_soft, structures = (hu > 0) & (hu < _NODE_HU[1]), region.structures[some]
        is_free = (structures == 0) | chest.mask_on(cubes, "possible_mass")
        is_mistaken = np.isin(structures, [1 << OBSTACLES.index(e) for e in (*VESSELS, "oesophagus") if e != "heart"])
        guides = cKDTree(np.vstack([chest.surfaces[name][::4] for name in _GUIDES]))
        found = []
        for mask, deepest_mm in ((is_soft & is_free, np.inf), (is_soft & is_mistaken, _THICKEST_MISTAKEN_MM)):
            depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask, 2), 0.5)
            at = np.argwhere(
                (depth >= _LEAST_DEPTH_MM) & (depth < deepest_mm) & (depth == ndimage.maximum_filter(depth, 3))
            )
            points = cubes.to_lps(at[np.argsort(-depth[*at.T])])
            points = points[guides.query(points)[0] < _FROM_GUIDES_MM]
            found += [e for e in points if station_at(e, chest) not in ("1R", "1L")][: _MOST_SEEDS // 2]
        return found

    def is_node(self, lump: Lump, seed: np.ndarray) -> bool:
        points = lump.centre_lps + np.vstack([RAYS[::3] * lump.radii_mm[::3, None] * share for share in (0.35, 0.7)])
        hu = float(np.median(self.region.cubes.sample(self.region.hu, points)))
        if 2 * lump.axes_mm[1] < ENLARGED_MM - 2 or not lump.holds(seed[None])[0]:
            return False
        is_hilar = station_at(lump.centre_lps, self._chest) in _HILAR_STATIONS
        is_closed = lump.fitting_share > _CLOSED_SHARE and _NODE_HU[0] < hu < _NODE_HU[1]
        is_enhanced = self._blood_hu > ENHANCED_BLOOD_HU
        if (is_enhanced or (is_hilar and not is_closed)) and hu > self._blood_hu - _DARKER_HU[is_hilar]:
            return False  # This may be a vessel.
        if self._share(points, "right_lung", "left_lung") > 0.5 and not (is_hilar and lump.axes_mm[1] < 12):
            return False  # This is a lesion of the lung.
        if is_closed and lump.axes_mm[2] < 2 * lump.axes_mm[0] and not self._share(points, "sternum", "ribs"):
            return True
        if self._share(points, "mass") > 0.5 and lump.fitting_share > _LEAST_FITTING_IN_A_MASS:
            return True
        return (
            self._is_in_plain_station(lump.centre_lps)
            and _NODE_HU[0] < hu < _NODE_HU[1]
            and lump.axes_mm[2] < _MOST_ELONGATION * lump.axes_mm[0]
            and lump.fitting_share > _LEAST_FITTING
            and self._share(points, *OBSTACLES) < _MOST_NAMED_SHARE
        )

    def _is_in_plain_station(self, point_lps: np.ndarray) -> bool:
        stations = _PLAIN_STATIONS + _HILAR_STATIONS * (self._blood_hu > ENHANCED_BLOOD_HU)
        return bool(
            point_lps[2] < self._marks.arch_top_mm + _ABOVE_ARCH_MM
            and station_at(point_lps, self._chest) in stations
            and self._spine.query(point_lps)[0] > _FROM_BONE_MM
            and not self._share(point_lps + _FROM_BONE_MM * RAYS[::10], "sternum", "ribs")
        )

    def _share(self, points_lps: np.ndarray, *names: str) -> float:
        return float(self._chest.holds(points_lps, *names).mean())
