"""The layers of the fissure network, and its training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from lungseg.ct.lobes.network import INPUT_NAMES, LAYERS_A_VOXEL
from lungseg.learning.unet import INPUT, Layer, UNet
from training.lobes.examples import Labelled, example
from training.unet import TorchUNet, Trainer, fastest_precision, initial_unet

LAYERS = (
    Layer("block", "point", 16, INPUT),
    Layer("fine", "conv", 16, "block"),
    Layer("to middle", "down", 32, "fine"),
    Layer("middle", "residual", 32, "to middle"),
    Layer("to coarse", "down", 48, "middle"),
    Layer("coarse", "residual", 48, "to coarse"),
    Layer("coarse again", "residual", 48, "coarse"),
    Layer("back to middle", "up", 32, "coarse again", "middle"),
    Layer("middle again", "residual", 32, "back to middle"),
    Layer("back to fine", "up", 16, "middle again", "fine"),
    Layer("fine again", "residual", 16, "back to fine"),
    Layer("fissure", "point", LAYERS_A_VOXEL, "fine again"),
)
_BATCH = 4
_THIN_SLICE_MM, _THIN_SLICE_WEIGHT = 1.5, 2.5


def train_network(cases: Sequence[Labelled], steps: int, start: UNet | None = None, seed: int = 0) -> UNet:
    """Train a new network, or go on from ``start``. The few thin-slice scans are drawn more often."""
    rng = np.random.default_rng(seed)
    network = TorchUNet(start or initial_unet(INPUT_NAMES, LAYERS, output_bias=-3.0))
    shares = np.array([_THIN_SLICE_WEIGHT if c.lungs[0].grid.spacing_mm[0] < _THIN_SLICE_MM else 1 for c in cases])

    def loss() -> torch.Tensor:
        batch = [example(cases[index], rng) for index in rng.choice(len(cases), _BATCH, p=shares / shares.sum())]
        inputs, targets, known = (torch.from_numpy(np.stack(each)) for each in zip(*batch, strict=True))
        with fastest_precision(torch.device("cpu")):
            logits = network(inputs).flatten(3)
        errors = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return 10 * (errors * known).sum() / known.sum().clamp(min=1)

    *_, last = Trainer(network, steps, 3e-3 if start else 5e-3).run(loss() for _ in range(steps))
    return last.network
