"""The real scans from which training chests are made, at 2.5 mm and with model-made labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntFlag
from pathlib import Path
from typing import TypeVar

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lungseg.ct.fit import LungSearch
from lungseg.ct.model import shipped_model
from lungseg.ct.network import UNLIKELY_LOG_ODDS, Evidence, find_evidence
from lungseg.ct.phantom import chest_phantom
from lungseg.ct.presegment import Presegmentation, presegment
from lungseg.ct.sites import site_landmarks
from lungseg.imaging.anatomy import LEFT, SIDES
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.imaging.masks import components, dilate, erode, signed_distance
from lungseg.imaging.read import read_image
from lungseg.imaging.resample import blur
from lungseg.learning.unet import UNet

Flag = TypeVar("Flag", bound=IntFlag)
_ORGAN_RADIUS = 5
_LEAST_LUNG_VOXELS = 5000  # A part under 80 ml is gas that the teacher took for lung.
_MAYBE_MASS_LOG_ODDS = -3.0  # From a probability of 5%, a place must not teach "no mass".


class Mark(IntFlag):
    """What is known of a voxel, as bits."""

    IN_SCAN = 1
    LEFT = 2
    """The left lung is the nearer."""
    MASS = 4
    MAYBE_MASS = 8
    MAYBE_LUNG = 16
    MEDIASTINUM = 32
    ORGAN = 64
    """Soft tissue at least 25 mm thick, such as the heart, the aorta or the liver, which painted masses go around."""
    LUNG = 128


@dataclass(frozen=True, eq=False)
class Donor:
    """Lengths are in voxels, and points are indices (z, y, x)."""

    name: str
    grid: Grid
    fields: np.ndarray
    """(3, z, y, x): the HU, the signed distance to the lungs, and the HU of the nearest tissue outside them."""
    marks: np.ndarray
    centre: np.ndarray
    """The centre of the fitted shape model."""
    hila: np.ndarray
    """The right and the left hilum, from ``centre``."""


def read_donor(path: Path, teacher: UNet) -> Donor:
    """Read a scan and label it with ``teacher``, and with the lesions that are outlined in the files beside it."""
    name, scan = path.name.removesuffix("_ct.nii.gz"), presegment(read_image(path))
    outlines = [path.with_name(f"{name}_{part}.nii.gz") for part in ("tumor", "nodules")]
    evidence = find_evidence(teacher, scan.hu, np.ones(scan.hu.shape, bool))
    return _donor(name, scan, evidence, [sitk.ReadImage(each) for each in outlines if each.exists()])


def phantom_donor() -> Donor:
    """Return the demo's phantom without its mass. Its hila are bulges of fat, which no real donor has."""
    phantom = chest_phantom((2.5, 2.5, 2.5), mass=False, nodules=False, seed=1)
    scan = presegment(phantom.image)
    lungs = np.where(scan.lungs > 0, np.float32(1), np.float32(-1))
    return _donor("phantom", scan, Evidence(lungs, scan.lungs == LEFT, np.full_like(lungs, UNLIKELY_LOG_ODDS)), [])


def _donor(name: str, scan: Presegmentation, evidence: Evidence, lesions: list[sitk.Image]) -> Donor:
    """Label a scan by the threshold, and by ``evidence`` at masses. Where the two differ much, the label is unknown."""
    hu = scan.hu
    labels, sizes = components(evidence.lung > 0)
    lungs = (sizes > _LEAST_LUNG_VOXELS).take(labels)
    mass = (evidence.mass > 0) & lungs
    sure_mass = dilate(erode(mass, 2), 3) & mass
    for outline in lesions:
        sure_mass |= scan.grid.read(sitk.Cast(outline > 0, sitk.sitkFloat32), linear=True) > 0.5
    mass |= sure_mass
    disputed = dilate(erode(lungs != (scan.lungs > 0)))
    lungs = np.where(dilate(disputed | mass, 2), lungs, scan.lungs > 0) | mass
    suspect = dilate(erode(lungs & (hu > SOLID_HU) & (evidence.mass > _MAYBE_MASS_LOG_ODDS)), 2)
    marks = {
        Mark.MASS: sure_mass,
        Mark.MAYBE_MASS: (dilate(mass) | suspect) & ~sure_mass,
        Mark.MAYBE_LUNG: disputed & ~mass | dilate(erode(mass), 4) & ~lungs,
        Mark.MEDIASTINUM: between_lungs(lungs),
        Mark.ORGAN: dilate(erode((blur(hu, 0.7) > -20) & ~lungs, _ORGAN_RADIUS), _ORGAN_RADIUS),
    }
    landmarks = scan.grid.to_indices(LungSearch(shipped_model(), scan).fit().points)
    return labelled_donor(name, scan.grid, hu, lungs, evidence.is_left, marks, landmarks)


def labelled_donor(
    name: str,
    grid: Grid,
    hu: np.ndarray,
    lungs: np.ndarray,
    is_left: np.ndarray,
    marks: dict[Mark, np.ndarray],
    landmarks: np.ndarray,
) -> Donor:
    """Return a donor whose labels are known. ``landmarks`` are the indices of the fitted shape model's."""
    model, distance = shipped_model(), blur(signed_distance(lungs), 0.5)
    marks = marks | {Mark.IN_SCAN: np.ones_like(lungs), Mark.LEFT: _nearest(is_left, lungs)}
    wall = np.clip(_nearest(hu, ~dilate(lungs) & (hu > -200)), -120, 60)
    hilum = site_landmarks(model, "hilum")
    hila = np.array([landmarks[hilum[model.sides[hilum] == side]].mean(axis=0) for side in SIDES])
    centre = landmarks.mean(axis=0)
    return Donor(name, grid, np.stack([hu, distance, wall]), packed_flags(marks), centre, hila - centre)


def packed_flags(masks: Mapping[Flag, np.ndarray]) -> np.ndarray:
    return np.bitwise_or.reduce([mask * np.uint8(flag) for flag, mask in masks.items()])


def _nearest(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    return values[*ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)]


def between_lungs(lungs: np.ndarray) -> np.ndarray:
    """Return what lies in or between the lungs and in front of the spine."""
    between = np.maximum.accumulate(lungs, axis=2) & np.maximum.accumulate(lungs[:, :, ::-1], axis=2)[:, :, ::-1]
    across = bounding_box(lungs)[2]
    rows, columns = np.ogrid[: lungs.shape[1], : lungs.shape[2]]
    for layer, lung in zip(between, dilate(lungs, 8, axes=(0,)), strict=True):
        behind = np.flatnonzero(lung.any(axis=1)).max(initial=0) - rows
        layer &= (behind > 13) & (np.hypot(behind - 17, columns - (across.start + across.stop) / 2) > 10)
    return between | lungs
