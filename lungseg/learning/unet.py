"""A 3D U-Net that runs in numpy. Volumes are indexed (z, y, x, channel); ``training.unet`` fits the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lungseg.learning.architecture import describe, read_architecture

INPUT = "input"
_TYPE = "3D U-Net"
_MOST_WINDOW_VALUES = 2_000_000


class Layer(NamedTuple):
    """One layer, which is a matrix product, a bias and, except in the last layer, a rectifier."""

    name: str
    kind: str
    """"point" (1x1x1), "conv" (3x3x3), "down" (halves the grid), "up" (doubles it), or "residual", which is a
    "conv" whose rectified result is added to its source."""
    channels: int
    source: str
    """The layer that this one reads, or ``INPUT``."""
    skip: str | None = None
    """A layer that is added before rectifying."""


@dataclass(frozen=True, eq=False)
class UNet:
    """Each layer's matrix is stored under its name, and its bias under ``name_bias``.

    A matrix has a row for each tap (z, y, x) and input channel, in that order, and a column for each output channel.
    An "up" layer has its taps in the columns instead.
    """

    inputs: tuple[str, ...]
    """The name of each input channel."""
    layers: tuple[Layer, ...]
    weights: Mapping[str, np.ndarray]

    @property
    def side_multiple(self) -> int:
        """The number that each side of a volume must be a multiple of."""
        return 2 ** sum(layer.kind == "down" for layer in self.layers)

    def logits(self, volume: np.ndarray) -> np.ndarray:
        """Return the last layer's output, (z, y, x, channel), for a float32 volume."""
        last_use = {name: layer for layer in self.layers for name in (layer.source, layer.skip) if name}
        outputs = {INPUT: volume}
        for layer in self.layers:
            result = self._affine(layer, outputs[layer.source])
            if layer.skip:
                result += outputs[layer.skip]
            if layer is not self.layers[-1]:
                np.maximum(result, 0, out=result)
            if layer.kind == "residual":
                result += outputs[layer.source]
            outputs = {name: each for name, each in outputs.items() if last_use[name] is not layer}
            outputs[layer.name] = result
        return result

    def logit(self, volume: np.ndarray) -> np.ndarray:
        """Return the first output channel, which is all that a network for one class has."""
        return self.logits(volume)[..., 0]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the architecture, and the weights in half precision."""
        architecture = describe(_TYPE, self.inputs, layers=[layer._asdict() for layer in self.layers])
        return architecture | {name: each.astype(np.float16) for name, each in self.weights.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], inputs: Sequence[str]) -> "UNet":
        """Return the stored network, which must have been trained on the channels that ``inputs`` names."""
        layers = tuple(Layer(**layer) for layer in read_architecture(arrays, _TYPE, inputs)["layers"])
        names = [name for layer in layers for name in (layer.name, f"{layer.name}_bias")]
        return cls(tuple(inputs), layers, {name: arrays[name].astype(np.float32) for name in names})

    def _affine(self, layer: Layer, source: np.ndarray) -> np.ndarray:
        matrix = self.weights[layer.name]
        if layer.kind in ("conv", "residual"):
            result = _convolve(source, matrix)
        else:
            source = _fold(source) if layer.kind == "down" else source
            result = (source.reshape(-1, source.shape[-1]) @ matrix).reshape(*source.shape[:3], -1)
        result += self.weights[f"{layer.name}_bias"]
        return _unfold(result) if layer.kind == "up" else result


def _convolve(volume: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply the matrix to each voxel's 3x3x3 neighbourhood, with zeros beyond the edge, a few slices at a time."""
    *sides, channels = volume.shape
    padded = np.zeros([*(side + 2 for side in sides), channels], volume.dtype)
    padded[1:-1, 1:-1, 1:-1] = volume
    strides = (*padded.strides[:3], *padded.strides[:2], padded.itemsize)
    windows = as_strided(padded, (*sides, 3, 3, 3 * channels), strides)
    result = np.empty((*sides, matrix.shape[1]), volume.dtype)
    step = max(1, _MOST_WINDOW_VALUES // windows[0].size)
    for start in range(0, len(volume), step):
        rows = windows[start : start + step].reshape(-1, len(matrix))
        np.matmul(rows, matrix, out=result[start : start + step].reshape(len(rows), -1))
    return result


def _fold(volume: np.ndarray) -> np.ndarray:
    """Turn each block of 2x2x2 voxels into the channels of one voxel."""
    z, y, x = (side // 2 for side in volume.shape[:3])
    return volume.reshape(z, 2, y, 2, x, -1).transpose(0, 2, 4, 1, 3, 5).reshape(z, y, x, -1)


def _unfold(volume: np.ndarray) -> np.ndarray:
    """Turn the channels of each voxel into a block of 2x2x2 voxels."""
    z, y, x, _ = volume.shape
    return volume.reshape(z, y, x, 2, 2, -1).transpose(0, 3, 1, 4, 2, 5).reshape(2 * z, 2 * y, 2 * x, -1)
