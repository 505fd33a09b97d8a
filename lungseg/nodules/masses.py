"""Masses on the chest wall or mediastinum, where grey values show no border and the lung's shape must supply one."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lungseg.ct.result import LungResult
from lungseg.guidelines.nodule import LARGEST_NODULE_MM
from lungseg.imaging.grid import bounding_box
from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.imaging.masks import closed, connected_to, dilate, fill_holes
from lungseg.imaging.resample import blur
from lungseg.nodules.crop import UprightScan
from lungseg.nodules.search import Estimate, Search
from lungseg.nodules.view import View

_STEP_MM = 2.5
_REACH_MM = 150.0
_NEAR_STEPS = 3
_LEAST_MASS_ML = 4.0
_ON_WALL_SHARE = 0.12
_BURIED_SHARE = 0.6
_NECK_SHARE = 0.5
_FOR_BULK, _AGAINST_WALL, _AGAINST_OFFSHOOTS = 4.0, 10.0, 6.0
"""Log odds."""


def may_be_mass_on_wall(search: Search, estimate: Estimate | None) -> bool:
    """Whether the lungs are worth segmenting: the lesion is large and attached, or the click is buried in tissue."""
    if estimate is None:
        return bool(search.scan.voxels[search.scan.index_of(search.click_mm)] > SOLID_HU)
    is_large = estimate.diameter_mm > LARGEST_NODULE_MM
    in_cavity = (estimate.hu > SOLID_HU).mean() > _BURIED_SHARE
    return bool(in_cavity or estimate.attached_share > (_ON_WALL_SHARE if is_large else _BURIED_SHARE))


def is_in_lungs(scan: UprightScan, click_mm: np.ndarray, lungs: LungResult) -> bool:
    return bool(scan.sample(lungs.labels, scan.box_around(click_mm, _STEP_MM)).any())


def find_mass(search: Search, lungs: LungResult) -> Estimate | None:
    """Search again from the tissue that the lung model recovered at the click. None if it recovered none there."""
    if "recovered" not in lungs.boxes:
        return None
    scan = search.scan
    box = scan.box_around(search.click_mm, _REACH_MM)
    strides = np.maximum(1, np.rint(_STEP_MM / scan.spacing_mm)).astype(int)
    box = tuple(slice(side.start - side.start % step, side.stop, step) for side, step in zip(box, strides, strict=True))
    corner_mm, spacing_mm = scan.corner_mm(box), scan.spacing_mm * strides
    recovered = scan.sample(lungs.boxes["recovered"], box) > 0
    near = np.zeros_like(recovered)
    near[
        tuple(np.minimum(np.rint((search.click_mm - corner_mm) / spacing_mm).astype(int), np.array(near.shape) - 1))
    ] = True
    tissue = connected_to(recovered, dilate(near, _NEAR_STEPS))
    if np.count_nonzero(tissue) * spacing_mm.prod() < 1000 * _LEAST_MASS_ML:
        return None
    bulk = _bulk(tissue, near, spacing_mm)
    beyond = scan.sample(lungs.labels, box) == 0
    odds = blur(_FOR_BULK * bulk - _AGAINST_WALL * beyond - _AGAINST_OFFSHOOTS * (recovered & ~dilate(bulk)), 0.8)
    guided = replace(search, prior=lambda view: view.sample(odds, corner_mm, spacing_mm))
    return guided.find(View.fitting(corner_mm + np.argwhere(bulk) * spacing_mm, None, scan.pixel_mm))


def _bulk(tissue: np.ndarray, click: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """The thick lump nearest to the click, without the vessels and collapsed lung that thinner parts lead to."""
    box = bounding_box(tissue | click, 3)
    solid = fill_holes(closed(tissue[box]), by_slice=True)
    depth_mm = ndimage.distance_transform_edt(solid, spacing_mm)
    away_mm = ndimage.distance_transform_edt(~click[box], spacing_mm)
    neck_mm = _NECK_SHARE * depth_mm[away_mm <= 1.5 * depth_mm + _NEAR_STEPS * _STEP_MM].max()
    cores = depth_mm > neck_mm
    core = connected_to(cores, cores & (away_mm == away_mm[cores].min()))
    bulk = np.zeros_like(tissue)
    bulk[box] = solid & (ndimage.distance_transform_edt(~core, spacing_mm) <= neck_mm + _STEP_MM)
    return bulk
