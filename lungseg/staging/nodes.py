"""Outlining and measuring one hilar or mediastinal lymph node.

A node is the rounded lump of soft tissue that is left between fat, air and the structures of the anatomy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.box_mask import BoxMask, read_masks
from lungseg.imaging.grid import Point, as_point
from lungseg.imaging.hounsfield import BRIGHTEST_FAT_HU
from lungseg.imaging.mask_geometry import cubes_between
from lungseg.imaging.resample import blur
from lungseg.imaging.working_grid import covered_box
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.geometry import diameters, length
from lungseg.notices import OPERATOR, Notice
from lungseg.staging.chest import ChestMap, HuSampler
from lungseg.staging.lump import RAYS, Lump, find_lump
from lungseg.staging.stations import station_at
from lungseg.staging.tubes import most_central

VESSELS = ("aorta", "pulmonary_artery", "heart", "pulmonary_veins", "vena_cava", "neck_vessels", "azygos_vein")
OBSTACLES = (*VESSELS, "oesophagus", "vertebrae", "spinal_canal", "ribs", "liver")
_NEVER_A_NODE = ("aorta", "heart", "vertebrae", "spinal_canal", "ribs", "liver")
"""The anatomy can take a node for one of the other structures, so there the user's click overrules it."""
_FARTHEST_MM = 95.0
"""From the trachea or the carina, in the slice."""
_REACH_MM, _SMOOTHING_MM, _LEAST_SEEN_SHARE = 36.0, 0.7, 0.5
"""The region holds a node of 7 cm, smoothed against noise. With under half its border seen, it gets a warning."""
_WELL_FITTED_SHARE = 0.85  # A lump this near to an ellipsoid needs no second try.
_LATTICE = np.array(list(np.ndindex(7, 7, 7))) - 3.0
_BALL = _LATTICE[np.linalg.norm(_LATTICE, axis=1) < 3.2]
_NOISE_FACTOR, _TOLERANCE_HU = 6.0, (20.0, 55.0)
"""A border differs from the node by so many of its median deviations. The upper limit is less than half-way to fat."""
_BRIGHTER_HU = 40.0
"""What is brighter than a node by this much is another tissue, whatever the noise."""


@dataclass(frozen=True)
class NodeMeasurements:
    """The axes are axial, in the slice where the node is longest."""

    short_axis_mm: float
    long_axis_mm: float
    volume_mm3: float
    mean_hu: float
    centre_lps: Point
    short_axis_lps: tuple[Point, Point]


@dataclass(frozen=True, eq=False)
class NodeResult:
    mask: sitk.Image = field(repr=False)
    """0 and 1, on a small box of the input's grid."""
    measurements: NodeMeasurements
    station: str | None
    """One of ``guidelines.nodes.STATIONS``, or None if the scan does not show the carina."""
    side: str | None = None
    """Of the trachea's middle: "right" or "left"."""
    warnings: tuple[str, ...] = ()


def outline_node(image: sitk.Image, point_lps: Point, chest: ChestMap, taken: Sequence[sitk.Image] = ()) -> NodeResult:
    """Return the node at a point. It stays out of the masks in ``taken``."""
    point, marks = np.array(point_lps), chest.landmarks
    if not chest.grid.holds(point):
        raise InputError("The point lies outside the scan. Give it in LPS millimetres.")
    if marks and np.linalg.norm(point - marks.midline_at(point[2])) > _FARTHEST_MM:
        raise InputError("The point lies far from the mediastinum and the hila, and only their nodes are outlined.")
    region = NodeRegion(image, chest, point - _REACH_MM, point + _REACH_MM, taken)
    return region.node(*region.lump_at(point))


def measure_node(image: sitk.Image, mask: sitk.Image) -> NodeResult:
    """Measure an outline on any grid. It gets no station."""
    scan = HuSampler(image)
    if not (own := BoxMask.of(mask, scan.grid)).voxels.any():
        raise InputError("The node's outline is empty, or lies outside the scan.")
    upright = UprightScan.of(own.tight().to_image(scan.grid))
    axes = diameters(upright.voxels > 0, upright.spacing_mm)
    points = upright.grid.to_lps(np.argwhere(upright.voxels))
    first, last = map(as_point, upright.to_lps(axes.short_axis))
    sizes = length(axes.short_axis), length(axes.long_axis), len(points) * scan.grid.voxel_mm3
    mean_hu, centre = float(scan.at(points).mean()), as_point(points.mean(axis=0))
    return NodeResult(upright.image, NodeMeasurements(*sizes, mean_hu, centre, (first, last)), None)


class NodeRegion:
    """A box of the scan on cubes of 1 mm, with the structures that are known in it."""

    def __init__(
        self, image: sitk.Image, chest: ChestMap, low: np.ndarray, high: np.ndarray, taken: Sequence[sitk.Image] = ()
    ) -> None:
        self._image, self._chest, self._taken = image, chest, taken
        # Every region lies on the same lattice, so that a proposed node gets the same outline when it is confirmed.
        self.cubes = cubes = cubes_between(np.floor(low), high, 1.0)
        self.hu = blur(HuSampler(image).on(cubes), _SMOOTHING_MM)
        self.structures = np.zeros(cubes.shape, np.uint16)
        """A bit for each of ``OBSTACLES``, and one more for the outlines that are taken."""
        for bit, name in enumerate(OBSTACLES):
            self.structures[chest.mask_on(cubes, name)] |= 1 << bit
        for each in taken:
            self.structures[read_masks([BoxMask.of(each, chest.grid)], chest.grid, cubes)] |= 1 << len(OBSTACLES)

    def lump_at(self, point_lps: np.ndarray) -> tuple[Lump, list[str]]:
        """Return the lump around a point, and the structures in which the anatomy places that."""
        grey, bits = partial(self.cubes.sample, self.hu), partial(self.cubes.nearest, self.structures)
        values = grey(point_lps + _BALL)
        if (is_soft := values > BRIGHTEST_FAT_HU).mean() < 0.15:
            raise InputError("There is only fat or air at this point. Click in the middle of a node.")
        node_hu = float(np.percentile(values[is_soft], 50, method="nearest"))
        tolerance = float(np.clip(_NOISE_FACTOR * np.median(np.abs(values[is_soft] - node_hu)), *_TOLERANCE_HU))
        start = most_central(point_lps + _BALL[np.abs(values - node_hu) <= tolerance])
        around, around_hu, close = bits(start + 8 * _BALL), grey(start + 8 * _BALL), bits(start + 1.4 * _BALL)
        barring, doubted, overruled = 1 << len(OBSTACLES), 0, []
        for bit, name in ((1 << index, name) for index, name in enumerate(OBSTACLES)):
            inside_hu, share = around_hu[around & bit > 0], np.mean(close & bit > 0)
            if name in VESSELS and len(inside_hu) and np.percentile(inside_hu, 60) > node_hu + _BRIGHTER_HU:
                continue  # Contrast agent draws a better border than the anatomy has.
            if name in _NEVER_A_NODE and (bits(point_lps + 2 * _BALL) & bit).all():
                raise InputError(f"This point lies in the {name.replace('_', ' ')}. Click in the middle of a node.")
            barring, doubted = barring | bit * (not share), doubted | bit * (name in _NEVER_A_NODE)
            overruled += [name] * bool(share > 0.5)
        is_mass = self._chest.holds(start[None], "possible_mass")[0]

        def lump_within(bars: int) -> Lump:
            """A necrotic node varies more than its middle shows, so in a mass the widest tolerance is tried too."""

            def found(hu: float, most_hu: float, at: np.ndarray) -> Lump:
                return find_lump(lambda e: grey(e) - hu, lambda e: bits(e) & bars > 0, at, most_hu)

            first = found(node_hu, tolerance, start)
            if first.fitting_share > _WELL_FITTED_SHARE or not is_mass:
                return first
            whole_hu = float(np.median(grey(first.centre_lps + 0.7 * RAYS * first.radii_mm[:, None])))
            second = found(whole_hu, _TOLERANCE_HU[1], start)
            return max(first, second, key=lambda each: each.fitting_share)

        lump = lump_within(barring)
        # A structure at the click may be a part of the node, but the lump must not slide into it.
        entered = int(bits(lump.centre_lps[None])[0]) & doubted & ~int(bits(start[None])[0])
        return lump_within(barring | entered) if entered else lump, overruled

    def node(self, lump: Lump, overruled: Sequence[str] = ()) -> NodeResult:
        grid, marks, reach_mm = self._chest.grid, self._chest.landmarks, lump.radii_mm.max()
        box = covered_box(cubes_between(lump.centre_lps - reach_mm, lump.centre_lps + reach_mm, 1.0), grid)
        mask = BoxMask(lump.holds(grid.to_lps(np.moveaxis(np.mgrid[box], 0, -1))), box)
        for each in self._taken:
            mask.remove(BoxMask.of(each, grid))
        if not mask.voxels.any():
            raise InputError("No node shows at this point. Click in the middle of one.")
        texts = [f"The anatomy takes this place for the {each.replace('_', ' ')}" for each in overruled]
        warnings = [Notice(f"{each}. Check that it is a node.", "doubtful-node", OPERATOR) for each in texts]
        if lump.seen_share < _LEAST_SEEN_SHARE:
            warnings.append(
                Notice("Much of the node's border does not show, so its size is an estimate.", "unseen-node")
            )
        measured = measure_node(self._image, mask.to_image(grid))
        centre = np.array(measured.measurements.centre_lps)
        side = None if marks is None else "left" if centre[0] > marks.midline_at(centre[2])[0] else "right"
        return replace(measured, station=station_at(centre, self._chest), side=side, warnings=tuple(warnings))
