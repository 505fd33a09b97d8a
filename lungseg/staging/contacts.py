"""How far a lesion lies from each structure of the chest, and how broadly it touches one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import cKDTree, distance

from lungseg.ct.lobes.anatomy import LOBES
from lungseg.imaging.box_mask import BoxMask
from lungseg.imaging.grid import Grid, Point, as_point
from lungseg.imaging.hounsfield import BRIGHTEST_FAT_HU
from lungseg.imaging.mask_geometry import border_points, holds
from lungseg.staging.chest import ChestMap, HuSampler
from lungseg.staging.tubes import most_central, section_through

STRUCTURES = (
    "pleura", "fissure", "chest_wall", "diaphragm", "mediastinum", "trachea", "carina", "main_bronchus", "heart",
    "aorta", "pulmonary_artery", "vena_cava", "oesophagus", "vertebrae",
)  # fmt: skip
TUBES = {"aorta": 8.0, "pulmonary_artery": 7.0, "vena_cava": 5.0, "oesophagus": 3.0}
"""Each has its least radius in millimetres. A thinner section is of a branch, or of the ragged end of a mask."""
_TOUCHING_MM = 1.0  # This is about a pixel, so CT shows no smaller gap.
_BRIDGED_MM = 5.0
"""Two outlines may be this far apart where nothing lies between, since each of them is found at about 2.5 mm."""
_LINK_MM = 4.0
"""Touching points this far apart belong to one patch, since the surfaces are sampled every 2 mm."""
_MOST_SECTIONS, _MOST_CHORD_ENDS, _MOST_SURFACE_POINTS = 3, 400, 12000  # They bound the time for a large mass.
_CROSSING_SHARE, _CROSSING_MM = 0.1, 5.0
"""So much of a lesion must lie so far into a second lobe, since the fissure is only estimated within it."""


@dataclass(frozen=True)
class Contact:
    """The largest patch in which no fat or lung lies between a lesion and a structure."""

    length_mm: float
    """The longest straight line across the patch, in any direction."""
    arc_degrees: float
    """For one of ``TUBES``, the part of its circumference. Otherwise, that of the lesion's in an axial slice."""
    point_lps: Point


@dataclass(frozen=True)
class Surroundings:
    distances_mm: Mapping[str, float | None] = field(default_factory=dict)
    """For each of ``STRUCTURES``. It is None for one that the scan does not show."""
    contacts: Mapping[str, Contact] = field(default_factory=dict)
    crossed_lobe: str | None = None
    """The second lobe of a lesion that crosses a fissure."""


def surroundings_of(mask: sitk.Image, image: sitk.Image, chest: ChestMap) -> Surroundings:
    lesion = _Lesion(mask, image)
    distances, contacts = dict.fromkeys(STRUCTURES), {}
    for name in (each for each in STRUCTURES if len(chest.surfaces[each])):
        distances[name], near = lesion.nearest(chest.surfaces[name])
        if len(touched := near[lesion.touches(near)]):
            patch = _largest_patch(touched)
            ends = patch[:: len(patch) // _MOST_CHORD_ENDS + 1]
            arc = _arc_of_tube(lesion, patch, name, chest) if name in TUBES else lesion.arc(patch)
            contacts[name] = Contact(float(distance.pdist(ends).max(initial=0)), arc, as_point(most_central(patch)))
    return Surroundings(distances, contacts, _crossed_lobe(lesion, chest) if "fissure" in contacts else None)


class _Lesion:
    def __init__(self, mask: sitk.Image, image: sitk.Image) -> None:
        self.grid, self.hu = Grid.of(mask), HuSampler(image)
        self.mask = BoxMask.of(mask, self.grid).tight()
        self.surface = border_points(self.mask, self.grid)[0]
        if len(self.surface) > _MOST_SURFACE_POINTS:
            self.surface = border_points(self.mask, self.grid, 1.5)[0]
        self.tree, self.centre = cKDTree(self.surface, balanced_tree=False), self.surface.mean(axis=0)
        self.low, self.high = self.surface.min(axis=0), self.surface.max(axis=0)

    def nearest(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the distance to the nearest of these points, and those of them that may touch the lesion."""
        from_box = np.linalg.norm(np.maximum(np.maximum(self.low - points, points - self.high), 0), axis=1)
        near = points[from_box <= _BRIDGED_MM]
        if holds(self.mask, self.grid, near).any():
            return 0.0, near
        some = points[np.argsort(from_box)[:4000:40]]
        least = float(self.tree.query(some)[0].min())
        gaps = self.tree.query(points[from_box <= least], eps=0.005, distance_upper_bound=least)[0]
        least = float(gaps.min(initial=least))
        return least * (least >= _TOUCHING_MM), near if least <= _BRIDGED_MM else near[:0]

    def touches(self, points: np.ndarray) -> np.ndarray:
        gaps, nearest = self.tree.query(points, distance_upper_bound=_BRIDGED_MM)
        touching, is_near = holds(self.mask, self.grid, points) | (gaps < _TOUCHING_MM), gaps < np.inf
        gap = self.surface[nearest[is_near]] - points[is_near]
        between = points[is_near] + np.array([0.2, 0.5, 0.8])[:, None, None] * gap
        touching[is_near] |= np.all(self.hu.at(between) > BRIGHTEST_FAT_HU, axis=0)
        return touching

    def arc(self, patch: np.ndarray) -> float:
        """Return the angle that a patch subtends at the lesion's middle, in the axial slab where that is largest."""
        widest, slab_mm = 0.0, max(self.grid.voxel_mm, 3.0)
        layers = np.floor((patch[:, 2] - self.centre[2]) / slab_mm + 0.5)
        own = np.floor((self.surface[:, 2] - self.centre[2]) / slab_mm + 0.5)
        counts = dict(zip(*np.unique(own, return_counts=True), strict=True))
        # Near its ends a lesion has too small a section for an angle to mean anything.
        for layer in (each for each in np.unique(layers) if counts.get(each, 0) > max(counts.values()) / 4):
            x, y = (patch[layers == layer] - self.surface[own == layer].mean(axis=0)).T[:2]
            angles = np.sort(np.degrees(np.arctan2(y, x)))
            widest = max(widest, 360 - float(np.diff(angles, append=angles[0] + 360).max()))
        return widest


def _largest_patch(points: np.ndarray) -> np.ndarray:
    cells = tuple(((points - points.min(axis=0)) // _LINK_MM).astype(int).T)
    used = np.zeros([each.max() + 1 for each in cells], bool)
    used[cells] = True
    labels = ndimage.label(used, np.ones((3, 3, 3)))[0][cells]
    return points[labels == np.bincount(labels).argmax()]


def _arc_of_tube(lesion: _Lesion, patch: np.ndarray, name: str, chest: ChestMap) -> float:
    inside, widest = partial(holds, chest.masks[name], chest.grid), 0.0
    lattice = (np.array(list(np.ndindex(11, 11, 11))) - 5) * 3.0
    offsets = patch - patch.mean(axis=0)
    order = np.argsort(offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1])
    for part in np.array_split(patch[order], min(_MOST_SECTIONS, len(patch) // 30 + 1)):
        around = most_central(part) + lattice
        section = section_through(inside, most_central(within)) if len(within := around[inside(around)]) else None
        if section and np.median(section.radii_mm) >= TUBES[name]:
            widest = max(widest, 360 * float(lesion.touches(section.rim_lps).mean()))
    return widest


def _crossed_lobe(lesion: _Lesion, chest: ChestMap) -> str | None:
    steps = np.maximum(np.rint(2 / lesion.grid.spacing_mm), 1).astype(int)
    some = np.argwhere(lesion.mask.voxels[*(slice(None, None, each) for each in steps)]) * steps
    points = lesion.grid.cropped(lesion.mask.box).to_lps(some)
    parts = {name: points[chest.holds(points, lobe.key)] for name, lobe in LOBES.items()}
    _, second = sorted(parts, key=lambda name: -len(parts[name]))[:2]
    if len(parts[second]) < max(_CROSSING_SHARE * len(points), 1):
        return None
    fissure = chest.surfaces["fissure"]
    fissure = fissure[np.all((fissure > lesion.low - _CROSSING_MM) & (fissure < lesion.high + _CROSSING_MM), axis=1)]
    is_deep = cKDTree(fissure).query(parts[second], distance_upper_bound=_CROSSING_MM)[0] == np.inf
    return second if is_deep.any() else None
