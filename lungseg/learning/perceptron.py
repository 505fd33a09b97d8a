"""A multilayer perceptron that numpy alone runs.

Its training, on scikit-learn, is in the library because users train radiograph models of their own.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from lungseg.learning.architecture import describe, has_architecture, read_architecture

_TYPE = "perceptron"
_ROWS_IN_CACHE = 4096


@dataclass(frozen=True)
class Perceptron:
    """Rectified hidden layers and one logistic output. Input scaling is folded into the first layer."""

    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    def logit(self, features: np.ndarray) -> np.ndarray:
        """Return the log odds of the positive class for each row."""
        result = np.empty(len(features), np.float32)
        for start in range(0, len(features), _ROWS_IN_CACHE):
            layer = features[start : start + _ROWS_IN_CACHE].astype(np.float32, copy=False)
            for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
                layer = layer @ weight
                layer += bias
                np.maximum(layer, 0, out=layer)
            result[start : start + _ROWS_IN_CACHE] = layer @ self.weights[-1][:, 0] + self.biases[-1]
        return result

    def probability(self, features: np.ndarray) -> np.ndarray:
        return expit(self.logit(features))

    def to_arrays(self, inputs: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the architecture and the weights. ``inputs`` names the features, or the blocks that they come in."""
        widths = [len(self.weights[0]), *(weight.shape[1] for weight in self.weights)]
        weights = {f"weight{index}": weight for index, weight in enumerate(self.weights)}
        biases = {f"bias{index}": bias for index, bias in enumerate(self.biases)}
        return describe(_TYPE, inputs, widths=widths) | weights | biases

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], inputs: Sequence[str]) -> "Perceptron":
        """Return the stored network, which must have been trained on the features that ``inputs`` names."""
        if has_architecture(arrays):
            read_architecture(arrays, _TYPE, inputs)
        layers = range(max(1, sum(name.startswith("weight") for name in arrays)))
        return cls(tuple(arrays[f"weight{i}"] for i in layers), tuple(arrays[f"bias{i}"] for i in layers))


def train_perceptron(
    features: np.ndarray,
    labels: np.ndarray,
    hidden: Sequence[int] = (48, 24),
    *,
    weights: np.ndarray | None = None,
    epochs: int = 12,
    batch: int = 512,
    rate: float = 3e-3,
    decay: float = 1e-4,
    seed: int = 0,
) -> Perceptron:
    """Fit by Adam with a learning rate that falls along a cosine. ``decay`` is the L2 penalty."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    centre = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    scaled = features.astype(np.float32) - centre
    spread = np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / len(scaled)) + np.float32(1e-6)
    scaled /= spread
    network = MLPClassifier(
        tuple(hidden), alpha=decay, batch_size=min(batch, len(scaled)), learning_rate_init=rate, warm_start=True,
        max_iter=1, random_state=np.random.RandomState(seed),
    )  # fmt: skip
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for epoch in range(epochs):
            network.learning_rate_init = rate * (1 + np.cos(np.pi * epoch / epochs)) / 2
            network.fit(scaled, labels.astype(bool), sample_weight=weights)
    first = network.coefs_[0] / spread[:, None]
    layers = [first, *network.coefs_[1:]]
    biases = [network.intercepts_[0] - centre @ first, *network.intercepts_[1:]]
    return Perceptron(tuple(w.astype(np.float32) for w in layers), tuple(b.astype(np.float32) for b in biases))
