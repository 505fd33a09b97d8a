"""The network that gives the evidence: for each working voxel, the odds of right lung, left lung and mass."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lungseg.learning.unet import UNet
from lungseg.modelfile import SHIPPED, load_model, save_model
from lungseg.threads import in_slabs

NETWORK_FILE = "lung-network.npz"
INPUTS = ("lung window", "tissue window", "in the scan", "air window")
UNLIKELY_LOG_ODDS = -4.0  # This is a probability of 2%.
_KIND = "ct-lung-network"


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the network makes of each voxel."""

    lung: np.ndarray
    """The log odds of belonging to either lung."""
    is_left: np.ndarray
    """Whether the left lung is likelier than the right."""
    mass: np.ndarray
    """The log odds of belonging to a mass."""


def input_channels(hu: np.ndarray, in_scan: np.ndarray) -> np.ndarray:
    """Return the network's input, (z, y, x, channel), which is zero where ``in_scan`` is False."""
    channels = np.empty((*hu.shape, len(INPUTS)), np.float32)

    def fill(some: slice) -> None:
        channels[some, ..., 0] = np.clip((hu[some] + 300) / 700, -1.1, 1.5) * in_scan[some]
        channels[some, ..., 1] = np.tanh((hu[some] - 20) / 120) * in_scan[some]
        channels[some, ..., 2] = in_scan[some]
        channels[some, ..., 3] = np.clip((-850 - hu[some]) / 75, 0, 2.3) * in_scan[some]

    in_slabs(fill, hu)
    return channels


def find_evidence(network: UNet, hu: np.ndarray, in_scan: np.ndarray) -> Evidence:
    """Run the network on a chest of any size on the working grid."""
    padding = [(0, -side % network.side_multiple) for side in hu.shape]
    logits = network.logits(input_channels(np.pad(hu, padding), np.pad(in_scan, padding)))[*map(slice, hu.shape)]
    evidence = Evidence(*(np.empty(hu.shape, kind) for kind in (np.float32, bool, np.float32)))

    def fill(some: slice) -> None:
        background, right, left, evidence.mass[some] = np.moveaxis(logits[some], -1, 0)
        evidence.is_left[some] = left > right
        evidence.lung[some] = np.maximum(right, left) + np.log1p(np.exp(-np.abs(right - left))) - background

    in_slabs(fill, hu)
    return evidence


def save_network(path: str | os.PathLike[str], network: UNet, provenance: Mapping[str, Any]) -> None:
    save_model(path, _KIND, network.to_arrays(), provenance)


def load_network(path: str | os.PathLike[str]) -> UNet:
    return UNet.from_arrays(load_model(path, _KIND)[0], INPUTS)


@cache
def shipped_network() -> UNet:
    return load_network(SHIPPED / NETWORK_FILE)
