"""Histograms of edge directions: a description of a view that hardly depends on its contrast."""

from functools import cache

import numpy as np

DIRECTIONS = 8
_ANGLES = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
_AXES = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)
_HALF_BIN = np.float32(0.6)  # An edge then counts in its own direction and the two next to it.


def edge_histograms(view: np.ndarray, cells: int) -> np.ndarray:
    """(directions, cells, cells) for a square view. NaN pixels have no edges."""
    gradient = np.zeros((2, *view.shape), np.float32)
    gradient[0, :, 1:-1] = view[:, 2:] - view[:, :-2]
    gradient[1, 1:-1] = view[2:] - view[:-2]
    gradient = gradient.reshape(2, -1)
    gradient[np.isnan(gradient)] = 0
    channels = _AXES @ gradient
    channels -= _HALF_BIN * np.sqrt(gradient[0] ** 2 + gradient[1] ** 2)
    np.maximum(channels, 0, out=channels)
    pool, surround = _pooling(len(view), cells, 0.5), _pooling(cells, cells, 1.3)
    histograms = pool @ (channels.reshape(-1, len(view)) @ pool.T).reshape(DIRECTIONS, len(view), cells)
    energy = surround @ histograms.sum(axis=0) @ surround.T
    return np.sqrt(histograms / (energy + 0.15 * energy.mean() + np.float32(1e-9)))


@cache
def _pooling(side: int, cells: int, sigma_cells: float) -> np.ndarray:
    offsets = (np.arange(side) + 0.5) * cells / side - (np.arange(cells)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / sigma_cells) ** 2) * (np.abs(offsets) < 3.5 * sigma_cells)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
