"""Whole chests with painted disease, which ``views`` turns into training examples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from training.painting import disease
from training.painting.chests import Chest
from training.painting.masses import paint_mass

_CENTRAL_MASSES, _OTHER_MASSES, _FAT, _HERNIAS, _BOWEL_GAS = 0.5, (0.6, 0.3, 0.1), 0.25, 0.12, 0.1
"""Each is far commoner here than in patients, so that the network meets it often."""


@dataclass(frozen=True, eq=False)
class Example:
    """Points are (z, y, x) from ``centre``, and lengths are in voxels."""

    volume: torch.Tensor
    """(2, z, y, x), 16-bit: the HU and the ``Mark`` bits."""
    centre: np.ndarray
    hila: np.ndarray
    swelling: np.ndarray
    """Where the tissue is to be pushed apart: in a mass, or anywhere about the mediastinum."""
    volume_loss: np.ndarray
    """The side of a shrunken lung (1 left, -1 right), how far its diaphragm rises and the mediastinum follows it."""


def rise_and_shift(background: str, rng: np.random.Generator) -> tuple[float, float]:
    if background in ("opaque side", "pneumonectomy"):
        return rng.uniform(0, 26), rng.uniform(-6, 22)
    if background == "collapse" or rng.random() < 0.3:
        return rng.uniform(0, 22), rng.uniform(-3, 13)
    return 0, 0


def paint_background(chest: Chest, kind: str, hilum: np.ndarray, is_left: bool, rng: np.random.Generator) -> None:
    if kind in ("collapse", "opaque side"):
        extent = rng.uniform(0.15, 0.9) if kind == "collapse" else rng.uniform(0.9, 1.75)
        disease.paint_collapse(chest, hilum, is_left, extent, rng)
    elif kind == "pneumonectomy":
        disease.paint_pneumonectomy(chest, is_left, rng)
    elif kind == "consolidation" and (foot := disease.pleural_point(chest, 1.0, rng)) is not None:
        disease.paint_consolidation(chest, foot, rng.uniform(10, 28), rng)
    elif kind == "pneumonia":
        disease.paint_pneumonia(chest, rng)
    elif kind == "ground glass":
        disease.paint_ground_glass(chest, rng)
    elif kind == "ards":
        disease.paint_ards(chest, rng)
    elif kind == "effusion":
        disease.paint_effusion(chest, is_left, rng)
    elif kind == "pneumothorax":
        disease.paint_pneumothorax(chest, hilum, is_left, rng)


def paint_mimics(chest: Chest, rng: np.random.Generator) -> None:
    if rng.random() < _BOWEL_GAS:
        disease.paint_bowel_gas(chest, rng)
    if rng.random() < _HERNIAS:
        disease.paint_hernia(chest, rng)
    if rng.random() < _FAT and (foot := disease.pleural_point(chest, chest.lung, rng)) is not None:
        disease.paint_fat(chest, foot, rng)


def paint_masses(
    chest: Chest, hilum: np.ndarray, is_left: bool, shapes: Sequence[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    """Return the indices of the centres of the masses, of which a central one comes first."""
    centres = []
    if rng.random() < _CENTRAL_MASSES:
        near = np.exp(-(np.minimum(chest.away_from(hilum) / rng.choice([9.0, 22.0], p=[0.7, 0.3]).item(), 8) ** 2))
        if (foot := disease.pleural_point(chest, near * (chest.side(is_left) & chest.lung), rng)) is not None:
            centres.append(paint_mass(chest, foot, shapes, rng, is_central=True))
    for share in _OTHER_MASSES:
        if rng.random() < share and (foot := disease.pleural_point(chest, chest.lung, rng)) is not None:
            centres.append(paint_mass(chest, foot, shapes, rng, is_central=False))
    return centres
