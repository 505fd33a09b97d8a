"""The airway network's layers, and one round of its training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from lungseg.airways.network import input_channels
from lungseg.learning.unet import INPUT, Layer, UNet
from training.airways.examples import LabelledScan, draw_example
from training.airways.trees import Drawing
from training.unet import Checkpoint, TorchUNet, Trainer, fastest_precision

# All the work is done at 2 and 4 mm. The first layer hands on each voxel's value, and the last draws at 1 mm again.
LAYERS = (
    Layer("folded", "down", 24, INPUT),
    Layer("fine1", "residual", 24, "folded"),
    Layer("fine2", "residual", 24, "fine1"),
    Layer("halved", "down", 40, "fine2"),
    Layer("coarse1", "residual", 40, "halved"),
    Layer("coarse2", "residual", 40, "coarse1"),
    Layer("doubled", "up", 24, "coarse2", "fine2"),
    Layer("fine3", "residual", 24, "doubled"),
    Layer("logit", "up", 1, "fine3"),
)
_BATCH = 3


def train(
    start: UNet, scans: Sequence[LabelledScan], drawings: Sequence[Drawing], steps: int, rate: float, real_share: float
) -> Checkpoint:
    rng, network = np.random.default_rng(steps), TorchUNet(start)

    def loss() -> torch.Tensor:
        examples = [draw_example(scans, drawings, real_share, rng) for _ in range(_BATCH)]
        hu, is_lumen, weights = map(np.stack, zip(*examples, strict=True))
        inputs, wanted = torch.from_numpy(input_channels(hu)), torch.from_numpy(is_lumen).float()
        with fastest_precision(inputs.device):
            logits = network(inputs)[..., 0]
        return 10 * functional.binary_cross_entropy_with_logits(logits, wanted, torch.from_numpy(weights))

    return list(Trainer(network, steps, rate).run(iter(loss, None)))[-1]
