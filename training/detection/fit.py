"""From labelled candidates to a detector."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lungseg.learning.perceptron import Perceptron, train_perceptron
from lungseg.learning.svm import Svm, standardised
from lungseg.nodules.detection.screen import Detector
from training.detection.examples import Examples

_DIMENSIONS = 48  # The kernel works in so many directions, which keeps the file small and the screen quick.
_KERNEL_WIDTH = 0.7  # This is the mean squared length of a projected row.
_PENALTY = 2.0  # It is the machine's C.
_MOST_ROWS = 16000  # The time of the fit grows with the square of their number.
_CALIBRATION = (2.4, -4.8)
"""From the margin to log odds, so that the default cut-off passes about four false candidates in an unseen scan."""

Scaling = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The centre and the spread of the features, and the projection of the standardised ones."""


def fit_detector(examples: Examples, provenance: Mapping[str, Any]) -> Detector:
    is_nodule, weights = examples.nodules >= 0, example_weights(examples.nodules)
    gate = train_perceptron(examples.coarse, is_nodule, weights=weights, epochs=10)
    return Detector(gate, fit_svm(examples.features, is_nodule, weights), np.array(_CALIBRATION), provenance)


def example_weights(nodules: np.ndarray) -> np.ndarray:
    """Every nodule counts alike, however many candidates it drew."""
    return np.where(nodules >= 0, 2 / np.bincount(nodules + 1)[nodules + 1], 1.0)


def fit_svm(features: np.ndarray, is_nodule: np.ndarray, weights: np.ndarray) -> Svm:
    """A perceptron guides the fit: it shows which directions matter, and which rows lie far from the margin."""
    centre, spread = features.mean(axis=0), features.std(axis=0) + np.float32(1e-6)
    rows = standardised(features, centre, spread)
    guide = train_perceptron(rows, is_nodule, (96, 32), weights=weights, epochs=10, batch=256, decay=0.03)
    near = np.argsort(guide.logit(rows) * np.where(is_nodule, 1, -1), kind="stable")[:_MOST_ROWS]
    projection = _gradient_axes(guide, rows[near])
    return svm_of(rows[near], is_nodule[near], (centre, spread, projection), _PENALTY, weights[near])


def svm_of(
    rows: np.ndarray, labels: np.ndarray, scaling: Scaling, penalty: float = 1.0, weights: np.ndarray | None = None
) -> Svm:
    """Fit a machine with a Gaussian kernel to standardised rows."""
    from sklearn.svm import SVC

    machine = SVC(C=penalty, gamma=1.0, cache_size=1000).fit(rows @ scaling[2], labels, weights)
    vectors, dual = machine.support_vectors_.astype(np.float16), machine.dual_coef_[0].astype(np.float32)
    return Svm(*scaling, vectors, dual, machine.intercept_)


def _gradient_axes(guide: Perceptron, rows: np.ndarray) -> np.ndarray:
    """Return the principal axes of the guide's gradient, each stretched by how much the guide changes along it."""
    sample, step = rows[:: max(len(rows) // 2000, 1)], np.float32(0.1)
    steps = step * np.eye(rows.shape[1], dtype=np.float32)
    gradients = np.column_stack([guide.logit(sample + each) for each in steps]) - guide.logit(sample)[:, None]
    strengths, axes = np.linalg.eigh(gradients.T @ gradients)
    projection = axes[:, -_DIMENSIONS:] * np.abs(strengths[-_DIMENSIONS:]) ** 0.25
    return (projection * np.sqrt(_KERNEL_WIDTH / (rows @ projection).var(axis=0).sum())).astype(np.float32)
