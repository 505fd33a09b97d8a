"""The border of a rounded lump, along rays from its middle. Where no border shows, an ellipsoid closes it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from lungseg.staging.tubes import directions

Sampler = Callable[[np.ndarray], np.ndarray]
RAYS = directions(300)  # On a node of 2 cm they end about 2 mm apart.
_RAY_TREE = cKDTree(RAYS)
_NEIGHBOURS = _RAY_TREE.query(RAYS, 7)[1]
_STEP_MM, _REACH_MM, _EDGE_MM = 0.5, 36.0, 2.5  # The rays span a node of 7 cm, and a border blurs over 2.5 mm.
_UNSEEN_WEIGHT = 0.3
"""A border that only the anatomy draws counts for less than one that the grey values show."""
_ROUNDNESS = 0.02
"""The pull towards a ball, which decides where few rays find a border."""


@dataclass(frozen=True, eq=False)
class Lump:
    centre_lps: np.ndarray
    radii_mm: np.ndarray
    """Along each of ``RAYS``."""
    seen_share: float
    """The share of the rays on which the grey values show the border."""
    fitting_share: float
    """The share on which that border also lies on the ellipsoid."""
    axes_mm: np.ndarray
    """The ellipsoid's half axes, the shortest first."""

    def holds(self, points_lps: np.ndarray) -> np.ndarray:
        offsets = points_lps - self.centre_lps
        away = np.linalg.norm(offsets, axis=-1) + 1e-6
        inside, is_open = away < self.radii_mm.min(), (away >= self.radii_mm.min()) & (away < self.radii_mm.max())
        nearest = _RAY_TREE.query(offsets[is_open] / away[is_open, None], 3)[1]
        inside[is_open] = away[is_open] < self.radii_mm[nearest].mean(axis=-1)
        return inside


def find_lump(excess: Sampler, is_taken: Sampler, start_lps: np.ndarray, tolerance: float) -> Lump:
    """Return the lump around a point.

    ``excess`` gives by how much the grey value at points exceeds the lump's own, and a difference beyond ``tolerance``
    is a border. ``is_taken`` tells which points belong to something else.
    """
    centre = start_lps
    for is_last in (False, False, True):
        radii, weights = _borders(excess, is_taken, centre, tolerance)
        shift, form = _ellipsoid(RAYS * radii[:, None], weights)
        if not is_last:
            centre = centre + shift * min(1.0, 0.8 * radii[(RAYS @ shift).argmax()] / (np.linalg.norm(shift) + 1e-6))
    a, b, c = np.einsum("ri,ij,rj->r", RAYS, form, RAYS), RAYS @ form @ shift, shift @ form @ shift - 1
    fitted = np.maximum((b + np.sqrt(np.maximum(b**2 - a * c, 0))) / a, _STEP_MM)
    slack = np.maximum(1.2, 0.15 * fitted)
    is_seen = (weights == 1) & (radii < fitted + slack)
    fits = is_seen & (radii > fitted - slack)
    # A ray that something stopped early, such as a speck of calcium, is outvoted by its neighbours.
    misfits = np.median(np.where(is_seen, radii - fitted, 0)[_NEIGHBOURS], axis=1)
    axes = np.sort(np.linalg.eigvalsh(form) ** -0.5)
    return Lump(centre, np.maximum(fitted + misfits, _STEP_MM), float(is_seen.mean()), float(fits.mean()), axes)


def _borders(excess: Sampler, is_taken: Sampler, centre: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each ray gets, and how much that counts. A border lies half-way to the next tissue's value."""
    steps, width = np.arange(1.0, _REACH_MM, _STEP_MM), round(_EDGE_MM / _STEP_MM)
    points, rows = centre + RAYS[:, None] * steps[:, None], np.arange(len(RAYS))[:, None]
    values = excess(points)
    first, taken = (
        np.logical_and.accumulate(~each, axis=1).sum(axis=1) for each in (np.abs(values) > tolerance, is_taken(points))
    )
    edge = values[rows, (first[:, None] + np.arange(-1, width + 1)).clip(0, len(steps) - 1)]
    edge = edge * np.sign(edge[:, 1:2])
    half = edge.max(axis=1, keepdims=True) / 2
    after = (edge >= half).argmax(axis=1)[:, None].clip(1)
    low, high = edge[rows, after - 1], edge[rows, after]
    between = (after - 2 + ((half - low) / np.maximum(high - low, 1e-3)).clip(0, 1))[:, 0]
    # The anatomy is found at 2.5 mm, so a visible border just beyond its own is the better one.
    is_seen = (first < len(steps)) & (first <= taken + width)
    radii = steps[0] + _STEP_MM * np.where(is_seen, first + between, taken)
    return radii, np.where(is_seen, 1.0, np.where(taken < len(steps), _UNSEEN_WEIGHT, 0.01))


def _ellipsoid(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and the quadratic form of the ellipsoid that most of the points lie on.

    It grows from the nearer points, since a ray that finds no border runs on into a neighbour.
    """
    away = np.linalg.norm(points, axis=1)
    scale = float(np.percentile(away, 50))
    x, y, z = (points / scale).T
    terms = np.column_stack(
        [x * x + y * y + z * z, x * x - y * y, 2 * z * z - x * x - y * y, x * y, x * z, y * z, x, y, z]
    )
    stiffness = np.diag([0, 1, 3, 0.25, 0.25, 0.25, 0.01, 0.01, 0.01])
    centre, form, misfits = np.zeros(3), np.eye(3), away / scale - 1
    for spread in (0.4, 0.3, 0.2, 0.15, 0.12, 0.1, 0.1):
        trust = weights / (1 + (misfits / np.where(misfits > 0, spread, 1.5 * spread)) ** 2) ** 2
        normal = terms.T * (trust / trust.sum())
        s, a, b, xy, xz, yz, *linear = np.linalg.solve(normal @ terms + _ROUNDNESS * stiffness, normal.sum(axis=1))
        new = np.array([[s + a - b, xy / 2, xz / 2], [xy / 2, s - a - b, yz / 2], [xz / 2, yz / 2, s + 2 * b]])
        if np.linalg.eigvalsh(new)[0] < 0.08 * s or s <= 0:
            break
        centre = -np.linalg.solve(new, linear) / 2
        form = new / (1 + centre @ new @ centre)
        offsets = points / scale - centre
        misfits = np.sqrt(np.einsum("ri,ij,rj->r", offsets, form, offsets)) - 1
    return centre * scale, form / scale**2
