"""The architecture of the U-Net that outlines a lesion, and its training."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from lungseg.learning.unet import INPUT, Layer, UNet
from lungseg.nodules.view import CHANNELS
from training.nodules.views import Example
from training.unet import TorchUNet, Trainer, initial_unet

LAYERS = (
    Layer("half", "down", 24, INPUT),
    Layer("half_conv", "conv", 24, "half", "half"),
    Layer("quarter", "down", 48, "half_conv"),
    Layer("quarter_conv", "conv", 48, "quarter", "quarter"),
    Layer("eighth", "down", 48, "quarter_conv"),
    Layer("eighth_conv", "conv", 48, "eighth", "eighth"),
    Layer("quarter_up", "up", 48, "eighth_conv", "quarter_conv"),
    Layer("quarter_up_conv", "conv", 48, "quarter_up", "quarter_up"),
    Layer("half_up", "up", 24, "quarter_up_conv", "half_conv"),
    Layer("half_up_conv", "conv", 24, "half_up", "half_up"),
    Layer("full", "point", 12, INPUT),
    Layer("full_up", "up", 12, "half_up_conv", "full"),
    Layer("output", "point", 1, "full_up"),
)
_BATCH = 6
_RATE = 0.006
_ENTROPY_WEIGHT = 0.5


def fit_unet(draw: Callable[[], Example], steps: int, seed: int, report: Callable[[float], object]) -> UNet:
    """Train a new network on the examples that ``draw`` gives. ``report`` receives the share of the steps done."""
    network = TorchUNet(initial_unet(CHANNELS, LAYERS, seed, output_bias=-2))
    trainer = Trainer(network, steps, _RATE)
    for step in range(steps):
        report(step / steps)
        examples = [draw() for _ in range(_BATCH)]
        volumes, targets, weights = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
        trainer.step(outline_loss(network(volumes)[..., 0], targets, weights))
    return network.to_numpy()


def outline_loss(logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Return one minus the soft Dice score, plus the cross-entropy per voxel of lesion, averaged over the batch."""

    def total(values: torch.Tensor) -> torch.Tensor:
        return (weights * values).flatten(1).sum(1)

    probabilities = logits.sigmoid()
    dice = (2 * total(probabilities * targets) + 1) / (total(probabilities**2 + targets**2) + 1)
    entropy = total(functional.binary_cross_entropy_with_logits(logits, targets, reduction="none"))
    return (1 - dice + _ENTROPY_WEIGHT * entropy / (total(targets) + 300)).mean()
