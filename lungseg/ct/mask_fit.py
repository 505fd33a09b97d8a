"""Fitting the shape model to a finished mask of the lungs, which gives any lungs their anatomical coordinates."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial import cKDTree

from lungseg.ct.correspondence import Border
from lungseg.ct.extra_modes import searchable_shapes
from lungseg.ct.model import shipped_model
from lungseg.ct.result import LUNG_KEYS, LungResult
from lungseg.errors import InputError
from lungseg.imaging.grid import Grid
from lungseg.imaging.masks import closed
from lungseg.shape.procrustes import Pose
from lungseg.shape.search import Placement, step_towards
from lungseg.threads import one_blas_thread

_VOXELS_ALONG_A_LUNG = 72  # These are about 4 mm in an adult, which is near the model's own error.
_BORDER_POINTS = 1500  # They cover a lung about every centimetre, which keeps the fit quick.
_NUDGE_VOXELS = 0.0137  # Keeps samples off the faces of voxels, where the order of the axes would decide.
_NORMAL_WEIGHT_MM = 12.0  # With it, a landmark prefers the face of a thin recess that looks its own way.
_SIDES_APART_MM = 1e4  # At this distance, no landmark finds its partner on the other lung.
_LEAST_CUT_SHARE = 0.03  # A smaller cut hides too little to leave the lungs' height in doubt.
# Each round gives the number of modes, the shift in millimetres from which a pull is capped, and the expected error.
_ROUGH = ((0, 20.0, 20.0), (7, 15.0, 12.0), (11, 10.0, 10.0), (19, 8.0, 8.0))
_FINE = ((30, 6.0, 6.0), (None, 4.0, 5.0), (None, 3.0, 4.0), (None, 3.0, 4.0), (None, 3.0, 4.0))
_SOME = slice(None, None, 4)  # Every fourth landmark is enough to fix the modes.


@dataclass(frozen=True, eq=False)
class MaskFit:
    """The shipped shape model on a mask. Each array has a row for every landmark of both lungs."""

    landmarks_lps: np.ndarray
    """A landmark has the same row, and marks about the same place, in every patient."""
    sides: np.ndarray
    """1 for the right lung and 2 for the left."""
    seen: np.ndarray
    """False beyond the scan and for an absent lung, where the model alone places the landmark."""
    misfit_mm: float
    """The mean distance between the mask's border and the model."""


_FITS = WeakKeyDictionary[LungResult, MaskFit]()
"""The lobes, the anatomy, the staging and the registration all ask for the fit of the same lungs."""


def fit_to_mask(lungs: LungResult) -> MaskFit:
    """Fit the shape model to lungs of any origin. They may be cut off by the scan, a child's, or only one."""
    if lungs not in _FITS:
        _FITS[lungs] = _fit(lungs)
    return _FITS[lungs]


@one_blas_thread()
def _fit(lungs: LungResult) -> MaskFit:
    search = _MaskSearch(lungs)
    placement = min((search.run(start, _ROUGH) for start in search.starts()), key=search.misfit_mm)
    placement = search.run(placement, _FINE)
    landmarks = placement.points(search.shapes)
    seen = search.present & lungs.grid.holds(landmarks)
    return MaskFit(landmarks, search.model.sides, seen, search.misfit_mm(placement))


class _MaskSearch:
    """Iterated closest points in both directions, between some landmarks and some points of the mask's border."""

    def __init__(self, lungs: LungResult) -> None:
        self.model, self.field = shipped_model(), lungs.grid
        self.shapes = searchable_shapes(self.model)
        borders = {side: _border(lungs, key) for side, key in LUNG_KEYS.items() if key in lungs.masks}
        self.present = np.isin(self.model.sides, list(borders))
        sides = np.repeat(list(borders), [len(each.points) for each in borders.values()])
        points, normals = (np.vstack([getattr(b, name) for b in borders.values()]) for name in ("points", "normals"))
        is_real = self.field.holds(points, 0.75 * self.field.voxel_mm + 1)
        if np.count_nonzero(is_real) < _BORDER_POINTS / 20:
            raise InputError("The mask shows too little of the lungs' border to fit the shape model to it.")
        self.extent, self.cut_points = (points.min(axis=0), points.max(axis=0)), points[~is_real]
        self.points, self.normals = points[is_real], normals[is_real]
        self.tree = cKDTree(_keys(self.points, self.normals, sides[is_real]))

    def starts(self) -> list[Placement]:
        """Return the mean shape in the lungs' box or, if the scan cuts the lungs off, at several heights."""
        (low, high), mean = self.extent, self.shapes.mean[self.present]
        scale = float(np.mean((high - low)[:2] / np.ptp(mean, axis=0)[:2]))
        is_cut = len(self.cut_points) > _LEAST_CUT_SHARE * len(self.points)
        starts = []
        for share, growth in ((0.0, 1.0), (0.5, 1.0), (1.0, 1.0), (1.0, 1.2)) if is_cut else ((0.5, 1.0),):
            shares = np.array([0.5, 0.5, share])
            shift = low + shares * (high - low) - growth * scale * (mean.min(axis=0) + shares * np.ptp(mean, axis=0))
            starts.append(Placement(Pose(np.eye(3), growth * scale, shift), np.zeros(len(self.shapes.variances))))
        return starts

    def run(self, placement: Placement, rounds: tuple[tuple[int | None, float, float], ...]) -> Placement:
        for modes, capped_mm, noise_mm in rounds:
            normals, shifts, weights = self._pulls(placement)
            weights = weights / np.maximum(np.abs(shifts) / (capped_mm * placement.pose.scale), 1)
            shapes = self.shapes.subset(_SOME, modes)
            placement = step_towards(shapes, placement, normals, shifts, weights, noise=noise_mm, sliding=0.02)
        return placement

    def misfit_mm(self, placement: Placement) -> float:
        _, shifts, weights = self._pulls(placement)
        return float(np.average(np.abs(shifts), weights=weights))

    def _pulls(self, placement: Placement) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each landmark's normal, its mean shift along that to its partners on the border, and their weight."""
        points = placement.points(self.shapes)
        points, normals = points[_SOME], self.model.mesh.normals(points)[_SOME]
        keys, seen = _keys(points, normals, self.model.sides[_SOME]), self.present[_SOME] & self.field.holds(points)
        landmarks = np.concatenate([np.flatnonzero(seen), cKDTree(keys).query(self.tree.data, eps=0.5)[1]])
        partners = np.concatenate([self.tree.query(keys[seen], eps=0.5)[1], np.arange(len(self.points))])
        shifts = np.sum((self.points[partners] - points[landmarks]) * normals[landmarks], axis=1)
        counts = np.bincount(landmarks, minlength=len(points))
        return normals, np.bincount(landmarks, shifts, len(points)) / np.maximum(counts, 1), counts / 2


def _keys(points: np.ndarray, normals: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return coordinates in which partners are near, face the same way and belong to the same lung."""
    return np.hstack([points + _SIDES_APART_MM * sides[:, None], _NORMAL_WEIGHT_MM * normals])


def _border(lungs: LungResult, key: str) -> Border:
    native = lungs.grid.cropped(lungs.masks[key].box)
    corners = native.corners_lps
    voxel_mm = max(float(np.ptp(corners, axis=0).max()) / _VOXELS_ALONG_A_LUNG, lungs.grid.spacing_mm.min())
    shape = np.ceil(np.ptp(corners, axis=0) / voxel_mm - _NUDGE_VOXELS) + 8
    origin = corners.mean(axis=0) - ((shape - 1) / 2 + _NUDGE_VOXELS) * voxel_mm
    grid = Grid.isotropic(shape[::-1], origin, voxel_mm)
    mask = closed(grid.read_mask(lungs.masks[key].voxels, native))
    return Border.of(mask, grid, _BORDER_POINTS) if mask.any() else Border(np.empty((0, 3)), np.empty((0, 3)))
