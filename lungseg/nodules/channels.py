"""The input and the outputs of the prompt network: the grey values of a view, and a map for each kind of mark."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from lungseg.imaging.hounsfield import ENHANCED_TISSUE_HU
from lungseg.nodules.view import SIDE

CHANNELS = (
    *("lung window", "tissue window", "contrast", "haze", "radius", "slice step", "pixel step", "scale"),
    *("click", "include", "near lesion", "exclude", "near exclude", "diameter", "ends of diameter", "previous"),
)
OUTPUTS = ("outline", "presence", "texture")
MIDDLE = (slice(SIDE // 2 - 4, SIDE // 2 + 4),) * 3
"""The cells over which the later outputs are averaged: the log odds that there is a lesion at all, and its texture."""
NOWHERE = 1000.0  # A mark at this cell is too far away to show in any channel.

_STEP_RANGE = (0.9, 8.0)  # It bounds the scan's voxels in units of the scale. Finer ones make no difference to a view.
_SCALE_RANGE_MM = (0.3, 8.0)  # The network was trained on these scales.


_no_points = partial(np.empty, (0, 3))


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
    def first(self) -> "Marks":
        """The click and the diameter, without the further points."""
        return Marks(self.click, diameter=self.diameter)

    @property
    def key(self) -> tuple[bytes, ...]:
        return tuple(each.tobytes() for each in vars(self).values())

    @property
    def is_plain_click(self) -> bool:
        return not (len(self.diameter) or len(self.include) or len(self.exclude))

    def mapped(self, move: Callable[[np.ndarray], np.ndarray]) -> "Marks":
        return Marks(*map(move, vars(self).values()))


def view_context(hu: np.ndarray, spacing_mm: np.ndarray, scale_mm: float) -> np.ndarray:
    """Return the HU of a view's lung, the contrast of its middle, and the logarithms of its steps and its scale."""
    lung_hu = min(np.partition(hu[::2, ::2, ::2].ravel(), 600)[600], ENHANCED_TISSUE_HU)
    contrast_hu = max(min(np.sort(hu[MIDDLE], axis=None)[-40], ENHANCED_TISSUE_HU) - lung_hu, 120)
    steps = np.log(np.clip(spacing_mm / scale_mm, *_STEP_RANGE))
    scale = np.log(np.clip(scale_mm, *_SCALE_RANGE_MM))
    return np.array([lung_hu, contrast_hu, steps[0], steps[1:].mean(), scale], np.float32)


def input_channels(hu: Any, context: Any, cells: Marks, previous: Any = 0.0, xp: Any = np) -> Any:
    """Return ``CHANNELS``, channel first. ``previous`` is the outline that the marks correct.

    Training passes PyTorch as ``xp``, and tensors with one more axis in front. Its absent points lie at ``NOWHERE``.
    """
    lung_hu, contrast_hu, *constants = (context[..., index, None, None, None] for index in range(context.shape[-1]))
    above_lung = xp.clip(hu, None, ENHANCED_TISSUE_HU) - lung_hu
    steps = xp.arange(SIDE, dtype=xp.float32, device=hu.device)
    axes = steps[:, None, None], steps[:, None], steps
    nothing = xp.full((1,), NOWHERE**2, dtype=xp.float32, device=hu.device)

    def offsets(points: Any, index: int) -> list[Any]:
        return [axis - points[..., index, at, None, None, None] for at, axis in enumerate(axes)]

    def nearest(points: Any) -> Any:
        return reduce(xp.minimum, (_squares(offsets(points, index)) for index in range(points.shape[-2])), nothing)

    def sharp(squared_distance: Any, spread: float) -> Any:
        return xp.exp(-xp.clip(squared_distance / spread, None, 30))

    def wide(squared_distance: Any) -> Any:
        return xp.exp(-xp.clip(xp.sqrt(squared_distance) / 10, None, 30))

    click, include, exclude, ends = map(nearest, (cells.click, cells.include, cells.exclude, cells.diameter))
    line = nothing
    if cells.diameter.shape[-2]:
        line = _squares(_to_line(offsets(cells.diameter, 0), offsets(cells.diameter, 1), xp))
    channels = (
        xp.clip((hu + 300) / 700, -1.1, 1.5),
        xp.tanh((hu - 20) / 120),
        xp.clip(above_lung / contrast_hu, None, 1.5) * 2 - 1,
        xp.tanh((above_lung - 100) / 120),
        xp.sqrt(_squares([axis - (SIDE - 1) / 2 for axis in axes])) / 6 - 2,
        *constants,
        *(sharp(click, 6), sharp(include, 6), wide(reduce(xp.minimum, (click, include, line)))),
        *(sharp(exclude, 6), wide(exclude), sharp(line, 3), sharp(ends, 6), previous),
    )
    result = xp.empty((len(CHANNELS), *hu.shape), dtype=xp.float32, device=hu.device)
    for index, channel in enumerate(channels):
        result[index] = channel
    return result


def _squares(offsets: list[Any]) -> Any:
    return offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2


def _to_line(from_start: list[Any], from_end: list[Any], xp: Any) -> list[Any]:
    """Return the offsets of the cells from their nearest points on a line, given those from its two ends."""
    way = [(start - end)[..., :1, :1, :1] for start, end in zip(from_start, from_end, strict=True)]
    along = sum(offset * step for offset, step in zip(from_start, way, strict=True)) / (_squares(way) + 1e-6)
    along = xp.clip(along, 0, 1)
    return [offset - along * step for offset, step in zip(from_start, way, strict=True)]
