"""Training the prompt network. Its own errors are fed back as examples with one more point."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from lungseg.learning.unet import INPUT, UNet
from lungseg.nodules.channels import CHANNELS, MIDDLE, PROMPT_CHANNELS, prompt_channels
from lungseg.nodules.view import SIDE
from training.nodules.examples import Example
from training.prototype import imported
from training.unet import TorchUNet, Trainer

_TRIAL_CHANNELS = (
    *("lung window", "tissue window", "seen"),
    *("include", "near lesion", "exclude", "near exclude", "previous", "diameter"),
)
_ENTROPY_WEIGHT = 0.6
_PRESENCE_WEIGHT = 0.2
_NORMAL_WEIGHT = 2.5
"""Normal tissue is the rarer kind of example."""
_MOST_CORRECTIONS = 4


def from_trial(path: Path) -> UNet:
    """Return the trial network for masses with our inputs, the new ones at weight 0, and a second output."""
    trial = imported(path, _TRIAL_CHANNELS)
    weights = dict(trial.weights)
    for layer in (layer for layer in trial.layers if layer.source == INPUT):
        taps = weights[layer.name].reshape(-1, len(_TRIAL_CHANNELS), layer.channels)
        rows = dict(zip(_TRIAL_CHANNELS, taps.swapaxes(0, 1), strict=True))
        rows["click"] = rows["include"]
        matrix = np.stack([rows.get(name, 0 * rows["seen"]) for name in CHANNELS], axis=1)
        weights[layer.name] = matrix.reshape(-1, layer.channels)
        weights[f"{layer.name}_bias"] = weights[f"{layer.name}_bias"] + rows["seen"].sum(axis=0)
    *hidden, last = trial.layers
    weights[last.name] = np.pad(weights[last.name], [(0, 0), (0, 1)])
    weights[f"{last.name}_bias"] = np.pad(weights[f"{last.name}_bias"], (0, 1))
    return replace(trial, inputs=CHANNELS, layers=(*hidden, last._replace(channels=2)), weights=weights)


def training_steps(
    network: TorchUNet, draw: Callable[[], Example], steps: int, rate: float, rng: np.random.Generator, batch: int = 12
) -> Iterator[float]:
    """Train the network in place on the examples that ``draw`` gives, and yield the loss after each step."""
    trainer, corrected = Trainer(network, steps, rate), list[Example]()
    volumes = torch.empty((batch, len(CHANNELS), SIDE, SIDE, SIDE), dtype=torch.bfloat16)
    for _ in range(steps):
        examples = corrected + [draw() for _ in range(batch - len(corrected))]
        weights = np.stack([each.weight for each in examples])
        for volume, weight, each in zip(volumes, weights, examples, strict=True):
            prompts = prompt_channels(each.marks, each.previous)
            volume[: len(each.image)], volume[len(each.image) :] = map(torch.from_numpy, (each.image, prompts))
            if each.corrections:
                weight *= 1 + 3 * sum(prompts[PROMPT_CHANNELS.index(name)] for name in ("include", "exclude"))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(volumes.movedim(1, -1).contiguous())
        targets = torch.from_numpy(np.stack([each.target for each in examples]))
        outline_logits = logits[..., 0].contiguous()
        losses = outline_losses(outline_logits, targets, torch.from_numpy(weights))
        yield trainer.step(losses.mean() + _PRESENCE_WEIGHT * _presence_loss(logits[..., 1], examples))
        probabilities = outline_logits.detach().sigmoid().numpy()
        corrected = [
            following
            for each, probability, loss in zip(examples, probabilities, losses.tolist(), strict=True)
            if each.is_lesion and each.corrections < _MOST_CORRECTIONS and rng.random() < min(0.17 + loss, 0.7)
            if (following := each.corrected(probability, rng))
        ]


def outline_losses(logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Return for each example one minus the soft Dice score, plus the cross-entropy per cell of lesion."""

    def total(values: torch.Tensor) -> torch.Tensor:
        return (weights * values).flatten(1).sum(1)

    probabilities = logits.sigmoid()
    dice = (2 * total(probabilities * targets) + 1) / (total(probabilities**2 + targets**2) + 1)
    entropy = total(functional.binary_cross_entropy_with_logits(logits, targets, reduction="none"))
    return 1 - dice + _ENTROPY_WEIGHT * entropy / (total(targets) + 2500)


def _presence_loss(logits: torch.Tensor, examples: list[Example]) -> torch.Tensor:
    labels = torch.tensor([float(each.is_lesion) for each in examples])
    weights = torch.tensor([each.presence_weight * (1 if each.is_lesion else _NORMAL_WEIGHT) for each in examples])
    return functional.binary_cross_entropy_with_logits(logits[:, *MIDDLE].mean((1, 2, 3)), labels, weights)
