"""The network's view of a slab. It knows a fissure by its thin plate and by the gap between two vessel trees."""

import numpy as np

from lungseg.ct.lobes.slab import SAMPLES_A_NODE
from lungseg.imaging.grid import bounding_box
from lungseg.imaging.masks import erode
from lungseg.imaging.resample import blur
from lungseg.learning.unet import UNet

LAYERS_A_VOXEL = 2
_BLOCK = (SAMPLES_A_NODE, SAMPLES_A_NODE, LAYERS_A_VOXEL)
INPUT_NAMES = (*(f"grey {row} {column} {layer}" for row, column, layer in np.ndindex(_BLOCK)), "lung", "horizontal")
_CONTRAST_HU = 50.0  # A fissure is about this much brighter than the lung, so it becomes 1.
_CHANCE_ODDS = 0.05
"""The odds that the network gives where it can tell nothing."""
_LEAST_STRUCTURE_HU, _LEAST_STRUCTURE_SHARE = 30.0, 0.02  # Lung with any visible vessel exceeds both.


def network_input(hu: np.ndarray, inside: np.ndarray, is_horizontal: bool) -> np.ndarray:
    """Fold each block of samples into the channels of one voxel. Grey values are relative to the lung's median."""
    some = (slice(None, None, 3),) * 3
    typical_hu = np.float32(np.median(hu[some][inside[some]]) if inside[some].any() else 0)
    grey = (hu - typical_hu) / np.float32(_CONTRAST_HU)
    grey *= inside
    grey /= 1 + np.abs(grey) / 3
    rows, columns, layers = np.floor_divide(hu.shape, _BLOCK)
    volume = np.empty((rows, columns, layers, len(INPUT_NAMES)), np.float32)
    for channel, first in enumerate(np.ndindex(_BLOCK)):
        volume[..., channel] = grey[tuple(map(slice, first, (None,) * 3, _BLOCK))]
    volume[..., -2] = inside[1::SAMPLES_A_NODE, 1::SAMPLES_A_NODE, ::LAYERS_A_VOXEL]
    volume[..., -1] = is_horizontal * volume[..., -2]
    return volume


def network_evidence(network: UNet, is_horizontal: bool, hu: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return by how much the odds of the fissure exceed chance, at each node and layer of a slab."""
    in_lung = inside[1::SAMPLES_A_NODE, 1::SAMPLES_A_NODE]
    evidence = np.zeros(in_lung.shape, np.float32)
    if not in_lung.any():
        return evidence
    box = []
    for side, size in zip(bounding_box(in_lung)[:2], in_lung.shape, strict=False):
        length = side.stop - side.start + (side.start - side.stop) % network.side_multiple
        box.append(slice(min(side.start, size - length), min(side.start + length, size)))
    samples = tuple(slice(SAMPLES_A_NODE * side.start, SAMPLES_A_NODE * side.stop) for side in box)
    volume = network_input(hu[samples], inside[samples], is_horizontal)
    logits = network.logits(volume)
    odds = np.exp(logits.reshape(*logits.shape[:2], -1).clip(-10, 2))
    evidence[*box] = (odds / _CHANCE_ODDS - 1).clip(0) * _has_structure(volume).repeat(LAYERS_A_VOXEL, 2)
    return evidence * in_lung


def _has_structure(volume: np.ndarray) -> np.ndarray:
    """Tell where a vessel or a plate is near. In even lung the network would guess from the lung's outline alone."""
    core = erode(volume[..., -2] > 0, 2)
    stands_out = np.abs(volume[..., :-2].mean(axis=-1)) > _LEAST_STRUCTURE_HU / _CONTRAST_HU
    return blur(stands_out & core, 3.0) > _LEAST_STRUCTURE_SHARE * blur(core, 3.0) + 1e-3
