"""The slices of a mask as closed polygons, from which any reader fills the same voxels again."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# A vertex lies just inside its pixel, so that readers which round it to a pixel agree with those that test centres.
_REACH = 0.49
# A hole is joined to the border above it by a channel between these offsets, which misses the centres of pixels.
_CHANNEL = (0.10, 0.12)
_TOP, _BOTTOM = 0, 2
_SLICES_AT_A_TIME = 16
_NORMALS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


def polygons(mask: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the slice and the (row, column) vertices of one polygon for each connected piece of each slice.

    A piece's holes are part of its polygon, by DICOM's keyhole technique. The polygons of a slice therefore never
    overlap, and it does not matter whether a reader joins them or takes their difference.
    """
    for start in range(0, len(mask), _SLICES_AT_A_TIME):
        yield from ((start + layer, each) for layer, each in _polygons(mask[start : start + _SLICES_AT_A_TIME]))


def _polygons(mask: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    padded = np.pad(mask, ((0, 0), (1, 1), (1, 1)))
    inside, steps = padded.ravel(), _NORMALS @ (padded.shape[2], 1)
    pixels, sides = _border(inside, steps)
    if not len(pixels):
        return
    following = _following(inside, steps, pixels, sides)
    layers, *place = np.unravel_index(pixels, padded.shape)
    vertices = np.column_stack(place) - 1 + _REACH * _NORMALS[sides]
    firsts = _first_of_each_loop(following)
    holes = firsts[sides[firsts] == _BOTTOM]
    tops = np.searchsorted(4 * pixels + sides, 4 * _top_of_column(inside, pixels[holes], steps[_TOP]) + _TOP)
    vertices, following = _with_channels(vertices, following, holes, tops)
    successors = following.tolist()
    for first in firsts[sides[firsts] == _TOP].tolist():
        loop, at = [first], successors[first]
        while at != first:
            loop.append(at)
            at = successors[at]
        yield int(layers[first]), _corners(vertices[loop])


def _border(inside: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixel and the side of each edge between the mask and its outside, in the order of the array."""
    keys = []
    for side in (1, 2):
        before = np.flatnonzero(inside[: -steps[side]] != inside[steps[side] :])
        keys.append(np.where(inside[before], 4 * before + side, 4 * (before + steps[side]) + (side + 2) % 4))
    pixels, sides = np.divmod(np.sort(np.concatenate(keys)), 4)
    return pixels, sides


def _following(inside: np.ndarray, steps: np.ndarray, pixels: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return the next edge for each, clockwise around the mask. Pixels that share a corner are connected."""
    ahead = pixels + steps[(sides + 1) % 4]
    around = ahead + steps[sides]
    keys = np.select(
        [inside[around], inside[ahead]], [4 * around + (sides - 1) % 4, 4 * ahead + sides], 4 * pixels + (sides + 1) % 4
    )
    return np.searchsorted(4 * pixels + sides, keys)


def _first_of_each_loop(following: np.ndarray) -> np.ndarray:
    """Return each loop's highest edge, which is a pixel's top for an outer border and its bottom for a hole."""
    count = len(following)
    graph = sparse.csr_array((np.ones(count), following, np.arange(count + 1)), shape=(count, count))
    return np.sort(np.unique(connected_components(graph)[1], return_index=True)[1])


def _top_of_column(inside: np.ndarray, pixels: np.ndarray, up: int) -> np.ndarray:
    while (can_rise := inside[pixels + up]).any():
        pixels = pixels + up * can_rise
    return pixels


def _with_channels(
    vertices: np.ndarray, following: np.ndarray, holes: np.ndarray, tops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Lead each border down from a top edge, around the hole below it, and up again."""
    down, up = (np.array([0, offset]) for offset in _CHANNEL)
    entries, exits = len(vertices) + np.arange(2 * len(holes)).reshape(2, -1)
    vertices = np.concatenate([vertices, vertices[holes] + down, vertices[tops] + up])
    following = np.concatenate([following, following[holes], following[tops]])
    vertices[tops] += down
    vertices[holes] += up
    following[tops], following[holes] = entries, exits
    return vertices, following


def _corners(vertices: np.ndarray) -> np.ndarray:
    """Leave out the vertices that lie within a row or a column of others."""
    moves = np.diff(np.concatenate([vertices[-1:], vertices, vertices[:1]]), axis=0) != 0
    turns = moves[1:] | moves[:-1]
    return vertices[turns[:, 0] & turns[:, 1]]
