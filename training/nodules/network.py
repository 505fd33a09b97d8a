"""Training the prompt network. Its own errors are fed back as examples with one more point."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from lungseg.learning.unet import INPUT, Layer, UNet
from lungseg.nodules.channels import CHANNELS, MIDDLE, OUTPUTS
from lungseg.nodules.view import VOLUMES
from training.feed import Feed
from training.nodules.batches import Buffer, Packed, corrected, inputs_of
from training.unet import TorchUNet, fastest_precision, initial_unet

_LEVELS = ((48, 1, 1), (80, 2, 1), (128, 3, 0))
"""For each halving of the grid: the channels, and the convolutions on the way down and on the way up."""
_FULL_CHANNELS = 16
_WEIGHTS = {"outline": 1.0, "presence": 0.35, "texture": 0.03, "steady volume": 0.5, "steady texture": 0.06}
_ENTROPY_WEIGHT = 0.8
_NORMAL_WEIGHT = 2.0
"""Normal tissue is the rarer kind of example."""
_CORRECTED_SHARE = 1 / 3
_BUFFER_STEPS = 300
_POINTS = [CHANNELS.index(name) for name in ("include", "exclude")]


def untrained_network() -> UNet:
    layers, skips = [Layer("full", "point", _FULL_CHANNELS, INPUT)], ["full"]
    for level, (width, count, _) in enumerate(_LEVELS):
        layers.append(Layer(f"down{level}", "down", width, layers[-1].name if level else INPUT))
        for number in range(count):
            layers.append(Layer(f"encode{level}_{number}", "residual", width, layers[-1].name))
        skips.append(layers[-1].name)
    for level, (width, _, count) in reversed(list(enumerate(((_FULL_CHANNELS, 0, 0), *_LEVELS[:-1])))):
        layers.append(Layer(f"up{level}", "up", width, layers[-1].name, skips[level]))
        for number in range(count):
            layers.append(Layer(f"decode{level}_{number}", "residual", width, layers[-1].name))
    layers += [Layer("mix", "point", _FULL_CHANNELS, "up0"), Layer("output", "point", len(OUTPUTS), "mix")]
    return initial_unet(CHANNELS, layers, output_bias=-1.0)


def batch_losses(
    network: TorchUNet, feed: Feed[Packed], pairs: int, rng: np.random.Generator
) -> Iterator[torch.Tensor]:
    """Yield the loss of one batch after another. Each has so many new pairs, and corrections of the one before."""
    device = network.weights[0].device
    buffer, volumes, carried = Buffer(_BUFFER_STEPS * pairs, device), torch.tensor(VOLUMES).float().to(device), None
    while True:
        for new in feed.take(int(buffer.added < 4 * pairs)):
            buffer.add(new)
        batch = buffer.draw(pairs, rng)
        batch = {name: torch.cat([each, carried[name]]) for name, each in batch.items()} if carried else batch
        inputs = inputs_of(batch)
        with fastest_precision(device):
            outputs = network(inputs)
        logits, (presence, texture) = outputs[..., 0].contiguous(), outputs[:, *MIDDLE, 1:].mean((1, 2, 3)).T
        near_points = inputs[..., _POINTS[0]].float() + inputs[..., _POINTS[1]].float()
        each_loss = outline_losses(logits, batch["target"], batch["weight"] * (1 + 2 * near_points))
        presence_weight = batch["presence_weight"] * torch.where(batch["is_lesion"] > 0, 1, _NORMAL_WEIGHT)
        is_rated, is_measured = batch["texture"].isfinite(), batch["volume"].isfinite()
        size = ((logits.sigmoid() * volumes).sum((1, 2, 3)) / batch["volume"].nan_to_num(1) + 0.05).log()
        losses = {
            "outline": each_loss.mean(),
            "presence": functional.binary_cross_entropy_with_logits(presence, batch["is_lesion"], presence_weight),
            "texture": (is_rated * (3 + texture - batch["texture"].nan_to_num(3)) ** 2).mean(),
            "steady volume": _disagreement(size, is_measured, pairs),
            "steady texture": _disagreement(texture, is_rated, pairs),
        }
        yield torch.stack([_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()
        count = max(round(2 * pairs * _CORRECTED_SHARE / (1 - _CORRECTED_SHARE)), 1)
        carried = corrected(batch, logits.detach().sigmoid(), each_loss.detach(), count)


def outline_losses(logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Return for each example one minus the soft Dice score, plus the cross-entropy per cell of lesion."""

    def total(values: torch.Tensor) -> torch.Tensor:
        return (weights * values).flatten(1).sum(1)

    probabilities = logits.sigmoid()
    dice = (2 * total(probabilities * targets) + 1) / (total(probabilities**2 + targets**2) + 1)
    entropy = total(functional.binary_cross_entropy_with_logits(logits, targets, reduction="none"))
    return 1 - dice + _ENTROPY_WEIGHT * entropy / (total(targets) + 2500)


def _disagreement(values: torch.Tensor, is_valid: torch.Tensor, pairs: int) -> torch.Tensor:
    """Return a mean of the differences within the pairs that lead the batch. Pairs that are not valid count as 0."""
    first, second = values[: 2 * pairs].reshape(-1, 2).T
    return (
        is_valid[: 2 * pairs].reshape(-1, 2).all(1)
        * functional.smooth_l1_loss(first, second, reduction="none", beta=0.05)
    ).mean()
