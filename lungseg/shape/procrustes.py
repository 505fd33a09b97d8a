"""Aligning shapes by rotation, scale and translation. A shape is an array of (landmarks, dimensions)."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pose:
    """A similarity transform, without reflection."""

    rotation: np.ndarray
    scale: float
    translation: np.ndarray

    def apply(self, points: np.ndarray) -> np.ndarray:
        return self.scale * points @ self.rotation.T + self.translation

    def undo(self, points: np.ndarray) -> np.ndarray:
        return (points - self.translation) @ self.rotation / self.scale


def align(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> Pose:
    """Return the pose that takes ``source`` closest to ``target`` by weighted least squares."""
    share = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_centre, target_centre = share @ source, share @ target
    centred = source - source_centre
    left, singular, right = np.linalg.svd((target - target_centre).T @ (share[:, None] * centred))
    signs = np.ones(len(singular))
    signs[-1] = np.sign(np.linalg.det(left @ right))
    rotation = (left * signs) @ right
    scale = float(singular @ signs / (share @ (centred**2).sum(axis=1)))
    return Pose(rotation, scale, target_centre - scale * rotation @ source_centre)


def generalised_procrustes(shapes: np.ndarray, iterations: int = 5) -> np.ndarray:
    """Align (cases, landmarks, dimensions) to their mean, which is centred and keeps their average size and heading."""
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    size = np.linalg.norm(centred, axis=(1, 2)).mean()
    mean = centred.mean(axis=0)
    if np.linalg.norm(mean) < size / 2:  # The cases share no heading, so their average has collapsed.
        mean = centred[0]
    aligned = centred
    for _ in range(iterations):
        mean = mean * size / np.linalg.norm(mean)
        aligned = np.stack([align(mean, shape).undo(shape) for shape in centred])
        mean = aligned.mean(axis=0)
    return aligned
