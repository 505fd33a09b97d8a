"""A smooth deformation, and fitting one to pairs of points or to two textures.

It maps a point x to ``affine(x + u(x))``, where u is interpolated between the nodes of a coarse grid. Fitting is
Gauss-Newton on the squared differences, with a penalty on bending that is diagonal in the cosine transform of u.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import fft, sparse

from lungseg.imaging.grid import Grid
from lungseg.imaging.resample import resample
from lungseg.study.texture import Texture

_MOST_SAMPLES, _MOST_COMPARED, _CONJUGATE_STEPS = 60_000, 30_000, 12
"""These bound the time of a fit and of its check, whatever the size of the lungs."""
_OUTLIER_RESIDUAL = 0.5
"""A voxel that differs by this much of the local contrast counts half, so that a changed lesion does not pull."""
_STRETCH_LENGTH_NODES = 10.0
"""Over more nodes than this, stretching costs more than bending, so that u levels off outside the lungs."""
_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])


@dataclass(frozen=True, eq=False)
class Deformation:
    affine: np.ndarray
    """A 4x4 matrix on LPS millimetres."""
    nodes: Grid
    offsets_mm: np.ndarray
    """The x, y and z of u, each on ``nodes``."""

    @classmethod
    def of_affine(cls, affine: np.ndarray, region: Grid) -> "Deformation":
        nodes = _nodes_over(region, 8 * region.voxel_mm)
        return cls(affine, nodes, np.zeros((3, *nodes.shape), np.float32))

    def forward(self, points_lps: np.ndarray) -> np.ndarray:
        """Map an array of points, one in each row."""
        return _applied(self.affine, points_lps + self._offsets_at(points_lps))

    def backward(self, points_lps: np.ndarray) -> np.ndarray:
        """Undo ``forward``. The steps are damped, so that they also converge where the lung doubles in length."""
        found = target = _applied(np.linalg.inv(self.affine), points_lps)
        for _ in range(100):
            error = target - found - self._offsets_at(found)
            found = found + 0.6 * error
            if np.abs(error).max(initial=0) < 1e-3:
                break
        return found

    def on_nodes(self, region: Grid, step_mm: float) -> "Deformation":
        nodes = _nodes_over(region, step_mm)
        first, step = self.nodes.to_indices(nodes.origin_lps), step_mm / self.nodes.voxel_mm
        centres = [at + step * np.arange(size) for at, size in zip(first, nodes.shape, strict=True)]
        return Deformation(self.affine, nodes, np.stack([resample(each, centres) for each in self.offsets_mm]))

    def _offsets_at(self, points_lps: np.ndarray) -> np.ndarray:
        return np.stack([self.nodes.sample(each, points_lps) for each in self.offsets_mm], axis=-1)


class Stage(NamedTuple):
    """One round of fitting to textures."""

    scale: int
    """The index of the texture, from 0 for the finest."""
    node_voxels: float
    """How many of that texture's voxels lie between two nodes."""
    stiffness: float
    steps: int


def fit_to_points(start: Deformation, sources: np.ndarray, targets: np.ndarray, stiffness: float) -> Deformation:
    """Bend a deformation without offsets so that it takes ``sources`` towards ``targets``."""
    spread = _interpolation(start.nodes, sources).T
    wanted = (_applied(np.linalg.inv(start.affine), targets) - sources).astype(np.float32)
    curvature = np.eye(3, dtype=np.float32)[..., None] * spread.sum(axis=1)
    solver = _Solver(start.nodes.shape, stiffness)
    return replace(start, offsets_mm=solver.step(start.offsets_mm, curvature, (spread @ wanted).T))


def fit_to_textures(
    found: Deformation, region: Grid, fixed: Sequence[Texture], moving: Sequence[Texture], stages: Sequence[Stage]
) -> Deformation:
    """Refine a deformation over a region, so that ``moving`` at the mapped points looks like ``fixed``."""
    for scale, node_voxels, stiffness, steps in stages:
        start = found.on_nodes(region, node_voxels * fixed[scale].grid.voxel_mm)
        found = _fitted(start, fixed[scale], moving[scale], stiffness, steps)
    return found


def _fitted(start: Deformation, fixed: Texture, moving: Texture, stiffness: float, steps: int) -> Deformation:
    points, values, gradients, share = _samples(fixed)
    gather = _interpolation(start.nodes, points)
    spread, offsets = gather.T, start.offsets_mm
    products = np.stack([gradients[:, a] * gradients[:, b] for a, b in _PAIRS], axis=1)
    # The weights make ``stiffness`` independent of the scale, the node spacing and the number of samples.
    voxels_a_node = start.nodes.voxel_mm / fixed.grid.voxel_mm
    solver = _Solver(start.nodes.shape, stiffness * share / voxels_a_node / fixed.grid.voxel_mm**2)
    for _ in range(steps):
        mapped = _applied(start.affine, points + gather @ offsets.reshape(3, -1).T)
        residuals = values - moving.grid.sample(moving.values, mapped)
        weights = _is_seen(moving, mapped) / (1 + (residuals / _OUTLIER_RESIDUAL) ** 2)
        curvature = (spread @ (products * weights[:, None])).T[_SYMMETRIC]
        offsets = solver.step(offsets, curvature, (spread @ (gradients * (weights * residuals)[:, None])).T)
    return replace(start, offsets_mm=offsets)


def deep_values(deformation: Deformation, fixed: Texture, moving: Texture) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of both textures at some of the mapped points that lie deep in the lungs of both scans."""
    flat = np.flatnonzero(fixed.is_deep)
    flat = flat[:: len(flat) // _MOST_COMPARED + 1]
    mapped = deformation.forward(fixed.grid.to_lps(np.column_stack(np.unravel_index(flat, fixed.grid.shape))))
    is_shared = _is_seen(moving, mapped) & moving.grid.nearest(moving.is_deep, mapped)
    return fixed.values.ravel()[flat[is_shared]], moving.grid.sample(moving.values, mapped[is_shared])


def _is_seen(texture: Texture, points_lps: np.ndarray) -> np.ndarray:
    grid = texture.grid
    return grid.holds(points_lps, grid.voxel_mm / 2) & grid.nearest(texture.is_usable, points_lps)


def _samples(texture: Texture) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return evenly spread voxels' positions, values and gradients, and which share of the lungs' voxels they are."""
    flat = np.flatnonzero((texture.is_near_lung & texture.is_usable)[1:-1, 1:-1, 1:-1])
    chosen = flat[np.random.default_rng(0).random(len(flat)) * len(flat) < _MOST_SAMPLES]
    indices = np.column_stack(np.unravel_index(chosen, np.array(texture.grid.shape) - 2)) + 1
    steps = np.eye(3, dtype=int)[::-1]
    differences = [texture.values[*(indices + step).T] - texture.values[*(indices - step).T] for step in steps]
    gradients = np.column_stack(differences) / np.float32(2 * texture.grid.voxel_mm)
    return texture.grid.to_lps(indices), texture.values[*indices.T], gradients, max(len(chosen), 1) / max(len(flat), 1)


def _applied(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ affine[:3, :3].T + affine[:3, 3]


def _nodes_over(region: Grid, step_mm: float) -> Grid:
    shape = np.ceil(np.array(region.shape) * region.voxel_mm / step_mm) + 1
    return Grid.isotropic(shape, region.origin_lps, step_mm)


def _interpolation(nodes: Grid, points_lps: np.ndarray) -> sparse.csr_array:
    """Return the matrix that interpolates linearly from the nodes to the points."""
    indices = np.clip(nodes.to_indices(points_lps), 0, np.array(nodes.shape) - 1.001)
    below = indices.astype(int)
    z, y, x = (np.column_stack([1 - part, part]) for part in (indices - below).T.astype(np.float32))
    weights = z[:, :, None, None] * y[:, None, :, None] * x[:, None, None, :]
    corners = np.ravel_multi_index(np.indices((2, 2, 2)).reshape(3, -1), nodes.shape)
    columns = np.ravel_multi_index(below.T, nodes.shape)[:, None] + corners
    rows = 8 * np.arange(len(below) + 1)
    return sparse.csr_array((weights.ravel(), columns.ravel(), rows), (len(below), np.prod(nodes.shape)))


class _Solver:
    """Solves for one step by conjugate gradients among the cosine coefficients, where the penalty preconditions."""

    def __init__(self, shape: tuple[int, ...], stiffness: float) -> None:
        self.cosines = [fft.dct(np.eye(size, dtype=np.float32), axis=0, norm="ortho") for size in shape]
        z, y, x = np.ix_(*(2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in shape))
        self.penalty = (stiffness * (z + y + x) * (z + y + x + _STRETCH_LENGTH_NODES**-2)).astype(np.float32)

    def step(self, offsets: np.ndarray, curvature: np.ndarray, force: np.ndarray) -> np.ndarray:
        """Return the offsets after the step. At each node ``curvature`` has 3x3 numbers and ``force`` has three."""
        shape, typical = offsets.shape, np.trace(curvature).mean(dtype=np.float32)
        if not typical > 0:
            return offsets
        curvature = np.ascontiguousarray(curvature, np.float32).reshape(3, *shape)
        residual = self._forward(force.astype(np.float32).reshape(shape)) - self.penalty * self._forward(offsets)
        scale = 1 / (self.penalty + typical / 3)
        change, direction = np.zeros_like(offsets), scale * residual
        size = np.vdot(residual, direction)
        for _ in range(_CONJUGATE_STEPS):
            if size < 1e-12:
                break
            pushed = self._forward(np.einsum("ij...,j...->i...", curvature, self._backward(direction)))
            pushed += self.penalty * direction
            length = size / np.vdot(direction, pushed)
            change += length * direction
            residual -= length * pushed
            scaled = scale * residual
            size, last = np.vdot(residual, scaled), size
            direction = scaled + size / last * direction
        return offsets + self._backward(change)

    def _forward(self, field: np.ndarray) -> np.ndarray:
        return _transformed(field, *self.cosines)

    def _backward(self, coefficients: np.ndarray) -> np.ndarray:
        return _transformed(coefficients, *(each.T for each in self.cosines))


def _transformed(field: np.ndarray, along_z: np.ndarray, along_y: np.ndarray, along_x: np.ndarray) -> np.ndarray:
    in_plane = along_y @ (field.reshape(-1, len(along_x)) @ along_x.T).reshape(field.shape)
    return (along_z @ in_plane.reshape(3, len(along_z), -1)).reshape(field.shape)
