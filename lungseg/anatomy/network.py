"""The network that names each working voxel of the chest, and the coordinates that the shape model gives it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from lungseg.ct.model import shipped_model
from lungseg.ct.organs import warped
from lungseg.ct.scale import WORKING_SPACING_MM
from lungseg.imaging.grid import Box
from lungseg.imaging.resample import resample
from lungseg.learning.unet import UNet
from lungseg.modelfile import SHIPPED, load_model, save_model
from lungseg.threads import in_slabs

NETWORK_NAME = "anatomy"
NETWORK_FILE = f"{NETWORK_NAME}.npz"
CLASSES = (
    "other", "lung", "chambers", "aorta", "arch_branches", "vena_cava", "pulmonary_veins", "oesophagus", "airway",
    "spinal_canal", "vertebrae", "ribs", "liver", "spleen", "mass", "pulmonary_artery", "brachiocephalic_veins",
    "azygos_vein", "pleural_fluid", "sternum", "pleural_air",
)  # fmt: skip
"""Each voxel has one of these. Those that no result shows are there so that they are not taken for a neighbour."""
SAC = len(CLASSES)
"""The last output is the log odds of lying in the pericardial sac, which also holds the roots of the great vessels."""
INPUTS = ("wide window", "tissue window", "z", "y", "x", "beyond the scan", "air window", "lungs")
_FARTHEST_PLACE = 2.0  # Beyond this the spline extrapolates, and its values mean nothing.
_KNOT_STEP = 10
"""The spline bends slowly, so it is computed at every tenth voxel and interpolated."""
_KIND = "ct-anatomy-network"
_MARGINS = ((12, 12), (10, 20), (8, 8))  # These are voxels along z, y and x. The spine needs more room behind.


@dataclass(frozen=True, eq=False)
class Frame:
    """The box of both lungs, in indices of the working grid. In its coordinates each axis runs from -1 to 1."""

    middle: np.ndarray
    half: np.ndarray

    @classmethod
    def around(cls, landmarks: np.ndarray) -> Self:
        """Use the shape model's landmarks, which also stand for what the scan has cut off and for an absent lung."""
        low, high = np.percentile(landmarks, (1, 99), axis=0)
        return cls((low + high) / 2, (high - low) / 2)

    def chest(self, shape: Sequence[int]) -> Box:
        """Return the box that also holds the ribs and the spine, as far as an array of ``shape`` reaches."""
        return tuple(
            slice(max(round(middle - half) - before, 0), min(round(middle + half) + after, size))
            for middle, half, (before, after), size in zip(self.middle, self.half, _MARGINS, shape, strict=True)
        )

    def within(self, box: Box) -> "Frame":
        return Frame(self.middle - [side.start for side in box], self.half)


def mean_chest_places(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Return where points lie in the shape model's mean chest, whose lungs run from -1 to 1 along each axis.

    The points and the fitted model's landmarks are indices of the working grid.
    """
    mean = shipped_model().shapes.mean[:, ::-1]
    frame = Frame.around(mean)
    places = (warped(points * WORKING_SPACING_MM, landmarks * WORKING_SPACING_MM, mean) - frame.middle) / frame.half
    return places.clip(-_FARTHEST_PLACE, _FARTHEST_PLACE).astype(np.float32)


def input_channels(hu: np.ndarray, in_scan: np.ndarray, lungs: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Return the network's input, (z, y, x, channel). Beyond the scan it shows air."""
    channels = np.empty((*hu.shape, len(INPUTS)), np.float32)
    knots = np.moveaxis(np.indices([side // _KNOT_STEP + 2 for side in hu.shape]), 0, -1)
    at_knots = mean_chest_places(_KNOT_STEP * knots.reshape(-1, 3), landmarks).T.reshape(3, *knots.shape[:3])
    z, y, x = (resample(each, [np.arange(side) / _KNOT_STEP for side in hu.shape]) for each in at_knots)

    def fill(some: slice) -> None:
        seen = np.where(in_scan[some], hu[some], np.float32(-1000))
        wide, tissue, air = windows(seen)
        for channel, values in enumerate((wide, tissue, z[some], y[some], x[some], ~in_scan[some], air, lungs[some])):
            channels[some, ..., channel] = values

    in_slabs(fill, hu, 2**15)
    return channels


def windows(hu: Any) -> tuple[Any, Any, Any]:
    """Return an array or a tensor of HU in a wide window, a soft-tissue window, and one that tells air from lung."""
    return hu.clip(-1000, 1000) / 600, (hu.clip(-160, 320) - 40) / 120, (-850 - hu).clip(0, 150) / 75


def find_logits(
    network: UNet, hu: np.ndarray, in_scan: np.ndarray, lungs: np.ndarray, landmarks: np.ndarray
) -> np.ndarray:
    """Run the network on a chest of any size on the working grid. The result is indexed (z, y, x, output)."""
    padding = [(0, -side % network.side_multiple) for side in hu.shape]
    channels = input_channels(np.pad(hu, padding), np.pad(in_scan, padding), np.pad(lungs, padding), landmarks)
    return network.logits(channels)[*map(slice, hu.shape)]


def save_network(path: str | os.PathLike[str], network: UNet, provenance: Mapping[str, Any]) -> None:
    save_model(path, _KIND, network.to_arrays(), provenance)


def load_network(path: str | os.PathLike[str]) -> UNet:
    return UNet.from_arrays(load_model(path, _KIND)[0], INPUTS)


@cache
def shipped_network() -> UNet:
    return load_network(SHIPPED / NETWORK_FILE)
