"""New chests for training: a crop of a donor, warped and given another build. Lengths are in voxels of 2.5 mm."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from lungseg.imaging.grid import Box
from lungseg.imaging.resample import resample
from training.lungs.donors import Donor, Mark

_KNOT_STEP = 4
_MIRRORED_SHARE = 0.12
_BLOOD_HU = 45.0


@dataclass(frozen=True, eq=False)
class Chest:
    """Arrays of one shape, which painting changes in place."""

    hu: np.ndarray
    distance: np.ndarray
    """To the pleura, negative inside."""
    wall_hu: np.ndarray
    marks: np.ndarray
    z: np.ndarray
    y: np.ndarray
    x: np.ndarray
    """Where each voxel lay in the donor, from the centre of its lungs."""
    lung: np.ndarray
    mass: np.ndarray

    def has(self, mark: Mark) -> np.ndarray:
        return (self.marks & np.uint8(mark)) > 0

    def part(self, box: Box) -> Self:
        """Return a view of a box."""
        return type(self)(*(getattr(self, field.name)[box] for field in fields(self)))

    def side(self, is_left: bool) -> np.ndarray:
        return self.has(Mark.LEFT) == is_left

    def away_from(self, point: np.ndarray) -> np.ndarray:
        """Return the distance in the donor from one of its points."""
        z, y, x = point.tolist()
        return np.sqrt((self.z - z) ** 2 + (self.y - y) ** 2 + (self.x - x) ** 2)


@dataclass(frozen=True)
class VolumeLoss:
    """A lung has shrunk, so that its diaphragm rises and the mediastinum moves towards it."""

    is_left: bool
    rise: float
    shift: float


def smooth_noise(shape: tuple[int, ...], width: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise of about unit deviation whose features are ``width`` voxels wide."""
    knots = rng.standard_normal([int(side / width) + 3 for side in shape], np.float32) * np.float32(1.8)
    return resample(knots, [np.arange(side) / width + rng.random() for side in shape])


def warped_chest(
    donor: Donor, shape: tuple[int, ...], centre: np.ndarray, loss: VolumeLoss, rng: np.random.Generator
) -> tuple[Chest, bool]:
    """Return a crop around ``centre``, and whether it is a mirror image. Its sides are still named as the donor's."""
    knots = tuple(side // _KNOT_STEP + 1 for side in shape)
    offsets = _KNOT_STEP * np.moveaxis(np.indices(knots), 0, -1) - np.array(shape) / 2
    is_mirrored = rng.random() < _MIRRORED_SHARE
    stretch = np.exp(rng.normal(0, 0.07, 3) + rng.normal(0, 0.06)) * [1, 1, -1 if is_mirrored else 1]
    turned = offsets * stretch @ Rotation.from_rotvec(rng.normal(0, [0.13, 0.08, 0.08])).as_matrix() + centre
    coarse, fine = rng.uniform(0, 3.2), rng.uniform(0, 0.8)
    z, y, x = (
        axis + coarse * gain * smooth_noise(knots, 8, rng) + fine * smooth_noise(knots, 2.5, rng)
        for axis, gain in zip(np.moveaxis(turned, -1, 0), (1.4, 1, 1), strict=True)
    )
    hand = 1 if loss.is_left else -1
    x -= hand * loss.shift * np.exp(-(((x - hand * loss.shift / 2) / 34) ** 2) - ((y + 12) / 26) ** 2)
    z -= loss.rise / (1 + np.exp(-hand * x / 10)) * np.exp(-(((z + 15) / 40) ** 2) - (x / 70) ** 4)
    place = [resample(axis, [np.arange(side) / _KNOT_STEP for side in shape]) for axis in (z, y, x)]

    (hu, distance, wall_hu), marks = _sampled(donor, place)
    lung, mass = distance < 0, (marks & np.uint8(Mark.MASS)) > 0
    chest = Chest(hu, distance, wall_hu, marks, place[0], place[1], place[2], lung | mass, mass)
    _vary_build(chest, rng)
    return chest, is_mirrored


def _sampled(donor: Donor, place: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the donor's fields, interpolated, and its nearest marks, which are zero beyond its edge."""
    points, flat = np.empty((*place[0].shape, 3), np.float32), np.zeros(place[0].shape, np.int32)
    in_scan = np.ones(flat.shape, bool)
    for axis, (size, centre) in enumerate(zip(donor.marks.shape, donor.centre.tolist(), strict=True)):
        index = place[axis] + centre
        in_scan &= (index > -0.5) & (index < size - 0.5)
        flat = flat * size + (index + 0.5).clip(0, size - 1).astype(np.int32)
        points[..., 2 - axis] = index * (2 / (size - 1)) - 1
    source, grid = torch.from_numpy(donor.fields)[None], torch.from_numpy(points)[None]
    values = functional.grid_sample(source, grid, padding_mode="border", align_corners=True)
    return values[0].numpy(), donor.marks.take(flat) * in_scan


def _vary_build(chest: Chest, rng: np.random.Generator) -> None:
    """Change the contrast agent, the fat, the depth of the breath and the emphysema."""
    hu, shape = chest.hu, chest.hu.shape
    inside = np.clip(0.5 - chest.distance, 0, 1)
    if rng.random() < 0.55:
        hu -= np.maximum(hu - _BLOOD_HU, 0) * chest.has(Mark.MEDIASTINUM) * min(rng.uniform(0.6, 1.3), 1)
    elif rng.random() < 0.3:
        vessels = chest.has(Mark.MEDIASTINUM) * (1 - inside) * np.clip((hu - 10) / 30, 0, 1)
        hu += vessels * rng.uniform(30, 280) * np.clip(1 + smooth_noise(shape, 20, rng), 0, 1)
    if rng.random() < 0.35:
        lean = np.clip(smooth_noise(shape, 30, rng) + rng.uniform(-0.3, 1.5), 0, 0.9)
        hu += lean * (1 - inside) * np.clip(_BLOOD_HU - hu, 0, 150) * np.clip((hu + 330) / 180, 0, 1)
        chest.wall_hu[:] += lean * np.maximum(_BLOOD_HU - chest.wall_hu, 0)
    if rng.random() < 0.16:
        upper = rng.choice([0, 1]).item() * np.tanh((chest.z - rng.uniform(-20, 25)) / rng.uniform(1, 25))
        patches = rng.uniform(0, 0.5) * smooth_noise(shape, rng.uniform(3, 12), rng)
        emptied = np.clip(rng.uniform(-0.2, 0.9) + upper + patches, 0, rng.uniform(0.75, 0.97))
        hu -= emptied * np.clip(-chest.distance + 0.3, 0, 1) * (hu + 1000) * np.clip(-(hu + 450) / 250, 0, 1)
    else:
        hu += rng.uniform(-0.03, 0.25) * np.maximum(-100 - hu, 0) * inside
    if rng.random() < 0.3:  # A cushion or a blanket lies against the body.
        outside = (hu < -800) & (chest.distance > 4) & ~chest.has(Mark.MEDIASTINUM)
        grain = rng.uniform(0, 120) + rng.uniform(0, 60) * smooth_noise(shape, 2, rng)
        hu += outside * (smooth_noise(shape, 12, rng) > rng.uniform(-0.5, 1.5)) * grain
