"""The input and the outputs of the prompt network: the grey values of a view, and a map for each kind of mark."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lungseg.nodules.view import SIDE

IMAGE_CHANNELS = ("lung window", "tissue window", "contrast", "haze", "radius", "slice step", "pixel step", "scale")
PROMPT_CHANNELS = ("click", "include", "near lesion", "exclude", "near exclude", "diameter", "previous")
CHANNELS = IMAGE_CHANNELS + PROMPT_CHANNELS
MIDDLE = (slice(SIDE // 2 - 4, SIDE // 2 + 4),) * 3
"""The cells over which the second output is averaged, to give the log odds that there is a lesion at all."""

_CELLS = np.arange(SIDE, dtype=np.float32)
_RADIUS = np.linalg.norm(np.indices((SIDE,) * 3) - (SIDE - 1) / 2, axis=0).astype(np.float32)
_STEP_RANGE = (0.9, 8.0)
"""Of the scan's voxels in units of the scale. Finer voxels make no difference to a view."""
_SCALE_RANGE_MM = (0.3, 8.0)


def _no_points() -> np.ndarray:
    return np.empty((0, 3))


@dataclass(frozen=True, eq=False)
class Marks:
    """What the user has said about a lesion. Each field has a row (z, y, x) for each point, and may be empty."""

    click: np.ndarray = field(default_factory=_no_points)
    """At most one point, in the lesion or just beside it."""
    include: np.ndarray = field(default_factory=_no_points)
    exclude: np.ndarray = field(default_factory=_no_points)
    diameter: np.ndarray = field(default_factory=_no_points)
    """The two ends of a line across the lesion."""

    @property
    def inside(self) -> np.ndarray:
        """Every point that tells where the lesion is. Those of a diameter lie along it."""
        along = np.linspace(self.diameter[0], self.diameter[1], 5)[1:-1] if len(self.diameter) else self.diameter
        return np.vstack([self.click, self.include, along])

    @property
    def is_plain_click(self) -> bool:
        return not (len(self.diameter) or len(self.include) or len(self.exclude))

    def mapped(self, move: Callable[[np.ndarray], np.ndarray]) -> "Marks":
        return Marks(*map(move, (self.click, self.include, self.exclude, self.diameter)))


def image_channels(hu: np.ndarray, spacing_mm: np.ndarray, scale_mm: float) -> np.ndarray:
    """Return the channels of ``IMAGE_CHANNELS``, channel first, for the grey values of a view."""
    tissue = np.minimum(hu, 150)
    above_lung = tissue - np.partition(tissue[::2, ::2, ::2].ravel(), 600)[600]
    contrast_hu = max(np.sort(above_lung[MIDDLE], axis=None)[-40], 120)
    steps = np.log(np.clip(spacing_mm / scale_mm, *_STEP_RANGE))
    result = np.empty((len(IMAGE_CHANNELS), SIDE, SIDE, SIDE), np.float32)
    result[0] = np.clip((hu + 300) / 700, -1.1, 1.5)
    result[1] = np.tanh((hu - 20) / 120)
    result[2] = np.minimum(above_lung / contrast_hu, 1.5) * 2 - 1
    result[3] = np.tanh((above_lung - 100) / 120)
    result[4] = _RADIUS / 6 - 2
    result[5], result[6] = steps[0], steps[1:].mean()
    result[7] = np.log(np.clip(scale_mm, *_SCALE_RANGE_MM))
    return result


def prompt_channels(cells: Marks, previous: np.ndarray | None = None) -> np.ndarray:
    """Return the channels of ``PROMPT_CHANNELS``, channel first. ``previous`` is the outline that the marks correct."""
    result = np.zeros((len(PROMPT_CHANNELS), SIDE, SIDE, SIDE), np.float32)
    for point, sharp, wide in (
        *((point, 0, 2) for point in cells.click),
        *((point, 1, 2) for point in cells.include),
        *((point, 3, 4) for point in cells.exclude),
    ):
        _mark(result[sharp], result[wide], _squares(_offsets(point)), 6)
    if len(cells.diameter):
        _mark(result[5], result[2], _squared_distance_to_line(*cells.diameter), 3)
    if previous is not None:
        result[6] = previous
    return result


def _mark(sharp: np.ndarray, wide: np.ndarray, squared_distance: np.ndarray, spread: float) -> None:
    np.maximum(sharp, np.exp(-np.minimum(squared_distance / spread, 30)), out=sharp)
    np.maximum(wide, np.exp(-np.sqrt(squared_distance) / 10), out=wide)


def _offsets(point: np.ndarray) -> list[np.ndarray]:
    return list(np.meshgrid(*(_CELLS - np.float32(each) for each in point), indexing="ij", sparse=True))


def _squares(offsets: list[np.ndarray]) -> np.ndarray:
    return offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2


def _squared_distance_to_line(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    offsets, way = _offsets(start), (end - start).astype(np.float32)
    along = np.clip((offsets[0] * way[0] + offsets[1] * way[1] + offsets[2] * way[2]) / (way @ way + 1e-6), 0, 1)
    return _squares([offset - along * step for offset, step in zip(offsets, way, strict=True)])
