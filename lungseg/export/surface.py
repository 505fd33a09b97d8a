"""Segments as closed triangle surfaces in binary STL, in LPS millimetres."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import sparse

from lungseg.export.findings import Findings, Segment
from lungseg.export.masks import EACH_SEGMENT, files_for_each
from lungseg.files import written_whole
from lungseg.threads import side_by_side

SMOOTHING_ROUNDS = 10  # They remove the voxels' steps and keep a small nodule's shape.
# Taubin's pair of steps: the second undoes the shrinkage of the first.
SMOOTHING_STEPS = (0.5, -0.53)
_HEADER = b"lungseg surface in millimetres. SPACE=LPS".ljust(80)
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def write_surfaces(findings: Findings, path: Path) -> None:
    """Write the labelled segments to one file, or each segment to its own if the name holds ``{segment}``."""
    if EACH_SEGMENT not in path.name:
        _write_stl([segment for segment in findings.segments if segment.label], path)
        return
    paths = files_for_each([each.name for each in findings.segments], path)
    for segment, own_path in zip(findings.segments, paths, strict=True):
        _write_stl([segment], own_path)


def mask_surface(mask: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """Vertices in LPS and outward-facing triangles: the voxels' outer faces, smoothed by at most half a voxel."""
    inside = np.pad(sitk.GetArrayViewFromImage(mask) != 0, 1).T
    corners, quads = np.unique(_outer_faces(inside), return_inverse=True)
    quads = quads.reshape(-1, 4)
    indices = _smoothed(np.column_stack(np.unravel_index(corners, inside.shape)) - 1.5, quads)
    axes = np.reshape(mask.GetDirection(), (3, 3)) * mask.GetSpacing()
    triangles = np.concatenate([quads[:, (0, 1, 2)], quads[:, (0, 2, 3)]])
    return indices @ axes.T + mask.GetOrigin(), triangles if np.linalg.det(axes) > 0 else triangles[:, ::-1]


def _outer_faces(inside: np.ndarray) -> np.ndarray:
    """Four corners a face, anticlockwise from outside. A corner is the flat index of the voxel that it starts."""
    strides = (inside.shape[1] * inside.shape[2], inside.shape[2], 1)
    flat = inside.ravel()
    faces = []
    for axis, stride in enumerate(strides):
        first, second = strides[(axis + 1) % 3], strides[(axis + 2) % 3]
        below = np.flatnonzero(flat[:-stride] != flat[stride:])
        quads = (below + stride)[:, None] + (0, first, first + second, second)
        faces.append(np.where(flat[below, None], quads, quads[:, ::-1]))
    return np.concatenate(faces)


def _smoothed(points: np.ndarray, quads: np.ndarray) -> np.ndarray:
    starts, ends = quads.ravel(), np.roll(quads, 1, axis=1).ravel()
    mean = sparse.csr_array((1 / np.bincount(starts)[starts], (starts, ends)), shape=(len(points),) * 2)
    moved = points
    for step in SMOOTHING_STEPS * SMOOTHING_ROUNDS:
        moved = moved + step * (mean @ moved - moved)
    return np.clip(moved, points - 0.45, points + 0.45)


def _triangles(segment: Segment) -> np.ndarray:
    vertices, faces = mask_surface(segment.mask)
    corners = vertices.astype(np.float32)[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    triangles = np.zeros(len(corners), _TRIANGLE)
    triangles["corners"] = corners
    triangles["normal"] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    return triangles


def _write_stl(segments: Sequence[Segment], path: Path) -> None:
    surfaces = side_by_side(_triangles, segments)
    with written_whole(path) as scratch, scratch.open("wb") as file:
        file.write(_HEADER + sum(map(len, surfaces)).to_bytes(4, "little"))
        file.writelines(each.data for each in surfaces)
