"""Fitting the lung model to the lungs that a threshold or the network has found: the active shape search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lungseg.ct.extra_modes import searchable_shapes
from lungseg.ct.model import PROFILE_STEP_MM, LungModel, grey_levels
from lungseg.ct.presegment import Presegmentation
from lungseg.shape.procrustes import Pose
from lungseg.shape.profiles import profile_points
from lungseg.shape.search import Placement, landmark_weights, step_towards

_SEARCH_STEP_MM = 2.0  # It is just under a working voxel, so no border is stepped over.
_BORDER_MARGIN_MM = 4.0  # A border nearer to the scan's edge may be the edge itself.
_ABNORMAL_SPREADS = 3.5  # Normal borders rarely lie so many spreads inside the fit.
_PADDING_HU = -990  # No tissue beyond a true border is this dark.
_DENSE_WEIGHT = 0.3  # A border that only the network sees is less sure than one of air.


@dataclass(frozen=True)
class _Round:
    modes: int | None
    every: int
    """Use one landmark in so many."""
    inward_mm: float
    """The inward shift at which a typical landmark becomes abnormal."""
    noise_mm: float


# The pose comes first, and each round adds modes and narrows the search.
_ROUGH = (_Round(0, 8, 80, 40), _Round(7, 8, 60, 30), _Round(11, 8, 50, 25), _Round(19, 8, 40, 15))
_FINE = (
    _Round(30, 4, 30, 14),
    _Round(None, 3, 22, 12),
    _Round(None, 3, 16, 10),
    _Round(None, 3, 12, 8),
    _Round(None, 3, 10, 8),
)


@dataclass(frozen=True)
class LungFit:
    """Arrays with one row for each landmark."""

    placement: Placement
    points: np.ndarray
    """The model's shape with its normal landmarks moved onto the border in the image."""
    normals: np.ndarray
    seen: np.ndarray
    """False beyond the scan, and for a lung that is absent."""
    abnormal: np.ndarray


class LungSearch:
    """The search for one model in one scan. With ``robust=False`` it is the classic one, with no abnormal landmarks."""

    def __init__(self, model: LungModel, scan: Presegmentation, *, robust: bool = True) -> None:
        self.model, self.scan, self.robust = model, scan, robust
        self.present = np.isin(model.sides, scan.sides)
        self.shapes = searchable_shapes(model)
        self._tolerance = np.clip(model.spread_mm / np.median(model.spread_mm), 0.7, 2.5)

    @cached_property
    def upright(self) -> Placement:
        """The rough placement of the model as the header has the patient."""
        return self.rough_placement(np.eye(3))

    def fit(self) -> LungFit:
        return self.refine(self._run(self.upright, _FINE))

    def rough_placement(self, rotation: np.ndarray) -> Placement:
        placements = [self._run(start, _ROUGH) for start in self._starts(rotation)]
        return min(placements, key=self.misfit_mm) if len(placements) > 1 else placements[0]

    def misfit_mm(self, placement: Placement) -> float:
        """Return the mean distance from the model's shape to the lungs' border, with each distance capped."""
        shifts, seen, _ = self._border_shifts(*self._surface(placement), slice(None, None, 4), 20)
        return float(np.minimum(np.abs(shifts[seen]), 15).mean()) if seen.any() else np.inf

    def refine(self, placement: Placement) -> LungFit:
        """Let normal landmarks follow the image; abnormal ones keep to the model, offset as their neighbours are."""
        mesh = self.model.mesh
        rigid, normals = self._surface(placement)
        shifts, seen, is_dense = self._border_shifts(rigid, normals, slice(None), 40)
        near = rigid + np.clip(shifts, -10, 10)[:, None] * normals
        targets = shifts + np.where((np.abs(shifts) < 10) & ~is_dense, self._profile_shifts(near, normals) / 2, 0)
        offsets = np.zeros(len(rigid))
        for inward_mm in (9.0, 7.0, 6.0):
            weights = seen * self._weights(targets - offsets, is_dense, inward_mm, slice(None), outward_mm=3.0)
            for _ in range(25):
                offsets = (0.2 * weights * targets + mesh.averaging @ offsets) / (0.2 * weights + 1.005)
        is_far = shifts - offsets < -_ABNORMAL_SPREADS * np.maximum(self.model.spread_mm, 1.5)
        return LungFit(placement, rigid + offsets[:, None] * normals, normals, seen, seen & (is_far | is_dense))

    def _surface(self, placement: Placement) -> tuple[np.ndarray, np.ndarray]:
        """Return the landmarks and their outward normals, also for a mirrored pose."""
        points = placement.points(self.shapes)
        return points, self.model.mesh.normals(points) * np.sign(np.linalg.det(placement.pose.rotation))

    def _starts(self, rotation: np.ndarray) -> list[Placement]:
        """Return the mean shape in the lungs' box. Where the scan cuts off one end, the other is matched.

        A slab that shows neither apex nor base gets a start at each of several heights.
        """
        scan, shapes = self.scan, self.shapes
        points = scan.grid.to_lps(np.argwhere(self.scan.whole[::3, ::3, ::3]) * 3)
        box = np.array([points.min(axis=0) - 2, points.max(axis=0) + 2])
        mean = shapes.mean[self.present] @ rotation.T
        ends = box.mean(axis=0) + np.multiply.outer([-0.5, 0.5], np.diag(np.ptp(box, axis=0) + 12))
        is_whole = scan.field.holds(ends)
        ratios = (np.ptp(box, axis=0) / np.ptp(mean, axis=0))[:2][is_whole[:, :2].all(axis=0)]
        scale = float(ratios.mean()) if ratios.size and is_whole[:, 2].all() else float(ratios.max(initial=0.9))
        low, high = box - scale * np.array([mean.min(axis=0), mean.max(axis=0)])
        shares = (is_whole[1] + 1e-6) / (is_whole.sum(axis=0) + 2e-6)
        heights = [shares[2]] if is_whole[:, 2].any() else [0.15, 0.4, 0.65, 0.9]
        translations = (low + np.array([*shares[:2], height]) * (high - low) for height in heights)
        return [Placement(Pose(rotation, scale, each), np.zeros(len(shapes.variances))) for each in translations]

    def _run(self, placement: Placement, rounds: tuple[_Round, ...]) -> Placement:
        for step in rounds:
            some = slice(None, None, step.every)
            points, normals = self._surface(placement)
            shifts, seen, is_dense = self._border_shifts(points, normals, some, min(step.inward_mm * 1.5, 50))
            weights = seen * self._weights(shifts, is_dense, step.inward_mm, some, outward_mm=step.inward_mm / 2)
            placement = step_towards(
                self.shapes.subset(some, step.modes), placement, normals[some], shifts,
                weights / self._tolerance[some] ** 2, noise=step.noise_mm / step.every**0.5, sliding=0.02,
            )  # fmt: skip
        return placement

    def _weights(
        self, shifts: np.ndarray, is_dense: np.ndarray, inward_mm: float, some: slice, outward_mm: float
    ) -> np.ndarray:
        """Weigh each shift. A border that only the network sees counts less, and may be wrong in either direction."""
        if not self.robust:
            return np.ones(len(shifts))
        shifts = np.where(is_dense, -np.abs(shifts), shifts) / self._tolerance[some] ** 0.5
        return landmark_weights(shifts, inward_mm, outward_mm) * np.where(is_dense, _DENSE_WEIGHT, 1)

    def _border_shifts(
        self, points: np.ndarray, normals: np.ndarray, some: slice, reach_mm: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return how far along each normal the nearest way out of the lung is.

        Also returns whether the scan shows that place, and whether dense tissue lies just inside it.
        """
        points, normals = points[some].astype(np.float32), normals[some].astype(np.float32)
        half = int(reach_mm / _SEARCH_STEP_MM)
        samples = self.scan.grid.nearest(self.scan.whole, profile_points(points, normals, half, _SEARCH_STEP_MM))
        inside = samples == self.model.sides[some, None]
        exits = inside[:, :-1] & ~inside[:, 1:]
        offsets = _SEARCH_STEP_MM * (np.arange(2 * half) - half + 0.5)
        nearest = offsets[np.where(exits, np.abs(offsets), np.inf).argmin(axis=1)]
        shifts = np.where(exits.any(axis=1), nearest, np.where(inside[:, half], reach_mm, -reach_mm))
        outermost = points + np.maximum(shifts, 0)[:, None] * normals
        seen = self.present[some] & self.scan.field.holds(outermost, _BORDER_MARGIN_MM)
        if self.scan.is_cut_open:  # A round field of view ends in padding, well inside the array.
            beyond = points + (shifts + 2 * _BORDER_MARGIN_MM)[:, None] * normals
            seen &= self.scan.grid.nearest(self.scan.hu, beyond) > _PADDING_HU
        under = points + (shifts - _BORDER_MARGIN_MM)[:, None] * normals
        return shifts, seen, self.scan.grid.nearest(self.scan.dense, under) > 0

    def _profile_shifts(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return the shift, within a step either way, at which each grey profile is most like its model."""
        profiles = self.model.profiles
        samples = profile_points(points, normals, profiles.half_length + 1, PROFILE_STEP_MM)
        return PROFILE_STEP_MM * profiles.search(grey_levels(self.scan.grid.sample(self.scan.hu, samples)))[0]
