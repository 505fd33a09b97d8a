"""The first fit: finds the chest anywhere on a film, and its rough outlines, by a cascade of linear regressions.

Each stage looks at the film as framed by the current landmarks and predicts how they should move (Xiong and De la
Torre's supervised descent). Landmarks are in the standard layout.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lungseg.learning.perceptron import Perceptron
from lungseg.modelfile import Arrays, prefixed
from lungseg.xray.film import Film
from lungseg.xray.gradients import DIRECTIONS, edge_histograms

COARSE_STAGES = 3  # They run from every start, and the others only from the best.
CONVINCING_LOGIT = 3.0  # This is a probability of 95%.
JUDGE_VIEW = (64, 12)  # These are the pixels and the cells along a side.
_CHEST_SHARES = (0.85, 0.64, 0.48, 0.36)  # Each is a quarter smaller, which the first stage can bridge.
_START_SPACING = 0.24  # The first stage also bridges about this share of a chest.
_KEPT_STARTS = 3  # The mean of a few that agree is steadier than the best alone.
_AGREEMENT = 0.08  # A start that ends farther away, as a share of the chest, has found something else.
_AROUND_LANDMARK = 1.6 * (np.array(list(np.ndindex(3, 3))) - 1)
_JUDGE_INPUTS = ("placement features",)


@dataclass(frozen=True)
class Frame:
    """Places the unit square on a film so that ``mean``, a shape inside the square, best covers some landmarks."""

    mean: np.ndarray

    @cached_property
    def _solver(self) -> np.ndarray:
        return np.linalg.pinv(np.column_stack([self.mean, np.ones(len(self.mean))]))

    def affine(self, points: np.ndarray) -> np.ndarray:
        return self._solver @ points

    def overview(self, film: Film, points: np.ndarray, side: int, cells: int) -> np.ndarray:
        return edge_histograms(film.view(self.affine(points), side), cells).ravel()

    def features(self, film: Film, points: np.ndarray, side: int, cells: int, local: bool) -> np.ndarray:
        """Edge histograms of the whole view, or only around landmarks; and how the shape differs from the mean."""
        affine = self.affine(points)
        framed = (points - affine[2]) @ np.linalg.pinv(affine[:2])
        histograms = edge_histograms(film.view(affine, side), cells)
        if local:
            histograms = _interpolated(histograms, (framed[::4, None] * cells - 0.5 + _AROUND_LANDMARK).reshape(-1, 2))
        return np.concatenate([histograms.ravel(), 10 * (framed - self.mean)[::3].ravel()], dtype=np.float32)

    def shape_at(self, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Return the mean shape, stretched to a width and height."""
        return (self.mean - 0.5) / np.ptp(self.mean, axis=0) * size + centre


@dataclass(frozen=True)
class Stage:
    """A regression of low rank from the features of a view to a move in that view's frame."""

    view: np.ndarray
    """The side in pixels, the number of cells, and whether features are local."""
    weights: np.ndarray
    moves: np.ndarray
    bias: np.ndarray

    def advance(self, frame: Frame, film: Film, points: np.ndarray) -> np.ndarray:
        move = frame.features(film, points, *self.view.tolist()) @ self.weights @ self.moves + self.bias
        return points + move.reshape(-1, 2) @ frame.affine(points)[:2]


@dataclass(frozen=True)
class Estimate:
    """Coarse landmarks, and the log odds that they lie on an upright chest."""

    points: np.ndarray
    logit: float


@dataclass(frozen=True)
class Locator:
    frame: Frame
    stages: tuple[Stage, ...]
    chest_judge: Perceptron
    mirror_judge: Perceptron

    def locate(self, film: Film, *, thorough: bool = True) -> Estimate:
        """Try starts from the largest chest to the smallest, until one convinces the judge."""
        found: list[Estimate] = []
        for share in _CHEST_SHARES[: None if thorough else 2]:
            found += [self.follow(film, start) for start in self._starts(film, share)]
            found.sort(key=lambda estimate: -estimate.logit)
            if found[0].logit > CONVINCING_LOGIT and share <= _CHEST_SHARES[1]:
                break
        best, reach = found[0], _AGREEMENT * np.ptp(found[0].points[:, 0])
        near = [each.points for each in found[:_KEPT_STARTS] if np.abs(each.points - best.points).mean() <= reach]
        return Estimate(np.mean(near, axis=0), best.logit)

    def outline(self, film: Film, points: np.ndarray) -> np.ndarray:
        """Go from coarse landmarks to the first fit."""
        for stage in self.stages[COARSE_STAGES - 1 :]:
            points = stage.advance(self.frame, film, points)
        return points

    def mirror_logit(self, film: Film, points: np.ndarray) -> float:
        """Return the log odds that the heart lies on the wrong side."""
        return float(self.mirror_judge.logit(self.frame.overview(film, points, *JUDGE_VIEW)[None])[0])

    def follow(self, film: Film, points: np.ndarray) -> Estimate:
        """Return where the coarse stages lead from one start."""
        for stage in self.stages[:COARSE_STAGES]:
            points = stage.advance(self.frame, film, points)
        return Estimate(points, float(self.chest_judge.logit(self.frame.overview(film, points, *JUDGE_VIEW)[None])[0]))

    def _starts(self, film: Film, share: float) -> Iterator[np.ndarray]:
        size = share * film.size.min() * np.array([1.0, 0.9])
        room = film.size - size
        across, down = (np.ceil(room / (_START_SPACING * size) + 0.3)).astype(int).tolist()
        for column, row in np.ndindex(across, down):
            yield self.frame.shape_at(size / 2 + room * ((column + 0.5) / across, (row + 0.5) / down), size)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"mean": self.frame.mean, "stages": np.array(len(self.stages))}
        for index, stage in enumerate(self.stages):
            arrays |= prefixed(f"stage{index}", vars(stage))
        return (
            arrays
            | prefixed("chest", self.chest_judge.to_arrays(_JUDGE_INPUTS))
            | prefixed("mirror", self.mirror_judge.to_arrays(_JUDGE_INPUTS))
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Locator":
        stages = tuple(_stage(arrays.part(f"stage{index}")) for index in range(int(arrays["stages"])))
        judges = (Perceptron.from_arrays(arrays.part(name), _JUDGE_INPUTS) for name in ("chest", "mirror"))
        return cls(Frame(arrays["mean"]), stages, *judges)


def _stage(arrays: Mapping[str, np.ndarray]) -> Stage:
    return Stage(arrays["view"], arrays["weights"], arrays["moves"], arrays["bias"])


def _interpolated(histograms: np.ndarray, places: np.ndarray) -> np.ndarray:
    cells = histograms.shape[1]
    flat = histograms.reshape(DIRECTIONS, -1)
    share, whole = np.modf(np.clip(places, 0, cells - 1.001))
    index, (across, down) = whole.astype(int) @ (1, cells), share.T.astype(np.float32)
    upper, lower = (flat[:, row] * (1 - across) + flat[:, row + 1] * across for row in (index, index + cells))
    return upper * (1 - down) + lower * down
