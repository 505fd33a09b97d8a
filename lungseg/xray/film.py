"""A small grey picture that can be sampled at any scale. The centre of its first pixel is at (0.5, 0.5)."""

from functools import cached_property

import numpy as np
from PIL import Image
from scipy import ndimage

_LEVELS = 5  # The coarsest has 32 pixels a side, in which a chest still shows.


class Film:
    """Bone is bright, pixels are square and grey levels span about 0 to 1."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = np.ascontiguousarray(pixels, np.float32)

    @property
    def size(self) -> np.ndarray:
        return np.array(self.pixels.shape[::-1], float)

    def view(self, affine: np.ndarray, side: int) -> np.ndarray:
        """Return the unit square, placed by a (3, 2) ``affine``, as ``side`` pixels that are NaN beyond the film."""
        level = self._level(np.sqrt(abs(np.linalg.det(affine[:2]))) / side)
        matrix = (affine / 2**level / [[side], [side], [1]]).T.ravel().tolist()
        view = self._pyramid[level].transform(
            (side, side), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=np.nan
        )
        return np.asarray(view)

    def sample(self, points: np.ndarray, step: float) -> np.ndarray:
        """Return grey levels at (..., 2) points that lie ``step`` pixels apart. The film's edge continues outwards."""
        level = self._level(step)
        indices = np.moveaxis(points, -1, 0)[::-1] / 2**level - 0.5
        return ndimage.map_coordinates(self._arrays[level], indices, order=1, mode="nearest")

    def holds(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        return ((points >= -margin) & (points <= self.size + margin)).all(axis=-1)

    @staticmethod
    def _level(step: float) -> int:
        return int(np.clip(np.log2(max(step, 1e-6)) + 0.3, 0, _LEVELS - 1))

    @cached_property
    def _pyramid(self) -> list[Image.Image]:
        levels = [Image.fromarray(self.pixels)]
        while len(levels) < _LEVELS:
            levels.append(levels[-1].reduce(2))
        return levels

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        return [self.pixels, *(np.asarray(level) for level in self._pyramid[1:])]


def cell_centres(cells: int) -> np.ndarray:
    """(cells, cells, 2): the centres of a grid over the unit square, as (x, y)."""
    centres = (np.arange(cells) + 0.5) / cells
    return np.dstack(np.meshgrid(centres, centres))


def stretched(pixels: np.ndarray) -> np.ndarray:
    """Return grey levels as 0 to 1. Burnt-in letters and metal, which may lie far outside the range, are clipped."""
    low, high = np.percentile(pixels[::2, ::2], (0.5, 99.5))
    return np.clip((pixels - np.float32(low)) / np.float32(max(high - low, 1e-30)), 0, 1)
