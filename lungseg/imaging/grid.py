"""The one geometry of 3D images: where voxels lie in the patient, and boxes of them.

Arrays are indexed (z, y, x). Points are (x, y, z) in LPS millimetres.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Self

import numpy as np
import SimpleITK as sitk

from lungseg.errors import InputError
from lungseg.imaging.interpolation import interpolate

Box = tuple[slice, ...]
Point = tuple[float, float, float]
_PATIENT_AXES = np.eye(3)[::-1]
_SAME_PLACE_VOXELS = 0.05  # File formats round a geometry by less.
_PARALLEL_VOXELS = 1e-6


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of an array lie. Every field but the origin is ordered as the array's axes are."""

    shape: tuple[int, ...]
    origin_lps: np.ndarray
    """The centre of the first voxel."""
    spacing_mm: np.ndarray
    axes_lps: np.ndarray
    """Each row is the unit vector of an axis."""

    @classmethod
    def of(cls, image: sitk.Image) -> Self:
        axes = np.reshape(image.GetDirection(), (3, 3)).T[::-1]
        return cls(image.GetSize()[::-1], np.array(image.GetOrigin()), np.array(image.GetSpacing()[::-1]), axes)

    @classmethod
    def isotropic(cls, shape: Sequence[int] | np.ndarray, origin_lps: np.ndarray, voxel_mm: float) -> Self:
        """Return a grid of cubes whose indices grow towards the head, the back and the patient's left."""
        return cls(tuple(map(int, shape)), origin_lps, np.full(3, float(voxel_mm)), _PATIENT_AXES)

    @property
    def voxel_mm(self) -> float:
        """The longest edge of a voxel."""
        return float(self.spacing_mm.max())

    @property
    def voxel_mm3(self) -> float:
        return float(self.spacing_mm.prod() * abs(np.linalg.det(self.axes_lps)))

    @property
    def corners_lps(self) -> np.ndarray:
        """The centres of the eight corner voxels."""
        return self.to_lps(np.array(list(np.ndindex(2, 2, 2))) * (np.array(self.shape) - 1))

    @property
    def outer_corners_lps(self) -> np.ndarray:
        """The eight corners of the box that the voxels fill."""
        return self.to_lps(np.array(list(np.ndindex(2, 2, 2))) * self.shape - 0.5)

    def to_lps(self, indices: np.ndarray) -> np.ndarray:
        return self.origin_lps + (indices * self.spacing_mm) @ self.axes_lps

    def to_indices(self, points_lps: np.ndarray | Sequence[float]) -> np.ndarray:
        """Return the fractional indices of points."""
        return (np.asarray(points_lps) - self.origin_lps) @ np.linalg.inv(self.axes_lps) / self.spacing_mm

    def holds(self, points_lps: np.ndarray | Sequence[float], margin_mm: float = 0.0) -> np.ndarray:
        """Tell which points lie in the grid, at least ``margin_mm`` from its faces."""
        along_mm = (self.to_indices(points_lps) + 0.5) * self.spacing_mm
        return np.all((along_mm >= margin_mm) & (along_mm <= self.spacing_mm * self.shape - margin_mm), axis=-1)

    def matches(self, other: "Grid") -> bool:
        """Tell whether both have the same voxels in the same order, but for the rounding of a header."""
        slack_mm = _SAME_PLACE_VOXELS * self.spacing_mm.min()
        return self.shape == other.shape and bool(np.abs(self.corners_lps - other.corners_lps).max() <= slack_mm)

    def cropped(self, box: Box) -> "Grid":
        """Return the grid of ``array[box]``."""
        kept = [range(size)[side] for size, side in zip(self.shape, box, strict=True)]
        origin, steps = self.to_lps(np.array([each.start for each in kept])), np.array([each.step for each in kept])
        axes = self.axes_lps * np.sign(steps)[:, None]
        return Grid(tuple(map(len, kept)), origin, self.spacing_mm * np.abs(steps), axes)

    def halved(self) -> "Grid":
        """Return the grid of ``halve(array)``."""
        return replace(self.cropped((slice(None, None, 2),) * 3), origin_lps=self.to_lps(np.full(3, 0.5)))

    def upright(self) -> tuple["Grid", tuple[int, ...], Box]:
        """Reorder and flip the axes so that they come nearest to the patient's.

        Returns that grid, and the ``order`` and ``flips`` with which ``array.transpose(order)[flips]`` lies on it.
        """
        order = list(max(permutations(range(3)), key=lambda order: np.abs(self.axes_lps[order, (2, 1, 0)]).sum()))
        flips = tuple(slice(None, None, -1 if cosine < 0 else 1) for cosine in self.axes_lps[order, (2, 1, 0)])
        shape = tuple(self.shape[axis] for axis in order)
        turned = Grid(shape, self.origin_lps, self.spacing_mm[order], self.axes_lps[order])
        return turned.cropped(flips), tuple(order), flips

    def sample(self, array: np.ndarray, points_lps: np.ndarray) -> np.ndarray:
        """Interpolate ``array`` linearly at points. Beyond its edge, the edge value holds."""
        return interpolate(array, np.moveaxis(self.to_indices(points_lps), -1, 0))

    def nearest(self, array: np.ndarray, points_lps: np.ndarray) -> np.ndarray:
        """Return the voxels of ``array`` that hold the points. Beyond its edge, the edge value holds."""
        kind = np.result_type(points_lps, np.float32)
        offsets = points_lps.reshape(-1, 3).T - self.origin_lps.astype(kind)[:, None]
        flat = np.zeros(offsets.shape[1], np.intp)
        along_axes = np.linalg.inv(self.axes_lps).T.astype(kind) @ offsets
        for along_mm, step_mm, size in zip(along_axes, self.spacing_mm.tolist(), array.shape, strict=True):
            flat *= size
            flat += (along_mm / step_mm + 0.5).clip(0, size - 1).astype(np.intp)
        return array.take(flat).reshape(points_lps.shape[:-1])

    def read(self, image: sitk.Image, *, linear: bool = False, outside: float = 0.0) -> np.ndarray:
        """Return the values of an image on any grid at these voxels, from its nearest voxels or interpolated."""
        interpolator = sitk.sitkLinear if linear else sitk.sitkNearestNeighbor
        size = [int(side) for side in self.shape[::-1]]
        return sitk.GetArrayFromImage(sitk.Resample(image, size, sitk.Transform(), interpolator, *self._itk(), outside))

    def read_mask(self, mask: np.ndarray, own: "Grid") -> np.ndarray:
        """Return a mask of the grid ``own`` at these voxels, from its nearest ones. Beyond it nothing is set."""
        first, *others = own.to_indices(self.to_lps(np.eye(4, 3, -1)))
        steps = others - first
        order = np.abs(steps).argmax(axis=1)
        if (np.abs(steps).sum(axis=1) - np.abs(steps).max(axis=1)).max() > _PARALLEL_VOXELS:
            return self.read(own.to_image(mask)) > 0
        indices = [
            np.floor(first[theirs] + steps[axis, theirs] * np.arange(size) + 0.5).astype(int)
            for axis, (theirs, size) in enumerate(zip(order, self.shape, strict=True))
        ]
        result = mask.transpose(order)
        for axis, along in enumerate(indices):
            is_beyond = (along < 0) | (along >= result.shape[axis])
            result = result.take(along, axis, mode="clip")
            np.moveaxis(result, axis, 0)[is_beyond] = False
        return result

    def to_image(self, array: np.ndarray) -> sitk.Image:
        return self.place(sitk.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array))

    def place(self, image: sitk.Image) -> sitk.Image:
        """Give an image this grid's origin, spacing and direction, and return it."""
        for setter, values in zip((image.SetOrigin, image.SetSpacing, image.SetDirection), self._itk(), strict=True):
            setter(values)
        return image

    def _itk(self) -> tuple[list[float], list[float], list[float]]:
        return self.origin_lps.tolist(), self.spacing_mm[::-1].tolist(), self.axes_lps[::-1].T.ravel().tolist()


def bounding_box(mask: np.ndarray, margin: int = 0) -> Box:
    """Return the box around a mask that is not empty, widened by ``margin`` voxels as far as the array reaches."""
    box, rest = [], mask
    for _ in range(mask.ndim):
        used = np.flatnonzero(rest.any(axis=tuple(range(1, rest.ndim))))
        box.append(slice(int(used[0]), int(used[-1]) + 1))
        rest = np.asarray(rest[box[-1]].any(axis=0))
    return widened(tuple(box), margin, mask.shape)


def widened(box: Box, margin: int, shape: Sequence[int]) -> Box:
    """Return the box with ``margin`` more voxels on every side, as far as an array of ``shape`` reaches."""
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, size)) for side, size in zip(box, shape, strict=True)
    )


def within(outer: Box, inner: Box) -> Box:
    """Return the box of the whole array that ``array[outer][inner]`` covers."""
    return tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True))


def as_point(values: Sequence[float] | np.ndarray) -> Point:
    """Check a point that a user has given."""
    try:
        x, y, z = np.array(values, float).reshape(3).tolist()
    except (TypeError, ValueError) as error:
        raise InputError("The point must be three numbers: x, y and z in LPS millimetres.") from error
    if not np.isfinite([x, y, z]).all():
        raise InputError("The point's coordinates must be finite numbers.")
    return x, y, z


def value_at(image: sitk.Image, point_lps: Sequence[float]) -> float:
    """Return the value of the voxel that holds a point, or 0 beyond the image."""
    index = image.TransformPhysicalPointToIndex([float(value) for value in point_lps])
    return image[index] if all(0 <= at < size for at, size in zip(index, image.GetSize(), strict=True)) else 0
