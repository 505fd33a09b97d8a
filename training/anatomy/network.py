"""Training the anatomy network further on painted chests."""

import math
import time
from collections import deque
from collections.abc import Iterator
from itertools import cycle

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lungseg.anatomy.network import CLASSES, SAC
from lungseg.learning.unet import UNet
from training.anatomy.examples import Crop, PaintedChest, draw_crop
from training.anatomy.labels import LABELS, PARTIAL
from training.feed import Feed
from training.unet import Checkpoint, TorchUNet, Trainer, fastest_precision

SHAPES = ((48, 48, 48), (48, 48, 64), (48, 48, 48), (48, 48, 48), (48, 80, 80))
_KEPT_CHESTS, _STEPS_A_CHEST = 60, 2  # Painting costs about as much as a step, so each chest is used again.
_SCORED_VOXELS = 50_000  # The loss at every voxel would cost more than the network.
_LEAST_SEEN_SHARE = 0.3  # A crop that lies mostly beyond the scan is not worth a step.
_ALLOWED = torch.tensor([[name in names for name in CLASSES] for names in (*zip(CLASSES), *PARTIAL.values())])
"""For each label, the classes that it allows."""
_NODE_WEIGHT = 6.0
"""Nodes are so few of the voxels that the network would otherwise learn to overlook them."""
_HARD = {"other": 0.0, "mass": 4.0, "oesophagus": 3.0, "pleural_fluid": 2.0, "aorta": 2.0, "sac": 2.0}
_DICE_WEIGHTS = torch.tensor([_HARD.get(name, 1.0) for name in (*CLASSES, "sac")])


def fine_tune(
    start: UNet, feed: Feed[PaintedChest], *, seconds: float = math.inf, steps: float = math.inf, rate: float = 0.002
) -> Iterator[Checkpoint]:
    """Train on the processor until either limit is reached, and yield the network now and then and at the end."""
    rng, network = np.random.default_rng(time.time_ns()), TorchUNet(start)

    def losses() -> Iterator[Tensor]:
        chests = deque[PaintedChest]([], _KEPT_CHESTS)
        for turn, shape in enumerate(cycle(SHAPES)):
            if turn % _STEPS_A_CHEST == 0 or len(chests) < _KEPT_CHESTS / 2:
                chests.extend(feed.take(1))
            crop = draw_crop(chests[int(rng.integers(len(chests)))], shape, rng)
            if crop.in_scan.float().mean() > _LEAST_SEEN_SHARE:
                with fastest_precision(crop.inputs.device):
                    logits = network(crop.inputs)
                yield crop_loss(logits, crop)

    return Trainer(network, steps, rate, warm_up=40, seconds=seconds).run(losses())


def crop_loss(logits: Tensor, crop: Crop) -> Tensor:
    """Return cross-entropy plus soft Dice losses at some voxels. A partial label is content with any of its classes."""
    seen = crop.in_scan.ravel().nonzero()[:, 0]
    chosen = seen[torch.randint(len(seen), (min(_SCORED_VOXELS, len(seen)),))]
    logits, allowed = logits.reshape(-1, SAC + 1).index_select(0, chosen), _ALLOWED[crop.labels.ravel()[chosen]]
    classes, sac, in_sac = logits[:, :SAC], logits[:, SAC], crop.sac.ravel()[chosen].float()
    found = classes.softmax(-1)
    surprise = -((found * allowed).sum(-1) + 1e-15).log()
    entropy = (surprise * torch.where(crop.labels.ravel()[chosen] == int(LABELS["node"]), _NODE_WEIGHT, 1.0)).mean()
    entropy = entropy + functional.binary_cross_entropy_with_logits(sac, in_sac)
    is_exact = allowed.sum(-1, keepdim=True) == 1
    found = torch.column_stack([found * (is_exact | ~allowed), sac.sigmoid()])
    wanted = torch.column_stack([allowed & is_exact, in_sac])
    dice = (2 * (found * wanted).sum(0) + 20) / ((found + wanted).sum(0) + 20)
    return 2 * entropy + 1 - dice @ _DICE_WEIGHTS / _DICE_WEIGHTS.sum()
