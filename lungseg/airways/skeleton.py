"""The centre lines of a tree of tubes, from its voxels on a grid of 1 mm cubes.

The method is TEASAR (Sato et al. 2000): join the farthest voxel that no line accounts for to the lines so far, by the
path that keeps farthest from the walls, and repeat.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

_STEPS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
_FACES = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
# A line accounts for the lumen within so many radii and millimetres. Less lets a flat trachea sprout false branches.
_COVER_RADII, _COVER_MM = 2.0, 1.5
# A millimetre of clear lumen pays for a millimetre at log odds of -1, so a twig cannot pay for a long faint stretch.
_MOST_GAIN = 1.0
_LEAST_TWIG_MM = 3.0  # A shorter twig is a bump in its parent's wall.
# Nor can a large subtree pay more than this. It would else bring in any leak that is large enough.
_MOST_CREDIT = 16.0
# A narrow airway runs nearly straight over so many points, also through its forks. A leak wanders.
_STRAIGHT_POINTS, _LEAST_STRAIGHTNESS, _NARROW_MM = 12, 0.72, 1.6


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Points about a voxel apart. The first is the root, and each other comes after its parent."""

    points: np.ndarray
    """Their fractional indices."""
    parents: np.ndarray
    """-1 for the root."""
    radii: np.ndarray
    lumen: np.ndarray
    """Whether each of the voxels that were given lies in one of the tubes."""


def trace(indices: np.ndarray, logits: np.ndarray, root_near: np.ndarray, wall_logit: float = 0.0) -> Skeleton:
    """Return the centre lines of voxels, from the middle of the highest slice near ``root_near``.

    A line ends in a voxel with positive log odds. The others are crossed where enough lumen lies beyond them.
    The lumen is drawn out to ``wall_logit``.
    """
    table = _Table(indices)
    depths = _depths(indices, logits > wall_logit, table)
    away = np.linalg.norm((indices - root_near) * (2, 0.1, 0.1), axis=1)
    root = int((depths - away).argmax())
    costs = 1 / np.maximum(depths, 0.5) ** 2 + 2 * np.logaddexp(0, -logits)
    distances, previous = dijkstra(_graph(indices, costs, table), False, root, return_predecessors=True)
    voxels, parents, owners = _lines(indices, depths, np.where(logits > 0, distances, np.inf), previous, root)
    points = indices[voxels].astype(float)
    is_kept = _worth_keeping(points, parents, logits[voxels], depths[voxels])
    lumen = (logits > wall_logit) & (owners >= 0) & is_kept[owners]
    numbers = np.append(np.cumsum(is_kept) - 1, -1)
    return Skeleton(points[is_kept], numbers[parents[is_kept]], np.maximum(depths[voxels[is_kept]], 0.5), lumen)


class _Table:
    """Finds voxels by their indices."""

    def __init__(self, indices: np.ndarray) -> None:
        shape = np.ptp(indices, axis=0) + 3
        self._strides = np.array([shape[1] * shape[2], shape[2], 1])
        self._flat = (indices - indices.min(axis=0) + 1) @ self._strides
        self._numbers = np.zeros(shape.prod(), np.int32)
        self._numbers[self._flat] = np.arange(1, len(indices) + 1)

    def neighbours(self, step: np.ndarray) -> np.ndarray:
        """Return the number of each voxel's neighbour, or -1 if it is not among them."""
        return self._numbers[self._flat + step @ self._strides] - 1


def _depths(indices: np.ndarray, is_lumen: np.ndarray, table: _Table) -> np.ndarray:
    """Return how far each voxel's centre lies from the wall. The cut through the top of the trachea is no wall."""
    is_open, top = np.append(is_lumen, False), indices[:, 0].max()
    walls = np.vstack([indices[is_lumen & ~is_open[table.neighbours(step)]] + step / 2 for step in _FACES])
    depths = np.zeros(len(indices))
    depths[is_lumen] = KDTree(walls[walls[:, 0] <= top], balanced_tree=False).query(indices[is_lumen])[0]
    return depths


def _graph(indices: np.ndarray, costs: np.ndarray, table: _Table) -> coo_array:
    starts, stops, weights = [], [], []
    for step in _STEPS:
        others = table.neighbours(step)
        starts.append(own := np.flatnonzero(others >= 0).astype(np.int32))
        stops.append(others[own])
        weights.append((costs[own] + costs[others[own]]) * np.linalg.norm(step))
    ends = (np.concatenate(starts), np.concatenate(stops))
    return coo_array((np.concatenate(weights), ends), shape=(len(indices),) * 2).tocsr()


def _lines(
    indices: np.ndarray, depths: np.ndarray, distances: np.ndarray, previous: np.ndarray, root: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the voxel and the parent of each point, and for each voxel the point whose tube is nearest, or -1."""
    nearby, voxels, parents = KDTree(indices, balanced_tree=False), [root], [-1]
    owners, clearances = np.full(len(indices), -1), np.full(len(indices), np.inf)
    owners[root], clearances[root] = 0, -np.inf
    ends = np.flatnonzero(np.isfinite(distances))
    for end in ends[np.argsort(-_path_lengths(indices, previous)[ends], kind="stable")].tolist():
        if owners[end] >= 0:
            continue
        path = [end]
        # A path joins a line on entering its tube. Else both would run side by side, and be counted twice.
        while clearances[at := previous[path[-1]]] > 0:
            path.append(at)
        first = len(voxels)
        parents += [owners[at], *range(first, first + len(path) - 1)]
        voxels += path[::-1]
        centres, radii = indices[path[::-1]], depths[path[::-1]]
        balls = nearby.query_ball_point(centres, _COVER_RADII * radii + _COVER_MM, return_sorted=False)
        for number, (centre, radius, ball) in enumerate(zip(centres, radii.tolist(), balls, strict=True), first):
            near = np.fromiter(ball, np.intp, len(ball))
            offsets = nearby.data.take(near, axis=0) - centre
            clear = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) - max(0.8 * radius, 1.5)
            is_nearer = clear < clearances[near]
            owners[near[is_nearer]], clearances[near[is_nearer]] = number, clear[is_nearer]
    return np.array(voxels), np.array(parents), owners


def _path_lengths(indices: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Return the length of each voxel's path to the root, by doubling the stride."""
    above = np.where(previous < 0, np.arange(len(previous)), previous)
    lengths = np.linalg.norm(indices - indices[above], axis=1)
    while (above != above[above]).any():
        lengths, above = lengths + lengths[above], above[above]
    return lengths


def _worth_keeping(points: np.ndarray, parents: np.ndarray, logits: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Choose the subtree with the most evidence. A side branch must also stand out from its parent's wall."""
    steps = np.linalg.norm(points - points[parents], axis=1)
    above, along = np.arange(len(points)), np.zeros(len(points))
    for _ in range(_STRAIGHT_POINTS):
        along += np.where(above > 0, steps[above], 0)
        above = np.maximum(parents[above], 0)
    is_bent = (np.linalg.norm(points - points[above], axis=1) < _LEAST_STRAIGHTNESS * along) & (depths < _NARROW_MM)
    is_bent &= depths[above] < _NARROW_MM
    gains = np.where(is_bent, -2 * _MOST_GAIN, np.minimum(logits, _MOST_GAIN)) * steps
    is_first = parents != np.arange(len(points)) - 1
    least = np.where(is_first, _MOST_GAIN * (_LEAST_TWIG_MM + 1.5 * depths[parents]), 0)
    least = np.minimum(least, _MOST_CREDIT)
    for number in range(len(points) - 1, 0, -1):
        if gains[number] > least[number]:
            gains[parents[number]] += min(gains[number], _MOST_CREDIT)
    is_kept = gains > least
    is_kept[0] = True
    for number in range(1, len(points)):
        is_kept[number] &= is_kept[parents[number]]
    return is_kept
