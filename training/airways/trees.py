"""Random bronchi with their walls and arteries, among veins, cysts and opacities, drawn finer than a scanner sees."""

from typing import NamedTuple

import numpy as np

from lungseg.imaging.resample import halve
from training.painting.noise import log_uniform, random_direction, unit

SIDE_MM = 48
_FINE_MM = 0.5
# No scanner shows a narrower lumen, so the network is neither asked for it nor blamed for finding it.
_LEAST_SEEN_RADIUS_MM = 0.5
_LEAST_LABEL_RADIUS_MM = 0.95  # A thinner label would fall apart on voxels of 1 mm.


class Drawing(NamedTuple):
    """Arrays on cubes of 1 mm."""

    tissue: np.ndarray
    """The share of each voxel that is wall, vessel or other tissue."""
    air: np.ndarray
    """The share that is lumen or cyst."""
    radii: np.ndarray
    """The radius of the airway whose lumen holds the voxel, 0 outside, and -1 where it is too narrow to be seen."""


class _Canvas:
    def __init__(self) -> None:
        self.tissue, self.air = np.zeros((2, *[round(SIDE_MM / _FINE_MM)] * 3), np.float32)
        self.radii = np.zeros([SIDE_MM] * 3, np.float32)

    def tube(self, start: np.ndarray, stop: np.ndarray, lumen: float, outer: float, density: float = 1.0) -> None:
        if found := _distances(start, stop, outer + _FINE_MM, _FINE_MM):
            box, distances = found
            for array, radius, value in ((self.tissue, outer, density), (self.air, lumen, 1.0)):
                if radius:
                    np.maximum(array[box], value * ((radius - distances) / _FINE_MM + 0.5).clip(0, 1), out=array[box])

    def label(self, start: np.ndarray, stop: np.ndarray, radius: float) -> None:
        reach = max(radius, _LEAST_LABEL_RADIUS_MM)
        if found := _distances(start, stop, reach, 1.0):
            box, distances = found
            radii = self.radii[box]
            radii[(distances < reach) & (radii <= 0)] = radius if radius >= _LEAST_SEEN_RADIUS_MM else -1


def draw_trees(rng: np.random.Generator) -> Drawing:
    canvas = _Canvas()
    for has_airway in (True, True, True, False, False):
        direction = random_direction(rng)
        start = SIDE_MM * (rng.uniform(0.25, 0.75, 3) - 0.55 * direction)
        radius = log_uniform(rng, 0.9, 3.2)
        _grow(canvas, rng, start, direction, radius, rng.uniform(0.6, 1.4) if has_airway else 0.0)
    for _ in range(rng.poisson(6) * (rng.random() < 0.4)):
        centre, radius = rng.uniform(0, SIDE_MM, 3), rng.uniform(1.5, 7)
        if not canvas.radii[*(slice(max(int(at - radius - 2), 0), int(at + radius + 3)) for at in centre)].any():
            canvas.tube(centre, centre + rng.normal(0, 1, 3), radius, radius + 0.4, rng.uniform(0, 0.8))
    if rng.random() < 0.2:
        centre = rng.uniform(0, SIDE_MM, 3)
        canvas.tube(centre, centre + rng.normal(0, 8, 3), 0, rng.uniform(4, 14), rng.uniform(0.3, 1))
    return Drawing(halve(canvas.tissue * (1 - canvas.air)), halve(canvas.air), canvas.radii)


def _grow(
    canvas: _Canvas, rng: np.random.Generator, start: np.ndarray, direction: np.ndarray, radius: float, wall: float
) -> None:
    """Draw a bronchus with its artery, or a vein if ``wall`` is 0, and all that branches from it."""
    waiting = [(start, direction, radius, _across(direction, rng), np.zeros(3))]
    while waiting:
        start, direction, radius, side, artery = waiting.pop()
        outer = radius + wall * (0.28 + 0.26 * radius) * rng.uniform(0.85, 1.15)
        artery_radius, gap = outer * rng.uniform(0.6, 1.05), rng.exponential(0.4) - 0.3
        for _ in range(2):
            direction = unit(direction + rng.normal(0, 0.13, 3))
            stop = start + direction * rng.uniform(2.5, 6 + 1.5 * radius)
            if wall:
                # A bronchus is often pinched for a few millimetres, and must be followed through that.
                lumen = radius * (rng.uniform(0.6, 0.9) if rng.random() < 0.1 else 1)
                canvas.tube(start, stop, lumen, outer, min(rng.uniform(0.65, 1.1) + 0.1 * radius, 1))
                canvas.label(start, stop, lumen)
                side = unit(np.cross(direction, np.cross(side + rng.normal(0, 0.2, 3), direction)))
                offset = side * (outer + artery_radius + gap)
                canvas.tube(start + (artery if artery.any() else offset), stop + offset, 0, artery_radius)
                artery = offset
            else:
                canvas.tube(start, stop, 0, radius)
            start = stop
        if radius > 0.45 and np.abs(start - SIDE_MM / 2).max() < 0.65 * SIDE_MM:
            fork, share = _across(direction, rng), rng.uniform(0.15, 0.5)
            for sign, flow in ((1, share), (-1, 1 - share)):
                turned = unit(direction + sign * fork * (1 - flow) * rng.uniform(0.6, 1.8))
                waiting.append((start, turned, radius * flow**0.42, side, artery))


def _distances(
    start: np.ndarray, stop: np.ndarray, reach: float, voxel_mm: float
) -> tuple[tuple[slice, ...], np.ndarray] | None:
    """Return the box within ``reach`` of a line and each voxel's distance from the line, or None beyond the canvas."""
    low = np.floor((np.minimum(start, stop) - reach) / voxel_mm).clip(0).astype(int)
    high = np.ceil((np.maximum(start, stop) + reach) / voxel_mm).clip(None, SIDE_MM / voxel_mm).astype(int)
    if (low >= high).any():
        return None
    axes = [
        ((np.arange(a, b) + 0.5) * voxel_mm - at).astype(np.float32) for a, b, at in zip(low, high, start, strict=True)
    ]
    (z, y, x), (dz, dy, dx) = np.ix_(*axes), (stop - start).tolist()
    share = ((z * dz + y * dy + x * dx) / (dz**2 + dy**2 + dx**2)).clip(0, 1)
    return tuple(map(slice, low, high)), np.sqrt((z - share * dz) ** 2 + (y - share * dy) ** 2 + (x - share * dx) ** 2)


def _across(direction: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return unit(np.cross(direction, rng.normal(size=3)))
