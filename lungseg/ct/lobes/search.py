"""Finding the surface that best agrees with a fissure's prior, the scan's evidence and the user's points.

Evidence is a likelihood ratio for each (row, column, layer) of a slab: 0 says nothing, and more says "fissure".
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg.ct.lobes.model import NODE_MM
from lungseg.imaging.resample import gaussian_matrix

_NODE_WEIGHT = 0.12
"""Neighbouring nodes see much the same voxels, so each counts as this share of an observation."""
_DOUBT = 1.0
"""The likelihood ratio from which a node counts as showing the fissure."""
_DRAWS, _STARTS, _ROUGH_MODES = 3000, 24, 24
"""Many starts keep the search from a false plate, and few modes keep it quick."""
_POINT_ERROR_MM = 1.0  # A user places a point within about a pixel.
_POINT_REACH_MM = 14.0  # A point bends about three nodes around it, which leaves no spike.


@dataclass(frozen=True, eq=False)
class Surfaces:
    """A Gaussian distribution of surfaces: mean heights, and (modes, rows, columns) of one standard deviation each."""

    heights: np.ndarray
    modes: np.ndarray

    def through(self, points: np.ndarray) -> "Surfaces":
        """Return the distribution of those that pass near points, given as (height, row, column)."""
        if not len(points):
            return self
        design = np.array([heights_at(mode, points) for mode in self.modes]).T / _POINT_ERROR_MM
        covariance = np.linalg.inv(design.T @ design + np.eye(len(self.modes)))
        shift = covariance @ design.T @ (points[:, 0] - heights_at(self.heights, points)) / _POINT_ERROR_MM
        flat = np.linalg.cholesky(covariance).T @ self.modes.reshape(len(self.modes), -1)
        modes = np.linalg.eigh(flat @ flat.T)[1].T[::-1] @ flat
        return Surfaces(self.surface(shift), modes.reshape(self.modes.shape).astype(np.float32))

    def surface(self, coefficients: np.ndarray) -> np.ndarray:
        return self.heights + np.tensordot(coefficients.astype(np.float32), self.modes[: len(coefficients)], 1)


def heights_at(heights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate values of the nodes under points, given as (height, row, column)."""
    return ndimage.map_coordinates(heights, np.moveaxis(points[..., 1:], -1, 0), np.float32, order=1, mode="nearest")


def rough_surface(prior: Surfaces, evidence: np.ndarray) -> np.ndarray:
    """Search the whole slab around the prior's mean: let the best of many random surfaces climb, and keep the best."""
    evidence, modes = evidence[::2, ::2], prior.modes[:_ROUGH_MODES, ::2, ::2]
    used = evidence.any(axis=2)
    evidence, modes, weight = evidence[used], modes[:, used], 4 * _NODE_WEIGHT

    def best(coefficients: np.ndarray, sigma: float, count: int) -> np.ndarray:
        gains = _along(np.log1p(_smoothed(evidence, sigma) / _DOUBT), coefficients @ modes).sum(axis=1)
        return coefficients[np.argsort(np.square(coefficients).sum(axis=1) / 2 - weight * gains)[:count]]

    found = best(np.random.default_rng(0).standard_normal((_DRAWS, len(modes)), np.float32), 4.0, _STARTS)
    for sigma in (5.0, 3.5, 2.5):
        mass, pull = _pulls(evidence, sigma)
        pull *= mass / (mass + _DOUBT)
        solver = np.linalg.solve(modes @ modes.T + sigma**2 / weight * np.eye(len(modes)), modes).T.astype(np.float32)
        for _ in range(8):
            offsets = found @ modes
            found = (offsets + _along(pull, offsets)) @ solver
    return prior.surface(best(found, 2.0, 1)[0])


def refined_surface(
    prior: Surfaces, evidence: np.ndarray, centre: np.ndarray, start: np.ndarray, sigmas: tuple[float, ...]
) -> np.ndarray:
    """Move a surface onto the evidence near it. Where there is none, it follows the prior.

    ``centre`` is the surface that the slab follows, and each of ``sigmas`` is one round's reach in millimetres.
    """
    used, heights = evidence.any(axis=2), start
    modes = prior.modes[:, used]
    for sigma in sigmas:
        mass, pull = (_along(each, (heights - centre)[used]) for each in _pulls(evidence[used], sigma))
        weighted = modes * (_NODE_WEIGHT / np.float32(sigma) ** 2 * 4 * mass / (mass + _DOUBT))
        targets = (heights - prior.heights)[used] + pull
        heights = prior.surface(np.linalg.solve(weighted @ modes.T + np.eye(len(modes)), weighted @ targets))
    return heights


def evidence_at(evidence: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return for each node the evidence within a millimetre or two of these offsets in the slab."""
    return _along(_smoothed(evidence.reshape(offsets.size, -1), 1.5), offsets.ravel()).reshape(offsets.shape)


def pulled_through(heights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bend a surface around points, given as (height, row, column), so that it passes through them."""
    if not len(points):
        return heights
    distances_mm = NODE_MM * np.linalg.norm(np.indices(heights.shape).T - points[:, None, None, 1:], axis=-1)
    bumps = np.exp(-0.5 * (distances_mm.transpose(0, 2, 1) / _POINT_REACH_MM) ** 2)
    design = np.array([heights_at(bump, points) for bump in bumps]).T + 0.01 * np.eye(len(points))
    sizes = np.linalg.solve(design, points[:, 0] - heights_at(heights, points))
    return heights + np.tensordot(sizes, bumps, 1).astype(np.float32)


def _smoothed(columns: np.ndarray, sigma: float) -> np.ndarray:
    return columns @ gaussian_matrix(columns.shape[-1], sigma).T


def _pulls(columns: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the evidence near each layer, and the way from that layer to the centre of this evidence."""
    layers, mass = np.arange(columns.shape[-1], dtype=np.float32), _smoothed(columns, sigma)
    return mass, (_smoothed(columns * layers, sigma) - mass * layers) / (mass + 1e-6)


def _along(columns: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return each column's value at an offset from its middle, or 0 beyond its ends."""
    count, layers = columns.shape
    indices = (offsets + np.float32(layers / 2 + 1)).clip(0, layers + 1).astype(np.intp)
    return np.pad(columns, ((0, 0), (1, 1))).take(indices + (layers + 2) * np.arange(count))
