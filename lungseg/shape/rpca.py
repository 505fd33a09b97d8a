"""Robust PCA: a matrix as a low-rank part plus a sparse part, by accelerated proximal gradient (Lin et al. 2009)."""

import numpy as np

from lungseg.progress import Progress, span

_CONTINUATION = 0.9  # This is the factor of Lin et al.


def robust_pca(
    data: np.ndarray,
    weight: float | np.ndarray | None = None,
    *,
    floor: float = 1e-5,
    tolerance: float = 1e-7,
    max_iterations: int = 500,
    progress: Progress | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ``|low|_* + weight * |sparse|_1`` subject to ``low + sparse`` being close to ``data``.

    ``weight`` is the paper's lambda, by default 1/sqrt(max(m, n)), or one for each entry. The penalty mu falls to
    ``floor`` times its start.
    """
    report = span(progress)
    weight = 1 / np.sqrt(max(data.shape)) if weight is None else weight
    norm = np.linalg.norm(data)
    mu = 0.99 * float(np.linalg.norm(data, 2))
    least_mu = floor * mu
    low = sparse = last_low = last_sparse = np.zeros_like(data)
    t = last_t = 1.0
    for iteration in range(max_iterations):
        report(iteration / max_iterations, "Robust PCA")
        momentum = (last_t - 1) / t
        ahead_low = low + momentum * (low - last_low)
        ahead_sparse = sparse + momentum * (sparse - last_sparse)
        step = (ahead_low + ahead_sparse - data) / 2
        last_low, last_sparse = low, sparse
        low = _shrink_singular_values(ahead_low - step, mu / 2)
        sparse = ahead_sparse - step
        sparse -= np.clip(sparse, -weight * mu / 2, weight * mu / 2)
        last_t, t = t, (1 + (1 + 4 * t * t) ** 0.5) / 2
        if mu <= least_mu and np.linalg.norm(low - last_low) + np.linalg.norm(sparse - last_sparse) <= tolerance * norm:
            break
        mu = max(_CONTINUATION * mu, least_mu)
    return low, sparse


def _shrink_singular_values(matrix: np.ndarray, amount: float) -> np.ndarray:
    """Works through the small Gram matrix, since shape data has far more columns than rows."""
    if matrix.shape[0] > matrix.shape[1]:
        return _shrink_singular_values(matrix.T, amount).T
    squares, vectors = np.linalg.eigh(matrix @ matrix.T)
    singular = np.sqrt(np.maximum(squares, 0))
    kept = singular > amount
    return (vectors[:, kept] * (1 - amount / singular[kept])) @ vectors[:, kept].T @ matrix
