"""A drawn chest radiograph with known lung fields and heart, for tests, the self-test and trying things out."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.interpolate import CubicSpline

from lungseg.imaging.labels import image_like

FIELD_MM = 400.0
_SIDE = 512
_WALL_MM = 140.0
_BASE_MM = 100.0

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class RadiographPhantom:
    image: sitk.Image
    labels: sitk.Image
    """1 right lung, 2 left lung, 3 heart."""
    opacity: sitk.Image
    cardiothoracic_ratio: float


def radiograph_phantom(
    size: int = _SIDE, *, heart_ratio: float = 0.46, raised_mm: float = 0.0, opacity: bool = False, seed: int = 0
) -> RadiographPhantom:
    """Generate ``size`` pixels each way over 400 mm.

    ``raised_mm`` lifts the right dome; the opacity lies on the right wall.

    Each seed gives another build, other vessels and other noise.
    """
    rng = np.random.default_rng(seed)
    canvas = _Canvas(rng.uniform(0.93, 1.07, 2))
    heart_outline = _heart(2 * _WALL_MM * heart_ratio)
    heart = canvas.area(heart_outline)
    middle = heart | canvas.area(_curve([(-17, -150), (-21, -60), (-27, 20), (0, 90), (38, 10), (22, -60), (17, -150)]))
    middle |= canvas.area(_circle(19, -52, 17))
    domes = {-1: 72 - raised_mm + rng.uniform(-4, 4), 1: 84 + rng.uniform(-4, 4)}
    right, left = (canvas.area(_lung(side, dome)) for side, dome in domes.items())
    lungs = (right | left) & ~middle
    shadow = canvas.area(_circle(-112, -35, 28)) & lungs & opacity

    grey = 0.05 + 0.55 * _soft(canvas.area(_BODY), 9) + 0.22 * _soft(canvas.area(_TRUNK), 14)
    grey -= _soft(lungs, 1.3) * (0.2 + 0.3 * _soft(lungs, 9)) + 0.06 * _soft((right | left) & middle, 3)
    grey += 0.1 * _soft(canvas.lines([_curve([(0, -200), (0, 0), (0, 200)])], 30), 3)
    grey -= 0.17 * _soft(canvas.lines([_curve([(0, -190), (0, -110), (-3, -45)])], 14), 2)
    grey += (0.015 + 0.06 * _soft(lungs, 2)) * _soft(canvas.lines(_ribs(), 9), 1.2)
    grey += 0.1 * _soft(canvas.lines(_clavicles(), 12), 1.2) + 0.04 * _soft(heart, 3)
    grey += 0.1 * _soft(canvas.lines([_wall(side) * (1.04, 1.03) for side in domes], 7), 1.5)
    grey += 0.07 * _soft(canvas.lines(_vessels(rng), 2.5) & lungs, 1.2) + 0.36 * _soft(shadow, 2.5)
    grey += rng.normal(0, 0.008, grey.shape)

    pixels = _resized((np.clip(grey, 0, 1) * 4095).astype(np.float32), size, Image.Resampling.BILINEAR)
    image = sitk.GetImageFromArray(pixels.astype(np.uint16))
    image.SetSpacing([FIELD_MM / size] * 2)
    masks = np.select([heart, right & lungs, left & lungs], [3, 1, 2]), shadow
    labels, shadows = (_resized(mask.astype(np.uint8), size, Image.Resampling.NEAREST) for mask in masks)
    ratio = np.count_nonzero(heart.any(axis=0)) / (np.ptp(np.flatnonzero(lungs.any(axis=0))) + 1)
    return RadiographPhantom(image, image_like(labels, image), image_like(shadows, image), float(ratio))


@dataclass(frozen=True)
class _Canvas:
    """Draws in millimetres from the middle of the chest, with x to the patient's left and y to the feet."""

    stretch: np.ndarray

    def area(self, outline: np.ndarray) -> np.ndarray:
        picture = Image.new("1", (_SIDE, _SIDE))
        ImageDraw.Draw(picture).polygon(self._pixels(outline), fill=1)
        return np.array(picture, np.uint8) > 0

    def lines(self, lines: list[np.ndarray], width_mm: float) -> np.ndarray:
        picture = Image.new("1", (_SIDE, _SIDE))
        for line in lines:
            ImageDraw.Draw(picture).line(self._pixels(line), 1, round(width_mm * _SIDE / FIELD_MM), "curve")
        return np.array(picture, np.uint8) > 0

    def _pixels(self, points_mm: np.ndarray) -> list[float]:
        return ((points_mm * self.stretch / FIELD_MM + (0.5, 0.47)) * _SIDE).ravel().tolist()


def _curve(knots: Points | np.ndarray) -> np.ndarray:
    return CubicSpline(np.linspace(0, 1, len(knots)), knots)(np.linspace(0, 1, 6 * len(knots)))


def _circle(x: float, y: float, radius: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 40)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)]) + (x, y)


def _symmetric(half: Points) -> np.ndarray:
    return np.vstack([half, np.array(half[::-1]) * (-1, 1)])


_BODY = _symmetric([(52, -260), (60, -165), (130, -140), (260, -115), (260, -30), (178, -10), (170, 100), (168, 280)])
_TRUNK = _symmetric([(25, -260), (35, -150), (110, -110), (145, -20), (152, 100), (148, 280)])


def _wall(side: int) -> np.ndarray:
    knots = [(15, -100), (27, -125), (55, -129), (90, -103), (117, -52), (132, 15), (138, 65), (_WALL_MM, _BASE_MM + 8)]
    return _curve(knots) * (side, 1)


def _lung(side: int, dome_mm: float) -> np.ndarray:
    diaphragm = _curve([(_WALL_MM, _BASE_MM + 8), (116, dome_mm + 11), (75, dome_mm), (15, dome_mm + 10)])
    return np.vstack([_wall(side), diaphragm * (side, 1)])


def _heart(width_mm: float) -> np.ndarray:
    knots = [(0.06, -18), (-0.17, 0), (-0.31, 40), (-0.28, 80), (0.1, 95), (0.58, 91), (0.67, 66), (0.42, 20)]
    outline = CubicSpline(np.arange(9), [*knots, knots[0]], bc_type="periodic")(np.linspace(0, 8, 80))
    return outline * (width_mm / np.ptp(outline[:, 0]), 1)


def _ribs() -> list[np.ndarray]:
    tops, ends = range(-128, 110, 25), (62, 96, 115, 127, 135, 140, 143, 145, 146, 144)
    ribs = [
        _curve([(12, top + 6), (0.45 * end, top), (0.85 * end, top + 15), (end, top + 38)])
        for top, end in zip(tops, ends, strict=True)
    ]
    return [rib * (side, 1) for rib in ribs for side in (-1, 1)]


def _clavicles() -> list[np.ndarray]:
    return [_curve([(20, -88), (60, -99), (110, -117), (160, -126)]) * (side, 1) for side in (-1, 1)]


def _vessels(rng: np.random.Generator) -> list[np.ndarray]:
    vessels = []
    for side in (-1, 1) * 22:
        angle, length = rng.uniform(-1.4, 1.4), rng.uniform(30, 95)
        straight = np.outer(np.linspace(0, length, 4), (np.cos(angle), np.sin(angle))) + np.array([34, -8])
        vessels.append(_curve(straight + rng.normal(0, 4, (4, 2))) * (side, 1))
    return vessels


def _soft(mask: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(mask.astype(np.float32), sigma, truncate=2.5)


def _resized(array: np.ndarray, size: int, resampling: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(array).resize((size, size), resampling))
