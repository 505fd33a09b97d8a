"""Giving every training mask the same landmarks, by deforming one template onto it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu
from scipy.spatial import cKDTree

from lungseg.imaging.anatomy import SIDES
from lungseg.imaging.grid import Grid, bounding_box
from lungseg.imaging.masks import closed, erode, fill_holes, largest_component
from lungseg.imaging.resample import blur
from lungseg.shape.mesh import Mesh

_NORMAL_WEIGHT_MM = 8.0  # With it, a vertex prefers the face of a thin recess that looks its own way.
_AFFINE_ROUNDS = 4  # The affine map only has to bring the template near, so a few rounds do.
_STIFFNESS = (3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 1.0)
"""Relaxing in small steps keeps the template from folding."""


@dataclass(frozen=True)
class Border:
    """Points on the border of a mask, with outward normals."""

    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, grid: Grid, most_points: int) -> "Border":
        """Where the edge of the array cuts the mask there is no border."""
        box = bounding_box(mask, 4)
        mask, grid = mask[box], grid.cropped(box)
        smooth = np.pad(blur(mask, 1.0), 1, mode="edge")
        indices = np.argwhere(mask & ~erode(mask))
        indices = indices[np.random.default_rng(0).permutation(len(indices))[:most_points]] + 1
        gradient = (
            np.stack([smooth[*(indices + axis).T] - smooth[*(indices - axis).T] for axis in np.eye(3, dtype=int)], 1)
            / 2
        )
        slope = np.linalg.norm(gradient, axis=1, keepdims=True) + 1e-6
        outward = np.clip((smooth[*indices.T][:, None] - 0.5) / slope, 0, 1)
        return cls(grid.to_lps(indices - 1 - outward * gradient / slope), -(gradient / slope)[:, ::-1])


@dataclass(frozen=True)
class LungTemplate:
    """The surface of one lung."""

    vertices: np.ndarray
    mesh: Mesh

    @cached_property
    def _smoothers(self) -> list[SuperLU]:
        bending = self.mesh.laplacian.T @ self.mesh.laplacian
        return [splu(sparse.csc_array(sparse.eye_array(len(self.vertices)) + alpha * bending)) for alpha in _STIFFNESS]

    def register(self, mask: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the vertices moved onto a lung's mask: an affine map first, then ever less stiff deformations."""
        border = Border.of(solid_lung(mask), grid, 2 * len(self.vertices))
        tree = cKDTree(np.hstack([border.points, _NORMAL_WEIGHT_MM * border.normals]))
        scale = border.points.std(axis=0) / self.vertices.std(axis=0)
        base = (self.vertices - self.vertices.mean(axis=0)) * scale + border.points.mean(axis=0)
        homogeneous = np.column_stack([self.vertices, np.ones(len(base))])
        for _ in range(_AFFINE_ROUNDS):
            base = homogeneous @ np.linalg.lstsq(homogeneous, self._targets(base, border, tree))[0]
        moved = base
        for smoother in self._smoothers:
            moved = base + smoother.solve(self._targets(moved, border, tree) - base)
        return moved

    def _targets(self, vertices: np.ndarray, border: Border, tree: cKDTree) -> np.ndarray:
        """Closest points in position and normal, in both directions, so that thin recesses draw vertices in."""
        normals = self.mesh.normals(vertices)
        own = np.hstack([vertices, _NORMAL_WEIGHT_MM * normals])
        nearest = tree.query(own, eps=0.3)[1]
        across = np.sum((border.points[nearest] - vertices) * border.normals[nearest], axis=1, keepdims=True)
        pulls = (border.points[nearest] - vertices + across * border.normals[nearest]) / 2
        drawn = cKDTree(own, balanced_tree=False).query(tree.data, eps=0.3)[1]
        np.add.at(pulls, drawn, border.points - vertices[drawn])
        return vertices + pulls / (1 + np.bincount(drawn, minlength=len(vertices)))[:, None]


def solid_lung(mask: np.ndarray) -> np.ndarray:
    """Return one piece without the tunnels of vessels, as a closed surface needs."""
    box = bounding_box(mask, 4)
    solid = np.zeros_like(mask)
    solid[box] = fill_holes(largest_component(closed(mask[box], 2)))
    return solid


def register_lungs(templates: list[LungTemplate], labels: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the landmarks of both lungs, right then left, in LPS mm."""
    return np.vstack([template.register(labels == side, grid) for template, side in zip(templates, SIDES, strict=True)])


def average_template(masks: list[np.ndarray], spacing_mm: float, edge_mm: float = 8.0) -> LungTemplate:
    """Return a first template: the surface of the average of one lung's masks, each stretched to their mean extent."""
    from scipy.ndimage import zoom
    from skimage.measure import marching_cubes

    crops = [mask[bounding_box(mask)] for mask in masks]
    size = np.rint(np.mean([crop.shape for crop in crops], axis=0) * spacing_mm / edge_mm)
    average = np.mean([zoom(blur(crop, 1.0), size / crop.shape, order=1) for crop in crops], axis=0)
    indices, faces, _, _ = marching_cubes(blur(np.pad(average, 3), 0.6), 0.4)
    mesh = Mesh(faces.astype(np.int32))
    vertices = mesh.smoothed(indices[:, ::-1].astype(float) * edge_mm, 4)
    if np.sum(mesh.normals(vertices) * (vertices - vertices.mean(axis=0))) < 0:
        mesh = Mesh(mesh.faces[:, ::-1].copy())
    return LungTemplate(vertices, mesh)
