"""A 3D U-Net that runs in numpy. Volumes are indexed (z, y, x, channel); ``training.unet`` fits the weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from lungseg.learning.architecture import describe, read_architecture
from lungseg.learning.convolution import TILE, convolve_block, convolve_directly, transformed_kernel
from lungseg.threads import one_blas_thread, side_by_side

INPUT = "input"
_TYPE = "3D U-Net"
_CONVOLUTIONS = ("conv", "residual")
_SCALES = {"down": 0.5, "up": 2}
_BLOCK_VALUES = 2**17  # A block of this size stays in the processor's cache.
_THREADED_VALUES = 2**18  # Less work is not worth a thread.
_SMALL_VOXELS = 2**18
"""The kernels for a larger volume are not kept. They take four times the weights' memory, and little of its time."""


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

    @one_blas_thread()
    def logits(self, volume: np.ndarray) -> np.ndarray:
        """Return the last layer's output, (z, y, x, channel), for a float32 volume."""
        stored, shapes = {INPUT: volume}, {INPUT: volume.shape[:3]}
        for layer in self.layers:
            shapes[layer.name] = tuple(int(side * _SCALES.get(layer.kind, 1)) for side in shapes[layer.source])
            if layer.name not in self._passing:
                result = self._whole(layer, shapes[layer.name], stored, math.prod(volume.shape[:3]) <= _SMALL_VOXELS)
                stored = {name: each for name, each in stored.items() if self._last_reader[name] != layer.name}
                stored[layer.name] = result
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
        """The transformed kernels that are kept from one run to the next."""
        return {}

    def _kernel(self, layer: Layer, is_kept: bool) -> np.ndarray:
        kernels = self._kernels if is_kept else {}
        if layer.name not in kernels:
            kernels[layer.name] = transformed_kernel(self.weights[layer.name])
        return kernels[layer.name]

    @cached_property
    def _passing(self) -> dict[str, Layer]:
        """The layers that are never held whole: their one reader computes them a few slices at a time, in the cache.

        These are most layers of the finest grid, whose time would otherwise go into moving memory.
        """
        passing = {}
        for layer in self.layers:
            readers = [each for each in self.layers for name in (each.source, each.skip) if name == layer.name]
            if len(readers) != 1 or layer.kind in _CONVOLUTIONS or readers[0].kind in _CONVOLUTIONS:
                continue
            if readers[0].kind != "up" or readers[0].skip == layer.name:
                passing[layer.name] = layer
        return passing

    @cached_property
    def _last_reader(self) -> dict[str, str]:
        """For each layer, the whole layer after which it is needed no more."""
        order = {layer.name: index for index, layer in enumerate(self.layers)}
        last: dict[str, str] = {}
        for layer in reversed(self.layers):
            reader = last[layer.name] if layer.name in self._passing else layer.name
            for name in filter(None, (layer.source, layer.skip)):
                last[name] = max(last.get(name, reader), reader, key=order.__getitem__)
        return last

    def _whole(
        self, layer: Layer, shape: tuple[int, ...], stored: Mapping[str, np.ndarray], is_kept: bool
    ) -> np.ndarray:
        """Return a layer's output. It is made in blocks, which then stay in the processor's cache."""
        result, kernel = np.empty((*shape, layer.channels), np.float32), None
        if layer.kind in _CONVOLUTIONS:
            if max(shape) > TILE:
                kernel = self._kernel(layer, is_kept)
            depth, parts = TILE, -(-TILE * result[0].size // _BLOCK_VALUES)
            height = TILE * -(-shape[1] // (TILE * parts))
        else:
            depth, height = 2 * max(1, _BLOCK_VALUES // (2 * result[0].size)), shape[1]

        def fill(corner: tuple[int, int]) -> None:
            slices, rows = slice(corner[0], corner[0] + depth), slice(corner[1], corner[1] + height)
            self._block(layer, stored, slices, rows, result[slices, rows], kernel)

        corners = product(range(0, shape[0], depth), range(0, shape[1], height))
        side_by_side(fill, corners, threaded=result.size >= _THREADED_VALUES)
        return result

    def _block(
        self,
        layer: Layer,
        stored: Mapping[str, np.ndarray],
        slices: slice,
        rows: slice = slice(None),
        out: np.ndarray | None = None,
        kernel: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return a layer's output at some slices. Only a convolution may be asked for a part of the rows."""

        def read(name: str, some: slice) -> np.ndarray:
            return stored[name][some] if name in stored else self._block(self._passing[name], stored, some)

        if kernel is not None:
            values = convolve_block(stored[layer.source], kernel, slices, rows)
        elif layer.kind in _CONVOLUTIONS:
            values = convolve_directly(stored[layer.source], self.weights[layer.name])[slices, rows]
        else:
            scale, matrix = _SCALES.get(layer.kind, 1), self.weights[layer.name]
            part = read(layer.source, slice(int(slices.start / scale), int(slices.stop / scale)))
            part = _fold(part) if layer.kind == "down" else part
            values = (part.reshape(-1, len(matrix)) @ matrix).reshape(*part.shape[:3], -1)
        whole_rows = values.reshape(*values.shape[:2], -1)  # numpy adds long rows far faster than short ones.
        whole_rows += self.weights[f"{layer.name}_bias"][None].repeat(values.shape[2], 0).ravel()
        values = _unfold(values) if layer.kind == "up" else values
        if layer.skip:
            values += read(layer.skip, slices)[:, rows]
        least = np.float32(-np.inf if layer is self.layers[-1] else 0)
        out = values.clip(least, np.float32(np.inf), out=values if out is None else out)
        if layer.kind == "residual":
            out += stored[layer.source][slices, rows]
        return out


def _fold(volume: np.ndarray) -> np.ndarray:
    """Turn each block of 2x2x2 voxels into the channels of one voxel."""
    z, y, x = (side // 2 for side in volume.shape[:3])
    return _reordered(volume.reshape(z, 2, y, 2, x, -1), (0, 2, 4, 1, 3)).reshape(z, y, x, -1)


def _unfold(volume: np.ndarray) -> np.ndarray:
    """Turn the channels of each voxel into a block of 2x2x2 voxels."""
    z, y, x, _ = volume.shape
    return _reordered(volume.reshape(z, y, x, 2, 2, -1), (0, 3, 1, 4, 2)).reshape(2 * z, 2 * y, 2 * x, -1)


def _reordered(array: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    """Transpose all axes but the last. Each short row moves as one item, which is twice as fast."""
    rows = np.ascontiguousarray(array).view(f"V{array.shape[-1] * array.itemsize}")[..., 0]
    return rows.transpose(order).copy().view(array.dtype)
