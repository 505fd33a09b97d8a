"""Where fissures lie in the mean lung and how they vary, the network that sees them, and the file of both."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from lungseg.ct.lobes.anatomy import FISSURE_SIDES
from lungseg.ct.lobes.network import INPUT_NAMES
from lungseg.ct.mask_fit import MaskFit
from lungseg.imaging.grid import Grid
from lungseg.learning.unet import UNet
from lungseg.modelfile import SHIPPED, load_model, prefixed, save_model

KIND = SHIPPED_NAME = "lobes"
NODE_MM = 4.5  # A fissure bends slowly, so sparse nodes describe it.
SHORTEST_HALF_WAVE_MM = 18.0  # With shorter waves, the surface could follow a vessel.


@dataclass(frozen=True, eq=False)
class FissurePrior:
    """A Gaussian distribution of one fissure, as heights over a plane in the mean lung. Heights grow upwards."""

    plane: Grid
    """One layer of nodes. Its first index is the height in the mean lung's millimetres."""
    mean: np.ndarray
    """The mean surface, as coefficients of ``cosine_waves``."""
    factor: np.ndarray
    """(modes, waves): the modes of variation, each scaled to one standard deviation, the largest first."""

    @cached_property
    def heights(self) -> np.ndarray:
        return np.tensordot(self.mean, cosine_waves(self.plane)[0], 1)

    @cached_property
    def modes(self) -> np.ndarray:
        return np.tensordot(self.factor, cosine_waves(self.plane)[0], 1)

    def to_arrays(self) -> dict[str, np.ndarray]:
        plane = {"shape": np.array(self.plane.shape), "origin": self.plane.origin_lps, "axes": self.plane.axes_lps}
        return plane | {"mean": self.mean.astype(np.float32), "factor": self.factor.astype(np.float16)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "FissurePrior":
        plane = node_plane(tuple(arrays["shape"].tolist()), arrays["origin"], arrays["axes"])
        return cls(plane, arrays["mean"], arrays["factor"].astype(np.float32))


def node_plane(shape: tuple[int, ...], origin: np.ndarray, axes: np.ndarray) -> Grid:
    return Grid(shape, origin, np.array([1.0, NODE_MM, NODE_MM]), axes)


def cosine_waves(plane: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return smooth waves over a plane's nodes, (waves, rows, columns), and their half waves per millimetre."""
    along, rates = [], []
    for size in plane.shape[1:]:
        orders = np.arange(int(size * NODE_MM / SHORTEST_HALF_WAVE_MM) + 1)
        along.append(np.cos(np.pi * np.outer(orders, np.arange(size) + 0.5) / size).astype(np.float32))
        rates.append(orders / (size * NODE_MM))
    rate = np.hypot(*np.meshgrid(*rates, indexing="ij"))
    kept = rate <= 1 / SHORTEST_HALF_WAVE_MM
    return np.einsum("ir,jc->ijrc", *along)[kept], rate[kept]


@dataclass(frozen=True, eq=False)
class LobeModel:
    landmarks: np.ndarray
    """The landmarks of the mean lungs, in whose coordinates the priors lie."""
    priors: Mapping[str, FissurePrior]
    network: UNet
    provenance: Mapping[str, Any]
    seen_from: float = 10.0
    """The evidence from which a part of a fissure counts as seen."""

    def plane_in(self, fit: MaskFit, fissure: str) -> Grid:
        """Return a fissure's plane in a patient, by the affine map that takes the mean lung onto the patient's."""
        plane, matrix = self.priors[fissure].plane, lung_map(self.landmarks, fit, FISSURE_SIDES[fissure])
        steps = (plane.axes_lps * plane.spacing_mm[:, None]) @ matrix[:3]
        lengths = np.linalg.norm(steps, axis=1)
        return Grid(plane.shape, plane.origin_lps @ matrix[:3] + matrix[3], lengths, steps / lengths[:, None])

    def save(self, path: str | os.PathLike[str]) -> None:
        arrays: dict[str, np.ndarray] = {"landmarks": self.landmarks.astype(np.float16)}
        arrays |= prefixed("network", self.network.to_arrays())
        for name, prior in self.priors.items():
            arrays |= prefixed(name, prior.to_arrays())
        save_model(path, KIND, arrays, self.provenance)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "LobeModel":
        arrays, provenance = load_model(path, KIND)
        priors = {name: FissurePrior.from_arrays(arrays.part(name)) for name in FISSURE_SIDES}
        network = UNet.from_arrays(arrays.part("network"), INPUT_NAMES)
        return cls(arrays["landmarks"].astype(float), priors, network, provenance)


def lung_map(mean_landmarks: np.ndarray, fit: MaskFit, side: int) -> np.ndarray:
    """Return the (4, 3) matrix that takes rows (x, y, z, 1) from one mean lung to the fitted one."""
    own = fit.sides == side
    return np.linalg.lstsq(np.pad(mean_landmarks[own], ((0, 0), (0, 1)), constant_values=1), fit.landmarks_lps[own])[0]


@cache
def shipped_lobe_model() -> LobeModel:
    return LobeModel.load(SHIPPED / f"{SHIPPED_NAME}.npz")
