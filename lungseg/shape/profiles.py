"""The appearance model: for each landmark, a PCA of the grey profile across the border."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def profile_points(points: np.ndarray, normals: np.ndarray, half_length: int, step: float) -> np.ndarray:
    """Return where to sample, from inside to outside, as (landmarks, 2 * half_length + 1, dimensions)."""
    offsets = step * np.arange(-half_length, half_length + 1)
    planes = points.T[:, :, None] + normals.T[:, :, None] * offsets.astype(points.dtype)
    return np.moveaxis(planes, 0, -1)  # Each coordinate stays contiguous, which makes sampling fast.


@dataclass(frozen=True)
class ProfileModel:
    means: np.ndarray
    """(landmarks, samples)"""
    whitening: np.ndarray
    """(landmarks, samples, components): eigenvectors over the roots of their eigenvalues"""

    @classmethod
    def learn(cls, profiles: np.ndarray, ridge: float = 0.02) -> "ProfileModel":
        """Learn from (cases, landmarks, samples). Every eigenvalue gains ``ridge`` times the mean variance."""
        means = profiles.mean(axis=0)
        centred = (profiles - means).transpose(1, 0, 2)
        variances, vectors = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred / max(len(profiles) - 1, 1))
        floor = ridge * variances.mean() + 1e-12
        return cls(means, vectors / np.sqrt(np.maximum(variances, 0) + floor)[:, None])

    @property
    def half_length(self) -> int:
        return self.means.shape[1] // 2

    def costs(self, samples: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distance at each position along longer profiles of (landmarks, samples)."""
        windows = sliding_window_view(samples, self.means.shape[1], axis=1) - self.means[:, None]
        return ((windows @ self.whitening) ** 2).sum(axis=2)

    def search(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each landmark's best shift outwards in steps, and its cost."""
        costs = self.costs(samples)
        return costs.argmin(axis=1) - costs.shape[1] // 2, costs.min(axis=1)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: array.astype(np.float32) for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ProfileModel":
        return cls(arrays["means"], arrays["whitening"])
