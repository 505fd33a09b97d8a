"""The active shape search and the final refinement, on one film."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lungseg.shape.procrustes import Pose, align
from lungseg.shape.search import Placement, landmark_weights, step_towards
from lungseg.xray.boundary import PROFILE_STEPS, REACH, STEP, BoundaryScore, grey_profiles
from lungseg.xray.film import Film
from lungseg.xray.layout import (
    ARCS_PER_ORGAN,
    DIAPHRAGM,
    FINEST,
    HEART_OUTLINE,
    LEFT_OUTLINE,
    MEDIASTINUM,
    RIGHT_OUTLINE,
    STANDARD,
    WALL,
    Layout,
)
from lungseg.xray.model import GroupModel
from lungseg.xray.settings import XraySettings

# Where each start holds the mean shape on both lungs: an arc, and the share of it.
_ANCHORS = {
    "apex": (WALL, 0.0),
    "outer-wall": (WALL, 0.5),
    "outer-base": (DIAPHRAGM, 0.0),
    "inner-base": (MEDIASTINUM, 0.0),
    "inner-wall": (MEDIASTINUM, 0.5),
}
# In steps along the normal.
_PROFILE_REACH = 2
_NEAR = 2.5  # A border within so many steps of the outline counts as seen.
_SEARCH_PRIOR, _SEARCH_SMOOTHNESS = 8.0, 3.0  # A landmark strays by so many steps, and by fewer from its neighbour.
_REFINE_REACH, _REFINE_PRIOR, _REFINE_SMOOTHNESS = 8, 5.0, 1.5
"""The last step is tighter, as it has no shape to hold it."""
# In percent of the chest's width. Grey profiles err more than the learned score, so they are held more loosely.
_INWARD_LIMIT = {"learned": 6.0, "profiles": 20.0}
_OUTWARD_LIMIT = 3.0  # A landmark that would move out by more, in per cent of the chest, has found a rib.
_NOISE = {"learned": 1.0, "profiles": 4.0}
_PIN_RADIUS = 24.0  # A pin moves about a quarter of the chest's size along its outline.
_SLIDING = {"learned": 0.02, "profiles": 0.2}
_PIN_STEPS, _PIN_WEIGHT, _RESTING_WEIGHT = 2, 30.0, 0.3  # A pin must outweigh all the landmarks around it.
_FLOOR_LOGIT, _NO_BORDER_LOGIT = -4.0, 0.0  # The floor keeps a hidden border from pushing a landmark away.
_ABNORMAL_WEIGHT = 0.3  # A landmark with less weight is drawn as estimated.
_NEIGHBOURS_HEARD = 10  # Farther landmarks say little about this one's shift.


@dataclass(frozen=True)
class Fit:
    """In the finest layout."""

    points: np.ndarray
    abnormal: np.ndarray
    """Where the film showed no border, or one too far inside, so that the shape model stood in."""


@dataclass(frozen=True)
class Search:
    """All that a fit needs. ``first`` is the first fit; it and ``pins`` are in ``layout``."""

    film: Film
    layout: Layout
    model: GroupModel
    boundary: BoundaryScore
    settings: XraySettings
    first: np.ndarray
    pins: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Landmarks that the user placed."""

    def run(self) -> Fit:
        start = placement = self._start()
        for _ in range(_PIN_STEPS if self.pins else 0):
            placement = self._step(placement, np.zeros(self.layout.size), np.full(self.layout.size, _RESTING_WEIGHT))
        expected = self.first + placement.points(self.model.shapes) - start.points(self.model.shapes)
        for iteration in range(self.settings.steps):
            points = placement.points(self.model.shapes)
            if self.settings.score == "learned":
                shifts, trust = self._learned_shifts(points, expected if self.settings.start == "outline" else points)
            else:
                shifts, trust = self._profile_shifts(points, iteration * len(PROFILE_STEPS) // self.settings.steps)
            placement = self._step(placement, shifts, trust * self._weights(self.layout, shifts / placement.pose.scale))
        return self._finish(self._through_pins(placement.points(self.model.shapes)))

    def _start(self) -> Placement:
        shapes = self.model.shapes
        pose = align(shapes.mean, self.first)
        if self.settings.start == "outline":
            return Placement(pose, shapes.project(pose.undo(self.first)).astype(float))
        if self.settings.start != "best":
            arc, share = _ANCHORS[self.settings.start]
            held = [
                np.abs(self.layout.places - lung * ARCS_PER_ORGAN - arc - share).argmin()
                for lung in (RIGHT_OUTLINE, LEFT_OUTLINE)
            ]
            offset = (self.first - pose.apply(shapes.mean))[held].mean(axis=0)
            pose = Pose(pose.rotation, pose.scale, pose.translation + offset)
        return Placement(pose, np.zeros(len(shapes.variances)))

    def _learned_shifts(self, points: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shifts and the trust in each. Where the film leaves the choice open, they lead to ``expected``."""
        logits, step = self._logits(self.layout, points, REACH), STEP * self.layout.chest_size(points)
        centres = ((expected - points) * self.layout.normals(points)).sum(axis=1) / step
        steps, spread = _agreed_steps(logits, self.layout, centres, _SEARCH_PRIOR, _SEARCH_SMOOTHNESS)
        return steps * step, 2 / (1 + spread**2)

    def _profile_shifts(self, points: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray]:
        step = PROFILE_STEPS[level] * self.layout.chest_size(points)
        profiles = grey_profiles(self.film, points, self.layout.normals(points), step, _PROFILE_REACH)
        costs = np.hstack([self.model.profiles[level].costs(profile) for profile in profiles])
        return (costs.argmin(axis=1) - _PROFILE_REACH) * step, self.film.holds(points).astype(float)

    def _logits(self, layout: Layout, points: np.ndarray, reach: int) -> np.ndarray:
        """The log odds are flat where the film shows no border, beyond its edge and beside a pin."""
        logits = self.boundary.logits(self.film, layout, points, layout.normals(points), reach)
        if self.settings.hold_abnormal:
            logits = np.logaddexp(logits, _FLOOR_LOGIT)
        return logits * (self.film.holds(points) * self._freedom(layout))[:, None]

    def _weights(self, layout: Layout, shifts_percent: np.ndarray) -> np.ndarray:
        """An opacity dents a lung, but not the heart."""
        can_dent = (layout.places < HEART_OUTLINE * ARCS_PER_ORGAN) & self.settings.hold_abnormal
        shifts = np.where(can_dent, shifts_percent, abs(shifts_percent))
        return landmark_weights(shifts, _INWARD_LIMIT[self.settings.score], _OUTWARD_LIMIT)

    def _step(self, placement: Placement, shifts: np.ndarray, weights: np.ndarray) -> Placement:
        """Each pin counts as two more landmarks, which pull along x and along y."""
        points, pinned = placement.points(self.model.shapes), np.array(list(self.pins), int)
        gaps = np.reshape(list(self.pins.values()), (-1, 2)) - points[pinned]
        weights = weights * self._freedom(self.layout) * STANDARD.size / self.layout.size
        return step_towards(
            self.model.shapes.subset(np.concatenate([np.arange(len(points)), pinned.repeat(2)])),
            placement,
            np.vstack([self.layout.normals(points), np.tile(np.eye(2), (len(pinned), 1))]),
            np.concatenate([shifts, gaps.ravel()]),
            np.concatenate([weights, np.full(gaps.size, _PIN_WEIGHT)]),
            noise=_NOISE[self.settings.score],
            sliding=_SLIDING[self.settings.score],
        )

    def _finish(self, landmarks: np.ndarray) -> Fit:
        points = FINEST.convert(landmarks, self.layout)
        logits = self._logits(FINEST, points, _REFINE_REACH)
        steps = _agreed_steps(logits, FINEST, np.zeros(FINEST.size), _REFINE_PRIOR, _REFINE_SMOOTHNESS)[0]
        weights = self._weights(FINEST, 100 * STEP * steps)
        free, near = self._freedom(FINEST), np.abs(np.arange(logits.shape[1]) - _REFINE_REACH - steps[:, None]) <= _NEAR
        unseen = _smoothed(np.where(near, logits, -np.inf).max(axis=1), FINEST) < _NO_BORDER_LOGIT
        if self.settings.refine:
            shifts = _smoothed(steps * np.where(weights < _ABNORMAL_WEIGHT, 0, free), FINEST)
            points = points + STEP * FINEST.chest_size(points) * shifts[:, None] * FINEST.normals(points)
        return Fit(points, (unseen | (weights < _ABNORMAL_WEIGHT)) & (free > 0.5))

    def _through_pins(self, points: np.ndarray) -> np.ndarray:
        """Bends the outlines the rest of the way to the pins."""
        if not self.pins:
            return points
        pinned, closeness = list(self.pins), self._pin_closeness(self.layout)
        gaps = np.array(list(self.pins.values())) - points[pinned]
        return points + closeness @ np.linalg.lstsq(closeness[pinned], gaps)[0]

    def _freedom(self, layout: Layout) -> np.ndarray:
        """0 at a pin and 1 far from all."""
        return 1 - self._pin_closeness(layout).max(axis=1, initial=0)

    def _pin_closeness(self, layout: Layout) -> np.ndarray:
        """(landmarks, pins): 1 at a pin, falling to 0 along its outline."""
        mean, pinned = self.model.shapes.mean, list(self.pins)
        distances = np.linalg.norm(layout.convert(mean, self.layout)[:, None] - mean[pinned], axis=2)
        same_organ = layout.places[:, None] // ARCS_PER_ORGAN == self.layout.places[pinned] // ARCS_PER_ORGAN
        share = np.minimum(distances / _PIN_RADIUS, 1)
        return same_organ * (1 - share) ** 4 * (4 * share + 1)  # Wendland's kernel, which can always interpolate


def _agreed_steps(
    logits: np.ndarray, layout: Layout, centres: np.ndarray, prior: float, smoothness: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and deviation of each landmark's shift by belief propagation, as its neighbours shift alike."""
    steps = np.arange(logits.shape[1]) - logits.shape[1] // 2
    own = np.exp(logits - logits.max(axis=1, keepdims=True) - 0.5 * ((steps - centres[:, None]) / prior) ** 2) + 1e-9
    alike, probability = np.exp(-np.abs(steps[:, None] - steps) / smoothness), own.copy()
    for neighbours in layout.neighbours:
        message = np.ones_like(own)
        for _ in range(_NEIGHBOURS_HEARD):
            message = ((message * own) @ alike)[neighbours]
            message /= message.sum(axis=1, keepdims=True)
        probability *= message
    probability /= probability.sum(axis=1, keepdims=True)
    mean = probability @ steps
    return mean, np.sqrt(np.maximum(probability @ steps**2 - mean**2, 0))


def _smoothed(values: np.ndarray, layout: Layout) -> np.ndarray:
    before, after = layout.neighbours
    return (values[before] + 2 * values + values[after]) / 4
