"""A 3D U-Net that runs in numpy. Volumes are indexed (z, y, x, channel); ``training.unet`` fits the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lungseg.learning.architecture import describe, read_architecture
from lungseg.learning.convolution import TILE, convolve_slab, transformed_kernel
from lungseg.threads import one_blas_thread, side_by_side

INPUT = "input"
_TYPE = "3D U-Net"
_CONVOLUTIONS = ("conv", "residual")
_SLAB_VALUES = 2**17
_THREADED_VALUES = 2**18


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
            result = self._run(layer, outputs[layer.source], outputs[layer.skip] if layer.skip else None)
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

    @cached_property
    def _kernels(self) -> dict[str, np.ndarray]:
        return {
            layer.name: transformed_kernel(self.weights[layer.name])
            for layer in self.layers
            if layer.kind in _CONVOLUTIONS
        }

    def _run(self, layer: Layer, source: np.ndarray, skip: np.ndarray | None) -> np.ndarray:
        """Return a layer's output. It is made a few slices at a time, which then stay in the processor's cache."""
        scale = {"down": 0.5, "up": 2}.get(layer.kind, 1)
        result = np.empty([*(int(side * scale) for side in source.shape[:3]), layer.channels], np.float32)
        kernel = self._kernels.get(layer.name)
        step = TILE if kernel is not None else 2 * max(1, _SLAB_VALUES // (2 * result[0].size))
        matrix, bias = self.weights[layer.name], self.weights[f"{layer.name}_bias"]
        row_of_biases = np.tile(bias, source.shape[2] if layer.kind == "up" else result.shape[2])

        def run_slab(start: int) -> None:
            out = result[start : start + step]
            if kernel is None:
                part = source[int(start / scale) : int((start + step) / scale)]
                part = _fold(part) if layer.kind == "down" else part
                values = (part.reshape(-1, len(matrix)) @ matrix).reshape(*part.shape[:3], -1)
            else:
                values = convolve_slab(source, kernel, start)
            rows = values.reshape(*values.shape[:2], -1)
            rows += row_of_biases
            values = _unfold(values) if layer.kind == "up" else values
            if skip is not None:
                values += skip[start : start + step]
            np.maximum(values, -np.inf if layer is self.layers[-1] else 0, out=out)
            if layer.kind == "residual":
                out += source[start : start + step]

        starts = range(0, len(result), step)
        if result.size < _THREADED_VALUES:
            list(map(run_slab, starts))
        else:
            with one_blas_thread():
                side_by_side(run_slab, starts)
        return result


def _fold(volume: np.ndarray) -> np.ndarray:
    """Turn each block of 2x2x2 voxels into the channels of one voxel."""
    z, y, x = (side // 2 for side in volume.shape[:3])
    return volume.reshape(z, 2, y, 2, x, -1).transpose(0, 2, 4, 1, 3, 5).reshape(z, y, x, -1)


def _unfold(volume: np.ndarray) -> np.ndarray:
    """Turn the channels of each voxel into a block of 2x2x2 voxels."""
    z, y, x, _ = volume.shape
    return volume.reshape(z, y, x, 2, 2, -1).transpose(0, 3, 1, 4, 2, 5).reshape(2 * z, 2 * y, 2 * x, -1)
