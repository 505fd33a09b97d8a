"""Splitting the lungs into right and left, also where they touch."""

import numpy as np
from scipy import ndimage

from lungseg.imaging.anatomy import RIGHT
from lungseg.imaging.grid import bounding_box
from lungseg.imaging.masks import components, dilate
from lungseg.threads import side_by_side

_REACH = 26  # The lungs meet within 65 mm of the midline.
_OFF_MIDLINE_COST = 0.08  # This and the next are small, and only decide where the lungs do not.
_TURN_COST = 0.02


def split_sides(lungs: np.ndarray, midline: float, airiness: np.ndarray | None = None) -> np.ndarray:
    """Label a mask 1 (right) and 2 (left) along the front-to-back path, in each slice, that crosses the least lung.

    ``airiness`` (0 to 1) lets the path follow a junction line that is too thin to break the mask.
    """
    start = max(int(midline) - _REACH, 0)
    columns = slice(start, int(midline) + _REACH + 1)
    cost = lungs[:, :, columns].astype(np.float32)
    if airiness is not None:
        cost *= 0.1 + airiness[:, :, columns] ** 2
    cost = ndimage.uniform_filter1d(cost, 3, axis=0) + cost
    cost += _OFF_MIDLINE_COST * ((np.arange(cost.shape[2], dtype=np.float32) + start - midline) / _REACH) ** 2
    left = np.arange(lungs.shape[2]) > (start + _cheapest_paths(cost))[:, :, None]
    halves = (lungs & left, lungs & ~left)
    for strays in side_by_side(lambda pair: _strays(*pair), [halves, halves[::-1]]):
        left ^= strays
    return lungs * (left + np.uint8(RIGHT))


def _cheapest_paths(cost: np.ndarray) -> np.ndarray:
    """Return the column of the cheapest path in each row of each slice. It moves one column a row at most."""
    total = np.pad(cost, ((0, 0), (0, 0), (1, 1)), constant_values=np.inf)
    for row in range(1, cost.shape[1]):
        before = total[:, row - 1]
        total[:, row, 1:-1] += np.minimum(before[:, 1:-1], np.minimum(before[:, :-2], before[:, 2:]) + _TURN_COST)
    slices, moves = np.arange(len(cost)), np.array([0, -1, 1])
    path = np.empty(cost.shape[:2], int)
    path[:, -1] = total[:, -1].argmin(axis=1)
    for row in range(cost.shape[1] - 2, -1, -1):
        options = total[slices[:, None], row, path[:, row + 1, None] + moves] + _TURN_COST * np.abs(moves)
        path[:, row] = path[:, row + 1] + moves[options.argmin(axis=1)]
    return path - 1


def _strays(side: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Small pieces that the path cut from the other lung."""
    strays = np.zeros_like(side)
    contact = side & dilate(other, axes=(2,))
    if contact.any():
        box = bounding_box(side)
        labels, sizes = components(side[box])
        touching = np.unique(labels[contact[box]])
        small = touching[sizes[touching] < 0.1 * max(sizes.max(), np.count_nonzero(other))]
        if small.size:
            strays[box] = np.isin(labels, small, kind="table")
    return strays
