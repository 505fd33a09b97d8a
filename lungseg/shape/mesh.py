"""Closed triangle meshes whose faces wind anticlockwise seen from outside."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Mesh:
    """The faces that every shape of one model shares."""

    faces: np.ndarray

    @cached_property
    def _incidence(self) -> sparse.csr_array:
        columns = np.repeat(np.arange(len(self.faces)), 3)
        return sparse.csr_array((np.ones(self.faces.size), (self.faces.ravel(), columns)))

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """The matrix that gives each vertex the mean of itself and its neighbours."""
        shared = self._incidence @ self._incidence.T
        return sparse.csr_array(sparse.diags_array(1 / shared.sum(axis=1)) @ shared)

    @cached_property
    def laplacian(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.eye_array(self.averaging.shape[0]) - self.averaging)

    def normals(self, vertices: np.ndarray) -> np.ndarray:
        """Return outward unit normals at the vertices."""
        first, second, third = (vertices.take(corner, axis=0) for corner in self.faces.T)
        summed = self._incidence @ np.cross(second - first, third - first)
        return summed / (np.linalg.norm(summed, axis=1, keepdims=True) + 1e-12)

    def smoothed(self, values: np.ndarray, rounds: int) -> np.ndarray:
        for _ in range(rounds):
            values = self.averaging @ values
        return values

    def interior(self, indices_zyx: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return the voxels inside the mesh, whose vertices are fractional array indices, by winding number along z."""
        nudge = np.array([0.0, 1.7e-4, 3.1e-4])  # Keeps rays off edges and vertices that lie on the grid.
        corners = (indices_zyx + nudge)[self.faces]
        first = np.maximum(np.ceil(corners[:, :, 1:].min(axis=1)), 0).astype(int)
        last = np.minimum(np.floor(corners[:, :, 1:].max(axis=1)), np.array(shape[1:]) - 1).astype(int)
        sides = np.maximum(last - first + 1, 0)
        counts = sides.prod(axis=1)
        face = np.repeat(np.arange(len(counts)), counts)
        rank = np.arange(len(face)) - np.repeat(counts.cumsum() - counts, counts)
        y, x = first[face, 0] + rank // sides[face, 1], first[face, 1] + rank % sides[face, 1]

        dy, dx = corners[face, :, 1] - y[:, None], corners[face, :, 2] - x[:, None]
        areas = dx[:, [1, 2, 0]] * dy[:, [2, 0, 1]] - dy[:, [1, 2, 0]] * dx[:, [2, 0, 1]]
        hit = (areas > 0).all(axis=1) | (areas < 0).all(axis=1)
        areas, total = areas[hit], areas[hit].sum(axis=1)
        z = np.ceil((areas * corners[face[hit], :, 0]).sum(axis=1) / total).astype(int)
        winding = np.zeros((shape[0] + 1, *shape[1:]), np.int8)
        np.add.at(winding, (np.clip(z, 0, shape[0]), y[hit], x[hit]), -np.sign(total).astype(np.int8))
        for below, layer in pairwise(winding):
            layer += below
        return winding[:-1] > 0
