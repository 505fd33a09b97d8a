"""The twin in PyTorch of ``lungseg.learning.unet``, with the same layers and the same matrices, and its optimiser."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from lungseg.learning.unet import INPUT, Layer, UNet
from training import convolution

_TAPS = {"point": 1, "conv": 27, "residual": 27, "down": 8, "up": 1}
_MOMENTUM = 0.9
_CHECKPOINT_SECONDS = 60


def best_device() -> torch.device:
    """Return the GPU if there is one. Forked workers cannot use it."""
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether the device computes in bfloat16. Where PyTorch has to imitate it, it is many times slower."""
    return device.type != "cpu" or torch.cpu._is_avx512_bf16_supported()


def fastest_precision(device: torch.device) -> torch.autocast:
    """Return the context in which to run a network on this device."""
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, enabled=has_bfloat16(device))


def initial_unet(inputs: Sequence[str], layers: Sequence[Layer], seed: int = 0, output_bias: float = 0.0) -> UNet:
    """Return an untrained network. Layers that add to another start small, so that no normalisation is needed."""
    rng, widths, weights = np.random.default_rng(seed), {INPUT: len(inputs)}, {}
    for layer in layers:
        rows, columns = widths[layer.source] * _TAPS[layer.kind], layer.channels * (8 if layer.kind == "up" else 1)
        spread = (0.5 if layer.skip or layer.kind == "residual" else 1.2) / np.sqrt(rows)
        weights[layer.name] = rng.normal(0, spread, (rows, columns)).astype(np.float32)
        weights[f"{layer.name}_bias"] = np.zeros(columns, np.float32)
        widths[layer.name] = layer.channels
    weights[f"{layers[-1].name}_bias"] += output_bias
    return UNet(tuple(inputs), tuple(layers), weights)


class TorchUNet(nn.Module):
    """A trainable copy of a network. Batches are indexed (example, z, y, x, channel), as the library's volumes are.

    Run it under ``fastest_precision``.
    """

    def __init__(self, network: UNet) -> None:
        super().__init__()
        self.inputs, self.layers = network.inputs, network.layers
        self.weights = nn.ParameterList(torch.tensor(network.weights[layer.name]) for layer in self.layers)
        self.biases = nn.ParameterList(torch.tensor(network.weights[f"{layer.name}_bias"]) for layer in self.layers)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        outputs = {INPUT: batch if torch.is_autocast_enabled("cuda" if batch.is_cuda else "cpu") else batch.float()}
        for layer, matrix, bias in zip(self.layers, self.weights, self.biases, strict=True):
            result = _affine(layer.kind, outputs[layer.source], matrix, bias)
            if layer.skip:
                result = result + outputs[layer.skip]
            if layer is not self.layers[-1]:
                result = result.relu()
            outputs[layer.name] = result + outputs[layer.source] if layer.kind == "residual" else result
        return outputs[self.layers[-1].name].float()

    def to_numpy(self) -> UNet:
        """Return the network as the library runs and stores it."""
        weights: dict[str, np.ndarray] = {}
        for layer, matrix, bias in zip(self.layers, self.weights, self.biases, strict=True):
            weights[layer.name], weights[f"{layer.name}_bias"] = (
                each.numpy(force=True).copy() for each in (matrix, bias)
            )
        return UNet(self.inputs, self.layers, weights)


def _affine(kind: str, batch: torch.Tensor, matrix: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    count, z, y, x, channels = batch.shape
    if kind in ("conv", "residual"):
        if convolution.suits(batch):
            return torch.stack([convolution.convolve(volume, matrix) for volume in batch]) + bias
        kernel = matrix.T.contiguous().view(-1, 3, 3, 3, channels).movedim(-1, 1)
        if min(z, y, x) < 3:  # With its own padding, PyTorch's bfloat16 gradient reads stray memory on such a grid.
            return functional.conv3d(functional.pad(batch, (0, 0, *[1] * 6)).movedim(-1, 1), kernel, bias).movedim(
                1, -1
            )
        return functional.conv3d(batch.movedim(-1, 1), kernel, bias, padding=1).movedim(1, -1)
    if kind == "down":
        blocks = batch.reshape(count, z // 2, 2, y // 2, 2, x // 2, -1)
        batch = blocks.permute(0, 1, 3, 5, 2, 4, 6).flatten(4)
    if kind == "point":  # Slice by slice, since the gradient of one very long product would leave a GPU idle.
        rows = batch.reshape(count * z, -1, channels)
        return torch.baddbmm(bias, rows, matrix.expand(len(rows), -1, -1)).view(*batch.shape[:-1], -1)
    result = functional.linear(batch, matrix.T, bias)
    if kind == "up":
        return (
            result.view(count, z, y, x, 2, 2, -1).permute(0, 1, 4, 2, 5, 3, 6).reshape(count, 2 * z, 2 * y, 2 * x, -1)
        )
    return result


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised momentum (Jordan et al. 2024), scaled to the size of AdamW's steps.

    PyTorch's own works in bfloat16 on any device, which on some processors takes longer than the network does.
    """

    def __init__(self, groups: list[dict[str, Any]], decay: float) -> None:
        super().__init__(groups, {"weight_decay": decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in (each for each in group["params"] if each.grad is not None):
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
                momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
                direction = _orthogonalised(matrix.grad.lerp(momentum, _MOMENTUM))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(direction, alpha=-0.2 * math.sqrt(max(matrix.shape)) * group["lr"])


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Bring all singular values near 1 by five steps of the Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix.bfloat16() if has_bfloat16(matrix.device) else matrix
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Checkpoint(NamedTuple):
    network: UNet
    steps: int
    loss: float
    """The mean since the checkpoint before."""


class Trainer:
    """Muon for the hidden matrices, which needs far fewer examples than Adam does, and AdamW for the rest.

    The learning rate rises for ``warm_up`` steps, and falls to nothing at the last of ``steps`` or ``seconds``,
    whichever comes first. With ``is_relative`` it is scaled by the size of each matrix, which suits fine-tuning layers
    of very different sizes.
    """

    def __init__(
        self,
        network: TorchUNet,
        steps: float,
        rate: float,
        decay: float = 0.03,
        warm_up: int = 30,
        is_relative: bool = False,
        seconds: float = math.inf,
    ) -> None:
        *hidden, last = network.weights
        self.network, self.steps_done = network, 0
        self._steps, self._seconds, self._start = steps, seconds, time.monotonic()
        scales = [float(matrix.detach().std()) if is_relative else 1.0 for matrix in network.weights]
        groups = [{"params": [matrix], "lr": rate * scale} for matrix, scale in zip(hidden, scales, strict=False)]
        adam_rate = rate * float(np.median(scales))
        self._optimisers = [
            Muon(groups, decay),
            torch.optim.AdamW([last, *network.biases], adam_rate, betas=(0.9, 0.98), weight_decay=decay),
        ]
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(each, lambda done: max(min((done + 1) / warm_up, 1 - self.share_done), 0))
            for each in self._optimisers
        ]

    @property
    def share_done(self) -> float:
        """It reaches 1 when the training is over."""
        return max(self.steps_done / self._steps, (time.monotonic() - self._start) / self._seconds)

    def run(self, losses: Iterable[torch.Tensor]) -> Iterator[Checkpoint]:
        """Learn from the loss of one batch after another. Yield the network now and then, and at the end."""
        recent, last = [], time.monotonic()
        for loss in losses:
            recent.append(self._step(loss))
            is_over = self.share_done >= 1
            if is_over or time.monotonic() > last + _CHECKPOINT_SECONDS:
                print(f"Step {self.steps_done}: loss {np.mean(recent):.4f}", flush=True)
                yield Checkpoint(self.network.to_numpy(), self.steps_done, float(np.mean(recent)))
                recent, last = [], time.monotonic()
            if is_over:
                return

    def _step(self, loss: torch.Tensor) -> float:
        self.network.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            self.network.zero_grad(set_to_none=False)
        self.steps_done += 1
        for optimiser, schedule in zip(self._optimisers, self._schedules, strict=True):
            optimiser.step()
            schedule.step()
        return loss.item()
