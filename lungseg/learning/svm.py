"""A support vector machine with a Gaussian kernel, which scikit-learn trains and numpy alone runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from lungseg.learning.architecture import describe, read_architecture

_TYPE = "support vector machine"
_MOST_DEVIATIONS = 4.0  # Without this cap, one extreme feature would decide the kernel.
_ROWS_IN_CACHE = 512


@dataclass(frozen=True)
class Svm:
    """Rows are standardised, limited and projected; the kernel is exp(-distance squared) among the projections."""

    centre: np.ndarray
    spread: np.ndarray
    projection: np.ndarray
    vectors: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def margin(self, features: np.ndarray) -> np.ndarray:
        """Return each row's margin, which is positive on the side of the positive class."""
        points = standardised(features, self.centre, self.spread) @ self.projection
        vectors = self.vectors.astype(np.float32)
        lengths, result = (vectors**2).sum(axis=1), np.empty(len(points))
        for start in range(0, len(points), _ROWS_IN_CACHE):
            rows = points[start : start + _ROWS_IN_CACHE]
            kernel = np.exp(2 * rows @ vectors.T - lengths - (rows**2).sum(axis=1, keepdims=True))
            result[start : start + _ROWS_IN_CACHE] = kernel @ self.weights + self.bias
        return result

    def to_arrays(self, inputs: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the architecture and the arrays. ``inputs`` names the features, or the blocks that they come in."""
        architecture = describe(_TYPE, inputs, features=len(self.centre), dimensions=self.projection.shape[1])
        return architecture | {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], inputs: Sequence[str]) -> "Svm":
        """Return the stored machine, which must have been trained on the features that ``inputs`` names."""
        read_architecture(arrays, _TYPE, inputs)
        return cls(*(arrays[field.name] for field in fields(cls)))


def standardised(features: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.clip((features - centre) / spread, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
