"""The point distribution model: a mean shape and its modes of variation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from lungseg.progress import Progress, span
from lungseg.shape.procrustes import generalised_procrustes
from lungseg.shape.rpca import robust_pca

LIMIT_DEVIATIONS = 3.0  # This is the usual limit of an active shape model.
_AUTOMATIC_WEIGHT = 1.8  # It is above the textbook's 1, which would also take normal variation for bites.
_SECOND_WEIGHT = 1.3  # The second pass lowers the weight at bites, so it can raise it elsewhere.


@dataclass(frozen=True)
class ShapeModel:
    mean: np.ndarray
    """(landmarks, dimensions)"""
    modes: np.ndarray
    """(modes, landmarks, dimensions), orthonormal"""
    variances: np.ndarray

    def shape(self, coefficients: np.ndarray) -> np.ndarray:
        return self.mean + np.tensordot(coefficients.astype(self.modes.dtype), self.modes, 1)

    def limited(self, coefficients: np.ndarray) -> np.ndarray:
        """Keep each coefficient within three standard deviations."""
        limit = LIMIT_DEVIATIONS * np.sqrt(self.variances)
        return np.clip(coefficients, -limit, limit)

    def project(self, shape: np.ndarray) -> np.ndarray:
        """Return the coefficients of the allowed shape nearest to an aligned one."""
        return self.limited(np.tensordot(self.modes, shape - self.mean, 2))

    def subset(self, landmarks: np.ndarray | slice = slice(None), modes: int | None = None) -> "ShapeModel":
        """Return the same coefficients on fewer landmarks or modes, for a quick search. It cannot ``project``."""
        return ShapeModel(
            self.mean[landmarks], np.ascontiguousarray(self.modes[:modes, landmarks]), self.variances[:modes]
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: array.astype(np.float32) for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ShapeModel":
        return cls(arrays["mean"], arrays["modes"], arrays["variances"])


@dataclass(frozen=True)
class LearnedShapes:
    model: ShapeModel
    sparse_error: np.ndarray
    """(cases, landmarks): how far robust PCA moved each landmark; zero for plain PCA."""
    explained: np.ndarray
    """The cumulative share of variance, over all modes."""


def learn_shapes(
    shapes: np.ndarray,
    modes: int,
    *,
    robust: bool = True,
    weight: float | None = None,
    bite_depth: float | None = None,
    robust_covariance: bool = False,
    progress: Progress | None = None,
) -> LearnedShapes:
    """Align (cases, landmarks, dimensions) and find up to ``modes`` modes.

    ``weight`` is robust PCA's lambda, by default 1.8/sqrt(max(m, n)). Where many shapes have a bite at one place, it
    learns half of that as a mode. With ``bite_depth`` it runs again, with a lower lambda wherever it has moved
    a landmark by about that much or more. ``robust_covariance`` adds the paper's robust PCA of the covariance matrix,
    which is affordable only for contours.
    """
    data = generalised_procrustes(shapes).reshape(len(shapes), -1)
    sparse = np.zeros_like(data)
    if robust:
        weight = _AUTOMATIC_WEIGHT / np.sqrt(max(data.shape)) if weight is None else weight
        centred = data - np.median(data, axis=0)
        split = partial(robust_pca, centred, floor=1e-3, tolerance=1e-4, max_iterations=120)
        sparse = split(weight, progress=span(progress, 0, 0.5 if bite_depth else 1))[1]
        if bite_depth:
            moved = np.linalg.norm(sparse.reshape(shapes.shape), axis=2).repeat(shapes.shape[2], axis=1)
            weights = _SECOND_WEIGHT * weight / (1 + (moved / bite_depth) ** 2)
            sparse = split(weights, progress=span(progress, 0.5, 1))[1]
    cleaned = data - sparse
    mean = cleaned.mean(axis=0)
    variances, vectors = (_robust_eigenvectors if robust_covariance else _eigenvectors)(cleaned - mean)
    count = max(1, min(modes, int((variances > 1e-9 * variances[0]).sum())))
    variances = np.maximum(variances, 1e-12)
    model = ShapeModel(
        mean.reshape(shapes.shape[1:]), vectors[:count].reshape(-1, *shapes.shape[1:]), variances[:count]
    )
    return LearnedShapes(
        model, np.linalg.norm(sparse.reshape(shapes.shape), axis=2), variances.cumsum() / variances.sum()
    )


def case_errors(sparse_error: np.ndarray) -> tuple[float, ...]:
    """Return the root mean square over each case's landmarks. A mean would lose a bite among small errors."""
    return tuple(np.sqrt(np.square(sparse_error, dtype=float).mean(axis=1)).tolist())


def _eigenvectors(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, singular, vectors = np.linalg.svd(centred, full_matrices=False)
    return singular**2 / (len(centred) - 1), vectors


def _robust_eigenvectors(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    covariance = centred.T @ centred / (len(centred) - 1)
    low = robust_pca(covariance, _AUTOMATIC_WEIGHT / np.sqrt(len(covariance)), tolerance=1e-5, max_iterations=150)[0]
    variances, vectors = np.linalg.eigh((low + low.T) / 2)
    return variances[::-1], vectors.T[::-1]
