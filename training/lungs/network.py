"""Fine-tuning the lung network on generated chests."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from lungseg.ct.network import input_channels
from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.learning.unet import UNet
from training.lungs.donors import Donor
from training.lungs.examples import Example, draw_example
from training.unet import TorchUNet, Trainer

_BATCH = 3
_AVERAGED_STEPS = 100
_STEPS_A_CHECKPOINT = 100


def fine_tune(
    start: UNet, donors: Sequence[Donor], steps: int, rate: float = 0.015, seed: int = 0
) -> Iterator[tuple[int, float, UNet]]:
    """Train, and now and then yield the step, the recent loss and a running average of the weights."""
    rng, network = np.random.default_rng(seed), TorchUNet(start)
    trainer = Trainer(network, steps, rate, decay=0.0, is_relative=True)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / min(_AVERAGED_STEPS, steps)))
    losses = []
    for step in range(1, steps + 1):
        batch = [example_loss(network, draw_example(donors, rng)) for _ in range(_BATCH)]
        losses.append(trainer.step(torch.stack(batch).mean()))
        average.update_parameters(network)
        if step % _STEPS_A_CHECKPOINT == 0 or step == steps:
            yield step, float(np.mean(losses[-_STEPS_A_CHECKPOINT:])), average.module.to_numpy()


def example_loss(network: TorchUNet, example: Example) -> torch.Tensor:
    """Return cross-entropy plus soft Dice losses. Dense voxels count most, since air is easy."""
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(torch.from_numpy(input_channels(example.hu, example.in_scan))[None])
    logits = logits.reshape(-1, 4).T.contiguous()
    is_dense = example.is_lung_known & (example.hu > SOLID_HU)
    weights = example.is_lung_known * (1 + 1.5 * (is_dense & (example.sides > 0)) + 2 * example.mass)
    weight, dense, lung, mass, mass_known = (
        torch.from_numpy(each.astype(np.float32).ravel())
        for each in (weights, is_dense, example.sides > 0, example.mass, example.is_mass_known)
    )
    log_odds = logits[:3].log_softmax(0)
    entropy = -log_odds.gather(0, torch.from_numpy(example.sides.ravel()).long()[None])[0]
    mass_entropy = functional.binary_cross_entropy_with_logits(logits[3], mass, mass_known)
    return (
        8 * (entropy * weight).mean()
        + _dice_loss(1 - log_odds[0].exp(), lung, dense)
        + 0.5 * (8 * mass_entropy + _dice_loss(logits[3].sigmoid(), mass, mass_known))
    )


def _dice_loss(found: torch.Tensor, wanted: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    found = found * weight
    return 1 - (2 * found @ wanted + 100) / (found.sum() + wanted @ weight + 100)
