"""How landmarks are arranged: three outlines, each of three arcs that start at an anatomical major point.

A lung runs from its apex down the chest wall to the costophrenic angle, along the diaphragm to the cardiophrenic angle
and up the mediastinum. The heart runs from its top down its right border, along its base to its apex and up again.
Points are (x, y), with x towards the patient's left and y towards the feet.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

ORGANS = ("right_lung", "left_lung", "heart")
RIGHT_OUTLINE, LEFT_OUTLINE, HEART_OUTLINE = range(3)
WALL, DIAPHRAGM, MEDIASTINUM = range(3)
ARCS_PER_ORGAN = 3
_ARC_COUNTS = {21: ((8, 4, 9), (4, 4, 4)), 50: ((19, 9, 22), (10, 10, 10)), 95: ((36, 17, 42), (19, 19, 19))}
_HANDEDNESS = (1, -1, 1)


@dataclass(frozen=True)
class Layout:
    """The landmarks of the right lung, the left lung and the heart, with this many on each lung."""

    points_per_lung: int

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """The number of landmarks on each of the nine arcs."""
        lung, heart = _ARC_COUNTS[self.points_per_lung]
        return (*lung, *lung, *heart)

    @property
    def size(self) -> int:
        return sum(self.counts)

    @cached_property
    def arcs(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *self.counts]).tolist())]

    @cached_property
    def organs(self) -> list[slice]:
        return [slice(first.start, last.stop) for first, last in zip(self.arcs[::3], self.arcs[2::3], strict=True)]

    @property
    def lungs(self) -> slice:
        return slice(0, self.organs[LEFT_OUTLINE].stop)

    def arc(self, organ: int, part: int) -> slice:
        """Its first landmark is a major point."""
        return self.arcs[organ * ARCS_PER_ORGAN + part]

    @cached_property
    def places(self) -> np.ndarray:
        """Where each landmark lies: the number of its arc plus the share of that arc before it."""
        return np.concatenate([arc + np.arange(count) / count for arc, count in enumerate(self.counts)])

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The index of the landmark before each one on its outline, and of the one after."""
        rings = [np.arange(organ.start, organ.stop) for organ in self.organs]
        before, after = (np.concatenate([np.roll(ring, step) for ring in rings]) for step in (1, -1))
        return before, after

    def normals(self, points: np.ndarray) -> np.ndarray:
        """Unit vectors that point out of each outline."""
        before, after = self.neighbours
        along = _unit(points[after] - points) + _unit(points - points[before])
        along = _unit(along + (along[before] + along[after]) / 2)
        return along[:, ::-1] * (-1, 1) * np.take(_HANDEDNESS, self.places.astype(int) // ARCS_PER_ORGAN)[:, None]

    def convert(self, points: np.ndarray, source: "Layout") -> np.ndarray:
        """Return the same outlines in this layout. Any value that is given for each landmark converts alike."""
        below = np.searchsorted(source.places, self.places + 1e-9) - 1
        share = ((self.places - source.places[below]) * np.take(source.counts, self.places.astype(int)))[:, None]
        return (1 - share) * points[below] + share * points[source.neighbours[1][below]]

    def chest_size(self, points: np.ndarray) -> float:
        """About the width of the chest, but steadier. Lengths in the search are shares of it."""
        return 2.5 * float(np.sqrt(points[self.lungs].var(axis=0).sum()))


STANDARD = Layout(50)
FINEST = Layout(95)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.hypot(vectors[:, :1], vectors[:, 1:]), 1e-9)
