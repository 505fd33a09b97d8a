"""Training the lung network further on generated chests."""

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lungseg.imaging.hounsfield import SOLID_HU
from lungseg.learning.unet import UNet
from training.feed import Feed
from training.painting.examples import Example
from training.painting.views import Batch, draw_batch
from training.unet import Checkpoint, TorchUNet, Trainer, best_device, fastest_precision

SHAPES = ((64, 96, 128), (96, 80, 96), (112, 96, 128), (96, 96, 80))
_BATCH_VOXELS = {"cpu": 1.5e6, "cuda": 11e6}
_KEPT_CHESTS = {"cpu": 30, "cuda": 400}
_VOLUME = (1, 2, 3)


def fine_tune(
    start: UNet, feed: Feed[Example], *, seconds: float = math.inf, steps: float = math.inf, rate: float = 0.02
) -> Iterator[Checkpoint]:
    """Train until either limit is reached, and yield the network now and then and at the end."""
    rng, device = np.random.default_rng(0), best_device()
    network = TorchUNet(start).to(device)
    trainer = Trainer(network, steps, rate, decay=0.05, warm_up=100, is_relative=True, seconds=seconds)

    def receive(least: int = 0) -> list[Example]:
        return [replace(each, volume=each.volume.to(device, copy=True)) for each in feed.take(least)]

    def losses() -> Iterator[Tensor]:
        chests = deque(receive(1), _KEPT_CHESTS[device.type])
        with ThreadPoolExecutor(1) as background:
            arriving = background.submit(receive)
            for shape in cycle(SHAPES):
                if arriving.done():
                    chests.extend(arriving.result())
                    arriving = background.submit(receive)
                chosen = rng.integers(len(chests), size=math.ceil(_BATCH_VOXELS[device.type] / math.prod(shape)))
                yield batch_loss(network, draw_batch([chests[i] for i in chosen], shape, rng))

    return trainer.run(losses())


def batch_inputs(hu: Tensor, in_scan: Tensor) -> Tensor:
    """Return what ``lungseg.ct.network.input_channels`` does, on the device of the arguments."""
    lung, air = ((hu + 300) / 700).clamp(-1.1, 1.5), ((-850 - hu) / 75).clamp(0, 2.3)
    return torch.stack([lung, torch.tanh((hu - 20) / 120), torch.ones_like(hu), air], -1) * in_scan[..., None]


def batch_loss(network: TorchUNet, batch: Batch) -> Tensor:
    """Return cross-entropy plus soft Dice losses. Dense lung, masses and organs count most, since air is easy."""
    inputs = batch_inputs(batch.hu, batch.in_scan)
    with fastest_precision(inputs.device):
        background, right, left, mass = network(inputs).unbind(-1)
    either = torch.logaddexp(right, left)
    truth = torch.where(batch.lung, torch.where(batch.is_left, left, right), background)
    is_dense = batch.is_lung_known & (batch.hu > SOLID_HU)
    weights = batch.is_lung_known * (1 + 1.5 * (is_dense & batch.lung) + 1.5 * batch.mass + 1.0 * batch.is_organ)
    entropy = ((torch.logaddexp(background, either) - truth) * weights).mean()
    mass_entropy = functional.binary_cross_entropy_with_logits(mass, batch.mass.float(), batch.is_mass_known.float())
    lung_loss = 8 * entropy + _dice_loss(either - background, batch.lung, is_dense)
    return lung_loss + 0.5 * (8 * mass_entropy + _dice_loss(mass, batch.mass, batch.is_mass_known))


def _dice_loss(log_odds: Tensor, wanted: Tensor, is_known: Tensor) -> Tensor:
    found, wanted = log_odds.sigmoid() * is_known, (wanted & is_known).float()
    return 1 - ((2 * (found * wanted).sum(_VOLUME) + 100) / ((found + wanted).sum(_VOLUME) + 100)).mean()
