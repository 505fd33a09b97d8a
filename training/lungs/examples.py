"""Training examples for the lung network: a warped chest with disease, as some scanner would show it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lungseg.imaging.anatomy import RIGHT
from lungseg.imaging.hounsfield import AIR_HU
from training.lungs import disease
from training.lungs.chests import Chest, VolumeLoss, smooth_noise, warped_chest
from training.lungs.donors import Donor, Mark

SHAPES = ((64, 96, 128), (96, 80, 96), (112, 80, 80))
BACKGROUNDS = {
    "clear": 0.41, "collapse": 0.1, "opaque side": 0.1, "pneumonectomy": 0.03, "consolidation": 0.06,
    "ground glass": 0.04, "ards": 0.06, "effusion": 0.08, "pneumothorax": 0.12,
}  # fmt: skip
"""The share of the examples with each diffuse disease. Masses and fat are painted on top."""
_CENTRAL_MASSES, _OTHER_MASSES, _FAT, _HERNIAS, _BOWEL_GAS = 0.42, (0.5, 0.2), 0.25, 0.08, 0.1


@dataclass(frozen=True, eq=False)
class Example:
    hu: np.ndarray
    in_scan: np.ndarray
    sides: np.ndarray
    """0 outside the lungs, else the side."""
    mass: np.ndarray
    is_lung_known: np.ndarray
    is_mass_known: np.ndarray


def draw_example(donors: Sequence[Donor], rng: np.random.Generator, background: str | None = None) -> Example:
    """Make one example. ``background`` is one of ``BACKGROUNDS``, or None to draw one."""
    donor, is_left = donors[int(rng.integers(len(donors)))], bool(rng.random() < 0.55)
    background = background or rng.choice(list(BACKGROUNDS), p=list(BACKGROUNDS.values()))
    centre = rng.normal([0, 0, 8 if is_left else -8], np.array([14, 5, 11]) * rng.choice([1, 2], p=[0.8, 0.2]))
    loss = _volume_loss(background, is_left, rng)
    chest, is_mirrored = warped_chest(donor, SHAPES[rng.integers(len(SHAPES))], centre, loss, rng)
    hilum = donor.hila[int(is_left)]
    if rng.random() < (0.6 if background in ("collapse", "opaque side") else 0.2):
        disease.paint_high_diaphragm(chest, is_left, rng)
    _paint_background(chest, background, hilum, is_left, rng)
    if background not in ("pneumonectomy", "pneumothorax"):
        _paint_lumps(chest, hilum, is_left, rng)
    hu, in_scan, in_view = _scanned(chest, rng)
    sides = (chest.lung & in_view) * (np.uint8(RIGHT) + (chest.has(Mark.LEFT) != is_mirrored))
    is_known = in_scan & ~chest.has(Mark.MAYBE_LUNG)
    return Example(hu, in_scan, sides, chest.mass & in_view, is_known, is_known & ~chest.has(Mark.MAYBE_MASS))


def _volume_loss(background: str, is_left: bool, rng: np.random.Generator) -> VolumeLoss:
    if background in ("opaque side", "pneumonectomy"):
        return VolumeLoss(is_left, rng.uniform(0, 26), rng.uniform(0, 22))
    if background == "collapse" or rng.random() < 0.3:
        return VolumeLoss(is_left, rng.uniform(0, 22), rng.uniform(-3, 13))
    return VolumeLoss(is_left, 0, 0)


def _paint_background(chest: Chest, kind: str, hilum: np.ndarray, is_left: bool, rng: np.random.Generator) -> None:
    if kind in ("collapse", "opaque side"):
        extent = rng.uniform(0.15, 0.9) if kind == "collapse" else rng.uniform(0.9, 1.75)
        disease.paint_collapse(chest, hilum, is_left, extent, rng)
    elif kind == "pneumonectomy":
        disease.paint_pneumonectomy(chest, is_left, rng)
    elif kind == "consolidation" and (foot := disease.pleural_point(chest, 1.0, rng)) is not None:
        disease.paint_consolidation(chest, foot, rng.uniform(10, 28), rng)
    elif kind == "ground glass":
        disease.paint_ground_glass(chest, rng)
    elif kind == "ards":
        disease.paint_ards(chest, rng)
    elif kind == "effusion":
        disease.paint_effusion(chest, is_left, rng)
    elif kind == "pneumothorax":
        disease.paint_pneumothorax(chest, hilum, is_left, rng)


def _paint_lumps(chest: Chest, hilum: np.ndarray, is_left: bool, rng: np.random.Generator) -> None:
    if rng.random() < _BOWEL_GAS:
        disease.paint_bowel_gas(chest, rng)
    if rng.random() < _HERNIAS:
        disease.paint_hernia(chest, rng)
    if rng.random() < _FAT and (foot := disease.pleural_point(chest, chest.lung, rng)) is not None:
        disease.paint_fat(chest, foot, rng)
    if rng.random() < _CENTRAL_MASSES:
        near = np.exp(-((chest.away_from(hilum) / rng.choice([9.0, 22.0], p=[0.7, 0.3]).item()) ** 2))
        if (foot := disease.pleural_point(chest, near * chest.side(is_left) * chest.lung, rng)) is not None:
            disease.paint_mass(chest, foot, rng, is_central=True)
    for share in _OTHER_MASSES:
        if rng.random() < share and (foot := disease.pleural_point(chest, chest.lung, rng)) is not None:
            disease.paint_mass(chest, foot, rng, is_central=False)


def _scanned(chest: Chest, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the HU as a scanner gives them, the voxels in the scan, and those of them in its round field of view."""
    hu, shape = chest.hu, chest.hu.shape
    if rng.random() < 0.45:
        hu[1:-1] += rng.uniform(0, 1) * ((hu[2:] + hu[:-2]) / 3 - hu[1:-1] * (2 / 3))
    noise_hu = rng.uniform(0, 14) if rng.random() < 0.85 else rng.uniform(14, 45)
    hu += noise_hu * rng.standard_normal(shape, np.float32) + rng.normal(0, 17)
    if rng.random() < 0.12:  # A cone-beam scanner shades the tissue.
        hu += (rng.uniform(0, 45) * smooth_noise(shape, 40, rng) - rng.uniform(0, 110)) * np.clip(hu / 1000 + 1, 0, 1)
    hu.clip(AIR_HU, rng.uniform(100, 300) if rng.random() < 0.08 else None, out=hu)

    in_scan = chest.has(Mark.IN_SCAN)
    z, y, x = (axis - side / 2 for axis, side in zip(np.ogrid[*map(slice, shape)], shape, strict=True))
    if rng.random() < 0.14:
        in_scan &= np.abs(z - rng.uniform(-0.3, 0.3) * shape[0]) < rng.choice([rng.uniform(1, 8), rng.uniform(8, 35)])
    if rng.random() < 0.08:
        in_scan &= (np.abs(x - rng.uniform(-25, 25)) < rng.uniform(22, 45)) & (np.abs(y) < rng.uniform(25, 60))
    in_view = in_scan
    if rng.random() < 0.14:
        radius, y, x = rng.uniform(30, 60), y + rng.uniform(0, 12), x - rng.uniform(-10, 10)
        in_scan &= np.maximum(np.abs(y), np.abs(x)) < radius
        in_view = in_scan & (np.hypot(y, x) < radius)
        hu[~in_view] = rng.choice([AIR_HU, -1000])
    return hu, in_scan, in_view
