"""The diameters of the ascending aorta and the main pulmonary artery, square to their axes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.imaging.grid import Grid, Point, as_point
from lungseg.imaging.mask_geometry import cubes_between
from lungseg.staging.chest import ChestMap, HuSampler
from lungseg.staging.tubes import Section, section_through

AORTA, ARTERY = "ascending_aorta", "main_pulmonary_artery"
DILATED_FROM_MM = {AORTA: 40.0, ARTERY: 29.0}
_VOXEL_MM = 2.0  # These voxels only find a vessel's middle. Its wall is sought in the scan.
_AORTA_BELOW_CARINA_MM = (10.0, 17.0, 24.0)
"""The right pulmonary artery crosses behind the aorta at about these heights."""
_LEAST_RADIUS_MM = 7.0  # An adult's aorta and pulmonary trunk are wider, so less is a branch.
_SEARCH_MM, _STEP_MM, _LEAST_EDGE_HU = 4.0, 0.25, 35.0  # The search spans the anatomy's error. A weaker edge is noise.
_LEAST_ROUNDNESS = 0.7
"""A section whose shortest diameter is a smaller share of its longest is of a fork, or of a wrong mask."""


@dataclass(frozen=True)
class Diameter:
    diameter_mm: float
    """The mean over all directions in the section. With contrast agent it is the lumen's."""
    ends_lps: tuple[Point, Point]
    """Of a line of that length."""
    rim_lps: Point
    """A point of the rim at a right angle to that line, which gives the section's plane."""

    @property
    def centre_lps(self) -> Point:
        return as_point(np.mean(self.ends_lps, axis=0))


@dataclass(frozen=True)
class GreatVessels:
    diameters: Mapping[str, Diameter] = field(default_factory=dict)
    """By the keys of ``DILATED_FROM_MM``. A vessel is left out if the scan shows no round section of it."""

    def dilation(self, name: str) -> str:
        """Return why a vessel counts as dilated, or nothing."""
        sizes = {key: round(each.diameter_mm) for key, each in self.diameters.items()}
        if sizes.get(name, 0) >= DILATED_FROM_MM[name]:
            return f"dilated from {DILATED_FROM_MM[name]:g} mm"
        return "wider than the aorta" if name == ARTERY and sizes.get(ARTERY, 0) > sizes.get(AORTA, np.inf) else ""


def measure_great_vessels(image: sitk.Image, chest: ChestMap) -> GreatVessels:
    if chest.landmarks is None:
        return GreatVessels()
    scan, carina = HuSampler(image), chest.landmarks.carina_lps
    cubes = cubes_between(np.subtract(carina, (70, 110, 60)), np.add(carina, (80, -4, 30)), _VOXEL_MM)

    def measured(name: str, starts: list[np.ndarray], axis: tuple[float, ...]) -> list[Diameter]:
        sections = (section_through(lambda at: chest.holds(at, name), each, np.array(axis)) for each in starts)
        found = (_diameter(scan, each) for each in sections)
        return sorted(filter(None, found), key=lambda each: each.diameter_mm)

    aorta = chest.mask_on(cubes, "aorta")
    heights = [round(cubes.to_indices(np.subtract(carina, (0, 0, each)))[0]) for each in _AORTA_BELOW_CARINA_MM]
    sections = {AORTA: measured("aorta", _middles(aorta, cubes, 0, heights), (0, 0, 1))}
    if sections[AORTA]:
        # The trunk runs up and back on the aorta's left, and forks behind it.
        artery, beside = chest.mask_on(cubes, "pulmonary_artery"), sections[AORTA][0].centre_lps
        _, row, column = np.rint(cubes.to_indices(beside)).astype(int).tolist()
        artery[..., :column] = False
        starts = _middles(artery, cubes, 1, [row - 2, row + 1, row + 4])
        sections[ARTERY] = measured("pulmonary_artery", starts, (0, 0.8, 0.6))
    return GreatVessels({name: each[(len(each) - 1) // 2] for name, each in sections.items() if each})


def _middles(mask: np.ndarray, cubes: Grid, axis: int, layers: list[int]) -> list[np.ndarray]:
    """Return the deepest point of a mask in each of these layers, if the vessel is thick enough there."""
    found = []
    for layer in (each for each in layers if 0 <= each < mask.shape[axis]):
        depth = ndimage.distance_transform_edt(mask.take(layer, axis)) * _VOXEL_MM
        if depth.max() >= _LEAST_RADIUS_MM:
            found.append(cubes.to_lps(np.insert(np.unravel_index(depth.argmax(), depth.shape), axis, layer)))
    return found


def _diameter(scan: HuSampler, section: Section) -> Diameter | None:
    """The second fit reaches the wall of a vessel that is wider than the anatomy expects."""
    section, _ = _fitted(scan, section)
    section, (radius, *shift, cosine, sine) = _fitted(scan, section)
    oval = float(np.hypot(cosine, sine))
    if radius < _LEAST_RADIUS_MM or radius - oval < _LEAST_ROUNDNESS * (radius + oval):
        return None
    along, across = section.rays[0], section.rays[len(section.rays) // 4]
    centre = section.centre_lps + shift[0] * along + shift[1] * across
    ends = as_point(centre - radius * along), as_point(centre + radius * along)
    return Diameter(2 * radius, ends, as_point(centre + radius * across))


def _fitted(scan: HuSampler, section: Section) -> tuple[Section, list[float]]:
    """Move a rim to the steepest edge of the grey values near it. Returns the ellipse, and its Fourier terms."""
    steps = np.arange(-_SEARCH_MM - 1.5, _SEARCH_MM + 1.6, _STEP_MM)
    points = section.centre_lps + section.rays[:, None] * (section.radii_mm[:, None] + steps)[..., None]
    hu = np.mean([scan.at(points + each * section.axis) for each in (-1.5, 0, 1.5)], axis=0)
    blood = float(np.median(hu[:, 0]))
    # Clipping keeps calcium and the lung beyond a thin plane of fat from drawing the edge outwards.
    hu = ndimage.uniform_filter1d(hu.clip(-200, blood + 20), 3, axis=0, mode="wrap")
    reach = round(1.5 / _STEP_MM)
    falls = hu[:, : -2 * reach] - hu[:, 2 * reach :]
    is_seen = falls.max(axis=1) > _LEAST_EDGE_HU
    radii = section.radii_mm + is_seen * steps[reach:-reach][falls.argmax(axis=1)]
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    terms = np.column_stack([np.ones_like(angles), *(wave(n * angles) for n in (1, 2) for wave in (np.cos, np.sin))])
    misfits = radii - np.median(radii)
    for spread_mm in (4.0, 2.0, 1.5, 1.0):
        weights = np.where(is_seen, 1.0, 0.2) / (1 + (misfits / spread_mm) ** 2)
        fit = np.linalg.lstsq(terms * weights[:, None], radii * weights)[0]
        misfits = radii - terms @ fit
    return replace(section, radii_mm=terms @ fit), fit.tolist()
