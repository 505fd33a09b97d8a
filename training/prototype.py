"""Importing the trial network from which the shipped lung network was fine-tuned.

Its file is a PyTorch state dict with batch normalisation, which is folded into the matrices here.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from lungseg.learning.unet import INPUT, Layer, UNet

_WIDTHS = (8, 32, 64, 96, 128)
_NORMALISATION_EPSILON = 1e-5


def imported(path: Path, inputs: Sequence[str]) -> UNet:
    """Return the trial network as one that the library runs and ``TorchUNet`` trains."""
    state = {name: each.float().numpy() for name, each in torch.load(path, "cpu", weights_only=True).items()}
    layers, weights = _layers(len(state["out.bias"])), dict[str, np.ndarray]()
    for key, layer in layers.items():
        if layer.kind == "up":
            matrix, bias = np.moveaxis(state[f"{key}.weight"], 1, -1), np.tile(state[f"{key}.bias"], 8)
        elif key == "out":
            matrix, bias = state["out.weight"][..., 0, 0, 0].T, state["out.bias"]
        else:
            gain = state[f"{key}.1.weight"] / np.sqrt(state[f"{key}.1.running_var"] + _NORMALISATION_EPSILON)
            matrix = state[f"{key}.0.weight"].transpose(2, 3, 4, 1, 0) * gain
            bias = state[f"{key}.1.bias"] - gain * state[f"{key}.1.running_mean"]
        weights |= {layer.name: np.ascontiguousarray(matrix.reshape(-1, len(bias))), f"{layer.name}_bias": bias}
    return UNet(tuple(inputs), tuple(layers.values()), weights)


def _layers(outputs: int) -> dict[str, Layer]:
    """Return the layers in the order in which they run, by their keys in the state dict."""
    layers, skips, last = {"full": Layer("full", "point", _WIDTHS[0], INPUT)}, ["full"], INPUT

    def add(key: str, name: str, kind: str, channels: int, skip: str | None = None) -> None:
        nonlocal last
        layers[key], last = Layer(name, kind, channels, last, skip), name

    for level, width in enumerate(_WIDTHS[1:]):
        add(f"down.{level}.0", f"down{level}", "down", width)
        for block in range(1, 3 if level else 2):
            add(f"down.{level}.{block}.a", f"encode{level}_{block}", "residual", width)
        skips.append(last)
    for level, width in reversed(list(enumerate(_WIDTHS[:-1]))):
        add(f"up.{level}", f"up{level}", "up", width, skips[level])
        add(f"dec.{level}.a" if level else "dec.0", f"decode{level}", "residual" if level else "point", width)
    add("out", "output", "point", outputs)
    return layers
