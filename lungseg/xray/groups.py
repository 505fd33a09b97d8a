"""The paper's six routes to a group. Each sees a film and landmarks in the standard layout.

A head is the average of the group that the rule defines, never one patient's film.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lungseg.imaging.metrics import dice
from lungseg.shape.procrustes import align, generalised_procrustes
from lungseg.xray.drawing import draw_labels
from lungseg.xray.examples import Example
from lungseg.xray.film import Film, cell_centres
from lungseg.xray.group_rule import group_by_rule
from lungseg.xray.layout import LEFT_OUTLINE, RIGHT_OUTLINE, STANDARD
from lungseg.xray.settings import GROUPS, PRIMARY_ROUTES

LEAST_GROUP_CASES = 5  # Fewer give no modes, so such a group learns from all cases.
_MASK_SIDE = 64  # The groups differ in gross shape, so small pictures do.
_PICTURE_SIDE = 16
_CHEST_SHARE_OF_VIEW = 0.8  # The rest is room for a chest that differs from the mean.


@dataclass(frozen=True)
class Grouper:
    mean: np.ndarray
    """The mean shape inside the unit square, to which films are aligned."""
    head_shapes: np.ndarray
    head_pictures: np.ndarray
    machines: np.ndarray
    """(primary routes, groups, features + 1): linear support vector machines, one group against the rest."""

    def group(self, route: str, film: Film | None, points: np.ndarray) -> int:
        """Return an index of ``GROUPS``. Without a film, routes that need one follow the rule."""
        if route == "dice":
            found = _mask(_aligned(self.mean, points))
            return int(np.argmax([_lung_dice(found, _mask(head)) for head in self.head_shapes]))
        if film is None or route in ("none", "manual"):
            return group_by_rule(points, STANDARD)
        if route == "correlation":
            return int((self.head_pictures @ _picture(self.mean, film, points)).argmax())
        machine = self.machines[PRIMARY_ROUTES.index(route.removeprefix("svm-"))]
        return int((machine @ np.append(_features(self.mean, film, points), 1)).argmax())

    def to_arrays(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Grouper":
        return cls(arrays["mean"], arrays["head_shapes"], arrays["head_pictures"], arrays["machines"])


def learn_grouper(examples: Sequence[Example]) -> Grouper:
    shapes = np.stack([example.landmarks(STANDARD) for example in examples])
    films, cases = [example.film() for example in examples], np.array([example.case for example in examples])
    mean = generalised_procrustes(shapes).mean(axis=0)
    mean = (mean - (mean.min(axis=0) + mean.max(axis=0)) / 2) * _CHEST_SHARE_OF_VIEW / np.ptp(mean[:, 0]) + 0.5
    by_rule = np.array([group_by_rule(shape, STANDARD) for shape in shapes])
    members = [by_rule == group for group in range(len(GROUPS))]
    members = [chosen if len(set(cases[chosen])) >= LEAST_GROUP_CASES else cases >= 0 for chosen in members]
    aligned = np.stack([_aligned(mean, shape) for shape in shapes])
    pictures = np.stack([_picture(mean, *each) for each in zip(films, shapes, strict=True)])
    heads = Grouper(
        mean,
        np.stack([aligned[chosen].mean(axis=0) for chosen in members]),
        np.stack([_standardised(pictures[chosen].mean(axis=0)) for chosen in members]),
        np.empty(0),
    )
    features = np.stack([_features(mean, *each) for each in zip(films, shapes, strict=True)])
    labels = [[heads.group(route, *each) for each in zip(films, shapes, strict=True)] for route in PRIMARY_ROUTES]
    machines = np.array([[_machine(features, np.equal(row, group)) for group in range(len(GROUPS))] for row in labels])
    return Grouper(mean, heads.head_shapes, heads.head_pictures, machines)


def _machine(features: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    from sklearn.svm import LinearSVC

    if is_member.all() or not is_member.any():
        return np.append(np.zeros(features.shape[1]), 100 if is_member.any() else -100)
    machine = LinearSVC(C=1.0, dual=False).fit(features, is_member)
    return np.append(machine.coef_, machine.intercept_)


def _aligned(mean: np.ndarray, points: np.ndarray) -> np.ndarray:
    return align(mean, points).undo(points)


def _mask(aligned: np.ndarray) -> np.ndarray:
    return draw_labels(aligned * _MASK_SIDE, STANDARD, (_MASK_SIDE, _MASK_SIDE))


def _lung_dice(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.nansum([dice(first == lung + 1, second == lung + 1) for lung in (RIGHT_OUTLINE, LEFT_OUTLINE)]))


def _picture(mean: np.ndarray, film: Film, points: np.ndarray) -> np.ndarray:
    """Return the aligned chest, scaled so that the product of two is their correlation coefficient."""
    grid = cell_centres(_PICTURE_SIDE).reshape(-1, 2)
    pose = align(mean, points)
    return _standardised(film.sample(pose.apply(grid), pose.scale / _PICTURE_SIDE))


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() * np.sqrt(values.size) + 1e-9)


def _features(mean: np.ndarray, film: Film, points: np.ndarray) -> np.ndarray:
    return np.concatenate([3 * (_aligned(mean, points) - mean).ravel(), _picture(mean, film, points)])
