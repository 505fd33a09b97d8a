"""Training crops: real lung with what is known of its own airways, and painted trees in real or generated lung."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lungseg.imaging.masks import dilate, erode
from lungseg.imaging.resample import apply_matrices, averaging_matrix, blur, gaussian_matrix
from training.airways.trees import Drawing
from training.painting.noise import one_of, smooth_noise
from training.painting.scanner import with_other_kernel

SIDE = 32
BACKGROUND, LUMEN, UNKNOWN = 0, 1, 2
THIN_SLICE_MM = 1.5
# A narrow airway has few voxels for its length, so each of them counts more.
_NARROW_WEIGHT = 4.0
_NOISES_HU = (20.0,)
_LEAST_RADIUS_SLICES, _BRIGHTEST_LUMEN_HU = 0.42, -420  # A narrower or brighter lumen cannot be seen.


class LabelledScan(NamedTuple):
    """A real scan on cubes of 1 mm."""

    hu: np.ndarray
    labels: np.ndarray
    spacing_mm: np.ndarray
    """That of the scan itself."""
    on_tree: np.ndarray
    in_lung: np.ndarray
    """The indices of some voxels along its airways, and of some anywhere in its lungs."""


class Example(NamedTuple):
    hu: np.ndarray
    is_lumen: np.ndarray
    weights: np.ndarray


def draw_example(
    scans: Sequence[LabelledScan], drawings: Sequence[Drawing], real_share: float, rng: np.random.Generator
) -> Example:
    """Return a crop around real airways with a chance of ``real_share``, and else one with a painted tree."""
    odds = [4.0 if each.spacing_mm.max() < THIN_SLICE_MM else 1.0 for each in scans]
    scan, is_real = one_of(scans, rng, odds), rng.random() < real_share
    spacing_mm, is_generated = scan.spacing_mm, not is_real and rng.random() < 0.4
    if is_generated:
        spacing_mm = np.array([rng.choice([0.6, 1.0, 1.25, 1.25, 2.0]), *[rng.uniform(0.55, 1.1)] * 2])
        hu = rng.uniform(-940, -720) + rng.uniform(5, 35) * smooth_noise([SIDE] * 3, rng.uniform(1.5, 6), rng)
        labels = np.zeros(hu.shape, np.uint8)
    else:
        places = scan.on_tree if is_real else scan.in_lung
        corner = places[rng.integers(len(places))] - rng.integers(4, SIDE - 4, 3)
        box = tuple(slice(at, at + SIDE) for at in corner.clip(0, np.array(scan.hu.shape) - SIDE))
        hu, labels = scan.hu[box].astype(np.float32), scan.labels[box]
    is_lumen, is_unknown = labels == LUMEN, labels == UNKNOWN
    if not is_real:
        drawing = _cropped(one_of(drawings, rng), rng)
        hu = _painted(hu, drawing, spacing_mm, rng)
        # Asked for what this scan cannot show, the network would learn to guess airways beside every vessel.
        is_seen = (drawing.radii > _LEAST_RADIUS_SLICES * spacing_mm.max()) & (hu < _BRIGHTEST_LUMEN_HU)
        is_unknown, is_lumen = is_unknown | is_lumen | ((drawing.radii != 0) & (hu < _BRIGHTEST_LUMEN_HU)), is_seen
    # A tree that was found in a good scan teaches a poor one.
    if not is_generated and spacing_mm[0] < THIN_SLICE_MM and rng.random() < 0.35:
        hu = apply_matrices(hu, [_scanner_matrix(step, 0.5, rng) for step in (rng.uniform(1, 2.5), 0, 0)])
    if is_generated or rng.random() < 0.6:
        hu = with_other_kernel(hu, rng, _NOISES_HU)
    is_wide = dilate(erode(is_lumen, 2), 3)
    weights = np.where(is_lumen, np.where(is_wide, 1.0, _NARROW_WEIGHT), ~is_unknown).astype(np.float32)
    flips, order = [axis for axis in range(3) if rng.random() < 0.5], (0, 1, 2) if rng.random() < 0.5 else (0, 2, 1)
    return Example(*(np.flip(each, tuple(flips)).transpose(order) for each in (hu, is_lumen, weights)))


def _cropped(drawing: Drawing, rng: np.random.Generator) -> Drawing:
    starts, order = rng.integers(len(drawing.air) - SIDE + 1, size=3), rng.permutation(3)
    return Drawing(*(each[*(slice(at, at + SIDE) for at in starts)].transpose(order) for each in drawing))


def _painted(hu: np.ndarray, drawing: Drawing, spacing_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Paint a drawing as this scan would show it. The scan's noise stays, or its absence would give the tree away."""
    sharpness = rng.uniform(0.75, 1.25)
    matrices = [_scanner_matrix(step, sharpness * (0.3 + 0.25 * min(step, 1.4)), rng) for step in spacing_mm]
    tissue, air = (apply_matrices(each, matrices) for each in (drawing.tissue, drawing.air))
    smooth, tissue = blur(hu, 0.8), tissue * np.float32(min(rng.uniform(0.55, 1.4), 1))
    return hu + tissue * (rng.uniform(-40, 120) - smooth) + air * (rng.uniform(-1010, -950) - smooth)


def _scanner_matrix(step_mm: float, sigma_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Return what blurring an axis, sampling it every ``step_mm`` and interpolating it at 1 mm again does."""
    if step_mm < 1:
        return gaussian_matrix(SIDE, sigma_mm)
    centres = np.arange(-rng.uniform(0, step_mm), SIDE + step_mm, step_mm)
    back = averaging_matrix(len(centres), (np.arange(SIDE) - centres[0]) / step_mm)
    # The drawing has been averaged over 1 mm, and sampling it blurs it more, so only the rest is applied.
    return back @ averaging_matrix(SIDE, centres, step_mm) @ gaussian_matrix(SIDE, max(sigma_mm - 0.2, 0.1))
