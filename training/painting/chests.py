"""A chest or a part of one to paint on, and changes of its build. Lengths are in voxels, 2.5 mm in a whole chest."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lungseg.imaging.grid import Box
from lungseg.imaging.hounsfield import BLOOD_HU
from training.painting.donors import Donor, Mark
from training.painting.noise import smooth_noise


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
    """Where each voxel lies, from the centre of the lungs."""
    lung: np.ndarray
    mass: np.ndarray

    @classmethod
    def of(cls, donor: Donor) -> Self:
        hu, distance, wall_hu = donor.fields.copy()
        axes = (np.arange(size, dtype=np.float32) - float(at) for size, at in zip(hu.shape, donor.centre, strict=True))
        z, y, x = (np.broadcast_to(axis, hu.shape) for axis in np.ix_(*axes))
        mass = (donor.marks & np.uint8(Mark.MASS)) > 0
        return cls(hu, distance, wall_hu, donor.marks.copy(), z, y, x, (distance < 0) | mass, mass)

    def has(self, mark: Mark) -> np.ndarray:
        return (self.marks & np.uint8(mark)) > 0

    def part(self, box: Box) -> Self:
        """Return a view of a box."""
        return type(self)(*(getattr(self, field.name)[box] for field in fields(self)))

    def side(self, is_left: bool) -> np.ndarray:
        return self.has(Mark.LEFT) == is_left

    def away_from(self, point: np.ndarray) -> np.ndarray:
        """Return each voxel's distance from a point, which is given from the centre of the lungs."""
        z, y, x = point.tolist()
        return np.sqrt((self.z[:, :1, :1] - z) ** 2 + (self.y[:1, :, :1] - y) ** 2 + (self.x[:1, :1] - x) ** 2)


def vary_contrast(chest: Chest, rng: np.random.Generator) -> None:
    """Take the contrast agent away, or add some. This follows the painting, so a mass can become as grey as blood."""
    hu = chest.hu
    if rng.random() < 0.55:
        excess = np.maximum(hu - rng.uniform(28, 55), 0) * np.where(chest.mass, hu < 200, chest.has(Mark.MEDIASTINUM))
        hu -= excess * min(rng.uniform(0.6, 1.3), 0.98)
    elif rng.random() < 0.3:
        vessels = (chest.has(Mark.MEDIASTINUM) & (chest.distance > 0) & ~chest.lung) * np.clip((hu - 10) / 30, 0, 1)
        hu += vessels * rng.uniform(30, 280) * np.clip(1 + smooth_noise(hu.shape, 20, rng), 0, 1)


def vary_build(chest: Chest, rng: np.random.Generator) -> None:
    """Change the fat, the depth of the breath and the emphysema."""
    hu, shape = chest.hu, chest.hu.shape
    inside = np.clip(0.5 - chest.distance, 0, 1)
    if rng.random() < 0.35:
        lean = np.clip(smooth_noise(shape, 30, rng) + rng.uniform(-0.3, 1.5), 0, 0.9)
        hu += lean * (1 - inside) * np.clip(BLOOD_HU - hu, 0, 150) * np.clip((hu + 330) / 180, 0, 1)
        chest.wall_hu[:] += lean * np.maximum(BLOOD_HU - chest.wall_hu, 0)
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
