"""Random changes that make one hospital's films look like many hospitals': build, framing, contrast and disease."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage
from scipy.special import expit

from lungseg.xray.film import Film, cell_centres, stretched
from lungseg.xray.layout import DIAPHRAGM, FINEST, HEART_OUTLINE, LEFT_OUTLINE, RIGHT_OUTLINE

_ASPECTS = (0.68, 1.3)  # They span a long, narrow chest to a broad one in shallow inspiration.
_MOST_TILT_DEGREES = 8.0  # Patients rarely stand more askew.
_HEART_SHARES = (0.33, 0.72)  # They span a small heart to a much enlarged one.
_CHEST_PIXELS = 210  # The copies are kept small, so that thousands fit in memory.
_MESH_SIDE = 48  # The warp is smooth, so it is computed sparsely and interpolated.


@dataclass(frozen=True)
class Warp:
    """A smooth change of build, then of aspect and tilt. Each bump moves the points around its centre."""

    centres: np.ndarray
    radii: np.ndarray
    pushes: np.ndarray
    linear: np.ndarray

    def source(self, points: np.ndarray) -> np.ndarray:
        """Return where points of the changed chest lie on the original."""
        plain = points @ np.linalg.inv(self.linear)
        return plain + self._displacement(plain)

    def apply(self, points: np.ndarray) -> np.ndarray:
        plain = points
        for _ in range(25):
            plain = (plain + points - self._displacement(plain)) / 2
        return plain @ self.linear

    def _displacement(self, points: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * (((points[..., None, :] - self.centres) / self.radii) ** 2).sum(axis=-1)) @ self.pushes


def random_warp(points: np.ndarray, rng: np.random.Generator) -> Warp:
    """Narrows or widens the heart, shifts the mediastinum and moves each dome and apex."""
    size, heart = FINEST.chest_size(points), points[FINEST.organs[HEART_OUTLINE]]
    centre, half_width = (heart.min(axis=0) + heart.max(axis=0)) / 2, np.ptp(heart[:, 0]) / 2
    growth = np.clip(rng.uniform(*_HEART_SHARES) * size / half_width / 2 - 1, -0.3, 0.25) * rng.random() ** 0.5
    bumps: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = []
    for side, spread in ((-0.8, 0.09), (0.8, 0.04)):
        push = -np.sign(side) * (growth + rng.normal(0, spread)) * half_width / size
        bumps.append((centre + np.array([side * half_width, 0.03 * size]), (0.55 * half_width / size, 0.2), (push, 0)))
    bumps.append((centre - (0, 0.15 * size), (0.17, 0.3), (_mostly_small(rng, 0.018), 0)))
    for lung in (RIGHT_OUTLINE, LEFT_OUTLINE):
        dome = points[FINEST.arc(lung, DIAPHRAGM)].mean(axis=0)
        bumps.append((dome, (0.22, 0.2), (rng.normal(0, 0.012), _mostly_small(rng, 0.033))))
        bumps.append((points[FINEST.organs[lung].start], (0.2, 0.2), rng.normal(0, 0.018, 2)))
    centres, radii, pushes = (np.array(column, float) for column in zip(*bumps, strict=True))
    aspect = np.exp(rng.uniform(*np.log(_ASPECTS)) / 2)
    angle = np.radians(rng.uniform(-_MOST_TILT_DEGREES, _MOST_TILT_DEGREES))
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return Warp(centres, radii * size, pushes * size, np.diag([aspect, 1 / aspect]) @ turn * _CHEST_PIXELS / size)


def _mostly_small(rng: np.random.Generator, spread: float) -> float:
    """Now and then large, as when scarring or an effusion shrinks one lung."""
    return spread * float(np.clip(rng.standard_t(3), -4, 4))


def varied(film: Film, points: np.ndarray, rng: np.random.Generator) -> tuple[Film, np.ndarray]:
    """Return a changed copy of a film, and its landmarks in the finest layout."""
    warp = random_warp(points, rng)
    moved = warp.apply(points)
    margins = _CHEST_PIXELS * rng.uniform(-0.01, [[0.25, 0.25], [0.25, 0.45]])
    corner = moved.min(axis=0) - margins[0]
    width, height = np.ceil(moved.max(axis=0) + margins[1] - corner).astype(int).tolist()
    mesh = cell_centres(_MESH_SIDE) * (width, height) + corner
    source = np.dstack([_enlarged(axis, (height, width)) for axis in warp.source(mesh).transpose(2, 0, 1)])
    pixels = film.sample(source, FINEST.chest_size(points) / _CHEST_PIXELS / 1.3)
    pixels = _with_other_contrast(_with_opacities(pixels, moved - corner, rng), rng)
    if rng.random() < 0.5:
        pixels[~film.holds(source)] = 0 if rng.random() < 0.8 else rng.random()
    return Film(pixels), moved - corner


def _with_opacities(pixels: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Patchy or dense shadows, which mostly touch the border of a lung."""
    lungs = points[FINEST.lungs]
    y, x = np.ogrid[: len(pixels), : pixels.shape[1]]
    column, row = points[FINEST.organs[HEART_OUTLINE]].mean(axis=0).astype(int)
    tissue = pixels[row, column]
    for _ in range(rng.choice(4, p=(0.35, 0.3, 0.2, 0.15))):
        index = rng.integers(len(lungs))
        inside = points[FINEST.organs[int(index >= FINEST.organs[LEFT_OUTLINE].start)]].mean(axis=0)
        centre = lungs[index] + rng.uniform(0, 0.8) * (inside - lungs[index])
        radii = _CHEST_PIXELS * rng.uniform(0.04, 0.24 if rng.random() < 0.2 else 0.16) * np.exp(rng.normal(0, 0.25, 2))
        distance = np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1]).astype(np.float32)
        distance += 0.2 * clouds(pixels.shape, 14, rng)
        density = expit((1 - distance) / rng.uniform(0.04, 0.3)) * rng.uniform(0.3, 0.95)
        density *= np.clip(1 + rng.uniform(0, 0.35) * clouds(pixels.shape, 60, rng), 0, 1.05)
        pixels = pixels + density * np.maximum(tissue * rng.uniform(0.85, 1) - pixels, 0.15 * (1 - pixels))
    return pixels


def _with_other_contrast(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    broad = _enlarged(np.asarray(Image.fromarray(pixels).reduce(int(rng.integers(6, 32)))), pixels.shape)
    pixels = stretched(pixels + rng.uniform(-0.4, 0.9) * (pixels - broad) + 0.04 * clouds(pixels.shape, 3, rng))
    if rng.random() < 0.3:
        pixels = ndimage.gaussian_filter(pixels, rng.uniform(0.5, 1.2))
    knots = np.concatenate([[0], np.exp(rng.normal(0, 0.35, 6)).cumsum()])
    curve = np.interp(np.linspace(0, 1, 1024) ** np.exp(rng.uniform(-0.6, 0.9)), np.linspace(0, 1, 7), knots)
    pixels = (curve / knots[-1]).astype(np.float32)[(pixels * 1023).astype(int)]
    return pixels + rng.uniform(0, 0.012) * rng.standard_normal(pixels.shape, np.float32)


def clouds(shape: tuple[int, ...], cells: int, rng: np.random.Generator) -> np.ndarray:
    return _enlarged(rng.standard_normal((cells, cells), np.float32), shape)


def _enlarged(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    picture = Image.fromarray(np.ascontiguousarray(array, np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))
